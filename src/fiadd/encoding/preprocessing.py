"""The tokenizer-independent part of text preprocessing. This module imports no torch or numpy."""

__lazy_modules__ = ["regex"]

import re
import unicodedata
from collections.abc import Callable

import regex

_SURROGATE = re.compile("[\ud800-\udfff]")
# A flag, or one symbol or skin tone, followed by any variation selectors and joiners.
EMOJI_PATTERN = r"(\p{Regional_Indicator}{2}|[\p{So}\p{Extended_Pictographic}\p{Emoji_Modifier}])"
_EMOJI_SEQUENCE = EMOJI_PATTERN + r"[\ufe0e\ufe0f\u200d]*"
# The Unicode names of these are "EMOJI MODIFIER FITZPATRICK TYPE-1-2" and so on.
_SKIN_TONES = {
    "🏻": "light",
    "🏼": "medium-light",
    "🏽": "medium",
    "🏾": "medium-dark",
    "🏿": "dark",
}


def normalize_text(text: str) -> str:
    """Return the NFKC form of `text`, with U+FFFD in place of each lone surrogate."""
    return text if text.isascii() else unicodedata.normalize("NFKC", replace_surrogates(text))


def replace_surrogates(text: str) -> str:
    """Replace surrogate code points, which tokenizers reject, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def replace_emoji(text: str, is_known: Callable[[str], bool]) -> str:
    """Replace each emoji or symbol for which `is_known` is False with its Unicode name."""

    def replace_match(match: "regex.Match[str]") -> str:
        emoji = match[1]
        return match[0] if emoji == "\ufffd" or is_known(emoji) else f" {_get_emoji_name(emoji)} "

    return text if text.isascii() else regex.sub(_EMOJI_SEQUENCE, replace_match, text)


def count_letters(text: str) -> int:
    """Return the number of letters and digits in `text`, in any script."""
    return sum(map(str.isalnum, text))


def is_mostly_ascii(text: str) -> bool:
    """Return True if `text` is ASCII, or more than half of its letters and digits are."""
    if text.isascii():
        return True
    return 2 * count_letters(text.encode("ascii", "ignore").decode()) > count_letters(text)


def is_mostly_non_latin(text: str) -> bool:
    """Return True if more than half of the letters of `text` are outside the Latin script."""
    if text.isascii():
        return False
    return 2 * len(regex.findall(r"\p{Latin}", text)) < sum(map(str.isalpha, text))


def _get_emoji_name(emoji: str) -> str:
    if emoji in _SKIN_TONES:
        return f"{_SKIN_TONES[emoji]} skin tone"
    if len(emoji) == 2:  # The names of regional indicators end with the country code's letters.
        return "flag " + "".join(unicodedata.name(indicator)[-1] for indicator in emoji)
    return unicodedata.name(emoji, "emoji").lower()
