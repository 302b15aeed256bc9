from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from fiadd.diagnosis import audit_labels, linear_probe
from fiadd.errors import FiaddError
from fiadd.evaluation.intervals import compute_wilson_interval


def encode_randomly(texts):
    """Return random embeddings, which identify each text but carry no label information."""
    return np.random.default_rng(0).normal(size=(len(texts), 80))


def encode_separably(texts):
    """Return embeddings that separate the texts containing `good` from the others."""
    return encode_randomly(texts)[:, :5] + [[6 * ("good" in text) - 3] for text in texts]


def test_row_split_leaks_texts_and_item_split_does_not():
    labels = np.repeat(np.random.default_rng(1).integers(2, size=60), 6)
    result = linear_probe(
        [f"text {n // 6}" for n in range(360)], labels, encode_randomly
    ).set_index("split")
    assert result["accuracy"]["row"] > 0.95
    assert result["lower"]["item"] < 0.5 < result["upper"]["item"]
    assert result["majority"]["item"] == max(labels.mean(), 1 - labels.mean())


def test_rows_of_one_item_share_a_fold():
    labels = np.repeat(np.random.default_rng(1).integers(2, size=60), 4)
    texts = [f"text {n}" for n in range(240)]

    def encode_duplicates(texts):
        return np.repeat(encode_randomly(texts[::4]), 4, axis=0)

    assert audit_labels(texts, labels, encode_duplicates).disagrees.mean() < 0.1
    assert (
        audit_labels(texts, labels, encode_duplicates, items=np.arange(240) // 4).disagrees.mean()
        > 0.3
    )


def test_flipped_labels_rank_first_and_appear_in_summaries():
    y_true, flipped = np.arange(200) % 2 == 0, np.arange(200) < 20
    texts = [
        f"{'good' if is_good else 'bad'} {n}" + " sarcasm indeed" * is_flipped
        for n, (is_good, is_flipped) in enumerate(zip(y_true, flipped.tolist(), strict=True))
    ]
    result = audit_labels(texts, np.where(y_true ^ flipped, "yes", "no"), encode_separably)
    assert roc_auc_score(flipped, -result.rows["rank"]) == 1
    assert result.summarize_by_word().loc[0, ["word", "texts", "disagreement"]].tolist() == [
        "sarcasm",
        20,
        1,
    ]
    assert result.summarize_by_length()[["max_words", "disagreement"]].to_numpy().tolist() == [
        [2, 0],
        [4, 1],
    ]
    annotator_table = result.summarize_by_annotator(np.where(flipped, "careless", "careful"))
    assert annotator_table[["annotator", "rows"]].to_numpy().tolist() == [
        ["careless", 20],
        ["careful", 180],
    ]


@pytest.mark.parametrize("other_labels", [["a", "b"], ["a", "a"]])
def test_class_missing_from_training_folds_has_zero_probability(other_labels):
    result = audit_labels(
        [f"text {n}" for n in range(31)], ["rare", *other_labels * 15], encode_randomly
    )
    assert result.rows.loc[0, ["p_label", "rank"]].tolist() == [0, 1]
    assert np.isfinite(result.rows["p_label"]).all()


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [("ab" * 20, "xy" * 20, "There are 2 distinct"), ("ab", "xx", "two classes")],
)
def test_insufficient_data_raises_before_encoding(texts, labels, message):
    with pytest.raises(FiaddError, match=message):
        audit_labels(list(texts), list(labels), pytest.fail)


@pytest.mark.parametrize("successes", [0, 7, 10])
def test_wilson_interval_matches_scipy(successes):
    assert compute_wilson_interval(successes / 10, 10) == pytest.approx(
        stats.binomtest(successes, 10).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize("name", ["case_duplicates.csv", "near_duplicates.csv"])
def test_near_duplicates_do_not_leak_random_labels(name):
    table = pd.read_csv(Path(__file__).parents[1] / "cases" / name)

    def encode_variants_equally(texts):
        return np.repeat(encode_randomly(texts[::3]), 3, axis=0)

    result = audit_labels(table.text, table.label, encode_variants_equally)
    assert result.disagrees.mean() == pytest.approx(0.5, abs=0.1)
    assert result.summarize_by_length()["texts"].sum() == len(table) / 3
    accuracy = linear_probe(table.text, table.label, encode_variants_equally).set_index("split")
    assert accuracy["lower"]["item"] < 0.5 < accuracy["upper"]["item"]


@pytest.mark.parametrize(("rare_fraction", "separation"), [(0.13, 2.0), (0.06, 2.8)])
def test_flipped_labels_of_both_classes_rank_high(rare_fraction, separation):
    y_true, flipped = np.arange(2000) < 2000 * rare_fraction, np.arange(2000) % 20 == 0
    texts, labels = [f"text {n}" for n in range(2000)], y_true ^ flipped
    embeddings = encode_randomly(texts)[:, :8]
    embeddings[:, 0] += separation * y_true
    rows = audit_labels(texts, labels, lambda _: embeddings).rows
    is_top = rows["rank"] <= 100
    for label in (False, True):
        assert is_top[flipped & (labels == label)].mean() > 0.3  # 0.05 for a random ranking.


def test_labels_follow_the_label_rule():
    texts = [f"text {n}" for n in range(24)]
    result = audit_labels(texts, ["True", "0", "1", "false"] * 6, encode_randomly)
    assert result.rows["label"].tolist() == ["1", "0"] * 12
    with pytest.raises(FiaddError, match="missing labels"):
        audit_labels(texts, ["0", "1", "NA"] * 8, pytest.fail)
    with pytest.raises(FiaddError, match="Multi-label"):
        linear_probe(texts, [["a", "b"], ["b"]] * 12, pytest.fail)
