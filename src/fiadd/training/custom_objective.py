"""Load a user's loss function and check its signature. This module itself imports no torch."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from fiadd.errors import FiaddError
from fiadd.io.cells import format_items
from fiadd.training.objectives import (
    ObjectiveReference,
    format_objective_name,
    parse_function_reference,
)
from fiadd.validation import validate_choice

_DEFAULT_ARGUMENTS = (
    "representations",
    "logits",
    "labels",
    "implied_representations",
    "has_implied",
)
_OPTIONAL_ARGUMENTS = ("soft_labels", "sample_weights")  # passed only if declared by name
_ARGUMENTS = _DEFAULT_ARGUMENTS + _OPTIONAL_ARGUMENTS


@dataclass(frozen=True)
class CustomObjective:
    """A loaded loss function. Editing its file afterward does not change it."""

    objective_name: str
    function: Callable[..., Any]
    checksum: str | None  # the SHA-256 of the file; None if the function was passed directly

    def __call__(self, **arguments: Any) -> Any:
        return self.function(**arguments)

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """The function's parameters. Those of a torch module are in its `forward` method."""
        return inspect.signature(getattr(self.function, "forward", self.function)).parameters

    @cached_property
    def argument_names(self) -> list[str]:
        """The names of the tensors that the function receives."""
        has_catch_all = any(each.kind == each.VAR_KEYWORD for each in self.parameters.values())
        return [
            name
            for name in _ARGUMENTS
            if name in self.parameters or (has_catch_all and name in _DEFAULT_ARGUMENTS)
        ]

    def check_settings(self, settings: Mapping[str, Any]) -> None:
        """Raise unless the function can be called with `settings` and the standard arguments."""
        name, declared = self.objective_name, {}
        for key, parameter in self.parameters.items():
            if parameter.kind == parameter.POSITIONAL_ONLY:
                raise FiaddError(f"{name} is called with keywords, but {key} is positional-only.")
            is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if not is_variadic and key not in _ARGUMENTS:
                declared[key] = parameter.default
        for key, value in settings.items():
            if key not in declared:
                raise FiaddError(
                    f"Unknown setting {key!r}: it is neither a training setting of this objective "
                    f"nor a keyword of {name}, which declares {format_items(declared) or 'none'}."
                )
            if isinstance(value, str) and isinstance(declared[key], int | float):
                raise FiaddError(
                    f"{key} of {name} must have the type of its default, {declared[key]!r}; "
                    f"got {value!r}."
                )
        for key, default in declared.items():
            if default is inspect.Parameter.empty and key not in settings:
                raise FiaddError(
                    f"The parameter {key!r} of {name} has no value. Give it a default, set it, or "
                    f"rename it to one of: {', '.join(_ARGUMENTS)}."
                )


def load_objective(reference: ObjectiveReference, settings: Mapping[str, Any]) -> CustomObjective:
    """Return the function of a custom objective, executing its file if it is given as a string."""
    if isinstance(reference, CustomObjective):
        objective = reference
    elif callable(reference):
        objective = CustomObjective(format_objective_name(reference), reference, None)
    else:
        path, function_name = parse_function_reference(reference)
        checksum, namespace = _execute_file(path)
        if not callable(function := namespace.get(function_name)):
            names = [name for name, value in namespace.items() if inspect.isfunction(value)]
            validate_choice(f"function in {path}:", function_name, names)
        assert function is not None
        objective = CustomObjective(format_objective_name(reference), function, checksum)
    objective.check_settings(settings)
    return objective


def describe_exception(error: BaseException, file_name: str) -> str:
    """Return the type and message of `error`, with the last line of `file_name` that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).name == file_name]
    location = f" in line {lines[-1]}" if lines else ""
    return f"{type(error).__name__}{location}: {error}"


def _read_source(path: Path) -> bytes:
    if not path.is_file():
        raise FiaddError(f"The objective's file {path} does not exist (looked in {Path.cwd()}).")
    return path.read_bytes()


def _execute_file(path: Path) -> tuple[str, dict[str, Any]]:
    """Return the checksum and the global names of `path`. Each version is executed once.

    The hashed bytes are compiled directly, because importlib could use a stale bytecode cache.
    """
    source = _read_source(path)
    checksum = hashlib.sha256(source).hexdigest()
    module_name = f"_fiadd_objective_{abs(hash(path.resolve()))}_{checksum[:16]}"
    if module_name not in sys.modules:
        spec = spec_from_file_location(module_name, path)
        assert spec is not None
        sys.modules[module_name] = module = module_from_spec(spec)  # Dataclasses look it up.
        try:
            exec(compile(source, path.absolute(), "exec"), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[module_name]
            description = describe_exception(error, path.name)
            raise FiaddError(f"Importing {path} raised {description}") from error
    return checksum, vars(sys.modules[module_name])
