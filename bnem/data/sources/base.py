"""What every source offers: a header, and blocks of text cells. Three sources that know no file format."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import SpillFile, Values
from bnem.errors import BnemError, Notice, Place, Problems
from bnem.text import Matcher, folded, unguarded

_CELLS_PER_BLOCK = 2_000_000
_EXTRA_CELLS_PER_ROW = 4  # an allowance for its line, weight and origin
_FEW_TEXTS = 10  # which are quicker to count one by one
_FEWEST_ROWS_PER_BLOCK = 1000  # below this, the cost for each column outweighs that of the cells


# By position: the columns that a source may give as floats, each with a test of which values need no text.
FloatTests = Mapping[int, Callable[[Floats], Bools]]


class EmptySource(BnemError):
    """A file or a folder holds nothing, not even a header."""


class Header(NamedTuple):
    """The names of a source's columns, and where they stand."""

    names: Sequence[str]
    place: Place
    decimal_comma: bool = False  # 1,5 is a number in this source
    typed: bool = False  # it holds numbers as numbers, so a point in one is decimal whatever the options say
    levels: Mapping[int, Sequence[str]] = {}  # by position: all the texts of a categorical column, in their order
    weight: int | None = None  # the position of a column that the format itself defines as the weight
    doubts: Mapping[int | str, Notice] = {}  # by the position of the column that each is about, or else by its code

    def doubting(self, notice: Notice) -> "Header":
        """The header with a doubt that holds whichever columns are used."""
        return self._replace(doubts={**self.doubts, notice.code: notice})

    def doubts_about(self, used: Collection[int]) -> list[Notice]:
        """What opening the source has put in doubt, for a job that uses the columns at these positions."""
        return [notice for key, notice in self.doubts.items() if key in used or key == notice.code]


class PackedTexts(Sequence[str]):
    """Texts in one buffer of UTF-8. Those that are only copied to the output need never become strings."""

    def __init__(self, data: bytes, starts: Ints) -> None:
        """Each text is followed by a newline. `starts` has where each starts, and then the length of `data`."""
        self.data = data
        self.starts = starts

    @classmethod
    def of(cls, texts: Sequence[str]) -> "PackedTexts":
        """The same texts, packed."""
        if isinstance(texts, PackedTexts):
            return texts
        lines = "\n".join([*texts, ""])
        sized = texts if lines.isascii() else [text.encode(errors="surrogatepass") for text in texts]
        lengths = np.fromiter(map(len, sized), np.int64, len(texts))
        return cls(lines.encode(errors="surrogatepass"), starts_of(lengths + 1))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: Any) -> str:
        return self.data[self.starts[index] : self.starts[index + 1] - 1].decode(errors="surrogatepass")

    def __iter__(self) -> Iterator[str]:
        lines = self.data.decode(errors="surrogatepass").split("\n")[:-1]
        return iter(lines) if len(lines) == len(self) else map(self.__getitem__, range(len(self)))

    def __add__(self, more: Sequence[str]) -> "PackedTexts":
        later = PackedTexts.of(more)
        return PackedTexts(self.data + later.data, np.concatenate([self.starts[:-1], later.starts + len(self.data)]))


