"""Express an encoder, its pooling, a head and a calibrator as one stock sequence classifier.

The stock classifiers read only the first token, through tanh. One appended encoder layer therefore
computes the pooling (in its attention) and the head (in its feed-forward block). Its LayerNorms,
residual connections, GELU and the tanh are neutralized by scale factors, to float32 precision.
"""

import copy
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from fiadd.encoding.encoder import Encoder
from fiadd.encoding.fine_tuning import TunedEncoder
from fiadd.encoding.network import load_model
from fiadd.models.metadata import Calibrator
from fiadd.training.heads import Head

# The factors are powers of two, so multiplying by them adds no rounding error.
_RESIDUAL_GAIN = 2.0**28  # A block's output exceeds the residual input by this factor.
_ANCHOR = 2.0**18  # Two coordinates of plus and minus this value fix a LayerNorm's variance.
_LINEAR_GAIN = 2.0**24  # GELU(cx) / c is ReLU(x), and c tanh(x / c) is x.
_EQUAL_SCORE_FACTOR = 2.0**32  # A position bias added to its square is lost in rounding.
_RESERVED_COUNT = 3  # the last coordinates: a reference of 0, and the two anchors

_BERT_ATTENTION = ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm")
_MPNET_ATTENTION = ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm")
_ROBERTA_CLASSIFIER = ("classifier.dense", "classifier.out_proj")


class _Architecture(NamedTuple):
    class_name: str
    prefix: str  # of the encoder's weights
    attention_modules: tuple[str, ...] = _BERT_ATTENTION
    classifier_modules: tuple[str, str] = _ROBERTA_CLASSIFIER  # before and after the tanh


_ARCHITECTURES = {
    "bert": _Architecture(
        "BertForSequenceClassification",
        "bert",
        classifier_modules=("bert.pooler.dense", "classifier"),
    ),
    "roberta": _Architecture("RobertaForSequenceClassification", "roberta"),
    "xlm-roberta": _Architecture("XLMRobertaForSequenceClassification", "roberta"),
    "mpnet": _Architecture("MPNetForSequenceClassification", "mpnet", _MPNET_ATTENTION),
}


class _Affine(NamedTuple):
    """The float64 parameters of a Linear or, with a vector as `weight`, of a LayerNorm."""

    weight: Tensor
    bias: Tensor

    def compose(self, inner: "_Affine") -> "_Affine":
        """Return the map that applies `inner`, and then this one."""
        return _Affine(self.weight @ inner.weight, self.weight @ inner.bias + self.bias)

    def scale(self, factor: float) -> "_Affine":
        return _Affine(self.weight * factor, self.bias * factor)

    def resize(self, output_size: int, input_size: int) -> "_Affine":
        """Append outputs of 0 and unused inputs."""
        row_count, column_count = self.weight.shape
        weight = pad(self.weight, (0, input_size - column_count, 0, output_size - row_count))
        return _Affine(weight, pad(self.bias, (0, output_size - row_count)))


