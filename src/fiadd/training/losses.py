"""The loss terms: class-weighted cross-entropy (ACE), and the terms that objectives add to it.

The magnet loss is adaptive density discrimination (ADD); FiADD adds a focal weight and a term for
implied texts. The contrastive loss serves the baselines SupCon, ImpCon and SharedCon.

Every tensor has a leading run dimension, and no run affects another. Masks are False for padding.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from fiadd.training.config import Spread

MIN_VARIANCE = 1e-6


def compute_class_weights(class_counts: Tensor, power: float | None) -> Tensor:
    """Return, by run and class, 1 - the class's frequency or, with `power`, count^-power.

    The latter are scaled to a maximum of 1. A class that is the only one present has weight 1.
    """
    if power is None:
        frequencies = class_counts / class_counts.sum(1, keepdim=True)
        return (1 - frequencies).where(frequencies < 1, 1)
    weights = class_counts.clamp(min=1).pow(-float(power)) * (class_counts > 0)
    return weights / weights.amax(1, keepdim=True)


def compute_ace_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Return each run's sum of -weight * log p(label). `weights` is 0 for padding.

    `labels` holds class indices, or distributions in the shape of `logits`.
    """
    targets = labels.mT if labels.is_floating_point() else labels
    return (cross_entropy(logits.mT, targets, reduction="none") * weights).sum(1)


@dataclass(frozen=True)
class MagnetBatch:
    """The structure of the points that are drawn for one step, grouped by subcluster."""

    mask: Tensor  # (runs, subclusters, draws)
    impostor_mask: Tensor  # (runs, subclusters, subclusters): True if the classes differ
    implied_mask: Tensor  # (runs, subclusters, draws): True if the point has an implied text


def compute_magnet_loss(
    latents: Tensor,
    implied_latents: Tensor | None,
    batch: MagnetBatch,
    alpha: float,
    gamma: float,
    spread: Spread,
    pool_spread: bool = False,
) -> Tensor:
    """Return each point's loss, (1 - p)^gamma * max(0, -log p), or 0 for padding.

    p is the point's density under its own subcluster, times exp(-alpha), divided by its total
    density under the impostor subclusters. Points with an implied text add their implied density
    to the numerator. Both kinds of latents have shape (runs, subclusters, draws, width).
    """
    centers = _compute_cluster_means(latents, batch.mask)
    # distances[run, subcluster, other subcluster, draw]
    distances = _compute_squared_distances(latents.unsqueeze(2), centers.unsqueeze(1))
    own_distances = distances.diagonal(0, 1, 2).mT * batch.mask
    variance = own_distances.sum((1, 2), True) / (batch.mask.sum((1, 2), True) - 1)
    scale = -0.5 / variance.clamp(min=MIN_VARIANCE)
    log_numerator = own_distances * scale
    if implied_latents is not None:
        log_implied = _compute_implied_log_density(
            latents, implied_latents, batch.implied_mask, spread, pool_spread
        )
        log_numerator = log_numerator.logaddexp(log_implied).where(
            batch.implied_mask, log_numerator
        )
    log_densities = (distances * scale.unsqueeze(3)).where(
        batch.impostor_mask[..., None], -torch.inf
    )
    log_p = log_numerator - alpha - log_densities.logsumexp(2)
    return (1 - log_p.detach().exp()).clamp(0, 1).pow(gamma) * batch.mask * (-log_p).relu()


def reduce_magnet_losses(losses: Tensor, mask: Tensor, balance_subclusters: bool) -> Tensor:
    """Return each run's mean loss over its points, or over the means of its subclusters."""
    if balance_subclusters:
        return (losses * _normalize_mask(mask)).sum((1, 2)) / mask.any(2).sum(1)
    return losses.sum((1, 2)) / mask.sum((1, 2))


def _compute_implied_log_density(
    latents: Tensor, implied_latents: Tensor, mask: Tensor, spread: Spread, pool_spread: bool
) -> Tensor:
    """Return -|r - center|^2 / (2 variance) for each latent vector r.

    The center is the mean implied latent vector of the point's subcluster. The variance is the mean
    squared distance from it of that subcluster's implied texts or posts, as `spread` selects.
    With `pool_spread`, that mean is taken over the points of all drawn subclusters.
    """
    centers = _compute_cluster_means(implied_latents, mask)
    distances = _compute_squared_distances(latents, centers)
    if spread == "implied":
        deviations = _compute_squared_distances(implied_latents, centers)
    else:
        deviations = distances if spread == "posts" else distances.detach()
    if pool_spread:
        deviations, mask = deviations.flatten(1).unsqueeze(1), mask.flatten(1).unsqueeze(1)
    variances = (deviations * _normalize_mask(mask)).sum(2, keepdim=True)
    return -0.5 * distances / variances.clamp(min=MIN_VARIANCE)


def _compute_cluster_means(points: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of each subcluster's points in `mask`, keeping the dimension of the draws."""
    return _normalize_mask(mask).to(points.dtype).unsqueeze(2) @ points


def _normalize_mask(mask: Tensor) -> Tensor:
    return mask / mask.sum(2, keepdim=True).clamp(min=1)


def _compute_squared_distances(points: Tensor, centers: Tensor) -> Tensor:
    return (points - centers).square().sum(-1)


def compute_contrastive_loss(
    points: Tensor, groups: Tensor, mask: Tensor, temperature: float, weights: Tensor | None = None
) -> Tensor:
    """Return each run's InfoNCE on L2-normalized `points`. Equal `groups` are positive pairs."""
    z = normalize(points.float(), dim=2)
    off_diagonal = ~torch.eye(z.shape[1], dtype=torch.bool, device=z.device)
    pair_mask = mask.unsqueeze(2) & mask.unsqueeze(1) & off_diagonal
    log_prob = (z @ z.mT / temperature).where(pair_mask, -1e9).log_softmax(2)
    positive_mask = (groups.unsqueeze(2) == groups.unsqueeze(1)) & pair_mask
    positive_counts = positive_mask.sum(2)
    losses = -log_prob.where(positive_mask, 0).sum(2) / positive_counts.clamp(min=1)
    if weights is not None:
        losses = losses * weights
    return losses.sum(1) / (positive_counts > 0).sum(1).clamp(min=1)
