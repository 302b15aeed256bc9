"""The forward pass of a training step, from rows of the data to their latent vectors."""

from collections.abc import Mapping

import torch
from torch import Tensor

from fiadd.training.data import StackedData, select_rows
from fiadd.training.dropout import PooledDropout
from fiadd.training.stack import HeadStack

Selection = tuple[Tensor, Tensor]  # Rows of `StackedData.features`, and their padding mask.


class ForwardPass:
    """Embeds rows with input dropout. With `skips_padding`, there must be only one run."""

    def __init__(
        self, data: StackedData, model: HeadStack, dropout_rate: float, skips_padding: bool
    ) -> None:
        self.data, self.model, self.skips_padding = data, model, skips_padding
        self.dropout = PooledDropout(dropout_rate, pool_seed=1)

    def embed_inputs(self, inputs: Tensor, mask: Tensor, draw: Tensor) -> Tensor:
        """Return the latent vectors of the preprocessed `inputs`. `draw` selects the dropout."""
        return self.model.embed(self.dropout(self.model.compute_features(inputs), mask, draw))

    def embed_selections(
        self, selections: Mapping[str, Selection], draw: Tensor
    ) -> dict[str, Tensor]:
        """Return the latent vectors of all `selections`, from one forward pass."""
        if not selections:
            return {}
        rows, mask = (
            torch.cat(parts, 1) if len(parts) > 1 else parts[0]
            for parts in zip(*selections.values(), strict=True)
        )
        if self.skips_padding and not mask.all():
            kept = mask.squeeze(0).nonzero().squeeze(1)
            inputs = select_rows(self.data.features, rows.index_select(1, kept))
            values = self.embed_inputs(inputs, mask.index_select(1, kept), draw).squeeze(0)
            latents = values.new_zeros(rows.shape[1], values.shape[1]).index_copy_(0, kept, values)
            latents = latents.unsqueeze(0)
        else:
            latents = self.embed_inputs(select_rows(self.data.features, rows), mask, draw)
        sizes = [selected_rows.shape[1] for selected_rows, _ in selections.values()]
        parts = latents.split(sizes, 1) if len(sizes) > 1 else [latents]
        return dict(zip(selections, parts, strict=True))
