"""Express an encoder's text preprocessing as the normalizer of a `tokenizer.json`.

The patterns use the syntax of Oniguruma, in which `\\K` starts the replaced part of a match.
"""

import json
import sys
from collections import defaultdict
from functools import cache
from itertools import product
from typing import Any

import regex

from fiadd.datasets.typography import WORD_PATTERN
from fiadd.encoding.encoder import Encoder
from fiadd.encoding.network import load_tokenizer
from fiadd.encoding.preprocessing import EMOJI_PATTERN, replace_emoji
from fiadd.errors import FiaddError

Normalizer = dict[str, Any]  # an entry of tokenizer.json

_CHARACTERS_PER_TOKEN = 12  # The character limit is this multiple of `max_length`.
_MARKER = "\uffff"  # a noncharacter that marks the end of a match between two normalizers
_EMOJI_SUFFIX = r"[\ufe0e\ufe0f\u200d]*"
_WHITESPACE = r"[\s\x1c-\x1f]"  # what `str.strip` removes
_FINAL_SIGMA = r"\p{Cased}\p{Case_Ignorable}*\K\u03a3(?!\p{Case_Ignorable}*\p{Cased})"


def get_character_limit(encoder: Encoder) -> int:
    """Return the number of ASCII characters after which the exported tokenizer ends a text."""
    return _CHARACTERS_PER_TOKEN * encoder.max_length


def get_max_token_count(encoder: Encoder) -> int:
    """Return an upper bound on the tokens of one text, if the caller requests no truncation."""
    # `max_length` allows for the special tokens, and for a space that a pre-tokenizer prepends.
    return get_character_limit(encoder) + encoder.max_length


def convert_tokenizer(encoder: Encoder) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the contents of `tokenizer.json` and `tokenizer_config.json`."""
    source = load_tokenizer(encoder.directory, trust_remote_code=False)
    if not hasattr(source, "backend_tokenizer"):
        raise FiaddError(
            f"The tokenizer of {encoder.name}, a {type(source).__name__}, cannot be exported: it "
            "is implemented in Python, and has no tokenizer.json form."
        )
    definition = json.loads(source.backend_tokenizer.to_str())
    is_byte_level = "ByteLevel" in json.dumps(definition["pre_tokenizer"])
    length_limit = _build_length_limit(get_character_limit(encoder), is_byte_level)
    normalizers = _build_cleaning() if encoder.preprocess else []
    # The first limit bounds the time of the later steps, which can lengthen the text again.
    normalizers.append(_build_length_limit(8 * get_character_limit(encoder), False))
    if encoder.remove_typography:
        normalizers += _build_typography_removal()
    if encoder.preprocess:
        normalizers += _build_emoji_replacement(source)
    if encoder.prompt:
        normalizers.append({"type": "Prepend", "prepend": encoder.prompt})
    normalizers += filter(None, [definition["normalizer"], length_limit])
    definition |= {"normalizer": {"type": "Sequence", "normalizers": normalizers}}
    definition |= {"truncation": None, "padding": None}
    # Otherwise a special token in a text splits it, and each part is normalized separately.
    for token in definition["added_tokens"]:
        token["normalized"] |= not encoder.remove_typography
    config = source.special_tokens_map | {
        # The class of an architecture would replace the normalizer with its own.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": encoder.max_length,
        "model_input_names": ["input_ids", "attention_mask"],
        "truncation_side": source.truncation_side,
        "add_prefix_space": bool(getattr(source, "add_prefix_space", False)),
        "split_special_tokens": encoder.remove_typography or source.split_special_tokens,
    }
    return definition, config


def _build_length_limit(limit: int, is_byte_level: bool) -> Normalizer:
    """Keep the longest prefix that cannot have more than `limit` tokens.

    `pipeline` disables a tokenizer's truncation unless the caller passes `truncation=True`.
    """
    unit, count = (r"[\x00-\x7f]{1,4}|[\s\S]", limit // 4) if is_byte_level else (r"[\s\S]", limit)
    return _build_replacement(rf"\A(?>{unit}){{{min(count, 100_000)}}}\K[\s\S]+", "")


def _build_cleaning() -> list[Normalizer]:
    """Return the equivalent of `clean_text` followed by `normalize_text`."""
    return [
        _build_replacement(r"\r\n", "\n"),
        _build_replacement(rf"\A{_WHITESPACE}+|(?<!{_WHITESPACE}){_WHITESPACE}++\z", ""),
        {"type": "NFKC"},
    ]


def _build_typography_removal() -> list[Normalizer]:
    """Return the equivalent of `remove_typography`."""
    word = _expand_properties(WORD_PATTERN.pattern.replace("'", "['\u2019]"))
    separator = rf"(?:(?!{word})[\s\S])++"
    return [
        _build_replacement(_FINAL_SIGMA, "\u03c2"),
        {"type": "Lowercase"},
        _build_replacement(rf"(?:{word})\K", _MARKER),
        _build_replacement(rf"\A{separator}(?!\z)|(?<={_MARKER}){separator}", ""),
        # A text without words has no marker, and keeps its apostrophes.
        _build_replacement(f"\u2019(?=[^{_MARKER}]*+{_MARKER})", "'"),
        _build_replacement(rf"{_MARKER}\z", ""),
        _build_replacement(_MARKER, " "),
    ]


def _build_emoji_replacement(source: Any) -> list[Normalizer]:
    """Return the equivalent of `replace_emoji`, for the transformers tokenizer `source`."""
    characters = _join_all_characters()
    indicators = regex.findall(r"\p{Regional_Indicator}", characters)
    symbols = regex.findall(EMOJI_PATTERN, regex.sub(r"\p{Regional_Indicator}", "", characters))
    symbols += [*map("".join, product(indicators, repeat=2)), *indicators]
    token_ids = source(symbols, add_special_tokens=False)["input_ids"]
    patterns_by_name = defaultdict(list)
    for symbol, ids in zip(symbols, token_ids, strict=True):
        is_known = bool(ids) and source.unk_token_id not in ids
        if not is_known and (name := replace_emoji(symbol, lambda _: False)) != symbol:
            # A single regional indicator must not match the second half of a flag.
            guard = f"(?<![{indicators[0]}-{indicators[-1]}])" if symbol in indicators else ""
            patterns_by_name[name].append(guard + symbol)
    if not patterns_by_name:
        return []
    return [
        _build_replacement(rf"{_expand_properties(EMOJI_PATTERN)}\K", _MARKER),
        *(
            _build_replacement(f"(?:{'|'.join(patterns)}){_MARKER}{_EMOJI_SUFFIX}", name)
            for name, patterns in patterns_by_name.items()
        ),
        _build_replacement(_MARKER, ""),
    ]


def _build_replacement(pattern: str, content: str) -> Normalizer:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _expand_properties(pattern: str) -> str:
    """Replace each Unicode property with its ranges: Oniguruma may have another Unicode version."""
    return regex.sub(r"\\p\{\w+\}", lambda match: _format_ranges(match[0]), pattern)


@cache
def _format_ranges(unicode_property: str) -> str:
    runs = regex.findall(f"{unicode_property}+", _join_all_characters())
    ranges = (rf"\x{{{ord(run[0]):x}}}-\x{{{ord(run[-1]):x}}}" for run in runs)
    return f"[{''.join(ranges)}]"


@cache
def _join_all_characters() -> str:
    return "".join(map(chr, range(sys.maxunicode + 1)))
