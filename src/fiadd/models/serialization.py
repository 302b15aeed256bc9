"""Save and load model directories. Validating paths and metadata does not import torch."""

__lazy_modules__ = [
    "torch",
    "safetensors.torch",
    "fiadd.encoding.encoder",
    "fiadd.encoding.fine_tuning",
    "fiadd.models.model",
    "fiadd.models.ngrams",
    "fiadd.models.training_hashes",
    "fiadd.models.weights",
    "fiadd.training.heads",
]

import hashlib
import json
import os
from pathlib import Path

import torch
from safetensors.torch import save

from fiadd.encoding.encoder import Encoder
from fiadd.encoding.fine_tuning import TunedEncoder
from fiadd.errors import FiaddError
from fiadd.io.atomic import (
    check_writable_directory,
    create_staging_directory,
    name_path_in_errors,
    replace_durably,
    write_atomically,
)
from fiadd.models.metadata import (
    CURRENT_FORMAT,
    HASHES_FILE,
    LAYERS_FILE,
    METADATA_FILE,
    MODEL_CARD_FILE,
    NGRAMS_FILE,
    WEIGHTS_FILE,
    EncoderRecord,
    ModelMetadata,
)
from fiadd.models.model import Model
from fiadd.models.model_card import MODEL_CARD_TITLE, render_model_card
from fiadd.models.ngrams import NgramClassifier
from fiadd.models.training_hashes import TrainingHashes
from fiadd.models.weights import open_tensor_file
from fiadd.training.heads import Head

# In the order of writing: the metadata marks a complete model.
_MODEL_FILES = (WEIGHTS_FILE, LAYERS_FILE, NGRAMS_FILE, HASHES_FILE, MODEL_CARD_FILE, METADATA_FILE)


def check_output_directory(directory: Path, overwrite: bool) -> None:
    """Raise if `save_model` would reject `directory`. Call it before any expensive work."""
    check_writable_directory(directory)
    if not directory.exists() or all(path.match(".partial-*") for path in directory.iterdir()):
        return
    owned_files = _list_owned_files(directory)
    if not owned_files:
        raise FiaddError(
            f"{directory} is not empty and is not a model directory. Choose a new directory."
        )
    if not overwrite:
        raise FiaddError(
            f"{directory} already contains a model. Choose a new directory, or replace the model "
            "with --overwrite (in Python, overwrite=True)."
        )
    for name in _MODEL_FILES:
        if name not in owned_files and os.path.lexists(directory / name):
            raise FiaddError(
                f"{directory / name} was edited, or was not written by fiadd, and is never "
                "replaced. Move it, or choose a new directory."
            )


def _list_owned_files(directory: Path) -> set[str]:
    """Return the names of the files in `directory` that belong to a saved model."""
    card_path = directory / MODEL_CARD_FILE
    card = card_path.read_bytes() if card_path.is_file() else b""
    is_generated_card = card.startswith(MODEL_CARD_TITLE.encode())
    try:
        metadata = read_metadata(directory)
    except FiaddError:  # After an interrupted save, only the card identifies the model.
        has_weights = (directory / WEIGHTS_FILE).is_file()
        return set(_MODEL_FILES) if is_generated_card and has_weights else set()
    if metadata.format > 1:
        checksum = hashlib.sha256(card).hexdigest()
        is_generated_card = checksum == metadata.checksums.get(MODEL_CARD_FILE)
    is_owned = {
        LAYERS_FILE: metadata.tuned,
        NGRAMS_FILE: metadata.ngrams,
        HASHES_FILE: HASHES_FILE in metadata.checksums,
        MODEL_CARD_FILE: is_generated_card,
    }
    return {name for name in _MODEL_FILES if is_owned.get(name, True)}


def save_model(model: Model, directory: Path, overwrite: bool = False) -> None:
    """Write `model` to `directory`. In an existing directory, only model files are replaced."""
    check_output_directory(directory, overwrite)
    if not directory.exists():
        with write_atomically(directory) as temporary_path:
            temporary_path.mkdir()
            _write_model_files(model, temporary_path)
        return
    with name_path_in_errors(directory), create_staging_directory(directory) as staging_directory:
        _write_model_files(model, staging_directory)
        # The metadata is removed first and moved last, so that an interruption cannot leave new
        # weights with old metadata.
        (directory / METADATA_FILE).unlink(missing_ok=True)
        for name in _MODEL_FILES:
            if (staging_directory / name).exists():
                replace_durably(staging_directory / name, directory / name)
            else:
                (directory / name).unlink(missing_ok=True)


