"""The working directory of a workflow run: its configuration, and the paths of its jobs."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from fiadd.config import load_config
from fiadd.errors import FiaddError
from fiadd.experiments.encoder_lock import LOCK_FILE, EncoderLock
from fiadd.experiments.grid import Condition, slugify
from fiadd.experiments.keys import JobSpec, compute_hash
from fiadd.experiments.specs import get_job_spec
from fiadd.experiments.study import Study
from fiadd.validation import validate_choice

PARAMS_FILE = Path("params.yaml")


class Project:
    """Translates between a rule's wildcards and the configuration.

    `defaults_directory` holds the params.yaml and lock file to use where the working directory
    has none. `format_outputs(rule, wildcards)` fills in a rule's named output patterns.
    """

    def __init__(
        self,
        defaults_directory: Path,
        overrides: Mapping[str, Any],
        format_outputs: Callable[[str, dict[str, Any]], dict[str, str]],
    ) -> None:
        params_file = PARAMS_FILE if PARAMS_FILE.exists() else defaults_directory / PARAMS_FILE
        self.config = load_config(params_file, overrides)
        self.encoder_lock = EncoderLock(defaults_directory / LOCK_FILE)
        self._format_outputs = format_outputs
        self._studies: dict[str, Study] = {}
        changes = {key: overrides[key] for key in overrides.keys() - {"study", "skip"}}
        self.is_scratch = bool(changes)
        # Overrides must not replace published results.
        self.results_pattern = (
            f"scratch/{{study}}-{compute_hash(changes)[:8]}" if changes else "results/{study}"
        )

    def get_study(self, name: str | None = None) -> Study:
        """Return the named study, or the one that the configuration selects."""
        name = validate_choice("study", name or self.config.study, self.config.studies)
        if name not in self._studies:
            self._studies[name] = Study(self.config, name, self.encoder_lock)
        return self._studies[name]

    def get_results_directory(self, study: Study) -> Path:
        return Path(self.results_pattern.format(study=study.name))

    def get_outputs(
        self, study: Study, stage: str, wildcards: Mapping[str, Any]
    ) -> dict[str, Path]:
        """Return the named outputs of a stage. `wildcards` names the encoder, not its slug."""
        values = dict(wildcards)
        if stage == "train_heads":
            condition = Condition(*(values[name] for name in Condition._fields))
            values |= study.canonical_conditions[condition]._asdict()
        rule, key = stage, get_job_spec(study, stage, **values).key
        if stage == "encode_texts" and study.count_shards(values["dataset"]) > 1:
            rule = "encode_shard" if "shard" in values else "merge_shards"
        if "encoder" in values:
            values["encoder"] = slugify(values["encoder"])
        values |= {"study": study.name, "key": key, **_get_data_wildcards(study)}
        return {name: Path(path) for name, path in self._format_outputs(rule, values).items()}

    def parse_wildcards(self, wildcards: Mapping[str, str]) -> tuple[Study, dict[str, Any]]:
        """Return the study that a job belongs to, and its wildcards as typed values."""
        values: dict[str, Any] = dict(wildcards.items())
        if "encoder" in values:
            values["encoder"] = self.get_encoder_name(values["encoder"])
        if "seed" in values:
            values["seed"] = int(values["seed"])
        if "study" in values:
            return self.get_study(values["study"]), values
        # Prepared data and embeddings are shared by the studies with the same data wildcards.
        for study in map(self.get_study, [self.config.study, *self.config.studies]):
            if _get_data_wildcards(study).items() <= values.items():
                return study, values
        raise FiaddError(f"No study has the data directory {values['data']}.")

    def get_current_spec(self, stage: str, wildcards: Mapping[str, str]) -> JobSpec:
        """Return a job's spec, and reject a path whose key the configuration does not give."""
        study, values = self.parse_wildcards(wildcards)
        spec = get_job_spec(study, stage, **values)
        if spec.key != values["key"]:
            raise FiaddError(f"The key {values['key']} is outdated: {stage} has key {spec.key}.")
        return spec

    def get_encoder_name(self, slug: str) -> str:
        return self._encoder_names.get(slug, slug)

    @cached_property
    def _encoder_names(self) -> dict[str, str]:
        names = []
        for name, settings in self.config.studies.items():
            names += [encoder for grid in settings.grids for encoder in grid.encoders]
            names += self.get_study(name).list_trial_encoders()
            if settings.detector:
                names += [*settings.detector.list_candidate_encoders(), settings.detector.peer]
            if settings.diagnosis:
                names += [settings.diagnosis.encoder, settings.diagnosis.word_encoder]
        return {slugify(name): name for name in names}


def _get_data_wildcards(study: Study) -> dict[str, str]:
    limit = study.settings.posts_per_class
    return {"data": study.settings.data_folder.as_posix(), "subset": f"-{limit}" if limit else ""}
