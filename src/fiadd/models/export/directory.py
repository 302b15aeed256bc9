"""`export_model`. Validating its arguments does not import torch."""

__lazy_modules__ = [
    "fiadd.evaluation.scores",
    "fiadd.models.export.conversion",
    "fiadd.models.export.tokenizer",
    "fiadd.models.holdout",
    "fiadd.models.inference",
    "fiadd.models.model",
]

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fiadd.errors import FiaddError
from fiadd.evaluation.scores import Predictions
from fiadd.io.atomic import (
    check_writable_directory,
    create_staging_directory,
    name_path_in_errors,
    replace_durably,
    write_atomically,
)
from fiadd.io.labeled import LabeledDataset
from fiadd.io.outputs import OUTPUT_LOG_FILE, is_unmodified_output, register_output_files
from fiadd.models.export.conversion import (
    compute_clipping_bound,
    select_exported_components,
    write_classifier,
)
from fiadd.models.export.report import ExportReport, create_report, render_export_card
from fiadd.models.export.tokenizer import get_character_limit
from fiadd.models.holdout import score_predictions
from fiadd.models.inference import score_posts
from fiadd.models.metadata import MODEL_CARD_FILE, ModelMetadata
from fiadd.models.model import Model
from fiadd.models.progress import ProgressReporter, ignore_progress

logger = logging.getLogger(__name__)

_COMMAND = "export"
# In the order of writing: transformers loads no model from a directory without the last one.
_EXPORT_FILES = (
    *("model.safetensors", "tokenizer.json", "tokenizer_config.json"),
    *(MODEL_CARD_FILE, "config.json"),
)


def export_model(
    model: Model,
    directory: Path,
    overwrite: bool = False,
    dataset: LabeledDataset | None = None,
    progress: ProgressReporter = ignore_progress,
) -> ExportReport:
    """Write `model` to `directory` for `transformers.pipeline`, and log what is not exported.

    The exported model is scored on `dataset` if that is given.
    """
    check_export_arguments(model.metadata, directory, overwrite)
    exported = select_exported_components(model)
    scores = _score_model(exported, dataset, progress) if dataset else None
    report = create_report(model.metadata, scores)
    card = render_export_card(
        model.metadata,
        report,
        get_character_limit(exported.get_encoder()),
        compute_clipping_bound(exported.metadata.decision),
    )
    with _stage_export(directory) as staging_directory:
        write_classifier(exported, staging_directory)
        (staging_directory / MODEL_CARD_FILE).write_bytes(card.encode())
        register_output_files(staging_directory, _EXPORT_FILES, command=_COMMAND)
    for description in report.omitted.values():
        logger.warning("Not exported. %s", description)
    return report


def check_export_arguments(metadata: ModelMetadata, directory: Path, overwrite: bool) -> None:
    """Raise if the model has no encoder, or if writing `directory` could lose a user's files."""
    if metadata.encoder is None:
        raise FiaddError(
            "The model was trained on precomputed vectors, so it cannot be exported as a text "
            "classifier. Train it on texts."
        )
    check_writable_directory(directory)
    # Hidden entries are allowed, so that `directory` can be the clone of an empty repository.
    if not directory.exists() or all(path.match(".*") for path in directory.iterdir()):
        return
    names = [name for name in _EXPORT_FILES if os.path.lexists(directory / name)]
    modified = [name for name in names if not is_unmodified_output(directory, name, _COMMAND)]
    if modified == names:
        raise FiaddError(f"{directory} is not empty and is not an export. Choose a new directory.")
    if modified:
        raise FiaddError(
            f"{directory / modified[0]} was edited, or was not written by fiadd, and is never "
            "replaced. Move it, or choose a new directory."
        )
    if not overwrite:
        raise FiaddError(
            f"{directory} already contains an export. Choose a new directory, or replace the "
            "export with --overwrite (in Python, overwrite=True)."
        )


@contextmanager
def _stage_export(directory: Path) -> Iterator[Path]:
    """Yield an empty directory, whose files move to `directory` on success."""
    if not directory.exists():
        with write_atomically(directory) as temporary_path:
            temporary_path.mkdir()
            yield temporary_path
        return
    with name_path_in_errors(directory), create_staging_directory(directory) as staging_directory:
        # The new log lists the old files too, so an interrupted export can be overwritten.
        if (directory / OUTPUT_LOG_FILE).exists():
            shutil.copy(directory / OUTPUT_LOG_FILE, staging_directory)
        yield staging_directory
        (directory / _EXPORT_FILES[-1]).unlink(missing_ok=True)
        for name in (OUTPUT_LOG_FILE, *_EXPORT_FILES):
            replace_durably(staging_directory / name, directory / name)


def _score_model(
    model: Model, dataset: LabeledDataset, progress: ProgressReporter
) -> dict[str, Any]:
    posts, _, unreadable_count, trained_count = score_posts(model, dataset, progress=progress)
    keys = list(map(str, posts.keys))
    predictions = Predictions(keys, posts.y_true, posts.y_pred, len(posts.classes))
    return score_predictions(predictions, posts.probabilities, posts.classes, None) | {
        "rows_unreadable": unreadable_count,
        "rows_trained_on": trained_count,
    }
