"""Select the exportable components of a model, write them, and verify the written classifier."""

import copy
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.torch import save

from fiadd.encoding import packed
from fiadd.errors import FiaddError
from fiadd.models.export.network import convert_network
from fiadd.models.export.tokenizer import convert_tokenizer, get_max_token_count
from fiadd.models.metadata import Calibrator
from fiadd.models.model import Model

_TOLERANCE = 1e-3  # for a probability; far above the rounding errors of two float32 computations
_PROBE_TEXTS = [
    "Hello",
    " It\u2019s a \uff34\uff45\uff53\uff54, isn't it?!\r\nNa\u00efve \U0001f600 \u2764\ufe0f ",
    "The council meets at 7 p.m. on Tuesday, and everyone who lives here is welcome to attend.",
]


def select_exported_components(model: Model) -> Model:
    """Return the model whose probabilities and classes an export of `model` reproduces.

    It has no n-grams and no class offsets, truncates long texts, and computes in float32.
    """
    _check_architecture(model)
    metadata, calibrator = model.metadata, model.metadata.decision
    if metadata.ngrams:
        calibrator = metadata.head_only.calibrator if metadata.head_only else None
    if calibrator:
        calibrator = calibrator.model_copy(update={"offsets": [0.0] * len(metadata.classes)})
    encoder = copy.copy(model.get_encoder())  # has loaded neither a tokenizer nor a network
    encoder.split_long_texts, encoder.dtype, encoder.cache = False, torch.float32, False
    return replace(model, encoder=encoder, ngrams=None).with_metadata(
        ngrams=False, decision=calibrator
    )


def _check_architecture(model: Model) -> None:
    encoder = model.get_encoder()
    if not packed.is_supported(encoder.config):
        raise FiaddError(
            f"The encoder {encoder.name} (model_type={encoder.config.get('model_type')!r}) cannot "
            f"be exported. Export supports {', '.join(packed.ARCHITECTURES)}, with GELU, absolute "
            "positions and no remote code."
        )
    if encoder.pooling not in ("mean", "cls"):
        raise FiaddError(
            f"pooling={encoder.pooling!r} cannot be exported. Retrain with 'mean' or 'cls'."
        )
    if model.get_head().output is None:
        raise FiaddError(
            "The head was trained with beta=0 and classifies by the distance to subcluster "
            "centers, which cannot be exported. Retrain with beta above 0."
        )


def write_classifier(model: Model, directory: Path) -> None:
    """Write and verify the transformers files of a result of `select_exported_components`."""
    encoder, labels = model.get_encoder(), list(map(str, model.metadata.classes))
    tokenizer_names = ("tokenizer.json", "tokenizer_config.json")
    for name, content in zip(tokenizer_names, convert_tokenizer(encoder), strict=True):
        (directory / name).write_text(json.dumps(content, separators=(",", ":")) + "\n")
    config, weights = convert_network(
        encoder, model.get_head(), model.metadata.decision, get_max_token_count(encoder)
    )
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in enumerate(labels)}
    config.problem_type = "single_label_classification"
    config.to_json_file(directory / "config.json")
    (directory / "model.safetensors").write_bytes(save(weights, {"format": "pt"}))
    del weights  # The verification loads two more networks.
    _verify_classifier(model, directory)


def _verify_classifier(model: Model, directory: Path) -> None:
    """Raise unless the pipeline in `directory` gives the probabilities of `model`."""
    pipeline = transformers.pipeline("text-classification", str(directory), device="cpu")
    rows = pipeline(_PROBE_TEXTS, truncation=True, batch_size=len(_PROBE_TEXTS), top_k=None)
    scores = [{entry["label"]: entry["score"] for entry in row} for row in rows]
    actual = [[row[str(name)] for name in model.metadata.classes] for row in scores]
    difference = np.abs(model.classify_texts(_PROBE_TEXTS).probabilities - actual).max()
    if not difference <= _TOLERANCE + compute_clipping_bound(model.metadata.decision):
        raise FiaddError(
            f"The exported probabilities differ from the model's by {difference:.2g}, so nothing "
            f"was written. The encoder {model.get_encoder().name} is not supported with "
            f"transformers {transformers.__version__}."
        )


def compute_clipping_bound(calibrator: Calibrator | None) -> float:
    """Return the largest change of a probability from not clipping log probabilities at -20.

    `apply_calibrator` clips them, and an export does not. The bound is the largest total
    probability of the clipped classes, given that some class has a head probability of 1 / count.
    """
    if calibrator is None or calibrator.weights[0] == 0:
        return 0.0
    class_count, weight = len(calibrator.biases), calibrator.weights[0]
    log_odds = weight * (math.log(class_count) - 20) + float(np.ptp(calibrator.biases))
    return min(1.0, (class_count - 1) * math.exp(log_odds))
