import csv
import html
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fiadd.config import WorkflowConfig, load_config
from fiadd.errors import FiaddError
from fiadd.evaluation.scores import compute_f1_scores
from fiadd.experiments.grid import expand_grids
from fiadd.reporting import stages
from fiadd.reporting.catalog import list_figures, list_tables
from fiadd.reporting.fiadd_study.results import StudyResults

PARAMS = Path(__file__).parents[2] / "params.yaml"
SPECIAL_TEXT = r"\input{x} 5% & $1_#^~ [a](b) <script>alert(1)</script> | *-3 ± 2*"
HEAVY_MODULES = {"numpy", "scipy", "pandas", "matplotlib", "jinja2", "tabulate", "torch"}


def write_manifest(directory, config, study, kind="fiadd", results=None):
    values = {
        "kind": kind,
        "study": study,
        "config": config.model_dump(mode="json", exclude_unset=True),
    }
    values |= {"ratings": "sample" if kind == "diagnosis" else None, "results": results or {}}
    path = directory / "manifest.json"
    path.write_text(json.dumps(values))
    return path


def build_markdown(manifest, name):
    markdown, latex = manifest.with_name(f"{name}.md"), manifest.with_name(f"{name}.tex")
    stages.build_table(manifest=manifest, name=name, markdown=markdown, latex=latex)
    return markdown.read_text(encoding="utf-8")


def plot_png(manifest, name):
    png = manifest.with_name(f"{name}.png")
    stages.plot_figure(manifest=manifest, name=name, png=png, pdf=png.with_suffix(".pdf"))
    return png


def list_imported_modules(code):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


@pytest.fixture
def manifest(tmp_path):
    """ACE has F1 0.75 and FiADD has F1 1 in every class. The last run of FiADD is missing."""
    grid = {"datasets": ["sample"], "encoders": ["bert"], "tasks": ["three_way"]}
    study = {"title": SPECIAL_TEXT, "grids": [grid | {"objectives": ["ace", "fiadd"]}]}
    config = WorkflowConfig.validate_config({"study": "tiny", "studies": {"tiny": study}})
    texts, y_true = [f"post {index}" for index in range(60)], np.arange(60) % 3
    y_preds = {"ace": (y_true + (np.arange(60) < 15)) % 3, "fiadd": y_true}
    classes = list(config.datasets["sample"].labels)
    metadata = {"choices": {"best": 0.5}, "chosen_on": "validation", "epoch": 1, "encoder": None}
    metadata |= {"curve": [[1, 0.9, 0.5]], "versions": {}, "commit": "abc1234"}
    metadata |= {"precision": "float32", "device": SPECIAL_TEXT}
    results = {
        spec.name: compute_f1_scores(texts, y_true, y_preds[spec.objective], classes)
        | metadata
        | {"trained_as": spec.objective}
        for spec in expand_grids(config, config.studies["tiny"].grids)[:-1]
    }
    return write_manifest(tmp_path, config, "tiny", results=results)


def test_main_table_has_means_paired_differences_and_seed_counts(manifest):
    ace, fiadd = (
        line for line in build_markdown(manifest, "three_way").split("\n") if "BERT" in line
    )
    assert "75.0 ±" in ace
    assert all(text in fiadd for text in ["2 of 3", "100.0 ± 0.0", "+25.0 ±", "+33.3%"])
    assert build_markdown(manifest, "seeds").count("not run") == 1
    assert "supported |" in " ".join(build_markdown(manifest, "claims").split())
    assert "abc1234" in build_markdown(manifest, "provenance")


def write_study(directory, grids, error_counts, **settings):
    """Write a manifest in which `error_counts` gives each objective's errors on 600 posts.

    The encoder hatebert has no results.
    """
    defaults = {"datasets": ["impgab", "abuseval"], "encoders": ["bert"], "tasks": ["three_way"]}
    defaults["objectives"] = list(error_counts)
    study = {"title": "T", "grids": [defaults | grid for grid in grids], **settings}
    config = WorkflowConfig.validate_config({"study": "tiny", "studies": {"tiny": study}})
    texts = [f"post {index}" for index in range(600)]
    metadata = {"encoder": None, "versions": {}, "precision": "float32", "device": "cpu"}

    def compute_record(spec):
        classes = list(dict.fromkeys(config.datasets[spec.dataset].tasks[spec.task].values()))
        y_true = np.arange(600) % len(classes)
        y_pred = (y_true + (np.arange(600) < error_counts[spec.objective])) % len(classes)
        return compute_f1_scores(texts, y_true, y_pred, classes) | metadata

    specs = expand_grids(config, config.studies["tiny"].grids)
    results = {spec.name: compute_record(spec) for spec in specs if spec.encoder != "hatebert"}
    return write_manifest(directory, config, "tiny", results=results)


