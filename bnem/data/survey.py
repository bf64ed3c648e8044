"""What the columns of some files hold, before there is a model. `init` writes one from it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnem.arrays import Ints
from bnem.data.checks import Tally, is_telling, sentinel_notice, similar_states, two_spellings
from bnem.data.coders import MAX_FOUND_STATES
from bnem.data.decimal_marks import (
    NAME_THE_MARK,
    is_censored,
    plain_numbers,
    proved_groups,
    readings,
    respelled,
    without_unit,
)
from bnem.data.loading import Loaded, load_here
from bnem.data.matching import look_alikes, ordered_states
from bnem.data.sentinels import is_sentinel_word, sentinel_states
from bnem.data.sources.base import Header, Source, TextColumn
from bnem.data.state_order import meant_order
from bnem.data.stray_rows import names_a_summary
from bnem.data.times import LIKELY_YEARS
from bnem.errors import BnemError, Notice, Place, Problems, listing, quoted
from bnem.model.network import BayesianNetwork
from bnem.options import ReadOptions
from bnem.text import matcher_of, numeral, state_name, trimmed, unguarded
from bnem.threads import Resources
from bnem.variable import Variable

FEW_STATES = 12  # so many different whole numbers may still be states
_MOST_SLIPS = 5  # texts among numbers, each met once in a file, such as a unit
_ROWS_IN_A_HEAD = 10_000
# Most numbers are written in these ways, which need no closer reading.
_DECIMAL = re.compile(r"-?[0-9]{1,99}(?:\.[0-9]+)?")
_OWN_STATE = re.compile(r"-?[1-9][0-9]{0,7}|-?(?:0|[1-9][0-9]{0,7})\.[0-9]{0,5}[1-9]")


@dataclass(eq=False)
class SurveyedColumn:
    """The values of one column, in all the files that have it."""

    name: str
    place: Place  # of the first header that has it
    head: TextColumn = field(default_factory=lambda: TextColumn.of([]))  # its first rows, as they are written
    counts: Counter[str] = field(default_factory=Counter)  # by state; stops growing past MAX_FOUND_STATES
    first_places: dict[str, Place] = field(default_factory=dict)  # by state
    levels: dict[str, None] = field(default_factory=dict)  # the states that a categorical column lists, in order
    tokens: set[str] = field(default_factory=set)  # those that were met
    rows: int = 0
    files: int = 0
    decimal_comma: bool = False  # some file may have one
    decimal: str | None = None  # the mark that --decimal names
    doubts: list[Notice] = field(default_factory=list)  # those of its sources, such as formulas with no saved value

    @classmethod
    def of(cls, name: str, cells: TextColumn, decimal_comma: bool) -> "SurveyedColumn":
        """A column with these cells, none of which is blank."""
        counts = Counter(dict(zip(cells.texts[: MAX_FOUND_STATES + 1], cells.uses().tolist())))
        return cls(name, Place(0, name, 0), _head(cells), counts, files=1, decimal_comma=decimal_comma)

    def states(self) -> tuple[str, ...]:
        """The column's levels and values, in the order that they have by their meaning, or else sorted."""
        is_worded = not self.levels and not self.is_numeric
        return (is_worded and meant_order(self.counts)) or ordered_states(self.counts, self.levels)

    @cached_property
    def numeric_values(self) -> dict[str, float]:
        """The values that are numbers, by their text. It is asked for only once all cells are counted."""
        if self.decimal is None and not self.decimal_comma and all(map(_DECIMAL.fullmatch, self.counts)):
            return {state: float(state) for state in self.counts}
        if self.decimal is None:
            plain = plain_numbers(self.counts, self.decimal_comma, proved_groups(self.counts, self.decimal_comma))
        else:  # the values without a unit were respelled as they were counted
            parts = map(without_unit, self.counts)
            plain = [respelled(number, self.decimal) if unit else number for number, unit in parts]
        numbers = (numeral(text, self.decimal_comma) for text in plain)
        return {state: float(number) for state, number in zip(self.counts, numbers) if number is not None}

    @cached_property
    def is_numeric(self) -> bool:
        """Whether it holds numbers, apart from words for a blank, censored values and a few slips."""
        numbers = self.numeric_values
        words = [state for state in self.counts if state not in numbers and not is_sentinel_word(state)]
        if self.levels or not numbers:
            return False
        if not words:
            return True
        words = [word for word in words if not is_censored(word)]
        are_slips = len(words) <= _MOST_SLIPS and all(self.counts[word] <= self.files for word in words)
        return are_slips and len(numbers) > FEW_STATES

    @property
    def is_whole(self) -> bool:
        """Whether it holds numbers, all of them whole."""
        return self.is_numeric and all(value.is_integer() for value in self.numeric_values.values())

    def with_separators(self) -> list[str]:
        """The values that need --decimal to be read, if with that flag the column would be numeric."""
        words = [state for state in self.counts if state not in self.numeric_values and not is_sentinel_word(state)]
        return words if not self.levels and all(readings(without_unit(word)[0]) for word in words) else []


