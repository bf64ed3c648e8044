"""What the families share whose parameters are rows of probabilities: tables and noisy-MAX."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, Random, starts_of, weighted_log_sum
from bnem.errors import Problem
from bnem.families.base import FamilyParameters, Figure, FreeCoordinates
from bnem.variable import Node

SUM_TOLERANCE = 0.01  # how far from 1 a given row may sum
NEXT_TO_NOTHING = 1e-12  # the probability that stands in for a zero that is meant

_ROUNDING = 1e-12
_AS_GOOD_AS_ZERO = 1e-100  # in a start
_LIFTED_ZERO = 1e-3  # what a row's zeros start at, together
_RANDOM_ROW_SHAPE = 2  # random rows are Dirichlet with this parameter, which keeps them off the edges
_SMALL = 1e-2  # a probability under this may be growing unnoticed
_GROWING = 1e-3  # relatively, in one step
_LIFT_LEVELS = (1e-2, 1e-3, 1e-5, 1e-8)
_LEAST_EXTRAPOLATED = 1e-50  # EM cannot leave 0, so a longer step must never land there
_LARGEST_ROOT = 1e6  # keeps the square of a wild extrapolation finite
_LEAST_DRAWN = 1e-12  # cases; a drawn pseudo-count could otherwise round to 0
_LEAST_MOVABLE = 1e-120  # the square of a smaller probability would soon underflow


class BadRow(NamedTuple):
    """A row that is no probability distribution."""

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


def zeros_filled(rows: Floats, share: Floats, impossible: Bools = False) -> Floats:
    """The rows with no zeros. Each spreads its `share` over its states, and only the zeros take their part."""
    added = np.where(rows == 0, np.maximum(share[:, None], NEXT_TO_NOTHING), 0)
    filled = rows + np.where(impossible, NEXT_TO_NOTHING, added) / rows.shape[1]
    return filled / filled.sum(axis=1, keepdims=True)


def unlike(p: Floats, free: Bools, random: Random) -> Floats:
    """Random probabilities far from `p`: most goes to one free state, which is not the likeliest under `p` alone."""
    likeliest = p == p.max()
    peak = random.choice(np.flatnonzero(free & ~likeliest if likeliest.sum() == 1 else free))
    others = random.uniform(0.5, 1, len(p)) * free
    others *= random.uniform(0.02, 0.4) / others.sum()
    others[peak] += 1 - others.sum()
    return others


def probability_figures(p: Floats, ends: Floats) -> list[Figure]:
    """One row to show, from its probabilities and their intervals [state, low and high]."""
    return [Figure(value, low, high, is_probability=True) for value, (low, high) in zip(p.tolist(), ends.tolist())]


def continuous_parent_faults(node: Node, family: str) -> Iterator[Problem]:
    """The refusal of a continuous parent, which has no states to make rows of."""
    for parent in node.continuous_parents[:1]:
        message = (
            f"variable {node.name} is {family}, which cannot have the numeric parent {parent}. "
            f"Give {node.name} `family: logistic`, or make {parent} discrete with `bins`."
        )
        yield Problem(message, path=(*node.path, "parents"))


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

    def argmax(self, values: Floats) -> Ints:
        """[row]: the position of its largest value."""
        row_of_cell = np.repeat(np.arange(len(self.starts)), self.lengths)
        return np.lexsort((-values, row_of_cell))[self.starts]


class RowParameters(FamilyParameters):
    """A theta made of rows of probabilities, with a Dirichlet prior. Arrays are [cell of theta]."""

    def __init__(self, lengths: Ints, learned: Bools, allowed: Bools) -> None:
        self.rows = RaggedRows(lengths)
        self.learned = learned  # not fixed
        self.allowed = allowed  # not ruled out
        self.free = learned & allowed
        self.size = len(learned)
        self.count = int(self.free.sum() - learned[self.rows.starts].sum())
        self.pseudo_counts = np.zeros(self.size)

    @abstractmethod
    def cell_counts(self, theta: Floats, statistics: Floats) -> Floats:
        """n(x, u): the expected cases in each cell."""

    def smoothed_counts(self, theta: Floats, statistics: Floats) -> Floats:
        """n(x, u) + α(x, u) in the free cells: what the M-step normalises."""
        return self.cell_counts(theta, statistics) * self.free + self.pseudo_counts

    def observed_share(self, observed: Floats, n: Floats) -> Floats:
        """The share of its row's `n` cases that show which cell they are in. NaN where no case could."""
        return np.full(self.size, np.nan)

    def log_prior(self, theta: Floats) -> float:
        """Σ α(x, u) log θ(x | u)."""
        return weighted_log_sum(self.pseudo_counts, theta)

    def with_zeros_lifted(self, theta: Floats) -> Floats:
        zeros = self.free & (theta < _AS_GOOD_AS_ZERO)
        lifted = self.rows.normalised(theta + zeros * _LIFTED_ZERO / self.rows.sums(self.allowed))
        return np.where(self.rows.sums(zeros) > 0, lifted, theta)

    def draw(self, random: Random) -> Floats:
        return self.rows.normalised(random.gamma(_RANDOM_ROW_SHAPE, size=self.size) * self.allowed)

    def draw_sharp(self, random: Random) -> Floats:
        return self.rows.normalised(self.draw(random) ** 2)

    def coordinates(self, theta: Floats) -> Floats:
        """Square roots.

        On that scale the complete-data information is the same everywhere in a row, and a probability whose optimum
        is 0 has an ordinary peak, where its logarithm would run away for ever.
        """
        return np.sqrt(theta)

    def gradient(self, theta: Floats, statistics: Floats, next_theta: Floats) -> Floats:
        root, cases = np.sqrt(theta), self.rows.sums(self.smoothed_counts(theta, statistics))
        return 2 * cases * (next_theta - theta) / np.where(root > 0, root, 1)

    def theta_at(self, coordinates: Floats, next_theta: Floats) -> Floats:
        squares = np.square(np.clip(coordinates, -_LARGEST_ROOT, _LARGEST_ROOT))
        theta = self.rows.normalised(np.maximum(squares, _LEAST_EXTRAPOLATED) * (next_theta > 0))
        return np.where(self.learned, theta, next_theta)

    def settled(self, theta: Floats, statistics: Floats, next_theta: Floats, least_gain: float) -> bool:
        return not self._growing(theta, statistics, next_theta, least_gain).any()

    def lifts(self, theta: Floats, statistics: Floats, next_theta: Floats, least_gain: float) -> Iterator[Floats]:
        growing = self._growing(theta, statistics, next_theta, least_gain)
        for level in _LIFT_LEVELS:
            low = growing & (next_theta < level / 2)
            if low.any():
                lifted = self.rows.normalised(np.where(low, level, next_theta))
                yield np.where(self.learned, lifted, next_theta)

    def _growing(self, theta: Floats, statistics: Floats, next_theta: Floats, least_gain: float) -> Bools:
        """Small probabilities whose growth gains little now, but would gain enough to matter once they are larger."""
        small = (theta > 0) & (theta < _SMALL)
        growth = np.minimum(next_theta, 2 * theta) / np.where(small, theta, 1) - 1
        gain_once_larger = self.rows.sums(self.smoothed_counts(theta, statistics)) * growth * _SMALL
        return small & (growth > _GROWING) & (gain_once_larger > least_gain)

    def with_prior_drawn(self, theta: Floats, statistics: Floats, random: Random) -> Floats:
        """Resampling never shows a state that the data lacks, and it may lose a rare one.

        So each row also draws its prior, which is worth at least one case: for two states, that is Jeffreys's.
        """
        prior = np.maximum(self.pseudo_counts, 1 / self.rows.sums(self.allowed))
        drawn = self.cell_counts(theta, statistics) + np.maximum(random.gamma(prior), _LEAST_DRAWN)
        return np.where(self.learned, self.rows.normalised(drawn * self.free), theta)

    def free_coordinates(self, theta: Floats, movable: Bools, statistics_size: int) -> FreeCoordinates:
        return _LogOdds(self, theta, movable & (theta > _LEAST_MOVABLE), statistics_size)


class _LogOdds(FreeCoordinates):
    """In each row, the log odds of the movable cells against the likeliest, which is itself no coordinate."""

    parameters: RowParameters

    def __init__(self, parameters: RowParameters, theta: Floats, movable: Bools, statistics_size: int) -> None:
        super().__init__(parameters, theta, movable, statistics_size)
        self.rows = parameters.rows
        self.shares = self.rows.normalised(theta * movable)  # among the movable cells of the row
        self.is_coordinate = movable.copy()
        self.is_coordinate[self.rows.argmax(self.shares)] = False

    def score(self, statistics: Floats, cases: float) -> tuple[Floats, Floats]:
        found = self.parameters.cell_counts(self.theta, statistics) * self.movable
        expected = self.rows.sums(found) * self.shares
        return found - expected, found + expected

    def moved(self, move: Floats) -> Floats:
        shares = self.rows.normalised(self.shares * np.exp(move))
        return np.where(self.movable, shares * self.rows.sums(self.theta * self.movable), self.theta)
