"""The paired comparison of two classifiers' predictions for the same posts.

Each sampling unit is reduced to the counts that F1 depends on. Units with equal counts form one
pattern, so the cost of a resample depends on the number of patterns and not on that of rows.

A row of counts has four blocks, each with one column per class: A's true positives, A's F1
denominator (true plus predicted posts), and the same two for B.
"""

import logging
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array, kron, vstack

from fiadd.errors import FiaddError
from fiadd.evaluation.inputs import (
    Column,
    check_lengths,
    find_classes,
    get_unit_keys,
    match_classes,
)
from fiadd.io.cells import format_items

logger = logging.getLogger(__name__)

_DEFAULT_RESAMPLE_RANGE = 999, 9999
_MIN_VALID_RESAMPLES = 39  # With fewer, the extreme resamples span less than a 95% interval.
_MAX_DRAWS = 20_000_000  # Patterns times resamples, above which there are fewer resamples.
_BLOCK_DRAWS = 500_000  # The number of weights in memory at once.
# The four ways in which A and B can disagree about one class, and the pseudo-count of each.
_DISCORDANT_COUNTS = np.array([[1, 2, 0, 1], [0, 1, 1, 2], [0, 1, 0, 0], [0, 0, 0, 1]])
_PSEUDO_COUNT = 0.25
_MAX_PRIOR_CLASSES = 3  # The prior of macro-F1 weighs at most as much as that of so many classes.


