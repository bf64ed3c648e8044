"""The noisy-MAX family, and noisy-OR, its case of two states.

Each parent that is present raises the variable to a state of its own, independently of the others, and so does a
*leak*, which stands for all other causes. The variable takes the highest.

It lowers to a chain. A hidden helper holds the highest state so far, and each parent has one small factor from one
helper to the next. So no table grows with the number of parents.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from bnem.arrays import Floats, Ints, weighted_log_sum
from bnem.errors import Notice, Problem, listing, quoted, suggestion
from bnem.families.base import Family, FamilyStart, Orders, Prior, Scope, Term, Units
from bnem.families.rows import RaggedRows, RowParameters

if TYPE_CHECKING:
    from bnem.model.network import BayesianNetwork

MAX_LEVELS = 100
_NO_DATA = 0.01  # cases
_START_OF_ALL_CAUSES = 0.7  # the chance of acting that a start spreads over the leak and the parents


class Cause(NamedTuple):
    """A parent in a state other than its absent one."""

    parent: str
    state: str

    def __str__(self) -> str:
        return f"{self.parent}={self.state}"


@dataclass(frozen=True, eq=False)
class NoisyMax(Family):
    key: ClassVar[str] = "noisy-max"
    takes_pseudo_counts: ClassVar[bool] = True

    absent: Mapping[str, str] = field(default_factory=dict)  # where that is not a variable's first state
    # [leak, then each cause; state]: where it alone would take the variable. Empty until the states are known.
    rows: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    n: Floats | None = None  # [row]: the expected number of cases behind it
    ci: Floats | None = None

    def absent_state(self, network: "BayesianNetwork", variable: str) -> int:
        return network.variables[variable].states.index(self.absent[variable]) if variable in self.absent else 0

    def causes(self, network: "BayesianNetwork", name: str) -> list[Cause]:
        return [
            Cause(parent, state)
            for parent in network.variables[name].parents
            for at, state in enumerate(network.variables[parent].states)
            if at != self.absent_state(network, parent)
        ]

    @property
    def complete(self) -> bool:
        return bool(self.rows.size) and not np.isnan(self.rows).any()

    def unlearned(self) -> Self:
        return type(self)(self.absent)

    def numbers(self) -> Floats:
        return self.rows.ravel()

    def with_numbers(self, numbers: Floats) -> Self:
        return replace(self, rows=numbers.reshape(self.rows.shape), ci=None)

    def terms(self, network: "BayesianNetwork", name: str) -> list[Term]:
        states = network.variables[name].states
        terms = [Term("leak", {}, state) for state in states]
        for parent, present in self.causes(network, name):
            terms += [Term("strength", {parent: present}, state, parent) for state in states]
        return terms

    def faults(self, network: "BayesianNetwork", name: str) -> Iterator[Problem]:
        states = network.variables[name].states
        if numeric := network.numeric_parents(name):
            message = f"variable {name} is {self.key}, which cannot have the numeric parent {numeric[0]}."
            advice = f"Give {name} `family: logistic`, or make {numeric[0]} discrete with `bins`."
            yield Problem(f"{message} {advice}", path=("variables", name, "parents"))
        if len(states) > MAX_LEVELS:
            yield Problem(
                f"variable {name} is {self.key}, which has at most {MAX_LEVELS} states.",
                path=("variables", name, "states"),
            )
        for variable, state in self.absent.items():
            if objection := _objection_to_absent(network, name, variable, state):
                yield Problem(f"`absent` of {name} {objection}", path=("variables", name, "absent"))

    def helpers(self, network: "BayesianNetwork", name: str) -> dict[str, int]:
        variable = network.variables[name]
        # No variable of a model can have a NUL in its name, since no header can.
        return {f"{name}\0{step}": len(variable.states) for step in range(len(variable.parents))}

    def distribution(self, network: "BayesianNetwork", name: str, values: Mapping[str, Floats], cases: int) -> Floats:
        return Chain(network, name).outcome(self.rows, [values[own] for own in network.variables[name].parents], cases)

    def scopes(self, network: "BayesianNetwork", name: str) -> list[Scope]:
        chain = [*self.helpers(network, name), name]
        return [(chain[0],), *zip(chain, network.variables[name].parents, chain[1:])]

    def factors(self, network: "BayesianNetwork", name: str) -> Floats:
        return Chain(network, name).factors(self.rows)

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, absent={names.get(variable, variable): state for variable, state in self.absent.items()})

    def orders_states(self, name: str, variable: str) -> bool:
        return True

    def relabelled(self, network: "BayesianNetwork", name: str, orders: Orders) -> Self:
        return self

    @classmethod
    def parameters(
        cls, network: "BayesianNetwork", names: Sequence[str], prior: Prior, units: Units
    ) -> "NoisyMaxParameters":
        return NoisyMaxParameters(network, names, prior)


@dataclass(frozen=True, eq=False)
class NoisyOr(NoisyMax):
    key: ClassVar[str] = "noisy-or"

    def faults(self, network: "BayesianNetwork", name: str) -> Iterator[Problem]:
        yield from super().faults(network, name)
        states = network.variables[name].states
        if states and len(states) != 2:
            message = f"variable {name} is noisy-or, which needs two states, and it has: {listing(states)}."
            yield Problem(f"{message} Declare two `states`, or use `family: noisy-max`.", path=("variables", name))


def _objection_to_absent(network: "BayesianNetwork", name: str, variable: str, state: str) -> str | None:
    if variable not in network.scope(name):
        hint = suggestion(variable, network.scope(name))
        return f"names {quoted(variable)}, which is neither it nor one of its parents.{hint}"
    states = network.variables[variable].states
    if states and state not in states:
        return f"has {quoted(state)}, which is no state of {variable}.{suggestion(state, states)}"
    if states and variable == name and state not in (states[0], states[-1]):
        return (
            f"has {quoted(state)}, but its own absent state must be the first or the last, since the rest rise from it."
        )
    return None


class Chain:
    """One variable's factors: P(highest after a parent | highest before it, that parent's state)."""

    def __init__(self, network: "BayesianNetwork", name: str) -> None:
        family = network.family(name)
        assert isinstance(family, NoisyMax)
        self.states = len(network.variables[name].states)
        self.absent = family.absent_state(network, name)
        # For each parent, the row that each of its states takes. The absent one takes a last row, which does nothing.
        self.rows_of_parents = []
        self.rows = 1
        for parent in network.variables[name].parents:
            present = np.arange(len(network.variables[parent].states)) != family.absent_state(network, parent)
            self.rows_of_parents.append(np.where(present, self.rows + np.cumsum(present) - 1, -1))
            self.rows += int(present.sum())
        states = np.arange(self.states)
        higher = np.maximum if self.absent == 0 else np.minimum
        self.raised = higher.outer(states, states)[:, :, None] == states  # [before, the cause's own, after]

    def _with_idle_row(self, rows: Floats) -> Floats:
        return np.vstack([rows, np.arange(self.states) == self.absent])

    def _link(self, rows: Floats) -> Floats:
        """[before, parent's state, after], from the rows of that parent's states."""
        return np.einsum("xh,bha->bxa", rows, self.raised)

    def factors(self, rows: Floats) -> Floats:
        rows = self._with_idle_row(rows)
        return np.concatenate([rows[0], *(self._link(rows[own]).ravel() for own in self.rows_of_parents)])

    def outcome(self, rows: Floats, parents: Sequence[Ints], cases: int) -> Floats:
        """[state, case]: the variable's probabilities, given each parent's state in each case."""
        rows = self._with_idle_row(rows)
        highest = np.tile(rows[0], (cases, 1))
        for own, states in zip(self.rows_of_parents, parents):
            highest = np.einsum("cb,bca->ca", highest, self._link(rows[own])[:, states])
        return highest.T

    def row_counts(self, rows: Floats, counts: Floats) -> Floats:
        """[row, state]: how often each cause alone would have led to each state, given the counts of the factors."""
        rows = self._with_idle_row(rows)
        found = np.zeros(rows.shape)
        found[0] = counts[: self.states]
        first = self.states
        for own in self.rows_of_parents:
            link = self._link(rows[own])
            link_counts = counts[first : first + link.size].reshape(link.shape)
            found[own] = rows[own] * np.einsum("bxa,bha->xh", link_counts / np.where(link > 0, link, 1), self.raised)
            first += link.size
        return found[:-1]


class _Effect(NamedTuple):
    """One variable's part of the point and of the counts."""

    name: str
    family: NoisyMax
    chain: Chain
    span: slice
    counts_span: slice

    def rows(self, point: Floats) -> Floats:
        return point[self.span].reshape(self.chain.rows, self.chain.states)

    def row_counts(self, point: Floats, counts: Floats) -> Floats:
        return self.chain.row_counts(self.rows(point), counts[self.counts_span])


class NoisyMaxParameters(RowParameters):
    """Each variable's rows in turn. Arrays are [cell of the point]."""

    def __init__(self, network: "BayesianNetwork", names: Sequence[str], prior: Prior) -> None:
        self.network = network
        self.effects: list[_Effect] = []
        self.size = first_count = 0
        lengths, learned, pseudo_counts = [], [], []
        for name in names:
            family, variable, chain = network.family(name), network.variables[name], Chain(network, name)
            assert isinstance(family, NoisyMax)
            cells = chain.rows * chain.states
            counts_span = slice(first_count, first_count + family.sums_size(network, name))
            self.effects.append(_Effect(name, family, chain, slice(self.size, self.size + cells), counts_span))
            self.size, first_count = self.size + cells, counts_span.stop
            alpha = prior.alpha + prior.ess / cells if variable.alpha is None else variable.alpha
            lengths.append(np.full(chain.rows, chain.states))
            learned.append(np.full(cells, not variable.fixed))
            pseudo_counts.append(np.full(cells, alpha))
        self.rows = RaggedRows(np.concatenate(lengths))
        self.allowed = np.ones(self.size, bool)
        self.learned = np.concatenate(learned)
        self.pseudo_counts = np.concatenate(pseudo_counts) * self.learned
        self.count = int(self.learned.sum() - self.learned[self.rows.starts].sum())

    def factors(self, point: Floats) -> Floats:
        return np.concatenate([effect.chain.factors(effect.rows(point)) for effect in self.effects])

    def support(self, point: Floats, counts: Floats) -> Floats:
        row_counts = np.concatenate([effect.row_counts(point, counts).ravel() for effect in self.effects])
        return row_counts * self.learned + self.pseudo_counts

    def m_step(self, point: Floats, counts: Floats) -> Floats:
        """Normalise each cause's expected counts and pseudo-counts, as in a table."""
        support = self.support(point, counts)
        return np.where(self.rows.sums(support) > 0, self.rows.normalised(support), point)

    def log_prior(self, point: Floats) -> float:
        return weighted_log_sum(self.pseudo_counts, point)

    def fitted(self, point: Floats, counts: Floats, observed: Floats) -> dict[str, NoisyMax]:
        return {
            effect.name: replace(
                effect.family, rows=effect.rows(point).copy(), n=effect.row_counts(point, counts).sum(axis=1), ci=None
            )
            for effect in self.effects
        }

    def point_of(self, families: Mapping[str, Family]) -> Floats:
        point = np.full(self.size, np.nan)
        for effect in self.effects:
            if families[effect.name].numbers().size:
                point[effect.span] = families[effect.name].numbers()
        return point

    def start(self, observed: Floats, hidden: Collection[str], plain: bool) -> FamilyStart:
        """Where nothing is given, causes are so weak that even all of them together leave the outcome open."""
        given = self.point_of(self.network.families)
        weak = np.empty(self.size)
        near_hidden = np.zeros(self.size, bool)
        for effect in self.effects:
            chain = effect.chain
            acting = _START_OF_ALL_CAUSES / (1 + len(chain.rows_of_parents))
            effect.rows(weak)[:] = acting / max(chain.states - 1, 1)
            effect.rows(weak)[:, chain.absent] = 1 - acting
            near_hidden[effect.span] = any(member in hidden for member in self.network.scope(effect.name))
        near_hidden &= self.learned
        base = np.where(np.isnan(given), self.rows.normalised(weak), given)
        saddle = near_hidden & np.isnan(given)
        base = base if plain else self.with_zeros_lifted(base)
        return FamilyStart(base, saddle, near_hidden, self.learned, unguided=bool(saddle.any()))

    def notices(self, point: Floats, counts: Floats) -> Iterator[Notice]:
        unsupported = self.learned & (self.rows.sums(self.support(point, counts)) < _NO_DATA)
        for effect in self.effects:
            labels = ["the leak", *map(str, effect.family.causes(self.network, effect.name))]
            empty = [label for label, row in zip(labels, effect.rows(unsupported)) if row[0]]
            if empty:
                advice = "Such strengths are not estimates. Smooth them with --alpha 1."
                yield Notice(
                    "no-data", f"{effect.name} has no data for {listing(empty, 4)}.", effect.name, advice=advice
                )