def _write_model_files(model: Model, directory: Path) -> None:
    tensor_files = {WEIGHTS_FILE: model.get_head().get_tensors()}
    if isinstance(model.encoder, TunedEncoder) and model.encoder.weights:
        tensor_files[LAYERS_FILE] = model.encoder.weights
    for file_name, member in [(NGRAMS_FILE, model.ngrams), (HASHES_FILE, model.training_hashes)]:
        if member:
            tensor_files[file_name] = {name: torch.tensor(x) for name, x in vars(member).items()}
    contents = {
        file_name: save({name: tensor.contiguous() for name, tensor in tensors.items()})
        for file_name, tensors in tensor_files.items()
    }
    card = render_model_card(model.metadata, has_hashes=HASHES_FILE in contents)
    contents[MODEL_CARD_FILE] = card.encode()
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    metadata = model.with_metadata(format=CURRENT_FORMAT, checksums=checksums).metadata
    contents[METADATA_FILE] = metadata.model_dump_json(indent=2).encode() + b"\n"
    for name, content in contents.items():
        (directory / name).write_bytes(content)


def read_metadata(directory: Path) -> ModelMetadata:
    """Read and validate the `model.json` of a model directory."""
    path = directory / METADATA_FILE
    if not path.is_file():
        raise FiaddError(
            f"{directory} is not a model directory: it has no {METADATA_FILE}. "
            "Create one with `fiadd train`."
        )
    try:
        values = json.loads(path.read_bytes())
        version = values.get("format") if isinstance(values, dict) else None
        if not isinstance(version, int) or version <= CURRENT_FORMAT:
            return ModelMetadata.validate_config(values)
    except ValueError as error:
        raise FiaddError(f"{path} is corrupt, or was not written by fiadd. {error}") from None
    raise FiaddError(
        f"{directory} has format {version}, but this version reads formats 1 to {CURRENT_FORMAT}. "
        "Upgrade fiadd."
    )


def load_model(
    directory: Path,
    encoder_name: str | None = None,
    trust_remote_code: bool = False,
    cache: bool = False,
) -> Model:
    """Load a model directory. `encoder_name` overrides the stored name or path of its encoder."""
    metadata, ngrams, hashes, tuned_weights = read_metadata(directory), None, None, {}
    class_count = len(metadata.classes)
    with open_tensor_file(directory / WEIGHTS_FILE, metadata) as tensors:
        head = Head.from_tensors(tensors)
        output_count = head.predict_proba(head.mean[None].numpy()).shape[1]
    if output_count != class_count:
        raise FiaddError(
            f"{directory / WEIGHTS_FILE} has {output_count} classes, but {METADATA_FILE} lists "
            f"{class_count}."
        )
    if metadata.ngrams:
        with open_tensor_file(directory / NGRAMS_FILE, metadata) as tensors:
            ngrams = NgramClassifier(**{name: tensor.numpy() for name, tensor in tensors.items()})
            if ngrams.weights.shape != (expected := (len(ngrams.columns), class_count)):
                raise ValueError(f"weights has the shape {ngrams.weights.shape}, not {expected}")
    if metadata.tuned:
        with open_tensor_file(directory / LAYERS_FILE, metadata) as tensors:
            tuned_weights = tensors
    if HASHES_FILE in metadata.checksums and (directory / HASHES_FILE).exists():  # It is optional.
        with open_tensor_file(directory / HASHES_FILE, metadata) as tensors:
            hashes = TrainingHashes(**{name: tensor.numpy() for name, tensor in tensors.items()})
    if metadata.encoder is None:
        return Model(head, metadata, None)
    encoder = _load_encoder(metadata.encoder, encoder_name, cache, trust_remote_code)
    if metadata.depth:
        encoder = TunedEncoder(encoder, metadata.depth, tuned_weights)
    return Model(head, metadata, encoder, ngrams, hashes)


def _load_encoder(
    record: EncoderRecord, encoder_name: str | None, cache: bool, trust_remote_code: bool
) -> Encoder:
    name = encoder_name or record.name
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise FiaddError(f"Encoder directory {name} does not exist. Pass its path with --encoder.")
    settings = record.model_dump(exclude={"name", "identity"})
    encoder = Encoder(name, cache=cache, trust_remote_code=trust_remote_code, **settings)
    if encoder.identity != record.identity:
        raise FiaddError(
            f"Encoder {name!r} differs in weights, configuration or vocabulary from "
            f"{record.name!r}, which the model was trained on. Pass that encoder with --encoder, "
            "or retrain the model."
        )
    return encoder
