"""Hiding observed cells, so that they can be predicted as if they were blank.

A cell is hidden in a *copy* of its row. Its *companions* are hidden with it: the columns that go blank together with
its own, as weight does with height. A trial that left those in sight would promise errors that no real blank gets.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, Random

_MOST_ROWS = 3000
_MOST_COPIES = 40_000
_MOST_FIGURES = 3_000_000  # that are predicted for all the rows
_MOST_COLUMNS_ALONE = 100  # in a wider table each copy tests several, and no companions are hidden
_COPIES_OF_A_WIDE_ROW = 16
_CLEAR_Z = 4.0  # of the correlation between two columns' blanks
_FEWEST_TOGETHER = 5  # rows in which both are blank


class Copies(NamedTuple):
    """Some copies of rows."""

    rows: Ints  # [copy]
    hidden: Bools  # [column, copy]
    tested: tuple[Ints, ...]  # the column and the copy of each cell that is to be predicted


class Trial:
    """The copies in which each observed cell of a sample's first rows is tested once."""

    def __init__(self, cells: Floats, figures: int, random: Random) -> None:
        """`figures` is how many a prediction has for each row."""
        alone = len(cells) <= _MOST_COLUMNS_ALONE
        self.turns = len(cells) if alone else _COPIES_OF_A_WIDE_ROW
        self.size = max(1, min(cells.shape[1], _MOST_ROWS, _MOST_COPIES // self.turns, _MOST_FIGURES // figures))
        self.cells = cells[:, : self.size]
        self.turn_of = random.random(self.cells.shape).argsort(axis=0) % self.turns  # [column, row]
        self.turn_of[np.isnan(self.cells)] = -1
        self.companions = _companions(np.isnan(cells)) if alone else None
        self.luck = random.random((self.turns, self.size))  # one number a copy, so that companions go at once

    def copies(self, rows: slice, at_once: int) -> Iterator[Copies]:
        """Those of some of the rows, so many at a time."""
        chosen = np.arange(self.size)[rows]
        turns, places = np.nonzero((self.turn_of[:, chosen] == np.arange(self.turns)[:, None, None]).any(axis=1))
        for start in range(0, len(turns), at_once):
            part = slice(start, start + at_once)
            own = chosen[places[part]]
            hidden = tested = self.turn_of[:, own] == turns[part]
            if self.companions is not None:
                hidden = tested | (self.luck[turns[part], own] < self.companions[:, tested.argmax(axis=0)])
            yield Copies(own, hidden, np.nonzero(tested))


def _companions(blank: Bools) -> Floats:
    """[companion, column]: the chance of hiding it that makes it as often blank as it is beside the column's blanks."""
    rows, counts = blank.shape[1], blank.sum(axis=1)
    both = blank.astype(float) @ blank.T
    beside_blanks = both / np.maximum(counts, 1)
    beside_values = (counts[:, None] - both) / np.maximum(rows - counts, 1)
    variances = counts * (1 - counts / rows)
    is_clear = both - np.outer(counts, counts) / rows > _CLEAR_Z * np.sqrt(np.outer(variances, variances) / rows)
    is_clear &= both >= _FEWEST_TOGETHER
    return np.where(is_clear, beside_blanks - beside_values, 0) / np.where(is_clear, 1 - beside_values, 1)
