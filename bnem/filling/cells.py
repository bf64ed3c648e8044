"""States and values as cells of an output file."""

from collections.abc import Iterator

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.coders import other_truth_values, state_matcher
from bnem.data.sources.base import TextColumn
from bnem.data.writing import NewCells
from bnem.text import numeral, trimmed, unguarded
from bnem.variable import Variable


def as_cells(variable: Variable, column: Ints | Floats) -> NewCells:
    """Some states or values of a variable, as cells that read back as the same.

    In a column with bins a number is a measurement, so a state that is named like one is written as a value in its bin.
    """
    if variable.continuous:
        return column
    texts = list(variable.states)
    if variable.bins:
        below_first_edge = variable.bins[0] - max(1, abs(variable.bins[0]))
        for code, value in enumerate([below_first_edge, *variable.bins]):
            if numeral(texts[code]) is not None:
                texts[code] = repr(value)
    return TextColumn(texts, column)


def blanked(cells: NewCells, blank: Bools) -> NewCells:
    """The same cells, with some of them empty."""
    if isinstance(cells, TextColumn):
        return TextColumn([*cells.texts, ""], np.where(blank, len(cells.texts), cells.which))
    return np.where(blank, np.nan, cells)


class Spelling:
    """How a column spells a variable's states, as far as the rows so far have shown."""

    def __init__(self, variable: Variable) -> None:
        self.variable = variable
        self._matcher = state_matcher(variable)
        self._seen: dict[int, str] = {}  # by state
        self._texts = next(self._each_style())

    def observe(self, column: TextColumn) -> None:
        """Take in more of the column. A state keeps the commonest spelling of the first rows that show it."""
        if len(self._seen) == len(self.variable.states) or self.variable.bins:
            return
        counts = np.bincount(column.which)
        for at in sorted(np.flatnonzero(counts).tolist(), key=lambda at: (-counts[at], column.texts[at])):
            states = self._matcher.find(column.texts[at])
            if len(states) == 1:
                self._seen.setdefault(min(states), unguarded(trimmed(column.texts[at])))
        if all(self._texts[at] == text for at, text in self._seen.items()):
            return
        # A state that the column has not shown is spelt in the style of those that it has.
        style = max(self._each_style(), key=lambda texts: sum(texts[at] == text for at, text in self._seen.items()))
        self._texts = [self._seen.get(at, text) for at, text in enumerate(style)]

    def cells(self, states: Ints) -> NewCells:
        """Some states as cells."""
        return as_cells(self.variable, states) if self.variable.bins else TextColumn(self._texts, states)

    def _each_style(self) -> Iterator[list[str]]:
        """Ways to spell every state, the likeliest first. `values` for all of them is taken for the column's coding."""
        names, values = list(self.variable.states), self.variable.values
        lists = [values.get(name) or (name,) for name in names]
        others = [[texts[min(rank, len(texts) - 1)] for texts in lists] for rank in range(max(map(len, lists)))]
        others += filter(None, [other_truth_values(self.variable)])
        for texts in [*others, names] if len(values) == len(names) else [names, *others]:
            yield texts
            for case in (str.upper, str.lower, str.capitalize):
                if all(self._matcher.find(case(text)) == self._matcher.find(text) for text in texts):
                    yield list(map(case, texts))
