"""Bayesian networks."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.errors import BnemError, Problem
from bnem.families.base import Family, Orders, Scope
from bnem.families.table import Table, unbacked_knowledge
from bnem.model.base import MAX_TABLE_CELLS, MAX_TABLE_VARIABLES, Model, NamedScope

_NO_TABLE_YET = Table.unset(rows=1, states=1)


class FamilyGroup(NamedTuple):
    """Variables that are learned together."""

    family: type[Family]
    by_case: bool
    names: list[str]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BayesianNetwork(Model):
    """A product of one conditional distribution for each variable, given its parents."""

    kind: ClassVar[str] = "bayesian"
    families: Mapping[str, Family] = field(default_factory=dict)  # a variable that is left out is an unlearned table

    def family(self, name: str) -> Family:
        return self.families.get(name, _NO_TABLE_YET)

    @cached_property
    def family_groups(self) -> list[FamilyGroup]:
        """The variables that have a distribution, by family. Factors and parameters lie in this order.

        The tables come first, even if there are none, and what goes case by case comes last.
        """
        names: dict[tuple[type[Family], bool], list[str]] = {(Table, False): []}
        for name, variable in self.variables.items():
            if not variable.covariate:
                family = self.family(name)
                names.setdefault((type(family), family.by_case(self, name)), []).append(name)
        groups = [FamilyGroup(family, by_case, own) for (family, by_case), own in names.items()]
        return sorted(groups, key=lambda group: group.by_case)

    @property
    def table_names(self) -> list[str]:
        return self.family_groups[0].names

    @property
    def only_tables(self) -> bool:
        return len(self.table_names) == len(self.variables)

    @cached_property
    def lowered(self) -> list[str]:
        """The variables that have a distribution, in the order of their factors."""
        return [name for group in self.family_groups for name in group.names]

    @cached_property
    def by_case(self) -> list[str]:
        """The variables whose factors are worked out case by case."""
        return [name for group in self.family_groups if group.by_case for name in group.names]

    @cached_property
    def numeric(self) -> list[str]:
        return [name for name, variable in self.variables.items() if variable.numeric]

    @cached_property
    def covariates(self) -> list[str]:
        return [name for name, variable in self.variables.items() if variable.covariate]

    @cached_property
    def helpers(self) -> dict[str, int]:
        """The hidden variables that families add, with their numbers of states."""
        return {
            helper: states
            for name in self.variables
            for helper, states in self.family(name).helpers(self, name).items()
        }

    def shape(self, names: Iterable[str]) -> tuple[int, ...]:
        return tuple(
            len(self.variables[name].states) if name in self.variables else self.helpers[name] for name in names
        )

    def numeric_parents(self, name: str) -> tuple[str, ...]:
        return tuple(parent for parent in self.variables[name].parents if self.variables[parent].numeric)

    def discrete_parents(self, name: str) -> tuple[str, ...]:
        return tuple(parent for parent in self.variables[name].parents if not self.variables[parent].numeric)

    def too_large(self, scope: Scope, most_cells: int) -> bool:
        """Whether a table over the scope would be. States that the data will give count as one."""
        return len(scope) > MAX_TABLE_VARIABLES or math.prod(size or 1 for size in self.shape(scope)) > most_cells

    def cell_of(self, scope: Scope, states: Mapping[str, Ints], cases: int) -> Ints:
        """[case]: its cell in a table over the scope."""
        cells = np.zeros(cases, np.int64)
        for name in scope:
            cells = cells * len(self.variables[name].states) + states[name]
        return cells

    def require_tables(self, taker: str) -> None:
        """Refuse a network that cannot be written out as tables. `taker` starts the message."""
        if self.sequence is not None:
            raise BnemError(f"{taker} holds no sequences. Keep this model as YAML or JSON.")
        for name, variable in self.variables.items():
            if variable.numeric or variable.covariate:
                raise BnemError(
                    f"{taker} holds only tables, and {name} is {'a covariate' if variable.covariate else 'a number'}. "
                    "Keep this model as YAML or JSON."
                )
            if self.too_large(self.scope(name), MAX_TABLE_CELLS):
                raise BnemError(
                    f"{taker} holds only tables, and that of {name} would be past the limit of {MAX_TABLE_CELLS:,} "
                    "cells. Keep this model as YAML or JSON."
                )

    def as_tables(self) -> "BayesianNetwork":
        """The same distribution with every family written out as a table, if `require_tables` allows it."""
        return replace(self, families={name: self.as_table(name) for name in self.variables}, replicates=None)

    def as_table(self, name: str) -> Table:
        """One variable's distribution as a table. It and its parents must be discrete."""
        if name in self.tables:
            return self.tables[name]
        parents = self.variables[name].parents
        rows = self.cells(parents)
        states = np.indices(self.shape(parents), np.int16).reshape(-1, rows)
        return Table.of(self.family(name).distribution(self, name, dict(zip(parents, states)), rows).T.copy())

    def reordered_cells(self, scope: Scope, orders: Orders) -> Ints:
        """The old cell that each cell of a table over the scope is, once some variables' states have changed places."""
        cells = np.arange(self.cells(scope)).reshape(self.shape(scope))
        for axis, name in enumerate(scope):
            if name in orders:
                cells = cells.take(orders[name], axis)
        return cells.ravel()

    def relabelled(self, orders: Orders) -> "BayesianNetwork":
        """The same distribution, with the numbers of some variables' states in a new order."""
        families = {
            name: family.relabelled(self, name, orders) if orders.keys() & self.scope(name) else family
            for name, family in self.families.items()
        }
        return replace(self, families=families)

    def numbers(self) -> Floats:
        """Every family's own numbers, end to end."""
        return np.concatenate([self.family(name).numbers() for name in self.variables])

    def with_numbers(self, numbers: Floats) -> "BayesianNetwork":
        """The inverse of `numbers`, for a network that has all of them."""
        sizes = [len(self.family(name).numbers()) for name in self.variables]
        parts = np.split(numbers, np.cumsum(sizes)[:-1])
        families = {name: self.family(name).with_numbers(own) for name, own in zip(self.variables, parts)}
        return replace(self, families=families)

    def factor_scopes(self) -> list[Scope]:
        """The factors that the network lowers to."""
        return [scope for name in self.lowered for scope in self.family(name).scopes(self, name)]

    def factors(self) -> Floats:
        """The cells of those factors, and then the numbers of what goes case by case, end to end."""
        return np.concatenate([np.zeros(0), *(self.family(name).factors(self, name) for name in self.lowered)])

    def unset(self) -> list[str]:
        return [name for name in self.variables if not self.family(name).complete]

    @cached_property
    def tables(self) -> Mapping[str, Table]:
        """The families that are tables and have numbers."""
        return {name: family for name, family in self.families.items() if isinstance(family, Table)}

    def table(self, name: str) -> Table:
        """The variable's table, with every row unset if it has none."""
        if name in self.tables:
            return self.tables[name]
        *parents, states = self.shape(self.scope(name))
        return Table.unset(math.prod(parents), states)

    def row_label(self, name: str, row: int) -> str:
        """A row of a table as people name it, such as `Wet | Rain=yes`."""
        given = self.assignment(self.variables[name].parents, row)
        return f"{name} | {given}" if given else name

    def tie_groups(self) -> list[list[str]]:
        """The variables that are tables, grouped where they share one."""
        return connected(self.table_names, self._ties())

    def state_groups(self) -> list[list[str]]:
        links = [pair for name, other in self._ties() for pair in zip(self.scope(name), self.scope(other))]
        links += [(name, own.stands_for) for name, own in self.variables.items() if own.stands_for is not None]
        return connected(self.variables, links)

    def _ties(self) -> list[tuple[str, str]]:
        return [(name, variable.tie) for name, variable in self.variables.items() if variable.tie is not None]

    def unbacked_knowledge(self) -> Iterator[Problem]:
        """Settings that ask to keep or trust numbers that are not there."""
        yield from unbacked_knowledge(self)
        for name, variable in self.variables.items():
            family = self.family(name)
            if variable.fixed and not isinstance(family, Table) and not family.complete:
                yield Problem(
                    f"variable {name} is fixed, so it needs all of its numbers.", path=("variables", name, "fixed")
                )

    def _faults(self) -> Iterator[Problem]:
        for name in self.variables:
            yield from self.family(name).faults(self, name)
        yield from self._size_faults(
            NamedScope(("variables", name), name, scope)
            for name in self.variables
            for scope in self.family(name).scopes(self, name)
        )

    def cpt(self, name: str, details: bool = False) -> Any:

        self.variable(name)
        if not isinstance(self.family(name), Table) and self.family(name).complete:
            return terms_frame(self, name, details)
        if name not in self.tables:
            raise BnemError(f"Variable {name} has no table yet. Run `bnem.fit` first.")
        return table_frame(self, name, details)

    def to_pgmpy(self) -> Any:

        self.require_parameters()
        self.require_tables("A pgmpy network")
        return pgmpy_network(self.as_tables())


