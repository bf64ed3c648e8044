"""The EM loop, for every kind of model."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from bnem.arrays import Floats
from bnem.learning.longer_steps import LongerSteps
from bnem.learning.problem import Asking, Estimate, Problem, Statistics
from bnem.learning.run import Limits, Run
from bnem.progress import announce

_ROUNDING = 1e-11  # by which, relatively, the objective may seem to fall
_MOST_RETREATS = 12


class ImpossibleStart(Exception):
    """The likelihood at a point is 0, so EM cannot go on from it."""

    def __init__(self, point: Floats) -> None:
        self.point = point


def climb(problem: Problem[Statistics], start: Floats, limits: Limits) -> Run[Statistics]:
    """Run EM from `start` to a maximum, or until a limit is reached."""
    steps = climbing(problem, start, limits)
    point = next(steps)
    while True:
        try:
            point = steps.send(problem.e_step(point))
        except StopIteration as ended:
            return cast(Run[Statistics], ended.value)


def climbing(problem: Problem[Statistics], start: Floats, limits: Limits) -> Asking[Statistics, Run[Statistics]]:
    """The climb, which leaves its E-steps to the caller, so that several climbs can share a pass over the cases.

    A climb ends on a plain step and scores it, so that its counts, its tables and its likelihood belong together.
    """
    if limits.label is not None:
        announce("fitting", limits.label.removesuffix(", "))
    first = _possible((yield start))
    run = Run(first, trace=[first.objective])
    longer_steps = LongerSteps(problem, limits, len(start))
    while True:
        successor = problem.m_step(run.final)
        settled = problem.settled(run.final, successor)
        _show_progress(run, limits)

        if ended := _ended(run, successor, settled, longer_steps.exhausted, limits):
            return ended
        if (yield from longer_steps.take(run, successor, settled)):
            continue
        if limits.rough and longer_steps.promised_little and run.iterations > 1:
            return replace(run, status="converged")

        yield from _take_plain_step(problem, run, successor)


def _take_plain_step(problem: Problem[Statistics], run: Run[Statistics], successor: Floats) -> Asking[Statistics, None]:
    """Go where the M-step leads. If that was a Newton step and has overshot, go half as far."""
    lowest = run.final.objective - _ROUNDING * (1 + abs(run.final.objective))
    for _ in range(_MOST_RETREATS):
        run.iterations += 1
        estimate = yield successor
        shorter = None if estimate.objective >= lowest else problem.retreat(run.final, successor)
        if shorter is None:
            break
        successor = shorter
    run.advance(_possible(estimate), source=run.final)


def _possible(estimate: Estimate[Statistics]) -> Estimate[Statistics]:
    if not math.isfinite(estimate.log_likelihood):
        raise ImpossibleStart(estimate.point)
    return estimate


def _ended(
    run: Run[Statistics], successor: Floats, settled: bool, no_longer_step: bool, limits: Limits
) -> Run[Statistics] | None:
    """The finished run, or None if the climb should go on."""
    if settled and np.array_equal(successor, run.final.point):  # an exact fixed point, as with complete data
        return replace(run, source=run.final, status="converged", iterations=max(run.iterations, 1))
    if run.source is None:  # the last step was no plain one
        return None
    gained_little = abs(run.final.objective - run.source.objective) < limits.gain
    if gained_little and settled and no_longer_step:
        return replace(run, status="converged")
    if run.iterations >= limits.max_iter:
        return replace(run, status="max_iter")
    if limits.expired:
        return replace(run, status="time_limit")
    return None


def _show_progress(run: Run[Statistics], limits: Limits) -> None:
    if limits.label is not None:
        announce("fitting", f"{limits.label}pass {run.iterations:,}, objective {run.final.objective:,.10g}")
