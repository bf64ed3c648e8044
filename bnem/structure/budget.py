"""Keeping a network with continuous variables narrow enough for exact inference on rows as blank as the data's.

Each case sums over the joint states of the blank discrete variables that touch a group of linked continuous ones, and
integrates over the blank continuous parents of logistic variables. Both multiply. So where a graph is too costly, some
variables that have blanks are *set apart*: a discrete one from all continuous variables, and a continuous one from
being the parent of a discrete one. Their other edges stay open.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import BLANK, distinct_cases
from bnem.data.dataset import Dataset
from bnem.inference.mixed.chunks import MAX_COMPLETIONS
from bnem.inference.mixed.groups import Unknowns, density_groups
from bnem.inference.mixed.integrals import MAX_DIMENSIONS
from bnem.model.network import BayesianNetwork
from bnem.structure.graphs import Constraints, Dag, Edge, edges_of, rewired

_WORK_PER_CASE = 120  # in about microseconds
_PASSES_PER_FILLING = 20
_LEAST_CASES = 1000  # fewer have the allowance of so many
_FILLED = 0.7  # the share of the allowance that is given out at once, so that other edges have room
_FOR_KNOWN_CAUSES = 10  # times the allowance, for a continuous variable whose edges may not be turned
_NODES = np.array([0, 40, 800, 10_000, 50_000])  # by the dimensions of an integral: about how many it takes


def _microseconds(unknowns: Unknowns) -> Floats:
    """[case]: roughly what it adds to a pass."""
    responses = [len(own.family.parameters()) for own in unknowns.group.responses]
    at_a_node = (0.1 + 0.012 * np.array(responses)) @ unknowns.moved
    return unknowns.completions * (0.05 * len(unknowns.group.names) + _NODES[unknowns.dimensions] * at_a_node)


class Budget:
    """The work that a pass over the data may take, if every blank is asked for."""

    def __init__(self, network: BayesianNetwork, data: Dataset) -> None:
        """`network` has the edges that must be kept, whatever they cost."""
        assert data.local is not None
        self.network = network
        self.continuous = {network.position[name] for name in network.continuous}
        blank = np.concatenate([np.where(block.values < 0, np.int8(BLANK), np.int8(0)) for block in data.local], axis=1)
        self.patterns, which = distinct_cases(blank)  # [variable, pattern]
        self.cases = np.bincount(which)  # [pattern]
        self.allowance = _WORK_PER_CASE * max(len(which), _LEAST_CASES) + 2 * self._work(network)

    def _work(self, network: BayesianNetwork) -> float:
        """That of a pass of the fit, and a share of that of filling every blank, which is done once."""
        everything = np.ones(self.patterns.shape, bool)
        relevant = self.patterns >= 0
        for name in reversed(network.parents_first()):
            parents = [network.position[parent] for parent in network.variables[name].parents]
            relevant[parents] |= relevant[network.position[name]]
        total = 0.0
        for group in density_groups(network):
            in_fit, in_filling = (Unknowns(group, self.patterns, own) for own in (relevant, everything))
            if in_filling.dimensions.max() > MAX_DIMENSIONS or in_filling.completions.max() > MAX_COMPLETIONS:
                return np.inf
            total += float(self.cases @ (_microseconds(in_fit) + _microseconds(in_filling) / _PASSES_PER_FILLING))
        return total

    def allows(self, dag: Dag, times: float = 1) -> bool:
        """Whether a graph's work is within so many times the allowance."""
        return self._work(rewired(self.network, dag)) <= times * self.allowance

    def narrowed(
        self, constraints: Constraints, dag: Dag, loss: Callable[[int, Collection[Edge]], float]
    ) -> tuple[Constraints, Dag]:
        """The constraints and the graph as they are, or with the variables set apart whose edges are the least loss."""
        if self.allows(dag):
            return constraints, dag
        blank_shares = (self.patterns < 0) @ self.cases / self.cases.sum()
        sizes = [states or _NODES[1] for states in self.network.shape(self.network.variables)]
        worth, shares = {}, {}
        for variable in np.flatnonzero(blank_shares).tolist():
            if lost := set(edges_of(dag)) - set(edges_of(self._without(constraints, dag, [variable]))):
                worth[variable] = loss(variable, lost) / (blank_shares[variable] * sizes[variable])
                one_way = variable in self.continuous and not any(constraints.possible[edge[::-1]] for edge in lost)
                shares[variable] = _FOR_KNOWN_CAUSES if one_way else _FILLED
        apart = set(worth)
        for variable in sorted(worth, key=lambda own: (shares[own], -worth[own])):
            if self.allows(self._without(constraints, dag, apart - {variable}), shares[variable]):
                apart.remove(variable)
        if not apart:
            return constraints, dag
        return self._tightened(constraints, apart), self._without(constraints, dag, apart)

    def _tightened(self, constraints: Constraints, variables: Collection[int]) -> Constraints:
        continuous: Ints = np.array(sorted(self.continuous))
        discrete = np.setdiff1d(np.arange(len(self.patterns)), continuous)
        allowed, apart = constraints.allowed.copy(), constraints.apart.copy()
        for variable in variables:
            if variable in self.continuous:
                allowed[variable, discrete] = False
            else:
                allowed[variable, continuous] = allowed[continuous, variable] = False
                apart[variable, continuous] = apart[continuous, variable] = True
        return replace(constraints, allowed=allowed, apart=apart)

    def _without(self, constraints: Constraints, dag: Dag, variables: Collection[int]) -> Dag:
        """The graph less the edges that the variables lose by being set apart."""
        tight = self._tightened(constraints, variables)
        narrow = []
        for child, (parents, kept) in enumerate(zip(dag, constraints.kept)):
            own = list(kept)
            for parent in sorted(set(parents) - set(kept), key=lambda parent: parent not in self.continuous):
                if tight.allowed[parent, child] and not tight.apart[parent, own].any():
                    own.append(parent)
            narrow.append(tuple(sorted(own)))
        return tuple(narrow)
