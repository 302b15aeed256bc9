"""The figures of a FiADD study."""

__lazy_modules__ = ["matplotlib.axes", "matplotlib.figure"]

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fiadd.evaluation.intervals import Estimate
from fiadd.evaluation.metrics import unpack_fractions
from fiadd.experiments.grid import Condition
from fiadd.reporting.fiadd_study.estimates import compare_runs
from fiadd.reporting.fiadd_study.latent_space import SPACE_TITLES
from fiadd.reporting.fiadd_study.results import (
    SWEEP_LABELS,
    Record,
    StudyResults,
)
from fiadd.reporting.figures import COLORS, MARKERS, Plot, escape_math

_ERROR_BAR_NOTE = "Error bars are 95% intervals over seeds and test posts."
_GROUP_LABELS = {
    "subclusters": ["subcluster 1", "subcluster 2", "subcluster 3"],
    "implied": ["implicit post", "implied text"],
}
_OUTCOME_STYLES = {"same": ("#BBBBBB", "."), "fixed": (COLORS[0], "o"), "broken": (COLORS[1], "^")}
Sweeps = dict[str, dict[str, dict[float, Estimate]]]  # By setting, setup and value.


def build_sweep_plot(results: StudyResults) -> Plot | None:
    sweeps: Sweeps = {}
    defaults = results.config.get_training_config(results.study, "main", "fiadd")
    for condition, key, override in results.list_sweep_conditions():
        points = sweeps.setdefault(key, {}).setdefault(results.format_setup(condition), {})
        main = condition._replace(variant="main")
        for value, each in [(getattr(defaults, key), main), (override, condition)]:
            if estimate := _compare_with_ace(results, each):
                points[value] = estimate
    if not any(points for series in sweeps.values() for points in series.values()):
        return None
    return Plot(partial(_draw_sweeps, sweeps), f"One setting varies at a time. {_ERROR_BAR_NOTE}")


def build_error_plot(results: StudyResults) -> Plot | None:
    records = _get_first_seed_records(results)
    note = "Implicit test posts, first seed. Below the line, FiADD moved a post nearer to explicit."
    return Plot(partial(_draw_errors, records), note) if records else None


def build_tsne_plot(results: StudyResults, analysis: str) -> Plot | None:
    records = {
        title: record[analysis]
        for title, record in _get_first_seed_records(results).items()
        if record[analysis]
    }
    note = (
        "Training posts, first seed. Titles give the silhouette in the original space and in the "
        "t-SNE projection."
    )
    return Plot(partial(_draw_tsne, records, _GROUP_LABELS[analysis]), note) if records else None


def _compare_with_ace(results: StudyResults, condition: Condition) -> Estimate | None:
    return compare_runs(results.get_runs(condition), results.get_runs(condition.baseline))


def _get_first_seed_records(results: StudyResults) -> dict[str, Record]:
    return {
        results.datasets[name].title: next(iter(runs.values()))
        for name, runs in results.latent_records.items()
        if runs
    }


def _draw_sweeps(sweeps: Sweeps) -> "Figure":
    figure, [panels] = _create_panels(1, len(sweeps), 3.2, 3.4)
    for axes, (key, series) in zip(panels, sweeps.items(), strict=True):
        axes.sharey(panels[0])  # Before drawing, so that the limits cover every panel.
        values = sorted({value for points in series.values() for value in points})
        for index, (setup, points) in enumerate(series.items()):
            offset = 0.18 * (index - (len(series) - 1) / 2)
            positions = [values.index(value) + offset for value in points]
            _draw_error_bars(axes, positions, list(points.values()), index, escape_math(setup))
        axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
        axes.set_xlabel(SWEEP_LABELS[key])
    panels[0].set_ylabel("macro-F1, FiADD minus ACE, points")
    _add_legend(figure, panels[0])
    return figure


def _draw_errors(records: dict[str, Record]) -> "Figure":
    figure, [panels] = _create_panels(1, len(records), 3.8, 4)
    for axes, (title, record) in zip(panels, records.items(), strict=True):
        distances = unpack_fractions(record["shares"], 2)
        outcomes = np.array(list(record["outcomes"]))
        for name, (color, marker) in _OUTCOME_STYLES.items():
            axes.scatter(*distances[outcomes == name[0]].T, 14, color, marker=marker, label=name)
        axes.axline((0.5, 0.5), slope=1, color="gray", linewidth=0.8)
        axes.set_title(escape_math(title))
        axes.set(xlabel="relative distance, ACE", ylabel="relative distance, FiADD")
    _add_legend(figure, panels[0])
    return figure


def _draw_tsne(records: dict[str, Record], labels: Sequence[str]) -> "Figure":
    figure, panels = _create_panels(len(records), len(SPACE_TITLES), 3.2, 2.9)
    for row, (title, spaces) in zip(panels, records.items(), strict=True):
        for axes, (space, space_title) in zip(row, SPACE_TITLES.items(), strict=True):
            result = spaces[space]
            points = unpack_fractions(result["map"], 2)
            groups = np.array(list(result["groups"]), int)
            for index, label in enumerate(labels):
                x, y = points[groups == index].T
                axes.scatter(x, y, 8, COLORS[index], marker=MARKERS[index], label=label)
            axes.set(xticks=[], yticks=[])
            heading = f"{space_title}: {result['own']:.2f}; t-SNE {result['tsne']:.2f}"
            axes.set_title(heading, fontsize=10)
        row[0].set_ylabel(escape_math(title))
    _add_legend(figure, panels[0][0])
    return figure


def _create_panels(
    row_count: int, column_count: int, width: float, height: float
) -> "tuple[Figure, np.ndarray]":
    figure = Figure((max(5, width * column_count), height * row_count), layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False)


def _add_legend(figure: "Figure", axes: "Axes") -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)


def _draw_error_bars(
    axes: "Axes", positions: Sequence[float], estimates: Sequence[Estimate], index: int, label: str
) -> None:
    values = [estimate.value for estimate in estimates]
    half_widths = [estimate.get_interval()[1] - estimate.value for estimate in estimates]
    color, marker = COLORS[index % len(COLORS)], MARKERS[index % len(MARKERS)]
    axes.errorbar(positions, values, half_widths, fmt=marker, color=color, label=label)
    axes.axhline(0, color="gray", linewidth=0.8)
