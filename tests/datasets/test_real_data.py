import pytest

from fiadd.datasets.download import compute_checksum, list_remote_files
from fiadd.datasets.implied import join_implied_texts, read_agreement_scores, read_implied_texts
from fiadd.datasets.preprocessing import merge_ratings, preprocess_posts
from fiadd.datasets.readers import READERS, read_irony
from fiadd.datasets.registry import DATASETS
from fiadd.datasets.splits import assign_dataset_splits, get_duplicate_key

EXPECTED_COUNTS = {  # rows per label, eligible posts with and without an implied text
    "latent_hatred": ((13291, 1089, 7100), 6193, 907),
    "impgab": ((25102, 2159, 404), 404, 0),
    "abuseval": ((11173, 2129, 798), 798, 0),
    "sarcasm": ((3801, 1067), 867, 200),
    "irony": ((2396, 2222), 0, 0),
    "stance": ((996, 2110, 1057), 0, 0),
    "edos": ((15146, 4854), 0, 0),
    "hatemoji": ((2947, 2965), 0, 0),
}


@pytest.mark.parametrize("name", EXPECTED_COUNTS)
def test_counts_and_splits(mirror, name):
    remote_files = list_remote_files(name)
    assert remote_files
    assert all(compute_checksum(mirror / remote.file) == remote.sha256 for remote in remote_files)
    rows, dataset = READERS[name](mirror / name), DATASETS[name]
    implied_texts = read_implied_texts(name, mirror / name)
    posts = join_implied_texts(preprocess_posts(rows), implied_texts, dataset.implied_labels)
    labels = tuple((rows.label == label).sum() for label in dataset.labels)
    counts = labels, posts.attrs["with_implied"], posts.attrs["without_implied"]
    assert counts == EXPECTED_COUNTS[name]
    assert len(posts) + sum(posts.attrs["dropped"].values()) == len(rows)
    assert posts.id.is_unique
    posts["split"] = assign_dataset_splits(posts, 0.1, 0.2, seed=1)
    assert posts.split.groupby(posts.text.map(get_duplicate_key)).nunique().max() == 1
    assert posts.text.map(get_duplicate_key).value_counts().max() < 20
    unofficial_splits = assign_dataset_splits(posts.assign(split=""), 0.1, 0.2, seed=1)
    fractions = [(unofficial_splits == split).mean() for split in ("train", "validation", "test")]
    assert fractions == pytest.approx([0.7, 0.1, 0.2], abs=0.002)


def test_edos_has_its_official_splits(mirror):
    counts = READERS["edos"](mirror / "edos").split.value_counts().to_dict()
    assert counts == {"train": 14000, "validation": 2000, "test": 4000}


def test_convabuse_has_all_ratings_as_votes(mirror):
    ratings = READERS["convabuse"](mirror / "convabuse")
    items = merge_ratings(ratings, DATASETS["convabuse"].labels)
    assert (len(items), items.votes_plain.sum(), items.votes_abusive.sum()) == (4185, 10739, 2029)


def test_impgab_mac_roman_apostrophes_are_decoded(mirror):
    implied = read_implied_texts("impgab", mirror / "impgab").dropna()
    assert implied.str.contains("\u2019").sum() >= 11
    assert not implied.str.contains("\ufffd").any()


def test_irony_test_texts_do_not_leak_labels(mirror):
    test = read_irony(mirror / "irony").query("split == 'test' and label == 'ironic'")
    assert len(test) == 311
    assert test.text.str.contains(r"#(?:not|irony|sarcasm)\b", case=False).mean() < 0.05


@pytest.mark.parametrize(("name", "mean"), [("impgab", 4.067), ("abuseval", 4.133)])
def test_agreement_scores_exclude_summary_rows(mirror, name, mean):
    scores = read_agreement_scores(mirror / name / DATASETS[name].ratings_file)
    assert (len(scores), round(scores.mean(), 3)) == (30, mean)
