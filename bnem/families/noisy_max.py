"""The noisy-MAX family, and noisy-OR, its case of two states.

Each parent that is present raises the variable to a state of its own, independently of the others, and so does a
*leak*, which stands for all other causes. The variable takes the highest.

It lowers to a *chain*. A *helper*, a variable that users never see, holds the highest state so far, and each parent has
one small factor, its *link*, from one helper to the next. So no table grows with the number of parents. The links may
be taken in any order, and inference/structure.py strings them together.

A model file has its `leak`, and under `strengths` each parent's states. For noisy-OR each is the probability of causing
the variable. For noisy-MAX it is a probability for each state. `n` and `ci` repeat that layout.
"""

import functools
import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bnem import fields
from bnem.arrays import Floats, Ints, Random, starts_of
from bnem.errors import KeyPath, Notice, Problem, invalid, listing, quoted, suggestion
from bnem.families.base import (
    NO_DATA,
    EmptyRow,
    Family,
    FamilyStart,
    Line,
    Prior,
    Summary,
    Term,
    Units,
)
from bnem.families.rows import (
    RowParameters,
    continuous_parent_faults,
    first_bad_row,
    probability_figures,
    renormalised,
    unlike,
    zeros_filled,
)
from bnem.fields import ESTIMATE, INTERVAL, Ends, Fields
from bnem.variable import Variable

MAX_LEVELS = 100

_PARAMETER_KEYS = ("leak", "strengths")
_START_OF_ALL_CAUSES = 0.7  # the chance of acting that a start spreads over the leak and the parents
_FINGERPRINT_DIGITS = 9  # a noisy-OR's 1 - p does not read back to the last bit


class Cause(NamedTuple):
    """A parent in a state other than its absent one."""

    parent: str
    state: str

    def __str__(self) -> str:
        return f"{self.parent}={self.state}"


