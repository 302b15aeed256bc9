"""Train the members of an ensemble, a head and an n-gram classifier, on a subset of the rows."""

__lazy_modules__ = ["fiadd.models.ngrams"]

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from fiadd import __version__
from fiadd.datasets.splits import assign_splits
from fiadd.encoding.encoder import Encoder
from fiadd.encoding.fine_tuning import FrozenBackbone, TunedEncoder
from fiadd.errors import FiaddError
from fiadd.models.config import ModelConfig
from fiadd.models.dataset import EncodedDataset, select_targets
from fiadd.models.metadata import ModelMetadata
from fiadd.models.model import Model, create_encoder_record
from fiadd.models.ngrams import NgramClassifier
from fiadd.paths import get_cache_directory
from fiadd.training.custom_objective import CustomObjective
from fiadd.training.data import Run, TrainingData
from fiadd.training.heads import Head, TunedHead
from fiadd.training.loop import TrainingResult, train_runs
from fiadd.training.trainer import HeadType

_EARLY_STOPPING_RATIOS = {"train": 0.875, "validation": 0.125}  # 70:10, as in the paper study
# With fewer rows, a validation split is too noisy to select an epoch, and training needs its rows.
_MIN_EARLY_STOPPING_ROWS = 2000

FeatureExtractor = Encoder | FrozenBackbone


def get_encoder(extractor: FeatureExtractor) -> Encoder:
    return extractor.encoder if isinstance(extractor, FrozenBackbone) else extractor


@dataclass(frozen=True)
class FitOptions:
    """The settings in which the callers of `fit_model` differ."""

    # The rows to train on. The others are held out: they calibrate the model and get logits.
    # None derives the held-out rows from the dataset's size, if the model is calibrated.
    train_mask: np.ndarray | None = None
    # The rows that select the epoch. None splits them off the training rows if `patience` is set
    # and there are at least 2,000 or `require_early_stopping` is set.
    early_stopping_mask: np.ndarray | None = None
    require_early_stopping: bool = False
    shrink_batches: bool = True  # at least four batches per epoch below 256 input dimensions
    exclude_unreadable: bool = True  # do not train on texts that are empty or mostly unknown tokens
    implied_control: str = "own"  # see `apply_control`
    head_type: HeadType | None = Head  # for frozen inputs; None fits the n-gram classifier alone
    device: torch.device | None = None  # for frozen inputs; None selects the faster one
    cache: bool = False  # use the embedding cache
    trust_remote_code: bool = False
    checkpoint_key: str = __version__  # A checkpoint is resumed only under the same key.

    def with_validation(self, mask: np.ndarray) -> Self:
        """The rows of `mask`, if any, select the epoch and calibrate, and are never trained on."""
        return replace(self, train_mask=~mask, early_stopping_mask=mask) if mask.any() else self


