"""The input's rows, streamed in slices, for the jobs that treat each row by itself."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple, TypeVar

from bnem.arrays import Ints
from bnem.data.decimal_marks import refuse_ambiguous_marks
from bnem.data.encoder import Encoder
from bnem.data.options import ReadOptions
from bnem.data.reading import Rows, open_matched, stream_rows
from bnem.data.tally import Tally
from bnem.errors import BnemError, Notice, Problems, listing
from bnem.inference.blank_risks import blank_risks, with_blank_risks
from bnem.inference.posterior import Evidence
from bnem.learning.overrides import with_latent
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.options.job import DataJob
from bnem.threads import ordered_map

Item = TypeVar("Item")
Result = TypeVar("Result")
CELLS_PER_SLICE = 2_000_000


class Slice(NamedTuple):
    """As many consecutive rows as are worked on at once."""

    rows: Rows  # all that were read together
    span: slice | Ints  # this slice among them
    evidence: Evidence  # of the slice as it was read


def _row_model(model: Model) -> Model:
    """The variables that a row holds."""
    if isinstance(model, BayesianNetwork) and model.sequence is not None:
        from bnem.data.sequences import RowModel

        return RowModel.of(model)
    return model


class RowReader:
    """Reads data for a model that has all its numbers. The columns of the `hidden` variables count as blank."""

    def __init__(
        self, model: Model, data: Sequence[object], job: DataJob, stack: ExitStack, hidden: Collection[str] = ()
    ) -> None:
        self.model = with_latent(model, job.latent)
        self.model.require_parameters()
        self.row_model = _row_model(self.model)
        for name in hidden:
            self.row_model.variable(name, "--target")
        self.resources = job.machine.resources
        self._hidden = hidden
        problems = Problems()
        self._encoder = Encoder(self.row_model, job.reading, problems)
        self.sources, self.found_notices = open_matched(self.row_model, data, job.reading, problems, stack, hidden)
        self._file_names = [matched.source.header.place.name for matched in self.sources]

    @property
    def reading(self) -> ReadOptions:
        """The job's options, with those that the model remembers."""
        return self._encoder.options

    @property
    def tally(self) -> Tally:
        """What has been read so far."""
        return self._encoder.tally

    @property
    def notices(self) -> list[Notice]:
        """The warnings about what has been read so far."""
        return [*self.found_notices, *self.tally.notices()]

    def slices(self, all_columns: bool, cells_per_row: int) -> Iterator[Slice]:
        """Every row, once. With `all_columns` the text of the columns that the model does not use is kept too."""
        rows_per_slice = max(1, CELLS_PER_SLICE // cells_per_row)
        sources = [matched._replace(columns=matched.columns.without(self._hidden)) for matched in self.sources]
        threads = self.resources.block_threads
        risks = blank_risks(self.model)
        for rows in stream_rows(sources, self._encoder, threads, all_columns, numba_needed=True):
            absent = rows.matched.absent(self.row_model)
            for start in range(0, rows.block.size, rows_per_slice):
                span = slice(start, start + rows_per_slice)
                evidence = Evidence(rows.block.select(span), list(self._encoder.subsets), self._file_names)
                yield Slice(rows, span, with_blank_risks(evidence, risks, absent))
        if not self.tally.rows:
            raise self.no_cases()
        refuse_ambiguous_marks(self.tally.marks, self._encoder.problems)

    def no_cases(self) -> BnemError:
        return BnemError("there are no cases.", listing(self._file_names, 3))

    def map(self, function: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
        """The function of each item, in order, worked out on the job's threads."""
        return ordered_map(function, items, self.resources.block_threads)
