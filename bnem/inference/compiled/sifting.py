"""Telling by their keys which pieces of a block are equal, so that only one of each kind need be cut."""

from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import Block
from bnem.inference.compiled.counting import observed_counts
from bnem.inference.compiled.cutting import PARTS, Distinct, Pieces, cut, locate, room_for, without_barren
from bnem.inference.compiled.graph import Graph, Lineage
from bnem.inference.compiled.keys import (
    HIGH,
    KEY_WORDS,
    LOW,
    VARIABLES,
    WORD_BITS,
    Fields,
    as_sets,
    fields_for,
    packed_cells,
    unpacked,
)
from bnem.inference.compiled.records import HASH_MULTIPLIER, Records
from bnem.runtime.jit import inlined, kernel_never_interpreted, subkernel, unsigned
from bnem.runtime.vectors import loops_are_short, trailing_zeros

_HASH_SHIFT = 32
_MEMO_BITS = 11
_CASES_AT_ONCE = 128  # whose keys stay in the processor's cache until they are numbered


class _Reach(NamedTuple):
    """The bits of a key that some variables take up."""

    touched: Ints  # [variable]: the set of its factors
    of_variable: Ints  # [word, variable]
    of_factor: Ints  # [word, factor]: those of its members


class _Memo(NamedTuple):
    """The reach of the sets of factors that were met lately, by their hash. There are few such sets."""

    factors: Ints  # [place]
    reach: Ints  # [word, place]


class _Cases(NamedTuple):
    pending: Ints  # [case]: the set of variables that are hidden and not barren
    live: Ints  # [case]: the set of factors that belong to no barren variable
    cells: Ints  # [word, case], as in a key
    weights: Floats  # [case]


class _Kinds(NamedTuple):
    """The distinct pieces so far."""

    keys: Ints  # [kind, word]
    cases: Ints  # [kind]: that of its first piece
    weights: Floats  # [kind]
    slots: Ints  # a hash table of 1 + a kind, or 0. A taken slot sends a key to the next.


