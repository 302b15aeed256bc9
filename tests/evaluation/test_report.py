import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import (
    average_precision_score,
    f1_score,
    log_loss,
    precision_recall_curve,
    precision_score,
)

from fiadd.errors import FiaddError
from fiadd.evaluation import (
    apply_threshold,
    evaluate_probabilities,
    plot_calibration,
    plot_precision_recall,
    select_threshold,
)
from fiadd.evaluation.thresholds import find_negative_class

CLASSES = ["explicit", "implicit", "none"]


def draw_calibrated(seed, row_count):
    """Return labels, and probabilities with ties from which the labels were drawn."""
    rng = np.random.default_rng(seed)
    probabilities = rng.multinomial(64, rng.dirichlet([0.4, 0.4, 1.2], row_count)) / 64
    return np.array(CLASSES)[rng.multinomial(1, probabilities).argmax(1)], probabilities


def test_average_precision_equals_scikit_learn():
    y_true, probabilities = draw_calibrated(0, 500)
    report = evaluate_probabilities(y_true, probabilities, CLASSES)
    expected = average_precision_score(y_true[:, None] == CLASSES, probabilities, average=None)
    assert [each["average_precision"] for each in report["classes"].values()] == pytest.approx(
        expected
    )
    assert report["macro_average_precision"] == pytest.approx(expected.mean())
    assert report["detection"]["average_precision"] == pytest.approx(
        average_precision_score(y_true != "none", 1 - probabilities[:, 2])
    )
    table = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in CLASSES])
    assert evaluate_probabilities(pd.Series(y_true), table.assign(label=y_true)) == report


def test_groups_are_scored_separately_with_wilson_intervals():
    y_true, probabilities = draw_calibrated(0, 300)
    by = pd.Series(["Women", "women ", "Women", "men", None] * 60)
    report = evaluate_probabilities(y_true, probabilities, CLASSES, by=by)
    sizes = {name: group["rows"] for name, group in report["groups"].items()}
    assert sorted(sizes.values()) == [60, 60, 180]
    y_true, y_pred = y_true[3::5], np.array(CLASSES)[probabilities[3::5].argmax(1)]
    group, is_false_positive = report["groups"]["men"], y_pred[y_true == "none"] != "none"
    assert group["macro_f1"] == pytest.approx(f1_score(y_true, y_pred, average="macro"))
    test = binomtest(is_false_positive.sum(), len(is_false_positive))
    assert group["detection"]["false_positive_rate"] == pytest.approx(test.statistic)
    expected = list(test.proportion_ci(method="wilson"))
    assert group["detection"]["false_positive_rate_interval"] == pytest.approx(expected)


def test_undefined_rates_are_null():
    y_true, probabilities = draw_calibrated(0, 100)
    report = evaluate_probabilities(y_true, probabilities, CLASSES, by=y_true)
    assert report["groups"]["explicit"]["detection"]["false_positive_rate"] is None
    assert report["groups"]["none"]["detection"]["average_precision"] is None
    json.dumps(report, allow_nan=False)


def test_duplicates_do_not_narrow_intervals():
    y_true, probabilities = draw_calibrated(0, 100)
    texts, rows = np.arange(100).astype(str), np.arange(500) % 100
    expected, actual = (
        evaluate_probabilities(y_true[each], probabilities[each], CLASSES, texts=texts[each])
        for each in (rows[:100], rows)
    )
    assert actual["macro_f1_interval"] == pytest.approx(expected["macro_f1_interval"])
    assert actual["detection"]["recall_interval"] == expected["detection"]["recall_interval"]


def test_ratings_are_scored_against_the_majority_and_the_votes():
    items, labels = list("abacbcabdd"), list("1010110001")
    positive = np.array([{"a": 0.8, "b": 0.6, "c": 0.3, "d": 0.1}[item] for item in items])
    probabilities = np.c_[1 - positive, positive]
    report = evaluate_probabilities(
        labels, probabilities, [0, 1], items=items, by=list("xxxxxyyyyy")
    )
    weights = [1 / items.count(item) for item in items]
    votes = report["votes"]
    assert votes["cross_entropy"] == pytest.approx(
        log_loss(labels, positive, sample_weight=weights)
    )
    assert votes["entropy"] == pytest.approx((np.log(3) - np.log(2) * 2 / 3 + np.log(2)) / 2)
    assert (votes["items"], votes["ratings"], votes["ties"], report["rows"]) == (4, 10, 2, 4)
    assert report["confusion"]["counts"] == [[2, 1], [0, 1]]
    assert report["groups"]["y"]["confusion"]["counts"] == [[1, 2], [1, 0]]
    with pytest.raises(FiaddError, match="these items have different texts: 'd'"):
        evaluate_probabilities(labels, probabilities, [0, 1], items=items, texts=list("abacbcabde"))


