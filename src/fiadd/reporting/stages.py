"""The workflow stages that turn a manifest into tables, figures, scores and the HTML report.

Each stage is a job of its own, so it imports only what it uses. The same manifest gives the same
bytes.
"""

__lazy_modules__ = [
    "fiadd.reporting.claims",
    "fiadd.reporting.detector_study.results",
    "fiadd.reporting.diagnosis_study.results",
    "fiadd.reporting.fiadd_study.summary",
    "jinja2",
]

import base64
import csv
import json
import pkgutil
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template

from fiadd.errors import FiaddError
from fiadd.experiments.manifest import Manifest, read_manifest
from fiadd.io.atomic import write_atomically, write_text
from fiadd.reporting.catalog import CLAIMS, Entry, get_figure_entries, get_table_entries
from fiadd.reporting.claims import VERDICT_TERMS
from fiadd.reporting.detector_study.results import DetectorResults
from fiadd.reporting.diagnosis_study.results import DiagnosisResults
from fiadd.reporting.fiadd_study.results import StudyResults
from fiadd.reporting.fiadd_study.summary import TERMS, list_curve_rows, list_score_rows
from fiadd.reporting.figures import NOT_RUN_PLOT, Plot, save_plot
from fiadd.reporting.tables import (
    NOT_RUN_TABLE,
    Table,
    format_latex,
    format_latex_document,
    format_markdown,
)
from fiadd.validation import validate_choice

_FORMULA_PREFIX = re.compile(r"\s*[-+=@]")


def build_table(
    *, manifest: Path, name: str, markdown: Path, latex: Path, csv_file: Path | None = None
) -> None:
    """Write the table `name`, which is "claims" or one of `catalog.list_tables`.

    Only the claims have a CSV form, which is written to `csv_file`.
    """
    report = _Report(read_manifest(manifest))
    table = report.build_table(report.tables[validate_choice("table", name, report.tables)])
    write_text(markdown, format_markdown(table))
    write_text(latex, format_latex(table))
    if csv_file:
        _write_csv(csv_file, table.csv_rows)


def plot_figure(*, manifest: Path, name: str, png: Path, pdf: Path) -> None:
    """Write the figure `name`, which is one of `catalog.list_figures`."""
    report = _Report(read_manifest(manifest))
    entry = report.figures[validate_choice("figure", name, report.figures)]
    save_plot(report.build_plot(entry), png, pdf)


def export_scores(*, manifest: Path, scores: Path, curves: Path) -> None:
    """Write each run's scores, and each main condition's learning curve, as CSV."""
    report = _Report(read_manifest(manifest))
    if not isinstance(report.results, StudyResults):
        raise FiaddError(f"export_scores needs a manifest of kind 'fiadd'; got {report.kind!r}.")
    _write_csv(scores, list_score_rows(report.results))
    _write_csv(curves, list_curve_rows(report.results))


def export_metrics(*, manifest: Path, metrics: Path) -> None:
    """Write the headline metrics. They are few, since `dvc metrics show` has a column for each."""
    values = _Report(read_manifest(manifest)).call("summary:compute_metrics")
    write_text(metrics, json.dumps(values, indent=2) + "\n")


def render_report(*, manifest: Path, figures: list[Path], html: Path, latex: Path) -> None:
    """Write the self-contained HTML report, and a LaTeX document with all tables.

    `figures` are the PNG files of `catalog.list_figures`, each named after its figure.
    """
    report = _Report(read_manifest(manifest))
    images = {path.stem: base64.b64encode(path.read_bytes()).decode() for path in figures}
    if missing := [name for name in report.figures if name not in images]:
        raise FiaddError(f"figures has no PNG file for: {', '.join(missing)}.")
    tables = [report.build_table(entry) for entry in report.tables.values()]
    title, summary = report.call("summary:summarize_study")
    claims, *others, provenance = (table for table in tables if not table.is_compact)
    plots = [report.build_plot(entry) for entry in report.figures.values()]
    entries = report.tables | report.figures
    opening: list[Table | Plot] = [table for table in others if entries[table.name].is_main]
    opening += [plot for plot in plots if entries[plot.name].is_main]
    remaining: list[Table | Plot] = [claims, *others, *plots, provenance]
    source = Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8")
    page = Template(source, autoescape=True, undefined=StrictUndefined).render(
        title=title,
        summary=summary.splitlines(),
        terms=(TERMS if report.kind == "fiadd" else {}) | VERDICT_TERMS,
        opening=opening,
        sections=[section for section in remaining if section not in opening],
        images=images,
    )
    write_text(html, page)
    write_text(latex, format_latex_document(tables))


class _Report:
    """A manifest's results, with the catalog entries of its study."""

    def __init__(self, manifest: Manifest) -> None:
        config, study, self.kind = manifest.config, manifest.study, manifest.kind
        self.tables = {CLAIMS.name: CLAIMS} | get_table_entries(config, study, self.kind)
        self.figures = get_figure_entries(config, study, self.kind)
        self.results: StudyResults | DiagnosisResults | DetectorResults
        if self.kind == "fiadd":
            self.results = StudyResults(config, study, manifest.results)
        elif study.detector:
            self.results = DetectorResults(config, study.title, study.detector, manifest.results)
        elif study.diagnosis:
            ratings = manifest.ratings or study.diagnosis.ratings
            self.results = DiagnosisResults(study.diagnosis, ratings, manifest.results)
        else:
            raise FiaddError("A manifest of kind 'diagnosis' needs a study with a diagnosis block.")

    def call(self, function: str, *arguments: Any) -> Any:
        """Apply "module:function", in the package of this kind of study, to the results."""
        resolved = pkgutil.resolve_name(f"fiadd.reporting.{self.kind}_study.{function}")
        return resolved(self.results, *arguments)

    def build_table(self, entry: Entry) -> Table:
        table: Table = self.call(entry.builder, *entry.arguments) or NOT_RUN_TABLE
        return replace(table, name=entry.name, title=entry.title, is_compact=entry.is_compact)

    def build_plot(self, entry: Entry) -> Plot:
        plot: Plot = self.call(entry.builder, *entry.arguments) or NOT_RUN_PLOT
        return replace(plot, name=entry.name, title=entry.title)


def _write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate as a formula."""

    def escape_cell(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX.match(cell) else cell

    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file, lineterminator="\n").writerows(map(escape_cell, row) for row in rows)
