"""The settings and keys of the data stages, the heads and the detectors."""

from fiadd.config import LSTM
from fiadd.errors import FiaddError
from fiadd.experiments.grid import Condition, RunSpec
from fiadd.experiments.keys import JobSpec
from fiadd.experiments.specs.registry import (
    Settings,
    Specification,
    get_job_spec,
    register_specifier,
)
from fiadd.experiments.study import Study
from fiadd.models.presets import PRESETS


def _get_dataset_settings(study: Study, dataset: str) -> Settings:
    own = study.config.data.own.get(dataset)
    return {"dataset": dataset, "own": own and own.model_copy(update={"merged": None})}


@register_specifier
def specify_prepare_dataset(study: Study, dataset: str) -> Specification:
    settings = _get_dataset_settings(study, dataset)
    settings["posts_per_class"] = study.settings.posts_per_class
    return settings, [], study.list_checksums(dataset)


@register_specifier
def specify_merge_implied(study: Study, dataset: str) -> Specification:
    settings = _get_dataset_settings(study, dataset)
    settings["implied_labels"] = study.config.datasets[dataset].implied_labels
    return settings, [get_job_spec(study, "prepare_dataset", dataset=dataset)], None


@register_specifier
def specify_describe_dataset(study: Study, dataset: str) -> Specification:
    return {}, [get_job_spec(study, "merge_implied", dataset=dataset)], None


@register_specifier
def specify_measure_annotator_agreement(study: Study, dataset: str) -> Specification:
    settings = _get_dataset_settings(study, dataset)
    return (
        settings | {"options": study.settings.agreement[dataset]},
        [],
        study.list_checksums(dataset),
    )


@register_specifier
def specify_probe_typography(study: Study, dataset: str) -> Specification:
    settings = {"negative_label": study.config.datasets[dataset].labels[0]}
    return settings, [_get_splits(study, dataset)], None


@register_specifier
def specify_assign_splits(study: Study, dataset: str) -> Specification:
    """Splitting has no rule: it is fast, so each stage that needs a split computes it."""
    settings = {"dataset": dataset, "split_ratios": study.split_ratios}
    return settings, [get_job_spec(study, "merge_implied", dataset=dataset)], None


def _get_splits(study: Study, dataset: str) -> JobSpec:
    return get_job_spec(study, "assign_splits", dataset=dataset)


@register_specifier
def specify_export_splits(study: Study, dataset: str) -> Specification:
    seeds = sorted({run.seed for run in study.tested_runs if run.dataset == dataset})
    return {"split_ratios": study.split_ratios, "seeds": seeds}, [_get_splits(study, dataset)], None


@register_specifier
def specify_encode_texts(study: Study, dataset: str, encoder: str) -> Specification:
    settings = study.config.encoding.model_dump(exclude={"shards"})
    settings["encoder"] = study.describe_encoder(encoder)
    settings["shard_count"] = study.count_shards(dataset)
    return settings, [get_job_spec(study, "merge_implied", dataset=dataset)], None


def _get_embeddings(study: Study, dataset: str, encoder: str) -> JobSpec:
    return get_job_spec(study, "encode_texts", dataset=dataset, encoder=encoder)


@register_specifier
def specify_train_heads(
    study: Study, dataset: str, task: str, encoder: str, objective: str, variant: str
) -> Specification:
    splits = _get_splits(study, dataset)
    settings = study.get_head_settings(Condition(dataset, task, encoder, objective, variant))
    embeddings = [] if encoder == LSTM else [_get_embeddings(study, dataset, encoder)]
    checksum = study.compute_objective_checksum(objective)
    return {**splits.settings, **settings}, [splits, *embeddings], checksum


@register_specifier
def specify_train_tfidf(
    study: Study, dataset: str, task: str, encoder: str, objective: str, variant: str
) -> Specification:
    splits = _get_splits(study, dataset)
    settings = study.get_head_settings(Condition(dataset, task, encoder, objective, variant))
    settings = {name: settings[name] for name in ["seeds", "class_map"]}
    return {**splits.settings, **settings}, [splits], None


