"""A Bayesian network as an EM problem.

Its theta is the parameters of all its families, end to end, with each continuous variable in standard units. The engine
does the E-step, and each family does its own M-step.
"""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import Cases
from bnem.data.dataset import Dataset
from bnem.errors import BnemError, Notice
from bnem.families.base import Family, FamilyParameters, Prior, Suspicion, Unit, Units, centres_and_scales
from bnem.families.covariate import Covariate
from bnem.families.gaussian import INTERCEPT, LEAST_VARIANCE, VARIANCE, WEIGHTS
from bnem.families.table import TableParameters
from bnem.inference.engine import EStep, Expectation
from bnem.inference.mixed.gaussian import TOO_FAR, Standardiser, too_narrow
from bnem.learning.acceleration import Slope
from bnem.learning.em import EmProblem, Estimate
from bnem.model.network import BayesianNetwork

_SMALLEST_SCALE = 1e-150  # its square is near the least that a float holds


class Share(NamedTuple):
    """One family's parameters, and where they lie among those of the network."""

    parameters: FamilyParameters
    span: slice  # in theta
    cells: slice  # in the sufficient statistics


class NetworkParameters:
    """What there is to learn in a network. It converts between theta, the engine's factors and the families."""

    def __init__(self, network: BayesianNetwork, prior: Prior, units: Units | None = None) -> None:
        self.network = network
        self.units = units or {}
        self.shares: list[Share] = []
        span = cells = slice(0, 0)
        for group in network.family_groups:
            families = [network.family(name) for name in group.names]
            parameters = group.family.learnable(families, prior, self.units)
            span = slice(span.stop, span.stop + parameters.size)
            cells = slice(cells.stop, cells.stop + sum(family.statistics_size for family in families))
            self.shares.append(Share(parameters, span, cells))
        self.size = span.stop  # of theta
        self.count = sum(share.parameters.count for share in self.shares)  # of free parameters

    @property
    def tables(self) -> TableParameters:
        """The parameters of the tables. They come first, so their own positions are those in theta."""
        tables = self.shares[0].parameters
        assert isinstance(tables, TableParameters)
        return tables

    def factors(self, theta: Floats) -> Floats:
        """What an engine needs for an E-step at theta."""
        return np.concatenate([family.factors(theta[span]) for family, span, _ in self.shares])

    def log_prior(self, theta: Floats) -> float:
        """The log of the prior's density, up to a constant."""
        return sum(family.log_prior(theta[span]) for family, span, _ in self.shares)

    def fitted(self, theta: Floats, statistics: Floats, observed: Floats) -> dict[str, Family]:
        """Each variable's family at theta. `observed` are the counts that need no inference."""
        families: dict[str, Family] = {}
        for family, span, cells in self.shares:
            families.update(family.fitted(theta[span], statistics[cells], observed[cells]))
        for name in self.network.covariates:
            if name in self.units and self.network.variables[name].stands_for is None:
                families[name] = Covariate(mean=float(self.units[name].centre), sd=float(self.units[name].scale))
        return {name: families.get(name) or self.network.family(name) for name in self.network.variables}

    def network_at(self, theta: Floats) -> BayesianNetwork:
        """The network with these parameters, for inference. Its counts mean nothing."""
        ones = np.ones(self.shares[-1].cells.stop)
        return replace(self.network, families=self.fitted(theta, ones, ones))

    def theta_of(self, families: Mapping[str, Family]) -> Floats:
        """The parameters of some families as one vector: the inverse of `fitted`."""
        return np.concatenate([share.parameters.theta_of(families) for share in self.shares])

    def positions(self) -> dict[str, Ints]:
        """By variable: where its free parameters lie in theta."""
        return {name: span.start + own for family, span, _ in self.shares for name, own in family.positions().items()}

    def with_zeros_lifted(self, theta: Floats) -> Floats:
        """A start near theta from which EM can move every free parameter."""
        return np.concatenate([family.with_zeros_lifted(theta[span]) for family, span, _ in self.shares])

    def notices(self, theta: Floats, statistics: Floats) -> Iterator[Notice]:
        """The families' warnings about a finished fit."""
        for family, span, cells in self.shares:
            yield from family.notices(theta[span], statistics[cells])

    def suspicions(self, theta: Floats, statistics: Floats) -> Iterator[Suspicion]:
        """The families' signs that a finished fit is heading for a boundary that it will never reach."""
        for family, span, cells in self.shares:
            for own, notice in family.suspicions(theta[span], statistics[cells]):
                further = theta.copy()
                further[span] = own
                yield Suspicion(further, notice)


