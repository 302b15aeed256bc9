"""The estimator with `eval_set`, soft labels, `sample_weight` and a custom objective."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from fiadd import FiADDClassifier
from fiadd.errors import FiaddError
from fiadd.models import fit
from fiadd.models.calibration import apply_calibrator, fit_calibrator
from fiadd.models.ngrams import NgramClassifier, count_ngrams

pytestmark = pytest.mark.usefixtures("float32")

RNG = np.random.default_rng(0)
LABELS = np.arange(440) % 2
VECTORS = RNG.normal(np.eye(2, 4)[LABELS] * 2)
TEXTS = [
    f"{''.join(RNG.choice(list(['abcd', 'cdef'][label]), 4))} {index}"
    for index, label in enumerate(LABELS)
]
LOSS_SOURCE = """
from pathlib import Path
Path(__file__).with_name("imported").touch()

def compute_loss(representations, gamma=1.0, margin=0.0):
    return gamma * (representations - margin).square().mean()
"""


def make_model(*arguments, **parameters):
    return FiADDClassifier(*arguments, **{"objective": "ace", "epochs": 2} | parameters)


@pytest.fixture
def loss_reference(tmp_path):
    (tmp_path / "losses.py").write_text(LOSS_SOURCE)
    return f"{tmp_path}/losses.py:compute_loss"


@pytest.mark.parametrize("seed", [1, 2])
def test_eval_set_selects_and_calibrates_but_is_never_trained_on(training_calls, monkeypatch, seed):
    calibrated = []
    monkeypatch.setattr(
        fit, "fit_calibrator", lambda *args: calibrated.append(args[1]) or fit_calibrator(*args)
    )
    eval_set = VECTORS[200:], LABELS[200:]
    make_model(random_state=seed).fit(VECTORS[:200], LABELS[:200], eval_set=eval_set)
    [(train, validation, *_)] = training_calls
    np.testing.assert_array_equal(train.inputs, np.float32(VECTORS[:200]))
    np.testing.assert_array_equal(validation.inputs, np.float32(VECTORS[200:]))
    np.testing.assert_array_equal(calibrated, [LABELS[200:]])


def test_small_eval_set_does_not_calibrate_and_its_duplicates_are_counted(tiny_encoder, caplog):
    eval_set = [([TEXTS[0].upper(), "new", ""], ["0", "1", "1"])]
    model = make_model(tiny_encoder).fit(TEXTS[:210], LABELS[:210], eval_set=eval_set)
    assert model.model_.metadata.decision is None
    assert model.model_.metadata.data["duplicates"] == {"validation_in_train": 1}
    assert model.model_.metadata.data["rows_unreadable"] == 1
    assert "validation in train: 1" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"eval_set": VECTORS}, "one pair"),
        ({"eval_set": (["a", "b"], [0, 1])}, "same kind"),
        ({"eval_set": (VECTORS[:2, :3], [0, 1])}, "3 features, not 4"),
        ({"eval_set": (VECTORS[:2], [0])}, "eval_set is invalid. X has 2 rows but y has 1"),
        ({"eval_set": (VECTORS[:2], [0, 5])}, "has the labels 5"),
        ({"sample_weight": [1, -1, 1]}, "negative at positions 1"),
        ({"sample_weight": [1, np.nan, 1]}, "sample_weight contains NaN"),
        ({"sample_weight": [1, 0, 1]}, "one class in the rows with a positive sample_weight"),
        ({"y": [[2, 1], [0, 1], [np.nan, 1]]}, "positions 0, 2 are not"),
        ({"y": [[1, 0]] * 3}, "only one class"),
        ({"y": pd.DataFrame([[0.5, 0.5]] * 3, columns=["a", "A"])}, "distinct classes"),
    ],
)
def test_invalid_argument_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_model().fit(VECTORS[:3], **{"y": [0, 1, 0]} | arguments)


def test_soft_labels_without_cross_entropy_are_rejected():
    with pytest.raises(FiaddError, match="does not read soft_labels"):
        make_model(objective="add", beta=0).fit(VECTORS[:2], [[0.3, 0.7], [1, 0]])


def test_one_hot_frame_and_zero_weights_equal_hard_labels_without_those_rows():
    names, is_kept = np.array(["no", "yes"])[LABELS], np.arange(440) % 3 > 0
    implied, groups = np.where(LABELS[:, None], -VECTORS, np.nan), np.arange(440) // 2
    frame = pd.get_dummies(names)[["yes", "no"]]
    actual = make_model(objective="fiadd").fit(VECTORS, frame, implied, groups, 2 * is_kept)
    expected = clone(actual).fit(*(x[is_kept] for x in (VECTORS, names, implied, groups)))
    assert actual.classes_.tolist() == ["no", "yes"]
    np.testing.assert_array_equal(actual.predict_proba(VECTORS), expected.predict_proba(VECTORS))
    assert actual.score(VECTORS, frame) == expected.score(VECTORS, names)


def test_probabilities_approach_the_soft_labels():
    vectors, soft_labels = np.eye(2)[LABELS] + VECTORS[:, 2:] / 50, [[0.9, 0.1], [0.4, 0.6]]
    model = make_model(epochs=8, settings={"input_dropout": 0, "hidden_dropout": 0})
    model.fit(vectors, np.array(soft_labels)[LABELS])
    np.testing.assert_allclose(model.predict_proba(np.eye(2)), soft_labels, atol=0.03)


@pytest.mark.parametrize("recipe", ["frozen", "tuned"])
def test_every_member_follows_the_labels_with_more_weight(tiny_encoder, recipe):
    """Each text occurs with both labels, and only the weights or soft labels tell them apart."""
    texts = [f"{['aaaa', 'zzzz'][label]} {index}" for index, label in enumerate(LABELS[:100])]
    model = make_model(tiny_encoder, recipe=recipe, learning_rate=0.003, epochs=1)
    labels = np.concatenate([LABELS[:100], 1 - LABELS[:100]])
    model.fit(texts * 2, labels, sample_weight=np.repeat([1, 20], 100))
    logits = model.model_.compute_logits(texts)
    assert ((logits.argmax(2) != LABELS[:100]).mean(1) > 0.9).tolist() == [True, True]
    assert model.score(texts, 1 - LABELS[:100]) > 0.9


def test_ngrams_and_calibrator_treat_weighted_soft_labels_as_votes():
    """The weights have mean 1, so that the regularization is equal."""
    soft_labels = np.array([[0.5, 0.5], [0.25, 0.75]])[LABELS[:40]]
    weights, counts = np.tile([0.5, 0.5, 1.5, 1.5], 10), count_ngrams(TEXTS[:40])
    actual = NgramClassifier.fit(counts, LABELS[:40], 2, soft_labels, weights)
    targets, features = soft_labels * weights[:, None], actual._compute_tfidf(counts)
    targets *= 20 / targets.sum(0)  # balanced classes
    logits = actual.compute_logits(counts)
    errors = targets.sum(1) / (1 + np.exp(logits[:, 0] - logits[:, 1])) - targets[:, 1]
    np.testing.assert_allclose(features.T @ errors + actual.weights[:, 1] / 3, 0, atol=0.01)

    constant_logits = np.zeros((1, 4000, 2))
    soft_labels, weights = np.tile([[1, 0], [0.2, 0.8]], (2000, 1)), np.tile([1, 3], 2000)
    calibrator = fit_calibrator(constant_logits, soft_labels.argmax(1), soft_labels, weights)
    probabilities = apply_calibrator(calibrator, constant_logits).probabilities
    np.testing.assert_allclose(probabilities[0], [0.4, 0.6], atol=0.001)


def test_function_and_its_settings_survive_clone_and_saving(tmp_path):
    calls = set()

    def compute_loss(logits, gamma, margin):
        calls.add((gamma, margin))
        return logits.square().mean()

    model = clone(make_model(objective=compute_loss, gamma=3, settings={"margin": 0.5}))
    assert model.get_params()["objective"] is compute_loss
    model.fit(VECTORS[:20], LABELS[:20]).save(tmp_path / "model")
    assert calls == {(3, 0.5)}
    loaded = FiADDClassifier.load(tmp_path / "model")
    assert loaded.objective == f"{__name__}:compute_loss"
    assert loaded.settings["objective_settings"] == {"gamma": 3, "margin": 0.5}
    np.testing.assert_array_equal(loaded.predict_proba(VECTORS), model.predict_proba(VECTORS))


def test_loading_does_not_import_the_file_and_the_model_has_no_path(
    loss_reference, tmp_path, monkeypatch
):
    make_model(objective=loss_reference).fit(VECTORS[:20], LABELS[:20]).save(tmp_path / "model")
    for name in ("model.json", "README.md"):
        content = (tmp_path / "model" / name).read_text()
        assert '"losses.py:compute_loss"' in content
        assert str(tmp_path) not in content
    monkeypatch.chdir(tmp_path)
    Path("imported").unlink()
    Path("losses.py").write_text(LOSS_SOURCE + "# another version")
    FiADDClassifier.load("model").predict(VECTORS)
    assert not Path("imported").exists()


def test_fine_tuning_checkpoint_depends_on_the_file_and_the_targets(
    tiny_encoder, loss_reference, tmp_path, training_calls
):
    def get_checkpoint(objective=loss_reference, y=LABELS[:8], **arguments):
        model = make_model(tiny_encoder, recipe="tuned", objective=objective, epochs=1)
        model.fit(TEXTS[:8], y, implied=["abc", None] * 4, **arguments)
        return training_calls[-1].run.checkpoint

    paths = [get_checkpoint(), get_checkpoint(sample_weight=range(1, 9))]
    paths.append(get_checkpoint(y=0.8 * np.eye(2)[LABELS[:8]] + 0.1))
    assert get_checkpoint() == paths[0]
    (tmp_path / "losses.py").write_text(LOSS_SOURCE.replace("square", "abs"))
    assert len({*paths, get_checkpoint()}) == 4
    assert get_checkpoint(lambda logits: logits.mean()) is None
