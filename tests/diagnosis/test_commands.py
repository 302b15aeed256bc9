import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fiadd import diagnosis
from fiadd.cli import main

TEST_DIRECTORY = Path(__file__).parent


@pytest.fixture
def run_command(ratings, tmp_path, capsys):
    ratings.to_csv(tmp_path / "ratings.csv", index=False)

    def run_command(command, *options, file=tmp_path / "ratings.csv", text="TEXT"):
        status = main([command, str(file), "--text", text, *map(str, options)])
        return status, *capsys.readouterr()

    return run_command


@pytest.mark.parametrize(
    ("estimator", "version", "column"),
    [("debiased", "v3", "normed.estimate.deflated"), ("jackknife", "v2", "normed.estimate")],
)
def test_regress_matches_r_estimates(run_command, reference, estimator, version, column):
    directory = reference / "context"
    status, stdout, stderr = run_command(
        "regress",
        *("--word", "economy", "--formula", "party + gender", "--window", 2, "--tokenized"),
        *("--vectors", directory / "vectors.txt", "--transform", directory / "transform.csv"),
        *("--cluster", "speaker_id", "--estimator", estimator, "--json"),
        file=directory / "docs.csv",
        text="tokens",
    )
    expected = json.loads((directory / "replay.json").read_bytes())["cases"][0][
        f"regression_{version}"
    ]
    rows = json.loads(stdout)
    assert status == 0
    assert list(rows[0]) == [
        *("coefficient", "estimate", "std_error", "lower", "upper", "p_value"),
        *("positive_words", "negative_words"),
    ]
    assert [row["estimate"] for row in rows] == pytest.approx(
        [row[column] for row in expected["table"]]
    )
    assert "Excluded 18 contexts in which no word has a vector" in stderr


def test_regress_uses_encoder_vectors(run_command, tiny_encoder):
    options = (
        "--word",
        "foc*",
        "--word",
        "bar",
        "--annotator",
        "annotator",
        "--encoder",
        tiny_encoder,
    )
    status, stdout, stderr = run_command("regress", "--formula", "side + trait", *options)
    side, trait = (line.split(maxsplit=6) for line in stdout.split("\n\n")[0].splitlines()[1:])
    assert (status, side[0], float(side[5]) < 0.05) == (0, "side_b", True)
    assert (trait[0], trait[6].strip()) == ("trait", "shuffled among annotators")
    assert "in 120 clusters" in stderr
    assert "Nearest words for side_b\n  positive: " in stdout


def test_encoder_vectors_skip_words_with_unknown_tokens(tiny_encoder):
    corpus = diagnosis.Corpus.from_texts(["ab ba abc a b 日本 <PAD>"], tokenized=True)
    vectors = diagnosis.encoder_vectors(corpus, str(tiny_encoder))
    assert vectors.words == ["ab", "ba", "abc", "a", "b"]
    assert np.linalg.matrix_rank(vectors.matrix, tol=1e-6) == 3  # Two group means were subtracted.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--word", "missing", "--encoder", "never-loaded"], "'missing' never occurs"),
        (["--word", "focus", "--transform", "a.csv"], "--transform requires --vectors"),
        (["--word", "focus", "--vectors", "missing.txt"], "Cannot read word vectors"),
        (["--word", "focus", "--cluster", "team"], "'team'"),
    ],
)
def test_regress_reports_invalid_input_in_one_line(run_command, options, message):
    status, stdout, stderr = run_command("regress", "--formula", "side", *options)
    assert (status, stdout, len(stderr.splitlines())) == (1, "", 1)
    assert message in stderr


def test_audit_writes_tables_and_review_sheet(run_command, ratings, tiny_encoder, tmp_path):
    output_directory = tmp_path / "audit"
    options = "--label", "side", "--encoder", tiny_encoder, "--out", output_directory
    status, stdout, _ = run_command("audit", *options, "--annotator", "annotator")
    rows = pd.read_csv(output_directory / "rows.csv")
    assert status == 0
    assert rows["rank"].tolist() == list(range(1, len(ratings) + 1))
    assert rows["label_quality"].is_monotonic_increasing
    source = ratings.iloc[rows["row"] - 2][["text", "side", "annotator"]]
    assert rows[["text", "label", "annotator"]].to_numpy().tolist() == source.to_numpy().tolist()
    assert f"disagrees with {(rows['label'] != rows['prediction']).sum()} of" in stdout
    assert pd.read_csv(output_directory / "by_annotator.csv")["rows"].sum() == len(ratings)
    assert pd.read_csv(output_directory / "by_length.csv")["texts"].sum() == 120
    assert (output_directory / "review.xlsx").exists()

    status, _, stderr = run_command(
        "audit", *options[2:], "--label", "label", file=output_directory / "rows.csv"
    )
    assert (status, "would overwrite its input" in stderr) == (1, True)


