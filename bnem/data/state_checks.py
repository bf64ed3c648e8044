"""Doubts about the states that a column gave: codes for blanks, two spellings of one state, and measurements."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bnem.data.decimal_marks import readings, respelled
from bnem.data.number_checks import USUAL_CODES, Others, is_far
from bnem.data.text import folded, numeral
from bnem.errors import Notice, Place, counted, quoted

_WORD_FOR_BLANK = re.compile(
    r"""\.[a-z_]?                                                   # Stata and SAS
      | \#(?:div/0!|value!|ref!|name\?|num!|na|nv|n/a\ n/a)         # spreadsheets
      | -nan | nan\(ind\) | -?1\.\#(?:ind|qnan) | undefined         # programs
      | n\.a\.? | n\\a | missing | \.\.\.? | \?\?+
      | [(<\[] (?:na|n/a|nan|null|none|missing|blank|empty) [)>\]]
    """,
    re.VERBOSE,
)
_DASHES = re.compile("[-\N{EN DASH}\N{EM DASH}]{1,3}")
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

_SURVEY_CODE = 9  # for a blank, on a scale that stops well short of it
_HIGHEST_POINT_OF_A_SCALE = 5
_MOST_WHOLE_NUMBERS = 40  # as states, so that the days of a month pass
_MOST_FRACTIONS = 20


class Doubt(NamedTuple):
    """A warning about a state, which has yet to be given the place where that state first occurs."""

    state: str
    notice: Notice


def code_for_blank(name: str, text: str, rows: int | None, place: Place | None = None) -> Notice:
    """The warning that a value of variable `name` seems to stand for a blank."""
    how_often = "" if rows is None else f" in {counted(rows, 'row')}"
    message = f"{name} has {quoted(text)}{how_often}, which looks like a code for a blank."
    word = text if re.fullmatch(r"[-\w.]+", text) else f"'{text}'"  # as a shell needs it
    advice = f"If it is one, pass --missing {word}, or list it under the variable's `missing`."
    return Notice("missing-code", message, name, place, advice)


def is_word_for_blank(text: str) -> bool:
    """Whether the text, among numbers, is how some program or typist writes a blank."""
    return bool(_WORD_FOR_BLANK.fullmatch(folded(text)) or _DASHES.fullmatch(text)) or text in ("None", "NaT")


def doubts_about(name: str, counts: Mapping[str, int], categorical: bool = False) -> Iterator[Doubt]:
    """The doubts about variable `name`, given the rows in each state. A `categorical` column listed its own states."""
    counts = {state: rows for state, rows in counts.items() if rows}
    blanks = [*_words_for_blank(list(counts)), *_numbers_for_blank(counts)]
    for state in blanks:
        yield Doubt(state, code_for_blank(name, state, counts[state]))

    states = [state for state in counts if state not in blanks]
    if pair := _alike_but_for_decoration(states) or _one_truth_value(states):
        yield two_spellings(name, pair, counts)
    if not categorical and _are_measurements(states):
        message = f"{name} has {len(states):,} different numbers, and each became a state."
        advice = "Give a measurement `bins` or `family: gaussian`. If the numbers are codes, declare the states."
        yield Doubt(states[0], Notice("many-states", message, name, advice=advice))


def two_spellings(name: str, pair: tuple[str, str], counts: Mapping[str, int]) -> Doubt:
    """The doubt that two states are one. It falls on the rarer."""
    message = f"{name} has both {quoted(pair[0])} and {quoted(pair[1])} as states."
    advice = "If they are one, declare the `states`, and give the other spellings under `values`."
    return Doubt(min(pair, key=lambda state: counts[state]), Notice("similar-states", message, name, advice=advice))


def _words_for_blank(states: Sequence[str]) -> list[str]:
    suspects = [state for state in states if is_word_for_blank(state)]
    others = [state for state in states if state not in suspects]
    if others and all(numeral(state) is not None or state in ("True", "False") for state in others):
        return suspects
    # Among words, None may be an answer, and so may a dash beside a plus.
    has_plus = any("+" in state for state in others)
    return [
        state
        for state in suspects
        if _WORD_FOR_BLANK.fullmatch(folded(state)) or (_DASHES.fullmatch(state) and not has_plus)
    ]


def _numbers_for_blank(counts: Mapping[str, int]) -> list[str]:
    numbers = {state: float(number) for state in counts if (number := numeral(state)) is not None}
    suspects = [state for state, value in numbers.items() if value in USUAL_CODES]
    values = sorted(value for state, value in numbers.items() if state not in suspects)
    words = [state for state in counts if state not in numbers and not is_word_for_blank(state)]
    if not values:  # as in yes, no, -99
        return [state for state in suspects if words and abs(numbers[state]) >= _SURVEY_CODE]

    rows = sum(counts[state] for state in numbers if state not in suspects)
    others = Others(values[0], values[-1], rows)
    far = [state for state in suspects if is_far(numbers[state], counts[state], others, measured=False)]
    if values[-1] == _SURVEY_CODE and _is_short_scale(values[:-1]):
        far += [state for state, value in numbers.items() if value == _SURVEY_CODE and counts[state] > 1]
    return far


def _is_short_scale(values: Sequence[float]) -> bool:
    """Whether the sorted values are 0, 1, ... or 1, 2, ..., and few."""
    if len(values) < 2 or values[0] not in (0, 1) or values[-1] > _HIGHEST_POINT_OF_A_SCALE:
        return False
    return list(values) == list(range(int(values[0]), int(values[-1]) + 1))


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
