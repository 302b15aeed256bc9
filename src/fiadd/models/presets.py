"""Named model configurations (the `recipe` option), and the automatic selection among them.

Importing this module loads neither torch nor NumPy.
"""

__lazy_modules__ = ["fiadd.encoding.encoder", "fiadd.encoding.packed"]

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fiadd.encoding.encoder import Encoder, select_encoder_name
from fiadd.encoding.packed import is_supported
from fiadd.errors import FiaddError
from fiadd.models.config import ModelConfig
from fiadd.models.cost import SMALL_DATASET_ROWS, estimate_cost
from fiadd.validation import validate_choice

_FINE_TUNING_SCHEDULE = {
    **{"epochs": 2, "batch_size": 32, "one_cycle": True, "patience": None},
    **{"majority": 2, "standardise": False, "weight_decay": 0.01, "draws": 8},
    **{"input_dropout": 0.1, "hidden_dropout": 0.1},
}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"encoder": "bert", "pooling": "cls", "preprocess": False, "split_long_texts": False},
    "frozen": {"encoder": "mpnet", "calibrate": True, "ngrams": True},
    "tuned": {
        **{"encoder": "roberta", "tuned": 4, "calibrate": True, "ngrams": True},
        **{"rank": 16, "encoder_rate": 0.05, "objective": "ace", **_FINE_TUNING_SCHEDULE},
    },
}

_TEXT_SETTINGS = (
    *("encoder", "pooling", "max_length"),
    *("preprocess", "split_long_texts", "remove_typography"),
)
_IMPLIED_SETTINGS = ("spread", "pool_spread", "seed_on_implied")
_MIN_CALIBRATION_ROWS = 200  # Fewer held-out rows are too noisy to fit a calibrator on.
_MIN_FINE_TUNING_ROWS = 500
_MAX_NGRAM_CLASSES = 50  # The n-gram weights take up to 1 MB for each class.
# More and larger optimizer steps in each epoch.
_SMALL_DATASET_OVERRIDES = {"batch_size": 16, "majority": None, "encoder_rate": 0.1}
_TIME_BUDGET_MINUTES = 12
_TIME_BUDGET_ROWS = 5000  # Above this row count, the budget grows with the square root of the rows.
_MAX_HIDDEN_STATE_BYTES = 4e9  # Fine-tuning holds the output of the frozen layers in memory.


@dataclass(frozen=True)
class PresetRequest:
    """A preset name or "auto", with overrides. `select_preset` resolves it for a dataset."""

    name: str
    overrides: Mapping[str, Any]

    def __post_init__(self) -> None:
        """Reject an unknown name, or an unknown or unused setting, before any expensive work."""
        validate_choice("recipe", self.name, ["auto", *PRESETS])
        config = get_preset_config("frozen" if self.name == "auto" else self.name, self.overrides)
        if self.name != "auto":
            self.reject_unused_overrides(config.find_unused_settings(), self.name)

    def reject_unused_overrides(self, unused: Mapping[str, str], preset_name: str) -> None:
        """Raise if an override is in `unused`, which maps settings to why they have no effect."""
        for key, value in self.overrides.items():
            if key in unused:
                raise FiaddError(
                    f"{key}={value} has no effect {unused[key]} (recipe {preset_name!r}). "
                    "Remove it, or change the setting or input that disables it."
                )


def get_preset_config(name: str, overrides: Mapping[str, Any]) -> ModelConfig:
    """Return the configuration of the preset `name`, with `overrides` applied.

    With `tuned=0`, the head trains on the schedule for frozen encoders in every preset.
    """
    preset = PRESETS[validate_choice("recipe", name, PRESETS)]
    config = ModelConfig().with_overrides(preset).with_overrides(overrides)
    if name == "tuned" and not config.tuned:
        preset = {key: preset[key] for key in preset if key not in _FINE_TUNING_SCHEDULE}
        config = ModelConfig().with_overrides(preset).with_overrides(overrides)
    return config


