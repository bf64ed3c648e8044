"""The job of impute: the input's rows with their blanks filled in."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.data.rows import RowReader, Slice
from bnem.data.sources.opening import replayable
from bnem.data.text import TextColumn
from bnem.data.writing import Amended, Fill, OutputColumns, RowStream
from bnem.errors import BnemError, Notice
from bnem.model.base import Model
from bnem.options.impute import ImputeJob
from bnem.tasks.completion import Completer, Completion, RotatingCompleter, completer_for
from bnem.tasks.draw_models import DrawModels, draw_models, may_refit
from bnem.tasks.signs import SignCounts, wrong_sign
from bnem.variable import Variable

_CELLS_PER_PROBABILITY = 4  # with --probabilities a cell is a long text of its own, so fewer rows are held at once


class _SliceToFill(NamedTuple):
    part: Slice
    noise: Floats | None  # for --draws


def impute(model: Model, data: Sequence[object], job: ImputeJob, stack: ExitStack) -> "Imputer":
    """The files stay open as long as `stack`."""
    _check_against_model(model, job)
    if may_refit(model, job):
        data = replayable(data, stack)
    reader = RowReader(model, data, job, stack, hidden=job.target)
    drawing = draw_models(reader.model, data, job)
    if model.sequence is not None:
        from bnem.tasks.sequences.impute import SequenceImputer

        return SequenceImputer(reader, job, drawing)
    return RowImputer(reader, job, drawing)


def _check_against_model(model: Model, job: ImputeJob) -> None:
    if job.ahead and model.sequence is None:
        raise BnemError("--ahead adds steps to sequences, and this model has no `sequence`. Leave it out.")
    for name in job.target:
        if model.variable(name, "--target").covariate:
            raise BnemError(
                f"--target {name} is a covariate, which has no distribution to predict it from. "
                "Give it a family in place of `covariate`, and fit again."
            )
    only_numbers = all(variable.numeric for variable in model.variables.values())
    if job.labels and only_numbers:
        raise BnemError("--labels writes states, and this model has only numbers. Leave it out.")


def _predicted(model: Model, job: ImputeJob) -> list[str]:
    """The variables that get their own most probable state: the targets, and a model's only latent variable."""
    latent = [name for name, variable in model.variables.items() if variable.latent]
    names = [*job.target, *latent] if len(latent) == 1 else job.target
    return [name for name in dict.fromkeys(names) if model.variables[name].states]


class Imputer:
    """Lays out the output's columns, and puts completed cases into them."""

    def __init__(self, reader: RowReader, job: ImputeJob, drawing: DrawModels) -> None:
        self.reader = reader
        self.job = job
        self.drawing = drawing
        self.repeats = job.draws or 1  # of each row
        self.variables = reader.model.declared
        self.columns = OutputColumns(reader)
        self.observed_signs: dict[str, SignCounts] = defaultdict(SignCounts)  # by numeric variable
        self.filled_signs: dict[str, SignCounts] = defaultdict(SignCounts)

        self.variable_columns = dict(self.columns.of_variable)
        for variable in self.variables:
            if variable.name not in self.variable_columns:
                header = variable.name if variable.header in self.columns.names else variable.header
                self.variable_columns[variable.name] = self.columns.add(header)
        self.uncertainty_columns: list[int] = []
        if job.probabilities:
            self.uncertainty_columns = [self.columns.add(name) for name in _uncertainty_names(self.variables)]
        self.draw_column = self.columns.add("draw") if job.draws else None
        self.cells_per_row = len(self.columns.names) * self.repeats
        if job.probabilities:
            self.cells_per_row *= _CELLS_PER_PROBABILITY

    def rows(self) -> RowStream:
        """The rows, which are read and filled in as they are asked for."""
        return RowStream(self.columns.names, self._blocks())

    @property
    def notices(self) -> list[Notice]:
        """The warnings, which are complete after the last row."""
        notices = [*self.reader.notices, *self.drawing.notices]
        for name, filled in self.filled_signs.items():
            notices += wrong_sign(name, self.observed_signs[name], filled)
        return notices

    def _blocks(self) -> Iterator[Amended]:
        raise NotImplementedError

    def _fills(self, completion: Completion) -> dict[int, Fill]:
        fills = {}
        for variable, cells, hidden in zip(self.variables, completion.cells, completion.hidden):
            column = self.variable_columns[variable.name]
            if self.job.labels and isinstance(cells, TextColumn):
                fills[column] = Fill(TextColumn(list(variable.states), cells.which))
            elif variable.name in self.columns.of_variable:
                fills[column] = Fill(cells, where=np.repeat(hidden, self.repeats))
            else:
                fills[column] = Fill(cells)
        for column, values in zip(self.uncertainty_columns, completion.uncertainty):
            fills[column] = Fill(np.repeat(values, self.repeats))
        if self.draw_column is not None:
            fills[self.draw_column] = Fill(np.tile(np.arange(1, self.repeats + 1), completion.hidden.shape[1]))
        return fills

    def _count_signs(self, completion: Completion) -> None:
        for variable, cells, hidden in zip(self.variables, completion.cells, completion.hidden):
            if not isinstance(cells, TextColumn):
                by_case = cells.reshape(-1, self.repeats)
                self.observed_signs[variable.name].add(by_case[~hidden, 0])
                self.filled_signs[variable.name].add(by_case[hidden])


def _uncertainty_names(variables: Sequence[Variable]) -> Iterator[str]:
    """The columns that --probabilities adds."""
    for variable in variables:
        if variable.covariate:
            continue
        if variable.states:
            yield from (f"P({variable.name}={state})" for state in variable.states)
        else:
            yield f"SD({variable.name})"


class RowImputer(Imputer):
    """Fills in one slice of rows at a time."""

    def __init__(self, reader: RowReader, job: ImputeJob, drawing: DrawModels) -> None:
        super().__init__(reader, job, drawing)
        memory = reader.resources.memory
        self.completer: Completer = completer_for(reader.model, memory, _predicted(reader.model, job))
        if drawing.origin is not None:
            self.completer = RotatingCompleter(self.completer, [completer_for(own, memory) for own in drawing.models])

    def _blocks(self) -> Iterator[Amended]:
        for completion, block in self.reader.map(self._fill, self._slices()):
            self._count_signs(completion)
            yield block

    def _slices(self) -> Iterator[_SliceToFill]:
        """Each slice with its random numbers, which are drawn here, in order, so that threads cannot change them."""
        random = np.random.default_rng(self.job.seed)
        for part in self.reader.slices(all_columns=True, cells_per_row=self.cells_per_row):
            noise = None
            if self.job.draws:
                noise = self.completer.noise(random, part.evidence.block.size * self.job.draws)
            yield _SliceToFill(part, noise)

    def _fill(self, work: _SliceToFill) -> tuple[Completion, Amended]:
        completion = self.completer.complete(work.part.evidence, work.noise, self.job.probabilities)
        return completion, self.columns.amended(work.part, self._fills(completion), self.repeats)
