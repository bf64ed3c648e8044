"""A pgmpy network as a bnem model."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from bnem.errors import BnemError
from bnem.formats.parsed import Definition, Entries
from bnem.formats.reading import fill_table
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable, repeated


def network_from_pgmpy(source: object) -> BayesianNetwork:
    """The model of a pgmpy DiscreteBayesianNetwork. Its names and states become text."""
    from pgmpy.models import DiscreteBayesianNetwork

    if not isinstance(source, DiscreteBayesianNetwork):
        raise BnemError(f"from_pgmpy takes a DiscreteBayesianNetwork, not {type(source).__name__}.")
    if twice := repeated(map(str, source.nodes)):
        raise BnemError(f"Two nodes are both named {twice[0]} as text. Rename one.")
    cpds = {cpd.variable: cpd for cpd in source.get_cpds()}
    # A node's own table orders its states. If it has none, a child's table does.
    states = {node: names for cpd in cpds.values() for node, names in cpd.state_names.items()}
    states |= {node: cpd.state_names[node] for node, cpd in cpds.items()}
    variables = {}
    for node in source.nodes:
        # `variables` has the axes in order; `get_evidence()` lists them reversed.
        parents = cpds[node].variables[1:] if node in cpds else list(source.predecessors(node))
        if set(parents) != set(source.predecessors(node)):
            raise BnemError(f"The table of {node} does not have the same parents as its node.")
        texts = tuple(map(str, states.get(node, ())))
        variables[str(node)] = Variable(str(node), texts, tuple(map(str, parents)), latent=node in source.latents)
    network = BayesianNetwork(variables=variables, name=str(source.name or "") or None)
    try:
        tables = {str(node): fill_table(network, _definition(cpd, states)) for node, cpd in cpds.items()}
    except BnemError as error:
        raise BnemError(f"In the pgmpy network, {error}") from None
    return replace(network, families=tables)


def _definition(cpd: Any, states: dict[Hashable, list[Hashable]]) -> Definition:
    """A pgmpy table, with each axis put in the order of `states`."""
    for node in cpd.variables:
        if set(cpd.state_names[node]) != set(states[node]):
            raise BnemError(f"The table of {cpd.variable} gives {node} other states than its own table does.")
    order = [[cpd.state_names[node].index(state) for state in states[node]] for node in cpd.variables]
    values = np.asarray(cpd.values, float)[np.ix_(*order)].ravel().tolist()
    parents = [str(parent) for parent in cpd.variables[1:]]
    line = 1  # an object has no lines, and its errors show none
    return Definition(str(cpd.variable), parents, line, [Entries(values, line)], child_slowest=True)
