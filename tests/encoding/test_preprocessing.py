"""Compatibility forms, emoji, unreadable texts and long texts."""

import io
import json
import pickle
import shutil
import string
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sentencepiece
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers.pre_tokenizers import ByteLevel

from fiadd import Encoder, FiADDClassifier
from fiadd.encoding.encoder import MULTILINGUAL_ENCODER, select_encoder_name
from fiadd.encoding.fine_tuning import FrozenBackbone, TunedEncoder
from fiadd.encoding.preprocessing import replace_emoji

OPTIONS = {"preprocess": True, "split_long_texts": True}
THAI = "วันนี้อากาศดี"


def read_case(name):
    return pd.read_csv(Path(__file__).parents[1] / "cases" / name).text.tolist()


def load_encoder(directory, **options):
    encoder = Encoder(directory, **options)
    encoder.dtype = torch.float32
    return encoder


@pytest.fixture(scope="module")
def encoder(tiny_encoder):
    return load_encoder(tiny_encoder, **OPTIONS)


@pytest.fixture(scope="module")
def byte_level_encoder(make_encoder):
    directory = make_encoder("roberta", vocab_size=261)
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.RobertaTokenizer(vocab=vocabulary, merges=[]).save_pretrained(directory)
    return load_encoder(directory, **OPTIONS)


@pytest.mark.parametrize(
    "texts", [read_case("compatibility_forms.csv"), ["fine 2 go", "ﬁne ② ᵍᵒ", "ⓕⓘⓝⓔ\u3000² go"]]
)
def test_compatibility_forms_have_equal_embeddings(encoder, tiny_encoder, texts):
    assert len(np.unique(encoder.encode(texts), axis=0)) == 1
    assert len(np.unique(Encoder(tiny_encoder).encode(texts), axis=0)) > 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("🌞🌻", "sun with face sunflower"),
        ("go🐀away", "go rat away"),
        ("👍🏿 🇹🇭", "thumbs up sign dark skin tone flag TH"),
        ("👩\u200d🚀 ❤\ufe0f", "woman rocket heavy black heart"),
    ],
)
def test_unknown_emoji_are_encoded_as_their_names(encoder, text, expected):
    np.testing.assert_array_equal(encoder.encode([text]), encoder.encode([expected]))


def test_known_emoji_are_kept():
    assert replace_emoji("🌞🌻", "🌞".__eq__) == "🌞 sunflower "


@pytest.mark.parametrize("fixture", ["encoder", "byte_level_encoder"])
@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (read_case("unknown_tokens.csv"), [False, True, True, False]),
        ([f"ok {THAI}!!!", "今日は晴れ", f"we had a nice day {THAI}", "café", ""], [1, 1, 0, 0, 0]),
    ],
)
def test_unreadable_texts_are_found(request, fixture, texts, expected):
    assert request.getfixturevalue(fixture).find_unreadable(texts).tolist() == expected


def test_ascii_texts_are_checked_without_a_tokenizer(tiny_encoder):
    encoder = Encoder(tiny_encoder, **OPTIONS)
    assert not encoder.find_unreadable(["a cat", "what a day 🌞"]).any()
    assert "tokenizer" not in vars(encoder)


@pytest.mark.parametrize("text", [THAI, "Сегодня хорошая погода"])
def test_multilingual_encoder_is_selected_for_unrepresented_scripts(
    encoder, byte_level_encoder, text
):
    for default in [encoder.name, byte_level_encoder.name]:
        assert select_encoder_name(default, [text, "a cat"] * 60) == MULTILINGUAL_ENCODER
        assert select_encoder_name(default, [text, *["a café 🌞"] * 60]) == default


@pytest.mark.parametrize("preprocess", [False, True])
@pytest.mark.parametrize("text", ["a \ud83d b", "\udc00"])
def test_lone_surrogate_is_encoded_as_replacement_character(tiny_encoder, preprocess, text):
    encoder = Encoder(tiny_encoder, cache=True, preprocess=preprocess)
    replaced = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    np.testing.assert_array_equal(encoder.encode([text]), encoder.encode([replaced]))


def insert_letter(index):
    return "abc " * index + "z " + "abc " * (200 - index)


