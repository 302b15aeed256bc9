"""Train a model and estimate its held-out scores, allowing for the selection of its objective."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fiadd.datasets.splits import FOLD_COUNT
from fiadd.evaluation.calibration import compute_calibration_metrics, compute_cross_entropies
from fiadd.evaluation.scores import Predictions, summarize_predictions
from fiadd.io.cells import format_items
from fiadd.io.labeled import LabeledDataset
from fiadd.models.calibration import (
    Classification,
    apply_calibrator,
    calibrate_out_of_fold,
    fit_calibrator,
)
from fiadd.models.comparison import Comparison, compare_with_ace, create_predictions, plan_holdout
from fiadd.models.dataset import select_targets
from fiadd.models.fit import FitResult, train_model
from fiadd.models.metadata import HeadOnlyRecord
from fiadd.models.preparation import PreparedFit
from fiadd.models.progress import ProgressReporter, ignore_progress
from fiadd.training.objectives import get_objective

logger = logging.getLogger(__name__)


def warn_about_rare_classes(posts: LabeledDataset) -> None:
    """Log the classes that have fewer posts than there are folds."""
    if rare := {name for name, size in Counter(posts.labels).items() if size < FOLD_COUNT}:
        rows = [
            row for row, label in zip(posts.row_numbers, posts.labels, strict=True) if label in rare
        ]
        logger.warning(
            "Classes with fewer than %d posts: %s (rows: %s). Every class has the same weight in "
            "macro-F1, so check that these labels are not typos.",
            FOLD_COUNT,
            format_items(sorted(rare)),
            format_items(rows),
        )


def train_scored_model(
    prepared: PreparedFit,
    seed: int,
    select_objective: bool = False,
    progress: ProgressReporter = ignore_progress,
) -> FitResult:
    """Like `train_model`, with `scores` and `notes` in the model's metadata.

    With `select_objective`, which requires a frozen encoder, the model is trained with ACE if that
    scores higher than the objective of `prepared`.
    """
    plan = plan_holdout(prepared.dataset, seed, select_objective)
    if not plan:
        logger.warning(
            "There are too few distinct posts or groups for a holdout split, so there is no score."
        )
        return train_model(prepared, seed, progress)
    comparison = compare_with_ace(prepared, plan, progress)
    difference = comparison.summarize_difference()
    if select_objective and difference["gain"] < 0:
        prepared = prepared.with_objective("ace")
    result = train_model(prepared, seed, progress)

    objective, method = result.config.training.objective_name, plan.describe_method()
    notes = [f"The comparison is of heads alone, on frozen embeddings: {method}"]
    scores: dict[str, Any] = {}
    if select_objective:
        scores = score_rows(result, *_classify_with_nested_selection(result, comparison, seed))
    elif len(indices := result.held_out_indices):
        scores = score_rows(
            result, indices, classify_held_out_rows(result, indices, result.held_out_logits)
        )
    if scores:
        notes.insert(0, _describe_scored_rows(result, scores["rows"]))
    elif not result.config.tuned:
        scores = summarize_predictions(
            comparison.get_predictions(objective), result.dataset.classes
        )
        notes = [f"Scores are {method}"]
    title = get_objective(objective).title
    outcome = "did best" if difference["gain"] else "tied with ACE"
    notes.append(
        f"The saved model uses {title}, which {outcome} in the comparison. "
        "The held-out scores allow for that selection: each post was predicted with the objective "
        "that did best without its fold (nested cross-validation)."
        if select_objective
        else "No setting was selected by these scores."
    )
    model = result.model.with_metadata(scores=scores | {"against_ace": difference}, notes=notes)
    return add_head_only_record(
        replace(result, model=model), comparison if select_objective else None
    )


def add_head_only_record(result: FitResult, comparison: Comparison | None = None) -> FitResult:
    """Store the calibrator and the held-out scores of an export, if the model is calibrated.

    If `comparison` selected the objective, the scores allow for that selection.
    """
    metadata, dataset = result.model.metadata, result.dataset
    if metadata.decision is None:
        return result
    indices, logits = result.held_out_indices, result.held_out_logits[:1]
    calibrator = fit_calibrator(logits, dataset.labels[indices], *select_targets(dataset, indices))
    calibrator = calibrator.model_copy(update={"offsets": [0.0] * len(dataset.classes)})
    if comparison is None:
        classification = classify_held_out_rows(result, indices, logits)
    else:
        indices, classification = _classify_with_nested_selection(
            result, comparison, metadata.seed, uses_ngrams=False
        )
    # Without offsets, the probabilities select the class.
    classification = classification._replace(decision_scores=classification.probabilities)
    scores = score_rows(result, indices, classification)
    if "split" in metadata.scores:
        scores["split"] = metadata.scores["split"]
    record = HeadOnlyRecord(calibrator=calibrator, scores=scores)
    return replace(result, model=result.model.with_metadata(head_only=record))


def _classify_with_nested_selection(
    result: FitResult, comparison: Comparison, seed: int, uses_ngrams: bool = True
) -> tuple[np.ndarray, Classification]:
    """Classify each test fold of `seed` with the objective that was selected without that fold."""
    by_objective = {}
    for objective in comparison.logits:
        indices, head_logits = comparison.get_test_logits(objective, seed)
        logits = head_logits[None]
        if uses_ngrams and result.config.ngrams:
            assert np.array_equal(indices, result.held_out_indices)  # Calibration has these folds.
            logits = np.concatenate([logits, result.held_out_logits[1:]])
        by_objective[objective] = classify_held_out_rows(result, indices, logits)
    probabilities, scores = np.empty((2, *head_logits.shape))
    for split in comparison.plan.splits[seed]:
        selected = by_objective[comparison.select_objective_without(split.test)]
        rows = split.test[indices]
        probabilities[rows], scores[rows] = (values[rows] for values in selected)
    return indices, Classification(probabilities, scores)


def classify_held_out_rows(
    result: FitResult, indices: np.ndarray, logits: np.ndarray
) -> Classification:
    """Classify the rows at `indices`, calibrating each without that row."""
    if not result.config.calibrate:
        return apply_calibrator(None, logits)
    keys, groups = result.dataset.get_keys_and_groups(indices)
    labels, targets = result.dataset.labels[indices], select_targets(result.dataset, indices)
    return calibrate_out_of_fold(logits, labels, keys, groups, *targets)


def score_rows(
    result: FitResult, indices: np.ndarray, classification: Classification
) -> dict[str, Any]:
    """Return the scores of the rows at `indices`."""
    dataset = result.dataset
    predictions = create_predictions(dataset, indices, classification.y_pred)
    soft_labels, _ = select_targets(dataset, indices)
    return score_predictions(
        predictions, classification.probabilities, dataset.classes, soft_labels
    )


def score_predictions(
    predictions: Predictions,
    probabilities: np.ndarray,
    classes: Sequence[Any],
    soft_labels: np.ndarray | None,
) -> dict[str, Any]:
    """Return F1 and calibration scores and, with `soft_labels`, the cross-entropy against them."""
    scores = summarize_predictions([predictions], classes)
    scores["calibration"] = compute_calibration_metrics(probabilities, predictions.y_true)
    if soft_labels is not None:
        losses = compute_cross_entropies(probabilities, soft_labels)
        scores["votes"] = {"cross_entropy": float(losses.mean())}
    return scores


def _describe_scored_rows(result: FitResult, row_count: int) -> str:
    is_included = result.is_trained_on_all_rows
    final_training = "was then trained on all posts" if is_included else "was not trained on them"
    steps = "trained and calibrated" if result.config.calibrate else "trained"
    related = "duplicates" if result.dataset.groups is None else "duplicates and group"
    return (
        f"Each of the {row_count:,} scored posts was predicted by a model that was {steps} "
        f"without it and its {related}. The saved model {final_training}. Intervals are 95%."
    )
