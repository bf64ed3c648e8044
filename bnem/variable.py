"""One variable: its states, its parents, and how the data spells it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from bnem.errors import Problem, listing, quoted, suggestion

MAX_STATES = 30_000
MAX_PSEUDO_COUNT = 1e18
MAX_POSITION = 1e9


@dataclass(frozen=True)
class Variable:
    """What a model file says of a variable, apart from its numbers."""

    name: str
    states: tuple[str, ...] = ()  # none: taken from the data, or the variable is Gaussian
    parents: tuple[str, ...] = ()
    latent: bool = False
    numeric: bool = False  # in a Bayesian network: a number, with no states
    log: bool = False  # the model describes the logarithm of that number
    covariate: bool = False  # it has no distribution, and every case must observe it
    static: bool = False  # it has one value in a sequence
    previous: tuple[str, ...] = ()  # its parents in the step before
    stands_for: str | None = None  # see sequence.py
    numbered: bool = field(default=False, compare=False)  # the states were given as a count
    column: str | None = None  # its header in the data, if that is not its name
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
        return self.name if self.column is None else self.column

    @property
    def needs_states(self) -> bool:
        """Whether the data has yet to give its states."""
        return not self.states and not self.numeric

    def faults(self) -> Iterator[Problem]:
        found = (*self._name_faults(), *self._spelling_faults(), *self._number_faults(), *self._risk_faults())
        for key, message in found:
            yield Problem(f"variable {self.name} {message}", path=("variables", self.name, key))

    def _name_faults(self) -> Iterator[tuple[str, str]]:
        if not self.header or not self.name:
            yield "column", "has an empty name."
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
        if self.log and not self.numeric:
            yield "log", "has `log`, which is for a number. Add `numeric: true`."
        for key, value in (("alpha", self.alpha), ("prior_weight", self.prior_weight)):
            if value is not None and not 0 <= value <= MAX_PSEUDO_COUNT:
                yield key, f"has {key} {value:g}, which must be between 0 and {MAX_PSEUDO_COUNT:g}."
        if not all(map(math.isfinite, self.bins)) or any(low >= high for low, high in pairwise(self.bins)):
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


def repeated(items: Iterable[str]) -> list[str]:
    """The items that occur more than once."""
    return sorted(item for item, count in Counter(items).items() if count > 1)


def numbered_states(count: int) -> tuple[str, ...]:
    return tuple(str(number) for number in range(1, count + 1))


def interval_names(bins: tuple[float, ...]) -> tuple[str, ...]:
    """The states of a variable with bins, unless it names its own."""
    edges = [repr(edge).removesuffix(".0") for edge in bins]
    return (f"<{edges[0]}", *(f"{low}-{high}" for low, high in pairwise(edges)), f">={edges[-1]}")
