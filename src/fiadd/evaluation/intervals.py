"""Confidence intervals that account for the variance of both seeds and test posts."""

__lazy_modules__ = ["scipy.special"]

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri, stdtrit

POWER = 0.8


@dataclass(frozen=True)
class Estimate:
    """A value whose error follows Student's t with `df` degrees of freedom.

    `p_value` is set if the value has a significance test of its own, such as a permutation test.
    """

    value: float
    std_error: float
    df: float = math.inf
    p_value: float | None = None

    def get_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return the lower and upper limits of the confidence interval at `level`."""
        half_width = self._get_quantile((1 + level) / 2) * self.std_error
        return self.value - half_width, self.value + half_width

    def get_minimum_detectable_effect(self, level: float = 0.95) -> float:
        """Return the true effect that a two-sided test at `level` detects with 80% power."""
        return (self._get_quantile((1 + level) / 2) + self._get_quantile(POWER)) * self.std_error

    def _get_quantile(self, probability: float) -> float:
        return float(stdtrit(min(self.df, 1e9), probability))


@dataclass(frozen=True, kw_only=True)
class SeedEstimate(Estimate):
    """A mean over seeds. `post_variance` is the part of its variance that no seed count reduces."""

    seed_count: int
    post_variance: float


@dataclass(frozen=True, kw_only=True)
class ProportionEstimate(Estimate):
    """A proportion minus `null_rate`, with the exact (Clopper-Pearson) interval."""

    success_count: int
    trial_count: int
    null_rate: float

    def get_interval(self, level: float = 0.95) -> tuple[float, float]:
        successes, failures = self.success_count, self.trial_count - self.success_count
        lower = betaincinv(successes, failures + 1, (1 - level) / 2) if successes else 0
        upper = betaincinv(successes + 1, failures, (1 + level) / 2) if failures else 1
        return float(lower) - self.null_rate, float(upper) - self.null_rate


def estimate_proportion(success_count: int, trial_count: int, null_rate: float) -> Estimate:
    """Return the success rate minus `null_rate`. The standard error is that under `null_rate`."""
    return ProportionEstimate(
        success_count / trial_count - null_rate,
        math.sqrt(null_rate * (1 - null_rate) / trial_count),
        success_count=success_count,
        trial_count=trial_count,
        null_rate=null_rate,
    )


def compute_wilson_interval(
    rate: ArrayLike, trial_count: ArrayLike, level: float = 0.95
) -> np.ndarray:
    """Return the lower and upper limits of a proportion. `trial_count` may be fractional."""
    rate, shrinkage = np.asarray(rate), ndtri((1 + level) / 2) ** 2 / np.asarray(trial_count)
    half_width = np.sqrt(shrinkage * rate * (1 - rate) + shrinkage**2 / 4)
    limits = (rate + shrinkage / 2 + np.array([-half_width, half_width])) / (1 + shrinkage)
    return limits.round(12).clip(0, 1)


def estimate_clustered_mean(values: np.ndarray, cluster_ids: np.ndarray) -> Estimate:
    """Return the mean of `values` with a cluster-robust error. `cluster_ids` are 0, 1, 2, ..."""
    deviations = np.bincount(cluster_ids, values - values.mean())
    std_error = np.sqrt(len(deviations) * deviations.var(ddof=1)) / len(values)
    return Estimate(values.mean(), std_error, df=len(deviations) - 1)


def estimate_crossed_mean(values: ArrayLike, replicates: ArrayLike) -> SeedEstimate:
    """Return the mean of `values`, with seeds and test posts as crossed random effects.

    The arguments are those of `estimate_over_seeds`, but no noise counts twice. The variance
    between seeds contains all noise except that which the seeds share through common test posts.
    That is the mean covariance of two seeds' replicates, which is added. The bootstrap variance of
    the mean is a lower bound, in case few seeds agree by chance, and adds no degrees of freedom.
    With one seed, it is the variance.
    """
    values, replicates = np.asarray(values, float), np.asarray(replicates, float)
    count, variance = len(values), float(replicates.mean(0).var(ddof=1))
    post_variance, df = variance, math.inf
    if count > 1:
        covariance = (count * variance - replicates.var(1, ddof=1).mean()) / (count - 1)
        post_variance, seed_variance = max(0, float(covariance)), float(values.var(ddof=1)) / count
        variance = max(variance, seed_variance + post_variance)
        df = (count - 1) * (1 + post_variance / seed_variance) ** 2 if seed_variance else math.inf
    return SeedEstimate(
        float(values.mean()), math.sqrt(variance), df, seed_count=count, post_variance=post_variance
    )


def pool_estimates(estimates: Sequence[SeedEstimate]) -> SeedEstimate:
    """Return the unweighted mean of independent `estimates`, such as one for each dataset.

    The datasets are fixed effects: their differences do not widen the interval, which therefore
    says nothing about other datasets. `seed_count` is the smallest of the estimates'.
    """
    count, variance = len(estimates), sum(each.std_error**2 for each in estimates)
    denominator = sum(each.std_error**4 / each.df for each in estimates)
    return SeedEstimate(
        sum(each.value for each in estimates) / count,
        math.sqrt(variance) / count,
        variance**2 / denominator if denominator else math.inf,
        seed_count=min(each.seed_count for each in estimates),
        post_variance=sum(each.post_variance for each in estimates) / count**2,
    )


def estimate_over_seeds(values: ArrayLike, replicates: ArrayLike | None = None) -> Estimate:
    """Return the mean of `values`, which holds one value for each seed.

    `replicates` has shape (seeds, bootstrap replicates). For a paired comparison, pass the
    differences in both arguments. The variance is the sum of the variances due to seeds and to
    test posts, with Satterthwaite's degrees of freedom. Noise from posts that are in only one
    seed's test split counts in both terms, which widens the interval. With one seed, it
    covers only the test posts.
    """
    values = np.asarray(values, float)
    seed_variance = values.var(ddof=1) / len(values) if len(values) > 1 else 0.0
    post_variance = 0.0 if replicates is None else np.asarray(replicates).mean(0).var(ddof=1)
    if len(values) == 1 and replicates is None:
        post_variance = math.nan
    df = (len(values) - 1) * (1 + post_variance / seed_variance) ** 2 if seed_variance else math.inf
    return Estimate(float(values.mean()), math.sqrt(seed_variance + post_variance), float(df))
