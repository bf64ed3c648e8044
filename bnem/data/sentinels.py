"""Sentinel codes: the words and numbers, such as -999, that programs and typists write for a blank."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.errors import Place
from bnem.text import folded, numeral

_LONGEST_CODE = 12  # digits
_LIMITS_OF_INTEGERS = (-(2**31), -(2**15), 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1)
# Of well logs and of gridded data.
_FILL_VALUES = (
    999.25,
    1e20,
    9.999e20,
    1e30,
    1e36,
    9.96921e36,
    9.969209968386869e36,
    3.4028235e38,
    3.4028234663852886e38,
)

_FAR = 3  # times the size of every other number
_FAR_IF_REPEATED = 1.25  # a tail does not end in the same number several times
_FAR_AMONG_FEW = 20
_REPEATED = 3  # cells
_FEW_OTHERS = 4  # cells; among fewer, any number may stand out
_MANY_OTHERS = 30  # cells
_SMALLEST_SURE_NEGATIVE = -77  # -1 or -9 may well be real
_SURE_EVEN_ALONE = -999

_SURVEY_CODE = 9  # for a blank, on a scale that stops well short of it
_HIGHEST_POINT_OF_A_SCALE = 5

_SENTINEL_WORD = re.compile(
    r"""\.[a-z_]?                                                   # Stata and SAS
      | \#\S+[!?] | \#(?:na|nv|n/[adbv]|n/a\ n/a|\#{3,}) | err:\d+  # spreadsheets, in any language
      | -nan | nan\(ind\) | -?1\.\#(?:ind|qnan) | undefined         # programs
      | n\.a\.? | n\\a | missing | \.\.\.? | \?\?+
      | [(<\[] (?:na|n/a|nan|null|none|missing|blank|empty) [)>\]]
    """,
    re.VERBOSE,
)
_DASHES = re.compile("[-\N{EN DASH}\N{EM DASH}]{1,3}")


def _sentinel_codes() -> frozenset[float]:
    """The numbers that stand for blanks in surveys and instruments: 99, 998, 8888, -999.9 and so on."""
    texts = []
    for digits in range(2, _LONGEST_CODE + 1):
        nines = "9" * digits
        texts += [nines, nines[:-1] + "8", nines[:-1] + "7", "8" * digits, "7" * digits, nines + ".9", nines + ".99"]
    sizes = [*map(float, texts), *_FILL_VALUES]
    return frozenset([*sizes, *(-size for size in sizes), -1, -7, -8, -9, *_LIMITS_OF_INTEGERS])


SENTINEL_CODES = _sentinel_codes()


def is_sentinel_alone(value: float) -> bool:
    """Whether a number such as -999 seems to stand for a blank, with no others to compare it with."""
    return value in SENTINEL_CODES and value <= _SURE_EVEN_ALONE


def is_sentinel_word(text: str) -> bool:
    """Whether the text, among numbers, is how some program or typist writes a blank."""
    return bool(_SENTINEL_WORD.fullmatch(folded(text)) or _DASHES.fullmatch(text)) or text in ("None", "NaT")


class _OtherValues(NamedTuple):
    """The range of a column's values, apart from those that may be sentinel codes."""

    low: float = math.inf
    high: float = -math.inf
    cells: int = 0

    def joined(self, more: "_OtherValues") -> "_OtherValues":
        return _OtherValues(min(self.low, more.low), max(self.high, more.high), self.cells + more.cells)


def _is_far(code: float, cells: int, others: _OtherValues, measured: bool) -> bool:
    """Whether a sentinel code, met in so many cells, lies too far from the other numbers to be one of them.

    `measured` says that the column holds measurements, and not a few values such as prices that each repeat.
    """
    if not others.cells:
        return code <= _SURE_EVEN_ALONE
    if others.low <= code <= others.high:
        return False
    if code == -1:  # beside 0, or beside 1 alone, it is a point of a scale
        return cells >= _REPEATED and others.low >= 1 and others.high > 1
    if code < 0 <= others.low:
        return code <= _SMALLEST_SURE_NEGATIVE or (cells > 1 and others.cells >= _FEW_OTHERS)
    size = max(abs(others.low), abs(others.high))
    if others.cells < _FEW_OTHERS:
        return measured and others.cells > 1 and abs(code) >= max(_FAR_AMONG_FEW * size, -_SURE_EVEN_ALONE)
    is_spike = measured and cells >= _REPEATED and others.cells >= _MANY_OTHERS
    ratio = _FAR_IF_REPEATED if is_spike else _FAR
    if 0 < code < others.low:  # such as 99 among years
        return ratio * code < others.low and others.low - code > _FAR * (others.high - others.low) > 0
    return abs(code) > ratio * size


