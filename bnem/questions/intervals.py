"""95% intervals for an answer: the question is put to each replicate, and the middle 95% of the answers are kept."""

import warnings
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError
from bnem.progress import announce
from bnem.questions.solvers import Solver

_ENDS = (0.025, 0.975)
_MOST_NUMBERS = 20_000_000  # replicates * scenarios * quantities
_LEAST_USABLE = 0.5  # the share of the replicates that must have an answer
_ANNOUNCE_EVERY = 50


class Estimates(NamedTuple):
    """Some figures with their intervals. NaN stands for what is not defined."""

    values: Floats  # [group, quantity]
    ends: Floats | None  # [group, quantity, low and high]; None if the model has no replicates


def replicated(solver: Solver, replicates: Floats, size: int) -> Floats:
    """[replicate, scenario, quantity]. `size` is the number of figures in one answer."""
    if len(replicates) * size > _MOST_NUMBERS:
        raise BnemError(
            f"Intervals for {size:,} figures from {len(replicates):,} replicates would take more than "
            f"{_MOST_NUMBERS:,} numbers. Name fewer variables with --target, or fewer with --by."
        )
    answers = []
    for index, numbers in enumerate(replicates):
        if index % _ANNOUNCE_EVERY == 0:
            announce("intervals", f"replicate {index + 1:,} of {len(replicates):,}")
        answers.append(solver.with_numbers(numbers.astype(float)).quantities())
    return np.array(answers)


def with_intervals(values: Floats, samples: Floats | None) -> Estimates:
    """`samples` has one more axis in front, for the replicates.

    Each interval is widened to hold its estimate, since one of 0 or 1 lies just outside all its replicates.
    """
    if samples is None:
        return Estimates(values, None)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of figures that no replicate has
        # Of B values, those of rank 0.025 (B + 1) and 0.975 (B + 1) hold a further one with probability 0.95.
        low, high = np.nanquantile(samples, _ENDS, axis=0, method="weibull")
    ends = np.stack([np.minimum(low, values), np.maximum(high, values)], axis=-1)
    ends[np.isnan(samples).mean(axis=0) > 1 - _LEAST_USABLE] = np.nan
    return Estimates(values, ends)


def ratio(first: Floats, second: Floats) -> Floats:
    """NaN where the second is 0, or so small that the ratio overflows."""
    with np.errstate(all="ignore"):
        ratios = first / second
    return np.where(np.isfinite(ratios), ratios, np.nan)
