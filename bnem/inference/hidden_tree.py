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

    parents_first: Ints
    parents: Ints  # [node]: that of a root is the number of nodes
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


class HiddenTreeEngine:
    """The E-step of a hidden tree whose families are tables. No latent variable is pruned as barren."""

    def __init__(self, network: BayesianNetwork, codes: Ints) -> None:
        """`codes` are the children's states or BLANK, as [node, case]."""
        variables = network.variables
        self.codes = np.ascontiguousarray(codes)
        sizes = [network.family(name).factors_size for name in variables]
        cells = dict(zip(variables, np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])))
        children = [variable for variable in variables.values() if not variable.latent]
        node_of = {child.parents[0]: node for node, child in enumerate(children)}
        parents = [node_of[own[0]] if (own := variables[name].parents) else len(node_of) for name in node_of]
        self._shape = (
            np.array([node_of[name] for name in network.parents_first() if name in node_of], np.int64),
            np.array(parents, np.int64),
            starts_of([len(child.states) for child in children]),
        )
        self._transition_cells = np.array([np.resize(cells[name], (STATES, STATES)) for name in node_of])
        self._emission_cells = np.vstack([cells[child.name].reshape(STATES, -1).T for child in children])

    def tree(self, factors: Floats) -> HiddenTree:
        """The tree with the cells of the network's tables."""
        parts = (self._transition_cells, self._transition_cells.swapaxes(1, 2), self._emission_cells)
        return HiddenTree(*self._shape, *(factors.take(own, out=kernels.aligned_empty(*own.shape)) for own in parts))

    def expect(self, factors: Floats) -> Expectation:
        """Make one pass over the cases."""
        tree = self.tree(factors)
        logs = np.empty(self.codes.shape[1])
        transitions, emissions = (kernels.aligned_zeros(*own.shape) for own in (tree.transitions, tree.emissions))
        kernels.expect_hidden_tree(tree, self.codes, tree.messages(), logs, transitions, emissions)
        counts = np.bincount(self._transition_cells.ravel(), (transitions * tree.transitions).ravel(), len(factors))
        counts[self._emission_cells] = emissions
        return Expectation(float(logs.sum()), counts)
