"""How well predictions match the truth, in sums whose size does not grow with the cases.

The definitions are those of scikit-learn's `metrics`, with `sample_weight`.
"""

import math
from collections.abc import Sequence
from typing import NotRequired, TypedDict

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.errors import BnemError
from bnem.text import tidy

MAX_CLASSES = 1000
_CALIBRATION_EDGES = np.linspace(0, 1, 11)
_LEAST_PROBABILITY = np.finfo(float).eps  # in the log loss, so that one confident mistake does not make it infinite
_TIE_DECIMALS = 12  # probabilities that agree this far differ only by rounding
_FINEST_LOG_ODDS = 2.0**-36
_MOST_LOG_ODDS = 800.0  # beyond those of any two positive floats
_MOST_LEVELS = 1_000_000  # distinct scores that are kept, over all the states


class CalibrationBin(TypedDict):
    """The cases whose predicted probability lies in one range."""

    low: float
    high: float
    cases: float
    predicted: float  # the mean probability
    observed: float  # the share that came true


class Classification(TypedDict):
    """How well a discrete target was predicted."""

    target: str
    cases: float
    accuracy: float
    log_loss: float
    brier: float
    auc: float | None
    confusion: dict[str, dict[str, float]]  # by true state, then by predicted state
    calibration: list[CalibrationBin]
    unpredicted_cases: NotRequired[float]  # the model rules out their other cells, so all states count as equal


class RocSums:
    """The weight of the positive and of the negative cases at each distinct score.

    Scores are log-odds, in steps. While too many levels are in use, the steps are doubled, and what merges is a tie.
    """

    def __init__(self, most_levels: int) -> None:
        self._most_levels = most_levels
        self._doublings = 0
        self._levels = np.zeros(0, np.int64)  # rising
        self._positive: Floats = np.zeros(0)
        self._negative: Floats = np.zeros(0)

    def add(self, log_odds: Floats, positive: Bools, weights: Floats) -> None:
        """Count some cases."""
        steps = np.rint(np.clip(log_odds, -_MOST_LOG_ODDS, _MOST_LOG_ODDS) / _FINEST_LOG_ODDS).astype(np.int64)
        self._levels = np.concatenate([self._levels, steps >> self._doublings])
        self._positive = np.concatenate([self._positive, weights * positive])
        self._negative = np.concatenate([self._negative, weights * ~positive])
        if len(self._levels) > 2 * self._most_levels:
            self._merge()

    def _merge(self) -> None:
        levels, which = np.unique(self._levels, return_inverse=True)
        while np.count_nonzero(np.diff(levels)) >= self._most_levels:
            levels >>= 1
            self._doublings += 1
        self._levels, merged = np.unique(levels, return_inverse=True)
        self._positive = np.bincount(merged[which], self._positive).astype(float)
        self._negative = np.bincount(merged[which], self._negative).astype(float)

    def area(self) -> float | None:
        """The chance that a positive case scores above a negative one, a tie counting half. None without both."""
        self._merge()
        if not (self._positive.any() and self._negative.any()):
            return None
        negative = self._negative / self._negative.sum()
        return min(float(self._positive @ (np.cumsum(negative) - negative / 2) / self._positive.sum()), 1.0)


class ClassificationSums:
    """The running sums behind the figures of a discrete target. With two states, the last is the positive one."""

    def __init__(self, target: str, states: Sequence[str]) -> None:
        self._target = target
        self._states = states
        self._binary = len(states) == 2
        self._confusion = np.zeros((len(states), len(states)))
        self._log_loss = 0.0
        self._squared_error = 0.0
        self._unpredicted = 0.0
        self._calibration = np.zeros((3, len(_CALIBRATION_EDGES) - 1))  # the sums of weight, probability and outcome
        ranked = [1] if self._binary else range(len(states))
        self._rocs = {state: RocSums(_MOST_LEVELS // len(ranked)) for state in ranked}

    def add(self, truth: Ints, probabilities: Floats, weights: Floats) -> None:
        """`probabilities` is [state, case], and NaN for a case of which the model can say nothing."""
        unpredicted = np.isnan(probabilities[0])
        self._unpredicted += float(weights[unpredicted].sum())
        probabilities = np.where(unpredicted, 1 / len(self._states), probabilities)
        cases = np.arange(len(truth))
        rounded = probabilities.round(_TIE_DECIMALS)
        predicted = rounded.argmax(axis=0)
        is_true = truth == np.arange(len(self._states))[:, None]

        np.add.at(self._confusion, (truth, predicted), weights)
        self._log_loss -= float(weights @ np.log(np.maximum(probabilities[truth, cases], _LEAST_PROBABILITY)))
        self._squared_error += float(weights @ np.square(probabilities - is_true).sum(axis=0))

        claimed = np.ones_like(predicted) if self._binary else predicted
        bins = np.searchsorted(_CALIBRATION_EDGES[1:-1], rounded[claimed, cases])
        for sums, values in zip(self._calibration, (1, probabilities[claimed, cases], claimed == truth)):
            sums += np.bincount(bins, weights * values, len(sums))

        log_odds = _log_odds(probabilities)
        for state, roc in self._rocs.items():
            roc.add(log_odds[state], is_true[state], weights)

    def result(self) -> Classification:
        """The figures of all the cases so far."""
        cases = float(self._confusion.sum())
        areas = [area for roc in self._rocs.values() if (area := roc.area()) is not None]
        result = Classification(
            target=self._target,
            cases=tidy(cases),
            accuracy=min(float(self._confusion.trace()) / cases, 1.0),
            log_loss=self._log_loss / cases,
            brier=self._squared_error / cases / (2 if self._binary else 1),
            auc=sum(areas) / len(areas) if areas else None,
            confusion={
                state: dict(zip(self._states, map(tidy, row)))
                for state, row in zip(self._states, self._confusion.tolist())
            },
            calibration=self._calibration_bins(),
        )
        if self._unpredicted:
            result["unpredicted_cases"] = tidy(self._unpredicted)
        return result

    def _calibration_bins(self) -> list[CalibrationBin]:
        edges = _CALIBRATION_EDGES.round(_TIE_DECIMALS).tolist()
        return [
            CalibrationBin(low=low, high=high, cases=tidy(cases), predicted=claimed / cases, observed=true / cases)
            for low, high, (cases, claimed, true) in zip(edges, edges[1:], self._calibration.T.tolist())
            if cases
        ]


@np.errstate(divide="ignore")
def _log_odds(probabilities: Floats) -> Floats:
    """[state, case]. The likeliest state's rivals are added up, since 1 - p has no digits left near p = 1."""
    likeliest = (probabilities.argmax(axis=0), np.arange(probabilities.shape[1]))
    rivals = probabilities.copy()
    rivals[likeliest] = 0
    rest = 1 - probabilities
    rest[likeliest] = rivals.sum(axis=0)
    return np.log(probabilities) - np.log(rest)


class RegressionFigures(TypedDict):
    """How well a continuous target was predicted."""

    target: str
    cases: float
    rmse: float
    mae: float
    r2: float | None  # None if the true values are all the same
    log_loss: float  # the mean of minus the log of the predicted density
    unpredicted_cases: NotRequired[float]  # the model rules them out, so they are not among `cases`


class RegressionSums:
    """The running sums behind the figures of a continuous target."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._cases = 0.0
        self._unpredicted = 0.0
        self._squared_error = 0.0
        self._absolute_error = 0.0
        self._log_loss = 0.0
        # The true values are measured from the first of them, so that their magnitude costs no digits.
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
        """The figures of all the cases so far."""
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
