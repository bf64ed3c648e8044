"""The checks on data. Each looks for one way in which a file can be read without an error and still be misread.

CHECKS, at the end, lists them. A check is a function from the Facts to its notices. The facts are counts, which add up
over blocks, files and workers; those that are made while reading are kept in a Tally.
"""

import functools
import itertools
import math
import operator
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data import stray_rows
from bnem.data.cases import BLANK, Block, Cases, place_of
from bnem.data.dataset import LocalParts, Parts
from bnem.data.decimal_marks import DecimalMarks, ambiguous_numbers, limit_in, readings, respelled, without_unit
from bnem.data.sentinels import SentinelCodes, sentinel_states
from bnem.data.stray_rows import ColumnTotal
from bnem.errors import Notice, Place, counted, listing, quoted
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.text import folded, numeral, state_name, tidy, trimmed

_MOST_EXAMPLES = 5
_MOST_ROWS_REPORTED = 10

Key = TypeVar("Key")
Figures = TypeVar("Figures", DecimalMarks, SentinelCodes, ColumnTotal)
Examples = dict[str, dict[str, Place]]  # by variable, then by text: where it was first met


@dataclass
class Tally:
    """What the checks count while the rows are read. The tallies of consecutive parts of the data add up."""

    rows: int = 0  # read, blank ones included
    observed_rows: int = 0
    tokens: Counter[str] = field(default_factory=Counter)  # the cells that each token made blank
    unknown: Counter[str] = field(default_factory=Counter)  # by variable: the cells that --unknown missing made blank
    unknown_examples: Examples = field(default_factory=dict)
    censored: Examples = field(default_factory=dict)  # those of them that are like <5
    overruled: Examples = field(default_factory=dict)  # declared states that --missing names
    # By the file and a variable that has states: the texts that `is_telling`.
    telling: dict[tuple[int, str], dict[str, Place]] = field(default_factory=dict)
    multiline: Place | None = None  # of the first row that seems to have swallowed others
    decimal_marks: dict[tuple[int, int], DecimalMarks] = field(default_factory=dict)  # by the file and the column
    sentinels: dict[tuple[int, str], SentinelCodes] = field(default_factory=dict)  # by the file and the variable
    totals: dict[tuple[int, str], ColumnTotal] = field(default_factory=dict)  # likewise
    copies: list[Notice] = field(default_factory=list)  # about files that repeat the rows of others
    most_examples: int = _MOST_EXAMPLES  # that are kept of a variable's unknown texts
    added_states: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by variable, under --unknown add

    def count_unknown(self, name: str, text: str, cells: int, first_place: Place, censored: bool) -> None:
        """Note that some cells of variable `name` held an unknown text and were read as missing."""
        self.unknown[name] += cells
        examples = (self.censored if censored else self.unknown_examples).setdefault(name, {})
        if len(examples) < self.most_examples:
            examples.setdefault(text, first_place)

    def count_values(self, name: str, values: Floats, lines: Ints, place: Place) -> None:
        """Take in more values of a variable that is continuous or has bins. NaN is a blank."""
        key = (place.position, name)
        self.sentinels[key] = self.sentinels.get(key, SentinelCodes()) + SentinelCodes.of(values, lines, place)
        self.totals[key] = self.totals.get(key, ColumnTotal()) + ColumnTotal.of(values, lines, place)

    def __add__(self, later: "Tally") -> "Tally":
        return Tally(
            rows=self.rows + later.rows,
            observed_rows=self.observed_rows + later.observed_rows,
            tokens=self.tokens + later.tokens,
            unknown=self.unknown + later.unknown,
            unknown_examples=_first_met(self.unknown_examples, later.unknown_examples),
            censored=_first_met(self.censored, later.censored),
            overruled=_first_met(self.overruled, later.overruled),
            telling=_first_met(self.telling, later.telling),
            multiline=self.multiline or later.multiline,
            decimal_marks=_added(self.decimal_marks, later.decimal_marks),
            sentinels=_added(self.sentinels, later.sentinels),
            totals=_added(self.totals, later.totals),
            copies=self.copies + later.copies,
        )

    def notices(self) -> list[Notice]:
        """What the checks find in rows that were streamed through a model that has all its states."""
        return run_checks(Facts(self))


def _added(earlier: dict[Key, Figures], later: dict[Key, Figures]) -> dict[Key, Figures]:
    both = dict(earlier)
    for key, figures in later.items():
        both[key] = both[key] + figures if key in both else figures
    return both


