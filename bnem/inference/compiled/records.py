"""Integer records of varying length, and exact merging of equal ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bnem.runtime.arrays import Ints, starts_of
from bnem.runtime.jit import kernel, unsigned


class Records(NamedTuple):
    data: Ints
    starts: Ints
    ends: Ints

    @classmethod
    def joined(cls, runs: Sequence["Records"]) -> "Records":
        """Join runs of records that each lie end to end."""
        data = [run.data[run.starts[0] : run.ends[-1]] for run in runs if len(run.starts)]
        bounds = starts_of(np.concatenate([run.ends - run.starts for run in runs]))
        return cls(np.concatenate([np.zeros(0, np.int32), *data]), bounds[:-1], bounds[1:])

    def select(self, which: Any) -> "Records":
        return Records(self.data, self.starts[which], self.ends[which])

    def packed(self) -> "Records":
        """A copy in which the records lie end to end."""
        bounds = starts_of(self.ends - self.starts)
        data = np.empty(bounds[-1], np.int32)
        _pack(*self, data)
        return Records(data, bounds[:-1], bounds[1:])

    def distinct(self) -> tuple[Ints, Ints]:
        """The index of each distinct record's first appearance, and which of those each record equals."""
        count = len(self.starts)
        slots = np.zeros(1 << (2 * count).bit_length(), np.int32)
        first, which = np.empty(count, np.int32), np.empty(count, np.int32)
        return first[: _distinct(*self, np.empty(count, np.uint32), slots, first, which)], which


@kernel
def _pack(data: Ints, starts: Ints, ends: Ints, packed: Ints) -> None:
    end = 0
    for record in range(len(starts)):
        start, length = starts[record], ends[record] - starts[record]
        for index in range(length):
            packed[unsigned(end + index)] = data[unsigned(start + index)]
        end += length


@kernel
def _distinct(data: Ints, starts: Ints, ends: Ints, hashes: Ints, slots: Ints, first: Ints, which: Ints) -> int:
    count, mask = 0, len(slots) - 1
    for record in range(len(starts)):
        start, length = starts[record], ends[record] - starts[record]
        mixed = 0
        for index in range(length):
            mixed = (mixed + data[unsigned(start + index)]) * 0x2545F4914F6CDD1D
        mixed = ((mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D >> 32) & 0xFFFFFFFF
        slot = mixed & mask
        while slots[unsigned(slot)]:
            known = unsigned(slots[unsigned(slot)] - 1)
            if hashes[known] == mixed:
                other = unsigned(first[known])
                if ends[other] - starts[other] == length:
                    difference, other_start = 0, starts[other]
                    for index in range(length):
                        difference |= data[unsigned(start + index)] ^ data[unsigned(other_start + index)]
                    if not difference:
                        break
            slot = (slot + 1) & mask
        if not slots[unsigned(slot)]:
            hashes[count], first[count] = mixed, record
            count += 1
            slots[slot] = count
        which[record] = slots[unsigned(slot)] - 1
    return count
