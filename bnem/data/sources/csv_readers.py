"""Two readers that cut a chunk of CSV text into columns.

`parse` is the standard library's strict reader. `scan` is the fast one, in kernels/scanner.cpp. It gives up on anything
irregular (a wrong width, a cell that spans lines, a stray quote, a lone carriage return), and `parse` then reads that
chunk or says what is wrong with it.
"""

import functools
import importlib.util
import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from types import ModuleType
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.sources.base import FloatTests, PackedTexts, StackedColumns, TextColumn
from bnem.data.streams import FILLER, Chunk, PlainLines
from bnem.errors import Problem, counted


def _private_csv_module() -> ModuleType:
    """A second instance of the module behind `csv`. Its limit on a cell's length is not shared with other code."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)  # rows have a limit of their own, which is reported with its line
    return module


csv = _private_csv_module()


class Dialect(NamedTuple):
    """How to cut a file's rows into cells, and which of them to keep."""

    delimiter: str
    width: int  # the number of cells in a row
    columns: Sequence[int]  # those wanted
    pad_short_rows: bool


@dataclass
class Parsed:
    """The rows of one chunk, as columns. Lines count from 0 at the start of the chunk."""

    columns: dict[int, TextColumn]
    lines: Ints  # [row]: the line on which it starts
    line_count: int
    multiline: int | None = None  # the line of the first row that spans lines
    faults: list[Problem] = field(default_factory=list)
    unfinished: str = ""  # a last row whose quote is still open; `line_count` leaves it out
    floats: dict[int, Floats] = field(default_factory=dict)  # as in a TextBlock
    numerals: dict[int, Callable[[], TextColumn]] = field(default_factory=dict)  # likewise


def unpadded(text: str, delimiter: str) -> str:
    """The text without spaces around quoted cells. Other cells keep theirs, so that they can be written back."""
    if delimiter == " " or '"' not in text:
        return text
    if ' "' not in text and '" ' not in text:
        return text
    boundary = re.escape(delimiter) + r"\r\n"
    leading_spaces = rf"(?<![^{boundary}]) *+"
    quoted_cell = r'"(?:[^"]++|"")*+(?:"|\Z)'  # it may still be open where the text ends
    trailing_spaces = rf" ++(?![^{boundary}])"
    return re.sub(f"{leading_spaces}({quoted_cell})(?:{trailing_spaces})?", r"\1", text)


def parse(text: str, dialect: Dialect) -> Parsed:
    """The rows of a chunk, by the strict reader. Malformed ones are listed as faults.

    An empty line is a row only if there is one column.
    """
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=dialect.delimiter, strict=True)
    rows: list[list[str]] = []
    starts: list[int] = []
    faults: list[Problem] = []
    multiline = None
    line_count = len(lines)
    while reader.line_num < len(lines):
        start = reader.line_num
        try:
            row = next(reader)
        except csv.Error as error:
            if "unexpected end of data" in str(error):  # the next chunk may close the quote
                line_count = start
                break
            faults.append(Problem(_bad_quote(spans_lines=reader.line_num > start + 1), line=start))
            continue
        if reader.line_num > start + 1 and multiline is None and _swallows_rows(row, dialect):
            multiline = start
        if not row and dialect.width == 1:
            row = [""]
        if len(row) != dialect.width:
            if not "".join(row).strip(FILLER):
                continue
            if len(row) > dialect.width or not dialect.pad_short_rows:
                faults.append(Problem(_bad_width(len(row), dialect.width), line=start))
                continue
            row += [""] * (dialect.width - len(row))
        rows.append(row)
        starts.append(start)
    return Parsed(
        columns=_columns_of(rows, dialect.columns),
        lines=np.array(starts, np.int64),
        line_count=line_count,
        multiline=multiline,
        faults=faults,
        unfinished="".join(lines[line_count:]),
    )


def _columns_of(rows: list[list[str]], wanted: Sequence[int]) -> dict[int, TextColumn]:
    if not rows:
        return {position: TextColumn.of([]) for position in wanted}
    columns = list(zip(*rows))
    return {position: TextColumn.of(columns[position]) for position in wanted}


