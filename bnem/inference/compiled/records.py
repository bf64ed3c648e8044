"""Integer records of varying length, and exact merging of equal ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Ints, starts_of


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
    def joined(cls, lists: Sequence["Records"]) -> "Records":
        """Join lists whose records each lie end to end."""
        data = [own.data[own.starts[0] : own.ends[-1]] for own in lists if len(own.starts)]
        bounds = starts_of(np.concatenate([own.ends - own.starts for own in lists]))
        return cls(np.concatenate([np.zeros(0, np.int32), *data]), bounds[:-1], bounds[1:])

    def select(self, which: Ints | slice) -> "Records":
        """Some of the records, sharing this `data`."""
        return Records(self.data, self.starts[which], self.ends[which])

    def packed(self) -> "Records":
        """A copy in which the records lie end to end."""
        bounds = starts_of(self.ends - self.starts)
        data = np.empty(bounds[-1], np.int32)
        kernels.pack_records(self, data)
        return Records(data, bounds[:-1], bounds[1:])

    def distinct(self) -> tuple[Ints, Ints]:
        """The index of each distinct record's first appearance, and which of those each record equals."""
        count = len(self.starts)
        slots = np.zeros(1 << (2 * count).bit_length(), np.int32)  # a power of two, and at most half full
        hashes = np.empty(count, np.uint32)
        first = np.empty(count, np.int32)
        which = np.empty(count, np.int32)
        n_distinct = kernels.distinct_records(self, hashes, slots, first, which)
        return first[:n_distinct], which
