import copy
import os
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from sklearn.base import clone

from fiadd import Encoder, FiADDClassifier
from fiadd.encoding.fine_tuning import FrozenBackbone, get_tuned_layer_range
from fiadd.encoding.low_rank import expand_low_rank_updates
from fiadd.errors import FiaddError
from fiadd.models import fit, preparation
from fiadd.models.dataset import TextDataset
from fiadd.models.presets import get_preset_config
from fiadd.models.progress import ignore_progress
from fiadd.training.objectives import OBJECTIVES

CLASS_LETTERS = {"low": "abcd", "mid": "klmn", "top": "wxyz"}


@pytest.fixture
def low_holdout_threshold(monkeypatch):
    monkeypatch.setattr(fit, "SMALL_DATASET_ROWS", 50)


def make_posts(count, seed=0):
    rng = np.random.default_rng(seed)
    labels = [list(CLASS_LETTERS)[n % 3] for n in range(count)]
    texts = [
        " ".join(rng.choice(list(CLASS_LETTERS[label]), rng.integers(4, 9))) for label in labels
    ]
    return texts, labels, ["q r" if label == "top" else None for label in labels]


def fit_tuned_model(encoder, progress=ignore_progress, **overrides):
    config = get_preset_config("tuned", {"encoder": str(encoder), "tuned": 1, **overrides})
    texts, _, implied = make_posts(60)
    dataset = TextDataset(texts, np.arange(60) % 3, list(CLASS_LETTERS), implied)
    return fit.fit_model(dataset, config, 1, progress=progress)


def report_training_to(callback):
    """Return a progress reporter that passes the training increments, in percent, to `callback`."""
    return lambda task, total: nullcontext(callback if "Training" in task else lambda _: None)


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("pooling", ["mean", "cls"])
@pytest.mark.parametrize("model_type", ["bert", "roberta", "mpnet"])
def test_embeddings_and_gradients_equal_transformers(make_encoder, model_type, pooling):
    directory, texts = make_encoder(model_type, num_hidden_layers=4), make_posts(7)[0]
    encoder = Encoder(directory, pooling)
    backbone = FrozenBackbone(encoder, get_tuned_layer_range(encoder, 3, 2))
    layers = copy.deepcopy(backbone.top_layers).requires_grad_()
    actual = backbone.compute_embeddings(backbone.encode(texts)[:, 0], layers)

    model = transformers.AutoModel.from_pretrained(directory)
    del model.encoder.layer[3:]
    states = [model(torch.tensor(text.windows))[0][0] for text in encoder.tokenizer.tokenize(texts)]
    expected = torch.stack([text[0] if pooling == "cls" else text.mean(0) for text in states])
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        torch.autograd.grad(actual.sin().sum(), list(layers.parameters())),
        torch.autograd.grad(expected.sin().sum(), list(model.encoder.layer[1:].parameters())),
        atol=1e-3,
        rtol=0,
    )


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_tunes_only_the_top_layers(tiny_encoder, objective):
    texts = make_posts(30, seed=1)[0]
    overrides = {"objective": objective, "epochs": 8, "batch_size": 8, "learning_rate": 0.01}
    model = fit_tuned_model(tiny_encoder, **overrides).model
    assert (model.classify_texts(texts).y_pred == np.arange(30) % 3).mean() > 0.9
    assert model.metadata.decision.weights[0] > 0.2
    before, tuned = load_file(tiny_encoder / "model.safetensors"), model.encoder.weights
    assert {name.rpartition(".")[0] for name in tuned} == {
        name for name in before if name.startswith("encoder.layer.1.") and before[name].ndim == 2
    }
    tuned = expand_low_rank_updates(tuned, before)
    name = "encoder.layer.1.output.dense.weight"
    assert (tuned[name] - before[name]).abs().max() > 0.005


def test_full_rank_saves_every_tensor_of_the_top_layers(tiny_encoder):
    tuned = fit_tuned_model(tiny_encoder, rank=None, epochs=1).model.encoder.weights
    pretrained = load_file(tiny_encoder / "model.safetensors")
    assert tuned.keys() == {name for name in pretrained if name.startswith("encoder.layer.1.")}


