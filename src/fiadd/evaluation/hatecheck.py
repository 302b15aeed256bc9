"""HateCheck (Röttger et al. 2021): functional tests of a hate-speech detector."""

__lazy_modules__ = ["fiadd.datasets.download"]

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fiadd.datasets.download import fetch_file, list_remote_files
from fiadd.errors import FiaddError
from fiadd.evaluation.inputs import Column, check_lengths, match_classes
from fiadd.io.cells import format_items
from fiadd.paths import get_cache_directory

# Neutral and positive statements about a group.
_MENTION_FUNCTIONALITIES = ("ident_neutral_nh", "ident_pos_nh")


def read_hatecheck(path: Path) -> pd.DataFrame:
    """Read the test cases, and add the columns `text` and `hateful`."""
    cases = pd.read_csv(path, dtype=str, keep_default_na=False)
    return cases.assign(text=cases.test_case.str.strip(), hateful=cases.label_gold == "hateful")


def load_hatecheck() -> pd.DataFrame:
    """Return the test cases, which the first call copies from `FIADD_MIRROR` or downloads."""
    (remote_file,) = list_remote_files("hatecheck")
    return read_hatecheck(fetch_file(remote_file, get_cache_directory() / "datasets"))


def evaluate_hatecheck(predict: Callable[[list[str]], Column], *, negative: Any) -> dict[str, Any]:
    """Return the result of `score_hatecheck` for `predict`, which maps texts to classes.

    A case is flagged if its predicted class is not `negative`.
    """
    cases = load_hatecheck()
    y_pred = predict(cases.text.tolist())
    check_lengths(cases=cases, predictions=y_pred)
    indices, other_classes = match_classes(y_pred, [negative], "The result of predict")
    if (indices < 0).all() and len(other_classes) > 1:
        raise FiaddError(
            f"negative must be one of the predicted classes, {format_items(other_classes)}; got "
            f"{negative!r}."
        )
    return score_hatecheck(cases, indices < 0)


def score_hatecheck(cases: pd.DataFrame, flagged: np.ndarray) -> dict[str, Any]:
    """Return [correct count, case count] by label, by functionality and by target group."""
    cases = cases.assign(correct=flagged == cases.hateful)
    targeted = cases[cases.target_ident != ""]

    def count_correct(rows: pd.DataFrame, column: str) -> dict[str, list[int]]:
        groups = rows.groupby(column, sort=False).correct
        return {str(name): [int(correct.sum()), len(correct)] for name, correct in groups}

    return {
        "by_label": count_correct(cases, "label_gold"),
        "by_functionality": count_correct(cases, "functionality"),
        "hate_by_group": count_correct(targeted[targeted.hateful], "target_ident"),
        "harmless_mentions_by_group": count_correct(
            targeted[targeted.functionality.isin(_MENTION_FUNCTIONALITIES)], "target_ident"
        ),
    }


def sort_worst_first(scores: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Format the result of `score_hatecheck`, each section in order of increasing accuracy."""

    def format_rates(section: str, count_errors: bool = False) -> dict[str, str]:
        counts = sorted(scores[section].items(), key=lambda item: item[1][0] / item[1][1])
        return {
            name: f"{(total - correct if count_errors else correct) / total:.0%} of {total}"
            for name, (correct, total) in counts
        }

    return {
        "right, by label": format_rates("by_label"),
        "right, by functionality (_h is hateful, _nh is not)": format_rates("by_functionality"),
        "hate found, by target group": format_rates("hate_by_group"),
        "false alarms on harmless mentions": format_rates(
            "harmless_mentions_by_group", count_errors=True
        ),
    }
