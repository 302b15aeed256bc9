"""Detection: a post is flagged if its predicted class is not the negative (harmless) class.

A post's detection score is the total probability of the other classes. A threshold flags the posts
whose score is at least as large, so it means the same for any number of classes.
"""

__lazy_modules__ = ["fiadd.datasets.splits", "fiadd.evaluation.posts", "pandas"]

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiadd.datasets.splits import make_fold_masks
from fiadd.errors import FiaddError
from fiadd.evaluation.inputs import (
    Column,
    check_lengths,
    encode_classes,
    match_classes,
    parse_probabilities,
)
from fiadd.evaluation.intervals import compute_wilson_interval
from fiadd.evaluation.posts import ScoredPosts, build_scored_posts, summarize_rate
from fiadd.io.cells import format_cell, format_items
from fiadd.io.labels import normalize_label

MIN_FLAGGED = 10  # Without a minimum, one correct post would reach any target precision.
_NEGATIVE_NAME = re.compile(
    r"none|no|normal|neither|plain|harmless|benign|clean|no(?:t|n)?[ -].+"
    r"|no(?:t|n)?(?:hate|abus|offens|toxic|sexis).*"
)


class Curve(NamedTuple):
    """The posts that each distinct score flags as a threshold, from the highest score down."""

    scores: np.ndarray
    true_positives: np.ndarray
    flagged_counts: np.ndarray
    order: np.ndarray  # the row indices, sorted by decreasing score

    @property
    def precision(self) -> np.ndarray:
        return self.true_positives / self.flagged_counts

    @property
    def recall(self) -> np.ndarray:
        return self.true_positives / max(1, self.true_positives[-1])

    @property
    def average_precision(self) -> float | None:
        """The mean precision at the positives, without interpolation; None if there are none."""
        if not self.true_positives[-1]:
            return None
        return float(np.diff(self.recall, prepend=0) @ self.precision)


