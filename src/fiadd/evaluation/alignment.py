"""Pair the rows of two prediction tables, by an id column or by position."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fiadd.datasets.splits import get_duplicate_key
from fiadd.errors import FiaddError
from fiadd.evaluation.comparison import compare_classifiers
from fiadd.evaluation.inputs import factorize_cells, find_classes
from fiadd.io.cells import format_items, normalize_name
from fiadd.io.labels import check_label_values, normalize_label

logger = logging.getLogger(__name__)

DEFAULT_TEXT_COLUMN = "text"


@dataclass(frozen=True)
class _NamedTable:
    """A table whose index identifies its rows in error messages."""

    name: str
    frame: pd.DataFrame

    def find_column(self, column: str) -> pd.Series | None:
        """Return `column` as strings. Case and whitespace in its name only break a tie."""
        names = [name for name in self.frame if normalize_name(str(name)) == normalize_name(column)]
        if not names:
            return None
        values = self.frame[column if column in names else names[0]]
        if isinstance(values.dtype, pd.StringDtype):  # Arrow strings need far less memory.
            return values.fillna("").astype("str")
        indices, cells = factorize_cells(values, column)
        return pd.Series(np.array(cells, object)[indices], values.index, "str")

    def get_column(self, column: str) -> pd.Series:
        if (cells := self.find_column(column)) is None:
            raise FiaddError(
                f"{self.name} has no column {column!r}. Its columns are "
                f"{format_items(self.frame.columns, 200)}."
            )
        return cells


def compare_tables(
    table_a: pd.DataFrame,
    table_b: pd.DataFrame,
    *,
    label: str,
    prediction: str | tuple[str, str] = "prediction",
    id_column: str | None = None,
    text: str | None = None,
    group: str | None = None,
    seed: int = 0,
    names: tuple[str, str] = ("A", "B"),
) -> dict[str, Any]:
    """Pair the rows of two tables, and return the result of `compare_classifiers`.

    `prediction` names one column for both tables, or one for each. `label`, `text` and `group`
    must be in at least one table; `text` defaults to the column "text", if there is one. Without
    `id_column`, rows are paired by position, and the labels and texts verify that order. Rows
    without a prediction in either table are dropped. Error messages call the tables `names`.
    """
    tables = [_NamedTable(names[0], table_a), _NamedTable(names[1], table_b)]
    if id_column is not None:
        tables[1] = _reorder_by_id(tables, id_column)
    elif len(table_a) != len(table_b):
        raise FiaddError(
            f"{names[0]} has {len(table_a):,} rows and {names[1]} has {len(table_b):,}. A paired "
            "comparison needs the same posts in both."
        )
    labels = _collect_columns(tables, label)
    texts = _collect_columns(tables, text or DEFAULT_TEXT_COLUMN, is_required=text is not None)
    if id_column is None:
        _check_order(tables, labels, texts)
    elif mismatch := _describe_mismatch(tables, labels, normalize_label, "labels"):
        raise FiaddError(f"{mismatch} Rows with the same {id_column!r} must have the same label.")

    columns = (prediction, prediction) if isinstance(prediction, str) else prediction
    predictions = [table.get_column(name) for table, name in zip(tables, columns, strict=True)]
    is_kept = np.logical_or(*((cells != "").to_numpy() for cells in predictions))
    if not is_kept.any():
        raise FiaddError(f"Neither {names[0]} nor {names[1]} has a value in {columns[0]!r}.")
    if not is_kept.all():
        logger.warning("Rows that neither table predicts, which are dropped: %d.", (~is_kept).sum())
    y_true = labels[0][is_kept]
    check_label_values(y_true.tolist(), f"Column {label!r}", y_true.index.tolist())
    find_classes(y_true, f"Column {label!r}")
    return compare_classifiers(
        y_true,
        *(cells[is_kept] for cells in predictions),
        texts=texts[0][is_kept] if texts else None,
        groups=None if group is None else _collect_columns(tables, group)[0][is_kept],
        seed=seed,
    )


def _collect_columns(
    tables: Sequence[_NamedTable], column: str, is_required: bool = True
) -> list[pd.Series]:
    """Return `column` from each table that has it."""
    columns = [cells for table in tables if (cells := table.find_column(column)) is not None]
    return [tables[0].get_column(column)] if is_required and not columns else columns


def _reorder_by_id(tables: Sequence[_NamedTable], id_column: str) -> _NamedTable:
    """Return the second table in the row order of the first."""
    ids = []
    for table in tables:
        # pandas writes the integer 7 as 7.0 in a column that ever had a missing value.
        cells = table.get_column(id_column).str.strip()
        cells = cells.str.replace(r"^(\d+)\.0$", r"\1", regex=True)
        if (is_invalid := (cells == "") | cells.duplicated()).any():
            raise FiaddError(
                f"Column {id_column!r} of {table.name} must identify each row, but is empty or "
                f"repeats an id in rows {format_items(cells.index[is_invalid].tolist(), 5)}."
            )
        ids.append(pd.Index(cells))
    positions = ids[1].get_indexer(ids[0])
    if len(ids[0]) != len(ids[1]) or (positions < 0).any():
        unpaired = [
            f"{len(missing):,} only in {table.name} ({format_items(missing, 3)})"
            for table, own, other in zip(tables, ids, ids[::-1], strict=True)
            if len(missing := own.difference(other))
        ]
        raise FiaddError(
            f"A paired comparison needs the same values of {id_column!r} in both tables; got "
            f"{' and '.join(unpaired)}."
        )
    return _NamedTable(tables[1].name, tables[1].frame.iloc[positions])


def _check_order(
    tables: Sequence[_NamedTable], labels: list[pd.Series], texts: list[pd.Series]
) -> None:
    """Raise if the labels or the texts show that rows at the same position are different posts."""
    mismatch = _describe_mismatch(tables, texts, get_duplicate_key, "texts")
    if mismatch := mismatch or _describe_mismatch(tables, labels, normalize_label, "labels"):
        raise FiaddError(
            f"{mismatch} The tables must list the same posts in the same order, or share an id "
            "column to join on (--id, or id_column in Python)."
        )
    if len(texts) < 2:
        logger.warning(
            "Rows are paired by position, and %s. Name an id or a text column to verify the order.",
            "only the labels confirm it" if len(labels) == 2 else "no shared column confirms it",
        )


def _describe_mismatch(
    tables: Sequence[_NamedTable],
    columns: list[pd.Series],
    normalize: Callable[[str], str],
    noun: str,
) -> str:
    """Describe the first row where two `columns` differ after `normalize`, or return ""."""
    if len(columns) < 2:
        return ""
    candidates = np.flatnonzero(columns[0].array != columns[1].array)
    keys = []
    for cells in columns:
        indices, distinct = pd.factorize(cells.iloc[candidates])
        keys.append(np.array(list(map(normalize, distinct)), object)[indices])
    if not len(positions := candidates[keys[0] != keys[1]]):
        return ""
    examples = [
        f"row {cells.index[positions[0]]} of {table.name} has "
        f"{format_items([cells.iloc[positions[0]]])}"
        for table, cells in zip(tables, columns, strict=True)
    ]
    is_permutation = sorted(keys[0]) == sorted(keys[1])
    cause = f"have the same {noun} in another order" if is_permutation else f"have different {noun}"
    return f"The tables {cause} (rows that differ: {len(positions):,}): {' but '.join(examples)}."