class Sieve:
    """Sifts the blocks of one network."""

    def __init__(self, graph: Graph, lineage: Lineage, fields: Fields) -> None:
        self.graph = graph
        self.lineage = lineage
        self.fields = fields
        variables = np.arange(len(graph.sizes))
        factors = len(graph.scope_at) - 1
        self.reach = _Reach(
            touched=np.zeros(len(variables), np.int64),
            of_variable=np.zeros((KEY_WORDS, len(variables)), np.int64),
            of_factor=np.zeros((KEY_WORDS, factors), np.int64),
        )
        self.reach.of_variable[VARIABLES] = 1 << variables
        self.reach.of_variable[fields.word, variables] = fields.mask << fields.shift
        factor_of_member = np.repeat(np.arange(factors), np.diff(graph.scope_at))
        np.bitwise_or.at(self.reach.touched, graph.members, 1 << factor_of_member)
        np.bitwise_or.at(self.reach.of_factor.T, factor_of_member, self.reach.of_variable.T[graph.members])

    @classmethod
    def of(cls, graph: Graph, lineage: Lineage) -> "Sieve | None":
        """None if the network is too large."""
        fields = fields_for(graph)
        return None if fields is None else cls(graph, lineage, fields)

    def sift(self, block: Block, cells: int) -> Distinct:
        """Like `cutting.cut_distinct`, but the records are keys."""
        observed = observed_counts(self.graph, block, cells)
        live = np.ones((len(self.graph.scope_at) - 1, block.size), np.uint8)
        pending = without_barren(self.graph, self.lineage, block.values, live)
        packed = _Cases(as_sets(pending), as_sets(live), packed_cells(self.fields, block.values), block.weights)

        most = np.count_nonzero(pending)
        kinds = _Kinds(
            keys=np.empty((most, KEY_WORDS), np.int64),
            cases=np.empty(most, np.int32),
            weights=np.empty(most),
            slots=np.zeros(1 << int(most + most // 2).bit_length(), np.int32),
        )
        memo = _Memo(np.zeros(2**_MEMO_BITS, np.int64), np.zeros((KEY_WORDS, 2**_MEMO_BITS), np.int64))
        keys = np.empty((_CASES_AT_ONCE * WORD_BITS, KEY_WORDS), np.int64)
        cases, which = np.empty((2, most), np.int32)
        count, n_kinds, length = _sift(self.reach, room_for(self.graph), memo, packed, keys, kinds, cases, which)

        distinct = kinds.keys[:n_kinds]
        parts = (distinct[:, VARIABLES] * HASH_MULTIPLIER >> _HASH_SHIFT) % PARTS
        pieces = Pieces(Records.of_rows(distinct), kinds.cases[:n_kinds], parts.astype(np.uint8))
        return Distinct(observed, pieces, kinds.weights[:n_kinds], length, cases[:count], which[:count])

    def cut(self, keys: Records) -> Records:
        """The pieces that some keys stand for."""
        rows = keys.packed().data.view(np.int64).reshape(-1, KEY_WORDS)
        codes, in_piece = unpacked(self.fields, self.graph.sizes, rows)
        located = locate(self.graph, codes)
        without_barren(self.graph, self.lineage, codes, located.hidden)  # to clear the barren variables' factors
        return cut(self.graph, codes, in_piece, located).records


@kernel_never_interpreted
def _sift(
    reach: _Reach, room: Ints, memo: _Memo, packed: _Cases, keys: Ints, kinds: _Kinds, cases: Ints, which: Ints
) -> tuple[int, int, int]:
    """Fill the last three arguments. Returns how many pieces and kinds there are, and the room that the kinds need."""
    loops_are_short()
    count = n_kinds = length = 0
    for first_case in range(0, len(packed.pending), _CASES_AT_ONCE):
        end_case = min(first_case + _CASES_AT_ONCE, len(packed.pending))
        for key in range(_list_keys(reach, memo, packed, first_case, end_case, keys, cases[count:])):
            case = cases[unsigned(count)]
            slot = _find_slot(kinds, keys, key)
            if kinds.slots[slot] == 0:
                for word in range(KEY_WORDS):
                    kinds.keys[n_kinds, word] = keys[key, word]
                kinds.cases[n_kinds] = case
                kinds.weights[n_kinds] = 0.0
                n_kinds += 1
                kinds.slots[slot] = n_kinds
                length += _total(room, keys[key, VARIABLES])
            kind = kinds.slots[slot] - 1
            kinds.weights[unsigned(kind)] += packed.weights[unsigned(case)]
            which[unsigned(count)] = kind
            count += 1
    return count, n_kinds, length


@subkernel
def _list_keys(
    reach: _Reach, memo: _Memo, packed: _Cases, first_case: int, end_case: int, keys: Ints, cases: Ints
) -> int:
    """Write the key and the case of each piece of some cases, and return how many there are.

    Where a piece ends is unpredictable. So its key is written after each variable, and kept if none is left to visit.
    """
    loops_are_short()
    count = 0
    for case in range(first_case, end_case):
        pending = packed.pending[unsigned(case)]
        live = packed.live[unsigned(case)]
        low_cells = packed.cells[LOW, unsigned(case)]
        high_cells = packed.cells[HIGH, unsigned(case)]
        unvisited = variables = low = high = 0
        while pending:
            variable = unsigned(trailing_zeros(unvisited if unvisited else pending))
            place = _recall(reach, memo, reach.touched[variable] & live)
            pending ^= reach.of_variable[VARIABLES, variable]
            unvisited = (unvisited | memo.reach[VARIABLES, place]) & pending
            variables |= reach.of_variable[VARIABLES, variable]
            low |= reach.of_variable[LOW, variable] | memo.reach[LOW, place]
            high |= reach.of_variable[HIGH, variable] | memo.reach[HIGH, place]
            keys[unsigned(count), VARIABLES] = variables
            keys[unsigned(count), LOW] = low_cells & low
            keys[unsigned(count), HIGH] = high_cells & high
            cases[unsigned(count)] = case

            goes_on = unvisited != 0
            count += not goes_on
            variables *= goes_on
            low *= goes_on
            high *= goes_on
    return count


@inlined
def _recall(reach: _Reach, memo: _Memo, factors: int) -> int:
    """The place in the memo of a set of factors."""
    place = unsigned(factors * HASH_MULTIPLIER) >> unsigned(WORD_BITS - _MEMO_BITS)
    if memo.factors[place] != factors:
        memo.factors[place] = factors
        for word in range(KEY_WORDS):
            memo.reach[word, place] = 0
            left = factors
            while left:
                memo.reach[word, place] |= reach.of_factor[word, trailing_zeros(left)]
                left &= left - 1  # clears the lowest bit
    return place


@inlined
def _find_slot(kinds: _Kinds, keys: Ints, key: int) -> int:
    """The slot that holds a key's kind, or else the empty one where it belongs."""
    variables, low, high = keys[key, VARIABLES], keys[key, LOW], keys[key, HIGH]
    hashed = _mixed(_mixed(_mixed(variables) + low) + high)
    while True:
        slot = unsigned(hashed & (len(kinds.slots) - 1))
        if kinds.slots[slot] == 0:
            break
        known = kinds.keys[unsigned(kinds.slots[slot] - 1)]
        if (known[VARIABLES] ^ variables) | (known[LOW] ^ low) | (known[HIGH] ^ high) == 0:
            break
        hashed += 1
    return slot


@inlined
def _total(values: Ints, members: int) -> int:
    """The sum of the values of a set's members."""
    total = 0
    while members:
        total += values[trailing_zeros(members)]
        members &= members - 1
    return total


@inlined
def _mixed(word: int) -> int:
    """A hash whose low bits depend on all of the word."""
    product = word * HASH_MULTIPLIER
    return product ^ (product >> _HASH_SHIFT)
