"""Texts are preprocessed identically in training and prediction, and every part of them counts."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fiadd import FiADDClassifier
from fiadd.encoding import encoder
from fiadd.errors import FiaddError
from fiadd.io import stream_table
from fiadd.models import presets
from fiadd.models.dataset import TextDataset
from fiadd.models.fit import fit_model
from fiadd.models.inference import predict_table
from fiadd.models.ngrams import count_ngrams
from fiadd.models.presets import PresetRequest, get_preset_config, select_preset

THAI = "วันนี้อากาศดี"
FULL_WIDTH = {code: code + 0xFEE0 for code in range(ord("a"), ord("z") + 1)}


def make_posts(count):
    rng, labels = np.random.default_rng(0), np.arange(count) % 2
    return [" ".join(rng.choice(list(["abcde", "defgh"][label]), 6)) for label in labels], labels


@pytest.fixture(scope="module")
def model(tiny_encoder):
    """A calibrated model with n-grams. Float32 makes its results exactly comparable."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torch.cuda.is_available", lambda: False)
        patch.setattr("torch.cpu.get_capabilities", lambda: {"cpu_name": "plain"})
        return FiADDClassifier(tiny_encoder, objective="ace", epochs=2).fit(*make_posts(200))


def test_training_on_compatibility_forms_gives_the_same_model(model, float32):
    texts, labels = make_posts(200)
    variants = [f" {text.translate(FULL_WIDTH)}\r\n".replace(" ", "\xa0") for text in texts]
    other = FiADDClassifier(**model.get_params()).fit(variants, labels)
    assert min(model.model_.metadata.decision.weights) > 0
    np.testing.assert_allclose(other.predict_proba(texts), model.predict_proba(variants), atol=1e-5)


@pytest.mark.parametrize("preprocess", [True, False])
def test_prediction_reproduces_the_inputs_of_training(tiny_encoder, float32, preprocess):
    texts, labels = make_posts(20)
    texts = [f"{text}\xa0cafe\u0301 \ufb01ne \uff41 \ud83d 🌞\r\n" for text in texts]
    overrides = {"encoder": str(tiny_encoder), "epochs": 1, "preprocess": preprocess}
    dataset = TextDataset(texts, labels, [0, 1], [None] * 20)
    result = fit_model(dataset, get_preset_config("frozen", overrides), 1)
    counts = count_ngrams(result.dataset.keys, preprocess)
    expected = result.model.compute_member_logits(result.dataset.inputs, counts)
    np.testing.assert_allclose(result.model.compute_logits(texts), expected, atol=1e-5)


@pytest.mark.parametrize(("recipe", "is_paper"), [("paper", True), ("frozen", False)])
def test_only_the_paper_recipe_keeps_the_text_and_truncates(
    tiny_encoder, tmp_path, float32, recipe, is_paper
):
    FiADDClassifier(tiny_encoder, recipe=recipe, epochs=1).fit(*make_posts(20)).save(tmp_path)
    texts = ["a b c", "a b \uff43", "a " * 88 + "b " * 9, "a " * 88 + "h " * 9]
    p = FiADDClassifier.load(tmp_path).predict_proba(texts)[:, 0]
    assert (abs(p[0] - p[1]) > 1e-6, abs(p[2] - p[3]) < 1e-6) == (is_paper, is_paper)


def test_last_sentence_of_a_long_post_decides_its_label(tiny_encoder):
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    endings = ["K l m n k l m n.", "W x y z w x y z."]
    sentences = (" ".join(words) + "." for words in rng.choice(list("ABCD"), (60 * 30, 20)))
    texts = [" ".join([*islice(sentences, 30), endings[label]]) for label in labels]
    model = FiADDClassifier(tiny_encoder, objective="ace").fit(texts[:40], labels[:40])
    assert model.score(texts[40:], labels[40:]) >= 0.9


def test_ngrams_cover_the_whole_text_unless_it_is_truncated():
    texts = ["word " * 600 + ending for ending in ("apple", "pear")]
    for split_long_texts in (True, False):
        counts = count_ngrams(texts, split_long_texts=split_long_texts)
        assert bool((counts[0] != counts[1]).nnz) == split_long_texts


