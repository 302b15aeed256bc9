"""Cosine similarity to group means and effects: nearest words and contexts, and the ratio."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fiadd.diagnosis.contexts import Contexts
from fiadd.diagnosis.estimators import compute_squared_norms
from fiadd.diagnosis.groups import Groups
from fiadd.diagnosis.permutation import compute_p_value
from fiadd.diagnosis.regression import RegressionResult
from fiadd.diagnosis.vectors import WordVectors
from fiadd.errors import FiaddError

MIN_WORD_TEXTS = 3


def compute_cosines(means: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return the cosine of each mean (along the last axis) with each vector; 0 for zero vectors."""
    norms = np.sqrt(compute_squared_norms(means))[..., None]
    norms = norms * np.sqrt(compute_squared_norms(vectors))
    return np.tensordot(means, vectors.T, axes=1) / np.where(norms > 0, norms, 1)


def compute_cosine_ratios(means: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return the first group's cosines divided by the second's; NaN unless both are positive."""
    cosines = compute_cosines(means, vectors)
    cosines[cosines <= 0] = np.nan
    return cosines[..., 0, :] / cosines[..., 1, :]


def summarize_bootstrap(draws: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Return the standard error and the percentile interval of bootstrap `draws`."""
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return {"std_error": draws.std(axis=0, ddof=1), "lower": lower, "upper": upper}


def nearest_words(
    groups: Groups,
    vectors: WordVectors,
    *,
    candidates: Sequence[str] | None = None,
    top: int = 10,
    bootstraps: int = 999,
    level: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """Return the `top` nearest words of each group's mean, with bootstrap intervals.

    Pass `candidates` to compare the groups on specific words.
    """
    means = groups.compute_means()
    bootstrap_means = groups.sample_bootstrap_means(bootstraps, np.random.default_rng(seed))
    tables = []
    for group, rows in enumerate(_find_nearest_rows(means, vectors, candidates, top)):
        word_matrix = vectors.matrix[rows]
        columns = {
            "group": groups.names[group],
            "rank": np.arange(1, len(rows) + 1),
            "word": [vectors.words[row] for row in rows],
            "cosine": compute_cosines(means[group], word_matrix),
            **summarize_bootstrap(compute_cosines(bootstrap_means[:, group], word_matrix), level),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def nearest_contexts(groups: Groups, *, top: int = 5, own: bool = True) -> pd.DataFrame:
    """Return the `top` distinct contexts nearest to each group's mean.

    With `own=True` only the group's own contexts are candidates; otherwise all contexts are.
    """
    results = []
    for group, cosines in enumerate(compute_cosines(groups.compute_means(), groups.vectors)):
        index_by_text: dict[str, int] = {}
        for index in np.argsort(-cosines, kind="stable"):
            if len(index_by_text) == top:
                break
            if not own or groups.labels[index] == group:
                index_by_text.setdefault(groups.contexts.get_text(groups.members[index]), index)
        for rank, (text, index) in enumerate(index_by_text.items(), start=1):
            row = groups.contexts.rows[groups.members[index]]
            results.append((groups.names[group], rank, row, text, cosines[index]))
    return pd.DataFrame(results, columns=["group", "rank", "row", "context", "cosine"])


def explain_effects(
    result: RegressionResult, contexts: Contexts, vectors: WordVectors, *, top: int = 8
) -> pd.DataFrame:
    """Return the `top` words nearest to each coefficient vector of `regress` and to its negation.

    The columns are coefficient, direction, word and cosine. A word with the direction `positive`
    resembles the contexts at higher values of the covariate. Candidates occur in the contexts of
    at least `MIN_WORD_TEXTS` texts. The words describe an effect and are no test of it.
    """
    text_ids = np.repeat(contexts.corpus.duplicate_ids[contexts.rows], contexts.windows.shape[1])
    occurrences = pd.DataFrame({"word": contexts.windows.ravel(), "text": text_ids})
    text_counts = occurrences.drop_duplicates()["word"].value_counts().drop(-1, errors="ignore")
    word_ids = text_counts.index[text_counts >= min(MIN_WORD_TEXTS, text_counts.max())]
    rows = vectors.rows(contexts.corpus.words[word_id] for word_id in word_ids)
    rows, results = np.sort(rows[rows >= 0]), []
    for name in result.table.dropna(subset="estimate")["coefficient"]:
        cosines = compute_cosines(result.vectors.loc[name].to_numpy(), vectors.matrix[rows])
        for direction, scores in (("positive", cosines), ("negative", -cosines)):
            results += [
                (name, direction, vectors.words[rows[index]], cosines[index])
                for index in np.argsort(-scores, kind="stable")[:top]
                if scores[index] > 0
            ]
    return pd.DataFrame(results, columns=["coefficient", "direction", "word", "cosine"])


def cosine_ratio(
    groups: Groups,
    vectors: WordVectors,
    numerator: str,
    *,
    candidates: Sequence[str] | None = None,
    top: int = 10,
    bootstraps: int = 999,
    permutations: int = 999,
    level: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """Return each word's cosine with the group `numerator` divided by that with the other group.

    The words are the `top` nearest of each group. They are selected on the same contexts and are
    not corrected for multiple testing, so the p-values are descriptive. Use `regress` to test
    whether the groups differ.
    """
    if len(groups.names) != 2 or numerator not in groups.names:
        raise FiaddError(
            f"cosine_ratio requires exactly two groups, one of them {numerator!r}; "
            f"got {', '.join(groups.names)}."
        )
    group_order = [0, 1] if groups.names[0] == numerator else [1, 0]
    means = groups.compute_means()[group_order]
    numerator_rows, denominator_rows = _find_nearest_rows(means, vectors, candidates, top)
    rows = np.union1d(numerator_rows, denominator_rows)
    word_matrix, rng = vectors.matrix[rows], np.random.default_rng(seed)
    bootstrap_means = groups.sample_bootstrap_means(bootstraps, rng)[:, group_order]
    permuted_means = groups.sample_permuted_means(permutations, rng)[:, group_order]
    ratios = compute_cosine_ratios(means, word_matrix)
    null = compute_cosine_ratios(permuted_means, word_matrix)
    p_values = compute_p_value(abs(ratios - 1), abs(null - 1))
    columns = {
        "word": [vectors.words[row] for row in rows],
        "nearest_to": np.select(
            [~np.isin(rows, denominator_rows), ~np.isin(rows, numerator_rows)],
            [groups.names[group] for group in group_order],
            "shared",
        ),
        "ratio": ratios,
        **summarize_bootstrap(compute_cosine_ratios(bootstrap_means, word_matrix), level),
        "p_value": np.where(np.isnan(ratios), np.nan, p_values),
    }
    return pd.DataFrame(columns).sort_values("ratio", ascending=False, ignore_index=True)


def _find_nearest_rows(
    means: np.ndarray, vectors: WordVectors, candidates: Sequence[str] | None, top: int
) -> np.ndarray:
    rows = np.arange(len(vectors.words))
    if candidates is not None:
        rows = np.intersect1d(rows, vectors.rows(candidates))
    if not len(rows):
        raise FiaddError("None of the candidate words has a vector.")
    cosines = compute_cosines(means, vectors.matrix)[:, rows]
    return rows[np.argsort(-cosines, axis=1, kind="stable")[:, :top]]