def read_claims(manifest):
    paths = {key: manifest.with_name(key) for key in ["markdown", "latex", "csv_file"]}
    stages.build_table(manifest=manifest, name="claims", **paths)
    return list(csv.DictReader(paths["csv_file"].read_text(encoding="utf-8").splitlines()))


def render_page(manifest):
    path, figures = manifest.with_name("report.html"), [plot_png(manifest, "gains")]
    stages.render_report(manifest=manifest, figures=figures, html=path, latex=path.with_name("t"))
    return html.unescape(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("error_count", "difference", "verdict"),
    [(90, "+10.00", "supported"), (150, "+0.00", "negligible"), (210, "-10.00", "contradicted")],
)
def test_conclusion_follows_the_results(tmp_path, error_count, difference, verdict):
    page = render_page(write_study(tmp_path, [{}], {"ace": 150, "fiadd": error_count}))
    headline, pooled = page.split("<li>")[1:3]
    assert f"ImpGab {difference} [" in headline
    assert f"F1 of implicit {difference} [" in pooled
    assert (headline.count(verdict), pooled.count(verdict)) == (2, 3)
    names = ["three_way", "gains", "terms", "claims"]
    assert sorted(names, key=lambda name: page.index(f'id="{name}"')) == names


@pytest.mark.parametrize("grids", [[{"seed_count": 30}], [{}, {"seeds": [*range(10, 37)]}]])
def test_headline_uses_all_seeds_and_is_stated_once(tmp_path, grids):
    manifest = write_study(tmp_path, grids, {"ace": 150, "fiadd": 90}, compare_with_paper=True)
    assert "(three-way, BERT, 30 seeds)" in render_page(manifest)
    claims = read_claims(manifest)
    assert len({row["claim"] for row in claims}) == len(claims)
    sources = {row["group"]: row["source"] for row in claims}
    assert sources == dict.fromkeys(["Headline", "Class F1", "Agreement"], "paper") | {
        "Pooled": "ours"
    }


def test_report_opens_with_the_finest_task_of_the_hate_datasets(tmp_path):
    grids = [{"tasks": ["two_way", "three_way"]}, {"datasets": ["sarcasm"], "tasks": ["two_way"]}]
    page = render_page(write_study(tmp_path, grids, {"ace": 150, "fiadd": 90}))
    headline, pooled = page.split("<li>")[1:3]
    assert "(three-way, BERT, 3 seeds)" in headline
    assert "these 2 datasets" in pooled
    assert page.split("<section ")[1].startswith('id="three_way"')


def test_claims_csv_has_the_adjusted_interval(tmp_path):
    row = read_claims(write_study(tmp_path, [{}], {"ace": 150, "fiadd": 90}))[0]
    assert list(row)[:6] == ["group", "claim", "estimate", "lower", "upper", "verdict"]
    half_width = 2.2414 * float(row["std_error"])  # The normal quantile for two tests.
    actual = [float(row[key]) for key in ["lower", "estimate", "upper", "level"]]
    assert actual == pytest.approx([10 - half_width, 10, 10 + half_width, 0.975], abs=1e-3)


def test_diagnosis_report_has_claims_csv(tmp_path):
    rows = read_claims(write_manifest(tmp_path, load_config(PARAMS, {}), "diagnosis", "diagnosis"))
    assert {(row["estimate"], row["lower"], row["verdict"]) for row in rows} == {
        ("", "", "not run")
    }


def test_claims_csv_escapes_formulas_but_not_negative_numbers(tmp_path):
    grid = {"datasets": ["impgab"]}
    manifest = write_study(tmp_path, [grid], {"ace": 90, "fiadd": 150})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(StudyResults, "format_setup", lambda *_: "=1+1")
        row = read_claims(manifest)[0]
    assert row["claim"].startswith("'=1+1")
    assert float(row["estimate"]) == pytest.approx(-10)


def test_missing_encoder_is_mentioned_once(tmp_path):
    manifest = write_study(tmp_path, [{"encoders": ["hatebert", "bert"]}], {"ace": 9, "fiadd": 6})
    assert render_page(manifest).count("HateBERT") == 1
    for name in ["claims", "three_way", "three_way_compact", "seeds"]:
        table = build_markdown(manifest, name)
        assert table.count("HateBERT") == table.count("not run") == 1


