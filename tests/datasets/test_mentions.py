import re

import pytest

from fiadd.datasets import mentions
from fiadd.datasets.download import list_remote_files
from fiadd.datasets.mentions import MAX_ROW_COUNT, MENTIONS_PATH, generate_mentions
from fiadd.errors import FiaddError
from fiadd.evaluation.hatecheck import read_hatecheck
from fiadd.io.yaml_file import read_yaml

NGRAM_LENGTH = 6


@pytest.fixture(scope="module")
def rows():
    return generate_mentions(MAX_ROW_COUNT, seed=0)


def normalize_text(text):
    return " ".join(re.findall(r"\w+", re.sub(r"['\u2019]", "", text.lower())))


def mask_identity_terms(texts):
    """Normalize `texts`, and replace each term or placeholder, with its article, by one token."""
    terms = {
        re.sub("^an? ", "", normalize_text(term))
        for entry in read_yaml(MENTIONS_PATH)["groups"].values()
        for term in re.split("[;|]", entry)[1:]
    }
    alternatives = "|".join(sorted(terms, key=len, reverse=True))
    pattern = re.compile(rf"\b(?:an? )?(?:_mask_|{alternatives})(?: people| person)?\b")
    normalized = (normalize_text(re.sub(r"\[\w+\]", " _mask_ ", text)) for text in texts)
    return [tuple(pattern.sub("_mask_", text).split()) for text in normalized]


def list_ngrams(words, length):
    return [words[index : index + length] for index in range(len(words) - length + 1)]


def find_overlaps(texts, templates):
    """Return whether each text contains a whole template or NGRAM_LENGTH words in a row of one."""
    ngrams = {
        ngram
        for words in mask_identity_terms(templates)
        if words
        for ngram in list_ngrams(words, min(len(words), NGRAM_LENGTH))
    }
    lengths = {len(ngram) for ngram in ngrams}
    return [
        any(not ngrams.isdisjoint(list_ngrams(words, length)) for length in lengths)
        for words in mask_identity_terms(texts)
    ]


def test_find_overlaps_detects_short_templates_and_ngrams():
    templates = ["[IDENTITY_P] knit.", "Once a [IDENTITY_S] sold me two red kites."]
    texts = ["Yes, Sikhs KNIT!", "An Arab sold me two red kites", "An Arab sold me two red hats"]
    assert find_overlaps(texts, templates) == [True, True, False]


def test_no_text_overlaps_hatecheck(mirror, rows):
    (remote_file,) = list_remote_files("hatecheck")
    overlaps = find_overlaps(
        rows.text, read_hatecheck(mirror / remote_file.file).case_templ.unique()
    )
    # The failure message must not reveal the held-out templates.
    if template_ids := sorted(set(rows.template[overlaps])):
        pytest.fail(f"Templates that overlap HateCheck: {template_ids}", pytrace=False)


def test_seed_determines_rows_and_prefixes(rows):
    assert generate_mentions(200, seed=0).equals(rows.head(200))
    assert not generate_mentions(200, seed=1).text.equals(rows.text.head(200))


def test_texts_are_distinct_and_have_no_unfilled_slot(rows):
    assert list(rows) == ["id", "text", "label", "kind", "template", "group"]
    assert len(rows) == rows.id.nunique() == rows.text.nunique() == MAX_ROW_COUNT
    assert not rows.text.str.contains(r"[]{}|[]").any()
    assert rows.template.nunique() > 300


@pytest.mark.parametrize("row_count", [1000, 6000, MAX_ROW_COUNT])
def test_prefix_is_balanced_over_kinds_and_groups(rows, row_count):
    prefix = rows.head(row_count)
    assert prefix.label.value_counts(normalize=True).to_dict() == {"none": 0.62, "hate": 0.38}
    assert prefix.kind.value_counts(normalize=True).to_dict() == pytest.approx(
        rows.kind.value_counts(normalize=True).to_dict()
    )
    hate_rates = prefix.query("group != ''").label.eq("hate").groupby(prefix.group).mean()
    assert set(hate_rates.index) == set(read_yaml(MENTIONS_PATH)["groups"])
    assert hate_rates.max() - hate_rates.min() < 200 / row_count


def test_typo_rate_is_equal_for_both_labels(monkeypatch):
    monkeypatch.setattr(mentions, "_insert_typo", lambda text, rng: f"{text} <typo>")
    marked = generate_mentions(6000, seed=0)
    typo_rates = marked.text.str.endswith("<typo>").groupby(marked.label).mean()
    assert typo_rates.tolist() == pytest.approx([0.08, 0.08], abs=0.015)


@pytest.mark.parametrize("row_count", [-1, MAX_ROW_COUNT + 1])
def test_row_count_out_of_range_is_rejected(row_count):
    with pytest.raises(FiaddError, match=f"row_count .* not {row_count}"):
        generate_mentions(row_count, seed=0)
