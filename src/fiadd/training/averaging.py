"""A running mean of the weights over epochs, which reduces the variance between runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from fiadd.training.trainer import Trainer


class WeightAverager:
    """The mean of the weights over the first `averaged_epochs`, then an exponential moving mean.

    Training continues from its own weights, so averaging changes only what is scored and saved.
    """

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.horizon = trainer, trainer.config.averaged_epochs
        self.means: dict[str, Tensor] = {}
        if self.horizon > 1:
            model = trainer.model
            self.means = {
                name: weight.float().clone()
                for name, weight in model.get_state().items()
                if name not in model.subcluster_buffers
            }

    @contextmanager
    def use_mean_weights(self, epoch: int) -> Iterator[None]:
        """Add the weights after `epoch` to the mean, which replaces them within the context."""
        if not self.means:
            yield
            return
        state = self.trainer.get_state()
        tensors = [*state["model"].values(), *state["subclusters"].values()]
        backups = [tensor.clone() for tensor in tensors]
        for name, mean in self.means.items():
            weight = state["model"][name]
            weight.copy_(mean.lerp_(weight.float(), 1 / min(epoch + 1, self.horizon)))
        self.trainer.fit_subcluster_classifier()
        yield
        for tensor, backup in zip(tensors, backups, strict=True):
            tensor.copy_(backup)
