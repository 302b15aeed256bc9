"""The model card: a model's architecture, scores and limitations."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from fiadd.models.metadata import HASHES_FILE, ModelMetadata

MODEL_CARD_TITLE = "# A classifier trained with fiadd"
LIMITATIONS = """\
- The scores apply to texts like the training data. On another platform, period or language they
  may be far lower, so measure them there.
- The model reproduces the judgments and biases of its training labels. Abuse classifiers
  are known to flag dialects, reclaimed slurs, counter-speech and mere mentions of a group.
- It classifies one text without context.
- It is a research tool. Do not base a decision about a person on its output alone.
- The license terms of the encoder and of the training data also apply to it."""
_UNREADABLE_NOTE = """
- It gives no prediction for a text that is empty or mostly unknown tokens."""
_UNCALIBRATED_NOTE = """
- Rare classes have larger weights in training, so their probabilities are overestimated."""
_CALIBRATED_NOTE = """
- The probabilities are calibrated on held-out posts, and so assume the class frequencies of the
  training data. The predicted class also applies offsets that maximize macro-F1, so it is not
  always the most probable class."""
_TRUNCATION_NOTE = """
- It ignores everything after the encoder's `max_length` tokens."""
_HASHES_NOTE = f"""
- `{HASHES_FILE}` has a salted 40-bit hash of each text used for training or
  calibration, with which `fiadd evaluate` counts such rows. It stores no text or label, but anyone
  who has the file can test whether a text that they know or guess was used. If that is sensitive,
  delete the file before sharing the model. The predictions do not depend on it."""


def render_model_card(metadata: ModelMetadata, has_hashes: bool = False) -> str:
    """Return Markdown. User-supplied names appear only in code blocks, so they are not markup."""
    fields = {"classes", "encoder", "depth", "columns", "data", "seed"}
    encoder_kind = "fine-tuned" if metadata.tuned else "frozen"
    ensemble = ", ensembled with hashed character n-grams" if metadata.ngrams else ""
    limitations = LIMITATIONS + _UNREADABLE_NOTE
    limitations += _CALIBRATED_NOTE if metadata.decision else _UNCALIBRATED_NOTE
    if metadata.encoder and not metadata.encoder.split_long_texts:
        limitations += _TRUNCATION_NOTE
    sections = [
        MODEL_CARD_TITLE,
        f"A classification head on a {encoder_kind} encoder{ensemble}. "
        "This directory contains no training text.",
        format_code_block(metadata.model_dump(include=fields)),
        "## Use",
        "    fiadd predict MODEL_DIRECTORY posts.csv --out predictions.csv"
        if metadata.encoder
        else "    FiADDClassifier.load(MODEL_DIRECTORY).predict(vectors)",
        "## Scores",
        format_code_block(metadata.scores) or "It has not been scored on held-out data.",
        *metadata.notes,
        "## Limits",
        limitations + _HASHES_NOTE * has_hashes,
        "## Training settings",
        format_code_block(metadata.recipe),
    ]
    return "\n\n".join(sections) + "\n"


def format_code_block(values: Mapping[str, Any]) -> str:
    return "\n".join(_format_lines(values, "    "))


def _format_lines(values: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, value in values.items():
        name = " ".join(str(key).split())
        if isinstance(value, Mapping) and value:
            yield f"{indent}{name}:"
            yield from _format_lines(value, indent + "  ")
        elif value not in (None, {}):
            yield f"{indent}{name}: {json.dumps(_round_floats(value), ensure_ascii=False)}"


def _round_floats(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_round_floats(item) for item in value]
    return float(f"{value:.3g}") if isinstance(value, float) else value
