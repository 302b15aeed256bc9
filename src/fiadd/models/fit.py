"""`fit_model`, through which the workflow, the command line and the estimator fit every model."""

__lazy_modules__ = ["fiadd.models.calibration", "fiadd.models.ngrams"]

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fiadd.datasets.splits import FOLD_COUNT, assign_splits, make_fold_masks
from fiadd.encoding.fine_tuning import FrozenBackbone, TunedEncoder
from fiadd.models.calibration import fit_calibrator
from fiadd.models.config import ModelConfig
from fiadd.models.cost import (
    FINE_TUNING_HOLDOUT_FRACTION,
    SMALL_DATASET_FOLD_COUNT,
    SMALL_DATASET_ROWS,
    SMALL_DATASET_USED_FOLD_COUNT,
)
from fiadd.models.dataset import EncodedDataset, TextDataset, select_targets
from fiadd.models.ensemble import EnsembleTrainer, FitOptions, get_encoder
from fiadd.models.model import Model
from fiadd.models.ngrams import count_ngrams
from fiadd.models.preparation import PreparedFit, prepare_fit
from fiadd.models.presets import PresetRequest
from fiadd.models.progress import ProgressReporter, ignore_progress
from fiadd.models.training_hashes import TrainingHashes
from fiadd.training.data import Run
from fiadd.training.heads import TunedHead
from fiadd.training.loop import TrainingResult

logger = logging.getLogger(__name__)

SINGLE_FOLD_ROWS = 10_000  # From this row count, one fold is enough for calibration.


@dataclass(frozen=True)
class FitResult(PreparedFit):
    """A fitted model, with its inputs and its out-of-sample logits."""

    model: Model
    history: TrainingResult | None  # of the final head; None without a head
    held_out_indices: np.ndarray
    held_out_logits: np.ndarray  # (members, rows, classes), by members not trained on those rows
    is_trained_on_all_rows: bool  # whether `model` was trained on the held-out rows too


def fit_model(
    dataset: TextDataset | EncodedDataset,
    config: ModelConfig | PresetRequest,
    seed: int,
    options: FitOptions | None = None,
    *,
    progress: ProgressReporter = ignore_progress,
) -> FitResult:
    """Select the preset, encode the texts, train the ensemble's members and calibrate them."""
    return train_model(prepare_fit(dataset, config, options, progress), seed, progress)


def train_model(
    prepared: PreparedFit, seed: int, progress: ProgressReporter = ignore_progress
) -> FitResult:
    """Train the ensemble's members, and calibrate them on held-out rows."""
    return train_models(prepared, {seed: prepared.options}, progress)[0]


def train_models(
    prepared: PreparedFit,
    options_by_seed: Mapping[int, FitOptions],
    progress: ProgressReporter = ignore_progress,
) -> list[FitResult]:
    """Train one model for each seed. On a GPU, their heads train as one batched model.

    The seeds' options may differ only in `train_mask` and `early_stopping_mask`.
    """
    dataset, config, ngram_counts = prepared.dataset, prepared.config, None
    if config.ngrams:
        extractor = prepared.extractor
        texts = get_encoder(extractor).normalize_texts(dataset.keys) if extractor else dataset.keys
        ngram_counts = count_ngrams(texts, config.preprocess, config.split_long_texts)
    plans = []
    for seed, options in options_by_seed.items():
        train_masks, used_config = _make_train_masks(dataset, config, seed, options), config
        if config.calibrate and train_masks[0].all():
            logger.warning(
                "There are too few distinct posts or groups to calibrate or to use n-grams."
            )
            used_config = config.with_overrides({"calibrate": False, "ngrams": False})
        trainer = EnsembleTrainer(
            dataset, ngram_counts, prepared.extractor, used_config, seed, options
        )
        plans.append((trainer, [(mask, trainer.create_run(mask)) for mask in train_masks]))
    runs = [run for _, folds in plans for _, run in folds]
    with progress("Training, in percent", 100) as advance:
        histories = trainer.train_heads(runs, _convert_to_percent_callback(advance, len(runs)))
        return [_complete_fit(prepared, *plan, histories) for plan in plans]


