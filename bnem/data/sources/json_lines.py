"""A file of JSON Lines as a source: each line is an object, whose keys are the columns."""

import io
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO, cast

import numpy as np

from bnem.data.columns import Header
from bnem.data.sources.base import rows_per_block
from bnem.data.sources.chunks import numbered_lines
from bnem.data.sources.opening import AS_JSON_LINES
from bnem.data.streams import open_bytes
from bnem.data.text import NumberTests, TextBlock, TextColumn
from bnem.errors import BnemError, Place, Problems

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
        self, columns: Sequence[int], threads: int, problems: Problems, numbers: NumberTests | None = None
    ) -> Iterator[TextBlock]:
        """The rows in order. A key that an object lacks is a blank."""
        objects = self._objects()
        while batch := list(itertools.islice(objects, min(rows_per_block(columns), _MOST_ROWS_PER_BLOCK))):
            texts = {}
            for position in columns:
                key = self.header.names[position]
                texts[position] = TextColumn.of([_text(row.get(key)) for _, row in batch])
            yield TextBlock(texts, lines=np.array([line for line, _ in batch]))


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return repr(value)
