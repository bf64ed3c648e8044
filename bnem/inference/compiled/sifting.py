"""Telling which pieces are equal without cutting them, so that only one of each kind need be cut.

A piece depends only on the members of its factors. So its *key* is three words: the set of its variables, and the
cells of its case with all others blanked. Cutting those variables from that case gives the piece again.

A set of variables or of factors is the bits of one word. A network that does not fit these words is not sifted.
"""

from typing import NamedTuple

import numpy as np

from bnem.cases.block import BLANK, FIRST_SUBSET
from bnem.inference.compiled.cutting import PARTS, Distinct, Located, Pieces, cut, locate, room_for, without_barren
from bnem.inference.compiled.graph import Graph, Lineage
from bnem.inference.compiled.records import HASH_MULTIPLIER, Records
from bnem.runtime.arrays import Ints
from bnem.runtime.jit import inlined, kernel_never_interpreted, unsigned
from bnem.runtime.vectors import trailing_zeros

# The words of a key. The last two hold the cells.
_VARIABLES = 0
_LOW = 1
_HIGH = 2
_KEY_WORDS = 3

_WORD_BITS = 64
_BYTE_BITS = 8
_HASH_SHIFT = 32
_MEMO_BITS = 11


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


class _Memo(NamedTuple):
    """The reach of the sets of factors that were met lately, by their hash. There are few such sets."""

    factors: Ints  # [place]
    reach: Ints  # [word, place]


class _Cases(NamedTuple):
    pending: Ints  # [case]: the set of variables that are hidden and not barren
    live: Ints  # [case]: the set of factors that have such a member, and belong to no barren variable
    cells: Ints  # [word, case], as in a key


class Sieve:
    """Sifts the blocks of one network."""

    def __init__(self, graph: Graph, lineage: Lineage, fields: _Fields) -> None:
        self.graph = graph
        self.lineage = lineage
        self.fields = fields
        variables = np.arange(len(graph.sizes))
        factors = len(graph.scope_at) - 1
        self.reach = _Reach(
            touched=np.zeros(len(variables), np.int64),
            of_variable=np.zeros((len(variables), _KEY_WORDS), np.int64),
            of_factor=np.zeros((factors, _KEY_WORDS), np.int64),
        )
        self.reach.of_variable[:, _VARIABLES] = 1 << variables
        self.reach.of_variable[variables, fields.word] = fields.mask << fields.shift
        factor_of_member = np.repeat(np.arange(factors), np.diff(graph.scope_at))
        np.bitwise_or.at(self.reach.touched, graph.members, 1 << factor_of_member)
        np.bitwise_or.at(self.reach.of_factor, factor_of_member, self.reach.of_variable[graph.members])

    @classmethod
    def of(cls, graph: Graph, lineage: Lineage) -> "Sieve | None":
        """None if the network is too large."""
        fields = _lay_out(graph)
        fits = max(len(graph.sizes), len(graph.scope_at) - 1) <= _WORD_BITS and fields.word[-1] <= _HIGH
        return cls(graph, lineage, fields) if fits else None

    def sift(self, codes: Ints, located: Located) -> Distinct:
        """Like `cutting.cut_distinct`, but the records are keys."""
        pending = without_barren(self.graph, self.lineage, codes, located)
        size = codes.shape[1]
        packed = _Cases(np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros((_KEY_WORDS, size), np.int64))
        most_pieces = np.count_nonzero(pending)
        keys = np.empty((most_pieces, _KEY_WORDS), np.int64)
        cases = np.empty(most_pieces, np.int32)
        memo = _Memo(np.zeros(2**_MEMO_BITS, np.int64), np.zeros((_KEY_WORDS, 2**_MEMO_BITS), np.int64))
        _pack_set(pending, np.zeros(size, np.uint8), packed.pending)
        _pack_set(located.hidden, np.zeros(size, np.uint8), packed.live)
        _pack_cells(self.fields, codes, packed.cells)
        count = _list_keys(self.reach, memo, packed, keys, cases)

        first, which = np.empty((2, count), np.int32)
        slots = np.zeros(2 << count.bit_length(), np.int32)
        kinds, length = _number_keys(keys, room_for(self.graph), slots, first, which)
        distinct = keys.take(first[:kinds], axis=0)
        parts = (distinct[:, _VARIABLES] * HASH_MULTIPLIER >> _HASH_SHIFT) % PARTS
        pieces = Pieces(Records.of_rows(distinct), cases.take(first[:kinds]), parts.astype(np.uint8))
        return Distinct(pieces, length, cases[:count], which)

    def cut(self, keys: Records) -> Records:
        """The pieces that some keys stand for."""
        words = keys.packed().data.view(np.int64).reshape(-1, _KEY_WORDS).T.copy()
        codes = np.empty((len(self.graph.sizes), words.shape[1]), np.int16)
        in_piece = np.empty(codes.shape, np.uint8)
        _unpack(self.fields, self.graph.sizes, words, codes, in_piece)
        located = locate(self.graph, codes)
        without_barren(self.graph, self.lineage, codes, located)  # for what it does to `located`
        return cut(self.graph, codes, in_piece, located).records


