"""A linear probe: cross-validated logistic regression on frozen text embeddings."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from fiadd.datasets.splits import make_fold_masks
from fiadd.diagnosis.corpus import factorize_duplicates, factorize_texts
from fiadd.diagnosis.vectors import normalize_rows
from fiadd.errors import FiaddError
from fiadd.evaluation.intervals import estimate_clustered_mean
from fiadd.io.labels import parse_labels
from fiadd.runtime import limit_blas_threads

MIN_ITEM_COUNT = 20
INVERSE_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0)
"""The search grid of 1 / alpha, for embeddings scaled to a mean squared norm of 1."""
INNER_FOLD_COUNT = 3

type EncodeFunction = Callable[[list[str]], np.ndarray]


@dataclass(frozen=True, eq=False)
class ProbeDataset:
    """Row r has the features `embeddings[text_ids[r]]` and the label `classes[y_true[r]]`."""

    embeddings: np.ndarray
    text_ids: np.ndarray
    y_true: np.ndarray
    classes: np.ndarray
    item_ids: np.ndarray

    def sum_label_weights(self, rows: np.ndarray, weights: np.ndarray) -> sparse.coo_array:
        """Return the total weight of `rows` for each distinct text and class."""
        shape = len(self.embeddings), len(self.classes)
        totals = sparse.coo_array((weights[rows], (self.text_ids[rows], self.y_true[rows])), shape)
        totals.sum_duplicates()
        return totals


def parse_probe_rows(
    texts: Sequence[str], labels: Sequence[Any], items: Sequence[Any] | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Validate the rows, and return their class indices, the classes, and their item IDs."""
    y_true, classes = pd.factorize(pd.Series(parse_labels(labels, "labels")), sort=True)
    if len(y_true) != len(texts) or len(classes) < 2:
        raise FiaddError(
            "labels must have one value per text and at least two classes; got "
            f"{len(y_true)} labels in {len(classes)} classes for {len(texts)} texts."
        )
    item_ids = factorize_duplicates(texts, items)
    if item_ids.max() + 1 < MIN_ITEM_COUNT:
        raise FiaddError(
            f"There are {item_ids.max() + 1} distinct texts or items; cross-validation requires "
            f"at least {MIN_ITEM_COUNT}."
        )
    return y_true, np.asarray(classes), item_ids


def build_probe_dataset(
    texts: Sequence[str], labels: Sequence[Any], items: Sequence[Any] | None, encode: EncodeFunction
) -> ProbeDataset:
    """Validate the rows, then encode each distinct text once."""
    texts = list(texts)
    y_true, classes, item_ids = parse_probe_rows(texts, labels, items)
    text_ids, distinct_texts = factorize_texts(texts)
    embeddings = normalize_rows(np.asarray(encode(distinct_texts), dtype=np.float32))
    embeddings -= embeddings.mean(axis=0)
    embeddings /= np.linalg.norm(embeddings) / len(embeddings) ** 0.5 or 1
    return ProbeDataset(embeddings, text_ids, y_true, classes, item_ids)