@dataclass(frozen=True, eq=False)
class NoisyMax(Family):
    """The highest of the states that the leak and the causes would each bring about alone."""

    key: ClassVar[str] = "noisy-max"
    file_keys: ClassVar[tuple[str, ...]] = ("absent", "alpha", "fixed", *_PARAMETER_KEYS, "n", "ci")
    takes_pseudo_counts: ClassVar[bool] = True

    absent: Mapping[str, str] = field(default_factory=dict)  # where that is not a variable's first state
    # [leak, then each cause; state]: where it alone would take the variable. Empty until the states are known.
    rows: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    n: Floats | None = None  # [row]: the expected number of cases behind it

    def takes_first_state_as_absent(self, variable: str) -> bool:
        return variable not in self.absent

    def absent_state(self, variable: Variable) -> int:
        """The index of the state in which a parent does nothing, or in which its own variable is left."""
        return variable.states.index(self.absent[variable.name]) if variable.name in self.absent else 0

    def causes(self) -> list[Cause]:
        """The cause of each row after the leak."""
        return [Cause(parent, state) for parent, states in self._present_states().items() for state in states]

    def parameters(self) -> Floats:
        return self.rows.ravel()

    def with_parameters(self, parameters: Floats) -> Self:
        return replace(self, rows=parameters.reshape(self.rows.shape), ci=None)

    def terms(self) -> list[Term]:
        terms = [Term("leak", {}, state) for state in self.node.states]
        for parent, present in self.causes():
            terms += [Term("strength", {parent: present}, state, parent) for state in self.node.states]
        return terms

    def distribution(self, values: Mapping[str, Floats], cases: int) -> Floats:
        states = len(self.node.states)
        leak, links = np.split(self.factors(), [states])
        links = links.reshape(-1, states, states)  # [state of each parent in turn, before, after]
        highest = np.tile(leak, (cases, 1))
        for parent in self.node.parents:
            highest = np.einsum("cb,cba->ca", highest, links[values[parent.name]])
            links = links[len(parent.states) :]
        return highest.T

    def faults(self) -> Iterator[Problem]:
        node = self.node
        yield from continuous_parent_faults(node, self.key)
        if len(node.states) > MAX_LEVELS:
            message = f"variable {node.name} is {self.key}, which has at most {MAX_LEVELS} states."
            yield Problem(message, path=(*node.path, "states"))
        for variable, state in self.absent.items():
            if objection := self._objection_to_absent(variable, state):
                yield Problem(f"`absent` of {node.name} {objection}", path=(*node.path, "absent"))

    def _objection_to_absent(self, variable: str, state: str) -> str | None:
        scope = self.node.scope
        if variable not in scope:
            return f"names {quoted(variable)}, which is neither it nor one of its parents.{suggestion(variable, scope)}"
        states = self.node.members[scope.index(variable)].states
        if states and state not in states:
            return f"has {quoted(state)}, which is no state of {variable}.{suggestion(state, states)}"
        if states and variable == self.node.name and state not in (states[0], states[-1]):
            reason = "its own absent state must be the first or the last, since the rest rise from it"
            return f"has {quoted(state)}, but {reason}."
        return None

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, absent={names.get(variable, variable): state for variable, state in self.absent.items()})

    @classmethod
    def declared(cls, given: Fields, path: KeyPath) -> Self:
        listed = fields.mapping(given.get("absent"), (*path, "absent"))
        return cls({name: fields.text(state, (*path, "absent", name)) for name, state in listed.items()})

    def read(self, given: Fields) -> Self | None:
        path = self.node.path
        if not given.keys() & _PARAMETER_KEYS:
            return None
        fields.require_states(self.node.members, path)
        rows = self._read_rows(given, path, ESTIMATE)
        n = ci = None
        if counts := fields.mapping(given.get("n"), (*path, "n"), _PARAMETER_KEYS):
            n = fields.unless_empty(np.array([fields.count(*entry) for entry in self._entries(counts, (*path, "n"))]))
        if intervals := fields.mapping(given.get("ci"), (*path, "ci"), _PARAMETER_KEYS):
            ci = fields.unless_empty(self._read_rows(intervals, (*path, "ci"), INTERVAL))
        return replace(self, rows=rows, n=n, ci=ci)

    def _present_states(self) -> dict[str, tuple[str, ...]]:
        """By parent: its states but the absent one."""
        present = {}
        for parent in self.node.parents:
            absent = self.absent_state(parent)
            present[parent.name] = parent.states[:absent] + parent.states[absent + 1 :]
        return present

    def _entries(self, given: Fields, path: KeyPath) -> list[tuple[Any, KeyPath]]:
        """What the file has for each row, and where. A parent with one state that acts need not name it."""
        found = [(given.get("leak"), (*path, "leak"))]
        present = self._present_states()
        by_parent = fields.mapping(given.get("strengths"), (*path, "strengths"), present)
        for parent, states in present.items():
            value, own_path = by_parent.get(parent), (*path, "strengths", parent)
            if len(states) == 1 and not isinstance(value, dict):
                found.append((value, own_path))
            else:
                by_state = fields.mapping(value, own_path, states)
                found += [(by_state.get(state), (*own_path, state)) for state in states]
        return found

    def _read_rows(self, given: Fields, path: KeyPath, ends: Ends) -> Floats:
        nothing = np.full((len(self.node.states), *ends), np.nan)
        entries = self._entries(given, path)
        return np.array([nothing if fields.is_nothing(own) else self._read_row(own, at, ends) for own, at in entries])

    def _read_row(self, value: Any, path: KeyPath, ends: Ends) -> Floats:
        states = self.node.states
        if isinstance(value, dict):
            by_state = fields.mapping(value, path, states)
            value = [by_state.get(state, "0" if ends == ESTIMATE else None) for state in states]
        if not isinstance(value, list) or len(value) != len(states):
            raise invalid(path, f"{fields.label(path)} must have one entry for each state: {listing(states)}.")
        row = np.array([fields.entry(entry, path, ends) for entry in value])
        if ends == INTERVAL:
            return row
        if bad := first_bad_row(row[None]):
            raise invalid(path, f"{fields.label(path)} {bad.reason}")
        return renormalised(row[None])[0]

    def written(self) -> dict[str, object]:
        entries: dict[str, object] = {"absent": dict(self.absent)} if self.absent else {}
        if not self.rows.size:
            return entries
        entries |= self._nested(self._written_rows(self.rows))
        if self.n is not None:
            entries["n"] = self._nested(_written_entries(self.n))
        if self.ci is not None:
            entries["ci"] = self._nested(self._written_rows(self.ci.reshape(*self.rows.shape, 2)))
        return entries

    def _nested(self, rows: Iterator[object]) -> dict[str, object]:
        leak = next(rows)
        present = self._present_states()
        strengths = {parent: {state: next(rows) for state in states} for parent, states in present.items()}
        return {"leak": leak, "strengths": strengths}

    def _written_rows(self, rows: Floats) -> Iterator[object]:
        for row in rows:
            yield None if np.isnan(row).all() else dict(zip(self.node.states, _written_entries(row)))

    def fingerprint(self) -> bytes:
        causes = json.dumps([term.given for term in self.terms()]).encode()
        return causes + Family.fingerprint(self.with_parameters(np.round(self.rows, _FINGERPRINT_DIGITS)))

    @property
    def lowest_state(self) -> int:
        return self.absent_state(self.node.variable)

    def factors(self) -> Floats:
        return _Cells.of(self).factors(self.parameters())

    @property
    def factors_size(self) -> int:
        states = len(self.node.states)
        return states + states**2 * sum(len(parent.states) for parent in self.node.parents)

    @classmethod
    def learnable(cls, families: Sequence["NoisyMax"], prior: Prior, units: Units) -> "NoisyMaxParameters":
        return NoisyMaxParameters(families, prior)

    def unlearned(self) -> Self:
        return type(self)(self.absent, node=self.node)

    def cases_behind(self) -> Floats:
        return super().cases_behind() if self.n is None else self.n[:1]  # every case bears on the leak

    def empty_rows(self, prior: Prior, tied: Sequence[Family], random: Random) -> Iterator[EmptyRow]:
        if self.n is None or self.node.variable.alpha or prior.alpha or prior.ess:
            return
        name, states = self.node.name, len(self.node.states)
        labels = [f"the leak of {name}", *(f"{name} | {cause}" for cause in self.causes())]
        for row in np.flatnonzero(self.n < NO_DATA).tolist():
            yield EmptyRow(labels[row], row * states, unlike(self.rows[row], np.ones(states, bool), random))

    def without_zeros(self, share: Floats) -> Self:
        return self.with_parameters(zeros_filled(self.rows, share))

    def summary(self) -> Summary:
        """A line for the leak and for each cause: where it alone would take the variable."""
        shown = self._shown_states()
        figures = self.figures().reshape(*self.rows.shape, 3)[:, shown]
        cases = np.full(len(self.rows), np.nan) if self.n is None else self.n
        lines = [
            Line([label], probability_figures(row[:, 0], row[:, 1:]), n)
            for label, row, n in zip(["leak", *map(str, self.causes())], figures, cases)
        ]
        columns = [self.node.states[at] for at in shown]
        return Summary(["what each cause does alone"], ["cause"], columns, lines, len(lines), self.n is not None)

    def _shown_states(self) -> list[int]:
        return list(range(len(self.node.states)))


