"""Weka's ARFF files as a source."""

import csv
import io
import re
from collections.abc import Iterator

import arff

from bnem.data.columns import Header
from bnem.data.sources.base import HeldSource
from bnem.data.sources.chunks import numbered_lines
from bnem.errors import BnemError, Place, quoted

# The library would cut an integer attribute's 2.5 to 2, and it knows no dates. So these types are read as text.
_NOT_NOMINAL = re.compile(
    r"""(@attribute) \s+ ('.*?'|".*?"|[^\s{'"]+) \s+ (?:numeric|real|integer|date)\b.*""", re.IGNORECASE | re.VERBOSE
)
_TABS_AFTER_KEYWORD = re.compile(r"^(@\w+)\s+")


def read_arff(stream: io.BufferedReader, place: Place, encoding: str) -> HeldSource:
    """The rows of a dense or sparse file. The values of a nominal attribute are its levels."""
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
        raise BnemError(f"{_reason(error)}: {quoted(text)}. Correct the line.", place._replace(line=line)) from None

    names = [name for name, _ in content["attributes"]]
    levels = {}
    for position, (_, kind) in enumerate(content["attributes"]):
        if isinstance(kind, list):
            levels[position] = [value for value in kind if value is not None]
    return HeldSource(Header(names, place, typed=True, levels=levels), rows, row_lines)


def _reason(error: Exception) -> str:
    if isinstance(error, arff.BadNominalValue):
        return "this row has a value that its @attribute does not declare"
    if isinstance(error, arff.BadDataFormat):
        return "this row does not have one value for each @attribute"
    if isinstance(error, arff.BadAttributeName):
        return "an earlier @attribute has this name"
    if isinstance(error, arff.BadAttributeType):
        return "this @attribute is not nominal, numeric, string or date"
    return "this is not ARFF, which has @relation, then each @attribute, then @data and rows without weights"
