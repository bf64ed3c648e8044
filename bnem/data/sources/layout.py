"""Finding a CSV file's header and separator."""

import io
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from bnem.data.columns import match_headers
from bnem.data.options import ReadOptions
from bnem.data.sources.parser import csv, unpadded
from bnem.data.text import matcher_of
from bnem.errors import BnemError

SEPARATORS = ",;\t|"
HEADER_WINDOW = 50  # the header starts within this many lines


class Layout(NamedTuple):
    """A way to read a CSV file: the names of its columns, its separator, and where its data start."""

    names: Sequence[str]
    delimiter: str
    line: int  # of the header; 0 if there is none
    lines_before_data: int

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.names)


class _RowShape(NamedTuple):
    """What the rows of one table have in common."""

    delimiter: str
    width: int


def find_layout(head: str, name: str, wanted: Sequence[str], options: ReadOptions) -> Layout:
    """The layout of the file called `name`, whose text starts with `head`.

    The header is the earliest line that names most of `wanted`, or else the first that looks like a row of a table.
    """
    # A header that starts in the window may run on past it, in a quoted name.
    lines = list(itertools.islice(io.StringIO(head, newline=""), 2 * HEADER_WINDOW))
    if lines and "\0" in lines[0]:
        raise BnemError(f"this is not {options.encoding} text. If it is CSV, try --encoding utf-16-le.", name, line=1)
    separators = options.delimiter or SEPARATORS
    if options.columns:
        delimiter = _delimiter_for_width(lines, separators, len(options.columns))
        return Layout(options.columns, delimiter, line=0, lines_before_data=0)

    by_names = _line_naming_most(_candidates(lines, separators), wanted)
    if by_names is not None:
        return by_names
    candidates = list(_candidates(lines, separators))
    if not candidates:
        raise BnemError("the file is empty, so there are no cases.", name)
    return _first_table_row(candidates)


def header_row(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The index of the header among the rows of a sheet, found as it is among the lines of a CSV file."""
    filled = ((index, row) for index, row in enumerate(rows) if any(row))
    candidates = [[Layout(row, "", index + 1, index + 1)] for index, row in itertools.islice(filled, HEADER_WINDOW)]
    if not candidates:
        return 0
    layout = _line_naming_most(candidates, wanted) or _first_table_row(candidates)
    return layout.line - 1


def _candidates(lines: list[str], separators: str) -> Iterator[list[Layout]]:
    """For each line that is not empty, the layout that each separator gives if that line is the header."""
    for index, line in enumerate(lines[:HEADER_WINDOW]):
        if not line.strip():
            continue
        layouts = []
        for separator in separators:
            reader = csv.reader([unpadded(line, separator), *lines[index + 1 :]], delimiter=separator)
            names = next(reader)
            layouts.append(Layout(names, separator, line=index + 1, lines_before_data=index + reader.line_num))
        yield layouts


def _delimiter_for_width(lines: list[str], separators: str, width: int) -> str:
    """For a file with no header: the separator that cuts its first row into `width` cells, or else into the most."""
    layouts = next(_candidates(lines, separators), None)
    if layouts is None:
        return separators[0]
    for layout in layouts:
        if layout.width == width:
            return layout.delimiter
    return max(layouts, key=lambda layout: layout.width).delimiter


def _line_naming_most(candidates: Iterable[list[Layout]], wanted: Sequence[str]) -> Layout | None:
    """The earliest line that names most of `wanted`. Of two separators that do equally well, the wider wins."""
    matcher = matcher_of(wanted)

    def count_named(layout: Layout) -> int:
        return len(match_headers(layout.names, matcher))

    best = None
    most_named = 0
    for layouts in candidates:
        layout = max(layouts, key=lambda layout: (count_named(layout), layout.width))
        if count_named(layout) > most_named:
            best = layout
            most_named = count_named(layout)
        if most_named == len(wanted):
            break
    return best


def _first_table_row(candidates: list[list[Layout]]) -> Layout:
    """The first line that has the table's shape and is mostly filled. This skips titles, even padded ones."""
    by_shape: dict[_RowShape, list[Layout]] = defaultdict(list)
    for layouts in candidates:
        for layout in layouts:
            by_shape[_RowShape(layout.delimiter, layout.width)].append(layout)

    # A separator that never occurs gives every line one cell, so that shape is the last resort.
    plausible = [shape for shape, rows in by_shape.items() if shape.width > 1 and len(rows) >= len(candidates) / 2]
    commonest = max(plausible or by_shape, key=lambda shape: (len(by_shape[shape]), shape.width))

    rows = by_shape[commonest]
    without_hint = [row for row in rows if not row.names[0].lower().startswith("sep=")]  # Excel's first line
    if without_hint:
        rows = without_hint
    most_filled = max(_filled_cells(row) for row in rows)
    for row in rows:
        if _filled_cells(row) > most_filled / 2:
            return row
    return rows[0]  # no cell is filled


def _filled_cells(layout: Layout) -> int:
    return sum(1 for cell in layout.names if cell.strip())
