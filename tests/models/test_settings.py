"""A setting is applied or rejected, and `model.json` states the values that were used."""

import numpy as np
import pytest

from fiadd import FiADDClassifier
from fiadd.errors import FiaddError
from fiadd.models.presets import PresetRequest, get_preset_config, select_preset

TEXTS, LABELS = [f"post {n}" for n in range(40)], np.arange(40) % 2


@pytest.mark.parametrize("recipe", ["auto", "tuned"])
def test_untuned_encoder_gets_the_frozen_schedule(tiny_encoder, recipe):
    request = PresetRequest(
        recipe, {"tuned": "0", "objective": "ace", "encoder": str(tiny_encoder)}
    )
    _, config = select_preset(request, TEXTS * 20, 800, 2)
    assert config.training == get_preset_config("frozen", {"objective": "ace"}).training


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, (10, None)), ({"batch_size": 32, "patience": 2}, (32, 2))],
)
def test_metadata_states_the_batch_size_and_patience_used(training_calls, settings, expected):
    model = FiADDClassifier(epochs=1, settings=settings).fit(np.eye(40), LABELS)
    recipe, (_, validation, training, _) = model.model_.metadata.recipe, training_calls[-1]
    assert (recipe["batch_size"], recipe["patience"]) == expected
    assert (training.batch_size, training.patience) == expected
    assert (validation is None) == (expected[1] is None)
    assert recipe["objective"] == "add_foc"
    assert not {"spread", "temperature", "encoder_rate"} & recipe.keys()


def test_metadata_states_the_resolved_layers_and_pooling(tiny_encoder):
    metadata = FiADDClassifier(tiny_encoder, recipe="tuned").fit(TEXTS, LABELS).model_.metadata
    assert (metadata.recipe["tuned"], metadata.encoder.pooling) == (2, "mean")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"objective": "ace", "gamma": 3}, "gamma=3 has no effect with objective='ace'"),
        ({"recipe": "auto", "settings": {"temperature": 1}}, "temperature=1 has no effect"),
        ({"settings": {"encoder_rate": 1}}, "no effect with tuned=0"),
        ({"settings": {"spread": "posts"}}, "no effect without implied texts"),
        ({"settings": {"calibrate": True}}, "no effect with fewer than 200 rows"),
        ({"settings": {"ngrams": True}}, "no effect with fewer than 200 rows"),
        ({"settings": {"depth": 3}}, "depth=3 exceeds the 2 available layers"),
        ({"settings": {"depth": 1, "tuned": 2}}, "tuned=2 exceeds the 1 available layers"),
        ({"settings": {"patience": 2}}, "patience=2 requires a validation split"),
    ],
)
def test_setting_without_effect_is_rejected(tiny_encoder, parameters, message):
    with pytest.raises(FiaddError, match=message):
        FiADDClassifier(tiny_encoder, **parameters).fit(TEXTS[:2], LABELS[:2])


@pytest.mark.parametrize(
    "parameters", [{"encoder": "bert"}, {"max_length": 9}, {"settings": {"ngrams": True}}]
)
def test_text_setting_is_rejected_with_vectors(parameters):
    with pytest.raises(FiaddError, match="no effect on precomputed vectors"):
        FiADDClassifier(**parameters).fit(np.eye(200), np.arange(200) % 2)


def test_invalid_value_of_a_union_gets_one_sentence():
    with pytest.raises(FiaddError) as error:
        PresetRequest("tuned", {"tuned": "abc"})
    assert str(error.value) == "In tuned: Input should be a valid integer or 'all', not 'abc'."
