"""F1 scores of predictions, and their means and paired differences over seeds and test posts."""

__lazy_modules__ = ["fiadd.datasets.splits"]

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fiadd.datasets.splits import get_group_keys
from fiadd.evaluation.intervals import Estimate, estimate_over_seeds
from fiadd.evaluation.metrics import (
    bootstrap_class_f1,
    compute_class_f1,
    compute_confusion_matrix,
    pack_fractions,
)


class SeedScore(NamedTuple):
    """One seed's score, and its value in each bootstrap replicate of the test posts."""

    value: float
    replicates: np.ndarray


def average_class_f1(
    class_f1: np.ndarray, replicates: np.ndarray, class_indices: Sequence[int], scale: float = 1
) -> SeedScore:
    """Return `scale` times the mean F1 of the classes at `class_indices`.

    `class_f1` has shape (classes,), and `replicates` has shape (replicates, classes).
    """
    columns = list(class_indices)
    return SeedScore(
        scale * float(class_f1[columns].mean()), scale * replicates[:, columns].mean(1)
    )


def estimate_mean_score(scores: Sequence[SeedScore]) -> Estimate:
    """Return the mean of `scores`, which holds one score for each seed."""
    return estimate_over_seeds([s.value for s in scores], [s.replicates for s in scores])


def subtract_baselines(
    scores: Sequence[SeedScore], *baselines: Sequence[SeedScore]
) -> list[SeedScore]:
    """Return each of `scores` minus the mean of `baselines`, paired by seed and by test post.

    All sequences list the same seeds in the same order.
    """
    return [
        SeedScore(
            score.value - float(np.mean([baseline.value for baseline in paired])),
            score.replicates - np.mean([baseline.replicates for baseline in paired], 0),
        )
        for score, *paired in zip(scores, *baselines, strict=True)
    ]


@dataclass(frozen=True)
class Predictions:
    """One seed's held-out texts, with their true and predicted class indices.

    `groups` has one value per text, such as its thread or author. `keys` is the output of
    `get_group_keys`, if the caller has it; `texts` and `groups` are then unused.
    """

    texts: Sequence[str]
    y_true: np.ndarray
    y_pred: np.ndarray
    class_count: int
    groups: Sequence[Hashable] | None = None
    keys: Sequence[str] | None = None

    @cached_property
    def counts(self) -> np.ndarray:
        """The confusion matrix."""
        return compute_confusion_matrix(self.y_true, self.y_pred, self.class_count)

    @cached_property
    def class_f1(self) -> np.ndarray:
        return compute_class_f1(self.counts)

    @cached_property
    def replicates(self) -> np.ndarray:
        """Each class's F1 in each bootstrap replicate. Duplicates and groups share a weight."""
        keys = get_group_keys(self.texts, self.groups) if self.keys is None else self.keys
        return bootstrap_class_f1(self.y_true, self.y_pred, self.class_count, keys)


def compute_macro_f1(probabilities: np.ndarray, y_true: np.ndarray) -> float:
    """Return the macro-F1 of the most probable classes, over all columns of `probabilities`."""
    return _round_macro_f1(Predictions((), y_true, probabilities.argmax(1), probabilities.shape[1]))


def compute_f1_scores(
    texts: Sequence[str], y_true: np.ndarray, y_pred: np.ndarray, classes: Sequence[str]
) -> dict[str, Any]:
    """Return the F1 scores of a record, with the bootstrap replicates that intervals need."""
    predictions = Predictions(texts, y_true, y_pred, len(classes))
    return {
        "macro_f1": _round_macro_f1(predictions),
        "class_f1": dict(zip(classes, predictions.class_f1.round(6).tolist(), strict=True)),
        "replicates": pack_fractions(predictions.replicates),
    }


def compare_predictions(
    predictions: Sequence[Predictions], baseline: Sequence[Predictions]
) -> Estimate:
    """Return the paired difference in macro-F1 of two models tested on the same posts."""
    class_indices = _find_present_classes([*predictions, *baseline])
    scores = (_score_seeds(each, class_indices) for each in (predictions, baseline))
    return estimate_mean_score(subtract_baselines(*scores))


def summarize_predictions(
    predictions: Sequence[Predictions], class_names: Sequence[str]
) -> dict[str, Any]:
    """Return macro-F1 and each class's scores as JSON. Counts are summed over the seeds."""
    counts = np.sum([each.counts for each in predictions], axis=0)
    class_indices = _find_present_classes(predictions)
    class_scores = {
        class_names[index]: {
            "precision": float(counts[index, index] / max(1, counts[:, index].sum())),
            "recall": float(counts[index, index] / max(1, counts[index].sum())),
            **_summarize_f1("f1", predictions, [index]),
            "support": round(counts[index].sum() / len(predictions)),
        }
        for index in class_indices
    }
    return {
        **_summarize_f1("macro_f1", predictions, class_indices),
        "accuracy": float(counts.trace() / counts.sum()),
        "rows": round(counts.sum() / len(predictions)),
        "classes": class_scores,
    }


def _round_macro_f1(predictions: Predictions) -> float:
    return round(float(predictions.class_f1.mean()), 6)


def _find_present_classes(predictions: Sequence[Predictions]) -> list[int]:
    """Return the classes in `y_true` or `y_pred`. As in scikit-learn, macro-F1 is over these."""
    counts = np.sum([each.counts for each in predictions], axis=0)
    return np.flatnonzero(counts.sum(0) + counts.sum(1)).tolist()


def _score_seeds(predictions: Sequence[Predictions], class_indices: list[int]) -> list[SeedScore]:
    return [average_class_f1(each.class_f1, each.replicates, class_indices) for each in predictions]


def _summarize_f1(
    key: str, predictions: Sequence[Predictions], class_indices: list[int]
) -> dict[str, Any]:
    estimate = estimate_mean_score(_score_seeds(predictions, class_indices))
    return {key: estimate.value, f"{key}_interval": np.clip(estimate.get_interval(), 0, 1).tolist()}