class TextColumn(NamedTuple):
    """A column of text cells. A text that repeats is mostly held once, so that it is matched once."""

    texts: Sequence[str]
    which: Ints  # [row]: the index of its text

    @classmethod
    def of(cls, cells: Sequence[str]) -> "TextColumn":
        """The column whose rows hold these cells."""
        indices = {text: index for index, text in enumerate(dict.fromkeys(cells))}
        return cls(list(indices), np.fromiter(map(indices.__getitem__, cells), np.int32, len(cells)))

    def cells(self) -> list[str]:
        """The text of each row."""
        return np.array(list(self.texts), object)[self.which].tolist()

    def look_up(self, values: Values, out: Values) -> None:
        """Write into `out` the value of each row, given that of each text."""
        are_states = values.dtype == out.dtype == np.int16
        if are_states and self.which.dtype == np.int16:
            kernels.look_up_int16(values, self.which, out)
        elif are_states and self.which.dtype == np.int32:
            kernels.look_up_int32(values, self.which, out)
        else:
            values.take(self.which, out=out, mode="clip")  # the default mode would copy `out`

    def uses(self) -> Ints:
        """For each text, the number of rows that hold it."""
        return np.bincount(self.which, minlength=len(self.texts))

    def uses_of(self, indices: Collection[int]) -> list[int]:
        """The same for some of the texts."""
        if len(indices) > _FEW_TEXTS:
            return list(self.uses()[list(indices)].tolist())
        return [int(np.count_nonzero(self.which == index)) for index in indices]

    def count_tokens(self, tokens: Mapping[int, str], counts: Counter[str]) -> None:
        """Add to each token's count the rows that spell it. `tokens` is by the index of a text."""
        for token, uses in zip(tokens.values(), self.uses_of(tokens)):
            counts[token] += uses

    def first_rows(self) -> Ints:
        """For each text, the first row that holds it, or else the number of rows."""
        rows = len(self.which)
        first = np.full(len(self.texts), rows)
        np.minimum.at(first, self.which, np.arange(rows))
        return first

    def replaced(self, text: str, where: Bools) -> "TextColumn":
        """The column with `text` in the rows of a mask."""
        return TextColumn([*self.texts, text], np.where(where, len(self.texts), self.which))

    def select(self, rows: slice | Ints | Bools) -> "TextColumn":
        """The cells that a slice, some indices or a mask picks."""
        return TextColumn(self.texts, self.which[rows])

    def overlaid(self, cells: "TextColumn", where: Bools) -> "TextColumn":
        """The column with other cells, one for each row of a mask."""
        which = self.which.astype(np.intp)  # a narrow type would overflow
        which[where] = cells.which.astype(np.intp) + len(self.texts)
        texts = self.texts + cells.texts if isinstance(self.texts, PackedTexts) else [*self.texts, *cells.texts]
        return TextColumn(texts, which)

    def spread(self, where: Bools) -> "TextColumn":
        """A longer column, which has these cells in the rows of a mask and is empty elsewhere."""
        which = np.full(len(where), len(self.texts), np.int32)
        which[where] = self.which
        return TextColumn([*self.texts, ""], which)


class StackedColumns(dict[int, TextColumn]):
    """Columns by position, which share one array so that a kernel can read them all at once.

    `self[position].which` is `which[rows[position], :length]`. A column that is added later has no row there.
    """

    def __init__(self, texts: Mapping[int, Sequence[str]], which: Ints, length: int) -> None:
        super().__init__(zip(texts, map(TextColumn, texts.values(), which[:, :length])))
        self.which = which
        self.rows = {position: row for row, position in enumerate(texts)}


def look_up_columns(
    columns: Mapping[int, TextColumn], positions: list[int], codes: list[list[int]], out: Values, rows: list[int]
) -> None:
    """`TextColumn.look_up` of the codes of several columns, each into its row of `out`. Stacked ones take one call."""
    if isinstance(columns, StackedColumns) and columns.which.dtype == np.int16:
        tasks = np.array([[columns.rows[position] for position in positions], rows, list(map(len, codes))], np.int64)
        kernels.look_up_rows(np.fromiter(itertools.chain(*codes), np.int16), columns.which, tuple(tasks), out)
        return
    for position, own, row in zip(positions, codes, rows):
        columns[position].look_up(np.array(own, np.int16), out[row])