@pytest.mark.parametrize("text", ["", " \n", THAI])
def test_estimator_rejects_an_unreadable_text(model, text):
    assert model.find_unreadable(["a", text, "🌞"]).tolist() == [False, True, False]
    for method in (model.predict, model.predict_proba):
        with pytest.raises(FiaddError, match="unknown tokens, at positions 1,"):
            method(["a", text])


@pytest.mark.parametrize("inputs", [[None], [b"a b"], pd.Series([np.nan]), pd.DataFrame([1])])
def test_column_without_any_string_is_rejected(model, inputs):
    for method in (model.predict, model.find_unreadable):
        with pytest.raises(FiaddError, match="non-string values at positions 0"):
            method(inputs)


def test_iterators_and_empty_tables_are_accepted(model):
    texts = {1: "a b a", 2: "g h g"}
    expected = model.predict_proba(list(texts.values()))
    for inputs in (texts.values(), map(str.strip, texts.values())):
        np.testing.assert_array_equal(model.predict_proba(inputs), expected)
    assert model.predict(pd.DataFrame({"text": []})).shape == (0,)


def test_lone_surrogate_gets_a_prediction(model):
    probabilities = model.predict_proba(["a b \ud83d", "a b \ufffd"])
    np.testing.assert_allclose(probabilities[0], probabilities[1], atol=1e-6)


def test_unreadable_texts_are_excluded_from_training(tiny_encoder, caplog):
    texts, labels = make_posts(20)
    model = FiADDClassifier(tiny_encoder, epochs=1)
    expected = model.fit(texts, labels).predict_proba(texts)
    model.fit([THAI, "", *texts], [0, 1, *labels])
    np.testing.assert_array_equal(model.predict_proba(texts), expected)
    assert model.model_.metadata.data["rows_unreadable"] == 2
    assert "2 of 22" in caplog.text
    with pytest.raises(FiaddError, match="Every post labeled 2 is empty or mostly unknown"):
        model.fit([THAI, *texts], [2, *labels])


@pytest.mark.parametrize("recipe", ["auto", "frozen", "tuned"])
@pytest.mark.parametrize("row_count", [120, 600])
def test_multilingual_encoder_replaces_only_a_default(
    make_encoder, tiny_encoder, monkeypatch, recipe, row_count
):
    default, multilingual = str(tiny_encoder), str(make_encoder())
    monkeypatch.setattr(encoder, "MULTILINGUAL_ENCODER", multilingual)
    for name in ("frozen", "tuned"):
        monkeypatch.setitem(presets.PRESETS[name], "encoder", default)

    def select_encoder(text, **overrides):
        request = PresetRequest(recipe, overrides)
        return select_preset(request, [text] * row_count, row_count, 2)[1].encoder

    assert select_encoder(THAI) == select_encoder("καλημέρα σας") == multilingual
    assert select_encoder("good morning") == select_encoder(THAI, encoder=default) == default


POSTS = st.text("abgh 1\uff41🌞ก", max_size=12) | st.integers(80, 200).map(lambda n: "a h " * n)


@pytest.fixture(scope="module")
def predict_file(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("neighbors")

    def predict_texts(texts):
        pd.DataFrame({"id": range(len(texts)), "text": texts}).to_parquet(directory / "in.parquet")
        table = stream_table(directory / "in.parquet", columns=["text"])
        predict_table(model.model_, table, directory / "out.parquet")
        return pd.read_parquet(directory / "out.parquet").drop(columns="id")

    return predict_texts


@settings(max_examples=20)
@given(st.lists(POSTS, max_size=5), POSTS, st.lists(POSTS, max_size=5))
def test_prediction_is_independent_of_neighboring_rows(predict_file, before, text, after):
    actual = predict_file([*before, text, *after]).iloc[[len(before)]].reset_index(drop=True)
    pd.testing.assert_frame_equal(
        actual, predict_file([text]), check_dtype=False, rtol=0, atol=1e-4
    )
