"""Rows of text cells, whatever they were read from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bnem.cases.block import Values
from bnem.runtime.arrays import Bools, Floats, Ints

# By position: the columns that a source may give as numbers, each with a test of which values need no text.
NumberTests = Mapping[int, Callable[[Floats], Bools]]


class TextColumn(NamedTuple):
    """A column of text cells. It holds each distinct text once, so that each is matched once."""

    texts: Sequence[str]
    which: Ints  # [row]: the index of its text

    @classmethod
    def of(cls, cells: Sequence[str]) -> "TextColumn":
        """The column whose rows hold these cells."""
        numbers = {text: number for number, text in enumerate(dict.fromkeys(cells))}
        return cls(list(numbers), np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells)))

    def cells(self) -> list[str]:
        """The text of each row."""
        return np.array(self.texts, object)[self.which].tolist()

    def look_up(self, values: Values, out: Values) -> None:
        """Write into `out` the value of each row, given that of each text."""
        values.take(self.which, out=out, mode="clip")  # the default mode would copy `out`

    def uses(self) -> Ints:
        """For each text, the number of rows that hold it."""
        return np.bincount(self.which, minlength=len(self.texts))

    def first_rows(self) -> Ints:
        """For each text, the first row that holds it, or else the number of rows."""
        rows = len(self.which)
        first = np.full(len(self.texts), rows)
        np.minimum.at(first, self.which, np.arange(rows))
        return first

    def replaced(self, text: str, where: Bools) -> "TextColumn":
        """The column with `text` in the rows of a mask."""
        return TextColumn([*self.texts, text], np.where(where, len(self.texts), self.which))

    def spread(self, where: Bools) -> "TextColumn":
        """A longer column, which has these cells in the rows of a mask and is empty elsewhere."""
        which = np.full(len(where), len(self.texts), np.int32)
        which[where] = self.which
        return TextColumn([*self.texts, ""], which)


@dataclass(frozen=True)
class TextBlock:
    """Consecutive rows of one source, as columns of text."""

    columns: Mapping[int, TextColumn]  # by position in the header; those that were not asked for are left out
    lines: Ints  # [row]: the physical line on which it starts
    multiline: int = 0  # the line of the first row that spans lines; 0 if none does
    # By position, [row]: the cells that were read straight as numbers, which are empty in `columns`; NaN for the rest.
    numbers: Mapping[int, Floats] = field(default_factory=dict)
