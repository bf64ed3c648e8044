"""SciPy's L-BFGS, rescaled to suit a field's M-step in which all weights move at once."""

import time
from collections.abc import Callable

import numpy as np

from bnem.arrays import Floats
from bnem.learning.markov.parameters import LONGEST_MOVE

_MOST_STEPS = 200
_REMEMBERED_STEPS = 30
_LEAST_CURVATURE = 1e-12  # a feature that never varies has none
# With a gradient and a move this small, rounding in log Z would hide the change in the loss, but the loss is as good
# as quadratic. The change is then taken from the gradients at both ends.
_TINY_GRADIENT = 1e-5
_SHORT_MOVE = 0.1

Loss = Callable[[Floats], tuple[float, Floats]]  # from a move to the value there, and the gradient


def lbfgs_move(loss: Loss, curvature: Floats, goal: Floats, deadline: float) -> Floats:
    """A move that brings the gradient of `loss` within `goal`, or as near as a bounded run gets.

    All arrays are [weight]. `curvature` is roughly the diagonal of the Hessian.
    """
    from scipy.optimize import Bounds, minimize

    no_move = np.zeros(len(curvature))
    first_value, first_gradient = loss(no_move)
    if not np.isfinite(first_value) or not first_gradient.any():
        return no_move
    # In these units the curvature is about 1 in every direction, and so is the length of the first step.
    scale = 1 / np.sqrt(np.maximum(curvature, _LEAST_CURVATURE))
    gradient_size = float(np.linalg.norm(first_gradient * scale))
    scale *= gradient_size
    gradient = first_gradient  # at the latest move tried

    def scaled_loss(scaled_move: Floats) -> tuple[float, Floats]:
        nonlocal gradient
        move = scaled_move * scale
        value, gradient = loss(move)
        if gradient_size < _TINY_GRADIENT and np.abs(move).max() < _SHORT_MOVE:
            change = float(move @ (first_gradient + gradient)) / 2
        else:
            change = value - first_value
        return change / gradient_size**2, gradient * scale / gradient_size**2

    def stop_when_close(_: Floats) -> None:
        if (np.abs(gradient) < goal).all() or time.monotonic() >= deadline:
            raise StopIteration

    found = minimize(
        scaled_loss,
        no_move,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(-LONGEST_MOVE / scale, LONGEST_MOVE / scale),
        callback=stop_when_close,
        options={"maxiter": _MOST_STEPS, "maxcor": _REMEMBERED_STEPS, "ftol": 0, "gtol": 0},
    )
    return found.x * scale
