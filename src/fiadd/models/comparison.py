"""Compare an objective with ACE by cross-validation, and select the better one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fiadd.datasets.splits import FOLD_COUNT, make_fold_masks
from fiadd.encoding.fine_tuning import FrozenBackbone
from fiadd.evaluation.hypotheses import Claim, get_verdict
from fiadd.evaluation.scores import (
    Predictions,
    compare_predictions,
    compute_macro_f1,
    summarize_predictions,
)
from fiadd.models.config import ModelConfig
from fiadd.models.dataset import EncodedDataset
from fiadd.models.ensemble import FitOptions
from fiadd.models.fit import SINGLE_FOLD_ROWS, fit_model
from fiadd.models.preparation import PreparedFit
from fiadd.models.presets import get_preset_config
from fiadd.models.progress import ProgressReporter, ignore_progress
from fiadd.training.objectives import is_custom_objective

SEED_COUNT = 3
_CROSS_VALIDATION_ROWS = 2000  # Below this row count, one fold is too small to score on.
_VERDICTS = {"supported": "better", "contradicted": "worse", "inconclusive": "no clear difference"}


class Split(NamedTuple):
    """Row masks. A head is trained on the rows that are not held out."""

    test: np.ndarray
    held_out: np.ndarray  # the test rows and, in a nested split, the rows of another fold


@dataclass(frozen=True)
class HoldoutPlan:
    """The splits of each seed. Duplicates and groups are always in the same fold.

    In a nested plan, the last seed reuses the folds of the first, and holds out two at a time. Its
    heads select the objective for a fold without having seen that fold, at no additional cost.
    """

    splits: dict[int, list[Split]]
    is_nested: bool

    def describe_method(self) -> str:
        uses_all_folds = all(len(splits) == FOLD_COUNT for splits in self.splits.values())
        method = f"{FOLD_COUNT}-fold cross-validation" if uses_all_folds else "20% holdout splits"
        nesting = " (one seed trains on three folds)" if self.is_nested else ""
        return (
            f"means over {SEED_COUNT} seeds of {method}{nesting}, with duplicates of a text in "
            "the same split. The 95% intervals cover the variation over seeds and posts."
        )


def plan_holdout(
    dataset: EncodedDataset, first_seed: int, is_nested: bool = False
) -> HoldoutPlan | None:
    """Return the splits, or None if there are too few distinct texts to fill every fold."""
    splits, row_count = {}, len(dataset.labels)
    for seed in range(first_seed, first_seed + SEED_COUNT - is_nested):
        folds = make_fold_masks(dataset.keys, dataset.labels, seed, groups=dataset.groups)
        if not all(fold.any() for fold in folds):
            return None
        is_scored_seed = is_nested and seed == first_seed  # has the folds of calibration
        limit = SINGLE_FOLD_ROWS if is_scored_seed else _CROSS_VALIDATION_ROWS
        test_folds = folds if row_count < limit else folds[:1]
        splits[seed] = [Split(fold, fold) for fold in test_folds]
        if is_scored_seed:
            pairs = zip(test_folds, [*folds[1:], folds[0]], strict=False)
            splits[seed + SEED_COUNT - 1] = [Split(fold, fold | other) for fold, other in pairs]
    return HoldoutPlan(dict(sorted(splits.items())), is_nested)


@dataclass(frozen=True)
class Comparison:
    """The out-of-sample logits of heads that are trained with `candidate` and with ACE."""

    dataset: EncodedDataset
    plan: HoldoutPlan
    candidate: str
    # By objective and seed, for each split: the logits of its held-out rows.
    logits: Mapping[str, Mapping[int, list[np.ndarray]]]

    def get_test_logits(self, objective: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the test rows of `seed`, fold by fold, and their logits."""
        splits = self.plan.splits[seed]
        pairs = zip(splits, self.logits[objective][seed], strict=True)
        return (
            np.concatenate([np.flatnonzero(split.test) for split in splits]),
            np.concatenate([logits[split.test[split.held_out]] for split, logits in pairs]),
        )

    def get_predictions(self, objective: str) -> list[Predictions]:
        """Return the test predictions of each seed."""
        by_seed = (self.get_test_logits(objective, seed) for seed in self.plan.splits)
        return [create_predictions(self.dataset, rows, x.argmax(1)) for rows, x in by_seed]

    def summarize_difference(self) -> dict[str, Any]:
        """Return the paired difference in macro-F1 between `candidate` and ACE, as JSON values."""
        candidate, ace = self.get_predictions(self.candidate), self.get_predictions("ace")
        difference = compare_predictions(candidate, ace)
        return {
            "objective": self.candidate,
            "macro_f1": summarize_predictions(candidate, self.dataset.classes)["macro_f1"],
            "ace_macro_f1": summarize_predictions(ace, self.dataset.classes)["macro_f1"],
            "gain": difference.value,
            "gain_interval": list(difference.get_interval()),
            "detectable_gain": difference.get_minimum_detectable_effect(),
            "verdict": _VERDICTS[get_verdict(Claim("own data", "beats ACE", "", difference))],
        }

    def select_objective_without(self, fold: np.ndarray) -> str:
        """Return the better objective, from nested heads and rows that both exclude `fold`."""
        seed, labels = max(self.plan.splits), self.dataset.labels
        masks = {
            index: split.held_out
            for index, split in enumerate(self.plan.splits[seed])
            if split.held_out[fold].all()
        }
        y_true = np.concatenate([labels[mask & ~fold] for mask in masks.values()])

        def score_objective(objective: str) -> float:
            logits = self.logits[objective][seed]
            blocks = [logits[index][~fold[mask]] for index, mask in masks.items()]
            return compute_macro_f1(np.concatenate(blocks), y_true)

        return max([self.candidate, "ace"], key=score_objective)


