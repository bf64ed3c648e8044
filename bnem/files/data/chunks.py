"""A stream of bytes as chunks of whole lines."""

import codecs
import io
from collections.abc import Iterator
from typing import NamedTuple

from bnem.files.streams import READ_ERRORS, read_failure

CHUNK_BYTES = 2_000_000
MAX_ROW_LENGTH = 16_000_000


class Broken(NamedTuple):
    """Ends the chunks. It is yielded, not raised, because only the consumer knows the line."""

    reason: str


def line_chunks(stream: io.BufferedReader, encoding: str, limit: float = float("inf")) -> Iterator[str | Broken]:
    """Decodes at most `limit` bytes."""
    decoder, rest, finished = codecs.getincrementaldecoder(encoding)(), "", False
    while not finished:
        data, broken = _read(stream, int(min(CHUNK_BYTES, limit)))
        finished = len(data) < CHUNK_BYTES
        limit -= len(data)
        try:
            text = decoder.decode(data, finished and not broken)
        except UnicodeError as error:
            good = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            text = bytes(good).decode(encoding, "replace")
            broken = Broken(f"this is not {encoding} text. Name its encoding, as in --encoding cp1252 or utf-16.")
        text = rest + text
        end = len(text) if finished and not broken else _last_line_end(text)
        text, rest = text[:end], text[end:]
        if text:
            yield text
        if len(rest) > MAX_ROW_LENGTH:
            broken = Broken(f"this line is past the limit of {MAX_ROW_LENGTH:,} characters. Is the file CSV?")
        if broken:
            yield broken
            return


def _read(stream: io.BufferedReader, size: int) -> tuple[bytes, Broken | None]:
    parts = []
    try:
        while size and (part := stream.read1(size)):
            parts.append(part)
            size -= len(part)
    except READ_ERRORS as error:
        return b"".join(parts), Broken(read_failure(error))
    return b"".join(parts), None


def _last_line_end(text: str) -> int:
    # A final carriage return may be half of a CRLF.
    return text.rfind("\n") + 1 or text.rfind("\r", 0, -1) + 1


def count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")
