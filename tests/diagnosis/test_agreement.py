import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fiadd.cli import main
from fiadd.diagnosis import measure_agreement
from fiadd.diagnosis.plot import plot_kappa
from fiadd.errors import FiaddError

COLUMNS = {"item": "item", "annotator": "annotator", "label": "label"}
WORDS = ["none", "mild", "rude", "severe", "extreme"]
# The example of Krippendorff's "Computing Krippendorff's Alpha-Reliability"; 0 is missing.
EXAMPLE = np.array(
    [
        [1, 2, 3, 3, 2, 1, 4, 1, 2, 0, 0, 0],
        [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, 0, 3],
        [0, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, 0],
        [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, 0],
    ]
)


def make_table(matrix):
    """Return the ratings of a matrix with one row per annotator, in which 0 is missing."""
    annotators, items = np.nonzero(matrix)
    labels = np.asarray(matrix)[annotators, items]
    return pd.DataFrame({"item": items, "annotator": annotators, "label": labels})


def measure(table, **options):
    return measure_agreement(table, **COLUMNS | options)


@pytest.fixture(scope="module")
def scale():
    """Four annotators rate 60 items from 1 to 5; those of group `b` rate higher."""
    rng = np.random.default_rng(0)
    scores = rng.normal(2, 1, 60) + rng.normal([[0], [0], [0], [1]], 0.6, (4, 60))
    table = make_table(scores.round().clip(1, 5).astype(int))
    return table.assign(group=np.where(table.annotator == 3, "b", "a"))


@pytest.mark.parametrize(
    ("level", "expected"), [("nominal", 0.743), ("ordinal", 0.815), ("interval", 0.849)]
)
def test_alpha_equals_the_published_example(level, expected):
    result = measure(make_table(EXAMPLE), level=level)
    assert result.alpha == pytest.approx(expected, abs=5e-4)
    assert result.summarize()["items_with_one_rating"] == 1


@pytest.mark.parametrize(
    ("level", "tolerance"), [("nominal", 1e-9), ("interval", 1e-9), ("ordinal", 0.01)]
)
def test_alpha_interval_equals_an_explicit_jackknife(scale, level, tolerance):
    table = scale[scale.item < 30]
    result = measure(table, level=level)
    alphas = [measure(table[table.item != item], level=level).alpha for item in range(30)]
    margin = stats.t.ppf(0.975, 29) * np.sqrt(29 * np.var(alphas)) / (1 - result.alpha**2)
    actual = np.arctanh(result.upper) - np.arctanh(result.alpha)
    assert actual == pytest.approx(margin, rel=tolerance)


def test_label_representations_give_the_same_ordinal_alpha(scale):
    words = scale.label.map(dict(enumerate(WORDS, 1)))
    one_hot = pd.get_dummies(pd.Categorical(words, WORDS))
    variants = [
        (scale.assign(label=words.mask(scale.index % 4 == 0, words.str.upper())), {"order": WORDS}),
        (scale.assign(label=pd.Categorical(words, WORDS, ordered=True)), {}),
        (scale.assign(label=(scale.label**2 + 0.5).astype(str).str.replace(".", ",")), {}),
        (scale.join(one_hot), {"label": WORDS}),
    ]
    alphas = [measure(table, level="ordinal", **options).alpha for table, options in variants]
    assert alphas == pytest.approx([measure(scale, level="ordinal").alpha] * 4)


def test_missing_cells_are_excluded_and_counted(scale):
    table = scale.astype(str)
    table.loc[:2, "label"], table.loc[3, "item"], table.loc[4, "annotator"] = (
        ["", "NA", None],
        "",
        " ",
    )
    result = measure(table)
    assert result.alpha == pytest.approx(measure(scale[5:]).alpha)
    assert "Excluded 3 of 240 rows with a missing label." in result.notes
    assert result.summarize()["ratings"] == 235


@pytest.mark.parametrize("repeats", ["first", "last"])
def test_an_annotator_counts_once_per_item(scale, repeats):
    table = pd.concat([scale, scale[:10].assign(label=5), scale[10:20]])
    result = measure(table, repeats=repeats)
    expected = measure(table.drop_duplicates(["item", "annotator"], keep=repeats))
    assert result.alpha == pytest.approx(expected.alpha)
    assert result.alpha != pytest.approx(
        measure(table, repeats="first" if repeats == "last" else "last").alpha
    )
    assert "Excluded 20 repeated ratings" in result.notes[0]
    assert "50.0% of them" in result.notes[0]


