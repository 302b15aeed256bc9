"""Console output: results go to standard output, status and progress to standard error."""

__lazy_modules__ = ["rich.console", "rich.progress", "tabulate"]

import json
import logging
import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress
from tabulate import tabulate

_PROGRESS_INTERVAL_SECONDS = 10  # Between progress lines, when standard error is not a terminal.


def print_result(result: str) -> None:
    """Print `result` to standard output, escaping characters that its encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(result.encode(encoding, "backslashreplace").decode(encoding))


def print_json(result: object) -> None:
    """Print `result` to standard output as indented JSON."""
    print(json.dumps(result, indent=2))


def print_status(message: str) -> None:
    """Print `message` to standard error."""
    print(message, file=sys.stderr, flush=True)


def format_duration(seconds: float) -> str:
    """Return seconds, minutes or hours, with no more precision than an estimate has."""
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def wrap_text(text: str) -> str:
    return textwrap.fill(text, 88, break_on_hyphens=False)


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return a plain-text table whose first column is left-aligned, and the rest right-aligned."""

    def escape_cell(cell: object) -> str:  # Labels may contain control characters.
        return str(cell) if str(cell).isprintable() else repr(cell)

    header_cells, *body = [list(map(escape_cell, row)) for row in [header, *rows]]
    alignment = ["left"] + ["right"] * (len(header_cells) - 1)
    return tabulate(body, header_cells, disable_numparse=True, colalign=alignment)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Write the warnings of the `fiadd` logger to standard error, without a prefix."""
    logger, handler = logging.getLogger("fiadd"), logging.StreamHandler(sys.stderr)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def report_progress(task: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a callback that advances the progress of `task` by a number of items, out of `total`.

    Progress is shown as a bar if standard error is a terminal, and as log lines otherwise.
    """
    if not sys.stderr.isatty():
        yield _make_progress_logger(task, total)
        return
    with Progress(console=Console(stderr=True), redirect_stdout=False) as progress_bar:
        task_id = progress_bar.add_task(task, total=total)
        yield lambda increment: progress_bar.advance(task_id, increment)


def _make_progress_logger(task: str, total: int) -> Callable[[int], None]:
    completed_count = 0
    start_time = last_print_time = time.monotonic()
    print_status(f"{task}: 0 of {total:,}")

    def advance_progress(increment: int) -> None:
        nonlocal completed_count, last_print_time
        completed_count += increment
        is_due = time.monotonic() - last_print_time > _PROGRESS_INTERVAL_SECONDS
        if increment and (completed_count >= total or is_due):
            last_print_time = time.monotonic()
            status = f"{task}: {completed_count:,} of {total:,}"
            if completed_count < total:
                seconds = (last_print_time - start_time) * (total / completed_count - 1)
                status += f", about {format_duration(seconds)} remaining"
            print_status(status)

    return advance_progress
