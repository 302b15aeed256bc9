"""Score the ready detector and its peer on the same out-of-domain posts."""

__lazy_modules__ = ["fiadd.models.peer"]

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from fiadd.datasets.splits import get_group_keys
from fiadd.encoding.encoder import load_locked_encoder
from fiadd.evaluation.hatecheck import read_hatecheck, score_hatecheck
from fiadd.evaluation.metrics import get_bootstrap_weights, pack_fractions
from fiadd.evaluation.scores import compute_f1_scores
from fiadd.experiments.stages.ready_detector.pool import CLASSES, load_binary_posts
from fiadd.models.peer import PeerClassifier
from fiadd.models.serialization import load_model

_PEER_THRESHOLD = 0.5


def score_ready_detector(*, detector: Path, **test_options: Any) -> dict[str, Any]:
    """Return the scores on each test set, and the number of its posts that training saw."""
    model, results = load_model(detector), {}
    assert model.training_hashes
    for name, posts in _load_test_sets(**test_options).items():
        result = model.classify_texts(posts.text.tolist())
        results[name] = _score_output(posts, result.probabilities[:, 1], result.y_pred == 1)
        results[name]["rows_trained_on"] = int(model.training_hashes.find_matches(posts.text).sum())
    return results


def score_peer(*, encoder: dict[str, Any], **test_options: Any) -> dict[str, Any]:
    """Return the scores of each of the peer's outputs on each test set."""
    peer = PeerClassifier(load_locked_encoder(encoder, pooling="cls", prompt="").directory)
    results = {}
    for name, posts in _load_test_sets(**test_options).items():
        outputs = zip(peer.outputs, peer.predict_proba(posts.text.tolist()).T, strict=True)
        results[name] = {
            output: _score_output(posts, scores, scores >= _PEER_THRESHOLD)
            for output, scores in outputs
        }
    return results


def _load_test_sets(
    posts: list[Path],
    hatecheck: Path | None,
    negative_labels: dict[str, str],
    split_ratios: dict[str, float],
    seed: int,
) -> dict[str, pd.DataFrame]:
    """The column `unit` is what the bootstrap resamples: a text, or a template of HateCheck."""
    frames = load_binary_posts(posts, negative_labels, split_ratios, seed)
    tests = {name: x[x.split == "test"].assign(unit=lambda x: x.text) for name, x in frames.items()}
    if hatecheck:
        cases = read_hatecheck(hatecheck)
        tests["hatecheck"] = cases.assign(label=cases.hateful.astype(int), unit=cases.templ_id)
    return tests


def _score_output(posts: pd.DataFrame, scores: np.ndarray, flagged: np.ndarray) -> dict[str, Any]:
    y_true, units = posts.label.to_numpy(), posts.unit.tolist()
    result = compute_f1_scores(units, y_true, flagged.astype(int), CLASSES)
    result |= {
        "rows": len(posts),
        "auroc": round(float(roc_auc_score(y_true, scores)), 6),
        "auroc_replicates": pack_fractions(bootstrap_auroc(y_true, scores, units)),
        "recall": round(float(flagged[y_true == 1].mean()), 6),
        "false_positive_rate": round(float(flagged[y_true == 0].mean()), 6),
    }
    if "functionality" in posts:
        result["cases"] = score_hatecheck(posts, flagged)
    return result


def bootstrap_auroc(y_true: np.ndarray, scores: np.ndarray, units: Sequence[str]) -> np.ndarray:
    """Return the AUROC in each bootstrap replicate of `units`. Ties count as one half."""
    weights = get_bootstrap_weights(get_group_keys(units))
    distinct_scores, ranks = np.unique(scores, return_inverse=True)
    totals = np.zeros((2, len(distinct_scores), weights.shape[1]))
    np.add.at(totals, (y_true, ranks), weights)
    negatives, positives = totals
    concordant = (positives * (negatives.cumsum(0) - negatives / 2)).sum(0)
    return concordant / np.maximum(1, positives.sum(0) * negatives.sum(0))
