"""Stages that train and evaluate one condition for all of its seeds: heads, LSTM and TF-IDF."""

__lazy_modules__ = ["fiadd.models.calibration", "fiadd.models.ngrams"]

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.torch import save_file

from fiadd.datasets.splits import get_group_keys, load_split_posts
from fiadd.encoding.devices import get_device_name, select_device, select_training_dtype
from fiadd.evaluation.calibration import compute_cross_entropies
from fiadd.evaluation.metrics import get_bootstrap_weights
from fiadd.evaluation.scores import compute_f1_scores, compute_macro_f1
from fiadd.experiments.records import get_library_versions
from fiadd.experiments.stages.embeddings import Embeddings
from fiadd.experiments.stages.predictions import write_predictions
from fiadd.models.calibration import calibrate_out_of_fold
from fiadd.models.config import ModelConfig
from fiadd.models.dataset import ClassMap, EncodedDataset, encode_labels
from fiadd.models.ensemble import FitOptions
from fiadd.models.fit import FitResult, fit_model, train_models
from fiadd.models.metadata import EncoderRecord
from fiadd.models.ngrams import count_ngrams
from fiadd.models.preparation import prepare_fit
from fiadd.models.serialization import save_model
from fiadd.models.training_hashes import TrainingHashes
from fiadd.training.config import TrainingConfig
from fiadd.training.loop import TrainingResult
from fiadd.training.lstm import LstmHead, encode_word_ids

_MAX_CURVE_POINTS = 50  # in a record; curve.csv has every epoch
_SCORE_NOTES = {
    "validation": "Scored once, on the test split.",
    "test": "The epoch was selected on the test split, so these scores are optimistic.",
}


def train_heads(
    *,
    output_directory: Path,
    posts: Path,
    embeddings: Path | None,
    dataset: str,
    split_ratios: dict[str, float],
    seeds: list[int],
    class_map: ClassMap,
    training: dict[str, Any],
    control: str,
    soft_labels: bool = False,
) -> dict[str, Any]:
    """Train one head for each seed, and return the results by seed.

    The model, test predictions and learning curve of a seed go to `output_directory/seed<n>`.
    If `embeddings` is None, the head is an LSTM on word indices. The heads train on the GPU if the
    job has one. With `soft_labels`, they are trained on the fractions of the annotators' votes.
    """
    config = ModelConfig(training=TrainingConfig.validate_config(training))
    stored = Embeddings.load(embeddings) if embeddings else None
    device, masks_by_seed, options_by_seed, results = select_device(), {}, {}, {}
    for seed in seeds:
        frame = load_split_posts(posts, dataset, split_ratios, seed)
        masks_by_seed[seed] = masks = _get_split_masks(frame)
        options_by_seed[seed] = FitOptions(
            train_mask=masks["train"],
            early_stopping_mask=masks[_get_selection_split(masks)],
            shrink_batches=False,
            implied_control=control,
            device=device,
        )
    frame = frame.drop(columns="split")  # The other columns are the same for all seeds.
    vote_fractions = _compute_vote_fractions(frame, class_map)
    targets = vote_fractions if soft_labels else None
    fit_results = _fit_heads(frame, class_map, stored, config, options_by_seed, targets)
    for (seed, masks), fitted in zip(masks_by_seed.items(), fit_results, strict=True):
        encoded, selection_split = fitted.dataset, _get_selection_split(masks)
        assert fitted.history is not None
        head, classes, test = fitted.history.head, list(encoded.classes), frame[masks["test"]]
        y_true = encoded.labels[masks["test"]]
        logits = fitted.model.compute_member_logits(encoded.inputs[masks["test"]])
        classification = fitted.model.classify_logits(logits)
        results[str(seed)] = result = {
            **compute_f1_scores(test.text, y_true, classification.y_pred, classes),
            "chosen_on": selection_split,
            "trained_as": config.training.objective_name,
            "rows": {split: int(mask.sum()) for split, mask in masks.items()},
            **_summarize_history(fitted.history, classes),
            "encoder": stored.encoder if stored else None,
            "device": get_device_name(device),
            "precision": str(select_training_dtype(device)).removeprefix("torch."),
            "versions": get_library_versions("torch", "numpy"),
        }
        if vote_fractions is not None:
            result["vote_cross_entropy"] = _bootstrap_cross_entropy(
                test.text, vote_fractions[masks["test"]], classification.probabilities
            )

        run_directory = output_directory / f"seed{seed}"
        if stored:
            model = fitted.model.with_metadata(
                encoder=_convert_encoder_record(stored.encoder),
                data={"dataset": dataset, "rows": result["rows"], "implied_texts": control},
                scores={key: result[key] for key in ["macro_f1", "class_f1", "chosen_on"]},
                notes=[_SCORE_NOTES[selection_split]],
            )
            hashes = TrainingHashes.from_texts(frame.text[masks["train"]])
            save_model(replace(model, training_hashes=hashes), run_directory)
        else:
            run_directory.mkdir()
            save_file(head.get_tensors(), run_directory / "lstm.safetensors")
        write_predictions(run_directory, test.id, y_true, classification, classes)
        _write_curve(run_directory / "curve.csv", fitted.history, selection_split)
    return results


