"""The command `fiadd agreement`."""

__lazy_modules__ = [
    "fiadd.diagnosis.agreement.analysis",
    "fiadd.diagnosis.agreement.files",
    "fiadd.io",
    "tabulate",
]

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from tabulate import tabulate
from typer import Option

from fiadd.cli.console import print_json, print_result, print_status
from fiadd.cli.options import AsJson, Encoding, Format, NoHeader, Overwrite, Sheet, TableFile
from fiadd.diagnosis.agreement.analysis import measure_agreement
from fiadd.diagnosis.agreement.files import claim_agreement_files, write_agreement_files
from fiadd.io import read_table


class LevelOption(StrEnum):
    nominal = "nominal"
    ordinal = "ordinal"
    interval = "interval"


class RepeatsOption(StrEnum):
    first = "first"
    last = "last"


def agreement(
    file: TableFile,
    item: Annotated[
        list[str],
        Option(metavar="COL", help="The column of item IDs. Repeat it for a composite ID."),
    ],
    annotator: Annotated[str, Option(metavar="COL", help="The column of annotator IDs.")],
    label: Annotated[
        list[str],
        Option(metavar="COL", help="The column of labels. Repeat it for one-hot columns."),
    ],
    group: Annotated[
        str | None,
        Option(metavar="COL", help="Compare the label rates of the groups in this column."),
    ] = None,
    reference: Annotated[
        str | None,
        Option(metavar="GROUP", help="The group to compare with; by default, the largest."),
    ] = None,
    level: Annotated[
        LevelOption, Option(help="The level of measurement, for alpha.")
    ] = LevelOption.nominal,
    order: Annotated[
        list[str] | None,
        Option(
            metavar="LABELS",
            help="The labels from lowest to highest: comma-separated, or one per --order.",
        ),
    ] = None,
    repeats: Annotated[
        RepeatsOption, Option(help="The rating to keep if an annotator rated an item repeatedly.")
    ] = RepeatsOption.first,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The directory for the tables and the figure.")
    ] = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    file_format: Format = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Measure inter-annotator agreement in a table with one row per rating."""

    if out is not None:
        claim_agreement_files(out, file, overwrite)
    table = read_table(
        file,
        columns=list(dict.fromkeys([*item, annotator, *label, *filter(None, [group])])),
        encoding=encoding,
        sheet=sheet,
        has_header=not no_header,
        file_format=file_format,
        include_other_columns=False,
    )
    result = measure_agreement(
        table,
        item=item,
        annotator=annotator,
        label=label,
        group=group,
        reference=reference,
        level=level.value,
        order=order[0].split(",") if order and len(order) == 1 else order,
        repeats=repeats.value,
    )
    for note in result.notes:
        print_status(note)
    if out is not None:
        print_status(f"Wrote {', '.join(write_agreement_files(out, result))} to {out}.")
    if as_json:
        print_json(result.summarize())
    else:
        print_result(_format_summary(result.summarize()))


def _format_summary(summary: dict[str, Any]) -> str:
    alpha = "undefined" if summary["alpha"] is None else f"{summary['alpha']:.3f}"
    if summary["lower"] is not None:
        alpha += f" (95% interval {summary['lower']:.3f} to {summary['upper']:.3f})"
    lines = [
        f"{summary['ratings']:,} ratings of {summary['items']:,} items by "
        f"{summary['annotators']:,} annotators.",
        f"Krippendorff's alpha, {summary['level']}: {alpha}",
    ]
    if (kappa := summary["kappa"]) and kappa["pairs"]:
        lines.append(
            f"Cohen's kappa: mean {kappa['mean']:.3f}, from {kappa['min']:.3f} to "
            f"{kappa['max']:.3f}; pairs of annotators: {kappa['pairs']:,}"
        )
    if votes := summary["votes"]:
        lines.append(
            f"Items: {votes['unanimous_items']:,} unanimous, {votes['tied_items']:,} tied, "
            f"{summary['dawid_skene']['differs_from_majority']:,} where Dawid-Skene differs from "
            "the majority"
        )
    if summary["differences"]:
        lines += ["", _format_differences(summary["differences"])]
    return "\n".join(lines)


def _format_differences(differences: list[dict[str, Any]]) -> str:
    rows = [
        [
            row["group"],
            row["annotators"],
            row["items"],
            "mean" if row["statistic"] == "mean" else f"rate of {row['label']}",
            f"{row['value']:.3f}",
            f"{row['reference_value']:.3f}",
            f"{row['difference']:+.3f}",
            "none" if row["lower"] is None else f"{row['lower']:+.3f} to {row['upper']:+.3f}",
        ]
        for row in differences
    ]
    header = [
        "group",
        "annotators",
        "items",
        "",
        "value",
        "reference",
        "difference",
        "95% interval",
    ]
    return (
        f"Differences from {differences[0]['reference']} "
        f"(annotators: {differences[0]['reference_annotators']:,})\n"
        f"{tabulate(rows, header, disable_numparse=True)}\n"
        "The intervals are over items. They describe these annotators, not others in their groups."
    )
