"""All that is learned from a table in order to fill it: a value for each blank, or draws, and the errors to expect."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, Random
from bnem.data.applicability import NotApplicable
from bnem.data.cases import BLANK, Block
from bnem.data.checks import is_padded_code
from bnem.data.dataset import Dataset
from bnem.filling.table.blend import Blend
from bnem.filling.table.coding import VARIANCE, Coding, Numbers, States
from bnem.filling.table.exact import Exact
from bnem.filling.table.matching import Draw, Refitter
from bnem.inference.posterior import cells_by_name
from bnem.model.base import Model
from bnem.options import ImputeJob
from bnem.progress import announce
from bnem.text import numeral
from bnem.threads import ordered_map
from bnem.variable import Variable

_SAMPLE_CELLS = 1_000_000
_LEAST_SAMPLE_ROWS = 2000
_ROWS_OF_A_RARE_COLUMN = 200  # that the sample should have
_MOST_REFITS = 100  # further draws use them again, which loses nothing that could be measured
_DONORS_IN_ALL, _LEAST_DONORS = 1_200_000, 500  # of all the refits, and of one column in each
_MOST_NUMBERED_STATES = 24  # more than this are codes


class HeldOut(NamedTuple):
    """The error on a column's cells that were held out, and that of its mean or its commonest state."""

    error: float  # NaN if no cell could be held out
    of_guess: float
    is_share: bool  # of the cells that were wrong. Otherwise it is a root mean square.


