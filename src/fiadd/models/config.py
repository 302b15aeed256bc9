"""The configuration of a model. Importing this module loads neither torch nor NumPy."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fiadd.errors import FiaddError
from fiadd.training.config import TrainingConfig
from fiadd.training.objectives import find_ignored_settings, is_custom_objective
from fiadd.validation import StrictModel, validate_choice

_TUNING_SETTINGS = ("encoder_rate", "rank")


class ModelConfig(StrictModel):
    """The encoder, its fine-tuned layers, the head's training settings and post-processing."""

    encoder: str = "bert"
    pooling: Literal["cls", "mean", "last"] | None = None  # None is the encoder's own
    max_length: Annotated[int, Field(ge=3)] = 90
    preprocess: bool = True  # False passes texts to the encoder and the n-grams unchanged
    split_long_texts: bool = True  # False truncates texts to `max_length` tokens
    # None removes case and punctuation if `preprocess` is set and they leak the label.
    remove_typography: bool | None = None
    depth: PositiveInt | None = None  # number of encoder layers to keep; None keeps all
    tuned: NonNegativeInt | Literal["all"] = 0  # number of top layers to fine-tune
    encoder_rate: PositiveFloat = 0.1  # learning rate multiplier of the fine-tuned layers
    rank: PositiveInt | None = None  # of the fine-tuned matrices' updates; None is full rank
    calibrate: bool = False
    ngrams: bool = False
    training: TrainingConfig = Field(default_factory=TrainingConfig)

    @model_validator(mode="after")
    def _check_ngrams_are_calibrated(self) -> Self:
        if self.ngrams and not self.calibrate:
            raise FiaddError(
                "ngrams=True requires calibrate=True, which fits the ensemble weights."
            )
        return self

    def get_flat_settings(self) -> dict[str, Any]:
        """Return every setting that `with_overrides` accepts, with its current value."""
        return self.model_dump(exclude={"training"}) | self.training.model_dump()

    def find_unused_settings(self) -> dict[str, str]:
        """Map each setting that has no effect in this configuration to the reason."""
        reason = f"with objective={self.training.objective_name!r}"
        unused = dict.fromkeys(find_ignored_settings(self.training.objective), reason)
        if not self.training.one_cycle:
            unused |= dict.fromkeys(["final_div_factor", "cycle_momentum"], "with one_cycle=False")
        return unused if self.tuned else unused | dict.fromkeys(_TUNING_SETTINGS, "with tuned=0")

    def get_used_training_settings(self) -> dict[str, Any]:
        """Return the settings that affect training, which `model.json` stores as `recipe`."""
        settings = self.training.model_dump() | self.model_dump(
            include={"tuned", *_TUNING_SETTINGS}
        )
        settings["objective"] = self.training.objective_name
        if checksum := getattr(self.training.objective, "checksum", None):
            settings["objective_sha256"] = checksum
        unused = self.find_unused_settings()
        return {key: value for key, value in settings.items() if key not in unused}

    def with_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return a validated copy. Each key is a field of this class or of `training`."""
        model_fields = type(self).model_fields.keys() - {"training"}
        values = dict(self) | {"training": dict(self.training)}
        if overrides.get("encoder", self.encoder) != self.encoder:
            values["depth"] = None  # A depth is specific to the encoder it was selected for.
        for key, value in overrides.items():
            validate_choice("setting", key, self.get_flat_settings())
            (values if key in model_fields else values["training"])[key] = value
        return self.validate_config(values)


def collect_objective_settings(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Move the `overrides` that only a custom objective could read into `objective_settings`."""
    if not is_custom_objective(objective := overrides.get("objective", "")):
        return dict(overrides)
    known = ModelConfig().get_flat_settings().keys() - find_ignored_settings(objective)
    result = {key: value for key, value in overrides.items() if key in known}
    settings = {key: value for key, value in overrides.items() if key not in known}
    explicit = _parse_objective_settings(overrides.get("objective_settings") or {})
    return result | {"objective_settings": explicit | _parse_objective_settings(settings)}


def _parse_objective_settings(settings: Any) -> dict[str, Any]:
    return TrainingConfig.validate_config({"objective_settings": settings}).objective_settings