def _complete_fit(
    prepared: PreparedFit,
    trainer: EnsembleTrainer,
    folds: list[tuple[np.ndarray, Run]],
    histories: Iterator[TrainingResult | None],
) -> FitResult:
    """Build and calibrate one seed's model. Each of `folds` takes one head from `histories`."""
    dataset, config, extractor = prepared.dataset, trainer.config, prepared.extractor
    index_blocks, logit_blocks = [], []
    for train_mask, run in folds:  # The last iteration builds the final model.
        history = next(histories)
        model = trainer.create_model(train_mask, run, history.head if history else None)
        if (held_out_mask := ~train_mask).any():
            counts = trainer.ngram_counts[held_out_mask] if config.ngrams else None
            index_blocks.append(np.flatnonzero(held_out_mask))
            logit_blocks.append(model.compute_member_logits(dataset.inputs[held_out_mask], counts))
    if isinstance(extractor, FrozenBackbone):
        model = _move_tuned_layers_to_encoder(model, extractor)
    if extractor:
        model = replace(model, training_hashes=TrainingHashes.from_texts(dataset.keys))

    indices, logits = np.empty(0, int), np.empty(0)
    if index_blocks:
        indices, logits = np.concatenate(index_blocks), np.concatenate(logit_blocks, 1)
        if config.calibrate:
            targets = dataset.labels[indices], *select_targets(dataset, indices)
            model = model.with_metadata(decision=fit_calibrator(logits, *targets))
    return FitResult(
        **vars(replace(prepared, config=config, options=trainer.options)),
        model=model,
        history=history,
        held_out_indices=indices,
        held_out_logits=logits,
        is_trained_on_all_rows=bool(train_mask.all()),
    )


def _make_train_masks(
    dataset: EncodedDataset, config: ModelConfig, seed: int, options: FitOptions
) -> list[np.ndarray]:
    """Return the training mask of each calibration fold, followed by that of the final model."""
    if options.train_mask is not None:
        return [options.train_mask]
    keys, labels, groups = dataset.keys, dataset.labels, dataset.groups
    all_rows = np.ones(len(labels), bool)
    if not config.calibrate:
        return [all_rows]
    if config.tuned and len(keys) >= SMALL_DATASET_ROWS:
        ratios = {"train": 1 - FINE_TUNING_HOLDOUT_FRACTION, "held": FINE_TUNING_HOLDOUT_FRACTION}
        return [assign_splits(keys, labels.tolist(), ratios, -seed - 1, groups) == "train"]
    fold_count, used_count = FOLD_COUNT, FOLD_COUNT if len(keys) < SINGLE_FOLD_ROWS else 1
    if config.tuned:
        fold_count, used_count = SMALL_DATASET_FOLD_COUNT, SMALL_DATASET_USED_FOLD_COUNT
    folds = make_fold_masks(keys, labels, seed, fold_count, groups)
    train_masks = [~fold for fold in folds if fold.any() and not fold.all()]
    return [*train_masks[:used_count], all_rows]


def _move_tuned_layers_to_encoder(model: Model, backbone: FrozenBackbone) -> Model:
    """Fine-tuned layers are trained as part of the head, but belong to the encoder at inference."""
    assert isinstance(model.head, TunedHead)
    head, weights = model.head.extract_tuned_layers()
    encoder = TunedEncoder(backbone.encoder, backbone.tuned_range.stop, weights)
    return replace(model, head=head, encoder=encoder).with_metadata(depth=encoder.depth, tuned=True)


def _convert_to_percent_callback(
    advance: Callable[[int], None], run_count: int
) -> Callable[[float], None]:
    """Return a callback that converts fractions of one run into whole percent of all runs."""
    percent = 0.0

    def report_fraction(fraction: float) -> None:
        nonlocal percent
        previous, percent = percent, percent + 100 * fraction / run_count
        advance(round(percent) - round(previous))

    return report_fraction
