"""The heads of several runs as one model, whose weights have a leading run dimension."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from fiadd.training.heads import Head, compute_subcluster_logits


class HeadStack:
    """The hidden and output layers of `heads`, stacked for batched matrix products.

    A subclass of Head has layers of its own before the hidden layer. Those are not stacked, so it
    must be the only head.
    """

    def __init__(self, heads: Sequence[Head], subcluster_count: int) -> None:
        self.heads, head = heads, heads[0]
        self.weights: dict[str, Tensor] = {}
        self.feature_weights: dict[str, Tensor] = {}
        for name, parameter in head.named_parameters():
            if name.startswith(("hidden.", "output.")):
                parameters = [other.get_parameter(name).detach() for other in heads]
                self.weights[name] = torch.stack(parameters).requires_grad_()
            elif parameter.requires_grad:
                self.feature_weights[name] = parameter
        self.subcluster_buffers: dict[str, Tensor] = {}
        if head.output is None:
            shape = len(heads), subcluster_count
            self.subcluster_buffers = {
                "centres": head.mean.new_zeros(*shape, head.hidden.out_features),
                "centre_classes": head.mean.new_zeros(*shape, head.centre_classes.shape[1]),
                "variance": head.mean.new_ones(len(heads)),
            }

    def get_parameter_groups(self) -> list[tuple[float, list[Tensor]]]:
        """Return the parameters, grouped by their learning rate multiplier."""
        feature_group = self.heads[0].lr_multiplier, list(self.feature_weights.values())
        return [(1.0, list(self.weights.values())), feature_group]

    def get_state(self) -> dict[str, Tensor]:
        """Return the tensors that training changes, not copies, by their keys in a Head."""
        state = {name: weight.unsqueeze(0) for name, weight in self.feature_weights.items()}
        state |= self.weights | self.subcluster_buffers
        return {name: tensor.detach() for name, tensor in state.items()}

    def compute_features(self, inputs: Tensor) -> Tensor:
        """Return the hidden layer's input for the preprocessed `inputs`."""
        if not self.feature_weights:
            return inputs
        return self.heads[0].compute_features(inputs.squeeze(0)).unsqueeze(0)

    def embed(self, features: Tensor) -> Tensor:
        """Return the latent vectors r of `features`, in the same dtype."""
        return self._apply_linear("hidden", features, relu=True)

    def compute_logits(self, latents: Tensor) -> Tensor:
        """Return the float32 class logits of `latents`."""
        if self.subcluster_buffers:
            return compute_subcluster_logits(latents, *self.subcluster_buffers.values())
        return self._apply_linear("output", latents).float()

    def set_subclusters(
        self, centers: Tensor, class_indices: Tensor, mask: Tensor, variance: Tensor
    ) -> None:
        """Set the subclusters from which the logits are computed: those in `mask`."""
        buffers = self.subcluster_buffers
        classes = torch.arange(buffers["centre_classes"].shape[2], device=mask.device)
        membership = (class_indices.unsqueeze(1) == classes) & mask.unsqueeze(2)
        for buffer, value in zip(
            buffers.values(), [centers, membership.log(), variance], strict=True
        ):
            buffer.copy_(value)

    def extract_head(self, index: int, state: Mapping[str, Tensor]) -> Head:
        """Move the head of run `index` to the CPU, and load its part of a `get_state` result."""
        tensors = {name: tensor[index].cpu() for name, tensor in state.items()}
        if self.subcluster_buffers:
            is_nonempty = tensors["centre_classes"].isfinite().any(1)
            tensors |= {name: tensors[name][is_nonempty] for name in ["centres", "centre_classes"]}
        head = self.heads[index].cpu()
        return head.load_tensors(head.state_dict() | tensors)

    def _apply_linear(self, layer: str, x: Tensor, relu: bool = False) -> Tensor:
        """Apply each run's `layer` in the dtype of `x`."""
        weight, bias = self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]
        if x.dtype != weight.dtype:
            weight, bias = weight.to(x.dtype), bias.to(x.dtype)
        if len(x) > 1:
            y = torch.baddbmm(bias.unsqueeze(1), x, weight.mT)
            return y.relu_() if relu else y
        # Unlike baddbmm, addmm returns the gradient in the weight's layout, which saves a copy.
        y = torch.addmm(bias, x.squeeze(0), weight.squeeze(0).T)
        return (y.relu_() if relu else y).unsqueeze(0)
