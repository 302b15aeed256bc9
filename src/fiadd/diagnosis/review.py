"""Blind review of disagreements: a sheet for the reviewer and a separate key file."""

import hashlib
import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from fiadd.diagnosis.audit import Audit
from fiadd.diagnosis.audit_files import ROWS_FILE, SCORE_COLUMNS
from fiadd.errors import FiaddError
from fiadd.evaluation.intervals import compute_wilson_interval
from fiadd.io import read_table, write_table
from fiadd.io.atomic import write_text
from fiadd.io.cells import format_items, normalize_name
from fiadd.io.delimited import unescape_formula
from fiadd.io.labels import normalize_label

ANSWER_COLUMN = "your_label"
UNSURE_ANSWER = "?"
_MAX_TEXT_LENGTH = 30_000  # An Excel cell is limited to 32,767 characters.


class ReviewCase(BaseModel):
    """The predicted label (`model`) and the dataset's label (`given`) of one text."""

    model: str
    given: str


class ReviewKey(BaseModel):
    """The contents of a key file: the source of each label, by case ID."""

    format: Literal[1]
    classes: list[str]
    cases: dict[str, ReviewCase]


@dataclass(frozen=True)
class ReviewAnswers:
    """The reviewer's `labels` by case ID, and the number of `?` answers."""

    key: ReviewKey
    labels: dict[str, str]
    unsure_count: int


@dataclass(frozen=True)
class ReviewResult:
    """Counts of answers: the model's label, the dataset's label, another label, `?`, and none.

    `share` is `model / (model + given + other)`; `lower` and `upper` are its 95% Wilson interval.
    """

    model: int
    given: int
    other: int
    unsure: int
    blank: int
    share: float
    lower: float
    upper: float


def get_key_path(sheet_path: Path) -> Path:
    return sheet_path.with_suffix(".key.json")


def write_sheet(
    audit: Audit, output_directory: Path, *, size: int = 100, seed: int = 0
) -> Path | None:
    """Write a random sample of at most `size` disagreements, one per text, and return its path.

    Returns None if there is no disagreement. No sheet or key is overwritten: an existing sheet with
    the same cases is reused, and different cases get a numbered file name. A key without its sheet
    is also preserved, because a reviewer may still return that sheet.
    """
    sheet, key = _sample_cases(audit, size, np.random.default_rng(seed))
    if sheet.empty:
        return None
    key_json = key.model_dump_json(indent=1) + "\n"
    for number in count(1):
        path = output_directory / ("review.xlsx" if number == 1 else f"review-{number}.xlsx")
        key_path = get_key_path(path)
        if not path.exists() and not key_path.exists():
            write_text(key_path, key_json)
        if key_path.is_file() and key_path.read_bytes() == key_json.encode():
            break
    if not path.exists():
        write_table(sheet, path)
    return path


def _sample_cases(
    audit: Audit, size: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, ReviewKey]:
    indices = rng.permutation(np.flatnonzero(audit.disagrees))
    indices = indices[~pd.Series(audit.corpus.text_of_row[indices]).duplicated()][:size]
    sample = audit.rows.iloc[indices][["text", "label", "prediction"]]
    rows, cases = [], {}
    for text, label, prediction in sample.to_numpy(object):
        case = ReviewCase(model=str(prediction), given=str(label))
        case_id = _get_case_id(text, case.model, case.given)
        cases[case_id] = case
        options = sorted([case.model, case.given])[:: rng.choice([1, -1])]
        rows.append([case_id, text[:_MAX_TEXT_LENGTH], *options, None])
    sheet = pd.DataFrame(rows, columns=["case", "text", "option_1", "option_2", ANSWER_COLUMN])
    classes = sorted(map(str, audit.rows["label"].unique()))
    return sheet, ReviewKey(format=1, classes=classes, cases=cases)


def _get_case_id(text: str, prediction: str, label: str) -> str:
    """Return a content hash, so that the key or the rows of a different audit are rejected."""
    return f"case-{hashlib.sha256(json.dumps([text, prediction, label]).encode()).hexdigest()[:12]}"


def read_review(
    path: Path, key_path: Path | None = None, *, encoding: str = "utf-8", sheet: str | None = None
) -> ReviewResult:
    """Count the answers in a completed sheet, which may be reordered, filtered or converted."""
    return count_answers(read_answers(path, key_path, encoding=encoding, sheet=sheet))


