"""`measure_agreement` and its result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd

from fiadd.diagnosis.agreement.aggregation import DawidSkeneFit, fit_dawid_skene, summarize_votes
from fiadd.diagnosis.agreement.differences import compare_groups
from fiadd.diagnosis.agreement.ratings import Level, Ratings, Repeats, parse_ratings
from fiadd.diagnosis.agreement.reliability import (
    MAX_KAPPA_ANNOTATORS,
    MIN_INTERVAL_ITEMS,
    MIN_SHARED_ITEMS,
    compute_kappa_matrix,
    estimate_alpha,
)
from fiadd.diagnosis.columns import get_column
from fiadd.errors import FiaddError
from fiadd.io.cells import format_items, normalize_name

MAX_CLASSES = 200
MIN_INFORMATIVE_ITEMS = 30
MIN_RATINGS_PER_PARAMETER = 5
MAX_SCALE_POINTS = 20
"""An ordinal or interval scale with more distinct values is treated as continuous."""


@dataclass(frozen=True, eq=False)
class Agreement:
    """The result of `measure_agreement`. A value that is undefined is NaN, and `notes` says why.

    `alpha` is Krippendorff's alpha at `level`, with the 95% interval from `lower` to `upper`.
    `items` and `annotators` have one row for each, indexed by ID. `kappa` is the matrix of Cohen's
    kappa, and `differences` compares the groups. A continuous scale has no `kappa` and no
    `dawid_skene`, and its `items` has no votes.
    """

    alpha: float
    lower: float
    upper: float
    level: Level
    items: pd.DataFrame
    annotators: pd.DataFrame
    kappa: pd.DataFrame | None
    dawid_skene: DawidSkeneFit | None
    differences: pd.DataFrame | None
    notes: list[str]

    def summarize(self) -> dict[str, Any]:
        """Return the statistics as JSON types, with None for NaN, and without any item's ID."""
        summary: dict[str, Any] = {
            "alpha": _replace_nan(self.alpha),
            "lower": _replace_nan(self.lower),
            "upper": _replace_nan(self.upper),
            "level": self.level,
            "ratings": int(self.items["ratings"].sum()),
            "items": len(self.items),
            "items_with_one_rating": int((self.items["ratings"] == 1).sum()),
            "annotators": len(self.annotators),
            **dict.fromkeys(["votes", "kappa", "dawid_skene", "differences"]),
            "notes": self.notes,
        }
        if self.kappa is not None and self.dawid_skene is not None:
            items, majority = self.items, self.items["majority"]
            kappas = _get_pair_kappas(self.kappa)
            summary["votes"] = {
                "counts": {
                    name: int(items[f"votes_{name}"].sum()) for name in majority.cat.categories
                },
                "mean_entropy": float(items["entropy"].mean()),
                "unanimous_items": int(((items["entropy"] == 0) & (items["ratings"] > 1)).sum()),
                "tied_items": int(items["is_tied"].sum()),
            }
            summary["kappa"] = {
                "pairs": int(kappas.count()),
                **{name: _replace_nan(kappas.agg(name)) for name in ("mean", "min", "max")},
            }
            summary["dawid_skene"] = {
                "iterations": self.dawid_skene.iteration_count,
                "has_converged": self.dawid_skene.has_converged,
                "differs_from_majority": int(
                    (majority.notna() & (items["dawid_skene"] != majority)).sum()
                ),
            }
        if self.differences is not None:
            records = self.differences.to_json(orient="records", double_precision=15)
            summary["differences"] = json.loads(records)
        return summary


def measure_agreement(
    table: pd.DataFrame,
    *,
    item: str | Sequence[str],
    annotator: str,
    label: str | Sequence[str],
    group: str | None = None,
    reference: object = None,
    level: Level = "nominal",
    order: Sequence[Any] | None = None,
    repeats: Repeats = "first",
) -> Agreement:
    """Measure how well the annotators agree. `table` has one row per rating.

    Several `item` columns identify an item together. Several `label` columns are one-hot, and
    their names are the labels. `level` is the level of measurement of alpha. `order` lists the
    labels from lowest to highest; by default it is that of the numbers, the one-hot columns or an
    ordered categorical. `repeats` selects which rating counts if an annotator rated an item more
    than once. The values of the column `group` are compared with its value `reference`.
    """
    item_columns, label_columns = _list_columns(item), _list_columns(label)
    if level not in get_args(Level) or repeats not in get_args(Repeats):
        raise FiaddError(
            f"level must be one of {format_items(get_args(Level))}, and repeats one of "
            f"{format_items(get_args(Repeats))}; got {level!r} and {repeats!r}."
        )
    columns = [*item_columns, annotator, *label_columns]
    names = {normalize_name(column) for column in columns}
    if len(names) < len(columns) or not (item_columns and label_columns):
        raise FiaddError(
            f"Items, annotators and labels each need their own column; got {format_items(columns)}."
        )
    if reference is not None and group is None:
        raise FiaddError(f"The reference group {reference!r} requires a group column.")
    ratings, notes = parse_ratings(
        table,
        item=item_columns,
        annotator=annotator,
        label=label_columns,
        level=level,
        order=order,
        repeats=repeats,
    )
    is_numeric_scale = level != "nominal" and ratings.values is not None
    is_continuous = is_numeric_scale and len(ratings.classes) > MAX_SCALE_POINTS
    _validate_ratings(ratings, is_continuous)
    differences = None
    if group is not None:
        differences, group_notes = compare_groups(
            ratings,
            get_column(table, group),
            reference,
            include_rates=not is_continuous,
            include_mean=is_numeric_scale,
        )
        notes += group_notes
    alpha, lower, upper = estimate_alpha(ratings, level)

    items = pd.DataFrame({"ratings": ratings.item_sizes}, ratings.items)
    if is_numeric_scale and ratings.values is not None:
        items["mean"] = ratings.votes @ ratings.values / ratings.item_sizes
    kappa, fit = None, None
    if not is_continuous:
        kappa, fit = compute_kappa_matrix(ratings), fit_dawid_skene(ratings)
        items = pd.concat([items, summarize_votes(ratings, fit.posteriors)], axis=1)
    notes += _get_alpha_notes(ratings, alpha, lower) + _get_category_notes(ratings, kappa, fit)
    annotators = _summarize_annotators(ratings)
    return Agreement(alpha, lower, upper, level, items, annotators, kappa, fit, differences, notes)