def _head(cells: TextColumn) -> TextColumn:
    used, which = np.unique(cells.which[:_ROWS_IN_A_HEAD], return_inverse=True)
    return TextColumn([cells.texts[index] for index in used.tolist()], which)


class _CellCounter:
    """Counts the cells of one source into columns, reading them as a fit would."""

    def __init__(self, header: Header, options: ReadOptions) -> None:
        self.header = header
        self.missing = matcher_of(options.tokens, numeric=True)
        self.decimal = None if header.typed and options.decimal == "," else options.decimal
        self.decimal_comma = header.decimal_comma and self.decimal is None
        self.takes_plain_numbers = self.decimal is None and not any(map(numeral, options.tokens))

    def state(self, text: str, column: SurveyedColumn) -> str | None:
        """The state that a cell stands for, or None for a blank."""
        if self.takes_plain_numbers and _OWN_STATE.fullmatch(text):
            return text
        if self.decimal is not None and text not in self.missing.find(text):
            text = respelled(text, self.decimal)
        tokens = self.missing.find(text, self.decimal_comma)
        column.tokens |= tokens
        if tokens or not trimmed(text):
            return None
        return state_name(unguarded(trimmed(text)), self.decimal_comma)

    def take_levels(self, texts: Sequence[str], column: SurveyedColumn) -> None:
        """Add the levels of a categorical column, unless there are too many."""
        if len(texts) <= MAX_FOUND_STATES:
            states = (self.state(text, column) for text in texts)
            column.levels |= dict.fromkeys(state for state in states if state is not None)

    def count(self, cells: TextColumn, lines: Ints, column: SurveyedColumn) -> None:
        """Add some rows, until the column has too many different values."""
        if not column.rows:
            column.head = _head(cells)
        column.rows += len(lines)
        if len(column.counts) > MAX_FOUND_STATES:
            return
        position, name, _ = self.header.place
        first_lines = np.append(lines, 0)[cells.first_rows()]
        for text, uses, line in zip(cells.texts, cells.uses().tolist(), first_lines.tolist()):
            state = self.state(text, column) if uses else None
            if state is None:
                continue
            column.counts[state] += uses
            column.first_places.setdefault(state, Place(position, name, line))
            if len(column.counts) > MAX_FOUND_STATES:
                return


def survey(sources: Sequence[Source], options: ReadOptions) -> list[SurveyedColumn]:
    """Count the values in every column of the sources, but for one that a format defines as the weight."""
    columns: list[SurveyedColumn] = []
    for source in sources:
        header = source.header
        counter = _CellCounter(header, options)
        own = _columns_of(header, columns)
        for position, column in own.items():
            column.files += 1
            column.decimal_comma |= counter.decimal_comma
            column.decimal = column.decimal or counter.decimal
            column.doubts += header.doubts_about([position])
            counter.take_levels(header.levels.get(position, ()), column)
        for block in source.blocks(list(own), threads=1, problems=Problems()):
            for position, column in own.items():
                counter.count(block.columns[position], block.lines, column)
        if header.place.line:  # the names came from a line of the file
            _refuse_data_as_header(counter, list(own.values()))
    if not any(column.rows for column in columns):
        names = listing((source.header.place.name for source in sources), 3)
        raise BnemError("there are no rows below the header to take states from.", names)
    return columns


def _columns_of(header: Header, columns: list[SurveyedColumn]) -> dict[int, SurveyedColumn]:
    """The column for each position in a header. Those that no earlier file had are added to `columns`."""
    as_written = [trimmed(name) for name in header.names]
    unclaimed = list(columns)
    earlier_names = matcher_of(column.name for column in columns)
    own = {}
    for position, name in enumerate(as_written):
        if position == header.weight:
            continue
        if unguarded(name) not in as_written:
            name = unguarded(name)
        spellings = earlier_names.find(name)
        index = next((index for index, column in enumerate(unclaimed) if column.name in spellings), None)
        if index is None:
            own[position] = SurveyedColumn(name, header.place)
            columns.append(own[position])
        else:
            own[position] = unclaimed.pop(index)
    return own


