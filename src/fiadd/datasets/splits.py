"""The duplicate key, and the grouped, stratified splitter behind all splits and folds."""

__lazy_modules__ = ["pandas", "scipy.sparse", "scipy.sparse.csgraph"]

import hashlib
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import regex
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fiadd.errors import FiaddError

FOLD_COUNT = 5

# Each pattern runs only on texts that contain its literal, and starts with a literal, which `re`
# finds much faster than a word boundary. URLs and Latin handles end at the first character of
# another script, because Chinese or Thai text follows them without a space.
_HANDLE = r"[0-9a-z_\xdf-\u024f]+"
_IGNORED_PATTERNS = [
    (literal, re.compile(pattern))
    for literal, pattern in [
        ("://", r"https?://[!-~]*"),
        ("www.", r"www\.(?<![0-9a-z]www\.)[!-~]+"),
        ("pic.", r"pic\.(?:twitter|x)\.com/[!-~]*"),
        ("t.co/", r"t\.co/(?<![0-9a-z]t\.co/)[!-~]*"),
        ("rt", r"rt(?<![0-9a-z_@]rt)(?![0-9a-z_])"),
        ("@", rf"@(?<![0-9a-z]@)(?:{_HANDLE}(?:[.@]{_HANDLE})*|\w{{1,30}}(?=[\s:]))"),
        ("url", r"url(?<![0-9a-z]url)(?![0-9a-z])"),
        ("&", r"&(?:amp|lt|gt|quot);"),
    ]
]
_IGNORED_ASCII = bytes(code for code in range(128) if not chr(code).isalnum())
_IGNORED_CHARACTERS = regex.compile(
    r"[^\p{L}\p{M}\p{N}\p{So}\p{Extended_Pictographic}\p{Emoji_Modifier}]"
    r"|\p{Default_Ignorable_Code_Point}"
)


@lru_cache(2**15)  # Each seed splits, hashes and resamples the same texts.
def get_duplicate_key(text: str) -> str:
    """Return a key that is equal for near-duplicate texts.

    The key ignores case, whitespace, punctuation, compatibility forms, mentions, URLs, the
    placeholder `URL` and `RT`. It keeps letters, combining marks, digits and emoji. If nothing
    remains, it ignores only case, compatibility forms and repeated whitespace.
    """
    folded = key = text.lower() if text.isascii() else _fold_unicode(text)
    for literal, pattern in _IGNORED_PATTERNS:
        if literal in key:
            key = pattern.sub(" ", key)
    key = key.encode().translate(None, _IGNORED_ASCII).decode()
    if not key.isascii():
        key = unicodedata.normalize("NFC", _IGNORED_CHARACTERS.sub("", key))
    return key or " ".join(folded.split())


def _fold_unicode(text: str) -> str:
    """Apply NFKC and case folding. Turkish dotted and dotless i become i, and surrogates `?`."""
    text = unicodedata.normalize("NFKC", text.encode(errors="replace").decode()).casefold()
    return unicodedata.normalize("NFKC", text.replace("\u0131", "i").replace("i\u0307", "i"))


def get_group_keys(texts: Iterable[str], groups: Iterable[Hashable] | None = None) -> list[str]:
    """Return the key of each row's unit for splits and bootstraps.

    Rows that share a duplicate key or a value of `groups`, transitively, form one unit, whose key
    is the smallest of their duplicate keys. None, NaN and "" in `groups` mean no group.
    """
    keys = [get_duplicate_key(text) for text in texts]
    if groups is None:
        return keys
    group_values = pd.Series(list(groups), dtype=object)
    if len(group_values) != len(keys):
        raise FiaddError(
            f"groups must have one value per text; got {len(group_values)} for {len(keys)} texts."
        )
    group_ids = pd.factorize(group_values.mask(group_values == ""))[0]
    has_group = group_ids >= 0
    if not has_group.any():
        return keys
    key_ids, distinct_keys = pd.factorize(pd.array(keys, "str"), sort=True)
    edges = key_ids[has_group], len(distinct_keys) + group_ids[has_group]
    node_count = len(distinct_keys) + group_ids.max() + 1
    graph = coo_array((np.ones(has_group.sum()), edges), shape=(node_count, node_count))
    components = connected_components(graph, directed=False)[1]
    first_nodes = np.unique(components, return_index=True)[1]
    return distinct_keys[first_nodes[components[key_ids]]].tolist()


