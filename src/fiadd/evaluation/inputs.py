"""Validation of the arrays that the public evaluation functions accept."""

__lazy_modules__ = ["fiadd.datasets.splits", "pandas"]

from collections.abc import Collection, Sequence, Sized
from typing import Any

import numpy as np
import pandas as pd

from fiadd.datasets.splits import get_group_keys
from fiadd.errors import FiaddError
from fiadd.io.cells import format_cell, format_items
from fiadd.io.labels import MAX_CLASSES, normalize_label, parse_labels, unify_labels

type Column = Collection[Any]  # One value for each row: a list, an array or a Series.

_SUM_TOLERANCE = 0.02  # Other tools round their probabilities.


def check_lengths(**arrays: Sized | None) -> None:
    """Raise unless the `arrays` that are not None have the same positive length."""
    lengths = {name: len(array) for name, array in arrays.items() if array is not None}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        actual = ", ".join(f"{length:,} in {name}" for name, length in lengths.items())
        raise FiaddError(f"The arrays must have the same positive length; got {actual}.")


def factorize_cells(values: Column, name: str) -> tuple[np.ndarray, list[str]]:
    """Return each value's index into the distinct values as strings. A missing value is ""."""
    try:
        if isinstance(values, str | pd.DataFrame):
            raise TypeError
        series = values if isinstance(values, pd.Series | np.ndarray) else list(values)
        indices, distinct = pd.factorize(pd.Series(series))
    except (TypeError, ValueError):
        raise FiaddError(f"{name} must be one-dimensional, with one value for each row.") from None
    names = [format_cell(value) for value in distinct.tolist()] + [""] * bool((indices < 0).any())
    return indices % max(1, len(names)), names


def match_classes(
    values: Column, classes: Sequence[Any], name: str
) -> tuple[np.ndarray, list[str]]:
    """Return each value's index into `classes` or -1, and the distinct values that match none."""
    indices, distinct = factorize_cells(values, name)
    exact = {format_cell(label): index for index, label in enumerate(classes)}
    normalized = {normalize_label(label): index for label, index in exact.items()}
    matches = [exact.get(each, normalized.get(normalize_label(each), -1)) for each in distinct]
    unmatched = [each for each, index in zip(distinct, matches, strict=True) if index < 0]
    return np.array(matches, np.intp)[indices], unmatched


def find_classes(y_true: Column, name: str = "y_true") -> list[str]:
    """Return the sorted classes of `y_true`, with the spellings of each class unified."""
    distinct = factorize_cells(y_true, name)[1]
    try:
        parse_labels(distinct)
    except FiaddError:
        parse_labels(y_true, name)  # raises the same error, with the positions in `y_true`
    classes = sorted(set(unify_labels(distinct)))
    if len(classes) > MAX_CLASSES:
        raise FiaddError(
            f"{name} has {len(classes):,} classes ({format_items(classes, 3)}); the limit is "
            f"{MAX_CLASSES:,}."
        )
    return classes


def get_unit_keys(row_count: int, texts: Column | None, groups: Column | None = None) -> np.ndarray:
    """Return the key of each row's sampling unit, which holds its near-duplicates and its group.

    A row without a text is a duplicate of no other row.
    """
    if texts is None and groups is None:
        return np.arange(row_count).astype(str).astype(object)
    text_ids, distinct = factorize_cells([""] * row_count if texts is None else texts, "texts")
    is_empty = np.array([not text.strip() for text in distinct])[text_ids]
    row_texts = np.array(distinct, object)[text_ids]
    row_texts[is_empty] = [f"emptytext{index}" for index in np.flatnonzero(is_empty)]
    return np.array(get_group_keys(row_texts, groups), object)


def parse_probabilities(probabilities: Any, classes: Column | None) -> tuple[np.ndarray, list[Any]]:
    """Return `probabilities` as an array of shape (rows, classes), and the classes.

    Without `classes`, `probabilities` is a DataFrame with one column for each class. If some of
    its columns are named `p_<class>`, as `fiadd predict` writes them, only those are read.
    """
    if classes is None:
        if not isinstance(probabilities, pd.DataFrame):
            raise FiaddError("classes is required unless probabilities is a DataFrame.")
        columns = [name for name in probabilities if str(name).startswith("p_")]
        classes = [name.removeprefix("p_") for name in columns] or probabilities.columns
        probabilities = probabilities[columns] if columns else probabilities
    classes = classes.tolist() if isinstance(classes, np.ndarray) else list(classes)
    if len(set(map(format_cell, classes))) != len(classes):
        raise FiaddError(f"classes must be distinct; got {format_items(classes)}.")
    try:
        values = np.asarray(probabilities, float)
    except (TypeError, ValueError) as error:
        raise FiaddError(f"probabilities must be an array of numbers: {error}") from None
    if values.ndim != 2 or values.shape[1] != len(classes):
        raise FiaddError(
            f"probabilities must have one column for each of the {len(classes)} classes; got the "
            f"shape {values.shape}."
        )
    is_valid = (values >= 0).all(1) & (np.abs(values.sum(1) - 1) <= _SUM_TOLERANCE)
    if not is_valid.all():
        raise FiaddError(
            "Each row of probabilities must be non-negative and sum to 1; these positions do not: "
            f"{format_items(np.flatnonzero(~is_valid).tolist(), 5)}."
        )
    return values, classes


def encode_classes(values: Column, classes: Sequence[Any], name: str) -> np.ndarray:
    """Return each value's index into `classes`, or raise if a value matches none."""
    indices, unmatched = match_classes(values, classes, name)
    if unmatched:
        raise FiaddError(
            f"{name} contains {format_items(unmatched)}; expected only the classes "
            f"{format_items(classes)}."
        )
    return indices
