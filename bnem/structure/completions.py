"""The E-step of structural EM: a sample of the cases, with all that they hide drawn from the posterior.

A search works on all the cases if they are few, and otherwise on ever larger random samples.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import Block, SpillFile, distinct_cases
from bnem.data.dataset import Dataset, LocalParts, summarise
from bnem.inference.dispatch import evidence_in, posterior_for
from bnem.inference.posterior import Evidence
from bnem.model.network import BayesianNetwork
from bnem.threads import ordered_map

_FIRST_SIZE = 10_000  # cases
_GROWTH = 10
_LEAST_GROWTH = 2  # a sample is skipped if the next would not be so many times larger
_BLOCK_SIZE = 10_000  # cases that a thread completes at once
_BYTES_PER_STATE = 45  # that completing and counting take for a cell, with their share of the rest of the job
_BYTES_PER_VALUE = 100  # more, for a cell of a continuous variable
_BYTES_PER_CASE = 200


def case_bytes(network: BayesianNetwork) -> int:
    """The memory that a search takes for each case."""
    return _BYTES_PER_CASE + _BYTES_PER_STATE * len(network.variables) + _BYTES_PER_VALUE * len(network.continuous)


def sample_sizes(network: BayesianNetwork, weight: float, memory: int) -> list[float]:
    """The sizes of the samples. The last is the whole weight of the cases, unless memory cannot hold so many."""
    largest = min(weight, max(_FIRST_SIZE, memory // case_bytes(network)))
    sizes: list[float] = []
    size = _FIRST_SIZE
    while size * _LEAST_GROWTH <= largest:
        sizes.append(size)
        size *= _GROWTH
    return [*sizes, largest]


def sample(data: Dataset, weights: Floats, size: float, random: np.random.Generator) -> Dataset:
    """About `size` of the cases, which have these weights in place of their own.

    No case of the result weighs more than 1. A row that stands for many cases is split, since each of them needs
    completions of its own.
    """
    cases = data.local
    assert cases is not None
    share = size / weights.sum()
    if np.isclose(share, 1):
        copies = np.ceil(weights).astype(int)
        weights = weights / np.maximum(copies, 1)
    else:
        copies = np.floor(weights * share + random.random(len(weights))).astype(int)
        weights = np.ones(len(weights))

    parts = []
    first = 0
    for block in cases:
        span = slice(first, first + block.size)
        parts.append(block._replace(weights=weights[span]).select(np.repeat(np.arange(block.size), copies[span])))
        first = span.stop
    whole = Block.joined(parts)

    blocks: SpillFile[Block] = SpillFile(whole.nbytes)
    for first in range(0, whole.size, _BLOCK_SIZE):
        block = Block.joined([whole.select(slice(first, first + _BLOCK_SIZE))])
        blocks.append(block, block.nbytes)
    chosen = replace(cases, blocks=blocks, recoding={}, weight_scale=1.0)
    return replace(data, parts=LocalParts([chosen]), summaries=[summarise(chosen, len(whole.values), groups=[])])


class SparseStates(NamedTuple):
    """For each variable, the cases in which it is not in state 0, which is its commonest."""

    sizes: Ints  # [variable]
    at: Ints  # [variable + 1]: where its entries start
    cases: Ints  # [entry]
    states: Ints  # [entry]


@dataclass(frozen=True)
class CountableCases:
    """Cases with no blanks, laid out for counting. Their weights add up to that of the cases that they complete."""

    states: Ints  # [variable, case], renumbered so that 0 is the commonest; 0 for a continuous variable
    sizes: Ints  # [variable]: its number of states; 1 for a continuous variable
    sparse: SparseStates
    weights: Floats  # [case]
    continuous: Ints  # the continuous variables
    values: Floats  # [continuous variable, case], in standard units, and logarithms where the model has them
    measured: Bools  # [continuous variable, case]: the value was observed, and not drawn

    @classmethod
    def of(cls, network: BayesianNetwork, block: Block, measured: Bools) -> "CountableCases":
        """The cases of a block that has no blanks. `measured` tells the values that were observed from those drawn."""
        sizes = np.array([size or 1 for size in network.shape(network.variables)])
        continuous = np.array([network.position[name] for name in network.continuous], int)
        states = block.values.copy()
        states[continuous] = 0
        for own, size in zip(states, sizes):
            commonest_first = np.argsort(-np.bincount(own, minlength=size), kind="stable")
            own[:] = np.argsort(commonest_first)[own]
        unusual = [np.flatnonzero(own).astype(np.int32) for own in states]
        sparse = SparseStates(
            sizes=sizes,
            at=starts_of([len(cases) for cases in unusual]),
            cases=np.concatenate(unusual),
            states=np.concatenate([own[cases] for own, cases in zip(states, unusual)]),
        )
        return cls(states, sizes, sparse, block.weights, continuous, _standardised(network, block), measured)

    @cached_property
    def total(self) -> float:
        """The weight of all the cases."""
        return float(self.weights.sum())

    def cells(self, scope: tuple[int, ...]) -> Ints:
        """[case]: its joint state of some variables, of which the last varies fastest."""
        cells = np.empty(len(self.weights), np.int32)
        kernels.joint_states(self.states, self.sizes, np.array(scope, np.int64), cells)
        return cells


def _standardised(network: BayesianNetwork, block: Block) -> Floats:
    values = block.continuous.copy()
    for name, own in zip(network.continuous, values):
        if network.variables[name].log:
            own[:] = np.log(own)
        own -= own.mean()
        own /= np.abs(own).max() or 1  # first, so that squares cannot overflow
        own /= own.std() or 1
    return values


def complete(network: BayesianNetwork, data: Dataset, draws: int, random: np.random.Generator) -> CountableCases:
    """Complete each case `draws` times under a fitted network."""
    assert data.local is not None
    posterior = posterior_for(network, data.resources.memory)

    def completed(job: tuple[Evidence, np.random.Generator]) -> tuple[Block, Bools]:
        evidence, own_random = job
        measured = ~np.isnan(evidence.block.continuous)
        if (evidence.block.values >= 0).all():
            return evidence.block, measured
        drawn = posterior.sample(evidence, draws, own_random, stratified=True)
        return drawn._replace(weights=drawn.weights / draws), np.repeat(measured, draws, axis=1)

    jobs = zip(evidence_in(network, data.local), random.spawn(len(data.local)))
    parts = list(ordered_map(completed, jobs, data.resources.block_threads))
    block = Block.joined([part for part, _ in parts])
    measured = np.concatenate([own for _, own in parts], axis=1)
    del parts  # so that their memory is free for what follows
    if not network.continuous:
        values, which = distinct_cases(block.values)
        block = Block.unweighted(values)._replace(weights=np.bincount(which, block.weights))
    return CountableCases.of(network, block, measured)
