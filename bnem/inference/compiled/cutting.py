"""Observed values cut a case's hidden variables into independent *pieces*. This module finds them.

In one case, a factor with two or more hidden members is a *join*. A factor with one is a *unary factor* of that
member, and so is the mask of a partly known cell. A piece is one record of integers, its shape and then its inputs:

    shape:   length of the shape, number of variables, the variables, the joins
    inputs:  the offset of each join; then, for each variable, how many unary factors it has, and the offset and the
             stride of each

An offset is the cell that a factor's observed members select, with the hidden ones in state 0.
The loops are in kernels/cutting.cpp.
"""

from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Floats, Ints
from bnem.data.cases import Block
from bnem.inference.compiled.graph import Graph, Lineage
from bnem.inference.compiled.records import Records

# The fields of a shape.
SHAPE_LENGTH = 0
SHAPE_VARIABLES = 1

# Pieces are dealt into parts by a hash of their variables, so that threads can merge the parts separately.
PARTS = 16

_ROOM_PER_VARIABLE = 6  # integers in a record: the two fields, its number, its count of unary factors, and a mask
_ROOM_PER_FACTOR = 2
_LISTS_OF_A_SEARCH = 5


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
    pieces: Pieces  # the first appearance of each
    weights: Floats  # [distinct piece]: the total of its cases
    length: int  # of their records together, roughly
    cases: Ints  # [every piece]: its case
    which: Ints  # [every piece]: the distinct one that it equals


def locate(graph: Graph, codes: Ints) -> Located:
    """Where some cases, whose codes are [variable, case], fall in the factors."""
    shape = (len(graph.scope_at) - 1, codes.shape[1])
    located = Located(np.empty(shape, np.int32), np.empty(shape, np.uint8))
    kernels.locate_cases(graph, np.ascontiguousarray(codes), located)
    return located


def count_observed(located: Located, weights: Floats, cells: int) -> Floats:
    """[cell]: the counts from the cases that observe a factor's whole scope."""
    counts = np.zeros(cells)
    kernels.count_located(located, np.ascontiguousarray(weights, float), counts)
    return counts


def log_observed(located: Located, logs: Floats) -> Floats:
    """[case]: the log of the product of the factors whose whole scope it observes, which are in none of its pieces."""
    totals = np.zeros(located.offsets.shape[1])
    kernels.add_observed_logs(located, logs, totals)
    return totals


def without_barren(graph: Graph, lineage: Lineage, codes: Ints, hidden: Ints) -> Ints:
    """[variable, case]: 1 if it is hidden and not barren. Clears `hidden` for the barren ones' factors."""
    pending = (codes < 0).view(np.uint8)
    kernels.drop_barren(graph, lineage, codes, pending, hidden)
    return pending


def room_for(graph: Graph) -> Ints:
    """[variable]: the most integers that it adds to a record."""
    return _ROOM_PER_VARIABLE + _ROOM_PER_FACTOR * np.diff(graph.touch_at).astype(np.int64)


def cut(graph: Graph, codes: Ints, pending: Ints, located: Located) -> Pieces:
    """The pieces of every case. Uses up `pending`, from `without_barren`, and `located.hidden`."""
    times_hidden = pending.sum(axis=1, dtype=np.int32)
    most_pieces = int(times_hidden.sum())
    room = room_for(graph)
    data = np.empty(int(times_hidden @ room), np.int32)
    starts = np.zeros(most_pieces + 1, np.int64)
    cases = np.empty(most_pieces, np.int32)
    parts = np.empty(most_pieces, np.uint8)
    lists = np.empty((_LISTS_OF_A_SEARCH, int(room.sum())), np.int32)
    count = kernels.cut_cases(graph, codes, pending, located, lists, data, starts, cases, parts)
    return Pieces(Records(data, starts[:count], starts[1 : count + 1]), cases[:count], parts[:count])


def cut_distinct(graph: Graph, lineage: Lineage, block: Block, cells: int) -> Distinct:
    """Cut every case of a block, and merge the equal pieces."""
    codes = np.ascontiguousarray(block.values)
    located = locate(graph, codes)
    observed = count_observed(located, block.weights, cells)
    pieces = cut(graph, codes, without_barren(graph, lineage, codes, located.hidden), located)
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