def _first_met(earlier: dict[Key, dict[str, Place]], later: dict[Key, dict[str, Place]]) -> dict[Key, dict[str, Place]]:
    both = {key: dict(places) for key, places in earlier.items()}
    for key, places in later.items():
        for text, place in places.items():
            both.setdefault(key, {}).setdefault(text, place)
    return both


class DiscreteColumn(NamedTuple):
    """A discrete variable as the data shows it."""

    name: str
    header: str
    position: int  # in the model
    states: tuple[str, ...]
    counts: dict[str, int]  # the rows in each state that has any
    declared: bool  # the model lists the states
    levels: Collection[str]  # the states that a categorical column lists


class Facts(NamedTuple):
    """All that the checks look at. Where no states come from the data, there is only a tally."""

    tally: Tally
    model: Model | None = None  # for its families
    columns: Sequence[DiscreteColumn] = ()
    parts: Parts[Cases] = LocalParts([])
    ends: Sequence[Block] = ()  # the first and last cases of each file
    files: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        tally: Tally,
        model: Model,
        parts: Parts[Cases],
        levels: Mapping[str, Collection[str]],
        files: Sequence[str],
    ) -> "Facts":
        """Those of a whole data set. `levels` has an entry for each variable whose states came from the data."""
        if not levels:
            return cls(tally)
        sizes = model.shape(model.variables)
        counts_by_part, ends_by_part = zip(*parts.collect(lambda cases: _counts_and_ends(cases, sizes)))
        columns = []
        for position, (variable, of_parts) in enumerate(zip(model.variables.values(), zip(*counts_by_part))):
            name, states = variable.name, variable.states
            counts = {state: rows for state, rows in zip(states, np.sum(of_parts, axis=0).tolist()) if rows}
            declared = name not in levels
            columns.append(
                DiscreteColumn(name, variable.header, position, states, counts, declared, levels.get(name, ()))
            )
        ends = stray_rows.end_rows(itertools.chain(*ends_by_part))
        return cls(tally, model, [column for column in columns if column.counts], parts, ends, files)

    @property
    def undeclared(self) -> list[DiscreteColumn]:
        """The columns that gave their variables their states."""
        return [column for column in self.columns if not column.declared]

    def at_state(self, notice: Notice, column: DiscreteColumn, state: str) -> Notice:
        """The notice, placed at the first row in this state."""
        first = functools.partial(_first_place, variable=column.position, state=column.states.index(state))
        place = min(place for place in self.parts.collect(first) if place is not None)
        return replace(notice, variable=column.name, place=place, column=column.header)


def _counts_and_ends(cases: Cases, sizes: Sequence[int]) -> tuple[list[Ints], list[Block]]:
    """For each variable, the number of cases in each state; and the cases at the ends of the files."""
    counts: list[Ints] = [np.zeros(size, np.int64) for size in sizes]
    ends = []
    for block in cases:
        ends += stray_rows.end_rows([block])
        for count, codes in zip(counts, block.values):
            # Bin 0 takes the blank and partly known cells, and is dropped.
            bins = np.maximum(codes, BLANK) + 1
            count += np.bincount(bins, minlength=len(count) + 1)[1:]
    return counts, ends


def _first_place(cases: Cases, variable: int, state: int) -> Place | None:
    """Where the first case in this state was read, if there is one."""
    for block in cases:
        in_state = block.values[variable] == state
        if in_state.any():
            return place_of(block.origins[in_state.argmax()], cases.sources)
    return None


# Blanks.


# A default token, and the states beside which it is more likely one of them: stars, regions and countries, elements.
_COMPANY_OF_A_TOKEN = {"*": r"\*{2,5}", "NA": "EU|EMEA|APAC|LATAM|ZA|ZM|ZW|BW", "Na": "K|Cl|Ca|Mg"}


def sentinel_values(facts: Facts) -> Iterator[Notice]:
    """A number such as -999, far from a column's other values."""
    of_all_files: dict[str, SentinelCodes] = defaultdict(SentinelCodes)
    for (_, name), of_file in facts.tally.sentinels.items():
        of_all_files[name] += of_file
    for name, codes in of_all_files.items():
        for code, met in codes.far_codes():
            yield sentinel_notice(name, str(tidy(code)), met.cells, met.place)


def sentinels_as_states(facts: Facts) -> Iterator[Notice]:
    """A state such as -99 or Stata's dot."""
    for column in facts.undeclared:
        for state in sentinel_states(column.counts):
            yield facts.at_state(sentinel_notice(column.name, state, column.counts[state]), column, state)


