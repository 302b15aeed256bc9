"""Detect that the classes of a dataset were formatted differently when it was collected."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

from fiadd.evaluation.intervals import compute_wilson_interval

# Conventions that cleaning changes. Question and exclamation marks are absent: they carry meaning.
_CUE_PATTERNS = {
    "uppercase letters": regex.compile(r"\p{Lu}"),
    "lowercase letters": regex.compile(r"\p{Ll}"),
    "initial capitals": regex.compile(r"\A\p{Lu}"),
    "commas": regex.compile(","),
    "periods": regex.compile(r"\."),
    "final punctuation": regex.compile(r"[.!?]\Z"),
    "punctuation directly after a word": regex.compile(r"\w[.,!?:;]"),
    "spaces before punctuation": regex.compile(r" [.,!?:;](?: |\Z)"),
    "apostrophes": regex.compile("['\u2019]"),
    "curly quotation marks": regex.compile("[\u2018\u2019\u201c\u201d]"),
    "enclosing quotation marks": regex.compile(r'\A".*"\Z', regex.DOTALL),
    "repeated spaces": regex.compile("  "),
    "line breaks": regex.compile("\n"),
}
# Writers' habits make a cue at most about 3 times as frequent in one class as in another in the
# built-in datasets. Latent Hatred's cleaning makes it over 100 times as frequent.
_MIN_RATE_RATIO = 8
_MIN_LIMIT_RATIO = 2  # of the higher rate's lower 95% limit to the lower rate's upper limit
_MIN_RATE = 0.02
_MAX_ROWS_PER_CLASS = 5000


class TypographyLeak(NamedTuple):
    """A cue that is frequent in one class and nearly absent from another."""

    cue: str
    classes: tuple[Any, Any]
    rates: tuple[float, float]

    def describe(self) -> str:
        return (
            f"{self.rates[0]:.0%} of the posts labeled {self.classes[0]!r} have {self.cue}, but "
            f"{self.rates[1]:.0%} of those labeled {self.classes[1]!r}"
        )


def find_typography_leak(
    texts: Sequence[str], labels: np.ndarray, classes: Sequence[Any]
) -> TypographyLeak | None:
    """Return the cue whose presence or absence separates two classes most clearly, if any does."""
    present = np.unique(labels)
    samples = []
    for label in present:
        rows = np.flatnonzero(labels == label)
        samples.append([texts[row] for row in rows[:: 1 + len(rows) // _MAX_ROWS_PER_CLASS]])
    sizes = np.array(list(map(len, samples)))
    leak, max_ratio = None, float(_MIN_LIMIT_RATIO)
    for cue, pattern in _CUE_PATTERNS.items():
        rates = np.array([sum(bool(pattern.search(t)) for t in group) for group in samples]) / sizes
        for name, values in [(cue, rates), (f"no {cue}", 1 - rates)]:
            lower, upper = compute_wilson_interval(values, sizes)
            high, low = lower.argmax(), upper.argmin()
            ratio = lower[high] / upper[low]
            is_large = lower[high] >= _MIN_RATE and values[high] >= _MIN_RATE_RATIO * values[low]
            if is_large and ratio > max_ratio:
                pair = classes[present[high]], classes[present[low]]
                leak, max_ratio = TypographyLeak(name, pair, (values[high], values[low])), ratio
    return leak