def _lay_out(graph: Graph) -> _Fields:
    """Fields that tell all codes apart, in as many words as that takes."""
    subsets = len(graph.mask_at) - 1
    lowest_code = FIRST_SUBSET + 1 - subsets
    places = []
    word = _LOW
    shift = 0
    for states in graph.sizes.tolist():
        bits = (states - 1 - lowest_code).bit_length()
        if shift + bits > _WORD_BITS:
            word += 1
            shift = 0
        places.append((word, shift, 2**bits - 1))
        shift += bits
    return _Fields(*np.array(places, np.int64).T.copy())


@kernel_never_interpreted
def _pack_set(marks: Ints, byte: Ints, sets: Ints) -> None:
    """Add to each case's set the members whose mark is not 0. A byte at a time, as a vector holds more of those."""
    for first in range(0, len(marks), _BYTE_BITS):
        for member in range(first, min(first + _BYTE_BITS, len(marks))):
            bit = 1 << (member - first)
            for case in range(len(sets)):
                byte[case] |= bit if marks[member, case] else 0
        for case in range(len(sets)):
            sets[case] |= byte[case] << first
            byte[case] = 0


@kernel_never_interpreted
def _pack_cells(fields: _Fields, codes: Ints, words: Ints) -> None:
    for variable in range(len(codes)):
        word, shift, mask = fields.word[variable], fields.shift[variable], fields.mask[variable]
        for case in range(codes.shape[1]):
            words[word, case] |= ((codes[variable, case] - BLANK) & mask) << shift


@kernel_never_interpreted
def _unpack(fields: _Fields, sizes: Ints, words: Ints, codes: Ints, in_piece: Ints) -> None:
    for variable in range(len(codes)):
        word, shift, mask = fields.word[variable], fields.shift[variable], fields.mask[variable]
        states = sizes[variable]
        for key in range(codes.shape[1]):
            code = ((words[word, key] >> shift) & mask) + BLANK
            codes[variable, key] = code if code < states else code - (mask + 1)  # one below BLANK has wrapped around
            in_piece[variable, key] = (words[_VARIABLES, key] >> variable) & 1


@kernel_never_interpreted
def _list_keys(reach: _Reach, memo: _Memo, packed: _Cases, keys: Ints, cases: Ints) -> int:
    """Write each piece's key and case, and return how many there are.

    Where a piece ends is unpredictable. So its key is written after each variable, and kept if none is left to visit.
    """
    count = 0
    for case in range(len(packed.pending)):
        pending = packed.pending[case]
        unvisited = variables = low = high = 0
        while pending:
            variable = unsigned(trailing_zeros(unvisited if unvisited else pending))
            place = _recall(reach, memo, reach.touched[variable] & packed.live[case])
            bit = pending & -pending if not unvisited else unvisited & -unvisited
            pending ^= bit
            unvisited = (unvisited | memo.reach[_VARIABLES, place]) & pending
            variables |= bit
            low |= reach.of_variable[variable, _LOW] | memo.reach[_LOW, place]
            high |= reach.of_variable[variable, _HIGH] | memo.reach[_HIGH, place]
            keys[unsigned(count), _VARIABLES] = variables
            keys[unsigned(count), _LOW] = packed.cells[_LOW, case] & low
            keys[unsigned(count), _HIGH] = packed.cells[_HIGH, case] & high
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
    place = unsigned(factors * HASH_MULTIPLIER) >> unsigned(_WORD_BITS - _MEMO_BITS)
    if memo.factors[place] != factors:
        memo.factors[place] = factors
        for word in range(_KEY_WORDS):
            memo.reach[word, place] = 0
            left = factors
            while left:
                memo.reach[word, place] |= reach.of_factor[trailing_zeros(left), word]
                left &= left - 1  # clears the lowest bit
    return place


@kernel_never_interpreted
def _number_keys(keys: Ints, room: Ints, slots: Ints, first: Ints, which: Ints) -> tuple[int, int]:
    """As `Records.distinct`, but quicker. Returns the number of distinct keys, and the room that their pieces need."""
    count = length = 0
    for piece in range(len(which)):
        variables, low, high = keys[piece, _VARIABLES], keys[piece, _LOW], keys[piece, _HIGH]
        slot = _mixed(_mixed(_mixed(variables) + low) + high)
        while True:
            slot &= len(slots) - 1
            known = slots[unsigned(slot)] - 1
            if known < 0:
                break
            other = unsigned(first[unsigned(known)])
            if not (keys[other, _VARIABLES] ^ variables) | (keys[other, _LOW] ^ low) | (keys[other, _HIGH] ^ high):
                break
            slot += 1
        if known < 0:
            known = count
            first[count] = piece
            count += 1
            slots[slot] = count
            while variables:
                length += room[trailing_zeros(variables)]
                variables &= variables - 1
        which[piece] = known
    return count, length


@inlined
def _mixed(word: int) -> int:
    product = word * HASH_MULTIPLIER
    return product ^ (product >> _HASH_SHIFT)
