"""What the ends of a column of numbers give away: a code for a blank such as -999, or a row of totals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.errors import Place

_LONGEST_CODE = 12  # digits
_LIMITS_OF_INTEGERS = (-(2**31), -(2**15), 2**15 - 1, 2**16 - 1, 2**31 - 1)

_FAR = 3  # times the size of every other number
_FAR_IF_REPEATED = 1.25  # a tail does not end in the same number several times
_REPEATED = 3  # cells
_FEW_OTHERS = 4  # cells; among fewer, any number may stand out
_MANY_OTHERS = 30  # cells
_SMALLEST_SURE_NEGATIVE = -77  # -1 or -9 may well be real
_LEAST_TERMS_OF_A_TOTAL = 5
_ROUNDING_OF_A_TOTAL = 1e-4  # relative


def _usual_codes() -> frozenset[float]:
    """The numbers that stand for blanks in surveys and instruments: 99, 998, 8888, -999.9 and so on."""
    texts = []
    for digits in range(2, _LONGEST_CODE + 1):
        nines = "9" * digits
        texts += [nines, nines[:-1] + "8", nines[:-1] + "7", "8" * digits, "7" * digits, nines + ".9", nines + ".99"]
    sizes = [float(text) for text in texts]
    return frozenset([*sizes, *(-size for size in sizes), -1, -7, -8, -9, *_LIMITS_OF_INTEGERS])


USUAL_CODES = _usual_codes()


class Others(NamedTuple):
    """The numbers of a column that are not suspected of being codes."""

    low: float = math.inf
    high: float = -math.inf
    cells: int = 0

    def joined(self, more: "Others") -> "Others":
        return Others(min(self.low, more.low), max(self.high, more.high), self.cells + more.cells)


def is_far(code: float, cells: int, others: Others, measured: bool) -> bool:
    """Whether a usual code, met in so many cells, lies too far from the other numbers to be one of them.

    `measured` says that the column holds measurements, and not a few values such as prices that each repeat.
    """
    if not others.cells or others.low <= code <= others.high:
        return False
    if code == -1:  # beside 0, or beside 1 alone, it is a point of a scale
        return cells >= _REPEATED and others.low >= 1 and others.high > 1
    if code < 0 <= others.low:
        return code <= _SMALLEST_SURE_NEGATIVE or (cells > 1 and others.cells >= _FEW_OTHERS)
    if others.cells < _FEW_OTHERS:
        return False
    is_spike = measured and cells >= _REPEATED and others.cells >= _MANY_OTHERS
    ratio = _FAR_IF_REPEATED if is_spike else _FAR
    if 0 < code < others.low:  # such as 99 among years
        return ratio * code < others.low and others.low - code > _FAR * (others.high - others.low) > 0
    return abs(code) > ratio * max(abs(others.low), abs(others.high))


class Sighting(NamedTuple):
    """Where a number was first met, and in how many cells."""

    place: Place
    cells: int


@dataclass
class Extremes:
    """The ends of one numeric column. Those of consecutive parts of the data add up."""

    others: Others = field(default_factory=Others)
    codes: dict[float, Sighting] = field(default_factory=dict)  # the usual codes that lay outside the others
    total: float = 0  # NaN once a number is negative
    terms: int = 0  # the positive numbers in the total
    last: float = math.nan
    last_place: Place | None = None

    @classmethod
    def of(cls, values: Floats, lines: Ints, place: Place) -> "Extremes":
        """The ends of some rows' values, among which NaN is a blank."""
        known = len(values) - int(np.count_nonzero(np.isnan(values)))
        if not known:
            return cls()
        extremes = cls()
        low = float(np.fmin.reduce(values))
        high = float(np.fmax.reduce(values))
        if low < 0:
            extremes.total = math.nan
        else:
            extremes._add_up(values, lines, place)

        while low in USUAL_CODES or high in USUAL_CODES:
            code = low if low in USUAL_CODES else high
            rows = values == code
            cells = int(np.count_nonzero(rows))
            extremes.codes[code] = Sighting(place._replace(line=int(lines[rows.argmax()])), cells)
            known -= cells
            values = np.where(rows, math.nan, values)
            low = float(np.fmin.reduce(values))
            high = float(np.fmax.reduce(values))
        if known:
            extremes.others = Others(low, high, known)
        return extremes

    def _add_up(self, values: Floats, lines: Ints, place: Place) -> None:
        self.total = float(np.fmax(values, 0).sum())  # fmax turns a blank into 0
        self.terms = int(np.count_nonzero(values > 0))
        row = len(values) - 1 - int(np.isnan(values)[::-1].argmin())
        self.last = float(values[row])
        self.last_place = place._replace(line=int(lines[row]))

    def __add__(self, later: "Extremes") -> "Extremes":
        codes = dict(self.codes)
        for code, sighting in later.codes.items():
            earlier = codes.get(code, Sighting(sighting.place, cells=0))
            codes[code] = Sighting(earlier.place, earlier.cells + sighting.cells)
        ending = self if later.last_place is None else later
        return Extremes(
            others=self.others.joined(later.others),
            codes=codes,
            total=self.total + later.total,
            terms=self.terms + later.terms,
            last=ending.last,
            last_place=ending.last_place,
        )

    def far_codes(self) -> Iterator[tuple[float, Sighting]]:
        """The numbers that seem to stand for blanks."""
        for code, sighting in sorted(self.codes.items()):
            if is_far(code, sighting.cells, self.others, measured=True):
                yield code, sighting

    @property
    def ends_in_total(self) -> bool:
        """Whether the last number is the sum of those before it."""
        if self.terms <= _LEAST_TERMS_OF_A_TOTAL:
            return False
        return math.isclose(self.total, 2 * self.last, rel_tol=_ROUNDING_OF_A_TOTAL)
