"""Validation scores, epoch selection and early stopping for a batch of runs, on the device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fiadd.training.averaging import WeightAverager
from fiadd.training.trainer import Trainer

# An epoch with fewer steps counts as a fraction of an epoch toward `patience`. Otherwise early
# stopping would end training on a small dataset before the head has learned anything.
_MIN_STEPS_PER_EPOCH = 20


@dataclass(frozen=True)
class EpochMetrics:
    """One point of the learning curve. `class_f1` is empty if there is no validation data."""

    loss: float
    class_f1: tuple[float, ...] = ()

    @property
    def macro_f1(self) -> float:
        return sum(self.class_f1) / len(self.class_f1)


class EpochSelector:
    """Keeps each run's weights from its best epoch, or from its last one without validation data.

    A run that has stopped early stays in the batch, but its later epochs are ignored.
    """

    def __init__(self, trainer: Trainer, class_count: int) -> None:
        self.trainer, run_count = trainer, len(trainer.model.heads)
        self.has_validation = trainer.data.validation_mask.shape[1] > 0
        self.best_weights = {name: x.clone() for name, x in trainer.model.get_state().items()}
        self.averager = WeightAverager(trainer)
        with trainer.device:
            self.classes = torch.arange(class_count).unsqueeze(1)
            # The loss and each class's F1, by run and epoch.
            shape = run_count, trainer.config.epochs, 1 + class_count * self.has_validation
            self.curves = torch.zeros(shape, dtype=torch.float64)
            self.best_scores = torch.full((run_count,), -1, dtype=torch.float64)
            self.best_epochs = torch.zeros(run_count, dtype=torch.long)
            self.epoch_counts = torch.zeros(run_count, dtype=torch.long)
            self.is_active = torch.ones(run_count, dtype=torch.bool)

    def get_state(self) -> dict[str, dict[str, Tensor]]:
        """Return the tensors that persist between epochs, not copies, by component."""
        names = ["curves", "best_scores", "best_epochs", "epoch_counts", "is_active"]
        history = {name: getattr(self, name) for name in names}
        return {"best": self.best_weights, "mean": self.averager.means, "history": history}

    def record_epoch(self, epoch: int, losses: Tensor) -> None:
        """Score the trainer's current weights, or their running mean, and update the selection."""
        self.curves[:, epoch, 0] = losses
        self.epoch_counts += self.is_active
        with self.averager.use_mean_weights(epoch):
            self._keep_best_weights(epoch)
        if patience := self.trainer.config.patience:
            step_count = min(self.trainer.sampler.step_count, _MIN_STEPS_PER_EPOCH)
            stale_steps = (epoch - self.best_epochs) * step_count
            self.is_active &= stale_steps < patience * _MIN_STEPS_PER_EPOCH

    def _keep_best_weights(self, epoch: int) -> None:
        is_best = self.is_active
        if self.has_validation:
            self.curves[:, epoch, 1:] = class_f1 = self._compute_class_f1()
            scores = class_f1.mean(1)
            is_best = is_best & (scores > self.best_scores)
            self.best_scores.copy_(scores.where(is_best, self.best_scores))
        self.best_epochs.masked_fill_(is_best, epoch)
        for name, weights in self.trainer.model.get_state().items():
            best = self.best_weights[name]
            torch.where(is_best.view(-1, *[1] * (best.ndim - 1)), weights, best, out=best)

    def get_curve(self, index: int) -> list[EpochMetrics]:
        """Return the learning curve of run `index`."""
        rows = self.curves[index, : int(self.epoch_counts[index])].tolist()
        return [EpochMetrics(loss, tuple(class_f1)) for loss, *class_f1 in rows]

    def _compute_class_f1(self) -> Tensor:
        """Return F1 by run and class. A class that is neither present nor predicted scores 0."""
        data = self.trainer.data
        is_true, is_predicted = (
            (labels.unsqueeze(1) == self.classes) & data.validation_mask.unsqueeze(1)
            for labels in (data.validation_labels, self.trainer.predict_validation())
        )
        masks = is_true, is_predicted, is_true & is_predicted
        if data.validation_weights is None:
            true, predicted, correct = (mask.sum(2).double() for mask in masks)
        else:
            weights = data.validation_weights.double().unsqueeze(1)
            true, predicted, correct = ((mask * weights).sum(2) for mask in masks)
        return 2 * correct / (true + predicted).clamp(min=1e-300)
