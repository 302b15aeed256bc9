"""`fiadd train` with given splits, a custom objective and ratings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from fiadd import FiADDClassifier
from fiadd.cli import main
from fiadd.models.serialization import read_metadata

CENTER_LOSS = f"{Path(__file__).parents[2]}/examples/losses.py:compute_center_loss"


def make_posts(splits):
    rng, labels = np.random.default_rng(0), np.arange(len(splits)) % 2
    words = ["".join(rng.choice(list(["abcde", "cdefg"][label]), 3)) for label in labels]
    texts = [f"{word} {index}" for index, word in enumerate(words)]
    return pd.DataFrame({"text": texts, "label": np.array(["no", "yes"])[labels], "split": splits})


@pytest.fixture
def train(tiny_encoder, tmp_path, monkeypatch, capsys):
    """Return a function that trains on a DataFrame, and returns the captured output."""
    monkeypatch.chdir(tmp_path)

    def run_train(posts, *options, status=0):
        posts.to_csv("posts.csv", index=False)
        arguments = ["train", "posts.csv", "--text", "text", "--label", "label", "--overwrite"]
        arguments += ["--out", "model", "--encoder", str(tiny_encoder), "--set", "epochs=1"]
        capsys.readouterr()
        exit_status, output = (
            main([*arguments, "--recipe", "frozen", *options]),
            capsys.readouterr(),
        )
        assert exit_status == status, output.err
        return output

    return run_train


def read_model_files():
    files = {path.name: path.read_bytes() for path in Path("model").glob("*.safetensors")}
    return files, read_metadata(Path("model")).decision


@pytest.mark.parametrize(("train_count", "dev_count"), [(40, 200), (40, 0)])
def test_test_rows_are_scored_and_do_not_affect_the_model(train, train_count, dev_count):
    posts = make_posts(["Train"] * train_count + ["dev"] * dev_count + ["TEST"] * 30)
    test = posts.split == "TEST"
    scores = json.loads(train(posts, "--split", "split", "--json").out)
    y_pred = FiADDClassifier.load("model").predict(posts.text[test])
    assert (scores["split"], scores["rows"]) == ("test", 30)
    assert scores["macro_f1"] == pytest.approx(f1_score(posts.label[test], y_pred, average="macro"))
    selection_key = "validation" if dev_count else "cross_validation"
    assert scores[selection_key]["rows"] == (dev_count or train_count)
    files = read_model_files()
    assert (files[1] is not None) == bool(dev_count)

    posts.loc[test, "text"] = posts.text[:30].str.upper().tolist()
    posts.loc[test, "label"] = ["yes", "no"] * 15
    output = " ".join(train(posts, "--split", "split").out.split())
    assert read_model_files() == files
    assert read_metadata(Path("model")).scores["against_ace"] == scores["against_ace"]
    assert output.startswith("Test macro-F1")
    assert "test in train: 30" in output


def test_validation_file_equals_a_split_column(train):
    posts = make_posts(["train"] * 30 + ["val"] * 10)
    expected = train(posts, "--split", "split").out, read_model_files()
    posts[30:].assign(label=posts.label.str.upper()).to_json("dev.json", orient="records")
    assert (train(posts[:30], "--validation", "dev.json").out, read_model_files()) == expected
    assert expected[0].startswith("Validation macro-F1")


def test_ratings_equal_soft_labels_in_python(train, tiny_encoder):
    posts = make_posts(["train"] * 20)
    ratings = pd.concat([posts, posts, posts.assign(label="no")]).reset_index(names="item")
    scores = json.loads(train(ratings, "--item", "item", "--objective", "ace", "--json").out)
    assert scores["rows"] == 20
    data = read_metadata(Path("model")).data
    assert (data["item"], data["ratings"], data["items_with_disagreement"]) == ("item", 60, 10)
    soft_labels = pd.crosstab(ratings["item"], ratings.label, normalize="index")
    expected = FiADDClassifier(tiny_encoder, objective="ace", epochs=1).fit(posts.text, soft_labels)
    actual = FiADDClassifier.load("model").predict_proba(posts.text)
    np.testing.assert_allclose(actual, expected.predict_proba(posts.text), atol=1e-6)


def test_test_items_are_scored_against_their_votes(train):
    posts = make_posts(["train"] * 20 + ["dev"] * 4 + ["test"] * 6)
    ratings = pd.concat([posts, posts, posts.assign(label="no")])
    scores = json.loads(train(ratings, "--item", "text", "--split", "split", "--json").out)
    log_p = np.log(FiADDClassifier.load("model").predict_proba(posts.text[24:]))
    expected = -(np.array([[1, 0], [1 / 3, 2 / 3]] * 3) * log_p).sum(1).mean()
    assert scores["votes"]["cross_entropy"] == pytest.approx(expected)


@pytest.mark.parametrize("recipe", ["frozen", "tuned"])
def test_custom_objective_is_compared_with_ace(train, recipe):
    options = ["--objective", CENTER_LOSS, "--set", "scale=1e-1", "--set", "beta=0.8"]
    posts = make_posts(["train"] * 20 + ["dev"] * 10)
    output = train(posts, "--split", "split", "--recipe", recipe, *options).out
    assert "Does compute_center_loss help on this data?" in output
    metadata = read_metadata(Path("model"))
    assert metadata.recipe["objective"] == "losses.py:compute_center_loss"
    assert (metadata.recipe["objective_settings"], metadata.recipe["beta"]) == ({"scale": 0.1}, 0.8)
    assert "examples" not in metadata.model_dump_json()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--split", "split", "--validation", "posts.csv"], "Pass only one"),
        (["--split", "split"], "test split has the labels 'maybe', which the train split lacks"),
        (["--item", "split"], "ratings of the item 'train', but differ in their text"),
        (["--objective", "missing.py:compute_loss"], "missing.py does not exist"),
        (["--objective", CENTER_LOSS, "--set", "gamma=1"], "Unknown setting 'gamma'"),
        (["--set", "scale=1"], "Unknown setting 'scale'"),
    ],
)
def test_invalid_option_is_rejected_before_encoding(train, options, message):
    posts = make_posts(["train"] * 6 + ["test"] * 2)
    posts.loc[7, "label"] = "maybe"
    error = train(posts, *options, status=1).err
    assert message in error
    assert "Encoding" not in error
