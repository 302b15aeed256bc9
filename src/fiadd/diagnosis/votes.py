"""The label that an annotator is expected to give, from the text and from the other ratings.

A row's label is excluded from its own votes, affinities and ridge regression. It affects its
prediction only through a few weights that all rows share.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, special

from fiadd.diagnosis.estimators import make_aggregation_matrix

PRIOR_VOTE_COUNTS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
"""The search grid for how many votes the text model is worth."""
MAX_PEER_COUNT = 20  # This bound keeps the number of pairs linear in the number of rows.
AFFINITY_SHRINKAGE = 10
RIDGE_PENALTY = 3.0
MIN_RIDGE_ROWS = 20
EM_ITERATION_COUNT = 8
INITIAL_NOISE_RATE = 0.1
NOISE_SHRINKAGE = 5


@dataclass(frozen=True, eq=False)
class VoteDataset:
    """Per-row arrays. An annotator or group ID of -1 means that it is unknown."""

    y_true: np.ndarray
    item_ids: np.ndarray
    annotator_ids: np.ndarray
    group_ids: np.ndarray
    fold_ids: np.ndarray
    text_ids: np.ndarray


@dataclass(frozen=True, eq=False)
class VotePrediction:
    """Arrays of shape (rows, classes).

    `other_votes` counts the other annotators' labels of the row's item. `consensus` combines them
    with the text model, and `probabilities` also accounts for who the annotator is.
    """

    other_votes: np.ndarray
    consensus: np.ndarray
    probabilities: np.ndarray


def predict_from_votes(
    rows: VoteDataset, text_probabilities: np.ndarray, embeddings: np.ndarray, seed: int
) -> VotePrediction:
    """Combine the out-of-fold `text_probabilities` of each row with the other ratings.

    A perspective is a departure from the consensus that other rows predict: the votes of the
    annotator's group or of annotators who usually side with them, or the way in which the group
    and the annotator label similar texts.
    """
    one_hot = np.eye(text_probabilities.shape[1])[rows.y_true]
    prior = np.maximum(text_probabilities, 1e-3 / one_hot.shape[1])
    # A row without an annotator counts as the only rating of an anonymous one.
    voter_ids = np.where(rows.annotator_ids < 0, -1 - np.arange(len(one_hot)), rows.annotator_ids)
    ballot_ids = combine_ids(rows.item_ids, voter_ids)
    ballots = one_hot / np.bincount(ballot_ids)[ballot_ids, None]  # One vote per annotator.
    other_votes = _sum_other_votes(ballots, rows.item_ids, ballot_ids)
    consensus = _smooth_votes(other_votes, prior, one_hot)

    features = [np.log(consensus)]
    if (rows.group_ids >= 0).any():
        cell_ids = combine_ids(rows.item_ids, rows.group_ids)
        group_votes = _sum_other_votes(ballots, cell_ids, combine_ids(cell_ids, voter_ids))
        group_votes[rows.group_ids < 0] = 0
        features.append(np.log(_smooth_votes(group_votes, consensus, one_hot)))
    if (rows.annotator_ids >= 0).any():
        ally_votes = _compute_ally_votes(rows, one_hot, seed)
        features.append(np.log(_smooth_votes(ally_votes, consensus, one_hot)))
    features += [
        _predict_residuals(rows, unit_ids, embeddings, one_hot - consensus)
        for unit_ids in (rows.group_ids, rows.annotator_ids)
        if (unit_ids >= 0).any()
    ]
    probabilities = _fit_robust_pool(np.array(features), one_hot, rows.annotator_ids + 1)
    return VotePrediction(other_votes, consensus, probabilities)


def combine_ids(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return consecutive IDs for the distinct pairs of `first` and `second`."""
    return pd.factorize(first * (np.ptp(second) + 1) + second - second.min())[0]


def _sum_within(values: np.ndarray, ids: np.ndarray) -> np.ndarray:
    return (make_aggregation_matrix(ids) @ values)[ids]


def _sum_other_votes(ballots: np.ndarray, ids: np.ndarray, ballot_ids: np.ndarray) -> np.ndarray:
    return (_sum_within(ballots, ids) - _sum_within(ballots, ballot_ids)).round(9).clip(min=0)


def _smooth_votes(votes: np.ndarray, prior: np.ndarray, one_hot: np.ndarray) -> np.ndarray:
    """Return the Dirichlet posterior mean, with the prior weight that best predicts the labels."""
    totals = votes.sum(axis=1, keepdims=True)
    candidates = ((votes + count * prior) / (totals + count) for count in PRIOR_VOTE_COUNTS)
    return max(candidates, key=lambda candidate: np.vdot(one_hot, np.log(candidate)))


