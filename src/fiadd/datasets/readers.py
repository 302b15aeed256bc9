"""One reader for each built-in dataset's raw files.

A reader takes the dataset's directory and returns the columns `id` (unique), `text` and `label`,
and `split` if the dataset has official splits. If the dataset `has_votes`, each row is one rating,
and the ratings of a post share its `id`.
"""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from fiadd.datasets.download import list_remote_files
from fiadd.datasets.ratings import MHS_SUBSET_FILE, read_mhs_subset, verify_ratings_file

_MHS_THRESHOLD = 0.5  # The dataset's card calls a higher `hate_speech_score` hate speech.
STANCE_TARGETS = {
    "abortion": "Legalization of Abortion",
    "atheism": "Atheism",
    "climate": "Climate Change is a Real Concern",
    "feminist": "Feminist Movement",
    "hillary": "Hillary Clinton",
}


def read_raw_table(path: Path, **options: Any) -> pd.DataFrame:
    """Read a CSV or tab-separated file as strings. `options` go to `pandas.read_csv`."""
    separator = "," if path.suffix == ".csv" else "\t"
    return pd.read_csv(path, sep=separator, dtype=str, keep_default_na=False, **options)


def read_latent_hatred(directory: Path) -> pd.DataFrame:
    posts = read_raw_table(directory / "implicit_hate_v1_stg1_posts.tsv")
    label_names = {"not_hate": "none", "explicit_hate": "explicit", "implicit_hate": "implicit"}
    return _build_posts(posts.index, posts.post, posts["class"].map(label_names))


def read_impgab(directory: Path) -> pd.DataFrame:
    posts = read_raw_table(directory / "gab_final_data_gen.csv")
    labels = posts.label.map({"0": "none", "1": "explicit", "2": "implicit"})
    return _build_posts(posts.id, posts.text, labels)


def read_abuseval(directory: Path) -> pd.DataFrame:
    text_files = ["olid-training-v1.0.tsv", "testset-levela.tsv"]
    label_files = ["abuseval_offenseval_train.tsv", "abuseval_offenseval_test.tsv"]
    texts = pd.concat(read_raw_table(directory / name) for name in text_files)
    labels = pd.concat(read_raw_table(directory / name) for name in label_files)
    posts = labels.merge(texts, on="id", how="left", validate="one_to_one")
    label_names = {"NOTABU": "none", "EXP": "explicit", "IMP": "implicit"}
    return _build_posts(posts.id, posts.tweet, posts.abuse.map(label_names))


def read_sarcasm(directory: Path) -> pd.DataFrame:
    """Also return `rephrase`, the author's non-sarcastic wording of a training post."""
    train = read_raw_table(directory / "train.En.csv").rename(columns={"tweet": "text"})
    test = read_raw_table(directory / "task_A_En_test.csv")
    posts = pd.concat([train.assign(split="train"), test.assign(split="test")])
    ids = posts.split + "-" + posts.index.astype(str)
    labels = posts.sarcastic.map({"0": "plain", "1": "sarcastic"})
    return _build_posts(ids, posts.text, labels, split=posts.split, rephrase=posts.rephrase)


def read_irony(directory: Path) -> pd.DataFrame:
    def read_file(name: str) -> pd.DataFrame:
        path = directory / f"SemEval2018-T3{name}_emoji.txt"
        table = read_raw_table(path, quoting=csv.QUOTE_NONE)
        return table.rename(columns=str.lower).set_index("tweet index")

    train = read_file("-train-taskA")
    # The texts of the gold file contain hashtags that leak the label, so only its labels are used.
    test = read_file("_input_test_taskA").join(read_file("_gold_test_taskA").label)
    posts = pd.concat([train.assign(split="train"), test.assign(split="test")])
    ids = posts.split + "-" + posts.index
    labels = posts.label.map({"0": "plain", "1": "ironic"})
    return _build_posts(ids, posts["tweet text"], labels, split=posts.split)


def read_stance(directory: Path) -> pd.DataFrame:
    def read_lines(path: Path) -> list[str]:
        return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")

    label_names = ("none", "against", "favor")
    rows = []
    for topic, target in STANCE_TARGETS.items():
        for prefix, split in [("train", "train"), ("val", "validation"), ("test", "test")]:
            texts = read_lines(directory / topic / f"{prefix}_text.txt")
            labels = read_lines(directory / topic / f"{prefix}_labels.txt")
            rows += [
                (f"{topic}-{prefix}-{index}", f"{target}: {text}", label_names[int(label)], split)
                for index, (text, label) in enumerate(zip(texts, labels, strict=True))
            ]
    return pd.DataFrame(rows, columns=["id", "text", "label", "split"])


