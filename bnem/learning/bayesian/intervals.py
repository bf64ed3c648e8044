"""95% intervals for rows of probabilities: the cells of tables, and noisy-MAX strengths.

Percentiles of bootstrap replicates fail for rare states: a state that was never seen is never resampled. So the
replicates only measure how many complete cases each estimate is worth, and the interval is Wilson's for that many.
"""

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.families.rows import RowParameters
from bnem.learning.sampling import Sampling, Z, student

_EMPTY = 0.01  # cases; a replicate with fewer in a row says nothing of that row
_LEAST_MOVABLE = 0.5  # cases in a cell, and outside it, for resampling to move it
_LEAST_WORTH = 0.999  # one case, less rounding
_USUAL_WORTH = 0.5  # of an expected case, where no cell tells


class Scatter:
    """How some numbers vary over the replicates, which it need not hold."""

    def __init__(self, centre: Floats) -> None:
        self.centre = centre  # near the numbers, so that their squares lose no digits
        self.seen = np.zeros(centre.shape)
        self.sums = np.zeros(centre.shape)
        self.squares = np.zeros(centre.shape)

    def add(self, numbers: Floats, present: Bools | bool = True) -> None:
        deviations = (numbers - self.centre) * present
        self.seen += present
        self.sums += deviations
        self.squares += deviations**2

    @property
    def variance(self) -> Floats:
        """NaN where fewer than two replicates have the number."""
        variance = (self.squares - self.sums**2 / np.maximum(self.seen, 1)) / np.maximum(self.seen - 1, 1)
        return np.where(self.seen > 1, np.maximum(variance, 0), np.nan)


def draws_behind(n: Scatter, sampling: Sampling) -> Floats:
    """How many independent draws are behind each count of cases. The fewer they are, the more the count varies."""
    if sampling.draws is None:
        return n.centre
    variance = sampling.shape * n.variance
    return np.minimum(n.centre**2 / np.where(variance > 0, variance, np.inf), sampling.effective_draws)


def half_width(draws: Floats, coefficients: int, sampling: Sampling) -> Floats:
    """Of an interval, in standard deviations of reweighted replicates. See `Sampling.shape`."""
    degrees = draws - coefficients
    return student(degrees) * np.sqrt((draws * sampling.shape + 1) / np.where(degrees > 0, degrees, np.nan))


class RowIntervals:
    """Takes the replicates' counts one by one, and gives the intervals. Arrays are [cell of the family's point]."""

    def __init__(self, family: RowParameters, fitted: Floats, counts: Floats, sampling: Sampling) -> None:
        self.family = family
        self.fitted = fitted
        self.counts = counts
        self.sampling = sampling
        self.shares = Scatter(fitted)
        self.n = Scatter(family.rows.sums(counts))

    def add(self, counts: Floats) -> None:
        n = self.family.rows.sums(counts)
        self.shares.add(self.family.rows.normalised(counts), present=n > _EMPTY)
        self.n.add(n)

    def ends(self, cases: Floats, observed_share: Floats) -> Floats:
        """[cell, low and high], NaN where the data cannot support an interval.

        `cases` are the counts without survey weights. `observed_share` is the part of a row's cases that show its
        whole scope, and NaN for a variable where none do.
        """
        rows = self.family.rows
        free = self.family.learned & self.family.allowed
        worth = self._worth(cases, observed_share)
        supported = free & (rows.sums(free) > 1) & (worth > _LEAST_WORTH) & ~np.isnan(self.shares.variance)
        low, high = wilson(rows.normalised(self.counts), np.where(supported, worth, np.nan))
        return np.clip(np.column_stack([np.minimum(low, self.fitted), np.maximum(high, self.fitted)]), 0, 1)

    def _worth(self, cases: Floats, observed_share: Floats) -> Floats:
        """The number of complete cases that would give each cell's share its variance: p (1 - p) / variance."""
        rows = self.family.rows
        n = rows.sums(cases)
        share = rows.normalised(self.counts)
        draws = draws_behind(self.n, self.sampling)
        variance = self.shares.variance
        if self.sampling.draws is not None:  # a row may lie in far fewer clusters than the data does
            variance = variance * (half_width(draws, 1, self.sampling) / Z) ** 2
        measured = (np.minimum(cases, n - cases) >= _LEAST_MOVABLE) & (variance > 0)
        worth = np.where(measured, np.minimum(share * (1 - share) / np.where(measured, variance, 1), n), 0)

        # A cell at the edge did not move, so it borrows from its row, or else from the draws that show the whole scope.
        of_its_row = rows.sums(worth) / np.maximum(rows.sums(measured), 1)
        usual = min(float(np.median(worth[measured] / draws[measured])), 1) if measured.any() else _USUAL_WORTH
        last_resort = draws * np.nan_to_num(observed_share, nan=usual)
        borrowed = np.where(of_its_row > 0, of_its_row, last_resort)
        return np.where(measured, worth, borrowed)


def wilson(share: Floats, cases: Floats) -> tuple[Floats, Floats]:
    """The ends of Wilson's interval for a share of so many cases. They are NaN where `cases` is."""
    centre = (share * cases + Z**2 / 2) / (cases + Z**2)
    half = Z * np.sqrt(share * (1 - share) * cases + Z**2 / 4) / (cases + Z**2)
    low, high = centre - half, centre + half
    known = ~np.isnan(cases)
    low[known & (share <= 0)] = 0  # exactly, which rounding would miss
    high[known & (share >= 1)] = 1
    return low, high
