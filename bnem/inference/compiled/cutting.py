"""Observed values cut a case's hidden variables into independent pieces. This module finds them.

In one case, a factor with two or more hidden members is a *join*. A factor with one is a *vector* on that member,
and so is the mask of a partly known cell. A piece is one record of integers, its shape and then its inputs:

    shape:   length of the shape, number of variables, the variables, the joins
    inputs:  the offset of each join; then, for each variable, how many vectors it has and the (offset, stride) of each

An offset is the cell that a factor's observed members select, with the hidden ones in state 0.
"""

from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import BLANK, FIRST_SUBSET, Block
from bnem.inference.compiled.graph import BY_CASE, NOBODY, Graph, Lineage
from bnem.inference.compiled.records import Records
from bnem.inference.structure import NO_FACTOR
from bnem.runtime.jit import inlined, kernel, unsigned

# The fields of a shape.
SHAPE_LENGTH = 0
SHAPE_VARIABLES = 1
SHAPE_HEADER = 2  # where the variables start

VECTOR_LENGTH = 2  # an offset and a stride

# Pieces are dealt into parts by a hash of their variables, so that threads can merge the parts separately.
PARTS = 16
_HASH_STEP = 31
_HASH_MASK = 2**24 - 1
_HASH_SPREAD = 40503  # 2**16 over the golden ratio
_HASH_SHIFT = 12  # drops the low bits, which are poorly mixed

_FACTORS_AT_ONCE = 8  # the processor reads ahead in only so many rows

# The most integers that a hidden variable adds to a record, apart from those of its factors:
# a header, its own number, its count of vectors, and a mask.
_ROOM_PER_VARIABLE = SHAPE_HEADER + 1 + 1 + VECTOR_LENGTH


class Located(NamedTuple):
    """Where each case falls in each factor."""

    offsets: Ints  # [factor, case]
    hidden: Ints  # [factor, case]: how many members are hidden


class Pieces(NamedTuple):
    """The pieces of a block, case by case."""

    records: Records
    cases: Ints  # [piece]: the case that it was cut from
    parts: Ints  # [piece]: below PARTS, and the same for pieces of one shape


class Distinct(NamedTuple):
    """The pieces of a block, with equal ones merged."""

    observed: Floats  # [cell]: the counts that need no inference
    pieces: Pieces  # the first of each kind
    weights: Floats  # [distinct piece]: the total of its cases
    length: int  # of their records together, at most
    cases: Ints  # [every piece]: its case
    which: Ints  # [every piece]: the distinct one that it equals


class _Search(NamedTuple):
    """Lists that the search for one piece fills."""

    seeds: Ints  # the case's hidden variables
    found: Ints  # the piece's variables
    joins: Ints
    join_offsets: Ints
    vectors: Ints  # as in the record


def locate(graph: Graph, codes: Ints) -> Located:
    shape = (len(graph.scope_at) - 1, codes.shape[1])
    located = Located(np.empty(shape, np.int32), np.empty(shape, np.uint8))
    _locate(graph, codes, located.offsets, located.hidden)
    return located


def count_observed(located: Located, weights: Floats, cells: int) -> Floats:
    """[cell]: the counts from the cases that observe a factor's whole scope."""
    counts = np.zeros(cells)
    _count_observed(located.offsets, located.hidden, weights, counts)
    return counts


def without_barren(graph: Graph, lineage: Lineage, codes: Ints, hidden: Ints) -> Ints:
    """[variable, case]: 1 if it is hidden and not barren. Clears `hidden` for the barren ones' factors."""
    pending = (codes < 0).view(np.uint8)
    _drop_barren(graph.touch_at, graph.touched, lineage, codes, pending, hidden)
    return pending


def room_for(graph: Graph) -> Ints:
    """[variable]: the most integers that it adds to a record."""
    return _ROOM_PER_VARIABLE + VECTOR_LENGTH * np.diff(graph.touch_at).astype(np.int64)


