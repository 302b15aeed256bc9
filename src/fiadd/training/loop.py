"""The training loop: batches of runs, epochs and checkpoints."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from fiadd.encoding.devices import select_device
from fiadd.errors import FiaddError
from fiadd.training.checkpoints import load_checkpoint, save_checkpoint
from fiadd.training.config import TrainingConfig
from fiadd.training.data import Run, TrainingData
from fiadd.training.heads import Head
from fiadd.training.sampling import count_steps
from fiadd.training.selection import EpochMetrics, EpochSelector
from fiadd.training.trainer import HeadType, Trainer

Progress = Callable[[float], object]

_MIN_GPU_ROWS = 500_000  # see `select_head_device`


@dataclass(frozen=True)
class TrainingResult:
    """A trained head on the CPU, with the weights of the epoch `curve[best_epoch]`."""

    head: Head
    curve: list[EpochMetrics]
    best_epoch: int


def select_head_device(row_count: int, config: TrainingConfig) -> torch.device:
    """Return the faster device for heads on frozen embeddings, with `row_count` rows in all runs.

    Below 500,000 rows, summed over epochs, one CPU core needs a few seconds: about as long as
    initializing CUDA and loading its kernels.
    """
    return select_device() if row_count * config.epochs >= _MIN_GPU_ROWS else torch.device("cpu")


@torch.enable_grad()
def train_runs(
    data: TrainingData,
    runs: Sequence[Run],
    class_count: int,
    config: TrainingConfig,
    head_type: HeadType = Head,
    progress: Progress | None = None,
    device: torch.device | None = None,
    runs_per_batch: int | None = None,
) -> list[TrainingResult]:
    """Train a head for each run. Keep its epoch with the best validation macro-F1, or its last.

    A result does not depend on the other runs, up to rounding. By default a GPU trains all runs at
    once, and a CPU one at a time, which keeps the weights in its cache.

    `progress` is called with each completed or skipped fraction of an epoch; these add up to
    `config.epochs` for each run. An interrupted run resumes from its `checkpoint`, which is written
    between epochs and deleted at the end.
    """
    device = device or select_head_device(sum(int(run.train_mask.sum()) for run in runs), config)
    runs_per_batch = runs_per_batch or (1 if device.type == "cpu" else len(runs))
    if head_type is not Head:
        runs_per_batch = 1
    results: dict[int, TrainingResult] = {}
    for pending in _group_runs(data, runs, class_count, config):
        while indices := pending[:runs_per_batch]:
            batch = [runs[index] for index in indices]
            try:
                batch_results = _train_batch(
                    Trainer(data, batch, class_count, config, device, head_type),
                    class_count,
                    progress,
                    batch[0].checkpoint,
                )
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:  # Retrying with a smaller batch_size would change the model.
                    raise FiaddError(
                        f"Out of GPU memory with batch_size={config.batch_size}. "
                        "Lower batch_size or tuned."
                    ) from error
                runs_per_batch = math.ceil(len(batch) / 2)
            else:
                results.update(zip(indices, batch_results, strict=True))
                del pending[: len(indices)]
    return [results[index] for index in range(len(runs))]


def _group_runs(
    data: TrainingData, runs: Sequence[Run], class_count: int, config: TrainingConfig
) -> list[list[int]]:
    """Return the indices of `runs`, grouped so that one Trainer can train each group."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, run in enumerate(runs):
        labels = data.labels[run.train_mask]
        schedule = count_steps(labels, class_count, config), bool(run.validation_mask.any())
        groups[schedule, tuple(np.unique(labels)), run.checkpoint].append(index)
    return list(groups.values())


def _train_batch(
    trainer: Trainer, class_count: int, progress: Progress | None, checkpoint: Path | None
) -> list[TrainingResult]:
    config, selector = trainer.config, EpochSelector(trainer, class_count)
    state, run_count = trainer.get_state() | selector.get_state(), len(trainer.model.heads)
    if checkpoint:
        load_checkpoint(checkpoint, state)

    def report_epochs(epochs: float) -> None:
        if progress and epochs:
            progress(epochs * run_count)

    report_epochs(first_epoch := int(selector.epoch_counts.max()))
    for epoch in range(first_epoch, config.epochs):
        if checkpoint and epoch > first_epoch:
            save_checkpoint(checkpoint, state)
        losses = trainer.train_epoch(epoch, report_epochs)
        active_losses = losses.where(selector.is_active, 0)
        selector.record_epoch(epoch, losses)
        host_losses, is_active = torch.stack([active_losses, selector.is_active]).tolist()
        if not math.isfinite(loss := sum(host_losses)):
            raise FiaddError(
                f"Training diverged in epoch {epoch + 1}: the loss is {loss}. "
                f"Lower the learning rate (learning_rate={config.learning_rate})."
            )
        if not any(is_active):
            report_epochs(config.epochs - epoch - 1)
            break
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return [
        TrainingResult(
            trainer.model.extract_head(index, selector.best_weights),
            selector.get_curve(index),
            best_epoch,
        )
        for index, best_epoch in enumerate(selector.best_epochs.tolist())
    ]
