"""The schema of one entry of `studies`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, PositiveInt, model_validator

from fiadd.config.detector import DetectorConfig
from fiadd.config.sections import Overrides, PresetName
from fiadd.datasets.registry import TASK_TITLES
from fiadd.encoding.hub import SHORT_NAMES, parse_encoder_name
from fiadd.errors import FiaddError
from fiadd.validation import StrictModel, validate_choice

LSTM, TFIDF = "lstm", "tfidf"  # Baselines that a grid lists among its encoders.


def _validate_encoder_name(name: str) -> str:
    if name.startswith((".", "/", "~")) and not Path(name).expanduser().is_dir():
        raise FiaddError(f"Encoder directory {name!r} does not exist.")
    if "/" in name or Path(name).is_dir() or parse_encoder_name(name)[0] in SHORT_NAMES.values():
        return name
    return validate_choice(
        "encoder", name, [*SHORT_NAMES, LSTM, TFIDF, "OWNER/MODEL", "./DIRECTORY"]
    )


EncoderName = Annotated[str, AfterValidator(_validate_encoder_name)]
TaskName = Annotated[str, AfterValidator(lambda name: validate_choice("task", name, TASK_TITLES))]
FocusName = Annotated[str, Field(pattern=r"^[a-z0-9_]+$")]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Grid(StrictModel):
    """The Cartesian product of these lists, without the tasks that a dataset does not have."""

    datasets: Annotated[list[str], Field(min_length=1)]
    encoders: Annotated[list[EncoderName], Field(min_length=1)]
    tasks: Annotated[list[TaskName], Field(min_length=1)] = list(TASK_TITLES)
    objectives: Annotated[list[str], Field(min_length=1)] = ["ace", "add", "add_foc", "fiadd"]
    variants: Annotated[list[str], Field(min_length=1)] = ["main"]
    seeds: Annotated[list[Seed], Field(min_length=1)] = [1, 4, 7]
    seed_count: Annotated[int, Field(ge=1, le=1000)] | None = None
    test: bool = True
    contest: str | None = None

    @model_validator(mode="after")
    def _validate_seed_options(self) -> Self:
        if self.seed_count and "seeds" in self.model_fields_set:
            raise FiaddError("A grid takes either seeds or seed_count, not both.")
        return self

    def list_seeds(self, limit: int | None = None) -> list[int]:
        """Return the first `limit` seeds. `seed_count` continues the paper's series 1, 4, 7."""
        return (list(range(1, 3 * self.seed_count, 3)) if self.seed_count else self.seeds)[:limit]


class TrialsConfig(StrictModel):
    """The comparison of `fiadd train`'s defaults with two logistic-regression baselines."""

    datasets: Annotated[list[str], Field(min_length=1)]
    rows: list[PositiveInt | None] = [None]
    seeds: list[Seed] = [1]
    encoder: EncoderName | None = None
    baseline: EncoderName = "mpnet"


class FocusConfig(StrictModel):
    """A set of focal words. A word that starts with @ names a list in diagnosis/lexicon.py."""

    title: str
    words: Annotated[list[str], Field(min_length=1)]
    formula: str
    ratio: bool = True


class TraitConfig(StrictModel):
    """A comparison of annotator groups. `only` keeps the items where that column is mostly true."""

    formula: str
    only: str | None = None


class DiagnosisConfig(StrictModel):
    ratings: Literal["mhs", "mhs_5000", "sample"] = "mhs"
    threshold: float = 0.5
    encoder: str = "minilm"
    embeddings: Path | None = None
    embeddings_model: str | None = None
    word_encoder: str = "minilm"
    max_length: Annotated[int, Field(ge=3)] = 192
    trust_remote_code: bool = False
    vectors: Path | None = None
    transform: Path | None = None
    dimensions: PositiveInt | None = None
    window: PositiveInt = 6
    draws: Annotated[int, Field(ge=19)] = 999
    trials: PositiveInt = 1000
    seed: Annotated[int, Field(ge=0)] = 0
    focus: Annotated[dict[FocusName, FocusConfig], Field(min_length=1)]
    simulate_on: str
    traits: dict[Literal["ratings", "popquorn"], list[TraitConfig]] = {}
    review: Path | None = None

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        if self.simulate_on not in self.focus:
            raise FiaddError(
                f"simulate_on must be one of the focus names: {', '.join(self.focus)}."
            )
        if self.transform and not self.vectors:
            raise FiaddError("transform requires vectors, the file that it was learned for.")
        if self.embeddings_model and not self.embeddings:
            raise FiaddError("embeddings_model requires embeddings, the file that it computed.")
        return self


class AgreementConfig(StrictModel):
    """The options of `fiadd agreement`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    level: Literal["nominal", "ordinal", "interval"] = "nominal"
    order: list[str] | None = None
    group: str | None = None


class StudyConfig(StrictModel):
    title: str = "FiADD"
    grids: list[Grid] = []
    baselines: Annotated[list[str], Field(min_length=1)] = ["ace"]
    choose_on: Literal["validation", "test"] = "validation"
    training: Overrides = {}
    posts_per_class: PositiveInt | None = None
    data_folder: Path = Path("data")
    latent: EncoderName | None = None
    compare_with_paper: bool = False
    recipe: PresetName | None = None
    transfer_seeds: list[Seed] = []
    typography: list[str] = []
    typography_probes: list[str] = []
    agreement: dict[str, AgreementConfig] = {}
    trials: TrialsConfig | None = None
    diagnosis: DiagnosisConfig | None = None
    detector: DetectorConfig | None = None

    @model_validator(mode="after")
    def _validate_detector_is_alone(self) -> Self:
        others = {"grids", "trials", "diagnosis", "agreement", "typography_probes", "choose_on"}
        if self.detector and (conflicts := sorted(others & self.model_fields_set)):
            raise FiaddError(f"A study with detector takes no {conflicts[0]}. Use two studies.")
        return self
