"""The input's rows with their blanks filled in: by the likeliest values, or by draws for multiple imputation."""

import functools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.applicability import recorded_groups
from bnem.data.cases import Block
from bnem.data.sources.base import TextColumn
from bnem.data.times import later_times
from bnem.data.writing import Amended, Fill, NewCells, RowStream
from bnem.errors import Notice, counted
from bnem.filling.cells import Spelling, blanked
from bnem.filling.draws import DrawModels
from bnem.filling.limits import Limits
from bnem.filling.undecided import Judge
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence, Moments, cells_by_name, continuous_cells
from bnem.inference.readers import Answers, OutputRows, RowReader, without_trailing_empty_rows
from bnem.model.base import Model
from bnem.options import ImputeJob
from bnem.variable import Variable

_CELLS_PER_PROBABILITY = 4  # with --probabilities a cell is a long text of its own, so fewer rows are held at once


class Completion(NamedTuple):
    """The answers about some rows."""

    states: Ints  # [discrete variable, row, draw]
    values: Floats  # [continuous variable, row, draw]
    hidden: Bools  # [variable, row]: what its case does not observe
    uncertainty: Floats  # [column that --probabilities adds, row]
    undecided: Ints  # [variable, row]: as in `Doubts`. It has no variables if nothing about the model is in doubt.


class RowFiller(ABC):
    """Completes the cases as they are read, and lays them out in the input's columns."""

    def __init__(self, reader: RowReader, job: ImputeJob) -> None:
        model = reader.model
        self.reader = reader
        self.job = job
        self._repeats = job.draws or 1  # of each row
        self._variables = model.declared
        self._discrete = [variable.name for variable in model.declared if not variable.continuous]
        self._continuous = [variable.name for variable in model.declared if variable.continuous]
        self._spellings = {name: Spelling(model.variables[name]) for name in self._discrete}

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
    @abstractmethod
    def notices(self) -> list[Notice]:
        """The warnings, which are complete after the last row."""

    @abstractmethod
    def _complete(self, evidence: Evidence, first_row: int) -> Answers:
        """The `Completion` of a batch. Several threads may ask at once."""

    @abstractmethod
    def _variable_fills(self, completion: Completion, rows: OutputRows) -> Iterator[tuple[str, Fill]]:
        """Each variable's new cells. It is asked in the rows' order."""

    def _room_per_cell(self) -> int:
        """How many cells of a batch each cell of the output counts as."""
        return _CELLS_PER_PROBABILITY if self.job.probabilities else 1

    def _blocks(self) -> Iterator[Amended]:
        cells_per_row = len(self._columns.names) * self._room_per_cell()
        batches = self.reader.batches(cells_per_row, for_output=True, repeats=self._repeats, ahead=self.job.ahead)
        completions = self.reader.map(lambda batch: self._complete(*batch), _with_first_rows(batches))
        for rows in without_trailing_empty_rows(self.reader.in_input_order(completions)):
            amended = self._columns.filled(rows.rows, rows.span, {}, self._repeats)
            for name, spelling in self._spellings.items():
                if self._column_of[name] in amended.kept:
                    spelling.observe(amended.kept[self._column_of[name]])
            yield amended._replace(fills=self._fills(rows))

    def _fills(self, rows: OutputRows) -> dict[int, Fill]:
        """The new cells, by column. Each row of the input comes once for each draw."""
        completion = Completion(*rows.answers)
        repeated = functools.partial(np.repeat, repeats=self._repeats)
        fills = {self._column_of[name]: fill for name, fill in self._variable_fills(completion, rows)}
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

    def _state_cells(self, variable: Variable, states: Ints) -> NewCells:
        if self.job.labels:
            return TextColumn(list(variable.states), states.ravel())
        return self._spellings[variable.name].cells(states.ravel())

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


