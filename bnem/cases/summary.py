"""What the cases hold, in figures that add up over blocks and workers."""

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bnem.cases.block import Block, Cases
from bnem.runtime.arrays import Bools, Floats
from bnem.runtime.threads import ordered_map

_BASE = 0x9E3779B97F4A7C15
_WORD = 2**64


@dataclass(frozen=True)
class Summary:
    size: int
    weight: float
    blanks: Floats  # [variable]: the weight of the cases that leave it blank
    seen: Bools  # [variable]: some case observes it
    together: Bools  # [group]: some case observes all of it
    digest: int  # a polynomial hash of the cases in order, which does not depend on where blocks end

    @property
    def fingerprint(self) -> str:
        return f"{self.digest:016x}"

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.size + other.size,
            self.weight + other.weight,
            self.blanks + other.blanks,
            self.seen | other.seen,
            self.together | other.together,
            (self.digest + pow(_BASE, self.size, _WORD) * other.digest) % _WORD,
        )


def total(summaries: Iterable[Summary]) -> Summary:
    return functools.reduce(operator.add, summaries)


def summarise(cases: Cases, variables: int, groups: Sequence[Sequence[int]], threads: int = 1) -> Summary:
    empty = Summary(0, 0.0, np.zeros(variables), np.zeros(variables, bool), np.zeros(len(groups), bool), 0)
    return total([empty, *ordered_map(lambda index: _summarise(cases[index], groups), range(len(cases)), threads)])


def _summarise(block: Block, groups: Sequence[Sequence[int]]) -> Summary:
    blank = block.blank
    bits = np.packbits(~blank, axis=1)
    together = np.array([np.bitwise_and.reduce(bits[list(group)]).any() for group in groups], bool)
    if (block.weights == 1).all():
        blanks = (block.size - np.bitwise_count(bits).sum(axis=1)).astype(float)
    else:
        blanks = np.einsum("vc,c->v", blank, block.weights)
    return Summary(block.size, float(block.weights.sum()), blanks, bits.any(axis=1), together, _digest(block))


def _digest(block: Block) -> int:
    rows = block.values.view(f"u{block.values.itemsize}")
    mixed = block.weights.view(np.uint64) ^ (block.weights.view(np.uint64) >> np.uint64(32))
    for row in rows:
        mixed *= np.uint64(0x2545F4914F6CDD1D)
        mixed += row
    mixed ^= mixed >> np.uint64(31)
    powers = np.cumprod(np.full(block.size, _BASE, np.uint64))
    return int((mixed * powers).sum(dtype=np.uint64))
