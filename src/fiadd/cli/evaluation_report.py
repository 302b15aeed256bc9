"""Format the result of `fiadd evaluate` as plain text."""

from collections.abc import Iterator, Mapping
from typing import Any

from fiadd.cli.console import format_table, wrap_text
from fiadd.cli.summaries import format_evaluation_summary

type Scores = Mapping[str, Any]

_RATE_TITLES = {
    "precision": "precision",
    "recall": "recall",
    "false_positive_rate": "false-positive rate",
}


def format_report(scores: Scores, group_column: str) -> str:
    """Return the sections that `scores` has, separated by blank lines."""
    sections = []
    if "macro_f1" in scores:
        sections += [format_evaluation_summary(scores), _format_average_precision(scores)]
    if "detection" in scores:
        sections.append(_format_detection(scores["detection"]))
    if "votes" in scores:
        sections.append(_format_votes(scores["votes"]))
    if "groups" in scores:
        sections += _format_groups(scores, group_column)
    if "threshold_selection" in scores:
        sections += _format_selection(scores["threshold_selection"])
    if "hatecheck" in scores:
        sections += _format_hatecheck(scores["hatecheck"])
    return "\n\n".join(sections)


def _format_estimate(scores: Scores, key: str) -> str:
    """Return the value at `key` with its interval, or a dash if it is undefined."""
    if (value := scores.get(key)) is None:
        return "-"
    interval = scores.get(f"{key}_interval")
    return f"{value:.3f}" + (" ({:.3f} to {:.3f})".format(*interval) if interval else "")


def _describe_rule(detection: Scores) -> str:
    if detection["threshold"] is None:
        return f"A post is flagged if its predicted class is not {detection['negative']!r}."
    return (
        f"A post is flagged if its probability of not being {detection['negative']!r} is at least "
        f"{detection['threshold']}."
    )


def _format_average_precision(scores: Scores) -> str:
    rows = [
        [name, _format_estimate(class_scores, "average_precision")]
        for name, class_scores in scores["classes"].items()
    ]
    rows.append(["(mean)", _format_estimate(scores, "macro_average_precision")])
    return format_table(["class", "average precision"], rows)


def _format_detection(detection: Scores) -> str:
    titles = _RATE_TITLES | {"average_precision": "average precision"}
    rows = [[title, _format_estimate(detection, key)] for key, title in titles.items()]
    table = format_table(["flagged posts", "value (95% interval)"], rows)
    return f"{wrap_text(_describe_rule(detection))}\n\n{table}"


def _format_votes(votes: Scores) -> str:
    return wrap_text(
        f"Cross-entropy against the {votes['ratings']:,} votes on {votes['items']:,} items: "
        f"{_format_estimate(votes, 'cross_entropy')}. Predicting each item's vote fractions would "
        f"score {votes['entropy']:.3f}, and the best constant prediction "
        f"{votes['prior_cross_entropy']:.3f}. The other scores are against the majority label, "
        f"which for the {votes['ties']:,} tied items is the first in the class order."
    )


def _format_groups(scores: Scores, column: str) -> Iterator[str]:
    """Yield a table with one row for each group, and its note."""
    has_detection, has_votes = "detection" in scores, "votes" in scores
    header = [column, "posts", "macro-F1"]
    if has_detection:
        header += ["recall", "false-positive rate", "negatives"]
    else:
        header += [f"false-positive rate of {name}" for name in scores["classes"]]
    rows = []
    for name, group in scores["groups"].items():
        row = [name or "(empty)", f"{group['rows']:,}", _format_estimate(group, "macro_f1")]
        if has_detection:
            detection = group["detection"]
            row += [_format_estimate(detection, key) for key in ("recall", "false_positive_rate")]
            row.append(f"{detection['negatives']:,}")
        else:
            classes = (group["classes"].get(each, {}) for each in scores["classes"])
            row += [_format_estimate(each, "false_positive_rate") for each in classes]
        rows.append(
            row + ([_format_estimate(group["votes"], "cross_entropy")] if has_votes else [])
        )
    yield format_table(header + ["cross-entropy"] * has_votes, rows)
    note = (
        "Parentheses hold 95% intervals. Macro-F1 depends on a group's label frequencies, and its "
        "interval is unreliable where a class has fewer than 20 posts in the group."
    )
    if not has_detection:
        note += " Pass --negative CLASS for the recall and false-positive rate of flagging."
    yield wrap_text(note)


def _format_selection(selection: Scores) -> Iterator[str]:
    """Yield the selected thresholds with their scores, or the reason why there is none."""
    target, conservative = selection["target_precision"], selection["conservative"]
    scope = f"precision {target} on the {selection['rows']:,} held-out posts"
    if selection["threshold"] is None:
        reason = "They are too few to select one."
        if (maximum := selection["max_precision"]) is not None:
            reason = (
                f"The highest precision of a threshold with enough flagged posts is {maximum:.3f}."
            )
        yield wrap_text(f"No threshold reaches {scope}. {reason}")
        return
    yield wrap_text(f"Threshold {selection['threshold']} has the highest recall at {scope}.")
    variants = [
        ("selected, on these posts", selection["threshold"], selection["in_sample"]),
        ("selected, cross-validated", "by fold", selection["cross_validated"]),
        ("conservative, on these posts", conservative["threshold"], conservative["in_sample"]),
    ]
    rows = [
        [name, threshold, *(_format_estimate(rates, key) for key in ("precision", "recall"))]
        for name, threshold, rates in variants
        if rates
    ]
    yield format_table(["", "threshold", "precision", "recall"], rows)
    advice = "At the conservative threshold, the whole 95% interval reaches it."
    if conservative["threshold"] is None:
        advice = (
            "No threshold reaches it with the whole 95% interval, which more posts would narrow."
        )
    yield wrap_text(
        "Scores on the posts that selected a threshold are optimistic: on new posts, the selected "
        f"one often misses the target. {advice} Precision also changes with "
        "the frequency of harmless posts. Apply a threshold with fiadd predict --threshold."
    )


def _format_hatecheck(hatecheck: Scores) -> Iterator[str]:
    """Yield one table for each section, with the lowest accuracy first."""
    case_count = sum(total for _, total in hatecheck["by_label"].values())
    yield wrap_text(f"HateCheck, {case_count:,} cases. {_describe_rule(hatecheck)}")
    titles = {
        "by_label": "label",
        "by_functionality": "functionality (_h is hateful, _nh is not)",
        "hate_by_group": "hateful cases, by target group",
        "harmless_mentions_by_group": "harmless mentions, by group",
    }
    for key, title in titles.items():
        counts = sorted(hatecheck[key].items(), key=lambda item: item[1][0] / item[1][1])
        rows = [[name, f"{correct / total:.3f}", f"{total:,}"] for name, (correct, total) in counts]
        yield format_table([title, "accuracy", "cases"], rows)
