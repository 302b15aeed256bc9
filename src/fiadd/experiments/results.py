"""The records that a study's reports consist of."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from fiadd.config import LSTM, TFIDF
from fiadd.experiments.grid import RunSpec, get_trial_name, get_typography_name, get_validation_name
from fiadd.experiments.specs.ready_detector import get_detector_config, list_selection_jobs
from fiadd.experiments.study import Study


@dataclass(frozen=True)
class RecordSpec:
    """One job's record. `entries` maps each result's name to its key in the record, if any."""

    stage: str
    wildcards: dict[str, Any]
    entries: dict[str, str | None]
    encoders: tuple[str, ...] = ()


def list_report_kinds(study: Study) -> list[str]:
    has_report = {
        "fiadd": study.datasets,
        "diagnosis": study.settings.diagnosis,
        "detector": study.settings.detector,
    }
    return [kind for kind in has_report if has_report[kind]]


def list_records(study: Study, kind: str) -> list[RecordSpec]:
    if kind == "diagnosis":
        return list(_list_diagnosis_records(study))
    if kind == "detector":
        return list(_list_ready_detector_records(study))
    summaries = (
        RecordSpec("describe_dataset", {"dataset": name}, {f"data-{name}": None})
        for name in study.datasets
    )
    probes = (
        RecordSpec("probe_typography", {"dataset": name}, {f"probe-{name}": None})
        for name in study.settings.typography_probes
    )
    agreements = (
        RecordSpec("measure_annotator_agreement", {"dataset": name}, {f"agreement-{name}": None})
        for name in study.settings.agreement
    )
    return [
        *summaries,
        *agreements,
        *probes,
        *_list_head_records(study),
        *_list_latent_space_records(study),
        *_list_detector_records(study),
        *_list_trial_records(study),
    ]


def _list_head_records(study: Study) -> Iterator[RecordSpec]:
    for condition, seeds in study.head_conditions.items():
        yield RecordSpec(
            "train_tfidf" if condition.encoder == TFIDF else "train_heads",
            study.canonical_conditions[condition]._asdict(),
            {RunSpec(*condition, seed).name: str(seed) for seed in seeds},
            () if condition.encoder in {LSTM, TFIDF} else (condition.encoder,),
        )


def _list_latent_space_records(study: Study) -> Iterator[RecordSpec]:
    conditions, encoder = study.head_conditions, study.settings.latent
    if encoder is None or encoder in {LSTM, TFIDF}:
        return
    for dataset in dict.fromkeys(c.dataset for c in conditions if c.encoder == encoder):
        if not study.config.datasets[dataset].is_hate:
            continue
        wildcards = {"dataset": dataset, "encoder": encoder}
        yield RecordSpec("measure_distances", wildcards, {f"distances-{dataset}": None}, (encoder,))
        for condition, seeds in conditions.items():
            if condition == (dataset, "three_way", encoder, "fiadd", "main"):
                for seed in sorted({*seeds} & {*conditions.get(condition.baseline, ())}):
                    entries: dict[str, str | None] = {f"latent-{dataset}-{seed}": None}
                    seeded = {**wildcards, "seed": seed}
                    yield RecordSpec("analyze_latent_space", seeded, entries, (encoder,))


def _list_detector_records(study: Study) -> Iterator[RecordSpec]:
    """A detector is trained once, on its dataset's finest task, and serves all of the tasks."""
    runs = (run for run in study.runs if run.condition not in study.head_conditions)
    for run in dict.fromkeys(run._replace(task="") for run in runs):
        wildcards, encoders = run._asdict(), (run.encoder,)
        yield RecordSpec("train_detector", wildcards, {get_validation_name(run): None}, encoders)
        if tasks := study.get_tested_tasks(run):
            entries: dict[str, str | None] = {run._replace(task=t).name: t for t in tasks}
            yield RecordSpec("evaluate_detector", wildcards, entries, encoders)
            if run.variant == "main" and run.dataset in study.settings.typography:
                name = get_typography_name(run.dataset, run.encoder, run.seed)
                yield RecordSpec("evaluate_typography", wildcards, {name: None}, encoders)


def _list_trial_records(study: Study) -> Iterator[RecordSpec]:
    if trials := study.settings.trials:
        for dataset, rows, seed in product(trials.datasets, trials.rows, trials.seeds):
            yield RecordSpec(
                "compare_baselines",
                {"dataset": dataset, "rows": str(rows or "all"), "seed": seed},
                {get_trial_name(dataset, rows, seed): None},
                tuple(study.list_trial_encoders()),
            )


def _list_ready_detector_records(study: Study) -> Iterator[RecordSpec]:
    config = get_detector_config(study)
    for wildcards in list_selection_jobs(study):
        name, encoder = "/".join(wildcards.values()), config.get_encoder(wildcards["candidate"])
        yield RecordSpec("score_candidate", wildcards, {name: None}, (encoder,))
    encoders = tuple(config.list_candidate_encoders())
    yield RecordSpec("train_ready_detector", {}, {"training": None}, encoders)
    yield RecordSpec("score_ready_detector", {}, {"detector": None}, encoders)
    yield RecordSpec("score_peer", {}, {"peer": None}, (config.peer,))
    yield RecordSpec("package_detector", {}, {"package": None}, (*encoders, config.peer))


def _list_diagnosis_records(study: Study) -> Iterator[RecordSpec]:
    if not (diagnosis := study.settings.diagnosis):
        return
    word_encoder = (diagnosis.word_encoder,)
    yield RecordSpec("regress_contexts", {}, {"focus": None}, word_encoder)
    yield RecordSpec("simulate_error_rates", {}, {"simulation": None}, word_encoder)
    yield RecordSpec("evaluate_word_vectors", {}, {"recovery": None}, word_encoder)
    probe_encoder = () if diagnosis.embeddings else (diagnosis.encoder,)
    yield RecordSpec("fit_probe", {}, {"probe": None}, (*probe_encoder, *word_encoder))
    for name in diagnosis.traits:
        yield RecordSpec("compare_annotators", {"ratings": name}, {f"traits_{name}": None})
    if diagnosis.review:
        yield RecordSpec("count_review", {}, {"review": None})
