import copy
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from fiadd import Encoder
from fiadd.encoding.layers import apply_gelu
from fiadd.encoding.packed import PackedModel
from fiadd.errors import FiaddError

TEXTS = ["a cat", "", "the longest of these " * 9, "a dog", "[PAD] inside", "a cat", "é 猫 🙂"]
ONEDNN_OPERATORS = ["_reorder_linear_weight", "_linear_pointwise", "_is_mkldnn_bf16_supported"]


def encode_reference(directory, texts, pooling):
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    model = transformers.AutoModel.from_pretrained(directory)
    embeddings = []
    for text in texts:
        ids = tokenizer(text, truncation=True, max_length=90, return_tensors="pt").input_ids
        states = model(ids, attention_mask=torch.ones_like(ids)).last_hidden_state[0].detach()
        embeddings.append({"cls": states[0], "last": states[-1], "mean": states.mean(0)}[pooling])
    return torch.stack(embeddings).numpy()


def make_encoder_with_dtype(dtype, *args, **options):
    encoder = Encoder(*args, **options)
    encoder.dtype = dtype
    return encoder


def compute_cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.mark.parametrize("pooling", ["cls", "mean", "last"])
@pytest.mark.parametrize("model_type", ["bert", "roberta", "xlm-roberta", "mpnet", "electra"])
def test_embeddings_match_transformers(make_encoder, model_type, pooling):
    directory = make_encoder(model_type)
    expected = encode_reference(directory, TEXTS, pooling)
    encoder = make_encoder_with_dtype(torch.float32, directory, pooling)
    embeddings = encoder.encode(TEXTS)
    np.testing.assert_allclose(embeddings, expected, atol=2e-5)
    assert (embeddings.dtype, encoder.truncated) == (np.float32, 1)
    assert isinstance(encoder._network.forward, PackedModel) == (model_type != "electra")
    bfloat16_embeddings = make_encoder_with_dtype(torch.bfloat16, directory, pooling).encode(TEXTS)
    assert compute_cosines(bfloat16_embeddings, expected).min() > 0.995


def test_hatebert_architecture_uses_packed_forward_pass(make_encoder, tmp_path):
    """Two layers of BERT-base's size, saved with a masked language head and a vocab.txt."""
    source = make_encoder(hidden_size=768, num_attention_heads=12, intermediate_size=3072)
    transformers.BertForMaskedLM.from_pretrained(source).save_pretrained(tmp_path)
    vocabulary = json.loads((source / "tokenizer.json").read_text())["model"]["vocab"]
    (tmp_path / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)))
    encoder = Encoder(tmp_path, "cls")
    assert (
        compute_cosines(encoder.encode(TEXTS), encode_reference(source, TEXTS, "cls")).min() > 0.995
    )
    assert isinstance(encoder._network.forward, PackedModel)


@pytest.fixture(scope="module")
def encoder(tiny_encoder):
    return make_encoder_with_dtype(torch.float32, tiny_encoder)


@given(st.lists(st.text(max_size=120), max_size=30))
def test_embedding_is_independent_of_batch(encoder, texts):
    expected = np.reshape([encoder.encode([text]) for text in texts], (-1, 32))
    np.testing.assert_allclose(encoder.encode(texts), expected, atol=2e-5)


def test_filtered_series_is_accepted_and_invalid_texts_are_rejected(encoder):
    series = pd.Series(TEXTS)[lambda texts: texts.str.startswith("a ")]
    assert np.array_equal(encoder.encode(series), encoder.encode(series.tolist()))
    for texts, message in [
        ("a cat", "one text"),
        (["a", None], "Text 1"),
        (series.to_frame(), "column"),
    ]:
        with pytest.raises(FiaddError, match=message):
            encoder.encode(texts)


def test_loaded_encoder_can_be_deep_copied(encoder):
    assert (
        compute_cosines(encoder.encode(TEXTS), copy.deepcopy(encoder).encode(TEXTS)).min() > 0.995
    )


def test_identity_depends_on_contents_and_invalid_directories_raise_errors(tiny_encoder, tmp_path):
    directory = shutil.copytree(tiny_encoder, tmp_path / "copy")
    assert Encoder(directory).identity == Encoder(tiny_encoder).identity
    with pytest.raises(FiaddError, match="at most 512"):
        Encoder(directory, max_length=600).encode(["a"])
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    assert Encoder(directory).identity != Encoder(tiny_encoder).identity
    with pytest.raises(FiaddError, match="is missing 16 weights"):
        Encoder(directory).encode(["a"])
    (directory / "model.safetensors").rename(directory / "pytorch_model.bin")
    with pytest.raises(FiaddError, match="pickled weights are never loaded"):
        Encoder(directory)


def test_remote_code_requires_trust_remote_code(tiny_encoder, tmp_path):
    directory = shutil.copytree(tiny_encoder, tmp_path / "custom")
    (directory / "custom.py").write_text(f"open({str(tmp_path / 'executed')!r}, 'w')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (directory / "config.json").write_text(
        json.dumps({"model_type": "custom", "auto_map": auto_map})
    )
    with pytest.raises(FiaddError, match="trust_remote_code"):
        Encoder(directory).encode(["a"])
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("missing", ONEDNN_OPERATORS)
def test_linear_fallback_matches_onednn(tiny_encoder, monkeypatch, dtype, missing):
    expected = make_encoder_with_dtype(dtype, tiny_encoder).encode(TEXTS)
    remaining = dict.fromkeys(set(ONEDNN_OPERATORS) - {missing})  # Calling None would raise.
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace(**remaining))
    actual = make_encoder_with_dtype(dtype, tiny_encoder).encode(TEXTS)
    np.testing.assert_allclose(actual, expected, atol=2e-5 if dtype == torch.float32 else 0.05)


def test_gelu_fallback_matches_in_place_kernel(monkeypatch):
    values = torch.linspace(-4, 4, 50)
    expected = apply_gelu(values.clone())
    with monkeypatch.context() as patch:
        patch.setattr(torch.ops, "aten", SimpleNamespace())
        actual = apply_gelu(values)
    torch.testing.assert_close(actual, expected)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_fully_cached_run_does_not_import_transformers(make_encoder):
    directory = make_encoder("electra")  # Only transformers can load this architecture.
    Encoder(directory, cache=True).encode(["a cat"])
    script = (
        "import sys; import fiadd.training.loop; from fiadd.encoding.encoder import Encoder; "
        "Encoder(sys.argv[1], cache=True).encode(['a cat']); print('transformers' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, directory], text=True)
    assert output.strip() == "False"


def test_hub_and_training_config_import_neither_torch_nor_numpy():
    script = (
        "import sys, fiadd.encoding.hub, fiadd.training.config; "
        "print(sorted({'torch', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
