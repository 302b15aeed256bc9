"""Label audit: disagreements between the labels and out-of-fold predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from fiadd.diagnosis.columns import factorize_identifiers
from fiadd.diagnosis.corpus import Corpus, factorize_duplicates, factorize_texts
from fiadd.diagnosis.probe import (
    MIN_ITEM_COUNT,
    EncodeFunction,
    ProbeDataset,
    build_probe_dataset,
    cross_validate,
    parse_probe_rows,
)
from fiadd.diagnosis.vectors import normalize_rows
from fiadd.diagnosis.votes import VoteDataset, combine_ids, predict_from_votes
from fiadd.errors import FiaddError
from fiadd.evaluation.intervals import compute_wilson_interval

FOLD_COUNT = 10
LENGTH_BIN_COUNT = 4
NEIGHBOR_COUNT = 20
NEIGHBOR_TEMPERATURE = 0.2
NEIGHBOR_VOTE_WEIGHT = 1 / 3  # The probe has the remaining weight.
MAX_NEIGHBOR_CANDIDATES = 20_000  # This bound keeps the search linear in the number of rows.
_QUERY_BLOCK_SIZE = 256


@dataclass(frozen=True, eq=False)
class Audit:
    """The result of `audit_labels`.

    `rows` has the columns text, label, prediction, p_label, p_prediction, rank and label_quality.
    Its index is the position in the input. `p_label` is the model's probability of the row's label.
    Rank 1 has the lowest `label_quality` and is the most likely error. `corpus` represents
    near-duplicates by their first text, so that summaries and review sheets count them once.

    If votes or annotators were used, `rows` also has `other_votes` and `agreeing_votes` (by the
    item's other annotators), `consensus` (the prediction for an unknown annotator) and
    `is_perspective` (the label is predicted for this annotator, against the consensus).
    """

    rows: pd.DataFrame
    corpus: Corpus

    @property
    def disagrees(self) -> np.ndarray:
        """A mask of the rows whose prediction differs from their label."""
        return (self.rows["label"] != self.rows["prediction"]).to_numpy()

    def compute_text_disagreement(self) -> np.ndarray:
        """Return, for each distinct text, the fraction of its rows that disagree."""
        text_ids = self.corpus.text_of_row
        return np.bincount(text_ids, self.disagrees) / np.bincount(text_ids)

    def summarize_by_length(self) -> pd.DataFrame:
        """Return the disagreement rate of the distinct texts by quartile of their word count."""
        lengths = pd.Series(np.diff(self.corpus.starts))
        bin_edges = np.quantile(lengths, np.arange(1, LENGTH_BIN_COUNT) / LENGTH_BIN_COUNT)
        bin_indices = np.searchsorted(bin_edges, lengths)
        bins = lengths.groupby(bin_indices).agg(min_words="min", max_words="max", texts="size")
        disagreements = pd.Series(self.compute_text_disagreement()).groupby(bin_indices).sum()
        rates = compute_disagreement_rates(disagreements, bins["texts"])
        return bins.assign(**rates).reset_index(drop=True)

    def summarize_by_word(self, min_texts: int = 10) -> pd.DataFrame:
        """Return the disagreement rate of the texts containing each word, by descending `lower`."""
        incidence = (self.corpus.counts() > 0).T
        words = pd.DataFrame({"word": self.corpus.words, "texts": incidence.sum(axis=1)})
        disagreements = incidence @ self.compute_text_disagreement()
        words = words.assign(**compute_disagreement_rates(disagreements, words["texts"]))
        return _sort_by_lower_bound(words[words["texts"] >= min_texts])

    def summarize_by_annotator(self, annotators: Sequence[Any]) -> pd.DataFrame:
        """Return the disagreement rate of each annotator's rows, by descending `lower`."""
        keys = pd.Series(list(annotators), self.rows.index, name="annotator")
        groups = pd.Series(self.disagrees, self.rows.index).groupby(keys)
        rates = compute_disagreement_rates(groups.sum(), groups.size())
        if "is_perspective" in self.rows:
            rates["perspective"] = self.rows["is_perspective"].groupby(keys).mean()
        return _sort_by_lower_bound(groups.agg(rows="size").assign(**rates).reset_index())


def audit_labels(
    texts: Sequence[str],
    labels: Sequence[Any],
    encode: EncodeFunction,
    *,
    items: Sequence[Any] | None = None,
    annotators: Sequence[Any] | None = None,
    groups: Sequence[Any] | None = None,
    seed: int = 0,
    find_unreadable: Callable[[list[str]], np.ndarray] | None = None,
) -> Audit:
    """Score each row with models that saw neither its near-duplicates nor its item.

    Each item has the same total training weight, regardless of its number of rows. Rows that
    `find_unreadable` (see `Encoder.find_unreadable`) marks are omitted from the result.

    With `items`, `annotators` or the annotators' `groups`, rows with the same item and
    near-duplicate texts are votes, and each row is also scored against the others' votes.
    """
    texts = list(texts)
    positions = np.arange(len(texts))
    metadata = {"items": items, "annotators": annotators, "groups": groups}
    ids = {name: _factorize_ids(values, name, len(texts)) for name, values in metadata.items()}
    if find_unreadable is not None:
        y_true, classes, item_ids = parse_probe_rows(texts, labels, items)
        text_ids, distinct_texts = factorize_texts(texts)
        positions = positions[~find_unreadable(distinct_texts)[text_ids]]
        if len(np.unique(item_ids[positions])) < MIN_ITEM_COUNT or not np.ptp(y_true[positions]):
            raise FiaddError(
                f"{len(texts) - len(positions):,} of {len(texts):,} texts are mostly unknown "
                "tokens for the encoder, and too few remain. Use an encoder for their language."
            )
        texts = [texts[position] for position in positions]
        labels, items = classes[y_true[positions]].tolist(), item_ids[positions].tolist()
    dataset = build_probe_dataset(texts, labels, items, encode)
    weights = 1 / np.bincount(dataset.item_ids)[dataset.item_ids]
    probabilities, neighbor_votes = np.empty((2, len(texts), len(dataset.classes)))
    fold_ids = np.empty(len(texts), np.intp)
    folds = cross_validate(dataset, dataset.item_ids, weights, FOLD_COUNT, seed)
    for fold_id, (test_mask, text_probabilities) in enumerate(folds):
        fold_ids[test_mask] = fold_id
        probabilities[test_mask] = text_probabilities[dataset.text_ids[test_mask]]
        neighbor_votes[test_mask] = _compute_neighbor_votes(dataset, test_mask, weights, seed)
    confidence = (1 - NEIGHBOR_VOTE_WEIGHT) * probabilities + NEIGHBOR_VOTE_WEIGHT * neighbor_votes

    duplicate_ids, label_cells = factorize_duplicates(texts), (range(len(texts)), dataset.y_true)
    item_ids, annotator_ids, group_ids = (values[positions] for values in ids.values())
    rated_ids = combine_ids(duplicate_ids, item_ids)
    has_votes = (np.bincount(rated_ids)[rated_ids[item_ids >= 0]] > 1).any()
    vote_columns = {}
    if has_votes or max(annotator_ids.max(), group_ids.max()) >= 0:
        rows = VoteDataset(
            dataset.y_true, rated_ids, annotator_ids, group_ids, fold_ids, dataset.text_ids
        )
        prediction = predict_from_votes(rows, confidence, dataset.embeddings, seed)
        probabilities = confidence = prediction.probabilities
        consensus = prediction.consensus.argmax(axis=1)
        vote_columns = {
            "other_votes": prediction.other_votes.sum(axis=1).round().astype(int),
            "agreeing_votes": prediction.other_votes[label_cells],
            "consensus": dataset.classes[consensus],
            "is_perspective": (probabilities.argmax(axis=1) == dataset.y_true)
            & (consensus != dataset.y_true),
        }
    label_quality = _compute_label_quality(confidence[label_cells], dataset.y_true)
    columns = {
        "text": texts,
        "label": dataset.classes[dataset.y_true],
        "prediction": dataset.classes[probabilities.argmax(axis=1)],
        "p_label": probabilities[label_cells],
        "p_prediction": probabilities.max(axis=1),
        "rank": stats.rankdata(label_quality, "ordinal").astype(int),
        "label_quality": label_quality,
        **vote_columns,
    }
    first_texts = pd.Series(texts, dtype=object).groupby(duplicate_ids).transform("first")
    return Audit(pd.DataFrame(columns, index=positions), Corpus.from_texts(first_texts))


def _factorize_ids(values: Sequence[Any] | None, name: str, row_count: int) -> np.ndarray:
    """Return consecutive IDs for `values`, with -1 for a missing one."""
    if values is None:
        return np.full(row_count, -1)
    table = pd.DataFrame({name: list(values)})
    if len(table) != row_count:
        raise FiaddError(
            f"{name} must have one value per text; got {len(table)} for {row_count} texts."
        )
    return factorize_identifiers(table, [name])[0]


def _compute_label_quality(confidence: np.ndarray, y_true: np.ndarray) -> np.ndarray:
    """Return (confidence - t) / sqrt(t), where t is the mean confidence of the row's class.

    t is the threshold of confident learning, with one pseudo-row of confidence 1, without which a
    class of one row would equal its threshold. A rare class has a small t: the plain difference
    would rarely rank its rows first, and the ratio would rank little else first.
    """
    thresholds = ((np.bincount(y_true, confidence) + 1) / (np.bincount(y_true) + 1))[y_true]
    return (confidence - thresholds) / np.sqrt(thresholds)


def _compute_neighbor_votes(
    dataset: ProbeDataset, test_mask: np.ndarray, weights: np.ndarray, seed: int
) -> np.ndarray:
    """Return the weighted class frequencies among each test row's nearest training texts."""
    candidates = np.random.default_rng(seed).permutation(np.unique(dataset.text_ids[~test_mask]))
    candidates = candidates[:MAX_NEIGHBOR_CANDIDATES]
    candidate_vectors = normalize_rows(dataset.embeddings[candidates])
    label_weights = dataset.sum_label_weights(~test_mask, weights).tocsr()[candidates].toarray()
    neighbor_count = min(NEIGHBOR_COUNT, len(candidates))
    test_rows, votes = np.flatnonzero(test_mask), []
    for start in range(0, len(test_rows), _QUERY_BLOCK_SIZE):
        rows = test_rows[start : start + _QUERY_BLOCK_SIZE]
        cosines = normalize_rows(dataset.embeddings[dataset.text_ids[rows]]) @ candidate_vectors.T
        neighbors = cosines.argpartition(-neighbor_count, axis=1)[:, -neighbor_count:]
        kernel = np.exp(np.take_along_axis(cosines, neighbors, axis=1) / NEIGHBOR_TEMPERATURE)
        class_weights = np.einsum("rn,rnc->rc", kernel, label_weights[neighbors])
        votes.append(class_weights / class_weights.sum(axis=1, keepdims=True))
    return np.concatenate(votes)


def compute_disagreement_rates(disagreements: Any, totals: Any) -> dict[str, Any]:
    """Return the columns disagreement, lower and upper: the rate and its 95% Wilson interval."""
    lower, upper = compute_wilson_interval(disagreements / totals, totals)
    return {"disagreement": disagreements / totals, "lower": lower, "upper": upper}


def _sort_by_lower_bound(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("lower", ascending=False, kind="stable", ignore_index=True)
