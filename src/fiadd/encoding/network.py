"""A loaded encoder: its batching, and the fastest forward pass that it supports."""

__lazy_modules__ = ["transformers"]  # Slow to import, and not needed for the native loaders.

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, tee
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from fiadd.encoding import packed
from fiadd.encoding.attention import disable_cudnn_attention
from fiadd.encoding.cache import EncodedText
from fiadd.encoding.hub import parse_encoder_name
from fiadd.encoding.layers import combine_windows
from fiadd.encoding.native_model import load_native_model
from fiadd.encoding.native_tokenizer import load_native_tokenizer
from fiadd.encoding.padded import PaddedModel
from fiadd.encoding.pooling import CAUSAL_CLS_MESSAGE
from fiadd.encoding.tokenization import TokenizedText, Tokenizer
from fiadd.encoding.workers import ForwardFunction, WorkerPool
from fiadd.errors import FiaddError

# Tokens in a float32 batch: enough for full-speed matrix products, and within a CPU's caches.
_BATCH_TOKENS = {"cpu": 1024, "cuda": 32768}


class Window(NamedTuple):
    text: str
    tokenized: TokenizedText
    position: int  # The index in `tokenized.windows`.

    @property
    def token_ids(self) -> list[int]:
        return self.tokenized.windows[self.position]


class TextOutput(NamedTuple):
    windows: list[Tensor]  # The rows of the forward pass's output, for each window.
    tokenized: TokenizedText

    def to_encoded_text(self) -> EncodedText:
        embedding = self.windows[0]
        if len(self.windows) > 1:
            lengths = list(map(len, self.tokenized.windows))
            embedding = combine_windows(torch.stack(self.windows), lengths)
        return EncodedText(embedding.numpy(), self.tokenized.truncated)


class Network:
    """Runs `model` on chunks of texts, in batches of increasing length.

    `model` is a transformers model or a NativeModel. `modify_model` is called with it on its
    device, and may mutate it.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Tokenizer,
        pooling: str,
        device: torch.device,
        modify_model: Callable[[Any], None] | None = None,
    ) -> None:
        self.tokenizer, self.workers, max_length = (
            tokenizer,
            WorkerPool(device),
            tokenizer.max_length,
        )
        self.batch_tokens = _BATCH_TOKENS[device.type] * (4 // model.dtype.itemsize)
        position_count = getattr(model.config, "max_position_embeddings", None) or max_length
        limit = min(tokenizer.backend.model_max_length, position_count)
        if max_length > limit:
            raise FiaddError(
                f"max_length must be at most {limit} for this encoder; got {max_length}."
            )
        model = model.to(device).eval().requires_grad_(False)
        if modify_model:
            modify_model(model)
        self.forward: ForwardFunction
        if packed.is_supported(model.config.to_dict()):
            self.forward = packed.PackedModel(model, pooling, max_length, self.batch_tokens)
        else:
            self.forward = PaddedModel(model, pooling, tokenizer.backend.pad_token_id or 0)
            # The configuration does not identify every causal model, but its output does.
            if pooling == "cls" and torch.equal(self.forward([[5, 6]]), self.forward([[5, 7]])):
                raise FiaddError(CAUSAL_CLS_MESSAGE)

    def encode_chunks(self, chunks: Iterable[list[str]]) -> Iterator[dict[str, EncodedText]]:
        """Yield the embeddings of the texts in `chunks`, as one dict for each batch."""
        for outputs in self.run_batches(self.forward, chunks):
            yield {text: output.to_encoded_text() for text, output in outputs.items()}

    def run_batches(
        self, forward: ForwardFunction, chunks: Iterable[list[str]], per_token: bool = False
    ) -> Iterator[dict[str, TextOutput]]:
        """After each batch, yield the output of `forward` for the texts that it completed.

        The texts must be distinct. `forward` returns a row for each sequence or, if `per_token`,
        for each token. Tokenization overlaps the forward passes.

        Removing a chunk's first batches leaves its later batches unchanged unless a text spans
        several, so a run resumed from the cache has the rounding errors of an uninterrupted one.
        """
        batches, prefetched = tee(chain.from_iterable(map(self._make_batches, chunks)))
        token_ids = ([window.token_ids for window in batch] for batch in prefetched)
        pending: dict[str, dict[int, Tensor]] = {}
        with disable_cudnn_attention():
            for batch, output in zip(batches, self.workers.map(forward, token_ids), strict=True):
                _validate_finite(output)
                lengths = [len(window.token_ids) for window in batch]
                window_outputs = output.split(lengths) if per_token else output.unbind()
                completed = {}
                for (text, tokenized, position), rows in zip(batch, window_outputs, strict=True):
                    pending.setdefault(text, {})[position] = rows
                    if len(pending[text]) == len(tokenized.windows):
                        ordered = [rows for _, rows in sorted(pending.pop(text).items())]
                        completed[text] = TextOutput(ordered, tokenized)
                yield completed

    def _make_batches(self, texts: list[str]) -> Iterator[list[Window]]:
        """Yield batches of at most `batch_tokens` padded tokens, in order of sequence length."""
        windows = [
            Window(text, tokenized, position)
            for text, tokenized in zip(texts, self.tokenizer.tokenize(texts), strict=True)
            for position in range(len(tokenized.windows))
        ]
        batch: list[Window] = []
        for window in sorted(windows, key=lambda window: len(window.token_ids)):
            if batch and (len(batch) + 1) * len(window.token_ids) > self.batch_tokens:
                yield batch
                batch = []
            batch.append(window)
        yield batch


def load_network_tokenizer(source: str | Path, trust_remote_code: bool) -> Any:
    """Return a backend for `Tokenizer`: a NativeTokenizer if possible, else `load_tokenizer`'s."""
    is_local = isinstance(source, Path) and not trust_remote_code
    tokenizer = load_native_tokenizer(Path(source)) if is_local else None
    return tokenizer or load_tokenizer(source, trust_remote_code)


