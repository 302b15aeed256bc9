"""Apply a saved model: add predictions to a table, or score labeled posts with it."""

__lazy_modules__ = [
    "fiadd.evaluation.inputs",
    "fiadd.evaluation.posts",
    "fiadd.evaluation.thresholds",
    "fiadd.models.explanation",
    "fiadd.models.model",
]

import logging
from collections.abc import Callable, Sequence
from itertools import compress, count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fiadd.errors import FiaddError
from fiadd.evaluation.inputs import get_unit_keys
from fiadd.evaluation.posts import ScoredPosts
from fiadd.evaluation.thresholds import classify_at_threshold
from fiadd.io.cells import clean_text, format_items, normalize_name
from fiadd.io.labeled import LabeledDataset
from fiadd.io.labels import MAX_CLASSES, normalize_label
from fiadd.io.reader import TableStream
from fiadd.io.table_reader import Batch
from fiadd.io.writer import write_batches
from fiadd.models.dataset import encode_labels
from fiadd.models.explanation import explain_texts, format_explanation
from fiadd.models.metadata import ModelMetadata
from fiadd.models.model import Model
from fiadd.models.progress import ProgressReporter, ignore_progress

logger = logging.getLogger(__name__)


class DecisionRule(NamedTuple):
    """Flag a post where the classes other than `negative_index` reach `threshold` together."""

    negative_index: int
    threshold: float


