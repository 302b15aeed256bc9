"""Relabel the negatives of one dataset that another dataset's definition would flag.

The pooled class is the union of the datasets' positive classes, but each dataset labels only its
own: a racist post is a negative in a dataset of sexism.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fiadd.datasets.typography import remove_typography
from fiadd.errors import FiaddError
from fiadd.models.ngrams import NgramClassifier, count_ngrams

RELABELED_POSTS = "relabeled_posts"  # the key of their counts in the model's metadata


def relabel_negatives(
    pool: pd.DataFrame, frames: Mapping[str, pd.DataFrame], quantile: float | None
) -> pd.DataFrame:
    """Return `pool` with the label 1 for each post that another dataset's classifier flags.

    Each of `frames` trains an n-gram classifier, whose threshold is the `quantile` of its scores on
    its own validation negatives. None changes no label. Posts from other sources keep their labels.
    """
    if quantile is None:
        return pool
    labels, counts = pool.label.to_numpy(copy=True), _count_word_ngrams(pool)
    for name, frame in frames.items():
        train = frame[frame.split == "train"]
        negatives = frame[(frame.split == "validation") & (frame.label == 0)]
        if negatives.empty:
            raise FiaddError(f"relabel_quantile requires negative validation posts in {name}.")
        classifier = NgramClassifier.fit(_count_word_ngrams(train), train.label.to_numpy(), 2)
        threshold = np.quantile(
            _compute_log_odds(classifier, _count_word_ngrams(negatives)), quantile
        )
        is_other_dataset = pool.source.isin(frames.keys() - {name}).to_numpy()
        labels[is_other_dataset & (_compute_log_odds(classifier, counts) > threshold)] = 1
    return pool.assign(label=labels)


def _count_word_ngrams(posts: pd.DataFrame) -> Any:
    return count_ngrams([remove_typography(text) for text in posts.text])


def _compute_log_odds(classifier: NgramClassifier, counts: Any) -> np.ndarray:
    return np.diff(classifier.compute_logits(counts))[:, 0]