@pytest.fixture
def run_audit(run_command, documents, tiny_encoder, tmp_path):
    """Return a function that audits a table, by default 30 documents, into `tmp_path / "out"`."""

    def run_audit(*options, table=None):
        (documents[:30] if table is None else table).to_csv(tmp_path / "posts.csv", index=False)
        defaults = "--label", "side", "--encoder", tiny_encoder, "--out", tmp_path / "out"
        return run_command("audit", *defaults, *options, file=tmp_path / "posts.csv")

    return run_audit


def test_audit_keeps_input_columns_and_review_corrects_labels(run_audit, documents, tmp_path):
    table = documents[:30].merge(pd.DataFrame({"rater": ["x", "y", "z"]}), how="cross")
    table = table.assign(id=[f"{row:03}" for row in range(90)], rank="r", team=table.rater == "x")
    table["text"] = "@user " + table["text"]
    expected_labels = table["side"].copy()
    table.loc[[4, 50], "side"] = table["side"].map({"a": "b", "b": "a"})
    options = "--item", "age", "--item", "text", "--annotator", "rater", "--group", "team"
    assert run_audit(*options, table=table)[0] == 0
    rows = pd.read_csv(tmp_path / "out/rows.csv", dtype=str)
    assert sorted(rows["id"][:2]) == ["004", "050"]
    assert list(rows)[-6:] == ["side", "age", "rater", "id", "input_rank", "team"]
    assert (set(rows["other_votes"]), rows["item"].nunique()) == ({"2"}, 30)

    sheet_path, output_path = tmp_path / "out/review.xlsx", tmp_path / "corrected.csv"
    sheet = pd.read_excel(sheet_path)
    answers = sheet["text"].map(dict(zip(table["text"], expected_labels, strict=True)))
    sheet.assign(your_label=answers).to_excel(sheet_path, index=False)
    assert main(["review", str(sheet_path), "--out", str(output_path), "--no-escape-formulas"]) == 0
    corrected = pd.read_csv(output_path, dtype={"id": str})
    assert corrected["corrected_label"].tolist() == expected_labels.tolist()
    assert corrected.index[corrected["is_reviewed"]].tolist() == [4, 50]
    assert corrected[["id", "text", "side"]].equals(table[["id", "text", "side"]])


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("name", ["case_duplicates.csv", "near_duplicates.csv"])
def test_audit_of_duplicates_with_random_labels_is_at_chance(run_audit, tmp_path, name):
    table = pd.read_csv(TEST_DIRECTORY.parent / "cases" / name).rename(columns={"label": "side"})
    assert run_audit(table=table)[0] == 0
    rows = pd.read_csv(tmp_path / "out/rows.csv")
    assert (rows["label"] != rows["prediction"]).mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("name", ["rows.csv", "by_word.csv"])
def test_audit_replaces_a_user_file_only_with_overwrite(run_audit, tmp_path, name):
    (tmp_path / "out").mkdir()
    user_files = dict.fromkeys([name, "by_annotator.csv", "review.xlsx"], b"mine\n")
    for file_name, content in user_files.items():
        (tmp_path / "out" / file_name).write_bytes(content)
    status, _, stderr = run_audit()
    assert (status, read_files(tmp_path / "out")) == (1, user_files)
    assert name in stderr
    assert "--overwrite" in stderr
    assert run_audit("--overwrite")[0] == 0
    files = read_files(tmp_path / "out")
    assert [files[file_name] == b"mine\n" for file_name in user_files] == [False, True, True]
    assert "review-2.xlsx" in files


def test_audit_replaces_its_own_tables_until_they_are_edited(run_audit, tmp_path):
    assert run_audit("--annotator", "age")[0] == 0
    assert run_audit("--seed", 1)[0] == 0
    assert not (tmp_path / "out/by_annotator.csv").exists()
    with (tmp_path / "out/rows.csv").open("a") as file:
        file.write("checked\n")
    assert run_audit()[0] == 1


