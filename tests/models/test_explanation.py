"""Word occlusion, in Python and in `fiadd predict --explain`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fiadd import FiADDClassifier
from fiadd.cli import main
from fiadd.errors import FiaddError
from fiadd.models import explanation
from fiadd.models.explanation import WordEffect, explain_texts, format_explanation
from fiadd.models.model import Model
from fiadd.models.serialization import load_model

FORMAT1 = Path(__file__).parents[1] / "fixtures" / "format1"
ENCODER = str(FORMAT1 / "encoder")

pytestmark = pytest.mark.usefixtures("float32")


def make_words(count, seed=0):
    letters = np.random.default_rng(seed).choice(list("abcdefghij"), (count, 5))
    return list(map("".join, letters))


@pytest.fixture(scope="module")
def planted_directory(tiny_encoder, tmp_path_factory):
    """A model whose class is "yes" if the post contains "zzyzx"."""
    texts = [" ".join([*make_words(3, n), *["zzyzx"] * (n % 2)]) for n in range(240)]
    classifier = FiADDClassifier(str(tiny_encoder), epochs=5, settings={"ngrams": True})
    directory = tmp_path_factory.mktemp("explanation") / "model"
    classifier.fit(texts, ["no", "yes"] * 120).save(directory)
    return directory


@pytest.fixture(scope="module")
def planted_model(planted_directory):
    return load_model(planted_directory)


@pytest.fixture
def classified_chunks(monkeypatch):
    """The `texts` of each call to `Model.classify_texts`."""
    chunks, classify_texts = [], Model.classify_texts
    monkeypatch.setattr(
        Model,
        "classify_texts",
        lambda self, texts: chunks.append(texts) or classify_texts(self, texts),
    )
    return chunks


@pytest.fixture
def run_predict(tmp_path):
    def run_command(directory, columns, *options, out="out.csv"):
        pd.DataFrame(columns).to_csv(tmp_path / "in.csv", index=False)
        arguments = [directory, tmp_path / "in.csv", "--out", tmp_path / out, "--text", "text"]
        assert main(["predict", *map(str, arguments), *options]) == 0
        return (pd.read_csv if out == "out.csv" else pd.read_excel)(tmp_path / out, dtype=str)

    return run_command


@pytest.mark.parametrize("name", ["frozen", "tuned"])
def test_effects_match_a_plain_loop(name, monkeypatch):
    monkeypatch.setattr(explanation, "_TEXTS_PER_CHUNK", 2)
    monkeypatch.setattr(explanation, "_CHARACTERS_PER_CALL", 70)
    model = load_model(FORMAT1 / name, ENCODER)
    texts = ["the awful train is late and the driver is awful", "lovely", "so lovely so nice"]

    def compute_log_odds(text, class_index):
        probability = model.classify_texts([text]).probabilities[0, class_index]
        return np.log(probability / (1 - probability))

    for class_index, actual in enumerate(explain_texts(model, texts, range(3), word_count=4)):
        words, baseline = texts[class_index].split(), (texts[class_index], class_index)
        effects = {
            word: compute_log_odds(*baseline)
            - compute_log_odds(" ".join(w for w in words if w != word), class_index)
            for word in words
        }
        expected = sorted(effects.items(), key=lambda item: -abs(item[1]))[:4]
        assert actual == [(word, pytest.approx(effect, abs=1e-3)) for word, effect in expected]


@pytest.mark.parametrize("word_count", [3, 100, 300])
def test_planted_word_ranks_first(planted_model, word_count):
    words = make_words(word_count, seed=1000)
    words.insert(2 * word_count // 3, "zzyzx")
    (((word, effect),),) = explain_texts(planted_model, [" ".join(words)], [1], word_count=1)
    assert word == "zzyzx"
    assert effect > 0


def test_work_and_memory_are_bounded_for_a_long_post(classified_chunks, monkeypatch):
    monkeypatch.setattr(explanation, "_CHARACTERS_PER_CALL", 100_000)
    text = "awful " + " ".join(make_words(3000))
    model = load_model(FORMAT1 / "frozen", ENCODER)
    monkeypatch.setattr(model.encoder, "encode", lambda texts, _: np.zeros((len(texts), 16), "f4"))
    (effects,) = explain_texts(model, [text], [0])
    assert "awful" in dict(effects)
    assert sum(map(len, classified_chunks)) <= 132
    assert max(len("".join(chunk)) for chunk in classified_chunks) <= 100_000 + len(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Bad, so BAD bad.", [", so.", "Bad, BAD bad."]),
        ("don't f*ck @al", ["f*ck @al", "don't @al", "don't f*ck"]),
        ("see https://a.b/c?d", ["https://a.b/c?d", "see"]),
        ("a👩🏽‍🚀b 🇫🇷", ["👩🏽‍🚀b 🇫🇷", "a b 🇫🇷", "a👩🏽‍🚀 🇫🇷", "a👩🏽‍🚀b"]),
        ("猫がコーヒー。", ["がコーヒー。", "猫コーヒー。", "猫が。"]),
        ("แมวกินปลา", ["กินปลา", "แมวลา", "แมวกินป"]),
        ("नमस्ते दुनिया", ["दुनिया", "नमस्ते"]),
        ("word", [""]),
        ("?!", []),
    ],
)
def test_each_distinct_word_is_removed_once(planted_model, classified_chunks, text, expected):
    explain_texts(planted_model, [text], [0])
    assert classified_chunks == [[text, *expected]]


def test_word_count_must_be_positive(planted_model):
    with pytest.raises(FiaddError, match="word_count must be a positive integer; got 0"):
        explain_texts(planted_model, ["a"], [0], word_count=0)


def test_long_word_is_shortened_in_a_cell():
    effects = [WordEffect("a" * 99, 2.314), WordEffect("not", -0.4)]
    assert format_explanation(effects) == "a" * 40 + "… (+2.31); not (-0.40)"


def test_other_columns_and_the_cache_are_unchanged(
    planted_directory, run_predict, tmp_path, monkeypatch
):
    monkeypatch.setenv("FIADD_CACHE", str(tmp_path / "cache"))
    columns = {"text": ["abc zzyzx", "", "猫猫猫", "abc def"], "explanation": list("wxyz")}
    expected = run_predict(planted_directory, columns, "--cache")
    cache_files = sorted((tmp_path / "cache").rglob("*.npz"))
    actual = run_predict(planted_directory, columns, "--cache", "--explain")
    explanations = actual.pop("explanation_2")
    pd.testing.assert_frame_equal(actual, expected)
    assert explanations.isna().tolist() == [False, True, True, False]
    assert explanations[0].startswith("zzyzx (+")
    assert sorted((tmp_path / "cache").rglob("*.npz")) == cache_files != []


def test_file_of_skipped_rows_has_an_empty_column(planted_directory, run_predict):
    actual = run_predict(planted_directory, {"text": ["猫猫猫"]}, "--explain")
    assert actual["explanation"].isna().tolist() == [True]


def test_perturbed_texts_are_not_counted_as_truncated():
    model = load_model(FORMAT1 / "frozen", ENCODER)
    explain_texts(model, ["so very late " * 50], [0])
    assert model.encoder.truncated == 0


def test_class_selected_by_threshold_is_explained(planted_directory, run_predict):
    columns, options = {"text": ["abc zzyzx"]}, ["--explain", "--negative", "yes"]
    actual = run_predict(planted_directory, columns, *options, "--threshold", "1e-12")
    assert actual["prediction"][0] == "no"
    assert actual["explanation"][0].startswith("zzyzx (-")


@pytest.mark.parametrize(("out", "prefix"), [("out.csv", "'"), ("out.xlsx", "")])
def test_explanation_is_not_a_formula(planted_directory, run_predict, out, prefix):
    actual = run_predict(planted_directory, {"text": ["abc @zzyzx"]}, "--explain", out=out)
    assert actual["explanation"][0].startswith(f"{prefix}@zzyzx (")


def test_estimator_explains_its_predictions(planted_directory):
    classifier = FiADDClassifier.load(planted_directory)
    (((word, effect),),) = classifier.explain(pd.Series(["abc zzyzx"], [7]), word_count=1)
    assert (word, effect > 0) == ("zzyzx", True)
    assert classifier.explain([]) == []
    with pytest.raises(FiaddError, match="contain strings"):
        classifier.explain(np.zeros((1, 32)))