def sentinel_notice(name: str, text: str, rows: int | None, place: Place | None = None) -> Notice:
    """The notice that a value of variable `name` seems to stand for a blank."""
    how_often = "" if rows is None else f" in {counted(rows, 'row')}"
    message = f"{name} has {quoted(text)}{how_often}, which looks like a code for a blank."
    word = text if re.fullmatch(r"[-\w.]+", text) else f"'{text}'"  # as a shell needs it
    advice = f"If it is one, pass --missing {word}, or list it under the variable's `missing`."
    return Notice("missing-code", message, name, place, advice)


def states_named_missing(facts: Facts) -> Iterator[Notice]:
    """A cell that is a declared state, although --missing names it."""
    advice = (
        "To read it as a blank, remove it from the states. "
        "To keep it, drop the flag and list it under `missing` of the variables where it is a blank."
    )
    for name, places in facts.tally.overruled.items():
        for text, place in places.items():
            message = f"--missing names {quoted(text)}, but {name} declares it as a state."
            yield Notice("missing-is-state", message, name, place, advice)


def tokens_among_their_kind(facts: Facts) -> Iterator[Notice]:
    """A default token that seems to be a state, as * does beside ** and ***."""
    states = {column.name: column.states for column in facts.undeclared}
    advice = "If it is a state, declare the `states`, or pass --no-default-missing. If not, name it with --missing."
    for (_, name), places in facts.tally.telling.items():
        for token in places.keys() & _COMPANY_OF_A_TOKEN.keys():
            company = [state for state in states.get(name, ()) if re.fullmatch(_COMPANY_OF_A_TOKEN[token], state)]
            if company and token not in states[name]:
                message = (
                    f"{name} has {quoted(token)}, which means a blank, but beside {quoted(company[0])} may be a state."
                )
                yield Notice("missing-is-state", message, name, places[token], advice)


def is_telling(text: str, decimal_comma: bool = False) -> bool:
    """Whether a text may say more than the state or the blank that it is read as."""
    return text in _COMPANY_OF_A_TOKEN or has_fraction(text, decimal_comma)


def has_fraction(text: str, decimal_comma: bool) -> bool:
    """Whether a text is a number with a decimal mark."""
    return ("." in text or "," in text) and numeral(text, decimal_comma) is not None


def unknown_values(facts: Facts) -> Iterator[Notice]:
    """What --unknown missing read as blanks."""
    for name, places in sorted(facts.tally.unknown_examples.items()):
        examples = listing(map(quoted, list(places)[:_MOST_EXAMPLES]))
        message = (
            f"{name} has {counted(facts.tally.unknown[name], 'unknown value')} read as missing, such as {examples}."
        )
        yield Notice("unknown-value", message, name, min(places.values()))


def censored_values(facts: Facts) -> Iterator[Notice]:
    """A value such as <5 that --unknown missing would read as a blank."""
    for name, places in sorted(facts.tally.censored.items()):
        text, place = next(iter(places.items()))
        message = f"{name} has {quoted(text)}, which is censored at a limit. As a blank it would bias the result."
        yield Notice("censored-value", message, name, place, binning_advice(text))


def binning_advice(text: str) -> str:
    """How to keep what a censored value such as <5 says."""
    limit = limit_in(text)
    if limit is None:
        return "Give the variable `bins` with an edge at the limit, and list this text under that state's `values`."
    edge = f"{limit.edge:.15g}"
    if limit.is_upper:
        return f"Give the variable `bins` whose first edge is {'above ' * limit.is_reached}{edge}, and no `family`."
    return f"Give the variable `bins` whose last edge is {edge}, and no `family`."


# Numbers.


def thousands_or_fractions(facts: Facts) -> Iterator[Notice]:
    """A column of numbers such as 1,200, with nothing to say which they are."""
    return (found for found in ambiguous_numbers(facts.tally.decimal_marks) if isinstance(found, Notice))


def mixed_units(facts: Facts) -> Iterator[Notice]:
    """A column that has $5 beside €5, or 12% beside 0.12, in one file or in several."""
    by_column: dict[str, list[DecimalMarks]] = defaultdict(list)
    for marks in facts.tally.decimal_marks.values():
        by_column[folded(marks.column)].append(marks)
    for of_files in by_column.values():
        marks = functools.reduce(operator.add, of_files)
        if len(marks.units) > 1:
            (_, usual), (place, other), *_ = sorted(marks.units.values())
            message = f"column {marks.column} has {quoted(other)} after {quoted(usual)}, which may be in another unit."
            advice = "Write the whole column in one unit, with its sign on every number or on none."
            yield Notice("ambiguous-number", message, place=place, advice=advice, column=marks.column)