def read_edos(directory: Path) -> pd.DataFrame:
    posts = read_raw_table(directory / "edos_labelled_aggregated.csv")
    labels = posts.label_sexist.map({"not sexist": "plain", "sexist": "sexist"})
    splits = posts.split.replace("dev", "validation")
    return _build_posts(posts.rewire_id, posts.text, labels, split=splits)


def read_convabuse_ratings(directory: Path) -> pd.DataFrame:
    """An item is a conversation's four turns. `label` is the severity, from 1 (none) to -3."""
    ratings = read_raw_table(directory / "ConvAbuseEMNLPfull.csv")
    turns = ratings.groupby(["conv_id", "prev_agent", "prev_user", "agent", "user"], sort=False)
    severities = ratings.filter(like="is_abuse.").astype(int).idxmax(axis=1)
    labels = severities.str.removeprefix("is_abuse.").astype(int)
    return ratings.assign(item=turns.ngroup(), annotator=ratings.annotator_id, label=labels)


def read_convabuse(directory: Path) -> pd.DataFrame:
    """The text is the user's last turn. A rating is abusive if its severity is negative."""
    ratings = read_convabuse_ratings(directory)
    labels = (ratings.label < 0).map({False: "plain", True: "abusive"})
    return _build_posts(ratings["item"], ratings.user, labels)


def read_popquorn_ratings(directory: Path) -> pd.DataFrame:
    """`label` is the offensiveness, from 1 to 5."""
    ratings = read_raw_table(directory / "raw_data.csv").astype({"offensiveness": float})
    names = {"instance_id": "item", "user_id": "annotator", "offensiveness": "label"}
    return ratings.rename(columns=names)


def read_popquorn(directory: Path) -> pd.DataFrame:
    """Return one row for each text. It is offensive if its mean rating (1 to 5) is at least 2."""
    posts = read_popquorn_ratings(directory).groupby("item").agg({"text": "first", "label": "mean"})
    labels = (posts.label >= 2).map({False: "plain", True: "offensive"})
    return _build_posts(posts.index, posts.text, labels)


def read_hatemoji(directory: Path) -> pd.DataFrame:
    splits = ["train", "validation", "test"]
    posts = pd.concat(read_raw_table(directory / f"{x}.csv").assign(split=x) for x in splits)
    labels = posts.label_gold.map({"0": "none", "1": "hate"})
    return _build_posts(posts.entry_id, posts.text, labels, split=posts.split)


def read_mhs_5000(directory: Path) -> pd.DataFrame:
    """Return one row for each comment. `directory` holds the subset's file or the full dataset."""
    file = directory / MHS_SUBSET_FILE.name
    (full_file,) = list_remote_files("mhs")
    file = file if file.is_file() else directory / Path(full_file.file).name
    verify_ratings_file(file, "mhs_5000", full_file.sha256)
    posts = read_mhs_subset(file).drop_duplicates("comment_id")
    labels = (posts.hate_speech_score > _MHS_THRESHOLD).map({False: "none", True: "hate"})
    return _build_posts(posts.comment_id, posts.text, labels)


def read_sample(directory: Path) -> pd.DataFrame:
    """Also return `implied`, which the file stores beside each post."""
    return read_raw_table(directory / "posts.csv")


READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    "latent_hatred": read_latent_hatred,
    "impgab": read_impgab,
    "abuseval": read_abuseval,
    "sarcasm": read_sarcasm,
    "irony": read_irony,
    "stance": read_stance,
    "popquorn": read_popquorn,
    "edos": read_edos,
    "convabuse": read_convabuse,
    "hatemoji": read_hatemoji,
    "mhs_5000": read_mhs_5000,
    "sample": read_sample,
}
# These return the columns `item`, `annotator` and `label`, beside the file's others.
RATING_READERS = {"convabuse": read_convabuse_ratings, "popquorn": read_popquorn_ratings}


def _build_posts(
    ids: Any, texts: pd.Series, labels: pd.Series, **extra_columns: pd.Series
) -> pd.DataFrame:
    columns = {"id": ids.astype(str), "text": texts, "label": labels, **extra_columns}
    return pd.DataFrame({name: column.array for name, column in columns.items()})
