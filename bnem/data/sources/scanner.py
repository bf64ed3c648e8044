"""The fast path for large files: splits regular CSV and numbers each column's distinct cells.

It gives up on anything irregular (a wrong width, a cell that spans lines, a stray quote, a lone carriage return),
and parser.py then reads that chunk or says what is wrong with it.

The text is read a *word* of 8 bytes at a time. The distinct cells of all the columns share one hash table.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Ints, starts_of
from bnem.data.cases import Values
from bnem.data.sources.parser import Dialect, Parsed
from bnem.data.text import TextColumn
from bnem.runtime.jit import inlined, kernel_never_interpreted, subkernel, unsigned
from bnem.runtime.kernel_cache import is_worth_calling
from bnem.runtime.vectors import WINDOW, matching_bytes, set_bits, trailing_zeros

_LF, _CR, _QUOTE = b'\n\r"'

_WORD = 8  # bytes
_PADDING = b"\n" * _WORD
_BYTE_BITS = 8
_EVERY_BYTE = 0x0101010101010101  # a 1 in each byte of a word
_HIGH_BITS = 0x8080808080808080 - 2**64  # the top bit of each byte, as a signed word

_IRREGULAR = -1  # in place of a position or a number of rows
_MARKS_AT_ONCE = 8  # a loop over just those of a window would end unpredictably
_ROWS_AT_ONCE = 64  # whose text stays in the processor's cache while each column is numbered

# The fields of a slot in the hash table, which holds one distinct cell of one column.
_HEAD = 0  # its first word
_KEY = 1  # its length << _LENGTH_SHIFT, plus 1 + its column. 0 in an empty slot.
_START = 2  # where it is in the text
_NUMBER = 3  # among the distinct cells of its column
_SLOT_FIELDS = 4
_LENGTH_SHIFT = 32
_COLUMN_MASK = 2**_LENGTH_SHIFT - 1

_EXPECTED_STATES = 16  # in a column; the table starts with room for these
_GROWTH = 32  # a full table means scanning again, so it grows in large steps

# The hash multiplies by large odd numbers, and keeps the high bits of the product, which are the best mixed.
_KEY_MULTIPLIER = 0x1E3779B97F4A7C15
_BYTE_MULTIPLIER = 131
_LAST_MULTIPLIER = 0x2545F4914F6CDD1D
_HALF_WORD_BITS = 32
_HASH_SHIFT = 36

# Each column also remembers some recent cells that are shorter than a word, which spares most the hash table.
_RECENT_BITS = 7
_RECENT = 2**_RECENT_BITS
_RECENT_SHIFT = _WORD * _BYTE_BITS - _RECENT_BITS


class _Cells(NamedTuple):
    """Where the cells of a chunk lie, row by row."""

    before: Ints  # [row * width + field]: the position before its first byte
    after: Ints  # the position after its last
    lines: Ints  # [row]: its line, from 0
    line_count: int


class _ScannedColumn(TextColumn):
    """A column whose job has loaded the kernels anyway."""

    def look_up(self, values: Values, out: Values) -> None:
        if values.dtype == out.dtype == np.int16:  # any other type would be compiled again
            _look_up(values, self.which, out)
        else:
            super().look_up(values, out)


def scan(text: str, dialect: Dialect) -> Parsed | None:
    """The wanted columns of a chunk of whole lines, or None if it is irregular."""
    if not dialect.delimiter.isascii() or not text.endswith("\n"):
        return None
    raw = text.encode(errors="surrogatepass")
    cells = _plain_cells(raw, dialect) or _any_cells(raw + _PADDING, dialect)
    if cells is None or len(raw) < _WORD:
        return None

    data = np.frombuffer(raw, np.uint8)
    rows = len(cells.lines)
    fields = np.array(dialect.columns, np.int64)
    odd_length = rows | 1  # columns a power of two apart would compete for the processor's cache
    numbers = np.empty((len(fields), odd_length), np.int32)
    n_slots = _slots_for(_EXPECTED_STATES * len(fields))
    while True:
        slots = np.zeros((n_slots, _SLOT_FIELDS), np.int64)
        distinct = np.zeros(len(fields), np.int64)
        recent = np.zeros((len(fields), 2, _RECENT), np.int64)
        if _number(data, words_of(raw), cells, dialect.width, fields, slots, recent, distinct, numbers):
            break
        n_slots = min(_GROWTH * n_slots, _slots_for(2 * numbers.size))

    texts = _texts(raw, slots)
    texts_at = starts_of(distinct).tolist()
    columns: dict[int, TextColumn] = {
        field: _ScannedColumn(texts[texts_at[column] : texts_at[column + 1]], numbers[column, :rows])
        for column, field in enumerate(dialect.columns)
    }
    return Parsed(columns, cells.lines, cells.line_count)


def _plain_cells(raw: bytes, dialect: Dialect) -> _Cells | None:
    """The cells of a chunk that has no quote, carriage return or odd line. This is the quicker way."""
    bounds = np.empty(1 + len(raw) + _MARKS_AT_ONCE, np.int32)
    bounds[0] = -1
    rows = _find_separators(np.frombuffer(raw, np.uint8), ord(dialect.delimiter), dialect.width, bounds[1:])
    if rows == _IRREGULAR:
        return None
    count = rows * dialect.width
    return _Cells(bounds[:count], bounds[1 : count + 1], np.arange(rows), rows)


def _any_cells(raw: bytes, dialect: Dialect) -> _Cells | None:
    line_count = int(np.count_nonzero(np.frombuffer(raw, np.uint8) == _LF)) - _WORD
    most_rows = min(line_count, len(raw) // dialect.width + 1)
    before, after = np.empty((2, most_rows * dialect.width), np.int32)
    cells = _Cells(before, after, np.empty(most_rows, np.int64), line_count)
    rows = _split(np.frombuffer(raw, np.uint8), words_of(raw), ord(dialect.delimiter), dialect.width, cells)
    return None if rows == _IRREGULAR else cells._replace(lines=cells.lines[:rows])


def is_at_hand() -> bool:
    """False on an installation's first job, which should not compile the scanner for a file of modest size."""
    return is_worth_calling(_number)