# States that were taken from the data.


_DECORATION = re.compile(
    r"""\x1b\[[0-9;]*m                     # a terminal's colour
      | </?[a-z]+> | &nbsp;                # HTML
      | [\s\x00-\x1f]                      # spaces and control characters
      | [.,;]$                             # final punctuation
      | ^['"] | ['"]$                      # quotes around the whole
    """,
    re.VERBOSE,
)
_BOLD = re.compile(r"\*\*([^*]+)\*\*")  # in Markdown
_TRUE = ("true", "yes", "1", "t", "y")
_FALSE = ("false", "no", "0", "f", "n")
_LONG_FRACTION = re.compile(r"\.[0-9]{7}")
_NOISE_OF_A_SHORT_FLOAT = 1e-7  # relative
_NOISE_AT_ZERO = 1e-14  # relative to the largest number
_MOST_WHOLE_NUMBERS = 40  # as states, so that the days of a month pass
_MOST_FRACTIONS = 20
_MOST_WORDS_AMONG_MEASUREMENTS = 0.1  # as a share of the states


def two_spellings_of_a_state(facts: Facts) -> Iterator[Notice]:
    """Two states that seem to be one."""
    for column in facts.undeclared:
        if pair := similar_states(column.counts):
            state, notice = two_spellings(column.name, pair, column.counts)
            yield facts.at_state(notice, column, state)


def similar_states(counts: Mapping[str, int]) -> tuple[str, str] | None:
    """Two of the states that seem to be one, given the rows in each."""
    sentinels = sentinel_states(counts)
    states = [state for state in counts if state not in sentinels]
    return _alike_but_for_decoration(states) or _alike_but_for_rounding(states) or _one_truth_value(states)


def two_spellings(name: str, pair: tuple[str, str], counts: Mapping[str, int]) -> tuple[str, Notice]:
    """The rarer of two states that seem to be one, and the notice about them."""
    message = f"{name} has both {quoted(pair[0])} and {quoted(pair[1])} as states."
    advice = "If they are one, declare the `states`, and give the other spellings under `values`."
    return min(pair, key=lambda state: counts[state]), Notice("similar-states", message, name, advice=advice)


def _alike_but_for_decoration(states: Sequence[str]) -> tuple[str, str] | None:
    """Two states that differ only in a final full stop, spacing, markup, separators or the width of their letters."""
    seen: dict[str, str] = {}
    for state in states:
        text = unicodedata.normalize("NFKC", respelled(state, ".")).casefold()
        plain = _DECORATION.sub("", _BOLD.sub(r"\1", text))
        earlier = seen.setdefault(plain, state)
        if plain and earlier != state:
            return earlier, state
    return None


def _alike_but_for_rounding(states: Sequence[str]) -> tuple[str, str] | None:
    """Two numbers that differ only by the error of a float, as 0.7 and 0.699999988079071 do."""
    numbers = sorted((float(number), state) for state in states if (number := numeral(state)) is not None)
    noise = _NOISE_AT_ZERO * max((abs(value) for value, _ in numbers), default=0)
    for (low, one), (high, other) in itertools.pairwise(numbers):
        is_long = _LONG_FRACTION.search(one) or _LONG_FRACTION.search(other)
        if is_long and math.isclose(low, high, rel_tol=_NOISE_OF_A_SHORT_FLOAT, abs_tol=noise):
            return one, other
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


def meaningful_zeros(facts: Facts) -> Iterator[Notice]:
    """A code such as 1.10, which as a number is 1.1, in a file that also has 1.1 or 1.9."""
    advice = "If they are codes or versions, declare the `states` as they are written, in quotes."
    for (_, name), places in facts.tally.telling.items():
        for text, place in places.items():
            padded = re.fullmatch(r"([0-9]+[.,])([0-9]+?)0+", text)
            if padded is None:
                continue
            whole, fraction = padded.groups()
            neighbours = [whole + fraction, whole + "9"] if text == whole + "10" else [whole + fraction]
            if other := next(filter(places.__contains__, neighbours), None):
                read = state_name(text, decimal_comma=True)
                message = f"{name} has {quoted(text)}, which as a number is {read}, but beside {other} may be a code."
                yield Notice("similar-states", message, name, place, advice)
                break


