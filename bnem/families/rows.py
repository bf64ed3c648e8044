"""What families share whose numbers are rows of probabilities: how EM is hurried along for them."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.families.base import FamilyParameters

# Rows of probabilities: checking those that people give, and arithmetic on many rows that lie end to end.

SUM_TOLERANCE = 0.01
_ROUNDING = 1e-12


class BadRow(NamedTuple):
    row: int
    reason: str  # completes a sentence whose subject is the row


def first_bad_row(rows: Floats) -> BadRow | None:
    """The first row that is no probability distribution."""
    illegal = ~np.isfinite(rows) | (rows < 0)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = rows.sum(axis=1)
    bad = illegal.any(axis=1) | (np.abs(sums - 1) > SUM_TOLERANCE + _ROUNDING)
    if not bad.any():
        return None
    row = int(bad.argmax())
    if illegal[row].any():
        return BadRow(row, f"has the probability {rows[row][illegal[row]][0]:g}, which must be between 0 and 1.")
    return BadRow(row, f"has probabilities that sum to {sums[row]:.6g}. They must sum to 1, within {SUM_TOLERANCE}.")


def renormalised(rows: Floats) -> Floats:
    """The rows, each summing to 1. One that is off by mere rounding is left alone, so that floats read back exactly."""
    sums = rows.sum(axis=1, keepdims=True)
    return rows / np.where(np.abs(sums - 1) > _ROUNDING, sums, 1.0)


class RaggedRows:
    """Rows of different lengths that lie end to end in one vector."""

    def __init__(self, lengths: Ints) -> None:
        self.lengths = lengths
        self.starts = starts_of(lengths)[:-1]

    def sums(self, values: Floats | Bools) -> Floats:
        """Each cell gets the sum of its row."""
        return np.repeat(np.add.reduceat(values, self.starts, dtype=float), self.lengths)

    def normalised(self, values: Floats) -> Floats:
        """Each row divided by its sum. A row of zeros stays so."""
        sums = self.sums(values)
        return values / np.where(sums > 0, sums, 1)


_AS_GOOD_AS_ZERO = 1e-100  # in a start
_LIFTED_ZERO = 1e-3  # what a row's zeros start at, together
_RANDOM_ROW_SHAPE = 2  # random rows are Dirichlet with this parameter, which keeps them off the edges
_SMALL = 1e-2  # a probability under this may be growing unnoticed
_GROWING = 1e-3  # relatively, in one step
_LIFT_LEVELS = (1e-2, 1e-3, 1e-5, 1e-8)
_LEAST_EXTRAPOLATED = 1e-50  # EM cannot leave 0, so a longer step must never land there
_LARGEST_ROOT = 1e6  # keeps the square of a wild extrapolation finite


class RowParameters(FamilyParameters):
    """A point made of rows that each sum to 1. Arrays are [cell of the point]."""

    rows: RaggedRows
    allowed: Bools  # not ruled out
    learned: Bools  # not fixed

    @abstractmethod
    def support(self, point: Floats, counts: Floats) -> Floats:
        """The expected counts and the pseudo-counts of the free cells: what the M-step normalises."""

    def with_zeros_lifted(self, point: Floats) -> Floats:
        """A start from which EM can reach every free cell."""
        zeros = self.learned & self.allowed & (point < _AS_GOOD_AS_ZERO)
        lifted = self.rows.normalised(point + zeros * _LIFTED_ZERO / self.rows.sums(self.allowed))
        return np.where(self.rows.sums(zeros) > 0, lifted, point)

    def draw(self, random: np.random.Generator) -> Floats:
        return self.rows.normalised(random.gamma(_RANDOM_ROW_SHAPE, size=self.size) * self.allowed)

    def coordinates(self, point: Floats) -> Floats:
        """Square roots.

        On that scale the complete-data information is the same everywhere in a row, and a probability whose optimum
        is 0 has an ordinary peak, where its logarithm would run away for ever.
        """
        return np.sqrt(point)

    def gradient(self, point: Floats, counts: Floats, successor: Floats) -> Floats:
        root = np.sqrt(point)
        return 2 * self.rows.sums(self.support(point, counts)) * (successor - point) / np.where(root > 0, root, 1)

    def point_at(self, coordinates: Floats, successor: Floats) -> Floats:
        squares = np.square(np.clip(coordinates, -_LARGEST_ROOT, _LARGEST_ROOT))
        point = self.rows.normalised(np.maximum(squares, _LEAST_EXTRAPOLATED) * (successor > 0))
        return np.where(self.learned, point, successor)

    def settled(self, point: Floats, counts: Floats, successor: Floats, least_gain: float) -> bool:
        return not self._growing(point, counts, successor, least_gain).any()

    def lifts(self, point: Floats, counts: Floats, successor: Floats, least_gain: float) -> Iterator[Floats]:
        growing = self._growing(point, counts, successor, least_gain)
        for level in _LIFT_LEVELS:
            low = growing & (successor < level / 2)
            if low.any():
                lifted = self.rows.normalised(np.where(low, level, successor))
                yield np.where(self.learned, lifted, successor)

    def _growing(self, point: Floats, counts: Floats, successor: Floats, least_gain: float) -> Bools:
        """Small probabilities whose growth gains little now, but would gain enough to matter once they are larger."""
        small = (point > 0) & (point < _SMALL)
        growth = np.minimum(successor, 2 * point) / np.where(small, point, 1) - 1
        gain_once_larger = self.rows.sums(self.support(point, counts)) * growth * _SMALL
        return small & (growth > _GROWING) & (gain_once_larger > least_gain)
