"""Deleting artifacts and records that are truncated, or that no study refers to."""

import re
import shutil
import sys
from functools import cache
from pathlib import Path

from fiadd.errors import FiaddError
from fiadd.experiments.integrity import is_complete
from fiadd.experiments.manifest import MANIFEST_NAME
from fiadd.experiments.project import Project
from fiadd.experiments.results import list_records, list_report_kinds
from fiadd.experiments.selection import list_siblings
from fiadd.experiments.specs import get_job_spec
from fiadd.experiments.study import Study

# Only the workflow writes such names. Release 0.1.0 wrote keys of 16 digits.
_KEYED_NAME = re.compile(r".+-([0-9a-f]{12}|[0-9a-f]{16})(\.(json|parquet|safetensors|npz|txt))?")


def list_superseded_paths(project: Project, study: Study) -> list[Path]:
    """A record counts as superseded only once its replacement exists."""
    if project.is_scratch:
        raise FiaddError("prune accepts no override but study: it would delete current results.")
    data_directory = study.settings.data_folder
    current_keys, retained = set[str](), set[Path]()
    for other in map(project.get_study, project.config.studies):
        if other.settings.data_folder != data_directory:
            continue
        current_keys |= _list_keys(other)
        for kind in list_report_kinds(other):
            for record in list_records(other, kind):
                path = project.get_outputs(other, record.stage, record.wildcards)["record"]
                if not path.exists():
                    retained.update(list_siblings(path))
    return [
        path
        for path, key in _list_keyed_paths(project, study).items()
        if key not in current_keys and path not in retained
    ]


@cache  # Once for each run.
def delete_truncated_files(project: Project, study: Study) -> None:
    """Delete the truncated artifacts that have one of the study's keys, to recompute them."""
    keys = _list_keyed_paths(project, study)
    truncated = [path for path in keys if not is_complete(path)]
    current_keys = _list_keys(study) if truncated else set()
    paths = [path for path in truncated if keys[path] in current_keys]
    manifests = project.get_results_directory(study).glob(MANIFEST_NAME.format(key="*"))
    for path in [*paths, *(path for path in manifests if not is_complete(path))]:
        print(f"Deleted {path}, which was truncated.", file=sys.stderr)
        path.unlink()


def _list_keys(study: Study) -> set[str]:
    """Return the keys of the study's artifacts, except for encoders whose identity is unknown."""
    return {
        key
        for kind in list_report_kinds(study)
        for record in list_records(study, kind)
        if all(map(study.encoder_lock.get_identity, record.encoders))
        for key in get_job_spec(study, record.stage, **record.wildcards).lineage
    }


def _list_keyed_paths(project: Project, study: Study) -> dict[Path, str]:
    directories = [project.get_results_directory(study) / name for name in ["records", "runs"]]
    directories += [study.settings.data_folder / n for n in ["prepared", "embeddings", "ratings"]]
    keys: dict[Path, str] = {}
    for directory in directories:
        for parent, subdirectories, files in directory.walk():
            matches = filter(None, map(_KEYED_NAME.fullmatch, sorted([*subdirectories, *files])))
            keys |= {parent / match[0]: match[1] for match in matches}
            # Neither a run's own files nor the staging directory of a write in progress count.
            subdirectories[:] = [
                n for n in subdirectories if parent / n not in keys and n[0] != "."
            ]
    return keys


def delete_paths(*, paths: list[str]) -> None:
    for path in map(Path, paths):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
        print(f"Deleted {path}")
    print(f"Deleted {len(paths)} superseded files and directories.")
