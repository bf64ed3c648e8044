"""A CSV file, or a range of its bytes, as blocks of text."""

import io
import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from bnem.data.columns import Header
from bnem.data.options import ReadOptions
from bnem.data.sources.chunks import (
    BYTE_ORDER_MARK,
    CHUNK_BYTES,
    MAX_ROW_LENGTH,
    Broken,
    Chunks,
    count_lines,
    line_chunks,
    without_trailing_blanks,
)
from bnem.data.sources.layout import HEADER_WINDOW, find_layout
from bnem.data.sources.parser import Dialect, Parsed, parse, unpadded
from bnem.data.sources.scanner import scan
from bnem.data.streams import can_reopen, open_bytes
from bnem.data.text import NumberTests, TextBlock
from bnem.errors import BnemError, Place, Problems
from bnem.threads import ordered_map

FLOATS_FROM = 1_000_000  # characters; in fewer, reading plain numbers straight as floats does not repay importing Arrow


class ByteRange(NamedTuple):
    """A range of a file's bytes that holds whole lines."""

    start: int
    end: int
    lines_before: int


class CsvSource:
    """A CSV file or pipe. Opening it reads only enough to find the header.

    Setting `span` to a result of `split` narrows it to that part of the file.
    """

    def __init__(
        self, path: str, place: Place, stream: io.BufferedReader, wanted: Sequence[str], options: ReadOptions
    ) -> None:
        self.path = path
        self.options = options
        self.name = place.name
        self.span: ByteRange | None = None
        is_uncompressed = isinstance(stream, io.BufferedReader) and isinstance(stream.raw, io.FileIO)

        chunks = line_chunks(stream, options.encoding)
        head = self._take_head(chunks)
        self._is_large = len(head) >= FLOATS_FROM
        self.layout = find_layout(head, self.name, wanted, options)
        self.header = Header(
            self.layout.names, place._replace(line=self.layout.line), decimal_comma=self.layout.delimiter != ","
        )
        # With one column, only the rest of the file can tell whether an empty line is a row.
        self.splittable = can_reopen(path) and options.is_utf8 and is_uncompressed and self.layout.width > 1
        # A file is opened again when its turn comes, so that thousands of them can be named at once. A pipe cannot be.
        self._pipe = None if can_reopen(path) else self._after_header(head, chunks)

    def _take_head(self, chunks: Chunks) -> str:
        """Take enough text from the start of the chunks to hold the header."""
        head = ""
        for chunk in chunks:
            if isinstance(chunk, Broken):
                raise BnemError(chunk.reason, self.name, count_lines(head) + 1)
            head += chunk
            if len(head) > MAX_ROW_LENGTH or _has_lines(head, _head_lines()):
                break
        return head.lstrip(BYTE_ORDER_MARK)

    def _after_header(self, head: str, rest: Chunks) -> Chunks:
        """The chunks of data rows, given the head and the chunks that follow it."""
        skipped = itertools.islice(io.StringIO(head, newline=""), self.layout.lines_before_data)
        data_start = sum(len(line) for line in skipped)
        if self.layout.width == 1 and data_start and head.startswith("\r\r\n", data_start - 1):
            data_start += 2  # the rest of a line end that was translated twice is no empty line
        return itertools.chain([head[data_start:]], rest)

    def _data_chunks(self, stack: ExitStack) -> Chunks:
        """The chunks of data rows, of the span if there is one."""
        if self._pipe is not None:
            return self._pipe
        stream = open_bytes(self.path, stack)
        if self.span is None:
            chunks = line_chunks(stream, self.options.encoding)
        else:
            chunks = line_chunks(stream, self.options.encoding, limit=self.span.end - self.span.start)
            if self.span.start > 0:
                stream.seek(self.span.start)
                return chunks
        return self._after_header(self._take_head(chunks), chunks)

    def _first_data_line(self) -> int:
        if self.span is not None and self.span.start > 0:
            return self.span.lines_before + 1
        return self.layout.lines_before_data + 1

    def blocks(
        self, columns: Sequence[int], threads: int, problems: Problems, numbers: NumberTests | None = None
    ) -> Iterator[TextBlock]:
        """The rows in order. A malformed one is reported and left out."""
        dialect = Dialect(self.layout.delimiter, len(self.layout.names), columns, self.options.pad_short_rows)
        line = self._first_data_line()  # then that of each chunk in turn
        with ExitStack() as stack:
            chunks = self._data_chunks(stack)
            if dialect.width == 1:
                chunks = without_trailing_blanks(chunks)
            for parsed in _parse_in_order(chunks, dialect, numbers if numbers and self._is_large else {}, threads):
                if isinstance(parsed, Broken):
                    problems.report(parsed.reason, self.name, line)
                    return
                for fault in parsed.faults:
                    problems.report(fault.message, self.name, line + fault.line)
                if len(parsed.lines):
                    multiline = 0 if parsed.multiline is None else line + parsed.multiline
                    yield TextBlock(parsed.columns, parsed.lines + line, multiline, parsed.numbers)
                line += parsed.line_count

    def split(self, bytes_per_span: int) -> list[ByteRange]:
        """Cut the file into spans of about this size. One may end inside a quoted cell, and reading it then fails."""
        spans = []
        lines = 0
        with open(self.path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            while file.tell() < size:
                start = file.tell()
                lines_before = lines
                while file.tell() < size:
                    data = file.read(min(CHUNK_BYTES, bytes_per_span)) + file.readline()
                    lines += count_lines(data.decode("latin-1"))  # any bytes are valid Latin-1
                    is_past_header = lines > _head_lines()
                    if is_past_header and file.tell() >= start + bytes_per_span:
                        break
                spans.append(ByteRange(start, file.tell(), lines_before))
        return spans


def _head_lines() -> int:
    """The lines that the header may reach: those on which it may start, and as many again for a quoted name."""
    return 2 * HEADER_WINDOW


def _has_lines(text: str, count: int) -> bool:
    """Whether a text has at least `count` whole lines. It looks no further than it must."""
    line_end = "\n" if "\n" in text else "\r"
    return len(text.split(line_end, maxsplit=count)) > count


def _parse_in_order(chunks: Chunks, dialect: Dialect, tests: NumberTests, threads: int) -> Iterator[Parsed | Broken]:
    """Parse several chunks at once, as if each started a row. One that did not is parsed again with the row's start."""

    def parse_text(text: str) -> Parsed:
        text = unpadded(text, dialect.delimiter)
        return scan(text, dialect, tests) or parse(text, dialect)  # the scanner declines whatever is irregular

    def parse_chunk(chunk: str | Broken) -> tuple[str, Parsed] | Broken:
        if isinstance(chunk, Broken):
            return chunk
        return chunk, parse_text(chunk)

    unfinished = ""
    for result in ordered_map(parse_chunk, chunks, threads):
        if isinstance(result, Broken):
            yield result
            return
        text, parsed = result
        if unfinished:
            parsed = parse_text(unfinished + text)
        yield parsed
        unfinished = parsed.unfinished
        if len(unfinished) > MAX_ROW_LENGTH:
            break
    if unfinished:
        yield Broken("a quote opens in this row and is never closed. Close it, or double a quote that is text.")
