"""Time the commands and the Python API on small and large files, against encoding alone.

The posts are synthetic. Training uses the recipe `frozen`, so that all sizes do the same work.
"""

__lazy_modules__ = ["fiadd.evaluation.report", "fiadd.io", "fiadd.models.inference"]

import argparse
import csv
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import fiadd
from benchmarks.harness import (
    USAGE_HEADER,
    ResourceUsage,
    measure_command,
    print_table,
    run_in_subprocess,
)
from benchmarks.synthetic import SAMPLE_POSTS, generate_posts, save_random_encoder
from fiadd.evaluation.report import build_report
from fiadd.io import read_labeled_file
from fiadd.models.inference import score_posts

FIADD = [sys.executable, "-m", "fiadd.cli"]
SECTIONS = ["help", "times", "growth"]


def write_posts(directory: Path, row_count: int) -> Path:
    with (path := directory / f"{row_count}.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(SAMPLE_POSTS[0]))
        writer.writeheader()
        writer.writerows(generate_posts(row_count))
    return path


def read_column(path: str | Path, name: str) -> list[str]:
    with Path(path).open(encoding="utf-8", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def encode_file(encoder: str, posts_path: str) -> None:
    fiadd.Encoder(encoder).encode(read_column(posts_path, "text"))


def time_library(encoder_name: str, posts_path: str, output_path: str) -> None:
    """Time the commands' equivalents in the Python API, excluding imports, and write JSON."""
    data = read_labeled_file(posts_path, text="text", label="label", implied="implied")
    encoder, classifier = fiadd.Encoder(encoder_name), fiadd.FiADDClassifier(encoder_name)
    encoder.encode(["warm"])
    score, report = score_posts, build_report  # Resolves the lazy imports before timing starts.
    workloads = {
        "encode only": lambda: encoder.encode(data.texts),
        "train --no-score": lambda: classifier.fit(data.texts, data.labels, data.implied),
        "predict": lambda: classifier.predict(data.texts).tolist(),
        "evaluate": lambda: report(score(classifier.model_, data).posts, None),
    }
    durations, outputs = {}, {}
    for name, workload in workloads.items():
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        outputs[name] = workload()
        durations[name] = time.perf_counter() - wall_start, time.process_time() - cpu_start
    Path(output_path).write_text(json.dumps({"durations": durations, "y_pred": outputs["predict"]}))


def measure_train(posts_path: Path, encoder: str, model: Path, *options: str) -> ResourceUsage:
    columns = ["--text", "text", "--label", "label", "--implied", "implied"]
    defaults = ["--recipe", "frozen", "--encoder", encoder, "--out", model, "--overwrite"]
    return measure_command(*FIADD, "train", posts_path, *columns, *defaults, *options)


def measure_predict(model: Path, posts_path: Path) -> ResourceUsage:
    output_path = posts_path.with_name("predictions.csv")
    return measure_command(*FIADD, "predict", model, posts_path, "--out", output_path)


def compare_with_library(directory: Path, encoder: str, row_count: int) -> list[list[object]]:
    """Return a table row for each command, with the durations of its Python equivalent."""
    posts_path, model = write_posts(directory, row_count), directory / "model"
    usages = {
        "encode only": run_in_subprocess(encode_file, encoder, posts_path),
        "train": measure_train(posts_path, encoder, model),
        "train --no-score": measure_train(posts_path, encoder, model, "--no-score"),
        "predict": measure_predict(model, posts_path),
        "evaluate": measure_command(*FIADD, "evaluate", model, posts_path),
    }
    run_in_subprocess(time_library, encoder, posts_path, directory / "library.json")
    library = json.loads((directory / "library.json").read_text())
    if library["y_pred"] != read_column(directory / "predictions.csv", "prediction"):
        sys.exit(f"fiadd predict and FiADDClassifier.predict disagree on {row_count} rows.")
    return [
        [row_count, name, *usage, *library["durations"].get(name, ())]
        for name, usage in usages.items()
    ]


def measure_scaling(directory: Path, encoder: str, row_counts: list[int]) -> list[list[object]]:
    """Return a table row for each command, with its wall time and peak memory at each size."""
    rows: dict[str, list[object]] = {}
    model = directory / "model"
    audit = [*FIADD, "audit", "--text", "text", "--label", "label", "--encoder", encoder]
    for path in (write_posts(directory, row_count) for row_count in row_counts):
        usages = {
            "encode only": run_in_subprocess(encode_file, encoder, path),
            "train --recipe tuned": measure_train(path, encoder, model, "--recipe", "tuned"),
            "train --recipe frozen": measure_train(path, encoder, model),
            "predict": measure_predict(model, path),
            "evaluate": measure_command(*FIADD, "evaluate", model, path),
            "audit": measure_command(*audit, path, "--out", path.with_suffix("")),
        }
        for name, usage in usages.items():
            rows.setdefault(name, [name]).extend([usage.wall_seconds, usage.peak_mib])
    return list(rows.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="minilm", help="a name, a directory, or tiny")
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 20_000])
    parser.add_argument("--growth-rows", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--parts", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--quick", action="store_true", help="--parts help times --encoder tiny")
    options = parser.parse_args()
    name, sections = ("tiny", SECTIONS[:2]) if options.quick else (options.encoder, options.parts)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, tiny_encoder = Path(temporary_directory), f"{temporary_directory}/tiny"
        if name == "tiny" or "growth" in sections:
            run_in_subprocess(save_random_encoder, tiny_encoder, "tiny")
        encoder = tiny_encoder if name == "tiny" else name
        if "help" in sections:
            columns = zip(*(measure_command(*FIADD, "--help") for _ in range(5)), strict=True)
            print_table("fiadd --help, median of 5", USAGE_HEADER, [list(map(median, columns))])
        if "times" in sections:
            header = ["rows", "workload", *USAGE_HEADER, "library: wall, s", "library: CPU, s"]
            rows = [
                row
                for row_count in options.rows
                for row in compare_with_library(directory, encoder, row_count)
            ]
            print_table(f"Commands and library, with {name}", header, rows)
        if "growth" in sections:
            sizes = options.growth_rows
            header = [f"{size:,}: {unit}" for size in sizes for unit in ("wall, s", "peak MiB")]
            rows = measure_scaling(directory, tiny_encoder, sizes)
            print_table("Scaling with the row count, with tiny", ["workload", *header], rows, ".1f")


if __name__ == "__main__":
    main()
