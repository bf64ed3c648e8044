"""A CSV file, or a range of its bytes, as a source; and how its header and separator are found."""

import io
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from bnem.data.sources.base import EmptySource, FloatTests, Header, TextBlock, match_headers
from bnem.data.sources.csv_readers import Dialect, Parsed, csv, parse, scan, unpadded
from bnem.data.streams import (
    BYTE_ORDER_MARK,
    CHUNK_BYTES,
    MAX_ROW_LENGTH,
    Chunk,
    Chunks,
    can_reopen,
    count_lines,
    encoding_of,
    is_uncompressed,
    line_chunks,
    open_bytes,
    text_of,
    without_trailing_blanks,
)
from bnem.errors import BnemError, Place, Problem, Problems
from bnem.options import ReadOptions
from bnem.text import matcher_of
from bnem.threads import ordered_map

FLOATS_FROM = 1_000_000  # characters; in fewer, reading plain numbers straight as floats does not repay importing Arrow
_COLUMNS_PER_CHUNK = 250  # with more, a chunk has so few rows that the cost for each column outweighs that of the cells
_MOST_CHUNKS_JOINED = 8
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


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
        is_utf8 = options.is_utf8 and encoding_of(stream, options.encoding) == options.encoding

        chunks = line_chunks(stream, options.encoding)
        head = self._take_head(chunks)
        self._is_large = len(head) >= FLOATS_FROM
        self.layout = find_layout(head, self.name, wanted, options)
        self.header = Header(
            self.layout.names, place._replace(line=self.layout.line), decimal_comma=self.layout.delimiter != ","
        )
        # With one column, only the rest of the file can tell whether an empty line is a row.
        self.splittable = can_reopen(path) and is_utf8 and is_uncompressed(stream) and self.layout.width > 1
        # A file is opened again when its turn comes, so that thousands of them can be named at once. A pipe cannot be.
        self._pipe = None if can_reopen(path) else self._after_header(head, chunks)

    def _take_head(self, chunks: Chunks) -> str:
        """Take enough text from the start of the chunks to hold the header."""
        head = ""
        for chunk in chunks:
            if isinstance(chunk, Problem):
                raise BnemError(chunk.message, self.name, count_lines(head) + 1)
            head += text_of(chunk)
            if len(head) > MAX_ROW_LENGTH or len(_first_lines(head, _head_lines() + 1)) > _head_lines():
                break
        return head.lstrip(BYTE_ORDER_MARK)

    def _after_header(self, head: str, rest: Chunks) -> Chunks:
        """The chunks of data rows, given the head and the chunks that follow it."""
        skipped = _first_lines(head, self.layout.lines_before_data)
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
        self, columns: Sequence[int], threads: int, problems: Problems, float_tests: FloatTests | None = None
    ) -> Iterator[TextBlock]:
        """The rows in order. A malformed one is reported and left out."""
        dialect = Dialect(self.layout.delimiter, len(self.layout.names), columns, self.options.pad_short_rows)
        tests = float_tests if float_tests and self._is_large else {}
        line = self._first_data_line()  # then that of each chunk in turn
        with ExitStack() as stack:
            chunks = self._data_chunks(stack)
            if dialect.width == 1:
                chunks = without_trailing_blanks(chunks)
            # Wide rows are parsed several chunks at a time, and so on fewer threads, to hold no more text at once.
            at_once = min(1 + dialect.width // _COLUMNS_PER_CHUNK, _MOST_CHUNKS_JOINED)
            if at_once > 1:
                chunks = _joined(chunks, at_once)
            for parsed in _parse_in_order(chunks, dialect, tests, threads // at_once):
                if isinstance(parsed, Problem):
                    problems.report(parsed.message, self.name, line)
                    return
                for fault in parsed.faults:
                    problems.report(fault.message, self.name, line + fault.line)
                if len(parsed.lines):
                    multiline = 0 if parsed.multiline is None else line + parsed.multiline
                    yield TextBlock(parsed.columns, parsed.lines + line, multiline, parsed.floats, parsed.numerals)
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


def _first_lines(text: str, count: int) -> list[str]:
    """So many lines, with their ends. It looks no further than it must."""
    return [line[0] for line in itertools.islice(_LINE.finditer(text), count)]


def _joined(chunks: Chunks, count: int) -> Chunks:
    """The same text, with `count` chunks made one."""
    while group := list(itertools.islice(chunks, count)):
        yield "".join(text_of(chunk) for chunk in group if not isinstance(chunk, Problem))
        yield from (chunk for chunk in group if isinstance(chunk, Problem))


def _parse_in_order(chunks: Chunks, dialect: Dialect, tests: FloatTests, threads: int) -> Iterator[Parsed | Problem]:
    """Parse several chunks at once, as if each started a row. One that did not is parsed again with the row's start."""

    def parse_text(text: Chunk) -> Parsed:
        if isinstance(text, str):
            text = unpadded(text, dialect.delimiter)
        return scan(text, dialect, tests) or parse(text_of(text), dialect)  # the scanner declines what is irregular

    def parse_chunk(chunk: Chunk | Problem) -> tuple[Chunk, Parsed] | Problem:
        if isinstance(chunk, Problem):
            return chunk
        return chunk, parse_text(chunk)

    unfinished = ""
    for result in ordered_map(parse_chunk, chunks, threads):
        if isinstance(result, Problem):
            yield result
            return
        text, parsed = result
        if unfinished:
            parsed = parse_text(unfinished + text_of(text))
        yield parsed
        unfinished = parsed.unfinished
        if len(unfinished) > MAX_ROW_LENGTH:
            break
    if unfinished:
        yield Problem("a quote opens in this row and is never closed. Close it, or double a quote that is text.")


# Finding the header and the separator.


SEPARATORS = ",;\t|"
HEADER_WINDOW = 50  # the header starts within this many lines


class Layout(NamedTuple):
    """A way to read a CSV file: the names of its columns, its separator, and where its data start."""

    names: Sequence[str]
    delimiter: str
    line: int  # of the header; 0 if there is none
    lines_before_data: int

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.names)


class _RowShape(NamedTuple):
    """What the rows of one table have in common."""

    delimiter: str
    width: int


def find_layout(head: str, name: str, wanted: Sequence[str], options: ReadOptions) -> Layout:
    """The layout of the file called `name`, whose text starts with `head`.

    The header is the earliest line that names most of `wanted`, or else the first that looks like a row of a table.
    """
    lines = _first_lines(head, _head_lines())
    if lines and "\0" in lines[0]:
        raise BnemError(f"this is not {options.encoding} text. If it is CSV, try --encoding utf-16-le.", name, line=1)
    separators = options.delimiter or SEPARATORS
    if options.columns:
        delimiter = _delimiter_for_width(lines, separators, len(options.columns))
        return Layout(options.columns, delimiter, line=0, lines_before_data=0)

    by_names = _line_naming_most(_candidates(lines, separators), wanted)
    if by_names is not None:
        return by_names
    candidates = list(_candidates(lines, separators))
    if not candidates:
        raise EmptySource("the file is empty, so there are no cases.", name)
    return _first_table_row(candidates)


def header_row(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The index of the header among the rows of a sheet, found as it is among the lines of a CSV file."""
    filled = ((index, row) for index, row in enumerate(rows) if any(row))
    candidates = [[Layout(row, "", index + 1, index + 1)] for index, row in itertools.islice(filled, HEADER_WINDOW)]
    if not candidates:
        return 0
    layout = _line_naming_most(candidates, wanted) or _first_table_row(candidates)
    return layout.line - 1


def _candidates(lines: list[str], separators: str) -> Iterator[list[Layout]]:
    """For each line that is not empty, the layout that each separator gives if that line is the header."""
    for index, line in enumerate(lines[:HEADER_WINDOW]):
        if not line.strip():
            continue
        layouts = []
        for separator in separators:
            reader = csv.reader([unpadded(line, separator), *lines[index + 1 :]], delimiter=separator)
            names = next(reader)
            layouts.append(Layout(names, separator, line=index + 1, lines_before_data=index + reader.line_num))
        yield layouts


def _delimiter_for_width(lines: list[str], separators: str, width: int) -> str:
    """For a file with no header: the separator that cuts its first row into `width` cells, or else into the most."""
    layouts = next(_candidates(lines, separators), None)
    if layouts is None:
        return separators[0]
    for layout in layouts:
        if layout.width == width:
            return layout.delimiter
    return max(layouts, key=lambda layout: layout.width).delimiter


def _line_naming_most(candidates: Iterable[list[Layout]], wanted: Sequence[str]) -> Layout | None:
    """The earliest line that names most of `wanted`. Of two separators that do equally well, the wider wins."""
    matcher = matcher_of(wanted)

    def count_named(layout: Layout) -> int:
        return len(match_headers(layout.names, matcher))

    best = None
    most_named = 0
    for layouts in candidates:
        layout = max(layouts, key=lambda layout: (count_named(layout), layout.width))
        if count_named(layout) > most_named:
            best = layout
            most_named = count_named(layout)
        if most_named == len(wanted):
            break
    return best


def _first_table_row(candidates: list[list[Layout]]) -> Layout:
    """The first line that has the table's shape and is mostly filled. This skips titles, even padded ones."""
    by_shape: dict[_RowShape, list[Layout]] = defaultdict(list)
    for layouts in candidates:
        for layout in layouts:
            by_shape[_RowShape(layout.delimiter, layout.width)].append(layout)

    # A separator that never occurs gives every line one cell, so that shape is the last resort.
    plausible = [shape for shape, rows in by_shape.items() if shape.width > 1 and len(rows) >= len(candidates) / 2]
    commonest = max(plausible or by_shape, key=lambda shape: (len(by_shape[shape]), shape.width))

    rows = by_shape[commonest]
    without_hint = [row for row in rows if not row.names[0].lower().startswith("sep=")]  # Excel's first line
    if without_hint:
        rows = without_hint
    most_filled = max(_filled_cells(row) for row in rows)
    for row in rows:
        if _filled_cells(row) > most_filled / 2:
            return row
    return rows[0]  # no cell is filled


def _filled_cells(layout: Layout) -> int:
    return sum(1 for cell in layout.names if cell.strip())
