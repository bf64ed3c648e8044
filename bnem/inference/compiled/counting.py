"""Counting the observed cells of a large job, without keeping where each case falls. See `cutting.count_observed`."""

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import Block
from bnem.inference.compiled.graph import Graph
from bnem.runtime.jit import kernel_never_interpreted, unsigned

_CASES_AT_ONCE = 2048  # whose offsets stay in the processor's cache
_COPIES = 4  # of each count. Consecutive cases mostly hit the same cell, and would wait for each other.
_HIDDEN = -1  # in place of an offset


def observed_counts(graph: Graph, block: Block, cells: int) -> Floats:
    """[cell]: the counts from the cases that observe a factor's whole scope."""
    counts = np.zeros((1 + cells, _COPIES))  # the first row takes the other cases
    _count(graph, block.values, block.weights, np.empty(_CASES_AT_ONCE, np.int32), counts.ravel())
    return np.einsum("ck->c", counts[1:])


@kernel_never_interpreted
def _count(graph: Graph, codes: Ints, weights: Floats, offsets: Ints, counts: Floats) -> None:
    for first in range(0, len(weights), _CASES_AT_ONCE):
        size = min(_CASES_AT_ONCE, len(weights) - first)
        for factor in range(len(graph.scope_at) - 1):
            first_cell = graph.factor_at[factor]
            for case in range(size):
                offsets[case] = first_cell
            for member in range(graph.scope_at[factor], graph.scope_at[factor + 1]):
                variable = graph.members[member]
                stride = graph.strides[member]
                for case in range(size):
                    code = codes[variable, unsigned(first + case)]
                    offsets[case] = offsets[case] + stride * code if (code | offsets[case]) >= 0 else _HIDDEN
            for case in range(size):
                counts[unsigned((1 + offsets[case]) * _COPIES + case % _COPIES)] += weights[unsigned(first + case)]
