"""Format configurations and scores as plain text for a terminal."""

__lazy_modules__ = [
    "fiadd.models.config",
    "fiadd.models.metadata",
    "fiadd.models.model",
    "fiadd.training.objectives",
]

from collections.abc import Mapping, Sequence
from typing import Any

from fiadd.cli.console import format_table, print_status, wrap_text
from fiadd.models.config import ModelConfig
from fiadd.models.metadata import ModelMetadata
from fiadd.models.model import Model
from fiadd.training.objectives import get_objective

_MIN_SUPPORT = 20  # Bootstrap intervals are unreliable for a class with fewer posts.


def format_training_summary(metadata: ModelMetadata) -> str:
    sections = []
    if "macro_f1" in (scores := metadata.scores):
        title = scores.get("split", "held-out").capitalize()
        sections = [f"{title} {format_overall_scores(scores)}", format_class_scores(scores)]
    if "votes" in scores:
        sections.append(f"Cross-entropy against the votes: {scores['votes']['cross_entropy']:.3f}")
    for key in ("validation", "cross_validation"):
        if key in scores:
            title = key.replace("_", "-").capitalize()
            sections.append(f"{title} {format_overall_scores(scores[key])}")
    if "against_ace" in scores:
        sections.append(_format_comparison(scores["against_ace"]))
    return "\n\n".join([*sections, *map(wrap_text, metadata.notes)])


def format_config(name: str, config: ModelConfig, selects_objective: bool = False) -> str:
    title = get_objective(config.training.objective).title
    epochs = config.training.epochs
    sections = [
        f"the first {config.depth} layers of {config.encoder}" if config.depth else config.encoder,
        f"fine-tuned (top layers: {config.tuned}; epochs: {epochs})" if config.tuned else "frozen",
        f"with the better of {title} and ACE" if selects_objective else f"with {title}",
        *["ensembled with character n-grams"] * config.ngrams,
        "calibrated" if config.calibrate else "not calibrated",
    ]
    return f"Recipe {name}: {', '.join(sections)}."


def format_evaluation_summary(scores: Mapping[str, Any]) -> str:
    names, counts = scores["confusion"]["labels"], scores["confusion"]["counts"]
    matrix = [[name, *row] for name, row in zip(names, counts, strict=True)]
    sections = [
        f"On {scores['rows']:,} posts: {format_overall_scores(scores)}",
        format_class_scores(scores),
        format_table(["true \\ predicted", *names], matrix),
    ]
    if trained_count := scores["rows_trained_on"]:
        sections.append(f"Posts that the model was trained on: {trained_count:,}.")
    if unreadable_count := scores["rows_unreadable"]:
        sections.append(f"Posts of mostly unknown tokens, not scored: {unreadable_count:,}.")
    if unseen := scores["unseen_labels"]:
        sections.append(
            f"Unseen in training, and counted as errors: {', '.join(map(repr, unseen))}."
        )
    return "\n\n".join(sections)


def report_truncation(model: Model, truncated_count: int | None = None) -> None:
    if (encoder := model.encoder) and not encoder.split_long_texts:
        truncated_count = encoder.truncated if truncated_count is None else truncated_count
        print_status(f"Posts truncated to {encoder.max_length} tokens: {truncated_count:,}.")


def format_overall_scores(scores: Mapping[str, Any]) -> str:
    error = scores.get("calibration", {}).get("ece")
    return (
        f"macro-F1 {scores['macro_f1']:.3f} "
        f"(95% interval {_format_interval(scores['macro_f1_interval'])}), "
        f"accuracy {scores['accuracy']:.3f}"
    ) + ("" if error is None else f", calibration error {error:.3f}")


def format_class_scores(scores: Mapping[str, Any]) -> str:
    rows = [
        [
            name,
            *(f"{metrics[key]:.3f}" for key in ("precision", "recall", "f1")),
            _format_interval(metrics["f1_interval"]),
            metrics["support"],
        ]
        for name, metrics in scores["classes"].items()
    ]
    table = format_table(["class", "precision", "recall", "F1", "95% interval", "posts"], rows)
    if any(metrics["support"] < _MIN_SUPPORT for metrics in scores["classes"].values()):
        table += f"\n\nIntervals are unreliable where a class has fewer than {_MIN_SUPPORT} posts."
    return table


def _format_comparison(comparison: Mapping[str, Any]) -> str:
    title = get_objective(comparison["objective"]).title
    lower, upper = (100 * limit for limit in comparison["gain_interval"])
    answers = {"better": "Yes.", "worse": "No, it does worse."}
    answer = answers.get(comparison["verdict"], "Not clearly.")
    text = (
        f"Does {title} help on this data? {answer} It scores {comparison['macro_f1']:.3f} and ACE "
        f"{comparison['ace_macro_f1']:.3f}: {100 * comparison['gain']:+.1f} points (95% interval "
        f"{lower:+.1f} to {upper:+.1f})."
    )
    if lower < 0 < upper:
        text += (
            " The minimum detectable effect at 80% power is "
            f"{100 * comparison['detectable_gain']:.1f} points."
        )
    return wrap_text(text)


def _format_interval(interval: Sequence[float]) -> str:
    return f"{interval[0]:.3f} to {interval[1]:.3f}"
