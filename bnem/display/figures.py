"""How numbers are shown to people. A dash stands for one that is not known."""

import math
from collections.abc import Callable
from typing import NamedTuple

# With three decimals, anything outside these would be shown as 0 or as 1.
_ROUNDS_TO_ZERO = 0.0005
_ROUNDS_TO_ONE = 0.9995
_SMALLEST_P_VALUE = 1e-300  # a little above where floating point ends


class Listing(NamedTuple):
    """A small table under a title. Its first `labels` columns are text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int


def probability(p: float) -> str:
    """A probability to three decimals. It is never rounded to 0 or 1, which would claim certainty."""
    if math.isnan(p):
        return "-"
    if 0 < p < _ROUNDS_TO_ZERO:
        return f"{p:.0e}"
    if _ROUNDS_TO_ONE <= p < 1:
        return ">0.999"
    return f"{p:.3f}"


def p_value(p: float) -> str:
    """A p-value, shown as a probability is. One that is 0 has only underflowed."""
    return f"<{_SMALLEST_P_VALUE:.0e}" if p < _SMALLEST_P_VALUE else probability(p)


def difference(change: float) -> str:
    """A difference between probabilities, with its sign."""
    sign = "-" if change < 0 else "+"
    size = probability(abs(change))
    return size if change == 0 or math.isnan(change) else sign + size.replace(">", "")


def interval(low: float, high: float, shown: Callable[[float], str] = probability) -> str:
    """The two ends of an interval: 0.691 to 0.787."""
    return f"{shown(low)} to {shown(high)}"


def amount(n: float | None) -> str:
    """A count, which may be fractional: 1,250 or 12.5."""
    if n is None or math.isnan(n):
        return "-"
    return f"{n:,.1f}".removesuffix(".0")


def real(value: float | None) -> str:
    """Any number, to six significant digits."""
    return "-" if value is None else f"{value:.6g}"


def rough(value: float | None) -> str:
    """A number to four significant digits, or if it is in the thousands, to the nearest whole."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def percent(share: float) -> str:
    """A share as a percentage. A positive one is never rounded to 0."""
    return "<0.1%" if 0 < share < _ROUNDS_TO_ZERO else f"{share:.1%}"
