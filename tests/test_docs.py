"""The manual's examples run, its links resolve, and its references are complete."""

import os
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from fiadd.config import WorkflowConfig
from fiadd.validation import StrictModel

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    ("pages", "expected_texts", "expected_files"),
    [
        (
            "tutorial diagnosis",
            ["Does FiADD help on this data?", "Difference from ACE", "(240, 384)", '"p_value"'],
            ["predictions.xlsx", "audit/rows.csv", "results/mine/report.html", "ratio.pdf"],
        ),
        ("own-splits", ["Test accuracy", "seed_4"], ["model/model.json", "model2/model.json"]),
        ("ready-detector", ["today.,none", "vermin.,hate"], []),
        ("export", ["'label': 'none'"], ["exported/config.json"]),
        ("own-objective", ["Does compute_center_loss help", "Difference from FiADD"], []),
        ("soft-labels", ["Cross-entropy", "soft minus majority", "Alpha"], []),
        ("annotators", ["Krippendorff's alpha", "is_perspective"], ["agreement/kappa.png"]),
        ("evaluation", ["false-positive rate", "A minus B"], ["evaluation/calibration.png"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_examples_run(tmp_path, monkeypatch, pages, expected_texts, expected_files):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    stdout = ""
    for page in pages.split():
        text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
            command = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
            process = subprocess.run([*command, code], cwd=tmp_path, capture_output=True, text=True)
            assert process.returncode == 0, f"{code}\n{process.stderr}"
            stdout += process.stdout
    assert [text for text in expected_texts if text not in stdout] == []
    assert [name for name in expected_files if not (tmp_path / name).is_file()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def list_config_keys(model):
    for name, field in model.model_fields.items():
        yield name
        annotations = [field.annotation]
        while annotations:
            annotation = annotations.pop()
            annotations += typing.get_args(annotation)
            if isinstance(annotation, type) and issubclass(annotation, StrictModel):
                yield from list_config_keys(annotation)


def test_configuration_page_lists_every_key():
    page = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    keys = set(list_config_keys(WorkflowConfig)) - {"objective"}  # A grid sets the objective.
    assert {"gamma", "simulate_on", "only"} < keys
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_workflow_page_lists_every_rule():
    page = (ROOT / "docs/workflow.md").read_text(encoding="utf-8")
    rules = "".join(path.read_text() for path in ROOT.glob("workflow/rules/*.smk"))
    names = re.findall(r"^(?:rule|checkpoint|use rule \w+ as) (\w+)", rules, re.MULTILINE)
    assert "train_heads" in names
    assert [name for name in names if not re.search(rf"`(snakemake )?{name}\b", page)] == []
