"""Coded cases, held in blocks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnem.arrays import Bools, Floats, Ints
from bnem.data.spill import Shelf
from bnem.errors import Place

# A discrete cell is the index of its state, or one of these.
BLANK = -1
ASKED = -2  # blank, but wanted by a query, so never pruned
FIRST_SUBSET = -3  # partly known: subset i has the code FIRST_SUBSET - i

Values = NDArray[Any]  # cells as above: int16

LINE_BITS = 40  # an origin holds the line in its low bits, and the source's position above them


class Subset(NamedTuple):
    """The states to which a partly known cell, such as a|b, narrows a variable."""

    variable: int
    states: tuple[int, ...]
    weights: tuple[float, ...] = ()  # of those states, at most 1, if they do not count alike


class Block(NamedTuple):
    """Many coded cases, in arrays."""

    values: Values  # [variable, case]
    weights: Floats  # [case]
    origins: Ints  # [case]: where it was read, for `place_of`
    # [numeric variable, case]. Such a variable's code is 0, or BLANK beside a NaN.
    numbers: Floats | None = None
    clusters: Ints | None = None  # [case]: with --cluster, a number that is the same for the same label

    @classmethod
    def unweighted(cls, values: Values, numbers: Floats | None = None) -> "Block":
        """Cases of weight 1 that come from no file."""
        size = values.shape[1]
        return cls(np.ascontiguousarray(values), np.ones(size), np.zeros(size, np.int64), numbers)

    @classmethod
    def joined(cls, blocks: Sequence["Block"], room: Values | None = None) -> "Block":
        """The cases of several blocks, in order. Their values go into `room`, if it is given."""
        values = np.concatenate([block.values for block in blocks], axis=1, out=room)
        numbers = [block.numbers for block in blocks if block.numbers is not None]
        clusters = [block.clusters for block in blocks if block.clusters is not None]
        return cls(
            values=np.ascontiguousarray(values),
            weights=np.concatenate([block.weights for block in blocks]),
            origins=np.concatenate([block.origins for block in blocks]),
            numbers=np.concatenate(numbers, axis=1) if numbers else None,
            clusters=np.concatenate(clusters) if clusters else None,
        )

    @property
    def size(self) -> int:
        """The number of cases."""
        return len(self.weights)

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum(array.nbytes for array in self if array is not None)

    @property
    def measurements(self) -> Floats:
        """The cells of the numeric variables, as [numeric variable, case]."""
        return np.zeros((0, self.size)) if self.numbers is None else self.numbers

    def padded(self, variables: int) -> "Block":
        """With blank cells for an engine's helper variables, up to so many variables in all."""
        if len(self.values) == variables:
            return self
        blanks = np.full((variables - len(self.values), self.size), BLANK, self.values.dtype)
        return self._replace(values=np.vstack([self.values, blanks]))

    @property
    def blank(self) -> Bools:
        """Whether each cell is blank, as a [variable, case] array."""
        return self.values == BLANK

    def select(self, cases: slice | Ints | Bools) -> "Block":
        """The cases that a slice, some indices or a mask picks."""
        numbers = None if self.numbers is None else self.numbers[:, cases]
        clusters = None if self.clusters is None else self.clusters[cases]
        return Block(self.values[:, cases], self.weights[cases], self.origins[cases], numbers, clusters)


def origins_of(position: int, lines: Ints) -> Ints:
    """The origins of rows that start on these lines of the source at `position`."""
    return (position << LINE_BITS) + lines


def place_of(origin: int, sources: Sequence[str]) -> Place | None:
    """The file and line of a case, given the names of the sources. None for a case that was not read from one."""
    if not sources:
        return None
    position, line = divmod(int(origin), 1 << LINE_BITS)
    return Place(position, sources[position], line)


@dataclass
class Cases:
    """A sequence of blocks, with what is needed to read their codes and origins."""

    blocks: Shelf[Block]
    subsets: Sequence[Subset] = ()
    sources: Sequence[str] = ()  # their names, by position
    # For variables whose states came from the data: from order of appearance to final order, then BLANK.
    recoding: Mapping[int, Ints] = field(default_factory=dict)
    padded_to: int | None = None  # see `Block.padded`
    weight_scale: float = 1.0  # multiplies the weights as they were read
    # By the position of a source: the variables that have no column there, and so no blanks for a risk to weigh.
    absent: Mapping[int, frozenset[int]] = field(default_factory=dict)

    @classmethod
    def of(cls, block: Block, subsets: Sequence[Subset] = (), sources: Sequence[str] = ()) -> "Cases":
        """The cases of a single block."""
        blocks: Shelf[Block] = Shelf(block.nbytes)
        blocks.append(block, block.nbytes)
        return cls(blocks, subsets, sources)

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: int) -> Block:
        block = self.blocks[index]
        if self.padded_to is not None:
            block = block.padded(self.padded_to)
        if self.weight_scale != 1:
            block = block._replace(weights=block.weights * self.weight_scale)
        if not self.recoding:
            return block
        values = block.values.copy()
        for variable, codes in self.recoding.items():
            values[variable] = codes.take(values[variable])
        return block._replace(values=values)

    def __iter__(self) -> Iterator[Block]:
        return (self[index] for index in range(len(self)))

    def weights(self) -> Floats:
        """The weight of every case, in order."""
        if not len(self):
            return np.zeros(0)
        return np.concatenate([block.weights for block in self.blocks]) * self.weight_scale

    def clusters(self) -> Ints:
        """The cluster of every case, in order. Without --cluster there are none."""
        of_blocks = [block.clusters for block in self.blocks if block.clusters is not None]
        return np.concatenate(of_blocks) if of_blocks else np.zeros(0, np.int64)


def distinct_cases(values: Values) -> tuple[Values, Ints]:
    """The distinct columns of a [variable, case] array, and which of them each case is."""
    rows = np.ascontiguousarray(values.T)
    # Each case is viewed as one string of bytes, which sorts much faster than np.unique(axis=...) does.
    keys = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return values[:, first], which
