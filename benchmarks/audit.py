"""Compare how well `fiadd audit` and cleanlab find flipped labels, on the same embeddings.

Each dataset has one row per duplicate key, labeled by majority vote. For each seed, `FLIP_RATE` of
each class is flipped. Let k be the number of flipped rows that carry a label. Its precision is the
fraction of flipped rows among the k top-ranked rows with that label. Its recall is the fraction of
those flipped rows in the top of the whole ranking, which has as many rows as there are flips.

With --votes, each rating is a row, and the audit is compared with and without the other ratings.
A quarter of the annotators first get a synthetic perspective: they flag every text with a question
mark. `FLIP_RATE` of each class is then flipped.
"""

import argparse
import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.baselines import is_installed
from benchmarks.harness import NOT_RUN, print_table
from fiadd import Encoder
from fiadd.datasets.splits import get_group_keys
from fiadd.diagnosis import audit_labels
from fiadd.diagnosis.vectors import normalize_rows

FLIP_RATE = 0.05
METRICS = ["precision, rare", "precision, common", "recall, rare", "recall, common"]
VOTE_METRICS = ["flips among top rows", "perspective in top rows", "perspective disagreeing"]
VOTE_INPUTS = {
    "text only": [],
    "items, annotators": ["items", "annotators"],
    "items, annotators, groups": ["items", "annotators", "groups"],
}


def read_convabuse(mirror: Path) -> pd.DataFrame:
    """Return the user's utterances. A vote is positive for any negative `is_abuse` rating."""
    table = pd.read_csv(mirror / "convabuse/ConvAbuseEMNLPfull.csv", keep_default_na=False)
    columns = {
        "text": table.user,
        "vote": table.filter(like="is_abuse.-").any(axis=1),
        "items": table.groupby(["conv_id", "prev_agent", "prev_user", "agent", "user"]).ngroup(),
        "annotators": table.annotator_id,
    }
    return pd.DataFrame(columns)


def read_popquorn(mirror: Path) -> pd.DataFrame:
    """Return the comments. A vote is positive for an offensiveness of at least 3 out of 5."""
    table = pd.read_csv(mirror / "popquorn/raw_data.csv", keep_default_na=False)
    ids = {"items": table.instance_id, "annotators": table.user_id}
    return pd.DataFrame({"text": table.text, "vote": table.offensiveness >= 3, **ids})


READERS = {"convabuse": read_convabuse, "popquorn": read_popquorn}


def aggregate_votes(votes: pd.DataFrame) -> tuple[list[str], np.ndarray]:
    """Return one text for each duplicate key, and its label by strict majority of votes."""
    items = votes.groupby(np.array(get_group_keys(votes.text), object))
    return items.text.first().tolist(), (items.vote.mean() > 0.5).to_numpy(int)


def flip_labels(y_true: np.ndarray, seed: int) -> np.ndarray:
    rng, labels = np.random.default_rng(seed), y_true.copy()
    for label in (0, 1):
        rows = np.flatnonzero(y_true == label)
        labels[rng.choice(rows, round(FLIP_RATE * len(rows)), replace=False)] = 1 - label
    return labels


def score_ranking(quality: np.ndarray, labels: np.ndarray, y_true: np.ndarray) -> list[float]:
    """Return `METRICS` in percent, for rows ranked by ascending `quality`."""
    order = np.argsort(quality, kind="stable")
    labels, is_flipped = labels[order], (labels != y_true)[order]
    precisions, recalls = [], []
    for label_mask in (labels == 1, labels == 0):
        flip_count = is_flipped[label_mask].sum()
        precisions.append(100 * is_flipped[label_mask][:flip_count].mean())
        recalls.append(100 * (is_flipped & label_mask)[: is_flipped.sum()].sum() / flip_count)
    return precisions + recalls


def load_encoder() -> Encoder:
    return Encoder("minilm", cache=True, preprocess=True, split_long_texts=True)


