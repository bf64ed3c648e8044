"""The cases with all that they hide drawn from the posterior.

If the model is right and blanks are missing at random, a completed case is a draw from the model. So tests for
complete data hold their level on it, which they do not on complete pairs or on expected counts.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bnem.arrays import Bools, Floats, Random
from bnem.data.cases import BLANK, Block
from bnem.diagnostics.statistics import Levels
from bnem.families.regression import Design
from bnem.inference.dispatch import posterior_for
from bnem.inference.mixed.gaussian import Standardiser
from bnem.inference.posterior import Evidence
from bnem.inference.structure import Structure
from bnem.model.network import BayesianNetwork

_MOST_CASES = 2_000_000  # that heavy rows are split into
_MOST_CELLS = 50_000_000  # of those cases
_MOST_DRAWS = 5
_CASES_IN_ALL_DRAWS = 100_000  # more cases than this get one draw
_MOST_STRATA = 5000


@dataclass(frozen=True)
class Completion:
    """The cases with one draw of all that they hide, so that every variable has a value."""

    network: BayesianNetwork
    values: dict[str, Floats]  # [case]: a state's index, or a value; the logarithm of a `log` variable
    weights: Floats  # [case]
    observed: Bools  # [variable, case]: the value is no draw
    barren: Bools  # [variable, case]: neither it nor any descendant is observed

    def weights_for(self, name: str) -> Floats:
        """The weights, with 0 for the cases that observe neither the variable nor anything that descends from it.

        Whether a case is one of those depends only on other variables, so leaving them out biases nothing.
        """
        return np.where(self.barren[self.network.position[name]], 0.0, self.weights)

    @functools.cached_property
    def levels(self) -> dict[str, Levels]:
        """Each variable as a few groups."""
        return {
            name: Levels.cut(own) if self.network.variables[name].continuous else self.states(name).pooled(self.weights)
            for name, own in self.values.items()
        }

    def states(self, name: str) -> Levels:
        """A discrete variable's states, as groups."""
        return Levels(self.values[name].astype(np.intp), len(self.network.variables[name].states))

    def rows(self, names: Iterable[str]) -> Levels:
        """The joint state of some discrete variables, numbered as the rows of a table are."""
        return functools.reduce(Levels.crossed, map(self.states, names), self._one_level())

    def strata(self, names: Iterable[str]) -> Levels:
        """The joint states of some discrete variables that occur, however many there could be."""
        strata = self._one_level()
        for name in names:
            strata = strata.crossed(self.states(name)).in_use()
        return strata

    def largest_strata(self, names: Iterable[str], weights: Floats) -> tuple[Levels, Floats]:
        """As many of the `strata` as a test can hold, and the weights with 0 for the cases in the others."""
        strata = self.strata(names)
        if strata.size <= _MOST_STRATA:
            return strata, weights
        pooled = strata.pooled(weights, _MOST_STRATA)
        return pooled, np.where(pooled.of_case == _MOST_STRATA - 1, 0.0, weights)

    def design(self, name: str) -> Floats:
        """[input, case]: the design matrix of a variable's regression on its parents."""
        node = self.network.family(name).node
        return Design(node).matrix([self.values[parent.name] for parent in node.parents], len(self.weights))

    def continuous(self, names: Sequence[str]) -> Floats:
        """[variable, case]: the values of some continuous variables, or of none."""
        return np.array([self.values[name] for name in names]).reshape(len(names), len(self.weights))

    def _one_level(self) -> Levels:
        return Levels(np.zeros(len(self.weights), np.intp), 1)


def split_heavy_rows(network: BayesianNetwork, block: Block, random: Random) -> Block:
    """The block with each heavy row that hides something split into its cases, since each needs its own draw.

    If that would make too many, a random share of all the cases stands for the rest.
    """
    hides = (block.values < 0).any(axis=0)
    cases = np.ceil(block.weights)
    if (cases[hides] <= 1).all():
        return block
    weight_of_one = block.weights / cases
    room = max(block.size, min(_MOST_CASES, _MOST_CELLS // len(network.variables)))
    share = room / cases[hides].sum()
    if share < 1:
        means = cases * share
        countable = cases < np.iinfo(np.int64).max
        cases = np.where(countable, random.binomial(np.where(countable, cases, 0).astype(np.int64), share), means)
    copies = np.where(hides, cases, cases > 0).astype(np.int64)
    block = block._replace(weights=np.where(hides, weight_of_one, weight_of_one * cases))
    return block.select(np.repeat(np.arange(block.size), copies))


def completions(network: BayesianNetwork, evidence: Evidence, memory: int, random: Random) -> list[Completion]:
    """A few completions of cases that are all possible, and that `split_heavy_rows` has split."""
    block = evidence.block
    observed = block.values >= 0
    structure = Structure.of_network(network)
    barren = structure.barren(structure.with_helpers(block.values))
    draws = 1 if observed.all() else min(_MOST_DRAWS, math.ceil(_CASES_IN_ALL_DRAWS / block.size))
    filled = _filled(network, evidence, draws, memory, random)
    return [Completion(network, _values(network, own), block.weights, observed, barren) for own in filled]


def blank_cases(network: BayesianNetwork, cases: int) -> Block:
    """So many cases that observe nothing."""
    codes = np.full((len(network.variables), cases), BLANK, np.int16)
    return Block.unweighted(codes, np.full((len(network.continuous), cases), np.nan))


def simulated(network: BayesianNetwork, cases: int, memory: int) -> Completion:
    """So many cases drawn from a network that has no covariate. They are the same at every call."""
    drawn = posterior_for(network, memory).sample(Evidence(blank_cases(network, 1)), cases, np.random.default_rng(0))
    never = np.zeros(drawn.values.shape, bool)
    return Completion(network, _values(network, drawn), np.ones(cases), observed=never, barren=never)


def _values(network: BayesianNetwork, filled: Block) -> dict[str, Floats]:
    continuous = Standardiser.of(network).standardised(filled)
    return dict(zip(network.variables, filled.values)) | dict(zip(network.continuous, continuous))


def _filled(network: BayesianNetwork, evidence: Evidence, draws: int, memory: int, random: Random) -> list[Block]:
    if (evidence.block.values >= 0).all():
        return [evidence.block]
    posterior = posterior_for(network, memory)
    parts = evidence.slices(draws * len(network.variables))
    joined = Block.joined([posterior.sample(part, draws, random) for part in parts])
    return [joined.select(np.arange(draw, joined.size, draws)) for draw in range(draws)]