def joined_states(facts: Facts) -> Iterator[Notice]:
    """A state such as mild|severe, which beside declared states would mean one of the two."""
    advice = "If it means one of these, declare the `states` without it. If it is a state of its own, declare it too."
    for column in facts.undeclared:
        for state in column.counts:
            parts = [trimmed(part) for part in state.split("|")]
            if len(parts) > 1 and state not in column.levels and any(part in column.states for part in parts):
                message = f"{column.name} has {quoted(state)}, which may be partly known or a state of its own."
                yield facts.at_state(Notice("joined-states", message, advice=advice), column, state)
                break


def measurements_as_states(facts: Facts) -> Iterator[Notice]:
    """So many different numbers that they are no states."""
    advice = "Give a measurement `bins` or `family: gaussian`. If the numbers are codes, declare the states."
    for column in facts.undeclared:
        bare = {state: without_unit(state)[0] for state in column.counts}
        numbers = [state for state, text in bare.items() if numeral(text) is not None or readings(text)]
        are_codes = column.levels or any(map(is_padded_code, numbers))
        if are_codes or len(bare) - len(numbers) > _MOST_WORDS_AMONG_MEASUREMENTS * len(bare):
            continue
        if len(numbers) > (_MOST_FRACTIONS if any("." in state for state in numbers) else _MOST_WHOLE_NUMBERS):
            message = f"{column.name} has {len(numbers):,} different numbers, and each would be a state."
            yield facts.at_state(Notice("many-states", message, advice=advice), column, numbers[0])


def unordered_states(facts: Facts) -> Iterator[Notice]:
    """Words whose order an ordinal or noisy variable would take from the alphabet."""
    if not isinstance(facts.model, BayesianNetwork):
        return
    unordered = {column.name: column for column in facts.undeclared if not _have_an_order(column)}
    for family in facts.model.families.values():
        for member in family.node.members:
            column = unordered.get(member.stands_for or member.name)
            if column is None or not family.orders_states(member.name):
                continue
            is_ranked = member.name == family.node.name and len(column.states) > 2
            if is_ranked:
                need = f"{column.name} is ranked by its states"
                advice = "Declare its `states` from the lowest to the highest."
            elif family.takes_first_state_as_absent(member.name):
                need = f"{family.node.name} takes the first state of {column.name} to be the absent one"
                advice = "Declare the `states` with the absent one first, or name it under `absent`."
            else:
                continue
            del unordered[column.name]
            message = f"{need}, but the data gives no order to {listing(map(quoted, column.states), 6)}."
            yield facts.at_state(Notice("unordered-states", message, advice=advice), column, next(iter(column.counts)))


def _have_an_order(column: DiscreteColumn) -> bool:
    states = column.states
    if len(states) == 2 and (folded(states[0]), folded(states[1])) in zip(_FALSE, _TRUE):
        return True
    return len(states) == 1 or set(states) <= set(column.levels) or all(numeral(state) is not None for state in states)


# Rows.


def swallowed_rows(facts: Facts) -> Iterator[Notice]:
    """A cell that seems to hold the rows between two stray quotes."""
    if facts.tally.multiline:
        message = "a quote opens here and closes on a later line, and what it encloses looks like rows."
        advice = 'If it is part of the text, as in 6", put the cell in quotes and double it: "6""".'
        yield Notice("multiline-cell", message, None, facts.tally.multiline, advice)


def rows_of_totals(facts: Facts) -> Iterator[Notice]:
    """A first or last row that holds the sum of a numeric column."""
    summed: dict[Place, list[str]] = defaultdict(list)
    for (_, name), total in facts.tally.totals.items():
        if place := total.place_of_total():
            summed[place].append(name)
    for place, names in summed.items():
        message = f"this row holds the sum of the other rows, in {listing(names, most=5)}."
        yield Notice("stray-row", message, None, place, "If it is a row of totals, remove it.")


def margins(facts: Facts) -> Iterator[Notice]:
    """Rows with a state such as Total or All, whose weights or values add up to those of the other states."""
    for column in facts.undeclared:
        for state in filter(stray_rows.names_a_summary, column.counts):
            if 2 * column.counts[state] >= sum(column.counts.values()):  # they would be no fewer than their terms
                continue
            sums = functools.partial(_sums_by_side, variable=column.position, state=column.states.index(state))
            if any(map(stray_rows.is_same_sum, *sum(facts.parts.collect(sums), np.zeros((2, 1))))):
                message = f"the rows in which {column.name} is {quoted(state)} hold the sums of the others."
                notice = Notice("stray-row", message, advice="If they are totals, remove them.")
                yield facts.at_state(notice, column, state)


