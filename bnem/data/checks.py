"""The checks on data. Each looks for one way in which a file can be read without an error and still be misread.

    missing-code       sentinel codes for a blank, such as -999      sentinel_values, suspect_states
    similar-states     two spellings of one state                    suspect_states
    many-states        a measurement that was taken for states       suspect_states
    stray-row          rows that are no cases                        rows_of_totals, rows_of_lone_values
    ambiguous-number   a mark that may group thousands               ambiguous_numbers, in decimal_marks.py

A check is a function from counts to its findings. The counts add up over blocks, files and workers, and those that are
made while reading are kept in a Tally.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import BLANK, LINE_BITS, Block, Cases, place_of
from bnem.data.decimal_marks import DecimalMarks, ambiguous_numbers, readings, respelled
from bnem.data.sources.base import Header, TextBlock
from bnem.errors import Notice, Place, counted, listing, quoted
from bnem.model.base import Model
from bnem.text import folded, numeral, trimmed

# Sentinel codes.


_LONGEST_CODE = 12  # digits
_LIMITS_OF_INTEGERS = (-(2**31), -(2**15), 2**15 - 1, 2**16 - 1, 2**31 - 1)

_FAR = 3  # times the size of every other number
_FAR_IF_REPEATED = 1.25  # a tail does not end in the same number several times
_REPEATED = 3  # cells
_FEW_OTHERS = 4  # cells; among fewer, any number may stand out
_MANY_OTHERS = 30  # cells
_SMALLEST_SURE_NEGATIVE = -77  # -1 or -9 may well be real

_SURVEY_CODE = 9  # for a blank, on a scale that stops well short of it
_HIGHEST_POINT_OF_A_SCALE = 5

_SENTINEL_WORD = re.compile(
    r"""\.[a-z_]?                                                   # Stata and SAS
      | \#(?:div/0!|value!|ref!|name\?|num!|na|nv|n/a\ n/a)         # spreadsheets
      | -nan | nan\(ind\) | -?1\.\#(?:ind|qnan) | undefined         # programs
      | n\.a\.? | n\\a | missing | \.\.\.? | \?\?+
      | [(<\[] (?:na|n/a|nan|null|none|missing|blank|empty) [)>\]]
    """,
    re.VERBOSE,
)
_DASHES = re.compile("[-\N{EN DASH}\N{EM DASH}]{1,3}")


def _sentinel_codes() -> frozenset[float]:
    """The numbers that stand for blanks in surveys and instruments: 99, 998, 8888, -999.9 and so on."""
    texts = []
    for digits in range(2, _LONGEST_CODE + 1):
        nines = "9" * digits
        texts += [nines, nines[:-1] + "8", nines[:-1] + "7", "8" * digits, "7" * digits, nines + ".9", nines + ".99"]
    sizes = [float(text) for text in texts]
    return frozenset([*sizes, *(-size for size in sizes), -1, -7, -8, -9, *_LIMITS_OF_INTEGERS])


SENTINEL_CODES = _sentinel_codes()


def is_sentinel_word(text: str) -> bool:
    """Whether the text, among numbers, is how some program or typist writes a blank."""
    return bool(_SENTINEL_WORD.fullmatch(folded(text)) or _DASHES.fullmatch(text)) or text in ("None", "NaT")


def sentinel_notice(name: str, text: str, rows: int | None, place: Place | None = None) -> Notice:
    """The warning that a value of variable `name` seems to stand for a blank."""
    how_often = "" if rows is None else f" in {counted(rows, 'row')}"
    message = f"{name} has {quoted(text)}{how_often}, which looks like a code for a blank."
    word = text if re.fullmatch(r"[-\w.]+", text) else f"'{text}'"  # as a shell needs it
    advice = f"If it is one, pass --missing {word}, or list it under the variable's `missing`."
    return Notice("missing-code", message, name, place, advice)


class _OtherValues(NamedTuple):
    """The range of a column's values, apart from those that may be sentinel codes."""

    low: float = math.inf
    high: float = -math.inf
    cells: int = 0

    def joined(self, more: "_OtherValues") -> "_OtherValues":
        return _OtherValues(min(self.low, more.low), max(self.high, more.high), self.cells + more.cells)


