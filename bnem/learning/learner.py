"""What the learners of networks and of fields have in common: their interface, their result and some messages."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bnem.data.cases import Subset
from bnem.data.dataset import Dataset
from bnem.errors import BnemError, DoubtfulResult, Notice, Place
from bnem.inference.engine import Cost
from bnem.inference.mixed.gaussian import TOO_FAR
from bnem.learning.em import Limits
from bnem.learning.starts import Runs
from bnem.model.base import Model
from bnem.threads import OutOfTime, stopping_at

_SHORT_ITERATION = 1.0  # seconds, as estimated from sizes


class FieldFigures(NamedTuple):
    """What only a Markov field reports. The last two need complete data."""

    log_z: float
    deviance: float | None = None
    df: int | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A finished fit."""

    model: Model  # with the learned parameters, and as yet no record
    method: str
    engine: str
    runs: Runs
    parameters: int
    notices: list[Notice] = field(default_factory=list)
    alpha: float = 0  # as given, or as cross-validation chose it
    field_figures: FieldFigures | None = None
    identifiability: str | None = None  # the check that stood in for the full one: "local", "counts" or "none"

    @property
    def status(self) -> str:
        """Why the fit stopped: "converged", "max_iter" or "time_limit"."""
        return self.runs.best.status


class Refit(NamedTuple):
    """A model that has been fitted again under other blank risks."""

    model: Model
    status: str  # as in `Outcome`


class NoTimeForAPass(DoubtfulResult):
    """--time-limit ran out during the first pass over the cases, so there is no estimate at all."""

    def __init__(self, cost: Cost) -> None:
        super().__init__(
            "The fit reached --time-limit before its first pass over the data had ended, so nothing was written. "
            f"A pass takes roughly {math.ceil(cost.seconds):,} s, and a fit needs many. "
            "Raise --time-limit, observe more variables or remove edges."
        )


class RuledOut(Exception):
    """Under some blank risks, a case has probability 0 whatever parameters are learned."""

    def __init__(self, place: Place | None) -> None:
        case = f"the case at {place}" if place else "some case"
        super().__init__(f"{case} has a blank that the model lets hide none of the states that are left")


class Learner(ABC):
    """Fits one model to one data set. Making a learner plans the work, and `learn` does it."""

    engine_name: str
    limits: Limits
    checks_identifiability = True  # which may take far longer than the fit; not for one whose warnings go unread

    @property
    @abstractmethod
    def parameter_count(self) -> int:
        """The number of free parameters."""

    @property
    @abstractmethod
    def start_count(self) -> int:
        """The number of starts that `learn` makes."""

    @abstractmethod
    def cost(self) -> Cost:
        """What one iteration needs."""

    def learn(self, whole_passes: bool = False) -> Outcome:
        """Fit the model. At the deadline it stops with the last estimate that is complete, or raises NoTimeForAPass.

        With `whole_passes`, EM abandons no pass however long it is, so there is always an estimate.
        """
        try:
            with stopping_at(math.inf if whole_passes else self.cutoff):
                return self._learn()
        except OutOfTime:
            raise NoTimeForAPass(self.cost()) from None

    def refit(self, risks: Sequence[Subset], start: Model) -> Refit:
        """Fit again under other blank risks, on the same plan, from the parameters of `start`. Raises RuledOut.

        `learn` comes first, since it settles --alpha auto.
        """
        try:
            with stopping_at(self.cutoff):
                return self._refit(risks, start)
        except OutOfTime:
            return Refit(start, "time_limit")

    @property
    def cutoff(self) -> float:
        """When a pass is abandoned. A short one never is, so that a small fit always ends on a whole step."""
        if self.limits.deadline == math.inf or self.cost().seconds < _SHORT_ITERATION:
            return math.inf
        return self.limits.deadline

    @abstractmethod
    def _learn(self) -> Outcome: ...

    @abstractmethod
    def _refit(self, risks: Sequence[Subset], start: Model) -> Refit: ...


def never_seen(model: Model, data: Dataset) -> list[str]:
    """The variables that no case observes, whether or not they are marked latent."""
    return [name for name, seen in zip(model.variables, data.summary.seen) if not seen]


def never_observed(model: Model, data: Dataset) -> Iterator[Notice]:
    """Warnings of variables that are not marked latent, yet that no case shows together with their parents."""
    advice = "Check the column, or mark a variable `latent: true` if that is meant."
    for variable, seen, together in zip(model.variables.values(), data.summary.seen, data.summary.together):
        if not variable.latent and not together and variable.stands_for is None:
            what = "is never observed together with its parents" if seen else "has no value in the data"
            yield Notice("never-observed", f"{variable.name} {what}.", variable.name, advice=advice)


def impossible_place(model: Model, data: Dataset) -> Place | None:
    """Where the first case stands that a model rules out, if any does."""
    from bnem.inference.dispatch import first_impossible

    with stopping_at(math.inf):  # the error matters more than the time limit
        places = data.parts.collect(functools.partial(first_impossible, model, data.resources.memory))
    return min(filter(None, places), default=None)


def impossible_case(model: Model, data: Dataset, plain: bool) -> BnemError:
    """The error for a model under which the likelihood came out as 0."""
    continuous = [variable.continuous for variable in model.variables.values()]
    place = None if all(continuous) else impossible_place(model, data)
    if place is None and any(continuous):
        return BnemError(TOO_FAR)
    if place is None:
        return BnemError(
            "A case's probability is too small for the pgmpy engine, which does not rescale. Use --engine compiled."
        )
    cause = "A `fixed` row or an `impossible` state rules it out"
    if plain:
        cause += ", or a zero in the start, which --plain does not lift"
    return BnemError(f"this case is impossible. {cause}. Correct the case or the model.", place)
