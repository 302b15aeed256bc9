import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from fiadd.datasets.download import compute_checksum
from fiadd.errors import FiaddError
from fiadd.training.config import TrainingConfig
from fiadd.training.custom_objective import load_objective
from fiadd.training.data import Run, TrainingData
from fiadd.training.loop import train_runs
from fiadd.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("float32")

CENTER_LOSS = f"{Path(__file__).parents[2]}/examples/losses.py:compute_center_loss"
LABELS = np.arange(50) % 3
INPUTS = np.random.default_rng(0).normal(3 * np.eye(3, 6)[LABELS])
DATA = TrainingData(INPUTS, LABELS, INPUTS[LABELS == 2], LABELS == 2)
RUN = Run(1, np.ones(50, bool), np.zeros(50, bool))
DEFAULTS = {"epochs": 2, "batch_size": 16, "hidden": 8, "learning_rate": 0.02}


def train_head(objective, data=DATA, **overrides):
    config = TrainingConfig(objective=objective, **DEFAULTS | overrides)
    return train_runs(data, [RUN], 3, config)[0].head


def compute_first_loss(objective, **overrides):
    config = TrainingConfig(objective=objective, **DEFAULTS | overrides)
    trainer = Trainer(DATA, [RUN], 3, config, torch.device("cpu"))
    return trainer.compute_losses(next(trainer.sample_steps(0))).item()


@pytest.mark.parametrize("has_implied_texts", [True, False])
def test_function_receives_one_batch_without_padding(has_implied_texts):
    calls = []

    def record_arguments(margin, **tensors):
        calls.append(tensors)
        return margin * tensors["representations"].mean()

    data = DATA if has_implied_texts else TrainingData(INPUTS, LABELS)
    train_head(record_arguments, data, epochs=1, input_dropout=0, objective_settings={"margin": 2})
    assert [len(call["labels"]) for call in calls] == [13, 13, 12, 12]
    assert torch.cat([call["labels"] for call in calls]).bincount().tolist() == [17, 17, 16]
    assert {name: tuple(tensor.shape) for name, tensor in calls[0].items()} == {
        "representations": (13, 8),
        "logits": (13, 3),
        "labels": (13,),
        "implied_representations": (13, 8),
        "has_implied": (13,),
    }
    for call in calls:  # Each implied text has the same input as its post.
        assert torch.equal(call["has_implied"], (call["labels"] == 2) & has_implied_texts)
        expected = call["representations"] * call["has_implied"].unsqueeze(1)
        torch.testing.assert_close(call["implied_representations"], expected)


@pytest.mark.parametrize("batch_size", [16, None])
def test_loss_is_weighted_by_beta_and_paired_with_ace(batch_size):
    def compute_constant(logits):
        return 0 * logits.sum() + 5

    expected = 0.3 * compute_first_loss("ace", batch_size=batch_size) + 0.7 * 5
    actual = compute_first_loss(compute_constant, beta=0.3, batch_size=batch_size)
    assert actual == pytest.approx(expected)
    # Adam is invariant to the scale of the loss, so every later batch and dropout mask is equal.
    heads = (train_head(each, batch_size=batch_size) for each in (compute_constant, "ace"))
    torch.testing.assert_close(*(head.get_tensors() for head in heads), atol=1e-3, rtol=0)


def test_center_loss_equals_a_loop_and_shrinks_classes():
    points, labels = torch.randn(9, 4), torch.tensor([0, 2, 2, 0, 2, 5, 0, 2, 2])
    centers = torch.stack([points[labels == label].mean(0) for label in labels])
    actual = load_objective(CENTER_LOSS, {})(representations=points, labels=labels, scale=3)
    torch.testing.assert_close(actual, 3 * (points - centers).square().mean())

    def compute_within_class_fraction(objective, **overrides):
        latents = train_head(objective, epochs=8, **overrides).compute_latents(INPUTS)
        return np.mean([latents[c == LABELS].var(0).sum() for c in range(3)]) / latents.var(0).sum()

    with_center_loss = compute_within_class_fraction(CENTER_LOSS, objective_settings={"scale": 5})
    assert with_center_loss < 0.9 * compute_within_class_fraction("ace")


