"""How a piece of text is compared with names, states and numbers."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from decimal import Decimal
from typing import Generic, TypeVar

Target = TypeVar("Target", bound=Hashable)

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,400}\.?[0-9]{0,400}|\.[0-9]{1,400})(?:[eE][+-]?[0-9]{1,3})?")
_FORMULA = re.compile(r"[=@]|[+-].*[(|!]", re.DOTALL)
# Zero-width characters are not white space to Unicode, but they are just as invisible.
_INVISIBLE = "\u200b\u2060\ufeff"


def trimmed(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().strip(_INVISIBLE).strip())


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", trimmed(text).casefold())


def numeral(text: str, decimal_comma: bool = False) -> str | None:
    """The text as Python writes numbers, if it is a number."""
    text = trimmed(text).replace("\u2212", "-")
    text = text.replace(",", ".") if decimal_comma else text
    return text if _NUMBER.fullmatch(text) else None


def exact_value(text: str, decimal_comma: bool = False) -> Decimal | None:
    """A Decimal, since long codes that differ would be equal as floats."""
    number = numeral(text, decimal_comma)
    return None if number is None else Decimal(number)


def state_name(text: str, decimal_comma: bool) -> str:
    """The state that a cell stands for where none are declared: 2.0 is 2, but a code such as 007 stays."""
    number = numeral(text, decimal_comma)
    if number is None or not ("." in number or "+" in number):
        return trimmed(text)
    digits = f"{Decimal(number):f}"
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def guarded(text: str) -> str:
    """The cell, with an apostrophe if a spreadsheet would run it."""
    return "'" + text if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


class Matcher(Generic[Target]):
    """Finds what a text spells: exactly, else trimmed, else in any letter case, else by numeric value."""

    def __init__(self, spellings: Iterable[tuple[str, Target]], numeric: bool = False) -> None:
        self._levels: list[dict[object, set[Target]]] = [{}, {}, {}, {}]
        for text, target in spellings:
            keys = (text, trimmed(text), folded(text), exact_value(text) if numeric else None)
            for level, key in zip(self._levels, keys):
                if key is not None:
                    level.setdefault(key, set()).add(target)

    def find(self, text: str, decimal_comma: bool = False) -> set[Target]:
        """Every target at the strictest level that has any. More than one means that the text is ambiguous."""
        exact, by_trim, by_fold, by_value = self._levels
        if text in exact:
            return exact[text]
        bare = unguarded(trimmed(text))
        return (
            exact.get(unguarded(text))
            or by_trim.get(trimmed(text))
            or by_trim.get(bare)
            or by_fold.get(folded(bare))
            or (by_value and by_value.get(exact_value(bare, decimal_comma)))
            or set()
        )
