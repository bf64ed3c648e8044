"""Finding rows that are no cases: a repeated header, a footer or a row of units."""

from collections.abc import Mapping, Sequence

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import BLANK, LINE_BITS, Block, Cases, place_of
from bnem.data.columns import Columns
from bnem.data.text import TextBlock, numeral, trimmed
from bnem.errors import Notice, Place, listing, quoted
from bnem.model.base import Model

_MOST_NOTICES_PER_BLOCK = 10
_MOST_LONE_SHARE = 1 / 3  # of a column's cells, for it to count as one that repeats
_RARE_SHARE = 0.1
_LAST_LINE_OF_A_HEADER = 3  # survey tools write up to three


def repeated_header_line(text: TextBlock, columns: Columns) -> int | None:
    """The first line that repeats the header, if each used column holds its own name in just the same rows."""
    if len(columns.used) < 2:  # one cell that matches is no sign
        return None
    holds_name: list[Bools] = []  # [column][row]
    for position in columns.used:
        column = text.columns[position]
        name = trimmed(columns.header.names[position])
        # `in` is much quicker than trimming, and rules out nearly every text.
        spellings = [index for index, cell in enumerate(column.texts) if name in cell and trimmed(cell) == name]
        if not spellings:
            return None
        holds_name.append(np.isin(column.which, spellings))
    if not all(np.array_equal(rows, holds_name[0]) for rows in holds_name):
        return None
    return int(text.lines[holds_name[0].argmax()])


def count_states(cases: Cases, sizes: Sequence[int]) -> list[Ints]:
    """For each variable, the number of cases in each state."""
    counts: list[Ints] = [np.zeros(size, np.int64) for size in sizes]
    for block in cases:
        for count, codes in zip(counts, block.values):
            # Bin 0 takes the blank and partly known cells, and is dropped.
            bins = np.maximum(codes, BLANK) + 1
            count += np.bincount(bins, minlength=len(count) + 1)[1:]
    return counts


def first_place(cases: Cases, variable: int, state: int) -> Place | None:
    """Where the first case in this state was read, if there is one."""
    for block in cases:
        in_state = block.values[variable] == state
        if in_state.any():
            return place_of(block.origins[in_state.argmax()], cases.sources)
    return None


def stray_rows(cases: Cases, model: Model, counts: Sequence[Ints], copies: int = 1) -> list[Notice]:
    """Warnings about rows whose every value is lone, among the columns where most values repeat.

    A lone value occurs just `copies` times, and if that is more than once, only the first lines of files are searched.
    Some must have become states that were not declared. `counts` is `count_states` of all the data.
    """
    states = [variable.states for variable in model.variables.values()]
    lone_states = _lone_states(counts, copies)
    oddness = {
        variable: _oddness(states[variable], lone_states[variable], counts[variable])
        for variable in cases.recoding
        if variable in lone_states and lone_states[variable].any()
    }
    if not oddness:
        return []
    advice = "If it is a second header, a row of units or a footer, remove it; if it is data, declare the states."
    notices = []
    for block in cases:
        stray = np.flatnonzero(_is_stray(block, lone_states, oddness))
        if copies == 1:
            stray = stray[:_MOST_NOTICES_PER_BLOCK]
        else:
            stray = stray[block.origins[stray] % (1 << LINE_BITS) <= _LAST_LINE_OF_A_HEADER]
        for case in stray:
            codes = block.values[:, case]
            cells = [quoted(states[variable][codes[variable]]) for variable in lone_states if codes[variable] >= 0]
            message = f"no other row of the file has any of this row's values: {listing(cells, most=5)}."
            notices.append(Notice("stray-row", message, None, place_of(block.origins[case], cases.sources), advice))
    return notices


def _lone_states(counts: Sequence[Ints], copies: int) -> dict[int, Bools]:
    """For each variable in which most cells repeat another, whether each state occurs just `copies` times."""
    lone_states = {}
    for variable, count in enumerate(counts):
        is_lone = count == copies
        if copies * is_lone.sum() < _MOST_LONE_SHARE * count.sum():
            lone_states[variable] = np.append(is_lone, False)  # BLANK, being -1, picks this last entry
    return lone_states


def _oddness(states: Sequence[str], is_lone: Bools, count: Ints) -> Floats:
    """How far each state goes to make its row stray. One lone word is enough; a lone number may be just a tail."""
    lone_are_rare = count[is_lone[:-1]].sum() < _RARE_SHARE * count.sum()
    oddness = np.zeros(len(is_lone))
    for state in np.flatnonzero(is_lone).tolist():
        if numeral(states[state]) is None:
            oddness[state] = 1
        elif lone_are_rare:
            oddness[state] = 0.5
    return oddness


def _is_stray(block: Block, lone_states: Mapping[int, Bools], oddness: Mapping[int, Floats]) -> Bools:
    """Whether each case has only lone states and blanks, and their `oddness` adds up to 1."""
    total = np.zeros(block.size)
    all_lone_or_blank = np.ones(block.size, bool)
    for variable, is_lone in lone_states.items():
        codes = block.values[variable]
        states = np.maximum(codes, BLANK)
        all_lone_or_blank &= is_lone[states] | (codes == BLANK)
        if variable in oddness:
            total += oddness[variable][states]
    return all_lone_or_blank & (total >= 1)
