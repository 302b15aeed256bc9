"""The settings and keys of the stages that build the ready detector."""

from itertools import product

from fiadd.config import DetectorConfig
from fiadd.config.detector import PoolConfig
from fiadd.datasets.download import compute_checksum
from fiadd.datasets.registry import MENTIONS_PATH
from fiadd.errors import FiaddError
from fiadd.experiments.keys import JobSpec
from fiadd.experiments.specs.registry import (
    Settings,
    Specification,
    get_job_spec,
    register_specifier,
)
from fiadd.experiments.study import Study


def get_detector_config(study: Study) -> DetectorConfig:
    if not study.settings.detector:
        raise FiaddError(f"studies.{study.name} has no detector block.")
    return study.settings.detector


def list_selection_jobs(study: Study) -> list[dict[str, str]]:
    """Return the wildcards of `score_candidate`, for each candidate and held-out dataset."""
    config = get_detector_config(study)
    pairs = product(config.candidates, config.datasets)
    return [{"candidate": candidate, "dataset": dataset} for candidate, dataset in pairs]


def _specify_posts(study: Study, datasets: list[str]) -> tuple[Settings, list[JobSpec]]:
    settings = {
        "negative_labels": {name: study.config.datasets[name].labels[0] for name in datasets},
        "split_ratios": study.split_ratios,
        "seed": get_detector_config(study).seed,
    }
    return settings, [get_job_spec(study, "assign_splits", dataset=name) for name in datasets]


def _specify_pool(study: Study, pool: PoolConfig) -> Specification:
    settings, splits = _specify_posts(study, get_detector_config(study).datasets)
    checksum = compute_checksum(MENTIONS_PATH) if pool.mentions else None
    return settings | {"rows": pool.rows, "mentions": pool.mentions}, splits, checksum


def _describe_candidate(study: Study, name: str, pool: PoolConfig) -> Settings:
    config = get_detector_config(study)
    model = config.get_model_config(name, pool)
    encoder = study.describe_encoder(model.encoder)
    model = model.model_copy(update={"encoder": encoder["name"]})
    relabeling = config.candidates[name].model_dump(include={"relabel_quantile"}, exclude_none=True)
    return {"name": name, "encoder": encoder, "model": model, **relabeling}


def _specify_tests(study: Study) -> Specification:
    config = get_detector_config(study)
    checksums = study.list_checksums("hatecheck") if "hatecheck" in config.tests else None
    return *_specify_posts(study, config.list_test_datasets()), checksums


@register_specifier
def specify_score_candidate(study: Study, candidate: str, dataset: str) -> Specification:
    pool = get_detector_config(study).selection
    settings, splits, checksum = _specify_pool(study, pool)
    settings |= {"held_out": dataset, "candidate": _describe_candidate(study, candidate, pool)}
    return settings, splits, checksum


@register_specifier
def specify_train_ready_detector(study: Study) -> Specification:
    config = get_detector_config(study)
    settings, splits, checksum = _specify_pool(study, config.final)
    candidates = [_describe_candidate(study, name, config.final) for name in config.candidates]
    settings |= {"candidates": candidates, "max_bytes": config.max_bytes}
    selection = [get_job_spec(study, "score_candidate", **w) for w in list_selection_jobs(study)]
    return settings, splits + selection, checksum


@register_specifier
def specify_score_ready_detector(study: Study) -> Specification:
    settings, splits, checksums = _specify_tests(study)
    return settings, [*splits, get_job_spec(study, "train_ready_detector")], checksums


@register_specifier
def specify_score_peer(study: Study) -> Specification:
    settings, splits, checksums = _specify_tests(study)
    encoder = study.describe_encoder(get_detector_config(study).peer)
    return settings | {"encoder": encoder}, splits, checksums


@register_specifier
def specify_package_detector(study: Study) -> Specification:
    config, datasets = get_detector_config(study), study.config.datasets
    settings = config.model_dump(include={"definition", "peer", "max_bytes"})
    settings["credits"] = [f"{datasets[n].title} ({datasets[n].credit})" for n in config.datasets]
    stages = ["score_ready_detector", "score_peer"]
    return settings, [get_job_spec(study, stage) for stage in stages], None
