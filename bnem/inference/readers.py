"""Reading data as evidence for a fitted model, and putting the answers back beside the rows that they are about."""

import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from bnem.arrays import Bools, Ints
from bnem.data.cases import Block, Cases, SpillFile
from bnem.data.checks import Tally
from bnem.data.decimal_marks import refuse_ambiguous_marks
from bnem.data.reading import Encoder, Rows, open_matched, stream_rows
from bnem.data.sequences import SKIPPED, RowModel, SequenceAssembler
from bnem.data.sources.base import InMemorySource
from bnem.data.writing import OutputHeader
from bnem.errors import BnemError, NoCases, Notice, Problems, listing
from bnem.inference import posterior
from bnem.inference.blank_risks import blank_risks, with_blank_risks
from bnem.inference.posterior import Evidence
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.options import ReadOptions
from bnem.threads import Resources, ordered_map

Item = TypeVar("Item")
Result = TypeVar("Result")
Answers = Sequence[NDArray]  # arrays as [column, row, ...]

_MOST_CELLS_ADDED = 200_000_000  # to sequences, whose answers are all held at once
# Output costs much for each column, so wide rows are written several slices at a time.
_CELLS_PER_NARROW_ROW = 2000
_MOST_SLICES_JOINED = 8


class Slice(NamedTuple):
    """As many consecutive rows as are worked on at once."""

    rows: Rows  # all that were read together
    span: slice  # this slice among them
    evidence: Evidence  # of the slice as it was read


class OutputRows(NamedTuple):
    """Rows of the input in their own order, with the answers about them. A forecast repeats a sequence's last row."""

    rows: Rows  # all that were read together
    span: slice | Ints  # these among them
    answers: Answers
    answered: Bools  # [row]: False for an empty row among sequences, which is no step
    ahead: Ints  # [row]: how many steps it lies past its sequence's last row


