"""Prepare a fit: resolve the configuration to the values that are used, and encode the texts."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fiadd.encoding.encoder import Encoder
from fiadd.encoding.fine_tuning import FrozenBackbone, TunedEncoder, get_tuned_layer_range
from fiadd.errors import FiaddError
from fiadd.io.cells import format_items
from fiadd.models.config import ModelConfig
from fiadd.models.cost import estimate_training_seconds
from fiadd.models.dataset import EncodedDataset, TextDataset, clean_texts
from fiadd.models.ensemble import FeatureExtractor, FitOptions, get_encoder
from fiadd.models.model import find_unreadable_texts
from fiadd.models.presets import PresetRequest, select_preset
from fiadd.models.progress import ProgressReporter, ignore_progress
from fiadd.models.typography_leak import find_typography_leak
from fiadd.training.config import TrainingConfig
from fiadd.training.custom_objective import CustomObjective, load_objective
from fiadd.training.objectives import is_custom_objective

logger = logging.getLogger(__name__)

_LOW_DIMENSION = 256


@dataclass(frozen=True)
class PreparedFit:
    """The encoded dataset and the resolved settings, from which `train_model` trains."""

    preset_name: str | None  # None if `prepare_fit` was given a ModelConfig
    config: ModelConfig
    options: FitOptions
    dataset: EncodedDataset
    extractor: FeatureExtractor | None  # None if `prepare_fit` was given an EncodedDataset
    excluded_count: int  # rows that are not in `dataset` because their text is unreadable

    def with_objective(self, objective: str) -> "PreparedFit":
        return replace(self, config=self.config.with_overrides({"objective": objective}))


def prepare_fit(
    dataset: TextDataset | EncodedDataset,
    config: ModelConfig | PresetRequest,
    options: FitOptions | None = None,
    progress: ProgressReporter = ignore_progress,
    on_preset_selected: Callable[[str, ModelConfig, float], object] | None = None,
) -> PreparedFit:
    """Select the preset, exclude unreadable texts, and encode the others.

    `on_preset_selected` receives its name, its configuration and the estimated training seconds.
    """
    options, row_count = options or FitOptions(), len(dataset.labels)
    preset_name, request, extractor = None, None, None
    dataset, stopping_mask = _drop_trivial_targets(dataset), options.early_stopping_mask
    texts = dataset.texts if isinstance(dataset, TextDataset) else None
    has_implied = any(dataset.implied if isinstance(dataset, TextDataset) else dataset.has_implied)
    if isinstance(config, PresetRequest):
        request, class_count = config, len(dataset.classes)
        validation_count = None if stopping_mask is None else int(stopping_mask.sum())
        preset_name, config = select_preset(
            request, texts, row_count, class_count, has_implied, validation_count
        )
        # Explicit values take precedence over the adjustments for small datasets.
        if "batch_size" in request.overrides:
            options = replace(options, shrink_batches=False)
        if "patience" in request.overrides:
            options = replace(options, require_early_stopping=True)
    training = config.training.get_effective_config(has_implied)
    if is_custom_objective(training.objective):  # Loaded once, so that all runs use one version.
        objective = load_objective(training.objective, training.objective_settings)
        training = training.model_copy(update={"objective": objective})
    _reject_ignored_targets(dataset, training)
    config = config.model_copy(update={"training": training})

    if isinstance(dataset, TextDataset):
        config = _resolve_typography(config, dataset)
        extractor = create_feature_extractor(config, options.cache, options.trust_remote_code)
        config = _limit_layer_counts(config, get_encoder(extractor), request)
        if preset_name and on_preset_selected:
            encoder = get_encoder(extractor)
            seconds = estimate_training_seconds(
                config, encoder, dataset.texts, dataset.labels, options.train_mask
            )
            on_preset_selected(preset_name, config, seconds)
        implied = clean_texts((text or "" for text in dataset.implied), config.preprocess)
        texts = clean_texts(dataset.texts, config.preprocess)
        dataset = replace(dataset, texts=texts, implied=implied)
        if options.exclude_unreadable:
            dataset, options = _exclude_unreadable_texts(dataset, get_encoder(extractor), options)
        dataset = _encode_dataset(dataset, extractor, progress)
    elif config.tuned or config.depth:
        raise FiaddError(
            f"tuned={config.tuned!r} and depth={config.depth!r} require texts as input: "
            "precomputed vectors have no layers to tune."
        )

    batch_size = training.batch_size
    if options.shrink_batches and batch_size and dataset.inputs.shape[1] < _LOW_DIMENSION:
        # One step changes such a head little, so one batch per epoch would underfit.
        train_count = (
            len(dataset.labels) if options.train_mask is None else options.train_mask.sum()
        )
        batch_size = min(batch_size, max(4, int(train_count) // 4))
    training = config.training.get_effective_config(bool(dataset.has_implied.any()))
    training = training.model_copy(update={"batch_size": batch_size})
    config = config.model_copy(update={"training": training})
    options, excluded_count = replace(options, shrink_batches=False), row_count - len(dataset.keys)
    return PreparedFit(preset_name, config, options, dataset, extractor, excluded_count)


def _resolve_typography(config: ModelConfig, dataset: TextDataset) -> ModelConfig:
    """Unless `remove_typography` is set, enable it if case or punctuation leaks the label."""
    if config.remove_typography is not None or not config.preprocess:
        return config
    texts = clean_texts(dataset.texts, config.preprocess)
    if leak := find_typography_leak(texts, dataset.labels, dataset.classes):
        logger.warning(
            "Formatting leaks the label: %s. The model therefore ignores case, punctuation and "
            "spacing. If they carry meaning in your task, set remove_typography=false.",
            leak.describe(),
        )
    return config.model_copy(update={"remove_typography": leak is not None})


def _drop_trivial_targets(dataset: TextDataset | EncodedDataset) -> TextDataset | EncodedDataset:
    """Remove one-hot soft labels and equal weights, so that the result is exactly as without."""
    if dataset.soft_labels is not None and (dataset.soft_labels.max(1) == 1).all():
        dataset = replace(dataset, soft_labels=None)
    if dataset.sample_weights is not None and not np.ptp(dataset.sample_weights):
        dataset = replace(dataset, sample_weights=None)
    return dataset


def _reject_ignored_targets(dataset: TextDataset | EncodedDataset, config: TrainingConfig) -> None:
    """Raise if there is no cross-entropy term and the objective's own term ignores the targets."""
    objective = config.objective
    used = (
        objective.argument_names if isinstance(objective, CustomObjective) else ["sample_weights"]
    )
    for name in ("soft_labels", "sample_weights"):
        if config.beta == 0 and getattr(dataset, name) is not None and name not in used:
            raise FiaddError(
                f"With beta=0 there is no cross-entropy term, and {config.objective_name} does not "
                f"read {name}, so they would have no effect. Set beta above 0."
            )


