from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fiadd.errors import FiaddError
from fiadd.io import read_labeled_file
from fiadd.io.labels import parse_labels

CASES = Path(__file__).parents[1] / "cases"


def write_and_read(tmp_path, labels, posts=None, implied="", **options):
    posts = posts or [f"post {n}" for n in range(len(labels))]
    frame = pd.DataFrame({"post": posts, "category": labels, "meaning": implied})
    frame.to_csv(tmp_path / "a.csv", index=False)
    return read_labeled_file(
        tmp_path / "a.csv", text="post", label="category", implied="meaning", **options
    )


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (
            ["Rude", " rude ", "rude", "not  rude", "NOT RUDE", "not rude"],
            ["rude"] * 3 + ["not rude"] * 3,
        ),
        (["1.0", "1", "0.0", "007"], ["1", "1", "0", "007"]),
        (["1,000", "1", "20,000", "20"], ["1,000", "1", "20,000", "20"]),
        (["1,0", "1", "0,00", "0"], ["1", "1", "0", "0"]),
        (["TRUE", "true", "1.0", "False", "0", "False"], ["1", "1", "1", "0", "0", "0"]),
        (["True", "False", "False"], ["True", "False", "False"]),
        (["NA", "EU", "1"], ["NA", "EU", "1"]),
        (["[removed]", "[kept]"], ["[removed]", "[kept]"]),
        (["NA", "None", "null"], ["NA", "None", "null"]),
        (["cafe\u0301", "café", "tea"], ["café", "café", "tea"]),
    ],
)
def test_label_spellings_map_to_one_class(tmp_path, spellings, expected):
    assert write_and_read(tmp_path, spellings).labels == expected
    assert parse_labels(spellings) == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "A", "a "], "only one class"),
        (["a", "", "b", " "], "missing labels, in rows 3, 5"),
        (["0.25", "1", "-0.5", "unsure"], "continuous score"),
        (["0", "NA", "1"], "missing labels, in row 3. Among numbers, 'NA'"),
        (["True", "#N/A", "False", "null"], "missing labels, in rows 3, 5"),
        (["['a']", "['a', 'b']"], "row 3.*Multi-label"),
        (["[0 1]", "[1 0]"], "row 2.*Multi-label"),
        (["[apple]", "[apple, pear]"], "row 3.*Multi-label"),
        (["{apple}", "{apple,pear}"], "row 3.*Multi-label"),
        (["('a',)", "('a', 'b')"], "row 3.*Multi-label"),
        (["a", 'c("a", "b")'], "row 3.*Multi-label"),
        (["0,25", "0,5", "0,25"], "continuous score"),
        (list(range(30)), "30 different values in 30 rows"),
        (list(range(1001)) * 2, "limit is 1,000"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_invalid_labels_raise_with_column_name(tmp_path, labels, message):
    with pytest.raises(FiaddError, match=f"Column 'category'.*{message}"):
        write_and_read(tmp_path, labels)


def test_row_with_empty_text_is_dropped_from_every_column(tmp_path, caplog):
    dataset = write_and_read(
        tmp_path, ["x", "y", "z"], ["NA", " ", " cafe\u0301\r\nb "], ["", "lost", "null"]
    )
    assert dataset.texts == ["NA", "café\nb"]
    assert (dataset.labels, dataset.implied, dataset.row_numbers) == (
        ["x", "z"],
        [None, "null"],
        [2, 4],
    )
    assert "'post' is empty: 3" in caplog.text


def test_booleans_and_digits_are_two_classes():
    dataset = read_labeled_file(CASES / "mixed_boolean_labels.csv", text="text", label="label")
    assert dataset.labels == ["0", "1"] * 20


def test_intervals_and_parenthesized_words_are_single_labels(tmp_path):
    labels = ["(0, 10]", "[10, 20)", "(none)", "[deleted]", "(other, unclear)"]
    assert write_and_read(tmp_path, labels).labels == labels


def test_list_labels_are_rejected():
    with pytest.raises(FiaddError, match="Multi-label targets are unsupported"):
        read_labeled_file(CASES / "list_labels.jsonl", text="text", label="labels")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2, 10], [2, 10]),
        ([True, False], [True, False]),
        ([True, 0, 1.0], [1, 0, 1]),
        ([1, "1", False], ["1", "1", "0"]),
    ],
)
def test_python_labels_keep_their_type_unless_mixed(values, expected):
    assert repr(parse_labels(values)) == repr(expected)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        *((value, "missing labels, at position 1") for value in [None, np.nan, pd.NA, " ", "NA"]),
        *((value, "Multi-label") for value in [["a", "b"], {"a"}, np.array([0, 1])]),
    ],
    ids=str,
)
def test_missing_and_multi_label_python_values_raise(value, message):
    with pytest.raises(FiaddError, match=message):
        parse_labels([0, value, 1])


