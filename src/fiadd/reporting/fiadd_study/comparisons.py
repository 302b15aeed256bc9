"""Comparisons with baselines: of own and tuned objectives, and of `fiadd train`."""

from collections.abc import Iterator
from itertools import product
from statistics import fmean
from typing import NamedTuple

from fiadd.evaluation.hypotheses import MACRO_F1_MARGIN, Claim, decide_claims
from fiadd.evaluation.intervals import Estimate
from fiadd.experiments.grid import Condition, expand_grids, get_trial_name
from fiadd.reporting.claims import format_verdict
from fiadd.reporting.fiadd_study.estimates import compare_runs, estimate_f1, format_estimate
from fiadd.reporting.fiadd_study.results import Runs, StudyResults, get_objective_title
from fiadd.reporting.tables import NOT_RUN, Table

_OBJECTIVE_NOTE = (
    "Macro-F1 in points on the test split, ± the half-width of its 95% interval over seeds and "
    "posts; with one seed it covers only the posts. Candidates is the number of variants, of which "
    "the one with the best mean validation score is selected. Differences are paired. The verdict "
    'is on "it outperforms ACE", by the decision rule of the claims table.'
)
_TRIAL_NOTE = (
    "Macro-F1 in points on the test split, ± the half-width of its 95% interval. The baselines are "
    "logistic regression with balanced class weights and a cross-validated penalty, on character "
    "TF-IDF and on sentence embeddings. The difference is from whichever scored higher on the test "
    "split, which favors the baselines."
)


class _Selection(NamedTuple):
    """An objective's best variant on the validation split, within one comparison."""

    comparison: str
    condition: Condition
    candidate_count: int
    claim: Claim | None  # None for the baseline.


def list_objective_claims(results: StudyResults) -> list[Claim]:
    return [selection.claim for selection in _select_variants(results) if selection.claim]


def build_objective_table(results: StudyResults) -> Table:
    verdicts, rows = map(format_verdict, decide_claims(list_objective_claims(results))), []
    for comparison, condition, candidate_count, claim in _select_variants(results):
        runs = results.get_runs(condition)
        row = [comparison, results.format_setup(condition), get_objective_title(condition)]
        row += [str(candidate_count), condition.variant, results.format_seed_count(condition)]
        row.append(format_estimate(estimate_f1(runs) if runs else None))
        row += [format_estimate(claim.estimate, "+"), next(verdicts)] if claim else ["", ""]
        rows.append(row)
    header = ["Comparison", "Setup", "Objective", "Candidates", "Selected", "Seeds", "Macro-F1"]
    header += ["Difference from ACE", "Verdict"]
    specs = expand_grids(results.config, [grid for grid in results.study.grids if grid.contest])
    omission = results.describe_omissions(spec.condition for spec in specs)
    return Table(header, rows, _OBJECTIVE_NOTE, omission=omission)


def iterate_baseline_claims(results: StudyResults) -> Iterator[Claim]:
    """Compare the user's objectives with each of the study's baselines."""
    for condition in results.select_conditions(variant="main"):
        if condition.objective in results.config.objectives:
            for objective in results.study.baselines:
                baseline = condition._replace(objective=objective)
                if baseline != condition and baseline in results.conditions:
                    titles = map(get_objective_title, [condition, baseline])
                    statement = f"{results.format_setup(condition)}: {' outperforms '.join(titles)}"
                    estimate = compare_runs(*map(results.get_runs, [condition, baseline]))
                    yield build_own_claim("Own objectives", statement, estimate)


def list_trial_claims(results: StudyResults) -> list[Claim]:
    return [
        build_own_claim(
            "fiadd train against baselines",
            f"{title}: fiadd train outperforms the better baseline",
            _compare_with_best_baseline(records),
        )
        for title, records in _iterate_trials(results)
    ]


def build_trial_table(results: StudyResults) -> Table:
    rows, differences = [], []
    for title, records in _iterate_trials(results):
        if not (difference := _compare_with_best_baseline(records)):
            rows.append([title, *[NOT_RUN] * 7])
            continue
        first = next(iter(records.values()))
        scores = [format_estimate(estimate_f1(runs)) for runs in _split_by_method(records)]
        counts = [f"{first['rows']:,}", str(len(records))]
        rows.append([title, *counts, first["recipe"], *scores, format_estimate(difference, "+")])
        differences.append(difference.value)
    if differences and len(differences) == len(rows):
        rows.append(["Mean", *[""] * 6, f"{sum(differences) / len(differences):+.1f}"])
    header = ["Data", "Posts", "Seeds", "Preset", "fiadd train", "TF-IDF", "Embeddings"]
    return Table([*header, "Difference"], rows, _TRIAL_NOTE)


def build_own_claim(group: str, statement: str, estimate: Estimate | None) -> Claim:
    return Claim(group, statement, "", estimate, margin=MACRO_F1_MARGIN, source="ours")


def _select_variants(results: StudyResults) -> Iterator[_Selection]:
    comparisons: dict[tuple[str, ...], dict[str, set[Condition]]] = {}
    for grid in results.study.grids:
        if grid.contest and grid.test:
            for spec in expand_grids(results.config, [grid]):
                if spec.encoder in results.missing_encoders:
                    continue
                key = grid.contest, spec.dataset, spec.task, spec.encoder
                candidates = comparisons.setdefault(key, {})
                candidates.setdefault(spec.objective, set()).add(spec.condition)

    def get_validation_score(condition: Condition) -> float:
        runs = results.get_runs(condition).values()
        return fmean([run["choices"]["best"] for run in runs] or [0])

    for (title, *_), candidates in comparisons.items():
        selected = {
            objective: max(sorted(conditions), key=get_validation_score)
            for objective, conditions in candidates.items()
        }
        for objective, condition in selected.items():
            claim = None
            if objective != "ace" and "ace" in selected:
                setup, method = results.format_setup(condition), get_objective_title(condition)
                estimate = compare_runs(*map(results.get_runs, [condition, selected["ace"]]))
                statement = f"{setup}: {method} outperforms ACE"
                claim = build_own_claim(f"Objectives against ACE, {title}", statement, estimate)
            yield _Selection(title, condition, len(candidates[objective]), claim)


def _iterate_trials(results: StudyResults) -> Iterator[tuple[str, Runs]]:
    """Yield the title and the existing records of each dataset and size."""
    if not (trials := results.study.trials):
        return
    for dataset, row_count in product(trials.datasets, trials.rows):
        records = {
            seed: results.records[name]
            for seed in trials.seeds
            if (name := get_trial_name(dataset, row_count, seed)) in results.records
        }
        yield f"{results.config.datasets[dataset].title}, {row_count or 'all'} posts", records


def _split_by_method(records: Runs) -> list[Runs]:
    return [
        {seed: record[method] for seed, record in records.items()}
        for method in ["fiadd", "tfidf", "vectors"]
    ]


def _compare_with_best_baseline(records: Runs) -> Estimate | None:
    if not records:
        return None
    runs, *baselines = _split_by_method(records)
    return compare_runs(runs, max(baselines, key=lambda baseline: estimate_f1(baseline).value))
