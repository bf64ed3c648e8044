"""What the logistic and ordinal families share: states whose probabilities follow from linear predictors.

In a model file, weights stand under their parent's name: one for a continuous parent, and one for each state but the
first of a discrete one.
"""

import itertools
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bnem import fields
from bnem.arrays import Bools, Floats, Ints, Random
from bnem.errors import BnemError, KeyPath, Notice, Problem, invalid, listing
from bnem.families.base import (
    NO_DATA,
    EmptyRow,
    Family,
    FamilyParameters,
    FamilyStart,
    Figure,
    Line,
    Orders,
    Prior,
    Summary,
    Suspicion,
    Term,
    Units,
    centres_and_scales,
)
from bnem.fields import ESTIMATE, INTERVAL, Ends, Fields
from bnem.text import tidy
from bnem.variable import Node

MOST_TABLE_CELLS = 20_000  # a larger table goes case by case
MAX_COEFFICIENTS = 2000

_LONGEST_STEP = 4.0  # in any one parameter, from 0
_LEAST_DAMPING = 1e-14  # of the largest curvature
_COLLINEAR = 1e-11  # the share of an input's variance that the others leave unexplained
_INVOLVED = 1e-4  # an input's part in a collinear combination of length 1
_FLAT = 0.01  # a curvature of the log-likelihood under which a direction may have no peak
_FAR = 4.0  # how far the parameters must have gone in such directions to count as running away
_MOST_ESCAPES = 3  # directions in which a boundary between separated states is moved, each both ways
_LARGEST_LOG = 700  # whose exponential is finite


class DesignInput(NamedTuple):
    """One column of a design matrix."""

    parent: str
    state: str | None  # the input is 1 in this state and 0 in the others; None for a continuous parent

    def __str__(self) -> str:
        return self.parent if self.state is None else f"{self.parent}={self.state}"

    def term(self, state: str | None = None) -> Term:
        """The meaning of its weight, in the predictor of one state or in the only one."""
        return Term("weight", {} if self.state is None else {self.parent: self.state}, state, self.parent)


class Design:
    """The inputs of a regression: each continuous parent, and each state of a discrete one but its first."""

    def __init__(self, node: Node) -> None:
        self.parents = node.parents
        self.inputs: list[DesignInput] = []
        self.spans: dict[str, slice] = {}  # by parent: its inputs
        for parent in self.parents:
            first = len(self.inputs)
            if parent.continuous:
                self.inputs.append(DesignInput(parent.name, None))
            else:
                self.inputs += [DesignInput(parent.name, state) for state in parent.states[1:]]
            self.spans[parent.name] = slice(first, len(self.inputs))

    def matrix(self, values: Sequence[Floats | Ints], rows: int) -> Floats:
        """[input, row], from each parent's value or the index of its state in each row."""
        matrix = np.empty((len(self.inputs), rows))
        for parent, own in zip(self.parents, values):
            if parent.continuous:
                matrix[self.spans[parent.name]] = own
            else:
                matrix[self.spans[parent.name]] = own == np.arange(1, len(parent.states))[:, None]
        return matrix

    def every_combination(self) -> Floats:
        """The matrix with a row for each joint state of the parents, which must be discrete. The last is fastest."""
        shape = [len(parent.states) for parent in self.parents]
        rows = int(np.prod(shape))
        return self.matrix(np.unravel_index(np.arange(rows), shape) if shape else (), rows)

    def read_weights(self, value: Any, path: KeyPath, ends: Ends) -> list[Floats]:
        """The weight of each input, or its interval, from a model file."""
        by_parent = fields.mapping(value, path, self.spans)
        weights = []
        for parent in self.parents:
            own, own_path = by_parent.get(parent.name), (*path, parent.name)
            if parent.continuous:
                weights.append(fields.entry(own, own_path, ends))
            else:
                by_state = against_first(own, own_path, parent.states)
                weights += [fields.entry(by_state.get(state), (*own_path, state), ends) for state in parent.states[1:]]
        return weights

    def written_weights(self, weights: Floats) -> dict[str, object]:
        """The inverse of `read_weights`."""
        by_parent: dict[str, object] = {}
        for parent in self.parents:
            own = list(map(fields.written_entry, weights[self.spans[parent.name]]))
            by_parent[parent.name] = own[0] if parent.continuous else dict(zip(parent.states[1:], own))
        return by_parent