def connected(names: Iterable[str], links: Iterable[tuple[str, str]]) -> list[list[str]]:
    """The names, grouped where a chain of links joins them. Groups and their members keep the names' order."""
    leader = {name: name for name in names}

    def find(name: str) -> str:
        while leader[name] != name:
            leader[name] = leader[leader[name]]
            name = leader[name]
        return name

    for left, right in links:
        leader[find(left)] = find(right)
    groups: dict[str, list[str]] = {}
    for name in leader:
        groups.setdefault(find(name), []).append(name)
    return list(groups.values())


# A network as objects of pandas and pgmpy, which are imported only here and only when asked for.


def table_frame(network: "BayesianNetwork", name: str, details: bool = False) -> Any:
    """One table as a DataFrame: a row for each state of the parents, a column for each state.

    `details` adds the column `n`, and if the table has intervals, `STATE low` and `STATE high` for each state.
    """
    import pandas as pd

    variable = network.variables[name]
    index = None
    if variable.parents:
        states = [network.variables[parent].states for parent in variable.parents]
        index = pd.MultiIndex.from_product(states, names=variable.parents)
        if len(variable.parents) == 1:
            index = index.get_level_values(0)
    table = network.tables[name]
    columns = list(zip(variable.states, table.p.T))
    if details:
        columns.append(("n", table.n))
    if details and table.ci is not None:
        for at, state in enumerate(variable.states):
            columns += [(f"{state} low", table.ci[:, at, 0]), (f"{state} high", table.ci[:, at, 1])]
    by_label = {}
    for label, values in columns:
        while label in by_label:  # a state may be called n
            label += "_"
        by_label[label] = values
    return pd.DataFrame(by_label, index=index).rename_axis(columns=name)


