"""Observed values cut a case's hidden variables into independent pieces. This module finds them.

A piece is one record of integers. Its shape comes first, then its evidence:

    shape:     length of the shape, number of variables, the variables, the tables that join two or more of them
    evidence:  the offset of each joining table; then, for each variable, how many vectors multiply into it
               and the (offset, stride) of each. A vector is a table with no other hidden member, or a subset's mask.
"""

from typing import NamedTuple

import numpy as np

from bnem.cases.block import BLANK, FIRST_SUBSET
from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.records import Records
from bnem.runtime.arrays import Floats, Ints
from bnem.runtime.jit import kernel, unsigned

PARTS = 16


class Located(NamedTuple):
    offsets: Ints  # [table, case]: the cell that the observed members select, hidden ones counting as state 0
    hidden: Ints  # [table, case]: how many members are hidden


class Pieces(NamedTuple):
    records: Records
    cases: Ints  # [piece]: the case that it was cut from
    parts: Ints  # [piece]: below PARTS, and the same for pieces of one shape


def locate(graph: Graph, codes: Ints) -> Located:
    shape = (len(graph.scope_at) - 1, codes.shape[1])
    located = Located(np.empty(shape, np.int32), np.empty(shape, np.uint8))
    _locate(graph, codes, *located)
    return located


def count_observed(located: Located, weights: Floats, cells: int) -> Floats:
    counts = np.zeros(cells)
    _count_observed(*located, weights, counts)
    return counts


def cut(graph: Graph, codes: Ints, located: Located) -> Pieces:
    """The pieces of every case, case by case. Uses up `located.hidden`."""
    pending = (codes < 0).view(np.uint8)
    hidden_cells = np.count_nonzero(pending, axis=1)
    most_pieces = int(hidden_cells.sum())
    room = 6 + 2 * np.diff(graph.touch_at).astype(np.int64)
    data, starts = np.empty(int(hidden_cells @ room), np.int32), np.zeros(most_pieces + 1, np.int64)
    cases, parts = np.empty(most_pieces, np.int32), np.empty(most_pieces, np.uint8)
    _drop_barren(graph, codes, pending, located.hidden)
    seeds, found, joins, join_offsets, vectors = np.empty((5, int(room.sum())), np.int32)
    count = _cut(
        graph, codes, pending, *located, seeds, found, joins, join_offsets, vectors, data, starts, cases, parts
    )
    return Pieces(Records(data, starts[:count], starts[1 : count + 1]), cases[:count], parts[:count])


@kernel
def _locate(graph: Graph, codes: Ints, offsets: Ints, hidden: Ints) -> None:
    for table in range(len(offsets)):
        first_cell = graph.table_at[table]
        for case in range(codes.shape[1]):
            offsets[table, case] = first_cell
            hidden[table, case] = 0
        for member in range(graph.scope_at[table], graph.scope_at[table + 1]):
            variable, stride = graph.members[member], graph.strides[member]
            for case in range(codes.shape[1]):
                code = codes[variable, case]
                offsets[table, case] += stride * code * (code > 0)
                hidden[table, case] += code < 0


@kernel
def _count_observed(offsets: Ints, hidden: Ints, weights: Floats, counts: Floats) -> None:
    # Tables vary fastest: consecutive cases mostly hit the same cell, and would wait for each other.
    for case in range(len(weights)):
        weight = weights[case]
        for table in range(len(offsets) if weight else 0):
            counts[unsigned(offsets[table, case])] += weight * (hidden[table, case] == 0)


@kernel
def _drop_barren(graph: Graph, codes: Ints, pending: Ints, hidden: Ints) -> None:
    """Clear `pending` for blanks with no observed descendant, and `hidden` for their tables."""
    for variable in graph.children_first:
        for case in range(codes.shape[1]):
            pending[variable, case] = codes[variable, case] != BLANK
        for touch in range(graph.touch_at[variable], graph.touch_at[variable + 1]):
            child = graph.touched[touch]
            if child != variable and child < len(codes):
                for case in range(codes.shape[1]):
                    pending[variable, case] |= pending[child, case]
    for variable in graph.children_first:
        for case in range(codes.shape[1]):
            hidden[variable, case] *= pending[variable, case]
            pending[variable, case] &= codes[variable, case] < 0


@kernel
def _cut(
    graph: Graph,
    codes: Ints,
    pending: Ints,
    offsets: Ints,
    hidden: Ints,
    seeds: Ints,
    found: Ints,
    joins: Ints,
    join_offsets: Ints,
    vectors: Ints,
    data: Ints,
    starts: Ints,
    cases: Ints,
    parts: Ints,
) -> int:
    """Breadth-first search from each pending variable; the order depends on the piece alone, so equals match."""
    count = end = 0
    for case in range(codes.shape[1]):
        n_seeds = 0
        for variable in range(len(codes)):
            seeds[unsigned(n_seeds)] = variable
            n_seeds += pending[variable, case]
        for seed in range(n_seeds):
            if not pending[unsigned(seeds[seed]), case]:
                continue
            pending[unsigned(seeds[seed]), case] = 0
            found[0] = seeds[seed]
            n_found, n_done, n_joins, n_vectors, mixed = 1, 0, 0, 0, 0
            while n_done < n_found:
                current = unsigned(found[unsigned(n_done)])
                data[unsigned(end + 2 + n_done)] = current
                mixed = (mixed * 31 + found[unsigned(n_done)]) & 0xFFFFFF
                n_done += 1
                tally_at = n_vectors
                n_vectors += 1
                if codes[current, case] <= FIRST_SUBSET:
                    vectors[n_vectors] = graph.mask_at[FIRST_SUBSET - codes[current, case]]
                    vectors[n_vectors + 1] = 1
                    n_vectors += 2
                for touch in range(graph.touch_at[current], graph.touch_at[current + unsigned(1)]):
                    table = unsigned(graph.touched[unsigned(touch)])
                    vectors[unsigned(n_vectors)] = offsets[table, case]
                    vectors[unsigned(n_vectors + 1)] = graph.touched_strides[unsigned(touch)]
                    n_vectors += 2 * (hidden[table, case] == 1)
                    if hidden[table, case] > 1:
                        hidden[table, case] = 0
                        joins[unsigned(n_joins)] = table
                        join_offsets[unsigned(n_joins)] = offsets[table, case]
                        n_joins += 1
                        for member in range(graph.scope_at[table], graph.scope_at[table + unsigned(1)]):
                            other = unsigned(graph.members[unsigned(member)])
                            found[unsigned(n_found)] = other
                            n_found += pending[other, case]
                            pending[other, case] = 0
                vectors[unsigned(tally_at)] = (n_vectors - tally_at) >> 1
            data[end], data[end + 1] = 2 + n_found + n_joins, n_found
            end += 2 + n_found
            for index in range(n_joins):
                data[unsigned(end + index)] = joins[index]
                data[unsigned(end + n_joins + index)] = join_offsets[index]
            end += 2 * n_joins
            for index in range(n_vectors):
                data[unsigned(end + index)] = vectors[index]
            end += n_vectors
            cases[count], parts[count], starts[count + 1] = case, ((mixed * 40503) >> 12) & (PARTS - 1), end
            count += 1
    return count
