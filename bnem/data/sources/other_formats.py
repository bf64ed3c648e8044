"""Sources for JSON Lines, workbooks, Weka's ARFF files and Netica's case files."""

import csv
import io
import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, cast

import numpy as np

from bnem.data.sources.base import (
    FloatTests,
    Header,
    InMemorySource,
    TextBlock,
    TextColumn,
    match_headers,
    rows_per_block,
)
from bnem.data.sources.csv_source import header_row
from bnem.data.streams import numbered_lines, open_bytes
from bnem.errors import BnemError, Place, Problems, counted, listing, quoted
from bnem.options import ReadOptions
from bnem.text import matcher_of

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook


# JSON Lines: each line is an object, whose keys are the columns.


AS_JSON_LINES = "Save one object on each line, as pandas does with to_json(orient='records', lines=True)."

_MOST_KEYS = 100_000
_MOST_ROWS_PER_BLOCK = 20_000  # the objects are held with all their keys, wanted or not

JsonObject = dict[str, object]


class JsonLinesSource:
    """JSON Lines. It is read twice, first for the keys, since a new one may appear on any line."""

    def __init__(self, file: str | IO[bytes], place: Place, encoding: str) -> None:
        """`file` is a path, or an open file that can seek."""
        self.file = file
        self.place = place
        self.encoding = encoding
        self.header = Header(self._keys(), place, typed=True)

    def _keys(self) -> list[str]:
        """All the keys, in order of appearance."""
        keys: JsonObject = {}
        objects = 0
        for line, row in self._objects():
            keys |= row
            objects += 1
            if len(keys) > _MOST_KEYS:
                raise BnemError(f"this is past the limit of {_MOST_KEYS:,} keys. {AS_JSON_LINES}", self.place, line)
        if not keys:
            raise BnemError("the file is empty, so there are no cases.", self.place)
        if objects == 1 and all(isinstance(value, list | dict) for value in keys.values()):
            raise BnemError(f"this is one nested JSON object, not JSON Lines. {AS_JSON_LINES}", self.place)
        return list(keys)

    def _objects(self) -> Iterator[tuple[int, JsonObject]]:
        """Each object, after the number of its line."""
        with ExitStack() as stack:
            if isinstance(self.file, str):
                stream = open_bytes(self.file, stack)
            else:
                self.file.seek(0)
                stream = cast(io.BufferedReader, self.file)
            for line, text in numbered_lines(stream, self.place.name, self.encoding):
                if not text.isspace():
                    yield line, self._parse(text, line)

    def _parse(self, text: str, line: int) -> JsonObject:
        try:
            row = json.loads(text)
        except (ValueError, RecursionError) as error:
            reason = f"{error.msg}, character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else "too big"
            raise BnemError(f"this is no whole JSON object ({reason}).\n{AS_JSON_LINES}", self.place, line) from None
        if not isinstance(row, dict):
            raise BnemError(f"this line is JSON, but not an object.\n{AS_JSON_LINES}", self.place, line)
        return row

    def blocks(
        self, columns: Sequence[int], threads: int, problems: Problems, float_tests: FloatTests | None = None
    ) -> Iterator[TextBlock]:
        """The rows in order. A key that an object lacks is a blank."""
        objects = self._objects()
        while batch := list(itertools.islice(objects, min(rows_per_block(columns), _MOST_ROWS_PER_BLOCK))):
            texts = {}
            for position in columns:
                key = self.header.names[position]
                texts[position] = TextColumn.of([_json_text(row.get(key)) for _, row in batch])
            yield TextBlock(texts, lines=np.array([line for line, _ in batch]))


def _json_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return repr(value)


# Workbooks of Excel and OpenDocument.


_WHOLE_BELOW = 1e16  # from here on, Python writes a float with an exponent


