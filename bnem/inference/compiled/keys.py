"""Telling which pieces are equal before they are cut, so that only one of each need be. For small networks.

A piece's *key* is three words: the set of its variables, and the cells of its case with all blanked but the members of
its factors. The piece depends on nothing else, so cutting those variables from such a case gives it again. A set of
variables or of factors is the bits of one word.

The loops are in kernels/keys.cpp.
"""

import math
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Floats, Ints
from bnem.data.cases import ASKED, BLANK, FIRST_SUBSET, Block
from bnem.inference.compiled.cutting import PARTS, Distinct, Pieces, cut, locate, room_for, without_barren
from bnem.inference.compiled.graph import Graph, Lineage
from bnem.inference.compiled.records import Records

_COPIES_OF_COUNTS = 8  # as in keys.cpp
_MOST_CELLS = 2**16 - 1  # of all the factors, since keys.cpp holds a cell in 16 bits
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
    """Finds the distinct pieces of blocks, as keys, and cuts those."""

    def __init__(self, graph: Graph, lineage: Lineage, fields: _Fields) -> None:
        self.graph = graph
        self.lineage = lineage
        self.fields = fields
        self.room_per_variable = room_for(graph).mean()
        self.needs = _needs_by_byte(graph, lineage)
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
        if max(len(graph.sizes), len(graph.scope_at) - 1) > _WORD_BITS or graph.mask_at[0] > _MOST_CELLS:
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
        pending, live, hidden = np.zeros((3, block.size), np.uint64)
        packed = _PackedCases(pending, live, np.zeros((_KEY_WORDS, block.size), np.uint64), weights)
        most = kernels.find_pending(self.needs, codes, np.empty(block.size, np.uint16), hidden, packed)
        kernels.pack_cells(self.fields, codes, packed.cells)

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
            observed=_count_observed(self.graph, codes, weights, cells),
            pieces=Pieces(Records.of_rows(keys), found.cases[: len(keys)], parts.astype(np.uint8)),
            weights=found.weights[: len(keys)],
            length=int(np.bitwise_count(keys[:, _VARIABLES]).sum() * self.room_per_variable),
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


def _needs_by_byte(graph: Graph, lineage: Lineage) -> Ints:
    """[byte, 2, its value]: what a case needs if the only variables that are not blank are those in one byte of a set.

    The two sets are of the variables that are not barren, and of the factors that belong to no barren variable. Any
    case needs just what its bytes do.
    """
    variables = np.arange(len(graph.sizes))[:, None]
    byte, value = np.indices((math.ceil(len(variables) / 8), 256)).reshape(2, -1)
    shown = (variables // 8 == byte) & (value >> variables % 8 & 1 == 1)
    live = np.ones((len(graph.scope_at) - 1, len(byte)), np.uint8)
    needed = without_barren(graph, lineage, np.where(shown, ASKED, BLANK).astype(np.int16), live)
    sets = [(1 << np.arange(len(marks), dtype=np.uint64)) @ marks for marks in (needed, live)]
    return np.stack([own.reshape(-1, 256) for own in sets], axis=1)


def _count_observed(graph: Graph, codes: Ints, weights: Floats, cells: int) -> Floats:
    """[cell]: the same as `count_observed`, without locating the cases first."""
    factors = len(graph.scope_at) - 1
    counts = np.zeros((factors + cells, _COPIES_OF_COUNTS))  # each factor's cells follow a row for the other cases
    kernels.count_observed_cells(graph, codes, weights, counts)
    return np.delete(np.einsum("ck->c", counts), graph.factor_at[:factors] + np.arange(factors))
