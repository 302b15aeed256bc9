"""Implied texts: reading them from a dataset's raw files, and joining them to its posts."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from fiadd.datasets.readers import READERS, read_raw_table


def read_latent_hatred_annotations(directory: Path) -> pd.Series:
    table = read_raw_table(directory / "implicit_hate_v1_stg3_posts.tsv")
    return table.set_index("post").implied_statement


def read_impgab_annotations(directory: Path) -> pd.Series:
    # The file is UTF-8, except for eleven apostrophes in Mac Roman (0xD5).
    path = directory / "gab_implicit_implied.csv"
    table = pd.read_csv(path, dtype=object, encoding_errors="surrogateescape")
    return table.set_index("implicit").implied.map(lambda text: text.replace("\udcd5", "\u2019"))


def read_abuseval_annotations(directory: Path) -> pd.Series:
    table = read_raw_table(directory / "abuseEval_implicit_implied.csv")
    return table.set_index("implicit").implied


# Datasets whose implied texts are in a separate file. A reader indexes them by the post's text.
ANNOTATION_READERS: dict[str, Callable[[Path], pd.Series]] = {
    "latent_hatred": read_latent_hatred_annotations,
    "impgab": read_impgab_annotations,
    "abuseval": read_abuseval_annotations,
}
# Datasets whose implied texts are a column of the posts' own file.
IMPLIED_COLUMNS = {"sarcasm": "rephrase", "sample": "implied"}


def read_implied_texts(dataset: str, directory: Path) -> pd.Series:
    """Return a built-in dataset's implied texts, indexed by post id. Missing ones are NaN or "".

    A post receives the first non-empty annotation whose text equals the post's raw text exactly,
    before any whitespace is stripped.
    """
    rows = READERS[dataset](directory).drop_duplicates("id").set_index("id")
    if dataset in ANNOTATION_READERS:
        annotations = ANNOTATION_READERS[dataset](directory).str.strip()
        return rows.text.map(annotations[annotations != ""].groupby(level=0).first())
    if dataset in IMPLIED_COLUMNS:
        return rows[IMPLIED_COLUMNS[dataset]]
    return pd.Series("", index=rows.index)


def join_implied_texts(
    posts: pd.DataFrame, implied_texts: pd.Series, implied_labels: Sequence[str]
) -> pd.DataFrame:
    """Return `posts` with the column `implied` ("" where missing) and its counts in `attrs`.

    `implied_texts` is indexed by post id. Only posts with a label in `implied_labels` keep theirs.
    """
    implied = posts.id.map(implied_texts).fillna("").astype(str).str.strip()
    is_eligible, has_implied = posts.label.isin(implied_labels), implied != ""
    joined = posts.assign(implied=implied.where(is_eligible, ""))
    joined = joined[["id", "text", "label", "implied", "split", *posts.filter(regex="^votes_")]]
    joined.attrs = posts.attrs | {
        "with_implied": int((is_eligible & has_implied).sum()),
        "without_implied": int((is_eligible & ~has_implied).sum()),
        "implied_discarded": int((~is_eligible & has_implied).sum()),
    }
    return joined


def read_agreement_scores(path: Path) -> pd.Series:
    """Return the annotators' 1-to-5 ratings of implied texts, without the file's summary rows."""
    table = read_raw_table(path, encoding_errors="replace")
    return table.iloc[:, 2][table.implicit != ""].astype(int)
