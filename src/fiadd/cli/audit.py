"""The command `fiadd audit`."""

__lazy_modules__ = [
    "numpy",
    "pandas",
    "fiadd.diagnosis.audit",
    "fiadd.diagnosis.audit_files",
    "fiadd.diagnosis.columns",
    "fiadd.diagnosis.review",
    "fiadd.encoding.encoder",
    "fiadd.io",
    "fiadd.io.source",
]

from functools import cache as memoize
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from typer import Option

from fiadd.cli.console import print_result, print_status, report_progress
from fiadd.cli.options import (
    Cache,
    Encoding,
    Format,
    NoHeader,
    Overwrite,
    Sheet,
    TableFile,
    TrustRemoteCode,
)
from fiadd.diagnosis.audit import FOLD_COUNT, audit_labels
from fiadd.diagnosis.audit_files import (
    ANNOTATOR_FILE,
    LENGTH_FILE,
    ROWS_FILE,
    WORD_FILE,
    append_input_columns,
    claim_audit_tables,
    write_audit_tables,
)
from fiadd.diagnosis.columns import factorize_identifiers, parse_identifiers
from fiadd.diagnosis.review import ANSWER_COLUMN, get_key_path, write_sheet
from fiadd.encoding.encoder import Encoder, select_encoder_name
from fiadd.io import read_labeled_file, read_table
from fiadd.io.source import reuse_streams

DEFAULT_ENCODER = "minilm"


def audit(
    file: TableFile,
    text: Annotated[str, Option(metavar="COL", help="The column of texts.")],
    label: Annotated[str, Option(metavar="COL", help="The column of labels.")],
    out: Annotated[Path, Option(metavar="DIR", help="The output directory.")],
    item: Annotated[
        list[str] | None,
        Option(
            metavar="COL",
            help="The column of item IDs; repeat it for a composite ID. An item's rows share a "
            "fold, and those with the same text are votes.",
        ),
    ] = None,
    annotator: Annotated[
        str | None, Option(metavar="COL", help="The column of annotator IDs.")
    ] = None,
    group: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="The column of annotator groups. A group's consistent labels are not errors.",
        ),
    ] = None,
    encoder: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"A short name, a Hub name or a directory; by default, {DEFAULT_ENCODER}, or a "
            "multilingual encoder if the texts require one.",
        ),
    ] = None,
    cases: Annotated[
        int, Option(metavar="N", min=1, help="The maximum number of rows in the review sheet.")
    ] = 100,
    seed: Annotated[
        int, Option(metavar="N", min=0, help="The random seed of the folds and the sheet.")
    ] = 0,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    file_format: Format = None,
    overwrite: Overwrite = False,
    cache: Cache = False,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Rank likely label errors, and write a blind sheet for reviewing them."""

    names = [ROWS_FILE, LENGTH_FILE, WORD_FILE, *([ANNOTATOR_FILE] if annotator else [])]
    claim_audit_tables(out, names, file, overwrite)
    options: dict[str, Any] = {"encoding": encoding, "sheet": sheet}
    options |= {"has_header": not no_header, "file_format": file_format}
    item_columns = item or []
    sources = {"text": text, "label": label, "annotator": annotator, "group": group}
    columns = list(dict.fromkeys(filter(None, [*sources.values(), *item_columns])))
    with reuse_streams():
        dataset = read_labeled_file(file, text=text, label=label, **options)
        table = read_table(file, columns=columns, **options).loc[dataset.row_numbers]
    sources["item"] = item_columns[0] if len(item_columns) == 1 else None
    id_columns = {role: name for role in ("item", "annotator", "group") if (name := sources[role])}
    ids = _parse_id_columns(table, id_columns)
    if len(item_columns) > 1:
        item_numbers = pd.Series(factorize_identifiers(table, item_columns)[0] + 1, dtype="Int64")
        ids = {"item": item_numbers.mask(item_numbers == 0), **ids}
    out.mkdir(parents=True, exist_ok=True)

    @memoize  # The first call imports torch, so it follows the validation in `audit_labels`.
    def load_encoder() -> "Encoder":
        name = encoder or select_encoder_name(DEFAULT_ENCODER, dataset.texts)
        if name not in (encoder, DEFAULT_ENCODER):
            print_status(f"Using {name}, because {DEFAULT_ENCODER} cannot represent the texts.")
        return Encoder(
            name,
            cache=cache,
            trust_remote_code=trust_remote_code,
            preprocess=True,
            split_long_texts=True,
        )

    def encode_texts(texts: list[str]) -> np.ndarray:
        with report_progress("Encoding", len(texts)) as advance:
            embeddings = load_encoder().encode(texts, advance)
        print_status(f"Cross-validating with {FOLD_COUNT} folds.")
        return embeddings

    result = audit_labels(
        dataset.texts,
        dataset.labels,
        encode_texts,
        items=ids.get("item"),
        annotators=ids.get("annotator"),
        groups=ids.get("group"),
        seed=seed,
        find_unreadable=lambda texts: load_encoder().find_unreadable(texts),
    )
    rows = result.rows
    inputs = pd.DataFrame(
        {"row": dataset.row_numbers, **ids, "text": dataset.texts, "label": dataset.labels}
    )
    # The object type keeps the integers intact where a row is not ranked.
    scores = rows.drop(columns=["text", "label"]).astype(object)
    ranking = pd.concat([scores.pop("rank"), inputs, scores], axis=1)
    ranking = append_input_columns(ranking.sort_index(), table, sources)
    tables = {
        ROWS_FILE: ranking.sort_values(["rank", "row"]),
        LENGTH_FILE: result.summarize_by_length(),
        WORD_FILE: result.summarize_by_word(),
    }
    if annotator:
        tables[ANNOTATOR_FILE] = result.summarize_by_annotator(ids["annotator"][rows.index])
    write_audit_tables(out, tables)

    if unreadable_count := len(inputs) - len(rows):
        print_status(
            f"{unreadable_count:,} rows are mostly unknown tokens for the encoder and are not "
            f"ranked. They are at the end of {ROWS_FILE}."
        )
    disagreement_mask = result.disagrees
    majority_fraction = rows["label"].value_counts(normalize=True).max()
    print_result(
        f"The model disagrees with {disagreement_mask.sum():,} of {len(rows):,} labels "
        f"({disagreement_mask.mean():.1%}); the majority-class baseline disagrees with "
        f"{1 - majority_fraction:.1%}.\n"
        f"The most likely label errors are at the top of {out / ROWS_FILE}."
    )
    if "is_perspective" in rows:
        print_result(
            f"{(rows['other_votes'] > 0).sum():,} rows were scored with other annotators' votes. "
            f"{rows['is_perspective'].sum():,} labels differ from the consensus but are expected "
            "of their annotator; they are marked is_perspective and not counted as disagreements."
        )
    if sheet_path := write_sheet(result, out, size=cases, seed=seed):
        print_result(
            f"Have a reviewer fill in {ANSWER_COLUMN!r} in {sheet_path}, without seeing "
            f"{ROWS_FILE} or {get_key_path(sheet_path).name}. "
            "Then run `fiadd review` on the sheet."
        )


def _parse_id_columns(table: "pd.DataFrame", id_columns: dict[str, str]) -> "dict[str, pd.Series]":
    """Return the identifiers for each role that `id_columns` maps to a column of `table`."""
    ids = {role: parse_identifiers(table, name) for role, name in id_columns.items()}
    for role, values in ids.items():
        if missing_count := values.isna().sum():
            print_status(
                f"{id_columns[role]!r} is empty in {missing_count:,} rows; they have no {role}."
            )
    return ids
