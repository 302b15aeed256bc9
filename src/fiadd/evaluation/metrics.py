"""F1 scores and their bootstrap replicates over test posts."""

import base64
import hashlib
from collections.abc import Sequence

import numpy as np

REPLICATE_COUNT = 400
_POISSON_CDF = np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, 9)]))
_INVERSE_CDF = np.searchsorted(_POISSON_CDF, (np.arange(2**16) + 0.5) / 2**16).astype(np.uint8)
_BLOCK_SIZE = 4096  # The number of posts whose weights are in memory at once.
_UINT16_MAX = 2**16 - 1


def compute_confusion_matrix(
    y_true: np.ndarray, y_pred: np.ndarray, class_count: int
) -> np.ndarray:
    """Return counts by true class (rows) and predicted class (columns)."""
    counts = np.bincount(y_true * class_count + y_pred, minlength=class_count**2)
    return counts.reshape(class_count, class_count)


def compute_class_f1(counts: np.ndarray) -> np.ndarray:
    """Return each class's F1 from one confusion matrix or a stack. An empty class scores 0."""
    totals = counts.sum(-1) + counts.sum(-2)
    return 2 * counts.diagonal(0, -2, -1) / np.where(totals > 0, totals, 1)


def get_bootstrap_weights(keys: Sequence[str]) -> np.ndarray:
    """Return Poisson bootstrap weights of shape (len(keys), REPLICATE_COUNT).

    A row depends only on its key, so a post has the same weights in every run that tests on it.
    This pairs the runs' replicates, and accounts for the overlap of different seeds' test splits.
    """
    stream = b"".join(hashlib.shake_128(key.encode()).digest(2 * REPLICATE_COUNT) for key in keys)
    return _INVERSE_CDF[np.frombuffer(stream, "<u2").reshape(-1, REPLICATE_COUNT)]


def bootstrap_class_f1(
    y_true: np.ndarray, y_pred: np.ndarray, class_count: int, keys: Sequence[str]
) -> np.ndarray:
    """Return each class's F1 in each replicate, with shape (REPLICATE_COUNT, class_count)."""
    true_positives, totals = np.zeros((2, REPLICATE_COUNT, class_count))
    one_hot = np.eye(class_count, dtype=np.float32)
    for start in range(0, len(y_true), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        weights = get_bootstrap_weights(keys[block]).T.astype(np.float32)
        is_true, is_predicted = one_hot[y_true[block]], one_hot[y_pred[block]]
        true_positives += weights @ (is_true * is_predicted)
        totals += weights @ (is_true + is_predicted)
    return 2 * true_positives / np.where(totals > 0, totals, 1)


def pack_fractions(fractions: np.ndarray) -> str:
    """Encode values from 0 to 1 as 16-bit integers in base64, which keeps records small."""
    return base64.b64encode((fractions * _UINT16_MAX).round().astype("<u2").tobytes()).decode()


def unpack_fractions(packed: str, column_count: int) -> np.ndarray:
    """Decode the output of `pack_fractions` into an array with `column_count` columns."""
    return np.frombuffer(base64.b64decode(packed), "<u2").reshape(-1, column_count) / _UINT16_MAX
