"""The command `fiadd regress`."""

__lazy_modules__ = [
    "fiadd.diagnosis",
    "fiadd.diagnosis.contexts",
    "fiadd.diagnosis.design",
    "fiadd.io",
]

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from fiadd.cli.console import print_json, print_result, print_status
from fiadd.cli.options import AsJson, Encoding, Format, NoHeader, Sheet, TableFile, TrustRemoteCode
from fiadd.diagnosis import (
    Corpus,
    encoder_vectors,
    explain_effects,
    learn_transform,
    read_transform,
    read_vectors,
)
from fiadd.diagnosis import regress as fit_regression
from fiadd.diagnosis.contexts import embed_contexts, find_windows
from fiadd.diagnosis.design import parse_formula
from fiadd.errors import FiaddError
from fiadd.io import read_table


class EstimatorOption(StrEnum):
    debiased = "debiased"
    jackknife = "jackknife"


def regress(
    file: TableFile,
    text: Annotated[str, Option(metavar="COL", help="The column of texts.")],
    word: Annotated[
        list[str],
        Option(metavar="W", help="A focal word, phrase or pattern with * and ?. Repeat for more."),
    ],
    formula: Annotated[str, Option(help='The covariates, such as "party * gender + C(year)".')],
    window: Annotated[int, Option(metavar="N", help="Words on each side of the focal word.")] = 6,
    cluster: Annotated[
        str | None, Option(metavar="COL", help="The column of cluster IDs; by default, the text.")
    ] = None,
    annotator: Annotated[
        str | None, Option(metavar="COL", help="The column of annotator IDs, for annotator traits.")
    ] = None,
    tokenized: Annotated[
        bool,
        Option("--tokenized", help="Split texts at whitespace only; <PAD> occupies a position."),
    ] = False,
    vectors: Annotated[
        Path | None, Option(metavar="FILE", help="Word vectors: GloVe, word2vec or fastText text.")
    ] = None,
    transform: Annotated[
        Path | None,
        Option(metavar="FILE", help="The ALC transform; by default, learned from the texts."),
    ] = None,
    no_transform: Annotated[
        bool, Option("--no-transform", help="Use the untransformed mean of the context vectors.")
    ] = False,
    encoder: Annotated[
        str, Option(metavar="NAME", help="The source of word vectors, without --vectors.")
    ] = "minilm",
    estimator: Annotated[
        EstimatorOption, Option(help="jackknife is the paper's estimator; it ignores clusters.")
    ] = EstimatorOption.debiased,
    permutations: Annotated[int, Option(metavar="N", help="Permutations per p-value.")] = 999,
    seed: Annotated[
        int, Option(metavar="N", min=0, help="The random seed of the permutations.")
    ] = 0,
    top_words: Annotated[
        int, Option(metavar="N", min=0, help="Nearest words to list on each side of an effect.")
    ] = 8,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    file_format: Format = None,
    trust_remote_code: TrustRemoteCode = False,
    as_json: AsJson = False,
) -> None:
    """Test whether covariates change the contexts in which a word is used."""

    if transform and (no_transform or not vectors):
        raise FiaddError("--transform requires --vectors and conflicts with --no-transform.")
    if no_header:  # A column name such as 2 is not a valid name in a formula without backticks.
        formula = re.sub(r"(?<![\w`])(\d+)(?![\w`])", r"`\1`", formula)
    columns = [text, *parse_formula(formula).columns, *filter(None, [cluster, annotator])]
    table = read_table(
        file,
        columns=list(dict.fromkeys(columns)),
        encoding=encoding,
        sheet=sheet,
        has_header=not no_header,
        file_format=file_format,
        include_other_columns=False,
        text_column=text,
    )
    corpus = Corpus.from_texts(table[text], tokenized=tokenized)
    find_windows(corpus, word, window)  # Validate --word before loading the vectors.
    transform_matrix = read_transform(transform) if transform else None
    if vectors:
        word_vectors = read_vectors(vectors, keep=corpus.words)
    else:
        word_vectors = encoder_vectors(corpus, encoder, trust_remote_code=trust_remote_code)
    if transform_matrix is None and not no_transform:
        transform_matrix = learn_transform(corpus, word_vectors, window=window)
    contexts = embed_contexts(corpus, word, word_vectors, transform_matrix, window=window)
    result = fit_regression(
        contexts,
        table,
        formula,
        estimator=estimator.value,
        cluster=cluster or True,
        annotator=annotator,
        permutations=permutations,
        seed=seed,
    )

    if estimator is EstimatorOption.jackknife:
        print_status(
            f"{result.contexts:,} contexts, assumed independent: jackknife ignores clusters."
        )
    else:
        print_status(f"{result.contexts:,} contexts in {result.clusters:,} clusters.")
    for note in result.notes:
        print_status(note)
    words = explain_effects(result, contexts, word_vectors, top=top_words)
    word_lists = words.groupby(["coefficient", "direction"])["word"].agg(list).to_dict()
    values = result.table.drop(columns="test").astype(object)
    rows = values.where(values.notna(), None).to_dict("records")
    for row in rows:
        for direction in ("positive", "negative"):
            row[f"{direction}_words"] = word_lists.get((row["coefficient"], direction), [])
    if as_json:
        print_json(rows)
        return
    print_result(result.table.to_string(index=False, float_format="{:.4g}".format))
    for row in rows:
        if row["positive_words"] or row["negative_words"]:
            caveat = " (p > 0.05, so they may be noise)" if row["p_value"] > 0.05 else ""
            print_result(
                f"\nNearest words for {row['coefficient']}{caveat}\n"
                f"  positive: {', '.join(row['positive_words'])}\n"
                f"  negative: {', '.join(row['negative_words'])}"
            )
