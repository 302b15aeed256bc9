"""A multi-label classifier from the Hub, such as Detoxify's, run through transformers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from fiadd.encoding.devices import select_device


class PeerClassifier:
    """The model that the ready detector is compared with. Each output has its own sigmoid."""

    def __init__(self, directory: Path, dtype: torch.dtype = torch.float32) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(directory)
        self.model = AutoModelForSequenceClassification.from_pretrained(
            directory, dtype=dtype, use_safetensors=True
        ).to(select_device())
        self.outputs: list[str] = [name for _, name in sorted(self.model.config.id2label.items())]

    @torch.inference_mode()
    def predict_proba(self, texts: Sequence[str], batch_size: int = 32) -> np.ndarray:
        """Return one column for each of `outputs`. Batches hold texts of similar token counts."""
        max_length = min(self.tokenizer.model_max_length, self.model.config.max_position_embeddings)
        token_ids = self.tokenizer(list(texts), truncation=True, max_length=max_length).input_ids
        order = np.argsort(list(map(len, token_ids)), kind="stable")
        probabilities = np.empty((len(texts), len(self.outputs)))
        for rows in np.split(order, range(batch_size, len(order), batch_size)):
            inputs = {"input_ids": [token_ids[row] for row in rows]}
            batch = self.tokenizer.pad(inputs, return_tensors="pt").to(self.model.device)
            probabilities[rows] = self.model(**batch).logits.double().sigmoid().cpu().numpy()
        return probabilities
