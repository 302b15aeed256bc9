"""The base class of every configuration model, and validation of names."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from fiadd.errors import FiaddError

# The name of a union's member, which pydantic appends to the location of an error.
_UNION_MEMBER = re.compile(r"(constrained-)?(int|float|str|bool)|[a-z-]+\[.+\]")


class StrictModel(BaseModel):
    """An immutable, typed model. An unknown key or invalid value raises an error that names it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            validate_choice("key", str(key), cls.model_fields)
        return values

    @classmethod
    def validate_config(cls, values: Any) -> Self:
        """Validate `values`, and report all validation errors in one `FiaddError`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise FiaddError(_format_errors(error.errors())) from None


def validate_choice(kind: str, name: str, choices: Iterable[str]) -> str:
    """Return `name` if it is in `choices`; otherwise raise, suggesting the closest match."""
    choices = list(choices)
    if name not in choices:
        matches = difflib.get_close_matches(name, choices, 1)
        hint = f" Did you mean {matches[0]!r}?" if matches else ""
        raise FiaddError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")
    return name


def _format_errors(errors: Iterable[Any]) -> str:
    """Return one sentence for each invalid value. A union has one error for each of its types."""
    errors_by_location = defaultdict(list)
    for error in errors:
        keys = list(map(str, error["loc"]))
        if len(keys) > 1 and _UNION_MEMBER.fullmatch(keys[-1]):
            keys.pop()
        errors_by_location[".".join(keys)].append(error)
    return " ".join(
        (f"In {location}: " if location else "") + _format_alternatives(alternatives)
        for location, alternatives in errors_by_location.items()
    )


def _format_alternatives(errors: list[Any]) -> str:
    first = errors[0]
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    expected, *others = (error["msg"].partition(", unable to")[0] for error in errors)
    message = " or ".join([expected, *(x.removeprefix("Input should be ") for x in others)])
    return f"{message}." if first["type"] == "missing" else f"{message}, not {first['input']!r}."