def test_function_alone_trains_the_output_layer_with_zero_beta():
    def compute_cross_entropy(logits, labels):
        return torch.nn.functional.cross_entropy(logits, labels)

    head = train_head(compute_cross_entropy, beta=0, epochs=8)
    assert (head.predict_proba(INPUTS).argmax(1) == LABELS).mean() > 0.9
    with pytest.raises(FiaddError, match="no gradient with respect to logits\\."):
        train_head(CENTER_LOSS, beta=0)


def test_random_function_is_reproducible_and_keeps_the_global_random_state():
    def add_noise(logits):
        return (logits * torch.randn_like(logits)).mean()

    first = train_head(add_noise).get_tensors()
    state = torch.manual_seed(7).get_state()
    torch.testing.assert_close(train_head(add_noise).get_tensors(), first, atol=0, rtol=0)
    assert torch.equal(torch.get_rng_state(), state)


def test_constant_zero_is_valid_for_some_batches():
    train_head(lambda logits: logits.mean() if len(logits) == 12 else 0)


class LearnedCenters(torch.nn.Linear):
    def forward(self, representations):
        return super().forward(representations).mean()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda logits: logits.sum(1), r"scalar tensor; got a tensor of shape \(13,\)"),
        (lambda logits: None, "scalar tensor; got NoneType"),
        (lambda logits: logits[:0].mean(), "returned nan. Check it"),
        (lambda logits: (0 * logits.sum()).sqrt(), "an earlier gradient"),
        (lambda logits: logits.mean().detach(), "has no gradient"),
        (lambda logits: logits.mean().item(), "has no gradient"),
        (lambda logits: 0.0, "has no gradient"),
        (lambda logits: torch.ones((), requires_grad=True), "has no gradient"),
        (lambda logits: logits[99], "raised IndexError"),
        (lambda embeddings: 0, "'embeddings' of .* has no value"),
        (lambda logits, /: 0, "logits is positional-only"),
        (LearnedCenters(8, 1), "has trainable parameters"),
    ],
)
def test_invalid_function_is_rejected(function, message):
    with pytest.raises(FiaddError, match=message):
        train_head(function)


@pytest.mark.parametrize(
    ("reference", "settings", "message"),
    [
        ("missing.py:compute_loss", {}, "missing.py does not exist"),
        ("losses.py:compute_los", {}, "Did you mean 'compute_loss'"),
        ("losses.py", {}, "must have the form FILE.py:FUNCTION"),
        ("broken.py:compute_loss", {}, "broken.py raised ZeroDivisionError in line 2"),
        ("losses.py:compute_loss", {"margn": 1}, "Unknown setting 'margn'.* declares 'margin'"),
        ("losses.py:compute_loss", {"margin": "wide"}, "type of its default, 1.0; got 'wide'"),
    ],
)
def test_invalid_reference_is_rejected(tmp_path, monkeypatch, reference, settings, message):
    monkeypatch.chdir(tmp_path)
    Path("losses.py").write_text("def compute_loss(margin=1.0, **_): pass")
    Path("broken.py").write_text("\n1 / 0")
    with pytest.raises(FiaddError, match=message):
        load_objective(reference, settings)


def test_edited_file_is_executed_again(tmp_path):
    reference = f"{tmp_path}/losses.py:get_value"
    for value in (1, 2):
        (tmp_path / "losses.py").write_text(f"def get_value(): return {value}")
        objective = load_objective(reference, {})
        assert (objective(), objective.checksum) == (
            value,
            compute_checksum(tmp_path / "losses.py"),
        )


def test_settings_are_parsed_and_names_have_no_directory():
    settings = {"a": "1e-5", "b": "True", "c": "mean", "d": np.int64(3)}
    config = TrainingConfig(objective="C:\\me\\losses.py:f", objective_settings=settings)
    assert config.objective_settings == {"a": 1e-5, "b": True, "c": "mean", "d": 3}
    assert config.objective_name == "losses.py:f"
    assert TrainingConfig(objective=partial(np.mean)).objective_name == "numpy:mean"
    effective = config.model_copy(update={"objective": "ace"}).get_effective_config(True)
    assert effective == TrainingConfig(objective="ace")


def test_validation_imports_neither_the_file_nor_torch(tmp_path):
    (tmp_path / "losses.py").write_text("raise SystemExit(1)")
    code = """import sys
from fiadd.training.config import TrainingConfig
config = TrainingConfig.validate_config({"objective": "losses.py:f"}).get_effective_config(True)
assert not {"torch", "numpy"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