def compare_classifiers(
    y_true: Column,
    y_pred_a: Column,
    y_pred_b: Column,
    *,
    texts: Column | None = None,
    groups: Column | None = None,
    seed: int = 0,
    resample_count: int | None = None,
) -> dict[str, Any]:
    """Return A minus B in macro-F1 and in each class's F1, with 95% intervals and p-values.

    The classes are those of `y_true`; any other prediction is an error. Near-duplicates in `texts`
    and rows with the same value in `groups` are resampled together. `resample_count` defaults
    to 9,999, and falls to 999 as the number of patterns grows. The result is JSON.
    """
    if resample_count is not None and resample_count < _MIN_VALID_RESAMPLES:
        raise FiaddError(
            f"resample_count must be at least {_MIN_VALID_RESAMPLES}; got {resample_count}."
        )
    check_lengths(y_true=y_true, y_pred_a=y_pred_a, y_pred_b=y_pred_b, texts=texts, groups=groups)
    classes = find_classes(y_true)
    true_indices = match_classes(y_true, classes, "y_true")[0]
    predicted = [
        _match_predictions(y_pred_a, classes, "A"),
        _match_predictions(y_pred_b, classes, "B"),
    ]
    unit_ids = np.arange(len(true_indices))
    if texts is not None or groups is not None:
        unit_ids = pd.factorize(get_unit_keys(len(true_indices), texts, groups))[0]
    patterns, frequencies = _count_patterns(true_indices, predicted, unit_ids, len(classes))
    if resample_count is None:
        resample_count = int(np.clip(_MAX_DRAWS // len(frequencies), *_DEFAULT_RESAMPLE_RANGE))
    rng = np.random.default_rng(seed)
    intervals = _bootstrap_intervals(patterns, frequencies, resample_count, rng)
    p_values = _compute_permutation_p_values(patterns, frequencies, resample_count, rng)
    f1_a, f1_b = map(_prepend_mean, _compute_f1(patterns.T @ frequencies[:, None]))
    macro_f1, *class_f1 = (
        {"a": a, "b": b, "difference": a - b, "interval": interval, "p_value": p_value}
        for (a,), (b,), interval, p_value in zip(
            f1_a.tolist(), f1_b.tolist(), intervals.tolist(), p_values.tolist(), strict=True
        )
    )
    supports = np.bincount(true_indices).tolist()
    return {
        "macro_f1": macro_f1,
        "classes": {
            name: scores | {"support": support}
            for name, scores, support in zip(classes, class_f1, supports, strict=True)
        },
        "rows": len(true_indices),
        "units": int(frequencies.sum()),
        "disagreements": int((predicted[0] != predicted[1]).sum()),
        "resamples": resample_count,
    }


def _match_predictions(y_pred: Column, classes: list[str], name: str) -> np.ndarray:
    indices, unmatched = match_classes(y_pred, classes, f"y_pred_{name.lower()}")
    if (indices < 0).all():
        raise FiaddError(
            f"No prediction of {name} is a label: the predictions are {format_items(unmatched, 5)} "
            f"and the labels are {format_items(classes, 5)}. Use the same class names in both."
        )
    if unmatched:
        logger.warning(
            "Predictions of %s that are no row's label, and count as errors: %s (%s rows).",
            *(name, format_items(unmatched, 5), f"{(indices < 0).sum():,}"),
        )
    return indices


def _count_patterns(
    y_true: np.ndarray, predictions: list[np.ndarray], unit_ids: np.ndarray, class_count: int
) -> tuple[csr_array, np.ndarray]:
    """Return the distinct rows of counts, and the number of units with each.

    The patterns are sorted by a 64-bit linear hash, so the row order cannot affect a result.
    """
    units, columns = [], []
    for block, y_pred in zip((0, 2), predictions, strict=True):
        entries = (0, y_true, y_true == y_pred), (1, y_true, y_true >= 0), (1, y_pred, y_pred >= 0)
        for offset, class_indices, mask in entries:
            units.append(unit_ids[mask].astype(np.int32))
            columns.append(((block + offset) * class_count + class_indices[mask]).astype(np.int32))
    coordinates = np.concatenate(units), np.concatenate(columns)
    shape = unit_ids.max() + 1, 4 * class_count
    counts = csr_array((np.ones(len(coordinates[0]), np.uint64), coordinates), shape)
    hashes = counts @ np.random.default_rng(0).integers(2**64, size=shape[1], dtype=np.uint64)
    _, first_units, frequencies = np.unique(hashes, return_index=True, return_counts=True)
    return counts[first_units].astype(float), frequencies


def _compute_f1(counts: np.ndarray) -> np.ndarray:
    """Map `counts` of shape (4 * classes, resamples) to F1 of shape (2, classes, resamples)."""
    blocks = counts.reshape(2, 2, -1, counts.shape[1])
    return 2 * blocks[:, 0] / blocks[:, 1].clip(1e-300)


def _prepend_mean(class_values: np.ndarray) -> np.ndarray:
    return np.vstack([class_values.mean(0), class_values])


def _iter_block_sizes(resample_count: int, patterns: csr_array) -> Iterator[int]:
    block_size = max(1, _BLOCK_DRAWS // max(patterns.shape))
    for start in range(0, resample_count, block_size):
        yield min(block_size, resample_count - start)


def _bootstrap_intervals(
    patterns: csr_array, frequencies: np.ndarray, resample_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the Bayesian bootstrap's 95% interval for macro-F1 and for each class.

    Without pseudo-counts, a disagreement that the sample happens to lack would be impossible in
    every resample, and the interval of a rare class would be too narrow.
    """
    class_count = patterns.shape[1] // 4
    prior_patterns = kron(_DISCORDANT_COUNTS, eye_array(class_count), "csr")
    macro_prior_weight = min(1, _MAX_PRIOR_CLASSES / class_count)
    differences = []
    for size in _iter_block_sizes(resample_count, patterns):
        counts = patterns.T @ rng.standard_gamma(frequencies[:, None], (len(frequencies), size))
        prior = prior_patterns.T @ rng.standard_gamma(_PSEUDO_COUNT, (4 * class_count, size))
        macro = np.subtract(*_compute_f1(counts + macro_prior_weight * prior)).mean(0)
        differences.append(np.vstack([macro, np.subtract(*_compute_f1(counts + prior))]))
    return np.quantile(np.hstack(differences), [0.025, 0.975], axis=1, method="weibull").T


def _compute_permutation_p_values(
    patterns: csr_array, frequencies: np.ndarray, resample_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return two-sided p-values from swapping A and B within random units.

    The test is exact if A and B are exchangeable. The statistic is studentized, so the level also
    holds asymptotically if they only have equal F1, such as at different precision and recall.
    """
    column_count = patterns.shape[1]
    swapped = patterns[:, np.roll(np.arange(column_count), column_count // 2)]
    stacked = vstack([patterns, swapped], "csr")
    blocks = [stacked[:, columns] for columns in np.split(np.arange(column_count), 4)]
    products = vstack([(left * right).T for left, right in product(blocks, repeat=2)], "csr")

    def compute_statistics(swap_counts: np.ndarray) -> np.ndarray:
        """Return the absolute differences over their delta-method standard errors."""
        weights = np.vstack([frequencies[:, None] - swap_counts, swap_counts]).astype(float)
        counts = stacked.T @ weights
        f1_a, f1_b = _compute_f1(counts)
        _, total_a, _, total_b = np.split(counts, 4)
        gradient = np.stack([2 / total_a, -f1_a / total_a, -2 / total_b, f1_b / total_b])
        macro_influence = stacked @ gradient.reshape(column_count, -1) / len(f1_a)
        moments = (products @ weights).reshape(4, *gradient.shape)
        variances = np.vstack(
            [
                (weights * macro_influence**2).sum(0),
                np.einsum("icr,ijcr,jcr->cr", gradient, moments, gradient),
            ]
        )
        return np.abs(_prepend_mean(f1_a - f1_b)).round(12) / np.sqrt(variances.clip(1e-16))

    # The tolerance keeps rounding errors from breaking ties.
    observed = compute_statistics(np.zeros((len(frequencies), 1))) * (1 - 1e-6)
    extreme_counts = np.zeros(len(observed))
    for size in _iter_block_sizes(resample_count, patterns):
        swap_counts = rng.binomial(frequencies[:, None], 0.5, (len(frequencies), size))
        extreme_counts += (compute_statistics(swap_counts) >= observed).sum(1)
    return (extreme_counts + 1) / (resample_count + 1)
