"""Files that would count twice in one job: one that is named twice, and a second copy of the same rows."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Ints
from bnem.data.cases import Block
from bnem.data.sources.base import Source
from bnem.data.streams import STANDARD_INPUT, display_name, is_pipe
from bnem.errors import Notice, Place, Problems, counted

_FEWEST_DISTINCT_ROWS = 15  # two samples hardly ever have so many in common, each as often
_FEWEST_BITS = 50  # of chance in the order of the rows
_MARK_OF_A_COPY = re.compile(
    r"(?i)^copy of |[ _-]*(?:\(\d+\)|copy(?: \d+)?)(?=\.)"
)  # as a browser or a desktop adds it


def repeated_files(places: Iterable[Place]) -> list[Notice]:
    """The doubts about files that are an earlier one under another path, or the same."""
    first_place: dict[Hashable, Place] = {}
    notices = []
    for place in places:
        first = first_place.setdefault(_identity(place), place)
        if first != place:
            message = f"this is the same file as data file {first.position + 1}, so its rows would count twice."
            notices.append(Notice("repeated-file", message, place=place, advice="Name each file once.", stops=True))
    return notices


def _identity(place: Place) -> Hashable:
    if not os.path.isfile(place.name):
        return place
    status = os.stat(place.name)
    return (status.st_dev, status.st_ino) if status.st_ino else place  # some file systems do not number their files


def signature(block: Block) -> Ints:
    """Sums over a block's cases, which add up to the same for two files that hold the same rows in any order."""
    codes = block.values.sum(axis=1, dtype=block.values.dtype).astype(np.uint8)  # narrow sums are the fastest
    bits = [block.continuous.view(np.uint64).sum(axis=1), [block.weights.view(np.uint64).sum(), np.uint64(block.size)]]
    return np.concatenate([codes.astype(np.uint64) << np.uint64(56), *bits])


class _Content(NamedTuple):
    """All the cells of a source, with those of the columns that the model does not use."""

    place: Place
    rows: Ints  # [row]: a hash of its texts

    @classmethod
    def of(cls, source: Source) -> "_Content":
        names = source.header.names
        hashes = []
        for block in source.blocks(range(len(names)), threads=1, problems=Problems(keep_going=True)):
            of_rows = np.zeros(len(block.lines), np.int64)
            for position, column in block.columns.items():
                of_texts = np.array([hash(f"{names[position]}={text}") for text in column.texts], np.int64)
                of_rows += of_texts[column.which]
            hashes.append(of_rows)
        return cls(source.header.place._replace(line=0), np.concatenate(hashes))

    def is_copy_of(self, other: "_Content") -> bool:
        """Whether the two, which have the same rows, cannot have them by chance."""
        if _identity(self.place) == _identity(other.place):
            return False  # `repeated_files` says so
        counts = np.unique(self.rows, return_counts=True)[1]
        bits = -(counts * np.log2(counts / len(self.rows))).sum() if np.array_equal(self.rows, other.rows) else 0
        shorter, longer = sorted((os.path.basename(own.place.name) for own in (self, other)), key=len)
        named_so = shorter != longer and _MARK_OF_A_COPY.sub("", longer) == shorter
        return len(counts) >= _FEWEST_DISTINCT_ROWS or bits >= _FEWEST_BITS or named_so


def repeated_rows(sources: Sequence[Source], signatures: Mapping[int, Hashable]) -> list[Notice]:
    """The doubts about copies among the sources. Only those whose `signatures`, by position, agree are read again."""
    alike = defaultdict(list)
    for source in sources:
        place = source.header.place
        if place.position in signatures and place.name != display_name(STANDARD_INPUT) and not is_pipe(place.name):
            alike[signatures[place.position]].append(source)
    earlier: dict[int, _Content] = {}
    notices = []
    for source in itertools.chain(*(group for group in alike.values() if len(group) > 1)):
        content = _Content.of(source)
        first = earlier.setdefault(hash(np.sort(content.rows).tobytes()), content)
        if first is not content and content.is_copy_of(first):
            rows = counted(len(content.rows), "row")
            message = f"this has the same {rows} as {first.place.name}, which would count twice."
            notices.append(Notice("repeated-rows", message, place=content.place, advice="Keep one.", stops=True))
    return notices
