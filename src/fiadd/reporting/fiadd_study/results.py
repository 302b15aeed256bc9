"""A study's conditions and their records. The catalog imports this, so it loads no numpy."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fiadd.config import StudyConfig, Variant, WorkflowConfig
from fiadd.datasets.registry import TASK_TITLES, Dataset
from fiadd.experiments.grid import Condition, RunSpec, expand_grids
from fiadd.training.objectives import OBJECTIVES

Record = dict[str, Any]
Runs = dict[int, Record]  # Records by seed.
LATENT_ANALYSES = {"subclusters": "implicit subclusters", "implied": "implicit against implied"}
SWEEP_LABELS = {"gamma": "gamma", "beta": "beta", "subclusters": "K", "neighbours": "M"}
_ENCODER_TITLES = {
    "bert": "BERT",
    "hatebert": "HateBERT",
    "xlmr": "XLM-R",
    "lstm": "LSTM",
    "roberta": "RoBERTa",
    "tfidf": "TF-IDF",
}


def get_encoder_title(condition: Condition) -> str:
    return _ENCODER_TITLES.get(condition.encoder, condition.encoder)


def get_objective_title(condition: Condition) -> str:
    return format_objective_title(condition.objective)


def format_objective_title(objective: str) -> str:
    """A user's objective has its name in params.yaml as its title."""
    return OBJECTIVES[objective].title if objective in OBJECTIVES else objective


