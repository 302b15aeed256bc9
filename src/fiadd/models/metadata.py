"""Formats 1 and 2 of a model directory: its file names and the schema of `model.json`."""

from typing import Any, Final, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from fiadd.errors import FiaddError
from fiadd.validation import StrictModel

CURRENT_FORMAT: Final = 2

WEIGHTS_FILE = "head.safetensors"
METADATA_FILE = "model.json"
MODEL_CARD_FILE = "README.md"
LAYERS_FILE = "layers.safetensors"  # only if `tuned`
NGRAMS_FILE = "ngrams.safetensors"  # only if `ngrams`
HASHES_FILE = "training_hashes.safetensors"  # only in format 2, for a model trained on texts


class EncoderRecord(StrictModel):
    """A reference to the encoder that a head was trained on. Its weights are not copied.

    Format 1 has none of the fields with defaults, so the defaults define how it reads texts.
    """

    name: str
    identity: str
    pooling: Literal["mean", "cls", "last"]
    max_length: PositiveInt
    prompt: str = ""
    preprocess: bool = True
    split_long_texts: bool = False
    remove_typography: bool = False


class ColumnNames(StrictModel):
    """The columns of the training file, which are the defaults of `predict` and `evaluate`."""

    text: str = "text"
    label: str = "label"
    implied: str | None = None


class Calibrator(StrictModel):
    """The parameters that map the members' logits to calibrated probabilities and a class."""

    weights: list[float]  # one for each member: the head, then the n-gram classifier
    biases: list[float]  # one for each class
    offsets: list[float]  # added to the log probabilities to select the class


class HeadOnlyRecord(StrictModel):
    """What an export uses: the head without n-grams, predicting its most probable class."""

    calibrator: Calibrator  # with one weight, and offsets of 0
    scores: dict[str, Any]


class ModelMetadata(StrictModel):
    """The content of `model.json`. No field contains training text."""

    format: Literal[1, 2] = CURRENT_FORMAT
    classes: list[str | bool | int | float] = Field(min_length=1)  # in the order of the outputs
    encoder: EncoderRecord | None  # None for a head trained on precomputed vectors
    recipe: dict[str, Any]  # training settings; not validated, so the schema is free to change
    seed: int
    depth: PositiveInt | None = None  # number of encoder layers to keep; None keeps all
    tuned: bool = False  # whether LAYERS_FILE replaces some encoder weights
    ngrams: bool = False
    decision: Calibrator | None = None  # None leaves the head's probabilities uncalibrated
    head_only: HeadOnlyRecord | None = Field(default=None, exclude_if=lambda value: value is None)
    columns: ColumnNames = ColumnNames()
    data: dict[str, Any] = Field(default_factory=dict)  # names and counts of the training data
    scores: dict[str, Any] = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)  # how the scores were measured
    checksums: dict[str, str] = Field(default_factory=dict)  # SHA-256 by file name; not in format 1

    @model_validator(mode="after")
    def _check_calibrator_shape(self) -> Self:
        if self.decision:
            expected = [1 + self.ngrams, len(self.classes), len(self.classes)]
            actual = [len(values) for _, values in self.decision]
            if actual != expected:
                raise FiaddError(
                    f"The weights, biases and offsets of decision must have the lengths "
                    f"{expected}; got {actual}."
                )
        return self
