"""The cases whose scores are examined: some of the data's, or made-up ones that have the same blanks."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Ints
from bnem.data.cases import BLANK, FIRST_SUBSET, Block, Cases, Subset, distinct_cases
from bnem.inference.blank_risks import weighing_blanks
from bnem.inference.shards import Dataset


class Sample(NamedTuple):
    """Cases in one block. Their weights are not used, and a blank that has a risk is a partly known cell."""

    block: Block
    subsets: Sequence[Subset]
    sources: Sequence[str]
    whole: bool  # it has every distinct case of the data

    @property
    def cases(self) -> Cases:
        return Cases.of(self.block, self.subsets, self.sources)


def real_sample(data: Dataset, risks: Sequence[Subset], size: int, distinct: bool) -> Sample:
    """About `size` cases, evenly spaced. Among the `distinct` ones a rare case is less easily missed."""
    step = 1 if distinct else math.ceil(data.summary.size / size)
    of_part = functools.partial(_sample_of_part, risks=risks, step=step, size=size, distinct=distinct)
    parts = [part for part in data.parts.collect(of_part) if part is not None]
    subsets: list[Subset] = []
    blocks = []
    for part in parts:  # each numbers its own subsets
        values = part.block.values.copy()
        if part.subsets:
            values[values <= FIRST_SUBSET] -= len(subsets)
        blocks.append(part.block._replace(values=values))
        subsets += part.subsets
    block, complete = _at_most(Block.joined(blocks), size, distinct)
    return Sample(block, subsets, parts[0].sources, complete and all(part.whole for part in parts))


def _sample_of_part(cases: Cases, risks: Sequence[Subset], step: int, size: int, distinct: bool) -> Sample | None:
    if not len(cases):
        return None
    cases = weighing_blanks(cases, risks)
    blocks, complete = zip(*(_at_most(block.select(slice(None, None, step)), size, distinct) for block in cases))
    block, all_kept = _at_most(Block.joined(blocks), size, distinct)
    return Sample(block, cases.subsets, cases.sources, step == 1 and all_kept and all(complete))


def _at_most(block: Block, size: int, distinct: bool) -> tuple[Block, bool]:
    """The block thinned, and whether it has lost only repeats."""
    if distinct and not len(block.measurements):
        block = block.select(_first_of_each(block.values))
    step = math.ceil(block.size / size)
    return block.select(slice(None, None, step)), step == 1


def _first_of_each(columns: Ints) -> Ints:
    _, which = distinct_cases(columns)
    return np.sort(np.unique(which, return_index=True)[1])


def each_pattern(sample: Sample, size: int, covariates: list[int]) -> Block:
    """`size` cases, among which each pattern of blanks and covariates' states is about as common as any other."""
    block = sample.block
    patterns = np.minimum(block.values, 0)
    patterns[covariates] = block.values[covariates]
    first = _first_of_each(patterns)
    return block.select(first[np.arange(size) * len(first) // size])


def showing(patterns: Block, subsets: Sequence[Subset], states: Ints) -> Ints:
    """[variable, case]: the codes of cases that have these states, and hide what the patterns hide."""
    codes = np.where(patterns.values >= 0, states, patterns.values).astype(np.int16)
    for number, subset in enumerate(subsets):
        own = codes[subset.variable]
        own[(own == FIRST_SUBSET - number) & ~np.isin(states[subset.variable], subset.states)] = BLANK
    return codes
