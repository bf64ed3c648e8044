"""The fast path for large files: splits regular CSV and numbers each column's distinct cells in one sweep.

It gives up on anything irregular (a wrong width, a cell that spans lines, a stray quote, a lone carriage return),
and parser.py then reads that chunk or says what is wrong with it.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bnem.cases.cells import TextColumn
from bnem.files.data.parser import Dialect, Parsed
from bnem.runtime.arrays import Ints
from bnem.runtime.jit import kernel, unsigned

_LF, _CR, _QUOTE = b'\n\r"'
_EVERY_BYTE = 0x0101010101010101
_HIGH_BITS = -0x7F7F7F7F7F7F7F80
_IRREGULAR, _FULL = -1, -2
_HEAD, _KEY, _START, _NUMBER = range(4)  # a slot: the first 8 bytes; length and column; position; index in the column


def scan(text: str, dialect: Dialect) -> Parsed | None:
    if not dialect.delimiter.isascii() or not text.endswith("\n"):
        return None
    raw = (text + "\n" * 8).encode(errors="surrogatepass")
    data = np.frombuffer(raw, np.uint8)
    words = np.ndarray((len(raw) - 7,), "<i8", raw, strides=(1,))  # the 8 bytes from each position
    line_count = int(np.count_nonzero(data == _LF)) - 8
    most_rows = min(line_count, len(raw) // dialect.width + 1)
    wanted = np.full(dialect.width, -1)
    wanted[list(dialect.columns)] = np.arange(len(dialect.columns))
    index, lines = np.empty((len(dialect.columns), (most_rows + 1) | 1), np.int32), np.empty(most_rows, np.int64)
    rows, size = _FULL, 2 << (16 * len(dialect.columns)).bit_length()
    while rows == _FULL:
        slots, distinct = np.zeros((size, 4), np.int64), np.zeros(len(dialect.columns), np.int64)
        rows = _scan(data, words, ord(dialect.delimiter), wanted, slots, distinct, index, lines)
        size = min(32 * size, 4 << index.size.bit_length())
    if rows == _IRREGULAR:
        return None
    slots = slots[slots[:, _KEY] != 0]
    slots = slots[np.lexsort((slots[:, _NUMBER], slots[:, _KEY] & 0xFFFFFFFF))]
    spans = zip(slots[:, _START].tolist(), (slots[:, _START] + (slots[:, _KEY] >> 32)).tolist())
    texts = [raw[start:end].decode(errors="surrogatepass") for start, end in spans]
    if '"' in text:
        texts = [cell[1:-1].replace('""', '"') if cell.startswith('"') else cell for cell in texts]
    ends = np.cumsum(distinct).tolist()
    columns = zip(dialect.columns, [0, *ends], ends, index[:, :rows])
    return Parsed({at: TextColumn(texts[start:end], own) for at, start, end, own in columns}, lines[:rows], line_count)


@kernel
def _scan(
    data: Ints, words: Ints, delimiter: int, wanted: Ints, slots: Ints, distinct: Ints, index: Ints, lines: Ints
) -> int:
    at = rows = line = used = 0
    while at < len(data) - 8:
        line += 1
        if data[at] == _LF or (data[at] == _CR and data[at + 1] == _LF):
            at += 1 + (data[at] == _CR)
            continue
        for field in range(len(wanted)):
            start = at
            if data[unsigned(at)] == _QUOTE:
                while data[unsigned(at)] == _QUOTE:
                    at += 1
                    while data[unsigned(at)] != _QUOTE:
                        if data[unsigned(at)] == _LF or data[unsigned(at)] == _CR:
                            return _IRREGULAR
                        at += 1
                    at += 1
            else:
                step = 8
                while step == 8:  # (x - 1) & ~x marks the first zero byte of x
                    word = words[unsigned(at)]
                    a, b, c = word ^ (delimiter * _EVERY_BYTE), word ^ (_LF * _EVERY_BYTE), word ^ (_CR * _EVERY_BYTE)
                    stops = (a - _EVERY_BYTE) & ~a | (b - _EVERY_BYTE) & ~b | (c - _EVERY_BYTE) & ~c
                    step = trailing_zeros(stops & _HIGH_BITS) >> 3
                    at += step
            length, last = at - start, field == len(wanted) - 1
            if last and data[unsigned(at)] == _CR:
                at += 1
            if data[unsigned(at)] != (_LF if last else delimiter):
                return _IRREGULAR
            at += 1
            column = wanted[field]
            if column < 0:
                continue
            head = words[unsigned(start)] & ((1 << 8 * length) - 1 if length < 8 else -1)
            key = length << 32 | (column + 1)
            mixed = head + key * 0x1E3779B97F4A7C15
            for byte in range(8, length):
                mixed = mixed * 131 + data[unsigned(start + byte)]
            slot = (mixed ^ (mixed >> 32)) * 0x2545F4914F6CDD1D >> 36
            while True:
                own = unsigned(slot & (len(slots) - 1))
                if slots[own, _KEY] == key and slots[own, _HEAD] == head:
                    difference = 0
                    for byte in range(8, length):
                        difference |= data[unsigned(start + byte)] ^ data[unsigned(slots[own, _START] + byte)]
                    if not difference:
                        break
                elif not slots[own, _KEY]:
                    used += 1
                    if 2 * used > len(slots):
                        return _FULL
                    slots[own, _HEAD], slots[own, _KEY], slots[own, _START] = head, key, start
                    slots[own, _NUMBER] = distinct[column]
                    distinct[column] += 1
                    break
                slot += 1
            index[unsigned(column), unsigned(rows)] = slots[own, _NUMBER]
        lines[rows] = line - 1
        rows += 1
    return rows