def create_predictions(
    dataset: EncodedDataset, indices: np.ndarray, y_pred: np.ndarray
) -> Predictions:
    """Pair `y_pred` with the labels and the bootstrap units of the rows at `indices`."""
    keys, groups = dataset.get_keys_and_groups(indices)
    return Predictions(keys, dataset.labels[indices], y_pred, len(dataset.classes), groups)


def compare_with_ace(
    prepared: PreparedFit, plan: HoldoutPlan, progress: ProgressReporter = ignore_progress
) -> Comparison:
    """Train heads with the objective of `prepared` and with ACE, on each split of `plan`.

    If that objective is ACE, the comparison is between FiADD and ACE.
    """
    dataset, training, options = prepared.dataset, prepared.config.training, prepared.options
    if isinstance(backbone := prepared.extractor, FrozenBackbone):
        # Fine-tuning each objective several times would take too long, so heads are compared.
        inputs, implied = (
            backbone.compute_embeddings(indices[:, 0], backbone.top_layers).cpu().numpy()
            for indices in (dataset.inputs, dataset.implied)
        )
        dataset = replace(dataset, inputs=inputs, implied=implied)
        options = FitOptions(early_stopping_mask=options.early_stopping_mask)
        keys = ["beta", "objective_settings"] if is_custom_objective(training.objective) else []
        overrides = {key: getattr(training, key) for key in ["objective", *keys]}
        training = get_preset_config("frozen", overrides).training
    if training.objective == "ace":
        training = training.model_copy(update={"objective": "fiadd"})
    effective = training.get_effective_config(bool(dataset.has_implied.any()))
    candidate = effective.objective_name

    logits: dict[str, dict[int, list[np.ndarray]]] = {"ace": {}, candidate: {}}
    with progress("Comparing with ACE", 2 * sum(map(len, plan.splits.values()))) as advance:
        for objective, by_seed in zip(["ace", effective.objective], logits.values(), strict=True):
            config = ModelConfig(training=training.model_copy(update={"objective": objective}))
            for seed, splits in plan.splits.items():
                for split in splits:
                    split_options = replace(options, train_mask=~split.held_out)
                    result = fit_model(dataset, config, seed, split_options)
                    by_seed.setdefault(seed, []).append(result.held_out_logits[0])
                    advance(1)
    return Comparison(dataset, plan, candidate, logits)
