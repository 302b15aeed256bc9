"""The 95% intervals of `measure_agreement` cover the population value in 93% to 97% of samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from fiadd.diagnosis.agreement.differences import compare_groups
from fiadd.diagnosis.agreement.ratings import Ratings
from fiadd.diagnosis.agreement.reliability import estimate_alpha

POPULATION_SIZE = 200_000


@dataclass(frozen=True)
class Design:
    """Fixed annotators with their own biases threshold a noisy latent score of each item."""

    item_count: int
    biases: tuple[float, ...]
    thresholds: tuple[float, ...]
    noise: float = 0.8
    missing_rate: float = 0.0

    def sample_ratings(self, rng, item_count=None):
        shape = item_count or self.item_count, len(self.biases)
        scores = rng.normal(size=(shape[0], 1)) + self.noise * rng.normal(size=shape) + self.biases
        item_ids, annotator_ids = np.nonzero(rng.random(shape) >= self.missing_rate)
        label_ids = np.searchsorted(self.thresholds, scores[item_ids, annotator_ids])
        item_ids, items = pd.factorize(item_ids)
        values = np.arange(len(self.thresholds) + 1.0)
        names = pd.Index(items), pd.RangeIndex(shape[1]), list(map(str, values))
        return Ratings(item_ids, annotator_ids, label_ids, *names, values, np.arange(len(item_ids)))


SCALE = (0.0, 0.7, 1.3, 2.0)
DESIGNS = {
    "pair": Design(60, (0, 0.4), (0.3,)),
    "rare": Design(300, (0, 0.2, 0.5, -0.3), (1.8,), noise=0.5, missing_rate=0.25),
    "scale": Design(80, (0, 0.1, 0.6, -0.4, 0.3, 0), SCALE, missing_rate=0.4),
    "noisy": Design(100, (0, 0.5, -0.5, 0.2), SCALE, noise=2.0),
}


def compute_coverage(design, estimate_interval, trial_count):
    rng = np.random.default_rng(0)
    expected, _, _ = estimate_interval(design.sample_ratings(rng, POPULATION_SIZE))
    intervals = [estimate_interval(design.sample_ratings(rng)) for _ in range(trial_count)]
    return np.mean([lower <= expected <= upper for _, lower, upper in intervals])


@pytest.mark.parametrize(
    ("name", "level"),
    [("pair", "nominal"), ("rare", "nominal"), ("scale", "ordinal"), ("noisy", "interval")],
)
def test_alpha_interval_coverage(name, level):
    coverage = compute_coverage(DESIGNS[name], lambda ratings: estimate_alpha(ratings, level), 1500)
    assert 0.93 <= coverage <= 0.97


@pytest.mark.parametrize(
    ("name", "grouped_by"), [("pair", "annotator"), ("rare", "annotator"), ("scale", "item")]
)
def test_group_difference_interval_coverage(name, grouped_by):
    """A group has one or two annotators, or it is a property of the items."""

    def estimate_difference(ratings):
        groups = pd.Series(getattr(ratings, f"{grouped_by}_ids") % 2)
        table, _ = compare_groups(ratings, groups, 0, include_rates=True, include_mean=False)
        return table.at[0, "difference"], table.at[0, "lower"], table.at[0, "upper"]

    assert 0.93 <= compute_coverage(DESIGNS[name], estimate_difference, 800) <= 0.97
