"""The AdamW optimizer and the one-cycle learning rate schedule."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fiadd.training.config import TrainingConfig

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


class AdamW:
    """AdamW over `groups` of (learning rate multiplier, parameters).

    It calls torch's fused kernel directly, because torch.optim imports the compiler on first use,
    which takes 1.3 s: longer than training a small head. That kernel is private, so public tensor
    operations replace it if it is missing.

    Half-precision parameters have float32 master weights, in which small updates accumulate.
    """

    def __init__(
        self, groups: Sequence[tuple[float, Sequence[Tensor]]], weight_decay: float
    ) -> None:
        self.parameters = [parameter for _, parameters in groups for parameter in parameters]
        self.lr_multipliers = [multiplier for multiplier, parameters in groups for _ in parameters]
        self.weight_decay = weight_decay
        self.master_weights = [parameter.detach().float() for parameter in self.parameters]
        self.first_moments = [torch.zeros_like(weight) for weight in self.master_weights]
        self.second_moments = [torch.zeros_like(weight) for weight in self.master_weights]
        self.step_count = torch.zeros((), device=self.parameters[0].device)

    def step(self, losses: Tensor, learning_rate: Tensor, beta1: Tensor | None = None) -> None:
        """Backpropagate the sum of `losses`, and update the parameters.

        `learning_rate` and `beta1` are float32 scalars on the device, so that a CUDA graph can vary
        them. The fused kernel takes beta1 only as a constant.
        """
        gradients = torch.autograd.grad(losses.sum(), self.parameters)
        self.step_count += 1
        is_fused = beta1 is None and hasattr(torch, "_fused_adamw_")
        # One parameter at a time, so that it stays in the CPU cache for all three passes.
        for index, (parameter, gradient) in enumerate(zip(self.parameters, gradients, strict=True)):
            multiplier = self.lr_multipliers[index]
            rate = learning_rate if multiplier == 1 else learning_rate * multiplier
            if is_fused:
                self._update_fused(index, gradient.float().contiguous(), rate)
            else:
                self._update_unfused(index, gradient.float(), rate, beta1)
            if parameter.dtype != torch.float32:
                parameter.detach().copy_(self.master_weights[index])

    def _update_fused(self, index: int, gradient: Tensor, learning_rate: Tensor) -> None:
        torch._fused_adamw_(
            [self.master_weights[index]],
            [gradient],
            [self.first_moments[index]],
            [self.second_moments[index]],
            [],
            [self.step_count],
            lr=learning_rate,
            beta1=_BETA1,
            beta2=_BETA2,
            weight_decay=self.weight_decay,
            eps=_EPSILON,
            amsgrad=False,
            maximize=False,
        )

    def _update_unfused(
        self, index: int, gradient: Tensor, learning_rate: Tensor, beta1: Tensor | None
    ) -> None:
        step, momentum = self.step_count.double(), _BETA1 if beta1 is None else beta1
        first_moment = self.first_moments[index].lerp_(gradient, 1 - momentum)
        second_moment = self.second_moments[index].lerp_(gradient.square(), 1 - _BETA2)
        denominator = (second_moment / (1 - _BETA2**step)).sqrt_().add_(_EPSILON)
        weight = self.master_weights[index].mul_(1 - learning_rate * self.weight_decay)
        weight.addcdiv_(first_moment * (-learning_rate / (1 - momentum**step)), denominator)

    def get_state(self) -> dict[str, Tensor]:
        """Return the state tensors, not copies: a checkpoint saves or overwrites them."""
        tensors = [self.step_count, *self.first_moments, *self.second_moments]
        for parameter, master_weight in zip(self.parameters, self.master_weights, strict=True):
            if parameter.dtype != torch.float32:  # A float32 parameter is its own master weight.
                tensors.append(master_weight)
        return {str(index): tensor for index, tensor in enumerate(tensors)}


def compute_schedule(
    config: TrainingConfig, epoch: int, step_count: int
) -> list[tuple[float, float]]:
    """Return the learning rate and beta1 of each of the `step_count` steps of `epoch`.

    With `config.one_cycle`, they are those of torch's linear OneCycleLR.
    """
    if not config.one_cycle:
        return [(config.learning_rate, _BETA1)] * step_count
    multipliers = 1 / 25, 1, 1 / 25 / config.final_div_factor
    total_steps = config.epochs * step_count
    return [
        (
            config.learning_rate * _interpolate_cycle(step, total_steps, *multipliers),
            _interpolate_cycle(step, total_steps, 0.95, 0.85, 0.95),
        )
        for step in range(epoch * step_count, (epoch + 1) * step_count)
    ]


def _interpolate_cycle(
    step: int, total_steps: int, initial: float, peak: float, final: float
) -> float:
    peak_step = 0.3 * total_steps - 1
    if step < peak_step:
        return initial + (peak - initial) * step / peak_step
    return peak + (final - peak) * (step - peak_step) / (total_steps - 1 - peak_step)
