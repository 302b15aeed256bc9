"""Keys: the hash in each artifact's path, which covers everything that determines its content."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

KEY_LENGTH = 12

# Raise a version whenever the stage's output changes for the same settings and inputs.
# tests/golden fails until that is done. Downstream stages follow through the upstream keys.
STAGE_VERSIONS = {
    "prepare_dataset": 2,
    "merge_implied": 1,
    "describe_dataset": 1,
    "probe_typography": 1,
    "measure_annotator_agreement": 1,
    "assign_splits": 2,
    "encode_texts": 1,
    "train_heads": 3,
    "train_tfidf": 2,
    "measure_distances": 1,
    "analyze_latent_space": 2,
    "train_detector": 4,
    "evaluate_detector": 2,
    "evaluate_typography": 2,
    "compare_baselines": 5,
    "score_candidate": 1,
    "train_ready_detector": 2,
    "score_ready_detector": 1,
    "score_peer": 1,
    "package_detector": 2,
    "prepare_ratings": 1,
    "build_word_vectors": 1,
    "evaluate_word_vectors": 1,
    "regress_contexts": 2,
    "simulate_error_rates": 2,
    "fit_probe": 3,
    "compare_annotators": 1,
    "count_review": 1,
}


@dataclass(frozen=True)
class JobSpec:
    """A stage's settings for one output, with the key that they give.

    `stage_versions` and `lineage` hold the versions and keys of the stage and all upstream stages.
    """

    stage: str
    key: str
    settings: Mapping[str, Any]
    stage_versions: Mapping[str, int]
    lineage: frozenset[str]

    def dump_settings(self) -> dict[str, Any]:
        """Return the settings as plain JSON values, which is how a stage receives them."""
        return json.loads(_dump_json(self.settings, exclude_defaults=False))


def create_job_spec(
    stage: str,
    version: int,
    settings: Mapping[str, Any],
    upstream: Sequence[JobSpec],
    checksums: Any,
) -> JobSpec:
    key = compute_hash([stage, version, settings, [spec.key for spec in upstream], checksums])
    versions = {name: number for spec in upstream for name, number in spec.stage_versions.items()}
    lineage = frozenset([key]).union(*(spec.lineage for spec in upstream))
    return JobSpec(stage, key, settings, versions | {stage: version}, lineage)


def compute_hash(value: Any) -> str:
    """Hash a JSON value that may contain paths and configuration models.

    A model's default values are omitted, so that a new setting changes no existing key. The golden
    tests cover the defaults instead.
    """
    text = _dump_json(value, exclude_defaults=True, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH]


def _dump_json(value: Any, exclude_defaults: bool, sort_keys: bool = False) -> str:
    def convert(item: BaseModel | Path) -> Any:
        if isinstance(item, Path):
            return item.as_posix()
        return item.model_dump(mode="json", exclude_defaults=exclude_defaults)

    return json.dumps(value, default=convert, sort_keys=sort_keys)
