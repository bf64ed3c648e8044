"""A network's recipe for starts, put together from those of its families."""

from collections.abc import Collection

import numpy as np

from bnem.arrays import Floats
from bnem.families.table import TableParameters
from bnem.inference.structure import Structure
from bnem.learning.bayesian.labels import twin_states
from bnem.learning.bayesian.parameters import NetworkParameters
from bnem.learning.starts import Starts
from bnem.model.network import BayesianNetwork

_EXACT_TWINS = 1e-9


def network_starts(
    network: BayesianNetwork, parameters: NetworkParameters, observed: Floats, hidden: Collection[str], plain: bool
) -> Starts:
    """`observed` are the counts that need no inference, and `hidden` the variables that no case observes."""
    parts = [family.start(observed[cells], hidden, plain) for family, _, cells in parameters.shares]

    def draw(random: np.random.Generator) -> Floats:
        drawn = np.concatenate([share.parameters.draw(random) for share in parameters.shares])
        if network.sequence is not None:
            _favour_staying(drawn, network, parameters.tables, hidden)
        return drawn

    def part_twins(start: Floats, drawn: Floats) -> Floats:
        """Given tables in which two hidden states are the same are a saddle point too."""
        if plain or not hidden:
            return start
        structure = Structure.of_network(network)
        factors = parameters.factors(start)
        twins = [name for name in hidden if twin_states(network, structure, factors, name, _EXACT_TWINS)]
        cells = np.flatnonzero(parameters.tables.near(twins))
        parted = start.copy()
        parted[cells] = (start[cells] + drawn[cells]) / 2
        return parted

    return Starts(
        base=np.concatenate([part.base for part in parts]),
        saddle=np.concatenate([part.saddle for part in parts]),
        near_hidden=np.concatenate([part.near_hidden for part in parts]),
        free=np.concatenate([part.free for part in parts]),
        draw=draw,
        unguided=any(part.unguided for part in parts),
        adjust=part_twins,
    )


def _favour_staying(drawn: Floats, network: BayesianNetwork, tables: TableParameters, hidden: Collection[str]) -> None:
    """Give half of each row of a hidden chain's random table to staying in the same state.

    A chain that forgets its state at once is near a saddle point. From this start, chains that persist are found much
    more often and sooner, and those that cycle or jump at random no less often.
    """
    from bnem.model.sequence import lagged

    stays = np.zeros(tables.size, bool)
    for name in hidden:
        scope = list(network.scope(name))
        if name in tables.spans and lagged(name) in scope:
            states = np.indices(network.shape(scope))
            stays[tables.spans[name]] = (states[scope.index(lagged(name))] == states[-1]).ravel()
    drawn[: tables.size] = tables.rows.normalised(drawn[: tables.size] + (stays & tables.allowed))
