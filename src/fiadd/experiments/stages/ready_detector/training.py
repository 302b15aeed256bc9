"""Select the ready detector's settings by leaving out one dataset at a time, and train it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from fiadd.encoding.devices import get_device_name, select_training_dtype
from fiadd.encoding.encoder import load_locked_encoder
from fiadd.encoding.fine_tuning import TunedEncoder
from fiadd.encoding.low_rank import compress_weights, expand_low_rank_updates
from fiadd.encoding.network import load_model
from fiadd.evaluation.scores import compute_macro_f1
from fiadd.experiments.records import get_library_versions, read_record
from fiadd.experiments.stages.ready_detector.pool import (
    create_text_dataset,
    load_binary_posts,
    pool_posts,
    sample_distinct_posts,
)
from fiadd.experiments.stages.ready_detector.relabeling import RELABELED_POSTS, relabel_negatives
from fiadd.models.calibration import apply_calibrator, fit_calibrator
from fiadd.models.config import ModelConfig
from fiadd.models.ensemble import FitOptions
from fiadd.models.fit import FitResult, fit_model
from fiadd.models.holdout import add_head_only_record
from fiadd.models.model import Model
from fiadd.models.serialization import save_model

_RESERVED_BYTES = 60_000  # for model.json, the card and the tensor files' headers


def score_candidate(
    *,
    posts: list[Path],
    negative_labels: dict[str, str],
    split_ratios: dict[str, float],
    seed: int,
    rows: int,
    mentions: int,
    held_out: str,
    candidate: dict[str, Any],
    key: str,
) -> dict[str, Any]:
    """Train without the dataset `held_out`, and return the AUROC on its non-test posts."""
    frames = load_binary_posts(posts, negative_labels, split_ratios, seed)
    target = frames.pop(held_out)
    target = sample_distinct_posts(target[target.split != "test"], rows, seed)
    train = pool_posts(frames, rows, mentions, seed).query("split == 'train'")
    train = relabel_negatives(train, frames, candidate.get("relabel_quantile"))
    fitted = _fit_candidate(pd.concat([train, target.assign(split="")]), candidate, seed, key)
    y_true = fitted.dataset.labels[fitted.held_out_indices]
    probabilities = apply_calibrator(None, fitted.held_out_logits).probabilities
    return {
        "candidate": candidate["name"],
        "auroc": _compute_auroc(y_true, probabilities),
        "rows": {"train": len(train), "held_out": len(target)},
    }


def train_ready_detector(
    *,
    output_directory: Path,
    posts: list[Path],
    selection_records: list[Path],
    negative_labels: dict[str, str],
    split_ratios: dict[str, float],
    seed: int,
    rows: int,
    mentions: int,
    candidates: list[dict[str, Any]],
    max_bytes: int,
    key: str,
) -> dict[str, Any]:
    """Train the candidate with the highest mean held-out AUROC, and compress it to `max_bytes`."""
    results = pd.DataFrame([read_record(path)["results"] for path in selection_records])
    mean_aurocs = results.groupby("candidate").auroc.mean()
    candidate = max(candidates, key=lambda candidate: mean_aurocs[candidate["name"]])
    frames = load_binary_posts(posts, negative_labels, split_ratios, seed)
    pool = pool_posts(frames, rows, mentions, seed)
    relabeled = relabel_negatives(pool, frames, candidate.get("relabel_quantile"))
    fitted = _fit_candidate(relabeled, candidate, seed, key)
    is_training = pool.split == "train"
    validation = pool[~is_training]
    model = _compress_model(fitted.model, max_bytes)
    logits = model.compute_logits(validation.text.tolist())
    model = model.with_metadata(
        decision=fit_calibrator(logits, relabeled.label[~is_training].to_numpy())
    )
    model = add_head_only_record(replace(fitted, model=model, held_out_logits=logits)).model
    row_counts = pool.source[is_training].value_counts(sort=False).to_dict()
    is_relabeled = is_training & (relabeled.label != pool.label)
    relabeled_counts = pool.source[is_relabeled].value_counts(sort=False).to_dict()
    data = {"training_posts": row_counts}
    if relabeled_counts:
        data[RELABELED_POSTS] = relabeled_counts
    save_model(model.with_metadata(data=data), output_directory)
    device = model.get_encoder().device
    return {
        "candidate": candidate["name"],
        "rows": row_counts,
        "relabeled": relabeled_counts,
        "validation": _score_sources(model, logits, validation),
        "validation_uncompressed": _score_sources(fitted.model, fitted.held_out_logits, validation),
        "device": get_device_name(device),
        "precision": str(select_training_dtype(device)).removeprefix("torch."),
        "versions": get_library_versions("torch", "transformers"),
    }


def _fit_candidate(
    posts: pd.DataFrame, candidate: dict[str, Any], seed: int, key: str
) -> FitResult:
    load_locked_encoder(candidate["encoder"])  # verifies the identity
    options = FitOptions(train_mask=(posts.split == "train").to_numpy(), checkpoint_key=key)
    config = ModelConfig.validate_config(candidate["model"])
    return fit_model(create_text_dataset(posts), config, seed, options)


def _compress_model(model: Model, max_bytes: int) -> Model:
    """Replace the tuned layers with low-rank updates, if the directory would exceed `max_bytes`."""
    encoder = model.encoder
    assert isinstance(encoder, TunedEncoder) and model.training_hashes
    head_bytes = sum(tensor.nbytes for tensor in model.get_head().get_tensors().values())
    layer_bytes = max_bytes - _RESERVED_BYTES - head_bytes - model.training_hashes.hashes.nbytes
    if sum(weight.nbytes for weight in encoder.weights.values()) <= layer_bytes:
        return model
    pretrained = load_model(encoder.directory, torch.float32, trust_remote_code=False)
    # In half precision, training started from rounded weights.
    original = pretrained.to(select_training_dtype(encoder.device)).state_dict()
    tuned = expand_low_rank_updates(encoder.weights, original)
    weights = compress_weights(tuned, original, layer_bytes)
    return replace(model, encoder=TunedEncoder(encoder.base, encoder.depth, weights))


def _score_sources(model: Model, logits: np.ndarray, posts: pd.DataFrame) -> dict[str, Any]:
    probabilities, decision_scores = model.classify_logits(logits)
    scores = {}
    for source in posts.source.unique():
        mask = (posts.source == source).to_numpy()
        y_true = posts.label.to_numpy()[mask]
        scores[source] = {
            "rows": len(y_true),
            "macro_f1": compute_macro_f1(decision_scores[mask], y_true),
            "auroc": _compute_auroc(y_true, probabilities[mask]),
        }
    return scores


def _compute_auroc(y_true: np.ndarray, probabilities: np.ndarray) -> float:
    return round(float(roc_auc_score(y_true, probabilities[:, 1])), 6)