def compute_curve(scores: np.ndarray, is_positive: np.ndarray) -> Curve:
    """Return the precision-recall curve of `scores`."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    return Curve(scores[order[ends]], is_positive[order].cumsum()[ends], ends + 1, order)


def find_negative_class(classes: Sequence[Any], negative: Any = None) -> int | None:
    """Return the index of the class `negative`.

    If `negative` is None, return that of the only class with a conventional name, such as "none"
    or "not hate", or else None. 0 is conventional only beside 1: in larger codings it may be hate.
    """
    if negative is not None:
        (index,), _ = match_classes([negative], classes, "negative")
        if index < 0:
            raise FiaddError(
                f"The negative class must be one of {format_items(classes)}; got {negative!r}."
            )
        return int(index)
    keys = [normalize_label(format_cell(name)) for name in classes]
    if sorted(keys) == ["0", "1"]:
        return keys.index("0")
    matches = [index for index, key in enumerate(keys) if _NEGATIVE_NAME.fullmatch(key)]
    return matches[0] if len(matches) == 1 else None


def require_negative_class(classes: Sequence[Any], negative: Any = None) -> int:
    """Like `find_negative_class`, but raise if there is none."""
    if (index := find_negative_class(classes, negative)) is None:
        raise FiaddError(
            f"Name the harmless one of the classes {format_items(classes)} with --negative "
            "(negative= in Python)."
        )
    return index


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise FiaddError(f"The threshold must be a probability from 0 to 1; got {threshold}.")


def check_target_precision(precision: float | None) -> None:
    if precision is not None and not 0 < precision <= 1:
        raise FiaddError(f"The target precision must be above 0 and at most 1; got {precision}.")


def compute_detection_scores(probabilities: np.ndarray, negative_index: int) -> np.ndarray:
    return np.delete(probabilities, negative_index, 1).sum(1)


def classify_at_threshold(
    probabilities: np.ndarray, y_pred: np.ndarray, negative_index: int, threshold: float
) -> np.ndarray:
    """Return class indices that are `negative_index` exactly where the score is below `threshold`.

    A flagged row keeps its class in `y_pred` or, if that is negative, gets the most probable other.
    """
    is_negative_column = np.arange(probabilities.shape[1]) == negative_index
    best_positive = np.where(is_negative_column, -1, probabilities).argmax(1)
    is_flagged = compute_detection_scores(probabilities, negative_index) >= threshold
    flagged_class = np.where(y_pred == negative_index, best_positive, y_pred)
    return np.where(is_flagged, flagged_class, negative_index)


def apply_threshold(
    probabilities: Any,
    classes: Column | None = None,
    *,
    threshold: float,
    negative: Any = None,
    y_pred: Column | None = None,
) -> np.ndarray:
    """Return each row's class: `negative`, unless the others' probability reaches `threshold`.

    A flagged row gets its class in `y_pred`, if that is given and is not `negative`, and otherwise
    the most probable of the other classes.
    """
    check_threshold(threshold)
    values, classes = parse_probabilities(probabilities, classes)
    check_lengths(probabilities=values, y_pred=y_pred)
    indices = values.argmax(1) if y_pred is None else encode_classes(y_pred, classes, "y_pred")
    negative_index = require_negative_class(classes, negative)
    return np.array(classes)[classify_at_threshold(values, indices, negative_index, threshold)]


def summarize_detection(
    posts: "ScoredPosts", negative_index: int, is_flagged: np.ndarray
) -> dict[str, Any]:
    """Return the precision, recall and false-positive rate of `is_flagged`, with 95% intervals."""
    is_positive, unit_ids = posts.y_true != negative_index, posts.unit_ids
    return {
        **summarize_rate("precision", is_positive[is_flagged], unit_ids[is_flagged]),
        **summarize_rate("recall", is_flagged[is_positive], unit_ids[is_positive]),
        **summarize_rate("false_positive_rate", is_flagged[~is_positive], unit_ids[~is_positive]),
        "flagged": int(is_flagged.sum()),
        "positives": int(is_positive.sum()),
        "negatives": int((~is_positive).sum()),
    }


def select_threshold(
    y_true: Column,
    probabilities: Any,
    classes: Column | None = None,
    *,
    target_precision: float,
    negative: Any = None,
    texts: Column | None = None,
) -> dict[str, Any]:
    """Return the threshold with the highest recall at `target_precision`, as JSON.

    The rows must be held out from training. `threshold` is None if the target is unreachable.
    `in_sample` scores the threshold on the rows that selected it, which is optimistic;
    `cross_validated` scores each fold with a threshold from the others. `conservative` holds a
    higher threshold, at which the lower 95% limit of the precision reaches the target.
    """
    posts = build_scored_posts(y_true, probabilities, classes, texts=texts)
    return search_thresholds(
        posts, require_negative_class(posts.classes, negative), target_precision
    )


def search_thresholds(
    posts: "ScoredPosts", negative_index: int, target_precision: float
) -> dict[str, Any]:
    """Return the result of `select_threshold` for the held-out rows of `posts`."""
    check_target_precision(target_precision)
    posts = posts.select_rows(posts.is_held_out)
    is_positive = posts.y_true != negative_index
    if is_positive.all() or not is_positive.any():
        raise FiaddError(
            f"Selecting a threshold needs held-out posts both of {posts.classes[negative_index]!r} "
            f"and of other classes; got {(~is_positive).sum():,} and {is_positive.sum():,}."
        )
    scores = compute_detection_scores(posts.probabilities, negative_index)
    curve, sizes = _compute_curve_with_sizes(scores, is_positive, posts.unit_ids)
    lower_limits = compute_wilson_interval(curve.precision, sizes)[0]

    def summarize_threshold(precision: np.ndarray) -> dict[str, Any]:
        threshold = _find_threshold(curve, sizes, precision >= target_precision)
        if threshold is None:
            return {"threshold": None, "in_sample": None}
        in_sample = summarize_detection(posts, negative_index, scores >= threshold)
        return {"threshold": threshold, "in_sample": in_sample}

    result = summarize_threshold(curve.precision)
    cross_validated = None
    if result["threshold"] is not None:
        is_flagged = _flag_out_of_fold(posts, scores, is_positive, target_precision)
        cross_validated = summarize_detection(posts, negative_index, is_flagged)
    eligible_precision = curve.precision[sizes >= MIN_FLAGGED]
    return {
        "target_precision": target_precision,
        "negative": posts.classes[negative_index],
        "rows": len(posts),
        **result,
        "cross_validated": cross_validated,
        "conservative": summarize_threshold(lower_limits),
        "max_precision": float(eligible_precision.max()) if len(eligible_precision) else None,
    }


def _compute_curve_with_sizes(
    scores: np.ndarray, is_positive: np.ndarray, unit_ids: np.ndarray
) -> tuple[Curve, np.ndarray]:
    """Return the curve, and Kish's effective number of flagged posts at each of its points."""
    curve = compute_curve(scores, is_positive)
    sorted_units = pd.Series(unit_ids[curve.order])
    squared_sizes = (2 * sorted_units.groupby(sorted_units).cumcount().to_numpy() + 1).cumsum()
    return curve, curve.flagged_counts**2 / squared_sizes[curve.flagged_counts - 1]


def _find_threshold(curve: Curve, sizes: np.ndarray, is_precise: np.ndarray) -> float | None:
    """Return the highest threshold with the maximum recall among the points in `is_precise`.

    It is the shortest decimal near the midpoint of two scores, so that neither printing it nor a
    rounding error in a probability changes which posts it flags.
    """
    candidates = np.flatnonzero(is_precise & (sizes >= MIN_FLAGGED))
    if not len(candidates):
        return None
    index = candidates[curve.true_positives[candidates].argmax()]
    upper, lower = np.append(curve.scores, 0)[index : index + 2].clip(0, 1).tolist()
    midpoint = (upper + lower) / 2
    roundings = (round(midpoint, digit_count) for digit_count in range(1, 17))
    return next((t for t in roundings if abs(t - midpoint) < (upper - lower) / 4), upper)


def _flag_out_of_fold(
    posts: "ScoredPosts", scores: np.ndarray, is_positive: np.ndarray, target_precision: float
) -> np.ndarray:
    """Flag each fold's rows with the threshold that the other folds select, if they find one."""
    is_flagged = np.zeros(len(posts), bool)
    for fold in make_fold_masks(posts.keys.tolist(), is_positive, 0):
        if fold.all():
            continue
        rest = scores[~fold], is_positive[~fold], posts.unit_ids[~fold]
        curve, sizes = _compute_curve_with_sizes(*rest)
        threshold = _find_threshold(curve, sizes, curve.precision >= target_precision)
        if threshold is not None:
            is_flagged[fold] = scores[fold] >= threshold
    return is_flagged
