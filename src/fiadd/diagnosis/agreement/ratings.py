"""Parsing of a table with one row per rating into integer-coded arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from fiadd.diagnosis.columns import factorize_identifiers, get_column, parse_covariate
from fiadd.errors import FiaddError
from fiadd.io.cells import format_cell, format_items
from fiadd.io.labels import check_label_values, find_missing_labels, normalize_label, unify_labels

Level = Literal["nominal", "ordinal", "interval"]
Repeats = Literal["first", "last"]


@dataclass(frozen=True, eq=False)
class Ratings:
    """Rating r is the label `classes[label_ids[r]]` of `items[item_ids[r]]`.

    An annotator rates an item at most once. `values` has the number of each class, or is None if
    the labels are not numbers. `rows` has the position of each rating in the input table.
    """

    item_ids: np.ndarray
    annotator_ids: np.ndarray
    label_ids: np.ndarray
    items: pd.Index
    annotators: pd.Index
    classes: list[str]
    values: np.ndarray | None
    rows: np.ndarray

    @cached_property
    def item_sizes(self) -> np.ndarray:
        """The number of ratings of each item."""
        return np.bincount(self.item_ids)

    @cached_property
    def votes(self) -> sparse.csr_array:
        """The number of ratings of each item (row) with each class (column)."""
        entries = np.ones(len(self.rows), np.int64), (self.item_ids, self.label_ids)
        return sparse.csr_array(entries, shape=(len(self.items), len(self.classes)))


def parse_ratings(
    table: pd.DataFrame,
    *,
    item: Sequence[str],
    annotator: str,
    label: Sequence[str],
    level: Level,
    order: Sequence[Any] | None,
    repeats: Repeats,
) -> tuple[Ratings, list[str]]:
    """Return the usable ratings of `table`, and a note for each kind of excluded row."""
    item_ids, items = factorize_identifiers(table, item)
    annotator_ids, annotators = factorize_identifiers(table, [annotator])
    if len(label) > 1:
        label_ids, classes = _decode_one_hot(table, label), list(label)
        order = label if order is None else order
    else:
        column = get_column(table, label[0])
        label_ids, classes = _factorize_labels(column)
        if order is None and isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
            order = column.cat.categories.tolist()
    class_indices, classes, values = _sort_classes(classes, level, order)
    label_ids = np.append(class_indices, -1)[label_ids]

    missing_masks = {"item": item_ids < 0, "annotator": annotator_ids < 0, "label": label_ids < 0}
    rows = np.flatnonzero(~np.any(list(missing_masks.values()), axis=0))
    notes = [
        f"Excluded {mask.sum():,} of {len(table):,} rows with a missing {role}."
        for role, mask in missing_masks.items()
        if mask.any()
    ]
    if not len(rows):
        raise FiaddError(" ".join(["No row has an item, an annotator and a label.", *notes]))

    pair_ids = pd.Series(item_ids[rows] * len(annotators) + annotator_ids[rows])
    is_repeat = pair_ids.duplicated(keep=repeats).to_numpy()
    if is_repeat.any():
        kept_labels = pd.Series(label_ids[rows]).groupby(pair_ids).transform(repeats)
        consistency = (kept_labels == label_ids[rows])[is_repeat].mean()
        notes.append(
            f"Excluded {is_repeat.sum():,} repeated ratings of an item by the same annotator and "
            f"kept the {repeats} one; {consistency:.1%} of them have its label. If these rows are "
            "different items, add the columns that distinguish them to the item columns."
        )
        rows = rows[~is_repeat]
    item_ids, used_items = pd.factorize(item_ids[rows])
    annotator_ids, used_annotators = pd.factorize(annotator_ids[rows])
    label_ids, used_classes = pd.factorize(label_ids[rows], sort=True)
    ratings = Ratings(
        item_ids,
        annotator_ids,
        label_ids,
        items[used_items],
        annotators[used_annotators],
        [classes[index] for index in used_classes],
        None if values is None else values[used_classes],
        rows,
    )
    return ratings, notes


def factorize_categories(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each cell's category index, or -1 if it is missing, under the label rule."""
    try:
        cell_ids, cells = pd.factorize(column)
    except TypeError:  # A list is not hashable. As a string, it is reported as multi-label.
        cell_ids, cells = pd.factorize(column.map(format_cell))
    spellings = np.array([format_cell(cell) for cell in cells.tolist()], object)
    missing = find_missing_labels(spellings)
    counts = np.bincount(cell_ids[cell_ids >= 0])
    counts[[spelling in missing for spelling in spellings]] = 0
    # Frequencies matter only if a category has several spellings: the most frequent one names it.
    if len(set(map(normalize_label, spellings))) == len(spellings):
        counts = counts.clip(max=1)
    unified = np.array(unify_labels(np.repeat(spellings, counts).tolist()), object)
    category_ids = np.full(len(spellings) + 1, -1)
    category_ids[:-1][counts > 0], categories = pd.factorize(
        unified[np.cumsum(counts)[counts > 0] - 1]
    )
    return category_ids[cell_ids], categories.tolist()


