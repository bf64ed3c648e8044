"""The sums that score keeps as it goes through the cases."""

import math
from typing import NotRequired, TypedDict

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError
from bnem.model.base import Model
from bnem.model.record import tidy
from bnem.questions.given import is_numeric
from bnem.scoring.classification import Classification, ClassificationSums
from bnem.scoring.judge import Judged, Predicted
from bnem.scoring.regression import RegressionFigures, RegressionSums


class Score(TypedDict):
    """The result of score. A model must not win by ruling cases out, so if it does, it has no log-likelihood."""

    log_likelihood: float | None
    cases: float
    impossible_cases: float
    log_likelihood_possible: NotRequired[float]  # of the other cases, if some are impossible
    prediction: NotRequired[Classification | RegressionFigures]
    folds: NotRequired[int]
    unconverged_folds: NotRequired[int]  # if there are any


class Totals:
    def __init__(self, model: Model, target: str | None) -> None:
        self.cases = 0.0
        self._target = target
        self._log_likelihood = 0.0  # of the possible cases
        self._impossible_cases = 0.0
        self._target_cases = 0.0
        self._sums: ClassificationSums | RegressionSums | None = None
        if target is not None and is_numeric(model, target):
            self._sums = RegressionSums(target)
        elif target is not None:
            self._sums = ClassificationSums(target, model.variables[target].states)

    def add(self, judged: Judged) -> None:
        weights, logs, predicted = judged
        possible = logs > -np.inf
        # Unlike a product and a sum, einsum overflows without a warning.
        self._log_likelihood += float(np.einsum("c,c->", weights[possible], logs[possible]))
        if not math.isfinite(self._log_likelihood):
            raise BnemError("The total log-likelihood overflows. Check the units of the model and the data.")
        self.cases += float(weights.sum())
        self._impossible_cases += float(weights[~possible].sum())
        if predicted is not None:
            self._add_prediction(predicted, logs[predicted.cases], weights[predicted.cases])

    def _add_prediction(self, predicted: Predicted, log_evidence: Floats, weights: Floats) -> None:
        self._target_cases += float(weights.sum())
        if isinstance(self._sums, ClassificationSums):
            self._sums.add(predicted.truth, predicted.prediction, weights)
        elif isinstance(self._sums, RegressionSums):
            possible = log_evidence > -np.inf
            log_densities = log_evidence - np.where(possible, predicted.log_evidence, 0)
            self._sums.add(predicted.truth, np.where(possible, predicted.prediction, np.nan), log_densities, weights)

    def result(self) -> Score:
        result = Score(
            log_likelihood=self._log_likelihood, cases=tidy(self.cases), impossible_cases=tidy(self._impossible_cases)
        )
        if self._impossible_cases:
            result["log_likelihood"] = None
            result["log_likelihood_possible"] = self._log_likelihood
        if self._sums is not None:
            if not self._target_cases:
                raise BnemError(f"No case observes {self._target}, so there is nothing to hold --target against.")
            result["prediction"] = self._sums.result()
        return result
