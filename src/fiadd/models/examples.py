"""Convert a labeled file into the rows that a model is trained and scored on."""

__lazy_modules__ = ["fiadd.datasets.official_splits", "fiadd.datasets.votes"]

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fiadd.datasets.official_splits import check_split_classes, count_split_duplicates
from fiadd.datasets.splits import get_group_keys
from fiadd.datasets.votes import aggregate_ratings, count_ties
from fiadd.io.labeled import SPLIT_NAMES, LabeledDataset
from fiadd.models.dataset import TextDataset, encode_labels


@dataclass(frozen=True)
class Examples:
    """One row for each post or item. The test rows are apart from all others."""

    development: TextDataset  # the train and validation rows
    validation_mask: np.ndarray  # of `development`
    test: TextDataset | None
    description: dict[str, Any]  # entries of `ModelMetadata.data`


def create_examples(posts: LabeledDataset) -> Examples:
    """Aggregate the ratings of `posts` if it has items, and separate its splits if it has any."""
    classes, labels = encode_labels(posts.labels)
    if posts.splits is not None:
        check_split_classes(posts.labels, posts.splits)
    description: dict[str, Any] = {}
    soft_labels = None
    if posts.items is not None:
        description["ratings"] = len(labels)
        posts, votes = aggregate_ratings(posts, labels, len(classes))
        labels, soft_labels = votes.argmax(1), votes / votes.sum(1, keepdims=True)
        description["items_with_disagreement"] = int((soft_labels.max(1) < 1).sum())
        description["items_tied"] = count_ties(votes)
    splits = np.array(posts.splits or ["train"] * len(labels))
    if (splits != "train").any():
        counts = Counter(splits.tolist())
        description["splits"] = {name: counts[name] for name in SPLIT_NAMES if counts[name]}
        description["duplicates"] = count_split_duplicates(posts.texts, splits.tolist())
    dataset = TextDataset(posts.texts, labels, classes, posts.implied, posts.groups, soft_labels)

    def select_split(mask: np.ndarray) -> TextDataset:
        """Groups are resolved after the selection, so that a test row cannot connect two others."""
        subset = dataset.select_rows(mask)
        groups = None if subset.groups is None else get_group_keys(subset.texts, subset.groups)
        return replace(subset, groups=groups)

    is_test = splits == "test"
    development = select_split(~is_test)
    description["digest"] = posts.select_rows(np.flatnonzero(~is_test).tolist()).digest
    if development.groups is not None:
        description["groups"] = len(set(development.groups))
    test = select_split(is_test) if is_test.any() else None
    return Examples(development, splits[~is_test] == "validation", test, description)
