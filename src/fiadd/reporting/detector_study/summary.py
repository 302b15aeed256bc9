"""A detector study's summary text, headline metrics and provenance."""

from fiadd.experiments.stages.ready_detector.packaging import METRICS
from fiadd.reporting.detector_study.claims import estimate_differences
from fiadd.reporting.detector_study.results import DetectorResults
from fiadd.reporting.tables import Table


def summarize_study(results: DetectorResults) -> tuple[str, str]:
    """Return the report's title and its opening paragraphs."""
    lines = []
    for metric, title in METRICS.items():
        differences = estimate_differences(results, metric).items()
        values = "; ".join(f"{test} {estimate.value:+.1f}" for test, estimate in differences)
        lines.append(f"The detector minus {results.config.peer}, in points of {title}: {values}.")
    return results.title, "\n".join([*lines, results.config.definition]).strip()


def compute_metrics(results: DetectorResults) -> dict[str, float]:
    """Return the detector's macro-F1 on each test."""
    return {test: results.records["detector"][test]["macro_f1"] for test in results.config.tests}


def build_provenance_table(results: DetectorResults) -> Table:
    config, training = results.config, results.records["training"]
    model = config.get_model_config(training["candidate"], config.final)
    datasets = [results.workflow.datasets[n] for n in config.datasets + config.list_test_datasets()]
    commits = {record["commit"] for record in results.records.values()}
    rows = [
        ["Encoder", f"{model.encoder}; layers: {model.depth or 'all'}; tuned: {model.tuned}"],
        ["Size", f"{results.records['package']['bytes']:,} bytes, without the encoder"],
        ["Trained with", f"{training['precision']}, {training['device']}, seed {config.seed}"],
        ["Versions", ", ".join(map(" ".join, training["versions"].items()))],
        ["Commit", ", ".join(sorted(commits))],
        *([dataset.title, dataset.credit] for dataset in datasets),
    ]
    if "hatecheck" in config.tests:
        rows.append(["HateCheck", "Röttger et al. 2021; CC BY 4.0"])
    return Table(["Property", "Value"], rows)