@pytest.mark.parametrize(
    "texts",
    [
        read_case("long_posts.csv")[:0:-1],
        ["abc " * 200, *map(insert_letter, [0, 70, 140, 200])],
    ],
)
def test_every_part_of_a_long_text_changes_its_embedding(tiny_encoder, texts):
    """Each text is the first one with an insertion."""
    encoder = load_encoder(tiny_encoder, **OPTIONS)
    original, *extended = encoder.encode(texts)
    assert np.linalg.norm(extended - original, axis=1).min() > 1e-2
    assert encoder.truncated == 0


@given(st.text(string.ascii_lowercase + " .\n", max_size=500))
def test_windows_cover_each_token_once_within_max_length(encoder, text):
    text = "a " * 89 + text
    ((windows, _),) = encoder.tokenizer.tokenize([text])
    expected = encoder.tokenizer.backend([text])["input_ids"][0]
    assert [token for window in windows[1:] for token in window[1:-1]] == expected[1:-1]
    assert windows[0] == expected[:89] + expected[-1:]
    assert {(window[0], window[-1]) for window in windows} == {(expected[0], expected[-1])}
    assert max(map(len, windows)) <= 90


def test_options_leave_short_ascii_texts_unchanged(encoder, tiny_encoder):
    texts = ["", "A cat. A dog.\nA bird.", "a " * 88]
    np.testing.assert_array_equal(encoder.encode(texts), load_encoder(tiny_encoder).encode(texts))


@given(st.lists(st.text("ab .🌞", max_size=400), min_size=1, max_size=5))
def test_long_text_embedding_is_independent_of_batch(encoder, texts):
    expected = np.concatenate([encoder.encode([text]) for text in texts])
    np.testing.assert_allclose(encoder.encode(texts), expected, atol=2e-5)


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("pooling", ["mean", "cls", "last"])
def test_backbone_and_tuned_encoder_match_the_encoder(tiny_encoder, pooling):
    encoder = Encoder(tiny_encoder, pooling, prompt="q ", **OPTIONS)
    texts = [*read_case("long_posts.csv"), *read_case("compatibility_forms.csv"), "🌞"]
    backbone, expected = FrozenBackbone(encoder, range(1, 2)), encoder.encode(texts)
    embeddings = backbone.compute_embeddings(backbone.encode(texts)[:, 0], backbone.top_layers)
    np.testing.assert_allclose(embeddings, expected, atol=2e-5)
    for copy in pickle.loads(pickle.dumps([encoder, TunedEncoder(encoder, 2, {})])):
        np.testing.assert_allclose(copy.encode(texts), expected, atol=2e-5)


@pytest.mark.parametrize("position", [60, 0], ids=["last", "first"])
def test_one_sentence_decides_the_label_of_a_600_word_post(tiny_encoder, position):
    rng, labels, texts = np.random.default_rng(0), np.arange(80) % 2, []
    for label in labels:
        sentences = [" ".join(rng.choice(list("abcdefgh"), 10)) + "." for _ in range(60)]
        sentences.insert(position, ["they are kind.", "they are vermin."][label])
        texts.append(" ".join(sentences))
    model = FiADDClassifier(str(tiny_encoder), recipe="frozen", objective="ace")
    assert model.fit(texts[:60], labels[:60]).score(texts[60:], labels[60:]) >= 0.9


@pytest.mark.parametrize(
    ("model_type", "file_name", "tokenizer_class"),
    [
        ("deberta-v2", "spm.model", "DebertaV2Tokenizer"),
        ("albert", "spiece.model", "AlbertTokenizer"),
    ],
)
def test_sentencepiece_tokenizer_loads(
    make_encoder, tmp_path, model_type, file_name, tokenizer_class
):
    ignore = shutil.ignore_patterns("tokenizer*")
    directory = shutil.copytree(make_encoder(model_type), tmp_path / "model", ignore=ignore)
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a cat sat on the mat", "the dog ate a hat"] * 9),
        model_writer=model,
        vocab_size=30,
        hard_vocab_limit=False,
        control_symbols=["[CLS]", "[SEP]"],
        minloglevel=2,
    )
    (directory / file_name).write_bytes(model.getvalue())
    (directory / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": tokenizer_class})
    )
    assert len(np.unique(Encoder(directory).encode(["a cat", "a dog"]), axis=0)) == 2
