"""The native loaders must agree with transformers exactly, or leave the files to it."""

import json
import shutil
import string
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers.pre_tokenizers import ByteLevel

from fiadd.encoding.native_model import load_native_model
from fiadd.encoding.native_tokenizer import load_native_tokenizer
from fiadd.encoding.network import load_model, load_tokenizer
from fiadd.encoding.packed import PackedModel
from fiadd.encoding.tokenization import Tokenizer

FORMAT1 = Path(__file__).parents[1] / "fixtures" / "format1"
TEXTS = ["A Cat", "", " café 猫猫 🙂", "a <mask> [MASK] <pad> [PAD] ab", "one. Two three. " * 9]


def assert_same_parameters(directory, dtype=torch.float32):
    actual = load_native_model(directory, dtype).state_dict()
    expected = load_model(directory, dtype, False).state_dict()
    expected = {name: weight for name, weight in expected.items() if "pooler" not in name}
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    # The order of a layer's parameters affects the rounding of its gradient norm.
    assert [n for n in actual if ".layer." in n] == [n for n in expected if ".layer." in n]


def update_json(path, overrides):
    """Merge `overrides` into the file, one level deep."""
    values = json.loads(path.read_text()) if path.exists() else {}
    for key, value in overrides.items():
        values[key] = values[key] | value if isinstance(values.get(key), dict) else value
    path.write_text(json.dumps(values))


@pytest.mark.parametrize("model_type", ["bert", "roberta", "xlm-roberta", "mpnet"])
def test_model_matches_transformers(make_encoder, model_type):
    directory = make_encoder(model_type, layer_norm_eps=1e-3, pad_token_id=4)
    for dtype in (torch.float32, torch.bfloat16):
        assert_same_parameters(directory, dtype)
        actual, expected = (
            PackedModel(model.requires_grad_(False), "mean", 9, 64)([[2, 1, 7, 4, 9, 3]])
            for model in (load_native_model(directory, dtype), load_model(directory, dtype, False))
        )
        assert torch.equal(actual, expected)


def test_mpnet_position_bias_matches_transformers(make_encoder):
    model = load_model(make_encoder("mpnet"), torch.float32, False).requires_grad_(False)
    expected = model.encoder.compute_position_bias(torch.empty(1, 512))
    assert torch.equal(PackedModel(model, "mean", 512, 64).position_bias, expected)


def test_shards_prefixes_and_legacy_names_are_read(tiny_encoder, tmp_path):
    model = transformers.BertForMaskedLM.from_pretrained(tiny_encoder)
    model.save_pretrained(tmp_path, max_shard_size="50KB")
    index_path = tmp_path / "model.safetensors.index.json"
    weight_map = {}
    for path in tmp_path.glob("model-*.safetensors"):
        weights = {
            name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): w.clone()
            for name, w in load_file(path).items()
        }
        save_file(weights, path, {"format": "pt"})
        weight_map |= dict.fromkeys(weights, path.name)
    index_path.write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    assert "bert.embeddings.LayerNorm.gamma" in weight_map
    assert len(set(weight_map.values())) > 1
    assert_same_parameters(tmp_path)


def test_loading_changes_neither_the_file_nor_the_random_state(tiny_encoder):
    content, state = (tiny_encoder / "model.safetensors").read_bytes(), torch.get_rng_state()
    for weight in load_native_model(tiny_encoder, torch.float32).state_dict().values():
        weight.zero_()
    assert (tiny_encoder / "model.safetensors").read_bytes() == content
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "overrides",
    [
        {"num_hidden_layers": 3},
        {"intermediate_size": 8},
        {"hidden_size": None},
        {"hidden_act": "relu"},
        {"quantization_config": {"load_in_8bit": True}},
    ],
    ids=str,
)
def test_unusual_model_is_left_to_transformers(tiny_encoder, tmp_path, overrides):
    directory = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    update_json(directory / "config.json", overrides)
    assert load_native_model(directory, torch.float32) is None


