"""A test statistic, and its p-value."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import chdtrc


class Statistic(NamedTuple):
    """A number that is about chi-squared if the model is right."""

    value: float
    df: float  # as a textbook counts them
    null_df: float  # of the chi-squared that it is compared with. It differs from `df` where cases are few.
    impossible: float = 0.0  # cases that the model rules out for certain

    @classmethod
    def chi_squared(cls, value: float, df: float) -> "Statistic":
        return cls(max(float(value), 0.0), df, df)

    @classmethod
    def mean(cls, of_draws: Sequence["Statistic"]) -> "Statistic":
        """The mean of statistics with one distribution has a thinner tail than each, so it can stand for any."""
        return cls(*(sum(figures) / len(of_draws) for figures in zip(*of_draws)))

    @property
    def log_p(self) -> float:
        """The log of the p-value, which still orders results where the p-value itself rounds to 0."""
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
