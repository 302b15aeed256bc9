from dataclasses import replace

import pandas as pd
import pytest

from fiadd.datasets.preprocessing import merge_ratings, preprocess_posts
from fiadd.datasets.votes import aggregate_ratings, count_votes
from fiadd.errors import FiaddError
from fiadd.io.labeled import LabeledDataset


@pytest.mark.parametrize("convert", [list, lambda items: pd.Series(items, index=[9, 7, 5, 3, 1])])
def test_votes_are_counted_in_order_of_first_appearance(convert):
    first_rows, counts = count_votes(convert(["z", "z", "a", "z", "m"]), [0, 2, 1, 2, 0], 4)
    assert first_rows.tolist() == [0, 2, 4]
    assert counts.tolist() == [[1, 0, 2, 0], [0, 1, 0, 0], [1, 0, 0, 0]]


@pytest.mark.parametrize("label_index", [-1, 2])
def test_label_index_out_of_range_raises(label_index):
    with pytest.raises(ValueError):
        count_votes(["a", "b"], [label_index, 0], 2)


RATINGS = LabeledDataset(
    texts=["one", "two", "One!", "one", "two"],
    labels=["a", "b", "b", "b", "a"],
    implied=[None, None, "first", "second", None],
    row_numbers=[2, 3, 4, 5, 6],
    items=["x", "y", "x", "x", "y"],
)


def test_item_has_its_majority_label_and_first_implied_text():
    items, votes = aggregate_ratings(RATINGS, [0, 1, 1, 1, 0], 2)
    assert (items.texts, items.labels, items.implied) == (
        ["one", "two"],
        ["b", "a"],
        ["first", None],
    )
    assert votes.tolist() == [[1, 2], [1, 1]]


@pytest.mark.parametrize("column", ["text", "split", "group"])
def test_ratings_of_one_item_must_describe_one_post(column):
    ratings = replace(RATINGS, **{f"{column}s": ["train"] * 4 + ["test"]})
    with pytest.raises(FiaddError, match=f"Rows 3 and 6 .* 'y', but differ in their {column}"):
        aggregate_ratings(ratings, [0, 1, 1, 1, 0], 2)


def test_ratings_without_text_are_counted_as_dropped():
    rows = pd.DataFrame({"id": list("aaab"), "text": ["x", "", "x", ""], "label": list("nyny")})
    posts = preprocess_posts(merge_ratings(rows, ["n", "y"]))
    assert posts[["id", "votes_n", "votes_y"]].to_numpy().tolist() == [["a", 2, 0]]
    assert posts.attrs["dropped"]["empty text"] == 2
