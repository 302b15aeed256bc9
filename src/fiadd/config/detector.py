"""The schema of a study's `detector` block, which builds a ready detector."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from fiadd.config.sections import Name, Overrides
from fiadd.errors import FiaddError
from fiadd.models.config import ModelConfig
from fiadd.models.presets import get_preset_config
from fiadd.validation import StrictModel

# The n-gram weights would neither fit into the package nor be exported.
_FIXED_SETTINGS = {"ngrams": False, "remove_typography": True}


class PoolConfig(StrictModel):
    """The size of a training set that pools several datasets, and the schedule for it."""

    rows: PositiveInt  # the maximum from each dataset
    mentions: NonNegativeInt = 0  # model-written posts that mention a group
    training: Overrides = {}


class CandidateConfig(BaseModel):
    """Every key other than `relabel_quantile` overrides the preset "tuned"."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    relabel_quantile: Annotated[float, Field(gt=0, le=1)] | None = None


class DetectorConfig(StrictModel):
    """`tests` are never trained or selected on."""

    datasets: Annotated[list[str], Field(min_length=2)]
    candidates: Annotated[dict[Name, CandidateConfig], Field(min_length=1)]
    selection: PoolConfig
    final: PoolConfig
    tests: Annotated[list[str], Field(min_length=1)]
    peer: str = "unitary/toxic-bert"
    max_bytes: PositiveInt = 10_000_000
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    definition: str = ""  # what the class `hate` means, for the model card

    @model_validator(mode="after")
    def _validate_candidates_and_tests(self) -> Self:
        if shared := sorted({*self.datasets} & {*self.tests}):
            raise FiaddError(f"{shared[0]} is in both datasets and tests. Remove it from one.")
        for name in self.candidates:
            for pool in (self.selection, self.final):
                if not self.get_model_config(name, pool).tuned:
                    raise FiaddError(f"candidates.{name} must fine-tune layers; got tuned=0.")
        return self

    def get_model_config(self, candidate: str, pool: PoolConfig) -> ModelConfig:
        overrides = pool.training | (self.candidates[candidate].model_extra or {}) | _FIXED_SETTINGS
        return get_preset_config("tuned", overrides)

    def get_encoder(self, candidate: str) -> str:
        return self.get_model_config(candidate, self.final).encoder

    def list_candidate_encoders(self) -> list[str]:
        return list(dict.fromkeys(map(self.get_encoder, self.candidates)))

    def list_test_datasets(self) -> list[str]:
        """Return `tests` without HateCheck, which is a file of cases and has no splits."""
        return [name for name in self.tests if name != "hatecheck"]