def read_workbook(file: IO[bytes], place: Place, wanted: Sequence[str], options: ReadOptions) -> InMemorySource:
    """The rows of the sheet that --sheet names, or else of the only one that can be meant."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(file)
        sheets = {name: workbook.get_sheet_by_name(name) for name in _sheet_names(workbook, place, options.sheet)}
    except CalamineError as error:
        raise BnemError(
            f"this is no workbook that can be read ({error}). Remove any password, or save the sheet as CSV.", place
        ) from None
    sources = {name: _read_sheet(sheet, place, wanted, options) for name, sheet in sheets.items() if sheet.start}
    if not sources:
        empty = "the workbook" if options.sheet is None else f"sheet {quoted(options.sheet)}"
        raise BnemError(f"{empty} is empty, so there are no cases.", place)

    fitting = list(sources.values())
    if len(fitting) > 1:
        matcher = matcher_of(wanted)
        fitting = [source for source in fitting if len(match_headers(source.header.names, matcher)) > len(wanted) / 2]
    if len(fitting) != 1:
        raise BnemError(f"this workbook has the sheets {listing(map(quoted, sources))}. Choose with --sheet.", place)
    return fitting[0]


def _sheet_names(workbook: "CalamineWorkbook", place: Place, choice: str | None) -> list[str]:
    """The sheet that is chosen by name or by number, or else all that are visible."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if choice is None:
        return visible
    named = matcher_of(sheet.name for sheet in sheets).find(choice)
    if named:
        return sorted(named)
    numbered = {str(number): name for number, name in enumerate(visible, start=1)}
    if choice in numbered:
        return [numbered[choice]]
    raise BnemError(f"--sheet {quoted(choice)} is none of its sheets: {listing(map(quoted, visible))}.", place)


