"""Rows for output: those of the input with cells filled in and columns added, and their text as CSV.

The CSV is quoted only where needed, and a spreadsheet will not run it.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.decimal_marks import respelled
from bnem.data.matching import Columns
from bnem.data.reading import MatchedSource, Rows
from bnem.data.sources.base import PackedTexts, TextColumn
from bnem.errors import printable
from bnem.model.base import Model
from bnem.options import ReadOptions
from bnem.text import folded, guarded, numeral

_NEEDS_QUOTES = re.compile(r'["\r\n]')  # as does the delimiter
_MAY_NEED_CARE = b'"\r=@(|!'  # without these, a newline or the delimiter, a text needs no quotes or guard

NewCells = TextColumn | Floats | Ints  # among floats, NaN is a blank


class Fill(NamedTuple):
    """New cells for one column, with an entry for every row, and the rows that take them."""

    cells: NewCells
    where: Bools | None = None  # None is every row


class Amended(NamedTuple):
    """A block of output rows: the input's cells, overlaid with new ones.

    Keys are positions in the output's header. A column that is in neither mapping is blank.
    """

    lines: Ints  # [row]: where it was in the input
    kept: Mapping[int, TextColumn]
    fills: Mapping[int, Fill]


class RowStream(NamedTuple):
    """A header, and the blocks of rows below it, which are computed as they are read."""

    header: Sequence[str]
    blocks: Iterator[Amended]


class OutputHeader:
    """The output's header: the files' columns in order of first appearance, and then new ones."""

    def __init__(self, model: Model, reading: ReadOptions, sources: Sequence[MatchedSource]) -> None:
        """`model` and `reading` are those with which the rows of the `sources` are read."""
        self.names: list[str] = []
        self.of_variable: dict[str, int] = {}  # for the variables that have a column in the input
        self._model = model
        self._reading = reading
        self._by_identity: dict[str | tuple[str, int], int] = {}
        self._of_file = [self._merge_header(matched) for matched in sources]
        self.input_width = len(self.names)
        self._input_names = {folded(name) for name in self.names}
        self._all_names = set(self._input_names)

    def _merge_header(self, matched: MatchedSource) -> list[int]:
        """Take in one file's columns, and give the place of each in the output.

        Columns of two files are the same if they hold the same variable, or else have the same name. If a file repeats
        a name, its second column of that name goes with the other's second.
        """
        variable_at: dict[int, str] = {}
        for name, position in matched.columns.variables.items():
            variable_at.setdefault(position, name)  # if several variables read one column, the first is written
        occurrences: Counter[str] = Counter()
        places = []
        for position, header in enumerate(matched.source.header.names):
            occurrences[header] += 1
            identity = variable_at.get(position) or (header, occurrences[header])
            if identity not in self._by_identity:
                self._by_identity[identity] = len(self.names)
                self.names.append(header)
            places.append(self._by_identity[identity])
            if position in variable_at:
                self.of_variable[variable_at[position]] = places[-1]
        return places

    def add(self, name: str) -> int:
        """Add a column, and give its place. A name that the input already has gets a number."""
        if folded(name) in self._input_names:
            number = 2
            while folded(f"{name}_{number}") in self._all_names:
                number += 1
            name = f"{name}_{number}"
        self._all_names.add(folded(name))
        self.names.append(name)
        return len(self.names) - 1

    def filled(self, rows: Rows, span: slice | Ints, fills: dict[int, Fill], repeats: int = 1) -> Amended:
        """A span of the rows, each `repeats` times over, with some cells filled in."""
        matched = rows.matched
        text = rows.text
        header = matched.source.header
        chosen: slice | Ints = span
        if repeats > 1:
            chosen = np.repeat(np.arange(len(text.lines))[span], repeats)
        kept = {}
        for position, place in enumerate(self._of_file[header.place.position]):
            texts, which = text.columns[position]
            has_marks = header.decimal_comma or (self._reading.decimal is not None and not header.typed)
            if has_marks and position in matched.columns.used:
                texts = self._with_decimal_points(texts, matched.columns, position)
            kept[place] = _without_unused_texts(TextColumn(texts, which[chosen]))
        return Amended(text.lines[chosen], kept, fills)

    def _with_decimal_points(self, texts: Sequence[str], columns: Columns, position: int) -> list[str]:
        """A column's texts without decimal commas or separators, which would not read as numbers in the output."""
        names = [name for name, own in columns.variables.items() if own == position]
        names_kept = {state for name in names for state in self._model.variables[name].states}
        names_kept.update(self._reading.tokens)
        rewritten = []
        for cell in texts:
            if cell in names_kept:
                rewritten.append(cell)
            elif self._reading.decimal is not None:
                rewritten.append(respelled(cell, self._reading.decimal))
            elif "," in cell:
                rewritten.append(numeral(cell, True) or cell)
            else:
                rewritten.append(cell)
        return rewritten


