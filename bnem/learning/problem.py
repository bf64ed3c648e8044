"""What the EM loop needs to know about a kind of model. A point is all its parameters, as one vector."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from typing import Generic, NamedTuple, TypeVar

from bnem.arrays import Floats

Statistics = TypeVar("Statistics")
Result = TypeVar("Result")


class Estimate(NamedTuple, Generic[Statistics]):
    """The result of an E-step at one point."""

    point: Floats
    log_likelihood: float
    objective: float  # the log-likelihood plus the log of the prior
    statistics: Statistics  # all that the M-step needs to know of the data


# A part of a climb. It yields each point where it needs an E-step, is sent the estimate there, and returns its result.
Asking = Generator[Floats, Estimate[Statistics], Result]


class Slope(NamedTuple):
    """The lie of the land at an estimate, in coordinates that suit extrapolation."""

    position: Floats
    gradient: Floats  # of the objective
    step: Floats  # to where the M-step leads


class Problem(ABC, Generic[Statistics]):
    """An objective that EM can climb. Below, `successor` is the result of the M-step from `estimate`."""

    rounding = 0.0  # how far the objective may seem to fall, relatively, in a step that is accepted

    @abstractmethod
    def e_step(self, point: Floats) -> Estimate[Statistics]:
        """The objective at a point, and the expected statistics under it."""

    @abstractmethod
    def m_step(self, estimate: Estimate[Statistics]) -> Floats:
        """The point that suits the expected statistics best."""

    @abstractmethod
    def slope(self, estimate: Estimate[Statistics], successor: Floats) -> Slope:
        """What the accelerator extrapolates from."""

    @abstractmethod
    def moved(self, successor: Floats, slope: Slope, move: Floats) -> Floats:
        """The point at `slope.position + move`. Whatever is 0 or fixed in `successor` stays so."""

    def retreat(self, estimate: Estimate[Statistics], successor: Floats) -> Floats | None:
        """A shorter step to try when `successor` lowered the objective. None if the M-step is exact, and so cannot."""
        return None

    def settled(self, estimate: Estimate[Statistics], successor: Floats) -> bool:
        """Whether a small gain can be trusted to mean convergence."""
        return True

    def lifts(self, estimate: Estimate[Statistics], successor: Floats) -> Iterator[Floats]:
        """Points to try when the gain is small but the estimate is not settled."""
        return iter(())
