"""`fiadd evaluate`."""

__lazy_modules__ = [
    "fiadd.evaluation.hatecheck",
    "fiadd.evaluation.plots",
    "fiadd.evaluation.posts",
    "fiadd.evaluation.report",
    "fiadd.evaluation.thresholds",
    "fiadd.io",
    "fiadd.io.atomic",
    "fiadd.io.outputs",
    "fiadd.models.inference",
    "fiadd.models.metadata",
    "fiadd.models.serialization",
    "fiadd.reporting.figures",
    "numpy",
]

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from typer import Argument, Option

from fiadd.cli import options
from fiadd.cli.console import print_json, print_result, print_status, report_progress
from fiadd.cli.evaluation_report import format_report
from fiadd.cli.summaries import report_truncation
from fiadd.errors import FiaddError
from fiadd.evaluation.hatecheck import load_hatecheck, score_hatecheck
from fiadd.evaluation.plots import draw_calibration, draw_precision_recall
from fiadd.evaluation.posts import ScoredPosts, encode_items
from fiadd.evaluation.report import Groups, build_report, encode_groups
from fiadd.evaluation.thresholds import (
    check_target_precision,
    check_threshold,
    find_negative_class,
    require_negative_class,
)
from fiadd.io import LabeledDataset, read_labeled_file, read_table
from fiadd.io.atomic import write_text
from fiadd.io.cells import normalize_name
from fiadd.io.outputs import claim_output_files, register_output_files
from fiadd.models.inference import DecisionRule, match_labels, predict_classes, score_posts
from fiadd.models.metadata import ModelMetadata
from fiadd.models.serialization import load_model, read_metadata
from fiadd.reporting.figures import Plot, save_plot

_SCORES_FILE = "scores.json"
_PLOT_FILES = [
    f"{name}.{kind}" for name in ("precision_recall", "calibration") for kind in ("png", "pdf")
]


class _EvaluationData(NamedTuple):
    dataset: "LabeledDataset"
    item_ids: "np.ndarray | None"
    groups: "Groups | None"


def evaluate(
    model_directory: options.ModelDirectory,
    file: Annotated[
        Path | None,
        Argument(
            metavar="[FILE]",
            help="A table of labeled posts, or - for standard input. Optional with --suite.",
        ),
    ] = None,
    text: options.TextColumnOverride = None,
    label: Annotated[
        str | None, Option(metavar="COL", help="The column of labels (default: as in training).")
    ] = None,
    item: Annotated[
        str | None,
        Option(
            metavar="COL", help="Each row is one rating of this item (default: as in training)."
        ),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COL", help="Also score each value of this column separately.")
    ] = None,
    negative: options.NegativeClass = None,
    threshold: options.Threshold = None,
    target_precision: Annotated[
        float | None,
        Option(metavar="P", help="Select a threshold with this precision, such as 0.9."),
    ] = None,
    suite: Annotated[
        Literal["hatecheck"] | None, Option(help="Run a suite of functional tests.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the scores and plots to this directory.")
    ] = None,
    overwrite: options.Overwrite = False,
    allow_unseen: Annotated[
        bool, Option("--allow-unseen", help="Count posts of classes unseen in training as errors.")
    ] = False,
    encoder: options.EncoderOverride = None,
    cache: options.Cache = False,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    file_format: options.Format = None,
    trust_remote_code: options.TrustRemoteCode = False,
    as_json: options.AsJson = False,
) -> None:
    """Score a model on labeled posts, or on a suite of functional tests."""
    if file is None and (suite is None or item or by or target_precision is not None):
        raise FiaddError(
            "Pass a FILE of labeled posts. Only --suite works without one, and then takes no "
            "--item, --by or --target-precision."
        )
    check_threshold(threshold)
    check_target_precision(target_precision)
    metadata = read_metadata(model_directory)
    needs_negative = any(value is not None for value in (threshold, target_precision, suite))
    find_class = require_negative_class if needs_negative else find_negative_class
    negative_index = find_class(metadata.classes, negative)
    output_names = [_SCORES_FILE, *(_PLOT_FILES if file else [])]
    if out:
        claim_output_files(out, output_names, overwrite, command="evaluate")
    data = None
    if file:
        read_options = {"encoding": encoding, "sheet": sheet, "has_header": not no_header}
        read_options["file_format"] = file_format
        data = _read_data(file, metadata, text, label, item, by, read_options)
        match_labels(metadata, data.dataset.labels, allow_unseen)  # fails before the model loads
    cases = load_hatecheck() if suite else None
    model = load_model(model_directory, encoder, trust_remote_code, cache)

    scores: dict[str, Any] = {}
    if data:
        posts, is_readable, unreadable_count, trained_count = score_posts(
            model,
            data.dataset,
            data.item_ids,
            allow_unseen=allow_unseen,
            requires_held_out=target_precision is not None,
            progress=report_progress,
        )
        groups = data.groups and Groups(data.groups.indices[is_readable], data.groups.names)
        scores = build_report(posts, negative_index, groups, threshold, target_precision) | {
            "unseen_labels": posts.classes[len(metadata.classes) :],
            "rows_unreadable": unreadable_count,
            "rows_trained_on": trained_count,
        }
        if out:
            _save_plots(posts.select_items(), negative_index, out)
    if cases is not None and negative_index is not None:
        rule = None if threshold is None else DecisionRule(negative_index, threshold)
        with report_progress("HateCheck", len(cases)) as advance:
            y_pred = predict_classes(model, cases.text.tolist(), rule, advance)[1]
        settings = {"negative": str(metadata.classes[negative_index]), "threshold": threshold}
        scores["hatecheck"] = settings | score_hatecheck(cases, y_pred != negative_index)
    report_truncation(model)
    if out:
        write_text(out / _SCORES_FILE, json.dumps(scores, indent=2) + "\n")
        register_output_files(out, output_names, command="evaluate")
        print_status(f"Wrote {', '.join(output_names)} to {out}.")
    if as_json:
        print_json(scores)
    else:
        print_result(format_report(scores, by or ""))


def _read_data(
    file: Path,
    metadata: "ModelMetadata",
    text: str | None,
    label: str | None,
    item: str | None,
    by: str | None,
    read_options: dict[str, Any],
) -> _EvaluationData:
    """Read `file`. If `item` is None, the item column of training applies if the file has it."""
    text, label = text or metadata.columns.text, label or metadata.columns.label
    dataset = read_labeled_file(file, text=text, label=label, training=False, **read_options)
    default_item = metadata.data.get("item") if item is None else None
    if not (item or by or default_item):
        return _EvaluationData(dataset, None, None)
    frame = read_table(
        file,
        columns=list(dict.fromkeys(filter(None, [text, label, item, by]))),
        include_other_columns=bool(default_item),
        **read_options,
    ).loc[dataset.row_numbers]
    if default_item:
        item = next((c for c in frame if normalize_name(c) == normalize_name(default_item)), None)
    source = "Column {!r} of {}".format
    return _EvaluationData(
        dataset,
        encode_items(frame[item].str.strip(), dataset.texts, source(item, file)) if item else None,
        encode_groups(frame[by], source(by, file)) if by else None,
    )


def _save_plots(posts: "ScoredPosts", negative_index: int | None, directory: Path) -> None:
    paths = [directory / name for name in _PLOT_FILES]
    save_plot(Plot(partial(draw_precision_recall, posts, negative_index)), *paths[:2])
    save_plot(Plot(partial(draw_calibration, posts, negative_index)), *paths[2:])
