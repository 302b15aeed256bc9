"""The registry of tables and figures: the name, condition, title and builder of each.

The configuration alone decides which exist. The Snakefile imports this module, so builders are
referenced by name, and none of their numerical or plotting libraries is loaded here.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fiadd.config import DetectorConfig, DiagnosisConfig, StudyConfig, WorkflowConfig
from fiadd.reporting.fiadd_study.results import LATENT_ANALYSES, StudyResults
from fiadd.validation import validate_choice


@dataclass(frozen=True)
class Entry:
    """A table or figure whose file stem is `name`.

    `builder` is "module:function" in the package of the study's kind. The function takes the
    results and `arguments`, and returns None if there is no result to show.
    """

    name: str
    title: str
    builder: str
    arguments: tuple[Any, ...] = ()
    is_main: bool = False  # The HTML report opens with these.
    is_compact: bool = False  # A LaTeX float, which the HTML report omits.


CLAIMS = Entry("claims", "Claims and verdicts", "claims:build_claims_table")


def list_tables(config: WorkflowConfig, study: StudyConfig, kind: str) -> list[str]:
    """Return the file stems of a report's tables, including provenance and excluding claims."""
    return list(get_table_entries(config, study, kind))


def list_figures(config: WorkflowConfig, study: StudyConfig, kind: str) -> list[str]:
    """Return the file stems of a report's figures."""
    return list(get_figure_entries(config, study, kind))


def get_table_entries(config: WorkflowConfig, study: StudyConfig, kind: str) -> dict[str, Entry]:
    """Return the tables by name, in the order of the report. Provenance is last."""
    if _is_fiadd(kind):
        entries = _iterate_fiadd_tables(StudyResults(config, study))
    elif study.detector:
        entries = _iterate_detector_tables(study.detector)
    else:
        entries = _iterate_diagnosis_tables(study.diagnosis) if study.diagnosis else iter(())
    return {entry.name: entry for entry in entries}


def get_figure_entries(config: WorkflowConfig, study: StudyConfig, kind: str) -> dict[str, Entry]:
    """Return the figures by name, in the order of the report."""
    if _is_fiadd(kind):
        entries = _iterate_fiadd_figures(StudyResults(config, study))
    else:
        entries = _iterate_diagnosis_figures(study.diagnosis) if study.diagnosis else iter(())
    return {entry.name: entry for entry in entries}


def _is_fiadd(kind: str) -> bool:
    return validate_choice("report kind", kind, ["fiadd", "diagnosis", "detector"]) == "fiadd"


def _iterate_fiadd_tables(results: StudyResults) -> Iterator[Entry]:
    study, main = results.study, results.select_conditions(variant="main")
    detectors = main if study.recipe else []
    out_of_domain = [
        condition
        for condition in detectors
        if any(spec.seed in study.transfer_seeds for spec in results.conditions[condition])
    ]
    for (name, title), conditions in results.group_main_conditions().items():
        is_main = results.select_finest_tasks(main)[0] in conditions
        yield Entry(name, title, "score_tables:build_main_table", (conditions,), is_main)
        if any(condition.objective != "ace" for condition in conditions):
            builder = "compact:build_compact_table"
            yield Entry(f"{name}_compact", title, builder, (conditions,), is_compact=True)
    if any(condition.dataset in study.typography for condition in detectors):
        title = "Scores with normalized typography"
        yield Entry("typography", title, "detector_tables:build_typography_table")
    if study.choose_on == "test":
        title = "Optimistic bias of selection on the test split"
        yield Entry("optimism", title, "score_tables:build_optimism_table")
    if results.detector_specs:
        yield Entry("steps", "Detector ablations", "detector_tables:build_ablation_table")
    if any(grid.contest and grid.test for grid in study.grids):
        yield Entry("rivals", "FiADD and its baselines", "comparisons:build_objective_table")
    if detectors:
        yield Entry("calibration", "Calibration", "detector_tables:build_calibration_table")
    if any(results.list_transfer_datasets(condition.dataset) for condition in out_of_domain):
        yield Entry("transfer", "Out-of-domain scores", "detector_tables:build_transfer_table")
    if out_of_domain:
        title = "HateCheck by functionality"
        yield Entry("hatecheck", title, "detector_tables:build_hatecheck_table")
        title = "HateCheck by target group"
        yield Entry("hatecheck_groups", title, "detector_tables:build_hatecheck_group_table")
    if study.trials and study.trials.rows:
        yield Entry("trials", "fiadd train on other datasets", "comparisons:build_trial_table")
    if results.list_soft_label_conditions():
        title = "Soft labels against majority labels"
        yield Entry("soft_labels", title, "annotators:build_soft_label_table")
    if study.agreement:
        yield Entry("reliability", "Annotator agreement", "annotators:build_reliability_table")
    if any(options.group for options in study.agreement.values()):
        yield Entry("annotator_groups", "Groups of annotators", "annotators:build_group_table")
    if results.class_weight_conditions:
        yield Entry("class_weights", "Class weights", "controls:build_class_weight_table")
    if study.typography_probes:
        title = "Labels predicted from case and punctuation alone"
        yield Entry("typography_probes", title, "controls:build_typography_probe_table")
    if len(main) < len(results.conditions):
        title = "Baselines, sweeps and controls"
        yield Entry("variants", title, "score_tables:build_variant_table")
    if main:
        yield Entry("seeds", "Scores by seed", "score_tables:build_seed_table")
    if results.latent_records:
        yield Entry("distances", "Distances between classes", "latent_space:build_distance_table")
        yield Entry("silhouettes", "Silhouettes", "latent_space:build_silhouette_table")
        yield Entry("errors", "Error analysis", "latent_space:build_error_table")
        title = "Posts whose prediction FiADD changes"
        yield Entry("examples", title, "latent_space:build_example_table")
    yield Entry("data", "Datasets", "data_tables:build_dataset_table")
    yield Entry("dropped", "Excluded rows", "data_tables:build_exclusion_table")
    if any(dataset.ratings_file for dataset in results.datasets.values()):
        title = "Annotator agreement with the implied texts"
        yield Entry("agreement", title, "data_tables:build_agreement_table")
    yield Entry("provenance", "Provenance", "data_tables:build_provenance_table")


