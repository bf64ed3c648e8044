"""Coders, which turn the texts of one column into state codes or values.

A text is a value, or a token that means missing, or is rejected.
"""

import bisect
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.data.cases import BLANK, FIRST_SUBSET, Subset, Values
from bnem.data.checks import binning_advice
from bnem.data.decimal_marks import NAME_THE_MARK, is_ambiguous, is_censored, limit_in, readings, respelled
from bnem.data.sentinels import SENTINEL_CODES, is_sentinel_word
from bnem.errors import listing
from bnem.model.base import Model
from bnem.model.widening import objection_to_new_state
from bnem.text import Matcher, folded, matcher_of, numeral, state_name, trimmed, unguarded
from bnem.variable import Variable

OR_MISSING = "pass --unknown missing."

_REMEMBERED_TEXTS = 5000  # for each column, so that one whose texts never repeat cannot fill the memory
_STATE_MATCHERS_KEPT = 256  # so that a service does not make them again for each request


class Rejection(NamedTuple):
    """Why a text is no value of its column, and what the user can do."""

    reason: str  # completes: column C has "text", ...
    fix: str
    may_be_missing: bool = True  # --unknown missing applies
    once_per_column: bool = False  # otherwise it is reported once for each distinct text
    censored: bool = False  # it is like <5


# Such a cell is never read as missing, which would drop just the large values.
HAS_MARKS = Rejection(
    "whose marks need --decimal to be read", NAME_THE_MARK, may_be_missing=False, once_per_column=True
)


def _censored(text: str) -> Rejection:
    return Rejection(
        "which is censored: it says only that the value is beyond a limit", binning_advice(text), censored=True
    )


class Token(NamedTuple):
    """A text that means missing, such as NA, spelled as it was declared."""

    text: str


Meaning = float | Token | Rejection


class Coded(NamedTuple):
    """What each of some texts means. The keys are indices of texts, and the value at such an index is blank."""

    values: Values  # [text]
    tokens: dict[int, str]
    rejections: dict[int, Rejection]


class Coder(ABC):
    """Turns the texts of one column into values. A subclass says what a single text means."""

    blank: float = BLANK
    dtype: type = np.int16
    reads_measurements = False  # the size of a number matters, and so does its decimal mark

    def __init__(self, tokens: Sequence[str]) -> None:
        self._tokens = matcher_of(tokens, numeric=True)
        self._token_texts = set(tokens)
        self._remembered: dict[tuple[str, bool], Meaning] = {}

    def code(self, texts: Sequence[str], decimal_comma: bool) -> Coded:
        """The meaning of each text. With `decimal_comma`, 1,5 is a number as well as 1.5."""
        return self._code_each(texts, range(len(texts)), decimal_comma, np.empty(len(texts), self.dtype))

    def _code_each(self, texts: Sequence[str], indices: Iterable[int], decimal_comma: bool, values: Values) -> Coded:
        """Interpret the texts at these indices one by one. `values` has those of the others already."""
        coded = Coded(values, tokens={}, rejections={})
        for index in indices:
            text = texts[index]
            meaning = self._remembered.get((text, decimal_comma))
            if meaning is None:
                meaning = self._interpret(text, decimal_comma)
                if len(self._remembered) < _REMEMBERED_TEXTS:
                    self._remembered[text, decimal_comma] = meaning
            if isinstance(meaning, Token):
                coded.tokens[index] = meaning.text
                values[index] = self.blank
            elif isinstance(meaning, Rejection):
                coded.rejections[index] = meaning
                values[index] = self.blank
            else:
                values[index] = meaning
        return coded

    def respelled(self, text: str, decimal: str) -> str:
        """A cell as `code` takes it, from a file with this decimal mark."""
        return text if trimmed(text) in self._token_texts else respelled(text, decimal)

    def is_name(self, text: str) -> bool:
        """Whether a text stands for something other than its number: a blank, or a state."""
        return bool(self._tokens.find(text))

    @abstractmethod
    def _interpret(self, text: str, decimal_comma: bool) -> Meaning:
        """The meaning of one text."""

    def _as_missing(self, text: str, decimal_comma: bool) -> Meaning | None:
        """The blank for an empty text, or the token that the text spells. None if it is neither."""
        if not trimmed(text):
            return self.blank
        tokens = self._tokens.find(text, decimal_comma)
        return Token(min(tokens)) if tokens else None