def against_first(value: Any, path: KeyPath, states: tuple[str, ...]) -> Fields:
    """A mapping by state that leaves out the first, which the others are measured from."""
    if isinstance(value, dict) and states[0] in value:
        message = f"names {states[0]}, the first state, which the others are measured from. Leave it out."
        raise invalid(path, f"{fields.label(path)} {message}")
    return fields.mapping(value, path, states[1:])


class NewtonStatistics(NamedTuple):
    """What a Newton step needs for one variable: weighted sums over the cases."""

    gradient: Floats  # [parameter]: of the log-likelihood
    information: Floats  # [parameter, parameter]: minus its second derivatives
    products: Floats  # [x, x]: x x', with x = (1, inputs)
    states: Floats  # [state]: the cases in it

    @classmethod
    def of(cls, flat: Floats, size: int, inputs: int) -> "NewtonStatistics":
        """A view of the statistics as they lie end to end."""
        gradient, information, products, states = np.split(flat, np.cumsum([size, size**2, (1 + inputs) ** 2]))
        return cls(gradient, information.reshape(size, size), products.reshape(1 + inputs, -1), states)


@dataclass(frozen=True, eq=False)
class StateRegression(Family):
    """A regression of a discrete variable. Its parameters are an intercept for each state but one, then weights."""

    parameter_keys: ClassVar[tuple[str, ...]]  # the keys of a model file that hold them
    weight_sign: ClassVar[int]  # whether the weighted inputs are added to the intercepts or taken from them

    intercepts: Floats = field(default_factory=lambda: np.zeros(0))
    weights: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # [predictor, input]
    known: bool = False  # the arrays have their shapes, which needs every state to be known
    ridge: float = 0  # the precision of a normal prior on each weight, in standard units
    counts: Floats | None = None  # [state]: the expected number of cases in it
    unseen: Bools | None = None  # [input]: a parent's state that had neither cases nor a prior, if there is one

    @staticmethod
    @abstractmethod
    def predictors(states: int) -> int:
        """How many weighted sums of the inputs it has."""

    @abstractmethod
    def log_probabilities(self, inputs: Floats) -> Floats:
        """[state, row], from inputs as [input, row]."""

    @abstractmethod
    def derivatives(self, inputs: Floats, states: Ints, cases: Floats) -> tuple[Floats, Floats]:
        """The gradient of Σ cases × log P(state | inputs) in the parameters, and minus its second derivatives."""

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

    @abstractmethod
    def read_parameters(self, given: Fields, path: KeyPath, ends: Ends) -> list[Floats]:
        """Each parameter, or its interval, from the `parameter_keys` of a model file."""

    @abstractmethod
    def written_parameters(self, parameters: Floats) -> dict[str, object]:
        """The inverse of `read_parameters`."""

    def statistics(self, inputs: Floats, states: Ints, cases: Floats) -> Floats:
        """`NewtonStatistics` end to end, for rows that each stand for so many cases."""
        gradient, information = self.derivatives(inputs, states, cases)
        with_ones = np.vstack([np.ones(len(cases)), inputs])
        products = (with_ones * cases) @ with_ones.T
        by_state = np.bincount(states, cases, len(self.intercepts) + 1)
        return np.concatenate([gradient, information.ravel(), products.ravel(), by_state])

    def shaped(self) -> Self:
        """The family with arrays of the right shapes, which needs every state to be known."""
        if self.known:
            return self
        states = len(self.node.states)
        weights = np.full((self.predictors(states), len(Design(self.node).inputs)), np.nan)
        return replace(self, intercepts=np.full(states - 1, np.nan), weights=weights, known=True)

    @property
    def _size(self) -> int:
        states = max(len(self.node.states), 1)
        return states - 1 + self.predictors(states) * len(Design(self.node).inputs)

    def parameters(self) -> Floats:
        return np.concatenate([self.intercepts, self.weights.ravel()])

    def with_parameters(self, parameters: Floats) -> Self:
        family = self.shaped()
        intercepts, weights = parameters[: len(family.intercepts)], parameters[len(family.intercepts) :]
        return replace(family, intercepts=intercepts, weights=weights.reshape(family.weights.shape), ci=None)

    def distribution(self, values: Mapping[str, Floats], cases: int) -> Floats:
        parents = [values[parent.name] for parent in self.node.parents]
        return np.exp(self.log_probabilities(Design(self.node).matrix(parents, cases)))

    @property
    def complete(self) -> bool:
        return self.known and not np.isnan(self.parameters()).any()

    def faults(self) -> Iterator[Problem]:
        if (size := self._size) > MAX_COEFFICIENTS:
            message = f"variable {self.node.name} would have {size:,} coefficients; the limit is {MAX_COEFFICIENTS:,}."
            yield Problem(f"{message} Use fewer parents or states.", path=self.node.path)

    def relabelled(self, orders: Orders) -> Self:
        """A parent's weights are measured from its first state, so a new first state moves the intercepts."""
        intercepts, weights = self.intercepts.copy(), self.weights.copy()
        unseen = None if self.unseen is None else self.unseen.copy()
        for parent, span in Design(self.node).spans.items():
            if parent in orders:
                effects = np.column_stack([np.zeros(len(weights)), weights[:, span]])[:, orders[parent]]
                intercepts += self.weight_sign * effects[:, 0]
                weights[:, span] = effects[:, 1:] - effects[:, :1]
                if unseen is not None:
                    unseen[span] = np.insert(unseen[span], 0, False)[orders[parent]][1:]
        return replace(self, intercepts=intercepts, weights=weights, unseen=unseen, ci=None)

    @classmethod
    def declared(cls, given: Fields, path: KeyPath) -> Self:
        return cls(ridge=fields.optional_number(given, "ridge", path, 0) or 0)

    def read(self, given: Fields) -> Self | None:
        node, path = self.node, self.node.path
        if not given.keys() & self.parameter_keys:
            return None
        fields.require_states((*node.discrete, node.variable), path)
        intervals = fields.mapping(given.get("ci"), (*path, "ci"), self.parameter_keys)
        counts = None
        if not fields.is_nothing(given.get("counts")):
            counts = np.array(fields.nested_numbers(given["counts"], (*path, "counts"), (len(node.states),)))
        return replace(
            self.with_parameters(np.array(self.read_parameters(given, path, ESTIMATE))),
            counts=counts,
            unseen=self._read_unseen(given.get("no_data"), (*path, "no_data")),
            ci=fields.unless_empty(np.array(self.read_parameters(intervals, (*path, "ci"), INTERVAL))),
        )

    def _read_unseen(self, value: Any, path: KeyPath) -> Bools | None:
        """`no_data` lists, under a parent's name, the states that no case had."""
        design = Design(self.node)
        unseen = np.zeros(len(design.inputs), bool)
        for parent, states in fields.mapping(value, path, design.spans).items():
            for state in fields.texts(states, (*path, parent)):
                if DesignInput(parent, state) not in design.inputs:
                    raise fields.wrong(state, (*path, parent), f"a state of {parent} that has a weight")
                unseen[design.inputs.index(DesignInput(parent, state))] = True
        return unseen if unseen.any() else None

    def written(self) -> dict[str, object]:
        entries: dict[str, object] = {"ridge": tidy(self.ridge)} if self.ridge else {}
        if not self.known:
            return entries
        entries |= self.written_parameters(self.parameters())
        if self.counts is not None:
            entries["counts"] = self.counts.tolist()
        if self.unseen is not None:
            by_parent: dict[str, list[str | None]] = {}
            for parent, state in itertools.compress(Design(self.node).inputs, self.unseen):
                by_parent.setdefault(parent, []).append(state)
            entries["no_data"] = by_parent
        if self.ci is not None:
            entries["ci"] = self.written_parameters(self.ci.reshape(-1, 2))
        return entries

    @property
    def by_case(self) -> bool:
        return bool(self.node.continuous_parents) or self.node.too_large(MOST_TABLE_CELLS)

    @property
    def factors_size(self) -> int:
        return self._size if self.by_case else super().factors_size

    @property
    def statistics_size(self) -> int:
        if not self.by_case:
            return self.factors_size
        return self._size + self._size**2 + (1 + len(Design(self.node).inputs)) ** 2 + len(self.node.states)

    @classmethod
    def learnable(cls, families: Sequence["StateRegression"], prior: Prior, units: Units) -> "RegressionParameters":
        return RegressionParameters(families, units)

    def unlearned(self) -> Self:
        return type(self)(ridge=self.ridge, node=self.node)

    @property
    def has_prior(self) -> bool:
        return bool(self.ridge)

    def cases_behind(self) -> Floats:
        return super().cases_behind() if self.counts is None else self.counts.sum(keepdims=True)

    def state_counts(self) -> Floats:
        return super().state_counts() if self.counts is None else self.counts

    def without_data(self) -> Bools:
        """The weights of `unseen` states."""
        of_inputs = np.zeros(self.weights.shape[1], bool) if self.unseen is None else self.unseen
        return np.concatenate([np.zeros(len(self.intercepts), bool), np.tile(of_inputs, len(self.weights))])

    def empty_rows(self, prior: Prior, tied: Sequence[Family], random: Random) -> Iterator[EmptyRow]:
        """Here a row is one weight or, if the variable has no case at all, the intercepts."""
        if self.cases_behind().sum() < NO_DATA:
            free = self.free_intercepts(self.intercepts) + random.normal(0, _FAR / 2, len(self.intercepts))
            yield EmptyRow(self.node.name, 0, self.intercepts_of(free)[0])
        for at in np.flatnonzero(self.without_data()).tolist():
            ((parent, state),) = self.terms()[at].given.items()
            shift = random.choice([-1, 1]) * random.uniform(_FAR, 2 * _FAR)
            yield EmptyRow(f"{self.node.name} | {parent}={state}", at, self.parameters()[at : at + 1] + shift)

    def summary(self) -> Summary:
        """A line for each term, with the odds ratio of each weight."""
        lines = []
        for term, figure, without_data in zip(self.terms(), self.figures(), self.without_data()):
            cells: list[Figure | str] = ["no data" if without_data else Figure(*figure.tolist()), ""]
            if term.parameter == "weight" and not without_data:
                cells[1] = Figure(*np.exp(np.minimum(figure, _LARGEST_LOG)).tolist())
            lines.append(Line([self._label(term)], cells))
        notes = [f"ridge {self.ridge:g}"] if self.ridge else []
        n = None if self.counts is None else float(self.counts.sum())
        return Summary(notes, ["term"], ["estimate", "odds ratio"], lines, len(lines), n=n)

    def _label(self, term: Term) -> str:
        if term.parent is None:
            return term.parameter
        parent = self.node.parents[self.node.scope.index(term.parent)]
        if parent.continuous:
            return f"log {parent.name}" if parent.log else parent.name
        return f"{parent.name}={term.given[parent.name]} (vs {parent.states[0]})"