@register_specifier
def specify_measure_distances(study: Study, dataset: str, encoder: str) -> Specification:
    return {}, [_get_embeddings(study, dataset, encoder)], None


@register_specifier
def specify_analyze_latent_space(
    study: Study, dataset: str, encoder: str, seed: int
) -> Specification:
    conditions = (Condition(dataset, "three_way", encoder, o, "main") for o in ["ace", "fiadd"])
    heads = [get_job_spec(study, "train_heads", **c._asdict()) for c in conditions]
    return {"split_ratios": study.split_ratios, "seed": seed}, heads, None


def _get_task_settings(study: Study, dataset: str, seed: int, tasks: list[str]) -> Settings:
    class_maps = study.config.datasets[dataset].tasks
    settings = {"seed": seed, "tasks": {task: list(class_maps[task].items()) for task in tasks}}
    return {**_get_splits(study, dataset).settings, **settings}


@register_specifier
def specify_train_detector(
    study: Study, dataset: str, encoder: str, objective: str, variant: str, seed: int
) -> Specification:
    config, extra_datasets = study.config, study.list_extra_datasets(dataset, variant)
    settings = _get_task_settings(study, dataset, seed, list(config.datasets[dataset].tasks))
    settings |= config.get_variant(variant).model_dump(include={"rows", "implied_posts"})
    pinned_encoder = study.encoder_lock.pin_revision(encoder)
    settings["model"] = config.get_model_config(study.settings, variant, pinned_encoder, objective)
    settings |= {"encoder": study.describe_encoder(encoder), "extra_datasets": extra_datasets}
    splits = [_get_splits(study, name) for name in [dataset, *extra_datasets]]
    return settings, splits, study.compute_objective_checksum(objective)


def _specify_detector_test(study: Study, run: RunSpec) -> Specification:
    settings = _get_task_settings(study, run.dataset, run.seed, study.get_tested_tasks(run))
    uses_hatecheck = study.is_tested_out_of_domain(run.variant, run.seed)
    detector = get_job_spec(study, "train_detector", **run._asdict())
    return settings, [detector], study.list_checksums("hatecheck") if uses_hatecheck else None


@register_specifier
def specify_evaluate_detector(
    study: Study, dataset: str, encoder: str, objective: str, variant: str, seed: int
) -> Specification:
    run = RunSpec(dataset, "", encoder, objective, variant, seed)
    settings, upstream, checksums = _specify_detector_test(study, run)
    settings["transfer_datasets"] = study.list_transfer_datasets(dataset, variant, seed)
    settings["has_typography_leak"] = dataset in study.settings.typography
    upstream += [_get_splits(study, name) for name in settings["transfer_datasets"]]
    return settings, upstream, checksums


@register_specifier
def specify_evaluate_typography(
    study: Study, dataset: str, encoder: str, objective: str, variant: str, seed: int
) -> Specification:
    return _specify_detector_test(study, RunSpec(dataset, "", encoder, objective, variant, seed))


@register_specifier
def specify_compare_baselines(study: Study, dataset: str, rows: str, seed: int) -> Specification:
    if not (trials := study.settings.trials):
        raise FiaddError(f"studies.{study.name} has no trials block.")
    overrides = (
        {"encoder": study.encoder_lock.pin_revision(trials.encoder)} if trials.encoder else {}
    )
    splits = _get_splits(study, dataset)
    settings = {
        **splits.settings,
        "seed": seed,
        "rows": None if rows == "all" else int(rows),
        "overrides": overrides,
        "baseline": study.encoder_lock.pin_revision(trials.baseline),
        "encoders": [study.describe_encoder(name) for name in study.list_trial_encoders()],
    }
    return settings, [splits], PRESETS
