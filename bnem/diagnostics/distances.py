"""How far the parameters of a model moved, in total variation.

The labels of a latent variable are arbitrary, so the new model's are first matched to the old one's.

Tables are compared row by row. Another family has no such rows: its distance is that between its old and its new
distribution, averaged over parents that are drawn, with a fixed seed, from the old model.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NotRequired, TypedDict

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.families.base import Unit
from bnem.families.covariate import Covariate
from bnem.families.gaussian import Gaussian
from bnem.families.table import Table
from bnem.inference.choice import blank_case, build_engine
from bnem.inference.dispatch import posterior_for
from bnem.inference.mixed.gaussian import Standardiser
from bnem.inference.posterior import Evidence
from bnem.inference.row_posteriors import DiscretePosterior
from bnem.learning.labels import Labels, Profile, label_groups, matching
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork
from bnem.questions.given import empty_case
from bnem.threads import Resources

MOVES_SHOWN = 20

_DRAWS = 4000
_ROUNDING = 1e-12  # two distributions this close are the same
_MARGINAL_ROUNDING = 1e-14  # and so are two marginals of a field
_SAME_VARIANCE = 1e-9  # relatively; two normals then cross once

Values = Mapping[str, Floats]  # by variable and draw: the index of its old state, or its value as its children see it


class Move(TypedDict):
    """How far one thing moved: a row of a table, a clique of a field, or a variable of another family."""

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
    tables = [name for name in comparable if name in old.tables and name in new.tables]
    others = [name for name in comparable if name not in old.tables or name not in new.tables]
    pair = _MatchedNetworks(old, new, comparable, _drawn(old, memory) if others else {})
    moves = [move for name in tables for move in _row_moves(old, pair.new, name, min_n)]
    return moves + [Move(variable=name, distance=pair.distance(name)) for name in others]


def _comparable(old: BayesianNetwork, new: BayesianNetwork, name: str) -> bool:
    """Whether a variable has the same scope, states and scales in both models, in whatever order."""
    if name not in new.variables or new.variables[name].covariate or set(old.scope(name)) != set(new.scope(name)):
        return False
    pairs = [(old.variables[member], new.variables[member]) for member in old.scope(name)]
    return all(set(before.states) == set(after.states) and before.log == after.log for before, after in pairs)


class _MatchedNetworks:
    """Two networks, of which `new` has been given the latent labels of the old one."""

    def __init__(self, old: BayesianNetwork, new: BayesianNetwork, comparable: list[str], values: Values) -> None:
        self.old = old
        self.new = new
        self.values = values
        self.flipped: set[str] = set()  # continuous latent variables whose sign is the other way round in `new`
        latent = _latent_in_both(old, new)
        factors = [name for name in latent if old.variables[name].continuous]
        factors = [name for name in factors if set(comparable).issuperset([name, *old.children[name]])]
        self._match_signs(factors)
        if self._match_labels([name for name in latent if not old.variables[name].continuous], comparable):
            self._match_signs(factors)

    def _match_signs(self, names: list[str]) -> None:
        for name in names:
            children = self.old.children[name]
            as_it_is = sum(map(self.distance, children))
            self.flipped ^= {name}
            if sum(map(self.distance, children)) >= as_it_is:
                self.flipped ^= {name}

    def _match_labels(self, names: list[str], comparable: list[str]) -> bool:
        """Relabel `new`, and say whether any label changed."""
        old, new = self.old, self.new
        unordered = [
            name
            for name in names
            if set(old.variables[name].states) == set(new.variables[name].states)
            and not any(new.family(member).orders_states(name) for member in (name, *new.children[name]))
        ]
        continuous = [name for name in old.continuous if name in self.values]
        units = {name: Unit(self.values[name].mean(), self.values[name].std()) for name in continuous}
        labels = Labels([old.family(name) for name in comparable], label_groups(old, unordered), units)
        in_new_terms = {}
        for name, order in labels.matching(self._new_distribution).items():
            states = _new_states(old, new, name)
            in_new_terms[name] = states[order][np.argsort(states)]
        if in_new_terms:
            self.new = new.relabelled(in_new_terms)
        return bool(in_new_terms)

    def distance(self, name: str) -> float:
        """The total variation between a variable's two distributions, averaged over the draws."""
        before = self.old.family(name).distribution(self.values, _DRAWS)
        after = self._new_distribution(name, self.values, _DRAWS)
        if self.old.variables[name].continuous:
            distance = float(_between_normals(before, after).mean())
        else:
            distance = float(np.abs(before - after).sum(axis=0).mean() / 2)
        return distance if distance > _ROUNDING else 0.0

    def _new_distribution(self, name: str, values: Values, cases: int) -> Floats:
        """`Family.distribution` in the new network, with the old one's signs and order of states."""
        parents = {parent: self._in_new_terms(parent, values[parent]) for parent in self.new.variables[name].parents}
        distribution = self.new.family(name).distribution(parents, cases)
        if not self.old.variables[name].continuous:
            return distribution[_new_states(self.old, self.new, name)]
        if name in self.flipped:
            distribution[0] *= -1
        return distribution

    def _in_new_terms(self, name: str, values: Floats) -> Floats:
        if self.old.variables[name].continuous:
            return -values if name in self.flipped else values
        return _new_states(self.old, self.new, name)[values]


