import pickle
import random
import socket
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from fiadd import FiADDClassifier
from fiadd.errors import FiaddError

CLASS_LETTERS = {"low": "abcd", "mid": "klmn", "top": "wxyz"}


def make_posts(count=36):
    """Each class has its own letters, which an encoder with random weights can separate."""
    rng = np.random.default_rng(0)
    labels = [list(CLASS_LETTERS)[n % 3] for n in range(count)]
    return [" ".join(rng.choice(list(CLASS_LETTERS[label]), 8)) for label in labels], labels


def make_blobs(count, class_count=3, dimension=8):
    labels = np.arange(count) % class_count
    return np.random.default_rng(0).normal(size=(count, dimension)) + 6 * np.eye(dimension)[
        labels
    ], labels


EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "Batches and dropout depend on the rows."
}


@parametrize_with_checks([FiADDClassifier()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_probability_columns_follow_classes(tiny_encoder):
    texts, labels = make_posts(60)
    model = FiADDClassifier(tiny_encoder).fit(texts[:45][::-1], labels[:45][::-1])
    probabilities = model.predict_proba(texts[45:])
    assert model.classes_.tolist() == ["low", "mid", "top"]
    assert model.classes_[probabilities.argmax(1)].tolist() == model.predict(texts[45:]).tolist()
    assert model.predict(texts[45:]).tolist() == labels[45:]
    np.testing.assert_allclose(probabilities.sum(1), 1)


@pytest.mark.parametrize("names", [[False, True], [-1, 10], ["b", "a"], [2.0, 1.0]])
@pytest.mark.parametrize("container", [list, np.array, pd.Categorical])
def test_label_type_survives_save_and_load(tmp_path, names, container):
    vectors, class_indices = make_blobs(40, class_count=2)
    labels = [names[index] for index in class_indices]
    FiADDClassifier(objective="ace").fit(vectors, container(labels)).save(tmp_path / "model")
    predicted = FiADDClassifier.load(tmp_path / "model").predict(vectors).tolist()
    assert (predicted, type(predicted[0])) == (labels, type(labels[0]))


@pytest.mark.parametrize(
    ("labels", "implied", "message"),
    [
        (["a", "a", "a"], None, "only one class"),
        (["a", float("nan"), "b"], None, "missing labels, at position 1"),
        (["a", " ", None], None, "missing labels, at positions 1, 2"),
        ([0.1, 0.7, 1], None, "continuous"),
        ([["a", "b"], ["a"], ["b"]], None, "Multi-label"),
        ([[0, 1], [1, 1], [1, 0]], None, "Multi-label"),
        (["1", "NA", "0"], None, "missing labels, at position 1"),
        (["a", "b"], None, "3 rows but y has 2"),
        (["a", "b", "a"], ["only one"], "3 rows but implied has 1"),
        (["a", "b", "a"], np.ones((3, 4)), "must be a text"),
    ],
)
def test_invalid_labels_fail_before_the_encoder_is_loaded(tmp_path, labels, implied, message):
    with pytest.raises(FiaddError, match=message):
        FiADDClassifier(tmp_path).fit(
            ["x", "y", "z"], labels, implied
        )  # a directory with no encoder


def test_fit_is_deterministic_and_independent_of_earlier_fits():
    vectors, labels = make_blobs(30)
    model = FiADDClassifier(epochs=3)
    first = model.fit(vectors, labels).predict_proba(vectors)
    model.fit(*make_blobs(20, class_count=2, dimension=5))
    np.testing.assert_array_equal(model.fit(vectors, labels).predict_proba(vectors), first)
    other = model.set_params(random_state=2).fit(vectors, labels).predict_proba(vectors)
    assert not np.allclose(other, first)


@pytest.mark.parametrize("seed", [1, None])
def test_global_random_state_is_unchanged(tiny_encoder, tmp_path, seed):
    def get_random_states():
        legacy = np.random.get_state()  # noqa: NPY002
        return pickle.dumps((random.getstate(), legacy, torch.get_rng_state().tolist()))

    before = get_random_states()
    FiADDClassifier(tiny_encoder, epochs=2, random_state=seed).fit(*make_posts()).save(tmp_path)
    FiADDClassifier.load(tmp_path).predict(["a"])
    assert get_random_states() == before


def test_filtered_series_is_indexed_by_position(tiny_encoder):
    texts, labels = make_posts()
    frame = pd.DataFrame({"text": texts, "label": labels, "implied": ["q r", None, ""] * 12})
    subset = frame[frame.index % 5 > 0].iloc[::-1]
    model = FiADDClassifier(tiny_encoder, epochs=3)
    expected = model.fit(*(subset[name].tolist() for name in subset)).predict_proba(texts)
    actual = model.fit(subset["text"], subset["label"], subset["implied"]).predict_proba(
        frame[["text"]]
    )
    np.testing.assert_array_equal(actual, expected)
    with pytest.raises(FiaddError, match="positions 1, 4"):
        model.predict(frame["implied"])


def test_implied_texts_of_any_class_affect_fiadd_but_not_ace(tiny_encoder):
    texts, labels = make_posts()
    implied = [text[::-1] + " q" if n % 2 else None for n, text in enumerate(texts)]
    for objective, alpha in [("fiadd", 30), ("ace", None)]:
        model = FiADDClassifier(tiny_encoder, objective=objective, alpha=alpha, epochs=5)
        without_implied = model.fit(texts, labels).predict_proba(texts)
        with_implied = model.fit(texts, labels, implied).predict_proba(texts)
        assert np.array_equal(with_implied, without_implied) == (objective == "ace")


@pytest.mark.parametrize("routing", [False, True])
def test_implied_vectors_stay_aligned_in_grid_search(training_calls, routing):
    vectors, labels = make_blobs(30)
    implied = np.where(vectors[:, :1] > 0.5, -vectors, np.nan)
    pipeline = Pipeline([("head", FiADDClassifier(epochs=2))])
    with sklearn.config_context(enable_metadata_routing=routing):
        fit_parameters = {"implied" if routing else "head__implied": implied}
        GridSearchCV(pipeline, {"head__gamma": np.arange(2)}, cv=2).fit(
            vectors, labels, **fit_parameters
        )
        cross_val_score(pipeline, vectors, labels, cv=3, params=fit_parameters, error_score="raise")
    assert len(training_calls) == 8
    for train, *_ in training_calls:
        np.testing.assert_array_equal(train.has_implied, train.inputs[:, 0] > 0.5)
        np.testing.assert_array_equal(train.implied, -train.inputs[train.has_implied])


def test_implied_texts_stay_aligned_in_cross_validation(tiny_encoder, training_calls):
    texts, labels = make_posts()
    implied = [text if label == "top" else None for text, label in zip(texts, labels, strict=True)]
    model = FiADDClassifier(tiny_encoder)
    assert cross_val_score(model, texts, labels, cv=2, params={"implied": implied}).min() > 0.9
    for train, *_ in training_calls:
        np.testing.assert_allclose(train.implied, train.inputs[train.labels == 2], atol=0.05)


def test_class_may_be_smaller_than_k_or_missing_from_a_fold():
    vectors, labels = make_blobs(40, class_count=2)
    labels[0] = 2
    model = FiADDClassifier(subclusters=5)
    assert cross_val_score(model, vectors, labels, cv=KFold(2), error_score="raise").min() > 0.8
    assert np.isfinite(model.fit(vectors, labels).predict_proba(vectors)).all()


def test_early_stopping_split_has_no_duplicates_of_training_rows(training_calls):
    vectors, labels = make_blobs(1000)
    FiADDClassifier(recipe="paper", epochs=1).fit(np.tile(vectors, (2, 1)), np.tile(labels, 2))
    train, validation, *_ = training_calls[0]
    assert len(validation.labels) == pytest.approx(250, abs=6)
    assert not set(map(bytes, train.inputs)) & set(map(bytes, validation.inputs))


def test_memory_grows_linearly_with_rows():
    def measure_peak_memory(row_count):
        vectors, labels = make_blobs(row_count)
        tracemalloc.start()
        with torch.profiler.profile(profile_memory=True) as profile:
            FiADDClassifier(recipe="paper", epochs=1, settings={"batch_size": None}).fit(
                vectors, labels
            )
        numpy_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return numpy_bytes + max(event.self_cpu_memory_usage for event in profile.events())

    assert measure_peak_memory(8_000) < 4.5 * measure_peak_memory(2_000)


def test_saved_model_loads_offline_from_any_working_directory(tiny_encoder, tmp_path, monkeypatch):
    texts, labels = make_posts()
    monkeypatch.chdir(tiny_encoder.parent)
    model = FiADDClassifier(tiny_encoder.name, beta=0, pooling="cls", settings={"hidden": 16})
    expected = model.fit(texts, labels).predict_proba(texts)
    model.save(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    loaded = FiADDClassifier.load("model")
    np.testing.assert_array_equal(loaded.predict_proba(texts), expected)
    np.testing.assert_array_equal(clone(loaded).fit(texts, labels).predict_proba(texts), expected)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Hate", "hate", "hate.", "hate", "none", "none"], ["hate", "none"]),
        ([True, "true", 1, "0", False, "FALSE"], ["0", "1"]),
        (np.array(["1,000", "1", "1.0", "1", "1,000", "1"]), ["1", "1,000"]),
    ],
)
def test_estimator_follows_the_label_rule(labels, expected):
    model = FiADDClassifier(objective="ace", epochs=1).fit(np.eye(6), labels)
    assert model.classes_.tolist() == expected


def test_empty_input_gives_an_empty_array(tiny_encoder):
    model = FiADDClassifier(tiny_encoder, epochs=1).fit(*make_posts())
    for inputs in ([], pd.Series([], dtype=str), pd.DataFrame({"text": ["a"]})[:0]):
        assert model.predict(inputs).shape == (0,)
        assert model.predict_proba(inputs).shape == (0, 3)
    model = FiADDClassifier(epochs=1).fit(*make_blobs(30))
    assert model.predict([]).shape == model.predict(np.empty((0, 8))).shape == (0,)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_stay_together_in_calibration_and_early_stopping(training_calls, routing):
    vectors, labels = make_blobs(480)
    vectors[:, 7] = groups = np.arange(480) // 8
    model = FiADDClassifier(objective="ace", epochs=1, settings={"patience": 1})
    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            cross_val_score(model, vectors, labels, cv=KFold(2), params={"groups": groups})
        else:
            model.fit(vectors, labels, groups=pd.Series(groups, index=groups[::-1]))
    assert len(training_calls) == (12 if routing else 6)
    for subset in (subset for call in training_calls for subset in call[:2]):
        assert set(np.unique(subset.inputs[:, 7], return_counts=True)[1]) == {8}


def test_groups_must_have_one_value_for_each_row():
    with pytest.raises(FiaddError, match="30 rows but groups has 2"):
        FiADDClassifier().fit(*make_blobs(30), groups=[1, 2])


def test_predict_applies_offsets_to_calibrated_probabilities():
    rng = np.random.default_rng(0)
    labels = (rng.random(600) < 0.15).astype(int)
    vectors = rng.normal(size=(600, 4)) + labels[:, None] * 0.6
    model = FiADDClassifier(objective="ace", epochs=5).fit(vectors, labels)
    probabilities, offsets = model.predict_proba(vectors), model.model_.metadata.decision.offsets
    y_pred = model.predict(vectors)
    np.testing.assert_array_equal(y_pred, (np.log(probabilities) + offsets).argmax(1))
    assert probabilities[y_pred == 1, 1].min() < 0.45
    assert probabilities[:, 1].mean() == pytest.approx(labels.mean(), abs=0.015)


def test_non_finite_logits_are_never_classified():
    model = FiADDClassifier(epochs=1).fit(make_blobs(30)[0] / 100, np.arange(30) % 3)
    with pytest.raises(FiaddError, match="non-finite"):
        model.predict(np.full((1, 8), 3e38))
