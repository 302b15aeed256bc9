"""Chance-corrected agreement: Krippendorff's alpha and Cohen's kappa."""

import numpy as np
import pandas as pd
from scipy import sparse

from fiadd.diagnosis.agreement.ratings import Level, Ratings
from fiadd.evaluation.intervals import Estimate

MIN_INTERVAL_ITEMS = 10
MIN_SHARED_ITEMS = 5
MAX_KAPPA_ANNOTATORS = 500


def estimate_alpha(ratings: Ratings, level: Level) -> tuple[float, float, float]:
    """Return Krippendorff's alpha and its 95% interval over items. Undefined values are NaN.

    With n ratings, alpha = 1 - (n - 1) * observed / expected. `observed` sums the distances of the
    pairs within each item of m ratings, divided by m - 1, and `expected` those of all pairs. The
    interval is the jackknife's, on Fisher's z scale. Each leave-one-out value follows from
    per-item sums, so the time is linear in the number of ratings.
    """
    votes = ratings.votes[ratings.item_sizes > 1]
    sizes, class_counts = votes.sum(axis=1), votes.sum(axis=0)
    if np.count_nonzero(class_counts) < 2:
        return np.nan, np.nan, np.nan
    rating_count = sizes.sum()
    if level == "nominal":
        within_item = sizes**2 - votes.power(2).sum(axis=1)
        to_all_ratings = (rating_count - class_counts).astype(float)
    else:
        # The ordinal distance is the interval distance of the midranks.
        scores = ratings.values if level == "interval" else class_counts.cumsum() - class_counts / 2
        scores = scores - class_counts @ scores / rating_count
        score_sums = votes @ scores
        within_item = 2 * (sizes * (votes @ scores**2) - score_sums**2)
        within_item[np.diff(votes.indptr) == 1] = 0  # Exact for unanimous items.
        to_all_ratings = rating_count * scores**2 + class_counts @ scores**2
    item_disagreements = within_item / (sizes - 1)
    observed, expected = item_disagreements.sum(), class_counts @ to_all_ratings
    alpha = float(1 - (rating_count - 1) * observed / expected)

    remaining_expected = expected - 2 * (votes @ to_all_ratings) + within_item
    if len(sizes) < MIN_INTERVAL_ITEMS or remaining_expected.min() <= 1e-9 * expected:
        return alpha, np.nan, np.nan
    remaining_observed = observed - item_disagreements
    jackknife = 1 - (rating_count - sizes - 1) * remaining_observed / remaining_expected
    if level == "ordinal":  # Removing an item also shifts the midranks; this is first order.
        weights = 4 / (sizes - 1)
        observed_gradient = scores * (weights * sizes @ votes) - weights * score_sums @ votes
        expected_gradient = 4 * rating_count * class_counts * scores
        gradient = (observed / expected * expected_gradient - observed_gradient) / expected
        jackknife -= (rating_count - 1) * (votes @ (gradient[::-1].cumsum()[::-1] - gradient / 2))
    std_error = np.sqrt((len(sizes) - 1) * jackknife.var())
    if std_error < 1e-12:
        return alpha, np.nan, np.nan
    z_estimate = Estimate(np.arctanh(alpha), std_error / (1 - alpha**2), df=len(sizes) - 1)
    lower, upper = np.tanh(z_estimate.get_interval())
    return alpha, float(lower), float(upper)


def compute_kappa_matrix(ratings: Ratings) -> pd.DataFrame:
    """Return unweighted Cohen's kappa for each pair of annotators, on the items that both rated.

    The matrix has the `MAX_KAPPA_ANNOTATORS` annotators with the most ratings, in descending
    order. A pair with fewer than `MIN_SHARED_ITEMS` items, or with only one label, is NaN.
    """
    selected = np.argsort(-np.bincount(ratings.annotator_ids), kind="stable")[:MAX_KAPPA_ANNOTATORS]
    columns = pd.Index(selected).get_indexer(ratings.annotator_ids)

    def make_incidence(mask: np.ndarray) -> sparse.csr_array:
        entries = np.ones(mask.sum()), (ratings.item_ids[mask], columns[mask])
        return sparse.csr_array(entries, shape=(len(ratings.items), len(selected)))

    rated = make_incidence(columns >= 0)
    shared_counts = (rated.T.tocsr() @ rated).toarray()
    match_counts, chance_products = np.zeros((2, *shared_counts.shape))
    for label_id in range(len(ratings.classes)):
        labeled = make_incidence((columns >= 0) & (ratings.label_ids == label_id))
        transposed = labeled.T.tocsr()
        match_counts += (transposed @ labeled).toarray()
        marginals = (transposed @ rated).toarray()
        chance_products += marginals * marginals.T
    denominators = shared_counts**2 - chance_products
    denominators[(shared_counts < MIN_SHARED_ITEMS) | (denominators == 0)] = np.nan
    names = ratings.annotators[selected]
    kappa = (shared_counts * match_counts - chance_products) / denominators
    return pd.DataFrame(kappa, names, names.rename(None))
