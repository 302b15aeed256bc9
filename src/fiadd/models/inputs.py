"""Validate the estimator's arguments: texts or vectors, labels, weights and implied texts."""

from collections.abc import Iterator, KeysView, ValuesView
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import assert_all_finite, check_array, column_or_1d

from fiadd.errors import FiaddError
from fiadd.io.cells import format_items
from fiadd.io.labels import MAX_CLASSES, parse_labels
from fiadd.models.dataset import encode_labels

_SUM_TOLERANCE = 0.02  # allows for soft labels that are rounded to two decimals


class Targets(NamedTuple):
    classes: np.ndarray  # sorted, in the dtype of the labels
    labels: np.ndarray  # each row's class index; with soft labels, that of the largest
    soft_labels: np.ndarray | None

    def get_distributions(self) -> np.ndarray:
        """Return the soft labels, or one-hot ones."""
        if self.soft_labels is None:
            return np.eye(len(self.classes))[self.labels]
        return self.soft_labels


def extract_texts(inputs: Any, expects_texts: bool = False) -> list[str] | None:
    """Return the texts of a list, Series or one-column table, or None if it has no string.

    With `expects_texts`, a single column is never taken for vectors, even if it has no string.
    """
    if isinstance(inputs, str):
        raise FiaddError("X must be a list of texts; got one string. For one text, pass [text].")
    if isinstance(inputs, Iterator | KeysView | ValuesView):
        inputs = list(inputs)
    array = np.asarray(inputs, dtype=object if isinstance(inputs, list | tuple) else None)
    is_column = array.ndim > 0 and array.shape[1:] in [(), (1,)]
    has_strings = array.dtype.kind in "OUT" and any(isinstance(x, str) for x in array.flat)
    if array.shape == (0,) or (array.shape == (0, 1) and array.dtype.kind in "OUT"):
        return []
    if not (has_strings or (expects_texts and is_column)):
        return None
    if not is_column:
        raise FiaddError(f"X must be one column of texts, or numeric; got shape {array.shape}.")
    texts = array.ravel().tolist()
    if invalid := [row for row, text in enumerate(texts) if not isinstance(text, str)]:
        raise FiaddError(
            f"X has missing or non-string values at positions {format_items(invalid)}. "
            "Fill or drop them."
        )
    return texts


def validate_targets(y: Any, row_count: int) -> Targets:
    """Validate one label for each row, or soft labels with one column for each class."""
    if y is None:
        raise FiaddError("FiADDClassifier requires y to be passed, but the target y is None.")
    # Without dtype=object, NumPy would convert a NaN among strings into the class "nan".
    values = y if isinstance(y, np.ndarray) else np.asarray(y, object)
    if values.ndim != 2 or values.shape[1] < 2:
        return Targets(*_validate_labels(values, row_count), None)
    soft_labels = _validate_soft_labels(values, row_count)
    names = np.asarray(y.columns) if isinstance(y, pd.DataFrame) else np.arange(values.shape[1])
    classes, class_indices = _validate_labels(names, len(names))
    if len(classes) < len(names):
        raise FiaddError(f"The columns of y must be distinct classes; got {format_items(names)}.")
    soft_labels = soft_labels[:, class_indices.argsort()]
    return Targets(classes, soft_labels.argmax(1), soft_labels)


def _validate_soft_labels(values: np.ndarray, row_count: int) -> np.ndarray:
    _check_length("y", len(values), row_count)
    numbers = pd.DataFrame(values).apply(pd.to_numeric, errors="coerce").to_numpy(float)
    sums = numbers.sum(1, keepdims=True)
    is_valid = (numbers >= 0).all(1) & (np.abs(sums[:, 0] - 1) <= _SUM_TOLERANCE)
    if positions := np.flatnonzero(~is_valid).tolist():
        raise FiaddError(
            f"y has shape {values.shape}, so its rows must be soft labels: non-negative numbers "
            f"that sum to 1. Those at positions {format_items(positions)} are not. Divide vote "
            "counts by their row's sum. Multi-label targets are unsupported."
        )
    return numbers / sums


