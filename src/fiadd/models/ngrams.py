"""Logistic regression on TF-IDF of character n-grams. They are hashed, so no text is stored."""

__lazy_modules__ = [
    "scipy.sparse",
    "sklearn.exceptions",
    "sklearn.feature_extraction.text",
    "sklearn.linear_model",
    "sklearn.preprocessing",
]

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from fiadd.encoding.preprocessing import normalize_text
from fiadd.runtime import limit_blas_threads

_MAX_CHARACTERS = 2000  # without `split_long_texts`
_MISSING_CLASS_LOGIT = -20  # for a class without training rows
_L2_PENALTY = 1 / 3


def count_ngrams(
    texts: Sequence[str], preprocess: bool = True, split_long_texts: bool = True
) -> Any:
    """Return a sparse row for each text, holding 1 + log(count) of its 2- to 5-grams.

    `preprocess` and `split_long_texts` are the settings of `ModelConfig`.
    """
    max_characters = None if split_long_texts else _MAX_CHARACTERS
    hasher = HashingVectorizer(
        analyzer="char_wb", ngram_range=(2, 5), n_features=2**18, alternate_sign=False, norm=None
    )
    # No n-gram spans two words, so each distinct word is hashed only once.
    vocabulary, word_indices, row_offsets = {"": 0}, list[int](), [0]
    for text in map(normalize_text, texts) if preprocess else texts:
        words = text[:max_characters].split()
        word_indices += [vocabulary.setdefault(word, len(vocabulary)) for word in words]
        row_offsets.append(len(word_indices))
    word_counts = csr_matrix(
        (np.ones(len(word_indices)), word_indices, row_offsets), (len(texts), len(vocabulary))
    )
    counts = (word_counts @ hasher.transform(vocabulary)).astype(np.float32)
    counts.data = 1 + np.log(counts.data)
    return counts


@dataclass(frozen=True)
class NgramClassifier:
    """A linear classifier. The field names are the tensor names in `ngrams.safetensors`."""

    columns: np.ndarray  # the hash buckets that occur in at least two training rows
    idf: np.ndarray
    weights: np.ndarray  # (columns, classes)
    biases: np.ndarray

    @classmethod
    def fit(
        cls,
        counts: Any,
        labels: np.ndarray,
        class_count: int,
        soft_labels: np.ndarray | None = None,
        sample_weights: np.ndarray | None = None,
    ) -> Self:
        """Fit on the output of `count_ngrams`, with balanced class weights.

        A row with a soft label is repeated for each of its classes, weighted by the probability.
        """
        frequencies = np.bincount(counts.indices, minlength=1)  # document frequencies
        columns = np.union1d(np.flatnonzero(frequencies > 1), [frequencies.argmax()])
        idf = (1 + np.log((1 + len(labels)) / (1 + frequencies[columns]))).astype(np.float32)
        weights = np.zeros((len(columns), class_count), np.float32)
        biases = np.full(class_count, _MISSING_CLASS_LOGIT, np.float32)
        classifier = cls(columns, idf, weights, biases)
        features = classifier._compute_tfidf(counts)
        row_weights = None if sample_weights is None else sample_weights / sample_weights.mean()
        if soft_labels is not None:
            targets = soft_labels if row_weights is None else soft_labels * row_weights[:, None]
            rows, labels = targets.nonzero()
            features, row_weights = features[rows], targets[rows, labels]
        present_classes = np.unique(labels)
        biases[present_classes] = 0
        if len(present_classes) > 1:
            regression = LogisticRegression(alpha=_L2_PENALTY, class_weight="balanced", max_iter=50)
            with (
                warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
                limit_blas_threads(),
            ):
                regression.fit(features, labels, row_weights)
            # With two classes, only the second has coefficients.
            fitted = present_classes[-len(regression.coef_) :]
            weights[:, fitted], biases[fitted] = regression.coef_.T, regression.intercept_
        return classifier

    def compute_logits(self, counts: Any) -> np.ndarray:
        return self._compute_tfidf(counts) @ self.weights + self.biases

    def _compute_tfidf(self, counts: Any) -> Any:
        features = counts[:, self.columns]
        features.data *= self.idf[features.indices]
        return normalize(features, copy=False)
