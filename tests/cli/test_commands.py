import io
import json
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, f1_score

from fiadd import FiADDClassifier
from fiadd.cli import main
from fiadd.io import table_reader
from fiadd.models.comparison import Comparison
from fiadd.models.serialization import read_metadata

CASES = Path(__file__).parents[1] / "cases"
COLUMNS = ["--text", "post", "--label", "kind"]


def make_posts(count, seed):
    """Two classes whose letters overlap, so that a model makes some mistakes."""
    rng = np.random.default_rng(seed)
    labels = ["None", "rude"] * (count // 2)
    letters = {"None": list("abcdef"), "rude": list("defghi")}
    texts = [" ".join(rng.choice(letters[kind], 3)) + f" zq{n}" for n, kind in enumerate(labels)]
    implied = ["unspoken" if n % 4 == 1 else "" for n in range(count)]
    return pd.DataFrame({"post": texts, "kind": labels, "means": implied})


@pytest.fixture
def run_fiadd(capsys, tmp_path, monkeypatch):
    """Run a command in an empty directory, check its exit status, and return its output."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        capsys.readouterr()
        exit_status, output = main(list(map(str, arguments))), capsys.readouterr()
        assert exit_status == status, output.err
        return output

    return run_command


@pytest.fixture(scope="module")
def model_directory(tiny_encoder, tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained")
    make_posts(60, 0).to_csv(directory / "posts.csv", index=False)
    options = ["--implied", "means", "--encoder", tiny_encoder, "--out", directory / "model"]
    options += ["--objective", "fiadd"]
    assert main(list(map(str, ["train", directory / "posts.csv", *COLUMNS, *options]))) == 0
    return directory / "model"


def read_strings(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_model_directory_has_scores_and_limitations_but_no_training_text(model_directory):
    files = {path.name: path.read_bytes() for path in model_directory.iterdir()}
    assert files.keys() == {
        "head.safetensors",
        "model.json",
        "README.md",
        "training_hashes.safetensors",
    }
    frame = make_posts(60, 0)
    texts = [*frame["post"], "unspoken"]
    assert not any(text.encode() in content for text in texts for content in files.values())
    scores = json.loads(files["model.json"])["scores"]
    lower, upper = scores["macro_f1_interval"]
    assert 0.5 < lower < scores["macro_f1"] < upper
    assert scores["against_ace"]["macro_f1"] == scores["macro_f1"]
    assert b"macro_f1_interval" in files["README.md"]
    assert b"can test whether a text" in files["README.md"]
    assert b"## Limits" in files["README.md"]


def test_command_and_estimator_fit_the_same_model(model_directory, tiny_encoder):
    frame = make_posts(60, 0)
    fitted = FiADDClassifier(tiny_encoder).fit(frame["post"], frame["kind"], frame["means"])
    expected = fitted.predict_proba(frame["post"])
    np.testing.assert_array_equal(
        FiADDClassifier.load(model_directory).predict_proba(frame["post"]), expected
    )


def test_train_reports_its_preset_and_scores_a_tuned_model(run_fiadd, tiny_encoder):
    make_posts(240, 0).to_csv("posts.csv")
    options = ["--implied", "means", "--encoder", tiny_encoder, "--set", "tuned=1", "--out", "m"]
    output = run_fiadd("train", "posts.csv", *COLUMNS, *options, "--json")
    assert "Recipe tuned" in output.err
    assert "Estimated time on an idle machine: under a minute." in output.err
    scores = json.loads(output.out)
    assert scores["rows"] == 160  # A small dataset is scored on two of three folds.
    assert {"calibration", "against_ace"} < scores.keys()
    make_posts(80, 1).to_csv("new.csv")
    assert json.loads(run_fiadd("evaluate", "m", "new.csv", "--json").out)["macro_f1"] > 0.75


def test_train_warns_when_it_cannot_score(run_fiadd, tiny_encoder):
    make_posts(4, 0).to_csv("few.csv")
    output = run_fiadd(
        "train", "few.csv", *COLUMNS, "--encoder", tiny_encoder, "--out", "m", "--json"
    )
    assert json.loads(output.out) == {}
    assert "too few distinct posts" in output.err
    assert "Classes with fewer than 5 posts: 'None', 'rude'" in output.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "class"], "Its columns are 'post', 'kind', 'means'"),
        (["--label", "means"], "Column 'means' of posts.csv has missing labels"),
        (["--objective", "fiad"], "Did you mean 'fiadd'?"),
        (["--recipe", "best"], "Unknown recipe 'best'"),
        (["--set", "epoch=3"], "Did you mean 'epochs'?"),
        (["--set", "patience"], "--set requires KEY=VALUE"),
        (["--objective", "ace", "--set", "objective=add"], "objective is set twice"),
        (["--recipe", "tuned", "--set", "gamma=3"], "gamma=3 has no effect with objective='ace'"),
        (["--group", "thread"], "Its columns are"),
        (["--out", "."], "is not a model directory"),
        ([], "has no tokenizer"),
    ],
)
def test_train_rejects_invalid_input_and_writes_nothing(run_fiadd, tmp_path, options, message):
    make_posts(8, 0).to_csv("posts.csv", index=False)
    output = run_fiadd(
        "train", "posts.csv", *COLUMNS, "--encoder", ".", "--out", "m", *options, status=1
    )
    assert message in output.err.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["posts.csv"]


def test_predict_keeps_every_row_and_column(run_fiadd, model_directory, monkeypatch):
    monkeypatch.setattr(table_reader, "BATCH_ROWS", 2)
    texts = ["a b c", " =g h\ni ", "", " ", "NA", "g " * 200]
    frame = pd.DataFrame({"id": ["007", "1.50", "", "null", "1e5", "8"], " Post": texts})
    frame.to_csv("in.csv", sep=";")
    output = run_fiadd(
        "predict", model_directory, "in.csv", "--out", "out.csv", "--no-escape-formulas"
    )
    actual = read_strings("out.csv")
    assert list(actual) == ["Unnamed: 0", "id", " Post", "prediction", "p_None", "p_rude"]
    assert actual[list(frame)].equals(frame)
    assert (actual.iloc[2:4, 3:] == "").all(axis=None)
    actual = actual.drop(index=[2, 3])
    loaded = FiADDClassifier.load(model_directory)
    assert actual["prediction"].tolist() == loaded.predict(actual[" Post"]).tolist()
    probabilities = actual[["p_None", "p_rude"]].astype(float)
    np.testing.assert_allclose(probabilities, loaded.predict_proba(actual[" Post"]), atol=0.02)
    assert output.out == ""
    for note in ["Predicting: 6 of 6", "no prediction: 2"]:
        assert note in output.err


def test_formula_like_post_stays_text(run_fiadd, model_directory):
    pd.DataFrame({"post": ["=1+1"]}).to_excel("in.xlsx", index=False)
    run_fiadd("predict", model_directory, "in.xlsx", "--out", "out.xlsx")
    cell = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    run_fiadd("predict", model_directory, "in.xlsx", "--out", "out.csv", "--escape-formulas")
    assert read_strings("out.csv")["post"].tolist() == ["'=1+1"]


def test_predict_never_overwrites_its_input(run_fiadd, model_directory, tmp_path):
    (tmp_path / "in.csv").write_text("post\na\n")
    (tmp_path / "link.csv").symlink_to("in.csv")
    for out in [tmp_path / "in.csv", "link.csv", model_directory / "model.json"]:
        assert (
            "overwrite"
            in run_fiadd("predict", model_directory, "in.csv", "--out", out, status=1).err
        )
    assert (tmp_path / "in.csv").read_text() == "post\na\n"


def test_predict_runs_in_bounded_memory(run_fiadd, model_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(table_reader, "BATCH_ROWS", 200)

    def measure_peak_memory(row_count):
        (tmp_path / "in.csv").write_text("post,note\n" + f"a b,{'x' * 2000}\n" * row_count)
        tracemalloc.start()
        run_fiadd("predict", model_directory, "in.csv", "--out", "out.csv")
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(4000) < 1.3 * measure_peak_memory(600)


def test_evaluate_agrees_with_scikit_learn(run_fiadd, model_directory):
    frame = make_posts(80, 1)
    frame.assign(kind=frame["kind"].str.upper()).to_parquet("test.parquet.gzip")
    output = run_fiadd("evaluate", model_directory, "test.parquet.gzip", "--json")
    scores, predicted = (
        json.loads(output.out),
        FiADDClassifier.load(model_directory).predict(frame["post"]),
    )
    assert scores["macro_f1"] == pytest.approx(f1_score(frame["kind"], predicted, average="macro"))
    assert scores["macro_f1"] < 1
    assert scores["confusion"]["counts"] == confusion_matrix(frame["kind"], predicted).tolist()
    assert "training data" not in output.err
    assert (
        f"{scores['macro_f1']:.3f}"
        in run_fiadd("evaluate", model_directory, "test.parquet.gzip").out
    )


def test_evaluate_counts_the_rows_that_were_trained_on(run_fiadd, model_directory):
    make_posts(60, 0)[1:].to_csv("less.csv")
    output = run_fiadd("evaluate", model_directory, "less.csv")
    assert "59 of the 59 posts are in the model's training data" in output.err
    assert "trained on: 59" in output.out
    retweets = make_posts(10, 0).assign(post=lambda frame: "RT @user: " + frame["post"].str.upper())
    pd.concat([retweets, make_posts(20, 0).assign(post="a new post")]).to_csv("mixed.csv")
    output = run_fiadd("evaluate", model_directory, "mixed.csv", "--json")
    assert json.loads(output.out)["rows_trained_on"] == 10


def test_model_works_without_its_training_hashes(run_fiadd, model_directory):
    shutil.copytree(model_directory, "copy", ignore=shutil.ignore_patterns("training_hashes.*"))
    make_posts(60, 0)[1:].to_csv("less.csv")
    output = run_fiadd("evaluate", "copy", "less.csv", "--json")
    assert json.loads(output.out)["rows_trained_on"] is None


def test_unknown_tokens_get_no_prediction_and_are_counted(run_fiadd, model_directory):
    arguments = [CASES / "unknown_tokens.csv", "--text", "text", "--out", "out.csv"]
    assert (
        "unknown tokens, which keep their rows but have no prediction: 2"
        in run_fiadd("predict", model_directory, *arguments).err
    )
    is_blank = read_strings("out.csv").iloc[:, 1:] == ""
    assert is_blank.to_numpy().tolist() == [[blank] * 3 for blank in (False, True, True, False)]
    frame = make_posts(20, 1)
    frame.loc[:2, "post"] = "καλημέρα σας"
    frame.to_csv("test.csv")
    scores = json.loads(run_fiadd("evaluate", model_directory, "test.csv", "--json").out)
    assert (scores["rows"], scores["rows_unreadable"]) == (17, 3)
    frame[:3].to_csv("test.csv")
    assert "All 3 posts" in run_fiadd("evaluate", model_directory, "test.csv", status=1).err
    frame[:3].to_csv("in.csv")
    run_fiadd("predict", model_directory, "in.csv", "--out", "out.csv")
    assert read_strings("out.csv")["prediction"].tolist() == [""] * 3


def test_compatibility_forms_get_equal_probabilities(run_fiadd, model_directory):
    arguments = [CASES / "compatibility_forms.csv", "--text", "text", "--out", "out.csv"]
    run_fiadd("predict", model_directory, *arguments)
    assert len(pd.read_csv("out.csv").dropna()) == 3
    assert pd.read_csv("out.csv")["p_rude"].round(6).nunique() == 1


def test_every_part_of_a_long_post_affects_its_prediction(run_fiadd, model_directory):
    run_fiadd(
        "predict", model_directory, CASES / "long_posts.csv", "--text", "text", "--out", "a.csv"
    )
    _, at_end, at_start, without_sentence = pd.read_csv("a.csv")["p_rude"]
    assert min(abs(at_end - without_sentence), abs(at_start - without_sentence)) > 0.01


def test_near_duplicates_with_random_labels_score_at_chance(run_fiadd, tiny_encoder):
    options = ["--text", "text", "--label", "label", "--encoder", tiny_encoder, "--set", "epochs=1"]
    output = run_fiadd("train", CASES / "near_duplicates.csv", *options, "--out", "m", "--json")
    assert json.loads(output.out)["macro_f1"] < 0.65


def test_group_option_prevents_a_leak_through_authors(run_fiadd, tiny_encoder):
    rng, authors = np.random.default_rng(0), np.arange(200) // 5
    signatures = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 12)) for _ in range(40)])
    posts = [f"{signature} {n}" for n, signature in enumerate(signatures[authors])]
    pd.DataFrame({"post": posts, "kind": authors % 2, "author": authors}).to_csv("posts.csv")

    def train_model(*options):
        options = [*COLUMNS, "--encoder", tiny_encoder, "--set", "epochs=1", "--json", *options]
        return json.loads(run_fiadd("train", "posts.csv", *options).out)

    leaked, grouped = train_model("--out", "a"), train_model("--out", "b", "--group", "author")
    assert leaked["macro_f1"] > 0.9
    assert grouped["macro_f1"] < 0.7
    assert np.ptp(grouped["macro_f1_interval"]) > 0.22  # 200 independent posts would give 0.14.


@pytest.mark.parametrize(
    ("gain", "options", "expected"),
    [
        (-0.1, [], "ace"),
        (0.1, [], "add_foc"),
        (-0.1, ["--objective", "fiadd"], "add_foc"),
        (-0.1, ["--recipe", "paper"], "add_foc"),
    ],
)
def test_frozen_recipe_saves_the_better_objective(
    run_fiadd, tiny_encoder, monkeypatch, gain, options, expected
):
    summarize = Comparison.summarize_difference
    monkeypatch.setattr(
        Comparison, "summarize_difference", lambda self: summarize(self) | {"gain": gain}
    )
    make_posts(20, 0).to_csv("posts.csv")
    options = ["--encoder", tiny_encoder, "--set", "epochs=1", "--out", "m", *options]
    output = run_fiadd("train", "posts.csv", *COLUMNS, "--recipe", "frozen", *options)
    assert read_metadata(Path("m")).recipe["objective"] == expected
    assert "Does ADD-foc help" in output.out
    assert "ADD-foc" in output.err
    assert "FiADD" not in output.err


def test_train_and_evaluate_read_standard_input_without_a_header(
    run_fiadd, tiny_encoder, monkeypatch
):
    def fill_standard_input():
        content = make_posts(12, 0).to_csv(sep="\t", header=False, index=False).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))

    options = ["--text", "1", "--label", "2", "--encoder", tiny_encoder, "--no-score", "--out", "m"]
    fill_standard_input()
    run_fiadd("train", "-", "--no-header", "--format", "tsv", *options)
    fill_standard_input()
    output = run_fiadd("evaluate", "m", "-", "--no-header", "--format", "tsv", "--json")
    assert json.loads(output.out)["rows_trained_on"] == 12


def test_evaluate_reports_an_unseen_label(run_fiadd, model_directory):
    make_posts(6, 1).replace({"rude": "spam"}).to_csv("test.csv")
    assert (
        "not seen in training: 'spam'"
        in run_fiadd("evaluate", model_directory, "test.csv", status=1).err
    )
    scores = json.loads(
        run_fiadd("evaluate", model_directory, "test.csv", "--json", "--allow-unseen").out
    )
    assert (scores["unseen_labels"], scores["classes"]["spam"]["f1"]) == (["spam"], 0)


def test_init_keeps_existing_files(run_fiadd, tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    assert "Kept params.yaml" in run_fiadd("init").err
    assert (tmp_path / "params.yaml").read_text() == "mine"
    assert "cmd: fiadd run" in (tmp_path / "dvc.yaml").read_text()


def test_help_and_input_validation_import_no_heavy_library(tmp_path):
    (tmp_path / "a.csv").write_text("post,kind\na,x\nb,x\n")
    script = f"""
import sys
from fiadd.cli import main
assert main(["--help"]) == 0
assert not {{"numpy", "pandas", "pyarrow", "pydantic", "snakemake"}} & sys.modules.keys()
assert main(["train", "a.csv", *{COLUMNS}, "--out", "m"]) == 1
assert not {{"torch", "sklearn", "transformers"}} & sys.modules.keys()
"""
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert "only one class" in process.stderr


def test_tied_objective_is_not_reported_as_the_best(run_fiadd, tiny_encoder):
    texts = [f"{letter} {letter} {letter} {letter} {n}" for n in range(15) for letter in "ah"]
    pd.DataFrame({"post": texts, "kind": ["x", "y"] * 15}).to_csv("posts.csv", index=False)
    run_fiadd("train", "posts.csv", *COLUMNS, "--encoder", tiny_encoder, "--out", "model")
    metadata = read_metadata(Path("model"))
    assert metadata.scores["against_ace"]["gain"] == 0
    assert "which tied with ACE" in " ".join(metadata.notes)
