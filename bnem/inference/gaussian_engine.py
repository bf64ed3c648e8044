"""The E-step of a linear-Gaussian network: expected moments, summed over cases."""

from typing import NamedTuple

import numpy as np

from bnem.cases.block import Block, Cases
from bnem.inference.gaussian import Conditioned, LinearSystem
from bnem.runtime.arrays import Floats
from bnem.runtime.threads import ordered_map


class Moments(NamedTuple):
    """Sums over cases, with x = (variables, 1). Residuals are kept so that a small variance loses no digits."""

    log_likelihood: float
    products: Floats  # [x, x]: E[x x']
    residual_products: Floats  # [variable, x]: E[residual x']
    residual_squares: Floats  # [variable]: E[residual^2]
    rounding: Floats  # [variable]: the size of the terms that cancel in its residual's posterior variance

    def plus(self, other: "Moments") -> "Moments":
        return Moments(*(ours + theirs for ours, theirs in zip(self, other)))  # type: ignore[operator]


class Extent(NamedTuple):
    """Of each variable's observed values."""

    weight: Floats
    mean: Floats
    squares: Floats  # about the mean
    low: Floats
    high: Floats

    def plus(self, other: "Extent") -> "Extent":
        weight = self.weight + other.weight
        share, gap = other.weight / np.where(weight > 0, weight, 1), other.mean - self.mean
        squares = self.squares + other.squares + gap * self.weight * share * gap
        return Extent(
            weight, self.mean + share * gap, squares, np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        )


def extents(cases: Cases) -> list[Extent]:
    found = []
    for block in cases:
        weights, values = ~block.blank * block.weights, np.where(block.blank, 0, block.values)
        weight = weights.sum(axis=1)
        mean = (weights * values).sum(axis=1) / np.where(weight > 0, weight, 1)
        squares = (weights * np.square(values - mean[:, None])).sum(axis=1)
        found.append(Extent(weight, mean, squares, np.fmin.reduce(block.values, 1), np.fmax.reduce(block.values, 1)))
    return found


def moments(system: LinearSystem, centre: Floats, scale: Floats, threads: int, cases: Cases) -> list[Moments]:
    """Of (values - centre) / scale, which is what `system` describes. Holds one sum, or none if there are no cases."""

    def of_block(index: int) -> Moments:
        block = cases[index]
        with np.errstate(all="ignore"):  # a wild extrapolation overflows, and is rejected for its likelihood
            return _block_moments(system, block._replace(values=(block.values - centre[:, None]) / scale[:, None]))

    total: list[Moments] = []
    for part in ordered_map(of_block, range(len(cases)), threads):
        total = [total[0].plus(part) if total else part]
    return total


def _block_moments(system: LinearSystem, block: Block) -> Moments:
    size, conditioned = len(system.variances), Conditioned(system, block.values)
    uncertainty = np.zeros((size, size))
    for group in conditioned.groups():
        weights = np.bincount(group.pattern, block.weights[group.cases])
        covariances = group.root @ group.root.swapaxes(1, 2) * weights[:, None, None]
        cells = group.hidden[:, :, None] * size + group.hidden[:, None, :]
        uncertainty += np.bincount(cells.ravel(), covariances.ravel(), size * size).reshape(size, size)
    filled = np.column_stack([conditioned.centred + system.mean, np.ones(block.size)])
    weighted = filled * block.weights[:, None]
    residuals, to_residual = conditioned.noise * np.sqrt(system.variances), np.eye(size) - system.weights
    products, residual_products, spread = filled.T @ weighted, residuals.T @ weighted, to_residual @ uncertainty
    products[:size, :size] += uncertainty
    residual_products[:, :size] += spread
    squares = block.weights @ np.square(residuals) + (spread * to_residual).sum(axis=1)
    rounding = np.square(to_residual) @ np.diag(uncertainty)
    return Moments(float(block.weights @ conditioned.log_density), products, residual_products, squares, rounding)
