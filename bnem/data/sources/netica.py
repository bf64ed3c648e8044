"""Netica's case files (.cas) as a source."""

import io
import re

from bnem.data.columns import Header
from bnem.data.sources.base import HeldSource
from bnem.data.sources.chunks import numbered_lines
from bnem.errors import BnemError, Place, counted, quoted

_WEIGHT = "NumCases"
_MISSING = ("*", "?")
_QUOTED_OR_COMMENT = re.compile(r'(?P<quoted>"[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_CELL = re.compile(r'"[^"]*"|~?\{[^{}]*\}|~?\[[^][]*\]|[^\s,]+')
_SET_OF_STATES = re.compile(r"\{\s*(\w+(?:\s*,\s*\w+)*)\s*\}")
# Likelihoods, negations, intervals, bounds, a state's index, and a mean with its deviation.
_OTHER_FINDING = re.compile(r"[{~\[<>#]|.*\+-")


def read_case_file(stream: io.BufferedReader, place: Place, encoding: str) -> HeldSource:
    """The cases, without the comments. The column NumCases is their weight."""
    text = "".join(line.rstrip("\r\n") + "\n" for _, line in numbered_lines(stream, place.name, encoding))
    text = _QUOTED_OR_COMMENT.sub(lambda match: match["quoted"] or " " + "\n" * match[0].count("\n"), text)
    filled = {number: line for number, line in enumerate(text.split("\n"), start=1) if line.strip()}
    if not filled:
        raise BnemError("the file is empty, so there are no cases.", place)
    header_line, *lines = filled
    names = [name.strip('"') for name in _CELL.findall(filled[header_line])]
    weight = names.index(_WEIGHT) if _WEIGHT in names else None
    header = Header(names, place._replace(line=header_line), typed=True, weight=weight)
    rows = [_row(filled[line], len(names), place._replace(line=line)) for line in lines]
    return HeldSource(header, rows, lines)


def _row(line: str, width: int, place: Place) -> list[str]:
    """The cells of a line. Any white space parts them, but between two tabs or commas there may be an empty one."""
    cells = _CELL.findall(line)
    if len(cells) != width:
        separated = [cell.strip() for cell in re.split(r"\t|,(?![^{]*\})", line)]
        if len(separated) != width:
            raise BnemError(
                f"this row has {counted(len(cells), 'field')}, but the header has {width}. "
                "Write * for a value that is missing.",
                place,
            )
        cells = separated
    return [_cell(cell, place) for cell in cells]


def _cell(cell: str, place: Place) -> str:
    if cell in _MISSING:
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
