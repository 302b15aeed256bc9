"""CSV and TSV. The reader selects the delimiter under which the header has the required columns."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fiadd.errors import FiaddError
from fiadd.io.cells import MAX_CELL_LENGTH, is_blank
from fiadd.io.formats import create_text_file
from fiadd.io.header import (
    check_header,
    count_matching_columns,
    count_row_widths,
    detect_header,
    get_column_names,
    iter_data_rows,
    make_numbered_header,
    take_leading_rows,
)
from fiadd.io.source import MAX_LINE_LENGTH, TableSource
from fiadd.io.table_reader import Batch, Row, TableReader, batch_rows

logger = logging.getLogger(__name__)

_DELIMITERS = ",\t;|"
_SINGLE_COLUMN_DELIMITER = "\ud800"  # A lone surrogate does not occur in decoded text.
_QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')
# A cell that a spreadsheet program may evaluate when it opens the file. Signed numbers are safe.
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.,]*(?:\de[-+]?\d+|%)?$|inf$))", re.IGNORECASE)


@dataclass(frozen=True)
class _Parser:
    """A file and the dialect in which to parse it."""

    source: TableSource
    delimiter: str
    skip_initial_space: bool = False
    has_quoting: bool = True

    def parse_lines(self, lines: Iterable[str], *, strict: bool = True) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            skipinitialspace=self.skip_initial_space,
            quoting=csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE,
            strict=strict,
        )

    def iter_rows(self, *, strict: bool = True) -> Iterator[Row]:
        reader = self.parse_lines(self.source.read_lines(), strict=strict)
        row_number = 0
        try:
            for row_number, cells in enumerate(reader, 1):
                yield row_number, cells
        except csv.Error as error:
            raise FiaddError(
                f"{self.source}, row {row_number + 1}: a quotation mark is not closed at the end "
                f"of the cell, or the cell exceeds {MAX_CELL_LENGTH:,} characters ({error}). "
                'A cell that contains " must be quoted, with that character doubled.'
            ) from None

    def read_leading_rows(self) -> list[Row]:
        return take_leading_rows(self.iter_rows(strict=False))


def open_delimited(source: TableSource, columns: Sequence[str]) -> TableReader:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    if source.has_header:
        parser = _detect_dialect(source, columns)
        header = detect_header(parser.read_leading_rows(), columns)
    else:
        parser, header = _detect_headerless_dialect(source)
    leading_rows = parser.read_leading_rows()
    check_header(source, leading_rows, header, columns)
    if _has_literal_quotes(parser, header):
        parser = replace(parser, has_quoting=False)
    column_count = len(header[1])
    # Some programs end every data row, but not the header, with a delimiter.
    has_trailing_delimiter = all(
        len(cells) > column_count for _, cells in iter_data_rows(leading_rows, header)
    )
    return TableReader(
        get_column_names(header),
        lambda: batch_rows(_iter_valid_rows(parser, header, has_trailing_delimiter), column_count),
    )


def _detect_dialect(source: TableSource, columns: Sequence[str]) -> _Parser:
    def read_header(parser: _Parser) -> Row:
        return detect_header(parser.read_leading_rows(), columns)

    def score_parser(parser: _Parser) -> tuple[int, int, int]:
        header = read_header(parser)
        if header[0] == 1:
            source.check_column_count(len(header[1]))
        return count_matching_columns(header, columns), len(header[1]) > 1, -header[0]

    candidates = [_Parser(source, delimiter, skip_initial_space=True) for delimiter in _DELIMITERS]
    skipping_spaces = max(candidates, key=score_parser)
    keeping_spaces = replace(skipping_spaces, skip_initial_space=False)
    _, cells = read_header(keeping_spaces)
    if len(cells) == 1:
        return replace(keeping_spaces, delimiter=_SINGLE_COLUMN_DELIMITER)
    return skipping_spaces if all(cell.startswith(" ") for cell in cells[1:]) else keeping_spaces


def _detect_headerless_dialect(source: TableSource) -> tuple[_Parser, Row]:
    """Select the delimiter that splits most leading rows into the same number of cells."""
    best_count, best_parser, best_width = 0, _Parser(source, _SINGLE_COLUMN_DELIMITER), 1
    for delimiter in _DELIMITERS if source.file_format == "csv" else "\t":
        parser = _Parser(source, delimiter)
        widths = count_row_widths(parser.read_leading_rows())
        if delimiter == "\t":  # A stray quote may have merged the rows.
            unquoted = count_row_widths(replace(parser, has_quoting=False).read_leading_rows())
            widths = widths if 1 in unquoted and 1 not in widths else unquoted
        for width, count in widths.most_common(1):
            if width > 1 and count > best_count:
                best_count, best_parser, best_width = count, parser, width
    return best_parser, make_numbered_header(best_width)


def _has_literal_quotes(parser: _Parser, header: Row) -> bool:
    """Return True if every line is a row, and quoting would merge rows or fail.

    Many tab-separated corpora and lists of posts are written without quoting.
    """
    column_count = len(header[1])
    if parser.delimiter != "\t" and (column_count > 1 or parser.source.file_format == "csv"):
        return False
    has_unescaped_quote, short_count, row_count = False, 0, 0
    for _, cells in iter_data_rows(replace(parser, has_quoting=False).iter_rows(), header):
        if not min(column_count, 2) <= len(cells) <= column_count:
            return False
        row_count += 1
        short_count += len(cells) < column_count
        has_unescaped_quote = has_unescaped_quote or any(
            cell[:1] == '"' and not _QUOTED_CELL.fullmatch(cell) for cell in cells
        )
    if not has_unescaped_quote:
        return False
    try:
        return _has_merged_rows(parser, header)
    except csv.Error:
        return 2 * short_count < row_count


def _has_merged_rows(parser: _Parser, header: Row) -> bool:
    """Return True if a quoted cell that spans several lines is more likely to be several rows."""
    lines: list[str] = []

    def collect_lines() -> Iterator[str]:
        for line in parser.source.read_lines():
            lines.append(line)
            yield line

    is_single_column, has_multiline_cell = len(header[1]) == 1, False
    for row_number, cells in enumerate(parser.parse_lines(collect_lines()), 1):
        if len(lines) > 1 or row_number == header[0]:
            is_fully_quoted = "".join(lines).rstrip("\r\n") == _quote_row(cells, "\t")
            if is_fully_quoted and row_number == header[0]:
                return False
            if not is_fully_quoted and any(map(_resembles_rows, cells)):
                return True
            has_multiline_cell |= len(lines) > 1
        lines.clear()
    if is_single_column and has_multiline_cell and parser.source.file_format == "tsv":
        logger.warning(
            "%s has quoted cells that span several lines. If each line is a post, pass "
            "--format txt.",
            parser.source,
        )
    return is_single_column and parser.source.file_format == "txt"


def _resembles_rows(cell: str) -> bool:
    return "\t" in cell and ("\n" in cell or "\r" in cell)


def _quote_row(cells: Iterable[str], delimiter: str) -> str:
    return delimiter.join('"' + cell.replace('"', '""') + '"' for cell in cells)


def _iter_valid_rows(parser: _Parser, header: Row, has_trailing_delimiter: bool) -> Iterator[Row]:
    column_count = len(header[1])
    for row_number, cells in iter_data_rows(parser.iter_rows(), header):
        is_too_long = len(cells) > column_count and not (
            has_trailing_delimiter and all(map(is_blank, cells[column_count:]))
        )
        # Manually typed rows often omit trailing empty cells, but a single cell is malformed.
        if is_too_long or len(cells) < min(column_count, 2):
            raise FiaddError(
                f"{parser.source}, row {row_number}: the header has {column_count} cells, but this "
                f"row has {len(cells)}. Quote any text that contains {parser.delimiter!r} or a "
                "line break, and delete lines that are not part of the table."
            )
        yield row_number, cells[:column_count]


def write_delimited(
    path: Path,
    header: Sequence[str],
    batches: Iterable[Batch],
    delimiter: str,
    escape_formulas: bool,
) -> None:
    """Write CSV or TSV, quoting more than the minimum where the reader could misread a row."""

    def escape_texts(texts: Sequence[str]) -> Sequence[str]:
        if not escape_formulas:
            return texts
        return [f"'{text}" if _FORMULA.match(text) else text for text in texts]

    with create_text_file(path, "replace") as file:
        quoting_writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL)
        writer = csv.writer(file, delimiter=delimiter) if len(header) > 1 else quoting_writer
        writer.writerow(escape_texts(header))
        for batch in batches:
            columns = (escape_texts(batch.get_texts(i)) for i in range(len(header)))
            for row in zip(*columns, strict=True):
                is_ambiguous = delimiter == "\t" and any(map(_resembles_rows, row))
                (quoting_writer if is_ambiguous else writer).writerow(row)


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `write_table` puts before a cell that resembles a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