# The coders of discrete variables.

MAX_FOUND_STATES = 1000
MAX_SUBSETS = 30_000  # their codes must fit in 16 bits
_OTHER_TRUTH_VALUES = ({"no": "False", "yes": "True"}, {"false": "no", "true": "yes"})


class DeclaredStates(Coder):
    """Codes a variable whose states the model lists. A cell is a state, a number to bin, or a subset such as a|b."""

    def __init__(self, model: Model, variable: Variable, tokens: Sequence[str], subsets: dict[Subset, int]) -> None:
        """Each new subset is added to `subsets`, with the next number."""
        super().__init__(tokens)
        self.variable = variable
        self.model = model
        self.subsets = subsets
        self.reads_measurements = bool(variable.bins)
        self._states = state_matcher(variable)
        self._spellings = {text for text, _ in spellings(variable)}

    def respelled(self, text: str, decimal: str) -> str:
        """As for any coder, but the name of a state stays as it is."""
        plain = super().respelled(text, decimal)
        is_a_name = trimmed(text) in self._spellings and not self._states.find(plain)
        return text if is_a_name else plain

    def is_name(self, text: str) -> bool:
        """As for any coder."""
        return super().is_name(text) or self.names_a_state(text)

    def names_a_state(self, text: str) -> bool:
        """Whether a text is a state, or one of its other spellings."""
        return bool(self._states.find(text))

    def _interpret(self, text: str, decimal_comma: bool) -> Meaning:
        if decimal_comma and self._may_be_thousands(text):
            return HAS_MARKS

        # States come before tokens, since one may be called NA.
        found = self._states.find(text, decimal_comma)
        if len(found) == 1:
            (state,) = found
            return state
        if found and trimmed(text):
            candidates = listing(self.variable.states[index] for index in sorted(found))
            return Rejection(f"which could be any of: {candidates}", f"Spell it as declared, or {OR_MISSING}")

        missing = self._as_missing(text, decimal_comma)
        if missing is not None:
            return missing

        states = set()
        for part in unguarded(text).split("|"):
            named = self._state_or_bin(part, decimal_comma)
            if named is None:
                return self._not_a_state(text)
            states.add(named)
        return self._one_of(states)

    def _may_be_thousands(self, text: str) -> bool:
        """Whether a text such as 1,000, which is no state as it stands, would be one without its mark."""
        if self.variable.bins or trimmed(text) in self._spellings or not is_ambiguous(text):
            return False
        return bool(self._states.find(text.replace(",", "").replace(".", "")))

    def _state_or_bin(self, text: str, decimal_comma: bool) -> int | None:
        """The state that a text spells, or else the bin in which it falls."""
        found = self._states.find(text, decimal_comma)
        if len(found) == 1:
            (state,) = found
            return state
        if not self.variable.bins:
            return None
        number = numeral(text, decimal_comma)
        if number is None:
            return self._outer_bin(text, decimal_comma)
        return bisect.bisect_right(self.variable.bins, float(number))

    def _outer_bin(self, text: str, decimal_comma: bool) -> int | None:
        """The first or the last bin, if it holds every value that a text such as <5 allows."""
        limit, edges = limit_in(text, decimal_comma), self.variable.bins
        if limit is None:
            return None
        if not limit.is_upper:
            return len(edges) if limit.edge >= edges[-1] else None
        return 0 if limit.edge < edges[0] or (limit.edge == edges[0] and not limit.is_reached) else None

    def _one_of(self, states: set[int]) -> Meaning:
        """The code of a cell that is known to be one of these states."""
        if len(states) == 1:
            (state,) = states
            return state
        if len(states) == len(self.variable.states):
            return BLANK
        subset = Subset(self.model.position[self.variable.name], tuple(sorted(states)))
        if subset not in self.subsets:
            if len(self.subsets) == MAX_SUBSETS:
                reason = f"past the limit of {MAX_SUBSETS:,} distinct partly known values"
                return Rejection(reason, "Use fewer.", may_be_missing=False)
            self.subsets[subset] = len(self.subsets)
        return FIRST_SUBSET - self.subsets[subset]

    def _not_a_state(self, text: str) -> Rejection:
        if any(self._state_or_bin(number, False) is not None for number in readings(text)):
            return HAS_MARKS
        if self.variable.bins and is_censored(text):
            return _censored(text)
        denial = "neither a number nor" if self.variable.bins else "not"
        legal = listing(self.variable.states, most=20)
        fix = f"Correct it, or {OR_MISSING}" if self.variable.bins else how_to_add(self.model, self.variable.name)
        if is_sentinel_word(trimmed(text)) or _is_sentinel_code(text):
            fix = f"If it stands for a blank, name it with --missing. {fix}"
        return Rejection(f"which is {denial} one of: {legal}", fix)


