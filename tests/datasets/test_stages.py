import shutil
import subprocess
import sys
from dataclasses import asdict

import pandas as pd
import pytest

from fiadd.config.sections import OwnData
from fiadd.datasets.download import list_remote_files
from fiadd.datasets.splits import assign_dataset_splits
from fiadd.errors import FiaddError
from fiadd.experiments.stages import data
from fiadd.io import read_table


def describe_own_file(path, **options):
    return OwnData(path=path, **options).model_dump(mode="json")


def prepare_own_file(directory, content, **options):
    source, prepared, merged = (directory / name for name in ["a.csv", "b.parquet", "c.parquet"])
    source.write_text(content)
    own = describe_own_file(source, text="text", label="label", labels=["ok", "rude"], **options)
    arguments = {"dataset": "toy", "files": [source], "own": own}
    data.prepare_dataset(output=prepared, posts_per_class=None, **arguments)
    data.merge_implied(output=merged, posts=prepared, implied_labels=[], **arguments)
    return pd.read_parquet(merged)


def test_own_splits_and_ids_are_kept_for_every_seed(tmp_path):
    rows = ["007,one,ok,Train", "b,two,rude,TRAIN", "c,three,ok,dev", "d,four,rude,Test"]
    content = "\n".join(["key,text,label,part", *rows, "e,Four!,rude,train"])
    posts = prepare_own_file(tmp_path, content, split="part", id="key")
    assert posts.id.tolist() == ["007", "b", "c", "d"]
    assert posts.attrs["dropped"]["copy of a text in a later official part"] == 1
    for seed in [1, 4]:
        splits = assign_dataset_splits(posts, 0.1, 0.2, seed)
        assert splits.tolist() == ["train", "train", "validation", "test"]


def test_ratings_become_votes_and_a_tie_goes_to_the_first_label(tmp_path):
    rows = ["a,one,rude", "b,two,rude", "a,one,ok", "b,two,ok", "b,two,rude", "c,,ok"]
    posts = prepare_own_file(tmp_path, "\n".join(["key,text,label", *rows]), item="key")
    columns = ["id", "label", "votes_ok", "votes_rude"]
    assert posts[columns].to_numpy().tolist() == [["a", "ok", 1, 1], ["b", "rude", 1, 2]]
    with pytest.raises(FiaddError, match=r"Rows 2 and 3 .* differ in their text"):
        prepare_own_file(tmp_path, "key,text,label\na,one,ok\na,two,rude", item="key")


def test_own_file_is_prepared_merged_described_and_exported(tmp_path):
    source, prepared, merged = (tmp_path / name for name in ["a.csv", "b.parquet", "c.parquet"])
    source.write_text("post,label,meaning\none,OK,ignored\n,unknown,\ntwo,rude,insult\nsix,rude,\n")
    own = {"text": "post", "label": "label", "implied": "meaning", "labels": ["ok", "Rude"]}
    arguments = {"dataset": "toy", "files": [source], "own": describe_own_file(source, **own)}

    data.prepare_dataset(output=prepared, posts_per_class=None, **arguments)
    assert list(pd.read_parquet(prepared)) == ["id", "text", "label", "split"]
    data.merge_implied(output=merged, posts=prepared, implied_labels=["Rude"], **arguments)
    assert pd.read_parquet(merged).to_numpy().tolist() == [
        ["2", "one", "ok", "", ""],
        ["4", "two", "Rude", "insult", ""],
        ["5", "six", "Rude", "", ""],
    ]
    counts = data.describe_dataset(posts=merged)
    assert (counts["read"], counts["dropped"]["empty text"]) == (4, 1)
    assert counts["with_implied"] == counts["without_implied"] == counts["implied_discarded"] == 1

    ratios = {"validation": 0, "test": 0.5}
    data.export_splits(output=tmp_path / "d.csv", posts=merged, split_ratios=ratios, seeds=[1, 4])
    exported = read_table(tmp_path / "d.csv", columns=["id"])
    assert list(exported) == ["id", "text", "label", "implied", "seed_1", "seed_4"]
    assert sorted(exported.seed_1) == ["test", "train", "train"]


def test_raw_file_modified_after_download_is_rejected(tmp_path, mirror, monkeypatch):
    monkeypatch.setenv("FIADD_MIRROR", str(mirror))
    remote_files = list_remote_files("stance")
    files = [tmp_path / "raw" / remote_file.file for remote_file in remote_files]
    for file, remote_file in zip(files, remote_files, strict=True):
        data.download_file(output=file, remote_file=asdict(remote_file))
    shutil.copyfile(files[0], files[-1])
    with pytest.raises(FiaddError, match=f"{files[-1].name} has changed"):
        data.prepare_dataset(
            output=tmp_path / "a.parquet",
            dataset="stance",
            files=files,
            own=None,
            posts_per_class=1,
        )


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports need Python 3.15")
def test_download_stage_and_registry_import_no_heavy_library():
    code = (
        "import sys, fiadd.experiments.stages.data, fiadd.datasets.registry, fiadd.io.atomic; "
        "print(sorted({'numpy', 'pandas', 'pooch', 'pyarrow'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