def linear_probe(
    texts: Sequence[str],
    labels: Sequence[Any],
    encode: EncodeFunction,
    *,
    items: Sequence[Any] | None = None,
    folds: int = 5,
    seed: int = 0,
) -> pd.DataFrame:
    """Return cross-validated accuracy with folds split by item and, for comparison, by row.

    `encode` maps a list of texts to a matrix of embeddings. Near-duplicate texts, and rows with
    the same value in `items`, form one item. The split by row leaks training texts into the test
    fold and therefore overestimates accuracy. Intervals are clustered by item.
    """
    dataset = build_probe_dataset(texts, labels, items, encode)
    row_count, results = len(dataset.y_true), []
    is_majority = dataset.y_true == np.bincount(dataset.y_true).argmax()
    for split, groups in (("item", dataset.item_ids), ("row", np.arange(row_count))):
        test_correct, train_accuracies = np.empty(row_count), []
        predictions = cross_validate(dataset, groups, np.ones(row_count), folds, seed)
        for test_mask, probabilities in predictions:
            is_correct = probabilities.argmax(axis=1)[dataset.text_ids] == dataset.y_true
            test_correct[test_mask] = is_correct[test_mask]
            train_accuracies.append(is_correct[~test_mask].mean())
        accuracy = estimate_clustered_mean(test_correct, dataset.item_ids)
        improvement = estimate_clustered_mean(test_correct - is_majority, dataset.item_ids)
        lower, upper = np.clip(accuracy.get_interval(), 0, 1)
        results.append(
            {
                "split": split,
                "train_accuracy": np.mean(train_accuracies),
                "accuracy": accuracy.value,
                "std_error": accuracy.std_error,
                "lower": lower,
                "upper": upper,
                "majority": is_majority.mean(),
                "gain_std_error": improvement.std_error,
            }
        )
    return pd.DataFrame(results)


def cross_validate(
    dataset: ProbeDataset, groups: np.ndarray, weights: np.ndarray, fold_count: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each fold's test mask and the class probabilities of all distinct texts.

    The probabilities come from a model fitted on the other folds. Its penalty is selected by
    nested cross-validation within them. Rows with the same value in `groups` share a fold.
    """
    keys = groups.astype(str)

    def make_masks(rows: np.ndarray, count: int) -> list[np.ndarray]:
        masks = make_fold_masks(keys[rows].tolist(), dataset.y_true[rows], seed, count)
        return [mask for mask in masks if mask.any()]

    test_masks = make_masks(np.arange(len(keys)), fold_count)
    train_indices = [np.flatnonzero(~test_mask) for test_mask in test_masks]
    inner_folds = [np.argmax(make_masks(rows, INNER_FOLD_COUNT), axis=0) for rows in train_indices]
    with limit_blas_threads() as thread_count, ThreadPoolExecutor(thread_count) as pool:
        fit_fold = partial(_select_penalty_and_predict, dataset, weights)
        yield from zip(test_masks, pool.map(fit_fold, train_indices, inner_folds), strict=True)


def _select_penalty_and_predict(
    dataset: ProbeDataset, weights: np.ndarray, train_indices: np.ndarray, inner_folds: np.ndarray
) -> np.ndarray:
    """Weaken the penalty while the log loss over `inner_folds` improves, then refit and predict."""
    best_inverse_penalty, best_loss = INVERSE_PENALTIES[0], np.inf
    for inverse_penalty in INVERSE_PENALTIES:
        loss = 0.0
        for fold in np.unique(inner_folds):
            validation_indices = train_indices[inner_folds == fold]
            probabilities = _fit_and_predict(
                dataset, train_indices[inner_folds != fold], weights, inverse_penalty
            )
            p_label = probabilities[
                dataset.text_ids[validation_indices], dataset.y_true[validation_indices]
            ]
            loss -= weights[validation_indices] @ np.log(p_label + 1e-9)
        if loss >= best_loss:
            break
        best_inverse_penalty, best_loss = inverse_penalty, loss
    return _fit_and_predict(dataset, train_indices, weights, best_inverse_penalty)


def _fit_and_predict(
    dataset: ProbeDataset, rows: np.ndarray, weights: np.ndarray, inverse_penalty: float
) -> np.ndarray:
    """Fit on `rows` and return all texts' class probabilities, with 0 for classes not in `rows`."""
    samples = dataset.sum_label_weights(rows, weights)
    probabilities, observed_classes = np.zeros(samples.shape), np.unique(samples.col)
    if len(observed_classes) == 1:
        probabilities[:, observed_classes] = 1
    else:
        model = LogisticRegression(alpha=1 / inverse_penalty, max_iter=1000)
        model.fit(dataset.embeddings[samples.row], samples.col, sample_weight=samples.data)
        probabilities[:, observed_classes] = model.predict_proba(dataset.embeddings)
    return probabilities
