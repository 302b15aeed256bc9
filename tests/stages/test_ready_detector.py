"""The stages that build the ready detector. tests/golden runs them through the workflow."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from transformers import pipeline

from fiadd.config import DetectorConfig
from fiadd.datasets.splits import get_group_keys
from fiadd.encoding.encoder import Encoder
from fiadd.errors import FiaddError
from fiadd.evaluation.metrics import get_bootstrap_weights
from fiadd.experiments.stages.ready_detector import training
from fiadd.experiments.stages.ready_detector.packaging import sort_classes
from fiadd.experiments.stages.ready_detector.relabeling import relabel_negatives
from fiadd.experiments.stages.ready_detector.scoring import bootstrap_auroc
from fiadd.models.peer import PeerClassifier
from fiadd.models.serialization import load_model, read_metadata

CONFIG = {
    "datasets": ["a", "b"],
    "candidates": {"first": {}},
    "selection": {"rows": 30},
    "final": {"rows": 30},
    "tests": ["c"],
}


@pytest.fixture
def arguments(tmp_path):
    """Two datasets whose texts begin with their dataset and split."""
    splits = np.repeat(["train", "validation", "test"], 40)
    for name in "ab":
        texts = [f"{name} {split} {index}" for index, split in enumerate(splits)]
        posts = pd.DataFrame({"text": texts, "label": ["plain", "rude"] * 60, "split": splits})
        posts.to_parquet(tmp_path / f"{name}.parquet")
    return {
        "posts": [tmp_path / "a.parquet", tmp_path / "b.parquet"],
        "negative_labels": {"a": "plain", "b": "plain"},
        "split_ratios": {"validation": 0.1, "test": 0.2},
        **{"seed": 1, "rows": 40, "mentions": 0, "key": "0"},
    }


@pytest.fixture
def fitted_sources(monkeypatch):
    """The datasets and splits that each fit trains on, and those that it holds out."""
    sources, fit_model = [], training.fit_model

    def record_sources(dataset, config, seed, options):
        prefixes = np.array([text.rpartition(" ")[0] for text in dataset.texts])
        sources.extend(set(prefixes[mask]) for mask in (options.train_mask, ~options.train_mask))
        return fit_model(dataset, config, seed, options)

    monkeypatch.setattr(training, "fit_model", record_sources)
    return sources


def describe_candidate(directory, name, tuned=1):
    overrides = {"encoder": str(directory), "tuned": tuned, "epochs": 1}
    config = DetectorConfig.validate_config(CONFIG | {"candidates": {name: overrides}})
    encoder = {"name": str(directory), "identity": Encoder(directory).identity}
    model = config.get_model_config(name, config.final).model_dump()
    return {"name": name, "encoder": encoder | {"trust_remote_code": False}, "model": model}


def test_candidate_is_scored_on_a_dataset_that_it_never_saw(
    tiny_encoder, arguments, fitted_sources
):
    candidate = describe_candidate(tiny_encoder, "first")
    training.score_candidate(held_out="b", candidate=candidate, **arguments)
    assert fitted_sources == [{"a train"}, {"b train", "b validation"}]


def test_candidate_with_the_best_mean_is_trained(tiny_encoder, arguments, fitted_sources, tmp_path):
    records = [tmp_path / f"{index}.json" for index in range(4)]
    scores = [("first", 0.9), ("first", 0.5), ("second", 0.7), ("second", 0.8)]
    for path, (name, auroc) in zip(records, scores, strict=True):
        path.write_text(json.dumps({"results": {"candidate": name, "auroc": auroc}}))
    first, second = (describe_candidate(tiny_encoder, *x) for x in [("first", 1), ("second", 2)])
    result = training.train_ready_detector(
        output_directory=tmp_path / "model",
        selection_records=records,
        candidates=[first, second | {"relabel_quantile": 0.1}],
        max_bytes=90_000,
        **arguments,
    )
    assert (result["candidate"], read_metadata(tmp_path / "model").recipe["tuned"]) == ("second", 2)
    assert fitted_sources == [{"a train", "b train"}, {"a validation", "b validation"}]

    model = load_model(tmp_path / "model")
    assert result["relabeled"] == model.metadata.data["relabeled_posts"]
    assert result["relabeled"].keys() == {"a", "b"}
    sorted_model = sort_classes(model)
    assert sorted_model.metadata.classes == model.metadata.classes[::-1] == ["hate", "none"]
    before, after = (x.classify_texts(["a post", "b"]) for x in (model, sorted_model))
    assert np.allclose(after, np.flip(before, -1))


def test_negatives_that_another_dataset_flags_are_relabeled():
    texts = ["calm", "grumpy", "snobbish", "calm day"] * 20
    posts = pd.DataFrame({"text": texts, "split": np.repeat(["train", "validation"], 40)})
    flagged_words = {"a": "grumpy", "b": "snobbish"}
    frames = {
        k: posts.assign(label=(posts.text == x).astype(int)) for k, x in flagged_words.items()
    }
    rows = [
        ("grumpy", 0, "b", 1),
        ("Snobbish!", 0, "a", 1),
        ("grumpy", 0, "a", 0),  # A dataset's own labels overrule its classifier.
        ("grumpy", 0, "mentions", 0),
        ("calm", 0, "a", 0),
        ("calm", 1, "b", 1),
    ]
    pool = pd.DataFrame(rows, columns=["text", "label", "source", "expected"])
    assert relabel_negatives(pool, frames, 0.95).label.tolist() == pool.expected.tolist()
    assert relabel_negatives(pool, frames, None).label.tolist() == [0, 0, 0, 0, 0, 1]
    with pytest.raises(FiaddError, match="negative validation posts in a"):
        relabel_negatives(pool, {"a": frames["a"][:40]}, 0.95)


def test_training_on_a_test_dataset_is_rejected():
    with pytest.raises(FiaddError, match="b is in both datasets and tests"):
        DetectorConfig.validate_config(CONFIG | {"tests": ["b"]})


def test_auroc_replicates_match_scikit_learn():
    rng = np.random.default_rng(0)
    y_true, units = rng.integers(2, size=200), [f"unit {i}" for i in rng.integers(80, size=200)]
    scores = (y_true + rng.normal(size=200)).round()  # with ties
    weights = get_bootstrap_weights(get_group_keys(units)).T[:5].astype(float)
    expected = [roc_auc_score(y_true, scores, sample_weight=row) for row in weights]
    assert bootstrap_auroc(y_true, scores, units)[:5] == pytest.approx(expected)


@pytest.mark.usefixtures("float32")
def test_peer_matches_the_transformers_pipeline(tiny_peer):
    texts, peer = ["a long one", "b", "middle", "xy"], PeerClassifier(tiny_peer)
    outputs = pipeline("text-classification", tiny_peer, top_k=None, function_to_apply="sigmoid")
    scores = [{entry["label"]: entry["score"] for entry in row} for row in outputs(texts)]
    expected = [[row[name] for name in peer.outputs] for row in scores]
    assert np.allclose(peer.predict_proba(texts, batch_size=3), expected, atol=1e-5)
