"""What score and impute share: the input's rows, streamed in slices, and where their columns go in the output."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bnem.cases.amended import Amended, Fill
from bnem.cases.cells import TextColumn
from bnem.cases.columns import Columns
from bnem.cases.encoder import Encoder
from bnem.cases.options import ReadOptions
from bnem.cases.text import folded, numeral
from bnem.errors import BnemError, Problems, listing
from bnem.files.data.reading import Rows, open_tables, stream_rows
from bnem.inference.posterior import Evidence
from bnem.model.base import Model
from bnem.model.record import Notice
from bnem.model.variable import Variable
from bnem.runtime.arrays import Ints
from bnem.runtime.resources import Resources
from bnem.runtime.threads import ordered_map

Result = TypeVar("Result")
CELLS_PER_SLICE = 2_000_000


class Slice(NamedTuple):
    rows: Rows
    span: slice
    evidence: Evidence


class RowReader:
    def __init__(
        self,
        model: Model,
        data: Sequence[Any],
        options: ReadOptions,
        resources: Resources,
        stack: ExitStack,
        hidden: Collection[str] = (),
    ) -> None:
        model.require_parameters()
        for name in hidden:
            model.variable(name, "--target")
        self.model, self.resources, self.hidden = model, resources, hidden
        self.encoder = Encoder(model, options, Problems())
        self.tables, self._notices = open_tables(model, data, options, self.encoder.problems, stack, hidden)
        self.names = [table.source.header.place.name for table in self.tables]

    @property
    def notices(self) -> list[Notice]:
        return [*self._notices, *self.encoder.tally.notices()]

    def slices(self, all_columns: bool, cells_per_row: int) -> Iterator[Slice]:
        size = max(1, CELLS_PER_SLICE // cells_per_row)
        tables = [table._replace(columns=table.columns.without(self.hidden)) for table in self.tables]
        for rows in stream_rows(tables, self.encoder, self.resources.block_threads, all_columns):
            for span in (slice(start, start + size) for start in range(0, rows.block.size, size)):
                yield Slice(rows, span, Evidence(rows.block.select(span), list(self.encoder.subsets), self.names))
        if not self.encoder.tally.rows:
            raise self.no_cases()

    def no_cases(self) -> BnemError:
        return BnemError(f"{listing(self.names, 3)}: there are no cases.")

    def map(self, function: Callable[[Any], Result], items: Iterator[Any]) -> Iterator[Result]:
        return ordered_map(function, items, self.resources.block_threads)


class OutputColumns:
    """The files' columns in order of first appearance, and then new ones."""

    def __init__(self, reader: RowReader) -> None:
        self.model = reader.model
        self.names: list[str] = []
        self.of_variable: dict[str, int] = {}
        self._of_table: list[list[int]] = []
        known: dict[object, int] = {}
        for table in reader.tables:
            owners = {position: name for name, position in reversed(table.columns.variables.items())}
            seen: Counter[str] = Counter()
            self._of_table.append([])
            for position, text in enumerate(table.source.header.names):
                seen[text] += 1
                at = known.setdefault(owners.get(position) or (text, seen[text]), len(self.names))
                self.names += [text] * (at == len(self.names))
                self._of_table[-1].append(at)
                if position in owners:
                    self.of_variable[owners[position]] = at
        self._taken = set(map(folded, self.names))
        self._from_input = set(self._taken)

    def add(self, name: str) -> int:
        """A name that the input already has gets a number."""
        unique, number = name, 1
        while folded(unique) in self._from_input or (number > 1 and folded(unique) in self._taken):
            number += 1
            unique = f"{name}_{number}"
        self._taken.add(folded(unique))
        self.names.append(unique)
        return len(self.names) - 1

    def amended(self, part: Slice, fills: dict[int, Fill], repeats: int = 1) -> Amended:
        table, text = part.rows.table, part.rows.text
        which: Any = part.span if repeats == 1 else np.repeat(np.arange(len(text.lines))[part.span], repeats)
        kept = {}
        for position, at in enumerate(self._of_table[table.source.header.place.position]):
            texts, index = text.columns[position]
            if table.source.header.decimal_comma and position in table.columns.used:
                texts = self._with_decimal_points(texts, table.columns, position)
            kept[at] = _trimmed_to_use(TextColumn(texts, index[which]))
        return Amended(text.lines[which], kept, fills)

    def _with_decimal_points(self, texts: Sequence[str], columns: Columns, position: int) -> list[str]:
        """The output is separated by commas, where a decimal comma would no longer read as a number."""
        names = [name for name, own in columns.variables.items() if own == position]
        states = {state for name in names for state in self.model.variables[name].states}
        return [("," in cell and cell not in states and numeral(cell, True)) or cell for cell in texts]


def _trimmed_to_use(column: TextColumn) -> TextColumn:
    """A short slice should not carry every text of a long block."""
    if len(column.texts) <= len(column.which):
        return column
    used, index = np.unique(column.which, return_inverse=True)
    return TextColumn([column.texts[at] for at in used.tolist()], index)


def state_cells(variable: Variable, codes: Ints) -> TextColumn:
    """In a column with bins a number is a measurement, so a state named like one is written as a value in its bin."""
    texts = list(variable.states)
    if variable.bins:
        inside = (variable.bins[0] - max(1, abs(variable.bins[0])), *variable.bins)
        texts = [text if numeral(text) is None else repr(value) for text, value in zip(texts, inside)]
    return TextColumn(texts, codes)
