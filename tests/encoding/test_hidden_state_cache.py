import numpy as np
import pytest
import torch

from fiadd import Encoder
from fiadd.encoding.fine_tuning import FrozenBackbone, TunedEncoder
from fiadd.encoding.hidden_state_cache import HiddenStateCache
from fiadd.errors import FiaddError

TEXTS = ["a b c", "d e", "f g h i", "k l"]


def compute_states(token_ids):
    return torch.tensor([[token, len(ids)] for ids in token_ids for token in ids]).float()


def test_only_missing_sequences_are_computed(tmp_path):
    rng, computed = np.random.default_rng(0), []
    sequences = [rng.integers(3, size=rng.integers(1, 4)).tolist() for _ in range(200)]
    caches = HiddenStateCache(tmp_path, 2), HiddenStateCache(tmp_path, 2)  # as in two processes
    for index in range(40):
        batch = sequences[5 * index : 5 * index + 5]
        states = caches[index % 2].read_or_compute(
            batch, lambda ids: computed.extend(ids) or compute_states(ids)
        )
        assert torch.equal(states, compute_states(batch))
    assert sorted(map(tuple, computed)) == sorted(set(map(tuple, sequences)))


def test_truncated_file_is_reported(tmp_path):
    HiddenStateCache(tmp_path, 1).read_or_compute([[1, 2]], compute_states)
    [path] = tmp_path.rglob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(FiaddError, match=r"hidden state cache .*layer_1.* Delete it"):
        HiddenStateCache(tmp_path, 1).read_or_compute([[1, 2]], compute_states)


@pytest.mark.usefixtures("float32")
def test_training_and_prediction_share_the_cache(make_encoder, monkeypatch, tmp_path):
    encoder = Encoder(make_encoder(num_hidden_layers=3))

    def encode_with_tuned_layer(index):
        weights = {f"encoder.layer.{index}.output.dense.bias": torch.randn(encoder.dimension)}
        monkeypatch.delenv("FIADD_HIDDEN_STATES", raising=False)
        expected = TunedEncoder(encoder, 3, weights).encode(TEXTS)
        monkeypatch.setenv("FIADD_HIDDEN_STATES", str(tmp_path / "states"))
        actual = TunedEncoder(encoder, 3, weights).encode(TEXTS)
        np.testing.assert_allclose(actual, expected, atol=1e-5)
        return sorted(path.parent.name for path in tmp_path.glob("states/*/*/*.safetensors"))

    monkeypatch.setenv("FIADD_HIDDEN_STATES", str(tmp_path / "states"))
    FrozenBackbone(encoder, range(2, 3)).encode(TEXTS)
    assert encode_with_tuned_layer(2) == ["layer_2"]
    assert encode_with_tuned_layer(1) == ["layer_1", "layer_2"]
    assert encode_with_tuned_layer(0) == ["layer_1", "layer_2"]
