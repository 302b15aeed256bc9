"""The shipped studies: from raw files to tables, and from the published records to tables."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
OFFLINE = {"HF_HUB_OFFLINE": "1", "FIADD_MIRROR": ""}


def test_subset_study(empty_checkout, request):
    downloads = os.environ.get("FIADD_TEST_DOWNLOADS")
    source = {} if downloads else {"FIADD_MIRROR": str(request.getfixturevalue("mirror"))}
    empty_checkout.run("--config", "study=subset", "--resources", "gpu=2", **source)
    results = empty_checkout.directory / "results/subset"
    scores = pd.read_csv(results / "scores.csv")
    assert scores.groupby("objective").size().to_dict() == dict.fromkeys(
        ["ace", "add", "add_foc", "fiadd"], 9
    )
    assert scores[scores.task == "three_way"].macro_f1.mean() > 0.36  # Chance is one third.
    for name in ["two_way", "three_way", "semeval"]:
        for suffix in ["md", "tex"]:
            table = (results / f"tables/{name}.{suffix}").read_text()
            assert table.count("ADD-foc") >= 3
            assert "not run" not in table
    # Without implied texts FiADD equals ADD-foc, and the two share one job.
    objectives = {path.name for path in results.glob("runs/irony/bert/two_way/*")}
    assert objectives == {"ace", "add", "add_foc"}


def test_changed_download_is_rejected(empty_checkout, mirror, tmp_path):
    copy = shutil.copytree(
        mirror / "irony", tmp_path / "mirror/irony", copy_function=shutil.copyfile
    )
    next(copy.glob("*train*")).write_text("changed")
    grids = [{"datasets": ["irony"], "encoders": ["lstm"]}]
    empty_checkout.edit_params(lambda params: params["studies"].update(paper={"grids": grids}))
    output = empty_checkout.run(status=1, FIADD_MIRROR=str(copy.parent))
    assert "SHA-256" in output.splitlines()[-1]
    assert "Traceback" not in output
    assert not list(empty_checkout.directory.glob("data/raw/irony/*train*"))


def test_detectors_are_selected_without_the_test_split_and_tested_out_of_domain(
    empty_checkout, mirror, tiny_encoder
):
    grid = {"encoders": [str(tiny_encoder)], "objectives": ["ace"], "seeds": [1]}
    study = {"recipe": "tuned", "posts_per_class": 40, "transfer_seeds": [1]}
    study["typography"] = ["abuseval"]
    study["grids"] = [
        grid | {"datasets": ["abuseval"]},
        grid | {"datasets": ["impgab"], "test": False},
    ]
    empty_checkout.edit_params(lambda params: params["studies"].update(best=study))
    empty_checkout.run("--config", "study=best", FIADD_MIRROR=str(mirror))
    results = empty_checkout.directory / "results/best"
    assert pd.read_csv(results / "scores.csv").dataset.tolist() == ["abuseval"] * 2
    assert not list(results.glob("runs/impgab/**/predictions.parquet"))
    for name, text in [
        ("steps", "ImpGab"),
        ("hatecheck", "2,563"),
        ("hatecheck_groups", "women"),
        ("transfer", "ImpGab"),
        ("typography", "AbuseEval"),
    ]:
        table = (results / f"tables/{name}.md").read_text()
        assert text in table
        assert "not run" not in table
    card = next(results.glob("runs/abuseval/*/test/*/*/three_way/README.md")).read_text()
    assert all(f"{key}:" in card for key in ["transfer", "hatecheck", "calibration"])
    assert "commas" in card


@pytest.mark.parametrize(
    "study", ["paper", "replica", "best", "detector", "diagnosis", "annotators", "sample"]
)
def test_published_records_give_the_published_claims_offline(empty_checkout, study):
    records = f"results/{study}/records"
    shutil.copytree(ROOT / records, empty_checkout.directory / records)
    target = f"results/{study}/claims.md"
    arguments = "tables", "--until", "build_claims", "--config", f"study={study}"
    empty_checkout.run(*arguments, **OFFLINE)
    assert empty_checkout.read_text(target) == (ROOT / target).read_text()
    assert not (empty_checkout.directory / "data").exists()


def test_tables_from_other_settings_are_left_unchanged(empty_checkout):
    shutil.copytree(ROOT / "results/replica", empty_checkout.directory / "results/replica")
    empty_checkout.edit_params(lambda p: p["studies"]["replica"]["training"].update(epochs=10))
    output = empty_checkout.run("tables", "--config", "study=replica", status=1, **OFFLINE)
    assert "no current record" in output
    target = "results/replica/claims.md"
    assert empty_checkout.read_text(target) == (ROOT / target).read_text()


@pytest.mark.parametrize("study", ["paper", "best", "diagnosis"])
def test_dry_run_of_a_shipped_study_writes_nothing(empty_checkout, study):
    before = set(empty_checkout.directory.iterdir())
    assert "This was a dry-run" in empty_checkout.run("-n", "--config", f"study={study}", **OFFLINE)
    assert {path.name for path in set(empty_checkout.directory.iterdir()) - before} <= {
        ".snakemake"
    }