def _is_far(code: float, cells: int, others: _OtherValues, measured: bool) -> bool:
    """Whether a sentinel code, met in so many cells, lies too far from the other numbers to be one of them.

    `measured` says that the column holds measurements, and not a few values such as prices that each repeat.
    """
    if not others.cells or others.low <= code <= others.high:
        return False
    if code == -1:  # beside 0, or beside 1 alone, it is a point of a scale
        return cells >= _REPEATED and others.low >= 1 and others.high > 1
    if code < 0 <= others.low:
        return code <= _SMALLEST_SURE_NEGATIVE or (cells > 1 and others.cells >= _FEW_OTHERS)
    if others.cells < _FEW_OTHERS:
        return False
    is_spike = measured and cells >= _REPEATED and others.cells >= _MANY_OTHERS
    ratio = _FAR_IF_REPEATED if is_spike else _FAR
    if 0 < code < others.low:  # such as 99 among years
        return ratio * code < others.low and others.low - code > _FAR * (others.high - others.low) > 0
    return abs(code) > ratio * max(abs(others.low), abs(others.high))


class _Occurrences(NamedTuple):
    """Where a value was first met, and in how many cells."""

    place: Place
    cells: int


@dataclass
class SentinelCodes:
    """The usual sentinel codes at the two ends of a numeric column, and the range of its other values.

    Those of consecutive parts of the data add up.
    """

    others: _OtherValues = field(default_factory=_OtherValues)
    codes: dict[float, _Occurrences] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Floats, lines: Ints, place: Place) -> "SentinelCodes":
        """Those of some rows' values, among which NaN is a blank."""
        found = cls()
        known = len(values) - int(np.count_nonzero(np.isnan(values)))
        while known:
            low = float(np.fmin.reduce(values))
            high = float(np.fmax.reduce(values))
            if low not in SENTINEL_CODES and high not in SENTINEL_CODES:
                found.others = _OtherValues(low, high, known)
                break
            code = low if low in SENTINEL_CODES else high
            rows = values == code
            cells = int(np.count_nonzero(rows))
            found.codes[code] = _Occurrences(place._replace(line=int(lines[rows.argmax()])), cells)
            known -= cells
            values = np.where(rows, math.nan, values)
        return found

    def __add__(self, later: "SentinelCodes") -> "SentinelCodes":
        codes = dict(self.codes)
        for code, met in later.codes.items():
            earlier = codes.get(code, _Occurrences(met.place, cells=0))
            codes[code] = _Occurrences(earlier.place, earlier.cells + met.cells)
        return SentinelCodes(self.others.joined(later.others), codes)

    def far_codes(self) -> Iterator[tuple[float, _Occurrences]]:
        """The codes that lie so far from the other values that they seem to stand for blanks."""
        for code, met in sorted(self.codes.items()):
            if _is_far(code, met.cells, self.others, measured=True):
                yield code, met


def sentinel_values(sentinels: Mapping[tuple[int, str], SentinelCodes]) -> Iterator[Notice]:
    """A warning for each sentinel code among a variable's values. Keys are (file, variable)."""
    of_all_files: dict[str, SentinelCodes] = {}
    for (_, name), of_file in sentinels.items():
        of_all_files[name] = of_all_files.get(name, SentinelCodes()) + of_file
    for name, codes in of_all_files.items():
        for code, met in codes.far_codes():
            yield sentinel_notice(name, f"{code:.15g}", met.cells, met.place)


def _sentinel_words(states: Sequence[str]) -> list[str]:
    suspects = [state for state in states if is_sentinel_word(state)]
    others = [state for state in states if state not in suspects]
    if others and all(numeral(state) is not None or state in ("True", "False") for state in others):
        return suspects
    # Among words, None may be an answer, and so may a dash beside a plus.
    has_plus = any("+" in state for state in others)
    return [
        state
        for state in suspects
        if _SENTINEL_WORD.fullmatch(folded(state)) or (_DASHES.fullmatch(state) and not has_plus)
    ]


