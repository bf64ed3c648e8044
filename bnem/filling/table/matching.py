"""Draws for multiple imputation, by predictive mean matching.

Each draw weights the rows at random and fits a normal distribution to them again, so the draws differ as much as the
estimates are uncertain. It draws a row's blanks together from that distribution. Then, column by column, it exchanges
each for the value of a *donor*: a row that has the column, and whose expected value is near the blank's own. So a drawn
value is one that the column has, whatever its shape. Hidden trees play no part, since they shrink weak slopes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, Random
from bnem.filling.table.blend import Blend, Kind
from bnem.filling.table.coding import Coding, Numbers, States, nearest
from bnem.filling.table.normals import Normal

_NEIGHBOURS = 4  # on each side, among which the donor is drawn
_TINY = 1e-6  # keeps a state that no donor has, or a score that never varies, from a division by 0
_TIE_DECIMALS = 6  # expected values that agree this far are equally near
_ROWS_COMPARED, _MOST_SCORES_COMPARED = 5000, 250  # to choose between a number and its logarithm


class _Donors(NamedTuple):
    """Rows that have a column, in the order of their expected values."""

    expected: Floats
    values: Floats
    weight_before: Floats  # [donor + 1]

    @classmethod
    def of(cls, expected: Floats, values: Floats, weights: Floats) -> "_Donors":
        order = expected.argsort(kind="stable")
        return cls(expected[order].round(_TIE_DECIMALS), values[order], np.append(0, weights[order].cumsum()))

    def pick(self, expected: Floats, random: Random) -> Ints:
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

    def drawn(self, expected: Floats, random: Random) -> Floats:
        scores = expected[0] + self.donors.values[self.donors.pick(expected[0], random)]
        return self.column.values[nearest(self.column.scores_of_values, scores)]


class _StateDonors:
    """A blank takes each indicated state in turn if a donor has it, among the rows in that state or a later one.

    Donors are matched by a discriminant analysis of the expected scores. A state's own would not do, since it cannot
    rise and fall again, as the chance of a middle state does.
    """

    def __init__(self, column: States, expected: Floats, cells: Floats, weights: Floats) -> None:
        self.column = column
        indicators = column.scores(cells)
        members = np.vstack([indicators, 1 - indicators.sum(axis=0)])  # [state, donor]; the last has all the others
        sizes = members @ weights + _TINY
        means = (members * weights) @ expected.T / sizes[:, None]
        gaps = expected - means.T @ members
        within = (gaps * weights) @ gaps.T / weights.sum() + _TINY * np.eye(len(gaps))
        self.slopes = np.linalg.solve(within, means.T).T
        self.intercepts = np.log(sizes) - (self.slopes * means).sum(axis=1) / 2

        self.only = cells[0]  # which is all that a constant column has
        self.turns: list[_Donors] = []
        left = np.ones(len(cells), bool)
        for state, leaning in zip(column.indicated, self._leanings(expected)):
            self.turns.append(_Donors.of(leaning[left], cells[left], weights[left]))
            left &= cells != state
            if not left.any():
                break

    def _leanings(self, expected: Floats) -> Floats:
        """[indicated state, row]: its log odds against all the later states."""
        logs = self.slopes @ expected + self.intercepts[:, None]
        return logs[:-1] - np.logaddexp.accumulate(logs[:0:-1])[::-1]

    def drawn(self, expected: Floats, random: Random) -> Floats:
        cells, left = np.full(expected.shape[1], self.only), np.arange(expected.shape[1])
        for state, leaning, donors in zip(self.column.indicated, self._leanings(expected), self.turns):
            cells[left] = donors.values[donors.pick(leaning[left], random)]
            left = left[cells[left] != state]
        return cells


class Draw(NamedTuple):
    """One refit, with the donors of each column."""

    coding: Coding
    normal: Normal
    donors: Sequence[_NumberDonors | _StateDonors]

    def filled(self, cells: Floats, scores: Floats, random: Random) -> Floats:
        """Some cells with their blanks drawn. `scores` are the same rows."""
        completed, cells = self.normal.completed(scores, random), cells.copy()
        for column, at, donors, own in zip(self.coding.columns, self.coding.scores, self.donors, cells):
            blank = np.flatnonzero(np.isnan(own))
            if len(blank):
                own[blank] = donors.drawn(completed.expected(at, blank), random)
                completed.change(at, blank, column.scores(own[blank]))
        return cells


class Refitter:
    """Makes the refits to a blend's sample of `cells`."""

    def __init__(self, blend: Blend, cells: Floats) -> None:
        self.blend, self.cells, self.kind = blend, cells, blend.kind_for_draws()
        self.coding = _straightened(blend.coding, cells)
        self.scores = self.coding.coded(cells).scores
        if self.kind is not Kind.FACTORS:
            self.start = blend.normal.fit(self.scores, np.ones(len(self.scores))).theta

    def draw(self, most_donors: int, random: Random) -> Draw:
        """A refit to the rows with random weights. Each column keeps at most so many donors."""
        weights = random.standard_exponential(self.cells.shape[1:])
        normal = self._fitted(weights / weights.mean(), random)
        completed = normal.completed(self.scores, random)
        donors: list[_NumberDonors | _StateDonors] = []
        for column, at, own in zip(self.coding.columns, self.coding.scores, self.cells):
            rows = random.permutation(np.flatnonzero(~np.isnan(own)))[:most_donors]
            known = (completed.expected(at, rows), own[rows], weights[rows])
            donors.append(
                _NumberDonors(column, *known) if isinstance(column, Numbers) else _StateDonors(column, *known)
            )
        return Draw(self.coding, normal, donors)

    def _fitted(self, weights: Floats, random: Random) -> Normal:
        if self.kind is Kind.FACTORS:
            return self.blend.factors.fit(self.scores, weights, random)
        single = self.blend.normal.fit(self.scores, weights, self.start)
        if self.kind is Kind.NORMAL:
            return single
        return self.blend.mixtures.fit_around(single, self.scores, weights, random)


def _straightened(coding: Coding, cells: Floats) -> Coding:
    """The coding without those logarithms that the other columns explain less well than the number itself.

    A logarithm bends a link that is straight, and draws through it would shrink the slope.
    """
    columns, first = list(coding.columns), cells[:, :_ROWS_COMPARED]
    logged = [(at, own) for at, own in enumerate(columns) if isinstance(own, Numbers) and own.origin is not None]
    size = len(coding.score_means)
    if not logged or size > _MOST_SCORES_COMPARED:
        return coding
    values = np.ma.masked_invalid([*coding.coded(first).scores.T, *(own.standard(first[at]) for at, own in logged)])
    centred = (values - values.mean(axis=1, keepdims=True)).filled(0)
    products = centred @ centred.T + np.eye(len(centred))
    precision = np.linalg.inv(products)
    for as_number, (at, column) in enumerate(logged, size):
        both = np.ix_(*[[coding.scores[at].start, as_number]] * 2)
        of_logarithm, of_number = np.diag(np.linalg.inv(precision[both])) / np.diag(products[both])  # unexplained
        if of_number < of_logarithm:
            columns[at] = Numbers(column.name, cells[at], column.of_states, may_log=False)
    return Coding(columns)
