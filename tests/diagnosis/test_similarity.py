import numpy as np
import pytest

from fiadd import diagnosis
from fiadd.diagnosis import Corpus, WordVectors, embed_contexts, explain_effects, regress
from fiadd.diagnosis.similarity import compute_cosine_ratios
from fiadd.errors import FiaddError


def test_nearest_contexts_are_distinct_and_from_own_group(ratings, embed_table):
    groups = diagnosis.group_contexts(embed_table(ratings), ratings, "side")
    result = diagnosis.nearest_contexts(groups, top=30)
    assert ratings["side"][result["row"]].tolist() == ["a"] * 30 + ["b"] * 30
    assert result["context"].is_unique


def test_clustered_std_error_is_invariant_to_duplicate_texts(documents, embed_table, vectors):
    def compute_mean_std_error(table, cluster):
        groups = diagnosis.group_contexts(embed_table(table), table, cluster=cluster)
        return diagnosis.nearest_words(groups, vectors, bootstraps=200)["std_error"].mean()

    repeated = documents.loc[documents.index.repeat(9)]
    assert compute_mean_std_error(repeated, True) == pytest.approx(
        compute_mean_std_error(documents, True)
    )
    assert compute_mean_std_error(repeated, False) < compute_mean_std_error(documents, True) / 3


def test_cosine_ratio_detects_group_specific_words(documents, embed_table, vectors):
    shifted = diagnosis.WordVectors(vectors.words, vectors.matrix + 0.5)
    contexts = diagnosis.embed_contexts(embed_table(documents).corpus, "focus", shifted, None)
    groups = diagnosis.group_contexts(contexts, documents, "side")
    top = diagnosis.cosine_ratio(groups, shifted, "b", bootstraps=99, permutations=99).iloc[0]
    assert top["nearest_to"] == "b"
    assert 1 < top["lower"] < top["ratio"] < top["upper"]
    assert top["p_value"] == 0.01


def test_cosine_ratio_is_nan_for_nonpositive_cosines():
    means = np.array([[1.0, 1], [1, -1]])
    np.testing.assert_allclose(
        compute_cosine_ratios(means, np.array([[2.0, 1], [0, 1], [-1, 0]])), [3, np.nan, np.nan]
    )


def test_invalid_groups_and_candidates_raise(documents, embed_table, vectors):
    groups = diagnosis.group_contexts(embed_table(documents), documents, "side")
    with pytest.raises(FiaddError, match="one of them 'c'; got a, b"):
        diagnosis.cosine_ratio(groups, vectors, "c")
    with pytest.raises(FiaddError, match="None of the candidate words"):
        diagnosis.nearest_words(groups, vectors, candidates=["unknown"])


def test_explain_effects_lists_the_words_that_a_covariate_favors(documents, vectors):
    one_hot = WordVectors(vectors.words, np.eye(len(vectors.words)))
    contexts = embed_contexts(Corpus.from_texts(documents["text"]), "focus", one_hot, None)
    result = regress(contexts, documents, "side", permutations=19)
    words = explain_effects(result, contexts, one_hot, top=5)
    assert words["direction"].tolist() == ["positive"] * 5 + ["negative"] * 5
    assert words["word"].isin(vectors.words[:10]).tolist() == [True] * 5 + [False] * 5
    assert (words["cosine"] > 0).tolist() == [True] * 5 + [False] * 5
