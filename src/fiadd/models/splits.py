"""Train and score a model on train, validation and test splits that the user gives."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from fiadd.errors import FiaddError
from fiadd.evaluation.scores import Predictions
from fiadd.models.calibration import Classification, apply_calibrator
from fiadd.models.comparison import SEED_COUNT, HoldoutPlan, Split, compare_with_ace
from fiadd.models.dataset import TextDataset
from fiadd.models.fit import FitResult, train_model
from fiadd.models.holdout import (
    add_head_only_record,
    classify_held_out_rows,
    score_predictions,
    score_rows,
)
from fiadd.models.model import Model
from fiadd.models.preparation import PreparedFit
from fiadd.models.progress import ProgressReporter, ignore_progress
from fiadd.training.objectives import get_objective

logger = logging.getLogger(__name__)


def train_validated_model(
    prepared: PreparedFit,
    seed: int,
    select_objective: bool = False,
    progress: ProgressReporter = ignore_progress,
) -> FitResult:
    """Like `train_scored_model`, for options that `FitOptions.with_validation` returned."""
    mask = prepared.options.early_stopping_mask
    assert mask is not None
    seeds = range(seed, seed + SEED_COUNT)
    plan = HoldoutPlan({each: [Split(mask, mask)] for each in seeds}, is_nested=False)
    difference = compare_with_ace(prepared, plan, progress).summarize_difference()
    if select_objective and difference["gain"] < 0:
        prepared = prepared.with_objective("ace")
    result = train_model(prepared, seed, progress)
    indices = result.held_out_indices
    scores = score_rows(
        result, indices, classify_held_out_rows(result, indices, result.held_out_logits)
    )
    title = get_objective(result.config.training.objective).title
    notes = [
        "The validation split selected the epoch"
        + (f" and the objective, {title}" if select_objective else "")
        + (", and calibrated the model" if result.config.calibrate else "")
        + ", so scores on it are optimistic. The model was trained on the train split alone.",
        f"The comparison is of heads alone, on frozen embeddings: means over {SEED_COUNT} seeds on "
        "the validation split. Its 95% interval covers the variation over seeds and posts.",
    ]
    scores |= {"split": "validation", "against_ace": difference}
    model = result.model.with_metadata(scores=scores, notes=notes)
    return add_head_only_record(replace(result, model=model))


def add_test_scores(
    model: Model, test: TextDataset, progress: ProgressReporter = ignore_progress
) -> Model:
    """Return `model` with its scores on `test`. Its earlier ones move to `scores["validation"]`."""
    is_unreadable = model.find_unreadable(test.texts)
    if is_unreadable.all():
        raise FiaddError(f"All {len(test.texts):,} test posts are mostly unknown tokens.")
    if unreadable_count := int(is_unreadable.sum()):
        logger.warning(
            "Test posts of mostly unknown tokens, which are not scored: %d.", unreadable_count
        )
    test = test.select_rows(~is_unreadable)
    with progress("Scoring the test split", len(test.texts)) as advance:
        logits = model.compute_logits(test.texts, advance)

    def score_classification(result: Classification) -> dict[str, Any]:
        predictions = Predictions(
            test.texts, test.labels, result.y_pred, len(test.classes), test.groups
        )
        return {"split": "test", "rows_unreadable": unreadable_count} | score_predictions(
            predictions, result.probabilities, test.classes, test.soft_labels
        )

    if record := model.metadata.head_only:
        scores = score_classification(apply_calibrator(record.calibrator, logits[:1]))
        model = model.with_metadata(head_only=record.model_copy(update={"scores": scores}))
    scores = score_classification(model.classify_logits(logits))
    earlier, notes = dict(model.metadata.scores), list(model.metadata.notes)
    if "against_ace" in earlier:
        scores["against_ace"] = earlier.pop("against_ace")
    if earlier.pop("split", None):
        scores["validation"] = earlier
    elif earlier:
        scores["cross_validation"] = earlier
        notes[0] = f"Within the train split: {notes[0]}"
    note = (
        f"The {np.sum(~is_unreadable):,} test posts were scored once, by the saved model. They "
        "played no part in training, calibration or any selection."
    )
    return model.with_metadata(scores=scores, notes=[note, *notes])
