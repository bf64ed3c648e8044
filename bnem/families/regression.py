"""What the logistic and ordinal families share: states whose probabilities follow from linear predictors."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.errors import BnemError, Notice, Problem, listing
from bnem.families.base import (
    Family,
    FamilyParameters,
    FamilyStart,
    Orders,
    Prior,
    Scope,
    Suspicion,
    Term,
    Units,
    centres_and_scales,
)

if TYPE_CHECKING:
    from bnem.model.network import BayesianNetwork


# The inputs of a regression: a column for each numeric parent, and for each state of a discrete one but its first.


class DesignInput(NamedTuple):
    parent: str
    state: str | None  # the input is 1 in this state and 0 in the others; None for a number

    def __str__(self) -> str:
        return self.parent if self.state is None else f"{self.parent}={self.state}"


class Design:
    def __init__(self, network: "BayesianNetwork", name: str) -> None:
        self.parents = [network.variables[parent] for parent in network.variables[name].parents]
        self.inputs: list[DesignInput] = []
        self.spans: dict[str, slice] = {}  # by parent: its inputs
        for parent in self.parents:
            first = len(self.inputs)
            if parent.numeric:
                self.inputs.append(DesignInput(parent.name, None))
            else:
                self.inputs += [DesignInput(parent.name, state) for state in parent.states[1:]]
            self.spans[parent.name] = slice(first, len(self.inputs))

    def matrix(self, values: Sequence[Floats | Ints], rows: int) -> Floats:
        """[input, row], from each parent's number or the index of its state in each row."""
        matrix = np.empty((len(self.inputs), rows))
        for parent, own in zip(self.parents, values):
            if parent.numeric:
                matrix[self.spans[parent.name]] = own
            else:
                matrix[self.spans[parent.name]] = own == np.arange(1, len(parent.states))[:, None]
        return matrix

    def every_combination(self) -> Floats:
        """The matrix with a row for each joint state of the parents, which must be discrete. The last is fastest."""
        shape = [len(parent.states) for parent in self.parents]
        rows = int(np.prod(shape))
        return self.matrix(np.unravel_index(np.arange(rows), shape) if shape else (), rows)


MOST_TABLE_CELLS = 20_000  # a larger table goes case by case
MAX_COEFFICIENTS = 2000

_RANDOM_START = 0.5  # the standard deviation of a number that starts at random
_LONGEST_STEP = 4.0  # in any one number, from 0
_LEAST_DAMPING = 1e-14  # of the largest curvature
_NO_DATA = 0.01  # cases
_COLLINEAR = 1e-11  # the share of an input's variance that the others leave unexplained
_INVOLVED = 1e-4  # an input's part in a collinear combination of length 1
_FLAT = 0.01  # a curvature of the log-likelihood under which a direction may have no peak
_FAR = 4.0  # how far the numbers must have gone in such directions to count as running away


class NewtonSums(NamedTuple):
    """Weighted sums over cases for one variable."""

    gradient: Floats  # [number]: of the log-likelihood
    information: Floats  # [number, number]: minus its second derivatives
    products: Floats  # [x, x]: x x', with x = (1, inputs)
    states: Floats  # [state]: the cases in it

    @classmethod
    def of(cls, sums: Floats, numbers: int, inputs: int) -> "NewtonSums":
        """A view of the sums as they lie end to end."""
        gradient, information, products, states = np.split(sums, np.cumsum([numbers, numbers**2, (1 + inputs) ** 2]))
        return cls(gradient, information.reshape(numbers, numbers), products.reshape(1 + inputs, -1), states)


