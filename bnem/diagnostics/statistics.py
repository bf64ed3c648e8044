"""Tests for complete data: chi-squared statistics, G² for sparse tables, and small weighted regressions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.families.regression import StateRegression

MOST_LEVELS = 30  # of a variable in a test; its rarest are pooled
AS_GOOD_AS_EXACT = 1e6  # a sample so many times the size of the data stands for parameters that are exact

_QUANTILE_GROUPS = 5  # groups of equal size into which a continuous variable is cut
_SPARE_DF = 4  # above a sparse table's mean, since its tail is longer than that of a chi-squared with so small a mean
_LEAST_SMOOTH_VARIANCE = 8  # of a cell whose mean term comes from a series, and not from a sum over its counts
_COUNTS_SUMMED = 36  # around the mean of any other cell, which is six standard deviations each way
_TINY = 1e-300

_KNOTS = (0.05, 0.275, 0.5, 0.725, 0.95)  # the quantiles that Harrell recommends for a spline
_COLLINEAR = 1e-7  # a singular value of standardised inputs, as a share of the largest
_MOST_STEPS = 50
_MOST_HALVINGS = 30
_LEAST_GAIN = 1e-3  # in the log-likelihood
_NEAR = 10  # likewise


class Statistic(NamedTuple):
    """A test statistic that is about chi-squared if the model is right."""

    value: float
    df: float  # as a textbook counts them
    null_df: float  # of the chi-squared that it is compared with. It differs from `df` where cases are few.
    impossible: float = 0.0  # cases that the model rules out for certain

    @classmethod
    def chi_squared(cls, value: float, df: float) -> "Statistic":
        """A statistic that is compared with the chi-squared on its own degrees of freedom."""
        return cls(max(float(value), 0.0), df, df)

    @classmethod
    def mean(cls, of_draws: Sequence["Statistic"]) -> "Statistic":
        """The mean of statistics with one distribution has a thinner tail than each, so it can stand for any."""
        return cls(*(sum(figures) / len(of_draws) for figures in zip(*of_draws)))

    def beyond(self, nested: "Statistic") -> "Statistic":
        """What a likelihood ratio adds to that of a model that is nested in its own."""
        return Statistic.chi_squared(self.value - nested.value, self.df - nested.df) if self.df > nested.df else NO_TEST

    @property
    def log_p(self) -> float:
        """The log of the p-value, which still orders results where the p-value itself rounds to 0."""
        from scipy.special import chdtrc

        if self.impossible:
            return -math.inf
        if self.null_df <= 0:
            return 0.0
        tail = float(chdtrc(self.null_df, self.value))
        if tail > 0:
            return math.log(tail)
        shape = self.null_df / 2
        half = self.value / 2
        return (shape - 1) * math.log(half) - half - math.lgamma(shape)  # the tail's leading term

    def adjusted_p(self, tests: int) -> float:
        """Bonferroni's p-value, as one of so many tests."""
        return min(1.0, tests * math.exp(self.log_p))

    @property
    def worst_first(self) -> tuple[float, float]:
        """A key for sorting."""
        return self.log_p, -self.value


NO_TEST = Statistic(0.0, 0.0, 0.0)


class Levels(NamedTuple):
    """Cases sorted into groups."""

    of_case: Ints  # [case]: from 0
    size: int  # the number of levels

    @classmethod
    def of(cls, codes: Ints) -> "Levels":
        """A level for each code up to the largest."""
        return cls(codes.astype(np.intp), int(codes.max(initial=0)) + 1)

    @classmethod
    def cut(cls, values: Floats, count: int = _QUANTILE_GROUPS) -> "Levels":
        """Groups of about equal size, or one for each value if there are that few."""
        distinct, which = np.unique(values, return_inverse=True)
        if len(distinct) <= count:
            return cls(which, count)
        edges = np.unique(np.quantile(values, np.arange(1, count) / count, method="lower"))
        edges = np.unique(np.minimum(edges, distinct[-2]))  # so that a heap at the top is a group of its own
        return cls(np.searchsorted(edges, values), count)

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
        """[level]: the weight of its cases."""
        return np.bincount(self.of_case, weights, self.size)