def train_tfidf(
    *,
    output_directory: Path,
    posts: Path,
    dataset: str,
    split_ratios: dict[str, float],
    seeds: list[int],
    class_map: ClassMap,
) -> dict[str, Any]:
    """Train the baseline without an encoder: character n-grams, calibrated like a detector.

    The test predictions of a seed go to `output_directory/seed<n>`.
    """
    config = ModelConfig(calibrate=True, ngrams=True)
    results: dict[str, Any] = {}
    for seed in seeds:
        frame = load_split_posts(posts, dataset, split_ratios, seed)
        is_test = frame.split == "test"
        development, test = frame[~is_test], frame[is_test]
        encoded = _create_dataset(development, class_map, np.empty((len(development), 0)))
        train_mask = _get_split_masks(development)["train"]
        fitted = fit_model(encoded, config, seed, FitOptions(train_mask=train_mask, head_type=None))

        y_validation, texts = encoded.labels[~train_mask], development.text[~train_mask].tolist()
        out_of_fold = calibrate_out_of_fold(fitted.held_out_logits, y_validation, texts)
        classes, y_true = encode_labels(test.label, class_map)
        model, ngram_counts = fitted.model, count_ngrams(test.text.tolist())
        logits = model.compute_member_logits(np.empty((len(test), 0)), ngram_counts)
        classification = model.classify_logits(logits)
        results[str(seed)] = {
            **compute_f1_scores(test.text, y_true, classification.y_pred, classes),
            "chosen_on": "validation",
            "choices": {"best": compute_macro_f1(out_of_fold.decision_scores, y_validation)},
            "trained_as": "ace",
            "epoch": "",
            "curve": [],
            "encoder": None,
            "device": "CPU",
            "precision": "float32",
            "versions": get_library_versions("scikit-learn"),
        }
        write_predictions(
            output_directory / f"seed{seed}", test.id, y_true, classification, classes
        )
    return results


def _fit_heads(
    frame: pd.DataFrame,
    class_map: ClassMap,
    stored: Embeddings | None,
    config: ModelConfig,
    options_by_seed: dict[int, FitOptions],
    soft_labels: np.ndarray | None,
) -> Iterator[FitResult]:
    """Yield each seed's result. Heads on `stored` embeddings share their inputs and one trainer."""
    if stored:
        encoded = _create_dataset(frame, class_map, stored.posts, stored.implied)
        encoded = replace(encoded, soft_labels=soft_labels)
        prepared = prepare_fit(encoded, config, next(iter(options_by_seed.values())))
        yield from train_models(prepared, options_by_seed)
        return
    for seed, options in options_by_seed.items():  # An LSTM's vocabulary depends on its split.
        word_ids = encode_word_ids(frame.text.tolist(), frame.text[options.train_mask].tolist())
        encoded = replace(_create_dataset(frame, class_map, word_ids), soft_labels=soft_labels)
        yield fit_model(encoded, config, seed, replace(options, head_type=LstmHead))


