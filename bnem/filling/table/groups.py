"""What a column of very many states, such as a town, tells about the others.

A latent variable has too few states to carry that, and a normal distribution too few indicators. So such a column is
made the only parent of every other. Where it is observed nothing is hidden, and the tables are smoothed counts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.filling.table.coding import Coded, Coding, States

_PRIOR_WEIGHT = 1.0  # cases in each state of the parent
_MOST_PARENTS = 4


class Groups(NamedTuple):
    """What each state of one column predicts."""

    column: int
    figures: Floats  # [figure, state], less the margin. After the last state is a column of zeros, for a blank.


def many_states(coding: Coding) -> list[int]:
    """The first few columns whose states do not each have a score."""
    columns = enumerate(coding.columns)
    found = [at for at, own in columns if isinstance(own, States) and len(own.indicated) < own.states - 1]
    return found[:_MOST_PARENTS]


def count_groups(coding: Coding, bins: Ints, parent: int) -> Groups:
    """Count some rows' bins in each state of a column."""
    states, figures = coding.columns[parent].states + 1, []
    for column, own in zip(coding.columns, bins):
        both = (own >= 0) & (bins[parent] >= 0)
        cells = own[both].astype(int) * states + bins[parent, both]
        counts = np.bincount(cells, minlength=len(column.margin) * states).reshape(-1, states)
        margin = column.margin[:, None]
        figures.append(
            column.figures((counts + _PRIOR_WEIGHT * margin) / (counts.sum(axis=0) + _PRIOR_WEIGHT) - margin)
        )
    return Groups(parent, np.vstack(figures))


def predict_by_groups(groups: Sequence[Groups], coding: Coding, rows: Coded) -> Floats:
    """The mean of the predictions from those parents that a row observes."""
    sums = np.zeros((len(coding.margin), rows.bins.shape[1]))
    for own in groups:
        sums += own.figures.take(rows.bins[own.column], axis=1)
    observed = (rows.bins[[own.column for own in groups]] >= 0).sum(axis=0)
    return coding.with_variances(coding.margin[:, None] + sums / np.maximum(observed, 1))