def score_vote_audits(ratings: pd.DataFrame, seed: int, encoder: Encoder) -> dict[str, list[float]]:
    """Return `VOTE_METRICS` in percent, for each of `VOTE_INPUTS`."""
    annotators = ratings.annotators.unique()
    minority = np.random.default_rng(seed).choice(annotators, len(annotators) // 4, replace=False)
    ratings = ratings.assign(groups=ratings.annotators.isin(minority))
    has_perspective = ratings.groups & ratings.text.str.contains("?", regex=False)
    y_true = (ratings.vote | has_perspective).to_numpy(int)
    labels = flip_labels(y_true, seed)
    is_flipped = labels != y_true
    is_perspective = (has_perspective & ~ratings.vote & ~is_flipped).to_numpy()
    scores = {}
    for name, columns in VOTE_INPUTS.items():
        metadata = {column: ratings[column] for column in columns}
        audit = audit_labels(ratings.text, labels, encoder.encode, seed=seed, **metadata)
        is_top = (audit.rows["rank"] <= is_flipped.sum()).to_numpy()
        masks = is_flipped[is_top], is_top[is_perspective], audit.disagrees[is_perspective]
        scores[name] = [100 * mask.mean() for mask in masks]
    return scores


def compare_vote_audits(datasets: list[str], mirror: Path, seed_count: int) -> None:
    encoder, rows = load_encoder(), []
    for dataset in datasets:
        ratings = READERS[dataset](mirror)
        runs = [score_vote_audits(ratings, seed, encoder) for seed in range(seed_count)]
        rows += [
            [dataset, name, *format_means(np.array([run[name] for run in runs]))]
            for name in VOTE_INPUTS
        ]
    title = f"One row per rating; mean % ± standard error, {seed_count} seeds"
    print_table(title, ["dataset", "input", *VOTE_METRICS], rows)


def format_means(values: np.ndarray) -> list[str]:
    cells = zip(values.mean(0), stats.sem(values), strict=True)
    return [f"{mean:.1f} ± {error:.1f}" for mean, error in cells]


def make_tools(texts: list[str]) -> dict[str, Callable[[np.ndarray, int], pd.Series]]:
    """Return each installed tool as a function from labels and a seed to label quality."""
    encode = load_encoder().encode
    embeddings = normalize_rows(encode(texts))

    def run_fiadd(labels: np.ndarray, seed: int) -> pd.Series:
        return audit_labels(texts, labels, encode, seed=seed).rows["rank"]

    def run_cleanlab(labels: np.ndarray, seed: int) -> pd.Series:
        learner = import_module("cleanlab.classification").CleanLearning(
            seed=seed, find_label_issues_kwargs={"n_jobs": 1}
        )
        return learner.find_label_issues(embeddings, labels)["label_quality"]

    return {"fiadd": run_fiadd} | ({"cleanlab": run_cleanlab} if is_installed("cleanlab") else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--votes", action="store_true")
    parser.add_argument("--mirror", type=Path, default=os.environ.get("FIADD_MIRROR"))
    options, rows = parser.parse_args(), []
    if options.mirror is None:
        parser.error("Pass the directory of the datasets with --mirror or FIADD_MIRROR.")
    if options.votes:
        compare_vote_audits(options.datasets, options.mirror, options.seeds)
        return
    for dataset in options.datasets:
        texts, y_true = aggregate_votes(READERS[dataset](options.mirror))
        name = f"{dataset} ({len(texts):,} rows, {y_true.mean():.1%} rare)"
        noisy_labels = [flip_labels(y_true, seed) for seed in range(options.seeds)]
        scores = {
            tool: np.array(
                [
                    score_ranking(run_tool(labels, seed).to_numpy(), labels, y_true)
                    for seed, labels in enumerate(noisy_labels)
                ]
            )
            for tool, run_tool in make_tools(texts).items()
        }
        if "cleanlab" in scores:
            scores["paired difference"] = scores["fiadd"] - scores["cleanlab"]
        rows += [[name, tool, *format_means(values)] for tool, values in scores.items()]
        if "cleanlab" not in scores:
            rows.append([name, "cleanlab", NOT_RUN])
    title = f"{FLIP_RATE:.0%} of each class flipped; mean % ± standard error, {options.seeds} seeds"
    print_table(title, ["dataset", "tool", *METRICS], rows)


if __name__ == "__main__":
    main()
