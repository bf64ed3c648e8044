"""Rows of the input with some cells filled in and some columns added."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bnem.cases.cells import TextColumn
from bnem.runtime.arrays import Bools, Floats, Ints

NewCells = TextColumn | Floats | Ints  # among numbers, NaN is a blank


class Fill(NamedTuple):
    cells: NewCells
    where: Bools | None = None  # None is every row


class Amended(NamedTuple):
    """Keys are positions in the output's header. A column that is in neither mapping is blank."""

    lines: Ints  # [row]: where it was in the input
    kept: Mapping[int, TextColumn]
    fills: Mapping[int, Fill]


class RowStream(NamedTuple):
    header: Sequence[str]
    blocks: Iterator[Amended]
