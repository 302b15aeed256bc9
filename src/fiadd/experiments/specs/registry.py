"""The registry of the functions that specify each stage's jobs."""

from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Any

from fiadd.experiments.keys import JobSpec, create_job_spec
from fiadd.experiments.study import Study

type Settings = dict[str, Any]
# The stage's settings, the jobs that it reads from, and checksums of its other inputs.
type Specification = tuple[Settings, list[JobSpec], Any]

_SPECIFIERS: dict[str, tuple[Callable[..., Specification], list[str]]] = {}


def get_job_spec(study: Study, stage: str, /, **wildcards: Any) -> JobSpec:
    """Return the spec of one job. Wildcards that the stage does not take are ignored."""
    return _get_job_spec(study, stage, *(wildcards[name] for name in _SPECIFIERS[stage][1]))


@cache
def _get_job_spec(study: Study, stage: str, *wildcards: Any) -> JobSpec:
    specification = _SPECIFIERS[stage][0](study, *wildcards)
    return create_job_spec(stage, study.stage_versions.get(stage, 0), *specification)


def register_specifier[F: Callable[..., Specification]](function: F) -> F:
    wildcard_names = list(signature(function).parameters)[1:]
    _SPECIFIERS[function.__name__.removeprefix("specify_")] = function, wildcard_names
    return function
