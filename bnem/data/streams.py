"""Reading a path or standard input: as decompressed bytes, and then as chunks of whole lines."""

import codecs
import importlib
import io
import math
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, NamedTuple, cast

from bnem import kernels
from bnem.errors import BnemError, Problem

STANDARD_INPUT = "-"
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
FOLDER_SUFFIXES = (
    *(".csv", ".tsv", ".tab", ".parquet", ".pq", ".jsonl", ".ndjson", ".arff", ".cas"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".dta", ".sav", ".zsav"),
)

# The bytes with which each kind of file starts.
_MARKS_BY_MODULE: dict[str, bytes | tuple[bytes, ...]] = {
    "gzip": b"\x1f\x8b",
    "bz2": tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)),
    "lzma": b"\xfd7zXZ\x00",
}
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_ZIP = b"PK\x03\x04"
_LONGEST_MARK = 10

_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}  # .xlsx and .ods files are zip archives that hold one of these


def display_name(path: str) -> str:
    """The path as messages show it."""
    return "<stdin>" if path == STANDARD_INPUT else os.fsencode(path).decode(errors="replace")


def can_reopen(path: str) -> bool:
    """Whether the path is an ordinary file, which unlike a pipe can be read twice."""
    return path != STANDARD_INPUT and os.path.isfile(path) and not path.startswith("/dev/")


def is_pipe(path: str) -> bool:
    """Whether the path is standard input, or something else that can be read only once."""
    return path == STANDARD_INPUT or (os.path.exists(path) and not os.path.isdir(path) and not can_reopen(path))


def read_errors(*others: type[Exception]) -> tuple[type[Exception], ...]:
    """What reading a file can raise, and any `others`. An `except` clause calls this only once something fails."""
    import lzma
    import zipfile
    import zlib

    return (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, *others)


def read_failure(error: Exception) -> str:
    """One of the `read_errors` in words, to follow the file's name."""
    if isinstance(error, OSError) and error.errno:
        return f"cannot be read: {error.strerror}."
    return f"the compressed file is truncated or damaged ({error}). Fetch or export it again."


def open_bytes(path: str, stack: ExitStack) -> io.BufferedReader:
    """A path or standard input as a stream of decompressed bytes, which `stack` closes."""
    try:
        file = _standard_input() if path == STANDARD_INPUT else stack.enter_context(open(path, "rb"))
        # The decompressors are no BufferedReaders, but they too have read, read1 and peek.
        stream = cast(io.BufferedReader, _decompressed(file, path, stack))
        stream.peek(1)  # so that a damaged start is reported here
    except read_errors(RuntimeError, ValueError) as error:
        raise BnemError(f"{read_failure(error)}", display_name(path)) from None
    return stream


def _standard_input() -> io.BufferedReader:
    if sys.stdin is None:
        raise BnemError("<stdin>: standard input is closed.")
    if isinstance(sys.stdin.buffer, io.BufferedReader):
        return sys.stdin.buffer
    return io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer))  # a program has replaced it with one that can't peek


def _decompressed(file: io.BufferedReader, path: str, stack: ExitStack) -> io.BufferedIOBase | IO[bytes]:
    """The file's content. Its compression is told from the first bytes, since a pipe has no suffix."""
    start = file.peek(_LONGEST_MARK)
    for module, marks in _MARKS_BY_MODULE.items():
        if start.startswith(marks):
            return cast(io.BufferedIOBase, importlib.import_module(module).open(file))
    if start.startswith(_ZSTANDARD):
        import pyarrow

        return io.BufferedReader(pyarrow.CompressedInputStream(file, "zstd"))
    if start.startswith(_ZIP):
        return _unzipped(path, seekable(file, stack))
    return file


def is_uncompressed(stream: io.BufferedReader) -> bool:
    """Whether a result of `open_bytes` reads its file or pipe directly."""
    return isinstance(stream, io.BufferedReader) and isinstance(stream.raw, io.FileIO)


def seekable(stream: io.BufferedReader, stack: ExitStack) -> IO[bytes]:
    """The stream itself if it is a plain file, and otherwise a temporary copy, which `stack` deletes."""
    if isinstance(stream, io.BufferedReader) and stream.seekable():
        return stream
    import shutil
    import tempfile

    copy = stack.enter_context(tempfile.TemporaryFile())
    shutil.copyfileobj(stream, copy)
    return copy


def _unzipped(path: str, file: IO[bytes]) -> IO[bytes]:
    """The one file in an archive, apart from folders and what macOS adds. A workbook is left as it is."""
    import zipfile

    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if _WORKBOOK_MEMBERS.intersection(names):
        file.seek(0)
        return file
    if len(names) != 1:
        raise BnemError(f"this archive holds {len(names)} files. Unpack it and name the files.", display_name(path))
    return archive.open(names[0])


