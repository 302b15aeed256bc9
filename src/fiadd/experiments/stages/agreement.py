"""The stage that measures how well a dataset's annotators agree."""

from pathlib import Path
from typing import Any

from fiadd.datasets.readers import RATING_READERS
from fiadd.diagnosis import measure_agreement
from fiadd.experiments.stages.data import get_reader_options, get_verified_directory
from fiadd.io import read_table


def measure_annotator_agreement(
    *, dataset: str, files: list[Path], own: dict[str, Any] | None, options: dict[str, Any]
) -> dict[str, Any]:
    """Return the summary of `fiadd agreement`. `options` are its `level`, `order` and `group`."""
    columns: dict[str, Any] = {
        key: own[key] if own else key for key in ["item", "annotator", "label"]
    }
    if own:
        names = [*columns.values(), *filter(None, [options["group"]])]
        table = read_table(files[0].expanduser(), columns=names, **get_reader_options(own))
    else:
        table = RATING_READERS[dataset](get_verified_directory(dataset, files))
    return measure_agreement(table, **columns, **options).summarize()
