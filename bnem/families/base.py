"""What every family provides.

A `Family` is one variable's conditional distribution. A `FamilyParameters` lays out the parameters of all the variables
of one family as a vector, theta, and does their M-step. A new family writes the abstract methods of the two. Every
other method has a default that is safe.

An engine only multiplies factors and returns their expected counts. So a family *lowers* itself to factors, and those
counts are its sufficient statistics. Most families lower to factors that are the same for all cases. One that involves
a continuous variable, or whose table would be too large, goes *case by case*: the engine works out a small factor for
each case from the family's parameters, and adds up other statistics.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bnem.arrays import Bools, Floats, Ints, Random
from bnem.errors import KeyPath, Notice, Problem
from bnem.fields import Fields
from bnem.variable import Node, Variable

NO_DATA = 0.01  # fewer expected cases than this count as none

_RANDOM_START = 0.5  # the standard deviation of a parameter that starts at random
_UNMOVED = 1e-14  # no case bears on a parameter that varies less over the bootstrap
_UNBOUND = Node(Variable(""))

Scope = tuple[str, ...]  # the variables of a factor
Orders = Mapping[str, Ints]  # a relabelling. By variable, the old state that each new state is.


class Prior(NamedTuple):
    """What a fit adds to the counts, besides what the model itself says."""

    alpha: float = 0  # to each cell
    ess: float = 0  # spread over each table
    fade: float | None = None  # the weight of the counts that the model already has; None leaves them out


class Unit(NamedTuple):
    """Learning sees a continuous variable as (value - centre) / scale, so that its magnitude costs no digits."""

    centre: float = 0.0
    scale: float = 1.0


Units = Mapping[str, Unit]


def centres_and_scales(units: Units, names: Sequence[str]) -> tuple[Floats, Floats]:
    """The units of the named variables, as two arrays. A variable that has none is left as it is."""
    own = [units.get(name, Unit()) for name in names]
    return np.array([unit.centre for unit in own]), np.array([unit.scale for unit in own])


class Term(NamedTuple):
    """The meaning of one parameter."""

    parameter: str  # such as p, intercept, weight, variance, cutpoint, leak or strength
    given: Mapping[str, str]  # the parents' states under which it holds
    state: str | None = None  # of the variable itself
    parent: str | None = None  # whose weight it is


class EmptyRow(NamedTuple):
    """Some parameters that had neither data nor a prior."""

    label: str  # such as `Wet | Rain=yes`
    first: int  # where they start in `Family.parameters`
    others: Floats  # values that fit the data just as well as their own


class Figure(NamedTuple):
    """One estimate to show, with its interval unless that is NaN."""

    value: float
    low: float = math.nan
    high: float = math.nan
    is_probability: bool = False


class Line(NamedTuple):
    """One line of a `Summary`."""

    labels: Sequence[str]
    cells: Sequence[Figure | str]
    n: float = math.nan  # the cases behind it
    fixed: bool = False


class Summary(NamedTuple):
    """A family's parameters, laid out as a statistician reads them."""

    notes: Sequence[str]
    labels: Sequence[str] = ()  # the headings of the lines' labels
    columns: Sequence[str] = ()  # the headings of the lines' cells
    lines: Iterable[Line] = ()  # made on demand, since only the first of a million may be shown
    length: int = 0  # how many lines there are
    shows_n: bool = False  # each line's `n` is a last column
    n: float | None = None  # the cases behind all the lines together