def _factorize_labels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    label_ids, classes = factorize_categories(column)
    first_positions = pd.Series(label_ids).drop_duplicates().loc[lambda ids: ids >= 0].index
    check_label_values(classes, f"Column {column.name!r}", column.index[first_positions].tolist())
    return label_ids, classes


def _decode_one_hot(table: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Return the index of the column that is 1 in each row, or -1 if there is none."""
    indicators = []
    for name in columns:
        value_ids, values = factorize_categories(get_column(table, name))
        keys = [normalize_label(value) for value in values]
        if invalid := sorted(set(keys) - {"0", "1"}):
            raise FiaddError(
                f"Several label columns are read as one-hot, but {name!r} contains "
                f"{format_items(invalid)}. Each cell must be 0 or 1, and each row one rating."
            )
        indicators.append(np.array([*keys, ""])[value_ids] == "1")
    counts = np.sum(indicators, axis=0)
    if (counts > 1).any():
        raise FiaddError(
            f"Several label columns are 1 in the rows {format_items(table.index[counts > 1])}. "
            "For multi-label ratings, measure the agreement on each column separately."
        )
    return np.where(counts, np.argmax(indicators, axis=0), -1)


def _sort_classes(
    classes: list[str], level: Level, order: Sequence[Any] | None
) -> tuple[np.ndarray, list[str], np.ndarray | None]:
    """Return the new index of each of `classes`, the sorted classes, and their numeric values."""
    values = _parse_values(classes)
    if level == "interval" and values is None:
        raise FiaddError(
            f"The level 'interval' requires numeric labels; got {_format_non_numbers(classes)}. "
            "For ordered categories, use the level 'ordinal'."
        )
    sort_keys: np.ndarray
    if order is not None and level != "interval":
        sort_keys = _get_order_positions(classes, order)
    elif level != "nominal":
        if values is None:
            raise FiaddError(
                f"The labels {_format_non_numbers(classes)} are not numbers, so the level "
                "'ordinal' requires an order. List all labels from lowest to highest with --order "
                "(order= in Python)."
            )
        sort_keys = values  # This merges equal numbers, such as 1.5 and 1.50.
    else:
        sort_keys = np.lexsort([np.array(classes), *([] if values is None else [values])]).argsort()
    _, first_indices, class_indices = np.unique(sort_keys, return_index=True, return_inverse=True)
    sorted_values = None if values is None else values[first_indices]
    return class_indices, [classes[index] for index in first_indices], sorted_values


def _parse_values(classes: list[str]) -> np.ndarray | None:
    try:
        values = parse_covariate(pd.DataFrame({"label": classes}, dtype="str"), "label")
    except FiaddError:
        return None
    return values.to_numpy() if values.dtype == float and values.notna().all() else None


def _format_non_numbers(classes: list[str]) -> str:
    labels = pd.Series(classes, dtype="str")
    return format_items(labels[~np.isfinite(pd.to_numeric(labels, errors="coerce"))])


def _get_order_positions(classes: list[str], order: Sequence[Any]) -> np.ndarray:
    keys = [normalize_label(format_cell(name)) for name in order]
    if len(set(keys)) < len(keys):
        raise FiaddError(f"The order lists a label twice: {format_items(order)}.")
    if unlisted := [name for name in classes if normalize_label(name) not in keys]:
        raise FiaddError(
            f"The order lacks the labels {format_items(unlisted)}. List every label, or leave "
            "its cells empty to exclude it."
        )
    return np.array([keys.index(normalize_label(name)) for name in classes], np.intp)
