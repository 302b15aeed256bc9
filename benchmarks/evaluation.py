"""Time `compare`, `evaluate` and `predict --threshold`, and simulate their error rates.

All data except HateCheck is synthetic. Commands that need a model use a tiny encoder, so that
encoding does not hide the cost of the statistics.
"""

__lazy_modules__ = [
    "fiadd.evaluation.comparison",
    "fiadd.evaluation.report",
    "fiadd.evaluation.thresholds",
    "numpy",
    "pandas",
    "scipy.special",
    "scipy.stats",
    "sklearn.metrics",
]

import argparse
import csv
import json
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr
from scipy.stats import bootstrap
from sklearn.metrics import f1_score

from benchmarks.commands import FIADD, measure_train, write_posts
from benchmarks.harness import (
    NOT_RUN,
    ResourceUsage,
    measure_command,
    print_table,
    run_in_subprocess,
)
from benchmarks.synthetic import generate_posts, save_random_encoder
from fiadd.evaluation.comparison import compare_classifiers
from fiadd.evaluation.report import evaluate_probabilities
from fiadd.evaluation.thresholds import select_threshold

SECTIONS = ["compare", "evaluate", "coverage", "thresholds"]
PEER_RESAMPLES = 999
LABELS = ["explicit", "implicit", "none"]
# Class frequencies, rows, the signal of A and of B, and the correlation of their noise.
SCENARIOS = [
    ((0.5, 0.5), 100, 1.5, 1.0, 0.5),
    ((0.95, 0.05), 400, 2.0, 1.2, 0.8),
    ((0.98, 0.02), 500, 2.0, 1.5, 0.5),
    ((0.62, 0.33, 0.05), 300, 1.5, 1.2, 0.7),
    ((0.6, 0.38, 0.02), 2000, 1.5, 1.4, 0.9),
    ((0.95, 0.05), 400, 3.0, 3.0, 0.95),
]


def write_predictions(path: Path, row_count: int, error_rate: float) -> Path:
    """Write posts with a noisy copy of their labels, in 20 groups."""
    rng = random.Random(error_rate)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", "label", "prediction", "target"])
        for post in generate_posts(row_count):
            prediction = rng.choice(LABELS) if rng.random() < error_rate else post["label"]
            writer.writerow(
                [post["id"], post["text"], post["label"], prediction, rng.randrange(20)]
            )
    return path


