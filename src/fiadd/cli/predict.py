"""`fiadd predict`."""

__lazy_modules__ = [
    "fiadd.evaluation.thresholds",
    "fiadd.io",
    "fiadd.io.outputs",
    "fiadd.io.writer",
    "fiadd.models.inference",
    "fiadd.models.metadata",
    "fiadd.models.serialization",
]

from pathlib import Path
from typing import Annotated

from typer import Option

from fiadd.cli import options
from fiadd.cli.console import print_status, report_progress
from fiadd.cli.summaries import report_truncation
from fiadd.errors import FiaddError
from fiadd.evaluation.thresholds import check_threshold, require_negative_class
from fiadd.io import stream_table
from fiadd.io.formats import Format, detect_format, get_extension_format, is_stream
from fiadd.io.outputs import claim_output_files, register_output_files
from fiadd.io.writer import check_writable, redirect_output
from fiadd.models.inference import DecisionRule, predict_table
from fiadd.models.metadata import METADATA_FILE
from fiadd.models.serialization import load_model, read_metadata
from fiadd.runtime import limit_onednn_cache


def predict(
    model_directory: options.ModelDirectory,
    file: options.TableFile,
    out: Annotated[Path, Option(metavar="FILE", help="The output file, or - for standard output.")],
    text: options.TextColumnOverride = None,
    threshold: options.Threshold = None,
    negative: options.NegativeClass = None,
    explain: Annotated[
        bool,
        Option(
            "--explain",
            help="Add the words that moved each prediction most. Classifies each post again for "
            "each of its words.",
        ),
    ] = False,
    escape_formulas: Annotated[
        bool, Option(help="In CSV and TSV, prefix formula-like cells with '.")
    ] = True,
    overwrite: options.Overwrite = False,
    encoder: options.EncoderOverride = None,
    cache: options.Cache = False,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    file_format: options.Format = None,
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Copy a table, adding each post's class and probabilities."""
    limit_onednn_cache()
    rule = _build_rule(model_directory, threshold, negative)
    column = text or read_metadata(model_directory).columns.text
    uses_only_column = no_header and not text and not column.isdigit()
    input_format, output_format = _select_formats(file, out, file_format)
    check_writable(out, file_format=output_format)
    output_file = None if is_stream(out) else out.resolve() if out.is_symlink() else out
    if output_file:
        for input_path in (file, model_directory / METADATA_FILE):
            if out.exists() and input_path.exists() and out.samefile(input_path):
                raise FiaddError(
                    f"--out would overwrite the input {input_path}. Choose another file."
                )
        claim_output_files(output_file.parent, [output_file.name], overwrite, command="predict")
    table = stream_table(
        file,
        columns=["1" if uses_only_column else column],
        encoding=encoding,
        sheet=sheet,
        has_header=not no_header,
        file_format=input_format,
    )
    if uses_only_column and len(table.header) > 1:
        raise FiaddError(
            f"{file} has {len(table.header):,} columns. Pass the number of the text column, such "
            "as --text 1."
        )
    check_writable(out, table.row_count, table.max_cell_length, output_format)
    model = load_model(model_directory, encoder, trust_remote_code, cache)
    with redirect_output(out, output_format) as output_path:
        predict_table(model, table, output_path, escape_formulas, report_progress, rule, explain)
    if output_file:
        register_output_files(output_file.parent, [output_file.name], command="predict")
    report_truncation(model)
    destination = "standard output" if str(out) == "-" else out
    print_status(f"Wrote {table.row_count:,} rows to {destination}.")


def _build_rule(
    model_directory: Path, threshold: float | None, negative: str | None
) -> "DecisionRule | None":
    if threshold is None:
        if negative is not None:
            raise FiaddError("--negative has no effect without --threshold.")
        return None
    check_threshold(threshold)
    classes = read_metadata(model_directory).classes
    negative_index = require_negative_class(classes, negative)
    print_status(
        f"The prediction is {classes[negative_index]!r} unless the other classes' total "
        f"probability is at least {threshold}."
    )
    return DecisionRule(negative_index, threshold)


def _select_formats(file: Path, out: Path, file_format: str | None) -> tuple[str | None, Format]:
    """Return the input's `file_format` argument and the output format.

    `file_format` applies to each path without a known extension or, if both have one, to the input.
    """
    if output_format := get_extension_format(out):
        return file_format, output_format
    input_format = get_extension_format(file) or file_format
    if is_stream(out):
        file_format = file_format or input_format
    return input_format, detect_format(out, file_format)
