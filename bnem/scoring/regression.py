"""How well predicted means match the true numbers, in sums whose size does not grow with the cases."""

import math
from typing import NotRequired, TypedDict

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError
from bnem.model.record import tidy


class RegressionFigures(TypedDict):
    target: str
    cases: float
    rmse: float
    mae: float
    r2: float | None  # None if the true numbers are all the same
    log_loss: float  # the mean of minus the log of the predicted density
    unpredicted_cases: NotRequired[float]  # the model rules them out, so they are not among `cases`


class RegressionSums:
    def __init__(self, target: str) -> None:
        self._target = target
        self._cases = 0.0
        self._unpredicted = 0.0
        self._squared_error = 0.0
        self._absolute_error = 0.0
        self._log_loss = 0.0
        # The true numbers are measured from the first of them, so that their magnitude costs no digits.
        self._origin: float | None = None
        self._sum = 0.0
        self._sum_of_squares = 0.0

    @np.errstate(over="ignore")
    def add(self, truth: Floats, means: Floats, log_densities: Floats, weights: Floats) -> None:
        """A mean is NaN for a case of which the model can say nothing."""
        predicted = ~np.isnan(means)
        self._unpredicted += float(weights[~predicted].sum())
        if not predicted.any():
            return
        weights = weights[predicted]
        truth = truth[predicted]
        errors = truth - means[predicted]
        self._cases += float(weights.sum())
        self._squared_error += float(weights @ np.square(errors))
        self._absolute_error += float(weights @ np.abs(errors))
        self._log_loss -= float(weights @ log_densities[predicted])
        if self._origin is None:
            self._origin = float(truth[0])
        self._sum += float(weights @ (truth - self._origin))
        self._sum_of_squares += float(weights @ np.square(truth - self._origin))

    def result(self) -> RegressionFigures:
        if not self._cases:
            raise BnemError(f"The model rules out every row that observes {self._target}, so it predicts none.")
        if not math.isfinite(self._squared_error + self._sum_of_squares):
            raise BnemError(f"The squared errors of {self._target} overflow. Change its units.")
        variation = self._sum_of_squares - self._sum * (self._sum / self._cases)
        result = RegressionFigures(
            target=self._target,
            cases=tidy(self._cases),
            rmse=math.sqrt(self._squared_error / self._cases),
            mae=self._absolute_error / self._cases,
            r2=1 - self._squared_error / variation if variation > 0 else None,
            log_loss=self._log_loss / self._cases,
        )
        if self._unpredicted:
            result["unpredicted_cases"] = tidy(self._unpredicted)
        return result