@dataclass(frozen=True, eq=False, kw_only=True)
class Family(ABC):
    """The distribution of one variable given its parents, with whichever parameters are known. The rest are NaN."""

    key: ClassVar[str]  # its name in a model file
    file_keys: ClassVar[tuple[str, ...]]  # what a variable of this family may have there, beside what all have
    continuous: ClassVar[bool] = False  # it describes a continuous variable
    takes_pseudo_counts: ClassVar[bool] = False  # --alpha and --ess smooth it

    node: Node = field(default=_UNBOUND, repr=False)  # a network sets it
    ci: Floats | None = None  # 95% intervals: the parameters in any shape, with one more axis for the two ends

    # The distribution.

    @abstractmethod
    def parameters(self) -> Floats:
        """Its parameters as one vector, in the user's units. It may be empty if none is known."""

    @abstractmethod
    def with_parameters(self, parameters: Floats) -> Self:
        """The same family with other parameters, and no intervals."""

    @abstractmethod
    def terms(self) -> list[Term]:
        """The meaning of each parameter."""

    @abstractmethod
    def distribution(self, values: Mapping[str, Floats], cases: int) -> Floats:
        """The probabilities as [state, case], or for a continuous variable [mean and variance, case].

        `values` has each parent's state or value in each case. That of a `log` variable is the logarithm.
        """

    @property
    def complete(self) -> bool:
        """Whether every parameter is known."""
        parameters = self.parameters()
        return bool(parameters.size) and not np.isnan(parameters).any()

    def faults(self) -> Iterator[Problem]:
        """Why its variable cannot have this family."""
        return iter(())

    def probabilities(self) -> Floats:
        """[row, state]: the distribution written out as a table. The variable and its parents must be discrete."""
        return self.distribution(self.node.every_row(), self.node.rows).T.copy()

    def orders_states(self, variable: str) -> bool:
        """Whether the order of a variable's states, its own or a parent's, has a meaning in this family."""
        return True

    def takes_first_state_as_absent(self, variable: str) -> bool:
        """Whether a variable's first state stands for its absence only because the model names no other."""
        return False

    def relabelled(self, orders: Orders) -> Self:
        """The same distribution, without intervals, after states whose order has no meaning have changed places."""
        return self

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same family, for a network in which some variables have other names."""
        return self

    # The model file.

    @classmethod
    def declared(cls, given: Fields, path: KeyPath) -> Self | None:
        """The family with the settings that a variable's keys give, and no parameters. None is the default table."""
        return cls()

    @abstractmethod
    def read(self, given: Fields) -> Self | None:
        """The family with the parameters that its variable's keys give, or None if they give none."""

    @abstractmethod
    def written(self) -> dict[str, object]:
        """The keys that hold its settings and parameters."""

    def fingerprint(self) -> bytes:
        """Its parameters as bytes that survive writing and reading. They tie stored replicates to their model."""
        return (self.parameters() + 0.0).astype("<f8").tobytes()  # adding 0 turns -0 into 0

    # Lowering to factors. The default is one table.

    @property
    def by_case(self) -> bool:
        """Whether its factor is worked out case by case."""
        return False

    @property
    def lowest_state(self) -> int | None:
        """If it lowers to a chain, as noisy_max.py describes: the state from which its parents raise it."""
        return None

    def scopes(self) -> list[Scope]:
        """The table that it lowers to, unless it goes case by case or is a chain."""
        return [] if self.by_case or self.lowest_state is not None else [self.node.scope]

    def factors(self) -> Floats:
        """The cells of its table or its chain; or case by case, the parameters."""
        return self.parameters() if self.by_case else self.probabilities().ravel()

    @property
    def factors_size(self) -> int:
        """The length of `factors`."""
        return self.node.rows * len(self.node.states)

    @property
    def statistics_size(self) -> int:
        """How many sufficient statistics an engine returns for it."""
        return self.factors_size

    # Learning, and the data behind what was learned.

    @classmethod
    @abstractmethod
    def learnable(cls, families: Sequence[Any], prior: Prior, units: Units) -> "FamilyParameters":
        """What there is to learn for some families of this class. All or none of them go case by case."""

    @abstractmethod
    def unlearned(self) -> Self:
        """The same family without what a fit may have given it."""

    @property
    def has_prior(self) -> bool:
        """Whether the model itself gives it a prior that a fit weighs against the data."""
        return False

    @property
    def has_edge_score(self) -> bool:
        """Whether the search for edges can score other parents for it."""
        return False

    def cases_behind(self) -> Floats:
        """The expected cases that it was learned from: for each row, or in all. NaN where that is unknown."""
        return np.full(1, np.nan)

    def state_counts(self) -> Floats:
        """[state]: the expected cases in each, by which latent states are ordered."""
        return np.zeros(len(self.node.states))

    def without_data(self) -> Bools:
        """[parameter]: those that the fit marked as no estimates."""
        return np.zeros(len(self.parameters()), bool)

    def empty_rows(self, prior: Prior, tied: Sequence[Any], random: Random) -> Iterator[EmptyRow]:
        """The parameters on which no case bore. `tied` are the families that share them, itself included."""
        return iter(())

    def without_zeros(self, share: Floats) -> Self:
        """The family with no state impossible. Each row of `cases_behind` spreads its `share` over its zeros."""
        return self

    def on_normal_scale(self) -> tuple[Floats, Floats]:
        """The parameters on a scale where their estimates are nearly normal, and the cases behind each."""
        parameters = self.parameters()
        return parameters, np.full(len(parameters), self.cases_behind().sum())

    def intervals(self, deviations: Floats, half_width: Callable[[int], Floats]) -> Floats:
        """[parameter, low and high], from the standard deviations of replicates that are `on_normal_scale`.

        `half_width` says how many of those to go each way, if so many coefficients are fitted to the same cases.
        """
        has_units = [term.parent in self.node.continuous_parents for term in self.terms()]
        moved = (deviations > _UNMOVED * np.where(has_units, np.abs(self.parameters()), 1)) & ~self.without_data()
        half = np.where(moved, deviations, np.nan) * half_width(1)
        return np.column_stack([self.parameters() - half, self.parameters() + half])

    def with_intervals(self, ends: Floats) -> Self:
        """The family with the intervals [parameter, low and high]."""
        return replace(self, ci=ends)

    # Showing.

    def figures(self) -> Floats:
        """[parameter, value and low and high]."""
        parameters = self.parameters()
        ends = np.full((len(parameters), 2), np.nan) if self.ci is None else self.ci.reshape(-1, 2)
        return np.column_stack([parameters, ends])

    def summary(self) -> Summary:
        """Its parameters for people to read, by default one to a line. It is asked only if some are known."""
        lines = []
        for term, figure in zip(self.terms(), self.figures().tolist()):
            words = [term.parameter, term.state, term.parent, *(f"{key}={state}" for key, state in term.given.items())]
            lines.append(Line([" ".join(filter(None, words))], [Figure(*figure)]))
        return Summary([], ["term"], ["estimate"], lines, len(lines))


