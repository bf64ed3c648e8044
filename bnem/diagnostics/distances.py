"""How far the numbers of a model moved, in total variation, for each kind of model.

The labels of a latent variable are arbitrary, so the new model's are first matched to the old one's.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NotRequired, TypedDict

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import ndtr

from bnem.arrays import Floats, Ints
from bnem.families.covariate import Covariate
from bnem.families.gaussian import Gaussian
from bnem.families.table import Table
from bnem.inference.choice import blank_case, build_engine
from bnem.inference.measures import Measures
from bnem.inference.mixed.posterior import MixedPosterior
from bnem.inference.posterior import Evidence, Posterior
from bnem.inference.structure import Structure
from bnem.learning.bayesian.labels import Groups, alignment, label_groups, relabelled
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork
from bnem.questions.given import empty_case
from bnem.threads import Resources

MOVES_SHOWN = 20
_MARGINAL_ROUNDING = 1e-14  # two marginals this close are the same


class Move(TypedDict):
    """How far one thing moved: a row of a table, a clique of a field, or a Gaussian variable."""

    variable: NotRequired[str]
    clique: NotRequired[list[str]]
    distance: float
    # Only for a row of a table:
    given: NotRequired[dict[str, str]]
    n: NotRequired[float | None]  # the smaller of the two models'
    old: NotRequired[dict[str, float]]
    new: NotRequired[dict[str, float]]


def network_moves(old: BayesianNetwork, new: BayesianNetwork, min_n: float, memory: int) -> list[Move]:
    """The rows that moved most in each table, and each other variable. One whose scope changed has not moved."""
    comparable = [name for name in old.lowered if _comparable(old, new, name)]
    if old.only_tables and new.only_tables:
        return _table_moves(old, new, comparable, min_n, label_groups(old, _latent_in_both(old, new)))

    comparison = FamilyComparison(old, new, comparable, memory)
    tables = [name for name in comparable if name in old.tables and name in new.tables]
    others = [Move(variable=name, distance=comparison.distance(name)) for name in comparable if name not in tables]
    return _table_moves(old, comparison.new, tables, min_n, []) + others


def _table_moves(
    old: BayesianNetwork, new: BayesianNetwork, names: list[str], min_n: float, latent_groups: Groups
) -> list[Move]:
    structure = Structure.of_network(old)
    spans = {name: structure.span(structure.own_factor[old.position[name]]) for name in names}
    old_p = old.factors()[: structure.cells]

    # The new model's probabilities, and the n of each cell's row, laid out as the old model's are.
    new_p = old_p.copy()
    new_n = np.full(len(old_p), np.nan)
    for name, span in spans.items():
        table = new.tables[name]
        n_of_cells = np.repeat(table.n, table.p.shape[1])
        new_p[span] = _in_old_order(table.p, old, old.scope(name), new, new.scope(name))
        new_n[span] = _in_old_order(n_of_cells, old, old.scope(name), new, new.scope(name))
    if orders := alignment(structure, old_p, new_p, latent_groups):
        new_p = relabelled(structure, new_p, orders)
        new_n = relabelled(structure, new_n, orders)

    moves: list[Move] = []
    for name in old.variables:
        if name in spans:
            shape = old.tables[name].p.shape
            p = new_p[spans[name]].reshape(shape)
            n = new_n[spans[name]].reshape(shape)[:, 0]
            moves += _row_moves(old, name, p, n, min_n)
    return moves


def _comparable(old: BayesianNetwork, new: BayesianNetwork, name: str) -> bool:
    """Whether a variable has the same scope, states and scales in both models, in whatever order."""
    if name not in new.variables or new.variables[name].covariate or set(old.scope(name)) != set(new.scope(name)):
        return False
    pairs = [(old.variables[member], new.variables[member]) for member in old.scope(name)]
    return all(set(before.states) == set(after.states) and before.log == after.log for before, after in pairs)


def _row_moves(old: BayesianNetwork, name: str, new_p: Floats, new_n: Floats, min_n: float) -> Iterator[Move]:
    """The rows of one table that moved most. `new_p` is [row, state] and `new_n` is [row]."""
    variable = old.variables[name]
    old_p = old.tables[name].p
    n = np.fmin(old.tables[name].n, new_n)
    distances = np.abs(old_p - new_p).sum(axis=1) / 2
    distances[n < min_n] = 0
    for row in np.argsort(-distances, kind="stable")[:MOVES_SHOWN]:
        codes = np.unravel_index(row, old.shape(variable.parents))
        yield Move(
            variable=name,
            given={parent: old.variables[parent].states[code] for parent, code in zip(variable.parents, codes)},
            distance=float(distances[row]),
            n=None if np.isnan(n[row]) else float(n[row]),
            old=dict(zip(variable.states, old_p[row].tolist())),
            new=dict(zip(variable.states, new_p[row].tolist())),
        )


def field_moves(old: MarkovField, new: MarkovField, memory: int) -> list[Move]:
    """The distance between each clique's marginals. Potentials can differ without the distribution differing."""
    structure, old_marginals = _clique_marginals(old, memory)
    new_structure, in_new_order = _clique_marginals(new, memory)
    new_factor = {frozenset(clique.variables): factor for factor, clique in enumerate(new.cliques)}

    new_marginals = old_marginals.copy()
    for factor, clique in enumerate(old.cliques):
        twin = new_factor[frozenset(clique.variables)]
        marginal = in_new_order[new_structure.span(twin)]
        new_scope = new.cliques[twin].variables
        new_marginals[structure.span(factor)] = _in_old_order(marginal, old, clique.variables, new, new_scope)
    groups = [[old.position[name]] for name in _latent_in_both(old, new)]
    orders = alignment(structure, old_marginals, new_marginals, groups)
    new_marginals = relabelled(structure, new_marginals, orders)

    distances = np.add.reduceat(np.abs(old_marginals - new_marginals), structure.starts[:-1]) / 2
    distances[distances <= _MARGINAL_ROUNDING] = 0
    return [
        Move(clique=list(clique.variables), distance=float(distance))
        for clique, distance in zip(old.cliques, distances)
    ]


