"""The whole of params.yaml: the precedence of its settings, and its cross-references."""

from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from fiadd.config.sections import DataConfig, EncodingConfig, Name, Overrides, OwnObjective, Variant
from fiadd.config.study import LSTM, TFIDF, EncoderName, Grid, StudyConfig
from fiadd.datasets.registry import DATASETS, RATING_DATASETS, Dataset
from fiadd.errors import FiaddError
from fiadd.models.config import ModelConfig
from fiadd.models.presets import get_preset_config
from fiadd.training.config import TrainingConfig
from fiadd.training.objectives import OBJECTIVES
from fiadd.validation import StrictModel, validate_choice


class WorkflowConfig(StrictModel):
    study: str = "paper"
    skip: list[EncoderName] = []
    max_seeds: PositiveInt | None = None
    data: DataConfig = DataConfig()
    encoding: EncodingConfig = EncodingConfig()
    training: TrainingConfig = TrainingConfig()
    objectives: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$")], OwnObjective] = {}
    variants: dict[Name, Variant] = {}
    studies: dict[Name, StudyConfig]

    @cached_property
    def datasets(self) -> dict[str, Dataset]:
        return DATASETS | {name: own.to_dataset(name) for name, own in self.data.own.items()}

    def get_variant(self, name: str) -> Variant:
        return self.variants.get(name) or Variant()

    def get_preset_name(self, study: StudyConfig, variant: str) -> str | None:
        """Return the variant's preset, or None if it trains a head on stored embeddings."""
        return study.recipe if variant == "main" else self.get_variant(variant).recipe

    def get_training_config(
        self, study: StudyConfig, variant: str, objective: str
    ) -> TrainingConfig:
        if self.get_preset_name(study, variant):
            return self.get_model_config(study, variant, "bert", objective).training
        overrides = self.training.model_dump() | study.training | self.get_variant(variant).training
        return TrainingConfig.validate_config(self._set_objective(overrides, objective))

    def _set_objective(self, overrides: Overrides, name: str) -> Overrides:
        """Return `overrides` with the objective. They take precedence over its own settings."""
        if not (own := self.objectives.get(name)):
            return overrides | {"objective": name}
        settings = own.settings | overrides.get("objective_settings", {})
        return overrides | {"objective": own.function, "objective_settings": settings}

    def get_explicit_overrides(self, preset: str, overrides: Overrides) -> Overrides:
        """Return the `training` and `encoding` values that a user set and this model reads."""
        values = self.encoding.model_dump(exclude_unset=True, exclude={"shards"})
        values |= self.training.model_dump(exclude_unset=True)
        unused = get_preset_config(preset, overrides).find_unused_settings()
        return {key: value for key, value in values.items() if key not in unused}

    def get_model_config(
        self, study: StudyConfig, variant: str, encoder: str, objective: str
    ) -> ModelConfig:
        preset = str(self.get_preset_name(study, variant))
        overrides = study.training if variant == "main" else self.get_variant(variant).training
        overrides = self._set_objective(overrides | {"encoder": encoder}, objective)
        return get_preset_config(preset, self.get_explicit_overrides(preset, overrides) | overrides)

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        validate_choice("study", self.study, self.studies)
        if collisions := sorted(DATASETS.keys() & self.data.own):
            raise FiaddError(f"data.own.{collisions[0]} has a built-in dataset's name. Rename it.")
        if collisions := sorted(OBJECTIVES.keys() & self.objectives):
            raise FiaddError(f"objectives.{collisions[0]} has a built-in's name. Rename it.")
        _validate_overrides("training", self.training.model_dump(exclude_unset=True), None)
        for name, variant in self.variants.items():
            _validate_overrides(f"variants.{name}.training", variant.training, variant.recipe)
            for dataset in variant.together:
                validate_choice("dataset", dataset, self.datasets)
        for name, study in self.studies.items():
            _validate_overrides(f"studies.{name}.training", study.training, study.recipe)
            trial_datasets = study.trials.datasets if study.trials else ()
            for dataset in [*study.typography, *study.typography_probes, *trial_datasets]:
                validate_choice("dataset", dataset, self.datasets)
            if detector := study.detector:
                for dataset in [*detector.datasets, *detector.list_test_datasets()]:
                    validate_choice("dataset", dataset, self.datasets)
            for grid in study.grids:
                self._validate_grid(study, grid)
            if "baselines" in study.model_fields_set:
                objectives = {objective for grid in study.grids for objective in grid.objectives}
                for objective in study.baselines:
                    validate_choice("baseline", objective, sorted(objectives))
            for dataset in study.agreement:
                own = self.data.own.get(validate_choice("dataset", dataset, self.datasets))
                if not (own.item and own.annotator if own else dataset in RATING_DATASETS):
                    raise FiaddError(
                        f"agreement requires ratings: {' or '.join(RATING_DATASETS)}, or your own "
                        f"file with item and annotator; got {dataset}."
                    )
        return self

    def _validate_grid(self, study: StudyConfig, grid: Grid) -> None:
        for name in grid.datasets:
            tasks = self.datasets[validate_choice("dataset", name, self.datasets)].tasks
            if not tasks.keys() & grid.tasks:
                raise FiaddError(f"{name} has none of its grid's tasks; it has {', '.join(tasks)}.")
        for objective in grid.objectives:
            validate_choice("objective", objective, [*OBJECTIVES, *self.objectives])
        if TFIDF in grid.encoders and grid.objectives != ["ace"]:
            raise FiaddError(f"A grid with the encoder {TFIDF} requires objectives: [ace].")
        for name in grid.variants:
            validate_choice("variant", name, ["main", *self.variants])
            preset = self.get_preset_name(study, name)
            has_votes = all(self.datasets[dataset].has_votes for dataset in grid.datasets)
            if self.get_variant(name).soft_labels and (TFIDF in grid.encoders or not has_votes):
                raise FiaddError(f"Variant {name} requires a head, and datasets with votes (item).")
            if not (grid.test or preset):
                raise FiaddError(f"A grid with test: false requires a recipe for variant {name}.")
            if preset and {LSTM, TFIDF} & set(grid.encoders):
                raise FiaddError(f"Variant {name} has a recipe, so it requires a transformer.")
            if (preset or TFIDF in grid.encoders) and study.choose_on == "test":
                raise FiaddError(f"Variant {name} is calibrated, so choose_on must be validation.")


def _validate_overrides(location: str, overrides: Overrides, preset: str | None) -> None:
    if grid_keys := sorted({"objective", "encoder"} & overrides.keys()):
        key = grid_keys[0]
        raise FiaddError(f"{location}.{key} is not a setting. List {key}s in a grid.")
    try:
        if preset:
            get_preset_config(preset, overrides)
        else:
            TrainingConfig.validate_config(overrides)
    except FiaddError as error:
        raise FiaddError(f"{location} is invalid. {error}") from None
