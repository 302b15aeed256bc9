"""The audit of tables with several ratings per item."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from fiadd.diagnosis import audit_labels
from fiadd.errors import FiaddError


def make_ratings(annotator_count, ratings_per_item, *, is_topic_encoded, item_count=300):
    """Return ratings with 3% errors, and an encoder that is weakly informative about the labels.

    Two in seven annotators form the minority group, which labels one topic as offensive.
    """
    rng = np.random.default_rng(0)
    is_offensive, has_topic = rng.random((2, item_count)) < [[0.3], [0.25]]
    embeddings = rng.normal(size=(item_count, 8))
    embeddings[:, :2] += np.column_stack([1.5 * is_offensive, 6 * is_topic_encoded * has_topic])
    annotators = rng.random((item_count, annotator_count)).argsort()[:, :ratings_per_item].ravel()
    items, is_minority = np.arange(item_count).repeat(ratings_per_item), annotators % 7 < 2
    differs = is_minority & has_topic[items] & ~is_offensive[items]
    is_error = rng.random(len(items)) < 0.03
    columns = {
        "text": [f"text {item}" for item in items],
        "label": (is_offensive[items] | differs) ^ is_error,
        "items": items,
        "annotators": annotators,
        "groups": is_minority,
        "is_error": is_error,
        "is_perspective": differs & ~is_error,
    }
    return pd.DataFrame(columns), lambda texts: embeddings[[int(text.split()[1]) for text in texts]]


def run_audit(table, encode, *columns):
    return audit_labels(table.text, table.label, encode, **{name: table[name] for name in columns})


@pytest.mark.parametrize("column", ["items", "annotators"])
def test_votes_find_errors_that_the_text_does_not(column):
    table, encode = make_ratings(7, 5, is_topic_encoded=False)
    table = table[~table.is_perspective].reset_index(drop=True)
    without_votes, with_votes = (
        average_precision_score(table.is_error, -run_audit(table, encode, *columns).rows["rank"])
        for columns in ([], [column])
    )
    assert with_votes > 0.85 > 0.5 > without_votes


@pytest.mark.parametrize(
    ("annotator_count", "ratings_per_item", "is_topic_encoded", "columns"),
    [
        (7, 7, False, ["annotators", "groups"]),  # Only the group's other vote shows the topic.
        (7, 7, False, ["annotators"]),
        (7, 4, True, ["annotators"]),
        (700, 5, True, ["annotators", "groups"]),  # An annotator has about two ratings.
    ],
)
def test_consistent_perspective_is_not_reported_as_error(
    annotator_count, ratings_per_item, is_topic_encoded, columns
):
    table, encode = make_ratings(
        annotator_count, ratings_per_item, is_topic_encoded=is_topic_encoded
    )
    assert run_audit(table, encode, "items").disagrees[table.is_perspective].mean() > 0.6
    result = run_audit(table, encode, "items", *columns)
    assert result.disagrees[table.is_perspective].mean() < 0.2
    assert result.rows["is_perspective"][table.is_perspective].mean() > 0.5
    assert result.disagrees[table.is_error].mean() > 0.8
    assert table.is_perspective[result.rows["rank"] <= table.is_error.sum()].mean() < 0.15


def test_most_errors_of_a_careless_annotator_remain_disagreements():
    table, encode = make_ratings(7, 5, is_topic_encoded=True)
    is_careless = table.annotators == 6
    is_flipped = is_careless & (np.random.default_rng(1).random(len(table)) < 0.4)
    result = run_audit(table.assign(label=table.label ^ is_flipped), encode, "items", "annotators")
    annotators = result.summarize_by_annotator(table.annotators)
    assert result.disagrees[is_flipped].mean() > 0.7
    assert annotators["annotator"][0] == 6
    assert result.rows["is_perspective"][is_flipped].mean() < 0.2


def test_an_annotators_repeated_ratings_do_not_support_each_other():
    table, encode = make_ratings(7, 3, is_topic_encoded=False, item_count=60)
    table = table.loc[table.index.repeat(3)].reset_index(drop=True)
    result = run_audit(table, encode, "items", "annotators")
    label_counts = table.groupby(["items", "label"])["annotators"].transform("nunique")
    assert (result.rows["other_votes"] == 2).all()
    assert result.rows["agreeing_votes"].tolist() == (label_counts - 1).tolist()


def test_different_texts_of_one_item_are_not_votes():
    table, encode = make_ratings(7, 1, is_topic_encoded=False, item_count=90)
    assert (
        "other_votes" not in run_audit(table.assign(items=table.index // 3), encode, "items").rows
    )


def test_annotators_of_the_wrong_length_raise_before_encoding():
    with pytest.raises(FiaddError, match="annotators must have one value per text; got 1 for 2"):
        audit_labels(["a", "b"], [0, 1], pytest.fail, annotators=["x"])
