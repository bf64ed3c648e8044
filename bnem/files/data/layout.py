"""Finding a CSV file's header and separator."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bnem.cases.columns import match_headers
from bnem.cases.options import ReadOptions
from bnem.cases.text import Matcher
from bnem.errors import BnemError
from bnem.files.data.parser import unpadded

SEPARATORS = ",;\t|"
HEADER_WINDOW = 50


class Layout(NamedTuple):
    names: Sequence[str]
    delimiter: str
    line: int  # of the header; 0 if there is none
    lines_before_data: int


def find_layout(head: str, name: str, wanted: Sequence[str], options: ReadOptions) -> Layout:
    """The earliest line that names most of `wanted`, or else the one that starts the widest run of rows."""
    lines = list(itertools.islice(io.StringIO(head, newline=""), 2 * HEADER_WINDOW))
    if lines and "\0" in lines[0]:
        raise BnemError(f"{name}:1: this is not {options.encoding} text. If it is CSV, try --encoding utf-16-le.")
    candidates = _candidates(lines, options.delimiter or SEPARATORS)
    if options.columns:
        first = next(candidates, [Layout((), options.delimiter or ",", 0, 0)])
        fitting = max(first, key=lambda layout: (len(layout.names) == len(options.columns), len(layout.names)))
        return Layout(options.columns, fitting.delimiter, 0, 0)
    matcher, best, most, seen = Matcher((header, header) for header in wanted), None, (0, 0), []
    for layouts in candidates:
        seen.append(layouts)
        scores = [(len(match_headers(layout.names, matcher)), len(layout.names)) for layout in layouts]
        if max(scores)[0] > most[0]:
            best, most = layouts[scores.index(max(scores))], max(scores)
        if best and most[0] == len(wanted):
            break
    if not seen:
        raise BnemError(f"{name}: the file is empty, so there are no cases.")
    return best or _first_table_row(seen)


def _candidates(lines: list[str], separators: str) -> Iterator[list[Layout]]:
    """Each line that is not empty, split in every way."""
    for index, line in enumerate(lines[:HEADER_WINDOW]):
        if line.strip():
            layouts = []
            for separator in separators:
                reader = csv.reader(
                    itertools.chain([unpadded(line, separator)], lines[index + 1 :]), delimiter=separator
                )
                layouts.append(Layout(next(reader), separator, index + 1, index + reader.line_num))
            yield layouts


def _first_table_row(lines: list[list[Layout]]) -> Layout:
    """With no names to go by: the first mostly filled line of the commonest width, which skips titles."""
    widths = Counter((layout.delimiter, len(layout.names)) for layouts in lines for layout in layouts)
    shape = max(widths, key=lambda shape: (shape[1] > 1 and 2 * widths[shape] >= len(lines), widths[shape], shape[1]))
    rows = [layout for layouts in lines for layout in layouts if (layout.delimiter, len(layout.names)) == shape]
    rows = [layout for layout in rows if not layout.names[0].lower().startswith("sep=")] or rows
    filled = [sum(bool(cell.strip()) for cell in layout.names) for layout in rows]
    return next(layout for layout, count in zip(rows, filled) if 2 * count > max(filled) or count == max(filled))
