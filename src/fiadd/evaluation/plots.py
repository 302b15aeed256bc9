"""Precision-recall curves and reliability diagrams."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fiadd.evaluation.calibration import assign_bins
from fiadd.evaluation.inputs import Column
from fiadd.evaluation.posts import ScoredPosts, build_scored_posts, summarize_rate
from fiadd.evaluation.thresholds import compute_curve, compute_detection_scores, find_negative_class

_COLORS = color_sequences["petroff10"]  # Distinct under the common kinds of color blindness.
_MAX_CLASSES = 8
_MAX_POINTS = 2000
_MAX_NAME_LENGTH = 24


def plot_precision_recall(
    y_true: Column, probabilities: Any, classes: Column | None = None, *, negative: Any = None
) -> Figure:
    """Plot each class's precision against its recall. See `evaluate_probabilities`."""
    posts = build_scored_posts(y_true, probabilities, classes)
    return draw_precision_recall(posts, find_negative_class(posts.classes, negative))


def plot_calibration(
    y_true: Column, probabilities: Any, classes: Column | None = None, *, negative: Any = None
) -> Figure:
    """Plot each class's frequency against its probability. See `evaluate_probabilities`."""
    posts = build_scored_posts(y_true, probabilities, classes)
    return draw_calibration(posts, find_negative_class(posts.classes, negative))


def draw_precision_recall(posts: ScoredPosts, negative_index: int | None) -> Figure:
    """Return one curve for each series, with its base rate as a dotted line."""
    figure = Figure((7.5, 4.5), layout="constrained")
    axes, handles, labels = figure.add_subplot(), [], []
    for name, color, scores, is_positive in _iter_series(posts, negative_index):
        curve = compute_curve(scores, is_positive)
        points = np.unique(np.linspace(0, len(curve.scores) - 1, _MAX_POINTS).round().astype(int))
        recall, precision = curve.recall[points], curve.precision[points]
        handles += axes.step(np.r_[0, recall], np.r_[precision[0], precision], color=color)
        labels.append(f"{name}: {curve.average_precision:.3f}")
        axes.axhline(is_positive.mean(), color=color, linestyle=":", linewidth=1)
    axes.set(xlabel="recall", ylabel="precision (dotted: base rate)")
    _finish_axes(axes, posts, handles, labels, "average precision")
    return figure


def draw_calibration(posts: ScoredPosts, negative_index: int | None) -> Figure:
    """Return a reliability diagram with 95% intervals, above the number of posts in each bin."""
    figure = Figure((7.5, 5.5), layout="constrained")
    axes, count_axes = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1)
    handles, labels = [], []
    for name, color, scores, is_positive in _iter_series(posts, negative_index):
        bins = assign_bins(scores)
        masks = [bins == index for index in np.unique(bins)]
        rates = [summarize_rate("rate", is_positive[mask], posts.unit_ids[mask]) for mask in masks]
        means = [scores[mask].mean() for mask in masks]
        lower, upper = zip(*(rate["rate_interval"] for rate in rates), strict=True)
        axes.vlines(means, lower, upper, color=color, alpha=0.35)
        handles += axes.plot(means, [rate["rate"] for rate in rates], "o-", color=color, ms=4)
        labels.append(name)
        count_axes.plot(means, [mask.sum() for mask in masks], "o-", color=color, ms=3, lw=1)
    axes.set(ylabel="observed frequency (95% interval)")
    count_axes.set(xlabel="predicted probability", ylabel="posts", yscale="log")
    count_axes.set_ylim(0.7, max(10, 2 * len(posts)))
    count_axes.spines[["top", "right"]].set_visible(False)
    _finish_axes(axes, posts, handles, labels, "class")
    return figure


def _iter_series(
    posts: ScoredPosts, negative_index: int | None
) -> Iterator[tuple[str, Any, np.ndarray, np.ndarray]]:
    """Yield the name, color, scores and positive mask of detection and of each class.

    The negative class is omitted, because detection mirrors it, unless no post has another label.
    """
    supports = np.bincount(posts.y_true, minlength=len(posts.classes))
    names = [
        name if len(name) <= _MAX_NAME_LENGTH else f"{name[:_MAX_NAME_LENGTH]}..."
        for name in posts.classes
    ]
    if negative_index is not None and supports[negative_index] < len(posts):
        supports[negative_index] = 0
        if len(posts.classes) > 2:
            scores = compute_detection_scores(posts.probabilities, negative_index)
            name = f"any but {names[negative_index]}"
            yield name, "black", scores, posts.y_true != negative_index
    largest = np.sort(np.argsort(-supports, kind="stable")[:_MAX_CLASSES])
    for index, color in zip(largest[supports[largest] > 0], _COLORS, strict=False):
        yield names[index], color, posts.probabilities[:, index], posts.y_true == index


def _finish_axes(
    axes: Axes, posts: ScoredPosts, handles: list[Any], labels: list[str], legend_title: str
) -> None:
    title = f"{len(posts):,} posts"
    if len(posts.classes) > _MAX_CLASSES:
        title += f"; at most the {_MAX_CLASSES} largest of {len(posts.classes)} classes"
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), title=title)
    axes.spines[["top", "right"]].set_visible(False)
    legend = axes.legend(
        handles, labels, title=legend_title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
