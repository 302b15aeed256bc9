"""The optional cache of the frozen layers' output, which fine-tuning runs on the same texts share.

As in the embedding cache, files are immutable and written atomically, and keys are hashes.
"""

import hashlib
import secrets
from collections.abc import Callable
from pathlib import Path
from threading import Lock

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from fiadd.errors import FiaddError
from fiadd.io.atomic import write_atomically


class HiddenStateCache:
    """The output of the first `layer_count` layers of one encoder, keyed by token ids."""

    def __init__(self, directory: Path, layer_count: int) -> None:
        self.directory, self.layer_count = directory / f"layer_{layer_count}", layer_count
        self._paths_by_key: dict[str, Path] = {}
        self._indexed_names: set[str] = set()
        self._lock = Lock()

    def read_or_compute(
        self, token_ids: list[list[int]], compute: Callable[[list[list[int]]], Tensor]
    ) -> Tensor:
        """Return `compute(token_ids)` on the CPU. Only uncached sequences are computed."""
        keys = [hashlib.sha256(np.array(ids, "<i8")).hexdigest()[:32] for ids in token_ids]
        try:
            states = self._read_states(set(keys))
        except (SafetensorError, OSError) as error:
            raise FiaddError(
                f"Cannot read the hidden state cache {self.directory} ({error}). Delete it."
            ) from error
        missing = {key: ids for key, ids in zip(keys, token_ids, strict=True) if key not in states}
        if missing:
            outputs = compute(list(missing.values())).cpu().split(list(map(len, missing.values())))
            computed = dict(zip(missing, outputs, strict=True))
            with write_atomically(self.directory / f"{secrets.token_hex(8)}.safetensors") as path:
                save_file(computed, path)
            states |= computed
        return torch.cat([states[key] for key in keys])

    def _read_states(self, keys: set[str]) -> dict[str, Tensor]:
        if not all(key in self._paths_by_key for key in keys):
            self._index_new_files()
        states = {}
        for key in keys:
            if path := self._paths_by_key.get(key):
                with safe_open(path, "pt") as file:
                    states[key] = file.get_tensor(key).clone()  # A view would keep the file mapped.
        return states

    def _index_new_files(self) -> None:
        """Add the files that this or another process has written since the last call."""
        with self._lock:
            for path in self.directory.glob("*.safetensors"):
                if path.name not in self._indexed_names:
                    with safe_open(path, "pt") as file:
                        self._paths_by_key |= dict.fromkeys(file.keys(), path)
                    self._indexed_names.add(path.name)
