"""Iterative proportional fitting: a field's M-step, one clique at a time."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from bnem.arrays import Floats
from bnem.learning.markov.parameters import LONGEST_MOVE, CliqueSpan

_NEWTON_STEPS = 50
_MOST_HALVINGS = 30
# Features may be redundant, so the Hessian gets a ridge: a share of its trace, and a little more in case that is 0.
_RIDGE_SHARE = 1e-12
_LEAST_RIDGE = 1e-200


def ipf(
    start: Floats,
    spans: Sequence[CliqueSpan],
    wanted: Floats,
    held: Floats,
    marginals_at: Callable[[Floats], Floats],
    tolerances: Floats,
    deadline: float,
) -> Floats:
    """The point after one sweep, which gives each clique in turn the moments of the data. For a free table:

        potential(c)  <-  potential(c) * wanted(c) / held(c)

    `wanted` and `held` are [cell]: the data's marginals, and the model's at `start`. `tolerances` is [weight]: how
    closely a feature's moment is matched. Each clique needs a fresh marginal: updating all from one pass diverges.
    """
    point = start.copy()
    for index, span in enumerate(spans):
        if index > 0:
            if time.monotonic() >= deadline:
                break
            held = marginals_at(point)
        if span.features is None:
            move = _log_ratio(wanted[span.cells], held[span.cells])
        else:
            move = _newton_move(span.features, wanted[span.cells], held[span.cells], tolerances[span.weights])
        point[span.weights] += move
    return point


def _log_ratio(wanted: Floats, held: Floats) -> Floats:
    """log(wanted / held). A cell that is not wanted goes to zero; one that is wanted but holds nothing stays put."""
    if_empty = np.where(wanted > 0, wanted, 1)
    with np.errstate(divide="ignore"):
        return np.log(wanted) - np.log(np.where(held > 0, held, if_empty))


def _newton_move(features: Floats, wanted: Floats, held: Floats, tolerances: Floats) -> Floats:
    """The change in one clique's weights that gives its features the moments of `wanted`.

    With the features centred on those moments, it minimises  log sum over c of held(c) exp(move . features(c)).
    """
    centred = features - (features @ wanted)[:, None]  # [feature, cell]
    move = np.zeros(len(features))
    marginal = held / held.sum()  # [cell]: the model's, after the move
    for _ in range(_NEWTON_STEPS):
        gradient = centred @ marginal
        if (np.abs(gradient) <= tolerances).all():
            break
        deviations = centred - gradient[:, None]
        hessian = (deviations * marginal) @ deviations.T
        ridge = _RIDGE_SHARE * np.trace(hessian) + _LEAST_RIDGE
        step = -np.linalg.solve(hessian + ridge * np.eye(len(hessian)), gradient)
        step = _shortened(step, centred, marginal)
        move += step
        marginal = marginal * np.exp(step @ centred)
        marginal /= marginal.sum()
    return move


def _shortened(step: Floats, centred: Floats, marginal: Floats) -> Floats:
    """A Newton step, cut to the longest move and then halved until it does not raise the loss."""
    longest = float(np.abs(step @ centred).max())
    if longest > LONGEST_MOVE:
        step = step * (LONGEST_MOVE / longest)
    for _ in range(_MOST_HALVINGS):
        if marginal @ np.expm1(step @ centred) <= 0:
            break
        step = step / 2
    return step
