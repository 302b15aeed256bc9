"""The FiADD paper's claims and our own questions, each with an estimate of its quantity."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fiadd.evaluation.hypotheses import CLASS_F1_MARGIN, MACRO_F1_MARGIN, Claim
from fiadd.evaluation.intervals import Estimate, estimate_proportion, pool_estimates
from fiadd.experiments.grid import Condition
from fiadd.reporting.claims import tabulate_claims
from fiadd.reporting.fiadd_study import published
from fiadd.reporting.fiadd_study.annotators import iterate_soft_label_claims
from fiadd.reporting.fiadd_study.comparisons import (
    iterate_baseline_claims,
    list_objective_claims,
    list_trial_claims,
)
from fiadd.reporting.fiadd_study.controls import iterate_control_claims
from fiadd.reporting.fiadd_study.estimates import compare_runs, get_baseline_f1, get_f1
from fiadd.reporting.fiadd_study.latent_space import iterate_latent_claims
from fiadd.reporting.fiadd_study.results import Runs, StudyResults, get_encoder_title
from fiadd.reporting.tables import Table

POOLED = "pooled"  # In the key of a claim, in place of a condition.
_LOSS_VARIANTS = ("spread_posts", "spread_posts_detached", "seed_on_implicit")
_CONTROLS = {"shuffled_implied": "shuffled ones", "random_implied": "random non-hate posts"}
_NULL_WIN_RATE = 2 / 3  # Of three equal methods, the baseline is best with probability 1/3.
_UNITS_NOTE = (
    "Differences of F1 are in points, with the relative difference in parentheses. A published "
    "effect size in % may be either, so the smaller interpretation is used. The margin is "
    f"{MACRO_F1_MARGIN:g} point of macro-F1 and {CLASS_F1_MARGIN:g} points of a class's F1; other "
    "quantities have none. A pooled estimate is the unweighted mean over the headline's datasets. "
    "It generalizes to new seeds and new posts of those datasets, not to other datasets."
)


def build_claims_table(results: StudyResults) -> Table:
    table = tabulate_claims(list_claims(results), _UNITS_NOTE)
    return replace(table, omission=results.describe_omissions(results.conditions))


def list_claims(results: StudyResults) -> list[Claim]:
    """Return the claims that the study can test, with those of each group adjacent.

    A main comparison with ACE has the key (condition or `POOLED`, class name or "" for macro-F1).
    """
    claims = [
        *_iterate_headline_claims(results),
        *_iterate_pooled_claims(results),
        *_iterate_macro_f1_claims(results),
        *_iterate_class_f1_claims(results),
        *_iterate_win_rate_claims(results),
        *_iterate_ablation_claims(results),
        *_iterate_gamma_claims(results),
        *_iterate_variant_claims(results),
        *iterate_control_claims(results),
        *iterate_latent_claims(results),
        *_iterate_agreement_claims(results),
        *iterate_baseline_claims(results),
        *iterate_soft_label_claims(results),
        *list_objective_claims(results),
        *list_trial_claims(results),
    ]
    groups = list(dict.fromkeys(claim.group for claim in claims))
    claims.sort(key=lambda claim: groups.index(claim.group))
    if results.study.compare_with_paper:
        return claims
    return [replace(claim, published="", source="ours") for claim in claims]


def _format_subject(results: StudyResults, condition: Condition) -> str:
    """Return the setup and the objective, with the form of FiADD's implied term."""
    method = results.format_objective(condition)
    if condition.objective == "fiadd" and results.datasets[condition.dataset].implied_labels:
        config = results.config.get_training_config(results.study, condition.variant, "fiadd")
        method += f" (spread: {config.spread}{'; implicit seeds' * config.seed_on_implied})"
    return f"{results.format_setup(condition)}: {method}"


