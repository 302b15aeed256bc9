import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fiadd.cli import main
from fiadd.diagnosis import Corpus
from fiadd.diagnosis.audit import Audit
from fiadd.diagnosis.review import get_key_path, read_review, write_sheet
from fiadd.errors import FiaddError
from fiadd.io import read_table, write_table

FORMAT_1_SHEET = Path(__file__).with_name("review-format-1") / "review.xlsx"


def make_audit(prediction="rude"):
    """Return an audit of 150 texts with two rows each; the first 100 texts are disagreements."""
    texts = [f"=text {n // 2}" for n in range(300)]
    rows = {"text": texts, "label": "kind", "prediction": [prediction] * 200 + ["kind"] * 100}
    table = pd.DataFrame(rows)
    table.loc[298:, ["label", "prediction"]] = [["rude"] * 2, ["odd"] * 2]
    return Audit(table, Corpus.from_texts(texts))


def fill_sheet(path, answers):
    sheet = read_table(path, columns=["case"])
    write_table(sheet.assign(your_label=answers + [""] * (len(sheet) - len(answers))), path)


def test_sheet_is_a_shuffled_sample_with_randomized_options(tmp_path):
    sheet = read_table(write_sheet(make_audit(), tmp_path, size=80), columns=["case"])
    text_indices = sheet["text"].str.removeprefix("=text ").astype(int)
    assert list(sheet) == ["case", "text", "option_1", "option_2", "your_label"]
    assert (len(sheet), text_indices.nunique(), text_indices.max() < 100) == (80, 80, True)
    assert abs(np.corrcoef(text_indices, sheet.index)[0, 1]) < 0.3
    assert 0.35 < (sheet["option_1"] == "rude").mean() < 0.65


def test_read_review_counts_each_answer_type(tmp_path):
    path = write_sheet(make_audit(), tmp_path, size=20)
    fill_sheet(path, ["rude"] * 6 + [" Rude", "kind", "kind", "odd", "?"])
    write_table(read_table(path, columns=["case"]).sort_values("text"), tmp_path / "review.csv")
    result = read_review(tmp_path / "review.csv")
    assert (result.model, result.given, result.other, result.unsure, result.blank) == (
        7,
        2,
        1,
        1,
        9,
    )
    assert (result.share, result.lower, result.upper) == pytest.approx(
        (0.7, 0.3968, 0.8922), abs=1e-4
    )


def test_write_sheet_never_overwrites_sheet_or_key(tmp_path):
    path = write_sheet(make_audit(), tmp_path)
    fill_sheet(path, ["rude"])
    original_bytes = path.read_bytes(), get_key_path(path).read_bytes()
    assert write_sheet(make_audit(), tmp_path) == path
    assert write_sheet(make_audit("odd"), tmp_path).name == "review-2.xlsx"
    assert (path.read_bytes(), get_key_path(path).read_bytes()) == original_bytes
    get_key_path(path).unlink()
    assert write_sheet(make_audit(), tmp_path).name == "review-3.xlsx"
    assert path.read_bytes() == original_bytes[0]


def test_invalid_sheet_or_key_raises(tmp_path):
    path, other_path = write_sheet(make_audit(), tmp_path), write_sheet(make_audit("odd"), tmp_path)
    with pytest.raises(FiaddError, match="no label in column 'your_label'"):
        read_review(path)
    with pytest.raises(FiaddError, match="not in the key"):
        read_review(path, get_key_path(other_path))
    fill_sheet(path, ["rude", "yes"])
    with pytest.raises(FiaddError, match="row 3: 'yes' is not a label"):
        read_review(path)
    get_key_path(path).write_text(
        get_key_path(path).read_text().replace('"format": 1', '"format": 2')
    )
    with pytest.raises(FiaddError, match="not a review key of format 1"):
        read_review(path)


def test_format_1_sheet_is_readable(capsys):
    """The fixture's texts and answers are model-written. It must never be regenerated."""
    assert main(["review", str(FORMAT_1_SHEET), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [result[key] for key in ("model", "given", "unsure", "blank", "share")] == [
        3,
        1,
        1,
        1,
        0.75,
    ]


@pytest.fixture
def released_audit(tmp_path):
    """An audit directory of release 0.1.0, with a sheet whose first answer is the prediction."""
    directory = shutil.copytree(Path(__file__).with_name("audit-0.1.0"), tmp_path / "audit")
    rows = pd.read_csv(directory / "rows.csv")
    path = write_sheet(Audit(rows, Corpus.from_texts(rows["text"])), directory, size=3)
    text = read_table(path, columns=["text"])["text"].iloc[0]
    fill_sheet(path, [rows.set_index("text")["prediction"][text].upper(), "?"])
    return path, text


def test_review_corrects_only_answered_rows_of_a_released_audit(released_audit, tmp_path):
    path, text = released_audit
    assert main(["review", str(path), "--out", str(tmp_path / "corrected.parquet")]) == 0
    rows = pd.read_parquet(tmp_path / "corrected.parquet")
    assert list(rows) == ["row", "annotator", "text", "label", "corrected_label", "is_reviewed"]
    assert rows["row"].astype(int).is_monotonic_increasing
    assert rows["text"][rows["label"] != rows["corrected_label"]].tolist() == [text]
    assert set(rows["corrected_label"]) == {"a", "b"}


def test_review_rejects_other_rows_and_protects_files(released_audit, tmp_path, capsys):
    path, text = released_audit
    rows_path, output_path = path.with_name("rows.csv"), tmp_path / "mine.csv"
    output_path.write_text("mine\n")

    def get_error(*options):
        assert main(["review", str(path), *map(str, options)]) == 1
        return capsys.readouterr().err

    assert "--overwrite" in get_error("--out", output_path)
    assert "would overwrite its input" in get_error("--out", rows_path, "--overwrite")
    rows_path.write_text(rows_path.read_text().replace(text, "edited"))
    assert "from another audit" in get_error("--out", output_path, "--overwrite")
    assert output_path.read_text() == "mine\n"
