"""How a piece of text is compared with names, states and numbers."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import Values

Target = TypeVar("Target", bound=Hashable)

# The lengths are bounded, so that no cell can make a huge Decimal.
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,400}\.?[0-9]{0,400}|\.[0-9]{1,400})(?:[eE][+-]?[0-9]{1,3})?")
# What a spreadsheet would run. A sign is harmless unless a call, a pipe or a sheet's name follows.
# One that has apostrophes already gets another, so that guarding can be undone.
_FORMULA = re.compile(r"'*(?:[=@]|[+-].*[(|!])", re.DOTALL)
# Zero-width characters are not white space to Unicode, but they are just as invisible.
_INVISIBLE = "\u200b\u2060\ufeff"


def trimmed(text: str) -> str:
    """The text without invisible characters at its ends, and with its accents composed."""
    return unicodedata.normalize("NFC", text.strip().strip(_INVISIBLE).strip())


def folded(text: str) -> str:
    """The trimmed text in one letter case."""
    return unicodedata.normalize("NFC", trimmed(text).casefold())


def numeral(text: str, decimal_comma: bool = False) -> str | None:
    """The text as Python writes numbers, if it is a number."""
    text = trimmed(text).replace("\N{MINUS SIGN}", "-")
    if decimal_comma:
        text = text.replace(",", ".")
    return text if _NUMBER.fullmatch(text) else None


def exact_value(text: str, decimal_comma: bool = False) -> Decimal | None:
    """The number that a text spells, if any. It is a Decimal, since long codes that differ are equal as floats."""
    number = numeral(text, decimal_comma)
    return None if number is None else Decimal(number)


def state_name(text: str, decimal_comma: bool) -> str:
    """The state that a cell stands for where none are declared: 2.0 is 2, but a code such as 007 stays."""
    number = numeral(text, decimal_comma)
    if number is None or not ("." in number or "+" in number):
        return trimmed(text)
    digits = f"{Decimal(number):f}"
    if "." in digits:
        digits = digits.rstrip("0").rstrip(".")
    return "0" if digits == "-0" else digits


def guarded(text: str) -> str:
    """The cell, with an apostrophe if a spreadsheet would run it."""
    return "'" + text if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """The cell without the apostrophe that `guarded` adds."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


class Matcher(Generic[Target]):
    """Finds what a text spells: exactly, else trimmed, else in any letter case, else by numeric value."""

    def __init__(self, spellings: Iterable[tuple[str, Target]], numeric: bool = False) -> None:
        """Each spelling is a text and the target that it stands for. Values are compared only if `numeric`."""
        self._exact: dict[str, set[Target]] = {}
        self._trimmed: dict[str, set[Target]] = {}
        self._folded: dict[str, set[Target]] = {}
        self._by_value: dict[Decimal, set[Target]] = {}
        for text, target in spellings:
            self._exact.setdefault(text, set()).add(target)
            self._trimmed.setdefault(trimmed(text), set()).add(target)
            self._folded.setdefault(folded(text), set()).add(target)
            value = exact_value(text) if numeric else None
            if value is not None:
                self._by_value.setdefault(value, set()).add(target)

    def find(self, text: str, decimal_comma: bool = False) -> set[Target]:
        """Every target at the strictest level that has any. More than one means that the text is ambiguous."""
        if text in self._exact:
            return self._exact[text]
        bare = unguarded(trimmed(text))
        found = (
            self._exact.get(unguarded(text))
            or self._trimmed.get(trimmed(text))
            or self._trimmed.get(bare)
            or self._folded.get(folded(bare))
        )
        if found:
            return found
        if self._by_value:
            value = exact_value(bare, decimal_comma)
            if value in self._by_value:
                return self._by_value[value]
        return set()


def matcher_of(texts: Iterable[str], numeric: bool = False) -> Matcher[str]:
    """A matcher in which each text stands for itself."""
    return Matcher(((text, text) for text in texts), numeric)


# Rows of text cells, whatever they were read from.

# By position: the columns that a source may give as numbers, each with a test of which values need no text.
NumberTests = Mapping[int, Callable[[Floats], Bools]]


class TextColumn(NamedTuple):
    """A column of text cells. It holds each distinct text once, so that each is matched once."""

    texts: Sequence[str]
    which: Ints  # [row]: the index of its text

    @classmethod
    def of(cls, cells: Sequence[str]) -> "TextColumn":
        """The column whose rows hold these cells."""
        numbers = {text: number for number, text in enumerate(dict.fromkeys(cells))}
        return cls(list(numbers), np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells)))

    def cells(self) -> list[str]:
        """The text of each row."""
        return np.array(self.texts, object)[self.which].tolist()

    def look_up(self, values: Values, out: Values) -> None:
        """Write into `out` the value of each row, given that of each text."""
        if values.dtype == out.dtype == np.int16 and self.which.dtype == np.int32:  # states, as the readers give them
            kernels.look_up_codes(values, self.which, out)
        else:
            values.take(self.which, out=out, mode="clip")  # the default mode would copy `out`

    def uses(self) -> Ints:
        """For each text, the number of rows that hold it."""
        return np.bincount(self.which, minlength=len(self.texts))

    def first_rows(self) -> Ints:
        """For each text, the first row that holds it, or else the number of rows."""
        rows = len(self.which)
        first = np.full(len(self.texts), rows)
        np.minimum.at(first, self.which, np.arange(rows))
        return first

    def replaced(self, text: str, where: Bools) -> "TextColumn":
        """The column with `text` in the rows of a mask."""
        return TextColumn([*self.texts, text], np.where(where, len(self.texts), self.which))

    def spread(self, where: Bools) -> "TextColumn":
        """A longer column, which has these cells in the rows of a mask and is empty elsewhere."""
        which = np.full(len(where), len(self.texts), np.int32)
        which[where] = self.which
        return TextColumn([*self.texts, ""], which)


@dataclass(frozen=True)
class TextBlock:
    """Consecutive rows of one source, as columns of text."""

    columns: Mapping[int, TextColumn]  # by position in the header; those that were not asked for are left out
    lines: Ints  # [row]: the physical line on which it starts
    multiline: int = 0  # the line of the first row that spans lines; 0 if none does
    # By position, [row]: the cells that were read straight as numbers, which are empty in `columns`; NaN for the rest.
    numbers: Mapping[int, Floats] = field(default_factory=dict)
