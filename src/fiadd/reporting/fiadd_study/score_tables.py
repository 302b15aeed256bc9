"""The tables of test scores."""

from collections.abc import Sequence

from fiadd.evaluation.intervals import estimate_over_seeds
from fiadd.experiments.grid import Condition
from fiadd.reporting.fiadd_study.estimates import (
    compare_runs,
    estimate_f1,
    format_estimate,
    get_baseline_f1,
    get_f1,
)
from fiadd.reporting.fiadd_study.results import (
    StudyResults,
    format_objective_title,
    get_encoder_title,
    get_objective_title,
)
from fiadd.reporting.tables import NOT_RUN, Table

_INTERVAL_NOTE = (
    "F1 in points on the test split: the mean over seeds ± the half-width of its 95% interval, "
    "which covers the variance of both seeds and test posts. In parentheses is the seed with the "
    "best macro-F1, which is optimistic."
)
_SEMEVAL_NOTE = (
    " The official metric is the F1 of the sarcastic or ironic class, and for stance the mean F1 "
    "of favor and against. Without implied texts, FiADD equals ADD-foc and is trained once."
)


def build_main_table(results: StudyResults, conditions: list[Condition]) -> Table:
    """Tabulate one group of `StudyResults.group_main_conditions`."""
    rows = [
        [
            results.datasets[condition.dataset].title,
            get_encoder_title(condition),
            results.format_objective(condition),
            results.format_seed_count(condition),
            _format_score(results, condition),
            *(
                cell
                for baseline in results.study.baselines
                for cell in _format_difference(
                    results, condition, condition._replace(objective=baseline)
                )
            ),
            *(
                _format_score(results, condition, classes)
                for classes in _get_class_columns(results, condition).values()
            ),
        ]
        for condition in conditions
        if condition.encoder not in results.missing_encoders
    ]
    header = ["Dataset", "Encoder", "Objective", "Seeds", "Macro-F1"]
    titles = list(map(format_objective_title, results.study.baselines))
    header += [name for title in titles for name in (f"Difference from {title}", "Relative")]
    note = (
        f"{_INTERVAL_NOTE} Differences are paired by post on the shared seeds, and given in "
        f"points and relative to {' or '.join(titles)}.{get_selection_note(results)}"
    )
    if results.datasets[conditions[0].dataset].official_classes:
        note += _SEMEVAL_NOTE
    header += _get_class_columns(results, conditions[0])
    return Table(header, rows, note, omission=results.describe_omissions(conditions))


def build_variant_table(results: StudyResults) -> Table:
    rows = []
    for condition in results.select_conditions():
        if condition.variant == "main":
            continue
        baseline, main = results.get_baseline(condition), condition._replace(variant="main")
        rows.append(
            [
                *(results.format_setup(condition), get_objective_title(condition)),
                *(condition.variant, results.format_seed_count(condition)),
                _format_score(results, condition),
                *(_format_difference(results, condition, other)[0] for other in (baseline, main)),
            ]
        )
    header = ["Setup", "Objective", "Variant", "Seeds", "Macro-F1"]
    header += ["Difference from ACE", "Difference from main"]
    note = (
        f"{_INTERVAL_NOTE} params.yaml defines each variant. Another objective is compared with "
        "ACE under the same variant, if the study has that. These selected no main setting."
    )
    variants = (condition for condition in results.conditions if condition.variant != "main")
    return Table(header, rows, note, omission=results.describe_omissions(variants))


def build_seed_table(results: StudyResults) -> Table:
    conditions = results.select_conditions(variant="main")
    objectives = {condition.objective: get_objective_title(condition) for condition in conditions}
    setups = (
        (condition.baseline, spec.seed)
        for condition in conditions
        for spec in results.conditions[condition]
    )
    rows = []
    for setup, seed in dict.fromkeys(setups):
        scores = (
            _format_seed_score(results, setup._replace(objective=o), seed) for o in objectives
        )
        rows.append([results.format_setup(setup), str(seed), *scores])
    note = "Macro-F1 in points on the test split." + get_selection_note(results)
    omission = results.describe_omissions(c for c in results.conditions if c.variant == "main")
    return Table(["Setup", "Seed", *objectives.values()], rows, note, omission=omission)


def build_optimism_table(results: StudyResults) -> Table:
    """Tabulate the bias from selecting the epoch on the test split, and from the best seed."""
    rows = []
    for condition in results.select_conditions():
        runs = results.get_runs(condition).values()
        selections = [run["choices"] | {"best": run["macro_f1"]} for run in runs]
        row = [results.format_setup(condition), get_objective_title(condition)]
        row.append(results.format_seed_count(condition))
        if not selections:
            rows.append(row + [NOT_RUN] * 6)
            continue
        last, explicit, best = (
            estimate_over_seeds(
                [100 * scores[rule] for scores in selections if rule in scores] or [float("nan")]
            ).value
            for rule in ["last", "explicit", "best"]
        )
        best_seed = 100 * max(scores["best"] for scores in selections)
        row += [f"{value:.1f}".replace("nan", "") for value in (last, explicit, best, best_seed)]
        rows.append([*row, f"{best - last:+.1f}", f"{best_seed - best:+.1f}"])
    header = ["Setup", "Objective", "Seeds", "Last epoch", "By explicit F1", "By macro-F1"]
    header += ["Best seed", "Epoch selection bias", "Seed selection bias"]
    note = (
        "Test macro-F1 in points, as the mean over seeds, at the last epoch, at the epoch with the "
        "best explicit-class F1 on the test split (the authors' rule), and at the epoch with the "
        "best macro-F1 on the test split."
    )
    return Table(header, rows, note, omission=results.describe_omissions(results.conditions))


def _get_class_columns(results: StudyResults, condition: Condition) -> dict[str, Sequence[str]]:
    """Return, for each additional column, the classes whose F1 it averages."""
    dataset = results.datasets[condition.dataset]
    if dataset.official_classes:
        return {"Official metric": dataset.official_classes}
    return {f"F1 {name}": [name] for name in dataset.tasks[condition.task].values()}


def get_selection_note(results: StudyResults) -> str:
    if results.study.choose_on == "validation":
        return ""
    return " The epoch was also selected on the test split, so every score is optimistic."


def _format_seed_score(results: StudyResults, condition: Condition, seed: int) -> str:
    if run := results.get_runs(condition).get(seed):
        return f"{get_f1(run):.1f}"
    is_planned = any(spec.seed == seed for spec in results.conditions.get(condition, []))
    return NOT_RUN if is_planned else ""


def _format_score(results: StudyResults, condition: Condition, classes: Sequence[str] = ()) -> str:
    if not (runs := results.get_runs(condition)):
        return NOT_RUN
    best_run = max(runs.values(), key=get_f1)
    return f"{format_estimate(estimate_f1(runs, classes))} ({get_f1(best_run, classes):.1f})"


def _format_difference(
    results: StudyResults, condition: Condition, baseline: Condition
) -> list[str]:
    """Return the paired difference in points, and relative to the baseline's score."""
    if condition == baseline or not results.share_seeds(condition, baseline):
        return ["", ""]
    runs = results.get_runs(condition), results.get_runs(baseline)
    difference, baseline_f1 = compare_runs(*runs), get_baseline_f1(*runs)
    relative = f"{difference.value / baseline_f1:+.1%}" if difference and baseline_f1 else ""
    return [format_estimate(difference, "+"), relative]