def how_to_add(model: Model, name: str) -> str:
    """The advice about a value that is no state of a variable."""
    fix = "To make it a state, fit with --unknown add."
    if objection := objection_to_new_state(model, name):
        fix = f"It cannot simply be added, since {objection}: write it into the model that you wrote, and fit that."
    return f"{fix} To read it as a blank, {OR_MISSING}"


def _is_sentinel_code(text: str) -> bool:
    number = numeral(text)
    return number is not None and float(number) in SENTINEL_CODES


def spellings(variable: Variable) -> Iterator[tuple[str, int]]:
    """Each text that names a state, with the state's index."""
    for index, state in enumerate(variable.states):
        for text in (state, *variable.values.get(state, ())):
            # With bins a number is a measurement, even where a state is named like one.
            is_measurement = variable.bins and numeral(text) is not None and text in variable.states
            if not is_measurement:
                yield text, index
    for index, text in enumerate(other_truth_values(variable)):
        yield text, index


def other_truth_values(variable: Variable) -> list[str]:
    """False and True for the states no and yes, and the reverse, since DuckDB and others turn one into the other."""
    if len(variable.states) != 2 or variable.values or variable.bins:
        return []
    states = list(map(folded, variable.states))
    for others in _OTHER_TRUTH_VALUES:
        if set(states) == others.keys():
            return [others[state] for state in states]
    return []


def state_matcher(variable: Variable) -> Matcher[int]:
    """What finds the index of the state that a text names."""
    return _shared_state_matcher(tuple(spellings(variable)))


@functools.lru_cache(_STATE_MATCHERS_KEPT)
def _shared_state_matcher(texts: tuple[tuple[str, int], ...]) -> Matcher[int]:
    return Matcher(texts, numeric=True)


class FoundStates(Coder):
    """Codes a variable that takes its states from the data. They are numbered in order of appearance."""

    def __init__(self, tokens: Sequence[str]) -> None:
        super().__init__(tokens)
        self.states: dict[str, int] = {}
        self.levels: dict[str, None] = {}  # the states that categorical columns list, in their order

    def take_levels(self, texts: Sequence[str]) -> None:
        """Make a state of each level of a categorical column, used or not, unless there are too many."""
        if len(texts) > MAX_FOUND_STATES:
            return
        codes = self.code(texts, decimal_comma=False).values.tolist()
        states = list(self.states)
        self.levels |= dict.fromkeys(states[code] for code in codes if code != BLANK)

    def _interpret(self, text: str, decimal_comma: bool) -> Meaning:
        missing = self._as_missing(text, decimal_comma)
        if missing is not None:
            return missing
        state = state_name(unguarded(trimmed(text)), decimal_comma)
        if state not in self.states:
            if len(self.states) == MAX_FOUND_STATES:
                return _TOO_MANY_STATES
            self.states[state] = len(self.states)
        return self.states[state]


_TOO_MANY_STATES = Rejection(
    f"which is past the limit of {MAX_FOUND_STATES:,} states taken from one column",
    "Leave an identifier out of the model; give a measurement `bins`.",
    may_be_missing=False,
    once_per_column=True,
)