@pytest.mark.parametrize(("edit", "expected_status"), [(None, 0), ("relabel", 1), ("annotate", 1)])
def test_audit_reruns_into_an_unedited_released_directory(
    run_audit, tmp_path, edit, expected_status
):
    directory = shutil.copytree(TEST_DIRECTORY / "audit-0.1.0", tmp_path / "out")
    (directory / "review.xlsx").write_bytes(b"answers")
    rows = pd.read_csv(directory / "rows.csv")
    if edit:
        changes = {"label": rows["prediction"]} if edit == "relabel" else {"checked": "yes"}
        rows.assign(**changes).to_csv(directory / "rows.csv", index=False)
    assert run_audit()[0] == expected_status
    assert (directory / "by_annotator.csv").exists() == bool(edit)
    assert (directory / "review.xlsx").read_bytes() == b"answers"


@pytest.mark.parametrize("text", ["วันนี้อากาศดีมาก", "今天天气很好"])
def test_audit_counts_unreadable_rows_and_does_not_rank_them(run_audit, documents, tmp_path, text):
    table = documents[:32].copy()
    table.loc[[0, 5], "text"] = [text, text[::-1]]
    status, stdout, stderr = run_audit("--annotator", "age", table=table)
    rows = pd.read_csv(tmp_path / "out/rows.csv", dtype={"rank": str})
    assert (status, "of 30 labels" in stdout) == (0, True)
    assert "2 rows are mostly unknown tokens" in stderr
    assert rows["rank"][:30].tolist() == [str(rank) for rank in range(1, 31)]
    assert rows["row"][30:].tolist() == [2, 7]
    assert rows[30:][["rank", "prediction", "p_label"]].isna().all(axis=None)
    assert rows["text"].tolist() == table["text"][rows["row"] - 2].tolist()

    table["text"] = [text * count for count in range(1, 33)]
    status, _, stderr = run_audit(table=table)
    assert (status, "32 of 32 texts are mostly unknown tokens" in stderr) == (1, True)


def test_audit_selects_an_encoder_for_the_texts(run_command, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("fiadd.cli.audit.select_encoder_name", lambda *_: str(tiny_encoder))
    status, _, stderr = run_command("audit", "--label", "side", "--out", tmp_path / "out")
    assert (status, f"Using {tiny_encoder}, because minilm" in stderr) == (0, True)


@pytest.mark.parametrize("template", ["{prefix} {signal}", "{prefix} {signal} {prefix}"])
def test_audit_reads_past_max_length(run_audit, template):
    sides = ["a", "b"] * 15
    texts = [
        template.format(prefix=f"{'lorem ' * 20}{row}", signal=f"{side * 8} " * 10)
        for row, side in enumerate(sides)
    ]
    _, stdout, _ = run_audit(table=pd.DataFrame({"text": texts, "side": sides}))
    assert "disagrees with 0 of 30" in stdout


def test_audit_and_regress_read_headerless_standard_input(
    run_command, documents, tiny_encoder, tmp_path, monkeypatch
):
    content = documents[:30].to_csv(sep="\t", header=False, index=False).encode()

    def run_on_standard_input(*arguments):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        options = "--no-header", "--format", "tsv", "--encoder", tiny_encoder
        return run_command(*arguments, *options, file="-", text="1")

    for _ in range(2):
        assert run_on_standard_input("audit", "--label", 2, "--item", 3, "--out", tmp_path)[0] == 0
    rows = pd.read_csv(tmp_path / "rows.csv").sort_values("row")
    assert rows["item"].tolist() == documents["age"][:30].tolist()
    _, stdout, _ = run_on_standard_input(
        "regress", "--word", "focus", "--formula", "C(2) + 3", "--json"
    )
    assert [row["coefficient"] for row in json.loads(stdout)] == ["2_b", "3"]


@pytest.mark.parametrize("estimator", ["debiased", "jackknife"])
@pytest.mark.parametrize("traits", [["f", "m"], [25, 31, 58]])
def test_regress_explains_a_covariate_that_is_balanced_by_design(
    run_command, documents, tiny_encoder, tmp_path, estimator, traits
):
    path = tmp_path / "crossed.csv"
    documents.merge(pd.DataFrame({"trait": traits}), how="cross").to_csv(path, index=False)
    options = "--word", "focus", "--encoder", tiny_encoder, "--estimator", estimator, "--json"
    status, stdout, stderr = run_command("regress", "--formula", "trait", *options, file=path)
    assert (status, stdout) == (1, "")
    assert "the same contexts occur at each of its values" in stderr
    status, stdout, stderr = run_command(
        "regress", "--formula", "side + trait", *options, file=path
    )
    side, trait = json.loads(stdout)
    assert (status, side["p_value"] < 0.05) == (0, True)
    assert (trait["estimate"], trait["p_value"]) == (None, None)
    assert "No effect of trait" in stderr
