"""What an export omits, its scores, and its model card."""

from pathlib import Path
from typing import Any, NamedTuple

import yaml

from fiadd.encoding.hub import parse_encoder_name
from fiadd.models.metadata import ModelMetadata
from fiadd.models.model_card import LIMITATIONS, format_code_block

_STORED_SCORE_NOTES = {
    None: "These scores were computed during training. Each post was predicted by a head that was "
    "trained and calibrated without it.",
    "validation": "These scores were computed during training on the validation split, which also "
    "selected the epoch, so they are optimistic.",
    "test": "These scores were computed on the test split, which played no part in training.",
}
_USAGE = """\
```python
from transformers import pipeline

classifier = pipeline("text-classification", "PATH_OR_REPOSITORY", truncation=True)
classifier(["A first post.", "A second post."], top_k=None)
```"""
_EXPORT_LIMITATIONS = """
- Load it in float32, the default. Its last layer computes the pooling and the classification head
  with very large and very small weights: float16 overflows, and bfloat16 changes the
  probabilities. Do not quantize or fine-tune it, and do not use its last hidden state as an
  embedding.
- Use the tokenizer in this directory, which contains the preprocessing. It needs the Oniguruma
  regular expressions of the `tokenizers` library."""
_DIFFERENCES = """\
- With `truncation=True`, it reads the first {max_length} tokens of a text. Without it, a longer
  text is read further, which the scores do not cover. It never reads more than about
  {character_limit:,} characters, or a quarter as many non-ASCII ones with a byte-level tokenizer.
- It classifies texts that are empty or mostly unknown tokens. fiadd gives them no prediction.
- A text can be tokenized differently if it contains the name of a special token, or characters
  that are newer than the Unicode tables of `tokenizers`.
- Otherwise its probabilities are those that fiadd computes for the exported components with
  `FIADD_PRECISION=float32`, up to rounding."""
_CLIPPING_NOTE = """
- fiadd raises the head's log probabilities to at least -20 before calibration, and the export does
  not. Where that applies, a probability differs by at most {:.2g}."""
_MIN_REPORTED_BOUND = 1e-5


class ExportReport(NamedTuple):
    """The components that an export lacks, and the scores of the exported model."""

    omitted: dict[str, str]  # a sentence for each component
    scores: dict[str, Any]  # empty if the exported model has not been scored
    scores_note: str  # how `scores` was measured, or why it is empty


def create_report(metadata: ModelMetadata, scores: dict[str, Any] | None = None) -> ExportReport:
    """Describe an export of the source model `metadata`. `scores` overrides its stored scores."""
    omitted = _find_omitted_components(metadata)
    if scores:
        note = f"These scores were measured on {scores['rows']:,} labeled posts during the export."
        if (trained_count := scores["rows_trained_on"]) is None:
            note += " It is not known whether the model was trained on some of them."
        elif trained_count:
            note += f" They are optimistic: the model was trained on {trained_count:,} of them."
        return ExportReport(omitted, scores, note)
    if metadata.head_only:
        scores = metadata.head_only.scores
    elif omitted.keys() <= {"windows"}:
        scores = {key: value for key, value in metadata.scores.items() if key != "against_ace"}
    if not scores or "macro_f1" not in scores:
        note = "The exported model has no score. `fiadd export --data FILE` measures one."
        return ExportReport(omitted, {}, note)
    note = _STORED_SCORE_NOTES.get(scores.get("split"), "These scores are stored in the model.")
    if "windows" in omitted:
        note += (
            " Long posts were read in windows, not truncated; `fiadd export --data FILE` measures "
            "the effect of truncation too."
        )
    return ExportReport(omitted, scores, note)


def _find_omitted_components(metadata: ModelMetadata) -> dict[str, str]:
    omitted = {}
    if metadata.ngrams:
        omitted["ngrams"] = "The character n-grams: the export has the transformer alone."
    if metadata.ngrams and not metadata.head_only:
        omitted["calibration"] = (
            "The calibration, which was fitted together with the n-grams: the export overestimates "
            "the probabilities of rare classes."
        )
    if metadata.decision and len(set(metadata.decision.offsets)) > 1:
        omitted["offsets"] = (
            "The class offsets that maximize macro-F1: the export predicts the most probable "
            "class, and so predicts rare classes less often."
        )
    if metadata.encoder and metadata.encoder.split_long_texts:
        omitted["windows"] = (
            "The windows in which long posts are read: the export truncates a post to "
            f"{metadata.encoder.max_length} tokens with `truncation=True`."
        )
    return omitted


def render_export_card(
    metadata: ModelMetadata, report: ExportReport, character_limit: int, clipping_bound: float
) -> str:
    """Return the Hub model card of an export of `metadata`. Class names are in code blocks only."""
    encoder = metadata.encoder
    assert encoder is not None
    front_matter: dict[str, Any] = {
        "library_name": "transformers",
        "pipeline_tag": "text-classification",
        "tags": ["fiadd"],
    }
    if not Path(encoder.name).is_absolute():  # A local encoder's path is private.
        front_matter["base_model"] = parse_encoder_name(encoder.name)[0]
    settings = {
        "classes": list(map(str, metadata.classes)),
        "encoder": front_matter.get("base_model", "a local directory"),
        **encoder.model_dump(exclude={"name", "identity", "split_long_texts"}),
        "encoder_layers": metadata.depth,
        "fine_tuned": metadata.tuned,
        "training_posts": metadata.data.get("rows"),
    }
    differences = "".join(f"- Not exported. {text}\n" for text in report.omitted.values())
    differences += _DIFFERENCES.format(
        max_length=encoder.max_length, character_limit=character_limit
    )
    if clipping_bound >= _MIN_REPORTED_BOUND:
        differences += _CLIPPING_NOTE.format(clipping_bound)
    sections = [
        f"---\n{yaml.safe_dump(front_matter, sort_keys=False)}---",
        "# A text classifier exported from fiadd",
        "This directory contains no code, no pickles and no training text.",
        format_code_block(settings),
        "## Use",
        _USAGE,
        "## Scores of this export",
        report.scores_note,
        format_code_block(report.scores),
        "## Differences from the source model",
        differences,
        "## Limits",
        LIMITATIONS + _EXPORT_LIMITATIONS,
    ]
    if metadata.scores or metadata.notes:
        sections += [
            "## The source model",
            "This section describes the model in fiadd, with all of its components.",
            *metadata.notes,
            "Its scores:" if metadata.scores else "",
            format_code_block(metadata.scores),
        ]
    return "\n\n".join(filter(None, sections)) + "\n"
