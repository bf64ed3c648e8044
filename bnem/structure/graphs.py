"""A graph as the search handles it. Variables are numbered as in the model."""

from dataclasses import replace

from bnem.model.network import BayesianNetwork

ParentSet = tuple[int, ...]  # rising
Dag = tuple[ParentSet, ...]  # [variable]
Edge = tuple[int, int]  # parent, child


def dag_of(network: BayesianNetwork) -> Dag:
    return tuple(
        tuple(sorted(network.position[parent] for parent in variable.parents))
        for variable in network.variables.values()
    )


def edges_of(dag: Dag) -> list[Edge]:
    return [(parent, child) for child, parents in enumerate(dag) for parent in parents]


def plus(parents: ParentSet, extra: int) -> ParentSet:
    return tuple(sorted((*parents, extra)))


def minus(parents: ParentSet, unwanted: int) -> ParentSet:
    return tuple(parent for parent in parents if parent != unwanted)


def with_parents(dag: Dag, child: int, parents: ParentSet) -> Dag:
    return (*dag[:child], parents, *dag[child + 1 :])


def without_edge(dag: Dag, edge: Edge) -> Dag:
    parent, child = edge
    return with_parents(dag, child, minus(dag[child], parent))


def ancestors(dag: Dag, variable: int) -> set[int]:
    found: set[int] = set()
    waiting = list(dag[variable])
    while waiting:
        parent = waiting.pop()
        if parent not in found:
            found.add(parent)
            waiting += dag[parent]
    return found


def rewired(network: BayesianNetwork, dag: Dag) -> BayesianNetwork:
    """The network with other edges. A variable whose parents change loses its numbers."""
    names = list(network.variables)
    variables = dict(network.variables)
    families = dict(network.families)
    for name, old, new in zip(names, dag_of(network), dag):
        if old == new:
            continue
        variables[name] = replace(variables[name], parents=tuple(names[parent] for parent in new))
        if name in network.tables:
            del families[name]
        elif name in families:
            families[name] = families[name].unlearned()
    return replace(network, variables=variables, families=families, replicates=None)