@dataclass(frozen=True)
class StudyResults:
    """`records` maps result names to results. A result that has not been run is missing."""

    config: WorkflowConfig
    study: StudyConfig
    records: dict[str, Record] = field(default_factory=dict)

    @cached_property
    def specs(self) -> list[RunSpec]:
        """The runs that are evaluated on the test split."""
        return expand_grids(self.config, [grid for grid in self.study.grids if grid.test])

    @cached_property
    def detector_specs(self) -> list[RunSpec]:
        """The runs that train a complete detector from a preset, tested or not."""
        specs = expand_grids(self.config, self.study.grids)
        return [spec for spec in specs if self.config.get_preset_name(self.study, spec.variant)]

    @cached_property
    def conditions(self) -> dict[Condition, list[RunSpec]]:
        """The runs of each condition."""
        conditions: dict[Condition, list[RunSpec]] = {}
        for spec in self.specs:
            conditions.setdefault(spec.condition, []).append(spec)
        return conditions

    @cached_property
    def class_weight_conditions(self) -> dict[Condition, dict[float, Condition]]:
        """For each main condition, its variants that set only `class_weight_power`, by power."""
        variants: dict[Condition, dict[float, Condition]] = {}
        for condition in self.select_conditions():
            variant = self.config.get_variant(condition.variant)
            power, main = (
                variant.training.get("class_weight_power"),
                condition._replace(variant="main"),
            )
            if power is not None and variant == Variant(training={"class_weight_power": power}):
                variants.setdefault(main, {})[float(power)] = condition
        return variants

    @cached_property
    def missing_encoders(self) -> set[str]:
        """The encoders without any result, unless no encoder has one. Tables omit their rows."""
        completed = {spec.encoder for spec in self.specs if spec.name in self.records}
        return {spec.encoder for spec in self.specs} - completed if completed else set()

    @cached_property
    def datasets(self) -> dict[str, Dataset]:
        return {spec.dataset: self.config.datasets[spec.dataset] for spec in self.specs}

    @cached_property
    def latent_records(self) -> dict[str, Runs]:
        """For each dataset whose latent space is analyzed, the existing records by seed."""
        conditions = self.select_conditions(task="three_way", objective="fiadd", variant="main")
        return {
            condition.dataset: {
                spec.seed: self.records[name]
                for spec in self.conditions[condition]
                if (name := f"latent-{condition.dataset}-{spec.seed}") in self.records
            }
            for condition in conditions
            if condition.encoder == self.study.latent and self.datasets[condition.dataset].is_hate
        }

    def select_conditions(self, **values: str) -> list[Condition]:
        """Return the conditions whose fields equal `values`, except of missing encoders."""
        return [
            condition
            for condition in self.conditions
            if condition.encoder not in self.missing_encoders
            and all(getattr(condition, key) == value for key, value in values.items())
        ]

    def describe_omissions(self, conditions: Iterable[Condition]) -> str:
        """Return a sentence that names the missing encoders among `conditions`, if any."""
        missing = (each for each in conditions if each.encoder in self.missing_encoders)
        titles = ", ".join(dict.fromkeys(map(get_encoder_title, missing)))
        return f"Omitted because not run: {titles}." if titles else ""

    def get_runs(self, condition: Condition) -> Runs:
        specs = self.conditions.get(condition, [])
        return {spec.seed: self.records[spec.name] for spec in specs if spec.name in self.records}

    def get_baseline(self, condition: Condition) -> Condition:
        """Return ACE under the same variant if the study has it, and otherwise the main ACE."""
        ace = condition._replace(objective="ace")
        return ace if ace != condition and ace in self.conditions else condition.baseline

    def share_seeds(self, *conditions: Condition) -> bool:
        """Return True if a seed is planned for all of `conditions`."""
        seeds = ({spec.seed for spec in self.conditions.get(each, [])} for each in conditions)
        return bool(set.intersection(*seeds))

    def format_seed_count(self, condition: Condition) -> str:
        completed = len(self.get_runs(condition))
        planned = len({spec.seed for spec in self.conditions.get(condition, [])})
        return str(completed) if completed == planned else f"{completed} of {planned}"

    def format_setup(self, condition: Condition) -> str:
        """Return the titles of the dataset, task and encoder."""
        dataset = self.datasets[condition.dataset]
        return f"{dataset.title}, {TASK_TITLES[condition.task]}, {get_encoder_title(condition)}"

    def format_objective(self, condition: Condition) -> str:
        """Return the objective's title. Without implied texts, FiADD reduces to ADD-foc."""
        if condition.objective == "fiadd" and not self.datasets[condition.dataset].implied_labels:
            return "FiADD (= ADD-foc)"
        return get_objective_title(condition)

    def group_main_conditions(self) -> dict[tuple[str, str], list[Condition]]:
        """Group by table name and title: each hate-speech task, SemEval, and each other task."""
        groups: dict[tuple[str, str], list[Condition]] = {}
        for condition in self.select_conditions(variant="main"):
            dataset, task = self.datasets[condition.dataset], TASK_TITLES[condition.task]
            if dataset.official_classes:
                key = "semeval", "Sarcasm, irony and stance"
            elif dataset.is_hate:
                key = condition.task, f"Hate speech, {task}"
            else:
                key = f"{condition.dataset}_{condition.task}", f"{dataset.title}, {task}"
            groups.setdefault(key, []).append(condition)
        return groups

    def list_compared_conditions(self) -> list[Condition]:
        """Return the main conditions, other than ACE, whose ACE baseline is in the study."""
        return [
            condition
            for condition in self.select_conditions(variant="main")
            if condition != condition.baseline and condition.baseline in self.conditions
        ]

    def list_headline_conditions(self) -> list[Condition]:
        """Return, for each dataset, FiADD's first completed comparison on the finest task.

        Only hate-speech datasets count if there are any, and of these only those with implied
        texts if there are any: without them, FiADD equals ADD-foc.
        """
        conditions = [
            condition
            for condition in self.list_compared_conditions()
            if condition.objective == "fiadd"
            and self.get_runs(condition).keys() & self.get_runs(condition.baseline).keys()
        ]
        conditions = [c for c in conditions if self.datasets[c.dataset].is_hate] or conditions
        with_implied = [c for c in conditions if self.datasets[c.dataset].implied_labels]
        return self.select_finest_tasks(with_implied or conditions)

    def select_finest_tasks(self, conditions: Iterable[Condition]) -> list[Condition]:
        """Return, for each dataset, the first of `conditions` whose task has the most classes."""
        by_dataset: dict[str, list[Condition]] = {}
        for condition in conditions:
            by_dataset.setdefault(condition.dataset, []).append(condition)
        return [
            min(group, key=lambda each: list(self.datasets[each.dataset].tasks).index(each.task))
            for group in by_dataset.values()
        ]

    def list_hate_classes(self, condition: Condition) -> list[str]:
        """Return the classes other than non-hate, or none if the dataset is not about hate."""
        dataset = self.datasets[condition.dataset]
        classes = list(dict.fromkeys(dataset.tasks[condition.task].values()))
        return classes[1:] if dataset.is_hate else []

    def list_sweep_conditions(self) -> list[tuple[Condition, str, float]]:
        """Return each FiADD condition that overrides one swept setting, with its key and value."""
        sweeps = []
        for condition in self.select_conditions(objective="fiadd"):
            overrides = self.config.get_variant(condition.variant).training
            references = {condition._replace(variant="main"), condition.baseline}
            if len(overrides) == 1 and references <= self.conditions.keys():
                [(key, value)] = overrides.items()
                if key in SWEEP_LABELS:
                    sweeps.append((condition, key, float(value)))
        return sweeps

    def list_soft_label_conditions(self) -> list[Condition]:
        """Return the conditions whose variant sets only `soft_labels`."""
        return [
            condition
            for condition in self.select_conditions()
            if self.config.get_variant(condition.variant) == Variant(soft_labels=True)
        ]

    def list_transfer_datasets(self, source: str) -> list[str]:
        """Return the study's hate-speech datasets other than `source`."""
        names = [name for grid in self.study.grids for name in grid.datasets]
        names += self.study.trials.datasets if self.study.trials else []
        return [
            name
            for name in dict.fromkeys(names)
            if name != source and self.config.datasets[name].is_hate
        ]
