"""The fast reader of CSV: it splits a chunk of regular rows into columns, in kernels/scanner.cpp.

It gives up on anything irregular (a wrong width, a cell that spans lines, a stray quote, a lone carriage return),
and the strict reader then reads that chunk or says what is wrong with it.

In a continuous column, plain numbers can go straight to floats. The first cell of each *shape* in a chunk, such as
1.5 or 12.500, stays text, so that the check of decimal marks sees every way in which the numbers are written.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.sources.parser import Dialect, Parsed
from bnem.data.text import NumberTests, TextColumn

_IRREGULAR, _TABLE_FULL = -1, -2  # in place of a number of rows
_SLOT_FIELDS = 4
_WINDOW = 64  # bytes that a kernel may write at once
_EXPECTED_STATES = 16  # in a column; the hash table starts with room for these
_GROWTH = 32  # a full table means scanning again, so it grows in large steps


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

    def texts(self, raw: bytes) -> list[list[str]]:
        """[column]: its distinct cells, in order of appearance."""
        found = self.found[: self.counts.sum()]
        spans = np.ascontiguousarray(found[np.argsort(found[:, 0], kind="stable"), 1:])
        joined = np.empty(np.diff(spans).sum() + len(spans), np.uint8)
        size = kernels.join_cells(raw, spans, joined)
        texts = joined[:size].tobytes().decode(errors="surrogatepass").split("\n")
        return [texts[start:end] for start, end in pairwise(starts_of(self.counts).tolist())]


def scan(text: str, dialect: Dialect, tests: NumberTests | None = None) -> Parsed | None:
    """The wanted columns of a chunk of whole lines, or None if it is irregular.

    In the columns that have one of the `tests`, the plain numbers that pass it are given as floats.
    """
    if not dialect.delimiter.isascii() or dialect.delimiter.isdigit() or dialect.delimiter == "\0" or not text:
        return None
    tests = tests or {}
    raw = text.encode(errors="surrogatepass")
    if not raw.endswith(b"\n"):
        raw += b"\n"
    line_count = kernels.count_newlines(raw)
    most_rows = min(line_count, len(raw) // dialect.width) | 1  # columns a power of two apart would share cache lines
    text_fields = [field for field in dialect.columns if field not in tests]
    number_fields = [field for field in dialect.columns if field in tests]
    which = np.empty((len(text_fields), most_rows), np.int32)
    spans = np.empty((len(number_fields), most_rows, 2), np.int32)
    lines = np.empty(most_rows, np.int64)
    columns = (_columns_of(text_fields, dialect.width), _columns_of(number_fields, dialect.width), which, spans)

    rows, distinct = _deduplicated(
        lambda table: kernels.scan_rows(raw, ord(dialect.delimiter), columns, table, lines), *which.shape
    )
    if rows == _IRREGULAR:
        return None
    parsed = Parsed({}, lines[:rows], line_count)
    for field, texts, own in zip(text_fields, distinct.texts(raw), which):
        parsed.columns[field] = TextColumn(texts, own[:rows])
    for field, own in zip(number_fields, spans):
        parsed.columns[field], parsed.numbers[field] = _continuous_column(raw, own[:rows], tests[field])
    return parsed


def _columns_of(fields: list[int], width: int) -> Ints:
    """For each field of a row, its place among `fields`, or -1."""
    columns = np.full(width, -1, np.int32)
    columns[fields] = np.arange(len(fields))
    return columns


def _deduplicated(fill: Callable[[_DistinctCells], int], columns: int, rows: int) -> tuple[int, _DistinctCells]:
    """The result of a kernel that fills a hash table, and that table. It is run again until the table is big enough."""
    room = _EXPECTED_STATES * columns
    while (result := fill(table := _DistinctCells.empty(columns, room))) == _TABLE_FULL:
        room = min(_GROWTH * room, columns * rows)
    return result, table


def _continuous_column(raw: bytes, spans: Ints, test: Callable[[Floats], Bools]) -> tuple[TextColumn, Floats]:
    """The cells that stay text, with the others empty, and the values of those others, with NaN for the rest."""
    lengths = spans[:, 1] - spans[:, 0]
    values, shapes = _plain_numbers(raw, spans, int(lengths.sum()))
    needs_text = ~test(values) & (lengths > 0)
    kernels.mark_first_of_each_shape(shapes, needs_text)

    rows = np.flatnonzero(needs_text)
    which = np.empty(len(rows), np.int32)
    _, distinct = _deduplicated(lambda table: kernels.deduplicate_cells(raw, spans[rows], table, which), 1, len(rows))
    values[rows] = np.nan
    return TextColumn(distinct.texts(raw)[0], which).spread(needs_text), values


def _plain_numbers(raw: bytes, spans: Ints, size: int) -> tuple[Floats, Ints]:
    """The float nearest to each cell that is a plain number, or else NaN, and its shape. `size` is their bytes."""
    import pyarrow

    rows = len(spans)
    shapes = np.empty(rows, np.int16)
    offsets = np.empty(rows + 1, np.int32)
    digits = np.empty(size + rows * len("nan") + _WINDOW, np.uint8)
    kernels.gather_numbers(raw, spans, shapes, offsets, digits)
    floats = pyarrow.StringArray.from_buffers(rows, pyarrow.py_buffer(offsets), pyarrow.py_buffer(digits)).cast(
        "double"
    )
    return np.from_dlpack(floats).copy(), shapes  # `to_numpy` would import pandas
