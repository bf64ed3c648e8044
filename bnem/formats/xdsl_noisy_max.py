"""GeNIe's layout of a noisy-MAX node.

`strengths` lists each parent's states, by number, in the order of their rows, with the absent one last. `parameters`
has those rows, parent by parent, and then the leak. The node's own absent state is its last.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError, counted

Strengths = list[list[int]]  # for each parent
_IDLE = -1  # in place of a row of the family: that of an absent state, which causes nothing


def read_strengths(words: Sequence[str], sizes: Mapping[str, int], child: str, line: int) -> Strengths:
    """The words of <strengths>, by parent. `sizes` has each parent's number of states."""
    if len(words) != sum(sizes.values()):
        raise BnemError(f"{child} needs {counted(sum(sizes.values()), 'strength')}, but has {len(words):,}.", line=line)
    remaining = iter(words)
    strengths = []
    for parent, size in sizes.items():
        own = [next(remaining) for _ in range(size)]
        if set(own) != set(map(str, range(size))):
            raise BnemError(f"the strengths of {child} must list each state of {parent} once, from 0.", line=line)
        strengths.append(list(map(int, own)))
    return strengths


def _family_rows(strengths: Strengths) -> list[int]:
    """For each of the file's rows, that of the family, which has the leak first and then the causes in order."""
    rows: list[int] = []
    first = 1
    for *causes, absent in strengths:
        rows += [first + state - (state > absent) for state in causes]
        rows.append(_IDLE)
        first += len(causes)
    return [*rows, 0]


def as_family(values: list[float], strengths: Strengths, states: int, child: str, line: int) -> Floats:
    """The family's rows, from the file's numbers."""
    order = np.array(_family_rows(strengths))
    if len(values) != len(order) * states:
        raise BnemError(f"{child} needs {counted(len(order) * states, 'number')}, but has {len(values):,}.", line=line)
    rows = np.reshape(values, (len(order), states))
    if rows[order == _IDLE, :-1].any():
        raise BnemError(f"a parent of {child} acts in the state that its strengths list last, as absent.", line=line)
    return rows[order != _IDLE][np.argsort(order[order != _IDLE])]


def as_parameters(rows: Floats, strengths: Strengths) -> Floats:
    """The inverse of `as_family`."""
    idle = np.zeros(rows.shape[1])
    idle[-1] = 1
    return np.vstack([rows, idle])[_family_rows(strengths)]