def test_threshold_applies_to_the_sum_of_the_other_classes():
    probabilities = [[0.25, 0.3, 0.45], [0.5, 0, 0.5], [0.3, 0.1, 0.6], [0.5, 0.4, 0.1]]
    expected = ["implicit", "explicit", "none", "explicit"]
    assert apply_threshold(probabilities, CLASSES, threshold=0.5).tolist() == expected
    actual = apply_threshold(probabilities, CLASSES, threshold=0.6, y_pred=["implicit"] * 4)
    assert actual.tolist() == ["none", "none", "none", "implicit"]


@pytest.mark.parametrize("target", [0.3, 0.7, 0.9])
def test_selected_threshold_has_the_highest_recall_at_the_target(target):
    y_true, probabilities = draw_calibrated(1, 800)
    selection = select_threshold(y_true, probabilities, CLASSES, target_precision=target)
    precision, recall, _ = precision_recall_curve(y_true != "none", 1 - probabilities[:, 2])
    assert selection["in_sample"]["recall"] == pytest.approx(recall[precision >= target].max())
    y_pred = apply_threshold(probabilities, CLASSES, threshold=selection["threshold"])
    actual = precision_score(y_true != "none", y_pred != "none")
    assert selection["in_sample"]["precision"] == pytest.approx(actual)
    assert actual >= target
    assert len(str(selection["threshold"])) <= 5
    assert selection["conservative"]["in_sample"]["precision_interval"][0] >= target


def test_cross_validation_and_the_conservative_threshold_are_not_optimistic():
    """Scores are uniform and calibrated, so the true precision at threshold t is (1 + t) / 2."""
    rng, biases, is_reached = np.random.default_rng(0), [], []
    for _ in range(200):
        scores = rng.random(100)
        y_true = (rng.random(100) < scores).astype(int)
        result = select_threshold(y_true, np.c_[1 - scores, scores], [0, 1], target_precision=0.7)
        estimates = [result[key]["precision"] for key in ("in_sample", "cross_validated")]
        biases.append(np.subtract(estimates, (1 + result["threshold"]) / 2))
        if threshold := result["conservative"]["threshold"]:
            is_reached.append((1 + threshold) / 2 >= 0.7)
    in_sample_bias, cross_validated_bias = np.mean(biases, 0)
    assert -0.02 < cross_validated_bias < 0 < in_sample_bias
    assert len(is_reached) > 100
    assert np.mean(is_reached) >= 0.93


def test_a_few_correct_posts_do_not_reach_the_target():
    scores, y_true = np.linspace(1, 0, 40), [1] * 5 + [0, 1] * 17 + [0]
    result = select_threshold(y_true, np.c_[1 - scores, scores], [0, 1], target_precision=0.9)
    assert (result["threshold"], result["conservative"]["threshold"]) == (None, None)
    assert result["max_precision"] == pytest.approx(8 / 11)


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["hate", "not_hate"], 1),
        (["NonHateful", "hateful"], 0),
        ([True, False], 1),
        ([0, 1, 2], None),
        (["none", "not sure", "hate"], None),
        (["north", "south"], None),
    ],
)
def test_negative_class_is_inferred_only_from_an_unambiguous_name(classes, expected):
    assert find_negative_class(classes) == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"probabilities": [0.2, 0.9]}, "one column for each"),
        ({"probabilities": [[2, -1], [np.nan, 1]]}, "these positions do not: 0, 1"),
        ({"classes": None}, "classes is required"),
        ({"y_true": ["a", "c"]}, "y_true contains 'c'"),
        ({"by": [1]}, "2 in y_true, 1 in by"),
        ({"threshold": 0.5}, "Name the harmless"),
        ({"threshold": float("nan"), "negative": "a"}, "from 0 to 1"),
        ({"target_precision": 90, "negative": "a"}, "at most 1"),
        ({"negative": "c"}, "must be one of 'a', 'b'"),
        ({"items": ["x", None]}, "empty values: 1"),
    ],
)
def test_invalid_arguments_are_rejected(overrides, message):
    arguments = {"y_true": ["a", "b"], "probabilities": np.eye(2), "classes": ["a", "b"]}
    with pytest.raises(FiaddError, match=message):
        evaluate_probabilities(**arguments | overrides)


@pytest.mark.parametrize("plot", [plot_precision_recall, plot_calibration])
def test_plots_show_class_names_literally(plot):
    y_true, probabilities = draw_calibrated(0, 200)
    names = dict(zip(CLASSES, [r"$\bad$", "_hidden", "none"], strict=True))
    figure = plot([names[label] for label in y_true], probabilities, names.values())
    figure.savefig(io.BytesIO(), format="svg")
    labels = [text.get_text().split(":")[0] for text in figure.axes[0].get_legend().get_texts()]
    assert labels == ["any but none", r"$\bad$", "_hidden"]


def test_calibration_plot_shows_the_frequency_in_each_bin():
    scores = np.repeat([0.15, 0.85], 4)
    figure = plot_calibration([0, 0, 0, 1, 0, 0, 1, 1], np.c_[1 - scores, scores], [0, 1])
    assert figure.axes[0].lines[-1].get_xydata() == pytest.approx(
        np.array([[0.15, 0.25], [0.85, 0.5]])
    )
