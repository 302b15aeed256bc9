"""Results on data with several ratings of each post: agreement, and training on soft labels."""

from collections.abc import Iterator

import numpy as np

from fiadd.evaluation.hypotheses import MACRO_F1_MARGIN, Claim
from fiadd.evaluation.intervals import Estimate, estimate_crossed_mean
from fiadd.experiments.grid import Condition
from fiadd.reporting.fiadd_study.estimates import compare_runs, estimate_f1, format_estimate
from fiadd.reporting.fiadd_study.results import Runs, StudyResults, get_objective_title
from fiadd.reporting.tables import NOT_RUN, Table


def build_reliability_table(results: StudyResults) -> Table:
    rows = []
    for name, options in results.study.agreement.items():
        cells = [NOT_RUN] * 6
        if record := results.records.get(f"agreement-{name}"):
            cells = [f"{record[key]:,}" for key in ["ratings", "items", "annotators"]]
            cells.append(_format_interval(record["alpha"], record["lower"], record["upper"]))
            cells.append(_format_interval((record["kappa"] or {}).get("mean")))
            cells.append(str((record["dawid_skene"] or {}).get("differs_from_majority", "")))
        rows.append([results.config.datasets[name].title, options.level, *cells])
    header = ["Dataset", "Level", "Ratings", "Items", "Annotators", "Alpha", "Mean kappa"]
    note = (
        "Krippendorff's alpha with its 95% interval over items; the mean of Cohen's kappa over "
        "pairs of annotators; and the items whose Dawid-Skene label differs from their majority "
        "label. Only an annotator's first rating of an item counts."
    )
    return Table([*header, "Relabeled"], rows, note)


def build_group_table(results: StudyResults) -> Table | None:
    rows = [
        [
            results.config.datasets[name].title,
            f"{row['group']} ({row['annotators']})",
            f"{row['reference']} ({row['reference_annotators']})",
            "mean rating" if row["label"] is None else f"rate of {row['label']}",
            _format_interval(row["difference"], row["lower"], row["upper"], "+"),
        ]
        for name in results.study.agreement
        for row in results.records.get(f"agreement-{name}", {}).get("differences") or []
    ]
    note = (
        "In parentheses is the number of annotators. The 95% intervals are over items and are not "
        "adjusted. They describe these annotators, and no population of annotators."
    )
    header = ["Dataset", "Group", "Reference", "Statistic", "Group minus reference"]
    return Table(header, rows, note) if rows else None


def build_soft_label_table(results: StudyResults) -> Table:
    rows = []
    for condition in results.list_soft_label_conditions():
        soft, hard = _get_paired_runs(results, condition)
        row = [results.format_setup(condition), get_objective_title(condition)]
        for labels, runs in {"majority": hard, "soft": soft}.items():
            f1 = format_estimate(estimate_f1(runs) if runs else None)
            cross_entropy = format_estimate(_estimate_cross_entropy(runs), digits=3)
            rows.append([*row, labels, str(len(runs)), f1, cross_entropy])
        differences = [
            format_estimate(compare_runs(soft, hard), "+"),
            format_estimate(_estimate_cross_entropy(soft, hard), "+", 3),
        ]
        rows.append([*row, "soft minus majority", str(len(soft.keys() & hard)), *differences])
    note = (
        "On the test split, ± the half-width of the 95% interval: macro-F1 in points against the "
        "majority label, and cross-entropy in nats against the votes, where lower is better. A tie "
        "counts as the first of its labels."
    )
    header = ["Setup", "Objective", "Training labels", "Seeds", "Macro-F1", "Cross-entropy"]
    return Table(header, rows, note)


def iterate_soft_label_claims(results: StudyResults) -> Iterator[Claim]:
    for condition in results.list_soft_label_conditions():
        runs = _get_paired_runs(results, condition)
        subject = (
            f"{results.format_setup(condition)}, {get_objective_title(condition)}: soft labels"
        )
        statement = f"{subject} outperform majority labels in macro-F1"
        yield Claim(
            "Soft labels", statement, "", compare_runs(*runs), margin=MACRO_F1_MARGIN, source="ours"
        )
        statement = f"{subject} lower the cross-entropy against the votes"
        estimate = _estimate_cross_entropy(*runs)
        yield Claim("Soft labels", statement, "", estimate, "negative", digits=3, source="ours")


def _get_paired_runs(results: StudyResults, condition: Condition) -> tuple[Runs, Runs]:
    return results.get_runs(condition), results.get_runs(condition._replace(variant="main"))


def _estimate_cross_entropy(runs: Runs, baseline: Runs | None = None) -> Estimate | None:
    """Return the mean over seeds, or the paired difference from `baseline`."""
    rows = [
        np.subtract(
            run["vote_cross_entropy"], baseline[seed]["vote_cross_entropy"] if baseline else 0
        )
        for seed, run in runs.items()
        if baseline is None or seed in baseline
    ]
    return estimate_crossed_mean([r[0] for r in rows], [r[1:] for r in rows]) if rows else None


def _format_interval(
    value: float | None, lower: float | None = None, upper: float | None = None, sign: str = ""
) -> str:
    if value is None:
        return ""
    interval = "" if lower is None else f" [{lower:{sign}.3f}, {upper:{sign}.3f}]"
    return f"{value:{sign}.3f}{interval}"