def load_network_model(source: str | Path, dtype: torch.dtype, trust_remote_code: bool) -> Any:
    """Return a model for `Network`: a NativeModel if possible, else `load_model`'s."""
    is_local = isinstance(source, Path) and not trust_remote_code
    model = load_native_model(Path(source), dtype) if is_local else None
    return model or load_model(source, dtype, trust_remote_code)


def load_pretrained(
    source: str | Path, dtype: torch.dtype, trust_remote_code: bool
) -> tuple[Any, Any]:
    """Return the tokenizer and the model in `source`: a directory or `NAME[@REVISION]`."""
    return load_tokenizer(source, trust_remote_code), load_model(source, dtype, trust_remote_code)


def load_tokenizer(source: str | Path, trust_remote_code: bool) -> Any:
    """Return the transformers tokenizer in `source`."""
    return _load_quietly(transformers.AutoTokenizer, source, trust_remote_code=trust_remote_code)


def load_model(source: str | Path, dtype: torch.dtype, trust_remote_code: bool) -> Any:
    """Return the transformers model in `source`. Missing weights raise FiaddError."""
    with torch.random.fork_rng(devices=[]):
        model, loading_info = _load_quietly(
            transformers.AutoModel,
            source,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
        )
    if missing := sorted(key for key in loading_info["missing_keys"] if "pooler" not in key):
        raise FiaddError(
            f"The encoder in {source} is missing {len(missing)} weights, such as {missing[0]}. "
            "Save or download it again."
        )
    return model


def _load_quietly(auto_class: Any, source: str | Path, **options: Any) -> Any:
    location, revision = (source, None) if isinstance(source, Path) else parse_encoder_name(source)
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # Suppresses the warning about unused pre-training heads.
    logging.disable_progress_bar()
    try:
        return auto_class.from_pretrained(location, revision=revision or "main", **options)
    except Exception as error:  # The tokenizers and safetensors libraries raise no narrower type.
        raise FiaddError(f"The encoder in {source} cannot be loaded: {error}") from error
    finally:
        logging.set_verbosity(verbosity)


def _validate_finite(output: Tensor) -> None:
    if not output.isfinite().all():
        raise FiaddError(
            "The encoder's output is NaN or infinite. Either its weights are damaged (save or "
            "download them again), or half precision overflowed (set FIADD_PRECISION=float32)."
        )