class _Occurrences(NamedTuple):
    """Where a value was first met, and in how many cells."""

    place: Place
    cells: int


@dataclass
class SentinelCodes:
    """The usual sentinel codes at the two ends of a numeric column, and the range of its other values.

    Those of consecutive parts of the data add up.
    """

    others: _OtherValues = field(default_factory=_OtherValues)
    codes: dict[float, _Occurrences] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Floats, lines: Ints, place: Place) -> "SentinelCodes":
        """Those of some rows' values, among which NaN is a blank."""
        found = cls()
        known = len(values) - int(np.count_nonzero(np.isnan(values)))
        while known:
            low = float(np.fmin.reduce(values))
            high = float(np.fmax.reduce(values))
            if low not in SENTINEL_CODES and high not in SENTINEL_CODES:
                found.others = _OtherValues(low, high, known)
                break
            code = low if low in SENTINEL_CODES else high
            rows = values == code
            cells = int(np.count_nonzero(rows))
            found.codes[code] = _Occurrences(place._replace(line=int(lines[rows.argmax()])), cells)
            known -= cells
            values = np.where(rows, math.nan, values)
        return found

    def __add__(self, later: "SentinelCodes") -> "SentinelCodes":
        codes = dict(self.codes)
        for code, met in later.codes.items():
            earlier = codes.get(code, _Occurrences(met.place, cells=0))
            codes[code] = _Occurrences(earlier.place, earlier.cells + met.cells)
        return SentinelCodes(self.others.joined(later.others), codes)

    def far_codes(self) -> Iterator[tuple[float, _Occurrences]]:
        """The codes that lie so far from the other values that they seem to stand for blanks."""
        for code, met in sorted(self.codes.items()):
            if _is_far(code, met.cells, self.others, measured=True):
                yield code, met


def sentinel_states(counts: Mapping[str, int]) -> list[str]:
    """The states that seem to stand for blanks, given the rows in each."""
    return [*_sentinel_words(list(counts)), *_sentinel_numbers(counts)]


def _sentinel_words(states: Sequence[str]) -> list[str]:
    suspects = [state for state in states if is_sentinel_word(state)]
    others = [state for state in states if state not in suspects]
    if others and all(numeral(state) is not None or state in ("True", "False") for state in others):
        return suspects
    # Among words, None may be an answer, and so may a dash beside a plus.
    has_plus = any("+" in state for state in others)
    return [
        state
        for state in suspects
        if _SENTINEL_WORD.fullmatch(folded(state)) or (_DASHES.fullmatch(state) and not has_plus)
    ]


def _sentinel_numbers(counts: Mapping[str, int]) -> list[str]:
    numbers = {state: float(number) for state in counts if (number := numeral(state)) is not None}
    suspects = [state for state, value in numbers.items() if value in SENTINEL_CODES]
    values = sorted(value for state, value in numbers.items() if state not in suspects)
    words = [state for state in counts if state not in numbers and not is_sentinel_word(state)]
    if not values:  # as in yes, no, -99
        return [state for state in suspects if words and abs(numbers[state]) >= _SURVEY_CODE]

    rows = sum(counts[state] for state in numbers if state not in suspects)
    others = _OtherValues(values[0], values[-1], rows)
    far = [state for state in suspects if _is_far(numbers[state], counts[state], others, measured=False)]
    if values[-1] == _SURVEY_CODE and _is_short_scale(values[:-1]):
        far += [state for state, value in numbers.items() if value == _SURVEY_CODE and counts[state] > 1]
    return far


def _is_short_scale(values: Sequence[float]) -> bool:
    """Whether the sorted values are 0, 1, ... or 1, 2, ..., and few."""
    if len(values) < 2 or values[0] not in (0, 1) or values[-1] > _HIGHEST_POINT_OF_A_SCALE:
        return False
    return list(values) == list(range(int(values[0]), int(values[-1]) + 1))
