"""What every family provides.

An engine only multiplies factors and returns their expected counts. So a family *lowers* itself to factors, and its
M-step turns their counts back into its own numbers.

Most families lower to factors that are the same for all cases. One that involves a numeric variable, or whose table
would be too large, goes *case by case*: the engine works out a small factor for each case from the family's numbers,
and returns sums over the cases in place of counts.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.errors import Notice, Problem

if TYPE_CHECKING:
    from bnem.model.network import BayesianNetwork

Scope = tuple[str, ...]
Orders = Mapping[str, Ints]  # by variable: the old state that each new state is


@dataclass(frozen=True)
class Prior:
    """What a fit adds to the counts, besides what the model itself says."""

    alpha: float = 0  # to each cell
    ess: float = 0  # spread over each table
    fade: float | None = None  # the weight of the counts that the model already has; None leaves them out


class Unit(NamedTuple):
    """Learning sees a numeric variable as (value - centre) / scale, so that its magnitude costs no digits."""

    centre: float = 0.0
    scale: float = 1.0


Units = Mapping[str, Unit]


def centres_and_scales(units: Units, names: Sequence[str]) -> tuple[Floats, Floats]:
    own = [units.get(name, Unit()) for name in names]
    return np.array([unit.centre for unit in own]), np.array([unit.scale for unit in own])


class Term(NamedTuple):
    """What one of a family's numbers is."""

    parameter: str  # such as p, intercept, weight, variance, cutpoint, leak or strength
    given: Mapping[str, str]  # the parents' states under which it holds
    state: str | None = None  # of the variable itself
    parent: str | None = None  # whose weight it is


class FamilyStart(NamedTuple):
    """A family's part of the recipe for starts. See `learning.starts.Starts`."""

    base: Floats
    saddle: Bools
    near_hidden: Bools
    free: Bools
    unguided: bool


class Suspicion(NamedTuple):
    """A warning that is due if a point further towards the edge fits just as well as the fitted one."""

    point: Floats
    notice: Notice


class Family(ABC):
    """How one variable depends on its parents, and the numbers that are known for it."""

    key: ClassVar[str]  # its name in a model file
    takes_pseudo_counts: ClassVar[bool] = False  # --alpha and --ess smooth it
    ci: Floats | None  # 95% intervals: `numbers` in any shape, with one more axis for the two ends

    @property
    @abstractmethod
    def complete(self) -> bool:
        """Whether it has every number that applying the model needs."""

    @abstractmethod
    def numbers(self) -> Floats:
        """Its own numbers as one vector, in the user's units."""

    @abstractmethod
    def with_numbers(self, numbers: Floats) -> Self:
        """The same family with other numbers, and no intervals."""

    @abstractmethod
    def unlearned(self) -> Self:
        """The same family with its settings and no numbers."""

    @abstractmethod
    def terms(self, network: "BayesianNetwork", name: str) -> list[Term]:
        """What each of `numbers` is."""

    @abstractmethod
    def faults(self, network: "BayesianNetwork", name: str) -> Iterator[Problem]:
        """Why the variable cannot have this family in this network."""

    @abstractmethod
    def distribution(self, network: "BayesianNetwork", name: str, values: Mapping[str, Floats], cases: int) -> Floats:
        """The variable's probabilities as [state, case], or a number's [mean and variance, case], given its parents.

        `values` has each parent's state, or its number; that of a `log` variable is the logarithm.
        """

    def by_case(self, network: "BayesianNetwork", name: str) -> bool:
        return False

    def helpers(self, network: "BayesianNetwork", name: str) -> dict[str, int]:
        """Hidden variables that its factors need and users never see, with their numbers of states. Parents first."""
        return {}

    @abstractmethod
    def scopes(self, network: "BayesianNetwork", name: str) -> list[Scope]:
        """The factors that it lowers to, each the distribution of its last variable. None if it goes case by case."""

    @abstractmethod
    def factors(self, network: "BayesianNetwork", name: str) -> Floats:
        """The cells of those factors, end to end; or case by case, the numbers that the engine works from."""

    def lowered_size(self, network: "BayesianNetwork", name: str) -> int:
        """How long `factors` is."""
        return sum(network.cells(scope) for scope in self.scopes(network, name))

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same family in a network where some variables have other names."""
        return self

    def sums_size(self, network: "BayesianNetwork", name: str) -> int:
        """How many counts, or sums over cases, the engine returns for it."""
        return self.lowered_size(network, name)

    def orders_states(self, name: str, variable: str) -> bool:
        """Whether the order of a variable's states, its own or a parent's, has a meaning in this family."""
        return False

    @abstractmethod
    def relabelled(self, network: "BayesianNetwork", name: str, orders: Orders) -> Self:
        """The same distribution after some variables' states have changed places, without intervals."""

    @classmethod
    @abstractmethod
    def parameters(
        cls, network: "BayesianNetwork", names: Sequence[str], prior: Prior, units: Units
    ) -> "FamilyParameters":
        """What there is to learn for the named variables. All have this family, and all or none go case by case."""


