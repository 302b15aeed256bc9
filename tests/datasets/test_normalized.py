import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fiadd.datasets.typography import remove_typography
from fiadd.experiments.stages.typography import probe_typography


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"Well, THEY don\u2019t!" #tag', "well they don't tag"),
        ("well  they don't ! # tag ", "well they don't tag"),
        ("Ça va… 'नमस्ते'😀", "ça va नमस्ते 😀"),
        ("?!", "?!"),
    ],
)
def test_remove_typography(text, expected):
    assert remove_typography(text) == expected


@given(
    words=st.lists(st.text("abc1", min_size=1), min_size=1),
    separator=st.text(' ,.!?"#-:', min_size=1),
)
def test_result_is_independent_of_case_and_separators(words, separator):
    assert remove_typography(separator.join(words).upper() + separator) == " ".join(words)


def test_probe_detects_typography_and_ignores_words(tmp_path):
    is_hate = np.random.default_rng(0).random(200) < 0.4
    texts = [f"Bad, word {i}" if value else f"good word {i}" for i, value in enumerate(is_hate)]
    posts, scores = pd.DataFrame({"text": texts, "label": np.where(is_hate, "hate", "none")}), []
    for table in [posts, posts.assign(text=posts.text.map(remove_typography))]:
        table.to_parquet(tmp_path / "posts.parquet")
        record = probe_typography(posts=tmp_path / "posts.parquet", negative_label="none")
        scores.append(record["auroc"])
    assert scores == [1, 0.5]
