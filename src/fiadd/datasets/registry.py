"""Declarations of the built-in datasets. See registry.txt for their files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

SAMPLE_PATH = Path(__file__).with_name("sample") / "posts.csv"
MENTIONS_PATH = Path(__file__).with_name("mentions.yaml")
TASK_TITLES = {"two_way": "two-way", "three_way": "three-way", "multi_way": "multi-way"}
RATING_DATASETS = ("convabuse", "popquorn")  # Their files have one row for each rating.
HATE_LABELS = ("none", "explicit", "implicit")


@dataclass(frozen=True)
class Dataset:
    """A dataset's labels, tasks and attribution."""

    title: str
    labels: tuple[str, ...]  # the negative (harmless) label comes first
    credit: str
    implied_labels: tuple[str, ...] = ()  # the labels whose posts have implied texts
    merged_class: str | None = None  # the two-way class of every label except the first
    official_classes: tuple[str, ...] = ()  # the official metric is the mean F1 of these classes
    ratings_file: str | None = None  # the file of agreement scores for the implied texts
    has_votes: bool = False  # True if the prepared posts keep their annotators' votes
    normalized_from: str | None = None  # the dataset of which this is a copy without typography

    @property
    def is_hate(self) -> bool:
        """Whether the dataset has the three classes of the FiADD paper."""
        return self.labels == HATE_LABELS and self.merged_class in {None, "hate"}

    @property
    def tasks(self) -> Mapping[str, Mapping[str, str]]:
        """The mapping from label to class for each task, finest task first."""
        name = {2: "two_way", 3: "three_way"}.get(len(self.labels), "multi_way")
        tasks = {name: {label: label for label in self.labels}}
        if self.merged_class and name != "two_way":
            negative, *positives = self.labels
            tasks["two_way"] = {negative: negative} | dict.fromkeys(positives, self.merged_class)
        return tasks


def _declare_hate_dataset(title: str, credit: str, ratings_file: str | None = None) -> Dataset:
    return Dataset(title, HATE_LABELS, credit, ("implicit",), "hate", ratings_file=ratings_file)


DATASETS = {
    "latent_hatred": _declare_hate_dataset("Latent Hatred", "ElSherief et al. 2021; CC BY 4.0"),
    "impgab": _declare_hate_dataset(
        "ImpGab",
        "Kennedy et al. 2022; implied texts by Masud et al.'s annotators",
        "gab_annotator_agreement.csv",
    ),
    "abuseval": _declare_hate_dataset(
        "AbuseEval",
        "Caselli et al. 2020, on OLID; implied texts by Masud et al.'s annotators",
        "abuseEval_annotator_agreement.csv",
    ),
    "sarcasm": Dataset(
        "Sarcasm",
        ("plain", "sarcastic"),
        "iSarcasmEval, SemEval-2022; MIT",
        implied_labels=("sarcastic",),
        official_classes=("sarcastic",),
    ),
    "irony": Dataset(
        "Irony",
        ("plain", "ironic"),
        "SemEval-2018 task 3A; CC BY-NC-SA 4.0",
        official_classes=("ironic",),
    ),
    "stance": Dataset(
        "Stance",
        ("none", "against", "favor"),
        "SemEval-2016 task 6, in TweetEval's files",
        official_classes=("against", "favor"),
    ),
    "popquorn": Dataset("POPQUORN", ("plain", "offensive"), "Pei and Jurgens 2023"),
    "edos": Dataset("EDOS", ("plain", "sexist"), "Kirk et al. 2023, SemEval-2023 task 10; CC0"),
    "convabuse": Dataset(
        "ConvAbuse", ("plain", "abusive"), "Cercas Curry et al. 2021; CC BY 4.0", has_votes=True
    ),
    "hatemoji": Dataset("Hatemoji", ("none", "hate"), "Kirk et al. 2022; CC BY 4.0"),
    "mhs_5000": Dataset(
        "Measuring Hate Speech",
        ("none", "hate"),
        "Kennedy et al. 2020 and Sachdeva et al. 2022; 5,000 of its ratings; CC BY 4.0",
    ),
    "sample": _declare_hate_dataset(
        "Sample", "model-written and model-labelled, about invented creatures; MIT"
    ),
}
DATASETS["latent_hatred_normalized"] = replace(
    DATASETS["latent_hatred"], title="Latent Hatred, normalized", normalized_from="latent_hatred"
)


def get_source_dataset(name: str) -> str:
    """Return the dataset whose files and readers `name` uses, which is usually `name` itself."""
    return DATASETS[name].normalized_from or name if name in DATASETS else name
