"""From records to tables, figures and the report. These rules need no data and no network.

{section} is "/diagnosis" for the second report of a study that has two, and empty otherwise.
Outputs are `update`d, so that a failed job keeps the published file.
"""

from fiadd.experiments.grid import slugify
from fiadd.experiments.manifest import MANIFEST_NAME
from fiadd.experiments.pruning import delete_truncated_files
from fiadd.experiments.results import list_report_kinds
from fiadd.experiments.selection import Goal, Selector
from fiadd.reporting.catalog import list_figures, list_tables

REPORT = PROJECT.results_pattern + "{section}"
SELECTIONS = {}


wildcard_constraints:
    section=r"/diagnosis|",
    name=r"[\w.]+",


def get_goal():
    targets = set(workflow.dag_settings.targets)
    if not targets or targets & {"all", "models", "vectors"}:
        return Goal.MODELS
    return Goal.REBUILD if "tables" in targets else Goal.REPORT


def get_download_error(encoder):
    if not is_executing():
        return ""
    status = checkpoints.download_encoder.get(encoder=slugify(encoder)).output.status
    return Path(status).read_text("utf-8")


def select_records(study, kind):
    """The choice is cached, since the files that it depends on change while jobs run."""
    if (study, kind) not in SELECTIONS:
        if is_executing():
            delete_truncated_files(PROJECT, study)
        selector = Selector(PROJECT, get_goal(), is_forced(), get_download_error)
        with exit_on_user_error():
            SELECTIONS[study, kind] = selector.select_records(study, kind)
    return SELECTIONS[study, kind]


def get_selection(wildcards):
    study = PROJECT.get_study(wildcards.study)
    return select_records(study, list_report_kinds(study)[bool(wildcards.section)])


def get_manifest(wildcards):
    values = dict(wildcards.items(), key=get_selection(wildcards).key)
    manifest = format_outputs("collect_results", values)["manifest"]
    if not Path(manifest).exists():
        # Snakemake would not recreate a missing intermediate file while the table exists.
        workflow.dag.forcefiles.add(manifest)
    return manifest


def list_outputs(rule_name, output_name, list_names, wildcards):
    """Return one output of a rule for each table or figure of a report."""
    study = PROJECT.get_study(wildcards["study"])
    kind = list_report_kinds(study)[bool(wildcards["section"])]
    return [
        format_outputs(rule_name, dict(wildcards.items(), name=name))[output_name]
        for name in list_names(PROJECT.config, study.settings, kind)
    ]


rule collect_results:
    """Gather a report's records in one file, whose key hashes their list."""
    localrule: True
    input:
        records=lambda wildcards: get_selection(wildcards).targets,
    output:
        manifest=REPORT + "/" + MANIFEST_NAME,
    log:
        "logs/collect_results/{study}{section}-{key}.log",
    params:
        header=lambda wildcards: get_selection(wildcards).header,
        sources=lambda wildcards: get_selection(wildcards).sources,
        error=lambda wildcards: get_selection(wildcards).error,
    message:
        "Collecting the records in {output.manifest}"
    script:
        "../../scripts/collect_results.py"


rule build_table:
    """Write one table as Markdown and as LaTeX."""
    localrule: True
    input:
        manifest=get_manifest,
    output:
        markdown=report(
            update(REPORT + "/tables/{name}.md"),
            category="Tables",
            labels={"study": "{study}{section}", "table": "{name}"},
        ),
        latex=update(REPORT + "/tables/{name}.tex"),
    log:
        "logs/build_table/{study}{section}/{name}.log",
    params:
        name="{name}",
    script:
        "../../scripts/build_table.py"


use rule build_table as build_claims with:
    output:
        markdown=report(
            update(REPORT + "/claims.md"),
            category="Tables",
            labels={"study": "{study}{section}", "table": "claims"},
        ),
        latex=update(REPORT + "/claims.tex"),
        csv_file=update(REPORT + "/claims.csv"),
    log:
        "logs/build_claims/{study}{section}.log",
    params:
        name="claims",


rule plot_figure:
    """Draw one figure as PNG and as PDF."""
    localrule: True
    input:
        manifest=get_manifest,
    output:
        png=report(
            update(REPORT + "/figures/{name}.png"),
            category="Figures",
            labels={"study": "{study}{section}", "figure": "{name}"},
        ),
        pdf=update(REPORT + "/figures/{name}.pdf"),
    log:
        "logs/plot_figure/{study}{section}/{name}.log",
    params:
        name="{name}",
    script:
        "../../scripts/plot_figure.py"


rule export_scores:
    """Write one row for each run, and the learning curves for `dvc plots show`."""
    localrule: True
    input:
        manifest=get_manifest,
    output:
        scores=update(REPORT + "/scores.csv"),
        curves=update(REPORT + "/curves.csv"),
    log:
        "logs/export_scores/{study}{section}.log",
    script:
        "../../scripts/export_scores.py"


rule export_metrics:
    """Write the headline numbers for `dvc metrics show`."""
    localrule: True
    input:
        manifest=get_manifest,
    output:
        metrics=update(REPORT + "/metrics.json"),
    log:
        "logs/export_metrics/{study}{section}.log",
    script:
        "../../scripts/export_metrics.py"


rule render_report:
    """Write the offline HTML report, and one LaTeX document with all tables."""
    localrule: True
    input:
        manifest=get_manifest,
        figures=lambda wildcards: list_outputs("plot_figure", "png", list_figures, wildcards),
    output:
        html=report(
            update(REPORT + "/report.html"),
            category="Report",
            labels={"study": "{study}{section}"},
        ),
        latex=update(REPORT + "/tables.tex"),
    log:
        "logs/render_report/{study}{section}.log",
    script:
        "../../scripts/render_report.py"
