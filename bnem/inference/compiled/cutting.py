"""Observed values cut a case's hidden variables into independent *pieces*. This module finds them.

In one case, a factor with two or more hidden members is a *join*. A factor with one is a *unary factor* of that
member, and so is the mask of a partly known cell. A piece is one record of integers, its shape and then its inputs:

    shape:   length of the shape, number of variables, the variables, the joins
    inputs:  the offset of each join; then, for each variable, how many unary factors it has, and the offset and the
             stride of each

An offset is the cell that a factor's observed members select, with the hidden ones in state 0.
The loops are in kernels/cutting.cpp and kernels/keys.cpp.
"""

from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Floats, Ints
from bnem.data.cases import FIRST_SUBSET, Block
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
_COPIES_OF_COUNTS = 8  # as `count_observed_cells` keeps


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


def _room_for(graph: Graph) -> Ints:
    """[variable]: the most integers that it adds to a record."""
    return _ROOM_PER_VARIABLE + _ROOM_PER_FACTOR * np.diff(graph.touch_at).astype(np.int64)


def cut(graph: Graph, codes: Ints, pending: Ints, located: Located) -> Pieces:
    """The pieces of every case. Uses up `pending`, from `without_barren`, and `located.hidden`."""
    times_hidden = pending.sum(axis=1, dtype=np.int32)
    most_pieces = int(times_hidden.sum())
    room = _room_for(graph)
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


_WORD_BITS = 64
_KEY_WORDS = 3
_VARIABLES = 0  # the word of a key that holds them. The others hold the cells.
_PART_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


class _Fields(NamedTuple):
    """Where a key holds each variable's cell: the lowest bits of its code less BLANK, so that a blank is 0."""

    word: Ints  # [variable]
    shift: Ints
    mask: Ints  # before it is shifted


class _Reach(NamedTuple):
    """The bits of a key that some variables take up."""

    touched: Ints  # [variable]: the set of its factors
    of_variable: Ints  # [variable, word]
    of_factor: Ints  # [factor, word]: those of its members


class _PackedCases(NamedTuple):
    pending: Ints  # [case]: the set of variables that are hidden and not barren
    live: Ints  # [case]: the set of factors that belong to no barren variable
    cells: Ints  # [word, case], as in a key
    weights: Floats  # [case]


class _DistinctKeys(NamedTuple):
    keys: Ints  # [distinct piece, word]
    cases: Ints  # [distinct piece]: that of its first appearance
    weights: Floats  # [distinct piece]
    slots: Ints  # room for a hash table


class Deduplicator:
    """Tells which pieces are equal before they are cut, so that only one of each need be. For small networks.

    A piece's *key* is three words: the set of its variables, and the cells of its case with all blanked but the members
    of its factors. The piece depends on nothing else, so cutting those variables from such a case gives it again.
    A set of variables or of factors is the bits of one word.
    """

    def __init__(self, graph: Graph, lineage: Lineage, fields: _Fields) -> None:
        self.graph = graph
        self.lineage = lineage
        self.fields = fields
        variables = np.arange(len(graph.sizes), dtype=np.uint64)
        factors = np.arange(len(graph.scope_at) - 1, dtype=np.uint64)
        self.reach = _Reach(
            touched=np.zeros(len(variables), np.uint64),
            of_variable=np.zeros((len(variables), _KEY_WORDS), np.uint64),
            of_factor=np.zeros((len(factors), _KEY_WORDS), np.uint64),
        )
        self.reach.of_variable[:, _VARIABLES] = 1 << variables
        self.reach.of_variable[variables, fields.word] = fields.mask << fields.shift
        factor_of_member = np.repeat(factors, np.diff(graph.scope_at))
        np.bitwise_or.at(self.reach.touched, graph.members, 1 << factor_of_member)
        np.bitwise_or.at(self.reach.of_factor, factor_of_member, self.reach.of_variable[graph.members])

    @classmethod
    def of(cls, graph: Graph, lineage: Lineage) -> "Deduplicator | None":
        """The deduplicator of a network, or None if the network does not fit a key."""
        if max(len(graph.sizes), len(graph.scope_at) - 1) > _WORD_BITS:
            return None
        subsets = len(graph.mask_at) - 1
        lowest_code = FIRST_SUBSET + 1 - subsets
        places = []
        word, shift = _VARIABLES + 1, 0
        for states in graph.sizes.tolist():
            bits = (states - 1 - lowest_code).bit_length()
            if shift + bits > _WORD_BITS:
                word, shift = word + 1, 0
            places.append((word, shift, 2**bits - 1))
            shift += bits
        return cls(graph, lineage, _Fields(*np.array(places, np.uint64).T.copy())) if word < _KEY_WORDS else None

    def distinct(self, block: Block, cells: int) -> Distinct:
        """Like `cut_distinct`, but the records are keys."""
        codes, weights = np.ascontiguousarray(block.values), np.ascontiguousarray(block.weights, float)
        counts = np.zeros((1 + cells, _COPIES_OF_COUNTS))
        kernels.count_observed_cells(self.graph, codes, weights, counts)

        live = np.ones((len(self.graph.scope_at) - 1, block.size), np.uint8)
        pending = without_barren(self.graph, self.lineage, codes, live)
        packed = _PackedCases(_as_sets(pending), _as_sets(live), np.zeros((_KEY_WORDS, block.size), np.uint64), weights)
        kernels.pack_cells(self.fields, codes, packed.cells)

        most = np.count_nonzero(pending)
        found = _DistinctKeys(
            keys=np.empty((most, _KEY_WORDS), np.uint64),
            cases=np.empty(most, np.int32),
            weights=np.empty(most),
            slots=np.empty(1 << int(most + most // 2).bit_length(), np.int32),
        )
        cases, which = np.empty((2, most), np.int32)
        count = kernels.deduplicate_keys(self.reach, packed, found, cases, which)

        keys = found.keys[: 1 + which[:count].max(initial=-1)]
        parts = (keys[:, _VARIABLES] * _PART_MULTIPLIER >> _WORD_BITS // 2) % PARTS
        return Distinct(
            observed=np.einsum("ck->c", counts[1:]),
            pieces=Pieces(Records.of_rows(keys), found.cases[: len(keys)], parts.astype(np.uint8)),
            weights=found.weights[: len(keys)],
            length=int(np.bitwise_count(keys[:, _VARIABLES]).sum() * _room_for(self.graph).mean()),
            cases=cases[:count],
            which=which[:count],
        )

    def cut(self, keys: Records) -> Records:
        """The pieces that some keys stand for."""
        words = keys.packed().data.view(np.uint64).reshape(-1, _KEY_WORDS).T.copy()
        codes = np.empty((len(self.graph.sizes), words.shape[1]), np.int16)
        in_piece = np.empty(codes.shape, np.uint8)
        kernels.unpack_keys(self.fields, self.graph.sizes, words, codes, in_piece)
        located = locate(self.graph, codes)
        without_barren(self.graph, self.lineage, codes, located.hidden)  # to clear the barren variables' factors
        return cut(self.graph, codes, in_piece, located).records


def _as_sets(marks: Ints) -> Ints:
    """[case]: the set of the rows in which its mark is not 0."""
    sets = np.zeros(marks.shape[1], np.uint64)
    kernels.pack_marks(marks, np.empty(len(sets), np.uint8), sets)
    return sets
