"""A chunk of CSV text as columns, by the standard library's strict reader."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bnem.cases.cells import TextColumn
from bnem.errors import counted
from bnem.runtime.arrays import Ints

csv.field_size_limit(2**31 - 1)  # rows have a limit of their own, which is reported with its line


class Dialect(NamedTuple):
    delimiter: str
    width: int
    columns: Sequence[int]  # those wanted
    pad_short_rows: bool


@dataclass
class Parsed:
    """Lines count from 0 at the start of the chunk."""

    columns: dict[int, TextColumn]
    lines: Ints
    line_count: int
    multiline: int | None = None
    faults: list[tuple[int, str]] = field(default_factory=list)
    unfinished: str = ""  # a last row whose quote is still open; `line_count` leaves it out


def unpadded(text: str, delimiter: str) -> str:
    """Without the spaces around quoted cells. Other cells keep theirs, so that they can be written back."""
    if delimiter == " " or '"' not in text or (' "' not in text and '" ' not in text):
        return text
    stop = re.escape(delimiter) + r"\r\n"
    return re.sub(rf'(?<![^{stop}]) *+("(?:[^"]++|"")*+(?:"|\Z))(?: ++(?![^{stop}]))?', r"\1", text)


def parse(text: str, dialect: Dialect) -> Parsed:
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=dialect.delimiter, strict=True)
    parsed = Parsed({}, np.zeros(0, np.int64), 0)
    rows: list[list[str]] = []
    starts: list[int] = []
    while (line := reader.line_num) < len(lines):
        try:
            row = next(reader)
        except csv.Error as error:
            if "unexpected end of data" in str(error):
                parsed.unfinished = "".join(lines[line:])
                break
            parsed.faults.append((line, _bad_quote(reader.line_num - 1 - line)))
            continue
        if reader.line_num > line + 1 and parsed.multiline is None:
            parsed.multiline = line
        if len(row) != dialect.width:
            if not "".join(row).strip("\x1a \t\xa0"):
                continue
            if len(row) > dialect.width or not dialect.pad_short_rows:
                parsed.faults.append((line, _bad_width(len(row), dialect.width)))
                continue
            row += [""] * (dialect.width - len(row))
        rows.append(row)
        starts.append(line)
    cells = list(zip(*rows)) or [()] * dialect.width
    parsed.columns = {column: TextColumn.of(cells[column]) for column in dialect.columns}
    parsed.lines, parsed.line_count = np.array(starts, np.int64), line
    return parsed


def _bad_quote(lines_later: int) -> str:
    if lines_later:
        return "a quote opens in this row and is not closed properly. Close it, or double a quote that is text."
    return "a cell goes on after its closing quote. Quote the whole cell, and double a quote that is text."


def _bad_width(found: int, width: int) -> str:
    start = f"this row has {counted(found, 'field')}, but the header has {width}.\n"
    if found > width:
        return start + "Quote a cell that holds the separator, remove stray separators, or check --delimiter."
    return (
        start
        + "Remove a footer, and export a cut-off file again. If trailing blanks are dropped, pass --pad-short-rows."
    )
