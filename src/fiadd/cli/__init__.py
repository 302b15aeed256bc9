"""The `fiadd` command. Commands import heavy libraries lazily, so that `--help` starts quickly."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from fiadd import __version__
from fiadd.cli import (
    agreement,
    audit,
    compare,
    evaluate,
    export,
    predict,
    regress,
    review,
    run,
    train,
)
from fiadd.cli.console import log_to_stderr, print_status
from fiadd.errors import FiaddError
from fiadd.io.source import reuse_streams
from fiadd.runtime import raise_gc_threshold

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (
    train.train,
    predict.predict,
    evaluate.evaluate,
    export.export,
    compare.compare,
    agreement.agreement,
    audit.audit,
    review.review,
    regress.regress,
    run.run,
    run.init,
):
    app.command()(_command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"fiadd {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train and apply text classifiers, diagnose labels, and reproduce two hate-speech papers."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments` (default: `sys.argv`) and return its exit status.

    A `FiaddError` or `OSError` is printed as one message, without a traceback.
    """
    raise_gc_threshold()
    try:
        with log_to_stderr(), reuse_streams():
            app(args=sys.argv[1:] if arguments is None else list(arguments), prog_name="fiadd")
    except SystemExit as system_exit:
        return int(system_exit.code or 0)
    except (FiaddError, OSError) as error:
        print_status(f"Error: {error}")
        return 1
    return 0