def write_ratings(path: Path, row_count: int) -> Path:
    """Write `row_count` ratings, five for each item."""
    rng = random.Random(0)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", "label"])
        for post in generate_posts(row_count // 5):
            votes = rng.choices([post["label"], *LABELS], [6, 1, 1, 1], k=5)
            writer.writerows([post["id"], post["text"], vote] for vote in votes)
    return path


def run_scipy_bootstrap(path_a: str, path_b: str, output_path: str) -> None:
    """The peer: a percentile interval for macro-F1 only, with no p-value and no duplicates."""
    a, b = (pd.read_csv(path, usecols=["label", "prediction"]) for path in (path_a, path_b))
    columns = [
        pd.Categorical(cells, LABELS).codes for cells in (a.label, a.prediction, b.prediction)
    ]

    def compute_difference(y_true: "np.ndarray", *predictions: "np.ndarray") -> float:
        f1_a, f1_b = (f1_score(y_true, y_pred, average="macro") for y_pred in predictions)
        return f1_a - f1_b

    result = bootstrap(
        columns,
        compute_difference,
        n_resamples=PEER_RESAMPLES,
        batch=10,
        paired=True,
        method="percentile",
        rng=0,
    )
    Path(output_path).write_text(json.dumps(list(result.confidence_interval)))


def score_random_probabilities(row_count: str) -> None:
    """Call `evaluate_probabilities` with every option, which needs no model."""
    rng, size = np.random.default_rng(0), int(row_count)
    probabilities = rng.dirichlet([1, 1, 2], size)
    y_true = np.array(LABELS)[rng.multinomial(1, probabilities).argmax(1)]
    groups = rng.integers(20, size=size)
    evaluate_probabilities(y_true, probabilities, LABELS, by=groups, target_precision=0.8)


def measure_compare(directory: Path, row_count: int, runs_peer: bool) -> dict[str, ResourceUsage]:
    paths = [write_predictions(directory / f"{rate}.csv", row_count, rate) for rate in (0.3, 0.35)]
    command = [*FIADD, "compare", *paths, "--label", "label"]
    usages = {
        "compare": measure_command(*command),
        "compare --id": measure_command(*command, "--id", "id"),
        "evaluate_probabilities, by and target_precision": run_in_subprocess(
            score_random_probabilities, row_count
        ),
    }
    if runs_peer:
        name = f"scipy.stats.bootstrap with f1_score, {PEER_RESAMPLES} resamples"
        usages[name] = run_in_subprocess(run_scipy_bootstrap, *paths, directory / "peer.json")
    return usages


def measure_evaluate(directory: Path, model: Path, row_count: int) -> dict[str, ResourceUsage]:
    posts_path = write_predictions(directory / "posts.csv", row_count, 0)
    ratings_path = write_ratings(directory / "ratings.csv", row_count)
    evaluate, predict = ([*FIADD, name, model, posts_path] for name in ("evaluate", "predict"))
    predict += ["--out", directory / "predictions.csv"]
    commands = {
        "evaluate": evaluate,
        "evaluate --by": [*evaluate, "--by", "target"],
        "evaluate --out": [*evaluate, "--out", directory / "plots"],
        "evaluate --threshold": [*evaluate, "--threshold", 0.7],
        "evaluate --target-precision": [*evaluate, "--target-precision", 0.6],
        "evaluate --item": [*FIADD, "evaluate", model, ratings_path, "--item", "id"],
        "evaluate --suite hatecheck": [*evaluate, "--suite", "hatecheck"],
        "predict": predict,
        "predict --threshold": [*predict, "--threshold", 0.7],
    }
    return {name: measure_command(*command) for name, command in commands.items()}


def print_usages(title: str, usages: dict[int, dict[str, ResourceUsage]]) -> None:
    """Print one row for each workload, with its wall time and peak memory at each row count."""
    header = [f"{size:,}: {unit}" for size in usages for unit in ("wall, s", "peak MiB")]
    rows = [[name] for name in next(iter(usages.values()))]
    for row in rows:
        for usage in (each.get(row[0]) for each in usages.values()):
            row += [round(usage.wall_seconds, 1), round(usage.peak_mib)] if usage else [NOT_RUN, ""]
    print_table(title, ["workload", *header], rows, ".1f")


def simulate_predictions(
    rng: "np.random.Generator",
    frequencies: Sequence[float],
    row_count: int,
    signals: Sequence[float],
    correlation: float,
) -> list["np.ndarray"]:
    """Return true labels, and the predictions of one noisy classifier for each of `signals`."""
    y_true = rng.choice(len(frequencies), row_count, p=frequencies)
    shared, *own = rng.normal(size=(1 + len(signals), row_count, len(frequencies)))
    logits = np.sqrt(correlation) * shared + 0.3 * np.log(frequencies)
    one_hot = np.eye(len(frequencies))[y_true]
    return [y_true] + [
        (logits + np.sqrt(1 - correlation) * noise + signal * one_hot).argmax(1)
        for signal, noise in zip(signals, own, strict=True)
    ]


def measure_coverage(trial_count: int) -> list[list[object]]:
    """Return the coverage and the type I error, in percent, of macro-F1 and the last class."""
    rng, rows = np.random.default_rng(0), []
    for frequencies, row_count, *signals, correlation in SCENARIOS:
        y_true, *population = simulate_predictions(rng, frequencies, 10**6, signals, correlation)
        differences = np.subtract(*(f1_score(y_true, each, average=None) for each in population))
        counts = np.zeros(4)
        for seed in range(trial_count):
            y_true, a, b, a_again = simulate_predictions(
                rng, frequencies, row_count, [*signals, signals[0]], correlation
            )
            (macro, rare), null_scores = (
                (result["macro_f1"], list(result["classes"].values())[-1])
                for result in (
                    compare_classifiers(y_true, a, other, seed=seed, resample_count=999)
                    for other in (b, a_again)
                )
            )
            counts += [
                macro["interval"][0] <= differences.mean() <= macro["interval"][1],
                rare["interval"][0] <= differences[-1] <= rare["interval"][1],
                *(scores["p_value"] <= 0.05 for scores in null_scores),
            ]
        disagreement_count = row_count * float(np.not_equal(*population).mean())
        rows.append([str(frequencies), row_count, disagreement_count, *100 * counts / trial_count])
    return rows


def measure_thresholds(trial_count: int, target: float = 0.8) -> list[list[object]]:
    """Return how often thresholds reach `target` in the population, and the estimates' biases.

    30% of the posts are positive, and the two classes' scores are normal, 2 deviations apart.
    """
    rng, rows, prevalence, distance = np.random.default_rng(0), [], 0.3, 2

    def compute_true_precision(threshold: float) -> float:
        boundary = (logit(threshold) - logit(prevalence)) / distance + distance / 2
        true_positives = prevalence * ndtr(distance - boundary)
        return true_positives / (true_positives + (1 - prevalence) * ndtr(-boundary))

    for row_count in (100, 300, 3000):
        selected, conservative = [], []
        for _ in range(trial_count):
            y_true = (rng.random(row_count) < prevalence).astype(int)
            features = rng.normal(distance * y_true)
            scores = expit(distance * (features - distance / 2) + logit(prevalence))
            probabilities = np.c_[1 - scores, scores]
            result = select_threshold(y_true, probabilities, [0, 1], target_precision=target)
            if result["threshold"] is not None:
                actual = compute_true_precision(result["threshold"])
                estimates = (result[key]["precision"] for key in ("in_sample", "cross_validated"))
                selected.append([actual >= target, *((p or np.nan) - actual for p in estimates)])
            if (threshold := result["conservative"]["threshold"]) is not None:
                conservative.append(compute_true_precision(threshold) >= target)
        reached = 100 * np.mean(conservative) if conservative else NOT_RUN
        exists = 100 * len(conservative) / trial_count
        rows.append([row_count, *100 * np.nanmean(selected, 0), exists, reached])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compare-rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--max-peer-rows", type=int, default=1_000_000)
    parser.add_argument("--evaluate-rows", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--trials", type=int, default=1000, help="per simulated scenario")
    parser.add_argument("--parts", nargs="+", choices=SECTIONS, default=SECTIONS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        if "compare" in options.parts:
            usages = {
                size: measure_compare(directory, size, size <= options.max_peer_rows)
                for size in options.compare_rows
            }
            print_usages("Without a model", usages)
        if "evaluate" in options.parts:
            encoder, model = str(directory / "tiny"), directory / "model"
            run_in_subprocess(save_random_encoder, encoder, "tiny")
            measure_train(write_posts(directory, 500), encoder, model, "--no-score")
            usages = {n: measure_evaluate(directory, model, n) for n in options.evaluate_rows}
            print_usages("With a tiny encoder", usages)
    if "coverage" in options.parts:
        header = ["class frequencies", "rows", "disagreements"]
        header += [f"{m}: {s}" for m in ("coverage", "p <= 0.05") for s in ("macro", "last class")]
        print_table("compare, in percent", header, measure_coverage(options.trials), ".1f")
    if "thresholds" in options.parts:
        header = ["rows", "selected: reaches target", "bias in sample", "bias cross-validated"]
        header += ["conservative: exists", "conservative: reaches target"]
        title = "Target precision 0.8, in percent"
        print_table(title, header, measure_thresholds(options.trials), ".1f")


if __name__ == "__main__":
    main()
