"""The rows of a table with their blanks filled in, from what the table itself shows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bnem.data.applicability import not_applicable_notices
from bnem.data.writing import Fill, NewCells
from bnem.errors import Notice
from bnem.filling.imputer import Completion, RowFiller
from bnem.filling.table.coding import GREATEST_WHOLE, Numbers
from bnem.filling.table.filling import Filling
from bnem.inference.posterior import Evidence
from bnem.inference.readers import Answers, OutputRows, RowReader
from bnem.options import ImputeJob

# Each cell is held as a float several times over. Draws take larger batches, since each refit works on every batch.
_ROOM_PER_CELL, _ROOM_PER_DRAWN_CELL = 8, 4


class TableFiller(RowFiller):
    """Fills rows from a `Filling`, and counts the cells."""

    def __init__(
        self,
        reader: RowReader,
        job: ImputeJob,
        filling: Filling,
        left_out: Mapping[str, str],
        notices: Sequence[Notice],
    ) -> None:
        """`left_out` says why some columns are not filled, and `notices` are those of the first reading."""
        super().__init__(reader, job)
        self.filling = filling
        self.left_out = left_out
        self.filled: Counter[str] = Counter()  # the blanks of each column, as in the first draw
        self.left: Counter[str] = Counter()  # those that do not apply
        self._notices = notices
        self._refits = filling.refits(job.draws) if job.draws else []

    @property
    def notices(self) -> list[Notice]:
        left = not_applicable_notices(self.filling.groups, +self.left)
        return list(dict.fromkeys([*self._notices, *self.reader.notices, *left]))

    def _room_per_cell(self) -> int:
        return _ROOM_PER_DRAWN_CELL if self.job.draws else _ROOM_PER_CELL

    def _complete(self, evidence: Evidence, first_row: int) -> Answers:
        filling, job = self.filling, self.job
        cells, uncertainty = filling.cells(evidence.block), np.zeros((0, evidence.block.size))
        if job.probabilities or not job.draws:
            likeliest, uncertainty = filling.likeliest(cells, job.probabilities)
        filled = filling.drawn(cells, self._refits, job.draws, first_row) if job.draws else likeliest[..., None]
        is_discrete = np.array([column.states > 0 for column in filling.columns])
        states = np.array([filling.states(at, filled[at]) for at in np.flatnonzero(is_discrete).tolist()], np.int16)
        undecided = np.zeros((0, evidence.block.size), np.int16)
        states = states.reshape(-1, *filled.shape[1:])
        return Completion(states, filled[~is_discrete], np.isnan(cells), uncertainty, undecided)

    def _variable_fills(self, completion: Completion, rows: OutputRows) -> Iterator[tuple[str, Fill]]:
        cells = dict(zip(self._discrete, completion.states)) | dict(zip(self._continuous, completion.values))
        for variable, column, hidden in zip(self._variables, self.filling.columns, completion.hidden):
            name, own = variable.name, cells[variable.name]
            applies = own >= 0 if column.states else ~np.isnan(own)
            self.filled[name] += int(np.sum(hidden & rows.answered & applies[:, 0]))
            self.left[name] += int(np.sum(hidden & rows.answered & ~applies[:, 0]))
            own = np.where(applies, own, 0)
            if column.states:
                new: NewCells = self._state_cells(variable, own)
            else:
                assert isinstance(column, Numbers)
                is_whole = column.decimals == 0 and np.abs(own).max(initial=0) < GREATEST_WHOLE
                new = own.astype(np.int64).ravel() if is_whole else own.ravel()
            relabelled = self.job.labels and not variable.continuous
            yield name, Fill(new, (applies if relabelled else applies & hidden[:, None]).ravel())