def padded(text: str) -> bytes:
    """The text as bytes, and enough line ends that its last word can be read whole."""
    return text.encode(errors="surrogatepass") + _PADDING


def words_of(raw: bytes) -> Ints:
    """The word that starts at each byte."""
    return np.ndarray((len(raw) - _WORD + 1,), "<i8", raw, strides=(1,))


def unquoted(cells: Sequence[str]) -> list[str]:
    return [cell[1:-1].replace('""', '"') if cell.startswith('"') else cell for cell in cells]


def _slots_for(cells: int) -> int:
    """A power of two that so many distinct cells fill less than half of."""
    return 2 << cells.bit_length()


def _texts(raw: bytes, slots: Ints) -> list[str]:
    """The distinct cells without their quotes, by column and then by number."""
    slots = slots[slots[:, _KEY] != 0]
    slots = slots[np.lexsort((slots[:, _NUMBER], slots[:, _KEY] & _COLUMN_MASK))]
    starts = slots[:, _START]
    ends = starts + (slots[:, _KEY] >> _LENGTH_SHIFT)
    texts = [raw[start:end].decode(errors="surrogatepass") for start, end in zip(starts.tolist(), ends.tolist())]
    return unquoted(texts)


@kernel_never_interpreted
def _find_separators(data: Ints, delimiter: int, width: int, positions: Ints) -> int:
    """List the positions of the delimiters and line ends. Returns the number of rows, or _IRREGULAR."""
    count = lines = 0
    in_whole_windows = len(data) - len(data) % WINDOW
    for window in range(0, in_whole_windows, WINDOW):
        if matching_bytes(data, window, _QUOTE) | matching_bytes(data, window, _CR):
            return _IRREGULAR
        line_ends = matching_bytes(data, window, _LF)
        marks = line_ends | matching_bytes(data, window, delimiter)
        lines += set_bits(line_ends)
        end = count + set_bits(marks)
        while marks:
            for mark in range(_MARKS_AT_ONCE):  # what lands past the end is overwritten
                positions[unsigned(count + mark)] = window + trailing_zeros(marks)
                marks &= marks - 1  # clears the lowest bit
            count += _MARKS_AT_ONCE
        count = end
    for at in range(in_whole_windows, len(data)):
        if data[at] == _QUOTE or data[at] == _CR:
            return _IRREGULAR
        positions[count] = at
        count += data[at] == delimiter or data[at] == _LF
        lines += data[at] == _LF

    if count != lines * width:
        return _IRREGULAR
    for last_of_row in range(width - 1, count, width):
        if data[positions[last_of_row]] != _LF:
            return _IRREGULAR
    return lines


