"""Calibration metrics: how well predicted probabilities match observed frequencies."""

import numpy as np

BIN_COUNT = 10


def compute_calibration_metrics(probabilities: np.ndarray, y_true: np.ndarray) -> dict[str, float]:
    """Return the top-label and class-wise expected calibration errors (ECE), and the log loss."""
    one_hot = y_true[:, None] == np.arange(probabilities.shape[1])
    class_errors = [_compute_ece(*pair) for pair in zip(probabilities.T, one_hot.T, strict=True)]
    return {
        "ece": round(_compute_ece(probabilities.max(1), probabilities.argmax(1) == y_true), 4),
        "class_ece": round(float(np.mean(class_errors)), 4),
        "log_loss": round(float(compute_cross_entropies(probabilities, one_hot).mean()), 4),
    }


def compute_cross_entropies(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each row's cross-entropy against its target distribution, in nats."""
    return -(targets * np.log(probabilities.clip(1e-12))).sum(1)


def assign_bins(probabilities: np.ndarray) -> np.ndarray:
    """Return each probability's index among `BIN_COUNT` bins of equal width."""
    return np.minimum(probabilities * BIN_COUNT, BIN_COUNT - 1).astype(int)


def _compute_ece(probabilities: np.ndarray, outcomes: np.ndarray) -> float:
    errors = np.bincount(assign_bins(probabilities), probabilities - outcomes)
    return float(np.abs(errors).sum() / len(probabilities))
