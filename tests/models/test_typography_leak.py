"""Training detects classes that were formatted differently, and ignores formatting."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fiadd import FiADDClassifier
from fiadd.datasets.readers import READERS
from fiadd.datasets.typography import remove_typography
from fiadd.models.dataset import encode_labels
from fiadd.models.typography_leak import find_typography_leak

STYLES = {
    "uppercase letters": lambda text: text[:-1] + text[-1].upper(),
    "commas": lambda text: text.replace(" ", ", "),
    "repeated spaces": lambda text: text.replace(" ", "  "),
    "line breaks": lambda text: text.replace(" ", "\n"),
    "enclosing quotation marks": lambda text: f'"{text}"',
}


def make_posts(style, rates, rows_per_class=150):
    """Return random words, formatted with `style` at each class's rate."""
    rng, labels = np.random.default_rng(0), np.repeat(range(len(rates)), rows_per_class)
    texts = [" ".join(map("".join, rng.choice(list("abcdefgh"), (3, 4)))) for _ in labels]
    is_styled = rng.random(len(labels)) < np.array(rates)[labels]
    return [style(t) if s else t for t, s in zip(texts, is_styled, strict=True)], labels


@pytest.mark.parametrize("cue", STYLES)
def test_cue_of_one_class_is_a_leak(cue):
    leak = find_typography_leak(*make_posts(STYLES[cue], [0, 0.3]), ["none", "hate"])
    assert leak.classes == ("hate", "none")
    assert leak.cue in {cue, "punctuation directly after a word"}


@pytest.mark.parametrize(
    ("rates", "is_leak"),
    [([1, 0.6], True), ([0.4, 0.4, 0, 0], True), ([0.15, 0.45], False), ([0, 0.02], False)],
)
def test_leak_requires_a_large_and_significant_ratio(rates, is_leak):
    leak = find_typography_leak(*make_posts(str.upper, rates), range(len(rates)))
    assert (leak is not None) == is_leak


@pytest.mark.parametrize("name", ["latent_hatred", "impgab", "abuseval", "irony", "edos"])
def test_only_latent_hatred_leaks(mirror, name):
    posts = READERS[name](mirror / name)
    classes, labels = encode_labels(posts.label)
    leak = find_typography_leak(posts.text.tolist(), labels, classes)
    assert (leak is not None) == (name == "latent_hatred")


@pytest.mark.parametrize("setting", [None, False])
@pytest.mark.parametrize("recipe", ["frozen", "tuned"])
def test_saved_model_ignores_a_leak_unless_disabled(
    tiny_encoder, tmp_path, caplog, recipe, setting
):
    settings = {"remove_typography": setting}
    model = FiADDClassifier(tiny_encoder, recipe=recipe, epochs=1, settings=settings)
    model.fit(*make_posts(STYLES["commas"], [0, 0.8], 110)).save(tmp_path / "model")
    loaded = FiADDClassifier.load(tmp_path / "model")
    assert loaded.model_.ngrams
    plain, styled = loaded.predict_proba(["abcd efgh", '"Abcd,  EFGH!"'])
    assert np.allclose(plain, styled, atol=1e-6) == (setting is None)
    assert ("Formatting leaks the label" in caplog.text) == (setting is None)


def test_emoji_survive():
    assert remove_typography("I ❤️ 🇲🇽, don’t YOU?👍🏽") == "i ❤️ 🇲🇽 don't you 👍 🏽"  # noqa: RUF001


@given(st.text())
def test_removal_is_idempotent(text):
    assert remove_typography(remove_typography(text)) == remove_typography(text)
