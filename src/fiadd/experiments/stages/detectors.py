"""Stages that train and evaluate detectors: complete models, as `fiadd train` fits them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fiadd.datasets.splits import get_duplicate_key, load_split_posts
from fiadd.encoding.devices import get_device_name, select_training_dtype
from fiadd.encoding.encoder import load_locked_encoder
from fiadd.evaluation.calibration import compute_calibration_metrics
from fiadd.evaluation.hatecheck import read_hatecheck, score_hatecheck, sort_worst_first
from fiadd.evaluation.scores import compute_f1_scores, compute_macro_f1
from fiadd.evaluation.typography import has_typography_cues, normalize_typography
from fiadd.experiments.records import get_library_versions, read_record
from fiadd.experiments.stages.predictions import write_predictions
from fiadd.experiments.stages.training_posts import select_extra_posts, subsample_posts
from fiadd.models.calibration import (
    Classification,
    apply_calibrator,
    calibrate_out_of_fold,
    fit_calibrator,
    merge_class_logits,
)
from fiadd.models.config import ModelConfig
from fiadd.models.dataset import ClassMap, TextDataset, encode_labels
from fiadd.models.ensemble import FitOptions
from fiadd.models.fit import fit_model
from fiadd.models.serialization import load_model, save_model
from fiadd.training.objectives import get_objective

_VALIDATION_LOGITS_FILE = "validation.npz"  # the members' logits and the labels
_SCORE_NOTE = (
    "Scored once, on the test split. `ece` is the expected calibration error. If present, "
    "`transfer` is the two-way F1 on other datasets, and `hatecheck` is the two-way accuracy on "
    "HateCheck (Röttger et al. 2021), with the lowest scores first in each section."
)
_TYPOGRAPHY_NOTE = (
    "In this dataset, capitalization and commas leak the labels, and the model learns them. Its "
    "scores here overestimate its performance on other texts, where it may flag harmless sentences."
)


def train_detector(
    *,
    output_directory: Path,
    posts: Path,
    extra_posts: list[Path],
    extra_datasets: list[str],
    dataset: str,
    split_ratios: dict[str, float],
    seed: int,
    tasks: dict[str, ClassMap],
    encoder: dict[str, Any],
    model: dict[str, Any],
    rows: int | None,
    implied_posts: bool,
    key: str,
) -> dict[str, Any]:
    """Train a detector on the finest task, save it, and score each task on the validation split."""
    config = ModelConfig.validate_config(model)
    load_locked_encoder(encoder)  # verifies the identity
    frame = load_split_posts(posts, dataset, split_ratios, seed)
    extra_frames = [
        load_split_posts(path, name, split_ratios, seed)
        for path, name in zip(extra_posts, extra_datasets, strict=True)
    ]
    train, *extra_trains = (
        subsample_posts(source[source.split == "train"], rows, seed)
        for source in [frame, *extra_frames]
    )
    train = pd.concat([train, select_extra_posts(train, frame, extra_trains, implied_posts)])
    validation = frame[frame.split == "validation"].assign(implied="")
    development = pd.concat([train, validation])

    finest_class_map = next(iter(tasks.values()))
    classes, labels = encode_labels(development.label, finest_class_map)
    uses_implied = get_objective(config.training.objective).uses_implied
    implied = development.implied.tolist() if uses_implied else [""] * len(development)
    options = FitOptions(
        train_mask=(development.split != "validation").to_numpy(),
        exclude_unreadable=config.preprocess,  # The preset "paper" keeps the published data.
        cache=True,
        trust_remote_code=encoder["trust_remote_code"],
        checkpoint_key=key,
    )
    text_dataset = TextDataset(development.text.tolist(), labels, classes, implied)
    fitted = fit_model(text_dataset, config, seed, options)

    y_true, scores = fitted.dataset.labels[fitted.held_out_indices], {}
    for task, class_map in tasks.items():
        _, class_indices = encode_labels(classes, class_map)
        logits = merge_class_logits(fitted.held_out_logits, class_indices)
        scores[task] = _score_ablations(
            logits, class_indices[y_true], validation.text.tolist(), config
        )
    row_counts = {"train": len(train) - fitted.excluded_count, "validation": len(validation)}
    data = {"dataset": dataset, "rows": row_counts}
    save_model(
        fitted.model.with_metadata(data=data, scores={"validation": scores}), output_directory
    )
    np.savez(
        output_directory / _VALIDATION_LOGITS_FILE, logits=fitted.held_out_logits, labels=y_true
    )
    model_encoder = fitted.model.encoder
    assert model_encoder is not None
    device_name = get_device_name(model_encoder.device)
    return {
        "validation": scores,
        "rows": row_counts,
        "rows_unreadable": fitted.excluded_count,
        "trained_as": fitted.config.training.objective_name,
        "epoch": config.training.epochs if config.tuned else "",
        "encoder": {
            "name": config.encoder,
            "identity": model_encoder.identity,
            "pooling": model_encoder.pooling,
            "max_length": model_encoder.max_length,
            "precision": model_encoder.precision,
            "device": device_name,
        },
        "device": device_name,
        "precision": str(select_training_dtype(model_encoder.device)).removeprefix("torch."),
        "versions": get_library_versions("torch", "transformers", "scikit-learn"),
    }


def _score_ablations(
    logits: np.ndarray, y_true: np.ndarray, texts: list[str], config: ModelConfig
) -> dict[str, Any]:
    """Return macro-F1 after adding each component, and calibration metrics after the last."""
    results = {"head": apply_calibrator(None, logits)}
    if config.calibrate:
        results["offsets"] = calibrate_out_of_fold(logits[:1], y_true, texts)
    if config.ngrams:
        results["ngrams"] = calibrate_out_of_fold(logits, y_true, texts)
    scores = {
        name: compute_macro_f1(result.decision_scores, y_true) for name, result in results.items()
    }
    last_component = list(scores)[-1]
    return {
        "stages": scores,
        "macro_f1": scores[last_component],
        **compute_calibration_metrics(results[last_component].probabilities, y_true),
    }


class _Detector:
    """The output of `train_detector`, which predicts every task of its dataset."""

    def __init__(self, directory: Path, trust_remote_code: bool) -> None:
        self.directory = directory
        self.model = load_model(directory, trust_remote_code=trust_remote_code)
        self.labels = [str(label) for label in self.model.metadata.classes]

    def classify_logits(self, class_map: ClassMap, logits: np.ndarray) -> Classification:
        """A coarser task gets its own calibrator, fitted on the same validation posts."""
        classes, class_indices = encode_labels(self.labels, class_map)
        if len(classes) == len(self.labels):
            return self.model.classify_logits(logits)
        calibrator = None
        if self.model.metadata.decision:
            with np.load(self.directory / _VALIDATION_LOGITS_FILE) as validation:
                validation_logits = merge_class_logits(validation["logits"], class_indices)
                calibrator = fit_calibrator(validation_logits, class_indices[validation["labels"]])
        return apply_calibrator(calibrator, merge_class_logits(logits, class_indices))

    def predict_binary(self, texts: pd.Series) -> np.ndarray:
        """Return 0 for each text predicted as the first (harmless) class, and 1 for the others."""
        class_map = dict.fromkeys(self.labels, "harmful") | {self.labels[0]: "harmless"}
        logits = self.model.compute_logits(texts.tolist())
        return self.classify_logits(class_map, logits).y_pred


def evaluate_detector(
    *,
    output_directory: Path,
    posts: Path,
    detector: Path,
    training_record: Path,
    transfer_posts: list[Path],
    transfer_datasets: list[str],
    hatecheck: Path | None,
    dataset: str,
    split_ratios: dict[str, float],
    seed: int,
    tasks: dict[str, ClassMap],
    has_typography_leak: bool,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Score a detector on the test split, and return the results by task.

    Predictions go to `output_directory/<task>`. The finest task also gets the out-of-domain scores,
    and a copy of the model whose card shows the test scores.
    """
    frame = load_split_posts(posts, dataset, split_ratios, seed)
    loaded, test = _Detector(detector, trust_remote_code), frame[frame.split == "test"]
    provenance = dict(read_record(training_record)["results"])
    validation_scores = provenance.pop("validation")
    logits = loaded.model.compute_logits(test.text.tolist())

    out_of_domain: dict[str, Any] = {}
    seen_keys = set(frame.text[frame.split != "test"].map(get_duplicate_key))
    for path, name in zip(transfer_posts, transfer_datasets, strict=True):
        target = load_split_posts(path, name, split_ratios, seed)
        is_seen = target.text.map(get_duplicate_key).isin(seen_keys)
        target = target[(target.split == "test") & ~is_seen]
        y_true, y_pred = (target.label != "none").to_numpy(int), loaded.predict_binary(target.text)
        scores = compute_f1_scores(target.text, y_true, y_pred, ["none", "hate"])
        out_of_domain.setdefault("transfer", {})[name] = scores
    if hatecheck:
        cases = read_hatecheck(hatecheck)
        out_of_domain["hatecheck"] = score_hatecheck(cases, loaded.predict_binary(cases.text) == 1)

    results = {}
    for task, class_map in tasks.items():
        classes, y_true = encode_labels(test.label, class_map)
        classification = loaded.classify_logits(class_map, logits)
        result = compute_f1_scores(test.text, y_true, classification.y_pred, classes)
        result["calibration"] = compute_calibration_metrics(classification.probabilities, y_true)
        if len(classes) == len(loaded.labels):
            result |= out_of_domain
            card_scores = _remove_replicates(result)
            if hatecheck:
                card_scores["hatecheck"] = sort_worst_first(result["hatecheck"])
            learns_leak = has_typography_leak and not loaded.model.get_encoder().remove_typography
            notes = [_SCORE_NOTE, _TYPOGRAPHY_NOTE] if learns_leak else [_SCORE_NOTE]
            scored_model = loaded.model.with_metadata(scores=card_scores, notes=notes)
            save_model(scored_model, output_directory / task)
        write_predictions(output_directory / task, test.id, y_true, classification, classes)
        choices = {"best": validation_scores[task]["macro_f1"]}
        selection = {"chosen_on": "validation", "choices": choices, "curve": []}
        results[task] = result | provenance | selection
    return results


