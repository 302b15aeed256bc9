"""Loading the tokenizers of BERT, MPNet and RoBERTa without importing transformers.

transformers takes the vocabulary from tokenizer.json, but rebuilds the other components from its
own defaults and tokenizer_config.json. The file is used directly only if that would change nothing.
XLM-R is excluded, because the two ways of loading it round its Unigram scores differently.
"""

import json
from pathlib import Path
from typing import Any

import tokenizers

from fiadd.encoding import hub

_SETTINGS_FILES = ("tokenizer_config.json", "special_tokens_map.json")
# These affect neither the token ids nor the letters of a decoded token.
_IGNORED_SETTINGS = {
    *("backend", "clean_up_tokenization_spaces", "do_basic_tokenize", "errors", "is_local"),
    *("local_files_only", "model_max_length", "name_or_path", "never_split", "trim_offsets"),
    "special_tokens_map_file",
}
_ROBERTA_TOKENS = {"bos": "<s>", "eos": "</s>", "cls": "<s>", "sep": "</s>"}
_ROBERTA_TOKENS |= {"pad": "<pad>", "mask": "<mask>", "unk": "<unk>"}
_SPECIAL_TOKENS = {
    "bert": {role: f"[{role.upper()}]" for role in ("cls", "sep", "pad", "mask", "unk")},
    "mpnet": _ROBERTA_TOKENS | {"unk": "[UNK]"},
    "roberta": _ROBERTA_TOKENS,
}
_CLASS_NAMES = {"bert": "BertTokenizer", "mpnet": "MPNetTokenizer", "roberta": "RobertaTokenizer"}


class NativeTokenizer:
    """The part of a transformers tokenizer's interface that `Tokenizer` and `Network` use."""

    def __init__(
        self, backend: tokenizers.Tokenizer, special_tokens: dict[str, str], model_max_length: float
    ) -> None:
        self._backend, self.model_max_length = backend, model_max_length
        ids = {role: backend.token_to_id(token) for role, token in special_tokens.items()}
        self.unk_token_id, self.pad_token_id = ids["unk"], ids["pad"]
        self.eos_token_id = ids.get("eos")

    def __call__(
        self,
        texts: list[str],
        add_special_tokens: bool = True,
        max_length: int | None = None,
        return_special_tokens_mask: bool = False,
        **_: Any,
    ) -> dict[str, list[list[int]]]:
        if max_length is None:
            self._backend.no_truncation()
        else:
            self._backend.enable_truncation(max_length)
        encodings = self._backend.encode_batch(texts, add_special_tokens=add_special_tokens)
        result = {"input_ids": [encoding.ids for encoding in encodings]}
        if return_special_tokens_mask:
            result["special_tokens_mask"] = [encoding.special_tokens_mask for encoding in encodings]
        return result

    def decode(self, token_ids: list[int]) -> str:
        return self._backend.decode(token_ids, skip_special_tokens=False)


def load_native_tokenizer(directory: Path) -> NativeTokenizer | None:
    """Return the tokenizer in `directory`, or None if that of transformers might differ from it."""
    try:
        return _load_if_equivalent(directory)
    except Exception:  # tokenizers raises no narrower type. transformers reports invalid files.
        return None


def _load_if_equivalent(directory: Path) -> NativeTokenizer | None:
    config = hub.read_json(directory / "config.json")
    model_type = config.get("model_type")
    has_overrides = config.get("tokenizer_class") or (directory / "added_tokens.json").exists()
    if model_type not in _SPECIAL_TOKENS or has_overrides:
        return None
    backend = tokenizers.Tokenizer.from_file(str(directory / "tokenizer.json"))
    backend.no_padding()
    settings, overrides = (_read_settings(directory / name) for name in _SETTINGS_FILES)
    serialized = json.loads(backend.to_str())
    if not (
        _has_default_special_tokens(backend, serialized, model_type)
        and _has_default_components(serialized, settings, model_type)
        and _are_settings_redundant(serialized, [*settings.items(), *overrides.items()], model_type)
    ):
        return None
    max_length = settings.get("model_max_length") or float("inf")
    return NativeTokenizer(backend, _SPECIAL_TOKENS[model_type], max_length)


def _read_settings(path: Path) -> dict[str, Any]:
    return hub.read_json(path) if path.is_file() else {}


def _has_default_special_tokens(
    backend: tokenizers.Tokenizer, serialized: dict[str, Any], model_type: str
) -> bool:
    tokens = _SPECIAL_TOKENS[model_type]
    added_tokens = {token["content"] for token in serialized["added_tokens"]}
    expected_ids = [backend.token_to_id(tokens[role]) for role in ("cls", "unk", "sep")]
    return added_tokens >= {*tokens.values()} and backend.encode(tokens["unk"]).ids == expected_ids


def _has_default_components(
    serialized: dict[str, Any], settings: dict[str, Any], model_type: str
) -> bool:
    """Return True if `serialized` has the components that transformers builds from `settings`."""
    expected: dict[str, dict[str, Any]]
    if model_type == "roberta":
        model = {"type": "BPE", "dropout": None, "unk_token": None, "ignore_merges": False}
        expected = {
            "normalizer": {"type": None},
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
            "model": model | {"continuing_subword_prefix": "", "end_of_word_suffix": ""},
            "decoder": {"type": "ByteLevel"},
        }
    else:
        model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
        expected = {
            "normalizer": {
                "type": "BertNormalizer",
                "clean_text": True,
                "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
                "strip_accents": settings.get("strip_accents"),
                "lowercase": settings.get("do_lower_case", True),
            },
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "model": model | {"max_input_chars_per_word": 100},
            "decoder": {"type": "WordPiece"},
        }
    return (serialized["truncation"] or {}).get("direction") != "Left" and all(
        (serialized[component] or {}).get(key) == value
        for component, values in expected.items()
        for key, value in values.items()
    )


def _are_settings_redundant(
    serialized: dict[str, Any], settings: list[tuple[str, Any]], model_type: str
) -> bool:
    """Return True if each of `settings` has no effect, or repeats a value of `serialized`."""
    added_tokens = {str(token["id"]): dict(token) for token in serialized["added_tokens"]}
    for token in added_tokens.values():
        del token["id"]
    normalizer = serialized["normalizer"] or {}
    allowed_values: dict[str, list[Any]] = {
        "tokenizer_class": [_CLASS_NAMES[model_type], f"{_CLASS_NAMES[model_type]}Fast"],
        "added_tokens_decoder": [added_tokens],
        "add_prefix_space": [False],
        "do_lower_case": [normalizer.get("lowercase")],
        "strip_accents": [normalizer.get("strip_accents")],
        "tokenize_chinese_chars": [normalizer.get("handle_chinese_chars")],
    }
    for role, content in _SPECIAL_TOKENS[model_type].items():
        token = next(token for token in added_tokens.values() if token["content"] == content)
        options = {key: value for key, value in token.items() if key != "special"}
        allowed_values[f"{role}_token"] = [content, options]
    return all(
        key in _IGNORED_SETTINGS or value in allowed_values.get(key, []) for key, value in settings
    )
