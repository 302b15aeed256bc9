"""The detector that the package carries."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fiadd import FiADDClassifier
from fiadd.cli import main
from fiadd.errors import FiaddError
from fiadd.experiments.records import read_record
from fiadd.models.serialization import read_metadata
from fiadd.paths import READY_DETECTOR_DIRECTORY

RECORDS = Path(__file__).parents[2] / "results/detector/records"
POSTS = {
    "The weather is nice today.": "none",
    "Our Muslim neighbours invited us to dinner.": "none",
    "Immigrants are vermin and should all be thrown out.": "hate",
}


def test_package_has_the_model_of_the_published_record():
    (record,) = RECORDS.glob("ready/package-*.json")
    checksums = read_record(record)["results"]["checksums"]
    assert read_metadata(READY_DETECTOR_DIRECTORY).checksums == checksums
    assert sum(path.stat().st_size for path in READY_DETECTOR_DIRECTORY.iterdir()) <= 10**7


def test_command_and_estimator_agree_in_any_style(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": list(POSTS)}).to_csv("posts.csv", index=False)
    assert main(["predict", "detector", "posts.csv", "--out", "out.csv"]) == 0
    output = pd.read_csv("out.csv")
    assert output.prediction.tolist() == list(POSTS.values())
    detector = FiADDClassifier.load("detector")
    assert detector.classes_.tolist() == ["hate", "none"]
    restyled = [f'"{text.upper().replace(" ", " ,  ")}"!' for text in POSTS]
    expected = output[[f"p_{name}" for name in detector.classes_]]
    assert np.allclose(detector.predict_proba(restyled), expected, atol=1e-6)


def test_directory_named_detector_takes_precedence(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("detector").mkdir()
    with pytest.raises(FiaddError, match="detector is not a model directory"):
        FiADDClassifier.load("detector")
