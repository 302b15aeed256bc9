"""The settings and keys of the diagnosis stages."""

from pathlib import Path
from typing import Any

from fiadd.config import DiagnosisConfig
from fiadd.datasets.download import compute_checksum
from fiadd.datasets.ratings import MHS_SUBSET_IDS_PATH
from fiadd.errors import FiaddError
from fiadd.experiments.keys import JobSpec
from fiadd.experiments.specs.registry import (
    Settings,
    Specification,
    get_job_spec,
    register_specifier,
)
from fiadd.experiments.study import Study, require_file


def _get_diagnosis(study: Study) -> DiagnosisConfig:
    if not study.settings.diagnosis:
        raise FiaddError(f"studies.{study.name} has no diagnosis block.")
    return study.settings.diagnosis


def _get_diagnosis_settings(study: Study, *names: str, encoder: str | None = None) -> Settings:
    """Return the named settings, and as `encoder` the one that the setting `encoder` names."""
    diagnosis = _get_diagnosis(study)
    settings = {name: getattr(diagnosis, name) for name in names}
    if encoder:
        name = getattr(diagnosis, encoder)
        settings["encoder"] = study.describe_encoder(name, diagnosis.trust_remote_code)
    return settings


def _compute_file_checksum(study: Study, setting: str) -> str | None:
    path: Path | None = getattr(_get_diagnosis(study), setting)
    location = f"studies.{study.name}.diagnosis.{setting}"
    return compute_checksum(require_file(location, path)) if path else None


@register_specifier
def specify_prepare_ratings(study: Study, ratings: str) -> Specification:
    source = study.get_ratings_source(ratings)
    is_subset = source == "mhs_5000"
    (sha256,) = study.list_checksums("mhs" if is_subset else source)
    threshold = _get_diagnosis(study).threshold if ratings == "ratings" else None
    ids_checksum = compute_checksum(MHS_SUBSET_IDS_PATH) if is_subset else None
    return {"source": source, "sha256": sha256, "threshold": threshold}, [], ids_checksum


def _get_ratings(study: Study) -> JobSpec:
    return get_job_spec(study, "prepare_ratings", ratings="ratings")


@register_specifier
def specify_build_word_vectors(study: Study) -> Specification:
    settings = _get_diagnosis_settings(study, "dimensions", "window", encoder="word_encoder")
    checksums = [_compute_file_checksum(study, name) for name in ["vectors", "transform"]]
    return settings, [_get_ratings(study)], checksums


@register_specifier
def specify_evaluate_word_vectors(study: Study) -> Specification:
    names = "dimensions", "window", "seed"
    settings = _get_diagnosis_settings(study, *names, encoder="word_encoder")
    return settings, [_get_ratings(study)], None


@register_specifier
def specify_regress_contexts(study: Study) -> Specification:
    settings = _get_diagnosis_settings(study, "window", "draws", "seed")
    focus = _get_diagnosis(study).focus
    settings["focus"] = {name: focus[name].model_dump(exclude={"title"}) for name in focus}
    return settings, [get_job_spec(study, "build_word_vectors")], None


@register_specifier
def specify_simulate_error_rates(study: Study) -> Specification:
    diagnosis = _get_diagnosis(study)
    settings = _get_diagnosis_settings(study, "window", "trials", "seed")
    settings["focal_words"] = diagnosis.focus[diagnosis.simulate_on].words
    return settings, [get_job_spec(study, "build_word_vectors")], None


@register_specifier
def specify_fit_probe(study: Study) -> Specification:
    diagnosis = _get_diagnosis(study)
    if diagnosis.embeddings:
        settings = _get_diagnosis_settings(study, "draws", "seed")
        settings["embeddings_model"] = diagnosis.embeddings_model or diagnosis.embeddings.name
    else:
        settings = _get_diagnosis_settings(study, "max_length", "draws", "seed", encoder="encoder")
    settings["sheet_directory"] = study.settings.data_folder / "review"
    checksum = _compute_file_checksum(study, "embeddings")
    return settings, [get_job_spec(study, "build_word_vectors")], checksum


@register_specifier
def specify_compare_annotators(study: Study, ratings: Any) -> Specification:
    settings = {"traits": _get_diagnosis(study).traits[ratings]}
    return settings, [get_job_spec(study, "prepare_ratings", ratings=ratings)], None


@register_specifier
def specify_count_review(study: Study) -> Specification:
    return {}, [], _compute_file_checksum(study, "review")
