import numpy as np
import pytest

from fiadd.config import WorkflowConfig
from fiadd.evaluation.hypotheses import decide_claims
from fiadd.evaluation.scores import compute_f1_scores
from fiadd.reporting.fiadd_study.controls import build_class_weight_table, iterate_control_claims
from fiadd.reporting.fiadd_study.results import StudyResults
from fiadd.reporting.fiadd_study.score_tables import build_variant_table

GRID = {"datasets": ["impgab"], "encoders": ["bert"], "tasks": ["three_way"]}
GRID["objectives"] = ["ace", "fiadd"]
VARIANTS = {
    "weak": {"training": {"class_weight_power": "0.25"}},  # YAML scalars are read as text.
    "strong": {"training": {"class_weight_power": 1}},
    "replication": {},
}


def make_results(grids, get_scores, **settings):
    """`get_scores` returns a run's test and validation macro-F1 in points."""
    study = {"grids": [GRID | grid for grid in grids], **settings}
    config = WorkflowConfig.validate_config({"studies": {"paper": study}, "variants": VARIANTS})
    results = StudyResults(config, config.studies["paper"])
    texts, y_true = [f"post {index}" for index in range(300)], np.arange(300) % 3
    for spec in results.specs:
        test_score, validation_score = get_scores(spec)
        y_pred = (y_true + (np.arange(300) >= 3 * test_score)) % 3
        record = compute_f1_scores(texts, y_true, y_pred, ["none", "explicit", "implicit"])
        results.records[spec.name] = record | {"choices": {"best": validation_score}}
    return results


def get_estimates(results):
    return {claim.group: claim.estimate.value for claim in iterate_control_claims(results)}


def test_class_weights_are_selected_by_each_seeds_validation_score():
    def get_scores(spec):
        test_score = {"main": 50, "weak": 53, "strong": 80}[spec.variant]
        is_preferred = (spec.variant == "strong") == (spec.seed == 7)
        return test_score + 2 * (spec.objective == "fiadd"), is_preferred

    results = make_results([{"variants": ["main", "weak", "strong"]}], get_scores)
    expected = {"Class weights": (3 + 3 + 30) / 3, "Beyond class weights": 2}
    assert get_estimates(results) == pytest.approx(expected, abs=0.01)
    assert build_class_weight_table(results).rows[1][2] == "0.25 (2), 1 (1)"


def test_second_set_of_seeds_is_compared_with_its_own_ace():
    def get_scores(spec):
        return 50 + (spec.objective == "fiadd") * (5 if spec.variant == "main" else -3), 0

    results = make_results([{}, {"variants": ["replication"], "seeds": [2, 3]}], get_scores)
    assert get_estimates(results) == pytest.approx({"Second set of seeds": -3}, abs=0.01)
    ace, fiadd = (row[-2:] for row in build_variant_table(results).rows)
    assert (ace, fiadd[0][:4], fiadd[1]) == (["", ""], "-3.0", "")


@pytest.mark.parametrize(
    ("auroc", "verdict"), [(0.505, "supported"), (0.6, "contradicted"), (None, "not run")]
)
def test_typography_claim_follows_the_probe(auroc, verdict):
    results = make_results([], None, typography_probes=["impgab"])
    if auroc:
        results.records["probe-impgab"] = {"auroc": auroc, "std_error": 0.003}
    assert decide_claims(list(iterate_control_claims(results)))[0].verdict == verdict
