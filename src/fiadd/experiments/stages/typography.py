"""The stage that measures how well case and punctuation alone predict a dataset's label."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import regex
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from fiadd.datasets.splits import get_group_keys, make_fold_masks
from fiadd.evaluation.metrics import get_bootstrap_weights

_REPLICATE_COUNT = 100  # Enough for a standard error.


def extract_typography_features(text: str) -> list[str]:
    """Return each capital, punctuation mark and repeated space, with its neighboring characters.

    Runs of letters and digits are reduced to "a" or "A", so the features contain no words.
    """
    shape = regex.sub(r"[^\p{Lu}\p{P}\p{Sm}\p{Sc}\s]+", "a", text)
    shape = "^" + regex.sub(r"\p{Lu}+", "A", shape) + "$"
    marks = regex.finditer(r".(?:[^a ]| (?= )).", shape, regex.DOTALL, overlapped=True)
    return ["constant", *(match[0] for match in marks)]


def probe_typography(*, posts: Path, negative_label: str) -> dict[str, Any]:
    """Return the mean AUROC over five folds of logistic regression on typography features.

    It tells `negative_label` from the other labels. The standard error is bootstrapped over posts.
    """
    table = pd.read_parquet(posts)
    texts, labels = table.text.tolist(), (table.label != negative_label).to_numpy()
    vectorizer = CountVectorizer(analyzer=extract_typography_features, binary=True)
    features, weights = (
        vectorizer.fit_transform(texts),
        get_bootstrap_weights(get_group_keys(texts)),
    )
    fold_scores = []
    for fold in make_fold_masks(texts, labels, seed=0):
        model = LogisticRegression(class_weight="balanced", max_iter=1000)
        scores = model.fit(features[~fold], labels[~fold]).decision_function(features[fold])
        fold_scores.append(
            [
                roc_auc_score(labels[fold], scores, sample_weight=sample_weight)
                for sample_weight in [None, *weights[fold].T[:_REPLICATE_COUNT].astype(float)]
            ]
        )
    auroc, *replicates = np.nanmean(fold_scores, 0)
    return {
        "auroc": round(float(auroc), 4),
        "std_error": round(float(np.std(replicates, ddof=1)), 4),
    }
