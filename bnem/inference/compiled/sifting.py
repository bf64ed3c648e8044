"""Telling which of a block's pieces are equal without cutting them, so that only one of each kind need be cut.

The search of cutting.py goes case by case, and a processor cannot predict its branches. These loops go factor by
factor, to link the variables of each piece, and then variable by variable, to give it a *label*. Two pieces keep one
label for just as long as they have the same variables, at the same offsets of the same factors.

Both steps work in `links`, which is [variable, case]. A piece's first variable, its seed, has -1 minus the piece's
label there. Any other has an earlier variable of the piece.
"""

from typing import NamedTuple

import numpy as np

from bnem.cases.block import FIRST_SUBSET
from bnem.inference.compiled.cutting import Located, Seeds
from bnem.inference.compiled.graph import Graph
from bnem.runtime.arrays import Ints
from bnem.runtime.jit import inlined, int64, kernel_never_interpreted, subkernel, unsigned
from bnem.runtime.kernel_cache import is_worth_calling
from bnem.runtime.vectors import WINDOW, matching_bytes, trailing_zeros

_NO_VARIABLES_YET = 0  # a label
_MOST_KEYS = 2.0**62  # that one integer is trusted to tell apart
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D
_HASH_SHIFT = 36


class Sifted(NamedTuple):
    """The pieces of a block. Equal ones are in the order of their cases."""

    distinct: Seeds  # the first of each kind, in the order in which `cutting.cut` would come to them
    cases: Ints  # [piece]
    which: Ints  # [piece]: the distinct one that it equals


class _Lists(NamedTuple):
    """Room for the work on one variable or factor."""

    cases: Ints  # those in which it matters
    seeds: Ints  # [listed case]: of the variable's piece
    keys: Ints  # [listed case]: the label of that piece and what has been seen since, as the digits of one number
    slots: Ints  # a hash table of labels


def is_at_hand() -> bool:
    """False on an installation's first job, which would lose more by compiling the sieve than it gained."""
    return is_worth_calling(_label_pieces)


def sift(graph: Graph, codes: Ints, pending: Ints, located: Located) -> Sifted:
    """`pending` is from `cutting.without_barren`."""
    size = codes.shape[1]
    most_pieces = np.count_nonzero(pending)
    links = np.full(codes.shape, -1 - _NO_VARIABLES_YET, np.int32)
    lists = _Lists(
        cases=np.empty(size + 1, np.int32),
        seeds=np.empty(size, np.int32),
        keys=np.empty(size, np.int64),
        slots=np.zeros((2 << size.bit_length(), 2), np.int64),
    )
    pieces = Seeds(*np.empty((2, most_pieces + 1), np.int32))
    count, labels = _label_pieces(graph, codes, pending, located, links, lists, pieces)

    which = np.empty(count, np.int32)
    distinct = Seeds(*np.empty((2, count), np.int32))
    kinds = _number_labels(links, pieces, np.full(labels, -1, np.int32), which, distinct)
    by_case = np.argsort(distinct.cases[:kinds], kind="stable")
    rank = np.empty(kinds, np.int32)
    rank[by_case] = np.arange(kinds)
    return Sifted(Seeds(distinct.cases[by_case], distinct.variables[by_case]), pieces.cases[:count], rank.take(which))


@kernel_never_interpreted
def _label_pieces(
    graph: Graph, codes: Ints, pending: Ints, located: Located, links: Ints, lists: _Lists, pieces: Seeds
) -> tuple[int, int]:
    """Fill `links` and `pieces`. Returns the number of pieces, and that of the labels used along the way."""
    for factor in range(len(located.hidden)):
        listed = _list_cases(located.hidden[factor], 1, lists.cases)
        _link_members(graph, factor, pending, links, lists.cases, listed)

    count = 0
    labels = _NO_VARIABLES_YET + 1
    for variable in range(len(codes)):
        listed = _list_cases(pending[variable], 0, lists.cases)
        for index in range(listed):
            case = unsigned(lists.cases[index])
            seed = _seed_of(links, variable, case)
            lists.seeds[index] = seed
            lists.keys[index] = -1 - links[unsigned(seed), case]
            pieces.cases[unsigned(count)] = case
            pieces.variables[unsigned(count)] = variable
            count += seed == variable
        labels = _take_in(graph, variable, codes, located, lists, listed, labels)
        for index in range(listed):
            case = unsigned(lists.cases[index])
            links[variable, case] = lists.seeds[index]
            links[unsigned(lists.seeds[index]), case] = -1 - lists.keys[index]
    return count, labels


