"""The built-in objectives, and the names of custom ones. Imports no torch or numpy."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from fiadd.errors import FiaddError
from fiadd.validation import validate_choice

# A built-in objective's name, "FILE.py:FUNCTION", or a function.
ObjectiveReference = str | Callable[..., Any]


@dataclass(frozen=True)
class Objective:
    """The loss terms that an objective adds to class-weighted cross-entropy."""

    title: str  # The name shown in tables.
    settings: tuple[str, ...] = ()  # The TrainingConfig fields that its loss terms read.
    has_magnet_loss: bool = False
    has_focal_weight: bool = False
    uses_implied: bool = False  # True if the loss uses implied texts, or a custom one may.
    # What defines a positive pair in the contrastive loss; None if there is no such loss.
    positives: Literal["class", "implied", "subcluster"] | None = None


_MAGNET_SETTINGS = (
    *("alpha", "beta", "class_weighted", "subclusters", "neighbours", "draws"),
    *("random_epochs", "seed_on_implied", "balance_subclusters"),
)
_CONTRASTIVE_SETTINGS = ("beta", "temperature")
_CUSTOM_SETTINGS = ("beta", "objective_settings")
OBJECTIVES = {
    "ace": Objective("ACE"),
    "add": Objective("ADD", _MAGNET_SETTINGS, has_magnet_loss=True),
    "add_foc": Objective(
        "ADD-foc", (*_MAGNET_SETTINGS, "gamma"), has_magnet_loss=True, has_focal_weight=True
    ),
    "fiadd": Objective(
        "FiADD",
        (*_MAGNET_SETTINGS, "gamma", "spread", "pool_spread"),
        has_magnet_loss=True,
        has_focal_weight=True,
        uses_implied=True,
    ),
    "supcon": Objective("SupCon", _CONTRASTIVE_SETTINGS, positives="class"),
    "impcon": Objective("ImpCon", _CONTRASTIVE_SETTINGS, uses_implied=True, positives="implied"),
    "sharedcon": Objective(
        "SharedCon", (*_CONTRASTIVE_SETTINGS, "subclusters"), positives="subcluster"
    ),
}
_OBJECTIVE_SETTINGS = {*_CUSTOM_SETTINGS}.union(*(each.settings for each in OBJECTIVES.values()))


def is_custom_objective(reference: ObjectiveReference) -> bool:
    return callable(reference) or (isinstance(reference, str) and ":" in reference)


def get_objective(reference: ObjectiveReference) -> Objective:
    """Describe a built-in or custom objective. No file is read."""
    name = format_objective_name(reference)
    if is_custom_objective(name):
        return Objective(name.rpartition(":")[2], _CUSTOM_SETTINGS, uses_implied=True)
    return OBJECTIVES[validate_choice("objective", name, OBJECTIVES)]


def find_ignored_settings(reference: ObjectiveReference) -> set[str]:
    """Return the TrainingConfig fields that only other objectives read."""
    return _OBJECTIVE_SETTINGS.difference(get_objective(reference).settings)


def format_objective_name(reference: ObjectiveReference) -> str:
    """Return a built-in name, FILE.py:FUNCTION without the directory, or MODULE:FUNCTION."""
    if isinstance(reference, str):
        return PureWindowsPath(reference).name  # This class splits on both separators.
    if name := getattr(reference, "objective_name", None):
        return name
    function = getattr(reference, "func", reference)  # unwraps functools.partial
    return f"{function.__module__}:{getattr(function, '__name__', type(function).__name__)}"


def parse_function_reference(reference: str) -> tuple[Path, str]:
    """Return the path and the function name of "FILE.py:FUNCTION"."""
    if not (match := re.fullmatch(r"(.+\.py):(?!\d)(\w+)", reference)):
        raise FiaddError(
            "A custom objective must have the form FILE.py:FUNCTION, such as "
            f"losses.py:compute_center_loss; got {reference!r}."
        )
    return Path(match[1]).expanduser(), match[2]


def validate_objective(reference: Any) -> ObjectiveReference:
    """Return `reference` if it is well-formed. No file is read."""
    if callable(reference):
        return reference
    if re.search(r":|\.py$", name := str(reference)):
        parse_function_reference(name)
        return name
    return validate_choice("objective", name, OBJECTIVES)
