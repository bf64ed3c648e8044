"""One variable: its states, its parents, and how the data spells it. A node is a variable with its parents."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np

from bnem.arrays import Ints
from bnem.errors import KeyPath, Problem, listing, quoted, suggestion
from bnem.limits import MAX_PSEUDO_COUNT, MAX_STATES, MAX_TABLE_VARIABLES

Name = TypeVar("Name", str, int)  # of a variable, or its position


@dataclass(frozen=True)
class Variable:
    """What a model file says of a variable, apart from its family and parameters."""

    name: str
    states: tuple[str, ...] = ()  # none: taken from the data, or the variable is continuous
    parents: tuple[str, ...] = ()
    latent: bool = False
    continuous: bool = False  # it has values, and no states
    log: bool = False  # the model describes the logarithm of its values
    covariate: bool = False  # it has no distribution, and every case must observe it
    static: bool = False  # it has one value in a sequence
    previous: tuple[str, ...] = ()  # its parents in the step before
    stands_for: str | None = None  # in a model of sequences, the variable that it is in another step
    numbered: bool = field(default=False, compare=False)  # the states were given as a count
    columns: tuple[str, ...] = ()  # the headers that the data may give it, newest last, if not just its name
    values: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # other spellings of its states
    missing: tuple[str, ...] = ()  # texts that mean a blank
    bins: tuple[float, ...] = ()  # where a numeric column is cut into states
    blank_risk: Mapping[str, float] = field(default_factory=dict)  # by state; one that is left out has 1
    alpha: float | None = None
    fixed: bool = False
    prior_weight: float | None = None
    tie: str | None = None  # the variable whose table it shares
    label: str | None = None  # its title in another tool's drawing
    description: str | None = None
    position: tuple[float, float] | None = None  # in that drawing, in pixels

    @property
    def header(self) -> str:
        """The name of its column in messages and in new files."""
        return self.headers[-1]

    @property
    def headers(self) -> tuple[str, ...]:
        """The names that its column may have in the data."""
        return self.columns or (self.name,)

    @property
    def needs_states(self) -> bool:
        """Whether the data has yet to give its states."""
        return not self.states and not self.continuous

    @cached_property
    def faults(self) -> list[Problem]:
        """What is wrong with its own keys. Each model that is made of it asks again."""
        found = (*self._name_faults(), *self._spelling_faults(), *self._number_faults(), *self._risk_faults())
        return [Problem(f"variable {self.name} {text}", path=("variables", self.name, key)) for key, text in found]

    def _name_faults(self) -> Iterator[tuple[str, str]]:
        if not all(self.headers) or not self.name:
            yield "column", "has an empty name."
        for header in repeated(self.columns):
            yield "column", f"has the column {quoted(header)} twice. Remove one."
        if "" in self.states:
            yield "states", "has an empty state, but a blank cell always means missing. Give the state a name."
        if len(self.states) > MAX_STATES:
            yield "states", f"has {len(self.states):,} states; the limit is {MAX_STATES:,}."
        for state in repeated(self.states):
            yield "states", f"has the state {quoted(state)} twice. Remove one."
        for parent in repeated(self.parents):
            yield "parents", f"has the parent {quoted(parent)} twice. Remove one."

    def _spelling_faults(self) -> Iterator[tuple[str, str]]:
        for state in self.values:
            if state not in self.states:
                hint = suggestion(state, self.states) or " Declare its states."
                yield "values", f"has values for {quoted(state)}, which is not one of its states.{hint}"
        others = [text for state, texts in self.values.items() for text in set(texts) - {state}]
        for text in repeated([*set(self.states), *others]):
            yield "values", f"uses the value {quoted(text)} for two states. Keep one."
        for text in sorted(set(self.missing) & {*self.states, *others}):
            yield "missing", f"has {quoted(text)} both as a state and as a missing token. Keep one."

    def _number_faults(self) -> Iterator[tuple[str, str]]:
        if self.log and not self.continuous:
            yield "log", "has `log`, which is for a number. Add `numeric: true`."
        for key, value in (("alpha", self.alpha), ("prior_weight", self.prior_weight)):
            if value is not None and not 0 <= value <= MAX_PSEUDO_COUNT:
                yield key, f"has {key} {value:g}, which must be between 0 and {MAX_PSEUDO_COUNT:g}."
        if not all(map(math.isfinite, self.bins)) or any(low >= high for low, high in itertools.pairwise(self.bins)):
            yield "bins", f"has the bins {list(self.bins)}, which must be finite and rising."
        elif self.bins and len(self.states) != len(self.bins) + 1:
            yield "bins", f"has {len(self.states)} states, but its bins make {len(self.bins) + 1} intervals."

    def _risk_faults(self) -> Iterator[tuple[str, str]]:
        if not self.blank_risk:
            return
        if self.covariate:
            yield "blank_risk", "is a covariate, which may not be blank. Remove `blank_risk` or `covariate`."
        for state, risk in self.blank_risk.items():
            if self.states and state not in self.states:
                hint = suggestion(state, self.states) or " If the data never shows it, declare the states."
                legal = listing(self.states, 8)
                yield "blank_risk", f"has a blank_risk for {quoted(state)}, which is not one of: {legal}.{hint}"
            if not 0 <= risk < math.inf:
                advice = "If every blank hides this state, give the others 0."
                yield "blank_risk", f"has the blank_risk {risk:g}, which must be finite and at least 0. {advice}"
        if self.states and not any(self.blank_risk.get(state, 1) for state in self.states):
            yield "blank_risk", "has the blank_risk 0 for every state, so a blank could hide none. Raise one."


@dataclass(frozen=True, eq=False)
class Node:
    """A variable with its parents: all that a family knows of its network.

    A *row* is one joint state of the discrete parents. Rows are numbered with the last parent varying fastest.
    """

    variable: Variable
    parents: tuple[Variable, ...] = ()
    is_leaf: bool = True  # it has no children

    @property
    def name(self) -> str:
        """The variable's name."""
        return self.variable.name

    @property
    def states(self) -> tuple[str, ...]:
        """The variable's states."""
        return self.variable.states

    @property
    def path(self) -> KeyPath:
        """Where the variable stands in a model file."""
        return ("variables", self.variable.name)

    @property
    def scope(self) -> tuple[str, ...]:
        """The names of the parents, and then its own."""
        return (*self.variable.parents, self.variable.name)

    @property
    def members(self) -> tuple[Variable, ...]:
        """The variables of its scope."""
        return (*self.parents, self.variable)

    @cached_property
    def discrete(self) -> tuple[Variable, ...]:
        """The discrete parents."""
        return tuple(parent for parent in self.parents if not parent.continuous)

    @property
    def discrete_parents(self) -> tuple[str, ...]:
        """The names of the discrete parents."""
        return tuple(parent.name for parent in self.parents if not parent.continuous)

    @property
    def continuous_parents(self) -> tuple[str, ...]:
        """The names of the continuous parents."""
        return tuple(parent.name for parent in self.parents if parent.continuous)

    @property
    def rows(self) -> int:
        """How many rows there are."""
        return math.prod(len(parent.states) for parent in self.parents if not parent.continuous)

    def combinations(self) -> Iterator[tuple[str, ...]]:
        """The discrete parents' states in each row."""
        return itertools.product(*(parent.states for parent in self.discrete))

    def every_row(self) -> dict[str, Ints]:
        """By discrete parent: the index of its state in each row."""
        states = np.indices([len(parent.states) for parent in self.discrete], np.int16).reshape(-1, self.rows)
        return dict(zip(self.discrete_parents, states))

    def row_of(self, states: Mapping[str, Ints], cases: int) -> Ints:
        """[case]: its row, from the index of each discrete parent's state."""
        rows = np.zeros(cases, np.int64)
        for parent in self.discrete:
            rows = rows * len(parent.states) + states[parent.name]
        return rows

    def row_label(self, row: int) -> str:
        """A row as people name it, such as `Wet | Rain=yes`."""
        return f"{self.name} | {assignment(self.discrete, row)}" if self.discrete else self.name

    def reordered_rows(self, orders: Mapping[str, Ints]) -> Ints:
        """The old row that each row is, once some parents' states have changed places."""
        rows = np.arange(self.rows).reshape([len(parent.states) for parent in self.discrete])
        for axis, parent in enumerate(self.discrete):
            if parent.name in orders:
                rows = rows.take(orders[parent.name], axis)
        return rows.ravel()

    def too_large(self, most_cells: int) -> bool:
        """Whether its table would be too large. States that the data will give count as one."""
        cells = math.prod(len(member.states) or 1 for member in self.members)
        return len(self.members) > MAX_TABLE_VARIABLES or cells > most_cells


