"""One epoch of training for a batch of runs, for any objective and learning rate schedule."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from fiadd.encoding.devices import select_training_dtype
from fiadd.training.clustering import Subclusters
from fiadd.training.config import TrainingConfig
from fiadd.training.cuda_graph import CudaGraph
from fiadd.training.custom_term import CustomTerm
from fiadd.training.data import Run, StackedData, TrainingData, select_rows
from fiadd.training.dropout import PooledDropout
from fiadd.training.forward import ForwardPass, Selection
from fiadd.training.heads import Head
from fiadd.training.losses import (
    MagnetBatch,
    compute_ace_loss,
    compute_contrastive_loss,
    compute_magnet_loss,
    reduce_magnet_losses,
)
from fiadd.training.objectives import get_objective, is_custom_objective
from fiadd.training.optimizer import AdamW, compute_schedule
from fiadd.training.sampling import BatchSampler, RandomStreams, Step, Stream
from fiadd.training.stack import HeadStack
from fiadd.training.targets import Targets

HeadType = Callable[[int, int, int, bool], Head]  # The signature of Head's constructor.


class Trainer:
    """Holds the heads of `runs`, their data and one optimizer, and trains them independently.

    The runs must have the same classes and the same `count_steps`. For a given seed, all objectives
    have the same initial hidden layer and the same batches, so comparisons between them are paired.
    An epoch's random numbers depend only on the seed and the epoch index.
    """

    def __init__(
        self,
        data: TrainingData,
        runs: Sequence[Run],
        class_count: int,
        config: TrainingConfig,
        device: torch.device,
        head_type: HeadType = Head,
    ) -> None:
        self.config, self.objective, self.device = config, get_objective(config.objective), device
        self.beta = config.beta if "beta" in self.objective.settings else 1.0
        uses_custom_term = is_custom_objective(config.objective) and self.beta < 1
        self.custom_term = CustomTerm(config) if uses_custom_term else None
        self.has_output_layer = self.beta > 0 or uses_custom_term
        seeds, heads = [run.seed for run in runs], []
        with torch.random.fork_rng(devices=[]):
            for seed in seeds:
                torch.default_generator.manual_seed(seed)
                sizes = data.inputs.shape[1], config.hidden, class_count
                heads.append(head_type(*sizes, not self.has_output_layer).to(device))
        self.data = StackedData(
            data,
            runs,
            heads,
            select_training_dtype(device),
            standardize=config.standardise,
            include_implied=self.objective.uses_implied,
        )
        self.streams = RandomStreams(seeds, device)
        self.sampler = BatchSampler(self.data, seeds, class_count, config)
        self.targets = Targets(self.data, self.sampler, config.class_weight_power)

        self.subclusters: Subclusters | None = None
        if "subclusters" in self.objective.settings and self.beta < 1 < len(self.data.classes):
            self.subclusters = Subclusters(self.data, config, self.streams)
            self.anchor_rows = torch.zeros_like(self.subclusters.sizes)
        self.model = HeadStack(heads, self.subclusters.count if self.subclusters else 0)
        self.optimizer = AdamW(self.model.get_parameter_groups(), config.weight_decay)
        self.hidden_dropout = PooledDropout(config.hidden_dropout, pool_seed=2)

        self.uses_magnet_loss = bool(self.subclusters) and self.objective.has_magnet_loss
        # k-means and the magnet loss can then reuse the cross-entropy term's forward pass.
        is_exact = self.sampler.is_full_batch and not config.input_dropout
        self.reuses_latents = self.uses_magnet_loss and is_exact and self.beta > 0
        # Fixed shapes let a GPU run ahead of the host. They are not worth the cost of embedding
        # padding on a CPU, or with the layers of a Head subclass.
        has_feature_layers = bool(self.model.feature_weights)
        self.skips_padding = len(runs) == 1 and (device.type == "cpu" or has_feature_layers)
        self.forward = ForwardPass(self.data, self.model, config.input_dropout, self.skips_padding)
        reads_values = has_feature_layers or self.reuses_latents or uses_custom_term
        self.graph = CudaGraph() if device.type == "cuda" and not reads_values else None
        self.epoch_index = 0

    def get_state(self) -> dict[str, dict[str, Tensor]]:
        """Return the tensors that persist between epochs, not copies, by component."""
        return {
            "model": self.model.get_state(),
            "optimizer": self.optimizer.get_state(),
            "subclusters": self.subclusters.get_state() if self.subclusters else {},
        }

    def train_epoch(
        self, epoch_index: int, progress: Callable[[float], object] | None = None
    ) -> Tensor:
        """Train for one epoch, and return each run's mean loss on the device.

        `progress` is called after each step with the fraction of an epoch that the step completed.
        """
        self.epoch_index, subclusters = epoch_index, self.subclusters
        if subclusters and not self.reuses_latents:
            if self.beta > 0 or epoch_index == 0:  # Otherwise the last epoch ended with k-means.
                self._update_clusters(subclusters, is_warm=epoch_index > 0)
            if self.uses_magnet_loss:
                subclusters.prepare_sampling(epoch_index)
        total_loss = torch.zeros(len(self.model.heads), device=self.device)
        for step in self.sample_steps(epoch_index):
            if self.graph:
                total_loss += self.graph.call(lambda *args: self.train_step(Step(*args)), *step)
            else:
                total_loss += self.train_step(step)
            if progress:
                progress(1 / self.sampler.step_count)
        if self.custom_term:
            self.custom_term.check_gradient()
        self.fit_subcluster_classifier()
        return total_loss / self.sampler.step_count

    def fit_subcluster_classifier(self) -> None:
        """If the heads predict from subclusters, fit those to the current weights."""
        if self.subclusters and self.beta == 0:
            self._update_clusters(self.subclusters, is_warm=True)

    def sample_steps(self, epoch_index: int) -> Iterator[Step]:
        """Yield the inputs of each step of an epoch."""
        step_count, subclusters = self.sampler.step_count, self.subclusters
        rows, mask = self.sampler.sample_batches(epoch_index, self.streams)
        labels = self.data.labels.expand(step_count, -1, -1).gather(2, rows)
        weights = self.targets.compute_batch_weights(rows, mask, self.beta)
        draw_count = subclusters.count + subclusters.sample_count if subclusters else 0
        schedule = compute_schedule(self.config, epoch_index, step_count)
        for tensors in zip(
            rows,
            mask,
            labels,
            weights,
            *self.streams.draw(Stream.DROPOUT, epoch_index, 4, step_count).permute(1, 2, 0),
            self.streams.draw(Stream.SUBCLUSTERS, epoch_index, step_count, draw_count).unbind(1),
            *torch.tensor(schedule, device=self.device).T,
            strict=True,
        ):
            step = Step(*tensors)
            if self.skips_padding and not step.mask[0, -1]:  # A batch is at most one row short.
                step = Step._make([*(tensor[:, :-1] for tensor in step[:4]), *step[4:]])
            yield step

    def train_step(self, step: Step) -> Tensor:
        """Update the weights on one batch, and return each run's loss."""
        losses = self.compute_losses(step)
        beta1 = step.beta1 if self.config.cycle_momentum else None
        self.optimizer.step(losses, step.learning_rate, beta1)
        return losses.detach()

    def compute_losses(self, step: Step) -> Tensor:
        """Return each run's beta * cross-entropy + (1 - beta) * the objective's own loss."""
        data, subclusters, rows, mask = self.data, self.subclusters, step.rows, step.mask
        selections: dict[str, Selection] = {}
        latents: dict[str, Tensor] = {}
        if self.has_output_layer and self.sampler.is_full_batch:
            features = data.train_features
            latents["batch"] = self.forward.embed_inputs(features, mask, step.full_batch_draw)
        elif self.has_output_layer:
            selections["batch"] = rows, mask
        uses_contrastive_loss = self.objective.positives and self.beta < 1
        if subclusters and self.uses_magnet_loss:
            if self.reuses_latents:
                subclusters.update_clusters(latents["batch"].detach(), self.epoch_index > 0)
                subclusters.prepare_sampling(self.epoch_index)
            drawn_rows, magnet_batch = subclusters.sample_batch(step.cluster_draws)
            flat_rows = drawn_rows.flatten(1)
            if self.reuses_latents:
                latents["drawn"] = select_rows(latents["batch"], flat_rows)
            else:
                selections["drawn"] = flat_rows, magnet_batch.mask.flatten(1)
            implied_mask = magnet_batch.implied_mask.flatten(1)
            if data.includes_implied and (not self.skips_padding or implied_mask.any()):
                selections["implied"] = data.implied_rows.gather(1, flat_rows), implied_mask
        elif uses_contrastive_loss or self.custom_term:
            selections |= self._select_positives(rows, mask)
        latents |= self.forward.embed_selections(selections, step.input_draw)

        if self.has_output_layer:
            dropped = self.hidden_dropout(latents["batch"], mask, step.hidden_draw)
            logits = self.model.compute_logits(dropped)
            ace_term = compute_ace_loss(logits, self.targets.select_targets(step), step.weights)
        if self.uses_magnet_loss:
            term = self._compute_magnet_term(latents, drawn_rows, magnet_batch)
        elif uses_contrastive_loss:
            term = self._compute_contrastive_term(latents, selections, step)
        elif self.custom_term:
            term = self.custom_term.compute_losses(step, latents, logits, self.targets)
        else:
            return ace_term
        term = (1 - self.beta) * term
        return ace_term + term if self.has_output_layer else term

    @torch.no_grad()
    def predict_validation(self) -> Tensor:
        """Return the predicted class of each validation row."""
        features = self.model.compute_features(self.data.validation_features)
        return self.model.compute_logits(self.model.embed(features)).argmax(2)

    def _compute_magnet_term(
        self, latents: dict[str, Tensor], rows: Tensor, batch: MagnetBatch
    ) -> Tensor:
        assert self.subclusters
        config, shape = self.config, rows.shape[1:]
        drawn = latents["drawn"].float().unflatten(1, shape)
        implied = latents["implied"].float().unflatten(1, shape) if "implied" in latents else None
        gamma = config.gamma if self.objective.has_focal_weight else 0
        losses = compute_magnet_loss(
            drawn, implied, batch, config.alpha, gamma, config.spread, config.pool_spread
        )
        self.subclusters.record_losses(rows, batch.mask, losses)
        if config.class_weighted:
            losses = losses * self.targets.row_weights.gather(1, rows.flatten(1)).view_as(rows)
        if self.targets.sample_weights is not None:
            losses = losses * self.targets.select_sample_weights(rows)
        return reduce_magnet_losses(losses, batch.mask, config.balance_subclusters)

    def _select_positives(self, rows: Tensor, mask: Tensor) -> dict[str, Selection]:
        """Return the rows that a contrastive or custom loss needs besides the batch."""
        if self.data.includes_implied:
            has_implied = self.data.has_implied.gather(1, rows) & mask
            return {"implied": (self.data.implied_rows.gather(1, rows), has_implied)}
        if self.subclusters:
            clusters = self.subclusters.assignments.gather(1, rows).unsqueeze(2)
            is_in_batch = ((clusters == self.subclusters.ids) & mask.unsqueeze(2)).any(1)
            return {"anchors": (self.anchor_rows, is_in_batch)}
        return {}

    def _compute_contrastive_term(
        self, latents: dict[str, Tensor], selections: dict[str, Selection], step: Step
    ) -> Tensor:
        points, groups, rows, mask = latents["batch"], step.labels, step.rows, step.mask
        if self.objective.positives == "implied":
            # A post's positive is its implied text or, if it has none, a dropout view of itself.
            positives = self.hidden_dropout(points, mask, step.view_draw)
            if "implied" in latents:
                positives = latents["implied"].where(selections["implied"][1][..., None], positives)
            points = torch.cat([points, positives], 1)
            groups = rows = rows.repeat(1, 2)
            mask = mask.repeat(1, 2)
        elif self.subclusters:
            clusters = self.subclusters.ids.expand(len(rows), -1)
            points = torch.cat([points, latents["anchors"]], 1)
            groups = torch.cat([self.subclusters.assignments.gather(1, rows), clusters], 1)
            mask = torch.cat([mask, selections["anchors"][1]], 1)
            rows = torch.cat([rows, self.anchor_rows], 1)
        is_weighted = self.targets.sample_weights is not None
        weights = self.targets.select_sample_weights(rows) if is_weighted else None
        return compute_contrastive_loss(points, groups, mask, self.config.temperature, weights)

    @torch.no_grad()
    def _update_clusters(self, subclusters: Subclusters, is_warm: bool) -> None:
        latents = self.model.embed(self.model.compute_features(self.data.train_features))
        subclusters.update_clusters(latents, is_warm)
        if self.objective.positives:
            self.anchor_rows.copy_(subclusters.find_anchor_rows(latents))
        if self.beta == 0:
            variance = subclusters.compute_variance(latents)
            self.model.set_subclusters(
                subclusters.centers, subclusters.class_indices, subclusters.sizes > 0, variance
            )