def _sentinel_numbers(counts: Mapping[str, int]) -> list[str]:
    numbers = {state: float(number) for state in counts if (number := numeral(state)) is not None}
    suspects = [state for state, value in numbers.items() if value in SENTINEL_CODES]
    values = sorted(value for state, value in numbers.items() if state not in suspects)
    words = [state for state in counts if state not in numbers and not is_sentinel_word(state)]
    if not values:  # as in yes, no, -99
        return [state for state in suspects if words and abs(numbers[state]) >= _SURVEY_CODE]

    rows = sum(counts[state] for state in numbers if state not in suspects)
    others = _OtherValues(values[0], values[-1], rows)
    far = [state for state in suspects if _is_far(numbers[state], counts[state], others, measured=False)]
    if values[-1] == _SURVEY_CODE and _is_short_scale(values[:-1]):
        far += [state for state, value in numbers.items() if value == _SURVEY_CODE and counts[state] > 1]
    return far


def _is_short_scale(values: Sequence[float]) -> bool:
    """Whether the sorted values are 0, 1, ... or 1, 2, ..., and few."""
    if len(values) < 2 or values[0] not in (0, 1) or values[-1] > _HIGHEST_POINT_OF_A_SCALE:
        return False
    return list(values) == list(range(int(values[0]), int(values[-1]) + 1))


# States that were taken from the data.


_DECORATION = re.compile(
    r"""\x1b\[[0-9;]*m               # a terminal's colour
      | </?[a-z]+> | &nbsp; | \*\*   # HTML and Markdown
      | [\s\x00-\x1f]                # spaces and control characters
      | [.,;]$                       # final punctuation
      | ^['"] | ['"]$                # quotes around the whole
    """,
    re.VERBOSE,
)
_TRUE = ("true", "yes", "1", "t", "y")
_FALSE = ("false", "no", "0", "f", "n")
_MOST_WHOLE_NUMBERS = 40  # as states, so that the days of a month pass
_MOST_FRACTIONS = 20


def suspect_states(name: str, counts: Mapping[str, int], categorical: bool = False) -> Iterator[tuple[str, Notice]]:
    """The states that variable `name` took from the data and that draw a warning, each with that warning.

    `counts` has the rows in each state. A `categorical` column listed its own states. The warnings have no place yet.
    """
    counts = {state: rows for state, rows in counts.items() if rows}
    sentinels = [*_sentinel_words(list(counts)), *_sentinel_numbers(counts)]
    for state in sentinels:
        yield state, sentinel_notice(name, state, counts[state])

    states = [state for state in counts if state not in sentinels]
    if pair := _alike_but_for_decoration(states) or _one_truth_value(states):
        yield two_spellings(name, pair, counts)
    if not categorical and _are_measurements(states):
        message = f"{name} has {len(states):,} different numbers, and each became a state."
        advice = "Give a measurement `bins` or `family: gaussian`. If the numbers are codes, declare the states."
        yield states[0], Notice("many-states", message, name, advice=advice)


def two_spellings(name: str, pair: tuple[str, str], counts: Mapping[str, int]) -> tuple[str, Notice]:
    """The rarer of two states that seem to be one, and the warning about them."""
    message = f"{name} has both {quoted(pair[0])} and {quoted(pair[1])} as states."
    advice = "If they are one, declare the `states`, and give the other spellings under `values`."
    return min(pair, key=lambda state: counts[state]), Notice("similar-states", message, name, advice=advice)


def _alike_but_for_decoration(states: Sequence[str]) -> tuple[str, str] | None:
    """Two states that differ only in a final full stop, spacing, markup, separators or the width of their letters."""
    seen: dict[str, str] = {}
    for state in states:
        plain = _DECORATION.sub("", unicodedata.normalize("NFKC", respelled(state, ".")).casefold())
        earlier = seen.setdefault(plain, state)
        if plain and earlier != state:
            return earlier, state
    return None


