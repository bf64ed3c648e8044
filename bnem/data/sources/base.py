"""What every source of rows offers, and two sources that know no file format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from bnem.data.columns import Header
from bnem.data.spill import Shelf
from bnem.data.text import NumberTests, TextBlock, TextColumn, folded
from bnem.errors import Problems

_CELLS_PER_BLOCK = 2_000_000
_EXTRA_CELLS_PER_ROW = 4  # an allowance for its line, weight and origin
_FEWEST_ROWS_PER_BLOCK = 1000  # below this, the cost for each column outweighs that of the cells


class Source(Protocol):
    """Anything that has a header and rows of text, such as a CSV file, a sheet or a DataFrame."""

    header: Header

    def blocks(
        self, columns: Sequence[int], threads: int, problems: Problems, numbers: NumberTests | None = None
    ) -> Iterator[TextBlock]:
        """The rows in order, with the columns at these positions. Malformed rows go to `problems`.

        The source is free to give plain cells of the columns in `numbers` without their text. That and `threads`
        may change the speed but never the result.
        """


def rows_per_block(columns: Sequence[int]) -> int:
    return max(_FEWEST_ROWS_PER_BLOCK, _CELLS_PER_BLOCK // (len(columns) + _EXTRA_CELLS_PER_ROW))


class HeldSource:
    """Rows that were read whole, and are held in memory."""

    def __init__(self, header: Header, rows: Sequence[Sequence[str]], lines: Sequence[int]) -> None:
        """Each row has a cell for each name in the header, and a line."""
        self.header = header
        self.rows = rows
        self.lines = np.array(lines, np.int64)

    def blocks(
        self, columns: Sequence[int], threads: int, problems: Problems, numbers: NumberTests | None = None
    ) -> Iterator[TextBlock]:
        size = rows_per_block(columns)
        for start in range(0, len(self.rows), size):
            rows = self.rows[start : start + size]
            texts = {position: TextColumn.of([row[position] for row in rows]) for position in columns}
            yield TextBlock(texts, self.lines[start : start + size])


class PartitionedSource:
    """A file with further columns that have one value each. A column in the file wins over one of the same name."""

    def __init__(self, file: Source, partitions: Mapping[str, str]) -> None:
        self.file = file
        own = {folded(name) for name in file.header.names}
        added = {name: value for name, value in partitions.items() if folded(name) not in own}
        self.header = file.header._replace(names=[*file.header.names, *added])
        self._values = dict(enumerate(added.values(), start=len(file.header.names)))  # by position

    def blocks(
        self, columns: Sequence[int], threads: int, problems: Problems, numbers: NumberTests | None = None
    ) -> Iterator[TextBlock]:
        in_file = [position for position in columns if position not in self._values]
        for block in self.file.blocks(in_file, threads, problems, numbers):
            texts = dict(block.columns)
            for position in columns:
                if position in self._values:
                    texts[position] = TextColumn([self._values[position]], np.zeros(len(block.lines), np.int32))
            yield replace(block, columns=texts)


# A copy of the rows of a pipe, for jobs that read their data twice.


class KeptSource:
    """A source whose rows were read once and wait in a temporary file."""

    def __init__(self, header: Header, rows: Iterable[TextBlock]) -> None:
        self.header = header
        self._rows: Shelf[TextBlock] = Shelf(budget=0)
        for text in rows:
            self._rows.append(text, size=1)  # any size is past the budget

    def blocks(
        self, columns: Sequence[int], threads: int, problems: Problems, numbers: NumberTests | None = None
    ) -> Iterator[TextBlock]:
        for text in self._rows:
            yield replace(text, columns={position: text.columns[position] for position in columns})
