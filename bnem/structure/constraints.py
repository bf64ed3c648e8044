"""Which edges the search must keep, and which it may add."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnem.arrays import Bools
from bnem.errors import BnemError, counted, listing
from bnem.families.gaussian import Gaussian
from bnem.model.base import MAX_TABLE_VARIABLES, Model
from bnem.model.network import BayesianNetwork
from bnem.model.record import undirected_edges
from bnem.structure.graphs import Dag, Edge, ancestors, dag_of, edges_of


@dataclass(frozen=True)
class Constraints:
    kept: Dag
    allowed: Bools  # [parent, child]: the search may add this edge
    possible: Bools  # [parent, child]: nothing that the user knows rules it out
    most_parents: int


def constraints_of(
    network: BayesianNetwork,
    forbidden: Sequence[tuple[str, str]],
    tiers: Sequence[Sequence[str]],
    max_parents: int | None,
    hidden: Sequence[str],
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
    return Constraints(kept, allowed, possible, most if max_parents is None else min(max_parents, most))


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
    numeric = np.array([variable.numeric for variable in network.variables.values()])
    searchable[np.ix_(numeric, ~numeric)] = False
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
        if not (variable.covariate or variable.latent) and (name in known or not _has_score(network, name))
    ]


def _has_score(network: BayesianNetwork, name: str) -> bool:
    family = network.family(name)
    if isinstance(family, Gaussian):
        return not (family.shared_weights or family.shared_variance)
    return name in network.table_names


def known_tables(network: BayesianNetwork) -> set[str]:
    """The variables whose numbers are fixed, tied or an expert's, and so hold only for the parents that they have."""
    known = {name for group in network.tie_groups() if len(group) > 1 for name in group}
    known |= {name for name, variable in network.variables.items() if variable.fixed or variable.prior_weight}
    for name, table in network.tables.items():
        if table.fixed.any() or table.impossible.any() or np.nansum(table.prior_weight):
            known.add(name)
    return known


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
