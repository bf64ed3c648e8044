"""The score of a model on some cases: their log-likelihood, and its prediction of one variable from the others."""

import math
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import BLANK
from bnem.errors import BnemError
from bnem.inference.posterior import Evidence, Posterior, continuous_cells
from bnem.model.base import Model
from bnem.scoring.predictions import MAX_CLASSES, Classification, ClassificationSums, RegressionFigures, RegressionSums
from bnem.text import tidy


class Score(TypedDict):
    """The result of score. A model must not win by ruling cases out, so if it does, it has no log-likelihood."""

    in_sample: NotRequired[bool]  # if a target is predicted on rows that the model has learned from
    log_likelihood: float | None
    cases: float
    impossible_cases: float
    log_likelihood_possible: NotRequired[float]  # of the other cases, if some are impossible
    prediction: NotRequired[Classification | RegressionFigures]
    folds: NotRequired[int]
    searched_again: NotRequired[bool]  # if each fold learned its own edges
    unconverged_folds: NotRequired[int]  # if there are any


class Prediction(NamedTuple):
    """What the model makes of the target in the cases that observe it. It is NaN if it rules out their other cells."""

    cases: Bools  # among those of the batch
    truth: Ints | Floats  # [case]: the target's state or value
    predicted: Floats  # [state, case]: its probabilities; or for a continuous target, [case]: its mean
    log_evidence: Floats | None  # [case]: of the other cells, for a continuous target


class BatchScore(NamedTuple):
    """The score of each case in one batch."""

    weights: Floats
    log_evidence: Floats
    prediction: Prediction | None  # None without a target, or if no case observes it


def score_batch(posterior: Posterior, evidence: Evidence, target: str | None) -> BatchScore:
    """Each case's log-likelihood and, with a target, its prediction."""
    prediction = None if target is None else _predict(posterior, evidence, target)
    return BatchScore(evidence.weights, posterior.log_evidence(evidence), prediction)


def _predict(posterior: Posterior, evidence: Evidence, target: str) -> Prediction | None:
    model = posterior.model
    at = model.position[target]
    cases = evidence.block.values[at] > BLANK  # a partly known cell is no truth
    if not cases.any():
        return None
    others = evidence.select(cases)
    truth = others.block.values[at].copy()
    others.block.values[at] = BLANK
    if not model.variables[target].continuous:
        return Prediction(cases, truth, posterior.marginals(others, [target])[target], None)

    values = continuous_cells(model, others.block)[target]
    truth = values.copy()
    values[:] = np.nan
    log_evidence = posterior.log_evidence(others)
    possible = log_evidence > -np.inf
    means = np.full(len(truth), np.nan)
    if possible.any():
        means[possible] = posterior.moments(others.select(possible), [target])[target].mean
    return Prediction(cases, truth, means, log_evidence)


def require_predictable(model: Model, target: str) -> None:
    """Refuse a --target that the model cannot be tested on."""
    variable = model.variable(target, "--target")
    if variable.latent:
        raise BnemError(f"--target {target} is latent, so there is no true value to hold a prediction against.")
    if variable.covariate:
        raise BnemError(f"--target {target} is a covariate, which the model does not predict. Name another variable.")
    if len(variable.states) > MAX_CLASSES:
        raise BnemError(f"--target {target} has {len(variable.states):,} states; the limit is {MAX_CLASSES:,}.")


def cells_per_row(model: Model, target: str | None) -> int:
    """The size of what is worked out for a row, by which batches are cut."""
    if target is None:
        return len(model.variables)
    return sum(size or 1 for size in model.shape(model.variables))


class Totals:
    """The running score of batches of cases."""

    def __init__(self, model: Model, target: str | None) -> None:
        self.cases = 0.0
        self._target = target
        self._log_likelihood = 0.0  # of the possible cases
        self._impossible_cases = 0.0
        self._target_cases = 0.0
        self._sums: ClassificationSums | RegressionSums | None = None
        if target is not None and model.variables[target].continuous:
            self._sums = RegressionSums(target)
        elif target is not None:
            self._sums = ClassificationSums(target, model.variables[target].states)

    def add(self, batch: BatchScore) -> None:
        """Count one more batch."""
        weights, logs, prediction = batch
        possible = logs > -np.inf
        # Unlike a product and a sum, einsum overflows without a warning.
        self._log_likelihood += float(np.einsum("c,c->", weights[possible], logs[possible]))
        if not math.isfinite(self._log_likelihood):
            raise BnemError("The total log-likelihood overflows. Check the units of the model and the data.")
        self.cases += float(weights.sum())
        self._impossible_cases += float(weights[~possible].sum())
        if prediction is not None:
            self._add_prediction(prediction, logs[prediction.cases], weights[prediction.cases])

    def _add_prediction(self, prediction: Prediction, log_evidence: Floats, weights: Floats) -> None:
        self._target_cases += float(weights.sum())
        if isinstance(self._sums, ClassificationSums):
            self._sums.add(prediction.truth, prediction.predicted, weights)
        elif self._sums is not None and prediction.log_evidence is not None:
            possible = log_evidence > -np.inf
            log_densities = log_evidence - np.where(possible, prediction.log_evidence, 0)
            self._sums.add(prediction.truth, np.where(possible, prediction.predicted, np.nan), log_densities, weights)

    def result(self) -> Score:
        """The score of all the batches so far."""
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
