"""Several runs as one model. These tests use the GPU if there is one, and otherwise the CPU."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from fiadd.encoding.devices import select_device
from fiadd.training import kmeans, loop
from fiadd.training.config import TrainingConfig
from fiadd.training.data import Run, TrainingData
from fiadd.training.loop import train_runs
from fiadd.training.objectives import OBJECTIVES
from fiadd.training.selection import EpochSelector
from fiadd.training.trainer import Trainer

CPU = torch.device("cpu")
CENTER_LOSS = f"{Path(__file__).parents[2]}/examples/losses.py:compute_center_loss"
CONFIGS = [
    *({"objective": objective} for objective in OBJECTIVES),
    {"beta": 0},
    {"batch_size": None},
    {"batch_size": None, "objective": "impcon"},
    {"batch_size": None, "input_dropout": 0, "spread": "posts", "draws": 500},
    {"majority": 0.5, "one_cycle": True, "class_weighted": True, "seed_on_implied": True},
    {"neighbours": 9, "subclusters": 2, "standardise": False},
    {"averaged_epochs": 2, "class_weight_power": 0.5, "balance_subclusters": True},
    {"averaged_epochs": 2, "beta": 0},
    {"one_cycle": True, "cycle_momentum": True, "pool_spread": True},
]


@pytest.fixture(autouse=True)
def _force_float32(monkeypatch):
    monkeypatch.setenv("FIADD_PRECISION", "float32")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat([0, 1, 2], [110, 40, 50]))
    inputs = rng.normal(1.5 * np.eye(3, 12)[labels])
    has_implied = (labels == 2) & (rng.random(200) < 0.8)
    return TrainingData(inputs, labels, rng.normal(1, 1.5, (has_implied.sum(), 12)), has_implied)


@pytest.fixture
def batch_sizes(monkeypatch):
    """The number of runs of each Trainer that `train_runs` creates."""
    sizes = []

    def create_trainer(data, runs, *arguments):
        sizes.append(len(runs))
        return Trainer(data, runs, *arguments)

    monkeypatch.setattr(loop, "Trainer", create_trainer)
    return sizes


def make_runs(train_sizes=(130, 133, 137)):
    """Return runs whose splits differ in size and in class counts."""
    runs = []
    for seed, size in enumerate(train_sizes, start=1):
        ranks = np.random.default_rng(seed).permutation(200)
        runs.append(Run(seed, ranks < size, ranks >= size + 10))
    return runs


def make_config(**overrides):
    defaults = {"epochs": 3, "batch_size": 48, "draws": 12, "random_epochs": 1, "hidden": 16}
    return TrainingConfig(**defaults | {"learning_rate": 0.01} | overrides)


def assert_results_match(actual_results, expected_results):
    for actual, expected in zip(actual_results, expected_results, strict=True):
        assert actual.best_epoch == expected.best_epoch
        np.testing.assert_allclose(
            *([[epoch.loss, *epoch.class_f1] for epoch in run.curve] for run in (actual, expected)),
            rtol=1e-4,
        )
        torch.testing.assert_close(
            actual.head.get_tensors(), expected.head.get_tensors(), atol=2e-4, rtol=1e-3
        )


def assert_batched_matches_alone(data, runs, config):
    batched = train_runs(data, runs, 3, config, device=select_device(), runs_per_batch=len(runs))
    alone = [train_runs(data, [run], 3, config, device=CPU)[0] for run in runs]
    assert_results_match(batched, alone)
    return batched


@pytest.mark.parametrize("overrides", CONFIGS, ids=str)
def test_batched_run_matches_run_trained_alone(data, batch_sizes, overrides):
    assert_batched_matches_alone(data, make_runs(), make_config(**overrides))
    assert batch_sizes[0] == 3


@pytest.mark.parametrize("batch_size", [48, None])
def test_batched_run_with_custom_objective_matches_run_trained_alone(data, batch_sizes, batch_size):
    def compute_loss(representations, implied_representations, has_implied, logits):
        distances = (representations - implied_representations)[has_implied].square()
        return distances.mean() + (logits * torch.rand(logits.shape).to(logits)).square().mean()

    config = make_config(objective=compute_loss, batch_size=batch_size)
    assert_batched_matches_alone(data, make_runs(), config)
    assert batch_sizes[0] == 3


@pytest.mark.parametrize(
    "overrides",
    [{"majority": 0.5}, {"objective": "sharedcon", "subclusters": 1}, {"objective": CENTER_LOSS}],
)
def test_batched_run_with_soft_labels_and_weights_matches_run_trained_alone(data, overrides):
    rng = np.random.default_rng(0)
    soft_labels = 0.6 * np.eye(3)[data.labels] + 0.4 * rng.dirichlet([1] * 3, 200)
    data = replace(data, soft_labels=soft_labels, sample_weights=rng.uniform(0.1, 3, 200))
    assert_batched_matches_alone(data, make_runs(), make_config(**overrides))


def test_batched_runs_stop_early_at_their_own_epochs(data, batch_sizes):
    config = make_config(epochs=30, batch_size=14, patience=1)
    results = assert_batched_matches_alone(data, make_runs(), config)
    assert batch_sizes[0] == 3
    assert len({len(result.curve) for result in results}) > 1
    assert all(len(result.curve) == result.best_epoch + 3 for result in results)


def test_runs_with_other_step_counts_or_classes_train_in_separate_batches(data, batch_sizes):
    runs = make_runs([130, 150, 133, 180])
    runs[3] = replace(runs[3], train_mask=runs[3].train_mask & (data.labels != 1))
    runs[2] = replace(runs[2], implied_control="shuffled")
    assert_batched_matches_alone(data, runs, make_config())
    assert batch_sizes[:3] == [2, 1, 1]


def test_out_of_memory_halves_the_batch_of_runs(data, batch_sizes, monkeypatch):
    runs, config, train_epoch = make_runs(), make_config(), Trainer.train_epoch

    def train_with_memory_limit(trainer, *arguments):
        if len(trainer.model.heads) > 2:
            raise torch.OutOfMemoryError
        return train_epoch(trainer, *arguments)

    monkeypatch.setattr(Trainer, "train_epoch", train_with_memory_limit)
    assert_batched_matches_alone(data, runs, config)
    assert batch_sizes[:3] == [3, 2, 1]


def test_progress_counts_the_epochs_of_all_runs(data):
    fractions = []
    train_runs(data, make_runs(), 3, make_config(), progress=fractions.append, runs_per_batch=2)
    assert sum(fractions) == pytest.approx(9)


def test_objectives_with_same_seed_share_initial_weights_and_batches(data):
    def describe_start(objective):
        trainer = Trainer(data, make_runs(), 3, make_config(objective=objective), CPU)
        steps = [(s.rows, s.input_draw, s.hidden_draw) for s in trainer.sample_steps(1)]
        return trainer.model.get_state(), steps

    for objective in [*OBJECTIVES, CENTER_LOSS]:
        torch.testing.assert_close(describe_start(objective), describe_start("ace"), atol=0, rtol=0)


@pytest.mark.parametrize("overrides", CONFIGS, ids=str)
def test_training_reads_no_value_back_to_host(data, monkeypatch, overrides):
    """A tensor on the meta device has no values, so reading one raises an error."""
    # k-means reads a convergence flag after every fourth iteration; stop it before the first.
    monkeypatch.setattr(kmeans, "MAX_ITERATIONS", 2)
    trainer = Trainer(data, make_runs(), 3, make_config(**overrides), torch.device("meta"))
    losses = trainer.train_epoch(0)
    EpochSelector(trainer, 3).record_epoch(0, losses)
    assert losses.shape == (3,)
    with pytest.raises(RuntimeError, match="meta"):
        losses[0].item()
