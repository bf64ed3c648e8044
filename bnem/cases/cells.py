"""Rows of text cells, whatever they were read from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnem.runtime.arrays import Ints


class TextColumn(NamedTuple):
    """Holds each distinct text once, so that each is matched once."""

    texts: Sequence[str]
    which: Ints  # [row]: its text

    @classmethod
    def of(cls, cells: Sequence[str]) -> "TextColumn":
        numbers = {text: number for number, text in enumerate(dict.fromkeys(cells))}
        return cls(list(numbers), np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells)))

    def cells(self) -> list[str]:
        return np.array(self.texts, object)[self.which].tolist()


@dataclass(frozen=True)
class TextBlock:
    columns: Mapping[int, TextColumn]  # by position in the header; those that were not asked for are left out
    lines: Ints  # [row]: the physical line on which it starts
    multiline: int = 0  # the line of the first row that spans lines, if any