class FamilyParameters(ABC):
    """The numbers of all of a network's variables of one family, as one vector, and how they are learned.

    Taking the variables together lets them share numbers, and keeps a step quick in a network of thousands. Below,
    `point` is that vector, `counts` are what the engine returned for the family's factors, `observed` are the counts
    from cases that observe a factor's whole scope, and `successor` is the result of the M-step.
    """

    size: int  # of a point
    count: int  # of free parameters
    may_overshoot: ClassVar[bool] = False  # the M-step is a Newton step, which can lower the objective

    @abstractmethod
    def factors(self, point: Floats) -> Floats:
        """What every variable lowers to, end to end."""

    @abstractmethod
    def m_step(self, point: Floats, counts: Floats) -> Floats:
        """A point that suits the counts better than `point` does, and if possible best."""

    @abstractmethod
    def fitted(self, point: Floats, counts: Floats, observed: Floats) -> Mapping[str, Family]:
        """Each variable's family, with the numbers of the point."""

    @abstractmethod
    def point_of(self, families: Mapping[str, Family]) -> Floats:
        """The inverse of `fitted`."""

    @abstractmethod
    def start(self, observed: Floats, hidden: Collection[str], plain: bool) -> FamilyStart:
        """Where EM starts, if no case observes the variables `hidden`."""

    @abstractmethod
    def draw(self, random: np.random.Generator) -> Floats:
        """A random point."""

    @abstractmethod
    def gradient(self, point: Floats, counts: Floats, successor: Floats) -> Floats:
        """Of the objective, in `coordinates`."""

    def coordinates(self, point: Floats) -> Floats:
        """The point, on a scale that suits extrapolation."""
        return point

    @abstractmethod
    def point_at(self, coordinates: Floats, successor: Floats) -> Floats:
        """The inverse of `coordinates`. Whatever is 0 or fixed in `successor` stays so."""

    def safe_share(self, move: Floats) -> float:
        """How much of a move in `coordinates` is worth trying."""
        return 1.0

    def log_prior(self, point: Floats) -> float:
        return 0.0

    def settled(self, point: Floats, counts: Floats, successor: Floats, least_gain: float) -> bool:
        """Whether a small gain can be trusted to mean convergence."""
        return True

    def lifts(self, point: Floats, counts: Floats, successor: Floats, least_gain: float) -> Iterator[Floats]:
        """Points to try when the gain is small but the point is not settled."""
        return iter(())

    def notices(self, point: Floats, counts: Floats) -> Iterator[Notice]:
        """Warnings about the finished fit. It raises BnemError if the data cannot determine the numbers at all."""
        return iter(())

    def suspicions(self, point: Floats, counts: Floats) -> Iterator[Suspicion]:
        """Signs that the finished fit is on its way to an edge that it will never reach."""
        return iter(())
