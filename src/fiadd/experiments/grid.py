"""Expansion of a study's grids into runs, and the names of their results."""

import hashlib
import re
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import NamedTuple

from fiadd.config import Grid, WorkflowConfig


class Condition(NamedTuple):
    """The runs that differ only in their seed."""

    dataset: str
    task: str
    encoder: str
    objective: str
    variant: str

    @property
    def baseline(self) -> "Condition":
        return self._replace(objective="ace", variant="main")


class RunSpec(NamedTuple):
    """One row of scores.csv."""

    dataset: str
    task: str
    encoder: str
    objective: str
    variant: str
    seed: int

    @property
    def condition(self) -> Condition:
        return Condition(*self[:5])

    @property
    def name(self) -> str:
        return "-".join(map(str, self._replace(encoder=slugify(self.encoder))))


def expand_grids(config: WorkflowConfig, grids: Iterable[Grid]) -> list[RunSpec]:
    """Return each distinct run of `grids`, in order."""
    runs = (
        RunSpec(*values, seed)
        for grid in grids
        for values in product(
            grid.datasets, grid.tasks, grid.encoders, grid.objectives, grid.variants
        )
        for seed in grid.list_seeds(config.max_seeds)
    )
    return [run for run in dict.fromkeys(runs) if run.task in config.datasets[run.dataset].tasks]


def slugify(encoder: str) -> str:
    """Return a unique path component for an encoder's name or directory."""
    if re.fullmatch(r"\w+", encoder, re.ASCII):
        return encoder
    stem = re.sub(r"\W+", "_", Path(encoder).name, flags=re.ASCII)
    return f"{stem}_{hashlib.sha256(encoder.encode()).hexdigest()[:4]}"


def get_validation_name(run: RunSpec) -> str:
    """Return the name of a detector's validation result, which covers all of its tasks."""
    return run._replace(task="validation").name


def get_trial_name(dataset: str, rows: int | None, seed: int) -> str:
    return f"trial-{dataset}-{rows or 'all'}-{seed}"


def get_typography_name(dataset: str, encoder: str, seed: int) -> str:
    return f"typography-{dataset}-{slugify(encoder)}-{seed}"