# The coders of continuous variables and weights.

MAX_WEIGHT = 1e18
MAX_MAGNITUDE = 1e150  # so that squares stay finite


class ContinuousValues(Coder):
    """Codes a continuous variable. A blank is NaN."""

    blank = math.nan
    dtype = np.float64
    reads_measurements = True

    def __init__(self, tokens: Sequence[str]) -> None:
        super().__init__(tokens)
        self._numeric_tokens = _numbers_among(tuple(tokens))

    def code(self, texts: Sequence[str], decimal_comma: bool) -> Coded:
        """The meaning of each text. Values seldom repeat, so the plain ones are converted all at once."""
        values = np.fromiter(map(_plain_float, texts), float, len(texts))
        return self._code_each(texts, np.flatnonzero(~self.is_plain(values)).tolist(), decimal_comma, values)

    def is_plain(self, values: Floats) -> Bools:
        """Whether each value stands for itself, being neither out of range nor a token."""
        plain = self._in_range(values)
        for token in self._numeric_tokens:
            plain &= values != token
        return plain

    def _in_range(self, values: Floats | float) -> Bools:
        return np.abs(values) <= MAX_MAGNITUDE

    def _interpret(self, text: str, decimal_comma: bool) -> Meaning:
        missing = self._as_missing(text, decimal_comma)
        if missing is not None:
            return missing
        number = numeral(text, decimal_comma)
        if number is not None and self._in_range(float(number)):
            return float(number)
        if number is None and readings(text):
            return HAS_MARKS
        if is_censored(text):
            return _censored(text)
        reason = "which is not a finite number" if number is None else f"which is beyond {MAX_MAGNITUDE:g}"
        return Rejection(reason, f"Correct it, name it with --missing, or {OR_MISSING}")


@functools.lru_cache(1)  # most columns have the same
def _numbers_among(tokens: tuple[str, ...]) -> list[float]:
    return [float(number) for number in map(numeral, tokens) if number is not None]


class PositiveValues(ContinuousValues):
    """Codes a continuous variable whose logarithm the model describes."""

    def _in_range(self, values: Floats | float) -> Bools:
        return (values > 0) & (values <= MAX_MAGNITUDE)

    def _interpret(self, text: str, decimal_comma: bool) -> Meaning:
        meaning = super()._interpret(text, decimal_comma)
        number = numeral(text, decimal_comma)
        if isinstance(meaning, Rejection) and number is not None and float(number) <= 0:
            fix = "Remove `log: true` from the variable, or if this value stands for a blank, name it in `missing`."
            return Rejection("which is not positive, so it has no logarithm", fix)
        return meaning


class Weights(ContinuousValues):
    """Codes the column of weights, which may be neither blank nor negative."""

    def __init__(self) -> None:
        super().__init__(tokens=())

    def _in_range(self, values: Floats | float) -> Bools:
        return (values >= 0) & (values <= MAX_WEIGHT)

    def _interpret(self, text: str, decimal_comma: bool) -> Meaning:
        number = numeral(text, decimal_comma)
        if number is not None and self._in_range(float(number)):
            return float(number)
        if number is None and readings(text):
            return HAS_MARKS
        fix = f"Give each row a number from 0 to {MAX_WEIGHT:g}."
        return Rejection("which is not a weight", fix, may_be_missing=False)


def plain_values(texts: Sequence[str], decimal_comma: bool) -> Floats:
    """The number that each text spells, or NaN."""
    if decimal_comma:
        texts = [text.replace(",", ".") for text in texts]
    values = np.fromiter(map(_plain_float, texts), float, len(texts))
    return np.where(np.abs(values) <= MAX_MAGNITUDE, values, math.nan)


def _plain_float(text: str) -> float:
    """The number that a text spells in the plainest way, or NaN."""
    if not text.isascii() or "_" in text:  # float() would take 1_000, and the digits of every script
        return math.nan
    try:
        return float(text)
    except ValueError:
        return math.nan