def assignment(variables: Sequence[Variable], cell: int) -> str:
    """One joint state of some variables as people write it, such as `Rain=yes, Sprinkler=off`."""
    states = np.unravel_index(cell, [len(variable.states) for variable in variables])
    return ", ".join(f"{variable.name}={variable.states[at]}" for variable, at in zip(variables, states))


def reached(starts: Iterable[Name], step: Callable[[Name], Iterable[Name]]) -> set[Name]:
    """The starts, and all that any number of steps leads to. With a step to the parents, those are the ancestors."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        for name in step(waiting.pop()):
            if name not in found:
                found.add(name)
                waiting.append(name)
    return found


def connected(names: Iterable[Name], links: Iterable[tuple[Name, Name]]) -> list[list[Name]]:
    """The names, grouped where a chain of links joins them. Groups and their members keep the names' order."""
    leader = {name: name for name in names}

    def find(name: Name) -> Name:
        while leader[name] != name:
            leader[name] = leader[leader[name]]
            name = leader[name]
        return name

    for left, right in links:
        leader[find(left)] = find(right)
    groups: dict[Name, list[Name]] = {}
    for name in leader:
        groups.setdefault(find(name), []).append(name)
    return list(groups.values())


def repeated(items: Iterable[str]) -> list[str]:
    """The items that occur more than once."""
    items = list(items)
    if len(set(items)) == len(items):  # far quicker than counting
        return []
    return sorted(item for item, count in Counter(items).items() if count > 1)


def numbered_states(count: int) -> tuple[str, ...]:
    """The states of a variable that gives only their count: 1, 2 and so on."""
    return tuple(str(number) for number in range(1, count + 1))


def interval_names(bins: tuple[float, ...]) -> tuple[str, ...]:
    """The states of a variable with bins, unless it names its own."""
    edges = [repr(edge).removesuffix(".0") for edge in bins]
    return (f"<{edges[0]}", *(f"{low}-{high}" for low, high in itertools.pairwise(edges)), f">={edges[-1]}")
