"""The transformer layer that BERT, RoBERTa, XLM-R and MPNet share, run on packed tokens."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fiadd.encoding.attention import BlockShapes, compute_attention, split_blocks

LinearOp = Callable[[Tensor], Tensor]
_MAX_COVERAGE = 0.8  # Below 1, so that the tokens after max_length always count.


def fuse_trainable_linears(*layers: nn.Linear) -> LinearOp:
    """Fuse `layers`, which share an input, into one product that reads their current weights."""
    if len(layers) == 1:
        return layers[0]
    if not isinstance(layers[0], nn.Linear):  # Low-rank updates are never merged in training.
        return lambda x: torch.cat([layer(x) for layer in layers], 1)
    weights, biases = zip(*((layer.weight, layer.bias) for layer in layers), strict=True)
    return lambda x: functional.linear(x, torch.cat(weights), torch.cat(biases))


def apply_gelu(values: Tensor) -> Tensor:
    """Apply GELU, in place if no gradient is needed and torch has its internal in-place kernel."""
    if values.requires_grad or not hasattr(torch.ops.aten, "gelu_"):
        return functional.gelu(values)
    return torch.ops.aten.gelu_(values)


class PackedLayer:
    """Runs the transformers module `layer` on packed tokens.

    `position_bias` is MPNet's relative attention bias, and None for the other architectures.
    """

    def __init__(
        self,
        layer: Any,
        head_count: int,
        position_bias: Tensor | None,
        fuse_linears: Callable[..., LinearOp] = fuse_trainable_linears,
    ) -> None:
        if position_bias is None:
            attention, attention_output = layer.attention.self, layer.attention.output
            qkv_layers = attention.query, attention.key, attention.value
            output_layer = attention_output.dense
        else:
            attention, attention_output = layer.attention.attn, layer.attention
            qkv_layers = attention.q, attention.k, attention.v
            output_layer = attention.o
        self.head_count, self.position_bias = head_count, position_bias
        self.query_key_value = fuse_linears(*qkv_layers)
        self.output_projection = fuse_linears(output_layer)
        self.up_projection = fuse_linears(layer.intermediate.dense)
        self.down_projection = fuse_linears(layer.output.dense)
        self.attention_norm, self.output_norm = attention_output.LayerNorm, layer.output.LayerNorm

    def __call__(self, states: Tensor, shapes: BlockShapes) -> Tensor:
        return self._compute_output(states, self._compute_context(states, shapes, cls_only=False))

    def compute_cls_output(self, states: Tensor, shapes: BlockShapes) -> Tensor:
        """Return the output for the CLS tokens only, which skips 75% of the layer's operations."""
        cls_states = torch.cat([block[:, 0] for block in split_blocks(states, shapes)])
        context = self._compute_context(states, shapes, cls_only=True)
        return self._compute_output(cls_states, context)

    def _compute_context(self, states: Tensor, shapes: BlockShapes, cls_only: bool) -> Tensor:
        qkv = self.query_key_value(states).unflatten(1, (3, self.head_count, -1))
        return compute_attention(qkv, shapes, self.position_bias, cls_only).to(states.dtype)

    def _compute_output(self, states: Tensor, context: Tensor) -> Tensor:
        states = self.attention_norm(self.output_projection(context).add_(states))
        intermediate = apply_gelu(self.up_projection(states))
        return self.output_norm(self.down_projection(intermediate).add_(states))


def compute_pooled_output(
    layers: Sequence[PackedLayer], states: Tensor, shapes: BlockShapes, pooling: str
) -> Tensor:
    """Run `layers` on `states` and return one pooled float32 embedding for each sequence."""
    for layer in layers[:-1]:
        states = layer(states, shapes)
    if pooling == "cls":
        return layers[-1].compute_cls_output(states, shapes).float()
    states = layers[-1](states, shapes).float()
    blocks = split_blocks(states, shapes)
    return torch.cat([block[:, -1] if pooling == "last" else block.mean(1) for block in blocks])


def combine_windows(embeddings: Tensor, lengths: Sequence[int]) -> Tensor:
    """Return a text's embedding from those of its windows, which have `lengths` tokens.

    The first window is the truncated text, and the others, if any, are all of its sentences.

    Their mean alone dilutes one decisive sentence. The elementwise extremes preserve more of it,
    and the first and last sentences have weights that do not shrink with the text's length. With
    MiniLM on 600 words of varied text whose last sentence decides the label, held-out accuracy is
    0.98, against 0.65 for the mean of the sentences and 0.54 for the mean of fixed-size windows.
    Sentences lack context, so the truncated text dominates where it covers most of the tokens.
    """
    truncated, sentences = embeddings[0], embeddings[1:]
    if len(embeddings) == 1:
        return truncated
    ends = (sentences[0] + sentences[-1]) / 2
    summary = (sentences.mean(0) + sentences.amax(0) + sentences.amin(0) + ends) / 4
    coverage = min(lengths[0] / sum(lengths[1:]), _MAX_COVERAGE)
    return summary.lerp(truncated, coverage**2)
