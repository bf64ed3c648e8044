"""The input's rows with their blanks filled in: by the likeliest values, or by draws for multiple imputation."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import Block
from bnem.data.sources.base import TextColumn
from bnem.data.times import later_times
from bnem.data.writing import Amended, Fill, RowStream
from bnem.errors import Notice, counted
from bnem.filling.cells import as_cells
from bnem.filling.draws import DrawModels
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence, Moments, continuous_cells
from bnem.inference.readers import Answers, OutputRows, RowReader
from bnem.model.base import Model
from bnem.options import ImputeJob
from bnem.variable import Variable

_CELLS_PER_PROBABILITY = 4  # with --probabilities a cell is a long text of its own, so fewer rows are held at once
_LEAST_OBSERVED = 20  # fewer values may share a sign by chance


class Completion(NamedTuple):
    """The answers about some rows."""

    states: Ints  # [discrete variable, row, draw]
    values: Floats  # [continuous variable, row, draw]
    hidden: Bools  # [variable, row]: what was filled in
    uncertainty: Floats  # [column that --probabilities adds, row]


class Imputer:
    """Completes the cases as they are read, and lays them out in the input's columns."""

    def __init__(self, reader: RowReader, job: ImputeJob, drawing: DrawModels) -> None:
        model, memory = reader.model, reader.resources.memory
        self.reader = reader
        self.job = job
        self.drawing = drawing
        self._posterior = posterior_for(model, memory)
        self._draw_posteriors = [
            self._posterior if own is model else posterior_for(own, memory) for own in drawing.models
        ]
        self._repeats = job.draws or 1  # of each row
        self._variables = model.declared
        self._discrete = [variable.name for variable in model.declared if not variable.continuous]
        self._continuous = [variable.name for variable in model.declared if variable.continuous]
        self._modelled_continuous = [name for name in self._continuous if not model.variables[name].covariate]
        self._observed_signs: dict[str, _SignCounts] = defaultdict(_SignCounts)
        self._filled_signs: dict[str, _SignCounts] = defaultdict(_SignCounts)

        self._columns = columns = reader.output_header()
        self._column_of = dict(columns.of_variable)
        for variable in self._variables:
            if variable.name not in self._column_of:
                header = variable.name if variable.header in columns.names else variable.header
                self._column_of[variable.name] = columns.add(header)
        uncertainty = _uncertainty_names(self._variables) if job.probabilities else ()
        self._uncertainty_columns = [columns.add(name) for name in uncertainty]
        self._draw_column = columns.add("draw") if job.draws else None

    def rows(self) -> RowStream:
        """The rows, which are read and filled in as they are asked for."""
        return RowStream(self._columns.names, self._blocks())

    @property
    def notices(self) -> list[Notice]:
        """The warnings, which are complete after the last row."""
        notices = [*self.reader.notices, *self.drawing.notices]
        for name, filled in self._filled_signs.items():
            notices += _wrong_sign(name, self._observed_signs[name], filled)
        return notices

    def _blocks(self) -> Iterator[Amended]:
        cells_per_row = len(self._columns.names) * (_CELLS_PER_PROBABILITY if self.job.probabilities else 1)
        batches = self.reader.batches(cells_per_row, for_output=True, repeats=self._repeats, ahead=self.job.ahead)
        completions = self.reader.map(lambda batch: self._complete(*batch), _with_first_rows(batches))
        for rows in self.reader.in_input_order(completions):
            yield self._columns.filled(rows.rows, rows.span, self._fills(rows), self._repeats)

    def _complete(self, evidence: Evidence, first_row: int) -> Answers:
        model, size = self.reader.model, evidence.block.size
        states = np.empty((len(self._discrete), size, self._repeats), np.int16)
        values = np.empty((len(self._continuous), size, self._repeats))
        blocks = list(self._completed_blocks(evidence, first_row))  # first, since it refuses an impossible case
        moments = {}
        if self.job.probabilities or not self.job.draws:
            moments = self._posterior.moments(evidence, self._modelled_continuous)
        for draws, block in blocks:
            found = dict(zip(model.variables, block.values)) | continuous_cells(model, block)
            if not self.job.draws:
                found |= {name: own.mean for name, own in moments.items()}
            for name, own in zip([*self._discrete, *self._continuous], [*states, *values]):
                own[:, draws] = found[name].reshape(size, -1)
        hidden = evidence.block.values[[model.position[variable.name] for variable in self._variables]] < 0
        hidden[[variable.static for variable in self._variables]] = True  # it may be known from another row
        uncertainty = self._uncertainty(evidence, moments) if self.job.probabilities else np.zeros((0, size))
        return Completion(states, values, hidden, uncertainty)

    def _completed_blocks(self, evidence: Evidence, first_row: int) -> Iterator[tuple[slice, Block]]:
        """Completed cases, each with the draws that it holds. The draws take the models in turn."""
        if not self.job.draws:
            yield slice(None), self._posterior.most_probable(evidence, _predicted(self.reader.model, self.job))
            return
        for turn, posterior in enumerate(self._draw_posteriors):
            draws = slice(turn, None, len(self._draw_posteriors))
            count = len(range(self.job.draws)[draws])
            # Each row has its own part of the random stream, so that neither threads nor batches change a draw.
            stream = np.random.PCG64(self.job.seed).jumped(turn)
            stream.advance(first_row * count * posterior.random_numbers_per_draw)
            yield draws, posterior.sample(evidence, count, np.random.Generator(stream))

    def _uncertainty(self, evidence: Evidence, moments: dict[str, Moments]) -> Floats:
        """[column, row]: each state's probability, or the standard deviation of a continuous variable."""
        modelled = [variable for variable in self._variables if not variable.covariate]
        found = self._posterior.marginals(evidence, [variable.name for variable in modelled if not variable.continuous])
        found |= {name: np.sqrt(own.variance) for name, own in moments.items()}
        return np.vstack([found[variable.name] for variable in modelled])

    def _fills(self, rows: OutputRows) -> dict[int, Fill]:
        """The new cells, by column. Each row of the input comes once for each draw."""
        completion = Completion(*rows.answers)
        repeated = functools.partial(np.repeat, repeats=self._repeats)
        cells = dict(zip(self._discrete, completion.states)) | dict(zip(self._continuous, completion.values))
        fills = {}
        for variable, hidden in zip(self._variables, completion.hidden):
            own, column = cells[variable.name], self._column_of[variable.name]
            if variable.continuous:
                self._observed_signs[variable.name].add(own[~hidden & rows.answered, 0])
                self._filled_signs[variable.name].add(own[hidden & rows.answered])
            if self.job.labels and not variable.continuous:
                fills[column] = Fill(TextColumn(list(variable.states), own.ravel()))
            else:
                is_new = variable.name not in self._columns.of_variable
                fills[column] = Fill(as_cells(variable, own.ravel()), None if is_new else repeated(hidden))
        for column, figures in zip(self._uncertainty_columns, completion.uncertainty):
            fills[column] = Fill(repeated(figures))
        if self._draw_column is not None:
            fills[self._draw_column] = Fill(np.tile(np.arange(1, self._repeats + 1), len(rows.answered)))
        if not rows.answered.all():
            answered = repeated(rows.answered)
            fills = {
                at: Fill(new, answered if where is None else where & answered) for at, (new, where) in fills.items()
            }
        if rows.ahead.any():
            fills |= self._forecast_fills(rows)
        return fills

    def _forecast_fills(self, rows: OutputRows) -> dict[int, Fill]:
        """A future step is a copy of its sequence's last row. It keeps the id, and loses what the model cannot tell."""
        keys, columns = self.reader.keys, self._columns
        assert keys is not None
        ahead = np.repeat(rows.ahead, self._repeats)
        future = ahead > 0
        of_variables = set(columns.of_variable.values())
        blank = TextColumn([""], np.zeros(len(future), np.int8))
        fills = {at: Fill(blank, future) for at in range(columns.input_width) if at not in of_variables}
        if keys.time is not None:
            times = continuous_cells(self.reader.row_model, rows.rows.block)[keys.time][rows.span]
            times = np.where(future, np.repeat(times, self._repeats), 1)  # other rows keep theirs, which may be blank
            fills[columns.of_variable[keys.time]] = Fill(later_times(times.astype(np.int64), ahead, keys), future)
        return fills


