"""Explain predictions by word occlusion: classify each text again without each of its words."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched, chain
from typing import NamedTuple

import numpy as np
import regex

from fiadd.errors import FiaddError
from fiadd.models.dataset import clean_texts
from fiadd.models.model import Model

DEFAULT_WORD_COUNT = 5
_MIN_EFFECT = 0.01
_MAX_DISPLAY_LENGTH = 40  # characters of a word in a table cell

# A text with more distinct words than this is screened: groups of words are removed together, and
# each round keeps the words of the most influential groups, up to its limit.
_MAX_UNSCREENED_WORDS = 64
_SCREENING_LIMITS = (2048, 256, 32)
_GROUP_COUNT = 32

_TEXTS_PER_CHUNK = 64
_CHARACTERS_PER_CALL = 500_000  # bounds the perturbed texts in memory

# Thai, Lao, Khmer and Myanmar are the scripts whose line breaks require a dictionary.
_COMPLEX_SCRIPT = r"\p{Line_Break=Complex_Context}"
_KATAKANA = r"[\p{Katakana}\u30fc]"
_LETTER = rf"[\w--[\p{{Han}}\p{{Hiragana}}{_KATAKANA}{_COMPLEX_SCRIPT}]]"
_WORD = regex.compile(
    rf"""
    https?://[!-~]+
    | [@\#]? {_LETTER}+ (?: ['\u2019*$@!\-\p{{Cf}}]{{1,4}} {_LETTER}+ )*
    | \p{{Hiragana}}+ | {_KATAKANA}+
    | (?: (?={_COMPLEX_SCRIPT}) \X ){{1,3}}
    | \p{{Regional_Indicator}}{{1,2}}  # Matching a run of flags by grapheme is quadratic.
    | (?= [\p{{Han}}\p{{So}}\p{{Extended_Pictographic}}\p{{Emoji_Modifier}}] ) \X
    """,
    regex.VERBOSE | regex.VERSION1,
)
_PLACEHOLDER = "\ud800"  # `clean_texts` replaces lone surrogates, so no text contains one.
_PLACEHOLDERS_BETWEEN_LETTERS = regex.compile(
    rf"(?<={_LETTER}) ?{_PLACEHOLDER}++(?={_LETTER})", regex.VERSION1
)


class WordEffect(NamedTuple):
    """`effect` is the decrease in the log-odds of the class when `word` is removed."""

    word: str
    effect: float


class _Word(NamedTuple):
    spelling: str  # of the first occurrence
    spans: list[tuple[int, int]]  # of every occurrence


class _Post(NamedTuple):
    text: str
    class_index: int
    candidates: list[_Word]


def explain_texts(
    model: Model,
    texts: Sequence[str],
    class_indices: Iterable[int],
    word_count: int = DEFAULT_WORD_COUNT,
    advance: Callable[[int], object] | None = None,
) -> list[list[WordEffect]]:
    """Return each text's `word_count` words with the largest absolute effect on its class.

    All occurrences of a word are removed together, regardless of case. A text is classified at most
    132 times, so the time is linear in its length. Screening can miss a word, but every returned
    effect is that of removing the one word from the whole text.
    """
    if not isinstance(word_count, int | np.integer) or word_count < 1:
        raise FiaddError(f"word_count must be a positive integer; got {word_count!r}.")
    encoder = model.get_encoder()
    pairs = zip(clean_texts(texts, encoder.preprocess), class_indices, strict=True)
    explanations = []
    for chunk in batched(pairs, _TEXTS_PER_CHUNK):
        uncached_model = replace(model, encoder=encoder.copy_without_cache())
        posts = [_Post(text, class_index, _find_words(text)) for text, class_index in chunk]
        _screen_candidates(uncached_model, posts)
        groups = [[[word] for word in post.candidates] for post in posts]
        for post, effects in zip(
            posts, _measure_effects(uncached_model, posts, groups), strict=True
        ):
            explanations.append(
                [
                    WordEffect(post.candidates[index].spelling, float(effects[index]))
                    for index in _rank_effects(effects)[:word_count]
                    if abs(effects[index]) >= _MIN_EFFECT
                ]
            )
        if advance:
            advance(len(chunk))
    return explanations


def format_explanation(effects: Iterable[WordEffect]) -> str:
    """Return a table cell such as `awful (+2.31); not (-0.40)`."""
    limit = _MAX_DISPLAY_LENGTH
    return "; ".join(
        f"{word[:limit]}{'…' * (len(word) > limit)} ({effect:+.2f})" for word, effect in effects
    )


def _find_words(text: str) -> list[_Word]:
    """Return the distinct words of `text`, in order of first occurrence.

    An emoji is a word, and punctuation is not. In scripts without spaces, the unit is a Han
    character, a run of one kana script, or three grapheme clusters.
    """
    words: dict[str, _Word] = {}
    for match in _WORD.finditer(text):
        key = unicodedata.normalize("NFKC", match[0]).casefold()
        words.setdefault(key, _Word(match[0], [])).spans.append(match.span())
    return list(words.values())


def _remove_words(text: str, words: Iterable[_Word]) -> str:
    """Delete `words` from `text`, without leaving a double space or joining their neighbors."""
    bounds = [0, *sorted(chain.from_iterable(span for word in words for span in word.spans))]
    pieces = [text[start:stop] for start, stop in batched([*bounds, len(text)], 2)]
    marked = _PLACEHOLDERS_BETWEEN_LETTERS.sub(" ", _PLACEHOLDER.join(pieces))
    remainder = marked.replace(f" {_PLACEHOLDER}", "").replace(_PLACEHOLDER, "")
    return remainder if pieces[0] else remainder.lstrip(" ")


def _screen_candidates(model: Model, posts: list[_Post]) -> None:
    """Reduce the candidates of each post to at most `_MAX_UNSCREENED_WORDS`, in place."""
    for limit in _SCREENING_LIMITS:
        long_posts = [p for p in posts if len(p.candidates) > max(limit, _MAX_UNSCREENED_WORDS)]
        groups = [
            list(batched(post.candidates, -(-len(post.candidates) // _GROUP_COUNT)))
            for post in long_posts
        ]
        all_effects = _measure_effects(model, long_posts, groups)
        for post, post_groups, effects in zip(long_posts, groups, all_effects, strict=True):
            ranked = [word for index in _rank_effects(effects) for word in post_groups[index]]
            post.candidates[:] = ranked[:limit]


def _rank_effects(effects: np.ndarray) -> np.ndarray:
    return np.argsort(-np.abs(effects), stable=True)


def _measure_effects(
    model: Model, posts: Sequence[_Post], groups: Sequence[Sequence[Sequence[_Word]]]
) -> Iterator[np.ndarray]:
    """Yield, for each post, the effect of removing each of its `groups` of words."""
    variants = (
        _remove_words(post.text, group)
        for post, post_groups in zip(posts, groups, strict=True)
        for group in [(), *post_groups]
    )
    rows = chain.from_iterable(
        model.classify_texts(texts).probabilities for texts in _split_by_characters(variants)
    )
    for post, post_groups in zip(posts, groups, strict=True):
        probabilities = np.array([next(rows) for _ in range(1 + len(post_groups))])
        # 1 - p would round to 0 for a confident prediction.
        others = np.delete(probabilities, post.class_index, 1).sum(1)
        log_odds = np.log(probabilities[:, post.class_index].clip(1e-300) / others.clip(1e-300))
        yield log_odds[0] - log_odds[1:]


def _split_by_characters(texts: Iterable[str]) -> Iterator[list[str]]:
    chunk, character_count = [], 0
    for text in texts:
        chunk.append(text)
        character_count += len(text)
        if character_count >= _CHARACTERS_PER_CALL:
            yield chunk
            chunk, character_count = [], 0
    yield chunk