def _iterate_fiadd_figures(results: StudyResults) -> Iterator[Entry]:
    if results.list_compared_conditions():
        yield Entry("gains", "Difference from ACE", "forest:build_forest_plot", is_main=True)
    if results.list_sweep_conditions():
        yield Entry("sweeps", "Hyperparameter sweeps", "plots:build_sweep_plot")
    if results.latent_records:
        title = "Relative distance of implicit posts to explicit hate"
        yield Entry("error_shares", title, "plots:build_error_plot")
        has_implied = any(results.datasets[name].implied_labels for name in results.latent_records)
        for name, title in LATENT_ANALYSES.items():
            if name != "implied" or has_implied:
                yield Entry(f"tsne_{name}", f"t-SNE: {title}", "plots:build_tsne_plot", (name,))


def _iterate_detector_tables(config: DetectorConfig) -> Iterator[Entry]:
    yield Entry("tests", "Out-of-domain scores", "tables:build_test_table", is_main=True)
    if "hatecheck" in config.tests:
        yield Entry("hatecheck", "HateCheck by functionality", "tables:build_functionality_table")
        yield Entry("hatecheck_groups", "HateCheck by target group", "tables:build_group_table")
    yield Entry("selection", "Leave-one-dataset-out selection", "tables:build_selection_table")
    yield Entry("validation", "In-domain validation scores", "tables:build_validation_table")
    yield Entry("provenance", "Provenance", "summary:build_provenance_table")


def _iterate_diagnosis_tables(config: DiagnosisConfig) -> Iterator[Entry]:
    for name, focus in config.focus.items():
        title = f"Embedding regression: {focus.title}"
        yield Entry(f"regression_{name}", title, "context_tables:build_regression_table", (name,))
    title = "Rejection rate of each test"
    yield Entry("error_rates", title, "context_tables:build_simulation_table")
    for name in config.traits:
        title = "Annotator effects within comments" + (": POPQUORN" if name == "popquorn" else "")
        yield Entry(f"annotators_{name}", title, "label_tables:build_annotator_table", (name,))
    yield Entry("probe", "Accuracy of the linear probe", "label_tables:build_probe_table")
    yield Entry("errors_by_length", "Errors by length", "label_tables:build_length_table")
    title = "Errors by length and swearing"
    yield Entry("errors_by_style", title, "label_tables:build_style_table")
    yield Entry("errors_by_word", "Errors by word", "label_tables:build_word_table")
    title = "Word vectors from an encoder: retrieval of a word from its contexts"
    yield Entry("word_vectors", title, "context_tables:build_retrieval_table")
    yield Entry("provenance", "Provenance", "summary:build_provenance_table")


def _iterate_diagnosis_figures(config: DiagnosisConfig) -> Iterator[Entry]:
    for name, focus in config.focus.items():
        if focus.ratio:
            title = f"Cosine ratio: {focus.title}"
            yield Entry(f"ratio_{name}", title, "plots:build_focus_plot", (name,))
    if config.ratings != "sample":  # The probe makes no errors on the bundled sample.
        yield Entry("ratio_of_errors", "Cosine ratio: the probe's errors", "plots:build_error_plot")
