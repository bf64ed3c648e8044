"""The M-step of structural EM: from one round's completed cases to the network that is tried next.

A network of tables is the best graph of the search over orders. In a mixed one, that graph is also checked against the
cells that were observed and narrowed to the budget, and its continuous variables may change their scale.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Random
from bnem.model.network import BayesianNetwork
from bnem.structure.budget import Budget
from bnem.structure.families import FamilyChoice
from bnem.structure.graphs import (
    Constraints,
    Dag,
    Edge,
    ancestors,
    dag_of,
    minus,
    plus,
    with_parents,
    without_edge,
)
from bnem.structure.orders import Candidates, Effort, OrderSearch
from bnem.structure.scores import Fit, Scores

_MOST_NARROWINGS = 3  # in one round
_STRONG = 10  # what an edge must add to the score, for its loss to be worth a warning


class Proposal(NamedTuple):
    """A network to try, and the constraints as the budget has left them."""

    network: BayesianNetwork
    constraints: Constraints


@dataclass(frozen=True)
class Proposer:
    """Proposes networks in place of the `present` one, which completed the cases."""

    present: BayesianNetwork
    choice: FamilyChoice
    budget: Budget | None  # of a mixed network
    threads: int
    expired: Callable[[], bool]

    def reordered(self, effort: Effort, factor: float, random: Random) -> Proposal:
        """The best network that a search over orders finds, with its penalty multiplied by `factor`.

        A mixed network then takes back the edges that a heavier penalty should not have cost it.
        """
        dag, constraints = dag_of(self.present), self.choice.constraints
        choice = self.choice.rescaled(dag)
        penalty = replace(choice.penalty, strength=choice.penalty.strength * factor)
        scores = [replace(choice, penalty=penalty).scores(child) for child in range(len(dag))]
        orders = OrderSearch(scores, constraints, penalty, self.threads, self.expired)
        if self.budget is None:
            return Proposal(choice.network(self.present, orders.best(dag, effort, random)), constraints)
        for _ in range(_MOST_NARROWINGS):  # edges that the budget takes out may be worth having the other way
            dag, gains = _borne_out(choice, orders.best(dag, effort, random))
            narrower, dag = self.budget.narrowed(constraints, dag, _loss(choice, dag, gains))
            if narrower is constraints:
                break
            constraints, effort = narrower, replace(effort, random_orders=0, paired=0)
            orders.restrict(constraints)
        if factor > 1:
            dag = self._grown(replace(choice, constraints=constraints), dag)
        return Proposal(choice.rescaled(dag).network(self.present, dag), constraints)

    def grown(self) -> Proposal:
        """The network in which each variable gains the parents that help in the cases that observe it.

        Its drawn values hide such a parent from the search over orders, the more so the more of them there are.
        In a discrete network, only those that may be logistic gain any.
        """
        dag = dag_of(self.present)
        if self.budget is None:
            for child in sorted(self.choice.may_be_logistic):
                dag = dag if self.expired() else _with_children_turned(self.choice, dag, child)
        dag = self._grown(self.choice, dag)
        return Proposal(self.choice.network(self.present, dag), self.choice.constraints)

    def _grown(self, choice: FamilyChoice, dag: Dag) -> Dag:
        for child in range(len(dag)) if self.budget else sorted(choice.may_be_logistic):
            wider = None if self.expired() else _with_more_parents(choice, dag, child)
            if wider and (self.budget is None or self.budget.allows(wider)):
                dag = wider
        return _borne_out(choice, dag)[0] if self.budget else dag

    def pruned(self) -> BayesianNetwork:
        """The network without the edges that the observed cells do not bear out."""
        return self.choice.network(self.present, _borne_out(self.choice, dag_of(self.present))[0])

    def left_out(self, dag: Dag) -> list[Edge]:
        """The strong edges that a graph lacks and the budget has no room for, strongest first."""
        if self.budget is None:
            return []
        gains = {}
        for child, parents in enumerate(dag):
            if self.expired() or not (wider := _with_more_parents(self.choice, dag, child)):
                continue
            for parent in set(wider[child]) - set(parents):
                one_more = with_parents(dag, child, plus(parents, parent))
                gain = _gain(self.choice, self.choice.scores(child), one_more, (parent, child))
                if gain > _STRONG and not self.budget.allows(one_more):
                    gains[parent, child] = gain
        strongest_first = sorted(gains, key=lambda edge: -gains[edge])
        return [edge for at, edge in enumerate(strongest_first) if edge[::-1] not in strongest_first[:at]]


def _with_more_parents(choice: FamilyChoice, dag: Dag, child: int) -> Dag | None:
    """The graph in which a variable has also the parents that help in the cases that observe it, if there are any."""
    observed = choice.cases.observed[child]
    if not (observed.any() and choice.constraints.allowed[:, child].any()):
        return None
    cases = choice.cases if observed.all() else choice.cases.select(observed)
    scores = replace(choice, cases=cases, penalty=replace(choice.penalty, cases=cases.total)).scores(child)
    no_cycle = np.array([child not in ancestors(dag, other) for other in range(len(dag))])
    parents = Candidates(child, scores, choice.constraints).grow(dag[child], no_cycle)
    return None if parents == dag[child] else with_parents(dag, child, parents)


def _with_children_turned(choice: FamilyChoice, dag: Dag, variable: int) -> Dag:
    """The graph in which a variable's children are its parents, where they may be and if that scores better.

    A search of tables makes children of the causes that a table has no room for.
    """
    turned, constraints = dag, choice.constraints
    for child in range(len(dag)):
        may_turn = variable not in constraints.kept[child] and constraints.may_join(variable, turned[variable])[child]
        if variable in dag[child] and may_turn:
            loose = without_edge(turned, (variable, child))
            if variable not in ancestors(loose, child):
                turned = with_parents(loose, variable, plus(loose[variable], child))
    changed = [member for member in range(len(dag)) if dag[member] != turned[member]]

    def score(graph: Dag) -> float:
        return sum(choice.scores(member).fit(graph[member], choice.cases.weights).score for member in changed)

    return max(dag, turned, key=score)


def estimated_gain(choice: FamilyChoice, dag: Dag, edge: Edge, cases: float) -> float | None:
    """By how much BIC would rise without an edge, for so many cases like those that observe both its ends."""
    if not choice.family(edge[1]).has_edge_score or not choice.cases.observing(edge).any():
        return None
    own, without = _with_and_without(choice, choice.scores(edge[1]), dag, edge)
    gain = 2 * float(own.log_likelihood - without.log_likelihood) * cases / choice.cases.total
    return gain - (own.parameters - without.parameters) * math.log(cases) if math.isfinite(gain) else None


def _with_and_without(choice: FamilyChoice, scores: Scores, dag: Dag, edge: Edge) -> tuple[Fit, Fit]:
    """The child's fits with an edge and without it, to the cases that observe both its ends.

    Cells that were drawn would only repeat what the network that drew them says of the edge.
    """
    parent, child = edge
    weights = choice.cases.observing(edge)
    return scores.fit(dag[child], weights), scores.fit(minus(dag[child], parent), weights)


def _gain(choice: FamilyChoice, scores: Scores, dag: Dag, edge: Edge) -> float:
    """What an edge adds to the score, in the cases that observe both its ends."""
    own, without = _with_and_without(choice, scores, dag, edge)
    return own.score - without.score if own.score > -math.inf else -math.inf


def _borne_out(choice: FamilyChoice, dag: Dag) -> tuple[Dag, dict[Edge, float]]:
    """The graph less the added edges that have no `_gain`, and the gain of each other one."""
    gains: dict[Edge, float] = {}
    for child, kept in enumerate(choice.constraints.kept):
        scores = choice.scores(child)
        while added := [(parent, child) for parent in dag[child] if parent not in kept]:
            gains |= {edge: _gain(choice, scores, dag, edge) for edge in added}
            worst = min(added, key=gains.__getitem__)
            if gains[worst] > 0:
                break
            dag = without_edge(dag, worst)
    return dag, gains


def _loss(choice: FamilyChoice, dag: Dag, gains: Mapping[Edge, float]) -> Callable[[int, Collection[Edge]], float]:
    """What the score loses with some edges of a variable, if a continuous one takes its children as parents instead."""

    def loss(variable: int, lost: Collection[Edge]) -> float:
        total = sum(gains[edge] for edge in lost)
        if variable not in choice.cases.column_of:
            return total
        candidates = Candidates(variable, choice.scores(variable), choice.constraints)
        turned = candidates.grow(dag[variable], np.isin(np.arange(len(dag)), [child for _, child in lost]))
        if turned == dag[variable]:
            return total
        return total - (candidates.visit(turned).score - candidates.visit(dag[variable]).score)

    return loss
