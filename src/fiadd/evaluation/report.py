"""All scores of one model on one labeled file: overall, by group, and against the votes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from fiadd.datasets.votes import count_ties
from fiadd.errors import FiaddError
from fiadd.evaluation.calibration import compute_calibration_metrics, compute_cross_entropies
from fiadd.evaluation.inputs import Column, check_lengths, factorize_cells
from fiadd.evaluation.intervals import estimate_clustered_mean
from fiadd.evaluation.posts import ScoredPosts, build_scored_posts, summarize_rate
from fiadd.evaluation.scores import Predictions, summarize_predictions
from fiadd.evaluation.thresholds import (
    check_threshold,
    classify_at_threshold,
    compute_curve,
    compute_detection_scores,
    find_negative_class,
    require_negative_class,
    search_thresholds,
    summarize_detection,
)
from fiadd.io.cells import format_items
from fiadd.io.labels import unify_labels

MAX_GROUPS = 1000


class Groups(NamedTuple):
    """Each row's index into the sorted group `names`. The rows without a value form group ""."""

    indices: np.ndarray
    names: list[str]


def evaluate_probabilities(
    y_true: Column,
    probabilities: Any,
    classes: Column | None = None,
    *,
    y_pred: Column | None = None,
    texts: Column | None = None,
    items: Column | None = None,
    by: Column | None = None,
    negative: Any = None,
    threshold: float | None = None,
    target_precision: float | None = None,
) -> dict[str, Any]:
    """Return the scores of `fiadd evaluate --json` for any model's `probabilities`.

    `probabilities` has one column for each of `classes`, which a DataFrame's column names may
    provide. `y_pred` defaults to the most probable class. Near-duplicates in `texts` count as one
    sampling unit. With `items`, each row is one rating, and an item takes the probabilities of its
    first row. `by` holds each row's group. The other parameters equal the command's options.
    """
    check_threshold(threshold)
    check_lengths(y_true=y_true, by=by)
    posts = build_scored_posts(y_true, probabilities, classes, y_pred, texts, items)
    is_required = threshold is not None or target_precision is not None
    find_class = require_negative_class if is_required else find_negative_class
    groups = None if by is None else encode_groups(by, "by")
    return build_report(
        posts, find_class(posts.classes, negative), groups, threshold, target_precision
    )


def encode_groups(values: Column, source: str) -> Groups:
    """Return the groups of `values`. As with labels, `Women` and `women` are the same group."""
    indices, distinct = factorize_cells(values, source)
    names, name_indices = np.unique(np.array(unify_labels(distinct), object), return_inverse=True)
    if len(names) > MAX_GROUPS:
        raise FiaddError(
            f"{source} has {len(names):,} different values ({format_items(names, 3)}); the limit "
            f"is {MAX_GROUPS:,} groups."
        )
    return Groups(name_indices[indices], names.tolist())


def build_report(
    posts: ScoredPosts,
    negative_index: int | None,
    groups: Groups | None = None,
    threshold: float | None = None,
    target_precision: float | None = None,
) -> dict[str, Any]:
    """Return the scores as JSON. `threshold` and `target_precision` need `negative_index`."""
    if negative_index is not None and threshold is not None:
        y_pred = classify_at_threshold(posts.probabilities, posts.y_pred, negative_index, threshold)
        posts = replace(posts, y_pred=y_pred)
    report = _score_posts(posts, negative_index)
    if negative_index is not None:
        report["detection"]["threshold"] = threshold
        if target_precision is not None:
            report["threshold_selection"] = search_thresholds(
                posts.select_items(), negative_index, target_precision
            )
    if groups is not None:
        ends = np.bincount(groups.indices, minlength=len(groups.names)).cumsum()
        group_rows = np.split(groups.indices.argsort(kind="stable"), ends[:-1])
        report["groups"] = {
            name: _score_posts(posts.select_rows(rows), negative_index)
            for name, rows in zip(groups.names, group_rows, strict=True)
            if len(rows)
        }
    return report


def _score_posts(posts: ScoredPosts, negative_index: int | None) -> dict[str, Any]:
    """Return the scores of the whole file or of one group. Ratings are aggregated within it."""
    vote_scores = {}
    if posts.item_ids is not None:
        posts, votes = posts.aggregate_ratings()
        vote_scores["votes"] = _score_votes(posts, votes)
    predictions = Predictions(
        (), posts.y_true, posts.y_pred, len(posts.classes), keys=posts.keys.tolist()
    )
    report = summarize_predictions([predictions], posts.classes)
    for index, name in enumerate(posts.classes):
        if name in report["classes"]:
            report["classes"][name] |= _score_class(posts, index)
    precisions = [scores["average_precision"] for scores in report["classes"].values()]
    report |= {
        "macro_average_precision": float(np.mean([p for p in precisions if p is not None])),
        "calibration": compute_calibration_metrics(posts.probabilities, posts.y_true),
        "confusion": {"labels": posts.classes, "counts": predictions.counts.tolist()},
    }
    if negative_index is not None:
        scores = compute_detection_scores(posts.probabilities, negative_index)
        curve = compute_curve(scores, posts.y_true != negative_index)
        report["detection"] = {
            "negative": posts.classes[negative_index],
            **summarize_detection(posts, negative_index, posts.y_pred != negative_index),
            "average_precision": curve.average_precision,
        }
    return report | vote_scores


def _score_class(posts: ScoredPosts, class_index: int) -> dict[str, Any]:
    """Return the scores of one class against all others."""
    is_member, is_predicted = posts.y_true == class_index, posts.y_pred == class_index
    curve = compute_curve(posts.probabilities[:, class_index], is_member)
    return {
        "average_precision": curve.average_precision,
        **summarize_rate(
            "false_positive_rate", is_predicted[~is_member], posts.unit_ids[~is_member]
        ),
    }


def _score_votes(items: ScoredPosts, votes: np.ndarray) -> dict[str, Any]:
    """Return the mean over items of the cross-entropy against their vote fractions, in nats.

    `entropy` is the minimum of `cross_entropy`, which only the fractions themselves attain.
    `prior_cross_entropy` is its value for the best constant prediction.
    """
    fractions = votes / votes.sum(1, keepdims=True)
    losses = compute_cross_entropies(items.probabilities, fractions)
    interval = None
    if items.unit_ids.any():
        estimate = estimate_clustered_mean(losses, items.unit_ids)
        interval = np.clip(estimate.get_interval(), 0, None).tolist()
    return {
        "cross_entropy": float(losses.mean()),
        "cross_entropy_interval": interval,
        "entropy": float(entr(fractions).sum(1).mean()),
        "prior_cross_entropy": float(entr(fractions.mean(0)).sum()),
        "items": len(items),
        "ratings": int(votes.sum()),
        "ties": count_ties(votes),
    }
