"""Classification heads: on frozen embeddings, or together with the encoder's top layers."""

import copy
from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from fiadd.encoding.devices import select_training_dtype
from fiadd.encoding.fine_tuning import FrozenBackbone
from fiadd.encoding.low_rank import add_low_rank_updates

_INFERENCE_BATCH_SIZE = 8192
_STANDARDIZATION_SAMPLE_SIZE = 256  # Texts from which a TunedHead estimates `mean` and `scale`.
# A step of the two factors changes their product far less than a step of the matrix itself would.
_LOW_RANK_LR_MULTIPLIER = 15


class Head(nn.Module):
    """The latent vector r = ReLU(Linear(x)), followed by a linear classifier.

    With `predict_from_subclusters`, the logits are instead each class's log density under Gaussians
    at its subcluster centers. The names of the parameters and buffers are the keys of
    head.safetensors.
    """

    mean: Tensor
    scale: Tensor
    centres: Tensor
    centre_classes: Tensor  # (subclusters, classes): 0 for a center's class, otherwise -inf
    variance: Tensor
    lr_multiplier = 1.0  # for the layers that a subclass uses in `compute_features`

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        class_count: int,
        predict_from_subclusters: bool = False,
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(input_size))
        self.register_buffer("scale", torch.ones(input_size))
        self.hidden = nn.Linear(input_size, hidden_size)
        self.output = None if predict_from_subclusters else nn.Linear(hidden_size, class_count)
        if predict_from_subclusters:
            self.register_buffer("centres", torch.zeros(0, hidden_size))
            self.register_buffer("centre_classes", torch.zeros(0, class_count))
            self.register_buffer("variance", torch.ones(()))

    def fit_standardization(self, inputs: Tensor) -> None:
        """Set `mean` and `scale` to each feature's mean and standard deviation in `inputs`."""
        std, self.mean = torch.std_mean(inputs, 0, correction=0)
        self.scale = std.where(std > 1e-8, 1)

    def preprocess_inputs(self, inputs: Tensor) -> Tensor:
        """Apply the steps of the forward pass that have no trainable parameters."""
        return (inputs - self.mean).div_(self.scale)

    def compute_features(self, inputs: Tensor) -> Tensor:
        """Return the hidden layer's input for the preprocessed `inputs`."""
        return inputs

    def embed(self, inputs: Tensor) -> Tensor:
        """Return the latent vectors r of the preprocessed `inputs`."""
        return self.hidden(self.compute_features(inputs)).relu_()

    def compute_logits(self, latents: Tensor) -> Tensor:
        """Return the class logits of `latents`."""
        if self.output is not None:
            return self.output(latents)
        return compute_subcluster_logits(latents, self.centres, self.centre_classes, self.variance)

    def compute_latents(self, inputs: np.ndarray) -> np.ndarray:
        """Return the latent vector r of each row of `inputs`."""
        return self._run_batches(inputs, lambda latents: latents)

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        """Return float64 probabilities, with one column for each class."""
        return self._run_batches(
            inputs, lambda latents: self.compute_logits(latents).double().softmax(1)
        )

    @torch.no_grad()
    def _run_batches(self, inputs: np.ndarray, transform: Callable[[Tensor], Tensor]) -> np.ndarray:
        outputs = []
        for start in range(0, len(inputs) or 1, _INFERENCE_BATCH_SIZE):
            batch = self.to_tensor(inputs[start : start + _INFERENCE_BATCH_SIZE])
            outputs.append(transform(self.embed(self.preprocess_inputs(batch))).cpu())
        return torch.cat(outputs).numpy()

    def to_tensor(self, inputs: np.ndarray) -> Tensor:
        """Convert `inputs` to a float32 tensor on the head's device."""
        return torch.from_numpy(np.require(inputs, np.float32, ["C", "W"])).to(self.mean.device)

    def get_tensors(self) -> dict[str, Tensor]:
        """Return a CPU copy of the state dict, which safetensors can save."""
        return {name: value.to("cpu", copy=True) for name, value in self.state_dict().items()}

    def load_tensors(self, tensors: Mapping[str, Tensor]) -> Self:
        """Load the output of `get_tensors`, which may have a different number of subclusters."""
        for name, buffer in list(self.named_buffers()):
            setattr(self, name, torch.empty_like(tensors[name], device=buffer.device))
        self.load_state_dict(tensors)
        return self

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        """Build a head on the CPU from the output of `get_tensors`."""
        hidden_size, input_size = tensors["hidden.weight"].shape
        has_subclusters = "centres" in tensors
        class_count = tensors["centre_classes" if has_subclusters else "output.bias"].shape[-1]
        with torch.random.fork_rng(devices=[]):
            return cls(input_size, hidden_size, class_count, has_subclusters).load_tensors(tensors)


class TunedHead(Head):
    """A head that also trains a copy of `backbone.top_layers`.

    Its inputs are the text indices that `backbone.encode` returns. The learning rate of the encoder
    layers is `lr_multiplier` times that of the head. With `rank`, only low-rank updates of their
    matrices are trained.
    """

    def __init__(
        self,
        backbone: FrozenBackbone,
        lr_multiplier: float,
        rank: int | None,
        _input_size: int,
        hidden_size: int,
        class_count: int,
        predict_from_subclusters: bool,
    ) -> None:
        input_size = backbone.encoder.dimension
        super().__init__(input_size, hidden_size, class_count, predict_from_subclusters)
        self.backbone, self.lr_multiplier = backbone, lr_multiplier
        dtype = select_training_dtype(backbone.encoder.device)
        self.layers = copy.deepcopy(backbone.top_layers).to(dtype).requires_grad_(True)
        if rank:
            add_low_rank_updates(self.layers, rank)
            self.lr_multiplier *= _LOW_RANK_LR_MULTIPLIER

    @torch.no_grad()
    def fit_standardization(self, inputs: Tensor) -> None:
        sample = inputs[:: 1 + len(inputs) // _STANDARDIZATION_SAMPLE_SIZE]
        super().fit_standardization(self._compute_embeddings(sample))

    def preprocess_inputs(self, inputs: Tensor) -> Tensor:
        return inputs.long()

    def compute_features(self, inputs: Tensor) -> Tensor:
        return super().preprocess_inputs(self._compute_embeddings(inputs))

    def _compute_embeddings(self, text_indices: Tensor) -> Tensor:
        return self.backbone.compute_embeddings(text_indices.flatten().tolist(), self.layers)

    def extract_tuned_layers(self) -> tuple[Head, dict[str, Tensor]]:
        """Return a plain Head, and the tuned weights keyed by their names in the encoder."""
        head_tensors = {
            name: tensor.to("cpu", copy=True)
            for name, tensor in self.state_dict().items()
            if not name.startswith("layers.")
        }
        layer_tensors = {
            f"encoder.layer.{index}.{name}": parameter.detach().to("cpu", copy=True)
            for index, layer in zip(self.backbone.tuned_range, self.layers, strict=True)
            for name, parameter in layer.named_parameters()
            if parameter.requires_grad
        }
        return Head.from_tensors(head_tensors), layer_tensors


def compute_subcluster_logits(
    latents: Tensor, centers: Tensor, center_classes: Tensor, variance: Tensor
) -> Tensor:
    """Return each class's log density. All arguments may have a leading run dimension."""
    log_density = -torch.cdist(latents.float(), centers).square() / (2 * variance[..., None, None])
    return (log_density.unsqueeze(-1) + center_classes.unsqueeze(-3)).logsumexp(-2)