@subkernel
def _list_cases(row: Ints, ignored: int, cases: Ints) -> int:
    """List the cases whose byte in a row is neither 0 nor `ignored`, and return how many there are."""
    count = 0
    in_whole_windows = len(row) - len(row) % WINDOW
    for window in range(0, in_whole_windows, WINDOW):
        marks = ~(matching_bytes(row, window, 0) | matching_bytes(row, window, ignored))
        while marks:
            cases[unsigned(count)] = window + trailing_zeros(marks)
            count += 1
            marks &= marks - 1  # clears the lowest bit
    for case in range(in_whole_windows, len(row)):
        cases[unsigned(count)] = case
        count += (row[case] != 0) & (row[case] != ignored)
    return count


@inlined
def _link_members(graph: Graph, factor: int, pending: Ints, links: Ints, cases: Ints, listed: int) -> None:
    """Make one piece of a factor's hidden members, in each listed case."""
    for index in range(listed):
        case = unsigned(cases[index])
        first = -1
        for member in range(graph.scope_at[factor], graph.scope_at[factor + 1]):
            seed = int64(graph.members[unsigned(member)])
            if pending[unsigned(seed), case]:
                while links[unsigned(seed), case] >= 0:
                    seed = int64(links[unsigned(seed), case])
                if first >= 0 and seed != first:
                    links[unsigned(max(first, seed)), case] = min(first, seed)
                    seed = min(first, seed)
                first = seed


@inlined
def _seed_of(links: Ints, variable: int, case: int) -> int:
    """The seed of a variable's piece, once the earlier variables link straight to theirs."""
    link = links[variable, case]
    earlier = link if link >= 0 else variable
    further = links[unsigned(earlier), case]
    return further if further >= 0 else earlier


@inlined
def _take_in(
    graph: Graph, variable: int, codes: Ints, located: Located, lists: _Lists, listed: int, labels: int
) -> int:
    """Replace the labels in `lists.keys` by new ones that cover a variable too. Returns the labels used so far."""
    keys = lists.keys
    masks = len(graph.mask_at)  # and having none
    for index in range(listed):
        code = codes[variable, unsigned(lists.cases[index])]
        keys[index] = keys[index] * masks + max(0, 1 + FIRST_SUBSET - code)
    possible = float(labels) * masks

    for touch in range(graph.touch_at[variable], graph.touch_at[variable + 1]):
        factor = graph.touched[touch]
        first_cell = graph.factor_at[factor]
        digits = 1 + graph.factor_at[factor + 1] - first_cell  # 0 is for the factor of a barren variable
        if possible * digits > _MOST_KEYS:
            labels = _relabel(keys, listed, lists.slots, labels)
            possible = float(labels)
        for index in range(listed):
            case = unsigned(lists.cases[index])
            digit = (1 + located.offsets[factor, case] - first_cell) * (located.hidden[factor, case] > 0)
            keys[index] = keys[index] * digits + digit
        possible *= digits
    return _relabel(keys, listed, lists.slots, labels)


@subkernel
def _relabel(keys: Ints, listed: int, slots: Ints, first_label: int) -> int:
    """Replace each distinct key by a new label, and return the next unused one.

    A slot holds a key and its label. One with an older label is empty, and a taken one sends a key to the next.
    """
    labels = first_label
    last_slot = 1
    while last_slot < 2 * listed:
        last_slot = 2 * last_slot + 1
    for index in range(listed):
        key = keys[index]
        slot = (key * _HASH_MULTIPLIER >> _HASH_SHIFT) & last_slot
        while slots[unsigned(slot), 1] >= first_label and slots[unsigned(slot), 0] != key:
            slot = (slot + 1) & last_slot
        label = slots[unsigned(slot), 1]
        is_new = label < first_label
        label = labels if is_new else label
        slots[unsigned(slot), 0] = key
        slots[unsigned(slot), 1] = keys[index] = label
        labels += is_new
    return labels


@kernel_never_interpreted
def _number_labels(links: Ints, pieces: Seeds, number_of: Ints, which: Ints, distinct: Seeds) -> int:
    """Number the labels that the pieces have ended with, from 0. Returns how many there are."""
    count = 0
    for piece in range(len(which)):
        label = unsigned(-1 - links[unsigned(pieces.variables[piece]), unsigned(pieces.cases[piece])])
        is_new = number_of[label] < 0
        number_of[label] = which[piece] = count if is_new else number_of[label]
        distinct.cases[unsigned(count)] = pieces.cases[piece]
        distinct.variables[unsigned(count)] = pieces.variables[piece]
        count += is_new
    return count
