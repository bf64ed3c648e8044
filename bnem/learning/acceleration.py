"""Limited-memory BFGS with the EM step as its preconditioner.

An E-step gives the gradient for free, and the EM step is about that gradient times the inverse of the complete-data
information. The remembered steps supply what EM ignores: the information that the blanks take away.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats

_MOST_PAIRS = 10
_HISTORY_BYTES = 200_000_000
_PAIR_BYTES_PER_PARAMETER = 24  # a pair holds three vectors of 8-byte floats
_LARGEST_STRETCH = 3  # of the EM step
_LEAST_CURVATURE = 1e-280  # dividing by less could overflow


class Slope(NamedTuple):
    """The gradient and the EM step at some parameters, all in coordinates that suit extrapolation."""

    position: Floats
    gradient: Floats  # of the objective
    step: Floats  # to where the M-step leads


class _Pair(NamedTuple):
    """What changed from one iteration to the next."""

    moved: Floats  # the later position less the earlier
    gradient_drop: Floats  # the earlier gradient less the later
    step_drop: Floats  # the earlier EM step less the later
    curvature: float  # moved . gradient_drop


class Proposal(NamedTuple):
    """A move in the coordinates of a `Slope`, and what it is expected to gain."""

    move: Floats | None  # None where nothing better than the EM step is known
    gain: float  # in the objective, to first order: of the move, or else of the EM step


def _dot(left: Floats, right: Floats) -> float:
    return float(np.einsum("i,i->", left, right))  # not BLAS, whose sums depend on its number of threads


class Accelerator:
    """Remembers the latest steps of EM over `size` parameters, and proposes a longer step from them."""

    def __init__(self, size: int) -> None:
        affordable = _HISTORY_BYTES // (_PAIR_BYTES_PER_PARAMETER * size + 1)  # the size may be 0
        self._pairs: deque[_Pair] = deque(maxlen=min(_MOST_PAIRS, max(1, affordable)))
        self._last: Slope | None = None

    def forget(self) -> None:
        """Drop the remembered steps, which have misled it."""
        self._pairs.clear()

    def propose(self, slope: Slope) -> Proposal:
        """The move to try from the position of a slope, which is also remembered."""
        self._remember(slope)
        if self._pairs:
            move = self._quasi_newton_move(slope)
            gain = _dot(slope.gradient, move)
            if 0 < gain < np.inf:
                return Proposal(move, gain)
            self.forget()
        return Proposal(None, _dot(slope.gradient, slope.step))

    def _quasi_newton_move(self, slope: Slope) -> Floats:
        """The two-loop recursion of L-BFGS.

        Between its loops the preconditioner is applied to what is left of the gradient. The preconditioner is known
        only by the EM steps that it gave, so the first loop takes from the step whatever it takes from the gradient.
        """
        gradient = slope.gradient.copy()
        move = slope.step.copy()
        shares = []
        for pair in reversed(self._pairs):
            share = _dot(pair.moved, gradient) / pair.curvature
            gradient -= share * pair.gradient_drop
            move -= share * pair.step_drop
            shares.append(share)
        move *= self._stretch()
        for pair, share in zip(self._pairs, reversed(shares)):
            move += (share - _dot(pair.gradient_drop, move) / pair.curvature) * pair.moved
        return move

    def _stretch(self) -> float:
        """How many times too short the EM step was, along the newest pair."""
        newest = self._pairs[-1]
        plain_curvature = _dot(newest.gradient_drop, newest.step_drop)
        if plain_curvature > 0:
            return min(max(newest.curvature / plain_curvature, 1), _LARGEST_STRETCH)
        return 1

    def _remember(self, slope: Slope) -> None:
        last = self._last
        self._last = slope
        if last is None:
            return
        moved = slope.position - last.position
        gradient_drop = last.gradient - slope.gradient
        curvature = _dot(moved, gradient_drop)
        if curvature > _LEAST_CURVATURE:
            self._pairs.append(_Pair(moved, gradient_drop, last.step - slope.step, curvature))
        else:
            self.forget()
