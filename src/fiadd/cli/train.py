"""`fiadd train`."""

__lazy_modules__ = [
    "fiadd.datasets.official_splits",
    "fiadd.io.labeled",
    "fiadd.models.config",
    "fiadd.models.ensemble",
    "fiadd.models.examples",
    "fiadd.models.fit",
    "fiadd.models.holdout",
    "fiadd.models.metadata",
    "fiadd.models.preparation",
    "fiadd.models.presets",
    "fiadd.models.serialization",
    "fiadd.models.splits",
    "fiadd.training.custom_objective",
    "fiadd.training.objectives",
]

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fiadd.cli.console import (
    format_duration,
    print_json,
    print_result,
    print_status,
    report_progress,
)
from fiadd.cli.options import (
    AsJson,
    Cache,
    Encoding,
    Format,
    NoHeader,
    Sheet,
    TableFile,
    TrustRemoteCode,
)
from fiadd.cli.summaries import format_config, format_training_summary, report_truncation
from fiadd.datasets.official_splits import describe_split_duplicates
from fiadd.errors import FiaddError
from fiadd.io.labeled import join_splits, read_labeled_file
from fiadd.models.config import ModelConfig, collect_objective_settings
from fiadd.models.ensemble import FitOptions
from fiadd.models.examples import create_examples
from fiadd.models.fit import FitResult, train_model
from fiadd.models.holdout import train_scored_model, warn_about_rare_classes
from fiadd.models.metadata import ColumnNames
from fiadd.models.preparation import prepare_fit
from fiadd.models.presets import PresetRequest
from fiadd.models.serialization import check_output_directory, save_model
from fiadd.models.splits import add_test_scores, train_validated_model
from fiadd.training.custom_objective import load_objective
from fiadd.training.objectives import get_objective, is_custom_objective


def train(
    file: TableFile,
    text: Annotated[str, Option(metavar="COL", help="The column of posts.")],
    label: Annotated[str, Option(metavar="COL", help="The column of labels.")],
    out: Annotated[Path, Option(metavar="DIR", help="The model directory to write.")],
    implied: Annotated[
        str | None, Option(metavar="COL", help="The column of implied meanings.")
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="COL", help="A column, such as thread or author, whose rows stay together."),
    ] = None,
    split: Annotated[
        str | None,
        Option(metavar="COL", help="The column of splits: train, validation (or dev) and test."),
    ] = None,
    validation: Annotated[
        Path | None, Option(metavar="FILE", help="A validation split, with the same columns.")
    ] = None,
    item: Annotated[
        str | None,
        Option(metavar="COL", help="The column of item ids, if each row is one rating of an item."),
    ] = None,
    recipe: Annotated[
        str, Option(metavar="NAME", help="The preset: tuned, frozen, paper or auto.")
    ] = "auto",
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="A short name, a Hugging Face name or a path.")
    ] = None,
    objective: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="fiadd, add_foc, add, ace, supcon, impcon, sharedcon or FILE.py:FUNCTION.",
        ),
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="The random seed.")] = 1,
    pooling: Annotated[
        str | None, Option(metavar="NAME", help="mean, cls or last; by default, the encoder's own.")
    ] = None,
    max_length: Annotated[
        int | None, Option(metavar="N", help="Maximum tokens per sequence.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any other setting, such as tuned=6."),
    ] = None,
    score: Annotated[
        bool,
        Option(help="Score on held-out posts, compare with ACE and, if frozen, keep the better."),
    ] = True,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a model in DIR.")] = False,
    cache: Cache = False,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    file_format: Format = None,
    trust_remote_code: TrustRemoteCode = False,
    as_json: AsJson = False,
) -> None:
    """Train a classifier, score it, and compare FiADD with cross-entropy (ACE)."""
    named = {"encoder": encoder, "objective": objective, "pooling": pooling}
    overrides = _parse_overrides(named | {"max_length": max_length}, settings or [])
    preset = PresetRequest(recipe, collect_objective_settings(overrides))
    if split is not None and validation is not None:
        raise FiaddError("--split and --validation both define the splits. Pass only one.")
    if str(out) == "-":
        raise FiaddError("A model has several files, so --out must be a directory; got -.")
    check_output_directory(out, overwrite)
    read_posts = partial(
        read_labeled_file,
        text=text,
        label=label,
        group=group,
        item=item,
        encoding=encoding,
        sheet=sheet,
        has_header=not no_header,
        file_format=file_format,
    )
    posts = read_posts(file, implied=implied, split=split)
    if validation is not None:
        posts = join_splits(posts, read_posts(validation, training=False))
    examples = create_examples(posts)
    if is_custom_objective(reference := preset.overrides.get("objective", "")):
        load_objective(reference, preset.overrides.get("objective_settings", {}))

    # torch is imported from here on, so invalid input is rejected without that delay.
    warn_about_rare_classes(posts)

    def selects_objective(preset_name: str | None, config: ModelConfig) -> bool:
        return score and preset_name == "frozen" and not (config.tuned or "objective" in overrides)

    def print_config(preset_name: str, config: ModelConfig, seconds: float) -> None:
        summary = format_config(preset_name, config, selects_objective(preset_name, config))
        print_status(
            f"Read {_format_row_counts(examples.description, len(posts.texts))}. {summary}"
        )
        estimate = f"about {format_duration(seconds)}" if seconds >= 60 else "under a minute"
        print_status(f"Estimated time on an idle machine: {estimate}.")

    options = FitOptions(cache=cache, trust_remote_code=trust_remote_code)
    options = options.with_validation(examples.validation_mask)
    prepared = prepare_fit(examples.development, preset, options, report_progress, print_config)
    if score:
        is_selected = selects_objective(prepared.preset_name, prepared.config)
        fit = train_validated_model if examples.validation_mask.any() else train_scored_model
        result = fit(prepared, seed, is_selected, report_progress)
    else:
        result = train_model(prepared, seed, report_progress)
    data = _count_rows(result) | examples.description
    if item is not None:
        data["item"] = item
    model = result.model
    if score and examples.test:
        model = add_test_scores(model, examples.test, report_progress)
    model = model.with_metadata(
        columns=ColumnNames(text=text, label=label, implied=implied),
        data=data,
        notes=model.metadata.notes + _describe_training(result, data),
    )
    save_model(model, out, overwrite)
    report_truncation(model, data["rows_truncated"])
    print_status(f"Saved the model in {out}.")
    if as_json:
        splits = {key: data[key] for key in ("splits", "duplicates") if key in data}
        print_json(model.metadata.scores | splits)
    else:
        print_result(format_training_summary(model.metadata))


