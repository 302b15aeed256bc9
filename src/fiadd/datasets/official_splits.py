"""Checks of splits that a dataset brings, which are kept as they are."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from fiadd.datasets.splits import get_duplicate_key
from fiadd.errors import FiaddError
from fiadd.io.cells import format_items
from fiadd.io.labeled import SPLIT_NAMES

logger = logging.getLogger(__name__)


def count_split_duplicates(texts: Iterable[str], splits: Iterable[str]) -> dict[str, int]:
    """Return how many rows of a split have a near-duplicate in an earlier split.

    The keys are `validation_in_train`, `test_in_train` and `test_in_validation`, for the splits
    that have rows.
    """
    keys = defaultdict(list)
    for text, split in zip(texts, splits, strict=True):
        keys[split].append(get_duplicate_key(text))
    return {
        f"{later}_in_{earlier}": sum(map(set(keys[earlier]).__contains__, keys[later]))
        for earlier, later in combinations([name for name in SPLIT_NAMES if name in keys], 2)
    }


def describe_split_duplicates(counts: Mapping[str, int]) -> str:
    """Return a sentence that states the output of `count_split_duplicates`."""
    parts = [f"{key.replace('_', ' ')}: {count:,}" for key, count in counts.items()]
    consequence = " They are kept, so the scores may be optimistic." if any(counts.values()) else ""
    return f"Posts with a near-duplicate in another split: {'; '.join(parts)}.{consequence}"


def check_split_classes(labels: Sequence[object], splits: Sequence[str]) -> None:
    """Raise if a split has a label that the train split lacks, and warn about the reverse."""
    classes = defaultdict(set)
    for label, split in zip(labels, splits, strict=True):
        classes[split].add(label)
    train_classes = classes.pop("train", set())
    for split, split_classes in classes.items():
        if unseen := sorted(split_classes - train_classes, key=str):
            raise FiaddError(
                f"The {split} split has the labels {format_items(unseen)}, which the train split "
                f"lacks; it has {format_items(sorted(train_classes, key=str))}."
            )
        if missing := sorted(train_classes - split_classes, key=str):
            logger.warning("The %s split has no post labeled %s.", split, format_items(missing))
