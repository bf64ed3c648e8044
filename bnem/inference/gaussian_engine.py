"""The E-step of linear-Gaussian variables: expected moments, summed over cases."""

import copy
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, starts_of
from bnem.data.cases import Cases, Subset
from bnem.families.base import Units
from bnem.families.gaussian import INTERCEPT, VARIANCE, WEIGHTS, ResidualSums
from bnem.inference.engine import Cost, Engine, Expectation
from bnem.inference.gaussian import Conditioned, LinearSystem
from bnem.inference.measures import Measures
from bnem.model.network import BayesianNetwork
from bnem.threads import Resources, ordered_map

# A pass multiplies each case by a few square matrices. It holds about ten of them, and a block for each thread.
_PRODUCTS_PER_CASE = 4
_BYTES_PER_PAIR = 80  # of variables
_BLOCK_BYTES = 80_000_000


class Moments(NamedTuple):
    """Weighted sums over cases, of expectations given each case's evidence.

    x is the variables, and r their residuals under the present regressions. Moments of r follow from those of x, but
    are summed directly so that a small variance loses no digits.
    """

    log_likelihood: float
    cases: float
    sums: Floats  # [variable]: E[x]
    products: Floats  # [variable, variable]: E[x x']
    residual_sums: Floats  # [variable]: E[r]
    residual_products: Floats  # [variable of r, variable of x]: E[r x']
    residual_squares: Floats  # [variable]: E[r^2]
    cancelling: Floats  # [variable]: the size of the terms that cancel in the posterior variance of r

    def plus(self, other: "Moments") -> "Moments":
        return Moments(
            self.log_likelihood + other.log_likelihood,
            self.cases + other.cases,
            self.sums + other.sums,
            self.products + other.products,
            self.residual_sums + other.residual_sums,
            self.residual_products + other.residual_products,
            self.residual_squares + other.residual_squares,
            self.cancelling + other.cancelling,
        )


def weighted_moments(system: LinearSystem, values: Floats, weights: Floats) -> Moments:
    """The moments of some cases. `values` is [variable, case], with NaN for a blank, and `weights` is [case]."""
    size = len(system.variances)
    conditioned = Conditioned(system, values)
    covariance = _summed_covariance(conditioned, weights)

    # At the posterior means. A column of ones beside the variables gives the sums and the products in one go.
    means_and_one = np.column_stack([conditioned.centred + system.mean, np.ones(len(weights))])
    weighted = means_and_one * weights[:, None]
    residuals = conditioned.noise * np.sqrt(system.variances)  # [case, variable]
    of_means = means_and_one.T @ weighted
    of_residuals = residuals.T @ weighted
    variables = slice(size)
    one = size

    # What the uncertainty about the blanks adds, with r = to_residual x - intercepts.
    to_residual = np.eye(size) - system.weights
    residual_covariance = to_residual @ covariance  # [variable of r, variable of x]
    return Moments(
        log_likelihood=float(weights @ conditioned.log_density),
        cases=float(weights.sum()),
        sums=of_means[one, variables],
        products=of_means[variables, variables] + covariance,
        residual_sums=of_residuals[:, one],
        residual_products=of_residuals[:, variables] + residual_covariance,
        residual_squares=weights @ np.square(residuals) + (residual_covariance * to_residual).sum(axis=1),
        cancelling=np.square(to_residual) @ np.diag(covariance),
    )


def _summed_covariance(conditioned: Conditioned, weights: Floats) -> Floats:
    """[variable, variable]: the weighted sum of the cases' posterior covariances. This conditions the cases."""
    size = len(conditioned.system.variances)
    total = np.zeros((size, size))
    for group in conditioned.groups():
        pattern_weights = np.bincount(group.pattern, weights[group.cases])
        covariances = group.root @ group.root.swapaxes(1, 2) * pattern_weights[:, None, None]
        cells = group.hidden[:, :, None] * size + group.hidden[:, None, :]  # [pattern, blank, blank]: in `total`, flat
        total += np.bincount(cells.ravel(), covariances.ravel(), size * size).reshape(size, size)
    return total


