"""Estimates of the time and memory that training takes, from text lengths and the device type."""

__lazy_modules__ = [
    "numpy",
    "torch",
    "fiadd.encoding.devices",
    "fiadd.encoding.encoder",
    "fiadd.encoding.fine_tuning",
    "fiadd.training.sampling",
]

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from fiadd.encoding.devices import select_training_dtype
from fiadd.encoding.encoder import Encoder
from fiadd.encoding.fine_tuning import get_tuned_layer_range
from fiadd.models.config import ModelConfig
from fiadd.training.sampling import count_epoch_rows

# Below this row count, fine-tuning cannot afford a holdout split. Two of three cross-validation
# folds calibrate and score it, and the final model is trained on all rows.
SMALL_DATASET_ROWS = 2000
SMALL_DATASET_FOLD_COUNT, SMALL_DATASET_USED_FOLD_COUNT = 3, 2
FINE_TUNING_HOLDOUT_FRACTION = 0.125  # A larger dataset is fine-tuned once, without these rows.

# Effective FLOP/s on two cores or one GPU, by device type and bytes per value. They are constants,
# not measurements, so that the selection of a preset is reproducible.
_FLOPS = {("cpu", 4): 110e9, ("cpu", 2): 450e9, ("cuda", 4): 3e12, ("cuda", 2): 10e12}


class TrainingCost(NamedTuple):
    """Seconds on two cores or one GPU, and the size of the frozen layers' output."""

    encoding_seconds: float
    epoch_seconds: float  # of fine-tuning, over all folds; 0 for a frozen encoder
    hidden_state_bytes: float


def estimate_cost(
    config: ModelConfig,
    encoder: "Encoder",
    texts: Sequence[str],
    train_fraction: float | None = None,
) -> TrainingCost:
    """`train_fraction` is the share of a given train split, on which one model is trained."""
    layer_count, tuned_count = encoder.config.get("num_hidden_layers", 12), 0
    if config.depth or config.tuned:
        layers = get_tuned_layer_range(encoder, config.depth, config.tuned)
        layer_count, tuned_count = layers.stop, len(layers)
    max_tokens = math.inf if config.split_long_texts else config.max_length
    token_count = sum(min(max_tokens, 2 + len(text) / 4) for text in texts)
    flops = _FLOPS[encoder.device.type, select_training_dtype(encoder.device).itemsize]
    # A pass is one forward pass through one layer. Every layer costs one pass in total, and a
    # fine-tuned layer costs three more in each epoch, or 2.2 with low-rank updates.
    seconds_per_pass = token_count * 24 * encoder.dimension**2 / flops
    passes_per_epoch = tuned_count * (2.2 if config.rank else 3)
    passes_per_epoch *= 1 if config.training.objective == "ace" else 2
    if train_fraction is not None:
        passes_per_epoch *= train_fraction
    elif config.calibrate and len(texts) < SMALL_DATASET_ROWS:
        passes_per_epoch *= 1 + SMALL_DATASET_USED_FOLD_COUNT * (1 - 1 / SMALL_DATASET_FOLD_COUNT)
    elif config.calibrate:
        passes_per_epoch *= 1 - FINE_TUNING_HOLDOUT_FRACTION
    return TrainingCost(
        seconds_per_pass * layer_count,
        seconds_per_pass * passes_per_epoch,
        token_count * encoder.dimension * encoder.dtype.itemsize,
    )


def estimate_training_seconds(
    config: ModelConfig,
    encoder: "Encoder",
    texts: Sequence[str],
    labels: "np.ndarray",
    train_mask: "np.ndarray | None" = None,
) -> float:
    """Return the time of encoding and fine-tuning on this machine's cores or GPU."""
    cost = estimate_cost(config, encoder, texts, None if train_mask is None else train_mask.mean())
    sampled_fraction = count_epoch_rows(labels, 0, config.training).sum() / len(labels)
    seconds = cost.encoding_seconds + config.training.epochs * cost.epoch_seconds * sampled_fraction
    return seconds * 2 / torch.get_num_threads() if encoder.device.type == "cpu" else seconds
