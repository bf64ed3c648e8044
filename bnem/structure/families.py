"""What the search chooses with a graph's edges: each variable's family, and the scale of a continuous one."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from bnem.arrays import Floats
from bnem.data.dataset import Dataset
from bnem.families.base import Family
from bnem.families.gaussian import Gaussian, resolution_of
from bnem.families.logistic import Logistic
from bnem.model.network import BayesianNetwork
from bnem.structure.completions import CountableCases
from bnem.structure.graphs import RIDGE, Constraints, Dag, ParentSet, is_plain, rewired
from bnem.structure.regressions import GaussianScores, LogisticScores, StateScores
from bnem.structure.scores import Fit, Penalty, Scores, TableScores
from bnem.variable import connected

_LOG_CHARGE = 0.5  # as a share of an edge's
_ALPHAS = (1.0, 0.5, 0.2, 0.1, 0.05)


def with_resolutions(network: BayesianNetwork, data: Dataset) -> tuple[BayesianNetwork, list[str]]:
    """The network with each Gaussian variable's `resolution`, and the variables that may be given `log`.

    Those keep more than a step from 0, so that later data is not likely to have a value with no logarithm.
    """
    assert data.local is not None
    families = dict(network.families)
    positive = []
    of_blocks = [list(map(np.unique, block.continuous)) for block in data.local] if network.continuous else []
    for name, parts in zip(network.continuous, zip(*of_blocks)):
        family, values = network.family(name), np.unique(np.concatenate(parts))
        values = values[~np.isnan(values)]
        has_classes = any(parent.latent for parent in family.node.discrete)  # a collapse shows a class to be spurious
        if isinstance(family, Gaussian) and len(values) > 1 and not (family.node.variable.fixed or has_classes):
            resolution = family.resolution or resolution_of(values)
            families[name] = replace(family, resolution=resolution)
            if values[0] > 1.5 * resolution:
                positive.append(name)
    return replace(network, families=families), positive


def best_alpha(fitted: BayesianNetwork) -> float:
    """The pseudo-count under which the tables would best predict each of their cases, if it were left out."""

    def log_likelihood(counts: Floats, alpha: float) -> float:
        cells = np.maximum(counts - 1, 0) + alpha
        rows = np.maximum(counts.sum(axis=1, keepdims=True) - 1, 0) + alpha * counts.shape[1]
        return float(np.nansum(counts * np.log(cells / rows)))

    return max(_ALPHAS, key=lambda alpha: sum(log_likelihood(own.counts, alpha) for own in fitted.tables.values()))


def logged_in(network: BayesianNetwork) -> frozenset[int]:
    """The variables that have `log`."""
    return frozenset(network.position[name] for name in network.continuous if network.variables[name].log)


def chosen_families(declared: BayesianNetwork, found: BayesianNetwork) -> list[str]:
    """The variables that this search or an earlier one made logistic, or gave shared parameters."""
    earlier = (declared.fit or {}).get("options", {}).get("chosen_families", [])
    return [
        name
        for name in found.variables
        if not is_plain(found.family(name)) and (is_plain(declared.family(name)) or name in earlier)
    ]


def with_plain_families(network: BayesianNetwork, dag: Dag, names: Collection[str]) -> BayesianNetwork:
    """The network with other edges, in which some variables are tables, or Gaussian with nothing shared."""
    families: dict[str, Family | None] = {name: network.family(name) for name in network.variables}
    for name in families.keys() & names:
        own = families[name]
        families[name] = Gaussian(resolution=own.resolution) if isinstance(own, Gaussian) else None
    return rewired(network, dag, families)


@dataclass(frozen=True)
class FamilyChoice:
    """The choice of families for the completed cases of one round."""

    declared: BayesianNetwork  # that the search started from
    constraints: Constraints
    cases: CountableCases
    penalty: Penalty
    logged: frozenset[int]
    may_be_logistic: frozenset[int]

    @cached_property
    def _names(self) -> list[str]:
        return list(self.declared.variables)

    def family(self, child: int) -> Family:
        """A variable's declared family."""
        return self.declared.family(self._names[child])

    def scores(self, child: int) -> Scores:
        """A variable's scores."""
        cases, penalty, family = self.cases, self.penalty, self.family(child)
        free = child in self.constraints.free
        if isinstance(family, Gaussian):
            return GaussianScores(child, cases, self.logged, penalty, family, free)
        if isinstance(family, Logistic):
            return LogisticScores(child, cases, self.logged, penalty, family)
        table = TableScores(child, cases, penalty)
        return StateScores(table, self._as_logistic(child)) if child in self.may_be_logistic else table

    def _as_logistic(self, child: int) -> LogisticScores:
        return LogisticScores(child, self.cases, self.logged, self.penalty, Logistic(ridge=RIDGE))

    def where_effects_add(self, dag: Dag) -> "FamilyChoice":
        """The same choice, in which a variable may be logistic only if that beats a table on its present parents."""

        def effects_add(child: int) -> bool:
            logistic, table = self._as_logistic(child), TableScores(child, self.cases, self.penalty)
            return logistic.fit(dag[child], self.cases.weights).score > table.fit(dag[child], self.cases.weights).score

        return replace(self, may_be_logistic=frozenset(filter(effects_add, self.may_be_logistic)))

    def slope(self, child: int, parents: ParentSet) -> float:
        """How steep a discrete variable's curve would be."""
        return self._as_logistic(child).slope(parents)

    def network(self, earlier: BayesianNetwork, dag: Dag) -> BayesianNetwork:
        """The network with this graph, and the best families. What has not changed keeps its earlier parameters."""
        families = {name: self._best_family(child, dag) for child, name in enumerate(self._names)}
        return rewired(earlier, dag, families, {self._names[variable] for variable in self.logged})

    def _best_family(self, child: int, dag: Dag) -> Family | None:
        declared = self.family(child)
        if dag[child] == self.constraints.kept[child] or child not in self.constraints.free:
            return declared
        fit = self._fit(child, dag)
        if fit.score == -np.inf and isinstance(declared, Gaussian):  # few cases observe it with all its parents
            return replace(declared, shared_weights=True, shared_variance=True)
        return fit.family

    def _fit(self, child: int, dag: Dag) -> Fit:
        return self.scores(child).fit(dag[child], self._measuring(child, dag))

    def _measuring(self, child: int, dag: Dag) -> Floats:
        """The weights of the cases that observe a variable and its continuous parents.

        Drawn values would favour the scale that they were drawn on, and hide that a parent is constant in some row.
        """
        return self.cases.observing([child, *(parent for parent in dag[child] if parent in self.cases.column_of)])

    def rescaled(self, dag: Dag) -> "FamilyChoice":
        """The same choice, with `log` wherever the Gaussian variables then fit better under this graph.

        A sum is linear only if none of its terms has `log`, and a product only if all have. So beside each variable
        alone, each is tried with its parents, with its children too, and with all that are linked to it.
        """
        cases, choosable = self.cases, self.constraints.may_be_logged
        if not choosable:
            return self
        scopes = {child: frozenset(cases.column_of.keys() & {child, *dag[child]}) for child in cases.column_of}

        @cache
        def score(child: int, logged: frozenset[int]) -> float:
            """In the user's units."""
            fitted = replace(self, logged=logged)._fit(child, dag).score
            weights = self._measuring(child, dag)
            values, unit = cases.standardised(child, child in logged)
            jacobian = weights.sum() * np.log(unit.scale)
            if child in logged:
                jacobian += weights @ (unit.centre + unit.scale * values) + _LOG_CHARGE * self.penalty.per_edge
            return float(fitted - jacobian)

        def merit(logged: frozenset[int]) -> tuple[int, float]:
            scores = [score(child, logged & scope) for child, scope in scopes.items()]
            fitted = [own for own in scores if own > -np.inf]
            return len(fitted), sum(fitted)

        links = [(child, member) for child, scope in scopes.items() for member in scope]
        groups: list[frozenset[int]] = [
            *map(frozenset, connected(scopes, links)),
            *(frozenset().union(*(own for own in scopes.values() if child in own)) for child in scopes),
            *scopes.values(),
            *(frozenset([child]) for child in scopes),
        ]
        logged, before = self.logged, None
        while logged != before:
            before = logged
            for group in groups:
                logged = max((logged, logged - (group & choosable), logged | (group & choosable)), key=merit)
        return replace(self, logged=logged)
