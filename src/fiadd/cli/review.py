"""The command `fiadd review`."""

__lazy_modules__ = [
    "fiadd.diagnosis.audit_files",
    "fiadd.diagnosis.review",
    "fiadd.io",
    "fiadd.io.writer",
]

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fiadd.cli.console import print_json, print_result, print_status
from fiadd.cli.options import AsJson, Encoding, Overwrite, Sheet
from fiadd.diagnosis.audit_files import ROWS_FILE
from fiadd.diagnosis.review import correct_labels, count_answers, get_key_path, read_answers
from fiadd.errors import FiaddError
from fiadd.io import write_table
from fiadd.io.outputs import claim_output_files, register_output_files
from fiadd.io.writer import check_writable

_COMMAND = "review"


def review(
    file: Annotated[Path, Argument(metavar="SHEET", help="A completed sheet from `fiadd audit`.")],
    key: Annotated[
        Path | None, Option(metavar="FILE", help="The key file; by default, next to SHEET.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the audited rows with the column corrected_label."),
    ] = None,
    rows: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="The audit's rows.csv, for --out; by default, next to the key."
        ),
    ] = None,
    escape_formulas: Annotated[
        bool, Option(help="In CSV and TSV, prefix formula-like cells with '.")
    ] = True,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Score a completed review sheet, and optionally write the corrected labels."""

    if rows is not None and out is None:
        raise FiaddError("--rows requires --out.")
    answers = read_answers(file, key, encoding=encoding, sheet=sheet)
    if out is not None:
        key_path = key or get_key_path(file)
        rows_path = rows or key_path.with_name(ROWS_FILE)
        table = correct_labels(answers, rows_path)
        if out.exists() and any(
            path.exists() and out.samefile(path) for path in (file, key_path, rows_path)
        ):
            raise FiaddError(
                f"fiadd review would overwrite its input, {out}. Choose another --out."
            )
        check_writable(out, len(table))
        claim_output_files(out.parent, [out.name], overwrite, command=_COMMAND)
        write_table(table, out, escape_formulas=escape_formulas)
        register_output_files(out.parent, [out.name], command=_COMMAND)
        changed_count = (table["corrected_label"] != table["label"]).sum()
        print_status(
            f"Wrote {out}: corrected_label changes {changed_count:,} of {len(table):,} rows."
        )

    result = count_answers(answers)
    if as_json:
        print_json(asdict(result))
        return
    print_result(
        f"The reviewer agrees with the model in {result.share:.1%} of the labeled cases "
        f"(95% interval {result.lower:.1%} to {result.upper:.1%}).\n"
        f"Model's label: {result.model}; dataset's label: {result.given}; "
        f"other label: {result.other}; unsure: {result.unsure}; blank: {result.blank}."
    )