def _one_truth_value(states: Sequence[str]) -> tuple[str, str] | None:
    """Two spellings of true, or of false, as when one export writes True and the next 1.0."""
    by_folded = {folded(state): state for state in states}
    all_are_truth_values = all(text in _TRUE + _FALSE for text in by_folded)
    all_are_letters = all(len(text) == 1 and text.isalpha() for text in by_folded)  # these may be any initials
    for spellings in (_TRUE, _FALSE):
        found = [text for text in spellings if text in by_folded]
        if len(found) > 1 and (found[0] in ("true", "false") or (all_are_truth_values and not all_are_letters)):
            return by_folded[found[0]], by_folded[found[1]]
    return None


def is_padded_code(text: str) -> bool:
    """Whether a number is written as 007 is."""
    return len(text) > 1 and text.startswith("0") and text.isdigit()


def _are_measurements(states: Sequence[str]) -> bool:
    if any(is_padded_code(state) or (numeral(state) is None and not readings(state)) for state in states):
        return False
    has_fractions = any("." in state for state in states)
    return len(states) > (_MOST_FRACTIONS if has_fractions else _MOST_WHOLE_NUMBERS)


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


# Rows that are no cases: a repeated header, a row of units, a footer or a row of totals.


_LEAST_TERMS_OF_A_TOTAL = 5
_ROUNDING_OF_A_TOTAL = 1e-4  # relative

_MOST_NOTICES_PER_BLOCK = 10
_MOST_LONE_SHARE = 1 / 3  # of a column's cells, for it to count as one that repeats
_RARE_SHARE = 0.1
_LAST_LINE_OF_A_HEADER = 3  # survey tools write up to three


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


def rows_of_lone_values(cases: Cases, model: Model, counts: Sequence[Ints], copies: int = 1) -> list[Notice]:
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
        suspects = np.flatnonzero(_has_only_lone_values(block, lone_states, oddness))
        if copies == 1:
            suspects = suspects[:_MOST_NOTICES_PER_BLOCK]
        else:
            suspects = suspects[block.origins[suspects] % (1 << LINE_BITS) <= _LAST_LINE_OF_A_HEADER]
        for case in suspects:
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
    """Each state's share in showing that its row is no case. A lone word is enough; a lone number may be a tail."""
    lone_are_rare = count[is_lone[:-1]].sum() < _RARE_SHARE * count.sum()
    oddness = np.zeros(len(is_lone))
    for state in np.flatnonzero(is_lone).tolist():
        if numeral(states[state]) is None:
            oddness[state] = 1
        elif lone_are_rare:
            oddness[state] = 0.5
    return oddness


def _has_only_lone_values(block: Block, lone_states: Mapping[int, Bools], oddness: Mapping[int, Floats]) -> Bools:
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


@dataclass
class ColumnTotal:
    """The sum of a numeric column, and its last value. Those of consecutive parts of a file add up."""

    total: float = 0  # NaN once a value is negative
    terms: int = 0  # the positive values in the total
    last: float = math.nan
    last_place: Place | None = None

    @classmethod
    def of(cls, values: Floats, lines: Ints, place: Place) -> "ColumnTotal":
        """That of some rows' values, among which NaN is a blank."""
        if (values < 0).any():
            return cls(total=math.nan)
        is_blank = np.isnan(values)
        if is_blank.all():
            return cls()
        total = float(np.fmax(values, 0).sum())  # fmax turns a blank into 0
        row = len(values) - 1 - int(is_blank[::-1].argmin())
        return cls(total, int(np.count_nonzero(values > 0)), float(values[row]), place._replace(line=int(lines[row])))

    def __add__(self, later: "ColumnTotal") -> "ColumnTotal":
        ending = self if later.last_place is None else later
        return ColumnTotal(self.total + later.total, self.terms + later.terms, ending.last, ending.last_place)

    @property
    def ends_in_total(self) -> bool:
        """Whether the last value is the sum of those before it."""
        if self.terms <= _LEAST_TERMS_OF_A_TOTAL:
            return False
        return math.isclose(self.total, 2 * self.last, rel_tol=_ROUNDING_OF_A_TOTAL)


