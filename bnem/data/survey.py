"""What the columns of some files hold, before there is a model. `init` writes one from it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bnem.arrays import Ints
from bnem.data.checks import Tally, is_padded_code, is_sentinel_word, sentinel_notice, suspect_states, two_spellings
from bnem.data.coders import MAX_FOUND_STATES
from bnem.data.decimal_marks import NAME_THE_MARK, readings, respelled
from bnem.data.loading import load_here
from bnem.data.matching import look_alikes, ordered_states
from bnem.data.sources.base import Header, Source, TextColumn
from bnem.errors import BnemError, Notice, Place, Problems, listing, quoted
from bnem.model.network import BayesianNetwork
from bnem.options import ReadOptions
from bnem.text import folded, matcher_of, numeral, state_name, trimmed, unguarded
from bnem.threads import Resources
from bnem.variable import Variable

_MOST_NUMERIC_STATES = 12
_MOST_SLIPS = 5  # texts among numbers, each met once in a file, such as a unit
_ALWAYS_PLAUSIBLE_STATES = 30
_LEAST_CELLS_PER_STATE = 4  # on average, in a column with more states than that
_LARGEST_EDGE = 1e300  # of a bin
_IDENTIFIER_NAMES = ("id", "idnum", "rownames", "index", "key", "uuid")
_IDENTIFIER_ENDINGS = ("_id", "Id", "ID")


@dataclass
class SurveyedColumn:
    """The values of one column, in all the files that have it."""

    name: str
    counts: Counter[str] = field(default_factory=Counter)  # by state; stops growing past MAX_FOUND_STATES
    first_places: dict[str, Place] = field(default_factory=dict)  # by state
    levels: dict[str, None] = field(default_factory=dict)  # the states that a categorical column lists, in order
    tokens: set[str] = field(default_factory=set)  # those that were met
    rows: int = 0
    files: int = 0

    def states(self) -> tuple[str, ...]:
        """The column's levels and values, without its `choices`."""
        return ordered_states(self.counts.keys() - self.choices(), self.levels)

    def choices(self) -> set[str]:
        """The values such as "low|high", which only say that a cell is one of several others."""
        with_bar = (value for value in self.counts if "|" in value and value not in self.levels)
        return {value for value in with_bar if all(trimmed(part) in self.counts for part in value.split("|"))}

    def numeric_values(self) -> dict[str, float]:
        """The values that are numbers, by their text."""
        return {state: float(number) for state in self.counts if (number := numeral(state)) is not None}

    @property
    def is_numeric(self) -> bool:
        """Whether it holds numbers, apart from words for a blank and a few slips."""
        numbers = self.numeric_values()
        words = [state for state in self.counts if state not in numbers and not is_sentinel_word(state)]
        if self.levels or not numbers:
            return False
        if not words:
            return True
        are_slips = len(words) <= _MOST_SLIPS and all(self.counts[word] <= self.files for word in words)
        return are_slips and len(numbers) > _MOST_NUMERIC_STATES

    @property
    def needs_bins(self) -> bool:
        """Whether it has too many different numbers for them to be states."""
        return self.is_numeric and len(self.numeric_values()) > _MOST_NUMERIC_STATES

    @property
    def is_measurement(self) -> bool:
        """Whether --numeric takes it for a number. A few whole numbers are states, unless they seldom repeat."""
        numbers = self.numeric_values()
        if not self.is_numeric or len(numbers) < 2 or self.is_identifier or any(map(is_padded_code, numbers)):
            return False
        if self.needs_bins or not all(value.is_integer() for value in numbers.values()):
            return True
        is_wide = max(numbers.values()) - min(numbers.values()) > _MOST_NUMERIC_STATES
        return is_wide and 2 * len(numbers) > self.counts.total()

    @property
    def is_identifier(self) -> bool:
        """Whether its name, or values that never repeat, suggest that it only labels the rows."""
        distinct = len(self.counts)
        never_repeats = distinct > 1 and distinct == self.counts.total()
        if folded(self.name) in _IDENTIFIER_NAMES or self.name.endswith(_IDENTIFIER_ENDINGS):
            return never_repeats or self.needs_bins
        return never_repeats and distinct > _MOST_NUMERIC_STATES and not (self.is_numeric or self.with_separators())

    def with_separators(self) -> list[str]:
        """The values that need --decimal to be read, if with that flag the column would be numeric."""
        words = [state for state in self.counts if numeral(state) is None and not is_sentinel_word(state)]
        return words if not self.levels and all(readings(word) for word in words) else []

    def objection(self) -> str | None:
        """Why the column is no discrete variable as it stands."""
        distinct = len(self.counts)
        if not distinct and not self.levels:
            return "no values"
        if self.is_identifier:
            return "looks like an identifier"
        many = f"over {MAX_FOUND_STATES:,}" if distinct > MAX_FOUND_STATES else distinct
        if self.needs_bins:
            return f"{many} different numbers: choose bins"
        plausible = max(_ALWAYS_PLAUSIBLE_STATES, len(self.levels), self.counts.total() / _LEAST_CELLS_PER_STATE)
        if distinct <= min(MAX_FOUND_STATES, plausible):
            return None
        if self.with_separators():
            return f"{many} different numbers with separators: pass --decimal"
        return f"{many} different values: an identifier or free text?"

    def quartiles(self) -> list[str]:
        """The distinct quartiles of a numeric column, to four digits, as text."""
        numbers = self.numeric_values()
        values = np.clip(list(numbers.values()), -_LARGEST_EDGE, _LARGEST_EDGE)
        weights = np.array([self.counts[text] for text in numbers], float)
        quartiles = np.quantile(values, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
        rounded = {float(f"{quartile:.4g}") for quartile in quartiles}
        return [repr(edge).removesuffix(".0") for edge in sorted(rounded)]


class _CellCounter:
    """Counts the cells of one source into columns, reading them as a fit would."""

    def __init__(self, header: Header, options: ReadOptions) -> None:
        self.header = header
        self.missing = matcher_of(options.tokens, numeric=True)
        self._decimal = None if header.typed else options.decimal
        self._decimal_comma = header.decimal_comma and self._decimal is None

    def state(self, text: str, column: SurveyedColumn) -> str | None:
        """The state that a cell stands for, or None for a blank."""
        if self._decimal is not None and text not in self.missing.find(text):
            text = respelled(text, self._decimal)
        tokens = self.missing.find(text, self._decimal_comma)
        column.tokens |= tokens
        if tokens or not trimmed(text):
            return None
        return state_name(unguarded(trimmed(text)), self._decimal_comma)

    def take_levels(self, texts: Sequence[str], column: SurveyedColumn) -> None:
        """Add the levels of a categorical column, unless there are too many."""
        if len(texts) <= MAX_FOUND_STATES:
            states = (self.state(text, column) for text in texts)
            column.levels |= dict.fromkeys(state for state in states if state is not None)

    def count(self, cells: TextColumn, lines: Ints, column: SurveyedColumn) -> None:
        """Add some rows, until the column has too many different values."""
        column.rows += len(lines)
        if len(column.counts) > MAX_FOUND_STATES:
            return
        for text, uses, first_row in zip(cells.texts, cells.uses().tolist(), cells.first_rows().tolist()):
            state = self.state(text, column) if uses else None
            if state is None:
                continue
            column.counts[state] += uses
            column.first_places.setdefault(state, self.header.place._replace(line=int(lines[first_row])))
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
            own[position] = SurveyedColumn(name)
            columns.append(own[position])
        else:
            own[position] = unclaimed.pop(index)
    return own


def _refuse_data_as_header(counter: _CellCounter, columns: list[SurveyedColumn]) -> None:
    """Refuse a first line on which at least half of the names could be cells of their columns."""
    header = counter.header
    suspects = []
    for column in columns:
        is_a_state = state_name(column.name, header.decimal_comma) in column.counts
        is_a_number = numeral(column.name, header.decimal_comma) is not None and column.is_numeric
        if is_a_state or is_a_number or counter.missing.find(column.name):
            suspects.append(column.name)
    named = sum(1 for column in columns if column.name)
    if suspects and len(suspects) >= named / 2:
        raise BnemError(
            f"this line looks like data, not a header: {listing(map(quoted, suspects), 5)}. "
            "Name the columns with --columns a,b,c. If it is the header and comes again below, remove the repeat.",
            header.place,
        )


def trial_notices(
    data: Sequence[object], discrete: Sequence[SurveyedColumn], numeric: Sequence[SurveyedColumn], options: ReadOptions
) -> list[Notice]:
    """The warnings about some columns. The data is read once more, as by a fit, so that `init` and `fit` warn alike."""
    notices = []
    variables = {column.name: Variable(column.name, continuous=True) for column in numeric}
    for column in discrete:
        pair = look_alikes(column.states())
        must_declare = pair or not column.counts  # a fit would refuse to take states from it
        variables[column.name] = Variable(column.name, column.states() if must_declare else ())
        if pair and not column.levels:
            state, notice = two_spellings(column.name, pair, column.counts)
            notices.append(replace(notice, place=column.first_places[state], column=column.name))
    if not variables:
        return []

    model = BayesianNetwork(variables=variables)
    lenient = replace(options, unknown="missing", weight=None, survey_weight=None, cluster=None)
    loaded = load_here(model, data, lenient, Resources.of())
    notices += [notice for notice in loaded.notices if notice.code not in ("unknown-value", "many-states")]
    return [*notices, *_words_among_numbers(numeric, loaded.tally)]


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
    suspects = suspect_states(column.name, column.counts, categorical=bool(column.levels))
    warned = {state for state, notice in suspects if notice.code in codes}
    pair = look_alikes(column.states())
    if pair and "similar-states" in codes:
        warned.add(two_spellings(column.name, pair, column.counts)[0])
    if "stray-row" in codes:
        warned.update(state for state, rows in column.counts.items() if rows in (1, column.files))
    return warned
