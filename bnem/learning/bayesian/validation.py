"""Choosing alpha by the likelihood of held-out cases."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bnem.errors import BnemError
from bnem.inference.engine import Engine
from bnem.learning.bayesian.parameters import Parameters
from bnem.learning.bayesian.problem import TableProblem
from bnem.learning.em import Limits, climb
from bnem.model.bayesian import BayesianNetwork
from bnem.runtime.arrays import Floats
from bnem.runtime.progress import announce
from bnem.runtime.threads import ordered_map

FOLDS = 5
GRID = (30.0, 10.0, 5.0, 2.0, 1.0, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01)
_GAIN = 1e-3


def choose_alpha(
    network: BayesianNetwork,
    engine: Engine,
    start: Callable[[Parameters, Engine], Floats],
    weights: Floats,
    seed: int,
    limits: Limits,
    threads: int,
) -> float:
    if weights.sum() < 2:
        raise BnemError("--alpha auto holds cases out, so it needs at least two. Pass a number, such as --alpha 1.")
    held_out, rough = _folds(weights, seed), replace(limits, gain=_GAIN, plain=False, label=None)
    grid = [Parameters(network, alpha) for alpha in GRID]

    def scores(fold: int) -> list[float]:
        training, testing = (
            engine.reweighted(np.maximum(weights - held_out[fold], 0)),
            engine.reweighted(held_out[fold]),
        )
        found = []
        for parameters in grid:
            point = climb(TableProblem(parameters, training, None), start(parameters, training), rough).final.point
            # A variable with its own alpha of 0 may rule a held-out case out, at every point of the grid alike.
            found.append(testing.expect(parameters.tables(np.maximum(point, 1e-12 * parameters.free))).log_likelihood)
        return found

    totals = np.zeros(len(GRID))
    for fold, found in enumerate(ordered_map(scores, range(FOLDS), threads), 1):
        announce("choosing alpha", f"fold {fold} of {FOLDS}")
        totals += found
    return GRID[int(totals.argmax())]


def _folds(weights: Floats, seed: int) -> Floats:
    """[fold, row]: the weight held out. A row of weight w is w cases, which may fall in different folds."""
    random = np.random.default_rng([seed, 2])
    many = np.floor(weights) * (weights >= 2)
    held_out = random.multinomial(many.astype(np.int64), np.full(FOLDS, 1 / FOLDS)).T.astype(float)
    held_out[random.permutation(len(weights)) % FOLDS, np.arange(len(weights))] += weights - many
    return held_out
