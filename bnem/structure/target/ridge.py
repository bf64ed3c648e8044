"""Logistic and linear regressions on filled features, with the ridge that predicts held-out cases best."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from bnem.arrays import Floats
from bnem.progress import announce

INTERCEPT_RIDGE = 1e-4  # keeps a class that has no cases possible
USUAL_CURVATURE = 0.2  # of a case's log loss, in all the log odds together

_LEAST_RIDGE = 1e-4  # for classes, which a weaker one would only separate further
_LEAST_LINEAR_RIDGE = 1e-6
_RIDGE_STEP = 2.5
_CLEARLY_WORSE = 1.03  # times the least held-out loss, at which no weaker ridge is tried
_WORTH_A_STEP = 0.1  # in the held-out log-likelihood, for a weaker ridge to be taken
_FOLD_STEPS = 150  # of L-BFGS for each ridge, which starts from the one before
_NEGLIGIBLE = 1e-12  # a principal component's variance, as a share of the largest

Loss = Callable[[Floats], tuple[float, Floats]]  # its value, and its gradient


def minimised(loss: Loss, start: Floats, curvatures: Floats, most_steps: int = 10_000) -> tuple[Floats, int]:
    """Where L-BFGS ends, and its number of steps. `curvatures` are rough second derivatives, which speed it up."""
    scales = curvatures**-0.5

    def scaled(position: Floats) -> tuple[float, Floats]:
        value, gradient = loss(position.reshape(start.shape) * scales)
        return value, (gradient * scales).ravel()

    options = {"maxiter": most_steps, "ftol": 1e-6, "gtol": 1e-2}
    found = minimize(scaled, (start / scales).ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape) * scales, found.nit


def normalised(logs: Floats, axis: int | tuple[int, ...] = 0) -> tuple[Floats, Floats]:
    """The log of the sum of the exponentials along an axis, and each one's share of that sum."""
    peaks = logs.max(axis=axis, keepdims=True)
    shares = logs - peaks
    np.exp(shares, out=shares)
    totals = shares.sum(axis=axis, keepdims=True)
    shares /= totals
    return (peaks + np.log(totals)).squeeze(axis), shares


class Regression(NamedTuple):
    """Linear predictors: one for each class, or the only one."""

    intercepts: Floats  # [predictor]
    weights: Floats  # [predictor, feature]
    prior_root: Floats  # [feature, feature]: R, where R R' is the covariance of the weights' normal prior

    def predicted(self, features: Floats) -> Floats:
        """[predictor, case]"""
        return self.intercepts[:, None] + self.weights @ features.T


class _Components:
    """The principal components of some features. A ridge is the same in them, and they are uncorrelated."""

    def __init__(self, features: Floats, prior_root: Floats, weights: Floats) -> None:
        self.prior_root = prior_root
        self.centres = weights @ features / weights.sum()
        standard = (features - self.centres) @ prior_root
        _, sizes, axes = np.linalg.svd(standard * np.sqrt(weights)[:, None], full_matrices=False)
        kept = sizes**2 > _NEGLIGIBLE * sizes.max(initial=1) ** 2
        self.axes = axes[kept] @ prior_root.T
        self.inputs = np.vstack([np.ones(len(features)), axes[kept] @ standard.T])  # [1 and components, case]
        self.squares = np.append(weights.sum(), sizes[kept] ** 2)  # the weighted sum of each input's

    def ridges(self, least: float) -> Iterator[float]:
        """Those to try, from one that leaves next to nothing of the weights."""
        ridge = _RIDGE_STEP * float(self.squares.max())
        while ridge > least:
            yield ridge
            ridge /= _RIDGE_STEP
        yield least

    def precisions(self, ridge: float) -> Floats:
        """[input]: that of each coefficient's prior."""
        return np.append(INTERCEPT_RIDGE, np.full(len(self.axes), ridge))

    def regression(self, coefficients: Floats, ridge: float) -> Regression:
        """From coefficients as [predictor, input]."""
        weights = coefficients[:, 1:] @ self.axes
        return Regression(coefficients[:, 0] - weights @ self.centres, weights, self.prior_root / math.sqrt(ridge))


class Tuned(NamedTuple):
    """A regression under the best ridge, and how it did on the cases that were held out."""

    regression: Regression
    loss: float  # the mean log loss, or squared error
    errors: Floats  # [predictor, case]: the residuals of classes, or the squared errors of a value


def logistic(features: Floats, prior_root: Floats, classes: Floats, folds: Floats) -> Tuned:
    """The mean of the folds' multinomial regressions, under the best ridge.

    `classes` is [class, case], with a 1 at a case's own. `folds` is [fold, case]: the weight that each holds out.
    """
    components = _Components(features, prior_root, folds.sum(axis=0))
    inputs, training = components.inputs, folds.sum(axis=0) - folds

    def losses(coefficients: Floats) -> tuple[Floats, Floats]:
        """From [class, fold, input]: the log loss as [fold, case], and its gradient in the log odds."""
        log_odds = (coefficients.reshape(-1, len(inputs)) @ inputs).reshape(len(classes), *folds.shape)
        totals, slopes = normalised(log_odds)
        slopes -= classes[:, None]
        return totals - np.einsum("kfc,kc->fc", log_odds, classes), slopes

    def penalised(coefficients: Floats) -> tuple[float, Floats]:
        by_case, slopes = losses(coefficients)
        slopes *= training
        gradient = (slopes.reshape(-1, len(features)) @ inputs.T).reshape(coefficients.shape)
        pull = precisions * coefficients
        return float(np.vdot(by_case, training) + np.vdot(pull, coefficients) / 2), gradient + pull

    coefficients = np.zeros((len(classes), len(folds), len(inputs)))
    least = math.inf
    for ridge in components.ridges(_LEAST_RIDGE):
        announce("choosing the ridge", f"{ridge:.3g}")
        precisions = components.precisions(ridge)
        curvatures = components.squares * USUAL_CURVATURE / len(classes) + precisions
        coefficients, _ = minimised(penalised, coefficients, curvatures, _FOLD_STEPS)
        by_case, slopes = losses(coefficients)
        held_out = float(np.vdot(by_case, folds))
        if held_out < least - _WORTH_A_STEP:
            least, residuals = held_out, -(slopes * folds).sum(axis=1) / folds.sum(axis=0)
            best = Tuned(components.regression(coefficients.mean(axis=1), ridge), least / folds.sum(), residuals)
        elif held_out > _CLEARLY_WORSE * least:
            break
    return best


def linear(features: Floats, prior_root: Floats, values: Floats, folds: Floats) -> Tuned:
    """The linear regression under the best ridge. See `logistic`."""
    weights = folds.sum(axis=0)
    components = _Components(features, prior_root, weights)
    inputs, ridges = components.inputs, list(components.ridges(_LEAST_LINEAR_RIDGE))
    errors = np.zeros((len(ridges), len(values)))
    for held_out in folds:
        weighted = inputs * (weights - held_out)
        products, pull = weighted @ inputs.T, weighted @ values
        solutions = [np.linalg.solve(products + np.diag(components.precisions(ridge)), pull) for ridge in ridges]
        errors += held_out * np.square(values - np.array(solutions) @ inputs)
    totals = errors.sum(axis=1)
    best = int(np.argmax(totals <= totals.min() * (1 + 2 * _WORTH_A_STEP / weights.sum())))
    coefficients = inputs @ (weights * values) / (components.squares + components.precisions(ridges[best]))
    regression = components.regression(coefficients[None], ridges[best])
    return Tuned(regression, totals[best] / weights.sum(), errors[best, None] / weights)
