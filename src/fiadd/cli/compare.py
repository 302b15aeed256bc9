"""`fiadd compare`."""

__lazy_modules__ = ["fiadd.evaluation.alignment", "fiadd.io", "fiadd.reporting.tables"]

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fiadd.cli import options
from fiadd.cli.console import format_table, print_json, print_result, wrap_text
from fiadd.errors import FiaddError
from fiadd.evaluation.alignment import compare_tables
from fiadd.io import read_table
from fiadd.reporting.tables import Table, format_latex, format_markdown

_HEADER = ["", "A", "B", "A minus B", "95% interval", "p", "posts"]
_MIN_SUPPORT = 10  # The coverage of the intervals is tested down to this many posts in a class.
_MIN_UNITS = 50


def compare(
    file_a: Annotated[Path, Argument(metavar="A", help="A table of predictions.")],
    file_b: Annotated[
        Path, Argument(metavar="B", help="The baseline's table, for the same posts.")
    ],
    label: Annotated[str, Option(metavar="COL", help="The column of true labels.")],
    prediction: Annotated[
        list[str] | None,
        Option(
            metavar="COL",
            help="The column of predicted classes (default: prediction). Repeat it if B's differs.",
        ),
    ] = None,
    id_column: Annotated[
        str | None,
        Option("--id", metavar="COL", help="Join on this column, not on the row order."),
    ] = None,
    text: Annotated[
        str | None,
        Option(metavar="COL", help="The text column, to find duplicates (default: text, if any)."),
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="Resample rows with the same value together.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="The seed of the resamples.")] = 0,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    file_format: options.Format = None,
    as_markdown: Annotated[bool, Option("--markdown", help="Print a Markdown table.")] = False,
    as_latex: Annotated[bool, Option("--latex", help="Print a LaTeX table.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Test whether two prediction files differ in F1."""
    if as_json + as_markdown + as_latex > 1:
        raise FiaddError("Pass at most one of --json, --markdown and --latex.")
    columns = prediction or ["prediction"]
    if len(columns) > 2:
        raise FiaddError(f"Pass --prediction once, or once for each file; got {len(columns)}.")
    table_a, table_b = (
        read_table(
            path,
            columns=[column] if id_column is None else [column, id_column],
            encoding=encoding,
            sheet=sheet,
            has_header=not no_header,
            file_format=file_format,
        )
        for path, column in [(file_a, columns[0]), (file_b, columns[-1])]
    )
    names = str(file_a), str(file_b)
    if columns[0] != columns[-1]:
        names = f"{file_a} ({columns[0]})", f"{file_b} ({columns[1]})"
    result = {"a": names[0], "b": names[1]} | compare_tables(
        table_a,
        table_b,
        label=label,
        prediction=(columns[0], columns[-1]),
        id_column=id_column,
        text=text,
        group=group,
        seed=seed,
        names=names,
    )
    if as_json:
        print_json(result)
    elif as_markdown or as_latex:
        heading = [["Paired differences", *[""] * (len(_HEADER) - 1)]] if as_latex else []
        table = Table(
            _HEADER,
            heading + _format_rows(result),
            _format_note(result),
            name="comparison",
            title=_format_title(result),
            is_compact=True,
        )
        print_result((format_latex if as_latex else format_markdown)(table).rstrip())
    else:
        sections = [_format_title(result), format_table(_HEADER, _format_rows(result))]
        print_result("\n\n".join([*sections, wrap_text(_format_note(result))]))


def _format_title(result: Mapping[str, Any]) -> str:
    return f"A: {result['a']}, against B: {result['b']}"


def _format_rows(result: Mapping[str, Any]) -> list[list[str]]:
    sections = [("macro-F1", result["macro_f1"] | {"support": result["rows"]})]
    sections += [(f"F1 of {name}", scores) for name, scores in result["classes"].items()]
    return [
        [
            name,
            f"{scores['a']:.3f}",
            f"{scores['b']:.3f}",
            f"{scores['difference']:+.3f}",
            "{:+.3f} to {:+.3f}".format(*scores["interval"]),
            f"{scores['p_value']:.4f}",
            f"{scores['support']:,}",
        ]
        for name, scores in sections
    ]


def _format_note(result: Mapping[str, Any]) -> str:
    note = (
        f"A and B disagree on {result['disagreements']:,} of {result['rows']:,} posts. Intervals "
        f"are from a paired bootstrap and p-values from a permutation test, each with "
        f"{result['resamples']:,} resamples of {result['units']:,} independent units. They account "
        "for the test posts, not for training seeds or multiple comparisons."
    )
    min_support = min(scores["support"] for scores in result["classes"].values())
    if min_support < _MIN_SUPPORT or result["units"] < _MIN_UNITS:
        note += (
            f" Intervals are unreliable with fewer than {_MIN_SUPPORT} posts in a class or "
            f"{_MIN_UNITS} units."
        )
    return note