@dataclass(frozen=True, eq=False)
class NoisyOr(NoisyMax):
    """A noisy-MAX of two states. People read and write each row as one probability, that the cause acts."""

    key: ClassVar[str] = "noisy-or"

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        node = self.node
        if node.states and len(node.states) != 2:
            message = f"variable {node.name} is noisy-or, which needs two states, and it has: {listing(node.states)}."
            yield Problem(f"{message} Declare two `states`, or use `family: noisy-max`.", path=node.path)

    def _read_rows(self, given: Fields, path: KeyPath, ends: Ends) -> Floats:
        entries = self._entries(given, path)
        nothing = [math.nan] * math.prod(ends)
        acts = np.array(
            [nothing if fields.is_nothing(own) else fields.nested_numbers(own, at, ends) for own, at in entries]
        )
        for row in np.flatnonzero(((acts < 0) | (acts > 1)).any(axis=1)).tolist():
            value, at = entries[row]
            raise fields.wrong(value, at, "a probability, from 0 to 1")
        rows = np.stack([acts, acts], axis=1)
        rows[:, self.lowest_state] = 1 - acts[:, ::-1]
        return rows.reshape(-1, 2, *ends)

    def _written_rows(self, rows: Floats) -> Iterator[object]:
        return _written_entries(rows[:, 1 - self.lowest_state])

    def _shown_states(self) -> list[int]:
        return [1 - self.lowest_state]


