"""Kernels that add up completed cases: the counts of tables, and the sums of products of regressions."""

import math
from typing import NamedTuple

from bnem.arrays import Floats, Ints
from bnem.runtime.jit import kernel, subkernel, unsigned

_ROUNDING = 1e-9  # of a count that is found by subtraction


class Exceptions(NamedTuple):
    """For each variable, the cases in which it is not in state 0, which is its commonest."""

    at: Ints  # [variable + 1]: where its entries start
    cases: Ints  # [entry]
    states: Ints  # [entry]


@kernel
def combine_states(states: Ints, sizes: Ints, scope: Ints, cells: Ints) -> None:
    """Set cells[case] to the case's joint state of the scope, the last variable varying fastest."""
    for case in range(len(cells)):
        cells[case] = 0
    for variable in scope:
        own = states[variable]
        size = sizes[variable]
        for case in range(len(cells)):
            cells[case] = cells[case] * size + own[case]


@kernel
def table_likelihoods(
    cells: Ints,
    weights: Floats,
    child_states: int,
    exceptions: Exceptions,
    sizes: Ints,
    extras: Ints,
    counts: Floats,
    split: Floats,
    likelihoods: Floats,
) -> float:
    """A table's greatest log-likelihood; and in `likelihoods`, the same with each of the `extras` as one more parent.

    `cells` gives each case's cell of the table, and `counts`, which starts at 0, receives their counts. An extra
    parent splits those by its state. Only its exceptions are counted, since state 0 has whatever they leave.
    """
    size = len(counts)
    for case in range(len(cells)):
        counts[unsigned(cells[case])] += weights[case]
    for index, extra in enumerate(extras):
        split_size = size * sizes[extra]
        for cell in range(split_size):
            split[cell] = 0
        for entry in range(unsigned(exceptions.at[extra]), unsigned(exceptions.at[extra + 1])):
            case = unsigned(exceptions.cases[entry])
            split[unsigned(exceptions.states[entry] * size + cells[case])] += weights[case]
        for cell in range(size):
            left = counts[cell]
            for other in range(size + cell, split_size, size):
                left -= split[other]
            split[cell] = left
        likelihoods[index] = _likelihood(split, split_size, child_states)
    return _likelihood(counts, size, child_states)


@subkernel
def _likelihood(counts: Floats, size: int, child_states: int) -> float:
    """Σ n(x, u) log n(x, u) − Σ n(u) log n(u), over the first `size` counts."""
    likelihood = 0.0
    for first in range(0, size, child_states):
        row = 0.0
        for cell in range(first, first + child_states):
            if counts[cell] > _ROUNDING:
                row += counts[cell]
                likelihood += counts[cell] * math.log(counts[cell])
        if row > 0:
            likelihood -= row * math.log(row)
    return likelihood


@kernel
def add_products(cells: Ints, weights: Floats, numbers: Floats, sums: Floats) -> None:
    """Add weight × x xᵀ to sums[cell] for each case, where x is numbers[case]."""
    width = numbers.shape[1]
    for case in range(len(cells)):
        cell = unsigned(cells[case])
        for row in range(width):
            weighted = weights[case] * numbers[case, row]
            for column in range(width):
                sums[cell, row, column] += weighted * numbers[case, column]