def _with_first_rows(batches: Iterator[Evidence]) -> Iterator[tuple[Evidence, int]]:
    first_row = 0
    for evidence in batches:
        yield evidence, first_row
        first_row += evidence.block.size


def _predicted(model: Model, job: ImputeJob) -> list[str]:
    """The variables that get their own most probable state: the targets, and a model's only latent variable."""
    latent = [name for name, variable in model.variables.items() if variable.latent]
    names = [*job.target, *latent] if len(latent) == 1 else job.target
    return [name for name in dict.fromkeys(names) if model.variables[name].states]


def _uncertainty_names(variables: Sequence[Variable]) -> Iterator[str]:
    """The columns that --probabilities adds."""
    for variable in variables:
        if variable.covariate:
            continue
        if variable.states:
            yield from (f"P({variable.name}={state})" for state in variable.states)
        else:
            yield f"SD({variable.name})"


@dataclass
class _SignCounts:
    negative: int = 0
    zero: int = 0
    positive: int = 0

    def add(self, values: Floats) -> None:
        self.negative += int(np.sum(values < 0))
        self.zero += int(np.sum(values == 0))
        self.positive += int(np.sum(values > 0))


def _wrong_sign(name: str, observed: _SignCounts, filled: _SignCounts) -> Iterator[Notice]:
    """A warning if a variable was filled with values of a sign that its column never has, such as negative ages."""
    if filled.negative and not observed.negative and observed.positive >= _LEAST_OBSERVED:
        count = counted(filled.negative, "negative value")
        fix = "Give it `log: true`"
        if observed.zero:
            fix = "Add a constant to the column, so that it has no zeros, and give it `log: true`"
    elif filled.positive and not observed.positive and observed.negative >= _LEAST_OBSERVED:
        count = counted(filled.positive, "positive value")
        fix = "Change the column's sign, and give it `log: true`"
    else:
        return
    message = f"{name} was filled with {count}, and the data has none."
    yield Notice("wrong-sign", message, name, advice=f"A normal distribution has no bounds. {fix}. Then fit again.")