def _without_unused_texts(column: TextColumn) -> TextColumn:
    """The same cells. A short slice should not carry every text of a long block."""
    if len(column.texts) <= 2 * len(column.which):
        return column
    used, which = np.unique(column.which, return_inverse=True)
    return TextColumn([column.texts[at] for at in used.tolist()], which)


def csv_line(cells: Sequence[str], raw: bool, delimiter: str = ",") -> str:
    """One line of CSV. `raw` leaves formulas unguarded."""
    return delimiter.join(_escaped(cells, raw, delimiter)) + "\n"


def csv_text(rows: RowStream, raw: bool, delimiter: str = ",", to_terminal: bool = False) -> Iterator[str]:
    """The header's line, and then the lines of each block. `raw` leaves formulas unguarded.

    For a terminal, control characters are spelled out, since it would obey them.
    """
    for chunk in _csv_chunks(rows, raw, delimiter):
        yield "\n".join(map(printable, chunk.split("\n"))) if to_terminal else chunk


def _csv_chunks(rows: RowStream, raw: bool, delimiter: str) -> Iterator[str]:
    yield csv_line(rows.header, raw, delimiter)
    for block in rows.blocks:
        columns = [text_column(block, position) for position in range(len(rows.header))]
        yield _lines(columns, raw, delimiter)


def _lines(columns: Sequence[TextColumn], raw: bool, delimiter: str) -> str:
    """The rows of some columns, as CSV."""
    cells = []
    sizes = np.zeros(len(columns[0].which), np.int64)  # of the lines
    for column in columns:
        texts = _escaped(column.texts, raw, delimiter)
        if len(columns) == 1:  # an empty line at the end would be no row
            texts = PackedTexts.of([text or '""' for text in texts])
        cells.append((texts.data, texts.starts, np.ascontiguousarray(column.which, np.int64)))
        kernels.measure_cells(cells[-1], sizes)
    starts = starts_of(sizes)
    lines = np.empty(starts[-1], np.uint8)
    for own, separator in zip(cells, delimiter * (len(cells) - 1) + "\n"):
        kernels.write_cells(own, ord(separator), starts[:-1], lines)
    return str(lines.data, errors="surrogatepass")


def text_column(block: Amended, position: int) -> TextColumn:
    """One column of the output as text: the cells that were kept, overlaid with the new ones."""
    kept = block.kept.get(position)
    if kept is None:
        kept = TextColumn([""], np.zeros(len(block.lines), np.intp))
    fill = block.fills.get(position)
    if fill is None:
        return kept
    if fill.where is None:
        return _as_text(fill.cells)
    new = fill.cells.select(fill.where) if isinstance(fill.cells, TextColumn) else _as_text(fill.cells[fill.where])
    return kept.overlaid(new, fill.where)


def _as_text(cells: NewCells) -> TextColumn:
    if isinstance(cells, TextColumn):
        return cells
    distinct, which = np.unique(cells, return_inverse=True)
    texts = list(map(repr, distinct.tolist()))
    if texts and texts[-1] == "nan":  # NaN sorts last
        texts[-1] = ""
    return TextColumn(texts, which)


def _escaped(texts: Sequence[str], raw: bool, delimiter: str) -> PackedTexts:
    """The texts as CSV cells: guarded unless `raw`, and quoted where they must be."""
    packed = PackedTexts.of(texts)
    has_newline = packed.data.count(b"\n") > len(packed)
    if not has_newline and not any(byte in packed.data for byte in delimiter.encode() + _MAY_NEED_CARE):
        return packed
    if not raw:
        texts = [guarded(text) for text in texts]
    return PackedTexts.of(
        [_in_quotes(text) if delimiter in text or _NEEDS_QUOTES.search(text) else text for text in texts]
    )


def _in_quotes(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