def rows_of_totals(totals: Mapping[tuple[int, str], ColumnTotal]) -> Iterator[Notice]:
    """A warning for each last row that holds the sum of a column. Keys are (file, variable)."""
    summed: dict[Place, list[str]] = {}
    for (_, name), total in totals.items():
        if total.last_place is not None and total.ends_in_total:
            summed.setdefault(total.last_place, []).append(name)
    for place, names in summed.items():
        message = f"this row holds the sum of the rows above it, in {listing(names, most=5)}."
        yield Notice("stray-row", message, None, place, "If it is a row of totals, remove it.")


# The counts that are made while reading.


_MOST_EXAMPLES = 5

Key = TypeVar("Key")
Figures = TypeVar("Figures", DecimalMarks, SentinelCodes, ColumnTotal)


@dataclass
class Tally:
    """What the checks count while the rows are read. The tallies of consecutive parts of the data add up."""

    rows: int = 0  # read, blank ones included
    observed_rows: int = 0
    tokens: Counter[str] = field(default_factory=Counter)  # the cells that each token made blank
    unknown: Counter[str] = field(default_factory=Counter)  # by variable: the cells that --unknown missing made blank
    unknown_examples: dict[str, dict[str, Place]] = field(default_factory=dict)  # by variable, then by text
    multiline: Place | None = None  # of the first row that spans lines
    decimal_marks: dict[tuple[int, int], DecimalMarks] = field(default_factory=dict)  # by the file and the column
    sentinels: dict[tuple[int, str], SentinelCodes] = field(default_factory=dict)  # by the file and the variable
    totals: dict[tuple[int, str], ColumnTotal] = field(default_factory=dict)  # likewise

    def count_unknown(self, name: str, text: str, cells: int, first_place: Place) -> None:
        """Note that some cells of variable `name` held an unknown text and were read as missing."""
        self.unknown[name] += cells
        examples = self.unknown_examples.setdefault(name, {})
        if len(examples) < _MOST_EXAMPLES:
            examples.setdefault(text, first_place)

    def count_values(self, name: str, values: Floats, lines: Ints, place: Place) -> None:
        """Take in more values of a variable that is continuous or has bins. NaN is a blank."""
        key = (place.position, name)
        self.sentinels[key] = self.sentinels.get(key, SentinelCodes()) + SentinelCodes.of(values, lines, place)
        self.totals[key] = self.totals.get(key, ColumnTotal()) + ColumnTotal.of(values, lines, place)

    def __add__(self, later: "Tally") -> "Tally":
        examples = {name: dict(places) for name, places in self.unknown_examples.items()}
        for name, places in later.unknown_examples.items():
            for text, place in places.items():
                examples.setdefault(name, {}).setdefault(text, place)
        return Tally(
            rows=self.rows + later.rows,
            observed_rows=self.observed_rows + later.observed_rows,
            tokens=self.tokens + later.tokens,
            unknown=self.unknown + later.unknown,
            unknown_examples=examples,
            multiline=self.multiline or later.multiline,
            decimal_marks=_added(self.decimal_marks, later.decimal_marks),
            sentinels=_added(self.sentinels, later.sentinels),
            totals=_added(self.totals, later.totals),
        )

    def notices(self) -> list[Notice]:
        """The warnings of all the checks that need only this tally."""
        return [
            *self._unknown_values(),
            *self._multiline_cells(),
            *(found for found in ambiguous_numbers(self.decimal_marks) if isinstance(found, Notice)),
            *sentinel_values(self.sentinels),
            *rows_of_totals(self.totals),
        ]

    def _unknown_values(self) -> Iterator[Notice]:
        for name, places in sorted(self.unknown_examples.items()):
            examples = listing(map(quoted, list(places)[:_MOST_EXAMPLES]))
            message = f"{name} has {counted(self.unknown[name], 'unknown value')} read as missing, such as {examples}."
            yield Notice("unknown-value", message, name, min(places.values()))

    def _multiline_cells(self) -> Iterator[Notice]:
        if self.multiline:
            advice = "If that is not meant, a stray quote has swallowed rows."
            yield Notice("multiline-cell", "a quoted cell spans lines.", None, self.multiline, advice)


def _added(earlier: dict[Key, Figures], later: dict[Key, Figures]) -> dict[Key, Figures]:
    both = dict(earlier)
    for key, figures in later.items():
        both[key] = both[key] + figures if key in both else figures
    return both
