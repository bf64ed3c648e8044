"""Sources for JSON Lines and for Netica's case files."""

import io
import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO, cast

import numpy as np

from bnem.data.sources.base import (
    EmptySource,
    FloatTests,
    Header,
    InMemorySource,
    TextBlock,
    TextColumn,
    rows_per_block,
)
from bnem.data.streams import numbered_lines, open_bytes
from bnem.errors import BnemError, Place, Problems, counted, quoted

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
            raise EmptySource("the file is empty, so there are no cases.", self.place)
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
        raise EmptySource("the file is empty, so there are no cases.", place)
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
