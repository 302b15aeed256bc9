"""The configuration, and the functions that give a rule its keyed paths and its settings."""

import sys
from pathlib import Path

from snakemake.io import apply_wildcards

PROJECT_ROOT = Path(workflow.basedir).parent
sys.path.insert(0, str(PROJECT_ROOT / "src"))  # A copy of the checkout runs its own code.

from fiadd.runtime import raise_gc_threshold

raise_gc_threshold()

from fiadd.experiments.gpu_lock import check_gpus, list_visible_gpus
from fiadd.experiments.jobs import configure_job_environment
from fiadd.experiments.messages import exit_on_user_error
from fiadd.experiments.project import Project
from fiadd.experiments.specs import get_job_spec


def format_outputs(rule_name, wildcards):
    outputs = getattr(rules, rule_name).output
    return {name: apply_wildcards(str(pattern), wildcards) for name, pattern in outputs.items()}


configure_job_environment(PROJECT_ROOT / "src")
with exit_on_user_error():
    PROJECT = Project(PROJECT_ROOT, config, format_outputs)

RECORDS = PROJECT.results_pattern + "/records"
RUNS = PROJECT.results_pattern + "/runs"


wildcard_constraints:
    study=r"[\w.]+",
    dataset=r"[\w.]+",
    subset=r"-\d+|",
    encoder=r"\w+",
    task=r"[a-z]+_way",
    objective=r"\w+",
    variant=r"[\w.]+",
    candidate=r"[\w.]+",
    seed=r"\d+",
    key=r"[0-9a-f]+",


def get_keyed_path(study, reference, values):
    """Return the output "RULE.NAME" for the wildcards `values`, with its current key.

    It is ancient because its key, not its time, says whether it has changed. Below a rule that
    `-R` forces it is not, so that the jobs downstream run too.
    """
    stage, name = reference.split(".")
    path = PROJECT.get_outputs(study, stage, values)[name].as_posix()
    lineage = get_job_spec(study, stage, **values).stage_versions
    return path if lineage.keys() & workflow.dag_settings.forcerun else ancient(path)


def keyed(reference, datasets=None, **overrides):
    """An input: the output "RULE.NAME" for this job's wildcards and `overrides`.

    With `datasets`, a function of the study and the wildcards, there is one file for each dataset.
    """

    def get_paths(study, values):
        values |= overrides
        if not datasets:
            return get_keyed_path(study, reference, values)
        names = datasets(study, values)
        return [get_keyed_path(study, reference, values | {"dataset": name}) for name in names]

    return from_study(get_paths)


def from_study(get_paths):
    """An input that `get_paths(study, wildcards)` gives."""
    return lambda wildcards: get_paths(*PROJECT.parse_wildcards(wildcards))


def settings_of(stage):
    """A param: the validated settings that the stage's key covers."""
    return lambda wildcards: PROJECT.get_current_spec(stage, wildcards).dump_settings()


def record_header_of(stage):
    """A param: the provenance that is stored with the stage's results."""

    def get_header(wildcards):
        spec = PROJECT.get_current_spec(stage, wildcards)
        return {"stage": stage, "key": spec.key, "stage_versions": dict(spec.stage_versions)}

    return get_header


def is_forced():
    return bool(workflow.dag_settings.forceall or workflow.dag_settings.forcerun)


def is_executing():
    return workflow.executor_plugin is not None and not workflow.dryrun


def count_gpus(wildcards):
    """A cluster's login node has no GPU, so there `--resources gpu=N` decides alone."""
    limit = workflow.global_resources.get("gpu").value
    if workflow.non_local_exec:
        return int(bool(limit))
    return int(limit != 0 and bool(list_visible_gpus()) and (workflow.dryrun or check_gpus()))


def threads_without_gpu(thread_count):
    return lambda wildcards: 1 if count_gpus(wildcards) else thread_count
