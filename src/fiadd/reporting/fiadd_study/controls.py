"""The controls on FiADD's gain: class weights, normalized typography and a second set of seeds."""

from collections import Counter
from collections.abc import Iterator

from fiadd.evaluation.hypotheses import Claim
from fiadd.evaluation.intervals import Estimate
from fiadd.experiments.grid import Condition
from fiadd.reporting.fiadd_study.comparisons import build_own_claim
from fiadd.reporting.fiadd_study.estimates import compare_runs, estimate_f1, format_estimate
from fiadd.reporting.fiadd_study.results import Runs, StudyResults, get_objective_title
from fiadd.reporting.tables import NOT_RUN, Table

AUROC_MARGIN = 0.02  # An AUROC this close to 0.5 counts as chance.
_REPETITIONS = {"normalized": "Normalized typography", "replication": "Second set of seeds"}


def build_class_weight_table(results: StudyResults) -> Table:
    rows = []
    for main, candidates in results.class_weight_conditions.items():
        selected, powers = _select_class_weights(results, candidates)
        counts = ", ".join(f"{power:g} ({count})" for power, count in sorted(powers.items()))
        baseline = results.get_runs(main.baseline)
        for weights, runs in {"1 - frequency": results.get_runs(main), counts: selected}.items():
            row = [results.format_setup(main), get_objective_title(main), weights]
            row.append(format_estimate(estimate_f1(runs) if runs else None))
            differences = (
                format_estimate(compare_runs(runs, baseline, classes=classes), "+")
                for classes in _list_class_subsets(results, main)
            )
            difference, *class_differences = differences
            names = results.list_hate_classes(main)
            by_class = "; ".join(map(" ".join, zip(names, class_differences, strict=True)))
            rows.append(row + (["", ""] if runs == baseline else [difference, by_class]))
    header = ["Setup", "Objective", "Class weights: p (seeds)", "Macro-F1", "Difference from ACE"]
    note = (
        "F1 in points on the test split, ± the half-width of its 95% interval. The class weights "
        "are the paper's, or count^-p, where each seed and objective selects p by its own "
        "validation macro-F1. Differences are paired with ACE under the paper's weights."
    )
    return Table([*header, "In each class's F1"], rows, note)


def build_typography_probe_table(results: StudyResults) -> Table:
    rows = []
    for name in results.study.typography_probes:
        estimate = _get_probe_auroc(results, name)
        cell = format_estimate(estimate, digits=3) if estimate else NOT_RUN
        rows.append([results.config.datasets[name].title, cell])
    note = (
        "Logistic regression that sees only capitals, punctuation and spacing tells the first "
        "class from the others. The AUROC is the mean of five folds, ± the half-width of its 95% "
        "interval; 0.5 is chance."
    )
    return Table(["Dataset", "AUROC"], rows, note)


def iterate_control_claims(results: StudyResults) -> Iterator[Claim]:
    selected = {
        main: _select_class_weights(results, candidates)[0]
        for main, candidates in results.class_weight_conditions.items()
    }
    for main, runs in selected.items():
        subject = f"{results.format_setup(main)}: {get_objective_title(main)} with tuned weights"
        if main == main.baseline:
            statement = f"{subject} outperforms ACE with the paper's"
            yield _build_claim("Class weights", statement, runs, results.get_runs(main))
        elif main.baseline in selected:
            statement, group = (
                f"{subject} outperforms ACE with tuned weights",
                "Beyond class weights",
            )
            yield _build_claim(group, statement, runs, selected[main.baseline])
    for variant, group in _REPETITIONS.items():
        for condition in results.select_conditions(objective="fiadd", variant=variant):
            runs, baseline = map(results.get_runs, [condition, results.get_baseline(condition)])
            statement = f"{results.format_setup(condition)}: FiADD outperforms ACE"
            yield _build_claim(group, statement, runs, baseline)
    for name in results.study.typography_probes:
        auroc = _get_probe_auroc(results, name)
        yield Claim(
            "Typography",
            f"{results.config.datasets[name].title}: case and punctuation alone score at chance "
            f"(AUROC minus 0.5, to within {AUROC_MARGIN:g})",
            "",
            auroc and Estimate(auroc.value - 0.5, auroc.std_error),
            "zero",
            effect_size=AUROC_MARGIN,
            digits=3,
            source="ours",
        )


def _select_class_weights(
    results: StudyResults, candidates: dict[float, Condition]
) -> tuple[Runs, Counter[float]]:
    """Return each seed's best run on its validation split, and how often each power is selected.

    One selection for all seeds would use validation posts that are other seeds' test posts.
    """
    runs = {power: results.get_runs(condition) for power, condition in sorted(candidates.items())}
    powers = {
        seed: max(runs, key=lambda power: runs[power][seed]["choices"]["best"])
        for seed in sorted(set.intersection(*map(set, runs.values())))
    }
    return {seed: runs[power][seed] for seed, power in powers.items()}, Counter(powers.values())


def _list_class_subsets(results: StudyResults, condition: Condition) -> list[list[str]]:
    return [[], *([name] for name in results.list_hate_classes(condition))]


def _build_claim(group: str, statement: str, runs: Runs, baseline: Runs) -> Claim:
    return build_own_claim(group, statement, compare_runs(runs, baseline))


def _get_probe_auroc(results: StudyResults, dataset: str) -> Estimate | None:
    record = results.records.get(f"probe-{dataset}")
    return Estimate(record["auroc"], record["std_error"]) if record else None
