"""Alpha, kappa and Dawid-Skene equal independent implementations on ConvAbuse and POPQUORN."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from fiadd.diagnosis import measure_agreement

CONVABUSE_ITEM = ["conv_id", "prev_agent", "prev_user", "agent", "user"]
CONVABUSE_SCALE = [1, 0, -1, -2, -3]


@pytest.fixture(scope="module", params=["convabuse", "popquorn"])
def dataset(request, mirror):
    """Return a function that measures the agreement, and the ratings in crowd-kit's layout."""
    if request.param == "convabuse":
        table = pd.read_csv(mirror / "convabuse/ConvAbuseEMNLPfull.csv", keep_default_na=False)
        table["label"] = table[[f"is_abuse.{value}" for value in CONVABUSE_SCALE]] @ CONVABUSE_SCALE
        item, annotator = CONVABUSE_ITEM, "annotator_id"
    else:
        table = pd.read_csv(mirror / "popquorn/raw_data.csv")
        table["label"] = table["offensiveness"]
        item, annotator = ["instance_id"], "user_id"
    columns = {"task": table.groupby(item, sort=False).ngroup(), "worker": table[annotator]}
    ratings = table[["label"]].assign(**columns).drop_duplicates(["task", "worker"])

    def measure(level="nominal"):
        return measure_agreement(table, item=item, annotator=annotator, label="label", level=level)

    return measure, ratings


@pytest.mark.parametrize("level", ["nominal", "ordinal", "interval"])
def test_alpha_equals_krippendorff(dataset, level):
    krippendorff = pytest.importorskip("krippendorff")
    measure, ratings = dataset
    matrix = ratings.pivot(index="worker", columns="task", values="label").to_numpy()
    expected = krippendorff.alpha(matrix, level_of_measurement=level)
    assert measure(level).alpha == pytest.approx(expected, abs=1e-10)


@pytest.mark.filterwarnings("ignore:::sklearn")
def test_kappa_equals_scikit_learn(dataset):
    measure, ratings = dataset
    kappa, matrix = measure().kappa, ratings.pivot(index="task", columns="worker", values="label")
    labels, kappa = matrix.to_numpy().T, kappa.loc[matrix.columns, matrix.columns].to_numpy()
    expected = np.full_like(kappa, np.nan)
    for first, second in combinations(range(len(labels)), 2):
        is_shared = ~np.isnan(labels[first] + labels[second])
        if is_shared.sum() >= 5:
            expected[first, second] = cohen_kappa_score(*labels[[first, second]][:, is_shared])
    pairs = np.triu_indices(len(labels), 1)
    assert np.isfinite(expected).sum() >= 28
    np.testing.assert_allclose(kappa[pairs], expected[pairs], atol=1e-10)


@pytest.mark.filterwarnings("ignore:::crowdkit")
def test_dawid_skene_equals_crowd_kit(dataset):
    """crowd-kit's own stopping rule ends EM early, so it runs for the same number of iterations."""
    aggregation = pytest.importorskip("crowdkit.aggregation")
    measure, ratings = dataset
    result = measure()
    peer = aggregation.DawidSkene(result.dawid_skene.iteration_count, tol=-np.inf).fit(ratings)
    expected = peer.probas_.sort_index().sort_index(axis=1)
    np.testing.assert_allclose(result.dawid_skene.posteriors, expected, atol=1e-8)
    assert result.items["dawid_skene"].astype(float).tolist() == peer.labels_.sort_index().tolist()
