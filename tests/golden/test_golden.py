"""Each stage's output must not change unless its version, or an upstream one, is raised.

After raising a version in experiments/keys.py, run `pytest tests/golden --update-golden`.
"""

import hashlib
import json
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from fiadd.datasets.download import list_remote_files
from fiadd.datasets.ratings import MHS_SUBSET_FILE
from fiadd.datasets.registry import DATASETS, SAMPLE_PATH
from fiadd.datasets.splits import assign_dataset_splits
from fiadd.experiments.keys import STAGE_VERSIONS
from fiadd.experiments.records import read_record
from fiadd.experiments.stages.data import merge_implied, prepare_dataset
from fiadd.models.config import ModelConfig

GOLDEN_DIRECTORY = Path(__file__).parent
ENVIRONMENT = {"FIADD_PRECISION": "float32", "CUDA_VISIBLE_DEVICES": ""}
TOLERANCE = 1e-3
# Provenance, messages, packed arrays, and t-SNE, which amplifies rounding errors.
IGNORED_KEYS = {"versions", "device", "precision", "encoder", "made", "notes", "refused"}
IGNORED_KEYS |= {"auroc_replicates", "bytes", "checksums"}
IGNORED_KEYS |= {"replicates", "map", "tsne", "groups", "shifts", "shares"}
# The stages that write no record, and the upstream stages of each.
FILE_STAGES = {
    "prepare_dataset": [],
    "merge_implied": ["prepare_dataset"],
    "assign_splits": ["prepare_dataset"],
    "encode_texts": ["prepare_dataset", "merge_implied"],
    "prepare_ratings": [],
    "build_word_vectors": ["prepare_ratings"],
}
DATA_STAGES = ["prepare_dataset", "merge_implied", "assign_splits"]


def flatten(value, path=""):
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path: value}
    children = (flatten(v, f"{path}/{k}") for k, v in value.items() if k not in IGNORED_KEYS)
    return {key: leaf for child in children for key, leaf in child.items()}


def remove_ignored_keys(value):
    if not isinstance(value, dict):
        return value
    return {k: remove_ignored_keys(v) for k, v in value.items() if k not in IGNORED_KEYS}


def check_golden(stage, values, stage_versions, is_updating=False):
    path = GOLDEN_DIRECTORY / "values" / f"{stage}.json"
    expected = json.loads(path.read_text())
    is_raised = expected.pop("stage_versions") != stage_versions
    # A new setting or dataset changes no existing output, so it needs no raised version.
    extended = remove_ignored_keys(values) | ({} if is_raised else expected)
    if "defaults" in extended:
        extended["defaults"] = values["defaults"] | extended["defaults"]
    if is_raised or extended != expected:
        assert is_updating, "Golden values are missing. Run: pytest tests/golden --update-golden"
        items = {"stage_versions": stage_versions, **extended}.items()
        lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in items)
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        expected = extended
    message = f"The output of {stage} changed. Raise its version in experiments/keys.py."
    assert flatten(values) == pytest.approx(flatten(expected), abs=TOLERANCE), message


def get_file_stage_versions(stage):
    return {name: STAGE_VERSIONS[name] for name in [*FILE_STAGES[stage], stage]}


def hash_columns(*columns):
    return hashlib.sha256(json.dumps([list(c) for c in columns]).encode()).hexdigest()[:16]


def get_first_values(matrix, column_count=None):
    return matrix[:3, :column_count].astype(float).round(6).tolist()


def collect_record_values(checkout):
    """Return each stage's results and stage versions, by the records' paths without their keys."""
    values, versions = defaultdict(dict), defaultdict(dict)
    for path in sorted(checkout.directory.glob("results/*/records/**/*.json")):
        record = read_record(path)
        _, study, _, *parts = path.with_suffix("").relative_to(checkout.directory).parts
        for file in Path(checkout.directory, "results", study, "runs", *parts).glob("*/*.parquet"):
            probabilities = pd.read_parquet(file).filter(regex="^p_")[:4].round(6).to_numpy()
            entry = file.parent.name.removeprefix("seed")
            record["results"][entry]["probabilities"] = probabilities.tolist()
        values[record["stage"]]["/".join(parts).rpartition("-")[0]] = record["results"]
        versions[record["stage"]] |= record["stage_versions"]
    return values, versions