def _build_claim(
    group: str,
    statement: str,
    published_text: str,
    runs: Runs,
    *baselines: Runs,
    classes: Sequence[str] = (),
    percent: float = 0,
) -> Claim:
    """Claim that `runs` outperform `baselines`, by at least the published gain `percent`.

    `percent` may mean points or a relative difference. The latter is smaller, and is used.
    """
    estimate = compare_runs(runs, *baselines, classes=classes)
    baseline_f1 = get_baseline_f1(runs, baselines[0], classes)
    return Claim(
        group,
        statement,
        published_text,
        estimate,
        effect_size=percent * baseline_f1 / 100,
        note=f"({estimate.value / baseline_f1:+.1%})" if estimate and baseline_f1 else "",
        margin=CLASS_F1_MARGIN if classes else MACRO_F1_MARGIN,
        source="paper" if published_text else "ours",
    )


def _compare_with_ace(
    results: StudyResults, group: str, condition: Condition, label: str = ""
) -> Claim:
    metric = f" in F1 of {label}" if label else ""
    statement = f"{_format_subject(results, condition)} outperforms ACE{metric}"
    runs = results.get_runs(condition), results.get_runs(condition.baseline)
    published_text = "a gain" if condition.variant == "main" else ""
    claim = _build_claim(group, statement, published_text, *runs, classes=[label] if label else [])
    return replace(claim, key=(condition, label))


def _list_hate_conditions(results: StudyResults) -> list[Condition]:
    """Return FiADD's main conditions on hate-speech datasets that have an ACE baseline."""
    return [
        condition
        for condition in results.list_compared_conditions()
        if condition.objective == "fiadd" and results.datasets[condition.dataset].is_hate
    ]


def _iterate_headline_claims(results: StudyResults) -> Iterator[Claim]:
    for condition in results.list_headline_conditions():
        yield _compare_with_ace(results, "Headline", condition)


def _iterate_pooled_claims(results: StudyResults) -> Iterator[Claim]:
    if len(conditions := results.list_headline_conditions()) < 2:
        return
    first, *others = map(results.list_hate_classes, conditions)
    for label in ["", *(name for name in first if all(name in other for other in others))]:
        classes = [label] if label else []
        estimates = (
            compare_runs(results.get_runs(each), results.get_runs(each.baseline), classes=classes)
            for each in conditions
        )
        metric = f"F1 of {label}" if label else "macro-F1"
        yield Claim(
            "Pooled",
            f"Mean of the headline's {len(conditions)} datasets: FiADD outperforms ACE in {metric}",
            "",
            pool_estimates([estimate for estimate in estimates if estimate]),
            margin=CLASS_F1_MARGIN if label else MACRO_F1_MARGIN,
            source="ours",
            key=(POOLED, label),
        )


def _iterate_macro_f1_claims(results: StudyResults) -> Iterator[Claim]:
    headline = results.list_headline_conditions()
    for condition in results.list_compared_conditions():
        dataset, fiadd = results.datasets[condition.dataset], condition._replace(objective="fiadd")
        # Without implied texts, ADD-foc and FiADD are the same runs, and are tested once.
        is_distinct = (
            dataset.implied_labels or condition == fiadd or fiadd not in results.conditions
        )
        if (
            condition.objective in {"add_foc", "fiadd"}
            and is_distinct
            and condition not in headline
        ):
            group = "SemEval" if dataset.official_classes else "Macro-F1"
            yield _compare_with_ace(results, group, condition)


def _iterate_class_f1_claims(results: StudyResults) -> Iterator[Claim]:
    for condition in _list_hate_conditions(results):
        for label in results.list_hate_classes(condition):
            yield _compare_with_ace(results, "Class F1", condition, label)


def _iterate_win_rate_claims(results: StudyResults) -> Iterator[Claim]:
    """Yield a claim for each encoder, since the published rate differs between them."""
    outcomes: dict[tuple[str, str], list[bool]] = {}
    for condition in _list_hate_conditions(results):
        ace, add_foc, fiadd = (
            results.get_runs(condition._replace(objective=objective))
            for objective in ("ace", "add_foc", "fiadd")
        )
        for seed in ace.keys() & add_foc.keys() & fiadd.keys():
            is_win = max(get_f1(add_foc[seed]), get_f1(fiadd[seed])) > get_f1(ace[seed])
            key = condition.encoder, get_encoder_title(condition)
            outcomes.setdefault(key, []).append(is_win)
    for (encoder, title), wins in outcomes.items():
        counts = published.WINS.get(encoder) if results.study.compare_with_paper else None
        yield Claim(
            "Win rate",
            f"{title}: ADD-foc or FiADD outperforms ACE in more runs than the two thirds expected "
            "by chance (win rate minus 2/3)",
            f"{counts[0]} of {counts[1]}" if counts else "",
            estimate_proportion(sum(wins), len(wins), _NULL_WIN_RATE),
            effect_size=counts[0] / counts[1] - _NULL_WIN_RATE if counts else 0,
            note=f"({sum(wins)} of {len(wins)})",
        )


