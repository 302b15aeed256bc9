"""Time `fiadd train` with default options, and score its model on a dataset's test split."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.datasets import load_dataset
from benchmarks.harness import ROOT, USAGE_HEADER, describe_hardware, measure_command, print_table


def measure_training(checkout: Path, train: pd.DataFrame, test: pd.DataFrame) -> list[Any]:
    """Return the resource usage of training with the source in `checkout`, and the test scores."""
    command = ["env", f"PYTHONPATH={checkout / 'src'}", sys.executable, "-m", "fiadd.cli"]
    columns = ["--text", "text", "--label", "label"]
    with tempfile.TemporaryDirectory() as directory:
        train_path, test_path, model = (f"{directory}/{n}" for n in ["a.csv", "b.csv", "model"])
        train.to_csv(train_path, index=False)
        test.to_csv(test_path, index=False)
        split = ["--split", "split"] if train.split.nunique() > 1 else []
        usage = measure_command(*command, "train", train_path, *columns, *split, "--out", model)
        output = subprocess.check_output(
            [*command, "evaluate", model, test_path, *columns, "--json"]
        )
    scores = json.loads(output)
    return [*map(round, usage), scores["macro_f1"], *scores["macro_f1_interval"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="edos", help="one with official splits")
    parser.add_argument("--posts", type=int, default=600, help="0 uses the official splits whole")
    parser.add_argument("--test-posts", type=int, default=2000, help="EDOS has 4,000")
    parser.add_argument("--baseline", type=Path, help="another checkout, to measure side by side")
    options = parser.parse_args()
    posts = load_dataset(options.dataset)[["text", "label", "split"]].sample(frac=1, random_state=0)
    train, test = posts[posts.split != "test"], posts[posts.split == "test"][: options.test_posts]
    if options.posts:
        train = train[train.split == "train"][: options.posts]
    title = f"{len(train):,} posts of {options.dataset}, and {len(test):,} test posts"
    header = [*USAGE_HEADER, "macro-F1", "95% from", "to"]
    for checkout in filter(None, [ROOT, options.baseline]):
        row = measure_training(checkout, train, test)
        print_table(f"{checkout.name}: {title}; {describe_hardware()}", header, [row], ".3f")


if __name__ == "__main__":
    main()
