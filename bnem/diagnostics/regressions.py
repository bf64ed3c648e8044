"""Small regressions on complete cases, for the tests of variables that are no tables."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.diagnostics.contingency import Levels
from bnem.families.regression import StateRegression

_COLLINEAR = 1e-7  # a singular value of standardised inputs, as a share of the largest
_MOST_STEPS = 50
_MOST_HALVINGS = 30
_LEAST_GAIN = 1e-4  # in the log-likelihood


def members(levels: Levels, weights: Floats) -> Iterator[tuple[int, Ints]]:
    """Each level that has weight, with its cases."""
    cases = np.flatnonzero(weights > 0)
    cases = cases[np.argsort(levels.of_case[cases], kind="stable")]
    present, starts = np.unique(levels.of_case[cases], return_index=True)
    return zip(present.tolist(), np.split(cases, starts[1:]))


def span(inputs: Floats, weights: Floats) -> Floats:
    """[direction, case]: the inputs made uncorrelated, with mean 0 and variance 1, less any that add nothing."""
    varying = inputs[inputs.min(axis=1) < inputs.max(axis=1)]
    shares = weights / weights.sum()
    centred = varying - (varying @ shares)[:, None]
    centred /= np.abs(centred).max(axis=1, keepdims=True)
    centred /= np.sqrt(centred**2 @ shares)[:, None]
    variances, directions = np.linalg.eigh((centred * shares) @ centred.T)
    kept = variances > _COLLINEAR**2 * variances.max(initial=0) * len(variances)
    return (directions[:, kept] / np.sqrt(variances[kept])).T @ centred


def residuals(values: Floats, basis: Floats, weights: Floats) -> Floats:
    """What a constant and the `span` of some inputs leave of values given as [case] or [input, case]."""
    shares = weights / weights.sum()
    centred = values - (values @ shares)[..., None]
    return centred - (centred * shares) @ basis.T @ basis


def f_as_chi_squared(explained: float, unexplained: float, df: float, residual_df: float) -> float:
    """The likelihood ratio of an F test on two sums of squares, with Bartlett's factor, which suits small samples."""
    return (residual_df + (df - 2) / 2) * math.log1p(explained / unexplained)


class StateFit(NamedTuple):
    log_likelihood: float
    numbers: int


def best_fit(kind: type[StateRegression], basis: Floats, states: Levels, weights: Floats) -> StateFit:
    """A logistic or ordinal regression on a `span`, by Newton's method. Every state must have weight."""
    if states.size < 2:
        return StateFit(0.0, 0)
    family = kind(
        intercepts=kind.neutral_intercepts(states.size),
        weights=np.zeros((kind.predictors(states.size), len(basis))),
        known=True,
    )
    cases = np.arange(len(weights))

    @np.errstate(all="ignore")  # too long a step may disorder the cutpoints, and is then shortened
    def log_likelihood(trial: StateRegression) -> float:
        return float(trial.log_probabilities(basis)[states.of_case, cases] @ weights)

    best = log_likelihood(family)
    for _ in range(_MOST_STEPS):
        gradient, information = family.derivatives(basis, states.of_case, weights)
        step = np.linalg.lstsq(information, gradient)[0]
        if gradient @ step < _LEAST_GAIN:
            break
        for _ in range(_MOST_HALVINGS):
            trial = family.with_numbers(family.numbers() + step)
            reached = log_likelihood(trial)
            if reached > best:
                break
            step /= 2
        else:
            break
        family = trial
        best = reached
    return StateFit(best, len(family.numbers()))
