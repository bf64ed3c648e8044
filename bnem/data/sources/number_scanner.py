"""The fast path for columns of numbers: plain cells go straight from the file's bytes to floats.

A plain cell is [sign] digits [. digits] [e [sign] digits]. Its float is the nearest one, as with Python's `float`.
A cell stays text if it is not plain, or if the nearest float is in any doubt. So does the first cell of each *shape*
in a chunk, such as 1.5 or 12.500, so that the checks on how numbers are spelled see every kind that occurs.
"""

from fractions import Fraction

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.sources.parser import Dialect, Parsed
from bnem.data.sources.scanner import end_of_plain_cell, end_of_quoted_cell, padded, scan, unquoted, words_of
from bnem.data.text import NumberTests, TextColumn
from bnem.runtime.jit import inlined, int64, kernel_never_interpreted, subkernel, unsigned

_LF, _CR, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO, _LOWER_E, _UPPER_E = b'\n\r"+-.0eE'

_WORD = 8  # bytes
_EVERY_BYTE = 0x0101010101010101  # a 1 in each byte of a word
_EIGHT_ZEROS = _ZERO * _EVERY_BYTE
_LOW_HALVES = 0x0F * _EVERY_BYTE  # of the bytes; that of a digit is its value

_SHORT = 7  # bytes; so many fit in one integer along with their count
_MOST_DIGITS = 19  # from the first that is not 0; these fit in 64 bits
_LARGEST_POWER = 99  # of ten, either way
_LONGEST_PART = 32  # a plain cell has fewer digits than this on either side of its point
_MOST_EXPONENT_DIGITS = 3
_NO_EXPONENT = 10**_MOST_EXPONENT_DIGITS  # puts any number past the largest power
_SHAPES = _LONGEST_PART * _LONGEST_PART * 8  # the digits on either side, and three things that a cell has or lacks

_LARGEST_EXACT_INTEGER = 2**53
_LARGEST_EXACT_POWER = 22
_SPLITTER = 2.0**27 + 1  # cuts a float into two halves whose products are exact
_DOUBT = 1 + 2.0**-30  # far more than the relative error of a remainder in `_nearest_float`


def _powers_of_ten() -> Floats:
    """[power + _LARGEST_POWER, 2]: the float nearest to ten to that power, and what it leaves out."""
    exact = [Fraction(10) ** power for power in range(-_LARGEST_POWER, _LARGEST_POWER + 1)]
    return np.array([(float(value), float(value - Fraction(float(value)))) for value in exact])


_POWERS = _powers_of_ten()


def scan_with_numbers(text: str, dialect: Dialect, tests: NumberTests) -> Parsed | None:
    """As `scan`, but in the columns that have a test, the plain cells that pass it are given as numbers."""
    fields = [field for field in dialect.columns if field in tests]
    parsed = scan(text, dialect._replace(columns=[field for field in dialect.columns if field not in tests]))
    if parsed is None:
        return None
    raw = padded(text)
    wanted = np.full(dialect.width, -1)
    wanted[fields] = np.arange(len(fields))
    values = np.empty((len(fields), len(parsed.lines)))
    starts = np.empty(values.shape, np.int32)
    ends = np.empty(values.shape, np.int32)
    shapes = np.empty(values.shape, np.int16)
    data = np.frombuffer(raw, np.uint8)
    _scan_numbers(data, words_of(raw), ord(dialect.delimiter), wanted, _POWERS, values, shapes, starts, ends)

    for column, field in enumerate(fields):
        needs_text = ~tests[field](values[column]) & (ends[column] > starts[column])
        _mark_first_of_each_shape(shapes[column], np.zeros(_SHAPES, bool), needs_text)
        cells = _cells_between(raw, starts[column, needs_text], ends[column, needs_text])
        parsed.columns[field] = cells.spread(needs_text)
        values[column, needs_text] = np.nan
        parsed.numbers[field] = values[column]
    return parsed