def _read_sheet(sheet: "CalamineSheet", place: Place, wanted: Sequence[str], options: ReadOptions) -> InMemorySource:
    """The rows below the header, of a sheet that is not empty. A line is a row's number in the sheet."""
    assert sheet.start is not None
    top, left = sheet.start  # of the cells in use, from 0
    rows = [[_sheet_text(value) for value in row] for row in sheet.to_python()]
    if options.columns:
        if len(options.columns) != sheet.width:
            raise BnemError(
                f"--columns has {len(options.columns)} names, but sheet {quoted(sheet.name)} has "
                f"{sheet.width} columns.",
                place,
            )
        header = Header(options.columns, place, typed=True)
        start = 0
    else:
        start = header_row(rows, wanted) + 1
        header = Header(rows[start - 1], place._replace(line=top + start), typed=True)

    # A cell that is merged down several rows shows its value in all of them, but only the first holds it.
    for (first, column), (last, _) in sheet.merged_cell_ranges or []:
        if start <= first - top < len(rows) and 0 <= column - left < sheet.width:
            for row in rows[first - top : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return InMemorySource(header, rows[start:], lines=range(top + start + 1, top + len(rows) + 1))


def _sheet_text(value: object) -> str:
    """A cell as a spreadsheet saves it in CSV, but with every digit, and with dates as 2024-12-31."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer() and abs(value) < _WHOLE_BELOW:
        return str(int(value))
    return str(value)


# ARFF.


# The library would cut an integer attribute's 2.5 to 2, and it knows no dates. So these types are read as text.
_NOT_NOMINAL = re.compile(
    r"""(@attribute) \s+ ('.*?'|".*?"|[^\s{'"]+) \s+ (?:numeric|real|integer|date)\b.*""", re.IGNORECASE | re.VERBOSE
)
_TABS_AFTER_KEYWORD = re.compile(r"^(@\w+)\s+")


def read_arff(stream: io.BufferedReader, place: Place, encoding: str) -> InMemorySource:
    """The rows of one of Weka's ARFF files, dense or sparse. The values of a nominal attribute are its levels."""
    import arff

    line = 0  # the last that the library took
    text = ""

    def lines() -> Iterator[str]:
        nonlocal line, text
        for number, raw in numbered_lines(stream, place.name, encoding):
            line = number
            text = raw.strip()
            attribute = _NOT_NOMINAL.fullmatch(text)
            yield attribute.expand(r"\1 \2 string") if attribute else _TABS_AFTER_KEYWORD.sub(r"\1 ", text)

    rows = []
    row_lines = []
    try:
        content = arff.load(lines(), return_type=arff.DENSE_GEN)
        for row in content["data"]:
            rows.append(["" if cell is None else cell for cell in row])
            row_lines.append(line)
    except (arff.ArffException, csv.Error, ValueError, IndexError) as error:
        raise BnemError(f"{_arff_fault(error)}: {quoted(text)}. Correct the line.", place._replace(line=line)) from None

    names = [name for name, _ in content["attributes"]]
    levels = {}
    for position, (_, kind) in enumerate(content["attributes"]):
        if isinstance(kind, list):
            levels[position] = [value for value in kind if value is not None]
    return InMemorySource(Header(names, place, typed=True, levels=levels), rows, row_lines)


def _arff_fault(error: Exception) -> str:
    import arff

    if isinstance(error, arff.BadNominalValue):
        return "this row has a value that its @attribute does not declare"
    if isinstance(error, arff.BadDataFormat):
        return "this row does not have one value for each @attribute"
    if isinstance(error, arff.BadAttributeName):
        return "an earlier @attribute has this name"
    if isinstance(error, arff.BadAttributeType):
        return "this @attribute is not nominal, numeric, string or date"
    return "this is not ARFF, which has @relation, then each @attribute, then @data and rows without weights"


# Netica.


_NETICA_WEIGHT = "NumCases"
_NETICA_MISSING = ("*", "?")
_QUOTED_OR_COMMENT = re.compile(r'(?P<quoted>"[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_NETICA_CELL = re.compile(r'"[^"]*"|~?\{[^{}]*\}|~?\[[^][]*\]|[^\s,]+')
_SET_OF_STATES = re.compile(r"\{\s*(\w+(?:\s*,\s*\w+)*)\s*\}")
# Likelihoods, negations, intervals, bounds, a state's index, and a mean with its deviation.
_OTHER_FINDING = re.compile(r"[{~\[<>#]|.*\+-")


def read_case_file(stream: io.BufferedReader, place: Place, encoding: str) -> InMemorySource:
    """The rows of one of Netica's case files, without the comments. The column NumCases is their weight."""
    text = "".join(line.rstrip("\r\n") + "\n" for _, line in numbered_lines(stream, place.name, encoding))
    text = _QUOTED_OR_COMMENT.sub(lambda match: match["quoted"] or " " + "\n" * match[0].count("\n"), text)
    filled = {number: line for number, line in enumerate(text.split("\n"), start=1) if line.strip()}
    if not filled:
        raise BnemError("the file is empty, so there are no cases.", place)
    header_line, *lines = filled
    names = [name.strip('"') for name in _NETICA_CELL.findall(filled[header_line])]
    weight = names.index(_NETICA_WEIGHT) if _NETICA_WEIGHT in names else None
    header = Header(names, place._replace(line=header_line), typed=True, weight=weight)
    rows = [_netica_row(filled[line], len(names), place._replace(line=line)) for line in lines]
    return InMemorySource(header, rows, lines)


def _netica_row(line: str, width: int, place: Place) -> list[str]:
    """The cells of a line. Any white space parts them, but between two tabs or commas there may be an empty one."""
    cells = _NETICA_CELL.findall(line)
    if len(cells) != width:
        separated = [cell.strip() for cell in re.split(r"\t|,(?![^{]*\})", line)]
        if len(separated) != width:
            raise BnemError(
                f"this row has {counted(len(cells), 'field')}, but the header has {width}. "
                "Write * for a value that is missing.",
                place,
            )
        cells = separated
    return [_netica_cell(cell, place) for cell in cells]


def _netica_cell(cell: str, place: Place) -> str:
    if cell in _NETICA_MISSING:
        return ""
    if states := _SET_OF_STATES.fullmatch(cell):
        return "|".join(state.strip() for state in states[1].split(","))
    if _OTHER_FINDING.match(cell):
        raise BnemError(
            f"{quoted(cell)} is a kind of finding that bnem does not read. "
            "Give a state's name, a number, a set of states such as {low, high}, or *.",
            place,
        )
    return cell.strip('"')
