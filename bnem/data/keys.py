"""The coders of the columns that say where a row belongs: its cluster, and its sequence's id and time."""

import hashlib
import math
import re
import unicodedata
from abc import abstractmethod
from collections.abc import Sequence
from datetime import date, datetime

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.coders import Coded, Coder, Meaning, Rejection
from bnem.text import exact_value, state_name, trimmed, unguarded

_NO_CLUSTER = Rejection(
    "so its cluster is not known",
    "Give each row the label of its cluster, or remove such rows.",
    may_be_missing=False,
)


class Clusters(Coder):
    """Codes each label as a 64-bit hash of it, so that files and workers agree without sharing a list."""

    dtype = np.int64

    def _interpret(self, text: str, decimal_comma: bool) -> Meaning:
        if self._as_missing(text, decimal_comma) is not None:
            return _NO_CLUSTER
        return label_number(text, decimal_comma)


def label_number(text: str, decimal_comma: bool = False) -> int:
    """A 64-bit hash of a label, which is the same for 7 and 7.0."""
    label = state_name(unguarded(trimmed(text)), decimal_comma)
    digest = hashlib.blake2b(label.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


# The coders of a sequence's id and time, which are read as continuous columns beside the variables.

_MOST_DIGITS = 15  # a float holds any such number exactly
_MONTH_ALONE = re.compile(r"[0-9]{4}-[0-9]{2}")
_YEAR_FIRST = re.compile(r"^([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?![0-9])")
_LIKELY_YEARS = range(1900, 2100)  # in which eight digits, such as 20250131, are taken for a date

# An id has 62 bits, so that as a float it is finite. For a label of digits, the lowest count its leading zeros.
_ID_MASK = 2**62 - 1
_ZERO_BITS = 4
_SPREAD = 0x2545F4914F6CDD1D  # odd, so that different numbers stay different, while they spread over all the bits


def _is_digits(text: str) -> bool:
    return text.isdigit() and text.isascii() and len(text) <= _MOST_DIGITS


class _Keys(Coder):
    """Keys seldom repeat, so those that are plain digits are coded all at once. Such a key is never a missing code."""

    blank = math.nan
    dtype = np.float64

    def code(self, texts: Sequence[str], decimal_comma: bool) -> Coded:
        """The meaning of each text."""
        plain = np.fromiter(map(_is_digits, texts), bool, len(texts))
        values = np.full(len(texts), math.nan)
        values[plain] = self._code_digits([text for text, is_plain in zip(texts, plain.tolist()) if is_plain])
        return self._code_each(texts, np.flatnonzero(np.isnan(values)).tolist(), decimal_comma, values)

    @abstractmethod
    def _code_digits(self, texts: Sequence[str]) -> Floats:
        """The value of each, or NaN if it needs a closer look."""


class SequenceIds(_Keys):
    """Codes a label as a float that holds the bits of its hash. As among states, 1.0 is 1, but 007 is not 7."""

    def _code_digits(self, texts: Sequence[str]) -> Floats:
        numbers = np.fromiter(map(int, texts), np.int64, len(texts))
        zeros = np.array([len(text) - len(text.lstrip("0")) for text in texts], np.int64)
        return ((numbers * _SPREAD << _ZERO_BITS | zeros) & _ID_MASK).view(np.float64)

    def _interpret(self, text: str, decimal_comma: bool) -> Meaning:
        label = state_name(unicodedata.normalize("NFKC", unguarded(trimmed(text))), decimal_comma)
        if _is_digits(label):
            return float(self._code_digits([label])[0])
        missing = self._as_missing(text, decimal_comma)
        if missing is not None:
            return missing
        return float(np.int64(label_number(label) & _ID_MASK).view(np.float64))


def id_numbers(coded: Floats) -> Ints:
    """Coded ids as integers that spread evenly over the whole range of 64 bits."""
    return coded.view(np.int64) << 2


def without_leading_zeros(ids: Ints) -> Ints:
    """From `id_numbers`, numbers that are the same for 007 and 7."""
    return ids >> (2 + _ZERO_BITS)


class Times(_Keys):
    """Codes a whole number as itself or, with `every`, a date as the number of its day."""

    def __init__(self, tokens: Sequence[str], every: str | None) -> None:
        super().__init__(tokens)
        self.every = every

    def _code_digits(self, texts: Sequence[str]) -> Floats:
        numbers = np.fromiter(map(float, texts), float, len(texts))
        years = numbers // 10_000
        may_be_date = (years >= _LIKELY_YEARS.start) & (years < _LIKELY_YEARS.stop)
        return np.where(may_be_date | (self.every is not None), math.nan, numbers)

    def _interpret(self, text: str, decimal_comma: bool) -> Meaning:
        number = exact_value(text, decimal_comma)
        if number is not None and (abs(number) >= 10**_MOST_DIGITS or number != number.to_integral_value()):
            number = None
        missing = self._as_missing(text, decimal_comma) if number is None or number < 0 else None
        if missing is not None:
            return missing
        day = self._day(state_name(text, decimal_comma))
        if self.every is not None:
            if day is None:
                fix = "Write it as 2025-01-31, with the year first. If times are whole numbers, remove `every`."
                return Rejection("which is not a date", fix, may_be_missing=False, once_per_column=True)
            return day.toordinal()
        if day is not None:
            fix = "Add `every: day`, `week` or `month` to the model's `sequence`."
            return Rejection("which looks like a date", fix, may_be_missing=False, once_per_column=True)
        if number is None:
            fix = "Number the steps 1, 2, 3, or write dates as 2025-01-31 and add `every` to the model's `sequence`."
            reason = f"which is not a whole number of at most {_MOST_DIGITS} digits"
            return Rejection(reason, fix, may_be_missing=False, once_per_column=True)
        return float(number)

    def _day(self, text: str) -> date | None:
        """The day as it is written: a time of day and its zone are left aside."""
        if _MONTH_ALONE.fullmatch(text) and self.every in ("month", None):
            text += "-01"
        text = _YEAR_FIRST.sub(lambda match: f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}", text)
        try:
            day = datetime.fromisoformat(text.removesuffix(" UTC")).date()
        except ValueError:
            return None
        is_mere_number = text.isdigit() and not (len(text) == len("20250131") and day.year in _LIKELY_YEARS)
        return None if is_mere_number else day
