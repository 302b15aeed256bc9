"""The sections of params.yaml that all studies share: data, encoding, objectives and variants."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, PositiveInt, model_validator

from fiadd.datasets.registry import Dataset
from fiadd.errors import FiaddError
from fiadd.models.presets import PRESETS
from fiadd.training.objectives import parse_function_reference
from fiadd.validation import StrictModel, validate_choice

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.]*$")]
PresetName = Annotated[str, AfterValidator(lambda name: validate_choice("recipe", name, PRESETS))]
Overrides = dict[str, Any]  # TrainingConfig or ModelConfig fields, validated once applied.


class OwnData(StrictModel):
    """A user's labeled file. `labels` starts with the negative class."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: Path
    text: str
    label: str
    labels: Annotated[list[str], Field(min_length=2)]
    implied: str | None = None
    split: str | None = None
    id: str | None = None
    item: str | None = None
    annotator: str | None = None
    merged: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    header: bool = True
    format: str | None = None

    @model_validator(mode="after")
    def _validate_labels(self) -> Self:
        if len({label.strip().casefold() for label in self.labels}) < len(self.labels):
            raise FiaddError(f"labels contains a duplicate: {self.labels}.")
        if self.merged == self.labels[0]:
            raise FiaddError(f"merged must differ from the first label, {self.merged!r}.")
        if self.item and self.id:
            raise FiaddError("id cannot be combined with item, which is then the post's id.")
        return self

    def to_dataset(self, name: str) -> Dataset:
        labels = tuple(self.labels)
        implied_labels = labels if self.implied else ()
        return Dataset(
            name, labels, "your own file", implied_labels, self.merged, has_votes=bool(self.item)
        )


class OwnObjective(StrictModel):
    """A user's loss function, "FILE.py:FUNCTION", and its keyword arguments."""

    function: str
    settings: Overrides = {}

    @model_validator(mode="before")
    @classmethod
    def _expand_string(cls, value: Any) -> Any:
        return {"function": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _validate_function(self) -> Self:
        parse_function_reference(self.function)
        return self


class DataConfig(StrictModel):
    validation: Annotated[float, Field(gt=0, lt=0.5)] = 0.1
    test: Annotated[float, Field(gt=0, lt=0.5)] = 0.2
    own: dict[Name, OwnData] = {}


class EncodingConfig(StrictModel):
    pooling: Literal["cls", "mean", "last"] = "cls"
    max_length: Annotated[int, Field(ge=3)] = 90
    shards: PositiveInt | None = None


class Variant(StrictModel):
    """Named overrides of the main runs. With `recipe`, a run trains a detector, not a head."""

    training: Overrides = {}
    implied: Literal["own", "shuffled", "random"] = "own"
    recipe: PresetName | None = None
    rows: PositiveInt | None = None
    together: list[str] = []
    implied_posts: bool = False
    soft_labels: bool = False

    @model_validator(mode="after")
    def _validate_recipe_options(self) -> Self:
        if self.recipe and self.implied != "own":
            raise FiaddError(f"implied: {self.implied} cannot be combined with recipe.")
        if self.recipe and self.soft_labels:
            raise FiaddError("soft_labels cannot be combined with recipe; use fiadd train --item.")
        if not self.recipe and (self.rows or self.together or self.implied_posts):
            raise FiaddError("rows, together and implied_posts require recipe.")
        return self
