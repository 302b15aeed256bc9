"""The hyperparameters of one training run. Imports no torch or numpy."""

import contextlib
import json
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from fiadd.errors import FiaddError
from fiadd.training.objectives import (
    ObjectiveReference,
    find_ignored_settings,
    format_objective_name,
    get_objective,
    validate_objective,
)
from fiadd.validation import StrictModel


def _parse_setting(value: Any) -> Any:
    """Convert a NumPy value, or a string that spells a number, a boolean or JSON."""
    if isinstance(value, str):
        for parse in (json.loads, float):
            with contextlib.suppress(ValueError):
                return parse(value.lower() if value in ("True", "False") else value)
    if isinstance(value, tuple):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _serialize_objective(reference: ObjectiveReference) -> str:
    return reference if isinstance(reference, str) else format_objective_name(reference)


DropoutRate = Annotated[float, Field(ge=0, lt=1)]
Spread = Literal["implied", "posts", "posts_detached"]


class TrainingConfig(StrictModel):
    """The hyperparameters for training a head. params.yaml documents each field."""

    objective: Annotated[
        ObjectiveReference,
        BeforeValidator(validate_objective),
        PlainSerializer(_serialize_objective),
    ] = "fiadd"
    # The keyword arguments of a custom objective.
    objective_settings: dict[str, Annotated[JsonValue, BeforeValidator(_parse_setting)]] = {}
    alpha: NonNegativeFloat = 1.0
    beta: Annotated[float, Field(ge=0, le=1)] = 0.5
    gamma: NonNegativeFloat = 2.0
    class_weighted: bool = False
    subclusters: PositiveInt = 3
    neighbours: PositiveInt = 2
    draws: Annotated[int, Field(ge=2)] = 48
    random_epochs: Annotated[int, Field(ge=0)] = 2
    seed_on_implied: bool = False
    balance_subclusters: bool = False
    spread: Spread = "implied"
    pool_spread: bool = False
    temperature: PositiveFloat = 0.3

    class_weight_power: NonNegativeFloat | None = None
    hidden: PositiveInt = 128
    standardise: bool = True
    input_dropout: DropoutRate = 0.2
    hidden_dropout: DropoutRate = 0.3
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.1
    one_cycle: bool = False
    final_div_factor: PositiveFloat = 1e4
    cycle_momentum: bool = False
    batch_size: PositiveInt | None = 256
    majority: PositiveFloat | None = None
    epochs: PositiveInt = 30
    patience: PositiveInt | None = 6
    averaged_epochs: PositiveInt = 1

    @model_validator(mode="after")
    def _validate_beta(self) -> Self:
        if self.beta == 0 and get_objective(self.objective).positives:
            raise FiaddError(f"{self.objective} needs beta above 0 to train its output layer.")
        return self

    @property
    def objective_name(self) -> str:
        """The name of `objective` in a saved model. It contains no directory."""
        return format_objective_name(self.objective)

    def get_effective_config(self, has_implied: bool) -> Self:
        """Return the canonical equivalent config, so that equivalent runs compare equal.

        Fields that the objective does not read are reset to their defaults. Without implied texts,
        FiADD is ADD-foc.
        """
        name = self.objective
        if name == "fiadd" and not has_implied:
            name = "add_foc"
        fields = type(self).model_fields
        defaults = {key: fields[key].default for key in find_ignored_settings(name)}
        return self.model_copy(update={**defaults, "objective": name})
