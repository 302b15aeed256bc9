"""The output directory of `fiadd agreement`."""

__lazy_modules__ = ["fiadd.diagnosis.agreement.analysis", "fiadd.diagnosis.plot"]

import json
from pathlib import Path

from fiadd.diagnosis.agreement.analysis import Agreement
from fiadd.diagnosis.audit_files import validate_output_directory
from fiadd.diagnosis.plot import plot_kappa
from fiadd.io import write_table
from fiadd.io.atomic import write_atomically, write_text
from fiadd.io.outputs import claim_output_files, is_unmodified_output, register_output_files

_COMMAND = "agreement"
_SUMMARY_FILE = "summary.json"
_FIGURE_FILE = "kappa.png"
_TABLE_FILES = ["items.csv", "annotators.csv", "kappa.csv", "differences.csv"]
_FILES = [_SUMMARY_FILE, *_TABLE_FILES, _FIGURE_FILE]


def claim_agreement_files(directory: Path, input_path: Path, overwrite: bool) -> None:
    """Raise if writing to `directory` would replace the input or a file that a user made."""
    validate_output_directory(directory, _FILES, input_path, command=_COMMAND)
    claim_output_files(directory, _FILES, overwrite, command=_COMMAND)


def write_agreement_files(directory: Path, result: "Agreement") -> list[str]:
    """Write `result`, delete the stale files of an earlier run, and return the written names."""
    written_names = []

    def register_file(name: str) -> None:
        register_output_files(directory, [name], command=_COMMAND)
        written_names.append(name)

    write_text(directory / _SUMMARY_FILE, json.dumps(result.summarize(), indent=2) + "\n")
    register_file(_SUMMARY_FILE)
    tables = [result.items, result.annotators, result.kappa, result.differences]
    for name, table in zip(_TABLE_FILES, tables, strict=True):
        if table is not None:
            has_no_ids = table is result.differences
            write_table(table.reset_index(drop=has_no_ids, allow_duplicates=True), directory / name)
            register_file(name)
    if result.kappa is not None:
        with write_atomically(directory / _FIGURE_FILE) as temporary_path:
            plot_kappa(result.kappa).savefig(temporary_path, dpi=130, metadata={"Software": None})
        register_file(_FIGURE_FILE)
    for name in set(_FILES).difference(written_names):
        if is_unmodified_output(directory, name, _COMMAND):
            (directory / name).unlink()
    return written_names
