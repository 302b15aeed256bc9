"""Reading a user's file into validated texts, labels and implied texts."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

from fiadd.errors import FiaddError
from fiadd.io.cells import clean_text, format_items, normalize_name
from fiadd.io.labels import check_classes, check_label_values, normalize_label, unify_labels
from fiadd.io.reader import read_table

logger = logging.getLogger(__name__)

SPLIT_NAMES = ("train", "validation", "test")
_SPLIT_SPELLINGS = {name: name for name in SPLIT_NAMES} | dict.fromkeys(
    ["dev", "val", "valid"], "validation"
)


@dataclass(frozen=True)
class LabeledDataset:
    """Parallel lists with one entry for each post."""

    texts: list[str]
    labels: list[str]
    implied: list[str | None]  # None if the post has no implied text
    row_numbers: list[int]  # the post's row number in its file
    # Each of these is None if its column was not read.
    groups: list[str] | None = None
    splits: list[str] | None = None  # each one of SPLIT_NAMES
    ids: list[str] | None = None
    items: list[str] | None = None  # Rows with equal items are ratings of one post.

    @property
    def digest(self) -> str:
        """A hash of `texts` that identifies the dataset regardless of row order."""
        return hashlib.sha256("\0".join(sorted(self.texts)).encode()).hexdigest()

    def select_rows(self, indices: Sequence[int]) -> Self:
        columns: dict[str, Any] = {
            name: values and [values[index] for index in indices]
            for name, values in vars(self).items()
        }
        return type(self)(**columns)


def join_splits(train: LabeledDataset, validation: LabeledDataset) -> LabeledDataset:
    """Return the rows of two files as two splits. They share labels, but no group or item."""
    parts = {"train": train, "validation": validation}

    def qualify_names(column: str) -> list[str] | None:
        if getattr(train, column) is None:
            return None
        return [f"{split}/{name}" for split in parts for name in getattr(parts[split], column)]

    spellings = {normalize_label(label): label for label in set(train.labels)}
    return LabeledDataset(
        texts=train.texts + validation.texts,
        labels=train.labels + [spellings.get(normalize_label(x), x) for x in validation.labels],
        implied=train.implied + validation.implied,
        row_numbers=train.row_numbers + validation.row_numbers,
        groups=qualify_names("groups"),
        splits=[split for split, part in parts.items() for _ in part.texts],
        items=qualify_names("items"),
    )


def read_labeled_file(
    path: str | PathLike[str],
    *,
    text: str,
    label: str,
    implied: str | None = None,
    group: str | None = None,
    split: str | None = None,
    id: str | None = None,
    item: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    has_header: bool = True,
    file_format: str | None = None,
    training: bool = True,
    declared_labels: Sequence[str] | None = None,
    keep_empty_rows: bool = False,
) -> LabeledDataset:
    """Read the columns named by `text`, `label`, `implied`, `group`, `split`, `id` and `item`.

    With `training`, the labels must be usable as the classes of a new model. With
    `declared_labels`, the file must contain exactly those labels, and they take that spelling;
    otherwise each label takes its most frequent spelling. Rows with an empty text are dropped with
    a warning, unless `keep_empty_rows` is set; their labels are never required. A row whose `group`
    cell is empty forms a group of its own. The cells of `split`, `id` and `item` must not be empty
    where there is a text, and ids must be unique unless there is an `item` column.
    """
    columns = [text, label] if implied is None else [text, label, implied]
    if len({normalize_name(column) for column in columns}) < len(columns):
        raise FiaddError(
            "Texts, labels and implied texts each need their own column; got "
            f"{format_items(columns)}."
        )
    frame = read_table(
        path,
        columns=columns + [name for name in (group, split, id, item) if name is not None],
        encoding=encoding,
        sheet=sheet,
        has_header=has_header,
        file_format=file_format,
        include_other_columns=False,
        text_column=text,
    )
    frame = frame.map(clean_text)
    posts = frame[frame[text] != ""]
    if posts.empty:
        raise FiaddError(f"Column {text!r} of {path} is empty.")
    if len(posts) < len(frame) and not keep_empty_rows:
        empty_rows = frame.index.difference(posts.index).tolist()
        logger.warning("Dropped the rows where %r is empty: %s.", text, format_items(empty_rows))
        frame = posts

    source = f"Column {label!r} of {path}"
    check_label_values(posts[label].tolist(), source, posts.index.tolist(), declared_labels or ())
    if declared_labels is None:
        labels = unify_labels(frame[label].tolist())
    else:
        spellings = _match_declared_labels(set(frame[label]), declared_labels)
        _check_declared_labels(set(posts[label]), spellings, declared_labels, source)
        labels = [spellings.get(value, "") for value in frame[label]]
    if training:
        check_classes(labels, source)
    implied_texts = [""] * len(frame) if implied is None else frame[implied].tolist()
    if implied is not None and not any(implied_texts):
        logger.warning("Column %r is empty, so no post has an implied text.", implied)
    row_numbers, splits = posts.index.tolist(), None
    for column in (split, id, item):
        if column is not None and (rows := posts.index[posts[column] == ""].tolist()):
            raise FiaddError(f"Column {column!r} of {path} is empty in rows {format_items(rows)}.")
    if id is not None and item is None:
        _check_unique_ids(posts[id].tolist(), f"Column {id!r} of {path}")
    if split is not None:
        names = parse_split_names(posts[split].tolist(), f"Column {split!r} of {path}", row_numbers)
        names_by_row = dict(zip(row_numbers, names, strict=True))
        splits = [names_by_row.get(row, "") for row in frame.index.tolist()]
    return LabeledDataset(
        texts=frame[text].tolist(),
        labels=labels,
        implied=[implied_text or None for implied_text in implied_texts],
        row_numbers=frame.index.tolist(),
        groups=None if group is None else _parse_groups(frame[group].tolist()),
        splits=splits,
        ids=None if id is None else frame[id].tolist(),
        items=None if item is None else frame[item].tolist(),
    )


def parse_split_names(cells: Sequence[str], source: str, row_numbers: Sequence[int]) -> list[str]:
    """Return the entry of SPLIT_NAMES that each of `cells` spells. `source` starts an error."""
    names = {cell: _SPLIT_SPELLINGS.get(normalize_name(cell), "") for cell in set(cells)}
    if invalid := sorted(cell for cell, name in names.items() if not name):
        rows = [row for row, cell in zip(row_numbers, cells, strict=True) if not names[cell]]
        raise FiaddError(
            f"{source} has the unknown splits {format_items(invalid, 5)}, in rows "
            f"{format_items(rows, 5)}. Use train, validation (or dev, val, valid) and test."
        )
    if "train" not in names.values():
        raise FiaddError(f"{source} has no train rows; it has only {format_items(sorted(names))}.")
    return [names[cell] for cell in cells]


def _check_unique_ids(ids: list[str], source: str) -> None:
    if repeated := [value for value, count in Counter(ids).items() if count > 1]:
        raise FiaddError(f"{source} must be unique, but it repeats {format_items(repeated)}.")


def _parse_groups(cells: list[str]) -> list[str]:
    # `clean_text` strips every cell, so a name with a leading space cannot collide with one.
    return [cell or f" {index}" for index, cell in enumerate(cells)]


def _match_declared_labels(values: set[str], declared_labels: Sequence[str]) -> dict[str, str]:
    """Map each of `values` that is a spelling of a declared label to that label."""
    declared = {normalize_label(label): label for label in declared_labels}
    return {value: declared[key] for value in values if (key := normalize_label(value)) in declared}


def _check_declared_labels(
    values: set[str], spellings: dict[str, str], declared_labels: Sequence[str], source: str
) -> None:
    if undeclared := sorted(values - spellings.keys()):
        raise FiaddError(
            f"{source} contains the undeclared labels {format_items(undeclared)}. Add them to "
            "labels in params.yaml."
        )
    if unused := sorted(set(declared_labels) - {spellings[value] for value in values}):
        raise FiaddError(
            f"{source} does not contain the declared labels {format_items(unused)}. Correct "
            "labels in params.yaml."
        )
