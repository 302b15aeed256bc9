"""Stage that converts a ratings dataset to one row per rating."""

from pathlib import Path

import numpy as np
import pandas as pd

from fiadd.datasets.ratings import read_mhs_subset, verify_ratings_file
from fiadd.io.atomic import write_atomically
from fiadd.validation import validate_choice

_SOURCES = ("mhs", "mhs_5000", "popquorn", "sample")
_MHS_COLUMNS = {"comment_id": "item", "annotator_id": "annotator", "hatespeech": "rating"}
_POPQUORN_COLUMNS = {"instance_id": "item", "user_id": "annotator", "offensiveness": "rating"}
_SIMULATED_ANNOTATOR_COUNT = 60
_SIMULATED_RATINGS_PER_POST = 4


def prepare_ratings(
    *, output: Path, source: str, file: Path, sha256: str | None, threshold: float | None
) -> None:
    """Write a Parquet file with text, item, annotator, rating and the dataset's other columns.

    `source` names the format of `file`. For Measuring Hate Speech, the column `hateful` is True
    where `hate_speech_score` exceeds `threshold`. For `sample`, the ratings are simulated.
    For `mhs_5000`, `file` is either the full dataset, with the checksum `sha256`, or the subset.
    """
    validate_choice("ratings source", source, _SOURCES)
    if sha256 is not None:
        verify_ratings_file(file, source, sha256)
    if source == "sample":
        table = simulate_ratings(pd.read_csv(file))
    elif source == "popquorn":
        table = pd.read_csv(file, keep_default_na=False).rename(columns=_POPQUORN_COLUMNS)
    else:
        table = read_mhs_subset(file) if source == "mhs_5000" else pd.read_parquet(file)
        table = table.rename(columns=_MHS_COLUMNS)
        table["hateful"] = table["hate_speech_score"] > threshold
    with write_atomically(output) as temporary_path:
        table.to_parquet(temporary_path, index=False)


def simulate_ratings(posts: pd.DataFrame) -> pd.DataFrame:
    """Return synthetic ratings of `posts` on a scale from 0 to 2.

    `annotator_strict` adds 0.4 to the latent rating; `annotator_early_riser` has no effect.
    """
    rng = np.random.default_rng(0)
    annotators = np.concatenate(
        [
            rng.choice(_SIMULATED_ANNOTATOR_COUNT, _SIMULATED_RATINGS_PER_POST, replace=False)
            for _ in posts.index
        ]
    )
    rows = posts.loc[posts.index.repeat(_SIMULATED_RATINGS_PER_POST)].reset_index(drop=True)
    severity = rows["label"].map({"none": 0.0, "implicit": 1.0, "explicit": 1.8})
    is_strict = annotators % 3 == 0
    latent_ratings = severity + 0.4 * is_strict + rng.normal(0, 0.5, len(rows))
    return pd.DataFrame(
        {
            "text": rows["text"],
            "item": rows["id"],
            "annotator": annotators,
            "rating": latent_ratings.round().clip(0, 2),
            "hateful": severity > 0,
            "annotator_strict": is_strict,
            "annotator_early_riser": annotators % 2 == 0,
        }
    )


def read_comments(ratings: Path) -> pd.DataFrame:
    """Return `text` and `hateful` for each distinct text in a file from `prepare_ratings`."""
    return pd.read_parquet(ratings, columns=["text", "hateful"]).drop_duplicates("text")
