"""A list that moves to a temporary file what does not fit its share of memory."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import IO, Any, Generic, NamedTuple, TypeVar

from bnem.errors import SystemFailure

Item = TypeVar("Item")


class _Spilled(NamedTuple):
    """Where an item starts in the temporary file."""

    position: int


class Shelf(Generic[Item]):
    """Items in order. Up to `budget` bytes of them are held in memory, and the rest are read back when asked for."""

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
        return _refill, (self.budget, list(self), self.sizes)  # Dask may move a shelf to another worker


def _refill(budget: int, items: list[Item], sizes: list[int]) -> Shelf[Item]:
    shelf: Shelf[Item] = Shelf(budget)
    for item, size in zip(items, sizes):
        shelf.append(item, size)
    return shelf