def _row_moves(old: BayesianNetwork, new: BayesianNetwork, name: str, min_n: float) -> Iterator[Move]:
    """The rows of one table that moved most."""
    variable, old_p, table = old.variables[name], old.tables[name].p, new.tables[name]
    new_p = _in_old_order(table.p, old, old.scope(name), new, new.scope(name)).reshape(old_p.shape)
    new_n = _in_old_order(table.n, old, variable.parents, new, new.variables[name].parents).ravel()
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
    before = _clique_marginals(old, memory)
    of_new = {frozenset(marginal.scope): marginal for marginal in _clique_marginals(new, memory)}
    after = []
    for scope, _ in before:
        twin = of_new[frozenset(scope)]
        after.append(Profile(scope, _in_old_order(twin.values, old, scope, new, twin.scope)))
    orders = matching(before, after, label_groups(old, _latent_in_both(old, new)))
    moves = []
    for was, now in zip(before, after):
        distance = float(np.abs(was.values - now.relabelled(orders).values).sum() / 2)
        moves.append(Move(clique=list(was.scope), distance=distance if distance > _MARGINAL_ROUNDING else 0.0))
    return moves


def _clique_marginals(field: MarkovField, memory: int) -> list[Profile]:
    """The marginal of each clique: the expected counts of one case that observes nothing."""
    posterior = DiscretePosterior(field, memory)
    structure = posterior.structure
    engine = build_engine("compiled", structure, blank_case(structure), Resources(jobs=1, memory=memory))
    marginals = structure.split(engine.expect(posterior.factors).counts)
    return [Profile(clique.variables, marginal) for clique, marginal in zip(field.cliques, marginals)]


def _in_old_order(
    values: Floats, old: Model, old_scope: tuple[str, ...], new: Model, new_scope: tuple[str, ...]
) -> Floats:
    """An array of the new model, with an axis for each variable, and the old model's order of variables and states."""
    axes = [new_scope.index(name) for name in old_scope]
    states = [_new_states(old, new, name) for name in old_scope]
    return values.reshape(new.shape(new_scope)).transpose(axes)[np.ix_(*states)]


def _new_states(old: Model, new: Model, name: str) -> Ints:
    """[old state]: its index in the new model."""
    position = {state: at for at, state in enumerate(new.variables[name].states)}
    return np.array([position[state] for state in old.variables[name].states])


def _latent_in_both(old: Model, new: Model) -> list[str]:
    return [name for name in old.latent if name in new.variables and new.variables[name].latent]


def _drawn(network: BayesianNetwork, memory: int) -> Values:
    """Draws of every variable. A covariate's states are taken as equally likely, or its values as normal."""
    families = dict(network.families)
    for name in network.covariates:
        covariate, states = network.family(name), len(network.variables[name].states)
        assert isinstance(covariate, Covariate)
        if network.variables[name].continuous:
            families[name] = Gaussian(rows=np.array([[covariate.mean or 0, (covariate.sd or 1) ** 2]]))
        else:
            families[name] = Table.of(np.full((1, states), 1 / states))
    variables = {name: replace(variable, covariate=False) for name, variable in network.variables.items()}
    whole = replace(network, variables=variables, families=families, sequence=None)
    block = posterior_for(whole, memory).sample(Evidence(empty_case(whole)), _DRAWS, np.random.default_rng(0))
    values = Standardiser.of(whole).standardised(block)
    return dict(zip(whole.variables, block.values)) | dict(zip(whole.continuous, values))


@np.errstate(all="ignore")
def _between_normals(first: Floats, second: Floats) -> Floats:
    """The total variation between normals given as [mean and variance, pair], from where their densities cross."""
    from scipy.special import ndtr

    shift = (second[0] - first[0]) / np.sqrt(first[1])
    ratio = second[1] / first[1]
    reach = np.sqrt(ratio * (shift**2 + (ratio - 1) * np.log(ratio)))
    crossings = np.array([-shift - reach, -shift + reach]) / (ratio - 1)
    gaps = ndtr(crossings) - ndtr((crossings - shift) / np.sqrt(ratio))
    return np.where(np.abs(ratio - 1) < _SAME_VARIANCE, 2 * ndtr(np.abs(shift) / 2) - 1, np.abs(gaps[1] - gaps[0]))