def cut(graph: Graph, codes: Ints, pending: Ints, located: Located) -> Pieces:
    """The pieces of every case. Uses up `pending`, from `without_barren`, and `located.hidden`."""
    times_hidden = np.array([np.count_nonzero(row) for row in pending], np.int64)  # much faster than with `axis`
    most_pieces = int(times_hidden.sum())
    room = room_for(graph)
    data = np.empty(int(times_hidden @ room), np.int32)
    starts = np.zeros(most_pieces + 1, np.int64)
    cases = np.empty(most_pieces, np.int32)
    parts = np.empty(most_pieces, np.uint8)
    search = _Search(*np.empty((len(_Search._fields), int(room.sum())), np.int32))
    count = _cut(graph, codes, pending, *located, search, data, starts, cases, parts)
    return Pieces(Records(data, starts[:count], starts[1 : count + 1]), cases[:count], parts[:count])


def cut_distinct(graph: Graph, lineage: Lineage, block: Block, cells: int) -> Distinct:
    located = locate(graph, block.values)
    observed = count_observed(located, block.weights, cells)
    pieces = cut(graph, block.values, without_barren(graph, lineage, block.values, located.hidden), located)
    first, which = pieces.records.distinct()
    records = pieces.records.select(first)
    return Distinct(
        observed=observed,
        pieces=Pieces(records, pieces.cases[first], pieces.parts[first]),
        weights=np.bincount(which, block.weights[pieces.cases], len(first)),
        length=int((records.ends - records.starts).sum()),
        cases=pieces.cases,
        which=which,
    )


# Which cells are blank is unpredictable, so the inner loops below multiply or add by a test in place of branching.


@kernel
def _locate(graph: Graph, codes: Ints, offsets: Ints, hidden: Ints) -> None:
    for factor in range(len(offsets)):
        first_cell = graph.factor_at[factor]
        for case in range(codes.shape[1]):
            offsets[factor, case] = first_cell
            hidden[factor, case] = 0
        for member in range(graph.scope_at[factor], graph.scope_at[factor + 1]):
            variable = graph.members[member]
            stride = graph.strides[member]
            for case in range(codes.shape[1]):
                code = codes[variable, case]
                offsets[factor, case] += stride * code * (code > 0)
                hidden[factor, case] += code < 0


@kernel
def _count_observed(offsets: Ints, hidden: Ints, weights: Floats, counts: Floats) -> None:
    # Consecutive cases mostly hit the same cell, and would wait for each other. So a few factors take turns.
    for first_factor in range(0, len(offsets), _FACTORS_AT_ONCE):
        end_factor = min(first_factor + _FACTORS_AT_ONCE, len(offsets))
        for case in range(len(weights)):
            weight = weights[case]
            if weight == 0:
                continue
            for factor in range(first_factor, end_factor):
                is_observed = hidden[unsigned(factor), case] == 0
                counts[unsigned(offsets[unsigned(factor), case])] += weight * is_observed


@kernel
def _drop_barren(touch_at: Ints, touched: Ints, lineage: Lineage, codes: Ints, pending: Ints, hidden: Ints) -> None:
    """Clear `pending` for the barren variables, and `hidden` for their own factors.

    A variable is barren if it is blank and every factor that it is in, but its own, belongs to a barren variable.
    """
    cases = codes.shape[1]
    needed = pending  # the same memory, until the last loop turns it back
    for variable in lineage.children_first:
        for case in range(cases):
            needed[variable, case] = codes[variable, case] != BLANK
        for touch in range(touch_at[variable], touch_at[variable + 1]):
            owner = lineage.owner[touched[touch]]
            if owner == NOBODY:
                for case in range(cases):
                    needed[variable, case] = 1
            elif owner != variable and owner != BY_CASE:
                for case in range(cases):
                    needed[variable, case] |= needed[owner, case]
    for variable in lineage.children_first:
        factor = lineage.own_factor[variable]
        if factor != NO_FACTOR:
            for case in range(cases):
                hidden[factor, case] *= needed[variable, case]
        for case in range(cases):
            pending[variable, case] = needed[variable, case] & (codes[variable, case] < 0)


