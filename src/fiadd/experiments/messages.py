"""What a workflow run prints last, below Snakemake's own output."""

import atexit
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fiadd.errors import FiaddError
from fiadd.experiments.jobs import ERROR_PREFIX
from fiadd.experiments.keys import STAGE_VERSIONS
from fiadd.experiments.selection import Selection, read_scores


def print_at_exit(message: str) -> None:
    """Messages are printed in reverse order of these calls."""
    if message:
        atexit.register(print, message, file=sys.stderr)


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """End the run with the error's message and no traceback."""
    try:
        yield
    except FiaddError as error:
        print_at_exit(f"{ERROR_PREFIX}{error}")
        sys.exit(1)


def describe_failures(start_time: float) -> str:
    """Return the error messages in the logs that were written after `start_time`."""
    logs = (log for log in Path("logs").rglob("*.log") if log.stat().st_mtime >= start_time)
    lines = (line for log in logs for line in log.read_text("utf-8", "replace").splitlines())
    return "\n".join(sorted({line for line in lines if line.startswith(ERROR_PREFIX)}))


def describe_report(
    selection: Selection, directory: Path, published_scores: Mapping[str, float]
) -> str:
    study = selection.study
    if selection.kind != "fiadd":
        lines = [f"The {selection.kind} is in {directory}."]
    else:
        count = sum(run.name in selection.sources for run in study.tested_runs)
        lines = [f"{count} of {len(study.tested_runs)} runs are in {directory}."]
        lines += _describe_changes(published_scores, read_scores(directory))
    if outdated := [s for s, v in study.stage_versions.items() if v != STAGE_VERSIONS.get(s)]:
        lines.append(
            f"Its records were computed with earlier versions of: {', '.join(outdated)}. "
            f"To recompute them, run: snakemake --cores all --config study={study.name}"
        )
    lines += [
        f'The runs of {encoder} read "not run", and the next run tries it again. {error}'
        for encoder, error in selection.unavailable_encoders.items()
        if error
    ]
    return "\n".join(lines)


def _describe_changes(before: Mapping[str, float], after: Mapping[str, float]) -> list[str]:
    differences = {run: after[run] - before[run] for run in after if run in before}
    if not (changed := [run for run in differences if differences[run]]):
        return []
    largest = max(changed, key=lambda run: abs(differences[run]))
    return [
        f"{len(changed)} of {len(differences)} scores differ from the published ones: by "
        f"{sum(differences.values()) / len(differences):+.4f} macro-F1 on average, and at most by "
        f"{differences[largest]:+.4f} ({largest})."
    ]
