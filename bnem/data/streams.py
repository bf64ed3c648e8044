"""Opening a path or standard input as bytes, decompressed."""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from typing import IO, cast

from bnem.errors import BnemError

STANDARD_INPUT = "-"
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
FOLDER_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".ndjson")
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

# The bytes with which each kind of file starts.
_GZIP = re.compile(rb"\x1f\x8b")
_BZIP2 = re.compile(rb"BZh.1AY&SY", re.DOTALL)
_XZ = re.compile(rb"\xfd7zXZ\x00")
_ZSTANDARD = re.compile(rb"\x28\xb5\x2f\xfd")
_ZIP = re.compile(rb"PK\x03\x04")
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


def read_failure(error: Exception) -> str:
    """One of the READ_ERRORS in words, to follow the file's name."""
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
    except (*READ_ERRORS, RuntimeError, ValueError) as error:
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
    if _GZIP.match(start):
        return gzip.open(file)
    if _BZIP2.match(start):
        return bz2.open(file)
    if _XZ.match(start):
        return lzma.open(file)
    if _ZSTANDARD.match(start):
        import pyarrow

        return io.BufferedReader(pyarrow.CompressedInputStream(file, "zstd"))
    if _ZIP.match(start):
        return _unzipped(path, seekable(file, stack))
    return file


def seekable(stream: io.BufferedReader, stack: ExitStack) -> IO[bytes]:
    """The stream itself if it is a plain file, and otherwise a temporary copy, which `stack` deletes."""
    if isinstance(stream, io.BufferedReader) and stream.seekable():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())
    shutil.copyfileobj(stream, copy)
    return copy


def _unzipped(path: str, file: IO[bytes]) -> IO[bytes]:
    """The one file in an archive, apart from folders and what macOS adds. A workbook is left as it is."""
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
