"""The E-step of structural EM: a sample of the cases, with all that they hide drawn from the posterior.

A search works on all the cases if they are few, and otherwise on ever larger random samples.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints, Random, starts_of
from bnem.data.cases import Block, SpillFile, distinct_cases
from bnem.data.dataset import Dataset, LocalParts, summarise
from bnem.families.base import Unit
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
MOST_INPUT_STATES = 100  # of a logistic variable's parent
_RAREST = 1e-6  # a share of the cases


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


def sample(data: Dataset, weights: Floats, size: float, random: Random) -> Dataset:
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


class Inputs(NamedTuple):
    """Each continuous variable's standardised values, and each state's indicator, as (x − its share) / √(its share)."""

    values: Floats  # [input, case], in single precision
    owners: Ints  # [input]: its variable
    products: Floats  # [input, input]: the means over the cases


@dataclass(frozen=True)
class CountableCases:
    """Cases with no blanks, laid out for counting. Their weights add up to that of the cases that they complete."""

    states: Ints  # [variable, case], renumbered so that 0 is the commonest; 0 for a continuous variable
    sizes: Ints  # [variable]: its number of states; 1 for a continuous variable
    weights: Floats  # [case]
    continuous: Ints  # the continuous variables
    values: Floats  # [continuous variable, case], in the user's units
    observed: Bools  # [variable, case]: the cell was not drawn. In cases that were merged, all count as observed.
    _standardised: dict[tuple[int, bool], tuple[Floats, Unit]] = field(default_factory=dict)
    _matrices: dict[frozenset[int], Floats] = field(default_factory=dict)
    _inputs: dict[frozenset[int], Inputs] = field(default_factory=dict)

    @classmethod
    def of(cls, network: BayesianNetwork, block: Block, observed: Bools | None = None) -> "CountableCases":
        """The cases of a block that has no blanks. `observed` tells the cells that were from those that were drawn."""
        sizes = np.array([size or 1 for size in network.shape(network.variables)])
        continuous = np.array([network.position[name] for name in network.continuous], int)
        states = block.values.copy()
        states[continuous] = 0
        for own, size in zip(states, sizes):
            commonest_first = np.argsort(-np.bincount(own, minlength=size), kind="stable")
            own[:] = np.argsort(commonest_first)[own]
        if observed is None:
            observed = np.broadcast_to(True, states.shape)
        return cls(states, sizes, block.weights, continuous, block.continuous, observed)

    def select(self, chosen: Bools) -> "CountableCases":
        """Some of the cases."""
        states, values, observed = (own.compress(chosen, axis=1) for own in (self.states, self.values, self.observed))
        return CountableCases(states, self.sizes, self.weights[chosen], self.continuous, values, observed)

    @cached_property
    def sparse(self) -> SparseStates:
        """The states as the kernels take those of an extra parent."""
        unusual = [np.flatnonzero(own).astype(np.int32) for own in self.states]
        return SparseStates(
            sizes=self.sizes,
            at=starts_of([len(cases) for cases in unusual]),
            cases=np.concatenate(unusual),
            states=np.concatenate([own[cases] for own, cases in zip(self.states, unusual)]),
        )

    @cached_property
    def total(self) -> float:
        """The weight of all the cases."""
        return float(self.weights.sum())

    @cached_property
    def column_of(self) -> dict[int, int]:
        """By continuous variable: its place among them."""
        return {variable: column for column, variable in enumerate(self.continuous.tolist())}

    @cached_property
    def is_continuous(self) -> Bools:
        """[variable]"""
        return np.isin(np.arange(len(self.sizes)), self.continuous)

    @cached_property
    def shown(self) -> Ints:
        """[variable]: how many of its states some case observes. Those of a hidden one all count."""
        counts = np.array([np.count_nonzero(np.bincount(own[seen])) for own, seen in zip(self.states, self.observed)])
        return np.where(counts, counts, self.sizes)

    def observing(self, variables: Iterable[int]) -> Floats:
        """[case]: its weight if it observes all these variables, or else 0."""
        return self.weights * self.observed[list(variables)].all(axis=0)

    def standardised(self, variable: int, log: bool) -> tuple[Floats, Unit]:
        """A continuous variable's values, or their logarithms, with mean 0 and variance 1, and the unit of those."""
        if (variable, log) not in self._standardised:
            values = self.values[self.column_of[variable]]
            if log:  # a value that was drawn on the plain scale may have no logarithm
                values = np.log(np.where(values > 0, values, values[values > 0].min()))
            centre = values.mean()
            largest = np.abs(values - centre).max() or 1  # taken out first, so that squares cannot overflow
            scale = largest * (((values - centre) / largest).std() or 1)
            self._standardised[variable, log] = (values - centre) / scale, Unit(centre, scale)
        return self._standardised[variable, log]

    def standardised_matrix(self, logged: frozenset[int]) -> Floats:
        """[case, continuous variable]: all of them, where those that are `logged` are logarithms."""
        if logged not in self._matrices:
            self._matrices[logged] = np.column_stack([self.standardised(at, at in logged)[0] for at in self.column_of])
        return self._matrices[logged]

    def every_input(self, logged: frozenset[int]) -> Inputs:
        """What the variables would be as inputs of a regression. Those with too many states are left out."""
        if logged not in self._inputs:
            columns, owners = [], []
            for variable, size in enumerate(self.sizes.tolist()):
                if variable in self.column_of:
                    columns.append(self.standardised(variable, variable in logged)[0][None].astype(np.float32))
                elif size <= MOST_INPUT_STATES:
                    shares = np.bincount(self.states[variable], self.weights, size)[:, None] / self.total
                    indicators = (self.states[variable] == np.arange(size)[:, None]) - shares
                    columns.append((indicators / np.sqrt(np.maximum(shares, _RAREST))).astype(np.float32))
                else:
                    continue
                owners += [variable] * len(columns[-1])
            inputs = np.concatenate(columns)
            products = (inputs * (self.weights / self.total).astype(np.float32)) @ inputs.T
            self._inputs[logged] = Inputs(inputs, np.array(owners), products.astype(float))
        return self._inputs[logged]

    def joint_states(self, scope: Iterable[int]) -> float:
        """How many some variables have."""
        return float(self.sizes[list(scope)].prod(dtype=float))

    def cells(self, scope: tuple[int, ...]) -> Ints:
        """[case]: its joint state of some variables, of which the last varies fastest."""
        cells = np.empty(len(self.weights), np.int32)
        kernels.joint_states(self.states, self.sizes, np.array(scope, np.int64), cells)
        return cells


