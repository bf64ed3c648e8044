"""The units that numeric variables are learned in: each has mean 0 and variance 1."""

import functools
import math
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import Cases
from bnem.errors import BnemError
from bnem.families.base import Unit, Units, centres_and_scales
from bnem.families.gaussian import INTERCEPT, LEAST_VARIANCE, VARIANCE, WEIGHTS
from bnem.inference.gaussian import TOO_FAR, too_narrow
from bnem.inference.measures import Measures
from bnem.inference.shards import Dataset
from bnem.model.network import BayesianNetwork

_SMALLEST_SCALE = 1e-150  # its square is near the least that a float holds


class Extent(NamedTuple):
    """Where the observed values of each numeric variable lie. Every array is [variable]."""

    weight: Floats  # of the cases that observe it
    mean: Floats
    squares: Floats  # the weighted sum of squares about the mean
    low: Floats  # NaN if it is never observed
    high: Floats

    @classmethod
    def of(cls, numbers: Floats, case_weights: Floats) -> "Extent":
        weights = np.where(np.isnan(numbers), 0, case_weights)  # [variable, case]
        values = np.where(np.isnan(numbers), 0, numbers)
        weight = weights.sum(axis=1)
        mean = _ratio((weights * values).sum(axis=1), weight)
        squares = (weights * np.square(values - mean[:, None])).sum(axis=1)
        return cls(weight, mean, squares, np.fmin.reduce(numbers, axis=1), np.fmax.reduce(numbers, axis=1))

    def plus(self, other: "Extent") -> "Extent":
        weight = self.weight + other.weight
        share = _ratio(other.weight, weight)
        gap = other.mean - self.mean
        return Extent(
            weight=weight,
            mean=self.mean + share * gap,
            squares=self.squares + other.squares + gap * self.weight * share * gap,
            low=np.fmin(self.low, other.low),
            high=np.fmax(self.high, other.high),
        )


@np.errstate(all="ignore")  # what overflows is refused below
def standard_units(network: BayesianNetwork, data: Dataset) -> Units:
    """Each number's mean and standard deviation: in the data or, where it does not vary there, in the model."""
    of_each_block = functools.partial(_extent_of_each_block, Measures.of(network))
    extent = functools.reduce(Extent.plus, [extent for part in data.parts.collect(of_each_block) for extent in part])
    deviations = np.sqrt(_ratio(extent.squares, extent.weight))
    position = {name: at for at, name in enumerate(network.numeric)}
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
    parents = network.numeric_parents(name)
    known = {parent: units.get(parent, Unit(0.0, 1.0)) for parent in parents}  # one from the step before has none yet
    centres, scales = centres_and_scales(known, parents)
    means = np.nan_to_num(rows[:, INTERCEPT]) + weights @ centres
    variances = np.nan_to_num(rows[:, VARIANCE], nan=1) + np.square(weights * scales).sum(axis=1)
    return Unit(float(means.mean()) if math.isnan(value) else value, math.sqrt(variances.mean()))


def _given_rows(network: BayesianNetwork, name: str) -> Floats:
    width = len(network.numeric_parents(name)) + 2
    numbers = network.family(name).numbers()
    return numbers.reshape(-1, width) if numbers.size else np.full((1, width), np.nan)


def _extent_of_each_block(measures: Measures, cases: Cases) -> list[Extent]:
    return [Extent.of(measures.standardised(block), block.weights) for block in cases]


def _ratio(total: Floats, weight: Floats) -> Floats:
    """total / weight, where a total with no weight is 0."""
    return total / np.where(weight > 0, weight, 1)
