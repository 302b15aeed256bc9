from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_recall_fscore_support

from fiadd.evaluation.scores import Predictions, compare_predictions, summarize_predictions
from fiadd.models import comparison, holdout
from fiadd.models.config import ModelConfig
from fiadd.models.dataset import EncodedDataset
from fiadd.models.preparation import prepare_fit

CLASSES = ["a", "b", "c", "d"]


def make_dataset(keys, labels, vectors=None, groups=None):
    vectors = np.zeros((len(keys), 1)) if vectors is None else vectors
    keys, has_implied = list(map(str, keys)), np.zeros(len(keys), bool)
    return EncodedDataset(keys, labels, CLASSES[:2], vectors, has_implied, vectors[:0], groups)


def prepare_dataset(dataset, **overrides):
    settings = {"learning_rate": 0.02, "epochs": 1, **overrides}
    return prepare_fit(dataset, ModelConfig().with_overrides(settings))


def make_predictions(y_true, y_pred):
    return Predictions([str(n) for n in range(len(y_true))], np.array(y_true), np.array(y_pred), 4)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_scores_equal_scikit_learn(pairs):
    y_true, y_pred = zip(*pairs, strict=True)
    actual = summarize_predictions([make_predictions(y_true, y_pred)], CLASSES)
    assert actual["macro_f1"] == pytest.approx(f1_score(y_true, y_pred, average="macro"))
    expected = precision_recall_fscore_support(y_true, y_pred, average=None, zero_division=0)
    for key, values in zip(["precision", "recall", "f1", "support"], expected, strict=True):
        assert [scores[key] for scores in actual["classes"].values()] == pytest.approx(values)


def test_interval_has_95_percent_coverage():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        y_true = rng.integers(2, size=150)
        y_pred = np.where(rng.random(150) < 0.75, y_true, 1 - y_true)
        lower, upper = summarize_predictions([make_predictions(y_true, y_pred)], CLASSES)[
            "macro_f1_interval"
        ]
        covered += lower < 0.75 < upper
    assert 180 <= covered <= 198


def test_difference_is_paired_by_post():
    rng = np.random.default_rng(0)
    y_true, worse = rng.integers(2, size=(2, 400))
    better = np.concatenate([y_true[:20], worse[20:]])
    assert (
        compare_predictions(
            [make_predictions(y_true, better)], [make_predictions(y_true, worse)]
        ).get_interval()[0]
        > 0
    )


@given(st.lists(st.integers(0, 60), min_size=40, max_size=90), st.integers(0, 9))
def test_each_post_is_tested_once_per_seed_together_with_its_duplicates(post_ids, seed):
    post_ids = np.array([*range(20), *post_ids])
    texts = [f"Post  {n}" if row % 2 else f"post {n}" for row, n in enumerate(post_ids)]
    plan = comparison.plan_holdout(make_dataset(texts, post_ids % 2), seed)
    assume(plan)
    for splits in plan.splits.values():
        folds = [split.test for split in splits]
        assert (np.sum(folds, axis=0) == 1).all()
        assert not any(set(post_ids[fold]) & set(post_ids[~fold]) for fold in folds)


def test_large_dataset_uses_a_different_fold_for_each_seed():
    plan = comparison.plan_holdout(make_dataset(range(2000), np.arange(2000) % 2), 1)
    test_masks = [split.test for splits in plan.splits.values() for split in splits]
    assert [fold.sum() for fold in test_masks] == [400] * 3
    assert (test_masks[0] & test_masks[1]).sum() < 150


def test_memorizing_duplicates_does_not_raise_the_score():
    rng = np.random.default_rng(0)
    post = np.tile(np.arange(60), 3)
    vectors, labels = rng.normal(size=(60, 64))[post], rng.integers(2, size=60)[post]
    prepared = prepare_dataset(make_dataset(post, labels, vectors), objective="ace", epochs=3)
    scores = holdout.train_scored_model(prepared, 1).model.metadata.scores
    assert scores["macro_f1"] < 0.7  # Leaked duplicates would give about 1.
    assert scores["against_ace"]["ace_macro_f1"] == scores["macro_f1"]
    assert scores["against_ace"]["verdict"] == "no clear difference"


def test_objective_selection_for_a_fold_is_independent_of_that_fold():
    rng = np.random.default_rng(0)
    dataset = make_dataset(range(60), np.arange(60) % 2, rng.normal(size=(60, 8)))
    plan = comparison.plan_holdout(dataset, 1, is_nested=True)
    assert sum(map(len, plan.splits.values())) == 15  # as many fits as without selection
    folds, nested_plan = [s.test for s in plan.splits[1]], replace(plan, splits={3: plan.splits[3]})

    def record_scores(dataset):
        """Return the inputs of the scores that select the objective for each of two folds."""
        result, calls = comparison.compare_with_ace(prepare_dataset(dataset), nested_plan), []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(comparison, "compute_macro_f1", lambda *args: calls.append(args) or 0)
            for fold in folds[:2]:
                result.select_objective_without(fold)
        return [np.column_stack(arguments) for arguments in calls]

    changed = replace(
        dataset, labels=dataset.labels ^ folds[0], inputs=dataset.inputs + folds[0][:, None]
    )
    is_equal = list(map(np.array_equal, record_scores(dataset), record_scores(changed)))
    assert is_equal == [True, True, False, False]


@pytest.mark.parametrize("calibrate", [False, True])
def test_score_uses_the_objective_selected_for_each_fold(monkeypatch, calibrate):
    """ACE is right on every test row and wins, but is wrong on the rows that select."""
    labels = np.arange(100) % 2
    prepared = prepare_dataset(make_dataset(range(100), labels), calibrate=calibrate)

    def fake_comparison(prepared, plan, progress):
        def make_logits(split, seed, objective):
            is_right = (objective == "ace") == (seed < 3)
            return np.eye(2)[labels if is_right else labels * 0][split.held_out] * 5

        logits = {
            objective: {
                seed: [make_logits(split, seed, objective) for split in splits]
                for seed, splits in plan.splits.items()
            }
            for objective in ("ace", "add_foc")
        }
        return comparison.Comparison(prepared.dataset, plan, "add_foc", logits)

    monkeypatch.setattr(holdout, "compare_with_ace", fake_comparison)
    metadata = holdout.train_scored_model(prepared, 1, select_objective=True).model.metadata
    assert metadata.recipe["objective"] == "ace"
    assert metadata.scores["against_ace"]["ace_macro_f1"] > 0.7
    assert metadata.scores["macro_f1"] < 0.55
    if calibrate:
        assert metadata.head_only.scores["macro_f1"] < 0.55


def test_head_only_score_uses_no_class_offsets():
    labels = (np.arange(200) % 5 == 0).astype(int)
    vectors = np.random.default_rng(0).normal(size=(200, 4)) + labels[:, None] / 3
    prepared = prepare_dataset(make_dataset(range(200), labels, vectors), calibrate=True)
    metadata = holdout.train_scored_model(prepared, 1).model.metadata
    calibrator, scores = metadata.head_only.calibrator, metadata.head_only.scores
    assert calibrator == metadata.decision.model_copy(update={"offsets": [0, 0]})
    assert scores["calibration"] == metadata.scores["calibration"]
    assert scores["classes"]["b"]["recall"] < metadata.scores["classes"]["b"]["recall"]
