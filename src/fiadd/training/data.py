"""The data of training runs, and its padded layout on the training device."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fiadd.training.controls import apply_control
from fiadd.training.heads import Head


@dataclass(frozen=True)
class TrainingData:
    """The inputs of the posts, their class indices, and the inputs of their implied texts."""

    inputs: np.ndarray
    labels: np.ndarray
    implied: np.ndarray | None = None  # One row for each True entry of `has_implied`, in order.
    has_implied: np.ndarray | None = None
    # (rows, classes), summing to 1 in each row. `labels` then holds the most probable classes.
    soft_labels: np.ndarray | None = None
    sample_weights: np.ndarray | None = None  # positive; only their ratios matter

    @property
    def implied_mask(self) -> np.ndarray:
        """`has_implied`, or an all-False mask if it is None."""
        return np.zeros(len(self.labels), bool) if self.has_implied is None else self.has_implied


@dataclass(frozen=True)
class Run:
    """The seed and the split of one head. The masks select rows of a shared TrainingData."""

    seed: int
    train_mask: np.ndarray
    validation_mask: np.ndarray  # The rows that select the epoch; it may be all False.
    implied_control: str = "own"  # see `apply_control`
    checkpoint: Path | None = None  # A run with a checkpoint trains alone.


class StackedData:
    """The preprocessed inputs of several runs. Every tensor has a leading run dimension.

    A run's rows are its training rows sorted by class, then its implied texts, then its validation
    rows. Each class and each section is padded to its largest size in any run, so that it is the
    same slice in all runs. One run alone has no padding.

    Each run has its own standardized copy of its rows. Standardization cannot be folded into the
    first layer, because input dropout applies between the two.
    """

    def __init__(
        self,
        data: TrainingData,
        runs: Sequence[Run],
        heads: Sequence[Head],
        dtype: torch.dtype,
        *,
        standardize: bool,
        include_implied: bool,
    ) -> None:
        self.device = heads[0].mean.device
        self.classes = np.unique(data.labels[runs[0].train_mask])  # The same in all runs.
        class_rows = [
            _pad_rows([run.train_mask & (data.labels == label) for run in runs])
            for label in self.classes
        ]
        self.class_sizes = [rows.shape[1] for rows in class_rows]
        rows = np.concatenate(class_rows, 1)
        validation_rows = _pad_rows([run.validation_mask for run in runs])
        self.host_labels = np.where(rows >= 0, data.labels[rows], -1)  # -1: padding
        self.labels, self.mask = self.to_device(self.host_labels.clip(0)), self.to_device(rows >= 0)
        # Each row's index without padding, which does not depend on the other runs.
        self.row_ids = self.mask.cumsum(1) - 1
        self.validation_labels = self.to_device(data.labels[validation_rows])
        self.validation_mask = self.to_device(validation_rows >= 0)
        self.soft_labels = self._select_values(data.soft_labels, rows)
        weights = data.sample_weights
        weights = None if weights is None else weights / weights.max()  # within float32's range
        self.sample_weights = self._select_values(weights, rows)
        self.validation_weights = self._select_values(weights, validation_rows)

        has_implied = data.implied_mask[rows] & (rows >= 0)
        self.has_implied = self.to_device(has_implied)
        # The row of `features` that holds each training row's implied text, if it has one.
        self.implied_rows = self.has_implied.cumsum(1) + (rows.shape[1] - 1)
        implied_count = has_implied.sum(1).max() * (include_implied and data.implied is not None)
        self.includes_implied = bool(implied_count)
        validation_start = rows.shape[1] + implied_count

        inputs = heads[0].to_tensor(data.inputs)
        implied = heads[0].to_tensor(data.inputs[:0] if data.implied is None else data.implied)
        example = heads[0].preprocess_inputs(inputs[:0])
        shape = len(runs), validation_start + validation_rows.shape[1], inputs.shape[1]
        self.features = example.new_zeros(
            shape, dtype=dtype if example.is_floating_point() else None
        )
        for index, (run, head) in enumerate(zip(runs, heads, strict=True)):
            features, positions = self.features[index], np.flatnonzero(rows[index] >= 0)
            train_rows = rows[index, positions]
            train_inputs = inputs.index_select(0, self.to_device(train_rows))
            if standardize:
                head.fit_standardization(train_inputs)
            features[self.to_device(positions)] = head.preprocess_inputs(train_inputs).to(features)
            if self.includes_implied:
                indices = (data.implied_mask.cumsum() - 1)[rows[index, has_implied[index]]]
                own, labels = implied[self.to_device(indices)], data.labels[train_rows]
                texts = apply_control(own, train_inputs, labels, run.implied_control, run.seed)
                features[rows.shape[1] :][: len(texts)] = head.preprocess_inputs(texts)
            validation_inputs = inputs[self.to_device(validation_rows[index])]
            features[validation_start:] = head.preprocess_inputs(validation_inputs)
        self.train_features = self.features[:, : rows.shape[1]]
        self.validation_features = self.features[:, validation_start:]

    def to_device(self, values: np.ndarray) -> Tensor:
        """Copy `values` to the training device. Integers become int64, as indices require."""
        tensor = torch.from_numpy(values).to(self.device)
        return tensor.long() if values.dtype.kind in "iu" else tensor

    def _select_values(self, values: np.ndarray | None, rows: np.ndarray) -> Tensor | None:
        return None if values is None else self.to_device(values[rows].astype(np.float32))


def select_rows(values: Tensor, rows: Tensor) -> Tensor:
    """Return `values[run, rows[run]]` for each run. `values` has shape (runs, rows, width)."""
    if len(values) == 1:  # On a CPU, index_select copies whole rows and is several times faster.
        return values.squeeze(0).index_select(0, rows.squeeze(0)).unsqueeze(0)
    return values[torch.arange(len(values), device=rows.device).unsqueeze(1), rows]


def _pad_rows(masks: Sequence[np.ndarray]) -> np.ndarray:
    """Return the True indices of each mask as one row of a matrix, padded with -1."""
    rows = np.full((len(masks), max(map(np.count_nonzero, masks))), -1)
    for row, indices in zip(rows, map(np.flatnonzero, masks), strict=True):
        row[: len(indices)] = indices
    return rows