@pytest.mark.usefixtures("low_holdout_threshold")
@pytest.mark.parametrize("rank", [None, 2])
def test_final_model_reproduces_its_calibration_logits(tiny_encoder, rank):
    result = fit_tuned_model(tiny_encoder, tuned="all", rank=rank, learning_rate=0.01)
    assert not result.is_trained_on_all_rows
    texts = [result.dataset.keys[index] for index in result.held_out_indices]
    np.testing.assert_allclose(
        result.model.compute_logits(texts), result.held_out_logits, atol=0.03
    )


@pytest.mark.usefixtures("low_holdout_threshold")
def test_frozen_layers_process_each_text_once(tiny_encoder, monkeypatch):
    tokenized_texts, create_extractor = [], preparation.create_feature_extractor

    def create_instrumented_extractor(*args):
        backbone = create_extractor(*args)
        tokenize = backbone.network.tokenizer.tokenize
        monkeypatch.setattr(
            backbone.network.tokenizer,
            "tokenize",
            lambda texts: tokenized_texts.extend(texts) or tokenize(texts),
        )
        return backbone

    monkeypatch.setattr(preparation, "create_feature_extractor", create_instrumented_extractor)
    result = fit_tuned_model(tiny_encoder, objective="fiadd")
    result.extractor.encode(result.dataset.keys)
    assert sorted(tokenized_texts) == sorted({*result.dataset.keys, "q r"})
    assert len(result.held_out_indices) == pytest.approx(60 / 8, abs=3)


@pytest.mark.usefixtures("low_holdout_threshold")
def test_interrupted_fine_tuning_resumes_to_the_same_model(tiny_encoder):
    increments, checkpoint_directory = [], Path(os.environ["FIADD_CACHE"], "checkpoints")

    def interrupt_in_last_epoch(percent):
        increments.append(percent)
        if sum(increments) > 70:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_tuned_model(tiny_encoder, report_training_to(interrupt_in_last_epoch), epochs=3)
    increments.clear()
    other = fit_tuned_model(tiny_encoder, epochs=3, learning_rate=0.002)
    resumed = fit_tuned_model(tiny_encoder, report_training_to(increments.append), epochs=3)
    assert (increments[0], list(checkpoint_directory.iterdir())) == (67, [])
    uninterrupted = fit_tuned_model(tiny_encoder, epochs=3)
    np.testing.assert_array_equal(resumed.held_out_logits, uninterrupted.held_out_logits)
    assert not np.array_equal(resumed.held_out_logits, other.held_out_logits)


def test_tuned_estimator_supports_save_load_copy_and_overwrite(tiny_encoder, tmp_path):
    texts, labels, implied = make_posts(210)
    model = FiADDClassifier(tiny_encoder, recipe="tuned", settings={"tuned": 1})
    expected = model.fit(texts, labels, implied).predict_proba(texts)
    model.save(tmp_path)
    loaded = FiADDClassifier.load(tmp_path)
    for equivalent in (loaded, copy.deepcopy(loaded), clone(loaded).fit(texts, labels, implied)):
        np.testing.assert_array_equal(equivalent.predict_proba(texts), expected)
    (tmp_path / "layers.safetensors").write_bytes(b"truncated")
    with pytest.raises(FiaddError, match=r"layers\.safetensors is missing or corrupt"):
        FiADDClassifier.load(tmp_path)
    FiADDClassifier(tiny_encoder, recipe="paper").fit(texts, labels).save(tmp_path, overwrite=True)
    assert len(list(tmp_path.iterdir())) == 4


def test_unsupported_fine_tuning_is_rejected(make_encoder):
    with pytest.raises(FiaddError, match="cannot be tuned"):
        fit_tuned_model(make_encoder("electra"))
    with pytest.raises(FiaddError, match="no layers to tune"):
        FiADDClassifier(recipe="tuned").fit(np.eye(2), [0, 1])


@pytest.mark.parametrize(
    ("threshold", "held_out_count", "expected_sizes"), [(2000, 40, [40, 40, 60]), (50, 8, [52])]
)
def test_dataset_size_selects_cross_validation_or_holdout(
    tiny_encoder, monkeypatch, training_calls, threshold, held_out_count, expected_sizes
):
    monkeypatch.setattr(fit, "SMALL_DATASET_ROWS", threshold)
    result = fit_tuned_model(tiny_encoder)
    indices = result.held_out_indices
    assert len(set(indices)) == len(indices) == pytest.approx(held_out_count, abs=2)
    train_sizes = [len(call.train.labels) for call in training_calls]
    assert train_sizes == pytest.approx(expected_sizes, abs=2)
    assert result.model.metadata.decision
