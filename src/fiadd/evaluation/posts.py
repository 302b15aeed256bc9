"""Labeled posts with a model's probabilities: the input of scores, thresholds and plots."""

__lazy_modules__ = ["fiadd.datasets.votes", "pandas"]

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from fiadd.datasets.votes import count_votes
from fiadd.errors import FiaddError
from fiadd.evaluation.inputs import (
    Column,
    check_lengths,
    encode_classes,
    factorize_cells,
    get_unit_keys,
    parse_probabilities,
)
from fiadd.evaluation.intervals import compute_wilson_interval
from fiadd.io.cells import format_cell, format_items


@dataclass(frozen=True)
class ScoredPosts:
    """Parallel arrays with one entry for each row. Labels are indices into `classes`."""

    classes: list[str]
    y_true: np.ndarray
    y_pred: np.ndarray
    probabilities: np.ndarray
    keys: np.ndarray  # the output of `get_unit_keys`
    is_held_out: np.ndarray  # False if the model was trained on the row's text
    item_ids: np.ndarray | None = None  # set if each row is one rating of an item

    def __len__(self) -> int:
        return len(self.y_true)

    @cached_property
    def unit_ids(self) -> np.ndarray:
        """The index of each row's sampling unit."""
        return pd.factorize(self.keys)[0]

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the posts at `rows`, which is a mask or an array of indices."""
        return replace(
            self,
            y_true=self.y_true[rows],
            y_pred=self.y_pred[rows],
            probabilities=self.probabilities[rows],
            keys=self.keys[rows],
            is_held_out=self.is_held_out[rows],
            item_ids=None if self.item_ids is None else self.item_ids[rows],
        )

    def aggregate_ratings(self) -> tuple[Self, np.ndarray]:
        """Return one row for each item with its majority label, and the items' votes.

        As in training, a tie goes to the first class.
        """
        assert self.item_ids is not None
        first_rows, votes = count_votes(self.item_ids, self.y_true, len(self.classes))
        return replace(self.select_rows(first_rows), y_true=votes.argmax(1), item_ids=None), votes

    def select_items(self) -> Self:
        """Return one row for each item, which is `self` if the rows are not ratings."""
        return self if self.item_ids is None else self.aggregate_ratings()[0]


def build_scored_posts(
    y_true: Column,
    probabilities: Any,
    classes: Column | None,
    y_pred: Column | None = None,
    texts: Column | None = None,
    items: Column | None = None,
) -> ScoredPosts:
    """Validate a caller's arrays. `y_pred` defaults to the most probable class."""
    values, classes = parse_probabilities(probabilities, classes)
    check_lengths(y_true=y_true, probabilities=values, y_pred=y_pred, texts=texts, items=items)
    item_ids = None if items is None else encode_items(items, texts, "items")
    return ScoredPosts(
        classes=list(map(format_cell, classes)),
        y_true=encode_classes(y_true, classes, "y_true"),
        y_pred=values.argmax(1) if y_pred is None else encode_classes(y_pred, classes, "y_pred"),
        probabilities=values,
        keys=get_unit_keys(len(values), texts),
        is_held_out=np.ones(len(values), bool),
        item_ids=item_ids,
    )


def encode_items(items: Column, texts: Column | None, source: str) -> np.ndarray:
    """Return each rating's item index. Raise if an item is missing or has several `texts`."""
    item_ids, names = factorize_cells(items, source)
    if missing_ids := [index for index, name in enumerate(names) if not name.strip()]:
        missing_count = np.isin(item_ids, missing_ids).sum()
        raise FiaddError(f"{source} must name each rating's item; empty values: {missing_count:,}.")
    if texts is not None:
        first_rows = np.unique(item_ids, return_index=True)[1][item_ids]
        text_ids, distinct = factorize_cells(texts, "texts")
        keys = get_unit_keys(len(distinct), distinct)[text_ids]
        if len(conflicts := np.unique(item_ids[keys != keys[first_rows]])):
            raise FiaddError(
                f"{source} must identify one post, but these items have different texts: "
                f"{format_items((names[index] for index in conflicts), 5)}."
            )
    return item_ids


def summarize_rate(key: str, outcomes: np.ndarray, unit_ids: np.ndarray) -> dict[str, Any]:
    """Return the mean of the boolean `outcomes` and its 95% interval, or None if there are none.

    Rows of one unit get the same prediction, so the interval uses Kish's effective sample size.
    """
    if not len(outcomes):
        return {key: None, f"{key}_interval": None}
    effective_size = len(outcomes) ** 2 / (np.bincount(unit_ids) ** 2).sum()
    interval = compute_wilson_interval(outcomes.mean(), effective_size)
    return {key: float(outcomes.mean()), f"{key}_interval": interval.tolist()}
