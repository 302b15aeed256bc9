"""The tables of an audit directory, and which existing ones a command may replace or delete."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from fiadd.errors import FiaddError
from fiadd.io import write_table
from fiadd.io.cells import normalize_name
from fiadd.io.outputs import claim_output_files, is_unmodified_output, register_output_files

ROWS_FILE = "rows.csv"
LENGTH_FILE = "by_length.csv"
WORD_FILE = "by_word.csv"
ANNOTATOR_FILE = "by_annotator.csv"
SCORE_COLUMNS = [
    "rank",
    "prediction",
    "p_label",
    "p_prediction",
    "label_quality",
    "other_votes",
    "agreeing_votes",
    "consensus",
    "is_perspective",
]

_COMMAND = "audit"
# Release 0.1.0 logged no checksums, so its tables are recognized by their content.
_UNLOGGED_ROW_COLUMNS = ["rank", "row", "text", "label", "prediction", "p_label", "p_prediction"]
_UNLOGGED_SUMMARY_HEADERS = {
    LENGTH_FILE: b"min_words,max_words,texts,disagreement,lower,upper",
    WORD_FILE: b"word,texts,disagreement,lower,upper",
    ANNOTATOR_FILE: b"annotator,rows,disagreement,lower,upper",
}


def validate_output_directory(
    directory: Path, names: Collection[str], input_path: Path, *, command: str
) -> None:
    """Raise if `directory` is standard output, or if one of its files `names` is `input_path`."""
    if str(directory) == "-":
        raise FiaddError(
            f"fiadd {command} writes several files, so --out must be a directory; got -."
        )
    for name in names:
        path = directory / name
        if path.exists() and input_path.exists() and path.samefile(input_path):
            raise FiaddError(
                f"fiadd {command} would overwrite its input, {input_path}. Pass a different --out."
            )


def append_input_columns(
    ranking: pd.DataFrame, table: pd.DataFrame, sources: Mapping[str, str | None]
) -> pd.DataFrame:
    """Return `ranking` followed by the columns of the input `table`, which has the same rows.

    `sources` maps a column of `ranking` to the input column that it copies. If both have the same
    name, it appears once. Any other name that the audit uses gets the prefix `input_`.
    """
    reserved_names = set(map(normalize_name, [*ranking, *SCORE_COLUMNS]))
    taken_names = reserved_names | set(map(normalize_name, table))
    columns = {}
    for name, column in table.items():
        if sources.get(normalize_name(name)) == name:
            continue
        if normalize_name(name) in reserved_names:
            while normalize_name(name) in taken_names:
                name = f"input_{name}"
        columns[name] = column.to_numpy()
    return pd.concat([ranking, pd.DataFrame(columns, ranking.index)], axis=1)


def claim_audit_tables(
    directory: Path, names: Collection[str], input_path: Path, overwrite: bool
) -> None:
    """Raise if writing the tables `names` would replace a file that no audit wrote."""
    validate_output_directory(directory, [*names, ANNOTATOR_FILE], input_path, command=_COMMAND)
    if unlogged_names := _find_unlogged_tables(directory):
        register_output_files(directory, unlogged_names, command=_COMMAND)
    claim_output_files(directory, names, overwrite, command=_COMMAND)


def write_audit_tables(directory: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    """Write `tables` by file name, and delete a stale annotator table of an earlier audit."""
    for name, table in tables.items():
        write_table(table, directory / name)
        register_output_files(directory, [name], command=_COMMAND)
    if ANNOTATOR_FILE not in tables and is_unmodified_output(directory, ANNOTATOR_FILE, _COMMAND):
        (directory / ANNOTATOR_FILE).unlink()


def _find_unlogged_tables(directory: Path) -> list[str]:
    """Return the tables in `directory` that release 0.1.0 wrote and that show no edit."""
    if not _is_unlogged_ranking(directory / ROWS_FILE):
        return []
    names = [ROWS_FILE]
    for name, header in _UNLOGGED_SUMMARY_HEADERS.items():
        if (directory / name).is_file():
            with (directory / name).open("rb") as file:
                if file.readline().removeprefix(b"\xef\xbb\xbf").rstrip() == header:
                    names.append(name)
    return names


def _is_unlogged_ranking(path: Path) -> bool:
    """Return False also if columns were added, or rows were reordered, removed or relabeled."""
    try:
        columns = pd.read_csv(path, nrows=0).columns.drop(["item", "annotator"], errors="ignore")
        if columns.tolist() != _UNLOGGED_ROW_COLUMNS:
            return False
        rows = pd.read_csv(path, dtype=str, keep_default_na=False)
    except (OSError, ValueError):
        return False
    agreeing_rows = rows[rows["label"] == rows["prediction"]]
    return bool(
        rows["rank"].tolist() == [str(rank + 1) for rank in range(len(rows))]
        and (agreeing_rows["p_label"] == agreeing_rows["p_prediction"]).all()
    )