def _clique_marginals(field: MarkovField, memory: int) -> tuple[Structure, Floats]:
    """The marginals of all cliques, end to end: the expected counts of one case that observes nothing."""
    posterior = Posterior.of(field, memory)
    structure = posterior.structure
    engine = build_engine("compiled", structure, blank_case(structure), Resources(jobs=1, memory=memory))
    return structure, engine.expect(posterior.tables).counts


def _in_old_order(
    values: Floats, old: Model, old_scope: tuple[str, ...], new: Model, new_scope: tuple[str, ...]
) -> Floats:
    """The cells of one of the new model's factors, flat, with its variables and states in the old model's order."""
    axes = [new_scope.index(name) for name in old_scope]
    codes = [[new.variables[name].states.index(state) for state in old.variables[name].states] for name in old_scope]
    return values.reshape(new.shape(new_scope)).transpose(axes)[np.ix_(*codes)].ravel()


def _latent_in_both(old: Model, new: Model) -> list[str]:
    latent_in_new = {name for name, variable in new.variables.items() if variable.latent}
    return [name for name, variable in old.variables.items() if variable.latent and name in latent_in_new]


# How far a network moved when it has other families than tables.
#
# Such a variable has no rows to compare. Its distance is the total variation between its old and its new distribution,
# averaged over parents that are drawn, with a fixed seed, from the old model.

_DRAWS = 4000
_SAME_VARIANCE = 1e-9  # relatively; two normals then cross once
_ROUNDING = 1e-12

Values = dict[str, Floats]  # by variable and draw: the index of its old state, or its number as its children see it


