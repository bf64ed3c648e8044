"""A chunk of CSV text as columns, by the standard library's strict reader."""

import importlib.util
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.sources.chunks import FILLER
from bnem.data.text import TextColumn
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
    numbers: dict[int, Floats] = field(default_factory=dict)  # as in a TextBlock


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
    """The rows of a chunk. Malformed ones are listed as faults. An empty line is a row only if there is one column."""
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
        if reader.line_num > start + 1 and multiline is None:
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
