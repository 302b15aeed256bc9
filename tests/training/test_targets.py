from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

from fiadd.training.config import TrainingConfig
from fiadd.training.data import Run, TrainingData
from fiadd.training.loop import train_runs
from fiadd.training.objectives import OBJECTIVES
from fiadd.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("float32")

RNG = np.random.default_rng(0)
LABELS = np.repeat([0, 1, 2], [40, 8, 12])
DATA = TrainingData(RNG.normal(np.eye(3, 6)[LABELS]), LABELS, RNG.normal(size=(12, 6)), LABELS == 2)
WEIGHTS = RNG.integers(1, 5, 60)


def compute_first_loss(data, **overrides):
    settings = {"input_dropout": 0, "hidden_dropout": 0, "batch_size": None, "standardise": False}
    mask = np.ones(len(data.labels), bool)
    config = TrainingConfig(**settings | overrides)
    trainer = Trainer(data, [Run(1, mask, ~mask)], 3, config, torch.device("cpu"))
    return trainer.train_epoch(0).item()


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_one_hot_labels_and_equal_weights_equal_hard_labels(objective):
    run = Run(1, np.arange(60) % 4 > 0, np.arange(60) % 4 == 0)
    config = TrainingConfig(objective=objective, epochs=2, batch_size=16, majority=1)
    soft = replace(DATA, soft_labels=np.eye(3)[LABELS], sample_weights=np.full(60, 7.0))
    actual, expected = (train_runs(data, [run], 3, config)[0] for data in (soft, DATA))
    torch.testing.assert_close(actual.head.get_tensors(), expected.head.get_tensors())
    assert actual.curve[-1].class_f1 == pytest.approx(expected.curve[-1].class_f1)


@pytest.mark.parametrize("power", [None, 0.5])
def test_weighted_soft_labels_equal_one_row_for_each_vote(power):
    votes = 3 * np.eye(3, dtype=int)[LABELS] + RNG.integers(0, 3, (60, 3))
    rows, classes = (indices.ravel().repeat(votes.ravel()) for indices in np.indices(votes.shape))
    totals = votes.sum(1)
    soft = replace(DATA, soft_labels=votes / totals[:, None], sample_weights=totals)
    actual, expected = (
        compute_first_loss(data, objective="ace", class_weight_power=power)
        for data in (soft, TrainingData(DATA.inputs[rows], classes))
    )
    assert actual == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("objective", sorted(OBJECTIVES.keys() - {"ace"}))
def test_weights_reach_the_objectives_own_term(objective):
    weighted, unweighted = (
        compute_first_loss(data, objective=objective, beta=1e-9)
        for data in (replace(DATA, sample_weights=WEIGHTS), DATA)
    )
    assert weighted != pytest.approx(unweighted, rel=1e-4)


def test_custom_objective_receives_the_targets_that_it_declares():
    soft_labels, calls = 0.7 * np.eye(3)[LABELS] + 0.1, []

    def record_targets(logits, soft_labels, sample_weights):
        calls.append((soft_labels, sample_weights))
        return logits.mean()

    data = replace(DATA, soft_labels=soft_labels, sample_weights=WEIGHTS)
    compute_first_loss(data, objective=record_targets, class_weight_power=0)
    np.testing.assert_allclose(calls[0][0], soft_labels, rtol=1e-5)
    np.testing.assert_allclose(calls[0][1], WEIGHTS / WEIGHTS.mean(), rtol=1e-5)


def test_validation_f1_is_weighted():

    mask = np.arange(60) % 2 == 0
    data, config = replace(DATA, sample_weights=WEIGHTS), TrainingConfig(epochs=1)
    [result] = train_runs(data, [Run(1, ~mask, mask)], 3, config)
    y_pred = result.head.predict_proba(DATA.inputs[mask]).argmax(1)
    expected = f1_score(LABELS[mask], y_pred, average=None, sample_weight=WEIGHTS[mask])
    assert result.curve[0].class_f1 == pytest.approx(expected)