def pgmpy_network(network: "BayesianNetwork") -> Any:
    from bnem.runtime.pgmpy_names import DiscreteBayesianNetwork, TabularCPD

    result = DiscreteBayesianNetwork()
    result.add_nodes_from(network.variables)
    result.latents = {name for name, variable in network.variables.items() if variable.latent}
    for name, variable in network.variables.items():
        parents = list(variable.parents)
        result.add_edges_from([(parent, name) for parent in parents])
        table = TabularCPD(
            variable=name,
            variable_card=len(variable.states),
            values=network.tables[name].p.T.copy(),
            evidence=parents or None,
            evidence_card=list(network.shape(parents)) or None,
            state_names={member: list(network.variables[member].states) for member in network.scope(name)},
        )
        result.add_cpds(table)
    return result


# A family's own numbers as a DataFrame.


def terms_frame(network: "BayesianNetwork", name: str, details: bool) -> Any:
    """One row for each number, with its interval if `details` and there is one."""
    import pandas as pd

    family = network.family(name)
    terms = family.terms(network, name)
    frame = pd.DataFrame(
        {
            "parameter": [term.parameter for term in terms],
            "parent": [term.parent for term in terms],
            "given": ["; ".join(f"{parent}={state}" for parent, state in term.given.items()) for term in terms],
            "state": [term.state for term in terms],
            "value": family.numbers().copy(),
        }
    )
    if details and family.ci is not None:
        frame[["ci_low", "ci_high"]] = family.ci.reshape(-1, 2)
    return frame
