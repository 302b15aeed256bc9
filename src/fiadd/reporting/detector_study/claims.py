"""The differences between the ready detector and its peer, with their verdicts."""

import numpy as np

from fiadd.evaluation.hypotheses import Claim
from fiadd.evaluation.intervals import Estimate
from fiadd.evaluation.metrics import unpack_fractions
from fiadd.experiments.stages.ready_detector.packaging import METRICS
from fiadd.reporting.claims import tabulate_claims
from fiadd.reporting.detector_study.results import DetectorResults, Record
from fiadd.reporting.tables import Table

_NOTE = (
    "Differences are in points (hundredths). The intervals resample the test posts, and "
    "HateCheck's templates. They omit training noise, because the detector is one run."
)


def _get_samples(scores: Record, metric: str) -> np.ndarray:
    """Return the score followed by its bootstrap replicates, in points."""
    if metric == "auroc":
        replicates = unpack_fractions(scores["auroc_replicates"], 1)
    else:
        replicates = unpack_fractions(scores["replicates"], len(scores["class_f1"]))
    return 100 * np.append(scores[metric], replicates.mean(1))


def estimate_differences(results: DetectorResults, metric: str) -> dict[str, Estimate]:
    """Return the detector's score minus the peer's, by the test's title. Their mean is last."""
    samples = {}
    for test in results.config.tests:
        detector, _, peer = results.get_test_scores(test, metric)
        samples[results.get_title(test)] = _get_samples(detector, metric) - _get_samples(
            peer, metric
        )
    samples["Mean of the tests"] = np.mean(list(samples.values()), 0)
    return {name: Estimate(float(x[0]), float(x[1:].std(ddof=1))) for name, x in samples.items()}


def build_claims_table(results: DetectorResults) -> Table:
    claims = [
        Claim(title, f"{test}: the detector beats the peer", "", estimate, digits=1, source="ours")
        for metric, title in METRICS.items()
        for test, estimate in estimate_differences(results, metric).items()
    ]
    return tabulate_claims(claims, _NOTE)