def _written_entries(entries: Floats) -> Iterator[object]:
    """`fields.written_entry` of each, all at once."""
    known = np.isfinite(entries).reshape(len(entries), -1).all(axis=1)
    return (entry if is_known else None for entry, is_known in zip(entries.tolist(), np.ravel(known)))


class _Cells(NamedTuple):
    """How the cells of some chains' factors follow from their parameters. Each is a sum of parameters, or a constant.

    P(after | before, a cause) adds up the cause's chances of each state that would raise `before` to `after`.
    """

    constants: Floats  # [cell]: 1 where an absent parent leaves the state as it was
    cells: Ints  # [term of a sum]
    parameters: Ints  # [term]

    @classmethod
    def of(cls, family: NoisyMax) -> "_Cells":
        """Those of one variable: the leak's factor, and then the links."""
        parents = tuple((len(parent.states), family.absent_state(parent)) for parent in family.node.parents)
        return _cells_of_chain(len(family.node.states), family.lowest_state, parents)

    @classmethod
    def joined(cls, chains: Sequence["_Cells"], first_parameters: Ints) -> "_Cells":
        """Those of several variables, end to end."""
        first_cells = starts_of([len(chain.constants) for chain in chains])
        return cls(
            np.concatenate([chain.constants for chain in chains]),
            np.concatenate([first + chain.cells for first, chain in zip(first_cells, chains)]),
            np.concatenate([first + chain.parameters for first, chain in zip(first_parameters, chains)]),
        )

    def factors(self, theta: Floats) -> Floats:
        """[cell]: its probability."""
        return self.constants + np.bincount(self.cells, theta[self.parameters], len(self.constants))

    def counts(self, theta: Floats, cell_counts: Floats) -> Floats:
        """[parameter]: how often its cause alone would have led to its state. A cell's terms share its count."""
        factors = self.factors(theta)
        shares = theta[self.parameters] / np.where(factors > 0, factors, 1)[self.cells]
        return np.bincount(self.parameters, shares * cell_counts[self.cells], len(theta))


@functools.lru_cache  # the findings of a large network have few layouts between them
def _cells_of_chain(states: int, lowest: int, parents: tuple[tuple[int, int], ...]) -> _Cells:
    """Each of `parents` is its number of states, and the absent one."""
    acts = np.array([state != absent for size, absent in parents for state in range(size)], bool)
    own = np.arange(states)
    raised = (np.maximum if lowest == 0 else np.minimum).outer(own, own)  # [before, the cause's own state]
    rows_at = states * (1 + np.arange(len(acts) * states)).reshape(-1, states)  # [parent's state, before]
    constants = np.zeros(states * (1 + rows_at.size))
    constants[rows_at[~acts] + own] = 1
    cells = rows_at[acts, :, None] + raised  # [cause, before, its own state]
    parameters = states * (1 + np.arange(len(cells)))[:, None, None] + own
    return _Cells(constants, np.append(own, cells), np.append(own, np.broadcast_to(parameters, cells.shape)))


class _Effect(NamedTuple):
    """One variable's part of theta."""

    family: NoisyMax
    span: slice

    def rows(self, theta: Floats) -> Floats:
        return theta[self.span].reshape(-1, len(self.family.node.states))


