"""The EM loop, for every kind of model.

`theta` is all of a model's parameters as one vector, and `next_theta` is where the M-step leads from it.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from bnem.arrays import Floats
from bnem.learning.acceleration import Accelerator, Slope
from bnem.progress import announce
from bnem.threads import OutOfTime

Statistics = TypeVar("Statistics")

_ROUNDING = 1e-11  # by which, relatively, a plain step may seem to lower the objective
_LOSS_BY_ROUNDING = 1e-8  # and by which it may where a variance is tiny beside its values
_MOST_TOLERANCES_LOST = 1000  # so that a tolerance of 0 still makes every step
_MOST_HALVINGS = 11  # of a Newton step that has overshot
_PASSES_BETWEEN_LIFTS = 25  # after lifts have failed
_SHORTEST_RETRY = 0.1  # as a share of a move that failed


class Estimate(NamedTuple, Generic[Statistics]):
    """The result of an E-step."""

    theta: Floats
    log_likelihood: float
    objective: float  # the log-likelihood plus the log of the prior
    statistics: Statistics  # the expected sufficient statistics


class EmProblem(ABC, Generic[Statistics]):
    """A model and its data, as EM sees them: the two steps, and what is needed to take longer ones."""

    rounding = 0.0  # how far a longer step may seem to lower the objective, relatively, and still be kept

    @abstractmethod
    def e_step(self, theta: Floats) -> Estimate[Statistics]:
        """The objective at theta, and the expected sufficient statistics under it."""

    @abstractmethod
    def m_step(self, estimate: Estimate[Statistics]) -> Floats:
        """The parameters that suit the expected sufficient statistics best."""

    @abstractmethod
    def slope(self, estimate: Estimate[Statistics], next_theta: Floats) -> Slope:
        """The gradient and the EM step at an estimate."""

    @abstractmethod
    def moved(self, next_theta: Floats, slope: Slope, move: Floats) -> Floats:
        """The parameters at `slope.position + move`. Whatever is 0 or fixed in `next_theta` stays so."""

    def halved(self, estimate: Estimate[Statistics], next_theta: Floats) -> Floats | None:
        """Half the step, for when `next_theta` lowered the objective. None if the M-step is exact, and so cannot."""
        return None

    def settled(self, estimate: Estimate[Statistics], next_theta: Floats) -> bool:
        """Whether a small gain can be trusted to mean convergence. It cannot while a tiny probability is growing."""
        return True

    def lifts(self, estimate: Estimate[Statistics], next_theta: Floats) -> Iterator[Floats]:
        """Parameters to try in which the tiny probabilities that are growing have been raised at once."""
        return iter(())


class Limits(NamedTuple):
    """When EM stops."""

    gain: float  # in the objective, below which a step counts as converged
    max_iter: int
    deadline: float = math.inf  # on the clock of time.monotonic
    plain: bool = False  # take only textbook steps
    rough: bool = False  # stop where little more is expected, without the plain step that would confirm it
    label: str | None = None  # for the progress display; None is silent

    @property
    def expired(self) -> bool:
        """Whether the deadline has passed."""
        return time.monotonic() >= self.deadline


@dataclass
class Run(Generic[Statistics]):
    """How far EM has come from one start.

    Unless it is `rough`, or a pass was cut short, it ends on a plain step. The statistics of `source` then give
    exactly the parameters of `final`.
    """

    final: Estimate[Statistics]  # the best so far
    trace: list[float]  # the objective at the start and after each step that was kept
    source: Estimate[Statistics] | None = None  # the estimate whose M-step gave `final`; None after a longer step
    status: str = "running"  # and then "converged", "max_iter" or "time_limit"
    iterations: int = 0  # E-steps after the first, rejected ones included


class ImpossibleStart(Exception):
    """The likelihood at theta is 0, so EM cannot go on from there."""

    def __init__(self, theta: Floats) -> None:
        self.theta = theta


def run_em(problem: EmProblem[Statistics], start: Floats, limits: Limits) -> Run[Statistics]:
    """Run EM from `start` to a maximum, or until a limit is reached. Raises OutOfTime if the first E-step does."""
    if limits.label is not None:
        announce("fitting", limits.label.removesuffix(", "))
    em = EmState(problem, limits, problem.e_step(start))
    try:
        while (theta := em.propose()) is not None:
            em.accept(problem.e_step(theta))
    except OutOfTime:
        em.run.status = "time_limit"
    return em.run


class EmState(Generic[Statistics]):
    """EM between two E-steps. The caller makes those, so that bootstrap replicates can share a pass over the cases."""

    def __init__(self, problem: EmProblem[Statistics], limits: Limits, first: Estimate[Statistics]) -> None:
        self.problem = problem
        self.limits = limits
        self.run = Run(first, trace=[])
        self.longer_steps = LongerSteps(problem, limits, self.run)
        self.next_theta: Floats | None = None  # None until the M-step from the latest estimate has been made
        self.halvings = 0  # of that step
        self._move_to(first, source=None)

    def propose(self) -> Floats | None:
        """The parameters for the next E-step: those of a longer step, or else of the M-step. None if EM has stopped."""
        run = self.run
        if self.next_theta is None:
            self.next_theta = self.problem.m_step(run.final)
            settled = self.problem.settled(run.final, self.next_theta)
            self._stop_if_done(self.next_theta, settled)
            if run.status != "running":
                return None
            self.longer_steps.plan(self.next_theta, settled)
        if (longer := self.longer_steps.propose(self.next_theta)) is not None:
            return longer
        if self.limits.rough and self.longer_steps.promised_little and run.iterations > 1 and not self.halvings:
            run.status = "converged"
            return None
        return self.next_theta

    def accept(self, estimate: Estimate[Statistics]) -> None:
        """Take in the E-step at the proposal, and move there unless the step went too far."""
        self.run.iterations += 1
        if self.longer_steps.trying:
            if self.longer_steps.succeeded(estimate):
                self._move_to(estimate, source=None)
        elif (shorter := self._halved_if_overshot(estimate)) is not None:
            self.next_theta = shorter
            self.halvings += 1
        else:
            self._move_to(estimate, source=self.run.final)

    def _move_to(self, estimate: Estimate[Statistics], source: Estimate[Statistics] | None) -> None:
        if not math.isfinite(estimate.log_likelihood):
            raise ImpossibleStart(estimate.theta)
        self.run.final = estimate
        self.run.source = source
        self.run.trace.append(estimate.objective)
        self.next_theta = None
        self.halvings = 0
        if (label := self.limits.label) is not None:
            announce("fitting", f"{label}pass {self.run.iterations:,}, objective {estimate.objective:,.10g}")

    def _halved_if_overshot(self, estimate: Estimate[Statistics]) -> Floats | None:
        """An M-step that is only a Newton step can lower the objective."""
        before = self.run.final
        lowest = before.objective - _ROUNDING * (1 + abs(before.objective))
        if estimate.objective >= lowest or self.halvings == _MOST_HALVINGS:
            return None
        return self.problem.halved(before, estimate.theta)

    def _stop_if_done(self, next_theta: Floats, settled: bool) -> None:
        run, limits = self.run, self.limits
        if settled and np.array_equal(next_theta, run.final.theta):  # an exact fixed point, as with complete data
            run.source = run.final
            run.iterations = max(run.iterations, 1)
            run.status = "converged"
        elif run.source is not None:  # the last step was a plain one
            # Such a step cannot lose, so a slight loss shows that rounding outweighs what is left to gain.
            slight = min(_LOSS_BY_ROUNDING * abs(run.final.objective), _MOST_TOLERANCES_LOST * limits.gain)
            gained_little = -max(slight, limits.gain) < run.final.objective - run.source.objective < limits.gain
            if gained_little and settled and self.longer_steps.exhausted:
                run.status = "converged"
            elif run.iterations >= limits.max_iter:
                run.status = "max_iter"
            elif limits.expired:
                run.status = "time_limit"


class LongerSteps(Generic[Statistics]):
    """The steps that are tried before a plain one. The first that raises the objective is kept.

    1. If little is to be gained, yet tiny probabilities are growing: each of the problem's lifts.
    2. The accelerator's move.
    3. A part of that move.
    """

    def __init__(self, problem: EmProblem[Statistics], limits: Limits, run: Run[Statistics]) -> None:
        self.problem = problem
        self.limits = limits
        self.run = run
        self.accelerator = Accelerator(len(run.final.theta))
        self.promised_little = False  # the last move was not expected to gain enough to matter
        self.exhausted = limits.plain  # that, or it failed, or no pass is left for it
        self.trying = False  # the last proposal was one of these steps
        self._lifts: Iterator[Floats] | None = None  # those still to try
        self._next_lift = 0  # the iteration from which lifts are tried again
        self._move: Floats | None = None
        self._move_is_whole = True

    def plan(self, next_theta: Floats, settled: bool) -> None:
        """Decide what to try from the run's latest estimate."""
        self._lifts = self._move = None
        if self.limits.plain:
            return
        self._slope = self.problem.slope(self.run.final, next_theta)
        move, self._promised = self.accelerator.propose(self._slope)
        self.promised_little = self._promised < self.limits.gain
        self.exhausted = self.promised_little or self._one_pass_left()
        if self.exhausted and settled:
            return
        if self.exhausted and self.run.iterations >= self._next_lift:
            self._lifts = self.problem.lifts(self.run.final, next_theta)
        self._move = move
        self._move_is_whole = True

    def propose(self, next_theta: Floats) -> Floats | None:
        """The next parameters to try, or None if only the plain step is left."""
        theta = None if self._one_pass_left() or self.limits.expired else self._next_trial(next_theta)
        self.trying = theta is not None
        return theta

    def succeeded(self, estimate: Estimate[Statistics]) -> bool:
        """Whether to keep the step that was tried. If not, the next proposal allows for its failure."""
        before = self.run.final.objective
        gain = estimate.objective - before
        if self._lifts is not None:
            if lifted := 0 < gain < math.inf:
                self.accelerator = Accelerator(len(estimate.theta))  # what it remembers is of another place
            return lifted
        if -self.problem.rounding * abs(before) < gain < math.inf:
            return True
        if self._move is not None and self._move_is_whole:
            # Go to the peak of the parabola through what is known.
            shortfall = self._promised - gain
            share = self._promised / (2 * shortfall) if shortfall > 0 else 0
            self._move = max(share, _SHORTEST_RETRY) * self._move
            self._move_is_whole = False
        else:
            self._move = None
            self.accelerator.forget()
        self.exhausted = True
        return False

    def _next_trial(self, next_theta: Floats) -> Floats | None:
        if self._lifts is not None:
            if (lifted := next(self._lifts, None)) is not None:
                return lifted
            self._lifts = None
            self._next_lift = self.run.iterations + _PASSES_BETWEEN_LIFTS
        return None if self._move is None else self.problem.moved(next_theta, self._slope, self._move)

    def _one_pass_left(self) -> bool:
        """The last pass is kept for a plain step."""
        return self.run.iterations + 1 >= self.limits.max_iter
