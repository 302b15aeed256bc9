"""Loading the architectures of the packed forward pass without importing transformers.

That import takes longer than everything else in a short prediction.
"""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from fiadd.encoding import hub, packed

# Configuration keys that change how transformers reads the weights.
_UNSUPPORTED_KEYS = ("quantization_config", "transformers_weights")
_LEGACY_NAMES = {"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}
_MPNET_PADDING_INDEX = 1  # transformers ignores MPNet's pad_token_id.


class NativeConfig(SimpleNamespace):
    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


class _UninitializedLinear(nn.Linear):
    """Avoids both the random initialization and the meta device, which imports SymPy."""

    def reset_parameters(self) -> None:
        pass


class NativeModel(nn.Module):
    """The parameters of a transformers model, with the same names and order, except the pooler's.

    It has no forward pass: PackedModel runs it.
    """

    def __init__(self, config: NativeConfig) -> None:
        super().__init__()
        self.config, size = config, config.hidden_size
        embeddings: Any = nn.ModuleDict()
        self.embeddings, self.encoder = embeddings, nn.ModuleDict()
        self.embeddings.word_embeddings = _create_embedding(config.vocab_size, size)
        self.embeddings.position_embeddings = _create_embedding(
            config.max_position_embeddings, size
        )
        self.encoder.layer = nn.ModuleList(
            _create_layer(config) for _ in range(config.num_hidden_layers)
        )
        is_mpnet = config.model_type == "mpnet"
        self.embeddings.padding_idx = _MPNET_PADDING_INDEX if is_mpnet else config.pad_token_id
        if is_mpnet:
            self.encoder.relative_attention_bias = _create_embedding(
                config.relative_attention_num_buckets, config.num_attention_heads
            )
        else:
            self.embeddings.token_type_embeddings = _create_embedding(config.type_vocab_size, size)
        self.embeddings.LayerNorm = nn.LayerNorm(size, config.layer_norm_eps)

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def load_native_model(directory: Path, dtype: torch.dtype) -> NativeModel | None:
    """Return the model in `directory`, or None if transformers must load it or report its error.

    The files are memory-mapped copy-on-write, so unused weights that have `dtype` are never read.
    """
    config = hub.read_json(directory / "config.json")
    if not packed.is_supported(config) or any(map(config.get, _UNSUPPORTED_KEYS)):
        return None
    try:
        model = NativeModel(NativeConfig(**config))
        weights = _read_weights(directory, config["model_type"].removeprefix("xlm-"))
        model.load_state_dict({name: weights[name] for name in model.state_dict()}, assign=True)
    except (AttributeError, KeyError, OSError, RuntimeError, SafetensorError, TypeError):
        return None  # A setting or a weight is missing, or has an unexpected type or shape.
    return model.to(dtype)


def _read_weights(directory: Path, prefix: str) -> dict[str, Tensor]:
    """Return the weights under their current names, without the `prefix` of a model with a head."""
    weights = {}
    for file_name in hub.list_weight_files(directory):
        for name, tensor in load_file(directory / file_name).items():
            for legacy_name, current_name in _LEGACY_NAMES.items():
                name = name.replace(legacy_name, current_name)
            weights[name.removeprefix(f"{prefix}.")] = tensor
    return weights


def _create_embedding(row_count: int, size: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.empty(row_count, size))


def _create_layer(config: NativeConfig) -> nn.Module:
    size, intermediate_size = config.hidden_size, config.intermediate_size

    def create_linears(*names: str) -> nn.ModuleDict:
        return _group_modules(**{name: _UninitializedLinear(size, size) for name in names})

    def create_norm() -> nn.LayerNorm:
        return nn.LayerNorm(size, config.layer_norm_eps)

    def create_output(input_size: int) -> nn.ModuleDict:
        dense = _UninitializedLinear(input_size, size)
        return _group_modules(dense=dense, LayerNorm=create_norm())

    if config.model_type == "mpnet":
        attention = _group_modules(attn=create_linears(*"qkvo"), LayerNorm=create_norm())
    else:
        projections = create_linears("query", "key", "value")
        attention = _group_modules(self=projections, output=create_output(size))
    return _group_modules(
        attention=attention,
        intermediate=_group_modules(dense=_UninitializedLinear(size, intermediate_size)),
        output=create_output(intermediate_size),
    )


def _group_modules(**modules: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(modules)
