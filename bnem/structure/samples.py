"""The cases that a search works on: all of them if they are few, and otherwise ever larger random samples."""

from dataclasses import replace

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import Block
from bnem.data.spill import Shelf
from bnem.data.summary import summarise
from bnem.inference.shards import Dataset, Here
from bnem.model.network import BayesianNetwork

_FIRST_SIZE = 10_000  # cases
_GROWTH = 10
_LEAST_GROWTH = 2  # a sample is skipped if the next would not be so many times larger
_BLOCK_SIZE = 10_000  # cases that a thread completes at once
_BYTES_PER_STATE = 45  # that completing and counting take for a cell, with their share of the rest of the job
_BYTES_PER_NUMBER = 100
_BYTES_PER_CASE = 200


def case_bytes(network: BayesianNetwork) -> int:
    """The memory that a search takes for each case."""
    return _BYTES_PER_CASE + _BYTES_PER_STATE * len(network.variables) + _BYTES_PER_NUMBER * len(network.numeric)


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

    blocks: Shelf[Block] = Shelf(whole.nbytes)
    for first in range(0, whole.size, _BLOCK_SIZE):
        block = Block.joined([whole.select(slice(first, first + _BLOCK_SIZE))])
        blocks.append(block, block.nbytes)
    chosen = replace(cases, blocks=blocks, recoding={}, weight_scale=1.0)
    return replace(data, parts=Here([chosen]), summaries=[summarise(chosen, len(whole.values), groups=[])])