def _format_row_counts(description: Mapping[str, Any], row_count: int) -> str:
    counts = [f"{count:,} {name}" for name, count in description.get("splits", {}).items()]
    if "ratings" in description:
        return f"{row_count:,} ratings" + (f" (items: {', '.join(counts)})" if counts else "")
    return f"{row_count:,} posts" + (f" ({', '.join(counts)})" if counts else "")


def _count_rows(result: FitResult) -> dict[str, Any]:
    """Describe the train and validation rows, for `ModelMetadata.data`."""
    dataset = result.dataset
    assert result.extractor is not None
    return {
        "rows": len(dataset.labels),
        "rows_unreadable": result.excluded_count,
        "rows_with_implied": len(dataset.implied),
        "rows_truncated": result.extractor.truncated,
        "class_sizes": dict(sorted(Counter(dataset.classes[i] for i in dataset.labels).items())),
    }


def _describe_training(result: FitResult, data: Mapping[str, Any]) -> list[str]:
    """Return notes on the splits, the soft labels and the implied texts."""
    notes, objective = [], result.config.training.objective
    if "duplicates" in data:
        notes.append(describe_split_duplicates(data["duplicates"]))
    if "ratings" in data:
        notes.append(
            f"The labels are the vote fractions of {data['ratings']:,} ratings. Items with "
            f"disagreement: {data['items_with_disagreement']:,}. F1 is against the majority label, "
            f"which for the {data['items_tied']:,} tied items is the first in the class order."
        )
    if is_custom_objective(objective):
        return notes
    if not data["rows_with_implied"]:
        notes.append("No post has an implied text, so FiADD is the same as ADD-foc here.")
    elif not get_objective(objective).uses_implied:
        title = get_objective(objective).title
        notes.append(f"The saved model was trained with {title}, without implied texts.")
    return notes


def _parse_overrides(options: Mapping[str, object], settings: Sequence[str]) -> dict[str, object]:
    """Merge the `options` that were given with the KEY=VALUE arguments of --set."""
    overrides: dict[str, object] = {k: value for k, value in options.items() if value is not None}
    for setting in settings:
        key, separator, value = setting.partition("=")
        if not separator:
            raise FiaddError(f"--set requires KEY=VALUE; got {setting!r}.")
        if key in overrides:
            raise FiaddError(f"{key} is set twice, to {overrides[key]} and to {value}. Keep one.")
        overrides[key] = None if value in {"", "null", "None"} else value
    return overrides