class NetworkProblem(EmProblem[Floats]):
    """The steps of EM for a network. Its sufficient statistics are the expected counts of the factors' cells."""

    def __init__(self, parameters: NetworkParameters, engine: EStep, least_gain: float | None = None) -> None:
        """A tiny probability whose growth could gain `least_gain` keeps EM going. With None, none does."""
        self.parameters = parameters
        self.shares = parameters.shares
        self.engine = engine
        self.least_gain = least_gain

    def e_step(self, theta: Floats) -> Estimate[Floats]:
        """L(θ) = Σᵢ wᵢ log P(oᵢ), and for each factor j, nⱼ(x, u) = Σᵢ wᵢ P(xⱼ = x, parents = u | oᵢ)."""
        return self.estimate(theta, self.engine.expect(self.parameters.factors(theta)))

    def estimate(self, theta: Floats, expectation: Expectation) -> Estimate[Floats]:
        """The E-step at theta, from a pass that has already been made."""
        log_likelihood, statistics = expectation
        return Estimate(theta, log_likelihood, log_likelihood + self.parameters.log_prior(theta), statistics)

    def m_step(self, estimate: Estimate[Floats]) -> Floats:
        """Maximise Σⱼ Σ nⱼ(x, u) log θⱼ(x | u) + log prior(θ), a sum in which each family has its own terms."""
        theta, statistics = estimate.theta, estimate.statistics
        return np.concatenate([family.m_step(theta[span], statistics[cells]) for family, span, cells in self.shares])

    def slope(self, estimate: Estimate[Floats], next_theta: Floats) -> Slope:
        theta, statistics = estimate.theta, estimate.statistics
        gradients = [
            family.gradient(theta[span], statistics[cells], next_theta[span]) for family, span, cells in self.shares
        ]
        position = self._coordinates(theta)
        return Slope(position, np.concatenate(gradients), self._coordinates(next_theta) - position)

    def _coordinates(self, theta: Floats) -> Floats:
        return np.concatenate([family.coordinates(theta[span]) for family, span, _ in self.shares])

    def moved(self, next_theta: Floats, slope: Slope, move: Floats) -> Floats:
        target = slope.position + move * min(family.safe_share(move[span]) for family, span, _ in self.shares)
        return np.concatenate([family.theta_at(target[span], next_theta[span]) for family, span, _ in self.shares])

    def halved(self, estimate: Estimate[Floats], next_theta: Floats) -> Floats | None:
        newton_spans = [span for family, span, _ in self.shares if family.may_overshoot]
        if not newton_spans:
            return None
        shorter = next_theta.copy()
        for span in newton_spans:
            shorter[span] = (estimate.theta[span] + next_theta[span]) / 2
        return shorter

    def settled(self, estimate: Estimate[Floats], next_theta: Floats) -> bool:
        if self.least_gain is None:
            return True
        theta, statistics = estimate.theta, estimate.statistics
        return all(
            family.settled(theta[span], statistics[cells], next_theta[span], self.least_gain)
            for family, span, cells in self.shares
        )

    def lifts(self, estimate: Estimate[Floats], next_theta: Floats) -> Iterator[Floats]:
        theta, statistics = estimate.theta, estimate.statistics
        for family, span, cells in self.shares:
            for own in family.lifts(theta[span], statistics[cells], next_theta[span], self.least_gain or 0):
                lifted = next_theta.copy()
                lifted[span] = own
                yield lifted


