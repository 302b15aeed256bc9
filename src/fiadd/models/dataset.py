"""The datasets that `fit_model` accepts, and the mapping from labels to class indices."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np

from fiadd.io.cells import clean_text, format_cell

# Maps each label to its class, as a dictionary or as [label, class] pairs.
ClassMap = Mapping[Any, Any] | Sequence[Sequence[Any]]


def encode_labels(
    labels: Iterable[Any], class_map: ClassMap | None = None
) -> tuple[list[Any], np.ndarray]:
    """Return the classes and each label's class index.

    Classes are in order of first appearance in `class_map`. Without `class_map`, each distinct
    label is a class, and the classes are sorted.
    """
    labels = list(labels)
    if class_map is None:
        class_map = {label: label for label in sorted(set(labels))}
    pairs = class_map.items() if isinstance(class_map, Mapping) else class_map
    class_indices: dict[Any, int] = {}
    label_indices = {
        label: class_indices.setdefault(name, len(class_indices)) for label, name in pairs
    }
    return list(class_indices), np.array([label_indices[label] for label in labels], int)


def clean_texts(texts: Iterable[str], preprocess: bool) -> list[str]:
    """Return the texts as the encoder and the n-grams receive them, in training and prediction.

    Without `preprocess`, only lone surrogates are replaced, because no tokenizer accepts them.
    """
    return list(map(clean_text if preprocess else format_cell, texts))


@dataclass(frozen=True)
class TextDataset:
    """Texts with their class indices. An entry of `implied` is empty or None if there is none."""

    texts: Sequence[str]
    labels: np.ndarray
    classes: Sequence[Any]
    implied: Sequence[str | None]
    groups: Sequence[str] | None = None  # the output of `get_group_keys`
    # (rows, classes), summing to 1 in each row. `labels` then holds the most probable classes.
    soft_labels: np.ndarray | None = None
    sample_weights: np.ndarray | None = None  # positive; only their ratios matter

    def select_rows(self, mask: np.ndarray) -> Self:
        return type(self)(
            list(compress(self.texts, mask)),
            self.labels[mask],
            self.classes,
            list(compress(self.implied, mask)),
            None if self.groups is None else list(compress(self.groups, mask)),
            *select_targets(self, mask),
        )


@dataclass(frozen=True)
class EncodedDataset:
    """The inputs of a head, with their class indices."""

    keys: Sequence[str]  # texts, or hashes of vectors; splits keep rows with equal keys together
    labels: np.ndarray
    classes: Sequence[Any]
    inputs: np.ndarray
    has_implied: np.ndarray
    implied: np.ndarray  # one row for each true entry of `has_implied`
    groups: Sequence[str] | None = None  # the output of `get_group_keys`
    # (rows, classes), summing to 1 in each row. `labels` then holds the most probable classes.
    soft_labels: np.ndarray | None = None
    sample_weights: np.ndarray | None = None  # positive; only their ratios matter

    def get_keys_and_groups(self, indices: np.ndarray) -> tuple[list[str], list[str] | None]:
        """Return the arguments with which a split or bootstrap keeps related rows together."""
        groups = None if self.groups is None else [self.groups[index] for index in indices]
        return [self.keys[index] for index in indices], groups


def select_targets(
    dataset: TextDataset | EncodedDataset, rows: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the soft labels and the sample weights of `rows`, a mask or indices."""
    soft_labels, weights = dataset.soft_labels, dataset.sample_weights
    return (
        None if soft_labels is None else soft_labels[rows],
        None if weights is None else weights[rows],
    )