def test_compact_table_marks_the_best_value_and_significance(tmp_path):
    manifest = write_study(tmp_path, [{}], {"ace": 150, "add": 149, "fiadd": 90})
    lines = build_markdown(manifest, "three_way_compact").splitlines()
    header, _, _, ace, add, fiadd = lines[2:8]
    assert header.replace("|", "").split() == ["Objective", "ImpGab", "AbuseEval"]
    assert fiadd.count("**85.0") == fiadd.count("‡**") == 2
    assert not set(ace + add) & set("*†‡")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_compact_table_fits_a_two_column_article(tmp_path):
    grid = {"datasets": ["latent_hatred", "impgab", "abuseval", "sample"]}
    build_markdown(write_study(tmp_path, [grid], {"ace": 150, "fiadd": 90}), "three_way_compact")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}Text.\input{three_way_compact}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert "Overfull" not in (tmp_path / "paper.log").read_text()


def test_scores_and_metrics_cover_the_completed_runs(manifest, tmp_path):
    stages.export_scores(manifest=manifest, scores=tmp_path / "s.csv", curves=tmp_path / "c.csv")
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert [row["macro_f1"] for row in rows] == ["0.75"] * 3 + ["1.0"] * 2
    stages.export_metrics(manifest=manifest, metrics=tmp_path / "m.json")
    assert json.loads((tmp_path / "m.json").read_text()) == {"ace": 0.75, "fiadd": 1, "runs": 5}


def test_report_is_escaped_and_byte_reproducible(manifest, tmp_path):
    page_path, latex = tmp_path / "report.html", tmp_path / "tables.tex"
    outputs = []
    for _ in range(2):
        png = plot_png(manifest, "gains")
        stages.render_report(manifest=manifest, figures=[png], html=page_path, latex=latex)
        outputs.append([path.read_bytes() for path in (png.with_suffix(".pdf"), page_path, latex)])
    assert outputs[0] == outputs[1]
    page = page_path.read_text(encoding="utf-8")
    assert "<script" not in page
    assert html.unescape(page).count(SPECIAL_TEXT) == 3  # The title, the heading and a cell.


@pytest.mark.parametrize(
    ("study", "kind"),
    [("paper", "fiadd"), ("replica", "fiadd"), ("best", "fiadd"), ("diagnosis", "diagnosis")],
)
def test_every_entry_builds_without_results(tmp_path, study, kind):
    config = load_config(PARAMS, {})
    manifest = write_manifest(tmp_path, config, study, kind)
    tables = list_tables(config, config.studies[study], kind)
    figures = list_figures(config, config.studies[study], kind)
    page_path = tmp_path / "report.html"
    pngs = [plot_png(manifest, name) for name in figures]
    stages.render_report(manifest=manifest, figures=pngs, html=page_path, latex=tmp_path / "t.tex")
    full_tables = [name for name in tables if not name.endswith("_compact")]
    sections = page_path.read_text(encoding="utf-8").split("<section ")[1:]
    assert {section.split('"')[1] for section in sections} == {"claims", *full_tables, *figures}
    assert all("not run" in section for section in sections)


def test_unknown_table_and_missing_figure_are_named_in_the_error(manifest, tmp_path):
    with pytest.raises(FiaddError, match="two_way"):
        build_markdown(manifest, "two_way")
    with pytest.raises(FiaddError, match="no PNG file for: gains"):
        stages.render_report(manifest=manifest, figures=[], html=tmp_path, latex=tmp_path)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_catalog_imports_no_numerical_library():
    modules = list_imported_modules(
        "from pathlib import Path\n"
        "from fiadd.config import load_config\n"
        "from fiadd.reporting.catalog import list_figures, list_tables\n"
        f"config = load_config(Path({str(PARAMS)!r}), {{}})\n"
        "for list_entries in (list_tables, list_figures):\n"
        "    for kind in ('fiadd', 'diagnosis'):\n"
        "        list_entries(config, config.studies['sample'], kind)"
    )
    assert not modules & HEAVY_MODULES


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_table_job_imports_no_plotting_or_dataframe_library(manifest, tmp_path):
    modules = list_imported_modules(
        "from pathlib import Path\n"
        "from fiadd.reporting.stages import build_table\n"
        f"path = Path({str(manifest)!r})\n"
        "build_table(manifest=path, name='claims', markdown=path.with_suffix('.md'),"
        " latex=path.with_suffix('.tex'))"
    )
    assert not modules & {"matplotlib", "pandas", "scipy.stats", "jinja2", "torch"}