def _cells_between(raw: bytes, starts: Ints, ends: Ints) -> TextColumn:
    """The cells at these places. A short one, such as NA, is decoded only once however often it occurs."""
    lengths = (ends - starts).astype(np.int64)
    short_lengths = np.minimum(lengths, _SHORT)
    short_bytes = words_of(raw)[starts] & ((1 << 8 * short_lengths) - 1)
    keys = np.where(lengths <= _SHORT, short_bytes | (short_lengths << 8 * _SHORT), -1 - starts)
    _, first_of_key, key_numbers = np.unique(keys, return_index=True, return_inverse=True)
    firsts, which = np.unique(first_of_key[key_numbers], return_inverse=True)  # now in order of appearance
    spans = zip(starts[firsts].tolist(), ends[firsts].tolist())
    decoded = TextColumn.of(unquoted([raw[start:end].decode(errors="surrogatepass") for start, end in spans]))
    return TextColumn(decoded.texts, decoded.which[which])


@kernel_never_interpreted
def _mark_first_of_each_shape(shapes: Ints, seen: Bools, needs_text: Bools) -> None:
    """Mark the first unmarked cell of each shape. A marked one, such as the token -99, may be no number at all."""
    for row in range(len(shapes)):
        shape = shapes[row]
        if shape and not seen[shape] and not needs_text[row]:
            seen[shape] = True
            needs_text[row] = True


@kernel_never_interpreted
def _scan_numbers(
    data: Ints,
    words: Ints,
    delimiter: int,
    wanted: Ints,  # [field]: its column, or -1 to skip it
    powers: Floats,
    values: Floats,  # [column, row]: NaN for a cell that stays text
    shapes: Ints,  # [column, row]: 0 for a cell that is not plain
    starts: Ints,  # [column, row]: where the cell is in the text
    ends: Ints,
) -> None:
    """Fill the last four arrays, from a text that `scan` has found regular."""
    at = 0
    for row in range(values.shape[1]):
        if len(wanted) > 1:  # with one column, an empty line is a row
            while data[at] == _LF or data[at] == _CR:
                at += 1
        for field in range(len(wanted)):
            start = at
            quotes = 0  # on either side
            if data[unsigned(start)] == _QUOTE:
                quotes = 1
                end = end_of_quoted_cell(data, start)
            else:
                end = end_of_plain_cell(words, start, delimiter)
            at = end + 2 if data[unsigned(end)] == _CR else end + 1

            column = wanted[field]
            if column < 0:
                continue
            value, shape = _plain_number(data, words, start + quotes, end - quotes, powers)
            shapes[unsigned(column), unsigned(row)] = shape
            values[unsigned(column), unsigned(row)] = value
            starts[unsigned(column), unsigned(row)] = start
            ends[unsigned(column), unsigned(row)] = end


@inlined
def _plain_number(data: Ints, words: Ints, start: int, end: int, powers: Floats) -> tuple[float, int]:
    """The value of a cell and the number of its shape, or NaN and 0."""
    first = data[unsigned(start)]
    sign = 1.0 - 2.0 * (first == _MINUS)  # signs come at random, so a branch would often be mispredicted
    digits_start = start + ((first == _MINUS) | (first == _PLUS))
    at, digits = _read_digits(data, digits_start, end, unsigned(0))
    before = at - digits_start

    after = 0
    has_point = at < end and data[unsigned(at)] == _POINT
    if has_point:
        at += 1
        while at + _WORD <= end and _are_digits(words[unsigned(at)]):
            digits = digits * unsigned(10**_WORD) + unsigned(_eight_digits(words[unsigned(at)]))
            at += _WORD
        at, digits = _read_digits(data, at, end, digits)
        after = at - digits_start - before - 1
    if before + after == 0 or max(before, after) >= _LONGEST_PART:
        return np.nan, 0
    if before + after > _MOST_DIGITS and before + after - _leading_zeros(data, digits_start, at) > _MOST_DIGITS:
        return np.nan, 0

    power = -after
    has_exponent = at < end
    if has_exponent:
        power += _exponent(data, at, end)
    if abs(power) > _LARGEST_POWER:
        return np.nan, 0

    starts_with_zero = data[unsigned(digits_start)] == _ZERO
    shape = 8 * (before * _LONGEST_PART + after) + 4 * has_point + 2 * has_exponent + starts_with_zero
    return sign * _nearest_float(digits, power, powers), shape