def _list_columns(names: Any) -> list[str]:
    return list(names) if pd.api.types.is_list_like(names) else [names]


def _validate_ratings(ratings: Ratings, is_continuous: bool) -> None:
    if ratings.item_sizes.max() < 2:
        raise FiaddError(
            f"None of the {len(ratings.items):,} items has ratings by two annotators, so agreement "
            f"is undefined. The item columns ({format_items(ratings.items.names)}) must identify "
            "what was rated, not the row."
        )
    if len(ratings.classes) > MAX_CLASSES and not is_continuous:
        raise FiaddError(
            f"There are {len(ratings.classes):,} distinct labels "
            f"({format_items(ratings.classes, 3)}); the limit is {MAX_CLASSES}. For a continuous "
            "score, use the level 'interval'."
        )


def _summarize_annotators(ratings: Ratings) -> pd.DataFrame:
    """Return how often each annotator's label equals another annotator's label of the same item."""
    other_counts = ratings.item_sizes[ratings.item_ids] - 1
    match_counts = ratings.votes[ratings.item_ids, ratings.label_ids] - 1
    fractions = pd.Series(match_counts / np.where(other_counts, other_counts, np.nan))
    table = fractions.groupby(ratings.annotator_ids).agg(ratings="size", agreement="mean")
    return table.set_axis(ratings.annotators).sort_values("agreement", kind="stable")


def _get_alpha_notes(ratings: Ratings, alpha: float, lower: float) -> list[str]:
    notes = []
    if single_count := (ratings.item_sizes == 1).sum():
        notes.append(f"{single_count:,} items have one rating; alpha and kappa do not use them.")
    if np.isnan(alpha):
        notes.append("Alpha is undefined, because the items with several ratings have one label.")
    elif np.isnan(lower):
        notes.append(
            f"Alpha has no interval: that requires {MIN_INTERVAL_ITEMS} items with several "
            "ratings, some disagreement, and variation in the labels beyond a single item."
        )
    elif (informative_count := _count_informative_items(ratings)) < MIN_INFORMATIVE_ITEMS:
        notes.append(
            f"Only {informative_count} items have a label other than the most frequent one, so "
            "the interval of alpha may be too narrow."
        )
    return notes


def _get_category_notes(
    ratings: Ratings, kappa: pd.DataFrame | None, fit: DawidSkeneFit | None
) -> list[str]:
    if kappa is None or fit is None:
        return [
            f"A scale with more than {MAX_SCALE_POINTS} values is treated as continuous, so there "
            "are no votes, kappas or Dawid-Skene labels."
        ]
    notes = []
    if len(ratings.annotators) > MAX_KAPPA_ANNOTATORS:
        notes.append(f"Kappa covers the {MAX_KAPPA_ANNOTATORS} annotators with the most ratings.")
    kappas = _get_pair_kappas(kappa)
    if kappas.count() < len(kappas) / 2:
        notes.append(
            f"Kappa is defined for only {kappas.count():,} of {len(kappas):,} pairs of annotators: "
            f"it requires {MIN_SHARED_ITEMS} shared items and two labels."
        )
    parameter_count = len(ratings.classes) * (len(ratings.classes) - 1)
    typical_count = np.median(np.bincount(ratings.annotator_ids)[ratings.annotator_ids])
    if typical_count < MIN_RATINGS_PER_PARAMETER * parameter_count:
        notes.append(
            f"Dawid-Skene fits {parameter_count} parameters to an annotator's typical "
            f"{typical_count:.0f} ratings, so it overfits and its probabilities are too confident."
        )
    if not fit.has_converged:
        notes.append(f"Dawid-Skene did not converge in {fit.iteration_count} iterations.")
    return notes


def _count_informative_items(ratings: Ratings) -> int:
    """Count the items with several ratings, not all of which are the most frequent label."""
    is_other = ratings.label_ids != np.bincount(ratings.label_ids).argmax()
    return int(np.count_nonzero(np.bincount(ratings.item_ids, is_other)[ratings.item_sizes > 1]))


def _get_pair_kappas(kappa: pd.DataFrame) -> pd.Series:
    return pd.Series(kappa.to_numpy()[np.triu_indices(len(kappa), 1)])


def _replace_nan(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
