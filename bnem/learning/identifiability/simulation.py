"""Made-up cases of a network, with the data's blanks and covariates."""

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import Block
from bnem.families.base import Units
from bnem.inference.measures import Measures
from bnem.inference.structure import NO_FACTOR, Structure
from bnem.learning.identifiability.samples import Sample, each_pattern, showing
from bnem.model.network import BayesianNetwork


def simulated(
    network: BayesianNetwork, units: Units, factors: Floats, real: Sample, size: int, random: np.random.Generator
) -> Sample:
    """Any possible cases will do, so only tables are drawn from, since only they can rule a case out."""
    discrete_covariates = [network.position[name] for name in network.covariates if name not in network.numeric]
    patterns = each_pattern(real, size, discrete_covariates)
    states = _states(network, factors, patterns, random)
    numbers = _numbers(network, units, patterns, random) if network.numeric else None
    block = patterns._replace(values=showing(patterns, real.subsets, states), numbers=numbers)
    return real._replace(block=block, whole=False)


def _states(network: BayesianNetwork, factors: Floats, patterns: Block, random: np.random.Generator) -> Ints:
    structure = Structure.of_network(network)
    tables = structure.split(factors)
    covariates = {network.position[name] for name in network.covariates}
    states = np.zeros((len(structure.sizes), patterns.size), np.int16)
    for variable in structure.parents_first:
        factor = structure.own_factor[variable]
        if variable in covariates:
            states[variable] = patterns.values[variable]
        elif factor == NO_FACTOR:
            states[variable] = random.integers(structure.sizes[variable], size=patterns.size)
        else:
            bounds = np.cumsum(tables[factor], axis=-1)[tuple(states[list(structure.parents(variable))])]
            points = random.random(patterns.size) * bounds[..., -1]
            states[variable] = (bounds[..., :-1] <= points[:, None]).sum(axis=1)
    return states[: len(network.variables)]


def _numbers(network: BayesianNetwork, units: Units, patterns: Block, random: np.random.Generator) -> Floats:
    measures = Measures.of(network, units)
    real = patterns.measurements
    numbers = random.normal(measures.centres[:, None], measures.scales[:, None], real.shape)
    numbers[measures.logged] = np.exp(numbers[measures.logged])
    return np.where(np.isnan(real), np.nan, numbers)
