from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from fiadd.errors import FiaddError
from fiadd.evaluation import compare_classifiers, compare_tables

TRIAL_COUNT = 1000


def add_errors(rng, y_true, error_rate, class_count=3):
    is_error = rng.random(len(y_true)) < error_rate
    return np.where(is_error, rng.integers(class_count, size=len(y_true)), y_true)


def draw_detections(rng, y_true, prevalence, precision, recall):
    """Return binary predictions with this precision and recall in the population."""
    false_positive_rate = prevalence * recall * (1 / precision - 1) / (1 - prevalence)
    return (rng.random(len(y_true)) < np.where(y_true, recall, false_positive_rate)).astype(int)


def compute_population_f1(prevalence, precision, recall):
    """Return macro-F1 and the positive class's F1 for `draw_detections`."""
    errors = prevalence * (1 - recall + recall * (1 / precision - 1))
    correct = np.array([1 - errors - prevalence * recall, prevalence * recall])
    class_f1 = 2 * correct / (2 * correct + errors)
    return np.array([class_f1.mean(), class_f1[1]])


def simulate_comparisons(prevalence, unit_count, model_a, model_b, max_duplicates=1):
    """Return the coverage and the rejection rate at 0.05, for macro-F1 and the positive class."""
    rng, outcomes = np.random.default_rng(0), []
    expected = np.subtract(*(compute_population_f1(prevalence, *m) for m in (model_a, model_b)))
    for seed in range(TRIAL_COUNT):
        y_true = (rng.random(unit_count) < prevalence).astype(int)
        columns = [
            y_true,
            *(draw_detections(rng, y_true, prevalence, *m) for m in (model_a, model_b)),
        ]
        rows = np.arange(unit_count).repeat(rng.choice([1, max_duplicates], unit_count))
        result = compare_classifiers(
            *(column[rows] for column in columns),
            texts=rows if max_duplicates > 1 else None,
            seed=seed,
            resample_count=199,
        )
        outcomes.append(
            [
                (scores["interval"][0] <= value <= scores["interval"][1], scores["p_value"] <= 0.05)
                for scores, value in zip(
                    [result["macro_f1"], result["classes"]["1"]], expected, strict=True
                )
            ]
        )
    return np.mean(outcomes, 0).T


def test_intervals_cover_a_difference_in_a_rare_class():
    coverage, rejection_rates = simulate_comparisons(0.03, 600, (0.7, 0.7), (0.4, 0.5))
    assert ((coverage >= 0.93) & (coverage <= 0.97)).all(), coverage
    assert (rejection_rates > 0.4).all()


def test_level_holds_for_equal_f1_at_different_precision_in_a_rare_class():
    coverage, rejection_rates = simulate_comparisons(0.04, 500, (0.9, 0.4), (0.4, 0.9))
    assert ((coverage >= 0.93) & (coverage <= 0.97)).all(), coverage
    assert 0.03 <= rejection_rates[1] <= 0.07


def test_coverage_and_level_hold_with_duplicates():
    coverage, rejection_rates = simulate_comparisons(0.3, 150, (0.7, 0.7), (0.7, 0.7), 4)
    assert ((coverage >= 0.93) & (coverage <= 0.97)).all(), coverage
    assert ((rejection_rates >= 0.03) & (rejection_rates <= 0.07)).all(), rejection_rates


def test_scores_equal_scikit_learn_and_ignore_the_row_order():
    rng = np.random.default_rng(0)
    y_true = rng.integers(3, size=300)
    a, b = add_errors(rng, y_true, 0.2), add_errors(rng, y_true, 0.4)
    result = compare_classifiers(y_true, a, b)
    assert result["macro_f1"]["a"] == pytest.approx(f1_score(y_true, a, average="macro"))
    expected = f1_score(y_true, a, average=None) - f1_score(y_true, b, average=None)
    assert [each["difference"] for each in result["classes"].values()] == pytest.approx(expected)
    assert result["disagreements"] == (a != b).sum()
    assert compare_classifiers(y_true[::-1], a[::-1], b[::-1]) == result


