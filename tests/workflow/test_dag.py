"""What is rerun, and what is kept, after each kind of change."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml
from filelock import FileLock

from fiadd import FiADDClassifier
from fiadd.experiments.stages.embeddings import Embeddings

SCORES, TABLE = "results/small/scores.csv", "results/small/tables/three_way.md"
FIRST_TRAINING = ["train_heads first ace", "train_heads first fiadd"]
TRAINING = [*FIRST_TRAINING, "train_heads second ace"]
ENCODING = ["encode_texts first", "encode_texts second", *TRAINING]


def read_scores(checkout):
    return pd.read_csv(io.StringIO(checkout.read_text(SCORES)))


def raise_stage_version(checkout, stage):
    checkout.replace_text("src/fiadd/experiments/keys.py", rf'"{stage}": \d+', f'"{stage}": 99')


def test_own_data_gives_tables_and_models(finished_checkout):
    checkout = finished_checkout
    assert len(read_scores(checkout)) == 5
    assert "FiADD" in checkout.read_text(TABLE)
    assert r"\toprule" in checkout.read_text("results/small/tables/three_way.tex")
    assert "outperforms ACE" in checkout.read_text("results/small/claims.md")
    run = checkout.find_path("results/small/runs/first/*/three_way/fiadd/main-*/seed4")
    expected = pd.read_parquet(run / "predictions.parquet")
    posts = pd.read_parquet(checkout.find_path("data/prepared/first/with_implied-*"))
    actual = FiADDClassifier.load(run).predict_proba(posts.set_index("id").text[expected.id])
    assert actual == pytest.approx(expected.filter(like="p_").to_numpy(), abs=0.05)


def test_file_times_rerun_no_training(checkout):
    os.utime(checkout.find_path("data/prepared/first/posts-*"), (2e9, 2e9))
    assert checkout.list_pending_jobs() == []


def test_second_run_has_nothing_to_do(finished_checkout):
    assert "Nothing to be done" in finished_checkout.run()


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda p: p["training"].update(learning_rate="1e-3", temperature=2), []),
        (lambda p: p["training"].update(gamma=3), ["train_heads first fiadd"]),
        (lambda p: p["encoding"].update(pooling="mean"), ENCODING),
        (lambda p: p["studies"]["small"]["grids"][0]["seeds"].append(7), FIRST_TRAINING),
    ],
    ids=["unused", "gamma", "pooling", "seed"],
)
def test_changed_setting_reruns_only_its_readers(checkout, edit, expected):
    checkout.edit_params(edit)
    assert checkout.list_pending_jobs() == expected


def test_own_objective_costs_only_its_own_runs(checkout):
    def add_objective(params):
        params["objectives"] = {"mine": {"function": "loss.py:compute", "settings": {"scale": 0}}}
        params["studies"]["small"]["grids"][0]["objectives"].append("mine")
        params["studies"]["small"]["baselines"] = ["ace", "fiadd"]

    source = "def compute(logits, scale=1):\n    return (scale + 0.01) * logits.square().mean()\n"
    (checkout.directory / "loss.py").write_text(source)
    checkout.edit_params(add_objective)
    assert checkout.list_pending_jobs() == ["train_heads first mine"]
    checkout.run("results/small/claims.md")
    assert "mine outperforms FiADD" in checkout.read_text("results/small/claims.md")
    metadata = checkout.find_path("results/small/runs/**/mine/*/seed1/model.json").read_text()
    assert json.loads(metadata)["recipe"]["objective_settings"] == {"scale": 0}
    checkout.replace_text("loss.py", "0.01", "0.02")
    assert checkout.list_pending_jobs() == ["train_heads first mine"]


def test_changed_message_reruns_nothing(checkout):
    checkout.replace_text("src/fiadd/training/loop.py", "diverged", "did not converge")
    assert checkout.list_pending_jobs() == []


def test_changed_encoder_reruns_encoding(checkout):
    checkout.replace_text("xlmr_like/config.json", r"\Z", " ")
    assert checkout.list_pending_jobs() == ENCODING


def test_changed_data_file_reruns_its_dataset(checkout):
    checkout.replace_text("first.csv", r"\Z", "240;241;One more post.;none;\n")
    rules = ["describe_dataset", "encode_texts", "merge_implied", "prepare_dataset"]
    assert checkout.list_pending_jobs() == [*(f"{rule} first" for rule in rules), *FIRST_TRAINING]


@pytest.mark.parametrize(
    ("stage", "expected"), [("train_heads", TRAINING), ("encode_texts", ENCODING)]
)
def test_raised_stage_version_reruns_that_stage(checkout, stage, expected):
    raise_stage_version(checkout, stage)
    assert checkout.list_pending_jobs() == expected


@pytest.mark.parametrize(
    ("rules", "expected"),
    [(["train_heads"], TRAINING), (["encode_texts", "train_heads"], ENCODING)],
)
def test_forced_rules_rerun(checkout, rules, expected):
    os.utime(checkout.find_path("data/prepared/first/posts-*"), (2e9, 2e9))
    assert checkout.list_pending_jobs("-R", *rules) == expected


def test_recreated_posts_rerun_no_finished_job(checkout):
    shutil.rmtree(checkout.directory / "data/prepared")
    checkout.edit_params(lambda p: p["training"].update(gamma=3))
    expected = ["merge_implied first", "prepare_dataset first", "train_heads first fiadd"]
    assert checkout.list_pending_jobs() == expected


def test_forceall_retrains_and_changes_no_tracked_file(checkout):
    def read_tracked_files():
        paths = (checkout.directory / "results/small").rglob("[!.]*.*")
        return {path: path.read_bytes() for path in paths if "runs" not in path.parts}

    weights = checkout.find_path("results/small/runs/second/**/head.safetensors")
    expected_weights, expected_files = weights.read_bytes(), read_tracked_files()
    weights.write_bytes(b"")
    checkout.run("--forceall")
    assert weights.read_bytes() == expected_weights
    assert read_tracked_files() == expected_files


def test_edit_reversal_and_prune(checkout):
    names = ["data/embeddings/my_glove.txt", "results/small/figures/mine.png"]
    own_files = [checkout.directory / name for name in [*names, "results/small/runs/notes.json"]]
    for path in own_files:
        path.write_text("mine")
    original_scores = checkout.read_text(SCORES)
    checkout.edit_params(lambda p: p["training"].update(beta=0.01))
    assert "were left unchanged" in checkout.run("tables", status=1).splitlines()[-1]
    assert checkout.read_text(SCORES) == original_scores

    checkout.run()
    assert checkout.read_text(SCORES) != original_scores
    checkout.edit_params(lambda p: p["training"].update(beta=0.5))
    assert "train_heads" not in checkout.run(SCORES)
    assert checkout.read_text(SCORES) == original_scores

    assert len(re.findall(r"Deleted results/small/.*/fiadd/", checkout.run("prune"))) == 2
    assert all(path.exists() for path in own_files)
    assert checkout.list_pending_jobs() == []
    checkout.edit_params(lambda p: p["training"].update(beta=0.02))
    assert "records/" not in checkout.run("prune")  # Their replacements do not exist yet.


def test_records_rebuild_tables_but_count_as_no_model(checkout):
    expected = checkout.read_text(TABLE)
    for name in ["results/small/runs", "data"]:
        shutil.rmtree(checkout.directory / name)
    checkout.find_path("results/small/.manifest-*").unlink()
    assert set(TRAINING) < set(checkout.list_pending_jobs())
    raise_stage_version(checkout, "train_heads")
    (checkout.directory / TABLE).write_text("outdated")
    assert "earlier versions of: train_heads" in checkout.run(TABLE)
    assert checkout.read_text(TABLE) == expected
    forced_rules = set(re.findall(r"rule (\w+):", checkout.run("tables", "--forceall", "-n")))
    assert "build_table" in forced_rules
    assert "train_heads" not in forced_rules
    assert not (checkout.directory / "data").exists()


def test_overrides_write_to_scratch(checkout):
    original_scores = checkout.read_text(SCORES)
    checkout.run("--config", "training={beta: 1e-2}")
    assert checkout.read_text(SCORES) == original_scores
    assert checkout.find_path("scratch/*/scores.csv").read_text() != original_scores
    assert checkout.find_path("scratch/*/runs/*/*/*/*").name == "fiadd"


def test_run_after_kills_gives_the_same_scores(checkout, tmp_path):
    expected, cache = checkout.read_text(SCORES), str(tmp_path / "cache")
    for name in ["data", "results"]:
        shutil.rmtree(checkout.directory / name)
    for pattern in ["data/prepared/*/*.parquet", "results/small/records/*/*/*/*/*.json"]:
        with checkout.start(FIADD_CACHE=cache) as process:
            while not list(checkout.directory.glob(pattern)):
                assert process.poll() is None, process.stdout.read()
                time.sleep(0.01)
            os.killpg(process.pid, signal.SIGKILL)
    assert not (checkout.directory / SCORES).exists()
    checkout.run(SCORES, FIADD_CACHE=cache)
    assert checkout.read_text(SCORES) == expected


def test_truncated_files_are_recomputed(checkout):
    patterns = ["data/prepared/second/with*", "data/embeddings/second/*"]
    paths = [checkout.find_path(p) for p in [*patterns, "results/small/records/second/*/*/*/*"]]
    expected = [path.read_bytes() for path in paths]
    expected_embeddings = Embeddings.load(paths[1]).posts
    for path, content in zip(paths, expected, strict=True):
        path.write_bytes(content[: len(content) // 2])
    (own_file := paths[2].with_name("notes-0123456789ab.json")).write_text("{}")
    checkout.run("models")
    assert own_file.exists()
    assert paths[0].read_bytes() == expected[0]
    np.testing.assert_allclose(Embeddings.load(paths[1]).posts, expected_embeddings, atol=0.02)
    assert json.loads(paths[2].read_text())["key"] == json.loads(expected[2])["key"]


def test_sigterm_to_fiadd_run_stops_its_jobs(checkout):
    checkout.edit_params(lambda p: p["training"].update(epochs=10**6, patience=None))
    command = [sys.executable, "-m", "fiadd.cli", "run"]
    with subprocess.Popen(command, cwd=checkout.directory, stderr=subprocess.DEVNULL) as process:
        while not list(checkout.directory.glob("logs/train_heads/**/*.log")):
            assert process.poll() is None
            time.sleep(0.05)
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        _, survivors = psutil.wait_procs(descendants, timeout=30)
        survivors = [each for each in survivors if each.status() != psutil.STATUS_ZOMBIE]
        for survivor in survivors:
            survivor.kill()
    assert (len(descendants) > 1, survivors) == (True, [])
    assert process.returncode != 0


def test_second_concurrent_run_says_why_it_stops(checkout):
    with FileLock(checkout.directory / ".snakemake/fiadd/run.lock"):
        output = checkout.run("--forceall", status=1)
    assert "Another workflow run is using" in output.splitlines()[-1]


def test_unavailable_encoder_reads_not_run_and_is_retried(checkout, tmp_path):
    encoders = ["./xlmr_like", "hatebert"]
    checkout.edit_params(lambda p: p["studies"]["small"]["grids"][1].update(encoders=encoders))
    hub = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    last_line = checkout.run("models", TABLE, **hub).splitlines()[-1]
    assert 'hatebert read "not run"' in last_line
    assert "could not be downloaded" in last_line
    assert "not run" in checkout.read_text(TABLE)

    repository = tmp_path / "hub/models--GroNLP--hateBERT"
    shutil.copytree(checkout.directory / "xlmr_like", repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("0" * 40)
    assert "Nothing to be done" in checkout.run("models", "--config", "skip=[hatebert]", **hub)
    assert "6 of 6 runs" in checkout.run("models", TABLE, **hub)
    assert "not run" not in checkout.read_text(TABLE)
    entry = json.loads(checkout.read_text("encoders.lock.json"))["GroNLP/hateBERT"]
    assert (len(entry["identity"]), entry["revision"]) == (64, "0" * 40)


def test_exported_splits_are_those_of_the_runs(checkout):
    checkout.run("splits")
    splits = pd.read_csv(checkout.find_path("data/splits/small/first-*"), dtype=str)
    predictions = checkout.find_path("results/small/runs/first/*/*/ace/*/seed4/*.parquet")
    assert splits.id[splits.seed_4 == "test"].tolist() == pd.read_parquet(predictions).id.tolist()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda p: p["training"].update(gama=1), "Did you mean 'gamma'?"),
        (lambda p: p["data"]["own"]["first"].update(path="gone.csv"), "there is no such file"),
        (lambda p: p["data"]["own"]["first"].update(text="body"), "'body'"),
    ],
)
def test_invalid_input_ends_with_one_message(checkout, edit, message):
    checkout.edit_params(edit)
    output = checkout.run(status=1)
    assert message in output.splitlines()[-1]
    assert "Traceback" not in output


def test_shards_are_separate_jobs_that_give_the_same_embeddings(checkout, tmp_path):
    expected = Embeddings.load(checkout.find_path("data/embeddings/second/*"))
    shutil.rmtree(checkout.directory / "data/embeddings")
    checkout.edit_params(lambda p: p["encoding"].update(shards=2))
    checkout.edit_params(lambda p: p["studies"]["small"]["grids"].pop(0))
    output = checkout.run("vectors", FIADD_CACHE=str(tmp_path / "cache"))
    assert output.count("rule encode_shard:") == 2
    merged = Embeddings.load(checkout.find_path("data/embeddings/second/*"))
    assert checkout.list_pending_jobs() == ["train_heads second ace"]
    np.testing.assert_allclose(merged.posts, expected.posts, atol=0.02)
    np.testing.assert_allclose(merged.implied, expected.implied, atol=0.02)
    assert merged.encoder == expected.encoder


def test_large_file_is_sharded_by_default(checkout):
    posts = pd.DataFrame({"text": ["word " * 200] * 25_000, "label": "none", "implied": ""})
    posts.to_csv(checkout.directory / "first.csv")
    assert checkout.list_pending_jobs().count("encode_shard first") == 3


def test_snakemake_report_lists_tables_and_figures(checkout):
    checkout.run("--report", "workflow.html")
    page = checkout.read_text("workflow.html")
    assert "three_way.md" in page
    assert "gains.png" in page


def test_dvc_is_clean_after_repro_and_pulls_in_a_clone(checkout, tmp_path, pytestconfig):
    def run_command(command, directory=checkout.directory):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        options = {"cwd": directory, "env": os.environ | {"PATH": path}, "text": True}
        process = subprocess.run(["sh", "-ec", command], capture_output=True, **options)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    root = pytestconfig.rootpath
    stages = yaml.safe_load((root / "dvc.yaml").read_text().replace("paper", "small"))["stages"]
    del stages["sample"]
    (checkout.directory / "dvc.yaml").write_text(yaml.safe_dump({"stages": stages}))
    (checkout.directory / "data/raw").mkdir()
    for name in [".gitignore", ".dvcignore"]:
        shutil.copy(root / name, checkout.directory)
    shutil.copytree(root / "studies", checkout.directory / "studies")  # These never run.
    run_command(
        "git init -q; dvc init -q; dvc config core.analytics false; "
        f"dvc remote add -d local {tmp_path / 'remote'}; dvc repro; dvc push; git add .; "
        "git -c user.name=test -c user.email=test@example.org commit -qm test"
    )
    assert "up to date" in run_command("dvc status dvc.yaml")
    assert run_command("dvc params diff; git status --porcelain") == ""
    run_command(f"git clone -q . {tmp_path / 'pulled'}")
    run_command("dvc pull", tmp_path / "pulled")
    assert len(list((tmp_path / "pulled").glob("results/small/runs/**/head.safetensors"))) == 5
