"""A short cut for a *hidden tree*: latent variables that form a tree, or several, each with one observed child.

Every case has the same shape whichever cells are blank, so nothing is planned, and the states of a latent variable
are the lanes of a vector. A *node* is a latent variable with its child. Nodes are numbered as the children are.
"""

from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Floats, Ints, starts_of
from bnem.inference.engine import Expectation
from bnem.model.network import BayesianNetwork

STATES = 16  # of every latent variable, as in hidden_tree.cpp
_CASES_AT_ONCE = 16  # enough that none waits for its own last result


class HiddenTree(NamedTuple):
    """A hidden tree with its parameters."""

    parents_first: Ints  # as in `Edges`
    parents: Ints
    emissions_at: Ints  # [node + 1]: the range of its child's states in `emissions`
    transitions: Floats  # [node, parent's state, state]. A root has its one row in every place.
    transposed: Floats  # [node, state, parent's state]
    emissions: Floats  # [child's state, state]

    def add_means(self, codes: Ints, functions_at: Ints, functions: Floats, sums: Floats) -> None:
        """Where a child is blank, add the posterior means of some functions of its node's state to `sums`.

        `codes` are [node, case], `functions` [function, state], and `sums` [function, case]. `functions_at` has the
        range of each node's.
        """
        logs = np.empty(codes.shape[1])
        kernels.add_hidden_tree_means(self, codes, self.messages(), logs, functions_at, functions, sums)

    def messages(self) -> tuple[Floats, ...]:
        """Room for the sweeps."""
        return tuple(kernels.aligned_empty(3, len(self.parents) + 1, _CASES_AT_ONCE, STATES))


class Edges(NamedTuple):
    """How the nodes are joined."""

    parents_first: Ints  # the nodes, in an order that has each after its parent
    parents: Ints  # [node]: that of a root is the number of nodes


class HiddenTreeLayout:
    """Where the tables of a hidden tree lie among its network's factors. That is so for any edges with these roots."""

    def __init__(self, network: BayesianNetwork) -> None:
        sizes = [network.family(name).factors_size for name in network.variables]
        cells = dict(zip(network.variables, np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])))
        children = [variable for variable in network.variables.values() if not variable.latent]
        self.emissions_at = starts_of([len(child.states) for child in children])
        self.transitions = np.array([np.resize(cells[child.parents[0]], (STATES, STATES)) for child in children])
        self.emissions = np.vstack([cells[child.name].reshape(STATES, -1).T for child in children])

    def tree(self, edges: Edges, factors: Floats) -> HiddenTree:
        """The tree with the cells of the network's tables."""
        parts = (self.transitions, self.transitions.swapaxes(1, 2), self.emissions)
        tables = (factors.take(own, out=kernels.aligned_empty(*own.shape), mode="clip") for own in parts)
        return HiddenTree(*edges, self.emissions_at, *tables)


class HiddenTreeEngine(NamedTuple):
    """The E-step of a hidden tree whose families are tables. No latent variable is pruned as barren."""

    layout: HiddenTreeLayout
    edges: Edges
    codes: Ints  # [node, case]: the children's states, or BLANK

    def expect(self, factors: Floats) -> Expectation:
        """Make one pass over the cases."""
        tree = self.layout.tree(self.edges, factors)
        logs = np.empty(self.codes.shape[1])
        transitions, emissions = (kernels.aligned_zeros(*own.shape) for own in (tree.transitions, tree.emissions))
        kernels.expect_hidden_tree(tree, self.codes, tree.messages(), logs, transitions, emissions)
        counts = np.bincount(self.layout.transitions.ravel(), (transitions * tree.transitions).ravel(), len(factors))
        counts[self.layout.emissions] = emissions
        return Expectation(float(logs.sum()), counts)
