"""The tables and claims about the latent space: distances, silhouettes and the error analysis."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from fiadd.evaluation.hypotheses import Claim
from fiadd.evaluation.intervals import Estimate, estimate_crossed_mean, estimate_over_seeds
from fiadd.evaluation.metrics import unpack_fractions
from fiadd.reporting.fiadd_study import published
from fiadd.reporting.fiadd_study.estimates import format_estimate
from fiadd.reporting.fiadd_study.results import LATENT_ANALYSES, Runs, StudyResults
from fiadd.reporting.tables import NOT_RUN, Table

SPACE_TITLES = {"raw": "Raw", "ace": "ACE", "fiadd": "FiADD"}
_PROJECTION_TITLES = {"own": "original space", "tsne": "t-SNE projection"}
_DISTANCE_METRICS = ("ACLD", "ALD")
_DISTANCE_HEADER = ["Relative distance, ACE", "Relative distance, FiADD"]


def build_distance_table(results: StudyResults) -> Table | None:
    rows = []
    for name, metric in product(results.latent_records, _DISTANCE_METRICS):
        cells = [NOT_RUN] * 3
        if record := results.records.get(f"distances-{name}"):
            cells = [f"{value:.2f}" for value in record[metric]["distances"].values()]
        rows.append([results.datasets[name].title, metric, *cells])
    header = ["Dataset", "Metric", "None to explicit", "None to implicit", "Explicit to implicit"]
    note = (
        "L1 distance in the raw embeddings of all posts: between the class centroids (ACLD), and "
        "as the mean over all pairs (ALD). Sampling noise inflates the ACLD of a small class."
    )
    return Table(header, rows, note) if rows else None


def build_silhouette_table(results: StudyResults) -> Table | None:
    rows = []
    for name, runs in results.latent_records.items():
        for analysis, projection in product(LATENT_ANALYSES, _PROJECTION_TITLES):
            row = [results.datasets[name].title, LATENT_ANALYSES[analysis]]
            row.append(_PROJECTION_TITLES[projection])
            for space in SPACE_TITLES:
                values = _get_silhouettes(runs, analysis, space, projection)
                estimate = estimate_over_seeds(values) if len(values) else None
                row.append(format_estimate(estimate, digits=3))
            rows.append(row)
    note = (
        "Three-way heads, training posts; the mean over seeds ± the half-width of its 95% "
        "interval. Subclusters are fitted by k-means in each space. A t-SNE projection has a "
        "random sample of at most 300 posts."
    )
    header = ["Dataset", "Groups", "Measured in", *SPACE_TITLES.values()]
    return Table(header, rows, note) if rows else None


def build_error_table(results: StudyResults) -> Table | None:
    rows = []
    for name, runs in results.latent_records.items():
        if not runs:
            continue
        outcomes = [run["outcomes"] for run in runs.values()]
        counts = np.mean([(len(each), each.count("f"), each.count("b")) for each in outcomes], 0)
        distances = np.mean([unpack_fractions(r["shares"], 2).mean(0) for r in runs.values()], 0)
        cells = [*(f"{count:.1f}" for count in counts), *(f"{value:.3f}" for value in distances)]
        rows.append([results.datasets[name].title, str(len(runs)), *cells])
    note = (
        "Means over seeds. "
        "Implicit test posts that FiADD classifies correctly and ACE does not (fixed), and the "
        "reverse (broken). The relative distance is explicit / (explicit + non-hate), of a post's "
        "mean L1 distances to those classes' k-means centroids: lower is nearer to explicit."
    )
    header = ["Dataset", "Seeds", "Posts", "Fixed", "Broken", *_DISTANCE_HEADER]
    return Table(header, rows, note) if rows else None


def build_example_table(results: StudyResults) -> Table | None:
    if not any(results.latent_records.values()):
        return None
    rows = [
        [results.datasets[name].title, *cells, f"{ace_distance:.3f}", f"{fiadd_distance:.3f}"]
        for name, runs in results.latent_records.items()
        if runs
        for *cells, ace_distance, fiadd_distance in next(iter(runs.values()))["examples"]
    ]
    header = ["Dataset", "Post id", "Outcome", "ACE prediction", "FiADD prediction"]
    note = "For the first seed, the fixed and the broken posts that moved furthest toward explicit."
    return Table([*header, *_DISTANCE_HEADER], rows, note)


def iterate_latent_claims(results: StudyResults) -> Iterator[Claim]:
    for name, metric in product(results.latent_records, _DISTANCE_METRICS):
        record, title = results.records.get(f"distances-{name}"), results.datasets[name].title
        statement = f"{title}: non-hate is nearer to implicit than to explicit hate, by {metric}"
        estimate = Estimate(*record[metric]["gap"]) if record else None
        yield Claim("Distances", statement, "nearer", estimate)
    spread = results.config.get_training_config(results.study, "main", "fiadd").spread
    method = f"FiADD (spread: {spread})"
    for name, runs in results.latent_records.items():
        statement = f"{results.datasets[name].title}: {method} moves implicit posts toward explicit"
        shifts = [np.diff(unpack_fractions(run["shares"], 2)).mean() for run in runs.values()]
        yield Claim(
            "Error analysis",
            statement,
            "a lower relative distance",
            estimate_crossed_mean(shifts, [run["shifts"] for run in runs.values()])
            if runs
            else None,
            "negative",
            digits=3,
            note=f"(lower in {sum(shift < 0 for shift in shifts)} of {len(shifts)} seeds)",
        )
    for analysis, (name, runs), projection in product(
        LATENT_ANALYSES, results.latent_records.items(), _PROJECTION_TITLES
    ):
        ace, fiadd = (_get_silhouettes(runs, analysis, key, projection) for key in ["ace", "fiadd"])
        separates = analysis == "subclusters"
        effect = (
            "separates the implicit subclusters"
            if separates
            else "mixes implicit posts with implied texts"
        )
        # The space of the published silhouettes is unknown, so both are tested against them.
        values = published.SILHOUETTES[analysis].get(name)
        difference = values[2] - values[1] if values and results.study.compare_with_paper else 0
        yield Claim(
            "Subclusters" if separates else "Implied texts",
            f"{results.datasets[name].title}: {method} {effect} more than ACE "
            f"(silhouette, {_PROJECTION_TITLES[projection]})",
            f"{difference:+.2f}" if difference else "",
            estimate_over_seeds(fiadd - ace) if len(ace) else None,
            "positive" if separates else "negative",
            effect_size=abs(difference),
            digits=3,
        )


def _get_silhouettes(runs: Runs, analysis: str, space: str, projection: str) -> np.ndarray:
    return np.array([run[analysis][space][projection] for run in runs.values() if run[analysis]])