def _refuse_data_as_header(counter: _CellCounter, columns: list[SurveyedColumn]) -> None:
    """Refuse a first line on which at least half of the names could be cells of their columns."""
    header = counter.header
    numbers = [numeral(column.name, header.decimal_comma) for column in columns]
    are_labels = _label_columns([float(number) for number in numbers if number is not None])
    suspects = []
    for column, number in zip(columns, numbers):
        is_a_state = state_name(column.name, header.decimal_comma) in column.counts
        is_a_number = number is not None and column.is_numeric and not are_labels
        if is_a_state or is_a_number or counter.missing.find(column.name):
            suspects.append(column.name)
    named = sum(1 for column in columns if column.name)
    if suspects and len(suspects) >= named / 2:
        raise BnemError(
            f"this line looks like data, not a header: {listing(map(quoted, suspects), 5)}. "
            "Name the columns with --columns a,b,c. If it is the header and comes again below, remove the repeat.",
            header.place,
        )


def _label_columns(numbers: list[float]) -> bool:
    """Whether some names are years in equal steps, or count from 0 as pandas numbers columns."""
    steps = set(np.diff(numbers).tolist())
    are_years = all(number in LIKELY_YEARS for number in numbers) and len(steps) == 1 and min(steps) > 0
    return are_years or (len(numbers) > 2 and numbers == list(range(len(numbers))))


class Trial(NamedTuple):
    """What reading the data as a fit would has shown."""

    notices: list[Notice]  # none of which stops, since a draft leaves each doubt for the fit to meet again
    quartiles: dict[str, list[float]]  # by numeric column


def trial(
    data: Sequence[object], discrete: Sequence[SurveyedColumn], numeric: Sequence[SurveyedColumn], options: ReadOptions
) -> Trial:
    """Read some columns once more, as a fit would, so that `init` warns of what would stop `fit`."""
    notices = []
    variables = {column.name: Variable(column.name, continuous=True) for column in numeric}
    for column in discrete:
        pair = look_alikes(column.states())
        must_declare = pair or not column.counts  # a fit could not take states from it
        variables[column.name] = Variable(column.name, column.states() if must_declare else ())
        if pair and not column.levels:
            state, notice = two_spellings(column.name, pair, column.counts)
            notices.append(replace(notice, place=column.first_places[state], column=column.name))
    if not variables:
        return Trial([], {})

    model = BayesianNetwork(variables=variables)
    lenient = replace(options, unknown="missing", weight=None, survey_weight=None, cluster=None)
    loaded = load_here(model, data, lenient, Resources.of())
    for notice in loaded.notices:
        if notice.code not in ("unknown-value", "many-states"):
            notices.append(replace(notice, stops=False))
    quartiles = {column.name: _quartiles(loaded, index) for index, column in enumerate(numeric)}
    return Trial([*notices, *_words_among_numbers(numeric, loaded.tally)], quartiles)


def _quartiles(loaded: Loaded, continuous: int) -> list[float]:
    """The distinct quartiles of the continuous variable with this index, to four digits."""
    assert loaded.data.local is not None
    values = np.concatenate([block.continuous[continuous] for block in loaded.data.local])
    values = values[~np.isnan(values)]
    if not len(values):
        return []
    quartiles = np.quantile(values, [0.25, 0.5, 0.75], method="inverted_cdf")
    return sorted({float(f"{quartile:.4g}") for quartile in quartiles})


def _words_among_numbers(numeric: Sequence[SurveyedColumn], tally: Tally) -> Iterator[Notice]:
    for column in numeric:
        for cell, place in tally.unknown_examples.get(column.name, {}).items():
            text = cell.strip()
            if is_sentinel_word(text):
                yield replace(sentinel_notice(column.name, text, None, place), column=column.name)
            else:
                message = f"{column.name} has {quoted(text)} among numbers."
                advice = "Correct it, remove its row, or name it with --missing."
                yield Notice("unknown-value", message, column.name, place, advice, column=column.name)


def unread_separators(columns: Iterable[SurveyedColumn]) -> Iterator[Notice]:
    """A warning for each of the columns that was taken for text only because of its separators."""
    for column in columns:
        texts = column.with_separators()
        if texts:
            message = f"{column.name} has {quoted(texts[0])}, whose marks need --decimal, so it was taken for text."
            place = column.first_places[texts[0]]
            yield Notice("ambiguous-number", message, column.name, place, NAME_THE_MARK, column=column.name)


def states_with_warnings(column: SurveyedColumn, codes: Collection[str]) -> set[str]:
    """The states of a discrete column that would silence a warning if they were declared.

    `codes` are those of the warnings about the column, and about whole rows.
    """
    warned = set(sentinel_states(column.counts) if "missing-code" in codes else ())
    pair = look_alikes(column.states()) or similar_states(column.counts)
    if pair and "similar-states" in codes:
        warned.add(two_spellings(column.name, pair, column.counts)[0])
    if "joined-states" in codes:
        warned.update(state for state in column.counts if "|" in state)
    if "missing-is-state" in codes:
        warned.update(filter(is_telling, column.tokens))
    if "stray-row" in codes:
        warned.update(state for state, rows in column.counts.items() if rows <= column.files)
        warned.update(filter(names_a_summary, column.counts))
    return warned
