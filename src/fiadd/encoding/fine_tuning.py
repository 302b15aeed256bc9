"""Fine-tuning the top layers of an encoder, and encoding with the tuned weights."""

__lazy_modules__ = ["fiadd.encoding.network"]

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fiadd.encoding import packed
from fiadd.encoding.attention import disable_cudnn_attention, group_by_length
from fiadd.encoding.encoder import Encoder
from fiadd.encoding.hidden_state_cache import HiddenStateCache
from fiadd.encoding.layers import PackedLayer, combine_windows, compute_pooled_output
from fiadd.encoding.low_rank import expand_low_rank_updates
from fiadd.encoding.network import Network
from fiadd.errors import FiaddError
from fiadd.paths import get_hidden_state_directory

_BATCH_SIZE = 64  # Windows in one forward pass of the tuned layers.


def get_tuned_layer_range(encoder: Encoder, depth: int | None, tuned: int | str) -> range:
    """Return the indices of the top `tuned` layers among the first `depth`.

    Both values are clamped to the encoder's layer count. A string for `tuned` selects all layers.
    """
    if not packed.is_supported(encoder.config):
        raise FiaddError(
            f"The layers of {encoder.name} cannot be tuned or removed: tuned and depth require one "
            f"of the architectures {', '.join(packed.ARCHITECTURES)}. "
            "Use this encoder frozen, with all of its layers."
        )
    layer_count = encoder.config["num_hidden_layers"]
    stop = min(depth or layer_count, layer_count)
    return range(max(0, stop - tuned) if isinstance(tuned, int) else 0, stop)


def _enable_hidden_state_cache(network: "Network", encoder: Encoder, frozen_count: int) -> None:
    """Cache the output of the first `frozen_count` layers, if `FIADD_HIDDEN_STATES` is set."""
    if frozen_count and (directory := get_hidden_state_directory()):
        assert isinstance(network.forward, packed.PackedModel)
        directory /= f"{encoder.identity[:32]}-{encoder.precision}"
        network.forward.cache = HiddenStateCache(directory, frozen_count)


class FrozenBackbone:
    """The layers below the range `tuned`, which run only once for each text.

    `hidden_states` caches their output for each window of each text. `top_layers` holds the layers
    in `tuned`, with their pretrained weights.
    """

    def __init__(self, encoder: Encoder, tuned: range) -> None:
        self.encoder, self.tuned_range, self.top_layers = encoder, tuned, nn.ModuleList()
        self.network = encoder.load_network(self._detach_top_layers)
        _enable_hidden_state_cache(self.network, encoder, tuned.start)
        self.model: Any = self.network.forward
        self.hidden_states: list[list[Tensor]] = []
        self.truncated = 0
        self._text_indices: dict[str, int] = {}
        self._truncated_texts: set[str] = set()

    @property
    def texts(self) -> list[str]:
        return list(self._text_indices)

    def _detach_top_layers(self, model: Any) -> None:
        self.top_layers.extend(model.encoder.layer[self.tuned_range.start : self.tuned_range.stop])
        del model.encoder.layer[self.tuned_range.start :]

    def encode(
        self, texts: Iterable[str], progress: Callable[[int], object] | None = None
    ) -> np.ndarray:
        """Return the input of a TunedHead: a column of each text's index in `hidden_states`."""
        texts = self.encoder.normalize_texts(texts)
        new_texts = [text for text in dict.fromkeys(texts) if text not in self._text_indices]
        if progress:
            progress(len(texts) - len(new_texts))
        if new_texts:
            self._cache_hidden_states(new_texts, progress)
        self.truncated += sum(text in self._truncated_texts for text in texts)
        return np.array([self._text_indices[text] for text in texts], np.float32).reshape(-1, 1)

    def compute_embeddings(self, text_indices: Iterable[float], layers: nn.ModuleList) -> Tensor:
        """Return the pooled output of `layers` (`top_layers` or a copy) for `text_indices`."""
        weight, model = next(layers.parameters()), self.model
        runners = [PackedLayer(layer, model.head_count, model.position_bias) for layer in layers]
        texts = [self.hidden_states[int(index)] for index in text_indices]
        states = list(chain.from_iterable(texts))
        order = torch.tensor([len(sequence) for sequence in states]).argsort(stable=True)
        embeddings = torch.empty(len(states), self.encoder.dimension, device=weight.device)
        for rows in order.split(_BATCH_SIZE) if states else ():
            sequences = [states[row] for row in rows.tolist()]
            tokens, shapes = torch.cat(sequences).to(weight), group_by_length(map(len, sequences))
            with disable_cudnn_attention():
                embeddings[rows] = compute_pooled_output(runners, tokens, shapes, model.pooling)
        if len(states) == len(texts):
            return embeddings
        lengths = [list(map(len, windows)) for windows in texts]
        groups = embeddings.split(list(map(len, texts)))
        return torch.stack(list(map(combine_windows, groups, lengths)))

    def _cache_hidden_states(
        self, texts: list[str], progress: Callable[[int], object] | None
    ) -> None:
        chunks = self.encoder.split_chunks(texts) if self.encoder.split_long_texts else [texts]
        forward = partial(self.model.compute_hidden_states, layer_count=self.tuned_range.start)
        for outputs in self.network.run_batches(forward, chunks, per_token=True):
            for text, (windows, tokenized) in outputs.items():
                self._text_indices[text] = len(self.hidden_states)
                self.hidden_states.append(windows)
                if tokenized.truncated:
                    self._truncated_texts.add(text)
            if progress:
                progress(len(outputs))


class TunedEncoder(Encoder):
    """The first `depth` layers of `base`, with `weights` overriding the pretrained weights.

    `weights` may contain low-rank updates. This encoder never uses the embedding cache, whose key
    does not include `depth` or `weights`.
    """

    def __init__(self, base: Encoder, depth: int, weights: dict[str, Tensor]) -> None:
        super().__init__(**base.settings)
        self.cache = False
        self.base, self.depth, self.weights = base, depth, weights

    def load_network(self, modify_model: Callable[[Any], None] | None = None) -> Network:
        network = super().load_network(self.apply_tuned_weights)
        matches = (re.match(r"encoder\.layer\.(\d+)\.", name) for name in self.weights)
        frozen_count = min((int(match[1]) if match else 0 for match in matches), default=0)
        _enable_hidden_state_cache(network, self, frozen_count)
        return network

    def apply_tuned_weights(self, model: Any) -> None:
        """Convert `model`, which has the pretrained weights, into this encoder in place."""
        del model.encoder.layer[self.depth :]
        weights = expand_low_rank_updates(self.weights, model.state_dict())
        if unexpected := model.load_state_dict(weights, strict=False).unexpected_keys:
            raise FiaddError(f"The tuned weight {unexpected[0]} is not a parameter of {self.name}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.base, self.depth, self.weights)
