"""The targets and weights of the training rows in the cross-entropy term."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fiadd.training.data import StackedData, select_rows
from fiadd.training.losses import compute_class_weights
from fiadd.training.sampling import BatchSampler, Step


class Targets:
    """Class weights, combined with the soft labels and the sample weights if there are any.

    A row with the soft label q and the sample weight s adds s * q[c] to the count of class c, and
    s * class_weight[c] * q[c] * -log p[c] to the loss.
    """

    def __init__(
        self, data: StackedData, sampler: BatchSampler, class_weight_power: float | None
    ) -> None:
        self.data, self.class_count = data, sampler.class_counts.shape[1]
        self.distributions: Tensor | None = None  # the soft labels, reweighted by class
        self.sample_weights: Tensor | None = None
        sampling_rates = sampler.quotas / sampler.cycle_lengths  # 0 for padding
        class_counts = sampler.class_counts
        if data.soft_labels is not None or data.sample_weights is not None:
            counts = sampling_rates
            if data.sample_weights is not None:
                counts = counts * _normalize_weights(data.sample_weights, sampling_rates)
            all_rows = torch.arange(counts.shape[1], device=data.device).expand_as(counts)
            class_counts = (counts.unsqueeze(2) * self.select_soft_labels(all_rows)).sum(1)
        class_weights = compute_class_weights(class_counts, class_weight_power)
        if data.soft_labels is None:
            self.row_weights = class_weights.gather(1, data.labels)
        else:
            weighted = data.soft_labels * class_weights.unsqueeze(1)
            self.row_weights = weighted.sum(2)
            self.distributions = weighted / self.row_weights.clamp(min=1e-30).unsqueeze(2)
        if data.sample_weights is not None:
            self.sample_weights = _normalize_weights(
                data.sample_weights, sampling_rates * self.row_weights
            )

    def compute_batch_weights(self, rows: Tensor, mask: Tensor, beta: float) -> Tensor:
        """Return the weights of `rows`, whose shape is (steps, runs, batch size).

        A batch's class weights sum to `beta`. Sample weights are normalized over the epoch instead,
        because a batch of rows with small weights must not count as much as any other.
        """
        weights = self.row_weights.expand(len(rows), -1, -1).gather(2, rows) * mask
        weights *= beta / weights.sum(2, keepdim=True)
        if self.sample_weights is not None:
            weights *= self.sample_weights.expand(len(rows), -1, -1).gather(2, rows)
        return weights

    def select_targets(self, step: Step) -> Tensor:
        """Return the `labels` argument of `compute_ace_loss`."""
        if self.distributions is None:
            return step.labels
        return select_rows(self.distributions, step.rows)

    def select_sample_weights(self, rows: Tensor) -> Tensor:
        """Return the normalized sample weights of `rows`, which are 1 if there are none."""
        if self.sample_weights is None:
            return self.row_weights.new_ones(rows.shape)
        return self.sample_weights.gather(1, rows.flatten(1)).view_as(rows)

    def select_soft_labels(self, rows: Tensor) -> Tensor:
        """Return the soft labels of `rows`, which are one-hot if there are none."""
        if self.data.soft_labels is None:
            return one_hot(self.data.labels.gather(1, rows), self.class_count).float()
        return select_rows(self.data.soft_labels, rows)


def _normalize_weights(weights: Tensor, frequencies: Tensor) -> Tensor:
    """Scale each run's `weights` so that their mean, weighted by `frequencies`, is 1."""
    return weights * frequencies.sum(1, True) / (weights * frequencies).sum(1, True)
