"""A piece as a *key* of three words: the set of its variables, and the cells of its case with all others blanked.

A piece depends only on the members of its factors, so cutting those variables from such a case gives it again.
A set of variables or of factors is the bits of one word.
"""

from typing import NamedTuple

import numpy as np

from bnem.arrays import Ints
from bnem.data.cases import BLANK, FIRST_SUBSET
from bnem.inference.compiled.graph import Graph
from bnem.runtime.jit import kernel_never_interpreted

# The words of a key. The last two hold the cells.
VARIABLES = 0
LOW = 1
HIGH = 2
KEY_WORDS = 3

WORD_BITS = 64
_BYTE_BITS = 8


class Fields(NamedTuple):
    """Where a key holds each variable's cell: the lowest bits of its code less BLANK, so that a blank is 0."""

    word: Ints  # [variable]
    shift: Ints
    mask: Ints  # before it is shifted


def fields_for(graph: Graph) -> Fields | None:
    """Fields that tell all codes apart, or None if the network does not fit a key."""
    if max(len(graph.sizes), len(graph.scope_at) - 1) > WORD_BITS:
        return None
    subsets = len(graph.mask_at) - 1
    lowest_code = FIRST_SUBSET + 1 - subsets
    places = []
    word = LOW
    shift = 0
    for states in graph.sizes.tolist():
        bits = (states - 1 - lowest_code).bit_length()
        if shift + bits > WORD_BITS:
            word += 1
            shift = 0
        places.append((word, shift, 2**bits - 1))
        shift += bits
    return Fields(*np.array(places, np.int64).T.copy()) if word <= HIGH else None


def packed_cells(fields: Fields, codes: Ints) -> Ints:
    """[word, case]: all the cells of each case, as a key would hold them."""
    words = np.zeros((KEY_WORDS, codes.shape[1]), np.int64)
    _pack_cells(fields, codes, words)
    return words


def as_sets(marks: Ints) -> Ints:
    """[case]: the set of the rows in which its mark is not 0."""
    sets = np.zeros(marks.shape[1], np.int64)
    _pack_marks(marks, np.zeros(len(sets), np.uint8), sets)
    return sets


def unpacked(fields: Fields, sizes: Ints, keys: Ints) -> tuple[Ints, Ints]:
    """From [key, word] to [variable, key]: the codes, and 1 for the variables of the piece."""
    codes = np.empty((len(sizes), len(keys)), np.int16)
    in_piece = np.empty(codes.shape, np.uint8)
    _unpack(fields, sizes, keys.T.copy(), codes, in_piece)
    return codes, in_piece


@kernel_never_interpreted
def _pack_marks(marks: Ints, byte: Ints, sets: Ints) -> None:
    """A byte at a time, since a vector holds more bytes than words."""
    for first in range(0, len(marks), _BYTE_BITS):
        for member in range(first, min(first + _BYTE_BITS, len(marks))):
            bit = 1 << (member - first)
            for case in range(len(sets)):
                byte[case] |= bit if marks[member, case] else 0
        for case in range(len(sets)):
            sets[case] |= byte[case] << first
            byte[case] = 0


@kernel_never_interpreted
def _pack_cells(fields: Fields, codes: Ints, words: Ints) -> None:
    for variable in range(len(codes)):
        word, shift, mask = fields.word[variable], fields.shift[variable], fields.mask[variable]
        for case in range(codes.shape[1]):
            words[word, case] |= ((codes[variable, case] - BLANK) & mask) << shift


@kernel_never_interpreted
def _unpack(fields: Fields, sizes: Ints, words: Ints, codes: Ints, in_piece: Ints) -> None:
    for variable in range(len(codes)):
        word, shift, mask = fields.word[variable], fields.shift[variable], fields.mask[variable]
        states = sizes[variable]
        for key in range(codes.shape[1]):
            code = ((words[word, key] >> shift) & mask) + BLANK
            codes[variable, key] = code if code < states else code - (mask + 1)  # one below BLANK has wrapped around
            in_piece[variable, key] = (words[VARIABLES, key] >> variable) & 1
