"""One column's texts to codes or numbers."""

import bisect
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnem.cases.block import BLANK, FIRST_SUBSET, Subset
from bnem.cases.text import Matcher, numeral, state_name, trimmed, unguarded
from bnem.errors import listing
from bnem.model.variable import Variable

MAX_FOUND_STATES = 1000
MAX_SUBSETS = 30_000
MAX_WEIGHT = 1e18
MAX_MAGNITUDE = 1e150  # so that squares stay finite

_REMEMBERED_TEXTS = 5000
_OR_MISSING = "pass --unknown missing."


class Rejection(NamedTuple):
    reason: str  # completes: column C has "text", ...
    fix: str
    unknown: bool = True  # --unknown missing applies


class Token(NamedTuple):
    text: str


class Coded(NamedTuple):
    values: NDArray[Any]  # [text]
    tokens: dict[int, str]
    rejections: dict[int, Rejection]


class Coder:
    blank: float = BLANK
    dtype: type = np.int16

    def __init__(self, tokens: Sequence[str]) -> None:
        self._tokens = Matcher(((token, token) for token in tokens), numeric=True)
        self._seen: dict[tuple[str, bool], float | Token | Rejection] = {}

    def code(self, texts: Sequence[str], decimal_comma: bool) -> Coded:
        coded = Coded(np.full(len(texts), self.blank, self.dtype), {}, {})
        for index, text in enumerate(texts):
            meaning = self._seen.get((text, decimal_comma))
            if meaning is None:
                meaning = self._interpret(text, decimal_comma)
                if len(self._seen) < _REMEMBERED_TEXTS:
                    self._seen[text, decimal_comma] = meaning
            if isinstance(meaning, Token):
                coded.tokens[index] = meaning.text
            elif isinstance(meaning, Rejection):
                coded.rejections[index] = meaning
            else:
                coded.values[index] = meaning
        return coded

    def _as_missing(self, text: str, decimal_comma: bool) -> float | Token | None:
        if not trimmed(text):
            return self.blank
        return Token(min(found)) if (found := self._tokens.find(text, decimal_comma)) else None

    def _interpret(self, text: str, decimal_comma: bool) -> float | Token | Rejection:
        raise NotImplementedError


class DeclaredStates(Coder):
    def __init__(self, variable: Variable, position: int, tokens: Sequence[str], subsets: dict[Subset, int]) -> None:
        super().__init__(tokens)
        self.variable, self.position, self.subsets = variable, position, subsets
        spellings = [
            (text, index)
            for index, state in enumerate(variable.states)
            for text in (state, *variable.values.get(state, ()))
        ]
        if variable.bins:  # a number is a measurement, even where a state is named like one
            spellings = [
                (text, index) for text, index in spellings if numeral(text) is None or text not in variable.states
            ]
        self._states = Matcher(spellings, numeric=True)

    def _interpret(self, text: str, decimal_comma: bool) -> float | Token | Rejection:
        found = self._states.find(text, decimal_comma)
        if len(found) == 1:
            return min(found)
        if found and trimmed(text):
            candidates = listing(self.variable.states[index] for index in sorted(found))
            return Rejection(f"which could be any of: {candidates}", f"Spell it as declared, or {_OR_MISSING}")
        if (missing := self._as_missing(text, decimal_comma)) is not None:
            return missing
        parts = [self._state_of(part, decimal_comma) for part in unguarded(text).split("|")]
        if None not in parts:
            return self._partly_known({part for part in parts if part is not None})
        legal = f"{'neither a number nor' if self.variable.bins else 'not'} one of: {listing(self.variable.states, 20)}"
        return Rejection(f"which is {legal}", f"Add it to the states, or {_OR_MISSING}")

    def _state_of(self, text: str, decimal_comma: bool) -> int | None:
        if len(found := self._states.find(text, decimal_comma)) == 1:
            return min(found)
        number = numeral(text, decimal_comma) if self.variable.bins else None
        return None if number is None else bisect.bisect_right(self.variable.bins, float(number))

    def _partly_known(self, states: set[int]) -> float | Rejection:
        if len(states) == 1:
            return min(states)
        if len(states) == len(self.variable.states):
            return BLANK
        subset = Subset(self.position, tuple(sorted(states)))
        if subset not in self.subsets and len(self.subsets) == MAX_SUBSETS:
            return Rejection(f"past the limit of {MAX_SUBSETS:,} distinct partly known values", "Use fewer.", False)
        return FIRST_SUBSET - self.subsets.setdefault(subset, len(self.subsets))


