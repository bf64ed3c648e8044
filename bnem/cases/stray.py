"""Finding a footer or a row of units that has been read as states."""

from collections.abc import Sequence

import numpy as np

from bnem.cases.block import BLANK, Cases, place_of
from bnem.errors import listing, quoted
from bnem.model.base import Model
from bnem.model.record import Notice
from bnem.runtime.arrays import Ints


def count_states(cases: Cases, sizes: Sequence[int]) -> list[Ints]:
    """For each variable, the number of rows in each state."""
    counts: list[Ints] = [np.zeros(size, np.int64) for size in sizes]
    for block in cases:
        for count, codes in zip(counts, block.values):
            count += np.bincount(np.maximum(codes, BLANK) + 1, minlength=len(count) + 1)[1:]
    return counts


def stray_rows(cases: Cases, model: Model, counts: Sequence[Ints]) -> list[Notice]:
    """Rows whose every value occurs nowhere else, among the columns where most values repeat."""
    once = {at: np.append(count == 1, False) for at, count in enumerate(counts) if 2 * (count == 1).sum() < count.sum()}
    suspect = [at for at in cases.recoding if at in once and once[at].any()]
    variables, notices = list(model.variables.values()), []
    for block in cases if suspect else ():
        codes = np.maximum(block.values, BLANK)
        stray = np.any([once[at][codes[at]] for at in suspect], axis=0)
        for at, is_once in once.items():
            stray &= is_once[codes[at]] | (block.values[at] == BLANK)
        for case in np.flatnonzero(stray)[:10]:
            cells = [quoted(variables[at].states[codes[at, case]]) for at in once if codes[at, case] >= 0]
            message = f"no other row has any of this row's values: {listing(cells, 5)}."
            advice = "If it is a footer or a row of units, remove it; if it is data, declare the states."
            notices.append(Notice("stray-row", message, None, place_of(block.origins[case], cases.sources), advice))
    return notices
