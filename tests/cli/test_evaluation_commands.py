"""`fiadd compare`, the options of `fiadd evaluate`, and `fiadd predict --threshold`."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fiadd import FiADDClassifier
from fiadd.cli import main
from fiadd.datasets.download import RemoteFile
from fiadd.errors import FiaddError
from fiadd.evaluation import compare_tables, evaluate_hatecheck, evaluate_probabilities, hatecheck

LETTERS = {"calm": "abcdef", "rude": "defghi", "sly": "fghijk"}
NEGATIVE = ["--negative", "calm"]


def make_posts(count, seed):
    rng, labels = np.random.default_rng(seed), list(LETTERS) * (count // 3)
    texts = [" ".join(rng.choice(list(LETTERS[label]), 4)) for label in labels]
    texts = [f"{text} {seed}x{index}" for index, text in enumerate(texts)]
    return pd.DataFrame(
        {"id": range(count), "text": texts, "label": labels, "side": list("ab") * (count // 2)}
    )


@pytest.fixture(scope="module")
def model(tiny_encoder, tmp_path_factory):
    directory, posts = tmp_path_factory.mktemp("evaluation") / "model", make_posts(60, 0)
    FiADDClassifier(encoder=str(tiny_encoder)).fit(posts.text, posts.label).save(directory)
    return directory


@pytest.fixture
def run_fiadd(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_posts(120, 1).to_csv("test.csv", index=False)

    def run_command(*arguments, status=0):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == status
        output = capsys.readouterr()
        return json.loads(output.out) if "--json" in arguments else output.out + output.err

    return run_command


def test_compare_prints_each_format(run_fiadd):
    a = make_posts(60, 0).replace("sly", "a|b_$")
    a, b = a.assign(prediction=a.label), a.assign(output=np.roll(a.label, 1))[::-1]
    a.to_csv("a.csv")
    b.to_parquet("b.parquet")
    command = ["compare", "a.csv", "b.parquet", "--label", "label", "--prediction", "prediction"]
    command += ["--prediction", "output"]
    assert "same texts in another order" in run_fiadd(*command, status=1)
    command += ["--id", "id"]
    expected = compare_tables(
        a, b, label="label", prediction=("prediction", "output"), id_column="id"
    )
    assert run_fiadd(*command, "--json").items() >= expected.items()
    assert "1.000  0.000       +1.000" in run_fiadd(*command)
    assert r"| F1 of a\|b\_\$" in run_fiadd(*command, "--markdown")
    assert r"F1 of a\textbar{}b\_\$ & 1.000" in run_fiadd(*command, "--latex")
    assert "at most one of" in run_fiadd(*command, "--latex", "--markdown", status=1)


def test_evaluate_equals_the_python_function_on_the_output_of_predict(run_fiadd, model):
    posts = make_posts(120, 1)
    posts.loc[:1, "text"] = ["", "καλημέρα σας"]
    posts.to_csv("test.csv", index=False)
    run_fiadd("predict", model, "test.csv", "--out", "out.parquet")
    table = pd.read_parquet("out.parquet")[2:]
    expected = evaluate_probabilities(
        table.label,
        table,
        y_pred=table.prediction,
        texts=table.text,
        by=table.side,
        negative="calm",
    )
    actual = run_fiadd("evaluate", model, "test.csv", "--by", "Side", *NEGATIVE, "--json")
    for name, group in expected["groups"].items():
        for key in ("confusion", "macro_f1_interval"):
            assert actual["groups"][name][key] == group[key]
    assert (
        actual["detection"]["false_positive_rate"] == expected["detection"]["false_positive_rate"]
    )
    assert "false-positive rate of rude" in run_fiadd("evaluate", model, "test.csv", "--by", "side")


def test_predict_applies_the_selected_threshold(run_fiadd, model):
    pd.concat([make_posts(120, 1), make_posts(60, 0)]).to_csv("mixed.csv")
    command = ["evaluate", model, "mixed.csv", *NEGATIVE, "--target-precision", 0.8]
    selection = run_fiadd(*command, "--json")["threshold_selection"]
    assert selection["rows"] == 120
    assert f"Threshold {selection['threshold']} has the highest recall" in run_fiadd(*command)
    rule = ["--threshold", selection["threshold"], *NEGATIVE]
    run_fiadd("predict", model, "test.csv", "--out", "out.csv", *rule)
    table = pd.read_csv("out.csv")
    flagged = table[table.prediction != "calm"]
    assert flagged.index.equals(table.index[1 - table.p_calm >= selection["threshold"]])
    assert (flagged.label != "calm").mean() == selection["in_sample"]["precision"] >= 0.8
    detection = run_fiadd("evaluate", model, "test.csv", *rule, "--json")["detection"]
    assert detection.items() >= selection["in_sample"].items()


def test_unreachable_target_and_training_posts_give_no_threshold(run_fiadd, model):
    command = ["evaluate", model, "test.csv", *NEGATIVE, "--target-precision", 0.99]
    make_posts(120, 1).assign(label=["calm", "rude"] * 60).to_csv("test.csv")
    assert "No threshold reaches precision 0.99" in run_fiadd(*command)
    make_posts(60, 0).to_csv("test.csv")
    assert "was not trained on" in run_fiadd(*command, status=1)


def test_output_directory_protects_other_files(run_fiadd, model):
    Path("out").mkdir()
    Path("out/scores.json").write_text("mine")
    command = ["evaluate", model, "test.csv", "--out", "out"]
    assert "--overwrite" in run_fiadd(*command, status=1)
    scores = run_fiadd(*command, "--overwrite", "--json")
    assert json.loads(Path("out/scores.json").read_text()) == scores
    assert Path("out/precision_recall.png").read_bytes().startswith(b"\x89PNG")
    assert Path("out/calibration.pdf").read_bytes().startswith(b"%PDF")


def test_item_column_defaults_to_that_of_training(run_fiadd, model):
    posts = make_posts(120, 1)
    pd.concat([posts.assign(label="sly"), posts, posts]).to_csv("ratings.csv")
    expected = run_fiadd("evaluate", model, "test.csv", "--json")
    actual = run_fiadd("evaluate", model, "ratings.csv", "--item", "id", "--json")
    assert (actual["confusion"], actual["votes"]["ratings"]) == (expected["confusion"], 360)
    metadata_path = Path(shutil.copytree(model, "copy")) / "model.json"
    metadata = json.loads(metadata_path.read_text())
    metadata_path.write_text(json.dumps(metadata | {"data": {"item": "ID"}}))
    assert run_fiadd("evaluate", "copy", "ratings.csv", "--json") == actual
    assert "360 votes on 120 items" in run_fiadd("evaluate", "copy", "ratings.csv", "--by", "side")
    assert run_fiadd("evaluate", "copy", "ratings.csv", "--item", "", "--json")["rows"] == 360
    posts.drop(columns="id").to_csv("test.csv")
    assert run_fiadd("evaluate", "copy", "test.csv", "--json") == expected


def test_hatecheck_needs_no_file(run_fiadd, model, tmp_path, monkeypatch):
    posts, path = make_posts(30, 2), tmp_path / "mirror/hatecheck/fake.csv"
    path.parent.mkdir(parents=True)
    labels = np.where(posts.label == "calm", "non-hateful", "hateful")
    cases = {"test_case": posts.text, "label_gold": labels, "target_ident": posts.side}
    pd.DataFrame(cases | {"functionality": posts.label}).to_csv(path)
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    remote_file = RemoteFile("hatecheck/fake.csv", checksum, url="")
    monkeypatch.setattr(hatecheck, "list_remote_files", lambda name: [remote_file])
    monkeypatch.setenv("FIADD_MIRROR", str(tmp_path / "mirror"))
    command, predict = (
        ["evaluate", model, "--suite", "hatecheck", *NEGATIVE],
        FiADDClassifier.load(model).predict,
    )
    expected = evaluate_hatecheck(predict, negative="calm")
    assert expected["by_label"]["non-hateful"] == [(predict(posts.text[::3]) == "calm").sum(), 10]
    assert run_fiadd(*command, "--json")["hatecheck"].items() >= expected.items()
    scores = run_fiadd(*command, "--threshold", 0, "--json")["hatecheck"]
    assert scores["by_label"] == {"non-hateful": [0, 10], "hateful": [20, 20]}
    assert "HateCheck, 30 cases" in run_fiadd(*command)
    with pytest.raises(FiaddError, match="one of the predicted classes"):
        evaluate_hatecheck(predict, negative="none")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate", "Pass a FILE"),
        ("evaluate --suite hatecheck --by side", "Pass a FILE"),
        ("evaluate --suite hatecheck", "with --negative"),
        ("evaluate test.csv --negative none", "must be one of 'calm', 'rude', 'sly'"),
        ("evaluate test.csv --target-precision 90", "at most 1"),
        ("evaluate test.csv --by target", "no column 'target'"),
        ("evaluate test.csv --item side", "have different texts"),
        ("predict test.csv --out o.csv --threshold 1.5", "from 0 to 1"),
        ("predict test.csv --out o.csv --threshold 0.5", "with --negative"),
        ("predict test.csv --out o.csv --negative calm", "no effect without --threshold"),
    ],
)
def test_invalid_options_fail_before_the_model_loads(run_fiadd, model, arguments, message):
    command, *options = arguments.split()
    assert message in run_fiadd(command, model, *options, "--encoder", "./missing", status=1)