def save_tokenizer(directory, model_type, **options):
    """Save a tokenizer of single characters, with the class that `model_type` selects."""
    if model_type == "roberta":
        tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet()), "ab"]
        tokenizer_class, options = transformers.RobertaTokenizer, {"merges": [("a", "b")]}
    else:
        characters = [*string.ascii_letters, "é", "猫"]
        tokens = ["<s>", "<pad>", "</s>", "<mask>", "[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
        tokens += [*characters, *(f"##{character}" for character in characters)]
        is_bert = model_type == "bert"
        tokenizer_class = transformers.BertTokenizer if is_bert else transformers.MPNetTokenizer
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer_class(vocab=vocabulary, **options).save_pretrained(directory)
    (directory / "config.json").write_text(json.dumps({"model_type": model_type}))


def tokenize_texts(backend):
    tokenizer = Tokenizer(backend, 30, "q: ", preprocess=True, split_long_texts=True)
    special_ids = backend.pad_token_id, backend.unk_token_id, backend.eos_token_id
    return tokenizer.tokenize(TEXTS), list(map(tokenizer.is_unreadable, TEXTS)), special_ids


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("bert", {}),
        ("bert", {"do_lower_case": False, "tokenize_chinese_chars": False}),
        ("mpnet", {"strip_accents": False}),
        ("roberta", {}),
    ],
    ids=str,
)
def test_tokenizer_matches_transformers(tmp_path, model_type, options):
    save_tokenizer(tmp_path, model_type, **options)
    truncation = {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
    padding = {"strategy": {"Fixed": 8}, "direction": "Right", "pad_to_multiple_of": None}
    padding |= {"pad_id": 1, "pad_type_id": 0, "pad_token": "<pad>"}
    update_json(tmp_path / "tokenizer.json", {"truncation": truncation, "padding": padding})
    expected = tokenize_texts(load_tokenizer(tmp_path, False))
    assert tokenize_texts(load_native_tokenizer(tmp_path)) == expected


@pytest.mark.parametrize(
    ("model_type", "file_name", "overrides"),
    [
        ("bert", "tokenizer_config.json", {"do_lower_case": False}),
        ("bert", "tokenizer_config.json", {"truncation_side": "left"}),
        ("bert", "tokenizer_config.json", {"split_special_tokens": True}),
        ("bert", "tokenizer_config.json", {"tokenizer_class": "MPNetTokenizer"}),
        ("bert", "special_tokens_map.json", {"cls_token": "<s>"}),
        ("bert", "added_tokens.json", {"ab": 117}),
        ("bert", "tokenizer.json", {"normalizer": {"lowercase": False}}),
        ("bert", "tokenizer.json", {"model": {"max_input_chars_per_word": 2}}),
        ("mpnet", "tokenizer.json", {"post_processor": {"cls": ["[CLS]", 6]}}),
        ("roberta", "tokenizer_config.json", {"add_prefix_space": True}),
        ("roberta", "tokenizer.json", {"pre_tokenizer": {"add_prefix_space": True}}),
        ("roberta", "tokenizer.json", {"model": {"type": "Unknown"}}),
    ],
    ids=str,
)
def test_overridden_tokenizer_is_left_to_transformers(tmp_path, model_type, file_name, overrides):
    save_tokenizer(tmp_path, model_type)
    update_json(tmp_path / file_name, overrides)
    assert load_native_tokenizer(tmp_path) is None


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_prediction_imports_neither_transformers_nor_sympy(tmp_path):
    script = (
        "import sys; from fiadd.cli import main; status = main(sys.argv[1:]); "
        "print(status, sorted({'transformers', 'sympy'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", script, "predict", FORMAT1 / "tuned", FORMAT1 / "posts.csv"]
    command += ["--out", tmp_path / "out.csv", "--encoder", FORMAT1 / "encoder"]
    assert subprocess.check_output(command, text=True).strip() == "0 []"
