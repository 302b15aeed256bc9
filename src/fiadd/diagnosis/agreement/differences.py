"""Label rates of groups of ratings, and their differences with intervals over items."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from fiadd.diagnosis.agreement.ratings import Ratings, factorize_categories
from fiadd.diagnosis.agreement.reliability import MIN_INTERVAL_ITEMS
from fiadd.errors import FiaddError
from fiadd.evaluation.intervals import Estimate
from fiadd.io.cells import format_cell, format_items
from fiadd.io.labels import normalize_label

MAX_GROUPS = 100


@dataclass(frozen=True, eq=False)
class _GroupScores:
    """Row i of `means` has one group's mean of each statistic for the item `item_ids[i]`."""

    item_ids: np.ndarray
    means: np.ndarray


def compare_groups(
    ratings: Ratings,
    column: pd.Series,
    reference: object,
    *,
    include_rates: bool,
    include_mean: bool,
) -> tuple[pd.DataFrame, list[str]]:
    """Compare each group in `column` with `reference`, by default the one with the most ratings.

    Two groups that share enough items are compared on those (`is_paired`), so that the assignment
    of items is no confounder. Items have equal weights and are the only sampling unit: the
    intervals describe these annotators, however few, and no population of annotators.
    """
    group_ids, groups = factorize_categories(column.iloc[ratings.rows])
    if not 2 <= len(groups) <= MAX_GROUPS:
        raise FiaddError(
            f"The group column {column.name!r} must have 2 to {MAX_GROUPS} distinct values; got "
            f"{len(groups):,}: {format_items(groups)}."
        )
    masks = {name: group_ids == groups.index(name) for name in sorted(groups)}
    reference_name = _select_reference(masks, reference)
    statistics: list[tuple[str, str | None]] = []
    class_scores = []
    if include_mean and ratings.values is not None:
        statistics.append(("mean", None))
        class_scores.append(ratings.values[:, None])
    if include_rates:
        statistics += [("rate", name) for name in ratings.classes]
        class_scores.append(np.eye(len(ratings.classes)))

    def average_by_item(mask: np.ndarray) -> _GroupScores:
        indices, item_ids = pd.factorize(ratings.item_ids[mask], sort=True)
        entries = np.ones(len(indices)), (indices, ratings.label_ids[mask])
        votes = sparse.csr_array(entries, shape=(len(item_ids), len(ratings.classes)))
        means = votes @ np.hstack(class_scores) / np.bincount(indices)[:, None]
        return _GroupScores(item_ids, means)

    reference_mask = masks.pop(reference_name)
    reference_scores, tables = average_by_item(reference_mask), []
    for name, mask in masks.items():
        columns = {
            "group": name,
            "reference": reference_name,
            "statistic": [statistic for statistic, _ in statistics],
            "label": [label for _, label in statistics],
            **_estimate_differences(average_by_item(mask), reference_scores),
            "annotators": len(pd.unique(ratings.annotator_ids[mask])),
            "reference_annotators": len(pd.unique(ratings.annotator_ids[reference_mask])),
        }
        tables.append(pd.DataFrame(columns))
    table, notes = pd.concat(tables, ignore_index=True), []
    if missing_count := (group_ids < 0).sum():
        notes.append(f"{missing_count:,} ratings have no {column.name!r} and are in no group.")
    if unpaired := table.loc[~table["is_paired"], "group"].unique().tolist():
        notes.append(
            f"Fewer than {MIN_INTERVAL_ITEMS} items were rated by both {reference_name!r} and "
            f"{format_items(unpaired)}, so those differences include differences between items."
        )
    if table["lower"].isna().any():
        notes.append(
            f"A difference has no interval if a group has fewer than {MIN_INTERVAL_ITEMS} items, "
            "or if it is the same for every item."
        )
    return table, notes


def _select_reference(masks: dict[str, np.ndarray], reference: object) -> str:
    if reference is None:
        return max(masks, key=lambda name: masks[name].sum())
    for name in masks:
        if normalize_label(name) == normalize_label(format_cell(reference)):
            return name
    raise FiaddError(f"There is no group {reference!r}. The groups are {format_items(masks)}.")


def _estimate_differences(group: _GroupScores, reference: _GroupScores) -> dict[str, object]:
    """Return the paired t interval or, if too few items are shared, Welch's interval."""
    _, group_rows, reference_rows = np.intersect1d(
        group.item_ids, reference.item_ids, assume_unique=True, return_indices=True
    )
    is_paired = len(group_rows) >= MIN_INTERVAL_ITEMS
    if is_paired:
        first, second = group.means[group_rows], reference.means[reference_rows]
        samples, item_count = [first - second], len(first)
    else:
        first, second = group.means, reference.means
        samples, item_count = [first, second], len(first) + len(second) - len(group_rows)
    differences = first.mean(axis=0) - second.mean(axis=0)
    intervals = np.full((len(differences), 2), np.nan)
    if min(len(first), len(second)) >= MIN_INTERVAL_ITEMS:
        sample_dfs = np.array([len(sample) - 1 for sample in samples])
        variances = np.array([sample.var(axis=0) for sample in samples]).T / sample_dfs
        for index in np.flatnonzero(variances.sum(axis=1) > 1e-24):
            variance = variances[index].sum()
            df = variance**2 / (variances[index] ** 2 / sample_dfs).sum()
            intervals[index] = Estimate(differences[index], variance**0.5, df).get_interval()
    return {
        "value": first.mean(axis=0),
        "reference_value": second.mean(axis=0),
        "difference": differences,
        "lower": intervals[:, 0],
        "upper": intervals[:, 1],
        "items": item_count,
        "is_paired": is_paired,
    }
