"""Graphs as the search handles them, the constraints on their edges, and which directions the data can tell.

Variables are numbered as in the model.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from bnem.arrays import Bools
from bnem.errors import BnemError, counted, listing
from bnem.families.base import Family
from bnem.families.gaussian import Gaussian
from bnem.families.logistic import Logistic
from bnem.families.table import Table
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.record import undirected_edges
from bnem.variable import MAX_TABLE_VARIABLES, reached

RIDGE = 0.1  # of a logistic variable that the search makes: a weight's prior has a standard deviation of about 3

ParentSet = tuple[int, ...]  # rising
Dag = tuple[ParentSet, ...]  # [variable]
Edge = tuple[int, int]  # parent, child


def dag_of(network: BayesianNetwork) -> Dag:
    """The graph of a network."""
    return tuple(
        tuple(sorted(network.position[parent] for parent in variable.parents))
        for variable in network.variables.values()
    )


def edges_of(dag: Dag) -> list[Edge]:
    """A graph's edges, child by child."""
    return [(parent, child) for child, parents in enumerate(dag) for parent in parents]


def plus(parents: ParentSet, extra: int) -> ParentSet:
    """A parent set with one more member."""
    return tuple(sorted((*parents, extra)))


def minus(parents: ParentSet, unwanted: int) -> ParentSet:
    """A parent set without one of its members."""
    return tuple(parent for parent in parents if parent != unwanted)


def with_parents(dag: Dag, child: int, parents: ParentSet) -> Dag:
    """The graph in which one variable has other parents."""
    return (*dag[:child], parents, *dag[child + 1 :])


def without_edge(dag: Dag, edge: Edge) -> Dag:
    """The graph less one edge."""
    parent, child = edge
    return with_parents(dag, child, minus(dag[child], parent))


def neighbours(dag: Dag) -> list[set[int]]:
    """[variable]: its parents and its children."""
    linked = [set(parents) for parents in dag]
    for parent, child in edges_of(dag):
        linked[parent].add(child)
    return linked


def ancestors(dag: Dag, variable: int) -> set[int]:
    """A variable's parents, their parents, and so on."""
    return reached(dag[variable], dag.__getitem__)


def rewired(
    network: BayesianNetwork,
    dag: Dag,
    families: Mapping[str, Family | None] | None = None,
    logged: Collection[str] | None = None,
) -> BayesianNetwork:
    """The network with other edges, and perhaps other `families`, where None is a table, and other `logged` variables.

    A variable loses its parameters if any of that changes their meaning. A table that gains a continuous parent becomes
    logistic.
    """
    names = list(network.variables)
    variables, chosen = dict(network.variables), dict(network.families)
    rescaled = {name for name in network.continuous if logged is not None and variables[name].log != (name in logged)}
    for name, old, new in zip(names, dag_of(network), dag):
        present = network.family(name)
        family = present if families is None else families[name]
        if old != new:
            variables[name] = replace(variables[name], parents=tuple(names[parent] for parent in new))
        if name in rescaled:
            variables[name] = replace(variables[name], log=not variables[name].log)
        if old == new and _form(family) == _form(present) and rescaled.isdisjoint(present.node.scope):
            continue
        if family is not None and not isinstance(family, Table):
            chosen[name] = family.unlearned()
        elif any(variables[parent].continuous for parent in variables[name].parents):
            chosen[name] = Logistic(ridge=RIDGE)
        else:
            chosen.pop(name, None)
    return replace(network, variables=variables, families=chosen, replicates=None)


def _form(family: Family | None) -> list[str]:
    """What the search may choose of a family."""
    if isinstance(family, Gaussian):
        return [family.key, *family.shared]
    return [Table.key if family is None else family.key]


@dataclass(frozen=True)
class Constraints:
    """Which edges the search must keep, which it may add, and what else it may choose."""

    kept: Dag
    allowed: Bools  # [parent, child]: the search may add this edge
    possible: Bools  # [parent, child]: nothing that the user knows rules it out
    most_parents: int
    free: frozenset[int]  # the variables whose family it chooses
    may_be_logged: frozenset[int]
    apart: Bools  # [variable, variable]: the two may not both be parents of one variable; true of a variable and itself

    def may_join(self, child: int, parents: ParentSet) -> Bools:
        """[variable]: it may be one more member of a child's parent set."""
        return self.allowed[:, child] & ~self.apart[list(parents)].any(axis=0) & (len(parents) < self.most_parents)


def constraints_of(
    network: BayesianNetwork,
    forbidden: Sequence[tuple[str, str]],
    tiers: Sequence[Sequence[str]],
    max_parents: int | None,
    hidden: Sequence[str],
    may_be_logged: Sequence[str] = (),
) -> Constraints:
    """What the flags and the model demand. `hidden` are the variables that no case observes."""
    kept = dag_of(network)
    possible = _possible(network, forbidden, tiers)
    allowed = possible & _searchable(network, hidden)

    # A direction that an earlier search only guessed does not become knowledge by being kept.
    names = list(network.variables)
    guessed = set(undirected_edges(network.fit, network.edges()))
    for parent, child in edges_of(kept):
        possible[parent, child] = True
        possible[child, parent] &= (names[parent], names[child]) in guessed

    most = MAX_TABLE_VARIABLES - 1
    return Constraints(
        kept,
        allowed,
        possible,
        most_parents=most if max_parents is None else min(max_parents, most),
        free=frozenset(network.position[name] for name in names if is_plain(network.family(name))),
        may_be_logged=frozenset(network.position[name] for name in may_be_logged),
        apart=np.eye(len(names), dtype=bool),
    )


def is_plain(family: Family) -> bool:
    """Whether it is what a variable gets whose model says no more than that it has states, or is Gaussian."""
    if isinstance(family, Gaussian):
        return not family.shared
    return isinstance(family, Table) and family.node.variable.alpha is None


