"""The packed forward pass for BERT, RoBERTa, XLM-R and MPNet.

It bypasses the forward pass of transformers for speed: no padding, one fused query-key-value
product, and weights pre-packed for oneDNN. For BERT-base on two Xeon cores with AMX, this design
was measured at 84 texts/s in bfloat16, against 56 for sentence-transformers in bfloat16, 21.5 in
float32, and 10.2 with every text padded to 90 tokens.
"""

import math
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fiadd.encoding.attention import BlockShapes, group_by_length, split_blocks
from fiadd.encoding.hidden_state_cache import HiddenStateCache
from fiadd.encoding.layers import LinearOp, PackedLayer, compute_pooled_output

ARCHITECTURES = ("bert", "roberta", "xlm-roberta", "mpnet")
_ONEDNN_OPERATORS = ("_reorder_linear_weight", "_linear_pointwise", "_is_mkldnn_bf16_supported")


def is_supported(config: dict[str, Any]) -> bool:
    """Return True if PackedLayer implements the layer that the transformers `config` describes."""
    return (
        config.get("model_type") in ARCHITECTURES
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
        and not config.get("auto_map")
    )


class PackedModel:
    """Maps token ids to pooled embeddings.

    The constructor removes the layers from `model`, so that their weights are in memory only once.
    """

    def __init__(self, model: Any, pooling: str, max_length: int, batch_tokens: int) -> None:
        self.embeddings, self.pooling, self.device = model.embeddings, pooling, model.device
        model_type, self.head_count = model.config.model_type, model.config.num_attention_heads
        # Except in BERT, position ids start after the padding index and skip padding tokens.
        self.padding_index = None if model_type == "bert" else self.embeddings.padding_idx
        self.position_bias = None
        if model_type == "mpnet":
            buckets = _compute_position_buckets(max_length, self.device)
            bias = model.encoder.relative_attention_bias(buckets)
            self.position_bias = bias.permute(2, 0, 1)[None].contiguous()
        self.cache: HiddenStateCache | None = None
        self.layers = []
        fuse_linears = partial(fuse_frozen_linears, batch_tokens)
        while model.encoder.layer:
            self.layers.append(
                PackedLayer(
                    model.encoder.layer.pop(0), self.head_count, self.position_bias, fuse_linears
                )
            )

    def __call__(self, token_ids: list[list[int]]) -> Tensor:
        layer_count = self.cache.layer_count if self.cache else 0
        states = self.compute_hidden_states(token_ids, layer_count).to(self.device)
        shapes = group_by_length(map(len, token_ids))
        return compute_pooled_output(self.layers[layer_count:], states, shapes, self.pooling)

    def compute_hidden_states(self, token_ids: list[list[int]], layer_count: int) -> Tensor:
        """Return the output of the first `layer_count` layers, with the sequences concatenated."""

        def run_layers(sequences: list[list[int]]) -> Tensor:
            states, shapes = self._embed_tokens(sequences)
            for layer in self.layers[:layer_count]:
                states = layer(states, shapes)
            return states

        if self.cache and self.cache.layer_count == layer_count:
            return self.cache.read_or_compute(token_ids, run_layers)
        return run_layers(token_ids)

    def _embed_tokens(self, token_ids: list[list[int]]) -> tuple[Tensor, BlockShapes]:
        ids = torch.from_numpy(np.fromiter(chain(*token_ids), np.int64)).to(self.device)
        shapes, tables = group_by_length(map(len, token_ids)), self.embeddings
        blocks = split_blocks(ids, shapes)
        positions = torch.cat([self._compute_position_ids(block).flatten() for block in blocks])
        states = tables.word_embeddings(ids)
        if self.position_bias is None:  # MPNet has no token type embeddings.
            states += tables.token_type_embeddings.weight[0]
        return tables.LayerNorm(states.add_(tables.position_embeddings(positions))), shapes

    def _compute_position_ids(self, ids: Tensor) -> Tensor:
        if self.padding_index is None:
            return torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        token_mask = ids != self.padding_index
        return token_mask.cumsum(1) * token_mask + self.padding_index


def _compute_position_buckets(length: int, device: torch.device) -> Tensor:
    """Return MPNet's relative position bucket for each query (row) and key (column).

    Each direction has 16 buckets: one for each distance below 8, then logarithmic ones up to 128.
    """
    positions = torch.arange(length, device=device)
    offsets = positions - positions[:, None]
    distances = offsets.abs()
    logarithmic = 8 + (torch.log(distances.clamp(min=8) / 8) / math.log(128 / 8) * 8).long()
    return 16 * (offsets > 0) + torch.where(distances < 8, distances, logarithmic.clamp(max=15))


def fuse_frozen_linears(row_count: int, *layers: torch.nn.Linear) -> LinearOp:
    """Fuse `layers`, which share an input of about `row_count` rows, into one matrix product.

    The weights are pre-packed with torch's private oneDNN operators if those are available.
    Otherwise the product is the public `functional.linear`.
    """
    weights: list[Tensor] = [layer.weight for layer in layers]
    bias = torch.cat([layer.bias for layer in layers])
    if not _can_use_onednn(weights[0]):
        weight = torch.cat(weights)
        return lambda x: functional.linear(x, weight, bias)
    weight = torch.cat(weights) if len(weights) > 1 else weights[0]  # Packing makes its own copy.
    packed_weight = torch.ops.mkldnn._reorder_linear_weight(weight, row_count)
    return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed_weight, bias, "none", [], "")


def _can_use_onednn(weight: Tensor) -> bool:
    return (
        weight.is_cpu
        and torch.backends.mkldnn.is_available()
        and all(hasattr(torch.ops.mkldnn, name) for name in _ONEDNN_OPERATORS)
        and (weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )
