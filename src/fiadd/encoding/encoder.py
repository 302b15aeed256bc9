"""The public `Encoder`, and the check of its identity against the encoder lock."""

# transformers takes seconds to import, and a run served from the cache does not need it.
__lazy_modules__ = ["fiadd.datasets.typography", "fiadd.encoding.network"]

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from threading import RLock
from typing import Any, Self

import numpy as np

from fiadd.datasets.typography import remove_typography
from fiadd.encoding import hub
from fiadd.encoding.cache import EmbeddingCache, EncodedText
from fiadd.encoding.devices import select_device, select_inference_dtype
from fiadd.encoding.network import Network, load_network_model, load_network_tokenizer
from fiadd.encoding.pooling import (
    CAUSAL_CLS_MESSAGE,
    POOLINGS,
    is_causal,
    read_default_pooling,
    read_default_prompt,
)
from fiadd.encoding.preprocessing import is_mostly_ascii, is_mostly_non_latin, normalize_text
from fiadd.encoding.tokenization import Tokenizer
from fiadd.errors import FiaddError

# Texts tokenized in one call: enough for many sequences of each length, in bounded memory.
_CHUNK_SIZE = 8192
_CHUNK_CHARACTERS = 1_000_000  # A second limit, where long texts are not truncated.

MULTILINGUAL_SENTENCE_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MULTILINGUAL_ENCODER = "FacebookAI/xlm-roberta-base"
_MAX_UNREPRESENTED_FRACTION = 0.1
_SELECTION_SAMPLE_SIZE = 2000


class Encoder:
    """A frozen transformer that maps texts to embeddings. Threads may share one.

    `name` is a short name such as "bert" or a Hugging Face Hub repository, either with an optional
    `@REVISION`, or a local directory. `pooling` and `prompt` default to the model's own.
    With `cache=True`, each text's embedding is stored on disk and computed only once.
    `preprocess` applies NFKC and replaces emoji that the tokenizer lacks with their names.
    `split_long_texts` encodes all of a text that exceeds `max_length` tokens, in windows.
    `remove_typography` reduces each text to its lowercase words and emoji.
    """

    def __init__(
        self,
        name: str,
        pooling: str | None = None,
        max_length: int = 90,
        cache: bool = False,
        trust_remote_code: bool = False,
        *,
        preprocess: bool = False,
        split_long_texts: bool = False,
        remove_typography: bool = False,
        prompt: str | None = None,
    ) -> None:
        if pooling is not None and pooling not in POOLINGS:
            raise FiaddError(f"Unknown pooling {pooling!r}. Use 'mean', 'cls' or 'last'.")
        if max_length < 3:
            raise FiaddError(f"max_length must be at least 3 tokens; got {max_length}.")
        self.name, self.max_length = str(name), max_length
        self.cache, self.trust_remote_code = cache, trust_remote_code
        self.preprocess, self.split_long_texts = preprocess, split_long_texts
        self.remove_typography = remove_typography
        self.directory = hub.locate_encoder(self.name)
        if pooling is None or prompt is None:
            hub.complete_snapshot(self.name, self.directory)
        self.pooling = pooling or read_default_pooling(self.directory, self.config)
        self.prompt = read_default_prompt(self.directory) if prompt is None else prompt
        if self.pooling == "cls" and is_causal(self.config):
            raise FiaddError(CAUSAL_CLS_MESSAGE)
        self.device = select_device()
        self.dtype = select_inference_dtype(self.device)
        self._locks: dict[int, RLock] = {}
        self.truncated = 0
        """The number of texts encoded so far that were truncated to `max_length` tokens."""

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, with the defaults resolved."""
        names = "name pooling max_length cache trust_remote_code preprocess split_long_texts prompt"
        return {name: getattr(self, name) for name in [*names.split(), "remove_typography"]}

    @cached_property
    def identity(self) -> str:
        """The SHA-256 hash of the weights, configuration and tokenizer."""
        return hub.compute_identity(self.directory)

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @cached_property
    def config(self) -> dict[str, Any]:
        return hub.read_json(self.directory / "config.json")

    @cached_property
    def dimension(self) -> int:
        hidden_size = self.config.get("hidden_size")
        return hidden_size or len(next(self._network.encode_chunks([["a"]]))["a"].embedding)

    def encode(
        self, texts: Iterable[str], progress: Callable[[int], object] | None = None
    ) -> np.ndarray:
        """Return one float32 embedding for each text, in input order.

        `progress` is called after each batch with the number of texts that the batch completed.
        """
        texts = self.normalize_texts(texts)
        counts = Counter(texts)
        first_rows = {text: row for row, text in reversed(list(enumerate(texts)))}
        with self._get_lock():
            self._fall_back_to_cpu()
            embeddings = np.empty((len(texts), self.dimension), np.float32)
            for batch in self._read_or_compute_batches(list(counts)):
                for text, (embedding, truncated) in batch.items():
                    embeddings[first_rows[text]] = embedding
                    self.truncated += truncated * counts[text]
                if progress:
                    progress(sum(counts[text] for text in batch))
        for row, text in enumerate(texts):
            if row != first_rows[text]:
                embeddings[row] = embeddings[first_rows[text]]
        return embeddings

    def normalize_texts(self, texts: Iterable[str]) -> list[str]:
        """Validate `texts` and apply the steps that `preprocess` and `remove_typography` select."""
        texts = _validate_texts(texts)
        texts = list(map(normalize_text, texts)) if self.preprocess else texts
        return list(map(remove_typography, texts)) if self.remove_typography else texts

    def find_unreadable(self, texts: Iterable[str]) -> np.ndarray:
        """Return a boolean mask of the texts that are mostly unknown tokens or single bytes."""
        texts = self.normalize_texts(texts)
        with self._get_lock():
            mask = [not is_mostly_ascii(t) and self.tokenizer.is_unreadable(t) for t in texts]
        return np.array(mask, bool)

    def copy_without_cache(self) -> Self:
        """Return a copy that shares the network, but not the cache or the `truncated` count."""
        with self._get_lock():
            self._fall_back_to_cpu()
            uncached = object.__new__(type(self))
            vars(uncached).update(vars(self) | {"_network": self._network, "cache": False})
        return uncached

    def _get_lock(self) -> RLock:
        """Return the lock that serializes calls, each of which already uses every core.

        Each process has its own, because a fork may copy a lock that another thread holds.
        """
        return self._locks.setdefault(os.getpid(), RLock())

    def _fall_back_to_cpu(self) -> None:
        """Switch to the CPU in a forked child, which cannot use its parent's CUDA context."""
        if self.device.type == "cuda" and (device := select_device()).type == "cpu":
            self.device, self.dtype = device, select_inference_dtype(device)
            self._parent_network = vars(self).pop("_network", None)  # Freeing it would call CUDA.

    def _read_or_compute_batches(self, texts: list[str]) -> Iterator[dict[str, EncodedText]]:
        if not self.cache:
            yield from self._compute_batches(texts, set())
            return
        options = self.preprocess, self.split_long_texts, self.prompt
        variant = repr(options) if any(options) else ""
        cache = EmbeddingCache(
            self.identity, self.pooling, self.max_length, self.precision, variant
        )
        cached_texts: set[str] = set()
        for batch in cache.read_batches(texts):
            cached_texts.update(batch)
            yield batch
        yield from cache.store_batches(self._compute_batches(texts, cached_texts))

    def _compute_batches(
        self, texts: list[str], cached_texts: set[str]
    ) -> Iterator[dict[str, EncodedText]]:
        if len(cached_texts) < len(texts):
            chunks = self.split_chunks(texts)
            missing = ([text for text in chunk if text not in cached_texts] for chunk in chunks)
            yield from self._network.encode_chunks(filter(None, missing))

    def split_chunks(self, texts: list[str]) -> Iterator[list[str]]:
        """Yield consecutive slices of `texts` that can each be tokenized in bounded memory."""
        start = character_count = 0
        for stop, text in enumerate(texts, start=1):
            character_count += len(text) if self.split_long_texts else 0
            is_full = stop - start == _CHUNK_SIZE or character_count > _CHUNK_CHARACTERS
            if is_full or stop == len(texts):
                yield texts[start:stop]
                start, character_count = stop, 0

    @cached_property
    def tokenizer(self) -> Tokenizer:
        backend = load_network_tokenizer(self._source, self.trust_remote_code)
        return Tokenizer(
            backend, self.max_length, self.prompt, self.preprocess, self.split_long_texts
        )

    @property
    def _source(self) -> str | Path:
        # locate_encoder does not download remote code, so transformers must fetch it by name.
        return self.name if self.trust_remote_code else self.directory

    @cached_property
    def _network(self) -> Network:
        return self.load_network()

    def load_network(self, modify_model: Callable[[Any], None] | None = None) -> Network:
        """Load a new copy of the network. `modify_model` may mutate its torch module."""
        model = load_network_model(self._source, self.dtype, self.trust_remote_code)
        return Network(model, self.tokenizer, self.pooling, self.device, modify_model)

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy loads its own network, because oneDNN's packed weights cannot be copied.
        return partial(type(self), **self.settings), ()


