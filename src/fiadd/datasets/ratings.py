"""The subset of 5,000 rows of Measuring Hate Speech from which the published tables are built."""

__lazy_modules__ = ["pandas"]

from pathlib import Path

import pandas as pd

from fiadd.datasets.download import compute_checksum
from fiadd.errors import FiaddError
from fiadd.paths import get_mirror_directory

# The (comment_id, annotator_id) pair of each row, in the subset's order.
MHS_SUBSET_IDS_PATH = Path(__file__).with_name("mhs_5000_ids.csv")
# An optional file of just those rows, which saves the download of the full dataset.
MHS_SUBSET_FILE = Path("mhs_5000", "measuring-hate-speech-5000-rows.parquet")
MHS_SUBSET_SHA256 = "bc0a31ebe574909b33807ddd071f2ba4781146d635131a9f6f47513cd6244557"


def find_mhs_subset(raw_directory: Path) -> Path | None:
    """Return the subset file's path, or None. It has no public URL, so it is never downloaded."""
    candidates = [raw_directory / MHS_SUBSET_FILE]
    if mirror := get_mirror_directory():
        reference_directory = mirror.resolve().parent / "reference"
        candidates += [mirror / MHS_SUBSET_FILE, reference_directory / MHS_SUBSET_FILE.name]
    return next((path for path in candidates if path.is_file()), None)


def verify_ratings_file(file: Path, source: str, sha256: str) -> None:
    """Raise unless `file` has the checksum `sha256` or, for `mhs_5000`, that of the subset."""
    valid_checksums = {sha256, MHS_SUBSET_SHA256} if source == "mhs_5000" else {sha256}
    if (actual_sha256 := compute_checksum(file)) not in valid_checksums:
        expected = MHS_SUBSET_SHA256 if file.name == MHS_SUBSET_FILE.name else sha256
        raise FiaddError(
            f"{file} has SHA-256 {actual_sha256}; expected {expected}. Restore the original file."
        )


def read_mhs_subset(file: Path) -> "pd.DataFrame":
    """Return the rows of `file` that MHS_SUBSET_IDS_PATH lists, in the order of that list."""
    table, ids = pd.read_parquet(file), pd.read_csv(MHS_SUBSET_IDS_PATH)
    matches = ids.merge(table[ids.columns].assign(position=range(len(table))), how="left")
    is_invalid = matches["position"].isna() | matches.duplicated(ids.columns)
    if is_invalid.any():
        comment_id, annotator_id = matches.loc[is_invalid, ids.columns].iloc[0]
        raise FiaddError(
            f"{file} must have exactly one row with comment_id {comment_id} and annotator_id "
            f"{annotator_id} for ratings: mhs_5000. To use all of its rows, set ratings: mhs."
        )
    return table.iloc[matches["position"]].reset_index(drop=True)