def members(levels: Levels, weights: Floats) -> Iterator[tuple[int, Ints]]:
    """Each level that has weight, with its cases."""
    cases = np.flatnonzero(weights > 0)
    cases = cases[np.argsort(levels.of_case[cases], kind="stable")]
    present, starts = np.unique(levels.of_case[cases], return_index=True)
    return zip(present.tolist(), np.split(cases, starts[1:]))


# Contingency tables.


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


class _Margins(NamedTuple):
    """The margins of counts given as [stratum, a, b]. Each array broadcasts against those."""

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
    from scipy.special import kl_div

    expected = _Margins.of(counts).expected
    return 2 * kl_div(counts, np.maximum(expected, _TINY))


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
    from scipy.special import kl_div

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


# Regressions.


def orthonormal_basis(inputs: Floats, weights: Floats) -> Floats:
    """[direction, case]: the inputs made uncorrelated, with mean 0 and variance 1, less any that add nothing."""
    varying = inputs[inputs.min(axis=1) < inputs.max(axis=1)]
    shares = weights / weights.sum()
    centred = varying - (varying @ shares)[:, None]
    centred /= np.abs(centred).max(axis=1, keepdims=True)
    centred /= np.sqrt(centred**2 @ shares)[:, None]
    variances, directions = np.linalg.eigh((centred * shares) @ centred.T)
    kept = variances > _COLLINEAR**2 * variances.max(initial=0) * len(variances)
    return (directions[:, kept] / np.sqrt(variances[kept])).T @ centred


def spline_terms(values: Floats) -> Floats:
    """[term, case]: what a restricted cubic spline adds to a straight line. With under three knots, it is nothing."""
    knots = np.unique(np.quantile(values, _KNOTS, method="lower"))
    cubes = np.maximum(values - knots[:, None], 0) ** 3
    slopes = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1])[:, None]
    return slopes[:-1] - slopes[-1:]


def residuals(values: Floats, basis: Floats, weights: Floats) -> Floats:
    """What a constant and an `orthonormal_basis` leave of values given as [case] or [input, case]."""
    shares = weights / weights.sum()
    centred = values - (values @ shares)[..., None]
    return centred - (centred * shares) @ basis.T @ basis


def f_as_chi_squared(explained: float, unexplained: float, df: float, residual_df: float) -> float:
    """The likelihood ratio of an F test on two sums of squares, with Bartlett's factor, which suits small samples."""
    return (residual_df + (df - 2) / 2) * math.log1p(explained / unexplained)


class RegressionFit(NamedTuple):
    """A logistic or ordinal regression at the maximum of its log-likelihood."""

    family: StateRegression
    log_likelihood: float

    @property
    def parameters(self) -> int:
        """How many were fitted."""
        return len(self.family.parameters())


def fit_regression(kind: type[StateRegression], basis: Floats, states: Levels, weights: Floats) -> RegressionFit:
    """A logistic or ordinal regression on an `orthonormal_basis`. Every state must have weight."""
    no_inputs = np.zeros((kind.predictors(states.size), 0))
    start = kind(intercepts=kind.neutral_intercepts(states.size), weights=no_inputs, known=True)
    return widened(start, basis, states, weights) if states.size > 1 else RegressionFit(start, 0.0)


def widened(start: StateRegression, basis: Floats, states: Levels, weights: Floats) -> RegressionFit:
    """The regression on a basis, by Newton's method from one on its first directions."""
    family = replace(start, weights=np.pad(start.weights, [(0, 0), (0, len(basis) - start.weights.shape[1])]))
    cases = np.arange(len(weights))

    @np.errstate(all="ignore")  # too long a step may disorder the cutpoints, and is then shortened
    def log_likelihood(trial: StateRegression) -> float:
        return float(trial.log_probabilities(basis)[states.of_case, cases] @ weights)

    best = log_likelihood(family)
    for _ in range(_MOST_STEPS):
        gradient, information = family.derivatives(basis, states.of_case, weights)
        step = np.linalg.lstsq(information, gradient)[0]
        promised = gradient @ step / 2
        if promised < _LEAST_GAIN:
            break
        for _ in range(_MOST_HALVINGS):
            trial = family.with_parameters(family.parameters() + step)
            gain = log_likelihood(trial) - best
            if gain > 0:
                break
            step /= 2
        else:
            break
        family, best = trial, best + gain
        # Near the maximum, what a step leaves is about its error squared.
        if promised < _NEAR and (gain - promised) ** 2 < _LEAST_GAIN * promised:
            break
    return RegressionFit(family, best)
