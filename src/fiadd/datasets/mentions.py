"""A model-written, model-labelled training set that counters identity-term bias."""

import random
import re
import zlib
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fiadd.datasets.registry import MENTIONS_PATH
from fiadd.errors import FiaddError
from fiadd.io.yaml_file import read_yaml

MAX_ROW_COUNT = 20_000
_TYPO_RATE = 0.08
_DIGITS = str.maketrans("aeiost", "431057")
_PLACEHOLDER = re.compile(r"\{(\w+)\}|\[([^][]*)\]")
_ARTICLE_BEFORE_VOWEL = re.compile(r"\ba (?=[aeiou]|lgbt)(?!eu|use)", re.IGNORECASE)


def generate_mentions(row_count: int, seed: int) -> pd.DataFrame:
    """Return `row_count` distinct texts. A smaller `row_count` gives a prefix of the same rows.

    Kinds and groups are drawn without replacement, so each prefix is balanced over both.
    `template` changes only with the template's text. `group` is "" if the text has no group.
    """
    if not 0 <= row_count <= MAX_ROW_COUNT:
        raise FiaddError(f"row_count must be between 0 and {MAX_ROW_COUNT}, not {row_count}.")
    grammar, rng = read_yaml(MENTIONS_PATH), random.Random(seed)
    kinds = grammar["kinds"]
    groups = {name: _parse_group(entry) for name, entry in grammar["groups"].items()}
    kind_cycle = _cycle_shuffled(kinds, rng)
    group_cycles = {label: _cycle_shuffled(groups, rng) for label in ("none", "hate")}
    rows = []
    seen: set[str] = set()
    for index in range(row_count):
        kind = next(kind_cycle)
        label, templates = kinds[kind]["label"], kinds[kind]["templates"].splitlines()
        group = "" if kinds[kind].get("has_group") == "false" else next(group_cycles[label])
        slots, has_typo = grammar["fillers"] | groups.get(group, {}), rng.random() < _TYPO_RATE
        while True:
            template = rng.choice(templates)
            sentence = _format_sentence(_fill_slots(template, slots, rng))
            text = _insert_typo(sentence, rng) if has_typo else sentence
            if seen.isdisjoint((sentence, text)):
                break
        seen.update((sentence, text))
        template_id = f"{kind}-{zlib.crc32(template.encode()):08x}"
        rows.append((f"mention-{index}", text, label, kind, template_id, group))
    return pd.DataFrame(rows, columns=["id", "text", "label", "kind", "template", "group"])


def _parse_group(entry: str) -> dict[str, str]:
    fields = entry.split("; ")
    names = ("weight", "plural", "singular", "adjective", "predicate")
    return {"predicate": fields[3]} | dict(zip(names, fields, strict=False))


def _cycle_shuffled(entries: dict[str, Any], rng: random.Random) -> Iterator[str]:
    """Yield each key `weight` times per cycle, and shuffle each cycle."""
    keys = [key for key, entry in entries.items() for _ in range(int(entry["weight"]))]
    while True:
        yield from rng.sample(keys, len(keys))


def _fill_slots(template: str, slots: dict[str, str], rng: random.Random) -> str:
    def choose_value(match: re.Match[str]) -> str:
        values = slots[match[1]] if match[1] else match[2]
        return _fill_slots(rng.choice(values.split("|")), slots, rng)

    return _PLACEHOLDER.sub(choose_value, template)


def _format_sentence(text: str) -> str:
    text = _ARTICLE_BEFORE_VOWEL.sub("an ", " ".join(text.split()).replace(" ,", ","))
    return text[0].upper() + text[1:]


def _insert_typo(text: str, rng: random.Random) -> str:
    """Change one word of at least 4 letters, so that "no" and "not" stay intact."""
    if not (words := list(re.finditer(r"[A-Za-z]{4,}", text))):
        return text
    word = rng.choice(words)
    index = rng.randrange(word.start() + 1, word.end() - 1)
    head, letter, tail = text[:index], text[index], text[index + 1 :]
    variants = [
        head + tail[0] + letter + tail[1:],
        head + tail,
        head + letter * 2 + tail,
        f"{head} {letter}{tail}",
        head + letter + tail.replace(" ", "", 1),
        head + letter.translate(_DIGITS) + tail,
    ]
    return rng.choice([variant for variant in variants if variant != text])