def _sums_by_side(cases: Cases, variable: int, state: int) -> Floats:
    """[side, column]: the sums of the weights and of each continuous variable, in this state and in the others."""
    sums = np.zeros((2, 1))
    for block in cases:
        codes = block.values[variable]
        sides = np.array([codes == state, (codes != state) & (codes != BLANK)], float)
        sums = sums + sides @ np.vstack([block.weights, np.nan_to_num(block.continuous)]).T
    return sums


def headers_and_footers(facts: Facts) -> Iterator[Notice]:
    """A row at either end of a file that is called Total, or whose states are all its own and unlike the others."""
    lone = {column.name: stray_rows.lone_states(column.counts, len(facts.files)) for column in facts.columns}
    advice = "If it is a second header, a row of units, a footer or a total, remove it; if not, declare the states."
    for block in facts.ends:
        places = [place_of(origin, facts.files) for origin in block.origins]
        files = [-1, *(place.position for place in places if place), -1]
        suspects = []
        for case, place in enumerate(places):
            codes = block.values[:, case]
            row = [
                (column, column.states[codes[column.position]])
                for column in facts.columns
                if codes[column.position] >= 0
            ]
            is_first, is_last = files[case] != files[case + 1], files[case + 1] != files[case + 2]
            has_values = not np.isnan(block.continuous[:, case]).all()
            odd = _summary_labels(row, lone, len(facts.files), is_last) or (
                [] if has_values else _odd_cells(row, lone, is_first)
            )
            if odd:
                message = f"this row is unlike the others: it has {listing(map(quoted, odd), most=5)}."
                suspects.append(Notice("stray-row", message, None, place, advice))
        yield from suspects[:_MOST_ROWS_REPORTED]


Row = Sequence[tuple[DiscreteColumn, str]]  # the state of each column that is not blank
LoneStates = Mapping[str, set[str] | None]  # by variable


def _summary_labels(row: Row, lone: LoneStates, files: int, is_last: bool) -> list[str]:
    """The states of a row that name it a total or, in the last row of a column that repeats, a mean."""
    labels = []
    for column, state in row:
        if column.declared or column.counts[state] > files or state in column.levels:
            continue
        if stray_rows.names_a_total(state) or (is_last and lone[column.name] and stray_rows.names_a_summary(state)):
            labels.append(state)
    return labels


def _odd_cells(row: Row, lone: LoneStates, is_first: bool) -> list[str]:
    """The states of a row in the columns that repeat, if each is lone and together they are odd enough."""
    states = []
    oddness = 0.0
    for column, state in row:
        if (own := lone[column.name]) is None:
            continue
        if state not in own:
            return []
        states.append(state)
        if not column.declared and state not in column.levels and state not in sentinel_states(column.counts):
            oddness += stray_rows.oddness(state, column.counts, own, is_first)
    return states if oddness >= 1 else []


# The list.


class Check(NamedTuple):
    """A check, and whether what it finds stops the job. It does if the answer turns on it."""

    find: Callable[[Facts], Iterable[Notice]]
    stops: bool = True


CHECKS = (
    Check(lambda facts: iter(facts.tally.copies)),  # which are found while the files are still open
    Check(swallowed_rows),
    Check(rows_of_totals),
    Check(margins),
    Check(headers_and_footers),
    Check(thousands_or_fractions),
    Check(mixed_units),
    Check(censored_values),
    Check(sentinel_values),
    Check(sentinels_as_states),
    Check(states_named_missing),
    Check(tokens_among_their_kind),
    Check(two_spellings_of_a_state),
    Check(meaningful_zeros),
    Check(joined_states),
    Check(measurements_as_states),
    Check(unordered_states),
    Check(unknown_values, stops=False),  # the user asked for it
)


def run_checks(facts: Facts) -> list[Notice]:
    """What all the checks find. A row that is no case is named once, by the first to find it."""
    notices: dict[object, Notice] = {}
    for check in CHECKS:
        for notice in check.find(facts):
            subject = None if notice.code == "stray-row" else notice.message
            notices.setdefault((notice.code, notice.place, subject), replace(notice, stops=check.stops))
    return list(notices.values())
