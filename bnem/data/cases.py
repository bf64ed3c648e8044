"""Coded cases, held in blocks, and the spill file that takes the blocks for which memory has no room."""

import itertools
import os
import pickle
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints
from bnem.errors import Place, SystemFailure

# A discrete cell is the index of its state, or one of these.
BLANK = -1
ASKED = -2  # blank, but wanted by a query, so never pruned
FIRST_SUBSET = -3  # partly known: subset i has the code FIRST_SUBSET - i

Values = NDArray[Any]  # cells as above: int16

LINE_BITS = 40  # an origin holds the line in its low bits, and the source's position above them

Item = TypeVar("Item")


class Subset(NamedTuple):
    """The states to which a partly known cell, such as a|b, narrows a variable."""

    variable: int
    states: tuple[int, ...]
    weights: tuple[float, ...] = ()  # of those states, at most 1, if they do not count alike


class Block(NamedTuple):
    """A block of cases, coded and held in arrays."""

    values: Values  # [variable, case]
    weights: Floats  # [case]
    origins: Ints  # [case]: where it was read, for `place_of`
    continuous: Floats  # [continuous variable, case]. In `values`, such a variable has 0, or BLANK beside a NaN.
    clusters: Ints | None = None  # [case]: with --cluster, a number that is the same for the same label

    @classmethod
    def unweighted(cls, values: Values, continuous: Floats | None = None) -> "Block":
        """Cases of weight 1 that come from no file."""
        size = values.shape[1]
        if continuous is None:
            continuous = np.zeros((0, size))
        return cls(np.ascontiguousarray(values), np.ones(size), np.zeros(size, np.int64), continuous)

    @classmethod
    def joined(cls, blocks: Sequence["Block"], room: "Block | None" = None) -> "Block":
        """The cases of several blocks, in order. All but their clusters go into `room`, if it is given."""
        values = np.concatenate([block.values for block in blocks], axis=1, out=room and room.values)
        clusters = [block.clusters for block in blocks if block.clusters is not None]
        return cls(
            values=np.ascontiguousarray(values),
            weights=np.concatenate([block.weights for block in blocks], out=room and room.weights),
            origins=np.concatenate([block.origins for block in blocks], out=room and room.origins),
            continuous=np.concatenate([block.continuous for block in blocks], axis=1, out=room and room.continuous),
            clusters=np.concatenate(clusters) if len(clusters) == len(blocks) else None,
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
    def blank(self) -> Bools:
        """Whether each cell is blank, as a [variable, case] array."""
        return self.values == BLANK

    def select(self, cases: slice | Ints | Bools) -> "Block":
        """The cases that a slice, some indices or a mask picks."""
        clusters = None if self.clusters is None else self.clusters[cases]
        return Block(
            self.values[:, cases], self.weights[cases], self.origins[cases], self.continuous[:, cases], clusters
        )


def regrouped(blocks: Iterable[Block], size: int, room_bytes: int) -> Iterator[Block]:
    """The same cases in blocks of `size`, for `Cases` to keep. Only the last may be smaller.

    Fresh memory is dear. So codes take one byte where they fit, and the blocks of `room_bytes` share one array, to
    which NumPy gives huge pages.
    """
    waiting: list[Block] = []
    rooms: list[Block] = []
    lacking = size
    all_fit = True  # so far. A whole block is quicker to test than its parts.
    for block in blocks:
        all_fit = all_fit and _fits_in_bytes(block)
        while block.size >= lacking:
            waiting.append(block.select(slice(lacking)))
            block = block.select(slice(lacking, None))
            if all_fit or all(map(_fits_in_bytes, waiting)):
                rooms = rooms or _rooms(block, size, room_bytes)
                yield Block.joined(waiting, rooms.pop(0))
            else:
                yield Block.joined(waiting)
            waiting = []
            lacking = size
        waiting.append(block)
        lacking -= block.size
    if lacking < size:
        yield Block.joined(waiting)


def _fits_in_bytes(block: Block) -> bool:
    return bool(kernels.fit_in_bytes(np.ascontiguousarray(block.values)))


def _rooms(like: Block, size: int, room_bytes: int) -> list[Block]:
    arrays = (like.values[:, :0].astype(np.int8), like.weights, like.origins, like.continuous)
    layout = np.dtype([("", own.dtype, (*own.shape[:-1], size)) for own in arrays], align=True)
    return list(itertools.starmap(Block, np.empty(max(1, room_bytes // layout.itemsize), layout)))


def origins_of(position: int, lines: Ints) -> Ints:
    """The origins of rows that start on these lines of the source at `position`."""
    return (position << LINE_BITS) + lines


def place_of(origin: int, sources: Sequence[str]) -> Place | None:
    """The file and line of a case, given the names of the sources. None for a case that was not read from one."""
    if not sources:
        return None
    position, line = divmod(int(origin), 1 << LINE_BITS)
    return Place(position, sources[position], line)


class _Spilled(NamedTuple):
    """Where an item starts in the temporary file."""

    position: int


class SpillFile(Generic[Item]):
    """A list that holds `budget` bytes of its items in memory, and the rest in a temporary file."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.held = 0
        self.sizes: list[int] = []
        self._items: list[Item | _Spilled] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, item: Item, size: int) -> None:
        """Add an item that takes `size` bytes."""
        if self.held + size <= self.budget:
            self._items.append(item)
            self.held += size
        else:
            self._items.append(self._spill(item))
        self.sizes.append(size)

    def _spill(self, item: Item) -> _Spilled:
        import tempfile

        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115 - nameless, so that a kill leaves nothing
                    weakref.finalize(self, self._file.close)
                position = self._file.seek(0, os.SEEK_END)
                pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
        except OSError as error:
            raise SystemFailure(
                f"Cannot write a temporary file: {error.strerror}. Point TMPDIR at a larger disk, or raise --memory."
            ) from None
        return _Spilled(position)

    def __getitem__(self, index: int) -> Item:
        item = self._items[index]
        if not isinstance(item, _Spilled):
            return item
        assert self._file is not None
        with self._lock:
            self._file.seek(item.position)
            return pickle.load(self._file)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return (self[index] for index in range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _refill, (self.budget, list(self), self.sizes)  # Dask may move it to another worker


def _refill(budget: int, items: list[Item], sizes: list[int]) -> SpillFile[Item]:
    spill_file: SpillFile[Item] = SpillFile(budget)
    for item, size in zip(items, sizes):
        spill_file.append(item, size)
    return spill_file


@dataclass
class Cases:
    """The cases of a data set, as blocks in order, with what is needed to read their codes and origins."""

    blocks: SpillFile[Block]  # as they are stored, which may be in bytes. Indexing gives them as int16.
    subsets: Sequence[Subset] = ()
    sources: Sequence[str] = ()  # their names, by position
    # For variables whose states came from the data: from order of appearance to final order, then BLANK.
    recoding: Mapping[int, Ints] = field(default_factory=dict)
    weight_scale: float = 1.0  # multiplies the weights as they were read
    # By the position of a source: the variables that have no column there, and so no blanks for a risk to weigh.
    absent: Mapping[int, frozenset[int]] = field(default_factory=dict)

    @classmethod
    def of(cls, block: Block, subsets: Sequence[Subset] = (), sources: Sequence[str] = ()) -> "Cases":
        """The cases of a single block."""
        blocks: SpillFile[Block] = SpillFile(block.nbytes)
        blocks.append(block, block.nbytes)
        return cls(blocks, subsets, sources)

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: int) -> Block:
        block = self.blocks[index]
        if self.weight_scale != 1:
            block = block._replace(weights=block.weights * self.weight_scale)
        values = block.values.astype(np.int16, copy=bool(self.recoding))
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


@dataclass
class SequenceCases(Cases):
    """Blocks of steps. For weights, clusters and resampling, a case is a whole sequence."""

    firsts: list[Ints] = field(default_factory=list)  # by block: where each sequence starts, and its end

    def weights(self) -> Floats:
        """The weight of every sequence, in order."""
        return np.concatenate([block.weights[first[:-1]] for block, first in zip(self, self.firsts)])

    def clusters(self) -> Ints:
        """The cluster of every sequence, in order. Without --cluster there are none."""
        own = [block.clusters[first[:-1]] for block, first in zip(self, self.firsts) if block.clusters is not None]
        return np.concatenate([np.zeros(0, np.int64), *own])


def distinct_cases(values: Values) -> tuple[Values, Ints]:
    """The distinct columns of a [variable, case] array, and which of them each case is."""
    rows = np.ascontiguousarray(values.T)
    # Each case is viewed as one string of bytes, which sorts much faster than np.unique(axis=...) does.
    keys = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return values[:, first], which
