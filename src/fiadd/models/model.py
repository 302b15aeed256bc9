"""A trained model in memory."""

# SciPy and scikit-learn are slow to import, and not every model needs them.
__lazy_modules__ = ["fiadd.models.calibration", "fiadd.models.ngrams"]

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fiadd.encoding.encoder import Encoder
from fiadd.errors import FiaddError
from fiadd.models.calibration import Classification, apply_calibrator
from fiadd.models.dataset import clean_texts
from fiadd.models.metadata import EncoderRecord, ModelMetadata
from fiadd.models.ngrams import NgramClassifier, count_ngrams
from fiadd.models.training_hashes import TrainingHashes
from fiadd.training.heads import Head

_CHUNK_SIZE = 8192  # maximum number of texts whose embeddings are in memory


@dataclass(frozen=True)
class Model:
    """An encoder and an ensemble of up to two members: a head and an n-gram classifier."""

    head: Head | None  # None only for the TF-IDF baseline, which is never saved
    metadata: ModelMetadata
    encoder: Encoder | None  # None for a model trained on precomputed inputs
    ngrams: "NgramClassifier | None" = None
    training_hashes: TrainingHashes | None = None

    def with_metadata(self, **overrides: Any) -> Self:
        return replace(self, metadata=self.metadata.model_copy(update=overrides))

    def get_head(self) -> Head:
        if self.head is None:
            raise FiaddError("The model has no head: it was fitted with head_type=None.")
        return self.head

    def get_encoder(self) -> Encoder:
        if self.encoder is None:
            raise FiaddError(
                "The model was trained on precomputed vectors and has no encoder for texts. "
                "Pass vectors to FiADDClassifier.predict."
            )
        return self.encoder

    def find_unreadable(self, texts: Sequence[str]) -> np.ndarray:
        """Return the mask of the `texts` that must not be classified."""
        encoder = self.get_encoder()
        return find_unreadable_texts(encoder, clean_texts(texts, encoder.preprocess))

    def classify_texts(
        self, texts: Sequence[str], progress: Callable[[int], object] | None = None
    ) -> "Classification":
        """Return one row for each text, and one column for each of `metadata.classes`."""
        probabilities, scores = np.empty((2, len(texts), len(self.metadata.classes)))
        for start in range(0, len(texts), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            logits = self.compute_logits(texts[chunk], progress)
            probabilities[chunk], scores[chunk] = self.classify_logits(logits)
        return Classification(probabilities, scores)

    def compute_logits(
        self, texts: Sequence[str], progress: Callable[[int], object] | None = None
    ) -> np.ndarray:
        """Return the members' logits for `texts`, with the shape (members, texts, classes)."""
        encoder, ngram_counts = self.get_encoder(), None
        texts = clean_texts(texts, encoder.preprocess)
        if self.ngrams:
            ngram_counts = count_ngrams(
                encoder.normalize_texts(texts), encoder.preprocess, encoder.split_long_texts
            )
        return self.compute_member_logits(encoder.encode(texts, progress), ngram_counts)

    def compute_member_logits(self, inputs: np.ndarray, ngram_counts: Any = None) -> np.ndarray:
        """Like `compute_logits`, for the head's `inputs` and the output of `count_ngrams`."""
        logits = []
        if self.head is not None:
            logits.append(np.log(self.head.predict_proba(inputs).clip(1e-300)))
        if self.ngrams:
            if ngram_counts is None:
                raise FiaddError(
                    "X must contain strings because ngrams=True; "
                    f"got an array of shape {inputs.shape}."
                )
            logits.append(self.ngrams.compute_logits(ngram_counts))
        if not all(np.isfinite(member_logits).all() for member_logits in logits):
            raise FiaddError(
                "The model computed non-finite logits, so nothing is classified. Its inputs "
                "overflow float32, or its weights or those of its encoder are corrupt."
            )
        return np.stack(logits)

    def classify_logits(self, logits: np.ndarray) -> "Classification":
        """Convert the members' logits to probabilities and predicted classes."""
        return apply_calibrator(self.metadata.decision, logits)


def find_unreadable_texts(encoder: Encoder, texts: Sequence[str]) -> np.ndarray:
    """Return the mask of the `texts` that are empty, or mostly unknown tokens for `encoder`."""
    return np.array([not text.strip() for text in texts], bool) | encoder.find_unreadable(texts)


def create_encoder_record(encoder: Encoder) -> EncoderRecord:
    """Return a reference to `encoder` that resolves from any working directory."""
    is_local = Path(encoder.name).expanduser() == encoder.directory
    name = str(encoder.directory.absolute()) if is_local else encoder.name
    settings = {key: getattr(encoder, key) for key in EncoderRecord.model_fields}
    return EncoderRecord.validate_config(settings | {"name": name})