def assign_splits(
    texts: Sequence[str],
    labels: Sequence[object],
    split_ratios: Mapping[str, float],
    seed: int,
    groups: Iterable[Hashable] | None = None,
) -> np.ndarray:
    """Return each row's split name. The first split in `split_ratios` receives every label.

    Each unit of `get_group_keys` stays in one split, and is stratified by its rarest label. Units
    are ordered by a hash of `seed` and their key, so the result depends neither on a library's
    random number generator nor on the row order.
    """
    names = np.array(list(split_ratios), object)
    if not len(texts):
        return names[:0]
    digests = [
        hashlib.sha256(f"{seed} {key}".encode()).digest()[:8]
        for key in get_group_keys(texts, groups)
    ]
    _, unit_ids, sizes = np.unique(
        np.frombuffer(b"".join(digests), ">u8"), return_inverse=True, return_counts=True
    )
    label_ids = pd.factorize(np.array([str(label) for label in labels], object), sort=True)[0]
    label_ranks = np.bincount(label_ids).argsort(kind="stable").argsort()[label_ids]
    strata = np.full(len(sizes), label_ranks.max())
    np.minimum.at(strata, unit_ids, label_ranks)

    ratios = np.array(list(split_ratios.values()), float)
    unit_splits = np.empty(len(sizes), np.intp)
    for units in np.split(strata.argsort(kind="stable"), np.bincount(strata).cumsum()[:-1]):
        unit_splits[units] = _partition_units(sizes[units], ratios / ratios.sum())
    for label_id in np.setdiff1d(label_ids, label_ids[unit_splits[unit_ids] == 0]):
        unit_splits[unit_ids[label_ids == label_id].min()] = 0
    return names[unit_splits[unit_ids]]


def _partition_units(sizes: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Return a split index for each unit, so that the sums of `sizes` approximate `ratios`.

    Each split receives a consecutive range of units. A unit larger than the smallest quota could
    cover a whole range, so such units are first assigned to the largest remaining quota.
    """
    quotas, splits = ratios * sizes.sum(), np.empty(len(sizes), np.intp)
    is_large = sizes > max(1, quotas[quotas > 0].min(initial=sizes.sum()))
    for unit in sorted(np.flatnonzero(is_large), key=lambda unit: -sizes[unit]):
        splits[unit] = quotas.argmax()
        quotas[splits[unit]] -= sizes[unit]
    sizes, boundaries = sizes[~is_large], quotas.clip(0).cumsum()
    midpoints = (sizes.cumsum() - sizes / 2) / max(1, sizes.sum()) * boundaries[-1]
    splits[~is_large] = np.searchsorted(boundaries, midpoints)
    return splits


def assign_dataset_splits(
    posts: "pd.DataFrame", validation: float, test: float, seed: int
) -> np.ndarray:
    """Return each post's split name.

    Official splits in the `split` column are kept. The others are drawn with the fractions
    `validation` and `test`.
    """
    splits = posts.split.to_numpy(object, copy=True)
    ratios = {"train": 1 - validation - test, "validation": validation, "test": test}
    if not validation:
        splits[splits == "validation"] = "train"
    official_splits = set(splits) - {"train"}
    ratios = {name: size for name, size in ratios.items() if size and name not in official_splits}
    unassigned = np.isin(splits, ["", "train"])
    splits[unassigned] = assign_splits(
        posts.text[unassigned].tolist(), posts.label[unassigned].tolist(), ratios, seed
    )
    return splits


def load_split_posts(
    path: Path, dataset: str, split_ratios: Mapping[str, float], seed: int
) -> "pd.DataFrame":
    """Read prepared posts and fill their `split` column. Every split must contain every label."""
    posts = pd.read_parquet(path)
    posts["split"] = assign_dataset_splits(posts, **split_ratios, seed=seed)
    for name in ["train", *(name for name, ratio in split_ratios.items() if ratio)]:
        if missing_labels := sorted(set(posts.label) - set(posts.label[posts.split == name])):
            raise FiaddError(
                f"{dataset} has too few distinct posts labeled {missing_labels[0]!r}: its {name} "
                "split contains none. Add posts, or merge that label with another."
            )
    return posts


def make_fold_masks(
    texts: Sequence[str],
    labels: np.ndarray,
    seed: int,
    fold_count: int = FOLD_COUNT,
    groups: Iterable[Hashable] | None = None,
) -> list[np.ndarray]:
    """Return one boolean row mask for each fold. With few rows, some folds are empty."""
    ratios = {str(fold): 1 / fold_count for fold in range(fold_count)}
    # The negated seed makes the folds independent of the validation split.
    folds = assign_splits(texts, labels.tolist(), ratios, -seed - 1, groups)
    # Fold 0 contains every label, which training needs more than testing does, so it comes last.
    return [folds == name for name in reversed(ratios)]