def test_composite_item_id_may_have_an_empty_part(scale):
    table = scale.assign(thread=scale.item // 2, turn=np.where(scale.item % 2, "reply", ""))
    result = measure(table, item=["thread", "turn"])
    assert (len(result.items), result.alpha) == (60, pytest.approx(measure(scale).alpha))


def test_tied_item_has_no_majority_label():
    items = measure(make_table([[1, 1, 2, 2], [1, 2, 1, 2]])).items
    assert items["is_tied"].tolist() == [False, True, True, False]
    assert items["majority"].isna().tolist() == items["is_tied"].tolist()
    assert items["dawid_skene"].isna().tolist() == items["is_tied"].tolist()
    assert items.loc[1, ["votes_1", "votes_2", "entropy"]].tolist() == [1, 1, 1]


def test_dawid_skene_discounts_random_annotators():
    rng = np.random.default_rng(0)
    y_true = rng.integers(1, 4, 400)
    is_random = rng.random((7, 400)) < np.array([0.1, 0.1, 0.1, 1, 1, 1, 1])[:, None]
    result = measure(make_table(np.where(is_random, rng.integers(1, 4, (7, 400)), y_true)))
    accuracy = result.items[["majority", "dawid_skene"]].eq(y_true.astype(str), axis=0).mean()
    assert accuracy["dawid_skene"] > 0.96 > 0.9 > accuracy["majority"]
    assert set(result.annotators.index[:4]) == {3, 4, 5, 6}


@pytest.mark.parametrize(("labels", "expected_alpha"), [([1] * 20, None), ([1, 2] * 10, 1)])
def test_degenerate_alpha_has_no_interval(labels, expected_alpha):
    summary = measure(make_table([labels, labels])).summarize()
    assert (summary["alpha"], summary["lower"]) == (expected_alpha, None)
    assert summary["notes"][0].startswith("Alpha ")
    json.dumps(summary, allow_nan=False)


def test_continuous_scale_has_means_instead_of_votes(scale):
    table = scale.assign(label=scale.label + np.random.default_rng(0).normal(0, 0.01, 240))
    result = measure(table, level="interval", group="group")
    assert result.alpha == pytest.approx(measure(scale, level="interval").alpha, abs=0.01)
    assert (list(result.items), result.kappa) == (["ratings", "mean"], None)
    assert result.differences["statistic"].tolist() == ["mean"]
    with pytest.raises(FiaddError, match="use the level 'interval'"):
        measure(table)


def test_groups_are_compared_on_shared_items(scale):
    table = scale[(scale.group == "a") | (scale.item < 30)]
    row = measure(table, group="group", level="interval").differences.iloc[0]
    means = table.pivot_table("label", "item", "group").dropna()
    expected = stats.ttest_rel(means["b"], means["a"]).confidence_interval()
    assert (row["group"], row["annotators"], row["items"], row["is_paired"]) == ("b", 1, 30, True)
    assert [row["lower"], row["upper"]] == pytest.approx(expected)


def test_groups_without_shared_items_get_welch_intervals(scale):
    result = measure(scale.assign(group=scale.item < 20), group="group", reference=True)
    rates = (scale.label == 1).groupby(scale.item).mean()
    expected = stats.ttest_ind(rates[20:], rates[:20], equal_var=False).confidence_interval()
    assert result.differences.loc[0, ["lower", "upper"]].tolist() == pytest.approx(expected)
    assert "include differences between items" in result.notes[0]


def test_kappa_matrix_and_figure_are_bounded():
    items = np.arange(6000).repeat(2)
    labels = np.random.default_rng(0).integers(2, size=12000)
    annotators = items // 6 * 2 + np.arange(12000) % 2
    kappa = measure(pd.DataFrame({"item": items, "annotator": annotators, "label": labels})).kappa
    assert kappa.shape == (500, 500)
    assert plot_kappa(kappa).axes[0].images[0].get_array().shape == (40, 40)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"item": range(240)}, {}, "None of the 240 items has ratings by two"),
        ({"label": ""}, {}, "No row has an item, an annotator and a label"),
        ({"label": [["a", "b"]] * 240}, {}, "Multi-label"),
        ({"label": WORDS * 48}, {"level": "ordinal"}, "--order"),
        ({"label": WORDS * 48}, {"level": "interval"}, "requires numeric labels"),
        ({"label": WORDS * 48}, {"order": WORDS[1:]}, "lacks the labels 'none'"),
        ({"a": 1, "b": 1}, {"label": ["a", "b"]}, "Several label columns are 1"),
        ({"a": 1}, {"label": ["a", "label"]}, "read as one-hot"),
        ({"group": "a"}, {"group": "group"}, "must have 2 to 100 distinct values"),
        ({}, {"group": "group", "reference": "c"}, "There is no group 'c'"),
        ({}, {"label": "item"}, "their own column"),
        ({}, {"annotator": "rater"}, "There is no column 'rater'"),
        ({}, {"level": "ratio"}, "level must be one of"),
    ],
)
def test_invalid_input_raises(scale, changes, options, message):
    with pytest.raises(FiaddError, match=message):
        measure(scale.assign(**changes), **options)


def test_command_equals_function_and_protects_user_files(scale, tmp_path, capsys):
    table = scale.assign(
        item=scale.item.map("secret text {}".format),
        annotator=scale.annotator.map(r"$\invalid{}$".format),
        label=scale.label.map(dict(enumerate(WORDS, 1))),
    )
    table.to_csv(tmp_path / "ratings.csv", index=False)
    directory = tmp_path / "out"
    command = ["agreement", str(tmp_path / "ratings.csv"), "--out", str(directory)]
    command += [f"--{name}={name}" for name in COLUMNS]
    ordinal = ["--level", "ordinal", "--order", ", ".join(WORDS), "--group", "group"]
    assert main([*command, *ordinal, "--json"]) == 0
    stdout = capsys.readouterr().out
    expected = measure(table, level="ordinal", order=WORDS, group="group").summarize()
    assert json.loads(stdout) == json.loads((directory / "summary.json").read_text()) == expected
    assert "secret" not in stdout
    assert pd.read_csv(directory / "items.csv")["item"].tolist() == table["item"][:60].tolist()
    assert pd.read_csv(directory / "kappa.csv", index_col=0).shape == (4, 4)
    assert (directory / "kappa.png").is_file()
    assert (directory / "differences.csv").is_file()

    assert main(command) == 0
    assert f"nominal: {measure(table).alpha:.3f} (95% interval" in capsys.readouterr().out
    assert not (directory / "differences.csv").exists()
    (directory / "items.csv").write_text("mine\n")
    assert (main(command), (directory / "items.csv").read_text()) == (1, "mine\n")