@np.errstate(all="ignore")  # what overflows is refused below
def standard_units(network: BayesianNetwork, data: Dataset) -> Units:
    """Each continuous variable's mean and standard deviation: in the data or, if constant there, in the model."""
    if not network.continuous:
        return {}
    of_each_block = functools.partial(_extent_of_each_block, Standardiser.of(network))
    extent = functools.reduce(_Extent.plus, [extent for part in data.parts.collect(of_each_block) for extent in part])
    deviations = np.sqrt(_ratio(extent.squares, extent.weight))
    position = {name: at for at, name in enumerate(network.continuous)}
    units: dict[str, Unit] = {}
    for name in network.parents_first():
        if name not in position or network.variables[name].stands_for is not None:
            continue
        at = position[name]
        if extent.high[at] > extent.low[at]:
            if not _SMALLEST_SCALE < deviations[at] < math.inf:
                raise BnemError(f"The values of {name} are too small or too large to square. Change its units.")
            units[name] = Unit(extent.mean[at], deviations[at])
        else:
            units[name] = _unit_without_spread(network, name, extent.low[at], units)
        if not np.isfinite(units[name]).all():
            raise BnemError(TOO_FAR)
        if network.variables[name].fixed and _given_rows(network, name)[:, VARIANCE].min() < (
            LEAST_VARIANCE * units[name].scale ** 2
        ):
            raise BnemError(too_narrow(name))
    stand_ins = {name: network.variables[name].stands_for for name in position}
    return units | {name: units[original] for name, original in stand_ins.items() if original is not None}


def _unit_without_spread(network: BayesianNetwork, name: str, value: float, units: Units) -> Unit:
    """For a variable that has one value in the data, or with NaN none. The model then says what its spread would be."""
    variable = network.variables[name]
    if variable.covariate:
        return Unit(float(np.nan_to_num(value)), 1.0)
    if not math.isnan(value) and not variable.fixed:
        shown = math.exp(value) if variable.log else value
        raise BnemError(
            f"Variable {name} is constant: every observed value is {shown:g}, so its variance would "
            "be zero. Remove it from the model, or give its numbers with `fixed: true`."
        )
    rows = _given_rows(network, name)
    weights = np.nan_to_num(rows[:, WEIGHTS])
    parents = network.continuous_parents(name)
    known = {parent: units.get(parent, Unit(0.0, 1.0)) for parent in parents}  # one from the step before has none yet
    centres, scales = centres_and_scales(known, parents)
    means = np.nan_to_num(rows[:, INTERCEPT]) + weights @ centres
    variances = np.nan_to_num(rows[:, VARIANCE], nan=1) + np.square(weights * scales).sum(axis=1)
    return Unit(float(means.mean()) if math.isnan(value) else value, math.sqrt(variances.mean()))


def _given_rows(network: BayesianNetwork, name: str) -> Floats:
    width = len(network.continuous_parents(name)) + 2
    given = network.family(name).parameters()
    return given.reshape(-1, width) if given.size else np.full((1, width), np.nan)


class _Extent(NamedTuple):
    """Where the observed values of each continuous variable lie. Every array is [variable]."""

    weight: Floats  # of the cases that observe it
    mean: Floats
    squares: Floats  # the weighted sum of squares about the mean
    low: Floats  # NaN if it is never observed
    high: Floats

    @classmethod
    def of(cls, cells: Floats, case_weights: Floats) -> "_Extent":
        weights = np.where(np.isnan(cells), 0, case_weights)  # [variable, case]
        values = np.where(np.isnan(cells), 0, cells)
        weight = weights.sum(axis=1)
        mean = _ratio((weights * values).sum(axis=1), weight)
        squares = (weights * np.square(values - mean[:, None])).sum(axis=1)
        return cls(weight, mean, squares, np.fmin.reduce(cells, axis=1), np.fmax.reduce(cells, axis=1))

    def plus(self, other: "_Extent") -> "_Extent":
        weight = self.weight + other.weight
        share = _ratio(other.weight, weight)
        gap = other.mean - self.mean
        return _Extent(
            weight=weight,
            mean=self.mean + share * gap,
            squares=self.squares + other.squares + gap * self.weight * share * gap,
            low=np.fmin(self.low, other.low),
            high=np.fmax(self.high, other.high),
        )


def _extent_of_each_block(measures: Standardiser, cases: Cases) -> list[_Extent]:
    return [_Extent.of(measures.standardised(block), block.weights) for block in cases]


def _ratio(total: Floats, weight: Floats) -> Floats:
    """total / weight, where a total with no weight is 0."""
    return total / np.where(weight > 0, weight, 1)