# Learning.


class _Response:
    """One variable's part of theta and of the statistics. Its `own` part is the free intercepts, then the weights."""

    def __init__(self, family: StateRegression, units: Units, first: int, first_statistic: int) -> None:
        self.name = family.node.name
        self.variable = family.node.variable
        self.family = family.shaped()
        self.design = Design(family.node)
        self.centres, self.scales = centres_and_scales(units, [own.parent for own in self.design.inputs])
        self.combinations = None if family.by_case else self.design.every_combination()
        self.intercepts = len(self.family.intercepts)
        self.size = len(self.family.parameters())
        self.span = slice(first, first + self.size)
        self.statistics_span = slice(first_statistic, first_statistic + family.statistics_size)
        self.ridge = np.where(np.arange(self.size) < self.intercepts, 0, 0 if self.variable.fixed else family.ridge)

    def at(self, own: Floats) -> StateRegression:
        """The family with these parameters, in standard units."""
        intercepts, _ = self.family.intercepts_of(own[: self.intercepts])
        return self.family.with_parameters(np.concatenate([intercepts, own[self.intercepts :]]))

    def in_users_units(self, own: Floats) -> StateRegression:
        family = self.at(own)
        weights = family.weights / self.scales
        intercepts = family.intercepts - family.weight_sign * (weights @ self.centres)
        return replace(family, intercepts=intercepts, weights=weights)

    def theta_of(self, family: Family) -> Floats:
        assert isinstance(family, StateRegression)
        if not family.known:
            return np.full(self.size, np.nan)
        intercepts = family.intercepts + family.weight_sign * (np.nan_to_num(family.weights) @ self.centres)
        return np.concatenate([family.free_intercepts(intercepts), (family.weights * self.scales).ravel()])

    def factors(self, own: Floats) -> Floats:
        if self.combinations is None:
            return self.at(own).parameters()
        return np.exp(self.at(own).log_probabilities(self.combinations)).T.ravel()

    def newton_statistics(self, own: Floats, statistics: Floats) -> NewtonStatistics:
        """With the derivatives taken in theta's coordinates, and the prior included."""
        flat = statistics[self.statistics_span]
        if self.combinations is not None:
            cells = np.flatnonzero(flat)
            rows, states = np.divmod(cells, self.intercepts + 1)
            flat = self.at(own).statistics(self.combinations[:, rows], states, flat[cells])
        newton = NewtonStatistics.of(flat, self.size, len(self.design.inputs))
        chain = np.eye(self.size)
        _, chain[: self.intercepts, : self.intercepts] = self.family.intercepts_of(own[: self.intercepts])
        return newton._replace(
            gradient=newton.gradient @ chain - self.ridge * own,
            information=chain.T @ newton.information @ chain + np.diag(self.ridge),
        )

    def near(self, hidden: Collection[str]) -> Bools:
        """The parameters that tell the states of a hidden variable, itself or a parent, apart."""
        near = np.zeros(self.family.weights.shape, bool)
        near[:] = [own.parent in hidden for own in self.design.inputs]
        return np.concatenate([np.full(self.intercepts, self.name in hidden), near.ravel()])

    def unseen(self, newton: NewtonStatistics) -> Bools:
        """[input]: a parent's state that no case has, so that nothing determines its weights."""
        is_state = np.array([own.state is not None for own in self.design.inputs], bool)
        undetermined = not self.family.ridge and not self.variable.fixed
        return is_state & (np.diag(newton.products)[1:] < NO_DATA) & undetermined

    def notices(self, newton: NewtonStatistics) -> Iterator[Notice]:
        if newton.states.sum() < NO_DATA:
            yield Notice("no-data", f"{self.name} has no data, so its numbers are not estimates.", self.name)
            return
        if self.family.ridge:
            return
        unseen = self.unseen(newton)
        self._refuse_collinear(newton.products, np.flatnonzero(~unseen))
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

    def run_away(self, own: Floats, newton: NewtonStatistics) -> Floats | None:
        """The part of theta that lies where the likelihood is flat, if that part is large."""
        flat = _flat_directions(newton)
        part = flat @ (own @ flat)
        return part if np.linalg.norm(part) > _FAR else None


