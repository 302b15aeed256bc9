"""Data stages: download, prepare, merge implied texts, describe, and export splits."""

__lazy_modules__ = [  # A download job needs none of these.
    "pandas",
    "fiadd.datasets.implied",
    "fiadd.datasets.preprocessing",
    "fiadd.datasets.readers",
    "fiadd.datasets.splits",
    "fiadd.datasets.typography",
    "fiadd.io",
]

import os
from pathlib import Path
from typing import Any

import pandas as pd

from fiadd.datasets.download import RemoteFile, fetch_file, list_remote_files, verify_checksum
from fiadd.datasets.implied import join_implied_texts, read_agreement_scores, read_implied_texts
from fiadd.datasets.preprocessing import merge_ratings, preprocess_posts
from fiadd.datasets.readers import READERS
from fiadd.datasets.registry import DATASETS, get_source_dataset
from fiadd.datasets.splits import assign_dataset_splits
from fiadd.datasets.typography import remove_typography
from fiadd.io import read_labeled_file, write_table
from fiadd.io.atomic import write_atomically


def download_file(*, output: Path, remote_file: dict[str, str]) -> None:
    """Fetch and verify one raw file. `output` ends in `remote_file["file"]`."""
    raw_directory = output.parents[remote_file["file"].count("/")]
    fetch_file(RemoteFile(**remote_file), raw_directory)


def prepare_dataset(
    *,
    output: Path,
    dataset: str,
    files: list[Path],
    own: dict[str, Any] | None,
    posts_per_class: int | None,
) -> None:
    """Write the columns id, text, label and split. `own` describes a user's file, if it is one."""
    if own:
        rows = _read_own_file(files[0], own)
    else:
        rows = READERS[get_source_dataset(dataset)](get_verified_directory(dataset, files))
    if own["item"] if own else DATASETS[dataset].has_votes:
        rows = merge_ratings(rows, own["labels"] if own else DATASETS[dataset].labels)
    _write_posts(preprocess_posts(rows, posts_per_class), output)


def merge_implied(
    *,
    output: Path,
    posts: Path,
    dataset: str,
    files: list[Path],
    own: dict[str, Any] | None,
    implied_labels: list[str],
) -> None:
    """Write the prepared `posts` with the column `implied`, and complete their counts."""
    table = pd.read_parquet(posts)
    if own:
        implied_texts = _read_own_file(files[0], own).groupby("id").implied.first()
    else:
        directory = get_verified_directory(dataset, files)
        implied_texts = read_implied_texts(get_source_dataset(dataset), directory)
        if DATASETS[dataset].normalized_from:
            table["text"] = table.text.map(remove_typography)
            implied_texts = implied_texts.map(remove_typography, na_action="ignore")
        if ratings_file := DATASETS[dataset].ratings_file:
            table.attrs["ratings"] = read_agreement_scores(directory / ratings_file).tolist()
    _write_posts(join_implied_texts(table, implied_texts, implied_labels), output)


def describe_dataset(*, posts: Path) -> dict[str, Any]:
    """Return a dataset's counts. They contain no text, so they can be published."""
    return {str(key): value for key, value in pd.read_parquet(posts).attrs.items()}


def export_splits(
    *, output: Path, posts: Path, split_ratios: dict[str, float], seeds: list[int]
) -> None:
    """Write the posts with one column `seed_<n>` of split names for each seed."""
    table = pd.read_parquet(posts)
    splits = {
        f"seed_{seed}": assign_dataset_splits(table, **split_ratios, seed=seed) for seed in seeds
    }
    write_table(table.drop(columns="split").assign(**splits), output)


def get_verified_directory(dataset: str, files: list[Path]) -> Path:
    """Return the directory of `files`, after checking that none changed since its download."""
    directory = Path(os.path.commonpath([file.parent for file in files]))
    for remote_file in list_remote_files(dataset):
        verify_checksum(directory.parent / remote_file.file, remote_file)
    return directory


def get_reader_options(own: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of `read_table` that `own`, an entry of data.own, sets."""
    names = {
        "encoding": "encoding",
        "sheet": "sheet",
        "has_header": "header",
        "file_format": "format",
    }
    return {parameter: own[key] for parameter, key in names.items()}


def _read_own_file(path: Path, own: dict[str, Any]) -> "pd.DataFrame":
    """Read a user's labeled file. A post's id is its item, its id or else its row number."""
    data = read_labeled_file(
        path.expanduser(),
        text=own["text"],
        label=own["label"],
        implied=own["implied"] or None,
        split=own["split"],
        id=own["id"],
        item=own["item"],
        **get_reader_options(own),
        training=False,
        declared_labels=own["labels"],
        keep_empty_rows=True,  # `preprocess_posts` drops and counts them.
    )
    ids = data.items or data.ids or [str(row_number) for row_number in data.row_numbers]
    columns = {"id": ids, "text": data.texts, "label": data.labels, "implied": data.implied}
    return pd.DataFrame(columns | {"split": data.splits or ""}, data.row_numbers)


def _write_posts(posts: "pd.DataFrame", path: Path) -> None:
    with write_atomically(path) as temporary_path:
        posts.to_parquet(temporary_path, index=False)