def select_preset(
    request: PresetRequest,
    texts: Sequence[str] | None,
    row_count: int,
    class_count: int,
    has_implied: bool = False,
    validation_count: int | None = None,
) -> tuple[str, ModelConfig]:
    """Return the preset's name and configuration. `texts` is None for precomputed vectors.

    "auto" selects the most accurate preset that suits the dataset's size and the device. The
    preset's calibration and n-grams are disabled where the dataset cannot support them. An
    override that would have no effect is an error. `validation_count` is the number of the rows
    that form a given validation split.
    """
    name, overrides = request.name, request.overrides
    if name == "auto" and "tuned" in overrides:
        name = "tuned" if get_preset_config("frozen", overrides).tuned else "frozen"
    elif name == "auto":
        name = "frozen"
        if texts and row_count >= _MIN_FINE_TUNING_ROWS:
            tuning_overrides = _add_encoder_override("tuned", overrides, texts)
            if epochs := _count_epochs_within_budget(tuning_overrides, texts):
                size_overrides = _SMALL_DATASET_OVERRIDES if row_count < SMALL_DATASET_ROWS else {}
                name, overrides = "tuned", {"epochs": epochs, **size_overrides, **tuning_overrides}
    config = get_preset_config(name, _add_encoder_override(name, overrides, texts))

    unused = config.find_unused_settings()
    if texts is None:
        unused |= dict.fromkeys(_TEXT_SETTINGS, "on precomputed vectors")
    if not has_implied:
        unused |= dict.fromkeys(_IMPLIED_SETTINGS, "without implied texts")
    unsupported = _find_unsupported_components(
        texts is not None, row_count, class_count, validation_count
    )
    unsupported = {key: reason for key, reason in unsupported.items() if getattr(config, key)}
    request.reject_unused_overrides(unused | unsupported, name)
    return name, config.with_overrides(dict.fromkeys(unsupported, False))


def _add_encoder_override(
    name: str, overrides: Mapping[str, Any], texts: Sequence[str] | None
) -> Mapping[str, Any]:
    """Unless `overrides` names an encoder, select one that can represent `texts`."""
    if "encoder" in overrides or name == "paper" or not texts:
        return overrides
    return {"encoder": select_encoder_name(PRESETS[name]["encoder"], texts), **overrides}


def _find_unsupported_components(
    has_texts: bool, row_count: int, class_count: int, validation_count: int | None
) -> dict[str, str]:
    """Map `calibrate` and `ngrams` to the reason why the dataset cannot support them, if any."""
    min_rows = max(_MIN_CALIBRATION_ROWS, 10 * class_count)
    if (validation_count or row_count) < min_rows:
        rows = "validation rows" if validation_count else "rows"
        return dict.fromkeys(["calibrate", "ngrams"], f"with fewer than {min_rows:,} {rows}")
    if not has_texts:
        return {"ngrams": "on precomputed vectors"}
    if class_count > _MAX_NGRAM_CLASSES:
        return {"ngrams": f"with more than {_MAX_NGRAM_CLASSES} classes"}
    return {}


def _count_epochs_within_budget(overrides: Mapping[str, Any], texts: Sequence[str]) -> int:
    """Return the number of fine-tuning epochs that fit the time and memory budgets; 0 if none."""
    config = get_preset_config("tuned", overrides)
    encoder = Encoder(config.encoder)
    if not is_supported(encoder.config):
        return 0
    cost = estimate_cost(config, encoder, texts)
    if cost.hidden_state_bytes > _MAX_HIDDEN_STATE_BYTES:
        return 0
    budget_seconds = 60 * _TIME_BUDGET_MINUTES * math.sqrt(max(1, len(texts) / _TIME_BUDGET_ROWS))
    target_epochs = config.training.epochs + (SMALL_DATASET_ROWS <= len(texts) < 10_000)
    max_epochs = int(budget_seconds / cost.epoch_seconds)  # "frozen" would encode as long.
    return max(0, min(target_epochs, max_epochs))