def format_suffix(path: str) -> str:
    """The suffix that names a file's format, in lower case: .csv for visits.CSV.gz."""
    stem, suffix = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if suffix in COMPRESSED_SUFFIXES else suffix


def is_data_file(path: str) -> bool:
    """Whether a file of this name counts among the data of its folder."""
    return format_suffix(path) in FOLDER_SUFFIXES


# From bytes to lines.


CHUNK_BYTES = 2_000_000
MAX_ROW_LENGTH = 16_000_000  # characters
BYTE_ORDER_MARK = "\ufeff"
FILLER = "\x1a \t\xa0"  # a line of only these is blank; the first is the end-of-file mark of DOS

_SHORT_LINE = 10_000  # bytes
_LINE_END = re.compile(r"\r\n?|\n")


class PlainLines(NamedTuple):
    """Whole lines of ASCII without quotes, which the scanner reads undecoded."""

    data: bytes
    line_count: int


# A Problem says why the text cannot be read further. It is yielded, not raised, since only the consumer knows the line.
Chunk = str | PlainLines
Chunks = Iterator[Chunk | Problem]


def text_of(chunk: Chunk) -> str:
    """A chunk as a string."""
    return chunk if isinstance(chunk, str) else chunk.data.decode()


def encoding_of(stream: io.BufferedReader, named: str) -> str:
    """The encoding that was named. The default yields to UTF-16's byte-order mark, which Excel's Unicode text has."""
    is_marked = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "utf-16" if is_marked and named == "utf-8" else named


def line_chunks(stream: io.BufferedReader, encoding: str, limit: float = math.inf) -> Chunks:
    """The text of the next `limit` bytes, in chunks that end where a line does. After a fault comes only a Problem."""
    encoding = encoding_of(stream, encoding)
    decoder = codecs.getincrementaldecoder(encoding)()
    open_line = ""  # the start of a line whose end is still to be read
    while True:
        data, broken = _read(stream, int(min(CHUNK_BYTES, limit)))
        limit -= len(data)
        is_last = len(data) < CHUNK_BYTES and not broken
        is_whole = not (open_line or broken or is_last) and data.endswith(b"\n")
        may_be_plain = is_whole and encoding == "utf-8" and not decoder.getstate()[0]
        if may_be_plain and (line_count := kernels.count_plain_lines(data)):
            yield PlainLines(data, line_count)
            continue
        try:
            text = open_line + decoder.decode(data, final=is_last)
        except UnicodeError as error:
            text = open_line + _text_before(error, encoding)
            broken = Problem(f"this is not {encoding} text. Name its encoding, as in --encoding cp1252 or utf-16.")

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
            broken = Problem(f"this line is past the limit of {MAX_ROW_LENGTH:,} characters. Is the file CSV?")
        if broken:
            yield broken
            return


def numbered_lines(stream: io.BufferedReader, name: str, encoding: str) -> Iterator[tuple[int, str]]:
    """Each line of the file called `name`, after its number from 1."""
    number = 0
    for chunk in line_chunks(stream, encoding):
        if isinstance(chunk, Problem):
            raise BnemError(chunk.message, name, number + 1)
        for line in io.StringIO(text_of(chunk), newline=""):
            number += 1
            yield number, line.removeprefix(BYTE_ORDER_MARK)


def without_trailing_blanks(chunks: Chunks) -> Chunks:
    """The chunks without the blank lines at the end of the last. Blank lines are held back until some text follows."""
    held: list[str] = []
    for chunk in chunks:
        if isinstance(chunk, Problem):
            yield from held
            yield chunk
            return
        chunk = text_of(chunk).replace("\r\r\n", "\r\n")  # one line end, which was translated twice on Windows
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


def _read(stream: io.BufferedReader, size: int) -> tuple[bytes, Problem | None]:
    """Up to `size` bytes and the rest of a short line, and the fault that cut them short, if any."""
    parts = []
    try:
        if size and is_uncompressed(stream) and stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            start = stream.tell()  # look ahead for the line's end, so that there is one part and nothing to join
            stream.seek(start + size - 1)
            size += len(stream.readline(_SHORT_LINE)[1:])
            stream.seek(start)
        while size > 0:
            part = stream.read1(size)  # read() would lose the good bytes before a fault
            if not part:
                break
            parts.append(part)
            size -= len(part)
            if not size and not part.endswith(b"\n"):
                parts.append(stream.readline(_SHORT_LINE))  # a chunk of whole lines need not be copied again
    except read_errors() as error:
        return b"".join(parts), Problem(read_failure(error))
    return b"".join(parts), None


def _last_line_end(text: str) -> int:
    """The length of the whole lines at the start of a text."""
    if "\n" in text:
        return text.rfind("\n") + 1
    return text.rfind("\r", 0, -1) + 1  # not a final carriage return, which may be half of a CRLF


def count_lines(text: str) -> int:
    """The number of line ends, of any of the three kinds."""
    return text.count("\n") + text.count("\r") - text.count("\r\n")