class GaussianEngine:
    """The engine for a network whose variables are all Gaussian. It conditions once for each pattern of blanks."""

    def __init__(self, network: BayesianNetwork, units: Units, resources: Resources, cases: Cases) -> None:
        self.network = network
        self.parents = [[network.position[name] for name in own.parents] for own in network.variables.values()]
        self.measures = Measures.of(network, units)
        self.cases = cases
        self.threads = self.most_threads = resources.block_threads
        self.first_cases = starts_of([block.size for block in cases.blocks])
        self.observed = np.zeros(sum(ResidualSums.row_size(len(parents)) for parents in self.parents))
        self._weights: Floats | None = None  # in place of the cases' own

    def expect(self, factors: Floats) -> Expectation:
        if not len(self.cases):
            return Expectation(0.0, self.observed)
        of_block = functools.partial(self._block_moments, linear_system(self.network, factors))
        try:
            total = functools.reduce(Moments.plus, ordered_map(of_block, range(len(self.cases)), self.threads))
        except np.linalg.LinAlgError:
            return Expectation(-np.inf, self.observed)
        sums = [_residual_sums(total, child, parents) for child, parents in enumerate(self.parents)]
        return Expectation(total.log_likelihood, np.concatenate(sums))

    @np.errstate(all="ignore")  # a wild extrapolation overflows, and is rejected for its likelihood
    def _block_moments(self, system: LinearSystem, index: int) -> Moments:
        block = self.cases[index]
        weights = block.weights
        if self._weights is not None:
            weights = self._weights[self.first_cases[index] : self.first_cases[index + 1]]
        moments = weighted_moments(system, self.measures.standardised(block), weights)
        of_units = float(weights @ self.measures.log_jacobian(block))
        return moments._replace(log_likelihood=moments.log_likelihood + of_units)

    def cost(self) -> Cost:
        pairs = len(self.parents) ** 2
        work = _PRODUCTS_PER_CASE * int(self.first_cases[-1]) * pairs
        return Cost(work, memory=_BYTES_PER_PAIR * pairs + _BLOCK_BYTES * self.threads)

    def with_risks(self, risks: Sequence[Subset]) -> Engine:
        return self  # numbers have none

    def reweighted(self, weights: Floats) -> Engine:
        other = copy.copy(self)
        other._weights = weights
        other.threads = 1
        return other


def linear_system(network: BayesianNetwork, factors: Floats) -> LinearSystem:
    """The regressions of a network of Gaussian variables, whose rows lie end to end in `factors`."""
    position = network.position
    rows = np.split(factors, np.cumsum([len(variable.parents) + 2 for variable in network.variables.values()])[:-1])
    weights = np.zeros((len(rows), len(rows)))
    for own, variable, row in zip(weights, network.variables.values(), rows):
        own[[position[parent] for parent in variable.parents]] = row[WEIGHTS]
    intercepts = np.array([row[INTERCEPT] for row in rows])
    variances = np.array([row[VARIANCE] for row in rows])
    parents_first = tuple(position[name] for name in network.parents_first())
    return LinearSystem(tuple(position), intercepts, weights, variances, parents_first)


def _residual_sums(moments: Moments, child: int, parents: list[int]) -> Floats:
    """One variable's `ResidualSums`, end to end."""
    flat = np.empty(ResidualSums.row_size(len(parents)))
    sums = ResidualSums.of(flat, len(parents))
    products = sums.products[0]
    one, residual = len(parents), len(parents) + 1
    products[:one, :one] = moments.products[np.ix_(parents, parents)]
    products[one, :one] = products[:one, one] = moments.sums[parents]
    products[residual, :one] = products[:one, residual] = moments.residual_products[child, parents]
    products[one, one] = moments.cases
    products[residual, one] = products[one, residual] = moments.residual_sums[child]
    products[residual, residual] = moments.residual_squares[child]
    sums.rounding[0] = moments.cancelling[child]
    return flat
