"""The loss term of a custom objective: one call of the user's function for each run and step."""

from numbers import Real
from typing import Any

import torch
from torch import Tensor

from fiadd.errors import FiaddError
from fiadd.training.config import TrainingConfig
from fiadd.training.custom_objective import describe_exception, load_objective
from fiadd.training.sampling import Step
from fiadd.training.targets import Targets


class CustomTerm:
    """Calls the function without the run dimension and the padding, and validates its result."""

    def __init__(self, config: TrainingConfig) -> None:
        self.settings = config.objective_settings
        self.objective = load_objective(config.objective, self.settings)
        self.name = self.objective.objective_name
        function = self.objective.function
        if isinstance(function, torch.nn.Module) and any(
            parameter.requires_grad for parameter in function.parameters()
        ):
            raise FiaddError(
                f"{self.name} has trainable parameters, but only the head is optimized. Compute "
                "them from the batch, or freeze them with requires_grad_(False)."
            )
        # Without the cross-entropy term, only the function can train the output layer.
        self.required_inputs = ["logits"]
        if config.beta > 0:
            self.required_inputs += ["representations", "implied_representations"]
        self.has_gradient = False

    def compute_losses(
        self, step: Step, latents: dict[str, Tensor], logits: Tensor, targets: Targets
    ) -> Tensor:
        """Return each run's loss on the batch of `step`.

        torch's random generator is seeded for each run and step, and restored afterward.
        """
        representations, mask = latents["batch"].float(), step.mask
        has_implied = targets.data.has_implied.gather(1, step.rows)
        implied = torch.zeros_like(representations)
        if "implied" in latents:
            implied = latents["implied"].float().where(has_implied.unsqueeze(2), 0)
        tensors = {
            "representations": representations,
            "logits": logits,
            "labels": step.labels,
            "implied_representations": implied,
            "has_implied": has_implied,
            "soft_labels": targets.select_soft_labels(step.rows),
            "sample_weights": targets.select_sample_weights(step.rows),
        }
        losses, devices = [], [mask.device.index] if mask.is_cuda else []
        with torch.random.fork_rng(devices):
            for index, seed in enumerate(step.view_draw.tolist()):
                torch.default_generator.manual_seed(seed)
                for device in devices:
                    torch.cuda.default_generators[device].manual_seed(seed)
                rows = mask[index].nonzero().squeeze(1)
                names = self.objective.argument_names
                arguments = {name: tensors[name][index].index_select(0, rows) for name in names}
                losses.append(self._compute_loss(arguments).to(mask.device))
        return torch.stack(losses)

    def check_gradient(self) -> None:
        """Raise if no result so far depended on the weights. Call it after an epoch."""
        if not self.has_gradient:
            raise self._make_gradient_error()

    def _compute_loss(self, arguments: dict[str, Tensor]) -> Tensor:
        try:
            result = self.objective(**arguments, **self.settings)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            description = describe_exception(error, self.name.rpartition(":")[0])
            raise FiaddError(f"{self.name} raised {description}") from error
        loss = self._convert_to_scalar(result)
        if not loss.isfinite():
            cause = "Check it for a division by zero, or a mean over no rows."
            if not all(tensor.isfinite().all() for tensor in arguments.values()):
                cause = (
                    "Its inputs were not finite: an earlier gradient was not, as that of sqrt(0), "
                    "or learning_rate is too high."
                )
            raise FiaddError(f"{self.name} returned {loss.item()}. {cause}")
        if not loss.requires_grad:
            if loss != 0:  # A constant 0 is valid, for a batch to which the loss does not apply.
                raise self._make_gradient_error()
        elif not self.has_gradient:
            inputs = [arguments[name] for name in self.required_inputs if name in arguments]
            if inputs := [tensor for tensor in inputs if tensor.requires_grad]:
                gradients = torch.autograd.grad(loss, inputs, retain_graph=True, allow_unused=True)
                self.has_gradient = any(gradient is not None for gradient in gradients)
        return loss

    def _convert_to_scalar(self, result: Any) -> Tensor:
        if isinstance(result, Real):
            return torch.tensor(float(result))
        if isinstance(result, Tensor) and result.numel() == 1:
            return result.float().reshape(())
        actual = type(result).__name__
        if isinstance(result, Tensor):
            actual = f"a tensor of shape {tuple(result.shape)}. Reduce it, for example with mean()"
        raise FiaddError(f"{self.name} must return a scalar tensor; got {actual}.")

    def _make_gradient_error(self) -> FiaddError:
        return FiaddError(
            f"The result of {self.name} has no gradient with respect to "
            f"{' or '.join(self.required_inputs)}. Compute it with torch operations, without "
            "detach(), item() or NumPy. With beta=0, it must use logits, to train the output layer."
        )