@kernel_never_interpreted
def _look_up(values: Ints, which: Ints, out: Ints) -> None:
    for row in range(len(which)):
        out[row] = values[unsigned(which[row])]


@kernel_never_interpreted
def _split(data: Ints, words: Ints, delimiter: int, width: int, cells: _Cells) -> int:
    """Fill `cells`, and return the number of rows, or _IRREGULAR."""
    at = rows = line = 0
    while at < len(data) - _WORD:
        line += 1
        if data[at] == _CR and data[at + 1] == _LF:
            at += 1
        if data[at] == _LF and width > 1:  # an empty line, which is a row only if there is one column
            at += 1
            continue
        for field in range(width):
            start = at
            if data[unsigned(at)] == _QUOTE:
                at = end_of_quoted_cell(data, start)
                if at == _IRREGULAR:
                    return _IRREGULAR
            else:
                at = end_of_plain_cell(words, start, delimiter)
            cells.before[unsigned(rows * width + field)] = start - 1
            cells.after[unsigned(rows * width + field)] = at

            last = field == width - 1
            if last and data[unsigned(at)] == _CR:
                at += 1
            if data[unsigned(at)] != (_LF if last else delimiter):
                return _IRREGULAR
            at += 1
        cells.lines[rows] = line - 1
        rows += 1
    return rows


@kernel_never_interpreted
def _number(
    data: Ints,
    words: Ints,
    cells: _Cells,
    width: int,
    fields: Ints,  # [column]
    slots: Ints,
    recent: Ints,  # [column, 2, place]: short cells, and their numbers
    distinct: Ints,  # [column]: how many distinct cells it has
    numbers: Ints,  # [column, row]: the number of its cell
) -> bool:
    """Fill the last four arrays. False if there are too few slots."""
    slots_used = 0
    for first_row in range(0, len(cells.lines), _ROWS_AT_ONCE):
        end_row = min(first_row + _ROWS_AT_ONCE, len(cells.lines))
        quick_end = min(end_row, len(cells.lines) - _WORD)  # in the last rows, a word may run past the text
        for column in range(len(fields)):
            field = fields[column]
            row = first_row
            while True:
                row = _number_recent(words, cells, width, field, recent[column], numbers[column], row, quick_end)
                if row == end_row:
                    break
                start = cells.before[unsigned(row * width + field)] + 1
                length = cells.after[unsigned(row * width + field)] - start
                head = words[unsigned(start)] if length >= _WORD else _short_cell(_word_at(words, start), length)
                key = (length << _LENGTH_SHIFT) | (column + 1)
                slot = _find_slot(slots, data, start, length, head, key)
                if slots[slot, _KEY] == 0:
                    slots_used += 1
                    if 2 * slots_used > len(slots):
                        return False
                    slots[slot, _HEAD] = head
                    slots[slot, _KEY] = key
                    slots[slot, _START] = start
                    slots[slot, _NUMBER] = distinct[column]
                    distinct[column] += 1
                numbers[unsigned(column), unsigned(row)] = slots[slot, _NUMBER]
                if length < _WORD:
                    recent[column, 0, _place_among_recent(head)] = head
                    recent[column, 1, _place_among_recent(head)] = slots[slot, _NUMBER]
                row += 1
    return True


