"""Keeping a network with continuous variables narrow enough for exact inference.

A case sums over the joint states of the blank discrete variables that touch a group of linked continuous ones, and
integrates over the blank continuous parents of logistic variables. Both multiply. So where a graph is too costly, some
variables are *set apart*: a discrete one from all continuous variables, and a continuous one from being the parent of
a discrete one. Their other edges stay open.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import BLANK, distinct_cases
from bnem.data.dataset import Dataset
from bnem.inference.mixed.groups import Unknowns, density_groups
from bnem.inference.mixed.integrals import MAX_DIMENSIONS, Lattice
from bnem.model.network import BayesianNetwork
from bnem.structure.graphs import Constraints, Dag, Edge, ParentSet, dag_of, edges_of, rewired

# Work is in about microseconds.
_WORK_PER_CASE = 100  # in a pass over the data
_WORK_PER_QUESTION = 5e7
_MOST_COMPLETIONS = 2**17  # of a case, each of which holds a normal distribution
_LEAST_CASES = 1000  # fewer have the allowance of so many
_PASSES_PER_FILLING = 20
_FILLED = 0.7  # the share of the allowance that is given out at once, so that other edges have room
_FOR_KNOWN_CAUSES = 10  # times the allowance, for a continuous variable whose edges may not be turned
_USUAL_NODES = 20  # in each dimension of an integral


@cache
def _nodes(slope: float) -> Floats:
    """[dimensions]: how many an integral takes under a logistic curve that is so steep. The last is past the limit."""
    return np.array([0, *(len(Lattice(own, slope).points) for own in range(1, MAX_DIMENSIONS + 1)), np.inf])


def _work_of_cases(unknowns: Unknowns, slope: float) -> Floats:
    """[case]: that of one group, or inf if it is past a limit."""
    group = unknowns.group
    at_a_node = np.array([0.1 + 0.012 * len(own.family.parameters()) for own in group.responses]) @ unknowns.moved
    nodes = _nodes(round(slope, 0 if slope > 3 else 1)).take(unknowns.dimensions, mode="clip")
    work = unknowns.completions * (0.05 * len(group.names) + nodes * at_a_node)
    return np.where(unknowns.completions > _MOST_COMPLETIONS, np.inf, work)


class Budget:
    """The work that two jobs may take: a pass over the data, and the hardest question, which is given nothing."""

    def __init__(self, network: BayesianNetwork, data: Dataset, slope: Callable[[int, ParentSet], float]) -> None:
        """`network` has the edges that must be kept, whatever they cost. `slope` is that of a child on its parents."""
        assert data.local is not None
        self.network = network
        self.slope = cache(slope)
        self.continuous = {network.position[name] for name in network.continuous}
        blank = np.concatenate([np.where(block.values < 0, np.int8(BLANK), np.int8(0)) for block in data.local], axis=1)
        self.patterns, which = distinct_cases(blank)  # [variable, pattern]
        self.cases = np.bincount(which)  # [pattern]
        self.nothing_given = np.array([[0 if own.covariate else BLANK] for own in network.variables.values()])
        self.allowance = np.array([_WORK_PER_CASE * max(len(which), _LEAST_CASES), _WORK_PER_QUESTION])
        self.allowance += 2 * self._work(dag_of(network))

    def _work(self, dag: Dag) -> Floats:
        """[job]. A pass bears a share of the work of filling every blank, which is done once."""
        network = rewired(self.network, dag)
        relevant = self.patterns >= 0
        for child in (network.position[name] for name in reversed(network.parents_first())):
            relevant[list(dag[child])] |= relevant[child]
        jobs = [
            (self.patterns, relevant),
            (self.patterns, np.ones_like(relevant)),
            (self.nothing_given, np.ones_like(self.nothing_given, bool)),
        ]
        total = np.zeros(2)
        for group in density_groups(network):
            responding = [int(group.discrete[own.member]) for own in group.responses if own.continuous_parents]
            slope = max((self.slope(child, dag[child]) for child in responding), default=0)
            fitting, filling, question = (_work_of_cases(Unknowns(group, *job), slope) for job in jobs)
            total += [self.cases @ (fitting + filling / _PASSES_PER_FILLING), question[0]]
        return total

    def allows(self, dag: Dag, times: float = 1) -> bool:
        """Whether a graph's work is within so many times the allowance."""
        return bool((self._work(dag) <= times * self.allowance).all())

    def narrowed(
        self, constraints: Constraints, dag: Dag, loss: Callable[[int, Collection[Edge]], float]
    ) -> tuple[Constraints, Dag]:
        """The constraints and the graph as they are, or with some variables set apart.

        All are set apart at first. Then they come back while there is room, those whose edges are worth most first.
        """
        if self.allows(dag):
            return constraints, dag
        sizes = np.array([states or _USUAL_NODES for states in self.network.shape(self.network.variables)])
        blank_shares = (self.patterns < 0) @ self.cases / self.cases.sum()
        prices = np.log1p(sizes) + np.log1p(blank_shares * sizes)  # about the log of what each multiplies the jobs by
        losses, shares = {}, {}
        for variable in range(len(dag)):
            if lost := set(edges_of(dag)) - set(edges_of(self._without(constraints, dag, [variable]))):
                losses[variable] = loss(variable, lost)
                one_way = variable in self.continuous and not any(constraints.possible[edge[::-1]] for edge in lost)
                shares[variable] = _FOR_KNOWN_CAUSES if one_way else _FILLED
        apart = set(losses)
        for variable in sorted(losses, key=lambda own: (shares[own], -losses[own] / prices[own])):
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
