import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fiadd.config import load_config
from fiadd.encoding.hub import compute_identity
from fiadd.errors import FiaddError
from fiadd.experiments.encoder_lock import EncoderLock
from fiadd.experiments.grid import expand_grids
from fiadd.experiments.study import Study
from fiadd.training.config import TrainingConfig

ROOT = Path(__file__).parents[1]


def load_params(**overrides):
    return load_config(ROOT / "params.yaml", overrides)


def override_grid(**changes):
    grid = {"datasets": ["irony"], "encoders": ["bert"]} | changes
    return {"studies": {"paper": {"grids": [grid]}}}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"studdy": "paper"}, "Unknown key 'studdy'. Did you mean 'study'"),
        ({"study": "papers"}, "Unknown study 'papers'"),
        ({"training": {"beta": 2}}, "training.beta.*less than or equal to 1"),
        ({"training": {"learning_rate": "nan"}}, "learning_rate"),
        ({"variants": {"k_2": {"training": {"k": 2}}}}, "variants.k_2.training.*Unknown key 'k'"),
        ({"variants": {"new": {"recipe": "tuned", "training": {"tune": 2}}}}, "mean 'tuned'"),
        ({"skip": ["hatebret"]}, "Did you mean 'hatebert'"),
        (override_grid(datasets=["gab"]), "Unknown dataset 'gab'"),
        (override_grid(objectives=["focal"]), "Unknown objective 'focal'"),
        (override_grid(tasks=["three_way"]), "irony has none of its grid's tasks"),
        (override_grid(test=False), "requires a recipe"),
        (override_grid(seeds=[1], seed_count=2), "either seeds or seed_count"),
        ({"objectives": {"ace": "a.py:f"}}, "built-in's name"),
        ({"objectives": {"mine": "losses.py"}}, "FILE.py:FUNCTION"),
        ({"studies": {"paper": {"baselines": ["supcon"]}}}, "Unknown baseline 'supcon'"),
        ({"studies": {"paper": {"agreement": {"irony": {}}}}}, "agreement requires ratings"),
        (override_grid(variants=["soft_labels"]), "datasets with votes"),
    ],
)
def test_invalid_setting_is_rejected_by_name(overrides, message):
    with pytest.raises(FiaddError, match=message):
        load_params(**overrides)


def test_max_seeds_limits_each_grid_to_its_first_seeds():
    def list_seeds(**overrides):
        config = load_params(**overrides)
        return sorted({run.seed for run in expand_grids(config, config.studies["paper"].grids[:1])})

    assert (len(list_seeds()), list_seeds(max_seeds=3)) == (30, [1, 4, 7])


def test_number_given_as_string_is_parsed():
    from_string = load_params(training={"learning_rate": "1e-5"})
    assert from_string == load_params(training={"learning_rate": 1e-5})


def test_params_yaml_has_the_default_training_config():
    assert load_params().training.model_dump() == TrainingConfig().model_dump()


@pytest.mark.skipif(sys.version_info < (3, 15), reason="requires lazy imports")
def test_snakefile_imports_are_light_and_library_imports_no_workflow_tool():
    code = """import sys, fiadd.cli, fiadd.experiments.messages, fiadd.reporting.catalog
print([name for name in ("torch", "pandas", "numpy") if name in sys.modules])
from fiadd import Encoder, FiADDClassifier
print([name for name in ("snakemake", "dvc") if name in sys.modules])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["[]", "[]"]


def load_text(tmp_path, text, **overrides):
    (tmp_path / "params.yaml").write_text(text)
    return load_config(tmp_path / "params.yaml", overrides)


@pytest.mark.parametrize("labels", [["no", "yes"], ["off", "007", "1.50", "2020-01-01", "true"]])
def test_labels_keep_their_spelling(tmp_path, labels):
    own = f"{{path: a.csv, text: t, label: l, labels: [{', '.join(labels)}]}}"
    text = f"data: {{own: {{a: {own}}}}}\ntraining: {{one_cycle: yes}}\nstudies: {{paper: {{}}}}"
    config = load_text(tmp_path, text)
    assert (config.data.own["a"].labels, config.training.one_cycle) == (labels, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training: {}\nstudies: {paper: {}}\ntraining: {}", "Line 3 repeats the key 'training'"),
        ("training:\n  gamma: 1\n  gamma: 3", "Line 3 repeats the key 'gamma' of line 2"),
        ("a: &a [*a]", "nested levels"),
        ("- study", "mapping"),
    ],
)
def test_ambiguous_yaml_is_rejected(tmp_path, text, message):
    with pytest.raises(FiaddError, match=message):
        load_text(tmp_path, text)


def get_detector_config(config, objective):
    return config.get_model_config(config.studies["best"], "main", "roberta", objective)


def test_edited_value_applies_to_the_recipes_that_read_it(tmp_path):
    text = (ROOT / "params.yaml").read_text().replace("gamma: 2.0", "gamma: 3")
    config = load_text(tmp_path, text.replace("max_length: 90", "max_length: 64"))
    fiadd = get_detector_config(config, "fiadd")
    assert (fiadd.training.gamma, fiadd.max_length) == (3, 64)
    assert (fiadd.training.epochs, fiadd.pooling) == (2, None)  # Both remain the recipe's.
    assert get_detector_config(config, "ace").training.gamma == 2


def test_command_line_override_applies_even_if_it_equals_the_default():
    config = load_params(training={"epochs": "30"})
    assert get_detector_config(config, "ace").training.epochs == 30
    assert config.get_training_config(config.studies["sample"], "main", "ace").epochs == 30


@pytest.mark.parametrize("control", ["shuffled", "random"])
def test_implied_control_applies_to_every_objective_that_reads_implied_texts(control):
    expected = {"fiadd": control, "impcon": control, "supcon": "own"}
    variant = f"{control}_implied"
    grid = override_grid(datasets=["impgab"], objectives=list(expected), variants=[variant])
    study = Study(load_params(**grid), "paper", EncoderLock(ROOT / "encoders.lock.json"))
    controls = {c.objective: study.get_head_settings(c)["control"] for c in study.head_conditions}
    assert controls == expected


@pytest.mark.parametrize("name", ["minilm@v1", "owner/model"])
def test_lock_stores_the_revision_beside_the_hash(name, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_params(**override_grid(encoders=[name]))
    snapshot = shutil.copytree(tiny_encoder, tmp_path / ("a" * 40))
    EncoderLock(ROOT / "encoders.lock.json").add_encoder(name, snapshot)
    lock = EncoderLock(tmp_path / "unused.json")
    assert lock.get_identity(name) == compute_identity(tiny_encoder)
    assert lock.pin_revision(name) == f"{name.partition('@')[0]}@{'a' * 40}"
    assert lock.pin_revision("minilm") == "minilm"