def _possible(network: BayesianNetwork, forbidden: Sequence[tuple[str, str]], tiers: Sequence[Sequence[str]]) -> Bools:
    position = network.position
    possible = ~np.eye(len(position), dtype=bool)
    for parent, child in forbidden:
        possible[position[parent], position[child]] = False
    earlier: list[int] = []
    for tier in tiers:
        for name in tier:
            possible[position[name], earlier] = False
        earlier += [position[name] for name in tier]
    for name in [*network.covariates, *known_tables(network)]:
        possible[:, position[name]] = False
    return possible


def _searchable(network: BayesianNetwork, hidden: Sequence[str]) -> Bools:
    """[parent, child]: the edge is new, has a score, and makes no cycle with those that are kept."""
    position = network.position
    searchable = np.ones((len(position), len(position)), bool)
    for name in [*hidden, *unsearched(network)]:
        searchable[:, position[name]] = False
    for name in hidden:
        searchable[position[name]] = False
    for name in network.table_names:
        if not is_plain(network.family(name)):
            searchable[[position[parent] for parent in network.continuous], position[name]] = False
    kept = dag_of(network)
    for child, parents in enumerate(kept):
        searchable[list(parents), child] = False
        searchable[child, list(ancestors(kept, child))] = False
    return searchable


def known_directions(constraints: Constraints, dag: Dag) -> set[Edge]:
    """The edges that the constraints would not let run the other way."""
    return {(parent, child) for parent, child in edges_of(dag) if not constraints.possible[child, parent]}


def unsearched(network: BayesianNetwork) -> list[str]:
    """The observed variables that gain no parents, because of their family or of what the model says of them."""
    known = known_tables(network)
    return [
        name
        for name, variable in network.variables.items()
        if not (variable.covariate or variable.latent) and (name in known or not network.family(name).has_edge_score)
    ]


def known_tables(network: BayesianNetwork) -> set[str]:
    """The variables whose parameters are fixed, tied or an expert's, and so hold only for their present parents."""
    known = {name for group in network.tie_groups() if len(group) > 1 for name in group}
    known |= {name for name, variable in network.variables.items() if variable.fixed or variable.prior_weight}
    return known | {name for name, table in network.tables.items() if table.has_expert_rows}


def refuse_contradictions(
    model: Model,
    forbidden: Sequence[tuple[str, str]],
    tiers: Sequence[Sequence[str]],
    max_parents: int | None,
) -> None:
    """Refuse flags that go against each other, or against the model's own edges."""
    tier_of: dict[str, int] = {}
    for number, tier in enumerate(tiers, 1):
        for name in tier:
            if tier_of.setdefault(name, number) != number:
                raise BnemError(f"--tier puts {name} in both tier {tier_of[name]} and tier {number}. Keep it in one.")

    for parent, child in model.edges():
        edge = f"The model has the edge {parent} -> {child}, which learn keeps"
        if (parent, child) in forbidden:
            raise BnemError(f"{edge}, but --forbid {parent},{child} rules it out. Drop the edge or the flag.")
        if parent in tier_of and child in tier_of and tier_of[parent] > tier_of[child]:
            raise BnemError(
                f"{edge}, but --tier puts {child} before {parent}, and no edge points into an earlier tier. "
                "Drop the edge, or change the tiers."
            )

    for name, variable in model.variables.items():
        if max_parents is not None and len(variable.parents) > max_parents:
            raise BnemError(
                f"The model gives {name} {counted(len(variable.parents), 'parent')} ({listing(variable.parents)}), "
                f"which learn keeps, but --max-parents is {max_parents}. Drop a parent, or raise the limit."
            )


def directed_edges(dag: Dag, known: set[Edge]) -> set[Edge]:
    """The edges whose direction the data can tell, given the `known` directions.

    Graphs with the same links and the same colliders (a -> c <- b, with a and b not linked) fit any data equally well.
    An edge is directed if it runs the same way in all those that agree with what is known. Meek (1995) showed that
    four rules find every such edge.
    """
    pattern = _Pattern(dag, known)
    while True:
        settled = [edge for edge in edges_of(dag) if edge not in pattern.directed and pattern.forces(*edge)]
        if not settled:
            return pattern.directed
        pattern.directed.update(settled)


class _Pattern:
    """A partly directed graph: the links of a graph, of which some are directed so far."""

    def __init__(self, dag: Dag, known: set[Edge]) -> None:
        self.linked = neighbours(dag)
        self.directed = set(known)
        for child, parents in enumerate(dag):
            for one, other in combinations(parents, 2):
                if other not in self.linked[one]:
                    self.directed |= {(one, child), (other, child)}

    def _into(self, variable: int) -> set[int]:
        return {other for other in self.linked[variable] if (other, variable) in self.directed}

    def _open_at(self, variable: int) -> set[int]:
        """The variables that an undirected link joins to this one."""
        return {
            other for other in self.linked[variable] - self._into(variable) if (variable, other) not in self.directed
        }

    def forces(self, a: int, b: int) -> bool:
        """Whether b -> a would lead to a cycle or to a new collider."""
        into_b = self._into(b)
        if self._into(a) - self.linked[b]:  # rule 1: c -> a, with c and b not linked
            return True
        if any((a, c) in self.directed for c in into_b):  # rule 2: a -> c -> b
            return True
        for c, d in combinations(into_b & self._open_at(a), 2):  # rule 3: a - c -> b and a - d -> b
            if d not in self.linked[c]:
                return True
        # rule 4: a - d -> c -> b, with a and c linked, and d and b not
        return any((self._into(c) & self._open_at(a)) - self.linked[b] for c in into_b & self.linked[a])
