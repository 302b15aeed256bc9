"""Convert the arguments of the estimator's `fit` into one dataset."""

import hashlib
import logging
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from fiadd.datasets.official_splits import (
    check_split_classes,
    count_split_duplicates,
    describe_split_duplicates,
)
from fiadd.datasets.splits import get_group_keys
from fiadd.errors import FiaddError
from fiadd.io.cells import format_items
from fiadd.io.labels import normalize_label
from fiadd.models.dataset import EncodedDataset, TextDataset
from fiadd.models.inputs import (
    Targets,
    extract_texts,
    validate_groups,
    validate_implied_texts,
    validate_implied_vectors,
    validate_sample_weights,
    validate_targets,
)

logger = logging.getLogger(__name__)

Inputs = list[str] | np.ndarray  # texts or vectors


class FitData(NamedTuple):
    dataset: TextDataset | EncodedDataset  # the training rows, then those of `eval_set`
    classes: np.ndarray
    validation_mask: np.ndarray
    description: dict[str, Any]  # entries of `ModelMetadata.data`


def create_fit_data(
    inputs: Inputs, y: Any, implied: Any, groups: Any, sample_weight: Any, eval_set: Any
) -> FitData:
    """Validate the arguments. Rows whose weight is 0 are dropped."""
    row_count = len(inputs)
    classes, labels, soft_labels = validate_targets(y, row_count)
    weights = validate_sample_weights(sample_weight, row_count)
    is_kept = np.ones(row_count, bool) if weights is None else weights > 0
    _check_class_count(Targets(classes, labels, soft_labels), is_kept)
    groups = validate_groups(groups, row_count)

    if eval_set is not None:
        validation_inputs, validation = _validate_eval_set(eval_set, inputs, classes)
        if soft_labels is not None or validation.soft_labels is not None:
            parts = Targets(classes, labels, soft_labels), validation
            soft_labels = np.concatenate([part.get_distributions() for part in parts])
        labels, added_count = np.concatenate([labels, validation.labels]), len(validation.labels)
        if weights is not None:
            weights = np.pad(weights, (0, added_count), constant_values=weights[is_kept].mean())
        groups = groups and [*groups, *[None] * added_count]
        is_kept = np.pad(is_kept, (0, added_count), constant_values=True)
    else:
        validation_inputs, added_count = inputs[:0], 0

    class_names = [c if isinstance(c, str | int | float) else str(c) for c in classes.tolist()]
    labels, targets = (
        labels[is_kept],
        [x if x is None else x[is_kept] for x in (soft_labels, weights)],
    )
    groups = groups and list(compress(groups, is_kept))
    dataset: TextDataset | EncodedDataset
    if isinstance(inputs, list):
        keys = list(compress([*inputs, *validation_inputs], is_kept))
        implied = [*validate_implied_texts(implied, row_count), *[None] * added_count]
        implied, groups = list(compress(implied, is_kept)), groups and get_group_keys(keys, groups)
        dataset = TextDataset(keys, labels, class_names, implied, groups, *targets)
    else:
        has_implied, implied = validate_implied_vectors(implied, inputs.shape)
        has_implied = np.pad(has_implied, (0, added_count))
        if added_count or not is_kept.all():  # Otherwise the vectors need no copy.
            inputs = np.concatenate([inputs, validation_inputs])[is_kept]
            has_implied, implied = has_implied[is_kept], implied[is_kept[has_implied]]
        keys = [hashlib.sha256(vector.tobytes()).hexdigest() for vector in inputs]
        groups = groups and get_group_keys(keys, groups)
        dataset = EncodedDataset(
            keys, labels, class_names, inputs, has_implied, implied, groups, *targets
        )
    validation_mask = np.arange(len(keys)) >= len(keys) - added_count
    return FitData(
        dataset, classes, validation_mask, _describe_splits(dataset, keys, validation_mask)
    )


def _check_class_count(targets: Targets, is_kept: np.ndarray) -> None:
    is_present = np.bincount(targets.labels[is_kept], minlength=len(targets.classes)) > 0
    if targets.soft_labels is not None:
        is_present = targets.soft_labels[is_kept].any(0)
    if is_present.sum() < 2:
        rows = "" if is_kept.all() else " in the rows with a positive sample_weight"
        name = format_items(targets.classes[is_present].tolist())
        raise FiaddError(f"y has only one class{rows}, {name}; two are required.")


def _validate_eval_set(eval_set: Any, inputs: Inputs, classes: np.ndarray) -> tuple[Any, Targets]:
    """Return the inputs of `eval_set`, and its targets as indices of `classes`."""
    if isinstance(eval_set, list) and len(eval_set) == 1:  # as gradient boosting libraries take it
        eval_set = eval_set[0]
    if not isinstance(eval_set, tuple | list) or len(eval_set) != 2:
        raise FiaddError("eval_set must be one pair, (X, y).")
    try:
        values: Any = extract_texts(eval_set[0], expects_texts=isinstance(inputs, list))
        if (values is None) == isinstance(inputs, list):
            raise FiaddError("Its X must be of the same kind as the training X: texts or vectors.")
        if isinstance(inputs, np.ndarray):
            values = check_array(eval_set[0], dtype=np.float32, input_name="X")
            if values.shape[1] != inputs.shape[1]:
                raise FiaddError(f"X has {values.shape[1]} features, not {inputs.shape[1]}.")
        if not len(values):
            raise FiaddError("X has no rows.")
        targets = validate_targets(eval_set[1], len(values))
        indices = _match_classes(targets.classes.tolist(), classes.tolist())
    except ValueError as error:
        raise FiaddError(f"eval_set is invalid. {error}") from None
    soft_labels = None
    if targets.soft_labels is not None:
        soft_labels = targets.soft_labels @ np.eye(len(classes))[indices]
    return values, Targets(classes, indices[targets.labels], soft_labels)


def _match_classes(labels: Sequence[Any], classes: Sequence[Any]) -> np.ndarray:
    """Return the index in `classes` of each of `labels`, which may be spelled differently."""
    indices = {normalize_label(str(name)): index for index, name in enumerate(classes)}
    if unseen := [label for label in labels if normalize_label(str(label)) not in indices]:
        raise FiaddError(
            f"y has the labels {format_items(unseen)}, but the classes of the training y are "
            f"{format_items(classes)}."
        )
    return np.array([indices[normalize_label(str(label))] for label in labels])


def _describe_splits(
    dataset: TextDataset | EncodedDataset, keys: list[str], validation_mask: np.ndarray
) -> dict[str, Any]:
    if not validation_mask.any():
        return {}
    splits = np.where(validation_mask, "validation", "train").tolist()
    if dataset.soft_labels is None:
        check_split_classes([dataset.classes[index] for index in dataset.labels], splits)
    duplicates = count_split_duplicates(keys, splits)
    if any(duplicates.values()):
        logger.warning(describe_split_duplicates(duplicates))
    counts = {name: splits.count(name) for name in ("train", "validation")}
    return {"splits": counts, "duplicates": duplicates}