def validate_sample_weights(sample_weight: Any, row_count: int) -> np.ndarray | None:
    """Return one non-negative weight for each row, or None. A Series' index is ignored."""
    if sample_weight is None:
        return None
    weights = check_array(
        np.atleast_1d(np.asarray(sample_weight)),
        ensure_2d=False,
        dtype=float,
        input_name="sample_weight",
    )
    if weights.ndim != 1:
        raise FiaddError(f"sample_weight must be a 1d array; got shape {weights.shape}.")
    _check_length("sample_weight", len(weights), row_count)
    if positions := np.flatnonzero(weights < 0).tolist():
        raise FiaddError(f"sample_weight is negative at positions {format_items(positions)}.")
    if not weights.any():
        raise FiaddError("sample_weight is zero in every row, so there is nothing to train on.")
    return weights


def _validate_labels(labels: np.ndarray, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, in the dtype of the labels, and each row's class index."""
    labels = column_or_1d(labels, warn=True)
    _check_length("y", len(labels), row_count)
    if labels.dtype.kind == "f":
        assert_all_finite(labels, input_name="y")
    elif labels.dtype.kind in "OUT":
        dtype = str if labels.dtype.kind == "U" else labels.dtype  # A spelling may be longer.
        labels = np.array(parse_labels(labels.tolist()), dtype)
    if labels.dtype == object:
        labels = pd.Series(labels).infer_objects().to_numpy()
    if labels.dtype.kind == "f" and (labels % 1).any():
        raise FiaddError("y contains continuous values. Discretize it into classes first.")
    try:
        classes, class_indices = encode_labels(labels)
    except TypeError:
        type_names = sorted({type(label).__name__ for label in labels})
        raise FiaddError(
            f"y mixes labels of the types {format_items(type_names)}. Use one type."
        ) from None
    if len(classes) > MAX_CLASSES:
        raise FiaddError(f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")
    return np.array(classes, labels.dtype), class_indices


def validate_implied_texts(implied: Any, row_count: int) -> list[str | None]:
    """Return each row's implied text, or None."""
    entries = _convert_to_entries(implied, row_count)
    if not all(entry is None or isinstance(entry, str) for entry in entries):
        raise FiaddError("With texts as X, each entry of implied must be a text or None.")
    return [entry if entry and entry.strip() else None for entry in entries]


def validate_implied_vectors(implied: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of the rows that have an implied vector, and those vectors."""
    entries = _convert_to_entries(implied, shape[0])
    present = [entry for entry in entries if entry is not None]
    if any(np.shape(entry) != shape[1:] for entry in present):
        raise FiaddError(
            f"With vectors as X, each entry of implied must be a vector of {shape[1]} numbers "
            "from the same encoder, or None or all NaN where a row has none."
        )
    vectors = np.reshape(present, (-1, shape[1]))
    vectors = check_array(vectors, dtype=np.float32, ensure_min_samples=0, input_name="implied")
    return np.array([entry is not None for entry in entries]), vectors


def validate_groups(groups: Any, row_count: int) -> list[Any] | None:
    """Return each row's group, which is None if missing, or None without `groups`."""
    if groups is None:
        return None
    values = np.asarray(groups, object)
    if values.shape[1:] not in [(), (1,)] or not values.ndim:
        raise FiaddError(f"groups must have one value for each row; got shape {values.shape}.")
    _check_length("groups", len(values), row_count)
    return [None if pd.isna(value) else value for value in values.flat]


def _convert_to_entries(implied: Any, row_count: int) -> list[Any]:
    """Return one entry for each row, ignoring a Series' index. Missing values become None."""
    if implied is None:
        return [None] * row_count
    if isinstance(implied, str):
        raise FiaddError("implied must have one entry for each row; got one string.")
    entries = list(implied.to_numpy() if isinstance(implied, pd.DataFrame) else implied)
    _check_length("implied", len(entries), row_count)
    return [None if np.all(pd.isna(entry)) else entry for entry in entries]


def _check_length(name: str, length: int, row_count: int) -> None:
    if length != row_count:
        raise FiaddError(f"X has {row_count:,} rows but {name} has {length:,}. They must be equal.")