class Imputer(RowFiller):
    """Fills rows from a model's posterior."""

    def __init__(self, reader: RowReader, job: ImputeJob, drawing: DrawModels) -> None:
        model, memory = reader.model, reader.resources.memory
        super().__init__(reader, job)
        self.drawing = drawing
        self._posterior = posterior_for(model, memory)
        self._draw_posteriors = [
            self._posterior if own is model else posterior_for(own, memory) for own in drawing.models
        ]
        self._modelled_continuous = [name for name in self._continuous if not model.variables[name].covariate]
        groups = [] if "not-applicable" in job.policy.allow else recorded_groups(model)
        self._judge = Judge(self._posterior, job.policy.allow, groups)
        self._left_blank: Counter[tuple[int, str]] = Counter()  # by the judge's cause and the variable
        recorded = [] if "out-of-range" in job.policy.allow else (model.fit or {}).get("ranges", [])
        ranges = {own["variable"]: own for own in recorded}
        self._limits = {name: Limits(name, ranges.get(name)) for name in self._continuous}

    @property
    def notices(self) -> list[Notice]:
        notices = [*self.reader.notices, *self.drawing.notices]
        of_limits = [notice for limits in self._limits.values() for notice in limits.notices()]
        # New rows often pass the limits of the fit, and a prediction does not turn on how the other cells are filled.
        notices += [notice for notice in of_limits if not (self.job.target and notice.code == "out-of-range")]
        for (cause, name), cells in sorted(self._left_blank.items()):
            why = self._judge.causes[cause - 1]
            message = f"{name} is left blank in {counted(cells, 'row')}, where the answer rests on {why.message}."
            notices.append(replace(why, message=message, variable=name))
        return notices + [own.notice() for own in self._judge.unchecked]

    def _complete(self, evidence: Evidence, first_row: int) -> Answers:
        model, size = self.reader.model, evidence.block.size
        states = np.empty((len(self._discrete), size, self._repeats), np.int16)
        values = np.empty((len(self._continuous), size, self._repeats))
        blocks = list(self._completed_blocks(evidence, first_row))  # first, since it refuses an impossible case
        moments = {}
        if self.job.probabilities or not self.job.draws:
            moments = self._posterior.moments(evidence, self._modelled_continuous)
        for draws, block in blocks:
            found = cells_by_name(model, block)
            if not self.job.draws:
                found |= {name: own.mean for name, own in moments.items()}
            for name, own in zip([*self._discrete, *self._continuous], [*states, *values]):
                own[:, draws] = found[name].reshape(size, -1)
        hidden = evidence.block.values[[model.position[variable.name] for variable in self._variables]] < 0
        uncertainty = self._uncertainty(evidence, moments) if self.job.probabilities else np.zeros((0, size))
        undecided = np.zeros((0, size), np.int16)
        if self._judge.causes:
            undecided = self._withhold(evidence, states, uncertainty)
        return Completion(states, values, hidden, uncertainty, undecided)

    def _withhold(self, evidence: Evidence, states: Ints, uncertainty: Floats) -> Ints:
        """Blank the undecided figures of `uncertainty`, and give `Completion.undecided`."""
        doubts = self._judge.doubts(evidence)
        if self.job.probabilities:
            widths = [0 if own.covariate else len(own.states) or 1 for own in self._variables]
            uncertainty[np.repeat(doubts.of_distribution > 0, widths, axis=0)] = np.nan
        if self.job.draws:
            return doubts.of_distribution
        # The likeliest joint states lean on the undecided ones, so beside those each takes its own likeliest.
        beside = doubts.of_value.any(axis=0)
        if beside.any():
            modelled = [name for name in self._discrete if not self.reader.model.variables[name].covariate]
            for name, probabilities in self._posterior.marginals(evidence, modelled).items():
                states[self._discrete.index(name), beside, 0] = probabilities[:, beside].argmax(axis=0)
        return doubts.of_value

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

    def _variable_fills(self, completion: Completion, rows: OutputRows) -> Iterator[tuple[str, Fill]]:
        cells = dict(zip(self._discrete, completion.states)) | dict(zip(self._continuous, completion.values))
        for at, (variable, hidden) in enumerate(zip(self._variables, completion.hidden)):
            name = variable.name
            decided = self._decided(name, completion.undecided[at : at + 1], rows.answered)
            if variable.continuous:
                own = self._limits[name].applied(cells[name], ~hidden & rows.answered, hidden & decided & rows.answered)
                new: NewCells = own.ravel()
            else:
                new = self._state_cells(variable, cells[name])
            yield name, self._fill(variable, new, hidden, decided, rows)

    def _fill(self, variable: Variable, new: NewCells, hidden: Bools, decided: Bools, rows: OutputRows) -> Fill:
        """A variable's new cells, with the rows that take them."""
        whole = variable.name not in self._columns.of_variable or (self.job.labels and not variable.continuous)
        if whole and decided.all():
            return Fill(new)
        where = decided if whole or variable.static else hidden & decided  # a static one may be known from another row
        # What stands in the cell of a target, or of a future step, must not pass for the answer.
        if not decided.all():
            erased = ~decided & ((rows.ahead > 0) | (variable.name in self.job.target))
            new, where = blanked(new, np.repeat(erased, self._repeats)), where | erased
        return Fill(new, np.repeat(where, self._repeats) if self.job.draws else where)

    def _decided(self, name: str, causes: Ints, answered: Bools) -> Bools:
        """[row]: whether a variable's cell may be filled. The others are counted. `causes` is [0 or 1, row]."""
        if not causes.any():
            return np.ones(len(answered), bool)
        for cause, cells in zip(*np.unique(causes[(causes > 0) & answered], return_counts=True)):
            self._left_blank[int(cause), name] += int(cells)
        return ~causes.any(axis=0)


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