def test_p_value_equals_an_enumeration_of_all_swaps():
    y_true = np.array([0, 0, 0, 0, 1, 1, 1, 2, 2, 2])
    pairs = np.array([[0, 0, 0, 1, 1, 1, 1, 2, 2, 0], [1, 2, 0, 0, 0, 2, 1, 1, 0, 0]])

    def compute_statistic(a, b):
        def compute_difference(weights):
            counts = [np.bincount(3 * y_true + y, weights, 9).reshape(3, 3) for y in (a, b)]
            return np.subtract(*(np.mean(2 * c.diagonal() / (c.sum(0) + c.sum(1))) for c in counts))

        difference = compute_difference(np.ones(10))
        influence = [(compute_difference(1 + 1e-6 * row) - difference) / 1e-6 for row in np.eye(10)]
        return abs(difference) / np.linalg.norm(influence)

    swaps = [
        np.where(mask, pairs[::-1], pairs) for mask in product(*({0, a != b} for a, b in pairs.T))
    ]
    expected = np.mean([compute_statistic(*s) >= compute_statistic(*pairs) - 1e-4 for s in swaps])
    assert compare_classifiers(y_true, *pairs)["macro_f1"]["p_value"] == pytest.approx(
        expected, abs=0.012
    )


def test_equal_predictions_have_a_p_value_of_one():
    scores = compare_classifiers(list("aabb") * 20, *[list("abbb") * 20] * 2)["macro_f1"]
    assert (scores["difference"], scores["p_value"]) == (0, 1)
    assert scores["interval"][0] < 0 < scores["interval"][1]


def test_interval_contains_the_estimate_with_many_small_classes():
    rng, y_true = np.random.default_rng(0), np.arange(1000) % 200
    a, b = (add_errors(rng, y_true, rate, 200) for rate in (0.1, 0.8))
    scores = compare_classifiers(y_true, a, b, resample_count=199)["macro_f1"]
    assert scores["interval"][0] < scores["difference"] < scores["interval"][1]


@pytest.fixture
def tables():
    rng = np.random.default_rng(0)
    y_true, names = np.arange(60) % 3, np.array(["none", "explicit", "implicit"])
    posts = pd.DataFrame({"id": range(60), "text": [f"post {n // 2}" for n in range(60)]})
    posts["label"] = names[y_true]
    return [posts.assign(prediction=names[add_errors(rng, y_true, rate)]) for rate in (0.2, 0.5)]


def test_join_on_id_needs_only_the_id_and_the_prediction(tables):
    a, b = tables
    expected = compare_tables(a, b, label="label")
    shuffled = pd.DataFrame({"ID": b.id * 1.0, "output": b.prediction.str.upper()})[::-1]
    columns = {"prediction": ("prediction", "output"), "id_column": "id"}
    assert compare_tables(a, shuffled, label="label", **columns) == expected
    assert (expected["rows"], expected["units"]) == (60, 30)


def test_groups_and_empty_texts_define_the_units(tables):
    a, b = (table.assign(text="", thread=table.id // 6) for table in tables)
    assert compare_tables(a, b, label="label")["units"] == 60
    assert compare_tables(a, b, label="label", group="thread")["units"] == 10


@pytest.mark.parametrize(
    ("edit", "id_column", "message"),
    [
        (lambda b: b.iloc[np.roll(range(60), 3)], None, "same texts in another order"),
        (lambda b: b[::-1].drop(columns="text"), None, "same labels in another order"),
        (lambda b: b.assign(text="other"), None, "different texts"),
        (lambda b: b[1:], None, "A has 60 rows and B has 59"),
        (lambda b: b[1:], "id", r"1 only in A \('0'\)"),
        (lambda b: b.assign(id=b.id // 2), "id", "repeats an id in rows 1, 3"),
        (lambda b: b.assign(label="none"), "id", "must have the same label"),
        (lambda b: b.assign(prediction=0), None, "No prediction of B is a label"),
        (lambda b: b.drop(columns="prediction"), None, "B has no column 'prediction'"),
    ],
)
def test_tables_that_cannot_be_paired_are_rejected(tables, edit, id_column, message):
    with pytest.raises(FiaddError, match=message):
        compare_tables(tables[0], edit(tables[1]), label="label", id_column=id_column)


def test_unverifiable_order_is_a_warning(tables, caplog):
    compare_tables(tables[0], tables[1].assign(text="'" + tables[1].text), label="label")
    assert not caplog.text
    compare_tables(tables[0], tables[1][["prediction"]], label="label")
    assert "no shared column confirms it" in caplog.text


def test_missing_prediction_is_an_error_unless_both_lack_it(tables, caplog):
    a, b = (table.assign(prediction=table.label) for table in tables)
    a.loc[:2, "prediction"] = None
    b.loc[:5, "prediction"] = ""
    result = compare_tables(a, b, label="label")
    assert (result["rows"], result["macro_f1"]["a"]) == (57, 1)
    assert result["macro_f1"]["b"] == pytest.approx(36 / 37)
    assert "dropped: 3" in caplog.text
    with pytest.raises(FiaddError, match="missing labels, in row 7"):
        compare_tables(
            a.assign(label=a.label.mask(a.id == 7)), b.drop(columns="label"), label="label"
        )
