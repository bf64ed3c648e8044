"""The E-step of structural EM: the cases, with all that they hide drawn from the posterior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import BLANK, Block, distinct_cases
from bnem.inference.blank_risks import blank_risks, weighing_blanks
from bnem.inference.posterior import Evidence, Posterior
from bnem.inference.shards import Dataset
from bnem.model.network import BayesianNetwork
from bnem.structure.counting import Exceptions, combine_states
from bnem.threads import ordered_map


@dataclass(frozen=True)
class CountableCases:
    """Cases with no blanks, laid out for counting. Their weights add up to that of the cases that they complete."""

    states: Ints  # [variable, case], renumbered so that 0 is the commonest; 0 for a number
    sizes: Ints  # [variable]: its number of states; 1 for a number
    exceptions: Exceptions
    weights: Floats  # [case]
    numeric: Ints  # the variables that are numbers
    numbers: Floats  # [numeric variable, case], in standard units, and logarithms where the model has them
    measured: Bools  # [numeric variable, case]: the number was observed, and not drawn

    @classmethod
    def of(cls, network: BayesianNetwork, block: Block, measured: Bools) -> "CountableCases":
        sizes = np.array([size or 1 for size in network.shape(network.variables)])
        numeric = np.array([network.position[name] for name in network.numeric], int)
        states = block.values.copy()
        states[numeric] = 0
        for own, size in zip(states, sizes):
            commonest_first = np.argsort(-np.bincount(own, minlength=size), kind="stable")
            own[:] = np.argsort(commonest_first)[own]
        unusual = [np.flatnonzero(own).astype(np.int32) for own in states]
        exceptions = Exceptions(
            at=starts_of([len(cases) for cases in unusual]),
            cases=np.concatenate(unusual),
            states=np.concatenate([own[cases] for own, cases in zip(states, unusual)]),
        )
        return cls(states, sizes, exceptions, block.weights, numeric, _standardised(network, block), measured)

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    def cells(self, scope: tuple[int, ...]) -> Ints:
        """[case]: its joint state of some variables."""
        cells = np.empty(len(self.weights), np.int32)
        combine_states(self.states, self.sizes, np.array(scope, np.int64), cells)
        return cells


def _standardised(network: BayesianNetwork, block: Block) -> Floats:
    numbers = block.measurements.copy()
    for name, own in zip(network.numeric, numbers):
        if network.variables[name].log:
            own[:] = np.log(own)
        own -= own.mean()
        own /= np.abs(own).max() or 1  # first, so that squares cannot overflow
        own /= own.std() or 1
    return numbers


def complete(network: BayesianNetwork, data: Dataset, draws: int, random: np.random.Generator) -> CountableCases:
    """Complete each case `draws` times under a fitted network."""
    assert data.local is not None
    cases = weighing_blanks(data.local, blank_risks(network))
    posterior = Posterior.of(network, data.resources.memory)

    def completed(job: tuple[Block, np.random.Generator]) -> tuple[Block, Bools]:
        block, own_random = job
        if block.values.dtype.kind == "f":  # of `kind: gaussian`, which has no codes
            block = block._replace(values=np.where(block.blank, BLANK, 0).astype(np.int16), numbers=block.values)
        copies = draws if (block.values < 0).any() else 1
        repeated = block.select(np.repeat(np.arange(block.size), copies))
        measured = ~np.isnan(repeated.measurements)
        if (block.values < 0).any():
            evidence = Evidence(block, cases.subsets, cases.sources)
            values, numbers = _drawn(network, posterior, evidence, copies, own_random)
            repeated = repeated._replace(values=values, numbers=numbers)
        return repeated._replace(weights=repeated.weights / copies), measured

    parts = list(ordered_map(completed, zip(cases, random.spawn(len(cases))), data.resources.block_threads))
    block = Block.joined([part for part, _ in parts])
    measured = np.concatenate([own for _, own in parts], axis=1)
    del parts
    if not network.numeric:
        values, which = distinct_cases(block.values)
        block = Block.unweighted(values)._replace(weights=np.bincount(which, block.weights))
    return CountableCases.of(network, block, measured)


def _drawn(
    network: BayesianNetwork, posterior: Posterior, evidence: Evidence, draws: int, random: np.random.Generator
) -> tuple[Ints, Floats | None]:
    """The states and the numbers of each case's completions."""
    if not network.only_tables:
        from bnem.inference.mixed.posterior import MixedPosterior

        assert isinstance(posterior, MixedPosterior)
        block, _ = posterior.completed(evidence, draws, random)
        return block.values, block.numbers
    # A case's draws of a variable take one uniform number from each of `draws` equal strata, for less noise.
    variables, size = evidence.block.values.shape
    strata = random.permuted(np.broadcast_to(np.arange(draws), (variables, size, draws)), axis=2)
    uniforms = (strata + random.random(strata.shape)) / draws
    states, _ = posterior.draws(evidence, uniforms.reshape(variables, -1))
    return states, None
