"""Tuned weight matrices as low-rank updates of the pretrained ones, which take far less space.

The matrix NAME is stored as NAME.left and NAME.right, and equals the pretrained one plus their
product.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEFT, _RIGHT = ".left", ".right"


class LowRankLinear(nn.Module):
    """A frozen linear layer plus a trainable update of rank `rank` (LoRA, Hu et al. 2022).

    The backward pass then omits the gradient of the full matrix, a third of the operations.
    """

    def __init__(self, pretrained: nn.Linear, rank: int) -> None:
        super().__init__()
        self.pretrained, weight = pretrained, pretrained.weight
        output_size, input_size = weight.shape
        right = torch.empty(rank, input_size).uniform_(-1, 1) / input_size**0.5
        factors = {"left": weight.new_zeros(output_size, rank), "right": right.to(weight)}
        self.weight = nn.ParameterDict(factors)

    def forward(self, inputs: Tensor) -> Tensor:
        projected = functional.linear(inputs, self.weight["right"])
        return self.pretrained(inputs).addmm_(projected, self.weight["left"].T)


def add_low_rank_updates(module: nn.Module, rank: int) -> None:
    """Freeze `module`, and give each of its linear layers a trainable update."""
    module.requires_grad_(False)
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.Linear):
            module.set_submodule(name, LowRankLinear(layer, rank))


def compress_weights(
    tuned: Mapping[str, Tensor], pretrained: Mapping[str, Tensor], max_bytes: int
) -> dict[str, Tensor]:
    """Return float16 truncated SVDs of the updates, at the highest rank that fits `max_bytes`.

    Vectors, such as biases, are kept as they are.
    """
    matrices = {name: weight for name, weight in tuned.items() if weight.ndim == 2}
    weights = {name: weight for name, weight in tuned.items() if name not in matrices}
    available_bytes = max_bytes - sum(weight.nbytes for weight in weights.values())
    bytes_per_rank = sum(sum(weight.shape) for weight in matrices.values()) * torch.half.itemsize
    rank = available_bytes // bytes_per_rank
    if rank < 1:
        raise ValueError(f"max_bytes={max_bytes} is too small for an update of rank 1.")
    for name, weight in matrices.items():
        update = weight.float() - pretrained[name].to(weight).float()
        left, singular_values, right = torch.linalg.svd(update, full_matrices=False)
        scale = singular_values[:rank].sqrt()
        weights[name + _LEFT] = (left[:, :rank] * scale).half()
        weights[name + _RIGHT] = (right[:rank] * scale[:, None]).half()
    return weights


def expand_low_rank_updates(
    weights: Mapping[str, Tensor], pretrained: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Return `weights` with each pair of factors replaced by the matrix that it represents."""
    expanded = dict(weights)
    for name, weight in pretrained.items():
        if name + _LEFT in weights and name + _RIGHT in weights:
            left, right = (expanded.pop(name + s).to(weight.device) for s in (_LEFT, _RIGHT))
            expanded[name] = weight.float().addmm(left.float(), right.float())
    return expanded
