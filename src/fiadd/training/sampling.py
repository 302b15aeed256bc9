"""The random streams of the runs, and the sampling of each epoch's batches on the device."""

import math
from collections.abc import Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fiadd.training.config import TrainingConfig
from fiadd.training.data import StackedData

RANDOM_BITS = 48
# The constants of SplitMix64 (Steele et al. 2014), as signed 64-bit integers.
_INCREMENT = 0x9E3779B97F4A7C15 - 2**64
_MIXING_ROUNDS = (30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64)


class Stream(IntEnum):
    """The consumers of random numbers. Each has its own stream, so none shifts another's."""

    BATCHES = auto()
    DROPOUT = auto()
    CENTERS = auto()
    MEMBERS = auto()
    SUBCLUSTERS = auto()


class Step(NamedTuple):
    """The inputs of one training step. All but the last two have a leading run dimension."""

    rows: Tensor  # The batch, as rows of `StackedData.features`.
    mask: Tensor
    labels: Tensor
    weights: Tensor  # see `Targets.compute_batch_weights`
    # Random integers, for dropout and for `Subclusters.sample_batch`.
    input_draw: Tensor
    full_batch_draw: Tensor
    hidden_draw: Tensor
    view_draw: Tensor  # also seeds a custom objective
    cluster_draws: Tensor
    learning_rate: Tensor
    beta1: Tensor  # AdamW's momentum.


class RandomStreams:
    """Counter-based random numbers: a hash of the seed, the stream, the epoch and an index.

    A number depends neither on the other runs nor on the device, and there is no state to save.
    """

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        keys = [np.random.default_rng(seed).integers(2**63, size=len(Stream)) for seed in seeds]
        self.keys = dict(zip(Stream, torch.tensor(np.array(keys).T, device=device), strict=True))
        self.device = device

    def draw_at(self, stream: Stream, epoch: int, indices: Tensor) -> Tensor:
        """Return uniform integers below 2**RANDOM_BITS, of shape (runs, indices.shape[-1])."""
        state = self.keys[stream].unsqueeze(1) + (indices + (epoch << 32)) * _INCREMENT
        for shift, multiplier in _MIXING_ROUNDS:
            state = (state ^ _shift_right(state, shift)) * multiplier
        return _shift_right(state, 64 - RANDOM_BITS)

    def draw(self, stream: Stream, epoch: int, *shape: int) -> Tensor:
        """Return uniform integers below 2**RANDOM_BITS, of shape (runs, *shape)."""
        indices = torch.arange(math.prod(shape), device=self.device)
        return self.draw_at(stream, epoch, indices).unflatten(1, shape)


def _shift_right(values: Tensor, bit_count: int) -> Tensor:
    """A logical shift; `>>` extends the sign."""
    return (values >> bit_count) & ((1 << (64 - bit_count)) - 1)


def count_epoch_rows(labels: np.ndarray, class_count: int, config: TrainingConfig) -> np.ndarray:
    """Return each class's number of rows in one epoch.

    With `config.majority`, the majority class is undersampled to that multiple of the other rows.
    """
    counts = np.bincount(labels, minlength=class_count)
    if config.majority and (minority_count := len(labels) - counts.max()):
        counts[counts.argmax()] = min(
            int(counts.max()), math.ceil(config.majority * minority_count)
        )
    return counts


def count_steps(labels: np.ndarray, class_count: int, config: TrainingConfig) -> tuple[int, bool]:
    """Return the number of steps in one epoch, and whether a batch holds all rows."""
    row_count = int(count_epoch_rows(labels, class_count, config).sum())
    step_count = math.ceil(row_count / (config.batch_size or row_count))
    return step_count, step_count == 1 and row_count == len(labels)


class BatchSampler:
    """Shuffles the rows of runs that have equal `count_steps`.

    Successive epochs cycle through the rows of an undersampled majority class.
    """

    def __init__(
        self, data: StackedData, seeds: Sequence[int], class_count: int, config: TrainingConfig
    ) -> None:
        self.data = data
        run_labels = [labels[labels >= 0] for labels in data.host_labels]
        self.step_count, self.is_full_batch = count_steps(run_labels[0], class_count, config)
        counts = np.stack([count_epoch_rows(labels, class_count, config) for labels in run_labels])
        self.class_counts = data.to_device(counts)  # (runs, classes): the rows in one epoch
        self.batch_size = math.ceil(counts.sum(1).max() / self.step_count)
        # Each row's position in its class's cycle, the cycle's length, and its rows per epoch.
        cycles = np.zeros((3, *data.host_labels.shape), int)
        cycles[1] = 1
        for index, (seed, labels) in enumerate(zip(seeds, data.host_labels, strict=True)):
            rng = np.random.default_rng(seed)
            for label in data.classes:
                rows = rng.permutation(np.flatnonzero(labels == label))
                cycles[0, index, rows] = np.arange(len(rows))
                cycles[1:, index, rows] = [[len(rows)], [counts[index, label]]]
        self.positions, self.cycle_lengths, self.quotas = data.to_device(cycles)

    def sample_batches(self, epoch: int, streams: RandomStreams) -> tuple[Tensor, Tensor]:
        """Return row indices and their padding mask, each of shape (steps, runs, batch size).

        The sizes of a run's batches differ by at most one, and their padding comes last.
        """
        if self.is_full_batch:
            rows = torch.arange(self.data.mask.shape[1], device=self.data.device)
            return rows.expand(1, *self.data.mask.shape), self.data.mask.unsqueeze(0)
        is_included = (self.positions - epoch * self.quotas) % self.cycle_lengths < self.quotas
        keys = streams.draw_at(Stream.BATCHES, epoch, self.data.row_ids)
        order = keys.where(is_included, 1 << RANDOM_BITS).argsort(stable=True)
        positions = torch.arange(self.batch_size * self.step_count, device=order.device)
        positions = positions.view(self.batch_size, self.step_count).T
        mask = positions.unsqueeze(1) < self.class_counts.sum(1, keepdim=True)
        rows = order[:, positions.clamp(max=order.shape[1] - 1)].transpose(0, 1)
        return rows.contiguous(), mask.contiguous()
