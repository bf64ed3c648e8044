"""Coded cases, held in blocks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnem.model.record import Place
from bnem.runtime.arrays import Bools, Floats, Ints
from bnem.runtime.shelf import Shelf

# A discrete cell is the index of its state, or one of these. A Gaussian cell is its number, or NaN.
BLANK = -1
ASKED = -2  # blank, but wanted by a query, so never pruned
FIRST_SUBSET = -3  # partly known: subset i has the code FIRST_SUBSET - i

LINE_BITS = 40


class Subset(NamedTuple):
    variable: int
    states: tuple[int, ...]


class Block(NamedTuple):
    values: NDArray[Any]  # [variable, case]
    weights: Floats  # [case]
    origins: Ints  # [case]: the file's position << LINE_BITS | the line

    @classmethod
    def unweighted(cls, values: NDArray[Any]) -> "Block":
        return cls(np.ascontiguousarray(values), np.ones(values.shape[1]), np.zeros(values.shape[1], np.int64))

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        return cls(*(np.ascontiguousarray(np.concatenate(parts, axis=-1)) for parts in zip(*blocks)))

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self)

    @property
    def blank(self) -> Bools:
        return np.isnan(self.values) if self.values.dtype.kind == "f" else self.values == BLANK

    def select(self, cases: Any) -> "Block":
        return Block(self.values[:, cases], self.weights[cases], self.origins[cases])


def place_of(origin: int, sources: Sequence[str]) -> Place | None:
    position, line = divmod(int(origin), 1 << LINE_BITS)
    return Place(position, sources[position], line) if sources else None


@dataclass
class Cases:
    blocks: Shelf[Block]
    subsets: Sequence[Subset] = ()
    sources: Sequence[str] = ()
    # For variables whose states came from the data: from order of appearance to final order, then BLANK.
    recoding: Mapping[int, Ints] = field(default_factory=dict)

    @classmethod
    def of(cls, block: Block, subsets: Sequence[Subset] = (), sources: Sequence[str] = ()) -> "Cases":
        blocks: Shelf[Block] = Shelf(block.nbytes)
        blocks.append(block, block.nbytes)
        return cls(blocks, subsets, sources)

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: int) -> Block:
        block = self.blocks[index]
        if not self.recoding:
            return block
        values = block.values.copy()
        for variable, codes in self.recoding.items():
            values[variable] = codes.take(values[variable])
        return block._replace(values=values)

    def __iter__(self) -> Iterator[Block]:
        return (self[index] for index in range(len(self)))

    def weights(self) -> Floats:
        return np.concatenate([np.zeros(0), *(block.weights for block in self.blocks)])


def distinct_cases(values: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The distinct columns of a [variable, case] array, and which of them each case is."""
    rows = np.ascontiguousarray(values.T)
    keys = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return values[:, first], which