def _iterate_ablation_claims(results: StudyResults) -> Iterator[Claim]:
    minimum, maximum = published.FOCAL_GAIN
    for condition in results.select_conditions(objective="add_foc", variant="scratch"):
        setup, focal = results.format_setup(condition), results.get_runs(condition)
        add = results.get_runs(condition._replace(objective="add"))
        percent = minimum * results.study.compare_with_paper
        statement, gain = f"{setup}: ADD-foc outperforms ADD", f"{minimum} to {maximum}%"
        yield _build_claim("LSTM", statement, gain, focal, add, percent=percent)
        weighted = condition._replace(objective="add", variant="scratch_alpha")
        if weighted in results.conditions:
            statement = f"{setup}: ADD-foc is no worse than alpha-ADD"
            claim = _build_claim("LSTM", statement, "no loss", focal, results.get_runs(weighted))
            yield replace(claim, expected_sign="nonnegative")
    for condition in results.select_conditions(objective="add_foc", variant="clusters_only"):
        percent = published.ACE_GAIN.get(condition.dataset, 0) * results.study.compare_with_paper
        statement = f"{results.format_setup(condition)}: ACE outperforms ADD-foc alone (beta 0)"
        runs = results.get_runs(condition.baseline), results.get_runs(condition)
        yield _build_claim("Cluster loss only", statement, f"{percent}%", *runs, percent=percent)


def _iterate_gamma_claims(results: StudyResults) -> Iterator[Claim]:
    gamma = results.config.get_training_config(results.study, "main", "fiadd").gamma
    for main in results.select_conditions(objective="fiadd", variant="main"):
        sweep = [
            condition
            for condition in results.conditions
            if condition._replace(variant="main") == main and condition.variant.startswith("gamma_")
        ]
        if sweep:
            statement = (
                f"{_format_subject(results, main)} scores higher with gamma {gamma:g} than with "
                "the other values, on average"
            )
            yield _build_claim("Gamma", statement, "uses 2", *map(results.get_runs, [main, *sweep]))


def _iterate_variant_claims(results: StudyResults) -> Iterator[Claim]:
    for condition in results.select_conditions():
        if condition.variant in _LOSS_VARIANTS:
            yield _compare_with_ace(results, "Loss variants", condition)
    for condition in results.select_conditions():
        if condition.variant in _CONTROLS:
            statement = (
                f"{_format_subject(results, condition)} scores higher with the true implied texts "
                f"than with {_CONTROLS[condition.variant]}"
            )
            runs = map(results.get_runs, [condition._replace(variant="main"), condition])
            yield _build_claim("Implied-text controls", statement, "", *runs)


def _iterate_agreement_claims(results: StudyResults) -> Iterator[Claim]:
    if not results.study.compare_with_paper:
        return
    for name, (mean, deviation) in published.AGREEMENT.items():
        if dataset := results.datasets.get(name):
            ratings = results.records.get(f"data-{name}", {}).get("ratings")
            yield Claim(
                "Agreement",
                f"{dataset.title}: the mean rating equals the published one, to within 0.01",
                f"{mean} ± {deviation}",
                Estimate(statistics.mean(ratings) - mean, 0) if ratings else None,
                "zero",
                effect_size=0.01,
                digits=3,
            )
    statement = "A third annotator agrees with the implied texts (those ratings are not public)"
    yield Claim("Agreement", statement, published.THIRD_ANNOTATOR, None)
