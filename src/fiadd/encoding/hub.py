"""Locating, downloading and hashing an encoder's files. This module imports no torch or numpy."""

__lazy_modules__ = ["httpx2", "huggingface_hub", "huggingface_hub.errors"]

import hashlib
import json
import logging
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
)

from fiadd.errors import FiaddError

SHORT_NAMES = {
    "bert": "google-bert/bert-base-uncased",
    "hatebert": "GroNLP/hateBERT",
    "xlmr": "FacebookAI/xlm-roberta-large",
    "roberta": "FacebookAI/roberta-base",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
}
PROMPT_FILE = "config_sentence_transformers.json"
_MODULES_FILE = "modules.json"
_SHARD_INDEX_FILE = "model.safetensors.index.json"
_WEIGHT_FILES = ("model.safetensors", _SHARD_INDEX_FILE)
_VOCABULARY_FILES = (
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "sentencepiece.bpe.model",
    "spiece.model",
    "spm.model",
    "tokenizer.model",
)


def parse_encoder_name(name: str) -> tuple[str, str | None]:
    """Split `NAME[@REVISION]` into the repository or directory, and the revision or None."""
    source, separator, revision = name.partition("@")
    if not separator or Path(name).expanduser().is_dir():
        return SHORT_NAMES.get(name, name), None
    if not revision:
        raise FiaddError(f"The encoder {name!r} has no revision after '@'.")
    return SHORT_NAMES.get(source, source), revision


def locate_encoder(name: str) -> Path:
    """Return the directory of encoder `name`: a local one, or a Hub snapshot (downloaded once).

    The name of a snapshot's directory is its commit hash.
    """
    source, revision = parse_encoder_name(name)
    directory = Path(source).expanduser()
    if not directory.is_dir():
        directory = _get_snapshot(source, revision)
    elif revision:
        raise FiaddError(f"The encoder {source} is a local directory. Remove '@{revision}'.")
    if missing := _find_missing_file(directory):
        raise FiaddError(
            f"The encoder {name!r} has no {missing}. It needs config.json, a tokenizer, and "
            "weights as safetensors (pickled weights are never loaded); "
            "transformers' save_pretrained writes all three."
        )
    return directory


def compute_identity(directory: Path) -> str:
    """Return the SHA-256 hash of the configuration, tokenizer and weights in `directory`."""
    digest = hashlib.sha256()
    for name in ["config.json", *_list_tokenizer_files(directory), *list_weight_files(directory)]:
        if (directory / name).is_file():
            with (directory / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def read_json(path: Path) -> Any:
    """Parse one of an encoder's JSON files."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise FiaddError(f"Cannot read {path} ({error}). Save or download it again.") from error


def find_pooling_file(directory: Path) -> str | None:
    """Return the relative path of the pooling configuration that modules.json lists, if any."""
    modules = read_json(directory / _MODULES_FILE) if (directory / _MODULES_FILE).is_file() else []
    paths = (module["path"] for module in modules if module["type"].endswith(".Pooling"))
    return next((f"{path}/config.json" for path in paths), None)


def complete_snapshot(name: str, directory: Path) -> None:
    """Download the sentence-transformers files that the snapshot `directory` of `name` lacks.

    A snapshot that transformers downloaded has none. The short names need none: they use mean
    pooling and no prompt.
    """
    repository, _ = parse_encoder_name(name)
    if repository in SHORT_NAMES.values() or Path(repository).expanduser().is_dir():
        return
    # Not None if the file is cached, or if the cache records that it does not exist.
    if try_to_load_from_cache(repository, _MODULES_FILE, revision=directory.name) is not None:
        pooling_file = find_pooling_file(directory)
        if not pooling_file or (directory / pooling_file).is_file():
            return
    try:
        if _download_if_exists(repository, directory, _MODULES_FILE):
            for file in filter(None, [PROMPT_FILE, find_pooling_file(directory)]):
                _download_if_exists(repository, directory, file)
    except (OSError, httpx2.HTTPError) as error:
        logging.getLogger(__name__).warning(
            f"Cannot check {repository} for a sentence-transformers pooling and prompt "
            f"({_format_cause(error)}). Using the defaults of its architecture."
        )


def _find_first_file(directory: Path, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if (directory / name).is_file()), None)


def _list_tokenizer_files(directory: Path) -> list[str]:
    vocabulary = _find_first_file(directory, _VOCABULARY_FILES)
    merges = "merges.txt" if vocabulary == "vocab.json" else None
    return [name for name in (vocabulary, merges, "tokenizer_config.json") if name]


def list_weight_files(directory: Path) -> list[str]:
    """Return the names of the safetensors files in `directory`: one file, or its shards."""
    if _find_first_file(directory, _WEIGHT_FILES) != _SHARD_INDEX_FILE:
        return ["model.safetensors"]
    shard_index = read_json(directory / _SHARD_INDEX_FILE)
    return sorted(set(shard_index["weight_map"].values()))


def _find_missing_file(directory: Path) -> str | None:
    if not _find_first_file(directory, _VOCABULARY_FILES):
        return "tokenizer"
    required = ["config.json", *list_weight_files(directory)]
    return next((name for name in required if not (directory / name).is_file()), None)


def _get_snapshot(repository: str, revision: str | None) -> Path:
    try:
        config_path = try_to_load_from_cache(repository, "config.json", revision=revision)
        if isinstance(config_path, str) and not _find_missing_file(Path(config_path).parent):
            return Path(config_path).parent
        return _download_snapshot(repository, revision)
    except GatedRepoError as error:
        raise FiaddError(
            f"The encoder {repository!r} is gated. Request access at https://huggingface.co/"
            f"{repository}, then log in with `hf auth login` or set HF_TOKEN."
        ) from error
    except (OSError, httpx2.HTTPError, HFValidationError) as error:
        name = f"{repository}@{revision}" if revision else repository
        raise FiaddError(
            f"The encoder {name!r} is not a local directory and could not be downloaded from the "
            f"Hugging Face Hub ({_format_cause(error)}). Check the name and the network, or pass a "
            f"directory. Short names: {', '.join(SHORT_NAMES)}."
        ) from error


def _format_cause(error: Exception) -> str:
    return str(error.__cause__ or error).strip().partition("\n")[0].partition(" (Request ID")[0]


def _download_if_exists(repository: str, directory: Path, name: str) -> bool:
    try:
        hf_hub_download(repository, name, revision=directory.name)
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        # A mirror's 404 has no X-Error-Code header, so it is chained to another exception.
        http_error = error if isinstance(error, HfHubHTTPError) else error.__cause__
        if not isinstance(http_error, HfHubHTTPError) or http_error.response.status_code != 404:
            raise
        return False
    return True


def _download_snapshot(repository: str, revision: str | None) -> Path:
    """Download one commit. Weights come last, so a directory that has them is complete."""
    directory = Path(hf_hub_download(repository, "config.json", revision=revision)).parent
    download_if_exists = partial(_download_if_exists, repository, directory)
    any(map(download_if_exists, _VOCABULARY_FILES))
    for name in [*_list_tokenizer_files(directory), "special_tokens_map.json", "added_tokens.json"]:
        download_if_exists(name)
    if any(map(download_if_exists, _WEIGHT_FILES)):
        for name in list_weight_files(directory):
            download_if_exists(name)
    return directory