def convert_network(
    encoder: Encoder, head: Head, calibrator: Calibrator | None, max_token_count: int
) -> tuple[Any, dict[str, Tensor]]:
    """Return the transformers configuration and the float32 weights of the classifier.

    It has positions for `max_token_count` tokens. The offsets of `calibrator` are ignored.
    """
    model = load_model(encoder.directory, torch.float32, trust_remote_code=False)
    if isinstance(encoder, TunedEncoder):
        encoder.apply_tuned_weights(model)
    config, layer_count = copy.deepcopy(model.config), len(model.encoder.layer)
    architecture = _ARCHITECTURES[config.model_type]
    weights = {name: x for name, x in model.state_dict().items() if not name.startswith("pooler.")}
    hidden, output = _fold_head(head, calibrator)
    (latent_size, input_size), class_count = hidden.weight.shape, len(output.bias)

    pooled_size = min(latent_size, input_size) if encoder.pooling == "mean" else 0
    copy_count = math.ceil((max(pooled_size, class_count) + _RESERVED_COUNT) / input_size)
    if copy_count > 1:
        _replicate_encoder(config, weights, copy_count)
    _widen_feed_forward(config, weights, latent_size)
    _extend_positions(config, weights, max_token_count)

    if encoder.pooling == "mean":
        attention, hidden = _build_mean_pooling(config, hidden)
    else:
        last_norm = f"encoder.layer.{layer_count - 1}.output.LayerNorm"
        attention, hidden = _build_cls_pooling(config, hidden, weights, last_norm)
    size, intermediate_size = config.hidden_size, config.intermediate_size
    output_dense, output_norm = _bypass_layer_norm(
        _Affine(output.weight / _LINEAR_GAIN, output.bias).resize(size, intermediate_size)
    )
    attention_names = (f"attention.{name}" for name in architecture.attention_modules)
    layer = dict(zip(attention_names, attention, strict=True)) | {
        "intermediate.dense": hidden.scale(_LINEAR_GAIN).resize(intermediate_size, size),
        "output.dense": output_dense,
        "output.LayerNorm": output_norm,
    }
    _set_modules(weights, layer, f"encoder.layer.{layer_count}.")
    weights = {f"{architecture.prefix}.{name}": x for name, x in weights.items()}
    classifier = (
        _read_coordinates(class_count, size).scale(1 / _LINEAR_GAIN).resize(size, size),
        _create_identity(class_count).scale(_LINEAR_GAIN).resize(class_count, size),
    )
    _set_modules(weights, dict(zip(architecture.classifier_modules, classifier, strict=True)))
    config.num_hidden_layers, config.dtype = layer_count + 1, torch.float32
    config.architectures = [architecture.class_name]
    return config, {name: x.contiguous() for name, x in weights.items()}


def _fold_head(head: Head, calibrator: Calibrator | None) -> tuple[_Affine, _Affine]:
    """Return the maps before and after the ReLU, including the standardization and calibration."""
    tensors = {name: x.double() for name, x in head.get_tensors().items()}
    standardization = _Affine((1 / tensors["scale"]).diag(), -tensors["mean"] / tensors["scale"])
    hidden = _Affine(tensors["hidden.weight"], tensors["hidden.bias"]).compose(standardization)
    output = _Affine(tensors["output.weight"], tensors["output.bias"])
    if calibrator:  # The logits differ from the log probabilities by a term that softmax removes.
        weight, bias = output.scale(calibrator.weights[0])
        output = _Affine(weight, bias + bias.new_tensor(calibrator.biases))
    return hidden, output


