"""sample for sequences: long data, with a row for each sequence and step."""

import math
from collections.abc import Iterator
from datetime import date

import numpy as np

from bnem.data.cases import BLANK, Block, Subset
from bnem.data.sequences import RowModel, with_template_cells
from bnem.data.writing import Amended, Fill, NewCells, RowStream
from bnem.errors import BnemError, listing
from bnem.inference.posterior import Evidence
from bnem.inference.sequence.methods import SequencePosterior, sequence_posterior
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import Cells, split_step
from bnem.options.sample import SampleJob
from bnem.progress import announce
from bnem.questions.given import given_case
from bnem.tasks.sample import CELLS_PER_BLOCK, blanked, header_of
from bnem.tasks.sequences.completion import as_new_cells
from bnem.tasks.sequences.times import later_times

_FIRST_DAY = date(2001, 1, 1)  # it starts a week and a month


class SequenceSampler:
    def __init__(self, template: BayesianNetwork, job: SampleJob) -> None:
        assert template.sequence is not None
        if job.steps is None:
            raise BnemError("This is a model of sequences. Pass --steps for their length; -n is how many to draw.")
        if template.sequence.id is None and job.n > 1:
            raise BnemError("The model's `sequence` has no `id` to tell sequences apart. Add one, or pass -n 1.")
        template.require_parameters()
        self.template = template
        self.row_model = RowModel.of(template)
        self.keys = template.sequence
        self.job = job
        self.steps = job.steps
        self.subsets: dict[Subset, int] = {}
        self.given = self._given_cells()

    def rows(self) -> RowStream:
        if self.job.given and (self._posterior(1).log_likelihoods() == -np.inf).any():
            stated = listing(f"{name}={value}" for name, value in self.job.given.items())
            raise BnemError(f"The evidence {stated} is impossible under this model, so nothing can be drawn.")
        keys = [name for name in (self.keys.id, self.keys.time) if name is not None]
        return RowStream(keys + header_of(self.template.declared), self._blocks())

    def _given_cells(self) -> Cells:
        """What --given says of one sequence. A name without a step holds in every step."""
        template = self.template
        cells: Cells = {
            own.name: np.full(self.steps, math.nan) if own.numeric else np.full(self.steps, BLANK, np.int16)
            for own in template.declared
        }
        stated = [(*split_step(template, text, "--given"), value) for text, value in self.job.given.items()]
        for name, step, value in sorted(stated, key=lambda one: one[1] or 0):
            if step is not None and step > self.steps:
                raise BnemError(f"--given names step {step:,} of {name}, and --steps is {self.steps:,}. Raise it.")
            case = given_case(self.row_model, {"--given": {name: value}}, self.subsets)
            where = slice(None) if step is None else step - 1
            if template.variables[name].numeric:
                cells[name][where] = case.measurements[self.row_model.numeric.index(name), 0]
            else:
                cells[name][where] = case.values[self.row_model.position[name], 0]
        for own in template.declared:
            unknown = np.isnan(cells[own.name]) if own.numeric else cells[own.name] < 0
            if own.covariate and unknown.any():
                raise BnemError(
                    f"The covariate {own.name} has no distribution to draw it from. Pass --given {own.name}=VALUE. "
                    "For many values, put them in a file and run `bnem impute --draws 1 --known-tables`."
                )
        return cells

    def _posterior(self, count: int) -> SequencePosterior:
        """Of so many sequences, each with the evidence of --given."""
        first = np.arange(count + 1) * self.steps
        cells = {name: np.tile(own, count) for name, own in self.given.items()}
        empty = Block.unweighted(np.zeros((0, count * self.steps), np.int16))
        block = with_template_cells(self.template, empty, first, cells)
        return sequence_posterior(self.template, Evidence(block, list(self.subsets)), first, self.job.machine.memory)

    def _blocks(self) -> Iterator[Amended]:
        variables = self.template.declared
        per_block = max(1, CELLS_PER_BLOCK // (len(variables) * self.steps))
        # Separate streams, so that --blank does not change the values.
        for_values, for_blanks = np.random.default_rng(self.job.seed).spawn(2)
        for start in range(0, self.job.n, per_block):
            announce("sampling", f"{start:,} of {self.job.n:,} sequences")
            count = min(per_block, self.job.n - start)
            columns = self._key_columns(start, count)
            drawn = as_new_cells(self.template, list(self._posterior(count).draws(1, for_values)))
            for variable, cells in zip(variables, drawn):
                rates = np.full(len(variable.states) or 1, 0 if variable.covariate else self.job.blank, float)
                uniforms = for_blanks.random(count if variable.static else count * self.steps)
                columns.append(blanked(cells, rates, np.repeat(uniforms, self.steps if variable.static else 1)))
            lines = np.arange(start * self.steps, (start + count) * self.steps) + 1
            yield Amended(lines, kept={}, fills={at: Fill(cells) for at, cells in enumerate(columns)})

    def _key_columns(self, start: int, count: int) -> list[NewCells]:
        columns: list[NewCells] = []
        steps = np.tile(np.arange(self.steps), count)
        if self.keys.id is not None:
            columns.append(np.repeat(np.arange(start, start + count) + 1, self.steps))
        if self.keys.every is not None:
            columns.append(later_times(np.full(len(steps), _FIRST_DAY.toordinal()), steps, self.keys.every))
        elif self.keys.time is not None:
            columns.append(steps + 1)
        return columns
