"""Reading params.yaml, and merging the overrides of the command line into it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fiadd.config.sections import EncodingConfig, Overrides
from fiadd.config.workflow import WorkflowConfig
from fiadd.errors import FiaddError
from fiadd.io.yaml_file import read_yaml
from fiadd.training.config import TrainingConfig
from fiadd.validation import StrictModel

_DEFAULTED_SECTIONS: dict[str, type[StrictModel]] = {
    "training": TrainingConfig,
    "encoding": EncodingConfig,
}


def load_config(path: Path, overrides: Mapping[str, Any]) -> WorkflowConfig:
    """Read and validate the YAML file at `path`, with `overrides` merged into it.

    In `training` and `encoding`, the file's values count as set only where they differ from the
    defaults. A `training` value in `overrides` also replaces a study's own.
    """
    try:
        values = read_yaml(path)
        for name, model in _DEFAULTED_SECTIONS.items():
            if isinstance(values.get(name), dict):
                values[name] = _remove_defaults(name, model, values[name])
        config = WorkflowConfig.validate_config(_merge_recursively(values, overrides))
    except FiaddError as error:
        raise FiaddError(f"Invalid configuration ({path.name}, --config). {error}") from None
    for study in config.studies.values():
        for key in overrides.get("training", ()):
            study.training.pop(key, None)
    return config


def _remove_defaults(name: str, model: type[StrictModel], values: Overrides) -> Overrides:
    try:
        return model.validate_config(values).model_dump(exclude_defaults=True)
    except FiaddError as error:
        raise FiaddError(f"{name} is invalid. {error}") from None


def _merge_recursively(values: Any, overrides: Any) -> Any:
    if not (isinstance(values, Mapping) and isinstance(overrides, Mapping)):
        return overrides
    merged = {key: _merge_recursively(values.get(key), value) for key, value in overrides.items()}
    return {**values, **merged}
