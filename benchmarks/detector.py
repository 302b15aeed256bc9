"""Compare the ready detector with Detoxify's model: time to a first prediction, and throughput."""

__lazy_modules__ = ["benchmarks.datasets", "fiadd.encoding.devices", "fiadd.models.peer", "torch"]

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch

import fiadd
from benchmarks.datasets import load_dataset
from benchmarks.harness import (
    Workload,
    format_median,
    measure_command,
    print_table,
    run_benchmark,
    run_in_subprocess,
)
from fiadd.encoding.devices import select_device, select_inference_dtype
from fiadd.encoding.hub import locate_encoder
from fiadd.models.peer import PeerClassifier

PEER = "unitary/toxic-bert"
FIRST_POST = "The weather is nice today."


def load_detector(texts: list[str]) -> Workload:
    return partial(fiadd.FiADDClassifier.load("detector").predict_proba, texts)


def load_peer(texts: list[str], dtype: "torch.dtype", batch_size: int) -> Workload:
    return partial(PeerClassifier(locate_encoder(PEER), dtype).predict_proba, texts, batch_size)


def predict_once_with_peer() -> None:
    PeerClassifier(locate_encoder(PEER)).predict_proba([FIRST_POST])


def time_first_prediction(round_count: int) -> None:
    """The first round downloads the models and fills the page cache, so it is not counted."""
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "posts.csv")).write_text(f"text\n{FIRST_POST}\n")
        command = sys.executable, "-m", "fiadd.cli", "predict", "detector", path, "--out", "-"
        rounds = [
            (measure_command(*command), run_in_subprocess(predict_once_with_peer))
            for _ in range(1 + round_count)
        ]
    rows = [
        [name, format_median([x.wall_seconds for x in usages]), round(usages[-1].peak_mib)]
        for name, usages in zip(["fiadd predict", PEER], zip(*rounds[1:], strict=True), strict=True)
    ]
    print_table("One post, from a new process", ["", "seconds", "peak MiB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=["abuseval", "impgab"])
    parser.add_argument("--posts", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[8, 32], help="of the peer")
    arguments = parser.parse_args()
    time_first_prediction(arguments.rounds)
    dtypes = dict.fromkeys([torch.float32, select_inference_dtype(select_device())])
    for dataset in arguments.datasets:
        texts = load_dataset(dataset).text.sample(arguments.posts, random_state=0)
        texts = texts[~fiadd.FiADDClassifier.load("detector").find_unreadable(texts)].tolist()
        setups = {"fiadd": partial(load_detector, texts)}
        for dtype in dtypes:
            for size in arguments.batch_sizes:
                name = f"{PEER}, {str(dtype).removeprefix('torch.')}, sorted batches of {size}"
                setups[name] = partial(load_peer, texts, dtype, size)
        run_benchmark(
            f"{len(texts):,} posts of {dataset}",
            setups,
            round_count=arguments.rounds,
            unit="posts",
            items_per_round=len(texts),
            metric_name="mean highest probability",
            compute_metric=lambda outputs: {k: x.max(1).mean() for k, x in outputs.items()},
        )


if __name__ == "__main__":
    main()