def test_rows_without_a_group_are_not_grouped_together(tmp_path):
    dataset = write_and_read(tmp_path, list("xyxy"), implied=["t", "", "t", ""], group="meaning")
    assert pd.factorize(pd.Series(dataset.groups))[0].tolist() == [0, 1, 0, 2]


def test_text_and_label_columns_must_differ(tmp_path):
    with pytest.raises(FiaddError, match="own column"):
        read_labeled_file(tmp_path / "a.csv", text="post", label="Post")


def test_declared_labels_override_most_frequent_spelling(tmp_path):
    dataset = write_and_read(tmp_path, ["rude", "rude", "1.0"], declared_labels=["Rude", "1"])
    assert dataset.labels == ["Rude", "Rude", "1"]


@pytest.mark.parametrize(
    ("declared", "message"),
    [(["a", "c"], "undeclared labels 'b'"), (["a", "b", "c"], "not contain the declared.*'c'")],
)
def test_file_must_contain_exactly_the_declared_labels(tmp_path, declared, message):
    with pytest.raises(FiaddError, match=message):
        write_and_read(
            tmp_path,
            ["a", "b", "c"],
            ["one", "two", ""],
            declared_labels=declared,
            keep_empty_rows=True,
        )


def read_columns(tmp_path, rows, **arguments):
    path = tmp_path / "posts.csv"
    path.write_text("\n".join(["text,label,extra", *rows]), encoding="utf-8")
    return read_labeled_file(path, text="text", label="label", **arguments)


def test_split_names_are_parsed_in_any_case(tmp_path):
    cells = ["TRAIN", " Dev", "val", "Valid", "validation", "Test"]
    rows = [f"post {index},{index % 2},{cell}" for index, cell in enumerate(cells)]
    posts = read_columns(tmp_path, [",,", *rows], split="extra")
    assert posts.splits == ["train", *["validation"] * 4, "test"]


def test_kept_empty_row_needs_no_split(tmp_path):
    rows = ["a,0,train", ",1,", "b,1,test"]
    posts = read_columns(tmp_path, rows, split="extra", keep_empty_rows=True)
    assert posts.splits == ["train", "", "test"]


def test_ids_and_items_keep_their_spelling(tmp_path):
    posts = read_columns(tmp_path, ["a,0,007", "b,1,7"], id="extra", item="text")
    assert (posts.ids, posts.items) == (["007", "7"], ["a", "b"])


@pytest.mark.parametrize(
    ("argument", "cells", "message"),
    [
        ("split", ["train", "holdout"], "unknown splits 'holdout', in rows 3"),
        ("split", ["train", " "], "'extra' of .* is empty in rows 3"),
        ("split", ["dev", "test"], "no train rows"),
        ("id", ["1", "1"], "must be unique, but it repeats '1'"),
        ("id", ["", "1"], "is empty in rows 2"),
        ("item", ["1", ""], "is empty in rows 3"),
    ],
)
def test_invalid_split_id_or_item_is_rejected(tmp_path, argument, cells, message):
    with pytest.raises(FiaddError, match=message):
        read_columns(tmp_path, [f"a,0,{cells[0]}", f"b,1,{cells[1]}"], **{argument: "extra"})