class FamilyStart(NamedTuple):
    """A family's part of the recipe for EM's starts. Arrays are [entry of theta]."""

    base: Floats  # the given parameters, and neutral ones where none is given
    saddle: Bools  # EM would never move these from `base`, so they start at random
    near_hidden: Bools  # they tell the states of a hidden variable apart
    free: Bools  # not fixed
    unguided: bool  # nothing given says what some hidden variable means


class Suspicion(NamedTuple):
    """A warning that is due if a theta further towards the edge fits just as well as the fitted one."""

    theta: Floats
    notice: Notice


class FamilyParameters(ABC):
    """The parameters of all of a network's variables of one family, as one vector theta, and how they are learned.

    Taking the variables together lets them share parameters, and keeps a step quick in a network of thousands. Below,
    `statistics` are the expected sufficient statistics that the E-step returned for the family, `observed` are those
    of the cases that observe a factor's whole scope, and `next_theta` is the result of the M-step.
    """

    size: int  # of theta
    count: int  # of free parameters
    free: Bools  # [entry of theta]: neither fixed nor ruled out
    may_overshoot: ClassVar[bool] = False  # the M-step is a Newton step, which can lower the objective

    # EM.

    @abstractmethod
    def factors(self, theta: Floats) -> Floats:
        """What every variable lowers to, end to end."""

    @abstractmethod
    def m_step(self, theta: Floats, statistics: Floats) -> Floats:
        """A theta that suits the statistics better than this one does, and if possible best."""

    @abstractmethod
    def fitted(self, theta: Floats, statistics: Floats, observed: Floats) -> Mapping[str, Family]:
        """Each variable's family, with the parameters in theta."""

    @abstractmethod
    def theta_of(self, families: Mapping[str, Family]) -> Floats:
        """The inverse of `fitted`. It is NaN where a parameter is not known."""

    @abstractmethod
    def positions(self) -> dict[str, Ints]:
        """By variable: where its free parameters lie in theta."""

    def log_prior(self, theta: Floats) -> float:
        """The log of the prior density, less a constant."""
        return 0.0

    # Starts.

    @abstractmethod
    def start(self, observed: Floats, hidden: Collection[str], plain: bool) -> FamilyStart:
        """Where EM starts, if no case observes the variables `hidden`. With `plain`, what is given is left as it is."""

    def draw(self, random: Random) -> Floats:
        """A random theta."""
        return random.normal(0, _RANDOM_START, self.size)

    def draw_sharp(self, random: Random) -> Floats:
        """A random theta under which every edge matters."""
        return self.draw(random)

    def with_zeros_lifted(self, theta: Floats) -> Floats:
        """A start near theta from which EM can move every free parameter."""
        return theta

    # Longer steps than EM's own.

    def coordinates(self, theta: Floats) -> Floats:
        """Theta on a scale that suits extrapolation."""
        return theta

    def theta_at(self, coordinates: Floats, next_theta: Floats) -> Floats:
        """The inverse of `coordinates`. Whatever is fixed or ruled out in `next_theta` stays so."""
        return np.where(self.free, coordinates, next_theta)

    @abstractmethod
    def gradient(self, theta: Floats, statistics: Floats, next_theta: Floats) -> Floats:
        """The gradient of the log-likelihood plus the log prior, in `coordinates`."""

    def safe_share(self, move: Floats) -> float:
        """How much of a move in `coordinates` is worth trying."""
        return 1.0

    def settled(self, theta: Floats, statistics: Floats, next_theta: Floats, least_gain: float) -> bool:
        """Whether a small gain can be trusted to mean convergence."""
        return True

    def lifts(self, theta: Floats, statistics: Floats, next_theta: Floats, least_gain: float) -> Iterator[Floats]:
        """Other thetas to try when the gain is small but theta is not settled."""
        return iter(())

    # After the fit.

    def notices(self, theta: Floats, statistics: Floats) -> Iterator[Notice]:
        """Warnings about the fit. It raises BnemError if the data cannot determine the parameters at all."""
        return iter(())

    def suspicions(self, theta: Floats, statistics: Floats) -> Iterator[Suspicion]:
        """Signs that the fit is on its way to an edge that it will never reach."""
        return iter(())

    def escapes(self, theta: Floats, statistics: Floats, name: str) -> Iterator[tuple[Floats, Floats]]:
        """For a variable with no finite maximum: the move that it is on, and each time a flat one across it, or 0."""
        return iter(())

    def with_prior_drawn(self, theta: Floats, statistics: Floats, random: Random) -> Floats:
        """A bootstrap replicate's theta, with the uncertainty added that resampling cannot show."""
        return theta

    def free_coordinates(self, theta: Floats, movable: Bools, statistics_size: int) -> "FreeCoordinates":
        """Coordinates around theta in which to test whether the data determines the `movable` parameters."""
        return FreeCoordinates(self, theta, movable, statistics_size)


class FreeCoordinates:
    """Coordinates around one theta, each of which can change alone. By default they are theta's movable entries."""

    def __init__(self, parameters: FamilyParameters, theta: Floats, movable: Bools, statistics_size: int) -> None:
        self.parameters = parameters
        self.theta = theta
        self.movable = movable
        self.is_coordinate = movable
        self.statistics_size = statistics_size

    def score(self, statistics: Floats, cases: float) -> tuple[Floats, Floats]:
        """The gradient of the log-likelihood of so many cases, without the prior, and the size of its terms."""
        gradient = self.parameters.gradient(self.theta, statistics, self.theta) - self._gradient_of_prior
        return gradient, cases * (gradient != 0)

    def moved(self, move: Floats) -> Floats:
        """Theta after a move in these coordinates."""
        return self.theta + move

    @cached_property
    def _gradient_of_prior(self) -> Floats:
        return self.parameters.gradient(self.theta, np.zeros(self.statistics_size), self.theta)
