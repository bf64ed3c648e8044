"""Keeping filled values inside the limits that a column showed in the fit. A normal distribution has none."""

import math
from collections.abc import Iterator

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.errors import Notice, counted
from bnem.model.record import RecordedRange

_STRETCHES = 8
_BISECTIONS = 24
_LEAST_OBSERVED = 20  # fewer values may share a sign by chance


class Limits:
    """One continuous variable's limits, if it has any, and what its observed and its filled values have shown."""

    def __init__(self, name: str, recorded: RecordedRange | None) -> None:
        self.name = name
        self._had_signs = (False, False) if recorded is None else (recorded["least"] < 0, recorded["greatest"] > 0)
        self.lower, self.upper = self._ends = -math.inf, math.inf
        if recorded is not None:
            self.lower, self.upper = recorded.get("lower", -math.inf), recorded.get("upper", math.inf)
            # A value past 0 becomes the nearest that the column had, since 0 itself may be impossible.
            self._ends = (
                recorded["least"] if "lower" in recorded else -math.inf,
                recorded["greatest"] if "upper" in recorded else math.inf,
            )
        # Each is [below, above]: counts of values on either side of 0, or past either limit.
        self._observed_signs, self._filled_signs, self._observed_past, self._filled_past = np.zeros((4, 2), int)

    def applied(self, values: Floats, observed: Bools, filled: Bools) -> Floats:
        """The values [row, draw], with those of the `filled` rows inside the limits. Call it in the rows' order."""
        seen = values[:, 0][observed]
        self._observed_signs += _past(seen, 0, 0)
        self._observed_past += _past(seen, self.lower, self.upper)
        outside = filled & ((values < self.lower) | (values > self.upper)).any(axis=1)
        if outside.any():
            self._filled_past += _past(values[outside], self.lower, self.upper)
            values = values.copy()
            values[outside] = _confined(values[outside], *self._ends)
        self._filled_signs += _past(values[filled], 0, 0)
        return values

    def notices(self) -> Iterator[Notice]:
        """The doubts that are left: a limit that these rows do not keep, or a sign that only the filled values have."""
        for side, (word, limit) in enumerate((("below", self.lower), ("above", self.upper))):
            if self._observed_past[side] and self._filled_past[side]:
                message = (
                    f"{self.name} was never {word} {limit:g} in the fit, so filled values are held there. "
                    f"But this data has {counted(self._observed_past[side], 'value')} {word} it."
                )
                advice = "Correct those values, or fit the model to this data too."
                yield Notice("out-of-range", message, self.name, advice=advice, stops=True)
        for side, sign in enumerate(("negative", "positive")):
            only_filled = self._filled_signs[side] and not self._observed_signs[side] and not self._had_signs[side]
            if only_filled and self._observed_signs[1 - side] >= _LEAST_OBSERVED:
                count = counted(self._filled_signs[side], f"{sign} value")
                message = f"{self.name} would be filled with {count}, and the data has none."
                advice = "Fit the model to this data, so that it knows the column's limits, or use `log: true`."
                yield Notice("wrong-sign", message, self.name, advice=advice, stops=True)


def _past(values: Floats, lower: float, upper: float) -> tuple[int, int]:
    return int(np.count_nonzero(values < lower)), int(np.count_nonzero(values > upper))


def _confined(draws: Floats, lower: float, upper: float) -> Floats:
    """Draws [row, draw] between two limits, where each row keeps its mean and its spread as far as those allow.

    Clipping alone would move the mean inwards and narrow the spread. So a row is first stretched and shifted outwards.
    """
    means, sds = draws.mean(axis=1, keepdims=True), draws.std(axis=1, keepdims=True)
    if draws.shape[1] == 1:
        return np.clip(draws, lower, upper)
    for _ in range(_STRETCHES):
        clipped = np.clip(draws, lower, upper)
        spread = np.maximum(clipped.std(axis=1, keepdims=True), sds / 2)
        draws = means + (draws - clipped.mean(axis=1, keepdims=True)) * sds / np.where(spread > 0, spread, 1)
    low, high = means - draws.max(axis=1, keepdims=True), means - draws.min(axis=1, keepdims=True)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        too_high = np.clip(draws + middle, lower, upper).mean(axis=1, keepdims=True) > means
        low, high = np.where(too_high, low, middle), np.where(too_high, middle, high)
    return np.clip(np.where((lower < means) & (means < upper), draws + low, means), lower, upper)
