"""One label per item from several ratings: the majority vote and the Dawid-Skene model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, special

from fiadd.diagnosis.agreement.ratings import Ratings

MAX_ITERATIONS = 100
TOLERANCE = 1e-6
"""EM stops when the log-likelihood per rating improves by less than this."""
_MIN_COUNT = 1e-10  # Keeps the logarithms finite.


@dataclass(frozen=True, eq=False)
class DawidSkeneFit:
    """`posteriors[i, k]` is the probability that item i has the class k."""

    posteriors: np.ndarray
    iteration_count: int
    has_converged: bool


def fit_dawid_skene(
    ratings: Ratings, max_iterations: int = MAX_ITERATIONS, tolerance: float = TOLERANCE
) -> DawidSkeneFit:
    """Fit one confusion matrix per annotator by EM, starting from the vote fractions.

    A response is a pair of an annotator and a label. Only the responses that occur have a row of
    parameters, and each step is one sparse matrix product.
    """
    class_count, rating_count = len(ratings.classes), len(ratings.rows)
    response_ids, responses = pd.factorize(ratings.annotator_ids * class_count + ratings.label_ids)
    annotator_of_response = responses // class_count
    incidence = sparse.csr_array((np.ones(rating_count), (ratings.item_ids, response_ids)))
    sum_by_annotator = sparse.csr_array(
        (np.ones(len(responses)), (annotator_of_response, np.arange(len(responses))))
    )
    # Classes are on the first axis, because NumPy reduces a short last axis slowly.
    posteriors = ratings.votes.T.toarray() / ratings.item_sizes
    previous_likelihood, iteration_count, has_converged = -np.inf, 0, False
    while iteration_count < max_iterations and not has_converged:
        counts = np.maximum(incidence.T @ posteriors.T, _MIN_COUNT)
        confusion = counts / (sum_by_annotator @ counts)[annotator_of_response]
        priors = np.maximum(posteriors.mean(axis=1, keepdims=True), _MIN_COUNT)

        log_joint = np.add((incidence @ np.log(confusion)).T, np.log(priors), order="C")
        maxima = log_joint.max(axis=0)
        log_joint -= maxima
        posteriors = np.exp(log_joint, out=log_joint)
        totals = posteriors.sum(axis=0)
        posteriors /= totals

        likelihood = (maxima + np.log(totals)).sum() / rating_count
        has_converged = bool(likelihood - previous_likelihood < tolerance)
        previous_likelihood, iteration_count = likelihood, iteration_count + 1
    return DawidSkeneFit(posteriors.T, iteration_count, has_converged)


def summarize_votes(ratings: Ratings, posteriors: np.ndarray) -> pd.DataFrame:
    """Return each item's votes, their entropy in bits, and its aggregated labels.

    A label is missing if several classes are tied for the maximum.
    """
    votes = ratings.votes.toarray()
    majority = _select_unique_maximum(votes, ratings.classes)
    columns = {
        **{f"votes_{name}": votes[:, index] for index, name in enumerate(ratings.classes)},
        "entropy": special.entr(votes / ratings.item_sizes[:, None]).sum(axis=1) / np.log(2),
        "majority": majority,
        "is_tied": majority.isna(),
        "dawid_skene": _select_unique_maximum(posteriors, ratings.classes),
        "dawid_skene_probability": posteriors.max(axis=1),
    }
    return pd.DataFrame(columns, ratings.items)


def _select_unique_maximum(scores: np.ndarray, classes: list[str]) -> pd.Categorical:
    is_tied = (scores >= scores.max(axis=1, keepdims=True) - 1e-9).sum(axis=1) > 1
    return pd.Categorical.from_codes(np.where(is_tied, -1, scores.argmax(axis=1)), classes)
