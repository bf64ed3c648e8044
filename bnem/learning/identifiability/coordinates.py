"""A network's point as numbers that can each change alone, and the likelihood's gradient in them."""

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.families.base import FamilyParameters
from bnem.families.rows import RowParameters
from bnem.families.table import TableParameters
from bnem.learning.bayesian.parameters import NetworkParameters, cell_counts
from bnem.learning.identifiability.sketch import GroupScore

_AS_GOOD_AS_ZERO = 1e-120  # a probability whose square would soon underflow


class Coordinates:
    """The `movable` numbers of a point. Arrays are [number of the point].

    In a row of probabilities they are the log odds against the likeliest movable cell, which is itself none.
    """

    def __init__(self, parameters: NetworkParameters, point: Floats, movable: Bools) -> None:
        self.point = point
        self.movable = movable.copy()
        self.shares = [share for share in parameters.shares if movable[share.span].any()]
        self.is_coordinate = movable.copy()
        self.odds = np.zeros(len(point))  # each movable cell's share of those in its row
        self.of_prior = np.zeros(len(point))  # the gradient with no cases
        for family, span, cells in self.shares:
            own = point[span]
            if isinstance(family, RowParameters):
                self.movable[span] &= own > _AS_GOOD_AS_ZERO
                self.odds[span] = family.rows.normalised(own * self.movable[span])
                self.is_coordinate[span] = self.movable[span]
                self.is_coordinate[span][_likeliest(family, self.odds[span])] = False
            else:
                self.of_prior[span] = family.gradient(own, np.zeros(cells.stop - cells.start), own)

    def score(self, counts: Floats, cases: float) -> GroupScore:
        """From the expected counts of so many cases. The prior has no part in it."""
        gradient, size = np.zeros((2, len(self.point)))
        for family, span, cells in self.shares:
            own = self.point[span]
            if isinstance(family, RowParameters):
                found = cell_counts(family, own, counts[cells]) * self.movable[span]
                expected = family.rows.sums(found) * self.odds[span]
                gradient[span] = found - expected
                size[span] = found + expected
            else:
                gradient[span] = family.gradient(own, counts[cells], own) - self.of_prior[span]
                size[span] = cases * (gradient[span] != 0)
        return GroupScore(gradient, size)

    def moved(self, move: Floats) -> Floats:
        point = self.point + move
        for family, span, _ in self.shares:
            if isinstance(family, RowParameters):
                own, movable = self.point[span], self.movable[span]
                shares = family.rows.normalised(self.odds[span] * np.exp(move[span]))
                point[span] = np.where(movable, shares * family.rows.sums(own * movable), own)
        return point


def _likeliest(family: RowParameters, values: Floats) -> Ints:
    """[row]: the position of its largest value."""
    rows = family.rows
    row_of_cell = np.repeat(np.arange(len(rows.starts)), rows.lengths)
    return np.lexsort((-values, row_of_cell))[rows.starts]


def learned_positions(parameters: NetworkParameters) -> dict[str, Ints]:
    """By variable: where the numbers that it learns lie in the point."""
    return {name: span.start + own for family, span, _ in parameters.shares for name, own in _positions(family).items()}


def _positions(family: FamilyParameters) -> dict[str, Ints]:
    if isinstance(family, TableParameters):
        return {name: np.r_[span][family.free[span]] for name, span in family.spans.items()}
    from bnem.families.gaussian import GaussianParameters
    from bnem.families.noisy_max import NoisyMaxParameters
    from bnem.families.regression import RegressionParameters

    if isinstance(family, NoisyMaxParameters):
        return {effect.name: np.r_[effect.span][family.learned[effect.span]] for effect in family.effects}
    if isinstance(family, GaussianParameters):
        return {variable.name: np.unique(variable.at) for variable in family.learned}
    assert isinstance(family, RegressionParameters)
    return {response.name: np.r_[response.span] for response in family.learned}