def _remove_replicates(scores: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _remove_replicates(value) if isinstance(value, dict) else value
        for key, value in scores.items()
        if key != "replicates"
    }


def evaluate_typography(
    *,
    posts: Path,
    detector: Path,
    hatecheck: Path | None,
    dataset: str,
    split_ratios: dict[str, float],
    seed: int,
    tasks: dict[str, ClassMap],
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Score a detector on test texts whose typography is normalized."""
    frame = load_split_posts(posts, dataset, split_ratios, seed)
    loaded, test = _Detector(detector, trust_remote_code), frame[frame.split == "test"]
    logits = loaded.model.compute_logits(test.text.map(normalize_typography).tolist())
    has_cues = frame.text.map(has_typography_cues)
    result: dict[str, Any] = {"marked": has_cues.groupby(frame.label).mean().round(4).to_dict()}
    for task, class_map in tasks.items():
        classes, y_true = encode_labels(test.label, class_map)
        y_pred = loaded.classify_logits(class_map, logits).y_pred
        result[task] = compute_f1_scores(test.text, y_true, y_pred, classes)
    if hatecheck:
        cases = read_hatecheck(hatecheck)
        is_flagged = loaded.predict_binary(cases.text.map(normalize_typography)) == 1
        result["hatecheck"] = score_hatecheck(cases, is_flagged)["by_label"]
    return result
