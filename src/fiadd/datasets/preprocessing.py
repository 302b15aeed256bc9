"""Conversion of a reader's rows to the common schema, with a count of every dropped row."""

import hashlib
from collections.abc import Sequence

import pandas as pd

from fiadd.datasets.splits import get_duplicate_key
from fiadd.datasets.votes import aggregate_ratings
from fiadd.io.labeled import LabeledDataset

COLUMNS = ["id", "text", "label", "split"]  # All strings. `split` is "" unless it is official.

_SPLIT_PRIORITIES = {"": 0, "train": 0, "validation": 1, "test": 2}


def merge_ratings(rows: pd.DataFrame, labels: Sequence[str]) -> pd.DataFrame:
    """Return one row for each `id`, with its majority label and the columns `votes_<label>`.

    A tie goes to the first of its `labels`. Errors name rows by the index of `rows`. Ratings with
    an empty text follow unmerged and without votes, so that `preprocess_posts` counts them.
    """
    rows = rows.reindex(columns=COLUMNS, fill_value="")
    rows, empty_rows = rows[rows.text != ""], rows[rows.text == ""]
    ids, texts, names, splits = (rows[column].tolist() for column in COLUMNS)
    ratings = LabeledDataset(
        texts, names, [None] * len(ids), list(rows.index), None, splits, items=ids
    )
    items, votes = aggregate_ratings(ratings, rows.label.map(labels.index), len(labels))
    columns = dict(
        zip(COLUMNS, [items.items, items.texts, items.labels, items.splits], strict=True)
    )
    vote_columns = dict(zip((f"votes_{x}" for x in labels), votes.T, strict=True))
    empty_rows = empty_rows.assign(**dict.fromkeys(vote_columns, 0))
    return pd.concat([pd.DataFrame(columns | vote_columns), empty_rows], ignore_index=True)


def preprocess_posts(rows: pd.DataFrame, posts_per_class: int | None = None) -> pd.DataFrame:
    """Return the usable `rows`, at most `posts_per_class` for each label, with counts in `attrs`.

    A text that occurs in several official splits is kept only in the last of train, validation
    and test, so that no evaluation text is trained on.
    """
    posts = rows.reindex(columns=COLUMNS, fill_value="").fillna("").astype(str)
    votes = {name: column.array for name, column in rows.filter(regex="^votes_").items()}
    posts = posts.assign(text=posts.text.str.strip(), **votes).reset_index(drop=True)
    duplicate_keys = posts.text.map(get_duplicate_key)
    priorities = posts.split.map(_SPLIT_PRIORITIES)
    max_priorities = priorities.groupby(duplicate_keys).transform("max")
    drop_masks = {  # The keys are part of the record format.
        "empty text": posts.text == "",
        "no label": posts.label == "",
        "copy of a text in a later official part": priorities < max_priorities,
    }
    if posts_per_class:
        id_hashes = posts.id.map(lambda post_id: hashlib.sha256(post_id.encode()).hexdigest())
        drop_masks["outside the subset"] = id_hashes.groupby(posts.label).rank() > posts_per_class
    drop_counts = {}
    for reason, mask in drop_masks.items():
        drop_counts[reason] = int(mask[posts.index].sum())
        posts = posts[~mask[posts.index]]

    duplicate_groups = posts.label.groupby(duplicate_keys)
    label_counts = sorted(posts.label.value_counts().items())
    posts.attrs = {
        "read": len(rows),
        "dropped": drop_counts,
        "labels": {label: int(count) for label, count in label_counts},
        "copies": len(posts) - duplicate_groups.ngroups,
        "conflicting": int((duplicate_groups.nunique() > 1).sum()),
    }
    return posts.reset_index(drop=True)