@inlined
def _read_digits(data: Ints, start: int, end: int, number: int) -> tuple[int, int]:
    """Where a run of digits stops, and the unsigned `number` with those digits appended."""
    at = start
    while at < end:
        digit = unsigned(data[unsigned(at)]) - unsigned(_ZERO)
        if digit > unsigned(9):
            break
        number = number * unsigned(10) + digit
        at += 1
    return at, number


@inlined
def _are_digits(word: int) -> bool:
    """Whether all of a word's bytes are digits. Only these lie in 0x30 to 0x3F, and still do when 6 is added."""
    high_halves = ~_LOW_HALVES
    return word & high_halves == _EIGHT_ZEROS and (word + 6 * _EVERY_BYTE) & high_halves == _EIGHT_ZEROS


@inlined
def _eight_digits(word: int) -> int:
    """The number that a word of digits spells. Each step joins neighbours; the first digit is the lowest byte."""
    ones = word & _LOW_HALVES
    twos = (ones * 10 + (ones >> 8)) & 0x00FF00FF00FF00FF
    fours = (twos * 100 + (twos >> 16)) & 0x0000FFFF0000FFFF
    return (fours * 10_000 + (fours >> 32)) & 0x00000000FFFFFFFF


@subkernel
def _leading_zeros(data: Ints, start: int, end: int) -> int:
    """How many zeros a number starts with, on both sides of its point."""
    zeros = 0
    for at in range(start, end):
        if data[at] == _ZERO:
            zeros += 1
        elif data[at] != _POINT:
            break
    return zeros


@subkernel
def _exponent(data: Ints, start: int, end: int) -> int:
    """The exponent that a text such as e-05 spells, or else _NO_EXPONENT."""
    if data[start] != _LOWER_E and data[start] != _UPPER_E:
        return _NO_EXPONENT
    sign = data[start + 1]
    digits_start = start + 2 if sign in (_MINUS, _PLUS) else start + 1
    at, size = _read_digits(data, digits_start, end, unsigned(0))
    if at != end or not 0 < end - digits_start <= _MOST_EXPONENT_DIGITS:
        return _NO_EXPONENT
    return -int64(size) if sign == _MINUS else int64(size)


@subkernel
def _nearest_float(digits: int, power: int, powers: Floats) -> float:
    """The float nearest to `digits` times ten to the `power`, or NaN if that is too close to call."""
    high = float(digits)
    if digits <= unsigned(_LARGEST_EXACT_INTEGER) and -_LARGEST_EXACT_POWER <= power <= 0:
        return high / powers[_LARGEST_POWER - power, 0]  # both are exact, so there is only one rounding

    # Each factor is the sum of two floats, and so is their product, which is right to about 100 bits.
    low = float(int64(digits - unsigned(high)))
    ten_high = powers[_LARGEST_POWER + power, 0]
    ten_low = powers[_LARGEST_POWER + power, 1]
    product = high * ten_high
    rest = _rounding_error(high, ten_high, product) + (high * ten_low + low * ten_high)
    nearest = product + rest
    remainder = (product - nearest) + rest
    return nearest if nearest + remainder * _DOUBT == nearest else np.nan


@inlined
def _rounding_error(left: float, right: float, product: float) -> float:
    """Exactly what the float `product` lacks of `left` times `right` (Dekker, 1971)."""
    left_high = _SPLITTER * left - (_SPLITTER * left - left)
    right_high = _SPLITTER * right - (_SPLITTER * right - right)
    left_low = left - left_high
    right_low = right - right_high
    return left_high * right_high - product + left_high * right_low + left_low * right_high + left_low * right_low