def _compute_vote_fractions(frame: pd.DataFrame, class_map: ClassMap) -> np.ndarray | None:
    """Return each post's fraction of votes for each class, or None if the posts have no votes."""
    labels = [label for label, _ in class_map]
    if f"votes_{labels[0]}" not in frame:
        return None
    classes, class_indices = encode_labels(labels, class_map)
    votes = frame[[f"votes_{x}" for x in labels]].to_numpy() @ np.eye(len(classes))[class_indices]
    return votes / votes.sum(1, keepdims=True)


def _bootstrap_cross_entropy(
    texts: pd.Series, targets: np.ndarray, probabilities: np.ndarray
) -> list[float]:
    """Return the mean cross-entropy, followed by its value in each bootstrap replicate."""
    losses = compute_cross_entropies(probabilities, targets)
    weights = get_bootstrap_weights(get_group_keys(texts)).T
    return np.append(losses.mean(), weights @ losses / weights.sum(1).clip(1)).round(4).tolist()


def _get_selection_split(masks: dict[str, np.ndarray]) -> str:
    return "validation" if masks["validation"].any() else "test"


def _get_split_masks(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    return {name: (frame.split == name).to_numpy() for name in ["train", "validation", "test"]}


def _create_dataset(
    frame: pd.DataFrame, class_map: ClassMap, inputs: np.ndarray, implied: np.ndarray | None = None
) -> EncodedDataset:
    classes, labels = encode_labels(frame.label, class_map)
    has_implied = (frame.implied != "").to_numpy()
    if implied is None:
        has_implied, implied = np.zeros_like(has_implied), inputs[:0]
    return EncodedDataset(frame.text.tolist(), labels, classes, inputs, has_implied, implied)


def _convert_encoder_record(encoder: dict[str, Any]) -> EncoderRecord:
    """Convert the encoder entry of an embeddings file, and make a local path absolute."""
    fields = {key: encoder[key] for key in EncoderRecord.model_fields.keys() & encoder}
    fields |= {"preprocess": False, "split_long_texts": False}  # as in `encode_texts`
    if Path(fields["name"]).is_dir():
        fields["name"] = str(Path(fields["name"]).resolve())
    return EncoderRecord(**fields)


def _summarize_history(history: TrainingResult, classes: list[str]) -> dict[str, Any]:
    """Return the downsampled curve, and the macro-F1 under each epoch selection rule."""
    curve = history.curve
    selected = {"best": curve[history.best_epoch], "last": curve[-1]}
    if "explicit" in classes:
        class_index = classes.index("explicit")
        selected["explicit"] = max(curve, key=lambda epoch: epoch.class_f1[class_index])
    indices = np.unique(np.linspace(0, len(curve) - 1, _MAX_CURVE_POINTS).round().astype(int))
    return {
        "epoch": history.best_epoch + 1,
        "choices": {rule: round(epoch.macro_f1, 6) for rule, epoch in selected.items()},
        "curve": [
            [index + 1, round(curve[index].loss, 4), round(curve[index].macro_f1, 4)]
            for index in indices.tolist()
        ],
    }


def _write_curve(path: Path, history: TrainingResult, selection_split: str) -> None:
    rows = [(number, epoch.loss, epoch.macro_f1) for number, epoch in enumerate(history.curve, 1)]
    columns = ["epoch", "loss", f"{selection_split}_macro_f1"]
    pd.DataFrame(rows, columns=columns).to_csv(path, index=False)