@inlined
def _number_recent(
    words: Ints, cells: _Cells, width: int, field: int, recent: Ints, numbers: Ints, first_row: int, end_row: int
) -> int:
    """Number a column's cells for as long as they are recent ones. Returns the row at which that ends."""
    for row in range(first_row, end_row):
        start = cells.before[unsigned(row * width + field)] + 1
        length = cells.after[unsigned(row * width + field)] - start
        if length >= _WORD:
            return row
        cell = _short_cell(words[unsigned(start)], length)
        place = _place_among_recent(cell)
        if recent[0, place] != cell:
            return row
        numbers[unsigned(row)] = recent[1, place]
    return max(first_row, end_row)


@subkernel
def _word_at(words: Ints, start: int) -> int:
    """The word that starts at a byte, or as much of it as the text holds."""
    whole = min(start, len(words) - 1)
    return words[unsigned(whole)] >> _BYTE_BITS * (start - whole)


@subkernel
def _short_cell(word: int, length: int) -> int:
    """A cell that is shorter than a word, with a 1 in the byte behind it."""
    end = 1 << _BYTE_BITS * length
    return (word & (end - 1)) | end


@subkernel
def _place_among_recent(cell: int) -> int:
    return unsigned(cell * _LAST_MULTIPLIER) >> unsigned(_RECENT_SHIFT)


@inlined
def end_of_quoted_cell(data: Ints, start: int) -> int:
    """Just past the closing quote, or _IRREGULAR if the line ends first. A doubled quote closes and opens again."""
    at = start
    while data[unsigned(at)] == _QUOTE:
        at += 1
        while data[unsigned(at)] != _QUOTE:
            if data[unsigned(at)] == _LF or data[unsigned(at)] == _CR:
                return _IRREGULAR
            at += 1
        at += 1
    return at


@inlined
def end_of_plain_cell(words: Ints, start: int, delimiter: int) -> int:
    """Where the next delimiter or line ending is."""
    at = start
    step = _WORD
    while step == _WORD:
        word = words[unsigned(at)]
        marks = _mark_first(word, delimiter) | _mark_first(word, _LF) | _mark_first(word, _CR)
        step = trailing_zeros(marks) // _BYTE_BITS
        at += step
    return at


@inlined
def _mark_first(word: int, byte: int) -> int:
    """A word whose lowest set bit is in the first byte of `word` that equals `byte`. 0 if none does."""
    zeroed = word ^ (byte * _EVERY_BYTE)
    return (zeroed - _EVERY_BYTE) & ~zeroed & _HIGH_BITS  # subtracting 1 turns a top bit on only in a zero byte


@inlined
def _find_slot(slots: Ints, data: Ints, start: int, length: int, head: int, key: int) -> int:
    """The slot that holds a cell, or else the empty one where it belongs. A taken slot sends it to the next."""
    mixed = head + key * _KEY_MULTIPLIER
    for byte in range(_WORD, length):
        mixed = mixed * _BYTE_MULTIPLIER + data[unsigned(start + byte)]
    hashed = (mixed ^ (mixed >> _HALF_WORD_BITS)) * _LAST_MULTIPLIER >> _HASH_SHIFT
    while True:
        slot = unsigned(hashed & (len(slots) - 1))
        if slots[slot, _KEY] == key and slots[slot, _HEAD] == head:
            difference = 0
            for byte in range(_WORD, length):
                difference |= data[unsigned(start + byte)] ^ data[unsigned(slots[slot, _START] + byte)]
            if difference == 0:
                break
        elif slots[slot, _KEY] == 0:
            break
        hashed += 1
    return slot