class NoisyMaxParameters(RowParameters):
    """Each variable's rows in turn. The sufficient statistics are the expected counts of the chains' factors."""

    def __init__(self, families: Sequence[NoisyMax], prior: Prior) -> None:
        variables = [family.node.variable for family in families]
        states = np.array([len(variable.states) for variable in variables])
        rows = np.array([1 + sum(len(parent.states) - 1 for parent in family.node.parents) for family in families])
        sizes = rows * states
        starts = starts_of(sizes)
        self.effects = {
            family.node.name: _Effect(family, slice(*span)) for family, span in zip(families, pairwise(starts.tolist()))
        }
        self.cells = _Cells.joined([_Cells.of(family) for family in families], starts)
        learned = np.repeat([not variable.fixed for variable in variables], sizes)
        super().__init__(np.repeat(states, rows), learned, allowed=np.ones(len(learned), bool))
        alphas = [
            prior.alpha + prior.ess / size if variable.alpha is None else variable.alpha
            for variable, size in zip(variables, sizes)
        ]
        self.pseudo_counts = np.repeat(np.array(alphas, float), sizes) * learned

    def cell_counts(self, theta: Floats, statistics: Floats) -> Floats:
        return self.cells.counts(theta, statistics)

    def factors(self, theta: Floats) -> Floats:
        return self.cells.factors(theta)

    def m_step(self, theta: Floats, statistics: Floats) -> Floats:
        """Normalise each cause's expected counts and pseudo-counts, as in a table."""
        counts = self.smoothed_counts(theta, statistics)
        return np.where(self.rows.sums(counts) > 0, self.rows.normalised(counts), theta)

    def fitted(self, theta: Floats, statistics: Floats, observed: Floats) -> dict[str, NoisyMax]:
        counts = self.cell_counts(theta, statistics)
        return {
            name: replace(effect.family, rows=effect.rows(theta).copy(), n=effect.rows(counts).sum(axis=1), ci=None)
            for name, effect in self.effects.items()
        }

    def theta_of(self, families: Mapping[str, Family]) -> Floats:
        theta = np.full(self.size, np.nan)
        for name, effect in self.effects.items():
            if (rows := families[name].parameters()).size:
                theta[effect.span] = rows
        return theta

    def positions(self) -> dict[str, Ints]:
        return {name: np.r_[effect.span][self.free[effect.span]] for name, effect in self.effects.items()}

    def start(self, observed: Floats, hidden: Collection[str], plain: bool) -> FamilyStart:
        """Where nothing is given, causes are so weak that even all of them together leave the outcome open."""
        given = self.theta_of({name: effect.family for name, effect in self.effects.items()})
        weak = np.empty(self.size)
        near_hidden = np.zeros(self.size, bool)
        for effect in self.effects.values():
            node = effect.family.node
            acting = _START_OF_ALL_CAUSES / (1 + len(node.parents))
            effect.rows(weak)[:] = acting / max(len(node.states) - 1, 1)
            effect.rows(weak)[:, effect.family.lowest_state] = 1 - acting
            near_hidden[effect.span] = any(member in hidden for member in node.scope)
        near_hidden &= self.learned
        base = np.where(np.isnan(given), self.rows.normalised(weak), given)
        saddle = near_hidden & np.isnan(given)
        base = base if plain else self.with_zeros_lifted(base)
        return FamilyStart(base, saddle, near_hidden, self.learned, unguided=bool(saddle.any()))

    def notices(self, theta: Floats, statistics: Floats) -> Iterator[Notice]:
        unsupported = self.learned & (self.rows.sums(self.smoothed_counts(theta, statistics)) < NO_DATA)
        for name, effect in self.effects.items():
            labels = ["the leak", *map(str, effect.family.causes())]
            empty = [label for label, row in zip(labels, effect.rows(unsupported)) if row[0]]
            if empty:
                advice = "Such strengths are not estimates. Smooth them with --alpha 1."
                yield Notice("no-data", f"{name} has no data for {listing(empty, 4)}.", name, advice=advice)