def _swallows_rows(row: list[str], dialect: Dialect) -> bool:
    """Whether a cell that spans lines has just the separators that the rows between two stray quotes would have."""
    for position, cell in enumerate(row):
        lines = re.split(r"[\r\n]+", cell)
        if len(lines) == 1:
            continue
        separators = cell.count(dialect.delimiter)
        if dialect.pad_short_rows and separators:
            return True
        as_in_rows = math.isclose(separators, (len(lines) - 1) * (dialect.width - 1), rel_tol=0.1)
        if as_in_rows and lines[-1].count(dialect.delimiter) == position:
            return True
    return False


def _bad_quote(spans_lines: bool) -> str:
    if spans_lines:
        return "a quote opens in this row and is not closed properly. Close it, or double a quote that is text."
    return "a cell goes on after its closing quote. Quote the whole cell, and double a quote that is text."


def _bad_width(found: int, width: int) -> str:
    if found > width:
        fix = "Quote a cell that holds the separator, remove stray separators, or check --delimiter."
    else:
        fix = "Remove a footer, and export a cut-off file again. If trailing blanks are dropped, pass --pad-short-rows."
    return f"this row has {counted(found, 'field')}, but the header has {width}.\n{fix}"


# The fast reader.


_IRREGULAR, _TABLE_FULL = -1, -2  # in place of a number of rows
_SLOT_FIELDS = 4
_FIRST, _RECENT = 8, 128  # cells in each column's two caches
_ROWS_AT_ONCE = 128
_WINDOW = 64  # bytes that a kernel may write at once
_EXPECTED_STATES = 16  # in a column; the hash table starts with room for these
_MOST_IN_16_BITS = 30_000  # distinct cells, with room for the few that a column is given later
_GROWTH = 32  # a full table means scanning again, so it grows in large steps

_Utf8 = bytes | str  # a string only if it is ASCII, which a kernel reads where it lies


class _DistinctCells(NamedTuple):
    """A hash table of the distinct cells of some columns."""

    slots: Ints
    found: Ints  # [distinct cell, 3]: its column, start and end
    counts: Ints  # [column]: its distinct cells
    total: int = 0

    @classmethod
    def empty(cls, columns: int, room: int) -> "_DistinctCells":
        slots = np.zeros((2 << room.bit_length(), _SLOT_FIELDS), np.uint64)  # at most half will be filled
        return cls(slots, np.empty((room, 3), np.int32), np.zeros(columns, np.int32))

    def texts(self, raw: _Utf8) -> list[list[str]]:
        """[column]: its distinct cells, in order of appearance."""
        found = self.found[: self.counts.sum()]
        texts = list(_packed(raw, np.ascontiguousarray(found[np.argsort(found[:, 0], kind="stable"), 1:])))
        return [texts[start:end] for start, end in pairwise(starts_of(self.counts).tolist())]