def predict_classes(
    model: Model,
    texts: Sequence[str],
    rule: DecisionRule | None = None,
    advance: Callable[[int], object] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities, and the class indices that `rule` or else the model selects."""
    result = model.classify_texts(texts, advance)
    if rule is None:
        return result.probabilities, result.y_pred
    return result.probabilities, classify_at_threshold(result.probabilities, result.y_pred, *rule)


def predict_table(
    model: Model,
    table: TableStream,
    output_path: Path,
    escape_formulas: bool = False,
    progress: ProgressReporter = ignore_progress,
    rule: DecisionRule | None = None,
    explain: bool = False,
) -> None:
    """Copy `table` in bounded memory, appending `prediction` and one `p_<class>` for each class.

    `explain` also appends `explanation`: the words with the largest effect on the predicted class.
    """
    classes = model.metadata.classes
    new_names = _name_new_columns(table.header, classes, explain)
    skipped_counts = {"Empty posts": 0, "Posts of mostly unknown tokens": 0}

    def append_predictions(batch: Batch, advance: Callable[[int], None]) -> Batch:
        texts = list(map(clean_text, batch.get_texts(table.column_indices[0])))
        is_skipped, empty_count = model.find_unreadable(texts), texts.count("")
        skipped_counts["Empty posts"] += empty_count
        skipped_counts["Posts of mostly unknown tokens"] += int(is_skipped.sum()) - empty_count
        advance(int(is_skipped.sum()))
        readable_texts = list(compress(texts, ~is_skipped))
        probabilities, y_pred = predict_classes(
            model, readable_texts, rule, None if explain else advance
        )
        positions = pa.array((~is_skipped).cumsum() - 1, mask=is_skipped)  # null if skipped
        values = [pa.array(classes).take(y_pred), *map(pa.array, probabilities.T)]
        if explain:
            explanations = explain_texts(model, readable_texts, y_pred, advance=advance)
            values.append(pa.array(map(format_explanation, explanations), pa.string()))
        columns = [column.take(positions) for column in values]
        return Batch(batch.row_numbers, batch.columns + columns)

    with progress("Predicting", table.row_count) as advance:
        batches = (append_predictions(batch, advance) for batch in table.iter_batches())
        write_batches(output_path, table.header + new_names, batches, escape_formulas)
    for kind, skipped_count in skipped_counts.items():
        if skipped_count:
            logger.warning(
                "%s, which keep their rows but have no prediction: %d.", kind, skipped_count
            )


def _name_new_columns(header: Sequence[str], classes: Sequence[object], explain: bool) -> list[str]:
    """Return the new names, with a numeric suffix if `header` has one, as an output table does."""
    names = ["prediction", *(f"p_{name}" for name in classes)]
    if suffix := _find_unused_suffix(header, names):
        logger.warning("The input has prediction columns, so the new ones end in %s.", suffix)
    names = [name + suffix for name in names]
    if explain:  # An existing column of this name must not rename the others.
        name = f"explanation{suffix}"
        names.append(name + _find_unused_suffix(header, [name]))
    return names


def _find_unused_suffix(header: Sequence[str], names: list[str]) -> str:
    existing = set(map(normalize_name, header))
    suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
    return next(
        candidate
        for candidate in suffixes
        if existing.isdisjoint(normalize_name(name + candidate) for name in names)
    )


def match_labels(
    metadata: ModelMetadata, labels: Sequence[str], allow_unseen: bool = False
) -> tuple[list[str], np.ndarray]:
    """Return the model's classes followed by any unseen labels, and each label's class index."""
    known = [str(name) for name in metadata.classes]
    known_by_key = {normalize_label(name): name for name in known}
    matches = {
        label: label if label in known else known_by_key.get(normalize_label(label), label)
        for label in set(labels)
    }
    unseen = sorted(set(matches.values()) - set(known))
    if unseen and not (allow_unseen and len(unseen) <= MAX_CLASSES):
        raise FiaddError(
            f"Labels not seen in training: {format_items(unseen)}. The model's classes are "
            f"{format_items(known)}. Rename the labels, or count their posts as errors with "
            f"--allow-unseen (for up to {MAX_CLASSES:,} such labels)."
        )
    return encode_labels(labels, {name: name for name in known + unseen} | matches)


class ScoringResult(NamedTuple):
    """The readable rows of a labeled file with their predictions, and counts of its posts."""

    posts: "ScoredPosts"
    is_readable: np.ndarray  # one entry for each row of the file
    unreadable_count: int
    trained_count: int | None  # None if the model cannot recognize its training texts


def score_posts(
    model: Model,
    dataset: LabeledDataset,
    item_ids: np.ndarray | None = None,
    *,
    allow_unseen: bool = False,
    requires_held_out: bool = False,
    progress: ProgressReporter = ignore_progress,
) -> ScoringResult:
    """Predict the rows of `dataset`. With `item_ids`, the rows of an item count as one post.

    Posts of mostly unknown tokens have no prediction, so they are counted and not scored. With
    `requires_held_out`, raise before encoding if the model was trained on every post.
    """
    classes, y_true = match_labels(model.metadata, dataset.labels, allow_unseen)
    row_items = np.arange(len(y_true)) if item_ids is None else item_ids
    _, first_rows, row_posts = np.unique(row_items, return_index=True, return_inverse=True)
    texts = [dataset.texts[row] for row in first_rows]
    is_readable = _find_readable(model, texts)
    texts = list(compress(texts, is_readable))
    is_trained_on = _find_trained_on(model, texts, dataset)
    if requires_held_out and is_trained_on is not None and is_trained_on.all():
        raise FiaddError(
            "--target-precision needs posts that the model was not trained on, such as a "
            "validation file."
        )
    with progress("Encoding", len(texts)) as advance:
        probabilities, y_pred = predict_classes(model, texts, advance=advance)
    is_kept = is_readable[row_posts]
    indices = (is_readable.cumsum() - 1)[row_posts[is_kept]]  # into `texts`
    unseen_count = len(classes) - len(model.metadata.classes)
    posts = ScoredPosts(
        classes=classes,
        y_true=y_true[is_kept],
        y_pred=y_pred[indices],
        probabilities=np.pad(probabilities, [(0, 0), (0, unseen_count)])[indices],
        keys=get_unit_keys(len(texts), texts)[indices],
        is_held_out=np.ones(len(indices), bool)
        if is_trained_on is None
        else ~is_trained_on[indices],
        item_ids=None if item_ids is None else indices,
    )
    trained_count = None if is_trained_on is None else int(is_trained_on.sum())
    return ScoringResult(posts, is_kept, int((~is_readable).sum()), trained_count)


def _find_readable(model: Model, texts: Sequence[str]) -> np.ndarray:
    is_unreadable = model.find_unreadable(texts)
    if is_unreadable.all():
        raise FiaddError(
            f"All {len(texts):,} posts are mostly unknown tokens for the model's encoder, "
            f"{model.get_encoder().name}. Train a model with a multilingual encoder, such as xlmr."
        )
    if is_unreadable.any():
        logger.warning(
            "Posts of mostly unknown tokens, which are not scored: %d.", is_unreadable.sum()
        )
    return ~is_unreadable


def _find_trained_on(
    model: Model, texts: Sequence[str], dataset: LabeledDataset
) -> np.ndarray | None:
    """Return the mask of the `texts` in the training data, or None if the model cannot tell."""
    if model.training_hashes:
        is_trained_on = model.training_hashes.find_matches(texts)
    elif dataset.digest == model.metadata.data.get("digest"):
        is_trained_on = np.ones(len(texts), bool)
    else:
        return None
    if is_trained_on.any():
        logger.warning(
            "%s of the %s posts are in the model's training data or are near-duplicates of it, so "
            "the scores are optimistic.",
            f"{is_trained_on.sum():,}",
            f"{len(texts):,}",
        )
    return is_trained_on