def select_encoder_name(default: str, texts: Sequence[str]) -> str:
    """Return `default`, or a multilingual encoder if it cannot represent over 10% of `texts`.

    Such a text is in a non-Latin script, and is either unreadable or tokenized letter by letter.
    """
    rows = np.random.default_rng(0).permutation(len(texts))[:_SELECTION_SAMPLE_SIZE]
    texts = _validate_texts(texts)
    candidates = list(filter(is_mostly_non_latin, (normalize_text(texts[row]) for row in rows)))
    limit = _MAX_UNREPRESENTED_FRACTION * len(rows)
    if len(candidates) <= limit:
        return default
    tokenizer = Encoder(default, "mean", preprocess=True, prompt="").tokenizer
    if sum(tokenizer.is_unreadable(t) or tokenizer.is_fragmented(t) for t in candidates) <= limit:
        return default
    is_sentence_encoder = hub.parse_encoder_name(default)[0].startswith("sentence-transformers/")
    return MULTILINGUAL_SENTENCE_ENCODER if is_sentence_encoder else MULTILINGUAL_ENCODER


def check_identity(encoder: Encoder, identity: str) -> None:
    """Raise FiaddError unless the files of `encoder` hash to `identity`."""
    if encoder.identity != identity:
        raise FiaddError(
            f"The files of encoder {encoder.name} in {encoder.directory} do not match its identity "
            "in encoders.lock.json. To use them, delete that entry; its runs will be recomputed."
        )


def load_locked_encoder(encoder: dict[str, Any], **options: Any) -> Encoder:
    """Build the Encoder that `encoder` (name, identity, trust_remote_code) names, and verify it."""
    loaded = Encoder(encoder["name"], trust_remote_code=encoder["trust_remote_code"], **options)
    check_identity(loaded, encoder["identity"])
    return loaded


def _validate_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str) or getattr(texts, "ndim", 1) != 1:
        raise FiaddError(
            f"texts must be a list or one column of strings; got {type(texts).__name__}. "
            "For one text, pass [text]."
        )
    texts = list(texts)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise FiaddError(f"Text {index} is {text!r}, not a string. Replace it or drop the row.")
    return texts