def _build_mean_pooling(config: Any, hidden: _Affine) -> tuple[list[_Affine], _Affine]:
    """Return attention modules that average the tokens, and the map from their output to the ReLU.

    Equal attention scores give the mean over the tokens that are not masked.
    """
    size, (latent_size, input_size) = config.hidden_size, hidden.weight.shape
    if latent_size <= input_size:  # The smaller of the two vectors passes through the LayerNorm.
        value, hidden = hidden, _create_identity(latent_size)
    else:
        value = _create_identity(input_size)
    query = _create_zero_map(size)
    if config.model_type == "mpnet":  # Every layer adds the shared position bias to its scores.
        query.bias[:: size // config.num_attention_heads] = _EQUAL_SCORE_FACTOR
    dense, norm = _bypass_layer_norm(_create_identity(size))
    modules = [query, query, value.resize(size, size), dense, norm]
    return modules, hidden.compose(_read_coordinates(len(value.bias), size))


def _build_cls_pooling(
    config: Any, hidden: _Affine, weights: dict[str, Tensor], last_norm: str
) -> tuple[list[_Affine], _Affine]:
    """Like `_build_mean_pooling`, for attention modules that leave each token unchanged.

    The affine part of the LayerNorm `last_norm` moves from `weights` into the returned map. Its
    output is then a normalized vector, which the next LayerNorm reproduces.
    """
    size = config.hidden_size
    gain, shift = (weights[f"{last_norm}.{name}"].double() for name in _Affine._fields)
    norm, zero_map = _Affine(torch.ones_like(gain), torch.zeros_like(gain)), _create_zero_map(size)
    _set_modules(weights, {last_norm: norm.scale(_ANCHOR)})  # makes the next epsilon negligible
    hidden = hidden.resize(len(hidden.bias), size).compose(_Affine(gain.diag(), shift))
    return [zero_map] * 4 + [norm], hidden


def _bypass_layer_norm(dense: _Affine) -> tuple[_Affine, _Affine]:
    """Return a Linear and a LayerNorm for which LayerNorm(Linear(x) + residual) is `dense(x)`.

    The result is centered, so read it with `_read_coordinates`. The reserved outputs of `dense`
    must be unused.
    """
    size, bias = len(dense.bias), dense.bias.clone()
    bias[-2:] = bias.new_tensor([_ANCHOR, -_ANCHOR])
    gain = torch.full_like(bias, _ANCHOR * math.sqrt(2 / size))  # the standard deviation
    gain[-2:] = 0
    return _Affine(dense.weight, bias).scale(_RESIDUAL_GAIN), _Affine(gain, torch.zeros_like(gain))


def _read_coordinates(count: int, size: int) -> _Affine:
    """Return the map to the first `count` coordinates minus the reference, which uncenters them."""
    selection = _create_identity(count).resize(count, size)
    selection.weight[:, -_RESERVED_COUNT] = -1
    return selection


def _create_identity(size: int) -> _Affine:
    return _Affine(torch.eye(size, dtype=torch.float64), torch.zeros(size, dtype=torch.float64))


def _create_zero_map(size: int) -> _Affine:
    return _create_identity(size).scale(0)


def _set_modules(weights: dict[str, Tensor], modules: dict[str, _Affine], prefix: str = "") -> None:
    for module_name, module in modules.items():
        for name, tensor in module._asdict().items():
            weights[f"{prefix}{module_name}.{name}"] = tensor.float()


def _replicate_encoder(config: Any, weights: dict[str, Tensor], copy_count: int) -> None:
    """Run `copy_count` copies of the encoder side by side, for a hidden size that fits the head."""
    for name, weight in weights.items():
        if weight.ndim == 1 or not name.startswith("encoder.layer."):  # vectors and lookup tables
            weights[name] = weight.tile(copy_count)
        else:
            weights[name] = torch.block_diag(*[weight] * copy_count)
    config.hidden_size *= copy_count
    config.intermediate_size *= copy_count
    config.num_attention_heads *= copy_count


def _widen_feed_forward(config: Any, weights: dict[str, Tensor], min_size: int) -> None:
    """Add units with weights of 0 until every feed-forward block has at least `min_size`."""
    if (missing_count := min_size - config.intermediate_size) <= 0:
        return
    for name, weight in weights.items():
        if ".intermediate." in name:
            weights[name] = torch.cat([weight, weight.new_zeros(missing_count, *weight.shape[1:])])
        elif name.endswith("output.dense.weight") and ".attention." not in name:
            weights[name] = pad(weight, (0, missing_count))
    config.intermediate_size = min_size


def _extend_positions(config: Any, weights: dict[str, Tensor], token_count: int) -> None:
    """Repeat the position embeddings, so that `token_count` tokens raise no index error."""
    name = "embeddings.position_embeddings.weight"
    start = 0 if config.model_type == "bert" else config.pad_token_id + 1  # the first position id
    table = weights[name]
    repeated = table[start + 1 :]  # The first position marks the start of a text.
    extra_rows = torch.arange(max(0, start + token_count - len(table))) % len(repeated)
    weights[name] = torch.cat([table, repeated[extra_rows]])
    config.max_position_embeddings = len(weights[name])