def create_feature_extractor(
    config: ModelConfig, cache: bool = False, trust_remote_code: bool = False
) -> FeatureExtractor:
    """Return the object that converts texts into the inputs of the head."""
    settings = config.model_dump(
        include={"pooling", "max_length", "preprocess", "split_long_texts"}
    )
    settings["remove_typography"] = bool(config.remove_typography)
    encoder = Encoder(config.encoder, cache=cache, trust_remote_code=trust_remote_code, **settings)
    if not (config.depth or config.tuned):
        return encoder
    layers = get_tuned_layer_range(encoder, config.depth, config.tuned)
    return FrozenBackbone(encoder, layers) if layers else TunedEncoder(encoder, layers.stop, {})


def _limit_layer_counts(
    config: ModelConfig, encoder: Encoder, request: PresetRequest | None
) -> ModelConfig:
    """Limit `depth` and `tuned` to the encoder's layer count. An override above it is an error."""
    if not (config.depth or config.tuned):
        return config
    layers = get_tuned_layer_range(encoder, config.depth, config.tuned)
    limited: dict[str, Any] = {}
    for key in ("depth", "tuned"):
        if isinstance(value := getattr(config, key), int) and value > layers.stop:
            if request and key in request.overrides:
                raise FiaddError(
                    f"{key}={value} exceeds the {layers.stop} available layers of {encoder.name}."
                )
            limited[key] = layers.stop
    return config.with_overrides(limited)


def _exclude_unreadable_texts(
    dataset: TextDataset, encoder: Encoder, options: FitOptions
) -> tuple[TextDataset, FitOptions]:
    """Drop unreadable implied texts, training rows and rows of `early_stopping_mask`."""
    implied = [text or "" for text in dataset.implied]
    is_dropped = find_unreadable_texts(encoder, implied)
    if dropped_count := sum(bool(implied[index].strip()) for index in np.flatnonzero(is_dropped)):
        logger.warning("Implied texts excluded as mostly unknown tokens: %d.", dropped_count)
    implied = ["" if dropped else text for text, dropped in zip(implied, is_dropped, strict=True)]
    is_training = np.ones(len(implied), bool) if options.train_mask is None else options.train_mask
    stopping_mask = options.early_stopping_mask
    is_used = is_training if stopping_mask is None else is_training | stopping_mask
    is_kept = ~(find_unreadable_texts(encoder, dataset.texts) & is_used)
    if stopping_mask is not None and stopping_mask.any() and not is_kept[stopping_mask].any():
        raise FiaddError(
            f"Every validation post is empty or mostly unknown tokens for {encoder.name}."
        )
    lost_classes = np.setdiff1d(dataset.labels[is_training], dataset.labels[is_training & is_kept])
    if len(lost_classes):
        raise FiaddError(
            f"Every post labeled {format_items(dataset.classes[index] for index in lost_classes)} "
            f"is empty or mostly unknown tokens for the encoder {encoder.name}. Use a multilingual "
            "encoder, such as xlmr."
        )
    if not is_kept.all():
        logger.warning(
            "Posts excluded from training as empty or mostly unknown tokens for %s: %d of %d.",
            encoder.name,
            (~is_kept).sum(),
            is_used.sum(),
        )
    masks = {name: getattr(options, name) for name in ("train_mask", "early_stopping_mask")}
    masks = {name: mask[is_kept] for name, mask in masks.items() if mask is not None}
    return replace(dataset, implied=implied).select_rows(is_kept), replace(options, **masks)


def _encode_dataset(
    dataset: TextDataset, extractor: FeatureExtractor, progress: ProgressReporter
) -> EncodedDataset:
    has_implied = np.array([bool(text) for text in dataset.implied])
    with progress("Encoding", len(has_implied) + int(has_implied.sum())) as advance:
        inputs = extractor.encode(dataset.texts, advance)
        truncated_post_count = extractor.truncated
        implied = extractor.encode(filter(None, dataset.implied), advance)
    extractor.truncated = truncated_post_count  # Implied texts are not counted.
    return EncodedDataset(
        dataset.texts,
        dataset.labels,
        dataset.classes,
        inputs,
        has_implied,
        implied,
        dataset.groups,
        dataset.soft_labels,
        dataset.sample_weights,
    )