@dataclass(frozen=True, eq=False)
class StateRegression(Family):
    """Its numbers are one intercept for each state but one, and then the weights. NaN is not given."""

    weight_sign: ClassVar[int]  # whether the weighted inputs are added to the intercepts or taken from them

    intercepts: Floats = field(default_factory=lambda: np.zeros(0))
    weights: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # [predictor, input]
    known: bool = False  # the arrays have their shapes, which needs every state to be known
    ridge: float = 0  # the precision of a normal prior on each weight, in standard units
    counts: Floats | None = None  # [state]: the expected number of cases in it
    unseen: Bools | None = None  # [input]: a parent's state that had neither cases nor a prior, if there is one
    ci: Floats | None = None

    @staticmethod
    @abstractmethod
    def predictors(states: int) -> int:
        """How many weighted sums of the inputs it has."""

    @abstractmethod
    def log_probabilities(self, inputs: Floats) -> Floats:
        """[state, row], from inputs as [input, row]."""

    @abstractmethod
    def derivatives(self, inputs: Floats, states: Ints, cases: Floats) -> tuple[Floats, Floats]:
        """The gradient of Σ cases × log P(state | inputs) in `numbers`, and minus its second derivatives."""

    @staticmethod
    def free_intercepts(intercepts: Floats) -> Floats:
        """The intercepts on a scale where any values are legal."""
        return intercepts

    @staticmethod
    def intercepts_of(free: Floats) -> tuple[Floats, Floats]:
        """The inverse of `free_intercepts`, and its derivatives as [intercept, free one]."""
        return free, np.eye(len(free))

    @staticmethod
    def neutral_intercepts(states: int) -> Floats:
        """Those under which all states are equally likely."""
        return np.zeros(states - 1)

    def newton_sums(self, inputs: Floats, states: Ints, cases: Floats) -> Floats:
        """`NewtonSums` end to end, for rows that each stand for so many cases."""
        gradient, information = self.derivatives(inputs, states, cases)
        with_ones = np.vstack([np.ones(len(cases)), inputs])
        products = (with_ones * cases) @ with_ones.T
        by_state = np.bincount(states, cases, len(self.intercepts) + 1)
        return np.concatenate([gradient, information.ravel(), products.ravel(), by_state])

    def shaped(self, network: "BayesianNetwork", name: str) -> Self:
        """With arrays of the right shapes, once every state is known."""
        if self.known:
            return self
        states = len(network.variables[name].states)
        weights = np.full((self.predictors(states), len(Design(network, name).inputs)), np.nan)
        return replace(self, intercepts=np.full(states - 1, np.nan), weights=weights, known=True)

    @property
    def complete(self) -> bool:
        return self.known and not np.isnan(self.numbers()).any()

    def unlearned(self) -> Self:
        return type(self)(ridge=self.ridge)

    def numbers(self) -> Floats:
        return np.concatenate([self.intercepts, self.weights.ravel()])

    def with_numbers(self, numbers: Floats) -> Self:
        intercepts, weights = np.split(numbers, [len(self.intercepts)])
        return replace(self, intercepts=intercepts, weights=weights.reshape(self.weights.shape), ci=None)

    def without_data(self) -> Bools:
        """[number]: it is the weight of an `unseen` state."""
        of_inputs = np.zeros(self.weights.shape[1], bool) if self.unseen is None else self.unseen
        return np.concatenate([np.zeros(len(self.intercepts), bool), np.tile(of_inputs, len(self.weights))])

    def _size(self, network: "BayesianNetwork", name: str) -> int:
        states = max(len(network.variables[name].states), 1)
        return states - 1 + self.predictors(states) * len(Design(network, name).inputs)

    def faults(self, network: "BayesianNetwork", name: str) -> Iterator[Problem]:
        size = self._size(network, name)
        if size > MAX_COEFFICIENTS:
            message = f"variable {name} would have {size:,} coefficients; the limit is {MAX_COEFFICIENTS:,}."
            yield Problem(f"{message} Use fewer parents or states.", path=("variables", name))

    def by_case(self, network: "BayesianNetwork", name: str) -> bool:
        scope = network.scope(name)
        return bool(network.numeric_parents(name)) or network.too_large(scope, MOST_TABLE_CELLS)

    def distribution(self, network: "BayesianNetwork", name: str, values: Mapping[str, Floats], cases: int) -> Floats:
        parents = [values[parent] for parent in network.variables[name].parents]
        return np.exp(self.log_probabilities(Design(network, name).matrix(parents, cases)))

    def scopes(self, network: "BayesianNetwork", name: str) -> list[Scope]:
        return [] if self.by_case(network, name) else [network.scope(name)]

    def factors(self, network: "BayesianNetwork", name: str) -> Floats:
        if self.by_case(network, name):
            return self.numbers()
        return self.table(Design(network, name).every_combination())

    def table(self, every_combination: Floats) -> Floats:
        return np.exp(self.log_probabilities(every_combination)).T.ravel()

    def lowered_size(self, network: "BayesianNetwork", name: str) -> int:
        return self._size(network, name) if self.by_case(network, name) else network.cells(network.scope(name))

    def sums_size(self, network: "BayesianNetwork", name: str) -> int:
        if not self.by_case(network, name):
            return network.cells(network.scope(name))
        numbers = self._size(network, name)
        inputs = len(Design(network, name).inputs)
        return numbers + numbers**2 + (1 + inputs) ** 2 + len(network.variables[name].states)

    def relabelled(self, network: "BayesianNetwork", name: str, orders: Orders) -> Self:
        """A parent's weights are measured from its first state, so a new first state moves the intercepts."""
        intercepts, weights = self.intercepts.copy(), self.weights.copy()
        unseen = None if self.unseen is None else self.unseen.copy()
        for parent, span in Design(network, name).spans.items():
            if parent in orders:
                effects = np.column_stack([np.zeros(len(weights)), weights[:, span]])[:, orders[parent]]
                intercepts += self.weight_sign * effects[:, 0]
                weights[:, span] = effects[:, 1:] - effects[:, :1]
                if unseen is not None:
                    unseen[span] = np.insert(unseen[span], 0, False)[orders[parent]][1:]
        return replace(self, intercepts=intercepts, weights=weights, unseen=unseen, ci=None)

    @classmethod
    def parameters(
        cls, network: "BayesianNetwork", names: Sequence[str], prior: Prior, units: Units
    ) -> "RegressionParameters":
        return RegressionParameters(network, names, units)


