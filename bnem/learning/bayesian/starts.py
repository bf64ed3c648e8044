"""Where EM starts."""

import itertools
from collections.abc import Collection, Iterator

import numpy as np

from bnem.inference.structure import Structure
from bnem.learning.bayesian.labels import twin_states
from bnem.learning.bayesian.parameters import Parameters
from bnem.model.bayesian import BayesianNetwork
from bnem.runtime.arrays import Bools, Floats

_LIFTED_ZERO = 1e-3


def unguided(network: BayesianNetwork, parameters: Parameters, hidden: Collection[str]) -> bool:
    """Whether a variable that is never observed has a child with no given table."""
    children = (child for name in hidden for child in network.children[name])
    return any(not parameters.given[parameters.spans[child]].any() for child in children)


def starts(
    network: BayesianNetwork, parameters: Parameters, observed: Floats, hidden: Collection[str], seed: int, plain: bool
) -> Iterator[Floats]:
    """The given rows, and elsewhere the observed families' counts plus one.

    Around a hidden variable that would be a saddle point, so those rows are random. Later starts redraw them, or
    if there are none, every row that they can.
    """
    counted = parameters.normalised((parameters.evidence(observed) + 1) * parameters.allowed)
    given = parameters.resting
    if not plain:
        zeros = parameters.free & (given < 1e-100)
        lifted = parameters.normalised(given + zeros * _LIFTED_ZERO / parameters.row_sums(parameters.allowed))
        given = np.where(parameters.row_sums(zeros) > 0, lifted, given)
    base = np.where(parameters.given, given, counted)
    around = _around(network, parameters, hidden)
    redrawn = around & ~parameters.given
    for index in itertools.count():
        random = np.random.default_rng([seed, 0, index])
        drawn = parameters.normalised(random.gamma(2, size=len(base)) * parameters.allowed)
        start = np.where(redrawn, drawn, base)
        if index and not redrawn.any():
            start = np.where(around if around.any() else parameters.learned, drawn, base)
        if not plain and hidden:
            tables, structure = parameters.tables(start), Structure.of_network(network)
            twins = [name for name in hidden if twin_states(network, structure, tables, name, 1e-9)]
            start = np.where(_around(network, parameters, twins), (start + drawn) / 2, start)
        yield start


def _around(network: BayesianNetwork, parameters: Parameters, hidden: Collection[str]) -> Bools:
    around = np.zeros(len(parameters.learned), bool)
    for name in hidden:
        for member in [name, *network.children[name]] if network.children[name] else ():
            around[parameters.spans[member]] = True
    return around & parameters.learned
