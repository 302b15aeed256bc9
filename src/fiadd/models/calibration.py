"""Combine and calibrate the members of an ensemble, and select classes to maximize macro-F1.

`logits` has the shape (members, rows, classes): the head first, then the n-gram classifier.
"""

__lazy_modules__ = ["scipy.optimize"]

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from fiadd.datasets.splits import make_fold_masks
from fiadd.evaluation.metrics import compute_class_f1
from fiadd.models.metadata import Calibrator


class Classification(NamedTuple):
    """Class probabilities and the scores that select a class, each with one row for each input."""

    probabilities: np.ndarray
    decision_scores: np.ndarray  # the log probabilities plus the calibrator's offsets

    @property
    def y_pred(self) -> np.ndarray:
        return self.decision_scores.argmax(1)


def fit_calibrator(
    logits: np.ndarray,
    labels: np.ndarray,
    soft_labels: np.ndarray | None = None,
    sample_weights: np.ndarray | None = None,
) -> Calibrator:
    """Fit weights and biases by likelihood, then class offsets by macro-F1, on held-out rows.

    The likelihood is that of `soft_labels` if they are given. Macro-F1 is always that of `labels`.
    """
    member_count, row_count, class_count = logits.shape
    scores, one_hot = _compute_clipped_log_softmax(logits), np.eye(class_count)[labels]
    weights = np.ones((row_count, 1))
    if sample_weights is not None:
        weights = (sample_weights / sample_weights.mean())[:, None]
    parameters, probabilities = _maximize_likelihood(scores, one_hot, weights)
    expected_labels = probabilities * weights
    if soft_labels is not None:
        parameters, probabilities = _maximize_likelihood(scores, soft_labels, weights)
    negative_log_priors = -np.log((probabilities * weights).mean(0).clip(1e-6))
    observed_labels = one_hot * weights

    def score_offsets(offsets: np.ndarray) -> float:
        # Observed counts are noisy for rare classes, so the expected counts are added to them.
        y_pred = (probabilities * np.exp(offsets)).argmax(1)
        expected, observed = (
            np.stack([np.bincount(y_pred, column, class_count) for column in values.T])
            for values in (expected_labels, observed_labels)
        )
        return float(compute_class_f1(expected + observed).mean())

    candidates = (exponent * negative_log_priors for exponent in np.linspace(0, 1, 21))
    return Calibrator(
        weights=parameters[:member_count].tolist(),
        biases=parameters[member_count:].tolist(),
        offsets=max(candidates, key=score_offsets).round(6).tolist(),
    )


def _maximize_likelihood(
    scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the members' weights followed by the biases, and the probabilities that they give."""
    member_count, _, class_count = scores.shape
    initial = np.concatenate([np.full(member_count, 1 / member_count), np.zeros(class_count)])
    targets = targets * weights

    def combine_members(parameters: np.ndarray) -> np.ndarray:
        return np.tensordot(parameters[:member_count], scores, 1) + parameters[member_count:]

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(combine_members(parameters), 1)
        errors = np.exp(log_probabilities) * weights - targets
        deviation = parameters - initial  # has a standard normal prior
        gradient = np.concatenate([np.tensordot(scores, errors, 2), errors.sum(0)])
        return deviation @ deviation / 2 - (log_probabilities * targets).sum(), gradient + deviation

    bounds = [(0, None)] * member_count + [(None, None)] * class_count
    parameters = minimize(compute_loss, initial, jac=True, bounds=bounds).x.round(6)
    return parameters, softmax(combine_members(parameters), 1)


def apply_calibrator(calibrator: Calibrator | None, logits: np.ndarray) -> Classification:
    """Return the calibrated probabilities. The offsets affect only the predicted class.

    Without `calibrator`, the probabilities are the softmax of the head's logits.
    """
    if calibrator is None:
        return Classification(softmax(logits[0], 1), log_softmax(logits[0], 1))
    scores = _compute_clipped_log_softmax(logits)
    combined = log_softmax(np.tensordot(calibrator.weights, scores, 1) + calibrator.biases, 1)
    return Classification(np.exp(combined), combined + calibrator.offsets)


def calibrate_out_of_fold(
    logits: np.ndarray,
    labels: np.ndarray,
    keys: Sequence[str],
    groups: Iterable[Hashable] | None = None,
    soft_labels: np.ndarray | None = None,
    sample_weights: np.ndarray | None = None,
) -> Classification:
    """Classify each row with a calibrator fitted without it, its duplicates and its group."""
    probabilities, scores = np.empty((2, *logits.shape[1:]))
    for fold in filter(np.any, make_fold_masks(keys, labels, 0, groups=groups)):
        targets = (None if x is None else x[~fold] for x in (soft_labels, sample_weights))
        calibrator = (
            None if fold.all() else fit_calibrator(logits[:, ~fold], labels[~fold], *targets)
        )
        probabilities[fold], scores[fold] = apply_calibrator(calibrator, logits[:, fold])
    return Classification(probabilities, scores)


def merge_class_logits(logits: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
    """Return the logits of a coarser task, in which class `c` becomes `class_indices[c]`."""
    membership = np.eye(max(class_indices) + 1)[class_indices]
    return np.log(np.exp(_compute_clipped_log_softmax(logits)) @ membership)


def _compute_clipped_log_softmax(logits: np.ndarray) -> np.ndarray:
    return log_softmax(logits.astype(float), -1).clip(-20)
