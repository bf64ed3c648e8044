"""Choosing alpha by the likelihood of held-out cases."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError
from bnem.families.base import Prior
from bnem.inference.engine import Engine
from bnem.learning.bayesian.parameters import NetworkParameters
from bnem.learning.bayesian.problem import NetworkProblem
from bnem.learning.em import climb
from bnem.learning.run import Limits
from bnem.learning.sampling import Sampling
from bnem.progress import announce
from bnem.threads import ordered_map

FOLDS = 5
ALPHAS = (30.0, 10.0, 5.0, 2.0, 1.0, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01)
_GAIN = 1e-3  # at which a fold's fit stops
_LEAST_PROBABILITY = 1e-12  # of a free cell, when held-out cases are scored


def choose_alpha(
    pilot: NetworkParameters,
    engine: Engine,
    start: Callable[[NetworkParameters, Engine], Floats],
    sampling: Sampling,
    seed: int,
    limits: Limits,
    threads: int,
) -> float:
    """The alpha under which fits to the other folds predict each fold best. `start` says where such a fit starts."""
    weights = sampling.weights
    sampling.require_enough_draws()
    if weights.sum() < 2:
        raise BnemError("--alpha auto holds cases out, so it needs at least two. Pass a number, such as --alpha 1.")
    held_out = sampling.held_out(FOLDS, seed)
    quick = replace(limits, gain=_GAIN, plain=False, label=None)
    candidates = [NetworkParameters(pilot.network, Prior(alpha), pilot.units) for alpha in ALPHAS]

    def scores(fold: int) -> list[float]:
        training = engine.reweighted(np.maximum(weights - held_out[fold], 0))
        testing = engine.reweighted(held_out[fold])
        found = []
        for parameters in candidates:
            point = climb(NetworkProblem(parameters, training), start(parameters, training), quick).final.point
            found.append(testing.expect(parameters.factors(_without_zeros(parameters, point))).log_likelihood)
        return found

    totals = np.zeros(len(ALPHAS))
    for fold, found in enumerate(ordered_map(scores, range(FOLDS), threads), 1):
        announce("choosing alpha", f"fold {fold} of {FOLDS}")
        totals += found
    return ALPHAS[int(totals.argmax())]


def _without_zeros(parameters: NetworkParameters, point: Floats) -> Floats:
    """A variable with its own alpha of 0 may rule a held-out case out, under every candidate alike."""
    free = np.flatnonzero(parameters.tables.free)
    raised = point.copy()
    raised[free] = np.maximum(point[free], _LEAST_PROBABILITY)
    return raised
