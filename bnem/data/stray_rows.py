"""The signs of a row that is no case: a repeated or second header, a row of units, a footer or a row of totals."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import LINE_BITS, Block
from bnem.data.sources.base import Header, TextBlock
from bnem.errors import Place
from bnem.text import folded, numeral, trimmed


def repeated_header_line(text: TextBlock, header: Header, used: Sequence[int]) -> int | None:
    """The first line that repeats the header, if each `used` column holds its own name in just the same rows."""
    if len(used) < 2:  # one cell that matches is no sign
        return None
    holds_name: list[Bools] = []  # [column][row]
    for position in used:
        column = text.columns[position]
        name = trimmed(header.names[position])
        # `in` is much quicker than trimming, and rules out nearly every text.
        spellings = [index for index, cell in enumerate(column.texts) if name in cell and trimmed(cell) == name]
        if not spellings:
            return None
        holds_name.append(np.isin(column.which, spellings))
    if not all(np.array_equal(rows, holds_name[0]) for rows in holds_name):
        return None
    return int(text.lines[holds_name[0].argmax()])


# Headers and footers. A rare case can stand anywhere, but these stand at the ends of a file.


_ROWS_AT_AN_END = 4
_MOST_LONE_SHARE = 1 / 3  # of a column's cells, for it to count as one that repeats
_LEAST_ROWS_FOR_AN_ODD_ONE = 10
_WORDS_OF_A_SENTENCE = 3

_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?|gesamt|summe|totale|totaal|合計|合计|итого")
_SUMMARY = re.compile(r"(?:all|overall|mean|average|avg|median):?")  # each may also be an answer
_REMARK = re.compile(r"[(\[{].*[)\]}]|.*\w ?[?:]|(?:sources?|notes?) ?:.*|(?:#|\*+|--|©) .*", re.DOTALL)


def end_rows(blocks: Iterable[Block]) -> list[Block]:
    """The first and the last few cases of each file, in one block, or in none if there are no cases."""
    ends = [_at_the_ends(block) for block in blocks]
    return [_at_the_ends(Block.joined(ends))] if ends else []


def _at_the_ends(block: Block) -> Block:
    files = np.pad(block.origins >> LINE_BITS, _ROWS_AT_AN_END, constant_values=-1)
    earlier, own, later = files[: block.size], files[_ROWS_AT_AN_END:-_ROWS_AT_AN_END], files[2 * _ROWS_AT_AN_END :]
    return block.select(np.flatnonzero((own != earlier) | (own != later)))


def names_a_total(state: str) -> bool:
    """Whether the state is a word such as Total."""
    return bool(_TOTAL.fullmatch(folded(state)))


def names_a_summary(state: str) -> bool:
    """Whether the state is a word such as Total, All or Mean."""
    return names_a_total(state) or bool(_SUMMARY.fullmatch(folded(state)))


def lone_states(counts: Mapping[str, int], files: int) -> set[str] | None:
    """The states that occur at most once for each file, or None for a column in which that is usual."""
    lone = {state for state, rows in counts.items() if rows <= files}
    return lone if sum(counts[state] for state in lone) < _MOST_LONE_SHARE * sum(counts.values()) else None


def oddness(state: str, counts: Mapping[str, int], lone: set[str], is_first: bool) -> float:
    """A lone state's share in showing that its row is no case. Being rare is not enough: it must be unlike the rest."""
    usual = [other for other in counts if other not in lone]
    among_numbers = all(numeral(other) is not None for other in usual)
    if (number := numeral(state)) is not None:
        terms = [(float(text), counts[other]) for other in counts if other != state and (text := numeral(other))]
        total = sum(value * rows for value, rows in terms)
        return float(among_numbers and _is_total(float(number), total, sum(rows for value, rows in terms if value)))
    is_sentence = len(state.split()) >= _WORDS_OF_A_SENTENCE and len(state) > 2 * max(map(len, usual))
    is_remark = _REMARK.fullmatch(folded(state)) and not any(_REMARK.fullmatch(folded(other)) for other in usual)
    is_wordy = not re.search("[0-9]", state)  # unlike "5 or more"
    if is_remark or (is_sentence and (is_first or is_wordy)) or (among_numbers and is_wordy):
        return 1
    is_the_odd_one = len(lone) <= _ROWS_AT_AN_END // 2 and sum(counts.values()) >= _LEAST_ROWS_FOR_AN_ODD_ONE
    return 0.5 if is_first and is_the_odd_one else 0


# Totals.


_ROUNDING_OF_A_TOTAL = 1e-4  # relative
# A few small counts often add up to another by chance, so the smaller a total is, the more terms it needs.
_SMALL_TOTAL, _LARGE_TOTAL = 20, 50
_FEW_TERMS, _SOME_TERMS, _MANY_TERMS = 3, 5, 10


def _is_total(value: float, total: float, terms: int) -> bool:
    """Whether a value is the `total` of so many `terms`, and chance is unlikely to have made it so."""
    if value.is_integer() and abs(value) < _SMALL_TOTAL and value != 1:
        least = _MANY_TERMS
    else:
        least = _FEW_TERMS if abs(value) >= _LARGE_TOTAL else _SOME_TERMS
    return terms >= least and is_same_sum(value, total)


def is_same_sum(one: float, other: float) -> bool:
    """Whether two sums agree to rounding, and are not 0."""
    return one != 0 and math.isclose(one, other, rel_tol=_ROUNDING_OF_A_TOTAL)


class _Value(NamedTuple):
    value: float
    place: Place


@dataclass
class ColumnTotal:
    """The sum of a numeric column, and its first and last values. Those of consecutive parts of a file add up."""

    total: float = 0
    terms: int = 0  # the values that are not 0
    low: float = 0  # at most 0
    high: float = 0  # at least 0
    ends: tuple[_Value, ...] = ()

    @classmethod
    def of(cls, values: Floats, lines: Ints, place: Place) -> "ColumnTotal":
        """That of some rows' values, among which NaN is a blank."""
        is_blank = np.isnan(values)
        if is_blank.all():
            return cls()
        above, below = np.fmax(values, 0), np.fmin(values, 0)  # these turn a blank into 0
        rows = (int(is_blank.argmin()), len(values) - 1 - int(is_blank[::-1].argmin()))
        return cls(
            total=float(above.sum() + below.sum()),
            terms=int(np.count_nonzero(above != below)),
            low=float(below.min()),
            high=float(above.max()),
            ends=tuple(_Value(float(values[row]), place._replace(line=int(lines[row]))) for row in rows),
        )

    def __add__(self, later: "ColumnTotal") -> "ColumnTotal":
        ends = (*self.ends, *later.ends)
        low, high = min(self.low, later.low), max(self.high, later.high)
        return ColumnTotal(self.total + later.total, self.terms + later.terms, low, high, ends[:1] + ends[-1:])

    def place_of_total(self) -> Place | None:
        """Where the first or the last value is, if it is the sum of the others, with or without subtotals."""
        for value, place in self.ends:
            others = self.total - value
            may_have_subtotals = self.terms > _MANY_TERMS and abs(value) >= _LARGE_TOTAL
            sums = (others, others / 2) if may_have_subtotals else (others,)
            is_largest = abs(value) == max(self.high, -self.low) and (self.low == 0 or abs(value) >= _SMALL_TOTAL)
            if is_largest and any(_is_total(value, total, self.terms - 1) for total in sums):
                return place
        return None
