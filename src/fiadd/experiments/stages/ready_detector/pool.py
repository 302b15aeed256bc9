"""The two-class posts of the ready detector: pooled datasets, and model-written mentions."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fiadd.datasets.mentions import generate_mentions
from fiadd.datasets.splits import assign_splits, get_duplicate_key, load_split_posts
from fiadd.experiments.stages.training_posts import subsample_posts
from fiadd.models.dataset import TextDataset

CLASSES = ["none", "hate"]
MENTIONS = "mentions"  # the `source` of the model-written posts
_VALIDATION_FRACTION = 0.1  # validation rows for each training row


def load_binary_posts(
    paths: Sequence[Path],
    negative_labels: Mapping[str, str],
    ratios: Mapping[str, float],
    seed: int,
) -> dict[str, pd.DataFrame]:
    """Return the split posts of each dataset in `negative_labels`, whose `label` is 0 or 1."""
    frames = {}
    for path, (name, negative_label) in zip(paths, negative_labels.items(), strict=True):
        posts = load_split_posts(path, name, ratios, seed)
        labels = (posts.label != negative_label).astype(int)
        frames[name] = posts[["text", "split"]].assign(label=labels, source=name)
    return frames


def sample_distinct_posts(posts: pd.DataFrame, row_count: int, seed: int) -> pd.DataFrame:
    """Return a stratified sample of about `row_count` posts, with no near-duplicates."""
    return subsample_posts(posts[~posts.text.map(get_duplicate_key).duplicated()], row_count, seed)


def pool_posts(
    frames: Mapping[str, pd.DataFrame], row_count: int, mention_count: int, seed: int
) -> pd.DataFrame:
    """Return up to `row_count` training posts of each dataset, and a tenth as many for validation.

    No post of a test split is used. The mentions of one template stay in one split.
    """
    sizes = {"train": row_count, "validation": max(1, round(row_count * _VALIDATION_FRACTION))}
    parts = [
        sample_distinct_posts(frame[frame.split == split], size, seed)
        for frame in frames.values()
        for split, size in sizes.items()
    ]
    if mention_count:
        mentions = generate_mentions(mention_count, seed)
        texts, ratios = mentions.text.tolist(), {"train": 1, "validation": _VALIDATION_FRACTION}
        splits = assign_splits(texts, mentions.label.tolist(), ratios, seed, mentions.template)
        labels = mentions.label.map(CLASSES.index)
        parts.append(mentions[["text"]].assign(split=splits, label=labels, source=MENTIONS))
    posts = pd.concat(parts, ignore_index=True)
    keys, is_training = posts.text.map(get_duplicate_key), posts.split == "train"
    return posts[is_training | ~keys.isin(keys[is_training])].reset_index(drop=True)


def create_text_dataset(posts: pd.DataFrame) -> TextDataset:
    return TextDataset(posts.text.tolist(), posts.label.to_numpy(), CLASSES, [""] * len(posts))
