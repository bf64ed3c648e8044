"""A stream of bytes as chunks of whole lines."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from bnem.data.streams import READ_ERRORS, read_failure
from bnem.errors import BnemError

CHUNK_BYTES = 2_000_000
MAX_ROW_LENGTH = 16_000_000  # characters
BYTE_ORDER_MARK = "\ufeff"
FILLER = "\x1a \t\xa0"  # a line of only these is blank; the first is the end-of-file mark of DOS

_SHORT_LINE = 10_000  # bytes
_LINE_END = re.compile(r"\r\n?|\n")


class Broken(NamedTuple):
    """Why the text cannot be read any further. It is yielded, not raised: only the consumer knows the line."""

    reason: str


Chunks = Iterator[str | Broken]


def line_chunks(stream: io.BufferedReader, encoding: str, limit: float = math.inf) -> Chunks:
    """The text of the next `limit` bytes, in chunks that end where a line does. After a fault comes only a Broken."""
    decoder = codecs.getincrementaldecoder(encoding)()
    open_line = ""  # the start of a line whose end is still to be read
    while True:
        data, broken = _read(stream, int(min(CHUNK_BYTES, limit)))
        limit -= len(data)
        is_last = len(data) < CHUNK_BYTES and not broken
        try:
            text = open_line + decoder.decode(data, final=is_last)
        except UnicodeError as error:
            text = open_line + _text_before(error, encoding)
            broken = Broken(f"this is not {encoding} text. Name its encoding, as in --encoding cp1252 or utf-16.")

        if is_last and not broken:
            if text:
                yield text
            return
        end = _last_line_end(text)
        open_line = text[end:]
        text = text[:end]
        if text:
            yield text
        if len(open_line) > MAX_ROW_LENGTH:
            broken = Broken(f"this line is past the limit of {MAX_ROW_LENGTH:,} characters. Is the file CSV?")
        if broken:
            yield broken
            return


def numbered_lines(stream: io.BufferedReader, name: str, encoding: str) -> Iterator[tuple[int, str]]:
    """Each line of the file called `name`, after its number from 1."""
    number = 0
    for chunk in line_chunks(stream, encoding):
        if isinstance(chunk, Broken):
            raise BnemError(chunk.reason, name, number + 1)
        for line in io.StringIO(chunk, newline=""):
            number += 1
            yield number, line.removeprefix(BYTE_ORDER_MARK)


def without_trailing_blanks(chunks: Chunks) -> Chunks:
    """The chunks without the blank lines at the end of the last. Others are held back until some text follows."""
    held: list[str] = []
    for chunk in chunks:
        if isinstance(chunk, Broken):
            yield from held
            yield chunk
            return
        chunk = chunk.replace("\r\r\n", "\r\n")  # one line end, which was translated twice on Windows
        text_end = len(chunk.rstrip(FILLER + "\r\n"))
        if text_end == 0:
            held.append(chunk)
            continue
        line_end = _LINE_END.search(chunk, text_end)
        cut = line_end.end() if line_end else len(chunk)
        yield from held
        yield chunk[:cut]
        held = [chunk[cut:]]


def _text_before(error: UnicodeError, encoding: str) -> str:
    """What could be decoded before an error, so that the error gets the right line."""
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return bytes(error.object[: error.start]).decode(encoding, "replace")


def _read(stream: io.BufferedReader, size: int) -> tuple[bytes, Broken | None]:
    """Up to `size` bytes and the rest of a short line, and the fault that cut them short, if any."""
    parts = []
    try:
        while size > 0:
            part = stream.read1(size)  # read() would lose the good bytes before a fault
            if not part:
                break
            parts.append(part)
            size -= len(part)
            if not size and not part.endswith(b"\n"):
                parts.append(stream.readline(_SHORT_LINE))  # a chunk of whole lines need not be copied again
    except READ_ERRORS as error:
        return b"".join(parts), Broken(read_failure(error))
    return b"".join(parts), None


def _last_line_end(text: str) -> int:
    """The length of the whole lines at the start of a text."""
    if "\n" in text:
        return text.rfind("\n") + 1
    return text.rfind("\r", 0, -1) + 1  # not a final carriage return, which may be half of a CRLF


def count_lines(text: str) -> int:
    """The number of line ends, of any of the three kinds."""
    return text.count("\n") + text.count("\r") - text.count("\r\n")
