"""impute for sequences: paths, smoothed probabilities, draws and forecasts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.rows import Slice
from bnem.data.sequences import SKIPPED, Steps
from bnem.data.text import TextColumn
from bnem.data.writing import Amended, Fill, NewCells
from bnem.errors import BnemError
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import Cells
from bnem.tasks.completion import Completion
from bnem.tasks.impute import Imputer
from bnem.tasks.sequences.completion import as_new_cells, require_possible_steps, uncertainty
from bnem.tasks.sequences.rows import SequenceRows
from bnem.tasks.sequences.times import later_times

_MOST_CELLS_ADDED = 200_000_000  # by --ahead and --draws, since all are held at once


class _Filled(NamedTuple):
    """Rows of the output. The last axis of each array runs over them."""

    rows: Ints  # the input's row that it is or, in a forecast, follows
    ahead: Ints  # by how many steps it follows that row
    draws: list[Cells]
    hidden: Bools  # by declared variable
    uncertainty: Floats

    @classmethod
    def joined(cls, parts: list["_Filled"]) -> "_Filled":
        draws = [
            {name: np.concatenate([cells[name] for cells in of_draw]) for name in of_draw[0]}
            for of_draw in zip(*(part.draws for part in parts))
        ]
        return cls(
            rows=np.concatenate([part.rows for part in parts]),
            ahead=np.concatenate([part.ahead for part in parts]),
            draws=draws,
            hidden=np.hstack([part.hidden for part in parts]),
            uncertainty=np.hstack([part.uncertainty for part in parts]),
        )

    def select(self, which: Ints | Bools) -> "_Filled":
        draws = [{name: own[which] for name, own in cells.items()} for cells in self.draws]
        return _Filled(self.rows[which], self.ahead[which], draws, self.hidden[:, which], self.uncertainty[:, which])


class SequenceImputer(Imputer):
    """Writes the rows in the input's order, and a sequence's future steps after its last."""

    def _blocks(self) -> Iterator[Amended]:
        rows = SequenceRows(self.reader, keep_text=True, cells_per_row=self.cells_per_row * (1 + self.job.ahead))
        self._require_forecast(rows.template)
        filled = _Filled.joined(list(self.reader.map(lambda work: self._filled(rows, *work), self._batches(rows))))
        # A row that is no step is written as it was, so any step's values will do for it.
        others = np.flatnonzero(~rows.is_step)
        placeholders = filled.select(np.zeros_like(others))._replace(rows=others, ahead=np.zeros_like(others))
        filled = _Filled.joined([filled, placeholders])
        order = np.lexsort((filled.ahead, filled.rows))
        for part, span in rows.in_order(filled.rows[order]):
            own = filled.select(order[span])
            completion = Completion(as_new_cells(rows.template, own.draws), own.hidden, own.uncertainty)
            self._count_signs(completion)
            fills = self._fills(completion)
            is_step = np.repeat(rows.is_step[own.rows], self.repeats)
            if not is_step.all():
                fills = {at: _only(fill, is_step) for at, fill in fills.items()}
            if own.ahead.any():
                fills |= self._future_fills(part, own.ahead)
            yield self.columns.amended(part, fills, self.repeats)

    def _require_forecast(self, template: BayesianNetwork) -> None:
        changing = [own.name for own in template.declared if own.covariate and not own.static]
        if self.job.ahead and changing:
            raise BnemError(
                f"--ahead would need the future values of the covariate {changing[0]}. "
                "Leave it out, and add rows that have the id, the time and the covariates."
            )

    def _batches(self, rows: SequenceRows) -> Iterator[tuple[Steps, np.random.Generator]]:
        """Each with its own random numbers, so that threads cannot change them."""
        random = np.random.default_rng(self.job.seed)
        added = 0
        for steps in rows.batches(self.job.ahead):
            added += steps.block.size * self.cells_per_row - len(self.columns.names) * (steps.rows != SKIPPED).sum()
            if added > _MOST_CELLS_ADDED and (self.job.draws or self.job.ahead):
                raise BnemError(
                    f"The output would have over {_MOST_CELLS_ADDED:,} more cells than the input, which is the limit "
                    "for sequences. Lower --draws or --ahead, or split the sequences over several runs."
                )
            yield steps, random.spawn(1)[0]

    def _filled(self, rows: SequenceRows, steps: Steps, random: np.random.Generator) -> _Filled:
        template = rows.template
        posterior = rows.posterior(template, steps)
        require_possible_steps(posterior)
        if not self.job.draws:
            draws = [posterior.most_probable()]
        elif self.drawing.origin is None:
            draws = list(posterior.draws(self.job.draws, random))
        else:
            draws = [self._draw(rows, steps, turn, random) for turn in range(self.job.draws)]
        columns = uncertainty(posterior) if self.job.probabilities else np.zeros((0, steps.block.size))

        positions = [template.position[variable.name] for variable in self.variables]
        hidden = steps.block.values[positions] < 0
        hidden[[variable.static for variable in self.variables]] = True  # it may be known from another row
        lengths = np.diff(steps.first)
        last_rows = np.repeat(steps.first[1:] - 1 - self.job.ahead, lengths)
        ahead = np.maximum(np.arange(steps.block.size) - last_rows, 0)
        input_rows = np.where(ahead > 0, steps.rows[last_rows], steps.rows)
        return _Filled(input_rows, ahead, draws, hidden, columns).select(input_rows != SKIPPED)

    def _draw(self, rows: SequenceRows, steps: Steps, turn: int, random: np.random.Generator) -> Cells:
        model = self.drawing.models[turn % len(self.drawing.models)]
        assert isinstance(model, BayesianNetwork)
        posterior = rows.posterior(model, steps)
        require_possible_steps(posterior)
        return next(posterior.draws(1, random))

    def _future_fills(self, part: Slice, ahead: Ints) -> dict[int, Fill]:
        """A future step is a copy of its sequence's last row. It keeps the id, and loses what the model cannot tell."""
        keys = self.reader.model.sequence
        assert keys is not None
        future = np.repeat(ahead > 0, self.repeats)
        of_variables = set(self.columns.of_variable.values())
        blank: NewCells = TextColumn([""], np.zeros(len(future), np.int8))
        fills = {at: Fill(blank, future) for at in range(self.columns.input_width) if at not in of_variables}
        if keys.time is not None:
            row_model = self.reader.row_model
            assert isinstance(row_model, BayesianNetwork)
            times = part.rows.block.measurements[row_model.numeric.index(keys.time), part.span]
            times = np.where(ahead > 0, times, 1).astype(np.int64)  # other rows keep theirs, which may be blank
            later = later_times(np.repeat(times, self.repeats), np.repeat(ahead, self.repeats), keys.every)
            fills[self.columns.of_variable[keys.time]] = Fill(later, future)
        return fills


def _only(fill: Fill, rows: Bools) -> Fill:
    return Fill(fill.cells, rows if fill.where is None else fill.where & rows)
