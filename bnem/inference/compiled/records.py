"""Integer records of varying length, and exact merging of equal ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Ints, starts_of
from bnem.runtime.jit import inlined, kernel, unsigned

HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # that of the generator xorshift64*: odd, with well mixed bits
_HASH_FOLD = 29  # a product's high bits are its best, so they are folded down before the last multiplication
_HASH_BITS = 32
_HASH_MASK = 2**_HASH_BITS - 1


class Records(NamedTuple):
    """A list of records, of which number i is data[starts[i] : ends[i]]."""

    data: Ints
    starts: Ints
    ends: Ints

    @classmethod
    def of_rows(cls, rows: Ints) -> "Records":
        """The bits of each row of a table, as a record."""
        data = rows.view(np.int32)
        bounds = data.shape[1] * np.arange(len(rows) + 1)
        return cls(data.ravel(), bounds[:-1], bounds[1:])

    @classmethod
    def joined(cls, runs: Sequence["Records"]) -> "Records":
        """Join runs of records that each lie end to end."""
        data = [run.data[run.starts[0] : run.ends[-1]] for run in runs if len(run.starts)]
        bounds = starts_of(np.concatenate([run.ends - run.starts for run in runs]))
        return cls(np.concatenate([np.zeros(0, np.int32), *data]), bounds[:-1], bounds[1:])

    def select(self, which: Ints | slice) -> "Records":
        """Some of the records, sharing this `data`."""
        return Records(self.data, self.starts[which], self.ends[which])

    def packed(self) -> "Records":
        """A copy in which the records lie end to end."""
        bounds = starts_of(self.ends - self.starts)
        data = np.empty(bounds[-1], np.int32)
        _pack(self.data, self.starts, self.ends, data)
        return Records(data, bounds[:-1], bounds[1:])

    def distinct(self) -> tuple[Ints, Ints]:
        """The index of each distinct record's first appearance, and which of those each record equals."""
        count = len(self.starts)
        slots = np.zeros(1 << (2 * count).bit_length(), np.int32)  # a power of two, and at most half full
        hashes = np.empty(count, np.uint32)
        first = np.empty(count, np.int32)
        which = np.empty(count, np.int32)
        n_distinct = _distinct(self.data, self.starts, self.ends, hashes, slots, first, which)
        return first[:n_distinct], which


@kernel
def _pack(data: Ints, starts: Ints, ends: Ints, packed: Ints) -> None:
    end = 0
    for record in range(len(starts)):
        start = starts[record]
        length = ends[record] - start
        for index in range(length):
            packed[unsigned(end + index)] = data[unsigned(start + index)]
        end += length


@kernel
def _distinct(data: Ints, starts: Ints, ends: Ints, hashes: Ints, slots: Ints, first: Ints, which: Ints) -> int:
    """Look each record up in a hash table, adding it if it is new. Returns how many were new.

    A slot holds 1 + the number of a distinct record, or 0 if it is empty. A taken slot sends a record to the next.
    """
    count = 0
    last_slot = len(slots) - 1
    for record in range(len(starts)):
        start = starts[record]
        length = ends[record] - start
        hashed = _hash(data, start, length)
        slot = hashed & last_slot
        while slots[unsigned(slot)]:
            known = unsigned(slots[unsigned(slot)] - 1)
            if hashes[known] == hashed:
                other = unsigned(first[known])
                if ends[other] - starts[other] == length and _equal(data, start, starts[other], length):
                    break
            slot = (slot + 1) & last_slot
        if not slots[unsigned(slot)]:
            hashes[count] = hashed
            first[count] = record
            count += 1
            slots[slot] = count
        which[record] = slots[unsigned(slot)] - 1
    return count


@inlined
def _hash(data: Ints, start: int, length: int) -> int:
    mixed = 0
    for index in range(length):
        mixed = (mixed + data[unsigned(start + index)]) * HASH_MULTIPLIER
    return ((mixed ^ (mixed >> _HASH_FOLD)) * HASH_MULTIPLIER >> _HASH_BITS) & _HASH_MASK


@inlined
def _equal(data: Ints, start: int, other_start: int, length: int) -> bool:
    difference = 0
    for index in range(length):
        difference |= data[unsigned(start + index)] ^ data[unsigned(other_start + index)]
    return difference == 0
