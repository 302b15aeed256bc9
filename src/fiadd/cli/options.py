"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fiadd.paths import resolve_model_directory

TableFile = Annotated[
    Path,
    Argument(
        metavar="FILE",
        help="A CSV, TSV, Excel, JSON, JSON Lines or Parquet file, or - for standard input.",
    ),
]
ModelDirectory = Annotated[
    Path,
    Argument(
        metavar="DIR",
        help="A model directory, or detector for the ready hate-speech detector.",
        callback=resolve_model_directory,
    ),
]
Encoding = Annotated[str, Option(metavar="NAME", help="The character encoding of a text file.")]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="The worksheet to read, if several match.")
]
NoHeader = Annotated[
    bool, Option("--no-header", help="The first row is data, and the columns are named 1, 2, ...")
]
Format = Annotated[
    str | None,
    Option(
        "--format",
        metavar="NAME",
        help="csv, tsv, txt, json, jsonl, xlsx or parquet; by default, the file's extension.",
    ),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace existing files that would otherwise be protected.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
TrustRemoteCode = Annotated[
    bool, Option("--trust-remote-code", help="Allow running code that ships with the encoder.")
]
Cache = Annotated[
    bool, Option("--cache", help="Cache embeddings on disk, so that each text is encoded once.")
]
TextColumnOverride = Annotated[
    str | None, Option(metavar="COL", help="The text column; by default, as in training.")
]
EncoderOverride = Annotated[
    str | None, Option(metavar="NAME", help="The new path of the encoder, if it has moved.")
]
Threshold = Annotated[
    float | None,
    Option(
        metavar="P", help="Flag a post if it is not the negative class with probability P or more."
    ),
]
NegativeClass = Annotated[
    str | None,
    Option(
        metavar="CLASS", help="The harmless class; by default, one named like none or not hate."
    ),
]
