"""Steps that are longer than EM's, each kept only if it raises the objective."""

import math
from typing import Generic

from bnem.arrays import Floats
from bnem.learning.acceleration import Accelerator
from bnem.learning.problem import Asking, Estimate, Problem, Slope, Statistics
from bnem.learning.run import Limits, Run

_PASSES_BETWEEN_LIFTS = 25  # after lifts have failed
_SHORTEST_RETRY = 0.1  # as a share of a move that failed


class LongerSteps(Generic[Statistics]):
    """Tries the accelerator's move, or lifts small probabilities that EM raises only slowly."""

    def __init__(self, problem: Problem[Statistics], limits: Limits, size: int) -> None:
        self.problem = problem
        self.limits = limits
        self.accelerator = Accelerator(size)
        self.promised_little = False  # the last move was not expected to gain enough to matter
        self.exhausted = limits.plain  # that, or it failed, or no pass is left for it
        self.next_lift = 0  # the pass from which lifts are tried

    def take(self, run: Run[Statistics], successor: Floats, settled: bool) -> Asking[Statistics, bool]:
        """Advance the run by a longer step, if one is found."""
        if self.limits.plain:
            return False
        slope = self.problem.slope(run.final, successor)
        move, promised = self.accelerator.propose(slope)
        self.promised_little = promised < self.limits.gain
        self.exhausted = self.promised_little or self._one_pass_left(run)
        if self.exhausted and settled:
            return False
        if self.exhausted and (yield from self._lift(run, successor)):
            return True
        if move is None:
            return False
        if (yield from self._extrapolate(run, successor, slope, move, promised)):
            return True
        self.accelerator.forget()
        self.exhausted = True
        return False

    def _lift(self, run: Run[Statistics], successor: Floats) -> Asking[Statistics, bool]:
        if run.iterations < self.next_lift:
            return False
        for point in self.problem.lifts(run.final, successor):
            lifted = yield from self._try(run, point)
            if self._accept(run, lifted, least_gain=0):
                self.accelerator = Accelerator(len(successor))  # what it remembers is of another place
                return True
        self.next_lift = run.iterations + _PASSES_BETWEEN_LIFTS
        return False

    def _extrapolate(
        self, run: Run[Statistics], successor: Floats, slope: Slope, move: Floats, promised: float
    ) -> Asking[Statistics, bool]:
        """Try the whole move, and then a part of it."""
        before = run.final.objective
        least_gain = -self.problem.rounding * abs(before)
        whole = yield from self._try(run, self.problem.moved(successor, slope, move))
        if whole is None:
            return False
        if self._accept(run, whole, least_gain):
            return True
        # Go to the peak of the parabola through what is now known.
        shortfall = promised + (before - whole.objective)
        share = promised / (2 * shortfall) if shortfall > 0 else 0
        part = yield from self._try(run, self.problem.moved(successor, slope, max(share, _SHORTEST_RETRY) * move))
        return self._accept(run, part, least_gain)

    def _one_pass_left(self, run: Run[Statistics]) -> bool:
        """The last pass is kept for a plain step."""
        return run.iterations + 1 >= self.limits.max_iter

    def _try(self, run: Run[Statistics], point: Floats) -> Asking[Statistics, Estimate[Statistics] | None]:
        if self._one_pass_left(run) or self.limits.expired:
            return None
        run.iterations += 1
        return (yield point)

    @staticmethod
    def _accept(run: Run[Statistics], estimate: Estimate[Statistics] | None, least_gain: float) -> bool:
        if estimate is None or not least_gain < estimate.objective - run.final.objective < math.inf:
            return False
        run.advance(estimate, source=None)
        return True
