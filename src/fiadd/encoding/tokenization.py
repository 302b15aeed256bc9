"""Conversion of texts to token ids: prompts, emoji names, truncation and windows."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from fiadd.encoding.preprocessing import count_letters, replace_emoji, replace_surrogates
from fiadd.errors import FiaddError

_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?।؟])\s+|(?<=[.!?][\"'”’)])\s+|(?<=。)|\n")  # noqa: RUF001


class TokenizedText(NamedTuple):
    windows: list[list[int]]  # The token ids of each sequence that the model receives.
    truncated: bool


class Tokenizer:
    """Wraps `backend`, a transformers tokenizer or a NativeTokenizer. It is not thread-safe."""

    def __init__(
        self, backend: Any, max_length: int, prompt: str, preprocess: bool, split_long_texts: bool
    ) -> None:
        self.backend, self.max_length, self.prompt = backend, max_length, prompt
        self.preprocess, self.split_long_texts = preprocess, split_long_texts
        self._is_known = cache(lambda text: self._has_known_tokens(self._encode_bare([text])[0]))
        self._count_token_letters = cache(self._decode_and_count_letters)
        probe = backend(["a"], return_special_tokens_mask=True)
        (ids,), (is_special,) = probe["input_ids"], probe["special_tokens_mask"]
        start, stop = is_special.index(0), len(ids) - is_special[::-1].index(0)
        self._prefix, self._suffix = ids[:start] + self._encode_bare([prompt])[0], ids[stop:]
        self._window_size = max_length - len(self._prefix) - len(self._suffix)
        if self._window_size < 1:
            raise FiaddError(
                f"max_length must exceed the {max_length - self._window_size} tokens of the prompt "
                f"and the special tokens; got {max_length}."
            )

    def tokenize(self, texts: list[str]) -> list[TokenizedText]:
        """Return the windows of each text. A text of at most `max_length` tokens has one.

        A longer text has its truncated form and then, if `split_long_texts`, each of its sentences.
        """
        texts = list(map(self._prepare_text, texts))
        token_ids = self._encode_prompted(texts, self.max_length + 1)
        results = [TokenizedText([ids or self._get_empty_ids()], False) for ids in token_ids]
        long_rows = [row for row, ids in enumerate(token_ids) if len(ids) > self.max_length]
        if long_rows:
            truncated = self._encode_prompted([texts[row] for row in long_rows], self.max_length)
            for row, ids in zip(long_rows, truncated, strict=True):
                sentences = self._split_windows(texts[row]) if self.split_long_texts else ()
                results[row] = TokenizedText([ids, *sentences], not self.split_long_texts)
        return results

    def is_unreadable(self, text: str) -> bool:
        """Return True if most letters of `text` are lost in unknown tokens or split into bytes.

        Letters are counted, not tokens, because one unknown token can cover a whole Thai sentence.
        """
        text = self._prepare_text(text)
        (ids,) = self._encode_bare([text])
        if letter_count := count_letters(text):
            return 2 * sum(map(self._count_token_letters, ids)) < letter_count
        return not ids or 2 * ids.count(self.backend.unk_token_id) > len(ids)

    def is_fragmented(self, text: str) -> bool:
        """Return True if `text` takes nearly one token per letter, as an unknown language does."""
        return len(self._encode_bare([text])[0]) > 0.8 * count_letters(text)

    def _prepare_text(self, text: str) -> str:
        text = replace_surrogates(text)
        return replace_emoji(text, self._is_known) if self.preprocess else text

    def _split_windows(self, text: str) -> Iterator[list[int]]:
        """Yield one window for each sentence. A sentence that is too long is split evenly."""
        sentences = self._encode_bare(_SENTENCE_BOUNDARY.split(text))
        for ids in list(filter(None, sentences)) or [self._get_empty_ids()]:
            count = -(-len(ids) // self._window_size)
            for index in range(count):
                window = ids[len(ids) * index // count : len(ids) * (index + 1) // count]
                yield self._prefix + window + self._suffix

    def _get_empty_ids(self) -> list[int]:
        """Return the input for an empty text, if the tokenizer adds no special tokens."""
        return [self.backend.eos_token_id or 0]

    def _has_known_tokens(self, ids: list[int]) -> bool:
        return bool(ids) and self.backend.unk_token_id not in ids

    def _decode_and_count_letters(self, token_id: int) -> int:
        # A token that holds part of a character's bytes decodes to U+FFFD, which is no letter.
        is_unknown = token_id == self.backend.unk_token_id
        return 0 if is_unknown else count_letters(self.backend.decode([token_id]))

    def _encode_prompted(self, texts: list[str], max_length: int) -> list[list[int]]:
        prompted = [self.prompt + text for text in texts]
        return self._call_backend(prompted, truncation=True, max_length=max_length)

    def _encode_bare(self, texts: list[str]) -> list[list[int]]:
        return self._call_backend(texts, add_special_tokens=False, verbose=False)

    def _call_backend(self, texts: list[str], **options: Any) -> list[list[int]]:
        options |= {"return_attention_mask": False, "return_token_type_ids": False}
        return self.backend(texts, **options)["input_ids"]