class FamilyComparison:
    """`new` is the new network with its latent labels matched to the old one's."""

    def __init__(self, old: BayesianNetwork, new: BayesianNetwork, comparable: list[str], memory: int) -> None:
        self.old = old
        self.new = new
        self.comparable = comparable
        self.values = _drawn(old, memory)
        self.flipped: set[str] = set()  # latent numbers whose sign is the other way round in the new network
        for variable in old.declared:
            name = variable.name
            around = [name, *old.children[name]]
            if variable.latent and all(member in comparable for member in around) and new.variables[name].latent:
                self._align(name)

    def distance(self, name: str) -> float:
        distance = self._distance(name, self.values, self.values)
        return distance if distance > _ROUNDING else 0.0

    def _distance(self, name: str, old_values: Values, new_values: Values) -> float:
        old, new = self.old, self.new
        before = old.family(name).distribution(old, name, old_values, _DRAWS)
        parents = {parent: self._in_new_terms(parent, new_values[parent]) for parent in new.variables[name].parents}
        after = new.family(name).distribution(new, name, parents, _DRAWS)
        if not old.variables[name].numeric:
            return float(np.abs(before - after[self._new_states(name)]).sum(axis=0).mean() / 2)
        if name in self.flipped:
            after[0] *= -1
        return float(_between_normals(before, after).mean())

    def _new_states(self, name: str) -> Ints:
        """[old state]: its index in the new network."""
        position = {state: at for at, state in enumerate(self.new.variables[name].states)}
        return np.array([position[state] for state in self.old.variables[name].states])

    def _in_new_terms(self, name: str, values: Floats) -> Floats:
        if self.old.variables[name].numeric:
            return -values if name in self.flipped else values
        return self._new_states(name)[values]

    def _align(self, name: str) -> None:
        children = self.old.children[name]
        if self.old.variables[name].numeric:
            as_it_is = sum(map(self.distance, children))
            self.flipped.add(name)
            if sum(map(self.distance, children)) >= as_it_is:
                self.flipped.remove(name)
            return
        if any(self.new.family(member).orders_states(member, name) for member in (name, *children)):
            return
        states = range(len(self.old.variables[name].states))
        in_all_steps = [name, *(other for other, own in self.old.variables.items() if own.stands_for == name)]
        held = [self.values | dict.fromkeys(in_all_steps, np.full(_DRAWS, state)) for state in states]
        costs = [[sum(self._distance(child, was, now) for child in children) for now in held] for was in held]
        _, best = linear_sum_assignment(np.array(costs))
        order = np.empty(len(states), int)
        order[self._new_states(name)] = self._new_states(name)[best]
        self.new = self.new.relabelled(dict.fromkeys(in_all_steps, order))


def _drawn(network: BayesianNetwork, memory: int) -> Values:
    """A covariate has no distribution, so here its states are equally likely, and its numbers normal as in the data."""
    families = dict(network.families)
    for name in network.covariates:
        covariate, states = network.family(name), len(network.variables[name].states)
        assert isinstance(covariate, Covariate)
        if network.variables[name].numeric:
            families[name] = Gaussian(rows=np.array([[covariate.mean or 0, (covariate.sd or 1) ** 2]]))
        else:
            families[name] = Table.of(np.full((1, states), 1 / states))
    variables = {name: replace(variable, covariate=False) for name, variable in network.variables.items()}
    whole = replace(network, variables=variables, families=families, sequence=None)
    block, _ = MixedPosterior(whole, memory).completed(Evidence(empty_case(whole)), _DRAWS, np.random.default_rng(0))
    numbers = Measures.of(whole).standardised(block)
    return dict(zip(whole.variables, block.values)) | dict(zip(whole.numeric, numbers))


@np.errstate(all="ignore")
def _between_normals(first: Floats, second: Floats) -> Floats:
    """The total variation between normals given as [mean and variance, pair], from where their densities cross."""
    shift = (second[0] - first[0]) / np.sqrt(first[1])
    ratio = second[1] / first[1]
    reach = np.sqrt(ratio * (shift**2 + (ratio - 1) * np.log(ratio)))
    crossings = np.array([-shift - reach, -shift + reach]) / (ratio - 1)
    gaps = ndtr(crossings) - ndtr((crossings - shift) / np.sqrt(ratio))
    return np.where(np.abs(ratio - 1) < _SAME_VARIANCE, 2 * ndtr(np.abs(shift) / 2) - 1, np.abs(gaps[1] - gaps[0]))
