import numpy as np
import pytest
import torch

from fiadd.training.config import TrainingConfig
from fiadd.training.data import Run, TrainingData
from fiadd.training.loop import train_runs

LABELS = np.repeat([0, 1, 2], [60, 20, 30])
DATA = TrainingData(np.random.default_rng(0).normal(2 * np.eye(3, 8)[LABELS]), LABELS)


def train(**overrides):
    config = TrainingConfig(batch_size=16, learning_rate=0.01, hidden=8, **overrides)
    mask = np.ones(len(LABELS), bool)
    return train_runs(DATA, [Run(1, mask, ~mask)], 3, config, device=torch.device("cpu"))[0]


@pytest.mark.parametrize("overrides", [{"objective": "ace"}, {}, {"beta": 0}], ids=str)
def test_saved_weights_are_running_mean_of_unchanged_trajectory(overrides):
    results = [train(epochs=count, **overrides) for count in range(1, 5)]
    first, second, third, fourth = (result.head.hidden.weight for result in results)
    averaged = train(epochs=4, averaged_epochs=3, **overrides)
    expected = 2 / 3 * (first + second + third) / 3 + fourth / 3
    torch.testing.assert_close(averaged.head.hidden.weight, expected)
    assert averaged.curve == results[-1].curve


def test_subcluster_classifier_is_fitted_to_mean_weights(monkeypatch):
    monkeypatch.setenv("FIADD_PRECISION", "float32")
    head = train(epochs=6, averaged_epochs=6, beta=0, subclusters=1).head
    latents = head.compute_latents(DATA.inputs)
    expected = [latents[label == LABELS].mean(0) for label in range(3)]
    np.testing.assert_allclose(head.centres, expected, atol=1e-4)
