"""Putting a model to some cases: their log-likelihood, and its prediction of one variable from the others."""

from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.data.cases import ASKED, BLANK, Values
from bnem.errors import BnemError
from bnem.inference.posterior import Evidence, Posterior
from bnem.model.base import Model
from bnem.scoring.classification import MAX_CLASSES


class Predicted(NamedTuple):
    """The cases that observe the target, and what the model makes of their other cells. NaN if it rules those out."""

    cases: Bools  # among all that were judged
    truth: Values  # [case]: the state or the number
    prediction: Floats  # [state, case]: probabilities; or for a number, [case]: the mean
    log_evidence: Floats  # [case]: of the other cells


class Judged(NamedTuple):
    weights: Floats  # [case]
    log_evidence: Floats  # [case]: the log-probability, or log-density, of all that it observes
    predicted: Predicted | None  # None without a target, or if no case observes it


def require_predictable(model: Model, target: str) -> None:
    if model.sequence is not None:
        raise BnemError(
            "score --target does not apply to sequences. Use `bnem impute --target` to predict the column from the "
            "others, or `bnem score --per-row` to score each step given those before it."
        )
    variable = model.variable(target, "--target")
    if variable.latent:
        raise BnemError(f"--target {target} is latent, so there is no true value to hold a prediction against.")
    if variable.covariate:
        raise BnemError(f"--target {target} is a covariate, which the model does not predict. Name another variable.")
    if len(variable.states) > MAX_CLASSES:
        raise BnemError(f"--target {target} has {len(variable.states):,} states; the limit is {MAX_CLASSES:,}.")


class Judge:
    """For a model with states."""

    def __init__(self, model: Model, target: str | None, memory: int) -> None:
        self._model = model
        self._target = target
        self._posterior = Posterior.of(model, memory)

    def __call__(self, evidence: Evidence) -> Judged:
        predicted = None if self._target is None else self._predicted(evidence, self._target)
        return Judged(evidence.block.weights, self._posterior.log_evidence(evidence), predicted)

    def _predicted(self, evidence: Evidence, target: str) -> Predicted | None:
        at = self._model.position[target]
        cases = evidence.block.values[at] > BLANK  # a partly known cell is no truth
        if not cases.any():
            return None
        block = evidence.block.select(cases)
        states = block.values[at].copy()
        block.values[at] = ASKED
        others = evidence._replace(block=block)
        if self._model.variables[target].numeric:
            return self._predicted_number(others, target, cases)
        marginals, log_evidence = self._posterior.marginals(others)
        own = marginals[self._posterior.state_at[at] : self._posterior.state_at[at + 1]]
        return Predicted(cases, states, np.where(log_evidence > -np.inf, own, np.nan), log_evidence)

    def _predicted_number(self, others: Evidence, target: str, cases: Bools) -> Predicted:
        from bnem.inference.mixed.posterior import MixedPosterior

        assert isinstance(self._posterior, MixedPosterior)
        row = self._posterior.network.numeric.index(target)
        truth = others.block.measurements[row].copy()
        others.block.measurements[row] = np.nan
        log_evidence = self._posterior.log_evidence(others)
        possible = log_evidence > -np.inf
        means = np.full(len(truth), np.nan)
        if possible.any():
            found, _ = self._posterior.means_and_deviations(others._replace(block=others.block.select(possible)))
            means[possible] = found[row]
        return Predicted(cases, truth, means, log_evidence)


def judge_for(model: Model, target: str | None, memory: int) -> Judge:
    return Judge(model, target, memory)


def cells_per_case(model: Model, target: str | None) -> int:
    """The size of what is worked out for a case, by which the cases are sliced."""
    if target is None:
        return len(model.variables)
    return sum(size or 1 for size in model.shape(model.variables))