def scan(text: Chunk, dialect: Dialect, tests: FloatTests | None = None) -> Parsed | None:
    """The rows of a chunk, by the fast reader, or None if the chunk is irregular.

    In the columns that have one of the `tests`, the plain numbers that pass it are given as floats. The first of each
    *shape*, such as 1.5 or 12.500, stays text, so that the check of decimal marks sees every way of writing them.
    """
    if not dialect.delimiter.isascii() or dialect.delimiter.isdigit() or dialect.delimiter == "\0" or not text:
        return None
    tests = tests or {}
    raw, line_count = text if isinstance(text, PlainLines) else _whole_lines(text)
    most_rows = (min(line_count, len(raw) // dialect.width) + 1) | 1  # odd, or the columns would compete for the cache
    as_text = np.array([position for position in dialect.columns if position not in tests], np.int64)
    as_floats = np.array([position for position in dialect.columns if position in tests], np.int64)
    which = np.empty((len(as_text), most_rows), np.int16)
    spans = np.empty((len(as_floats), most_rows, 2), np.int32)
    lines = np.empty(most_rows, np.int64)
    rows_at_once = min(_ROWS_AT_ONCE, most_rows)
    bounds = np.empty((2, 1 + rows_at_once * dialect.width + 2 * _WINDOW), np.int32)

    def scan_rows(table: _DistinctCells) -> int:
        nonlocal which
        kernel = kernels.scan_rows_int16
        if len(table.found) > _MOST_IN_16_BITS:
            kernel, which = kernels.scan_rows_int32, np.empty(which.shape, np.int32)
        columns = (as_text, as_floats, which, spans, lines)
        caches = [np.zeros((len(as_text), 2, size), np.uint64) for size in (_FIRST, _RECENT)]
        scratch = (rows_at_once, *bounds, *caches)
        return kernel(raw, ord(dialect.delimiter), dialect.width, columns, scratch, table)

    rows, distinct = _deduplicated(scan_rows, *which.shape)
    if rows == _IRREGULAR:
        return None
    texts = dict(zip(as_text.tolist(), distinct.texts(raw)))
    parsed = Parsed(StackedColumns(texts, which, rows), lines[:rows], line_count)
    for position, own in zip(as_floats.tolist(), spans):
        parsed.columns[position], parsed.floats[position] = _continuous_column(raw, own[:rows], tests[position])
        parsed.numerals[position] = functools.partial(_packed_column, raw, own[:rows])
    return parsed


def _whole_lines(text: str) -> tuple[_Utf8, int]:
    """The text with its last line ended, and the number of its lines."""
    if not text.endswith("\n"):
        text += "\n"
    raw = text if text.isascii() else text.encode(errors="surrogatepass")
    return raw, kernels.count_newlines(raw)


def _deduplicated(fill: Callable[[_DistinctCells], int], columns: int, rows: int) -> tuple[int, _DistinctCells]:
    """The result of a kernel that fills a hash table, and that table. It is run again until the table is big enough."""
    room = _EXPECTED_STATES * columns
    while (result := fill(table := _DistinctCells.empty(columns, room))) == _TABLE_FULL:
        room = min(_GROWTH * room, columns * rows)
    return result, table


def _continuous_column(raw: _Utf8, spans: Ints, test: Callable[[Floats], Bools]) -> tuple[TextColumn, Floats]:
    """The cells that stay text, with the others empty, and the values of those others, with NaN for the rest."""
    lengths = spans[:, 1] - spans[:, 0]
    values, shapes = _plain_numbers(raw, spans)
    needs_text = ~test(values) & (lengths > 0)
    kernels.mark_first_of_each_shape(shapes, needs_text)

    values[needs_text] = np.nan
    others = spans[needs_text]
    which = np.empty(len(others), np.int32)
    _, distinct = _deduplicated(lambda table: kernels.deduplicate_cells(raw, others, table, which), 1, len(others))
    return TextColumn(distinct.texts(raw)[0], which).spread(needs_text), values


def _packed_column(raw: _Utf8, spans: Ints) -> TextColumn:
    return TextColumn(_packed(raw, spans), np.arange(len(spans)))


def _packed(raw: _Utf8, spans: Ints) -> PackedTexts:
    """The texts of some cells, without CSV's quoting."""
    data = np.empty((spans[:, 1] - spans[:, 0]).sum() + len(spans), np.uint8)
    starts = np.empty(len(spans) + 1, np.int64)
    kernels.join_cells(raw, spans, data, starts)
    return PackedTexts(data[: starts[-1]].tobytes(), starts)


def _plain_numbers(raw: _Utf8, spans: Ints) -> tuple[Floats, Ints]:
    """The float nearest to each cell that is a plain number, or else NaN, and its shape."""
    values, shapes = np.empty(len(spans)), np.empty(len(spans), np.int16)
    kernels.read_short_numbers(raw, spans, shapes, values)
    long = np.flatnonzero(np.isnan(values) & (shapes > 0))
    if len(long):
        values[long] = _long_numbers(raw, spans.take(long, axis=0))
    return values, shapes


def _long_numbers(raw: _Utf8, spans: Ints) -> Floats:
    """The floats nearest to some plain numbers that have many digits or an exponent."""
    import pyarrow

    offsets = np.empty(len(spans) + 1, np.int32)
    digits = np.empty((spans[:, 1] - spans[:, 0]).sum() + _WINDOW, np.uint8)
    kernels.gather_numbers(raw, spans, offsets, digits)
    texts = pyarrow.StringArray.from_buffers(len(spans), pyarrow.py_buffer(offsets), pyarrow.py_buffer(digits))
    return np.from_dlpack(texts.cast("double"))  # `to_numpy` would import pandas
