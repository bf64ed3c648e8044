"""The coders of the columns that say where a row belongs: its cluster, and its sequence."""

import hashlib
import math
import re
import unicodedata
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.coders import Coded, Coder, Meaning, Rejection
from bnem.text import numeral, state_name, trimmed, unguarded

_NO_CLUSTER = Rejection(
    "so its cluster is not known",
    "Give each row the label of its cluster, or remove such rows.",
    may_be_missing=False,
)
# What a spreadsheet leaves of a label. Rows of different subjects would share it.
_ERROR_CELL = re.compile(r"#[A-Z/0_]+[!?]|#N/A|#{3,}|Err:[0-9]{3}")
_ROUNDED = re.compile(r"[0-9](?:[.,][0-9]{1,5})?E\+[1-9][0-9]")


class Clusters(Coder):
    """Codes each label as a 64-bit hash of it, so that files and workers agree without sharing a list."""

    dtype = np.int64

    def _interpret(self, text: str, decimal_comma: bool) -> Meaning:
        if self._as_missing(text, decimal_comma) is not None:
            return _NO_CLUSTER
        return _lost_label(text) or label_number(text, decimal_comma)


def _lost_label(text: str) -> Rejection | None:
    """Why a cell tells no subjects apart, if a spreadsheet has spoilt it."""
    if _ERROR_CELL.fullmatch(trimmed(text)):
        fix = "Mend the formula and save the file again, or remove such rows."
        return Rejection("which is a spreadsheet's error and no label", fix, may_be_missing=False)
    if _ROUNDED.fullmatch(trimmed(text)):
        fix = "Format the column as text, and save it again from the original."
        return Rejection("which has lost its last digits", fix, may_be_missing=False, once_per_column=True)
    return None


def _label(text: str, decimal_comma: bool) -> str:
    """A label in one spelling: 7.0 is 7. But 1.10 is not 1.1, as a household's tenth member is not its first."""
    text = unguarded(trimmed(text))
    name = state_name(text, decimal_comma)
    number = numeral(text, decimal_comma)
    return number if number is not None and "." in name else name


def label_number(text: str, decimal_comma: bool = False) -> int:
    """A 64-bit hash of a label."""
    digest = hashlib.blake2b(_label(text, decimal_comma).encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


# A sequence's id and time are read as continuous columns beside the variables.

MOST_DIGITS = 15  # a float holds any such number exactly

# An id has 62 bits, so that as a float it is finite. For a label of digits, the lowest count its leading zeros.
_ID_MASK = 2**62 - 1
_ZERO_BITS = 4
_SPREAD = 0x2545F4914F6CDD1D  # odd, so that different numbers stay different, while they spread over all the bits


def _is_digits(text: str) -> bool:
    return text.isdigit() and text.isascii() and len(text) <= MOST_DIGITS


class Keys(Coder):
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


class SequenceIds(Keys):
    """Codes a label as a float that holds the bits of its hash. 1.0 is 1, but 007 is not 7."""

    def _code_digits(self, texts: Sequence[str]) -> Floats:
        numbers = np.fromiter(map(int, texts), np.int64, len(texts))
        zeros = np.array([len(text) - len(text.lstrip("0")) for text in texts], np.int64)
        return ((numbers * _SPREAD << _ZERO_BITS | zeros) & _ID_MASK).view(np.float64)

    def _interpret(self, text: str, decimal_comma: bool) -> Meaning:
        if lost := _lost_label(text):
            return lost
        label = _label(unicodedata.normalize("NFKC", text), decimal_comma)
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


def id_digits(id_number: int) -> str:
    """The digits of the label that has one of the `id_numbers`, if it is all digits."""
    spread, zeros = divmod(id_number >> 2, 2**_ZERO_BITS)
    modulus = (_ID_MASK + 1) >> _ZERO_BITS
    return "0" * zeros + str(spread * pow(_SPREAD, -1, modulus) % modulus).lstrip("0")