def _flat_directions(newton: NewtonStatistics) -> Floats:
    """[parameter, direction]: orthonormal."""
    curvatures, directions = np.linalg.eigh(newton.information)
    return directions[:, curvatures < _FLAT]


def _longest_step(own: Floats) -> float:
    """Large parameters may grow by a share of their size, or separated states would take thousands of steps."""
    return _LONGEST_STEP + float(np.abs(own).max(initial=0)) / 2


def _newton_step(gradient: Floats, information: Floats, longest: float) -> Floats:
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
    """Each variable's parameters in turn, in standard units."""

    may_overshoot = True

    def __init__(self, families: Sequence[StateRegression], units: Units) -> None:
        self.responses: list[_Response] = []
        self.size = first_statistic = 0
        for family in families:
            response = _Response(family, units, self.size, first_statistic)
            self.responses.append(response)
            self.size, first_statistic = response.span.stop, response.statistics_span.stop
        self.learned = [response for response in self.responses if not response.variable.fixed]
        self.free = np.concatenate([np.full(own.size, not own.variable.fixed) for own in self.responses])
        self.ridge = np.concatenate([response.ridge for response in self.responses])
        self.count = int(self.free.sum())

    def factors(self, theta: Floats) -> Floats:
        return np.concatenate([response.factors(theta[response.span]) for response in self.responses])

    def m_step(self, theta: Floats, statistics: Floats) -> Floats:
        """One Newton step on Σᵢ wᵢ E[log P(x | parents) | oᵢ], which near the peak is as good as reaching it."""
        next_theta = theta.copy()
        for response in self.learned:
            own = theta[response.span]
            newton = response.newton_statistics(own, statistics)
            next_theta[response.span] += _newton_step(newton.gradient, newton.information, _longest_step(own))
        return next_theta

    def log_prior(self, theta: Floats) -> float:
        return -float(np.sum(self.ridge * theta**2)) / 2

    def fitted(self, theta: Floats, statistics: Floats, observed: Floats) -> dict[str, StateRegression]:
        families = {}
        for response in self.responses:
            own = theta[response.span]
            family = response.family if response.variable.fixed else response.in_users_units(own)
            newton = response.newton_statistics(own, statistics)
            unseen = response.unseen(newton)
            families[response.name] = replace(
                family, counts=newton.states.copy(), unseen=unseen if unseen.any() else None, ci=None
            )
        return families

    def theta_of(self, families: Mapping[str, Family]) -> Floats:
        return np.concatenate([response.theta_of(families[response.name]) for response in self.responses])

    def positions(self) -> dict[str, Ints]:
        return {response.name: np.r_[response.span] for response in self.learned}

    def start(self, observed: Floats, hidden: Collection[str], plain: bool) -> FamilyStart:
        """Equally likely states where nothing is given. Under a hidden parent that is a saddle point."""
        given = self.theta_of({response.name: response.family for response in self.responses})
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

    def gradient(self, theta: Floats, statistics: Floats, next_theta: Floats) -> Floats:
        gradient = np.zeros(self.size)
        for response in self.learned:
            gradient[response.span] = response.newton_statistics(theta[response.span], statistics).gradient
        return gradient

    def theta_at(self, coordinates: Floats, next_theta: Floats) -> Floats:
        theta = next_theta.copy()
        for response in self.learned:
            own = next_theta[response.span]
            beyond = coordinates[response.span] - own
            longest = _longest_step(own)
            theta[response.span] += beyond * longest / max(float(np.abs(beyond).max(initial=0)), longest)
        return theta

    def notices(self, theta: Floats, statistics: Floats) -> Iterator[Notice]:
        for response in self.learned:
            yield from response.notices(response.newton_statistics(theta[response.span], statistics))

    def suspicions(self, theta: Floats, statistics: Floats) -> Iterator[Suspicion]:
        """Where the parents separate the states, parameters that have run far fit no worse when they are doubled."""
        for response in self.learned:
            own = theta[response.span]
            part = response.run_away(own, response.newton_statistics(own, statistics))
            if part is None:
                continue
            further = theta.copy()
            further[response.span] += part
            message = (
                f"the numbers of {response.name} have no finite maximum: its parents separate its states, "
                "or one of its states has no cases."
            )
            advice = "Their sizes are arbitrary. Give the variable `ridge: 1`, remove a parent, or merge states."
            yield Suspicion(further, Notice("no-finite-maximum", message, response.name, advice=advice))

    def escapes(self, theta: Floats, statistics: Floats, name: str) -> Iterator[tuple[Floats, Floats]]:
        for response in self.learned:
            if response.name != name:
                continue
            flat = _flat_directions(response.newton_statistics(theta[response.span], statistics))
            along = theta[response.span] @ flat
            mixes = np.random.default_rng(0).normal(size=(len(along), _MOST_ESCAPES))
            across = np.linalg.qr(np.column_stack([along, mixes])).Q[:, 1:].T
            for side in [*across, *-across] or [np.zeros(len(along))]:
                moves = np.zeros((2, self.size))
                moves[:, response.span] = flat @ along, flat @ side
                yield moves[0], moves[1]
