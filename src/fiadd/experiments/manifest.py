"""The manifest: one report's configuration and results, and the only input of the report rules."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fiadd.config import StudyConfig, WorkflowConfig
from fiadd.errors import FiaddError
from fiadd.experiments.records import format_json, read_record
from fiadd.io.atomic import write_text

MANIFEST_NAME = ".manifest-{key}.json"


@dataclass(frozen=True)
class Manifest:
    """`kind` is "fiadd", "diagnosis" or "detector". `ratings` names the data of a diagnosis."""

    kind: str
    config: WorkflowConfig
    study: StudyConfig
    ratings: str | None
    results: dict[str, dict[str, Any]]


def collect_results(
    *,
    manifest: Path,
    header: dict[str, Any],
    sources: dict[str, tuple[str, str | None]],
    error: str | None,
    **_: Any,
) -> None:
    """Write the manifest. `sources` maps a result's name to its record and its entry there.

    Failing here with `error` keeps the report rules from replacing the published files.
    """
    if error:
        raise FiaddError(error)
    # After an edit is reverted, an earlier manifest must be rebuilt to be newer than the tables.
    for earlier in manifest.parent.glob(MANIFEST_NAME.format(key="*")):
        earlier.unlink()
    records = {path: read_record(Path(path)) for path in {path for path, _ in sources.values()}}
    results = {}
    for name, (path, entry) in sources.items():
        record = records[path]
        result = record["results"] if entry is None else record["results"][entry]
        results[name] = {"commit": record["commit"], **result}
    write_text(manifest, format_json(header | {"results": results}))


def read_manifest(path: Path) -> Manifest:
    values = json.loads(path.read_bytes())
    config = WorkflowConfig.validate_config(values["config"])
    study = config.studies[values["study"]]
    return Manifest(values["kind"], config, study, values["ratings"], values["results"])
