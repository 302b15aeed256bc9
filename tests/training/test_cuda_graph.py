"""A replayed step must equal an eager one. Without a GPU, a fake has CUDA's replay semantics."""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fiadd.training.config import TrainingConfig
from fiadd.training.cuda_graph import CudaGraph
from fiadd.training.data import Run, TrainingData
from fiadd.training.trainer import Trainer


class FakeGraph(TorchDispatchMode):
    """Records operators with their tensors and constants, and repeats them on the same memory."""

    def __init__(self):
        super().__init__()
        self.calls, self.replay_count = [], 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator.__name__ not in {"_local_scalar_dense.default", "nonzero.default"}
        result = operator(*args, **(kwargs or {}))
        if not operator.is_view:
            self.calls.append((operator, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        self.replay_count += 1
        # Unlike CUDA's capture, recording has already executed the step once.
        for operator, args, kwargs, result in self.calls if self.replay_count > 1 else ():
            outputs = tree_leaves(operator(*args, **kwargs))
            for recorded, output in zip(tree_leaves(result), outputs, strict=True):
                if recorded is not None and recorded is not output:
                    recorded.data.copy_(output)


@pytest.fixture
def device(monkeypatch):
    monkeypatch.setenv("FIADD_PRECISION", "float32")
    if torch.cuda.is_available():
        return torch.device("cuda")
    monkeypatch.setattr(torch.cuda, "CUDAGraph", FakeGraph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, **_: graph)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "Stream", Mock)
    monkeypatch.setattr(torch.cuda, "current_stream", Mock)
    return torch.device("cpu")


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "ace", "one_cycle": True},
        {"objective": "fiadd", "class_weighted": True, "seed_on_implied": True},
        {"objective": "fiadd", "batch_size": None},
        {"objective": "add_foc", "beta": 0},
        {"objective": "impcon", "majority": 0.5},
        {"objective": "sharedcon"},
        {"objective": "fiadd", "has_soft_labels_and_weights": True},
    ],
    ids=str,
)
def test_replayed_steps_equal_eager_steps(device, settings):
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [90, 30, 40])
    inputs = (rng.normal(size=(160, 12)) + labels[:, None]).astype(np.float32)
    data = TrainingData(inputs, labels, inputs[labels == 2][::-1].copy(), labels == 2)
    settings = dict(settings)
    if settings.pop("has_soft_labels_and_weights", False):
        soft_labels = 0.7 * np.eye(3)[labels] + 0.1
        data = replace(data, soft_labels=soft_labels, sample_weights=rng.uniform(0.1, 3, 160))
    train_masks = {seed: np.arange(160) % 5 != seed for seed in [1, 4]}
    runs = [Run(seed, mask, ~mask) for seed, mask in train_masks.items()]
    defaults = {"batch_size": 32, "epochs": 4, "hidden": 8, "draws": 6, "random_epochs": 2}
    config = TrainingConfig(**defaults | settings)

    def compute_losses(graph):
        trainer = Trainer(data, runs, 3, config, device)
        trainer.graph = graph
        return torch.stack([trainer.train_epoch(epoch) for epoch in range(config.epochs)])

    graph = CudaGraph()
    torch.testing.assert_close(compute_losses(graph), compute_losses(None), atol=1e-4, rtol=1e-4)
    assert graph.result is not None