class Filling:
    """Fills the blanks of cases that are like those of a data set. Their cells are laid out as in coding.py."""

    def __init__(
        self, model: Model, data: Dataset, categories: Collection[str], groups: Sequence[NotApplicable], job: ImputeJob
    ) -> None:
        """Only the model's variables count. The states of `categories` have no order, even if they are numbers."""
        self.model, self.groups, self.seed = model, groups, job.seed
        self.resources = job.machine.resources
        random = np.random.default_rng(job.seed)
        self._numbers = {  # by discrete variable whose states are numbers
            name: numbers
            for name, variable in model.variables.items()
            if name not in categories and (numbers := _numbers_of(variable))
        }
        self.sample = sample = self.cells(_sample(data, random))
        self.columns = [self._column(variable, own) for variable, own in zip(model.variables.values(), sample)]
        self.exact = Exact(self.columns, sample)
        self.blend = Blend(Coding(self.columns), sample, random, self.resources)

    def _column(self, variable: Variable, cells: Floats) -> States | Numbers:
        if variable.continuous or variable.name in self._numbers:
            return Numbers(variable.name, cells, self._numbers.get(variable.name, ()))
        return States(variable.name, cells, len(variable.states))

    def cells(self, block: Block) -> Floats:
        """The cells of some cases."""
        found = cells_by_name(self.model, block).items()
        return np.array(
            [self._cells_of(name, own) if self.model.variables[name].states else own for name, own in found]
        )

    def _cells_of(self, name: str, states: Ints) -> Floats:
        """The cells for some states of a variable, or for BLANK."""
        return np.append(self._numbers.get(name, range(len(self.model.variables[name].states))), np.nan)[states]

    def states(self, column: int, cells: Floats) -> Floats:
        """The states of some cells of a discrete column, or BLANK."""
        own = self.columns[column]
        bins = own.bins(cells)
        return np.append(own.state_of_bin, BLANK)[bins] if isinstance(own, Numbers) else bins

    def likeliest(self, cells: Floats, uncertainty: bool = False) -> tuple[Floats, Floats]:
        """The cells with a value in each blank that applies.

        With `uncertainty`, also [figure, row]: for each column in turn, its states' probabilities or its SD.
        """
        at_once = self.blend.coding.rows_at_once
        parts = [self._likeliest(cells[:, at : at + at_once], uncertainty) for at in range(0, len(cells.T), at_once)]
        filled, figures = map(np.hstack, zip(*parts))
        return filled, figures

    def _likeliest(self, cells: Floats, uncertainty: bool) -> tuple[Floats, Floats]:
        known = self._deduced(cells)
        prediction = self.blend.predict(known)
        filled = known.copy()
        for column, at, own in zip(self.columns, self.blend.coding.figures, filled):
            blank = np.flatnonzero(np.isnan(own))
            own[blank], prediction[at, blank] = column.decided(prediction[at, blank])
        filled = self._applicable(cells, self.exact.reconciled(known, filled))
        figures = list(self._uncertainty(known, filled, prediction)) if uncertainty else [filled[:0]]
        return filled, np.vstack(figures)

    def _uncertainty(self, known: Floats, filled: Floats, prediction: Floats) -> Iterator[Floats]:
        for at, (column, figures) in enumerate(zip(self.columns, self.blend.coding.figures)):
            if isinstance(column, Numbers) and not column.states:
                estimated, certain = column.scale * np.sqrt(prediction[figures][[VARIANCE]].clip(0)), 0
            else:
                estimated = prediction[figures][-column.states :]
                if isinstance(column, Numbers):
                    estimated = estimated[column.state_of_bin.argsort()]
                certain = self.states(at, known[at]) == np.arange(column.states)[:, None]
            yield np.where(np.isnan(filled[at]), np.nan, np.where(np.isnan(known[at]), estimated, certain))

    def refits(self, draws: int) -> list[Draw]:
        """What the draws take in turn."""
        count, refitter = min(draws, _MOST_REFITS), Refitter(self.blend, self.sample)
        donors = max(_DONORS_IN_ALL // (count * len(self.columns)), _LEAST_DONORS)

        def refit(turn: int) -> Draw:
            return refitter.draw(donors, np.random.default_rng([self.seed, 1, turn]))

        refits = []
        for own in ordered_map(refit, range(count), self.resources.block_threads):
            refits.append(own)
            announce("fitting", f"draw {len(refits):,} of {count:,}")
        return refits

    def drawn(self, cells: Floats, refits: Sequence[Draw], draws: int, first_row: int) -> Floats:
        """[column, row, draw]: the cells with each blank that applies drawn."""
        known = self._deduced(cells)
        scores = refits[0].coding.coded(known).scores
        drawn = np.empty((*cells.shape, draws))
        for turn, refit in enumerate(refits):
            own = drawn[:, :, turn :: len(refits)]
            rows = np.arange(len(scores)).repeat(own.shape[2])
            filled = refit.filled(known[:, rows], scores[rows], np.random.default_rng([self.seed, 2, turn, first_row]))
            own[:] = self._applicable(cells[:, rows], self.exact.reconciled(known[:, rows], filled)).reshape(own.shape)
        return drawn

    def _deduced(self, cells: Floats) -> Floats:
        """The cells with what follows from them. A row that has a pregnancy is in no group that never has one."""
        cells, position = cells.copy(), self.model.position
        for by in dict.fromkeys(group.by for group in self.groups):
            states = self.model.variables[by].states
            possible = np.ones((len(states), cells.shape[1]), bool)
            for group in self.groups:
                if group.by == by:
                    possible[states.index(group.state)] &= np.isnan(cells[position[group.variable]])
            settled = np.isnan(cells[position[by]]) & (possible.sum(axis=0) == 1)
            cells[position[by], settled] = self._cells_of(by, possible.argmax(axis=0)[settled])
        return self.exact.deduced(cells)

    def _applicable(self, cells: Floats, filled: Floats) -> Floats:
        """The filled cells, less those that do not apply to the group that their row is in, or was put in."""
        for group in self.groups:
            at, by = self.model.position[group.variable], self.model.position[group.by]
            holds = self.states(by, filled[by]) == self.model.variables[group.by].states.index(group.state)
            filled[at, holds] = cells[at, holds]
        return filled

    def held_out(self) -> dict[str, HeldOut]:
        """By column: how well its observed cells were filled when they were hidden."""
        blend = self.blend
        cells = blend.trial.cells
        deduced = np.full(cells.shape, np.nan)
        if self.exact.copies or self.exact.totals or self.groups:
            for rows, hidden, (columns, copies) in blend.trial.copies(slice(None), blend.coding.rows_at_once):
                of_copies = self._deduced(np.where(hidden, np.nan, cells[:, rows]))
                deduced[columns, rows[copies]] = of_copies[columns, copies]
        prediction = blend.blended(blend.held_out)
        errors = {}
        for column, at, own, known in zip(self.columns, blend.coding.figures, cells, deduced):
            seen = ~np.isnan(own)
            filled = np.where(np.isnan(known[seen]), column.decided(prediction[at, seen])[0], known[seen])
            errors[column.name] = _held_out(column, own[seen], filled)
        return errors


def _numbers_of(variable: Variable) -> tuple[float, ...]:
    """The numbers that a variable's states are, if they are a few different ones, and no codes such as 007."""
    texts = [None if is_padded_code(state) else numeral(state) for state in variable.states]
    numbers = tuple(float(text) for text in texts if text is not None)
    return numbers if 1 < len(set(numbers)) == len(texts) <= _MOST_NUMBERED_STATES and not variable.bins else ()


def _sample(data: Dataset, random: Random) -> Block:
    """A bounded sample of the cases, in random order. Rows that have a rare column are likelier to be in it."""
    assert data.local is not None
    size, observed = data.summary.size, data.summary.size - data.summary.blanks
    chance = max(_SAMPLE_CELLS // len(observed), _LEAST_SAMPLE_ROWS) / size
    chances = np.maximum(chance, _ROWS_OF_A_RARE_COLUMN / observed)  # [column]: of a row that has it
    parts = [own.select(random.random(own.size) < (chances[:, None] * ~own.blank).max(axis=0)) for own in data.local]
    sample = Block.joined(parts)
    return sample.select(random.permutation(sample.size))


def _held_out(column: States | Numbers, truth: Floats, filled: Floats) -> HeldOut:
    is_share = isinstance(column, States) or column.states == 2
    if len(truth) < 2:
        return HeldOut(np.nan, np.nan, is_share)
    if isinstance(column, Numbers) and not is_share:
        gaps = (column.standard(filled) - column.standard(truth), column.standard(truth))
        error, of_mean = (column.scale * float(np.sqrt(np.square(own).mean())) for own in gaps)
        return HeldOut(error, of_mean, is_share)
    return HeldOut(float(np.mean(filled != truth)), float(np.mean(column.bins(truth) != column.margin.argmax())), True)
