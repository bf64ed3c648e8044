"""Limited-memory BFGS with the EM step as its preconditioner.

An E-step gives the gradient for free, and the EM step is about that gradient times the inverse of the complete-data
information. The remembered steps supply what EM ignores: the information that the blanks take away.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from bnem.learning.problem import Slope
from bnem.runtime.arrays import Floats

_MOST_PAIRS = 10
_HISTORY_BYTES = 200_000_000
_LARGEST_STRETCH = 3


class _Pair(NamedTuple):
    moved: Floats
    gradient_drop: Floats
    step_drop: Floats
    curvature: float


def _dot(left: Floats, right: Floats) -> float:
    return float(np.einsum("i,i->", left, right))  # not BLAS, whose sums depend on its number of threads


class Accelerator:
    def __init__(self, size: int) -> None:
        self._pairs: deque[_Pair] = deque(maxlen=min(_MOST_PAIRS, max(1, _HISTORY_BYTES // (24 * size + 1))))
        self._last: Slope | None = None

    def forget(self) -> None:
        self._pairs.clear()

    def propose(self, slope: Slope) -> tuple[Floats | None, float]:
        """A move, or None where nothing better than the EM step is known, and the first-order gain of either."""
        self._remember(slope)
        plain_gain = _dot(slope.gradient, slope.step)
        if not self._pairs:
            return None, plain_gain
        gradient, move, shares = slope.gradient.copy(), slope.step.copy(), []
        for pair in reversed(self._pairs):
            shares.append(_dot(pair.moved, gradient) / pair.curvature)
            gradient -= shares[-1] * pair.gradient_drop
            move -= shares[-1] * pair.step_drop
        newest = self._pairs[-1]
        if (plain_curvature := _dot(newest.gradient_drop, newest.step_drop)) > 0:
            move *= min(max(newest.curvature / plain_curvature, 1), _LARGEST_STRETCH)
        for pair, share in zip(self._pairs, reversed(shares)):
            move += (share - _dot(pair.gradient_drop, move) / pair.curvature) * pair.moved
        if not 0 < (gain := _dot(slope.gradient, move)) < np.inf:
            self.forget()
            return None, plain_gain
        return move, gain

    def _remember(self, slope: Slope) -> None:
        last, self._last = self._last, slope
        if last is not None:
            moved, drop = slope.position - last.position, last.gradient - slope.gradient
            if (curvature := _dot(moved, drop)) > 1e-280:
                self._pairs.append(_Pair(moved, drop, last.step - slope.step, curvature))
            else:
                self.forget()
