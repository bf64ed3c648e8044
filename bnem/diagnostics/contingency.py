"""The G² test of independence within strata, for tables that may be sparse."""

from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from bnem.arrays import Floats, Ints
from bnem.diagnostics.statistic import NO_TEST, Statistic

MOST_LEVELS = 30  # of a variable in a test; its rarest are pooled
_NUMBER_LEVELS = 5  # groups of equal size into which a number is cut
_SPARE_DF = 4  # above a sparse table's mean, since its tail is longer than that of a chi-squared with so small a mean
_LEAST_SMOOTH_VARIANCE = 8  # of a cell whose mean term comes from a series, and not from a sum over its counts
_COUNTS_SUMMED = 36  # around the mean of any other cell, which is six standard deviations each way
_TINY = 1e-300


class Levels(NamedTuple):
    """Cases sorted into groups."""

    of_case: Ints  # [case]: from 0
    size: int  # the number of levels

    @classmethod
    def of(cls, codes: Ints) -> "Levels":
        return cls(codes.astype(np.intp), int(codes.max(initial=0)) + 1)

    @classmethod
    def cut(cls, numbers: Floats, count: int = _NUMBER_LEVELS) -> "Levels":
        """Groups of about equal size, or one for each value if there are that few."""
        values, which = np.unique(numbers, return_inverse=True)
        if len(values) <= count:
            return cls(which, count)
        edges = np.unique(np.quantile(numbers, np.arange(1, count) / count, method="lower"))
        edges = np.unique(np.minimum(edges, values[-2]))  # so that a heap at the top is a group of its own
        return cls(np.searchsorted(edges, numbers), count)

    def pooled(self, weights: Floats, most: int = MOST_LEVELS) -> "Levels":
        """The commonest levels, and a last one for all the others."""
        if self.size <= most:
            return self
        rank = np.argsort(np.argsort(-self.totals(weights), kind="stable"))
        return Levels(np.minimum(rank, most - 1)[self.of_case], most)

    def crossed(self, other: "Levels") -> "Levels":
        """Every combination of the two, with `other` varying fastest."""
        return Levels(self.of_case * other.size + other.of_case, self.size * other.size)

    def in_use(self) -> "Levels":
        """Without the levels that no case has."""
        used = np.bincount(self.of_case, minlength=self.size) > 0
        return Levels((np.cumsum(used) - 1)[self.of_case], int(used.sum()))

    def totals(self, weights: Floats) -> Floats:
        return np.bincount(self.of_case, weights, self.size)


class _Margins(NamedTuple):
    """Of counts given as [stratum, a, b]. Each array broadcasts against those."""

    of_a: Floats
    of_b: Floats
    total: Floats

    @classmethod
    def of(cls, counts: Floats) -> "_Margins":
        of_a = counts.sum(axis=2, keepdims=True)
        return cls(of_a, counts.sum(axis=1, keepdims=True), of_a.sum(axis=1, keepdims=True))

    @property
    def expected(self) -> Floats:
        return self.of_a * (self.of_b / np.maximum(self.total, _TINY))


def g2_terms(counts: Floats) -> Floats:
    """Each cell's part of G², for counts given as [stratum, a, b]. None is negative."""
    expected = _Margins.of(counts).expected
    return 2 * kl_div(counts, np.maximum(expected, _TINY))


def independence(counts: Floats, draws: int = 1) -> Statistic:
    """The test that a and b are independent in each stratum, for counts given as [stratum, a, b].

    With few cases in a cell, G² can be well above or below its degrees of freedom on average. So it is compared with
    a chi-squared whose mean is never under its own exact mean, given the margins.

    The strata may be those of several `draws`, one after another. The result is then the mean over the draws.
    """
    margins = _Margins.of(counts)
    free_a = np.maximum(np.count_nonzero(margins.of_a, axis=(1, 2)) - 1, 0)
    free_b = np.maximum(np.count_nonzero(margins.of_b, axis=(1, 2)) - 1, 0)
    df = int(free_a @ free_b)
    if not df:
        return NO_TEST
    informative = counts[free_a * free_b > 0]
    value = max(float(g2_terms(informative).sum()), 0.0)
    return Statistic(value / draws, df / draws, _null_df(mean_g2(informative) / draws, df / draws))


def _null_df(mean: float, df: float) -> float:
    """The degrees of freedom to compare a G² with, if this is its mean."""
    return max(mean, min(df, mean + _SPARE_DF))


def mean_g2(counts: Floats) -> float:
    """The mean of G² over all tables with the margins of these. Each cell's count is then hypergeometric."""
    margins = _Margins.of(counts)
    stratum, a, b = np.nonzero((margins.of_a > 0) & (margins.of_b > 0))
    of_a = margins.of_a[stratum, a, 0]
    of_b = margins.of_b[stratum, 0, b]
    total = margins.total[stratum, 0, 0]
    expected = of_a * (of_b / total)
    variance = expected * (1 - of_a / total) * (total - of_b) / np.maximum(total - 1, 1)
    smooth = variance >= _LEAST_SMOOTH_VARIANCE
    by_series = variance[smooth] / expected[smooth] * (1 + 1 / (6 * expected[smooth]))
    if smooth.all():
        return float(by_series.sum())
    by_sum = _summed_mean_terms(of_a[~smooth], of_b[~smooth], total[~smooth])
    return float(by_series.sum() + by_sum.sum())


def _summed_mean_terms(of_a: Floats, of_b: Floats, total: Floats) -> Floats:
    """[cell]: the mean of its part of G². Margins that are not whole are rounded up, which makes it no smaller."""
    neither = np.ceil(total - of_a) - np.ceil(of_b)  # the cases with neither level, if no case has both
    of_a = np.ceil(of_a)
    of_b = np.ceil(of_b)
    expected = of_a * of_b / (of_a + of_b + neither)
    lowest = np.maximum(np.maximum(-neither, 0), np.floor(expected) - _COUNTS_SUMMED // 2)
    count = lowest + np.arange(_COUNTS_SUMMED)[:, None]  # [step, cell]
    next_over_this = np.maximum(of_a - count, 0) * np.maximum(of_b - count, 0) / ((count + 1) * (neither + count + 1))
    chance = np.ones(count.shape)
    np.cumprod(next_over_this[:-1], axis=0, out=chance[1:])
    return 2 * (chance * kl_div(count, expected)).sum(axis=0) / chance.sum(axis=0)