class _Response:
    """One variable's part of the point and of the counts. Its own point is the free intercepts, then the weights."""

    def __init__(self, network: "BayesianNetwork", name: str, units: Units, first: int, first_count: int) -> None:
        family = network.family(name)
        assert isinstance(family, StateRegression)
        self.name = name
        self.variable = network.variables[name]
        self.family = family.shaped(network, name)
        self.design = Design(network, name)
        self.centres, self.scales = centres_and_scales(units, [own.parent for own in self.design.inputs])
        self.combinations = None if family.by_case(network, name) else self.design.every_combination()
        self.intercepts = len(self.family.intercepts)
        self.size = len(self.family.numbers())
        self.span = slice(first, first + self.size)
        self.counts_span = slice(first_count, first_count + family.sums_size(network, name))
        self.ridge = np.where(np.arange(self.size) < self.intercepts, 0, 0 if self.variable.fixed else family.ridge)

    def at(self, own: Floats) -> StateRegression:
        """The family at a point, in standard units."""
        intercepts, _ = self.family.intercepts_of(own[: self.intercepts])
        return self.family.with_numbers(np.concatenate([intercepts, own[self.intercepts :]]))

    def in_users_units(self, own: Floats) -> StateRegression:
        family = self.at(own)
        weights = family.weights / self.scales
        intercepts = family.intercepts - family.weight_sign * (weights @ self.centres)
        return replace(family, intercepts=intercepts, weights=weights)

    def point_of(self, family: Family) -> Floats:
        assert isinstance(family, StateRegression)
        if not family.known:
            return np.full(self.size, np.nan)
        intercepts = family.intercepts + family.weight_sign * (np.nan_to_num(family.weights) @ self.centres)
        return np.concatenate([family.free_intercepts(intercepts), (family.weights * self.scales).ravel()])

    def factors(self, own: Floats) -> Floats:
        return self.at(own).numbers() if self.combinations is None else self.at(own).table(self.combinations)

    def sums(self, own: Floats, all_counts: Floats) -> NewtonSums:
        """With the derivatives taken in the point's coordinates, and the prior included."""
        flat = all_counts[self.counts_span]
        if self.combinations is not None:
            cells = np.flatnonzero(flat)
            rows, states = np.divmod(cells, self.intercepts + 1)
            flat = self.at(own).newton_sums(self.combinations[:, rows], states, flat[cells])
        sums = NewtonSums.of(flat, self.size, len(self.design.inputs))
        chain = np.eye(self.size)
        _, chain[: self.intercepts, : self.intercepts] = self.family.intercepts_of(own[: self.intercepts])
        return sums._replace(
            gradient=sums.gradient @ chain - self.ridge * own,
            information=chain.T @ sums.information @ chain + np.diag(self.ridge),
        )

    def near(self, hidden: Collection[str]) -> Bools:
        """The numbers that tell the states of a hidden variable, itself or a parent, apart."""
        near = np.zeros(self.family.weights.shape, bool)
        near[:] = [own.parent in hidden for own in self.design.inputs]
        return np.concatenate([np.full(self.intercepts, self.name in hidden), near.ravel()])

    def unseen(self, sums: NewtonSums) -> Bools:
        """[input]: a parent's state that no case has, so that nothing determines its weights."""
        is_state = np.array([own.state is not None for own in self.design.inputs], bool)
        undetermined = not self.family.ridge and not self.variable.fixed
        return is_state & (np.diag(sums.products)[1:] < _NO_DATA) & undetermined

    def notices(self, sums: NewtonSums) -> Iterator[Notice]:
        if sums.states.sum() < _NO_DATA:
            yield Notice("no-data", f"{self.name} has no data, so its numbers are not estimates.", self.name)
            return
        if self.family.ridge:
            return
        unseen = self.unseen(sums)
        self._refuse_collinear(sums.products, np.flatnonzero(~unseen))
        if unseen.any():
            inputs = listing(own for own, is_unseen in zip(self.design.inputs, unseen) if is_unseen)
            advice = "Those weights are not estimates. Remove such a state, or merge it with another."
            yield Notice("no-data", f"{self.name} has no data where {inputs}.", self.name, advice=advice)

    def _refuse_collinear(self, products: Floats, used: Ints) -> None:
        if not len(used):
            return
        moments = products / products[0, 0]
        means, second = moments[0, 1 + used], moments[np.ix_(1 + used, 1 + used)]
        units = np.sqrt(np.where(np.diag(second) > 0, np.diag(second), 1))
        spread, directions = np.linalg.eigh((second - np.outer(means, means)) / np.outer(units, units))
        if spread[0] >= _COLLINEAR:
            return
        guilty = [self.design.inputs[at] for at in used[np.abs(directions[:, 0]) > _INVOLVED]]
        parents = {own.parent for own in guilty}
        if len(parents) == 1 and guilty[0].state is not None:
            raise BnemError(
                f"The weights of {self.name} are measured from the first state of {guilty[0].parent}, which no case "
                f"has. Put another of its states first, or give {self.name} `ridge: 1`."
            )
        fault = "determine each other" if len(guilty) > 1 else "is constant"
        raise BnemError(
            f"The parents of {self.name} are collinear: {listing(guilty)} {fault} in these cases, so the weights are "
            f"not determined. Remove one of these parents, or give {self.name} `ridge: 1`."
        )

    def run_away(self, own: Floats, sums: NewtonSums) -> Floats | None:
        """The part of the point that lies where the likelihood is flat, if that part is large."""
        curvatures, directions = np.linalg.eigh(sums.information)
        flat = directions[:, curvatures < _FLAT]
        part = flat @ (own @ flat)
        return part if np.linalg.norm(part) > _FAR else None


