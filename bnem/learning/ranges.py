"""The limits that a continuous variable's column shows: its side of 0, and an edge at which its values pile up.

The record of a fit keeps them, since the rows that `impute` is given may be too few to show them.
"""

import functools
from collections.abc import Iterator

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import Cases
from bnem.data.dataset import Dataset
from bnem.model.base import Model
from bnem.model.record import RecordedRange

_LEAST_OF_ONE_SIGN = 10  # fewer values may share a sign by chance
_LEAST_IN_A_PILE = 5
_LEAST_SHARE_IN_A_PILE = 0.01


def find_ranges(model: Model, data: Dataset) -> list[RecordedRange]:
    """The range of each continuous variable that the data shows."""
    names = [own.name for own in model.declared if own.continuous and not own.covariate and not own.latent]
    if not names:
        return []
    of_each_block = functools.partial(_edges_of_each_block, [model.continuous.index(name) for name in names])
    edges = np.array([block for part in data.parts.collect(of_each_block) for block in part])
    found = (_range(name, *edges[:, at].T) for at, name in enumerate(names))
    return [own for own in found if own is not None]


def _edges_of_each_block(positions: list[int], cases: Cases) -> list[list[tuple[float, ...]]]:
    return [[tuple(_edges(block.continuous[at])) for at in positions] for block in cases if block.size]


def _edges(values: Floats) -> Iterator[float]:
    """How many values there are; then the least and the greatest, each with how often it comes."""
    yield int(np.count_nonzero(~np.isnan(values)))
    for edge in (np.fmin.reduce(values), np.fmax.reduce(values)):
        yield from (edge, int(np.count_nonzero(values == edge)))


def _range(
    name: str, sizes: Floats, lows: Floats, at_lows: Floats, highs: Floats, at_highs: Floats
) -> RecordedRange | None:
    """From the `_edges` of each block."""
    size, least, greatest = sizes.sum(), float(np.fmin.reduce(lows)), float(np.fmax.reduce(highs))
    if not least < greatest:
        return None
    pile = max(_LEAST_IN_A_PILE, _LEAST_SHARE_IN_A_PILE * size)
    found = RecordedRange(variable=name, least=least, greatest=greatest)
    if at_lows[lows == least].sum() >= pile:
        found["lower"] = least
    elif least >= 0 and size >= _LEAST_OF_ONE_SIGN:
        found["lower"] = 0
    if at_highs[highs == greatest].sum() >= pile:
        found["upper"] = greatest
    elif greatest <= 0 and size >= _LEAST_OF_ONE_SIGN:
        found["upper"] = 0
    return found
