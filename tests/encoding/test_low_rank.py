import pytest
import torch

from fiadd.encoding.low_rank import compress_weights, expand_low_rank_updates


@pytest.mark.parametrize(("rank", "is_exact"), [(2, False), (3, True), (50, True)])
def test_update_is_recovered_from_its_rank_on(rank, is_exact):
    generator = torch.Generator().manual_seed(0)
    weight, left, right, bias = (
        torch.randn(shape, generator=generator) for shape in [(20, 30), (20, 3), (3, 30), (20,)]
    )
    tuned = {"weight": weight + left @ right / 100, "bias": bias}
    max_bytes = bias.nbytes + rank * (20 + 30) * 2
    compressed = compress_weights(tuned, {"weight": weight}, max_bytes)
    assert sum(tensor.nbytes for tensor in compressed.values()) <= max_bytes
    expanded = expand_low_rank_updates(compressed, {"weight": weight, "bias": bias + 1})
    assert expanded.keys() == tuned.keys()
    assert torch.equal(expanded["bias"], bias)
    assert torch.allclose(expanded["weight"], tuned["weight"], atol=1e-4) == is_exact