class RowReader:
    """Streams the rows of some data as evidence, each row a case. Use `reader_for` to make one."""

    def __init__(
        self,
        model: Model,
        data: Sequence[object],
        options: ReadOptions,
        resources: Resources,
        stack: ExitStack,
        hidden: Collection[str],
    ) -> None:
        self.model = model
        self.keys = model.sequence  # with what the data settles about them, once it is read
        self.row_model = self._row_model()
        for name in hidden:
            self.row_model.variable(name, "--target")
        self.resources = resources
        self._hidden = hidden
        problems = Problems()
        self._encoder = Encoder(self.row_model, options, problems)
        self.sources, self._notices = open_matched(self.row_model, data, options, problems, stack, hidden)
        self.file_names = [matched.source.header.place.name for matched in self.sources]
        self._unanswered: deque[Slice] = deque()
        self._slices_per_output = 1

    def _row_model(self) -> Model:
        """The variables that a row holds."""
        return self.model

    def output_header(self) -> OutputHeader:
        """The input's columns, to which a job adds its own."""
        # Every column is written out, so a doubt about one that the model does not use counts too.
        doubts = [doubt for matched in self.sources for doubt in matched.source.header.doubts.values()]
        self._notices += [doubt for doubt in doubts if doubt not in self._notices]
        return OutputHeader(self.row_model, self._encoder.options, self.sources)

    @property
    def tally(self) -> Tally:
        """What has been read so far."""
        return self._encoder.tally

    @property
    def notices(self) -> list[Notice]:
        """The warnings about what has been read so far."""
        return [*self._notices, *self.tally.notices()]

    def no_cases(self) -> NoCases:
        """The error for data that holds no case."""
        return NoCases("there are no cases.", listing(self.file_names, 3))

    def slices(self, all_columns: bool, cells_per_row: int) -> Iterator[Slice]:
        """Every row, once. With `all_columns` the text of the columns that the model does not use is kept too."""
        rows_per_slice = max(1, posterior.CELLS_AT_ONCE // cells_per_row)
        sources = [matched._replace(columns=matched.columns.without(self._hidden)) for matched in self.sources]
        risks = blank_risks(self.model)
        for rows in stream_rows(sources, self._encoder, self.resources.block_threads, all_columns):
            absent = rows.matched.absent(self.row_model)
            for start in range(0, rows.block.size, rows_per_slice):
                span = slice(start, start + rows_per_slice)
                evidence = Evidence(rows.block.select(span), list(self._encoder.subsets), self.file_names)
                yield Slice(rows, span, with_blank_risks(evidence, risks, absent))
        if not self.tally.rows:
            raise self.no_cases()
        refuse_ambiguous_marks(self.tally.decimal_marks, self._encoder.problems)

    def batches(self, cells_per_row: int, for_output: bool, repeats: int = 1, ahead: int = 0) -> Iterator[Evidence]:
        """All the cases, in batches that suit answers of `cells_per_row` cells, each `repeats` times over.

        With `for_output`, pass the batches' answers to `in_input_order`. Sequences go on for `ahead` blank steps.
        """
        self._slices_per_output = min(1 + cells_per_row // _CELLS_PER_NARROW_ROW, _MOST_SLICES_JOINED)
        for part in self.slices(for_output, cells_per_row * repeats):
            if for_output:
                self._unanswered.append(part)
            block = part.evidence.block
            weights = block.weights * part.rows.observed[part.span]  # an empty row is no case
            yield part.evidence.with_block(block._replace(weights=weights))

    def map(self, function: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
        """The function of each item, in order, worked out on the job's threads."""
        return ordered_map(function, items, self.resources.block_threads)

    def in_input_order(self, by_batch: Iterable[Answers]) -> Iterator[OutputRows]:
        """The input's rows, given the answers about each of the `batches`."""
        waiting: list[tuple[Slice, Answers]] = []
        for answers in by_batch:
            part = self._unanswered.popleft()
            waiting.append((part, answers))
            if len(waiting) == self._slices_per_output or part.span.stop >= part.rows.block.size:
                parts, of_parts = zip(*waiting)
                size = sum(own.evidence.block.size for own in parts)
                joined = [np.concatenate(arrays, axis=1) for arrays in zip(*of_parts)]
                span = slice(parts[0].span.start, part.span.stop)
                yield OutputRows(part.rows, span, joined, np.ones(size, bool), np.zeros(size, int))
                waiting = []


class SequenceReader(RowReader):
    """Reads long data as whole sequences. Their rows may lie anywhere, so all are read before any is answered."""

    model: BayesianNetwork

    def _row_model(self) -> Model:
        return RowModel.of(self.model)

    def batches(self, cells_per_row: int, for_output: bool, repeats: int = 1, ahead: int = 0) -> Iterator[Evidence]:
        self._require_forecast(ahead)
        cases = self._read_all(for_output, cells_per_row * repeats * (1 + ahead))
        input_rows = np.flatnonzero(self._is_step)
        self._places: list[tuple[Ints, Ints]] = []  # by batch, [step]: its row or SKIPPED, and how far ahead of that
        assembler = SequenceAssembler(self.model, cases, self.resources.memory, ahead)
        self.keys = assembler.keys
        added = 0
        for block, boundaries, rows in assembler.batches():
            added += cells_per_row * (block.size * repeats - int((rows != SKIPPED).sum()))
            if added > _MOST_CELLS_ADDED and (repeats > 1 or ahead):
                raise BnemError(
                    f"The output would have over {_MOST_CELLS_ADDED:,} more cells than the input, which is the limit "
                    "for sequences. Lower --draws or --ahead, or split the sequences over several runs."
                )
            if for_output:
                last = np.repeat(boundaries[1:] - 1 - ahead, np.diff(boundaries))
                steps_ahead = np.maximum(np.arange(block.size) - last, 0)
                rows = np.where(steps_ahead > 0, rows[last], rows)
                self._places.append((np.where(rows == SKIPPED, SKIPPED, input_rows[rows]), steps_ahead))
            yield Evidence(block, cases.subsets, cases.sources, boundaries)
        self._notices += assembler.notices

    def _require_forecast(self, ahead: int) -> None:
        changing = [variable.name for variable in self.model.declared if variable.covariate and not variable.static]
        if ahead and changing:
            raise BnemError(
                f"--ahead would need the future values of the covariate {changing[0]}. "
                "Leave it out, and add rows that have the id, the time and the covariates."
            )

    def _read_all(self, for_output: bool, cells_per_row: int) -> Cases:
        """The rows that are steps, as all but the empty ones are."""
        blocks: SpillFile[Block] = SpillFile(self.resources.memory // 4)
        is_step = []
        for part in self.slices(for_output, cells_per_row):
            is_step.append(part.rows.observed[part.span])
            block = Block.joined([part.evidence.block.select(is_step[-1])])
            blocks.append(block, block.nbytes)
            if for_output:
                self._unanswered.append(part)
        self._is_step = np.concatenate(is_step)
        if not self._is_step.any():
            raise self.no_cases()
        return Cases(blocks, list(self._encoder.subsets), self.file_names)

    def in_input_order(self, by_batch: Iterable[Answers]) -> Iterator[OutputRows]:
        answers = [np.concatenate(arrays, axis=1) for arrays in zip(*by_batch)]
        rows, ahead = map(np.concatenate, zip(*self._places))
        written = np.flatnonzero(rows != SKIPPED)
        empty = np.flatnonzero(~self._is_step)
        steps = np.concatenate([written, np.zeros_like(empty)])  # an empty row takes any step's answers, unused
        rows = np.concatenate([rows[written], empty])
        ahead = np.concatenate([ahead[written], np.zeros_like(empty)])
        order = np.lexsort((ahead, rows))
        steps, rows, ahead = steps[order], rows[order], ahead[order]
        first = 0
        for part in self._unanswered:
            size = part.evidence.block.size
            own = slice(*np.searchsorted(rows, [first, first + size]))
            span = np.arange(len(part.rows.observed))[part.span][rows[own] - first]
            own_answers = [array[:, steps[own]] for array in answers]
            yield OutputRows(part.rows, span, own_answers, self._is_step[rows[own]], ahead[own])
            first += size


def without_trailing_empty_rows(slices: Iterable[OutputRows]) -> Iterator[OutputRows]:
    """The same rows, where the empty ones that a spreadsheet leaves below a file's last case are not `answered`."""
    for _, of_file in itertools.groupby(slices, lambda rows: rows.rows.matched.source.header.place.position):
        waiting: list[tuple[OutputRows, int]] = []  # those that end in empty rows, each with where these start
        has_cells = False
        for rows in of_file:
            if end := _end_of_cells(rows):
                yield from (earlier for earlier, _ in waiting)
                waiting, has_cells = [], True
            if has_cells and end < len(rows.answered):
                waiting.append((rows, end))
            else:
                yield rows
        for rows, end in waiting:
            yield rows._replace(answered=rows.answered & (np.arange(len(rows.answered)) < end))


def _end_of_cells(rows: OutputRows) -> int:
    """Where the empty rows at the end start. In one column, or in a DataFrame, an empty row is meant as a case."""
    source, size = rows.rows.matched.source, len(rows.answered)
    header = source.header
    is_sheet = not header.typed or isinstance(source, InMemorySource)  # text, or a workbook
    if not is_sheet or len(header.names) == 1 or not size or rows.rows.observed[rows.span][-1]:
        return size
    has_cell = np.zeros(size, bool)
    for position in range(len(header.names)):
        texts, which = rows.rows.text.columns[position]
        has_cell |= np.array([bool(text.strip()) for text in texts])[which[rows.span]]
    return int(np.flatnonzero(has_cell).max(initial=-1)) + 1


def reader_for(
    model: Model,
    data: Sequence[object],
    options: ReadOptions,
    resources: Resources,
    stack: ExitStack,
    hidden: Collection[str] = (),
) -> RowReader:
    """A reader of data for a model that has all its parameters. The columns of the `hidden` variables count as blank.

    The files stay open as long as `stack`.
    """
    model.require_parameters()
    reader = RowReader if model.sequence is None else SequenceReader
    return reader(model, data, options, resources, stack, hidden)