class FoundStates(Coder):
    """Numbers the states in order of appearance."""

    def __init__(self, tokens: Sequence[str]) -> None:
        super().__init__(tokens)
        self.states: dict[str, int] = {}

    def _interpret(self, text: str, decimal_comma: bool) -> float | Token | Rejection:
        if (missing := self._as_missing(text, decimal_comma)) is not None:
            return missing
        state = state_name(unguarded(trimmed(text)), decimal_comma)
        if state not in self.states and len(self.states) == MAX_FOUND_STATES:
            return TOO_MANY_STATES
        return self.states.setdefault(state, len(self.states))


TOO_MANY_STATES = Rejection(
    f"which is past the limit of {MAX_FOUND_STATES:,} states taken from one column",
    "Leave an identifier out of the model; give a measurement `bins`.",
    unknown=False,
)


class Numbers(Coder):
    blank = math.nan
    dtype = np.float64

    def __init__(self, tokens: Sequence[str]) -> None:
        super().__init__(tokens)
        self._numeric_tokens = [float(number) for token in tokens if (number := numeral(token)) is not None]

    def code(self, texts: Sequence[str], decimal_comma: bool) -> Coded:
        """Numbers seldom repeat, so the ordinary ones are converted at once and only the rest are interpreted."""
        values = np.fromiter(map(_plain_float, texts), float, len(texts))
        odd = np.flatnonzero(~self._ordinary(values) | np.isin(values, self._numeric_tokens)).tolist()
        rest = super().code([texts[index] for index in odd], decimal_comma)
        values[odd] = rest.values
        tokens = {odd[index]: token for index, token in rest.tokens.items()}
        return Coded(values, tokens, {odd[index]: rejection for index, rejection in rest.rejections.items()})

    def _ordinary(self, values: Any) -> Any:
        return np.abs(values) <= MAX_MAGNITUDE

    def _interpret(self, text: str, decimal_comma: bool) -> float | Token | Rejection:
        if (missing := self._as_missing(text, decimal_comma)) is not None:
            return missing
        number = numeral(text, decimal_comma)
        if number is not None and self._ordinary(float(number)):
            return float(number)
        reason = "which is not a finite number" if number is None else f"which is beyond {MAX_MAGNITUDE:g}"
        return Rejection(reason, f"Correct it, name it with --missing, or {_OR_MISSING}")


class Weights(Numbers):
    def __init__(self) -> None:
        super().__init__(())

    def _ordinary(self, values: Any) -> Any:
        return (values >= 0) & (values <= MAX_WEIGHT)

    def _interpret(self, text: str, decimal_comma: bool) -> float | Token | Rejection:
        number = numeral(text, decimal_comma)
        if number is not None and self._ordinary(float(number)):
            return float(number)
        return Rejection("which is not a weight", f"Give each row a number from 0 to {MAX_WEIGHT:g}.", unknown=False)


def _plain_float(text: str) -> float:
    try:
        return float(text) if text.isascii() and "_" not in text else math.nan
    except ValueError:
        return math.nan


class DecimalMarks:
    """Notices a column in which 1.234 or 1,234 may be thousands, because other cells use the other mark."""

    _FRACTION = re.compile(r"^\s*[+-]?(?:[1-9][0-9]{0,2}([.,])[0-9]{3}|[0-9]*([.,])[0-9]+)\s*$", re.MULTILINE)

    def __init__(self) -> None:
        self._grouped: dict[str, str] = {}
        self._decimal: Counter[str] = Counter()

    def doubtful(self, texts: Sequence[str]) -> str | None:
        for match in self._FRACTION.finditer("\n".join(texts)):
            if match[1]:
                self._grouped.setdefault(match[1], match[0].strip())
            else:
                self._decimal[match[2]] += 1
        for mark, other in (".,", ",."):
            if mark in self._grouped and not self._decimal[mark] and (self._decimal[other] or other in self._grouped):
                return self._grouped[mark]
        return None
