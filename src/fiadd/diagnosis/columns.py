"""Parsing of table columns, typed or textual, as identifiers, numbers or factors."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fiadd.errors import FiaddError
from fiadd.io.cells import format_items
from fiadd.io.labels import find_missing_labels, unify_labels

_MISSING_MARKERS = ["na", "n/a", "#n/a", "nan", "null", "none", ".", "-"]
_NUMERIC_PATTERN = r"[-+\u2212(]?\s*[$€£]?\s*[.,]?\d[\d.,'\s]*(?:e[-+]?\d+)?\s*[%$€£)]?"


def get_column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table.columns:
        raise FiaddError(f"There is no column {name!r}. The columns are {format_items(table, 30)}.")
    return table[name]


def parse_identifiers(table: pd.DataFrame, name: str) -> pd.Series:
    """Return the column `name` as stripped strings. Empty cells become missing values."""
    cells = get_column(table, name).astype("string").str.strip().reset_index(drop=True)
    cells = cells.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)  # Integers stored as floats.
    return cells.mask(cells == "")


def factorize_identifiers(table: pd.DataFrame, names: Sequence[str]) -> tuple[np.ndarray, pd.Index]:
    """Return each row's index into the distinct combinations of the columns `names`, and those.

    A row whose cells are all empty has the index -1. Otherwise an empty cell is a value. An
    identifier keeps the type and spelling of its first cell, so that it joins with `table`.
    """
    codes, levels = [], []
    for name in names:  # Only the distinct cells are parsed.
        cell_ids, cells = pd.factorize(get_column(table, name))
        identifiers = parse_identifiers(pd.DataFrame({name: cells}), name)
        identifier_ids = pd.factorize(identifiers)[0]
        codes.append(np.append(identifier_ids, -1)[cell_ids])
        levels.append(cells[identifiers.notna() & ~identifiers.duplicated()].rename(name))
    if len(names) == 1:
        return codes[0], levels[0]
    row_ids = pd.DataFrame(np.transpose(codes)).groupby(list(range(len(names)))).ngroup().to_numpy()
    first_rows = np.unique(row_ids, return_index=True)[1]
    combinations = pd.MultiIndex(levels, [code[first_rows] for code in codes], names=names)
    return np.where(np.max(codes, axis=0) < 0, -1, row_ids), combinations


def parse_covariate(table: pd.DataFrame, name: str, *, factor: bool = False) -> pd.Series:
    """Return the column `name` as floats if it is numeric or boolean, otherwise as a categorical.

    With `factor=True`, the result is always a categorical.
    """
    cells = parse_identifiers(table, name)
    if isinstance(table[name].dtype, pd.CategoricalDtype):
        return table[name].cat.rename_categories(str).reset_index(drop=True)
    normalized = cells.str.normalize("NFKC").str.lower()
    values = normalized.mask(normalized.isin(_MISSING_MARKERS)).dropna()
    if not factor and values.isin(["true", "false"]).all():
        return normalized.map({"true": 1.0, "false": 0.0}).astype(float)
    if not factor and values.str.fullmatch(_NUMERIC_PATTERN).mean() > 0.5:
        return _parse_numbers(values, name, table.index).reindex(cells.index)
    non_missing = cells.mask(cells.isin(find_missing_labels(cells.dropna()))).dropna()
    labels = pd.Series(unify_labels(non_missing.tolist()), non_missing.index).reindex(cells.index)
    levels = sorted(labels.dropna().unique(), key=get_natural_sort_key)
    return labels.astype(pd.CategoricalDtype(levels))


def _parse_numbers(cells: pd.Series, name: str, row_labels: pd.Index) -> pd.Series:
    # The comma in "1,250" is ambiguous. It is a decimal separator if the column also has a value
    # such as "20,5", in which it cannot be a thousands separator.
    has_only_commas = cells.str.fullmatch(r"[-+]?\d+(?:,\d+)?").all()
    if has_only_commas and cells.str.contains(r",(?:\d{1,2}|\d{4,})$").any():
        cells = cells.str.replace(",", ".")
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    invalid = cells[~np.isfinite(numbers)]
    if len(invalid):
        raise FiaddError(
            f"Column {name!r} is numeric, but {format_items(invalid[:1])} in row "
            f"{row_labels[invalid.index[0]]} is not a valid number. Use the format -1234.5, or "
            f"write C({name}) to treat the column as a factor."
        )
    return numbers


def get_natural_sort_key(level: str) -> list[str | int]:
    """Return a key that compares digit sequences numerically, so that g9 sorts before g10."""
    parts = re.split(r"(\d{1,18})", level.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