def _compute_ally_votes(rows: VoteDataset, one_hot: np.ndarray, seed: int) -> np.ndarray:
    """Return the other annotators' votes, each weighted by the pair's affinity on other items.

    The affinity is how much more often two annotators agree than a random pair on the same items,
    from 0 (not more often) to 1 (always, on disputed items).
    """
    first, second = np.hstack(list(_sample_peers(rows.item_ids, seed)))
    annotators = rows.annotator_ids
    mask = (annotators[first] != annotators[second]) & (annotators[first] >= 0)
    mask &= annotators[second] >= 0
    first, second = first[mask], second[mask]
    if not len(first):
        return np.zeros_like(one_hot)
    item_ids = rows.item_ids[first]
    matches = 1.0 * (rows.y_true[first] == rows.y_true[second])
    item_agreement = _sum_within(matches, item_ids) / np.bincount(item_ids)[item_ids]
    terms = np.column_stack([matches - item_agreement, 1 - item_agreement])
    pair_ids = combine_ids(annotators[first], annotators[second])
    on_other_items = _sum_within(terms, pair_ids) - _sum_within(
        terms, combine_ids(pair_ids, item_ids)
    )
    affinities = on_other_items[:, 0].clip(min=0) / (on_other_items[:, 1] + AFFINITY_SHRINKAGE)
    votes = np.zeros_like(one_hot)
    np.add.at(votes, (first, rows.y_true[second]), affinities)
    return votes


def _sample_peers(item_ids: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Yield pairs of row indices that match each row with up to `MAX_PEER_COUNT` of its item."""
    order = np.lexsort([np.random.default_rng(seed).random(len(item_ids)), item_ids])
    sorted_ids = item_ids[order]
    starts, sizes = np.searchsorted(sorted_ids, sorted_ids), np.bincount(item_ids)[sorted_ids]
    for offset in range(1, MAX_PEER_COUNT + 1):
        peers = starts + (np.arange(len(order)) - starts + offset) % sizes
        yield np.stack([order, order[peers]])[:, offset < sizes]


def _predict_residuals(
    rows: VoteDataset, unit_ids: np.ndarray, embeddings: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """Return out-of-fold predictions of `residuals` by one ridge regression per unit.

    They are scaled by how well they predict the unit's other rows, which suppresses a fit to noise.
    """
    predictions = np.zeros_like(residuals)
    for unit_id, indices in pd.Series(unit_ids).groupby(unit_ids).indices.items():
        if unit_id < 0 or len(indices) < MIN_RIDGE_ROWS:
            continue
        x = np.column_stack([embeddings[rows.text_ids[indices]], np.ones(len(indices))])
        if len(x) < x.shape[1]:  # The predictions depend only on the inner products of the rows.
            x = np.linalg.qr(x.T, mode="r").T
        y, fold_ids = residuals[indices], rows.fold_ids[indices]
        gram, moments = x.T @ x + RIDGE_PENALTY * np.eye(x.shape[1]), x.T @ y
        for fold in np.unique(fold_ids):
            x_test, y_test = x[fold_ids == fold], y[fold_ids == fold]
            coefficients = np.linalg.solve(gram - x_test.T @ x_test, moments - x_test.T @ y_test)
            predictions[indices[fold_ids == fold]] = x_test @ coefficients
        products = (predictions[indices] * y).sum(axis=1)
        slopes = (products.sum() - products) / ((predictions[indices] ** 2).sum() or 1)
        predictions[indices] *= slopes.clip(0, 1)[:, None]
    return predictions


def _fit_robust_pool(
    features: np.ndarray, one_hot: np.ndarray, annotator_ids: np.ndarray
) -> np.ndarray:
    """Fit the pool by EM, assuming that each annotator gives a random label at their own rate.

    The result excludes that noise. Otherwise one careless annotator would flatten all predictions.
    """
    noise_rates, row_weights = np.full(len(one_hot), INITIAL_NOISE_RATE), np.ones(len(one_hot))
    row_counts = np.bincount(annotator_ids)
    for _ in range(EM_ITERATION_COUNT):
        probabilities = _fit_log_linear_pool(features, one_hot, row_weights)
        deliberate = (1 - noise_rates) * (probabilities * one_hot).sum(axis=1)
        row_weights = deliberate / (deliberate + noise_rates / one_hot.shape[1])
        noise_counts = np.bincount(annotator_ids, 1 - row_weights)
        noise_counts += NOISE_SHRINKAGE * (1 - row_weights.mean())
        noise_rates = (noise_counts / (row_counts + NOISE_SHRINKAGE))[annotator_ids]
    return probabilities


def _fit_log_linear_pool(
    features: np.ndarray, one_hot: np.ndarray, row_weights: np.ndarray
) -> np.ndarray:
    """Return softmax(sum of weighted `features`), with maximum-likelihood weights.

    The first feature alone is the default, toward which the weights are shrunk. The other weights
    are nonnegative, so that evidence for a label never counts against it.
    """
    default_weights = np.eye(len(features))[0]

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = special.log_softmax(np.tensordot(weights, features, 1), axis=1)
        offsets = weights - default_weights
        errors = row_weights[:, None] * (np.exp(log_probabilities) - one_hot)
        likelihood = row_weights @ (one_hot * log_probabilities).sum(axis=1)
        return offsets @ offsets / 2 - likelihood, np.tensordot(features, errors, 2) + offsets

    bounds = [(None, None)] + [(0, None)] * (len(features) - 1)
    weights = optimize.minimize(compute_loss, default_weights, jac=True, bounds=bounds).x
    return special.softmax(np.tensordot(weights, features, 1), axis=1)
