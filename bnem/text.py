"""Text as people type it: the numbers that it spells, and how it is compared with names and states."""

import functools
import re
import unicodedata
from collections.abc import Hashable, Iterable
from decimal import Context, Decimal
from typing import Generic, TypeVar

Target = TypeVar("Target", bound=Hashable)

# The lengths are bounded, so that no cell can make a huge Decimal.
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,400}\.?[0-9]{0,400}|\.[0-9]{1,400})(?:[eE][+-]?[0-9]{1,3})?")
# What a spreadsheet would run. A sign is harmless unless a call, a pipe or a sheet's name follows.
# One that has apostrophes already gets another, so that guarding can be undone.
_FORMULA = re.compile(r"'*\s*(?:[=@]|[+-].*[(|!])", re.DOTALL)
# Zero-width characters are not white space to Unicode, but they are just as invisible.
_INVISIBLE = "\u200b\u2060\ufeff"
_SURE_DIGITS = Context(prec=14)  # those that a little arithmetic on floats leaves alone
_MOST_MEANT_DIGITS = 9
_MATCHERS_KEPT = 16


def trimmed(text: str) -> str:
    """The text without invisible characters at its ends, and with its accents composed."""
    return unicodedata.normalize("NFC", text.strip().strip(_INVISIBLE).strip())


def folded(text: str) -> str:
    """The trimmed text in one letter case."""
    return unicodedata.normalize("NFC", trimmed(text).casefold())


def unused_name(name: str, taken: Iterable[str]) -> str:
    """The name, with as many underscores after it as keep it from matching one that is taken."""
    folded_names = set(map(folded, taken))
    while folded(name) in folded_names:
        name += "_"
    return name


def numeral(text: str, decimal_comma: bool = False) -> str | None:
    """The text as Python writes numbers, if it is a number."""
    text = trimmed(text).replace("\N{MINUS SIGN}", "-")
    if decimal_comma:
        text = text.replace(",", ".")
    return text if _NUMBER.fullmatch(text) else None


def exact_value(text: str, decimal_comma: bool = False) -> Decimal | None:
    """The number that a text spells, if any. It is a Decimal, since long codes that differ are equal as floats."""
    number = numeral(text, decimal_comma)
    return None if number is None else _without_noise(Decimal(number))


def _without_noise(number: Decimal) -> Decimal:
    """0.7 for 0.7000000000000001 or 0.6999999999999999. A whole number may be a code, and stays."""
    if number == number.to_integral_value():
        return number
    rounded = _SURE_DIGITS.normalize(number)
    return rounded if len(rounded.as_tuple().digits) <= _MOST_MEANT_DIGITS else number


def tidy(number: float) -> float:
    """A whole number as an int, so that it is written as 3 and not 3.0."""
    return int(number) if abs(number) < 1e15 and number == int(number) else float(number)


def state_name(text: str, decimal_comma: bool) -> str:
    """The state that a cell stands for where none are declared: 2.0 is 2, but a code such as 007 stays."""
    number = numeral(text, decimal_comma)
    if number is None or not ("." in number or "+" in number):
        return trimmed(text)
    digits = f"{_without_noise(Decimal(number)):f}"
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
    return _shared_matcher(tuple(texts), numeric)


@functools.lru_cache(_MATCHERS_KEPT)
def _shared_matcher(texts: tuple[str, ...], numeric: bool) -> Matcher[str]:
    """Most columns have the same tokens for a blank, and most files the same header."""
    return Matcher(((text, text) for text in texts), numeric)
