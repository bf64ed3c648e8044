"""Where EM starts, and the best of several starts. It is the same for every kind of model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.errors import DegenerateFit
from bnem.learning.em import climb
from bnem.learning.problem import Problem, Statistics
from bnem.learning.run import Limits, Run

LATENT_RESTARTS = 10
_RANDOM_STREAM = 0  # the bootstrap and the folds have other streams of the same seed


def _unchanged(start: Floats, drawn: Floats) -> Floats:
    return start


@dataclass(frozen=True)
class Starts:
    """A recipe for starting points. Each array has one entry for each number in a point.

    Around a variable that is never observed, a neutral start is a saddle point, which EM cannot leave. So those
    numbers are random, and each start draws them again.
    """

    base: Floats  # what the model gives, and elsewhere something neutral
    saddle: Bools  # random in every start
    near_hidden: Bools  # of a variable that is never observed, or of its neighbours
    free: Bools  # learned at all
    draw: Callable[[np.random.Generator], Floats]  # a whole point, at random
    unguided: bool  # nothing that the model gives tells a hidden variable's states apart
    adjust: Callable[[Floats, Floats], Floats] = _unchanged  # the last word on a start, given the random point

    def point(self, seed: int, index: int) -> Floats:
        drawn = self.draw(np.random.default_rng([seed, _RANDOM_STREAM, index]))
        return self.adjust(np.where(self._random_in(index), drawn, self.base), drawn)

    def _random_in(self, index: int) -> Bools:
        """A later start has to differ from the first somewhere."""
        if index == 0 or self.saddle.any():
            return self.saddle
        if self.near_hidden.any():
            return self.near_hidden
        return self.free


class Climbs(NamedTuple, Generic[Statistics]):
    """The climbs from all starts."""

    best: Run[Statistics]
    objectives: list[float]  # where each start ended
    failures: list[DegenerateFit]  # of the starts that were given up


def best_of_starts(
    problem: Problem[Statistics], starts: Starts, restarts: int | None, seed: int, limits: Limits
) -> Climbs[Statistics]:
    """Climb from each start in turn. With `restarts` None, the recipe says whether one start is enough."""
    count = restarts or (LATENT_RESTARTS if starts.unguided else 1)
    best: Run[Statistics] | None = None
    objectives: list[float] = []
    failures: list[DegenerateFit] = []
    for index in range(count):
        try:
            run = climb(problem, starts.point(seed, index), _labelled(limits, index, count))
        except DegenerateFit as failure:  # a Gaussian mixture has no bound, so one start may collapse and others not
            failures.append(failure)
            continue
        objectives.append(run.final.objective)
        if best is None or run.final.objective > best.final.objective:
            best = run
        starts_remain = index + 1 < count
        if run.status == "time_limit" or (starts_remain and limits.expired):
            best = replace(best, status="time_limit")
            break
    if best is None:
        raise failures[0]
    return Climbs(best, objectives, failures)


def _labelled(limits: Limits, index: int, count: int) -> Limits:
    if count == 1 or limits.label is None:
        return limits
    return replace(limits, label=f"start {index + 1} of {count}, ")