class TextBlock(NamedTuple):
    """Consecutive rows of one source, as columns of text."""

    columns: Mapping[int, TextColumn]  # by position in the header; those that were not asked for are left out
    lines: Ints  # [row]: the physical line on which it starts
    multiline: int = 0  # the line of the first row with a cell that seems to have swallowed rows, or 0
    # By position, [row]: the cells that were read straight as floats, which are empty in `columns`; NaN for the rest.
    floats: Mapping[int, Floats] = {}
    numerals: Mapping[int, Callable[[], TextColumn]] = {}  # give such a column as it was

    def as_text(self, as_read: "TextBlock") -> "TextBlock":
        """The block with the text of the cells that were read as floats put back. Others may differ from `as_read`."""
        columns = dict(self.columns)
        for position, values in self.floats.items():
            whole = self.numerals[position]()
            if columns[position] is not as_read.columns[position]:
                others = np.isnan(values)
                whole = whole.overlaid(columns[position].select(others), where=others)
            columns[position] = whole
        return TextBlock(columns, self.lines, self.multiline)


class Source(Protocol):
    """Anything that has a header and rows of text, such as a CSV file, a sheet or a DataFrame."""

    header: Header

    def blocks(
        self, columns: Sequence[int], threads: int, problems: Problems, float_tests: FloatTests | None = None
    ) -> Iterator[TextBlock]:
        """The rows in order, with the columns at these positions. Malformed rows go to `problems`.

        The source is free to give the plain numbers that pass the `float_tests` as floats, without their text. That
        and `threads` may change the speed but never the result.
        """


def rows_per_block(columns: Sequence[int]) -> int:
    """How many rows of these columns a source gives at once."""
    return max(_FEWEST_ROWS_PER_BLOCK, _CELLS_PER_BLOCK // (len(columns) + _EXTRA_CELLS_PER_ROW))


class InMemorySource:
    """A source whose rows were read whole."""

    def __init__(self, header: Header, rows: Sequence[Sequence[str]], lines: Sequence[int]) -> None:
        """Each row has a cell for each name in the header, and a line."""
        self.header = header
        self.rows = rows
        self.lines = np.array(lines, np.int64)

    def blocks(
        self, columns: Sequence[int], threads: int, problems: Problems, float_tests: FloatTests | None = None
    ) -> Iterator[TextBlock]:
        """The rows in order, with the columns at these positions."""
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
        self, columns: Sequence[int], threads: int, problems: Problems, float_tests: FloatTests | None = None
    ) -> Iterator[TextBlock]:
        """The file's rows, with the columns at these positions."""
        in_file = [position for position in columns if position not in self._values]
        for block in self.file.blocks(in_file, threads, problems, float_tests):
            texts = dict(block.columns)
            for position in columns:
                if position in self._values:
                    texts[position] = TextColumn([self._values[position]], np.zeros(len(block.lines), np.int32))
            yield block._replace(columns=texts)


class SpilledSource:
    """A source whose rows wait in a spill file, so that those of a pipe can be read twice."""

    def __init__(self, header: Header, rows: Iterable[TextBlock]) -> None:
        self.header = header
        self._rows: SpillFile[TextBlock] = SpillFile(budget=0)
        for text in rows:
            unstacked = text._replace(columns=dict(text.columns))  # or their cells would be written twice
            self._rows.append(unstacked, size=1)  # any size is past the budget

    def blocks(
        self, columns: Sequence[int], threads: int, problems: Problems, float_tests: FloatTests | None = None
    ) -> Iterator[TextBlock]:
        """The rows in order, with the columns at these positions."""
        for text in self._rows:
            yield text._replace(columns={position: text.columns[position] for position in columns})


def match_headers(names: Sequence[str], wanted: Matcher[str]) -> dict[str, list[int]]:
    """The columns that spell each wanted header: as they stand, or if that finds more, as bnem's output guards them."""
    found = _match_spellings(names, wanted)
    bare = [unguarded(name) for name in names]
    if bare == list(names):
        return found
    return max(found, _match_spellings(bare, wanted), key=len)


def _match_spellings(names: Sequence[str], wanted: Matcher[str]) -> dict[str, list[int]]:
    """The columns that spell each wanted header. An exact spelling shuts out loose ones."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        found = wanted.find(name)
        if len(found) != 1:
            continue
        (header,) = found
        if header == name:
            exact.setdefault(header, []).append(position)
        else:
            loose.setdefault(header, []).append(position)
    return loose | exact
