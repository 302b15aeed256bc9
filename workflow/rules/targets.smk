"""The named targets, which apply to the selected study, and the hooks of a run."""

import shutil
import time

from fiadd.config import TFIDF
from fiadd.experiments import messages
from fiadd.experiments.pruning import list_superseded_paths
from fiadd.experiments.run_lock import lock_working_directory
from fiadd.experiments.selection import get_report_directory, read_scores

STUDY = PROJECT.get_study()
START_TIME = time.time()
PUBLISHED_SCORES = {}


def list_report_files(_):
    files = []
    for index, kind in enumerate(list_report_kinds(STUDY)):
        wildcards = {"study": STUDY.name, "section": "/diagnosis" * index}
        files += list_outputs("build_table", "markdown", list_tables, wildcards)
        files += list_outputs("build_table", "latex", list_tables, wildcards)
        files += list_outputs("plot_figure", "png", list_figures, wildcards)
        files += list_outputs("plot_figure", "pdf", list_figures, wildcards)
        rule_names = ["build_claims", "export_metrics", "render_report"]
        for rule_name in rule_names + ["export_scores"] * (kind == "fiadd"):
            files += format_outputs(rule_name, wildcards).values()
    return files


def list_model_files(_):
    selections = (select_records(STUDY, kind) for kind in list_report_kinds(STUDY))
    return [path for selection in selections for path in selection.targets]


def list_dataset_files(stage, datasets):
    with exit_on_user_error():
        if is_executing():
            delete_truncated_files(PROJECT, STUDY)
        return [PROJECT.get_outputs(STUDY, stage, {"dataset": d})["output"] for d in datasets]


def list_post_files(_):
    detector = STUDY.settings.detector
    pooled = [*detector.datasets, *detector.list_test_datasets()] if detector else []
    return list_dataset_files("merge_implied", [*STUDY.datasets, *pooled])


def list_embedding_files(_):
    unusable = {LSTM, TFIDF, *select_records(STUDY, "fiadd").unavailable_encoders}
    conditions = (c for c in STUDY.head_conditions if c.encoder not in unusable)
    return list(dict.fromkeys(get_embeddings(STUDY, c._asdict()) for c in conditions))


def get_paths_to_prune(_):
    with exit_on_user_error():
        return list(map(str, list_superseded_paths(PROJECT, STUDY)))


rule posts:
    """The prepared datasets."""
    localrule: True
    input:
        posts=list_post_files,


rule vectors:
    """The prepared datasets and their embeddings."""
    localrule: True
    input:
        posts=list_post_files,
        embeddings=list_embedding_files,


rule models:
    """Trained models and their records."""
    localrule: True
    input:
        models=list_model_files,


rule tables:
    """Tables, figures and the report from the existing records, with no training."""
    localrule: True
    input:
        report=list_report_files,


rule claims:
    """The verdicts. Only missing records are computed, and no published run is trained again."""
    localrule: True
    input:
        claims=format_outputs("build_claims", {"study": STUDY.name, "section": ""})["markdown"],
    shell:
        "printf '%s\\n' {input.claims:q}"


rule splits:
    """A CSV file for each dataset, with each seed's split."""
    localrule: True
    input:
        splits=lambda _: list_dataset_files(
            "export_splits", dict.fromkeys(run.dataset for run in STUDY.tested_runs)
        ),
    shell:
        "printf '%s\\n' {input.splits:q}"


rule prune:
    """Delete and list the study's superseded artifacts and records."""
    localrule: True
    log:
        "logs/prune.log",
    params:
        paths=get_paths_to_prune,
    script:
        "../../scripts/delete_paths.py"


def start_run():
    with exit_on_user_error():
        lock_working_directory()
    for name in PROJECT.config.studies:
        PUBLISHED_SCORES[name] = read_scores(Path("results", name))


def print_summary():
    shutil.rmtree(ENCODER_STATUS_DIRECTORY, ignore_errors=True)
    for (study, kind), selection in SELECTIONS.items():
        directory = get_report_directory(PROJECT, study, kind)
        if (directory / MANIFEST_NAME.format(key=selection.key)).exists():
            scores = PUBLISHED_SCORES[study.name]
            messages.print_at_exit(messages.describe_report(selection, directory, scores))


def print_failures():
    shutil.rmtree(ENCODER_STATUS_DIRECTORY, ignore_errors=True)
    messages.print_at_exit(messages.describe_failures(START_TIME))