def read_answers(
    path: Path, key_path: Path | None = None, *, encoding: str = "utf-8", sheet: str | None = None
) -> ReviewAnswers:
    """Read and validate a completed sheet and its key."""
    answers = read_table(
        path,
        columns=["case", ANSWER_COLUMN],
        encoding=encoding,
        sheet=sheet,
        include_other_columns=False,
    )
    key = _read_key(key_path or get_key_path(path))
    classes = {normalize_label(name): name for name in key.classes}
    labels, unsure_count = {}, 0
    seen_ids: set[str] = set()
    for row, raw_id, raw_answer in answers[["case", ANSWER_COLUMN]].itertuples():
        case_id, answer = normalize_name(raw_id), normalize_label(raw_answer)
        if case_id in seen_ids:
            raise FiaddError(f"{path}, row {row}: case {format_items([raw_id])} is duplicated.")
        if case_id not in key.cases:
            raise FiaddError(
                f"{path}, row {row}: case {format_items([raw_id])} is not in the key. "
                "Pass this sheet's key file with --key."
            )
        seen_ids.add(case_id)
        if answer in classes:
            labels[case_id] = classes[answer]
        elif answer == UNSURE_ANSWER:
            unsure_count += 1
        elif answer:
            raise FiaddError(
                f"{path}, row {row}: {format_items([answer])} is not a label. {ANSWER_COLUMN!r} "
                f"must be one of {format_items(key.classes)}, or {UNSURE_ANSWER} if unsure."
            )
    if not labels:
        raise FiaddError(
            f"{path} has no label in column {ANSWER_COLUMN!r}. Fill it in and save the file."
        )
    return ReviewAnswers(key, labels, unsure_count)


def count_answers(answers: ReviewAnswers) -> ReviewResult:
    counts = dict.fromkeys(["model", "given", "other"], 0)
    for case_id, label in answers.labels.items():
        case = answers.key.cases[case_id]
        sources = {normalize_label(case.model): "model", normalize_label(case.given): "given"}
        counts[sources.get(normalize_label(label), "other")] += 1
    labeled_count = len(answers.labels)
    lower, upper = map(
        float, compute_wilson_interval(counts["model"] / labeled_count, labeled_count)
    )
    return ReviewResult(
        **counts,
        unsure=answers.unsure_count,
        blank=len(answers.key.cases) - labeled_count - answers.unsure_count,
        share=counts["model"] / labeled_count,
        lower=lower,
        upper=upper,
    )


def correct_labels(answers: ReviewAnswers, rows_path: Path) -> pd.DataFrame:
    """Return an audit's rows in input order, with `corrected_label` and `is_reviewed`.

    An answer applies to every row with the case's text, label and prediction. Other rows keep
    their label. The audit's scores are omitted.
    """
    if not rows_path.is_file():
        raise FiaddError(f"{rows_path} does not exist. Pass the audit's {ROWS_FILE} with --rows.")
    escaped_rows = read_table(rows_path, columns=["row", "text", "prediction", "label"])
    rows = escaped_rows.map(unescape_formula).rename(columns=unescape_formula).rename_axis(None)
    # The audited text may itself have started with an apostrophe.
    case_ids, literal_ids = (
        pd.Series(map(_get_case_id, texts, rows["prediction"], rows["label"]), rows.index)
        for texts in (rows["text"], escaped_rows["text"])
    )
    case_ids = case_ids.where(case_ids.isin(answers.key.cases), literal_ids)
    if missing_ids := sorted(answers.labels.keys() - set(case_ids)):
        raise FiaddError(
            f"{rows_path} has no row for the cases {format_items(missing_ids, 3)}, so it was "
            f"edited or is from another audit. Pass the sheet's own {ROWS_FILE} with --rows."
        )
    reviewed_labels = case_ids.map(answers.labels)
    rows = rows.drop(columns=SCORE_COLUMNS, errors="ignore").assign(
        corrected_label=rows["label"].mask(reviewed_labels.notna(), reviewed_labels),
        is_reviewed=reviewed_labels.notna(),
    )
    return rows.sort_values("row", key=lambda numbers: pd.to_numeric(numbers, errors="coerce"))


def _read_key(path: Path) -> ReviewKey:
    if not path.is_file():
        raise FiaddError(f"Key file {path} does not exist. Pass its path with --key.")
    try:
        return ReviewKey.model_validate_json(path.read_bytes())
    except ValidationError:
        raise FiaddError(
            f"{path} is not a review key of format 1. If a newer fiadd wrote it, upgrade fiadd."
        ) from None
