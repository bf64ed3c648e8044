"""States and values as cells of an output file."""

from bnem.arrays import Floats, Ints
from bnem.data.sources.base import TextColumn
from bnem.data.writing import NewCells
from bnem.text import numeral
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
