"""Draws for multiple imputation, by predictive mean matching.

Each draw weights the rows at random and fits a normal distribution to them again, so the draws differ as much as the
estimates are uncertain. It draws a row's blanks together from that distribution. Then, column by column, it exchanges
each for the value of a *donor*: a row that has the column, and whose expected value is near the blank's own. So a drawn
value is one that the column has, whatever its shape. Hidden trees play no part, since they shrink weak slopes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.filling.table.blend import Blend, Kind
from bnem.filling.table.coding import Numbers, States, nearest
from bnem.filling.table.normals import Normal

_NEIGHBOURS = 4  # on each side, among which the donor is drawn
_MOST_DONORS = 2000  # of one column
_TIE_DECIMALS = 9  # expected values that agree this far are equally near


class _Donors(NamedTuple):
    """Rows that have a column, in the order of their expected values."""

    expected: Floats
    values: Floats
    weight_before: Floats  # [donor + 1]

    @classmethod
    def of(cls, expected: Floats, values: Floats, weights: Floats) -> "_Donors":
        order = expected.argsort(kind="stable")
        return cls(expected[order].round(_TIE_DECIMALS), values[order], np.append(0, weights[order].cumsum()))

    def pick(self, expected: Floats, random: np.random.Generator) -> Ints:
        """A donor for each of some blanks, by weight among those that tie with it and their neighbours."""
        expected, size = expected.round(_TIE_DECIMALS), len(self.values)
        low = self.weight_before[np.maximum(self.expected.searchsorted(expected, "left") - _NEIGHBOURS, 0)]
        high = self.weight_before[np.minimum(self.expected.searchsorted(expected, "right") + _NEIGHBOURS, size)]
        return self.weight_before[1:-1].searchsorted(random.uniform(low, high), "right")


class _NumberDonors:
    """A blank takes its donor's distance from the expected score, so it can follow a trend past the last donor."""

    def __init__(self, column: Numbers, expected: Floats, cells: Floats, weights: Floats) -> None:
        self.column = column
        self.donors = _Donors.of(expected[0], column.scores(cells)[0] - expected[0], weights)

    def drawn(self, expected: Floats, random: np.random.Generator) -> Floats:
        scores = expected[0] + self.donors.values[self.donors.pick(expected[0], random)]
        return self.column.values[nearest(self.column.scores_of_values, scores)]


class _StateDonors:
    """A blank takes each indicated state in turn if a donor has it, among the rows in that state or a later one."""

    def __init__(self, column: States, expected: Floats, cells: Floats, weights: Floats) -> None:
        self.column = column
        self.turns: list[_Donors] = []
        left = np.ones(len(cells), bool)
        for state, leaning in zip(column.indicated, self._leanings(expected)):
            self.turns.append(_Donors.of(leaning[left], cells[left], weights[left]))
            left &= cells != state
            if not left.any():
                break
        self.only = cells[0]  # which is all that a constant column has

    def _leanings(self, expected: Floats) -> Iterator[Floats]:
        """For each indicated state, [row]: how far the expected scores favour it over the later states."""
        shares = self.column.margin[self.column.indicated]
        for own, share, later, later_share in zip(expected, shares, 1 - expected.cumsum(axis=0), 1 - shares.cumsum()):
            yield own / share - later / later_share

    def drawn(self, expected: Floats, random: np.random.Generator) -> Floats:
        cells, left = np.full(expected.shape[1], self.only), np.arange(expected.shape[1])
        for state, leaning, donors in zip(self.column.indicated, self._leanings(expected), self.turns):
            cells[left] = donors.values[donors.pick(leaning[left], random)]
            left = left[cells[left] != state]
        return cells


class Draw:
    """One refit to the sample of a blend, with its donors."""

    def __init__(self, blend: Blend, cells: Floats, kind: Kind, random: np.random.Generator) -> None:
        """`cells` are the sample."""
        self.coding = blend.coding
        weights = random.standard_exponential(cells.shape[1:])
        self.normal: Normal = blend.refit(kind, weights / weights.mean(), random)
        completed = self.normal.completed(blend.rows.scores, random)
        self.donors: list[_NumberDonors | _StateDonors] = []
        for column, scores, own in zip(self.coding.columns, self.coding.scores, cells):
            rows = np.flatnonzero(~np.isnan(own))[:_MOST_DONORS]
            of_donors = (completed.expected(scores, rows), own[rows], weights[rows])
            if isinstance(column, Numbers):
                self.donors.append(_NumberDonors(column, *of_donors))
            else:
                self.donors.append(_StateDonors(column, *of_donors))

    def filled(self, cells: Floats, scores: Floats, random: np.random.Generator) -> Floats:
        """Some cells with their blanks drawn. `scores` are the same rows."""
        completed, cells = self.normal.completed(scores, random), cells.copy()
        for column, at, donors, own in zip(self.coding.columns, self.coding.scores, self.donors, cells):
            blank = np.flatnonzero(np.isnan(own))
            if len(blank):
                own[blank] = donors.drawn(completed.expected(at, blank), random)
                completed.change(at, blank, column.scores(own[blank]))
        return cells