@pytest.fixture(scope="module")
def checkout(make_checkout, tiny_encoder, tiny_peer):
    checkout = make_checkout()
    shutil.copy(GOLDEN_DIRECTORY / "params.yaml", checkout.directory)
    shutil.copy(SAMPLE_PATH, checkout.directory)
    posts = pd.read_csv(SAMPLE_PATH)
    lenient = posts.assign(label=posts.label.where(posts.index % 4 > 0, "none"))
    ratings = pd.concat({"a": posts, "b": posts, "c": lenient}, names=["annotator", "row"])
    ratings.to_csv(checkout.directory / "ratings.csv")
    shutil.copytree(tiny_encoder, checkout.directory / "encoder")
    review_directory = GOLDEN_DIRECTORY.parent / "diagnosis" / "review-format-1"
    shutil.copytree(review_directory, checkout.directory, dirs_exist_ok=True)
    shutil.copytree(tiny_peer, checkout.directory / "peer")
    for study in ["golden", "detectors", "ready"]:
        checkout.run("models", "--config", f"study={study}", **ENVIRONMENT)
    return checkout


@pytest.fixture(scope="module")
def stage_outputs(checkout):
    values, versions = collect_record_values(checkout)
    embeddings = load_file(checkout.find_path("data/embeddings/sample/*"))
    values["encode_texts"] = {"sample": {k: get_first_values(v, 6) for k, v in embeddings.items()}}
    ratings = pd.read_parquet(checkout.find_path("data/ratings/golden/ratings-*"))
    columns = (
        ratings[name].tolist() for name in ["text", "item", "annotator", "rating", "hateful"]
    )
    values["prepare_ratings"] = {"sample": hash_columns(*columns)}
    with np.load(checkout.find_path("data/ratings/golden/word_vectors-*")) as arrays:
        matrices = {name: get_first_values(arrays[name]) for name in ["matrix", "transform"]}
    values["build_word_vectors"] = {"sample": matrices}
    # Keys omit default values, so a changed default requires a raised version too.
    defaults = ModelConfig().model_dump()
    values["train_heads"]["defaults"] = defaults.pop("training")
    values["train_detector"]["defaults"] = defaults
    return values, versions | {stage: get_file_stage_versions(stage) for stage in FILE_STAGES}


@pytest.fixture(scope="module")
def data_hashes(mirror, reference, tmp_path_factory):
    directory, hashes = tmp_path_factory.mktemp("prepared"), defaultdict(dict)
    for name, dataset in DATASETS.items():
        files = [mirror / remote.file for remote in list_remote_files(name)] or [SAMPLE_PATH]
        if name == "mhs_5000":
            files = [reference / MHS_SUBSET_FILE.name]
        arguments = {"dataset": name, "files": files, "own": None}
        prepared, merged = directory / f"{name}.parquet", directory / f"{name}-merged.parquet"
        prepare_dataset(output=prepared, posts_per_class=None, **arguments)
        merge_implied(
            output=merged, posts=prepared, implied_labels=dataset.implied_labels, **arguments
        )
        posts = pd.read_parquet(merged)
        splits = assign_dataset_splits(posts, 0.1, 0.2, 1), assign_dataset_splits(posts, 0, 0.2, 4)
        hashes["prepare_dataset"][name] = hash_columns(
            posts.id, posts.text, posts.label, posts.split
        )
        hashes["merge_implied"][name] = hash_columns(posts.id, posts.implied)
        hashes["assign_splits"][name] = hash_columns(*splits)
    return hashes


@pytest.mark.parametrize("stage", DATA_STAGES)
def test_real_data_matches_golden_hashes(data_hashes, stage, pytestconfig):
    is_updating = pytestconfig.getoption("--update-golden")
    check_golden(stage, data_hashes[stage], get_file_stage_versions(stage), is_updating)


@pytest.mark.parametrize("stage", sorted(STAGE_VERSIONS.keys() - set(DATA_STAGES)))
def test_stage_matches_golden_values(stage_outputs, stage, pytestconfig):
    values, versions = stage_outputs
    check_golden(stage, values[stage], versions[stage], pytestconfig.getoption("--update-golden"))


def test_changed_loss_fails_golden_test(checkout, stage_outputs, tmp_path):
    clone = checkout.clone(tmp_path / "clone")
    clone.replace_text("src/fiadd/training/losses.py", r"- alpha\b", "- 1.1 * alpha")
    record = clone.find_path("results/golden/records/own/*/three_way/add/main-*")
    clone.run(record.relative_to(clone.directory), "--force", **ENVIRONMENT)
    values, versions = stage_outputs
    changed_values = values["train_heads"] | collect_record_values(clone)[0]["train_heads"]
    with pytest.raises(AssertionError, match="output of train_heads changed"):
        check_golden("train_heads", changed_values, versions["train_heads"])
