import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fiadd.training.losses import (
    MIN_VARIANCE,
    MagnetBatch,
    compute_class_weights,
    compute_magnet_loss,
    reduce_magnet_losses,
)


def compute_reference_loss(latents, implied, cluster, classes, alpha, gamma, spread, pool_spread):
    """Compute the loss point by point. `implied` maps an index to its implied latent vector."""
    points = range(len(latents))
    members = {c: [i for i in points if cluster[i] == c] for c in set(cluster)}
    centers = {c: sum(latents[i] for i in rows) / len(rows) for c, rows in members.items()}
    pooled_variance = sum(((latents[i] - centers[cluster[i]]) ** 2).sum() for i in points) / (
        len(latents) - 1
    )

    def get_implied_center(index):
        return torch.stack([implied[j] for j in members[cluster[index]] if j in implied]).mean(0)

    losses = []
    for i in points:
        numerator = torch.exp(
            -((latents[i] - centers[cluster[i]]) ** 2).sum() / (2 * pooled_variance) - alpha
        )
        if i in implied:
            center, source = get_implied_center(i), implied if spread == "implied" else latents
            peers = [j for j in implied if pool_spread or cluster[j] == cluster[i]]
            variance = sum(((source[j] - get_implied_center(j)) ** 2).sum() for j in peers)
            variance = variance / len(peers)
            variance = variance.detach() if spread == "posts_detached" else variance
            variance = variance.clamp(min=MIN_VARIANCE)
            numerator = numerator + torch.exp(
                -((latents[i] - center) ** 2).sum() / (2 * variance) - alpha
            )
        impostors = [c for c in centers if classes[c] != classes[cluster[i]]]
        p = numerator / sum(
            torch.exp(-((latents[i] - centers[c]) ** 2).sum() / (2 * pooled_variance))
            for c in impostors
        )
        losses.append(min(max(1 - p.item(), 0), 1) ** gamma * (-p.log()).clamp(min=0))
    return torch.stack(losses)


def compute_loss(latents, implied, cluster, classes, implied_indices, *settings):
    """Arrange the points as the second of two runs, pad them, and return their losses."""
    draws = [cluster[:index].count(c) for index, c in enumerate(cluster)]
    positions = torch.tensor([[1] * len(cluster), cluster, draws])
    shape = 2, len(classes) + 1, max(draws) + 2  # The last subcluster is empty.
    padding = torch.randn(2, *shape, latents.shape[1], generator=torch.Generator().manual_seed(0))
    mask, implied_mask = torch.zeros(2, *shape, dtype=bool)
    mask[0, :-1], mask[*positions], implied_mask[*positions[:, implied_indices]] = True, True, True
    latents = padding[0].double().index_put((*positions,), latents)
    if implied is not None:
        implied = padding[1].double().index_put((*positions[:, implied_indices],), implied)
    classes = torch.tensor([*classes, 9])
    impostor_mask = (classes[:, None] != classes) & mask[:, None, :, 0]
    batch = MagnetBatch(mask, impostor_mask, implied_mask)
    losses = compute_magnet_loss(latents, implied, batch, *settings)
    assert not losses[~mask].any()
    return losses[*positions]


@pytest.mark.parametrize(
    ("gamma", "spread"),
    [(0, None), (2, None), (2, "implied"), (2, "posts"), (2, "posts_detached")],
    ids=["add", "add_foc", "fiadd", "fiadd-posts", "fiadd-posts-detached"],
)
@given(
    pool_spread=st.booleans(),
    seed=st.integers(0, 10**6),
    sizes=st.lists(st.integers(2, 5), min_size=3, max_size=3),
    classes=st.sampled_from([(0, 1, 2), (0, 1, 1), (1, 0, 0)]),
)
def test_loss_and_gradient_match_reference_loop(gamma, spread, pool_spread, seed, sizes, classes):
    rng = np.random.default_rng(seed)
    cluster = np.repeat([0, 1, 2], sizes).tolist()
    implied_indices = [
        i for i, c in enumerate(cluster) if spread and (i == 0 or (c and rng.random() < 0.7))
    ]
    latents = torch.tensor(rng.normal(size=(len(cluster), 4)), requires_grad=True)
    implied = torch.tensor(rng.normal(size=(len(implied_indices), 4)), requires_grad=True)
    arguments = cluster, classes, implied_indices, 1.0, gamma, spread, pool_spread

    actual = compute_loss(latents, implied if spread else None, *arguments)
    implied_by_index = dict(zip(implied_indices, implied, strict=True))
    expected = compute_reference_loss(
        latents, implied_by_index, cluster, classes, 1.0, gamma, spread, pool_spread
    )

    torch.testing.assert_close(actual, expected)
    inputs = [latents, implied] if spread else [latents]
    torch.testing.assert_close(*(torch.autograd.grad(x.mean(), inputs) for x in (actual, expected)))


@pytest.mark.parametrize("scale", [0.0, 1e4])
def test_loss_is_finite_for_collapsed_and_distant_clusters(scale):
    latents = (scale * torch.tensor([[0.0], [0.0], [1.0], [1.0]])).double().requires_grad_()
    implied = torch.ones(1, 1).double()
    loss = compute_loss(latents, implied, [0, 0, 1, 1], (0, 1), [3], 1, 2, "implied").sum()
    assert loss.isfinite()
    assert torch.autograd.grad(loss, latents)[0].isfinite().all()


def test_balanced_reduction_weights_nonempty_subclusters_equally():
    losses = torch.tensor([[[1.0, 2, 3], [10, 0, 0], [0, 0, 0]]])
    assert reduce_magnet_losses(losses, losses > 0, False).tolist() == [4]
    assert reduce_magnet_losses(losses, losses > 0, True).tolist() == pytest.approx([6])


@pytest.mark.parametrize(
    ("power", "expected"), [(None, [0.2, 0.8]), (0, [1, 1]), (0.5, [0.5, 1]), (1, [0.25, 1])]
)
def test_class_weights(power, expected):
    weights = compute_class_weights(torch.tensor([[80, 20, 0], [0, 7, 0]]), power)
    assert weights[0, :2].tolist() == pytest.approx(expected)
    assert weights[1, 1] == 1