@kernel
def _cut(
    graph: Graph,
    codes: Ints,
    pending: Ints,
    offsets: Ints,
    hidden: Ints,
    search: _Search,
    data: Ints,
    starts: Ints,
    cases: Ints,
    parts: Ints,
) -> int:
    """Write every piece's record to `data`, and return how many there are."""
    count = 0
    end = 0
    for case in range(codes.shape[1]):
        n_seeds = 0
        for variable in range(len(codes)):
            search.seeds[unsigned(n_seeds)] = variable
            n_seeds += pending[variable, case]
        for index in range(n_seeds):
            seed = search.seeds[index]
            if pending[unsigned(seed), case]:
                n_found, n_joins, vectors_end = _find_piece(graph, codes, pending, offsets, hidden, search, case, seed)
                end, part = _write_record(search, n_found, n_joins, vectors_end, data, end)
                cases[count] = case
                parts[count] = part
                count += 1
                starts[count] = end
    return count


@inlined
def _find_piece(
    graph: Graph, codes: Ints, pending: Ints, offsets: Ints, hidden: Ints, search: _Search, case: int, seed: int
) -> tuple[int, int, int]:
    """Search breadth first from `seed`. Returns the lengths of the lists `found`, `joins` and `vectors`.

    The order depends on the piece alone, so equal pieces get equal records. Each list's next entry is written
    before it is known to be wanted, and kept by moving the list's end.
    """
    found = search.found
    vectors = search.vectors
    pending[unsigned(seed), case] = 0
    found[0] = seed
    n_found = 1
    n_visited = n_joins = vectors_end = 0
    while n_visited < n_found:
        current = unsigned(found[unsigned(n_visited)])
        n_visited += 1
        count_at = vectors_end
        vectors_end += 1
        if codes[current, case] <= FIRST_SUBSET:
            vectors[vectors_end] = graph.mask_at[FIRST_SUBSET - codes[current, case]]
            vectors[vectors_end + 1] = 1
            vectors_end += VECTOR_LENGTH
        for touch in range(graph.touch_at[current], graph.touch_at[current + unsigned(1)]):
            factor = unsigned(graph.touched[unsigned(touch)])
            vectors[unsigned(vectors_end)] = offsets[factor, case]
            vectors[unsigned(vectors_end + 1)] = graph.touched_strides[unsigned(touch)]
            vectors_end += VECTOR_LENGTH * (hidden[factor, case] == 1)
            if hidden[factor, case] > 1:
                hidden[factor, case] = 0  # so that its other members do not take it again
                search.joins[unsigned(n_joins)] = factor
                search.join_offsets[unsigned(n_joins)] = offsets[factor, case]
                n_joins += 1
                for member in range(graph.scope_at[factor], graph.scope_at[factor + unsigned(1)]):
                    other = unsigned(graph.members[unsigned(member)])
                    found[unsigned(n_found)] = other
                    n_found += pending[other, case]
                    pending[other, case] = 0
        vectors[unsigned(count_at)] = (vectors_end - count_at) // VECTOR_LENGTH
    return n_found, n_joins, vectors_end


@inlined
def _write_record(
    search: _Search, n_found: int, n_joins: int, vectors_end: int, data: Ints, start: int
) -> tuple[int, int]:
    """Write the piece just found at `start`. Returns where it ends, and its part."""
    data[start + SHAPE_LENGTH] = SHAPE_HEADER + n_found + n_joins
    data[start + SHAPE_VARIABLES] = n_found
    variables_at = start + SHAPE_HEADER
    joins_at = variables_at + n_found
    offsets_at = joins_at + n_joins
    vectors_at = offsets_at + n_joins
    mixed = 0
    for index in range(n_found):
        data[unsigned(variables_at + index)] = search.found[index]
        mixed = (mixed * _HASH_STEP + search.found[index]) & _HASH_MASK
    for index in range(n_joins):
        data[unsigned(joins_at + index)] = search.joins[index]
        data[unsigned(offsets_at + index)] = search.join_offsets[index]
    for index in range(vectors_end):
        data[unsigned(vectors_at + index)] = search.vectors[index]
    return vectors_at + vectors_end, (mixed * _HASH_SPREAD >> _HASH_SHIFT) % PARTS
