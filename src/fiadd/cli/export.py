"""`fiadd export`."""

__lazy_modules__ = [
    "fiadd.io",
    "fiadd.models.export.directory",
    "fiadd.models.inference",
    "fiadd.models.serialization",
]

from pathlib import Path
from typing import Annotated

from typer import Option

from fiadd.cli import options
from fiadd.cli.console import print_json, print_result, print_status, report_progress, wrap_text
from fiadd.cli.summaries import format_class_scores, format_overall_scores
from fiadd.errors import FiaddError
from fiadd.io import read_labeled_file
from fiadd.models.export.directory import check_export_arguments, export_model
from fiadd.models.inference import match_labels
from fiadd.models.serialization import load_model, read_metadata


def export(
    model_directory: options.ModelDirectory,
    out: Annotated[Path, Option(metavar="DIR", help="The directory to write.")],
    data: Annotated[
        Path | None,
        Option(metavar="FILE", help="Score the exported model on this table of labeled posts."),
    ] = None,
    text: options.TextColumnOverride = None,
    label: Annotated[
        str | None, Option(metavar="COL", help="The column of labels (default: as in training).")
    ] = None,
    overwrite: options.Overwrite = False,
    encoder: options.EncoderOverride = None,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    file_format: options.Format = None,
    as_json: options.AsJson = False,
) -> None:
    """Export a model for transformers.pipeline, with a model card for the Hugging Face Hub."""
    if data is None and (text or label or sheet or no_header or file_format):
        raise FiaddError("--text, --label, --sheet, --no-header and --format require --data FILE.")
    metadata, dataset = read_metadata(model_directory), None
    check_export_arguments(metadata, out, overwrite)
    if data is not None:
        dataset = read_labeled_file(
            data,
            text=text or metadata.columns.text,
            label=label or metadata.columns.label,
            training=False,
            encoding=encoding,
            sheet=sheet,
            has_header=not no_header,
            file_format=file_format,
        )
        match_labels(metadata, dataset.labels)  # fails before the model loads
    model = load_model(model_directory, encoder)
    report = export_model(model, out, overwrite, dataset, report_progress)
    print_status(f"Exported the model to {out}.")
    if as_json:
        print_json(report._asdict())
        return
    sections = []
    if report.scores:
        sections.append(f"Exported model: {format_overall_scores(report.scores)}")
        sections.append(format_class_scores(report.scores))
    print_result("\n\n".join([*sections, wrap_text(report.scores_note)]))
