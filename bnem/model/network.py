"""Bayesian networks: a family for each variable."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bnem.arrays import Floats, starts_of
from bnem.errors import BnemError, Problem, quoted, refuse, suggestion
from bnem.families.base import Family, Orders, Scope
from bnem.families.table import Table, objection_to_tie, tie_groups
from bnem.limits import MAX_MODEL_CELLS, MAX_TABLE_CELLS, MAX_TABLE_VARIABLES
from bnem.model.base import Model
from bnem.variable import Node, connected

_NO_TABLE_YET = Table.unset(rows=0, states=1)


class FamilyGroup(NamedTuple):
    """Variables that are learned together."""

    family: type[Family]
    by_case: bool
    names: list[str]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BayesianNetwork(Model):
    """A product of one conditional distribution for each variable, given its parents.

    Making a network binds each family to its node in that network, so families may come from anywhere.
    """

    kind: ClassVar[str] = "bayesian"
    directed: ClassVar[bool] = True

    families: Mapping[str, Family] = field(default_factory=dict)  # a variable that is left out is an unlearned table

    def __post_init__(self) -> None:
        super().__post_init__()
        bound = {name: self._bound(name, family) for name, family in self.families.items() if name in self.variables}
        object.__setattr__(self, "families", bound)
        refuse(self._faults())

    def _bound(self, name: str, family: Family) -> Family:
        variable, is_leaf = self.variables[name], not self.children[name]
        parents = tuple(self.variables[parent] for parent in variable.parents)
        node = family.node
        if node.variable is variable and node.parents == parents and node.is_leaf == is_leaf:
            return family
        return replace(family, node=Node(variable, parents, is_leaf))

    @cached_property
    def _every_family(self) -> dict[str, Family]:
        return {name: self.families.get(name) or self._bound(name, _NO_TABLE_YET) for name in self.variables}

    def family(self, name: str) -> Family:
        """A variable's family."""
        return self._every_family[name]

    def continuous_parents(self, name: str) -> tuple[str, ...]:
        """The names of a variable's continuous parents."""
        return self.family(name).node.continuous_parents

    def discrete_parents(self, name: str) -> tuple[str, ...]:
        """The names of a variable's discrete parents."""
        return self.family(name).node.discrete_parents

    # Parameters.

    @property
    def updatable(self) -> bool:
        return self.lowered == self.table_names

    def unset(self) -> list[str]:
        return [name for name in self.variables if not self.family(name).complete]

    def parameters(self) -> Floats:
        """Every family's parameters, end to end."""
        return np.concatenate([self.family(name).parameters() for name in self.variables])

    @cached_property
    def parameter_spans(self) -> dict[str, slice]:
        """By variable: where its own lie in `parameters`."""
        starts = starts_of([len(self.family(name).parameters()) for name in self.variables]).tolist()
        return {name: slice(starts[at], starts[at + 1]) for at, name in enumerate(self.variables)}

    def with_parameters(self, parameters: Floats) -> Self:
        """The inverse of `parameters`. Nothing is checked again, since a query does this for every replicate."""
        families = {
            name: self.family(name).with_parameters(parameters[at]) for name, at in self.parameter_spans.items()
        }
        network = copy.copy(self)
        vars(network).update(families=families, _every_family=families)
        vars(network).pop("tables", None)
        return network

    def unlearned(self) -> Self:
        families = {name: own if own.node.variable.fixed else own.unlearned() for name, own in self.families.items()}
        return replace(self, families=families, replicates=None)

    def relabelled(self, orders: Orders) -> Self:
        """The same distribution, with some variables' states in a new order."""
        families = {
            name: family.relabelled(orders) if orders.keys() & self.scope(name) else family
            for name, family in self.families.items()
        }
        return replace(self, families=families)

    # The factors that it lowers to.

    @cached_property
    def family_groups(self) -> list[FamilyGroup]:
        """The variables that have a distribution, by family. Factors and parameters lie in this order.

        The tables come first, even if there are none, and what goes case by case comes last.
        """
        names: dict[tuple[type[Family], bool], list[str]] = {(Table, False): []}
        for name, variable in self.variables.items():
            if not variable.covariate:
                family = self.family(name)
                names.setdefault((type(family), family.by_case), []).append(name)
        groups = [FamilyGroup(family, by_case, own) for (family, by_case), own in names.items()]
        return sorted(groups, key=lambda group: group.by_case)

    @property
    def table_names(self) -> list[str]:
        """The variables whose family is the table."""
        return self.family_groups[0].names

    @property
    def only_tables(self) -> bool:
        """Whether every variable is a table."""
        return len(self.table_names) == len(self.variables)

    @cached_property
    def lowered(self) -> list[str]:
        """The variables that have a distribution, in the order of their factors."""
        return [name for group in self.family_groups for name in group.names]

    @cached_property
    def by_case(self) -> list[str]:
        """The variables whose factors are worked out case by case."""
        return [name for group in self.family_groups if group.by_case for name in group.names]

    def factor_scopes(self) -> list[Scope]:
        """The tables that the network lowers to."""
        return [scope for name in self.lowered for scope in self.family(name).scopes()]

    def factors(self) -> Floats:
        """The cells of the tables and the chains, and then the parameters of what goes case by case, end to end."""
        return np.concatenate([np.zeros(0), *(self.family(name).factors() for name in self.lowered)])

    # Tables.

    @cached_property
    def tables(self) -> Mapping[str, Table]:
        """The tables of which anything is given."""
        return {name: family for name, family in self.families.items() if isinstance(family, Table)}

    def table(self, name: str) -> Table:
        """The variable's table, with every row unset if it has none."""
        return self.tables.get(name) or replace(_NO_TABLE_YET, node=self.family(name).node).shaped()

    def row_label(self, name: str, row: int) -> str:
        """A row of a table as people name it, such as `Wet | Rain=yes`."""
        return self.family(name).node.row_label(row)

    def too_large(self, scope: Scope, most_cells: int) -> bool:
        """Whether a table over the scope would be too large. States that the data will give count as one."""
        return len(scope) > MAX_TABLE_VARIABLES or math.prod(size or 1 for size in self.shape(scope)) > most_cells

    def require_tables(self, taker: str) -> None:
        """Refuse a network that cannot be written out as tables. `taker` starts the message."""
        if self.sequence is not None:
            raise BnemError(f"{taker} holds no sequences. Keep this model as YAML or JSON.")
        for name, variable in self.variables.items():
            if variable.continuous or variable.covariate:
                raise BnemError(
                    f"{taker} holds only tables, and {name} is {'a covariate' if variable.covariate else 'a number'}. "
                    "Keep this model as YAML or JSON."
                )
            if self.too_large(self.scope(name), MAX_TABLE_CELLS):
                raise BnemError(
                    f"{taker} holds only tables, and that of {name} would be past the limit of {MAX_TABLE_CELLS:,} "
                    "cells. Keep this model as YAML or JSON."
                )

    def as_table(self, name: str) -> Table:
        """One variable's distribution as a table. It and its parents must be discrete."""
        family = self.family(name)
        return self.tables.get(name) or replace(Table.of(family.probabilities()), node=family.node)

    def tie_groups(self) -> list[list[str]]:
        """The variables that are tables, grouped where they share one."""
        return tie_groups([self.variables[name] for name in self.table_names])

    def state_groups(self) -> list[list[str]]:
        links = [pair for name, other in self._ties() for pair in zip(self.scope(name), self.scope(other))]
        links += [(name, own.stands_for) for name, own in self.variables.items() if own.stands_for is not None]
        return connected(self.variables, links)

    def _ties(self) -> list[tuple[str, str]]:
        return [(name, variable.tie) for name, variable in self.variables.items() if variable.tie is not None]

    # Checks.

    def unbacked_knowledge(self) -> Iterator[Problem]:
        """Settings that ask to keep or trust parameters that are not there."""
        partners = {name: group for group in self.tie_groups() for name in group}
        for name in self.table_names:
            variable = self.variables[name]
            if not (variable.fixed or variable.prior_weight):
                continue
            given = [self.tables[other].given for other in partners[name] if other in self.tables]
            if variable.fixed and not (given and np.any(given, axis=0).all()):
                message = f"variable {name} is fixed, so its `cpt` needs every row. Or mark single rows `fixed`."
                yield Problem(message, path=("variables", name, "fixed"))
            if variable.prior_weight and not np.any(given):
                message = f"variable {name} has a prior_weight but no `cpt` to weigh."
                yield Problem(message, path=("variables", name, "prior_weight"))
        for name, variable in self.variables.items():
            if variable.fixed and name not in partners and not self.family(name).complete:
                message = f"variable {name} is fixed, so it needs all of its numbers."
                yield Problem(message, path=("variables", name, "fixed"))

    def _faults(self) -> Iterator[Problem]:
        for name, variable in self.variables.items():
            yield from self.family(name).faults()
            if variable.tie is not None and (objection := self._objection_to_tie(name, variable.tie)):
                yield Problem(f"variable {name} is tied to {objection}", path=("variables", name, "tie"))
        yield from self._size_faults(
            (("variables", name), name, scope) for name in self.variables for scope in self.family(name).scopes()
        )
        cells = sum(family.factors_size for family in self.families.values() if family.lowest_state is not None)
        if cells > MAX_MODEL_CELLS:
            yield Problem(f"the noisy variables would need {cells:,} cells in all; the limit is {MAX_MODEL_CELLS:,}.")

    def _objection_to_tie(self, name: str, other: str) -> str | None:
        if other not in self.variables:
            return f"{quoted(other)}, which is not declared.{suggestion(other, self.variables)}"
        return objection_to_tie(self.family(name), self.family(other))

    # As objects of pandas and pgmpy.

    def cpt(self, name: str, details: bool = False) -> Any:
        """One variable's parameters as a DataFrame.

        A table has a row for each joint state of the parents, and a column for each state. Another family has a row
        for each parameter. `details` adds any intervals, and to a table the column `n`.
        """
        self.variable(name)
        if name in self.tables:
            return _table_frame(self.tables[name], details)
        if not self.family(name).complete:
            raise BnemError(f"Variable {name} has no table yet. Run `bnem.fit` first.")
        return _terms_frame(self.family(name), details)

    def to_pgmpy(self) -> Any:
        """The model as a pgmpy DiscreteBayesianNetwork."""
        self.require_parameters()
        self.require_tables("A pgmpy network")
        from pgmpy.factors.discrete import TabularCPD
        from pgmpy.models import DiscreteBayesianNetwork

        result = DiscreteBayesianNetwork()
        result.add_nodes_from(self.variables)
        result.add_edges_from(self.edges())
        result.latents = set(self.latent)
        for name, variable in self.variables.items():
            table = TabularCPD(
                variable=name,
                variable_card=len(variable.states),
                values=self.family(name).probabilities().T.copy(),
                evidence=list(variable.parents) or None,
                evidence_card=list(self.shape(variable.parents)) or None,
                state_names={member: list(self.variables[member].states) for member in self.scope(name)},
            )
            result.add_cpds(table)
        return result


def _table_frame(table: Table, details: bool) -> Any:
    import pandas as pd

    variable = table.node.variable
    index = None
    if variable.parents:
        index = pd.MultiIndex.from_product([parent.states for parent in table.node.parents], names=variable.parents)
        if len(variable.parents) == 1:
            index = index.get_level_values(0)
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
    return pd.DataFrame(by_label, index=index).rename_axis(columns=variable.name)


def _terms_frame(family: Family, details: bool) -> Any:
    import pandas as pd

    terms = family.terms()
    frame = pd.DataFrame(
        {
            "parameter": [term.parameter for term in terms],
            "parent": [term.parent for term in terms],
            "given": ["; ".join(f"{parent}={state}" for parent, state in term.given.items()) for term in terms],
            "state": [term.state for term in terms],
            "value": family.parameters().copy(),
        }
    )
    if details and family.ci is not None:
        frame[["ci_low", "ci_high"]] = family.ci.reshape(-1, 2)
    return frame
