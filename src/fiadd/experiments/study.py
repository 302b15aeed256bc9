"""One study's configuration, in the terms that its rules and keys need."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fiadd.config import StudyConfig, WorkflowConfig
from fiadd.datasets.download import compute_checksum, list_remote_files
from fiadd.datasets.ratings import MHS_SUBSET_IDS_PATH, find_mhs_subset
from fiadd.datasets.registry import SAMPLE_PATH
from fiadd.errors import FiaddError
from fiadd.experiments.encoder_lock import EncoderLock
from fiadd.experiments.grid import Condition, RunSpec, expand_grids
from fiadd.experiments.keys import STAGE_VERSIONS, compute_hash
from fiadd.models.presets import PRESETS
from fiadd.training.objectives import get_objective, parse_function_reference

RAW_DIRECTORY = Path("data", "raw")
SHARD_BYTES = 10_000_000  # About 60,000 posts, or ten minutes of encoding on two cores.


@dataclass(frozen=True, eq=False)
class Study:
    """`stage_versions` differs from the default only to read earlier records."""

    config: WorkflowConfig
    name: str
    encoder_lock: EncoderLock
    stage_versions: Mapping[str, int] = field(default_factory=STAGE_VERSIONS.copy)

    @property
    def settings(self) -> StudyConfig:
        return self.config.studies[self.name]

    @property
    def split_ratios(self) -> dict[str, float]:
        has_validation = self.settings.choose_on == "validation"
        data = self.config.data
        return {"validation": data.validation if has_validation else 0.0, "test": data.test}

    @cached_property
    def runs(self) -> list[RunSpec]:
        return expand_grids(self.config, self.settings.grids)

    @cached_property
    def tested_runs(self) -> list[RunSpec]:
        """The runs that read the test split: the rows of scores.csv."""
        return expand_grids(self.config, [grid for grid in self.settings.grids if grid.test])

    @cached_property
    def datasets(self) -> list[str]:
        names = [run.dataset for run in self.runs]
        names += self.settings.trials.datasets if self.settings.trials else []
        names += [*self.settings.typography_probes, *self.settings.agreement]
        for run in self.runs:
            names += self.config.get_variant(run.variant).together
        return list(dict.fromkeys(names))

    @cached_property
    def head_conditions(self) -> dict[Condition, list[int]]:
        """The seeds of each condition that has no recipe."""
        conditions: dict[Condition, list[int]] = {}
        for run in self.tested_runs:
            if not self.config.get_preset_name(self.settings, run.variant):
                conditions.setdefault(run.condition, []).append(run.seed)
        return {condition: sorted(seeds) for condition, seeds in conditions.items()}

    @cached_property
    def canonical_conditions(self) -> dict[Condition, Condition]:
        """For each head condition, the one that is trained in place of all that equal it."""
        first_conditions: dict[tuple[str, ...], Condition] = {}
        canonical = {}
        order = sorted(
            self.head_conditions, key=lambda c: (c.variant != "main", c.variant, c.objective)
        )
        for condition in order:
            settings = self.get_head_settings(condition)
            identity = (*condition[:3], compute_hash(settings))
            canonical[condition] = first_conditions.setdefault(identity, condition)
        return canonical

    def get_head_settings(self, condition: Condition) -> dict[str, Any]:
        """Return the effective settings, in which those that the objective ignores are reset."""
        dataset = self.config.datasets[condition.dataset]
        training = self.config.get_training_config(
            self.settings, condition.variant, condition.objective
        ).get_effective_config(has_implied=bool(dataset.implied_labels))
        variant = self.config.get_variant(condition.variant)
        return {
            "seeds": self.head_conditions[condition],
            "class_map": list(dataset.tasks[condition.task].items()),
            "training": training,
            "control": variant.implied if get_objective(training.objective).uses_implied else "own",
            **variant.model_dump(include={"soft_labels"}, exclude_defaults=True),
        }

    def compute_objective_checksum(self, objective: str) -> str | None:
        """Return the checksum of a user's objective's file, or None for a built-in objective."""
        if not (own := self.config.objectives.get(objective)):
            return None
        path = parse_function_reference(own.function)[0]
        return compute_checksum(require_file(f"The file of objectives.{objective}", path))

    def get_tested_tasks(self, run: RunSpec) -> list[str]:
        """Return the tasks on which the detector of `run` is tested, the finest first."""
        tasks = self.config.datasets[run.dataset].tasks
        return [task for task in tasks if run._replace(task=task) in self.tested_runs]

    def list_extra_datasets(self, dataset: str, variant: str) -> list[str]:
        return [name for name in self.config.get_variant(variant).together if name != dataset]

    def is_tested_out_of_domain(self, variant: str, seed: int) -> bool:
        return variant == "main" and seed in self.settings.transfer_seeds

    def list_transfer_datasets(self, dataset: str, variant: str, seed: int) -> list[str]:
        if not self.is_tested_out_of_domain(variant, seed):
            return []
        return [n for n in self.datasets if n != dataset and self.config.datasets[n].is_hate]

    def list_trial_encoders(self) -> list[str]:
        if not (trials := self.settings.trials):
            return []
        defaults = [PRESETS[preset]["encoder"] for preset in ("frozen", "tuned")]
        encoders = [trials.encoder] if trials.encoder else defaults
        return list(dict.fromkeys([*encoders, trials.baseline]))

    def describe_encoder(self, name: str, trust_remote_code: bool = False) -> dict[str, Any]:
        """Return a stage's `encoder` argument, whose name includes the locked revision."""
        identity, name = self.encoder_lock.get_identity(name), self.encoder_lock.pin_revision(name)
        return {"name": name, "identity": identity, "trust_remote_code": trust_remote_code}

    def count_shards(self, dataset: str) -> int:
        is_own = dataset in self.config.data.own
        size = self.list_data_files(dataset)[0].stat().st_size if is_own else 0
        return self.config.encoding.shards or 1 + size // SHARD_BYTES

    def list_data_files(self, dataset: str) -> list[Path]:
        """Return a user's file, the bundled sample, or the paths of a dataset's downloads."""
        if own := self.config.data.own.get(dataset):
            return [require_file(f"data.own.{dataset}.path", own.path)]
        if dataset == "sample":
            return [SAMPLE_PATH]
        if dataset == "mhs_5000":
            subset = find_mhs_subset(RAW_DIRECTORY)
            return [subset] if subset else self.list_data_files("mhs")
        return [RAW_DIRECTORY / remote.file for remote in list_remote_files(dataset)]

    def list_checksums(self, dataset: str) -> list[str]:
        """Return the registered checksums, so that no download is needed to compute a key."""
        if dataset in self.config.data.own or dataset == "sample":
            return [compute_checksum(path) for path in self.list_data_files(dataset)]
        if dataset == "mhs_5000":
            return [*self.list_checksums("mhs"), compute_checksum(MHS_SUBSET_IDS_PATH)]
        return [remote.sha256 for remote in list_remote_files(dataset)]

    def get_ratings_source(self, name: str) -> str:
        """Resolve "ratings", the diagnosis's main data, to a dataset. Other names are datasets."""
        diagnosis = self.settings.diagnosis
        return diagnosis.ratings if diagnosis and name == "ratings" else name


def require_file(setting: str, path: Path) -> Path:
    if not path.expanduser().is_file():
        raise FiaddError(f"{setting} is {path}, but there is no such file.")
    return path.expanduser()
