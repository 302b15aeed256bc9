"""An export, loaded by transformers, against the model that it was made from."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch
import transformers
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from fiadd.cli import main
from fiadd.encoding.encoder import Encoder
from fiadd.encoding.fine_tuning import TunedEncoder
from fiadd.errors import FiaddError
from fiadd.models.dataset import clean_texts
from fiadd.models.export import conversion
from fiadd.models.export.directory import export_model
from fiadd.models.export.report import create_report, render_export_card
from fiadd.models.export.tokenizer import convert_tokenizer, get_max_token_count
from fiadd.models.metadata import Calibrator, ModelMetadata
from fiadd.models.model import Model, create_encoder_record
from fiadd.models.serialization import load_model, read_metadata
from fiadd.training.heads import Head

pytestmark = pytest.mark.usefixtures("float32")

FORMAT1 = Path(__file__).parent / "format1"
TEXTS = ["a", "two words", "0 1 2 3 4 5 6 7 8 9", "a text that exceeds max length " * 3]
CALIBRATOR = Calibrator(weights=[0.7], biases=[0.3, -0.2, 0.0], offsets=[0.0, 1.0, 2.0])


def make_model(encoder, hidden_size=8, classes=("a", "b", "c"), has_subclusters=False):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        head = Head(encoder.dimension, hidden_size, len(classes), has_subclusters)
    record = create_encoder_record(encoder)
    metadata = ModelMetadata(classes=list(classes), encoder=record, recipe={}, seed=1)
    return Model(head, metadata, encoder)


def load_pipeline(directory):
    return transformers.pipeline("text-classification", str(directory), device="cpu")


def predict_probabilities(pipeline, texts, **options):
    rows = pipeline(list(texts), top_k=None, **options)
    scores = [{entry["label"]: entry["score"] for entry in row} for row in rows]
    labels = pipeline.model.config.id2label
    return np.array([[row[labels[index]] for index in sorted(labels)] for row in scores])


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("model_type", "pooling", "hidden_size"),
    [
        ("bert", "mean", 29),
        ("roberta", "cls", 100),  # wider than the feed-forward block
        ("xlm-roberta", "mean", 30),  # too wide for one copy of the encoder
        ("mpnet", "mean", 200),
    ],
)
def test_pipeline_gives_the_models_probabilities(
    make_encoder, tmp_path, model_type, pooling, hidden_size
):
    directory = make_encoder(model_type, num_hidden_layers=3, max_position_embeddings=40)
    base = Encoder(str(directory), pooling, max_length=30, prompt="q ")
    encoder = TunedEncoder(base, 2, {"encoder.layer.1.output.dense.bias": torch.arange(32) / 9})
    model = make_model(encoder, hidden_size).with_metadata(decision=CALIBRATOR)
    model.head.fit_standardization(torch.tensor(encoder.encode(TEXTS)))
    export_model(model, tmp_path / "export")
    pipeline, expected = load_pipeline(tmp_path / "export"), model.classify_texts(TEXTS)
    assert np.ptp(expected.probabilities, 0).max() > 0.02
    for batch_size in (1, len(TEXTS)):
        actual = predict_probabilities(pipeline, TEXTS, truncation=True, batch_size=batch_size)
        np.testing.assert_allclose(actual, expected.probabilities, atol=1e-5)
    assert np.isfinite(predict_probabilities(pipeline, ["", "a [SEP] " * 999, "!" * 9999])).all()


@pytest.fixture(scope="module")
def byte_level_encoder(tiny_encoder, tmp_path_factory):
    directory = tmp_path_factory.mktemp("byte_level")
    for name in ("config.json", "model.safetensors"):
        shutil.copy(tiny_encoder / name, directory)
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokens += sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.RobertaTokenizer(vocab=vocabulary, merges=[]).save_pretrained(directory)
    return directory


@pytest.mark.parametrize(
    ("encoder_fixture", "remove_typography"),
    [("byte_level_encoder", False), ("byte_level_encoder", True), ("tiny_encoder", True)],
)
def test_tokenizer_includes_the_preprocessing(
    request, tmp_path, encoder_fixture, remove_typography
):
    name = str(request.getfixturevalue(encoder_fixture))
    encoder = Encoder(name, preprocess=True, remove_typography=remove_typography)
    definition, config = convert_tokenizer(encoder)
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    pieces = [*"aZ7'\u2019.! \n\xa0\u03a3\u0301\uff21\ufb01\u00a9\ufe0f\u200d\u2764\u4e2d", "\r\n"]
    pieces += [*"😀👍🏽🇩🇪", "</s>", "[SEP]"]

    @given(st.lists(st.sampled_from(pieces), max_size=12).map("".join))
    @example(" It\u2019s 'SO' good,isn't it?👍🏽\u2764\ufe0f 🇩🇪🇪🇩🇪 a\u03a3 \u03a3a </s> [SEP]\r\n")
    @example("?\u2019 \u00a9 \u2764 !")
    def check_token_ids(text):
        (expected,) = encoder.tokenizer.tokenize(encoder.normalize_texts(clean_texts([text], True)))
        assert tokenizer(text, truncation=True)["input_ids"] == expected.windows[0]

    check_token_ids()
    for text in ("😀" * 2000, "a </s> " * 2000):
        assert (
            encoder.max_length < len(tokenizer(text)["input_ids"]) <= get_max_token_count(encoder)
        )


def make_posts(count):
    rng = np.random.default_rng(0)
    labels = (np.arange(count) % 5 == 0).astype(int)
    words = ["".join(rng.choice(list(["abcde", "cdefg"][label]), 3)) for label in labels]
    texts = [f"{word} {index}" for index, word in enumerate(words)]
    return pd.DataFrame({"post": texts, "kind": np.array(["no", "yes"])[labels]})


@pytest.fixture
def run_fiadd(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        capsys.readouterr()
        exit_status, output = main(list(map(str, arguments))), capsys.readouterr()
        assert exit_status == status, output.err
        return output

    return run_command


def test_stored_score_is_that_of_the_pipeline_without_ngrams(run_fiadd, tiny_encoder, tmp_path):
    posts = make_posts(340).assign(split=["train"] * 60 + ["val"] * 200 + ["test"] * 80)
    posts.to_csv("posts.csv", index=False)
    options = ["--text", "post", "--label", "kind", "--split", "split", "--encoder", tiny_encoder]
    options += ["--objective", "ace", "--set", "epochs=9", "--set", "learning_rate=0.02"]
    run_fiadd("train", "posts.csv", *options, "--set", "preprocess=false", "--out", "model")
    output = run_fiadd("export", "model", "--out", "export", "--json")
    report, test = json.loads(output.out), posts[posts.split == "test"]
    assert report["omitted"].keys() == {"ngrams", "offsets", "windows"}
    assert "Not exported. The character n-grams" in output.err
    y_pred = [row["label"] for row in load_pipeline("export")(test.post.tolist(), batch_size=80)]
    assert set(y_pred) == {"no", "yes"}
    expected = f1_score(test.kind, y_pred, average="macro")
    assert report["scores"]["macro_f1"] == pytest.approx(expected)
    assert read_metadata(Path("model")).scores["macro_f1"] != pytest.approx(expected)
    for content in read_files(Path("export")).values():
        assert str(tmp_path.parent).encode() not in content


def test_format1_model_is_scored_on_a_file(run_fiadd):
    model = load_model(FORMAT1 / "tuned", str(FORMAT1 / "encoder"))
    assert create_report(model.metadata).scores == {}
    labels = [model.metadata.classes[index % 2] for index in range(40)]
    posts = make_posts(40).assign(kind=labels)
    posts.to_csv("posts.csv", index=False)
    options = ["--data", "posts.csv", "--text", "post", "--label", "kind", "--out", "export"]
    output = run_fiadd("export", FORMAT1 / "tuned", "--encoder", FORMAT1 / "encoder", *options)
    assert "Not exported. The calibration" in output.err
    y_pred = [row["label"] for row in load_pipeline("export")(posts.post.tolist())]
    assert f"macro-F1 {f1_score(labels, y_pred, average='macro'):.3f}" in output.out


def test_only_unmodified_export_files_are_replaced(tiny_encoder, tmp_path, monkeypatch):
    model = make_model(Encoder(str(tiny_encoder)))
    (tmp_path / ".gitattributes").write_text("mine")
    export_model(model, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FiaddError, match="--overwrite"):
        export_model(model, tmp_path)
    export_model(model.with_metadata(classes=["x", "y", "z"]), tmp_path, overwrite=True)
    files = read_files(tmp_path)
    assert files["notes.txt"] == files[".gitattributes"] == b"mine"
    assert list(json.loads(files["config.json"])["label2id"]) == ["x", "y", "z"]

    convert_network = conversion.convert_network
    monkeypatch.setattr(  # A wrong conversion must fail the verification.
        conversion,
        "convert_network",
        lambda encoder, head, _, count: convert_network(encoder, head, CALIBRATOR, count),
    )
    with pytest.raises(FiaddError, match="probabilities differ"):
        export_model(model, tmp_path, overwrite=True)
    assert read_files(tmp_path) == files
    (tmp_path / "README.md").write_text("edited")
    with pytest.raises(FiaddError, match=r"README\.md was edited"):
        export_model(model, tmp_path, overwrite=True)
    with pytest.raises(FiaddError, match="is not an export"):
        export_model(model, tiny_encoder, overwrite=True)
    with pytest.raises(FiaddError, match="is a file"):
        export_model(model, tmp_path / "notes.txt", overwrite=True)


def test_unsupported_models_are_rejected(tiny_encoder, make_encoder, tmp_path):
    encoder = Encoder(str(tiny_encoder))
    models = {
        "precomputed vectors": replace(make_model(encoder), encoder=None).with_metadata(
            encoder=None
        ),
        "subcluster centers": make_model(encoder, has_subclusters=True),
        "pooling='last'": make_model(Encoder(str(tiny_encoder), "last")),
        "model_type='electra'": make_model(Encoder(str(make_encoder("electra")))),
    }
    for message, model in models.items():
        with pytest.raises(FiaddError, match=message):
            export_model(model, tmp_path / "export")
    assert not any(tmp_path.iterdir())


def test_card_has_front_matter_and_class_names_only_in_code_blocks(tiny_encoder):
    label = "<b>x</b>\n\n# MARK ```"
    metadata = make_model(Encoder(str(tiny_encoder)), classes=[label, "b"]).metadata
    metadata = metadata.model_copy(
        update={
            "encoder": metadata.encoder.model_copy(update={"name": "roberta@abc"}),
            "scores": {"macro_f1": 0.625, "classes": {label: {"f1": 0.5}}},
            "notes": ["A note."],
        }
    )
    card = render_export_card(metadata, create_report(metadata), 1080, 0.002)
    front_matter = yaml.safe_load(card.split("---\n")[1])
    assert front_matter["base_model"] == "FacebookAI/roberta-base"
    assert front_matter["pipeline_tag"] == "text-classification"
    assert [line[:4] for line in card.splitlines() if "MARK" in line] == ["    "] * 3
    assert all(text in card for text in ("macro_f1: 0.625", "\nA note.\n", "at most 0.002"))
