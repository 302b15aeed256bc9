"""Time `fiadd agreement` and `measure_agreement` against crowd-kit's Dawid-Skene.

Each implementation runs in a new process on the same synthetic ratings. A command's time includes
its imports and reading the CSV file; a function's time is that of the call on a DataFrame. fiadd
also computes alpha, kappa and group differences. crowd-kit runs with its defaults, which usually
stop before convergence, and with --equal-iterations also for as many iterations as fiadd.
"""

__lazy_modules__ = ["fiadd.diagnosis", "numpy", "pandas"]

import argparse
import json
import sys
import tempfile
import time
import warnings
from importlib import import_module
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.baselines import is_installed
from benchmarks.harness import (
    NOT_RUN,
    ResourceUsage,
    format_median,
    measure_command,
    print_table,
    run_in_subprocess,
)
from fiadd.diagnosis import measure_agreement

CLASSES = ["none", "implicit", "explicit"]
RATINGS_PER_ITEM = 5
RATINGS_PER_ANNOTATOR = 500
COLUMNS = {"item": "task", "annotator": "worker", "label": "label", "group": "group"}


def write_ratings(path: str, rating_count: str) -> None:
    """Write ratings by annotators who give the true label or, at their own rate, a random one."""
    rng, item_count = np.random.default_rng(0), int(rating_count) // RATINGS_PER_ITEM
    stride = max(2, item_count // RATINGS_PER_ANNOTATOR)
    # One annotator from each of several disjoint blocks, so that none rates an item twice.
    annotator_ids = rng.integers(stride, size=(item_count, RATINGS_PER_ITEM))
    annotator_ids = (annotator_ids + stride * np.arange(RATINGS_PER_ITEM)).ravel()
    item_ids = np.arange(item_count).repeat(RATINGS_PER_ITEM)
    y_true = rng.choice(CLASSES, item_count, p=[0.6, 0.25, 0.15])[item_ids]
    is_random = rng.random(len(y_true)) < rng.beta(2, 3, stride * RATINGS_PER_ITEM)[annotator_ids]
    columns = {
        "task": np.char.add("post-", item_ids.astype(str)),
        "worker": np.char.add("worker-", annotator_ids.astype(str)),
        "label": np.where(is_random, rng.choice(CLASSES, len(y_true)), y_true),
        "group": np.where(annotator_ids % 3, "a", "b"),
        "y_true": y_true,
    }
    pd.DataFrame(columns).sample(frac=1, random_state=0).to_csv(path, index=False)


def run_function(path: str, library: str, iteration_count: str = "") -> None:
    """Aggregate the ratings in `path`, and write the call's seconds, iterations and accuracy."""
    table = pd.read_csv(path)
    if library == "fiadd":
        function = measure_agreement  # Resolves the lazy import before the timer starts.
        start_time = time.perf_counter()
        result = function(table, **COLUMNS)
        labels, iterations = result.items["dawid_skene"], result.dawid_skene.iteration_count
    else:
        options = {"n_iter": int(iteration_count), "tol": -np.inf} if iteration_count else {}
        model = import_module("crowdkit.aggregation").DawidSkene(**options)
        start_time = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            labels, iterations = model.fit_predict(table), len(model.loss_history_)
    seconds = time.perf_counter() - start_time
    y_true = table.drop_duplicates("task").set_index("task")["y_true"]
    accuracy = (labels.to_numpy(object) == y_true[labels.index].to_numpy(object)).mean()
    Path(path).with_suffix(".json").write_text(json.dumps([seconds, iterations, accuracy]))


def measure_size(path: Path, round_count: int, equal_iterations: bool) -> list[list[object]]:
    """Return one table row per implementation. The rounds are interleaved."""
    options = [text for role, name in COLUMNS.items() for text in (f"--{role}", name)]
    command = [sys.executable, "-m", "fiadd.cli", "agreement", path, *options]
    runs: dict[str, list[tuple[ResourceUsage, list[float]]]] = {}

    def measure_function(name: str, *arguments: object) -> int:
        usage = run_in_subprocess(run_function, path, *arguments)
        report = json.loads(path.with_suffix(".json").read_text())
        runs.setdefault(name, []).append((usage, report))
        return report[1]

    for _ in range(round_count):
        for name, extra in (("--json", []), ("--out", [path.with_suffix("")])):
            usage = measure_command(*command, name, *extra)
            runs.setdefault(f"fiadd agreement {name}", []).append((usage, []))
        iteration_count = measure_function("measure_agreement", "fiadd")
        if is_installed("crowdkit"):
            measure_function("crowd-kit, defaults", "crowd-kit")
            if equal_iterations:
                measure_function("crowd-kit, equal iterations", "crowd-kit", iteration_count)
    rows: list[list[object]] = []
    for name, results in runs.items():
        usages, reports = zip(*results, strict=True)
        rows.append(
            [
                name,
                format_median([usage.wall_seconds for usage in usages]),
                median(usage.cpu_seconds for usage in usages),
                round(max(usage.peak_mib for usage in usages)),
                *(
                    [format_median([run[0] for run in reports]), *reports[0][1:]]
                    if reports[0]
                    else []
                ),
            ]
        )
    return rows if is_installed("crowdkit") else [*rows, ["crowd-kit", NOT_RUN]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--equal-iterations", action="store_true")
    options = parser.parse_args()
    header = ["", "process, s", "CPU, s", "peak MiB", "call, s", "iterations", "accuracy"]
    with tempfile.TemporaryDirectory() as directory:
        for rating_count in options.ratings:
            path = Path(directory, f"{rating_count}.csv")
            run_in_subprocess(write_ratings, path, rating_count)
            rows = measure_size(path, options.rounds, options.equal_iterations)
            print_table(
                f"{rating_count:,} ratings", header, rows, ["", "", ".1f", "", "", "", ".4f"]
            )


if __name__ == "__main__":
    main()