def complete(network: BayesianNetwork, data: Dataset, draws: int, random: Random, merged: bool) -> CountableCases:
    """Complete each case that has a blank `draws` times under a fitted network.

    If equal completions are `merged`, they are quicker to count, but no longer tell which cells were drawn.
    """
    assert data.local is not None
    posterior = posterior_for(network, data.resources.memory)

    def completed(job: tuple[Evidence, Random]) -> list[tuple[Block, Bools]]:
        evidence, own_random = job
        observed = evidence.block.values >= 0
        whole = np.full(evidence.block.size, observed.all()) if merged else observed.all(axis=0)
        parts = [(evidence.block.select(whole), observed[:, whole])]
        if not whole.all():
            hiding = evidence.with_block(Block.joined([evidence.block.select(~whole)]))  # laid out as engines need
            drawn = posterior.sample(hiding, draws, own_random, stratified=True)
            parts.append((drawn._replace(weights=drawn.weights / draws), np.repeat(observed[:, ~whole], draws, axis=1)))
        return parts

    jobs = zip(evidence_in(network, data.local), random.spawn(len(data.local)))
    parts = [part for own in ordered_map(completed, jobs, data.resources.block_threads) for part in own]
    block = Block.joined([part for part, _ in parts])
    observed = None if merged else np.concatenate([own for _, own in parts], axis=1)
    del parts  # so that their memory is free for what follows
    if merged:
        values, which = distinct_cases(block.values)
        block = Block.unweighted(values)._replace(weights=np.bincount(which, block.weights))
    return CountableCases.of(network, block, observed)
