"""FiADD as a scikit-learn estimator."""

from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fiadd.errors import FiaddError
from fiadd.io.cells import format_items
from fiadd.models.calibration import Classification
from fiadd.models.config import ModelConfig, collect_objective_settings
from fiadd.models.ensemble import FitOptions
from fiadd.models.explanation import DEFAULT_WORD_COUNT, WordEffect, explain_texts
from fiadd.models.export.directory import export_model
from fiadd.models.export.report import ExportReport
from fiadd.models.fit import fit_model
from fiadd.models.fit_arguments import create_fit_data
from fiadd.models.holdout import add_head_only_record
from fiadd.models.inputs import extract_texts, validate_targets
from fiadd.models.metadata import ModelMetadata
from fiadd.models.model import Model
from fiadd.models.presets import PresetRequest, get_preset_config
from fiadd.models.serialization import load_model, save_model
from fiadd.paths import resolve_model_directory
from fiadd.training.objectives import ObjectiveReference, format_objective_name

# Settings that are constructor parameters. All others are passed in `settings`.
_NAMED_SETTINGS = (
    *("encoder", "pooling", "max_length", "objective", "alpha", "beta", "gamma", "subclusters"),
    *("learning_rate", "epochs"),
)


class FiADDClassifier(ClassifierMixin, BaseEstimator):
    """A FiADD classifier. X is a column of texts, or a matrix of precomputed vectors.

    Parameters
    ----------
    recipe
        The preset: "frozen", "tuned" (which fine-tunes the encoder), "paper", or "auto" for the
        selection that `fiadd train` makes. A parameter that is None takes the preset's value.
        One that would have no effect, such as `gamma` with `objective="ace"`, raises FiaddError.
    encoder, pooling, max_length, cache, trust_remote_code
        As for `Encoder`; for texts only. Without `encoder`, a multilingual one replaces the
        preset's where that cannot represent the texts. With `cache=True`, a grid search encodes
        each text only once.
    objective
        "fiadd", "add_foc", "add", "ace" for class-weighted cross-entropy alone, or one of the
        baselines "supcon", "impcon" and "sharedcon". A custom loss is a function or a string
        "FILE.py:FUNCTION"; see docs/own-objective.md.
    alpha, beta, gamma, subclusters
        The margin, the weight of cross-entropy in the loss, the focal exponent, and the number of
        subclusters per class (K).
    learning_rate, epochs
        The learning rate of AdamW, and the maximum number of epochs.
    settings
        Any other settings of the preset, such as {"hidden": 256} or {"tuned": 6}, and the
        keyword arguments of a custom objective.
    random_state
        The seed; None draws a new one for each fit.

    Attributes
    ----------
    classes_
        The sorted labels, in the order of `predict_proba`'s columns.
    model_
        The trained `head`, its `metadata` and its `encoder`.
    """

    __metadata_request__fit: ClassVar = {"implied": True, "groups": True}

    def __init__(
        self,
        encoder: str | PathLike[str] | None = None,
        *,
        recipe: str = "frozen",
        objective: ObjectiveReference | None = None,
        pooling: str | None = None,
        max_length: int | None = None,
        cache: bool = False,
        trust_remote_code: bool = False,
        alpha: float | None = None,
        beta: float | None = None,
        gamma: float | None = None,
        subclusters: int | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        settings: dict[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 1,
    ) -> None:
        self.encoder = encoder
        self.recipe = recipe
        self.objective = objective
        self.pooling = pooling
        self.max_length = max_length
        self.cache = cache
        self.trust_remote_code = trust_remote_code
        self.alpha = alpha
        self.beta = beta
        self.gamma = gamma
        self.subclusters = subclusters
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.settings = settings
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        implied: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        eval_set: Any = None,
    ) -> Self:
        """Fit a new model. `implied` has one entry per row: a text or vector like X's, or None.

        Rows with equal `groups`, such as a thread or an author, stay together in the splits for
        early stopping and calibration. Texts that are empty or mostly unknown tokens are excluded,
        and their count is logged.

        `y` has one label per row, or soft labels: a matrix whose rows sum to 1, or a DataFrame
        whose columns are the classes. Only the ratios in `sample_weight` matter, and rows of weight
        0 are dropped. `eval_set`, a pair (X, y), selects the epoch and calibrates the model, and is
        never trained on.
        """
        overrides, seed, texts = self._get_overrides(), self._get_seed(), extract_texts(X)
        inputs = validate_data(self, X, dtype=np.float32) if texts is None else texts
        dataset, classes, validation_mask, description = create_fit_data(
            inputs, y, implied, groups, sample_weight, eval_set
        )
        options = FitOptions(cache=self.cache, trust_remote_code=self.trust_remote_code)
        request = PresetRequest(self.recipe, overrides)
        result = fit_model(dataset, request, seed, options.with_validation(validation_mask))
        if texts is not None:
            result = add_head_only_record(result)
            validate_data(self, result.dataset.inputs)  # resets the feature names of an earlier fit
        data = {
            "rows": len(result.dataset.labels),
            "rows_with_implied": len(result.dataset.implied),
            "rows_unreadable": result.excluded_count,
        }
        self._set_fitted_attributes(result.model.with_metadata(data=data | description), classes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return one row for each row of X, and one column for each of `classes_`.

        A text that is empty or mostly unknown tokens raises FiaddError; see `find_unreadable`.
        """
        return self._classify_rows(X).probabilities

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each row: the argmax of the log probabilities plus class offsets.

        The offsets of a calibrated model maximize macro-F1, so the result can differ from the
        argmax of `predict_proba`. They are in `model_.metadata.decision.offsets`.
        """
        class_indices = self._classify_rows(X).y_pred
        return self.classes_[class_indices]

    def explain(self, X: Any, word_count: int = DEFAULT_WORD_COUNT) -> list[list[WordEffect]]:
        """Return, for each text, the `word_count` words that moved its prediction most.

        Each is a pair (word, effect): the decrease in the log-odds of the class that `predict`
        returns when every occurrence of the word is removed. A negative effect opposes that class.
        """
        class_indices = self._classify_rows(X).y_pred
        if (texts := extract_texts(X, expects_texts=self.model_.encoder is not None)) is None:
            raise FiaddError("explain requires X to contain strings; got vectors.")
        return explain_texts(self.model_, texts, class_indices, word_count)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. A soft label counts as its most probable class."""
        if np.ndim(y) == 2 and np.shape(y)[1] > 1:
            targets = validate_targets(y, len(y))
            y = targets.classes[targets.labels]
        return super().score(X, y, sample_weight)

    def find_unreadable(self, X: Any) -> np.ndarray:
        """Return the mask of the texts in X that are empty or mostly unknown tokens."""
        check_is_fitted(self, "model_")
        texts = extract_texts(X, expects_texts=self.model_.encoder is not None)
        if texts:
            return self.model_.find_unreadable(texts)
        return np.zeros(len(X) if texts is None else 0, bool)

    def _classify_rows(self, inputs: Any) -> Classification:
        check_is_fitted(self, "model_")
        texts = extract_texts(inputs, expects_texts=self.model_.encoder is not None)
        if texts is None:
            vectors = validate_data(
                self, inputs, dtype=np.float32, reset=False, ensure_min_samples=0
            )
            return self.model_.classify_logits(self.model_.compute_member_logits(vectors))
        if positions := np.flatnonzero(self.find_unreadable(texts)).tolist():
            raise FiaddError(
                "X has texts that are empty or mostly unknown tokens, at positions "
                f"{format_items(positions)}, and they have no prediction. Drop the rows where "
                "find_unreadable(X) is true."
            )
        return self.model_.classify_texts(texts)

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model to the directory `folder`, for `load` and `fiadd predict`."""
        check_is_fitted(self, "model_")
        save_model(self.model_, Path(folder), overwrite)

    def export(self, directory: str | PathLike[str], *, overwrite: bool = False) -> ExportReport:
        """Write the model to `directory` for `transformers.pipeline`, and log what is omitted."""
        check_is_fitted(self, "model_")
        return export_model(self.model_, Path(directory), overwrite)

    @classmethod
    def load(
        cls,
        folder: str | PathLike[str],
        *,
        encoder: str | None = None,
        cache: bool = False,
        trust_remote_code: bool = False,
    ) -> Self:
        """Load the model directory `folder`, or with "detector" the ready hate-speech detector.

        `encoder` overrides the stored path of the model's encoder.
        """
        model = load_model(resolve_model_directory(Path(folder)), encoder, trust_remote_code, cache)
        metadata, defaults = model.metadata, get_preset_config("frozen", {}).get_flat_settings()
        values = _get_stored_settings(metadata)
        if model.encoder:
            values["encoder"] = model.encoder.name
        parameters = {key: values.pop(key, None) for key in _NAMED_SETTINGS}
        settings = {
            key: value for key, value in values.items() if defaults.get(key, value) != value
        }
        estimator = cls(cache=cache, trust_remote_code=trust_remote_code, settings=settings or None)
        estimator.set_params(random_state=metadata.seed, **parameters)
        estimator._set_fitted_attributes(model, np.array(metadata.classes))
        return estimator

    def _set_fitted_attributes(self, model: Model, classes: np.ndarray) -> None:
        self.model_, self.classes_ = model, classes
        self.n_features_in_ = len(model.get_head().mean)

    def _get_overrides(self) -> dict[str, Any]:
        if conflicts := sorted(set(_NAMED_SETTINGS) & set(self.settings or {})):
            raise FiaddError(f"Pass {conflicts[0]} as a constructor parameter, not in settings.")
        parameters = {key: getattr(self, key) for key in _NAMED_SETTINGS}
        parameters["encoder"] = self.encoder and str(self.encoder)
        overrides = {key: value for key, value in parameters.items() if value is not None}
        return collect_objective_settings(overrides | (self.settings or {}))

    def _get_seed(self) -> int:
        state = self.random_state
        if state is None:
            state = np.random.RandomState()  # The global random state must stay unchanged.
        if isinstance(state, np.random.RandomState):
            return int(state.randint(2**31 - 1))
        if not isinstance(state, int | np.integer) or not 0 <= state < 2**32:
            raise FiaddError(f"random_state must be from 0 to 2**32 - 1, or None; got {state!r}.")
        return int(state)


def _get_stored_settings(metadata: ModelMetadata) -> dict[str, Any]:
    """Return the settings that reproduce a saved model. Format 1 also stores unused values."""
    values: dict[str, Any] = metadata.recipe | {"depth": metadata.depth, "ngrams": metadata.ngrams}
    values["calibrate"] = metadata.decision is not None
    if metadata.encoder:
        values |= metadata.encoder.model_dump(exclude={"name", "identity", "prompt"})
        values["remove_typography"] = values["remove_typography"] or None  # None detects a leak.
    if metadata.depth and isinstance(values.get("tuned"), int):
        values["tuned"] = min(values["tuned"], metadata.depth)
    # The objective is not validated: a custom one's name need not be that of a file.
    values["objective"] = format_objective_name(str(values.get("objective", "fiadd")))
    config = ModelConfig().with_overrides({"tuned": values.get("tuned", 0)})
    training = config.training.model_copy(update={"objective": values["objective"]})
    unused = config.model_copy(update={"training": training}).find_unused_settings()
    return {key: value for key, value in values.items() if key not in unused}
