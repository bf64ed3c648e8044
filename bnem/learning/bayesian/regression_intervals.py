"""95% intervals for the numbers of Gaussian, logistic and ordinal variables.

Each is the estimate, plus or minus so many standard deviations of the replicates. That is steadier than their
percentiles, which a few hundred replicates place only roughly.
"""

import numpy as np

from bnem.arrays import Floats
from bnem.families.base import Family
from bnem.families.gaussian import VARIANCE, WEIGHTS, Gaussian
from bnem.families.regression import StateRegression
from bnem.learning.bayesian.intervals import Scatter, draws_behind, half_width
from bnem.learning.sampling import Sampling

_UNMOVED = 1e-14  # in log odds: no case bears on a weight that varies less


class RegressionIntervals:
    """Takes one variable's family from each replicate in turn, and gives its intervals."""

    def __init__(self, fitted: Family, sampling: Sampling) -> None:
        self.fitted = fitted
        self.sampling = sampling
        self.numbers = Scatter(_on_a_normal_scale(fitted))
        self.n = Scatter(_cases_behind(fitted))

    def add(self, replicate: Family) -> None:
        self.numbers.add(_on_a_normal_scale(replicate))
        self.n.add(_cases_behind(replicate))

    def ends(self) -> Floats:
        """[number, low and high], NaN where the data cannot support an interval."""
        deviations = np.sqrt(self.numbers.variance)
        draws = draws_behind(self.n, self.sampling)
        if isinstance(self.fitted, Gaussian):
            return self._gaussian_ends(self.fitted, deviations, draws).reshape(-1, 2)
        half = np.where(deviations > _UNMOVED, deviations, np.nan) * half_width(draws, 1, self.sampling)
        return np.column_stack([self.numbers.centre - half, self.numbers.centre + half])

    def _gaussian_ends(self, fitted: Gaussian, deviations: Floats, draws: Floats) -> Floats:
        coefficients = 1 if fitted.shared_weights else fitted.rows.shape[1] - 1
        half = np.where(deviations > 0, deviations, np.nan) * half_width(draws, coefficients, self.sampling)
        ends = np.stack([self.numbers.centre - half, self.numbers.centre + half], axis=-1)
        # The fitted variance divides by n, and so is too small by the share that the coefficients use up.
        used_up = coefficients * (len(fitted.rows) if fitted.shared_variance else 1)
        cases = self.n.centre[:, VARIANCE]
        unbiased = cases / np.where(cases > used_up, cases - used_up, np.nan)
        ends[:, VARIANCE] = np.exp(ends[:, VARIANCE]) * unbiased[:, None]
        ends[:, VARIANCE, 0] = np.minimum(ends[:, VARIANCE, 0], fitted.rows[:, VARIANCE])
        return ends


def _on_a_normal_scale(family: Family) -> Floats:
    if not isinstance(family, Gaussian):
        return family.numbers()
    rows = family.rows.copy()
    rows[:, VARIANCE] = np.log(rows[:, VARIANCE])
    return rows


def _cases_behind(family: Family) -> Floats:
    """For each number, in the shape of `_on_a_normal_scale`."""
    if isinstance(family, StateRegression):
        assert family.counts is not None
        return np.full(len(family.numbers()), family.counts.sum())
    assert isinstance(family, Gaussian) and family.n is not None
    cases = np.repeat(family.n[:, None], family.rows.shape[1], axis=1)
    if family.shared_weights:
        cases[:, WEIGHTS] = family.n.sum()
    if family.shared_variance:
        cases[:, VARIANCE] = family.n.sum()
    return cases
