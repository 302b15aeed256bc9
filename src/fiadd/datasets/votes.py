"""Aggregation of ratings, one row for each, into each item's votes."""

__lazy_modules__ = ["pandas", "fiadd.datasets.splits", "fiadd.io.labeled"]

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fiadd.datasets.splits import get_duplicate_key
from fiadd.errors import FiaddError
from fiadd.io.cells import format_items
from fiadd.io.labeled import LabeledDataset


def count_votes(
    items: ArrayLike, label_indices: ArrayLike, class_count: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each item's first row index, and its votes with shape (items, `class_count`).

    Row `i` is a vote for class `label_indices[i]` on item `items[i]`. Items are returned in order
    of first appearance.
    """
    item_indices, unique_items = pd.factorize(pd.Series(items), use_na_sentinel=False)
    shape = (len(unique_items), class_count)
    cells = np.ravel_multi_index((item_indices, np.asarray(label_indices, dtype=np.int64)), shape)
    counts = np.bincount(cells, minlength=shape[0] * class_count).reshape(shape)
    return np.unique(item_indices, return_index=True)[1], counts


def count_ties(votes: np.ndarray) -> int:
    """Return the number of items whose highest vote count is shared by several classes."""
    return int(((votes == votes.max(1, keepdims=True)).sum(1) > 1).sum())


def aggregate_ratings(
    ratings: "LabeledDataset", label_indices: ArrayLike, class_count: int
) -> tuple["LabeledDataset", NDArray[np.int64]]:
    """Return one row for each of `ratings.items`, and the votes of `count_votes`.

    An item has its majority label, which in a tie is the class with the lowest index, and its first
    implied text. Its ratings must agree in their text, split and group.
    """
    assert ratings.items is not None
    first_rows, votes = count_votes(ratings.items, label_indices, class_count)
    groups = ratings.groups and ["" if name.startswith(" ") else name for name in ratings.groups]
    columns = {"text": map(get_duplicate_key, ratings.texts), "split": ratings.splits}
    for name, values in (columns | {"group": groups}).items():
        first_values: dict[str, str] = {}
        for index, value in enumerate(values or ()):
            if first_values.setdefault(item := ratings.items[index], value) != value:
                rows = [ratings.row_numbers[each] for each in (ratings.items.index(item), index)]
                raise FiaddError(
                    f"Rows {rows[0]} and {rows[1]} are ratings of the item {format_items([item])}, "
                    f"but differ in their {name}. The item column must identify one post."
                )
    items = ratings.select_rows(first_rows.tolist())
    names = dict(zip(np.asarray(label_indices).tolist(), ratings.labels, strict=True))
    pairs = zip(reversed(ratings.items), reversed(ratings.implied), strict=True)
    implied = {item: text for item, text in pairs if text}
    return replace(
        items,
        labels=[names[index] for index in votes.argmax(1).tolist()],
        implied=[implied.get(item) for item in items.items or ()],
    ), votes
