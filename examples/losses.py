"""Custom objectives. Use one with `--objective examples/losses.py:compute_center_loss`."""

import torch
from torch import Tensor


def compute_center_loss(
    representations: Tensor, labels: Tensor, scale: float = 1.0, **_: Tensor
) -> Tensor:
    """Return the center loss of Wen et al. (2016), with each class's batch mean as its center.

    It is `scale` times the mean squared difference between a representation and its center.
    """
    membership = (labels.unique().unsqueeze(1) == labels).to(representations)  # (classes, rows)
    centers = membership @ representations / membership.sum(1, keepdim=True)
    return scale * torch.nn.functional.mse_loss(representations, membership.T @ centers)