def _longest_step(own: Floats) -> float:
    """Large numbers may grow by a share of their size, or separated states would take thousands of steps."""
    return _LONGEST_STEP + float(np.abs(own).max(initial=0)) / 2


def newton_step(gradient: Floats, information: Floats, longest: float) -> Floats:
    """information⁻¹ gradient, damped until it is short enough. Damping shortens only the flat directions."""
    curvatures, directions = np.linalg.eigh(information)
    if not curvatures.max(initial=0) > 0:
        return np.zeros(len(gradient))
    pull = gradient @ directions
    damping = _LEAST_DAMPING * curvatures.max()
    while True:
        step = directions @ (pull / (np.maximum(curvatures, 0) + damping))
        if not np.abs(step).max() > longest:
            return step
        damping *= 2


class RegressionParameters(FamilyParameters):
    """Each variable's numbers in turn, in standard units."""

    may_overshoot = True

    def __init__(self, network: "BayesianNetwork", names: Sequence[str], units: Units) -> None:
        self.network = network
        self.responses: list[_Response] = []
        self.size = first_count = 0
        for name in names:
            response = _Response(network, name, units, self.size, first_count)
            self.responses.append(response)
            self.size, first_count = response.span.stop, response.counts_span.stop
        self.learned = [response for response in self.responses if not response.variable.fixed]
        self.free = np.concatenate([np.full(own.size, not own.variable.fixed) for own in self.responses])
        self.ridge = np.concatenate([response.ridge for response in self.responses])
        self.count = int(self.free.sum())

    def factors(self, point: Floats) -> Floats:
        return np.concatenate([response.factors(point[response.span]) for response in self.responses])

    def m_step(self, point: Floats, counts: Floats) -> Floats:
        """One Newton step on Σᵢ wᵢ E[log P(x | parents) | oᵢ], which near the peak is as good as reaching it."""
        successor = point.copy()
        for response in self.learned:
            own = point[response.span]
            sums = response.sums(own, counts)
            successor[response.span] += newton_step(sums.gradient, sums.information, _longest_step(own))
        return successor

    def log_prior(self, point: Floats) -> float:
        return -float(np.sum(self.ridge * point**2)) / 2

    def fitted(self, point: Floats, counts: Floats, observed: Floats) -> dict[str, StateRegression]:
        families = {}
        for response in self.responses:
            own = point[response.span]
            family = response.family if response.variable.fixed else response.in_users_units(own)
            sums = response.sums(own, counts)
            unseen = response.unseen(sums)
            families[response.name] = replace(
                family, counts=sums.states.copy(), unseen=unseen if unseen.any() else None, ci=None
            )
        return families

    def point_of(self, families: Mapping[str, Family]) -> Floats:
        return np.concatenate([response.point_of(families[response.name]) for response in self.responses])

    def start(self, observed: Floats, hidden: Collection[str], plain: bool) -> FamilyStart:
        """Equally likely states where nothing is given. Under a hidden parent that is a saddle point."""
        given = self.point_of(self.network.families)
        neutral = np.zeros(self.size)
        for response in self.responses:
            family = response.family
            own = neutral[response.span]
            own[: response.intercepts] = family.free_intercepts(family.neutral_intercepts(response.intercepts + 1))
        base = np.where(np.isnan(given), neutral, given)
        near_hidden = np.concatenate([response.near(hidden) for response in self.responses]) & self.free
        tells_nothing = np.isnan(given) if plain else base == neutral
        unguided = bool((near_hidden & np.isnan(given)).any())
        return FamilyStart(base, near_hidden & tells_nothing, near_hidden, self.free, unguided)

    def draw(self, random: np.random.Generator) -> Floats:
        return random.normal(0, _RANDOM_START, self.size)

    def gradient(self, point: Floats, counts: Floats, successor: Floats) -> Floats:
        gradient = np.zeros(self.size)
        for response in self.learned:
            gradient[response.span] = response.sums(point[response.span], counts).gradient
        return gradient

    def point_at(self, coordinates: Floats, successor: Floats) -> Floats:
        point = successor.copy()
        for response in self.learned:
            own = successor[response.span]
            beyond = coordinates[response.span] - own
            longest = _longest_step(own)
            point[response.span] += beyond * longest / max(float(np.abs(beyond).max(initial=0)), longest)
        return point

    def notices(self, point: Floats, counts: Floats) -> Iterator[Notice]:
        for response in self.learned:
            yield from response.notices(response.sums(point[response.span], counts))

    def suspicions(self, point: Floats, counts: Floats) -> Iterator[Suspicion]:
        """Where the parents separate the states, numbers that have run far fit no worse when they are doubled."""
        for response in self.learned:
            own = point[response.span]
            part = response.run_away(own, response.sums(own, counts))
            if part is None:
                continue
            probe = point.copy()
            probe[response.span] += part
            message = (
                f"the numbers of {response.name} have no finite maximum: its parents separate its states, "
                "or one of its states has no cases."
            )
            advice = "Their sizes are arbitrary. Give the variable `ridge: 1`, remove a parent, or merge states."
            yield Suspicion(probe, Notice("no-finite-maximum", message, response.name, advice=advice))


def weight_term(own: DesignInput, state: str | None = None) -> Term:
    return Term("weight", {} if own.state is None else {own.parent: own.state}, state, own.parent)
