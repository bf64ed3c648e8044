"""The two convex problems inside a field's M-step: one clique's feature weights, and all weights at once."""

import time
from collections.abc import Callable

import numpy as np

from bnem.runtime.arrays import Floats

LONGEST_MOVE = 5.0  # in a log-potential, at once
_NEWTON_STEPS = 50
_LBFGS_STEPS = 200
_NEARLY_QUADRATIC = 1e-5


def newton_move(features: Floats, wanted: Floats, held: Floats, tolerance: Floats) -> Floats:
    """The weights under which the marginal `held`, tilted by the features, has the moments of `wanted`."""
    centred = features - (features @ wanted)[:, None]
    weights, tilted = np.zeros(len(features)), held / held.sum()
    for _ in range(_NEWTON_STEPS):
        gradient = centred @ tilted
        if (np.abs(gradient) <= tolerance).all():
            break
        spread = centred - gradient[:, None]
        hessian = (spread * tilted) @ spread.T
        step = -np.linalg.solve(hessian + (1e-12 * np.trace(hessian) + 1e-200) * np.eye(len(hessian)), gradient)
        step *= LONGEST_MOVE / max(float(np.abs(step @ centred).max()), LONGEST_MOVE)
        for _ in range(30):
            if tilted @ np.expm1(step @ centred) <= 0:
                break
            step /= 2
        weights += step
        tilted = tilted * np.exp(step @ centred)
        tilted /= tilted.sum()
    return weights


def lbfgs_move(
    loss: Callable[[Floats], tuple[float, Floats]], curvature: Floats, goal: Floats, deadline: float
) -> Floats:
    """A move that brings the gradient of `loss` within `goal`, or as near as a bounded run gets."""
    from scipy.optimize import Bounds, minimize

    first_value, first_gradient = loss(np.zeros(len(curvature)))
    if not np.isfinite(first_value) or not first_gradient.any():
        return np.zeros(len(curvature))
    # In these units the curvature is about 1 in every direction, and so is the length of the first step.
    scale = 1 / np.sqrt(np.maximum(curvature, 1e-12))
    size = float(np.linalg.norm(first_gradient * scale))
    scale *= size
    latest = first_gradient

    def scaled_loss(scaled: Floats) -> tuple[float, Floats]:
        nonlocal latest
        move = scaled * scale
        value, latest = loss(move)
        value -= first_value
        if size < _NEARLY_QUADRATIC and np.abs(move).max() < 0.1:  # rounding in log Z would hide the change
            value = float(move @ (first_gradient + latest)) / 2
        return value / size**2, latest * scale / size**2

    def stop_when_close(_: Floats) -> None:
        if (np.abs(latest) < goal).all() or time.monotonic() >= deadline:
            raise StopIteration

    found = minimize(
        scaled_loss,
        np.zeros(len(scale)),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(-LONGEST_MOVE / scale, LONGEST_MOVE / scale),
        callback=stop_when_close,
        options={"maxiter": _LBFGS_STEPS, "maxcor": 30, "ftol": 0, "gtol": 0},
    )
    return found.x * scale