@dataclass(frozen=True)
class EnsembleTrainer:
    """Trains the head and the n-gram classifier of one seed on subsets of one dataset."""

    dataset: EncodedDataset
    ngram_counts: Any
    extractor: FeatureExtractor | None
    config: ModelConfig
    seed: int
    options: FitOptions

    def create_run(self, train_mask: np.ndarray) -> Run:
        """Return the run of the head that is trained on the rows of `train_mask`."""
        stopping_mask, checkpoint = self._make_early_stopping_mask(train_mask), None
        if isinstance(self.extractor, FrozenBackbone):
            checkpoint = self._get_checkpoint_path(self.extractor, train_mask, stopping_mask)
        control = self.options.implied_control
        return Run(self.seed, train_mask & ~stopping_mask, stopping_mask, control, checkpoint)

    def train_heads(
        self, runs: Sequence[Run], report_fraction: Callable[[float], object]
    ) -> Iterator[TrainingResult | None]:
        """Yield the head of each of `runs`, which may belong to other seeds, or None without heads.

        `report_fraction` is called with each completed fraction of a run.
        """
        dataset, backbone, config = self.dataset, self.extractor, self._get_used_config(runs)
        data = TrainingData(
            dataset.inputs,
            dataset.labels,
            dataset.implied,
            dataset.has_implied,
            dataset.soft_labels,
            dataset.sample_weights,
        )
        train_batch = partial(
            train_runs,
            data,
            class_count=len(dataset.classes),
            config=config.training,
            progress=lambda epochs: report_fraction(epochs / config.training.epochs),
        )
        if self.options.head_type is None:
            for _ in runs:
                report_fraction(1)
                yield None
        elif isinstance(backbone, FrozenBackbone):
            head_type = partial(TunedHead, backbone, config.encoder_rate, config.rank)
            for run in runs:  # One at a time, because each head holds a copy of the tuned layers.
                [result] = train_batch([run], head_type=head_type, device=backbone.encoder.device)
                result.head.to(backbone.encoder.device)
                yield result
        else:
            yield from train_batch(
                runs, head_type=self.options.head_type, device=self.options.device
            )

    def create_model(self, train_mask: np.ndarray, run: Run, head: Head | None) -> Model:
        """Return an uncalibrated model of `head` and an n-gram classifier for `train_mask`."""
        config, dataset, extractor = self._get_used_config([run]), self.dataset, self.extractor
        ngrams = None
        if config.ngrams:
            counts, labels = self.ngram_counts[train_mask], dataset.labels[train_mask]
            targets = select_targets(dataset, train_mask)
            ngrams = NgramClassifier.fit(counts, labels, len(dataset.classes), *targets)
        encoder = get_encoder(extractor) if extractor else None
        metadata = ModelMetadata(
            classes=list(dataset.classes),
            encoder=create_encoder_record(encoder) if encoder else None,
            recipe=config.get_used_training_settings(),
            seed=self.seed,
            depth=encoder.depth if isinstance(encoder, TunedEncoder) else None,
            ngrams=ngrams is not None,
        )
        return Model(head, metadata, encoder, ngrams)

    def _get_used_config(self, runs: Sequence[Run]) -> ModelConfig:
        has_validation = any(run.validation_mask.any() for run in runs)
        return self.config if has_validation else self.config.with_overrides({"patience": None})

    def _make_early_stopping_mask(self, train_mask: np.ndarray) -> np.ndarray:
        if self.options.early_stopping_mask is not None:
            return self.options.early_stopping_mask
        mask = np.zeros_like(train_mask)
        is_required = self.options.require_early_stopping
        min_rows = 0 if is_required else _MIN_EARLY_STOPPING_ROWS
        if self.config.training.patience and train_mask.sum() >= min_rows:
            keys, groups = self.dataset.get_keys_and_groups(np.flatnonzero(train_mask))
            labels = self.dataset.labels[train_mask].tolist()
            splits = assign_splits(keys, labels, _EARLY_STOPPING_RATIOS, self.seed, groups)
            mask[train_mask] = splits == "validation"
            if is_required and not mask.any():
                raise FiaddError(
                    f"patience={self.config.training.patience} requires a validation split, but "
                    f"{len(keys):,} training rows have too few distinct posts for one. Remove it."
                )
        return mask

    def _get_checkpoint_path(
        self, backbone: FrozenBackbone, train_mask: np.ndarray, stopping_mask: np.ndarray
    ) -> Path | None:
        """Return a path that hashes all inputs, so that only an identical run resumes from it.

        An objective that is passed as a function has no hash, so its run has no checkpoint.
        """
        encoder, dataset, objective = backbone.encoder, self.dataset, self.config.training.objective
        checksum = objective.checksum if isinstance(objective, CustomObjective) else ""
        if checksum is None:
            return None
        settings = [self.config.model_dump(), checksum, self.seed, self.options.checkpoint_key]
        settings += [encoder.precision, encoder.identity, backbone.texts]
        digest = hashlib.sha256(json.dumps(settings).encode())
        arrays = (train_mask, dataset.labels, dataset.inputs, dataset.has_implied, dataset.implied)
        for array in (*arrays, stopping_mask, dataset.soft_labels, dataset.sample_weights):
            digest.update(b"none" if array is None else array.tobytes())
        return get_cache_directory() / "checkpoints" / f"{digest.hexdigest()[:32]}.safetensors"
