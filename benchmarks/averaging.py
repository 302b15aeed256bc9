"""Whether weight averaging helps, on validation posts only: `python -m benchmarks.averaging`.

The best epoch's own validation score would favor the noisier method. The epoch is therefore
selected on one half of the validation posts and scored on the other, for several random halves.
Averaging does not change the course of training, so one run gives both methods' predictions.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
import torch

from benchmarks.datasets import load_dataset
from fiadd.datasets.registry import HATE_LABELS
from fiadd.datasets.splits import assign_dataset_splits
from fiadd.encoding.encoder import Encoder
from fiadd.training.averaging import WeightAverager
from fiadd.training.config import TrainingConfig
from fiadd.training.data import Run, TrainingData
from fiadd.training.trainer import Trainer

CLASS_COUNT = len(HATE_LABELS)
HALVING_COUNT = 20


def predict_each_epoch(data: TrainingData, run: Run, config: TrainingConfig) -> np.ndarray:
    """Return the validation predictions by method (last weights, mean weights), epoch and post."""
    trainer = Trainer(data, [run], CLASS_COUNT, config, torch.device("cpu"))
    averager, predictions = WeightAverager(trainer), []
    for epoch in range(config.epochs):
        trainer.train_epoch(epoch)
        last = trainer.predict_validation()[0]
        with averager.use_mean_weights(epoch):
            predictions.append([last, trainer.predict_validation()[0]])
    return np.array(predictions).swapaxes(0, 1)


def compute_macro_f1(predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    is_predicted, is_true = (np.eye(CLASS_COUNT)[values] for values in (predictions, labels))
    totals = is_predicted.sum(-2) + is_true.sum(0)
    return (200 * (is_predicted * is_true).sum(-2) / totals.clip(1)).mean(-1)


def score_selected_epochs(predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each method's macro-F1 on the posts that did not select its epoch."""
    rng, scores = np.random.default_rng(0), []
    for _ in range(HALVING_COUNT):
        halves = np.array_split(rng.permutation(len(labels)), 2)
        curves = [compute_macro_f1(predictions[..., half], labels[half]) for half in halves]
        for selecting, scoring in [curves, curves[::-1]]:
            scores.append(scoring[[0, 1], selecting.argmax(1)])
    return np.mean(scores, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=["latent_hatred", "impgab", "abuseval"])
    parser.add_argument("--seeds", type=int, default=6)
    arguments, rows = parser.parse_args(), []
    encoder = Encoder("bert", pooling="cls", max_length=90, cache=True, prompt="")
    for name in arguments.datasets:
        posts = load_dataset(name)
        has_implied, labels = (posts.implied != "").to_numpy(), posts.label.map(HATE_LABELS.index)
        inputs, implied = encoder.encode(posts.text), encoder.encode(posts.implied[has_implied])
        data = TrainingData(inputs, labels.to_numpy(), implied, has_implied)
        for seed, objective in product(range(arguments.seeds), ["ace", "fiadd"]):
            splits = assign_dataset_splits(posts, 0.1, 0.2, 1000 + seed)
            run = Run(1000 + seed, splits == "train", splits == "validation")
            config = TrainingConfig(objective=objective, averaged_epochs=5, epochs=20)
            predictions = predict_each_epoch(data, run, config)
            last, mean = score_selected_epochs(predictions, data.labels[run.validation_mask])
            rows.append((objective, name, seed, last, mean))
    print_summary(rows)


def print_summary(rows: list[tuple[str, str, int, float, float]]) -> None:
    """Print the effect of averaging on the score, and on the noise of FiADD minus ACE."""
    index = ["objective", "dataset", "seed"]
    scores = pd.DataFrame(rows, columns=[*index, "last", "mean"]).set_index(index)
    gains = (scores["mean"] - scores["last"]).groupby(["dataset", "seed"]).mean()
    print(gains.groupby("dataset").agg(["mean", "sem"]).round(2))
    print(f"All: a gain of {gains.mean():+.2f} points, standard error {gains.sem():.2f}")
    variances = (scores.loc["fiadd"] - scores.loc["ace"]).groupby("dataset").var()
    print(f"Standard deviation of FiADD minus ACE: {(variances.mean() ** 0.5).round(2).to_dict()}")


if __name__ == "__main__":
    main()
