"""Opening a path or standard input as bytes, decompressed."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from typing import Any

from bnem.errors import BnemError

STANDARD_INPUT = "-"
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD_INPUT else os.fsencode(path).decode(errors="replace")


def can_reopen(path: str) -> bool:
    return path != STANDARD_INPUT and os.path.isfile(path) and not path.startswith("/dev/")


def read_failure(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno:
        return f"cannot be read: {error.strerror}."
    return f"the compressed file is truncated or damaged ({error}). Fetch or export it again."


def open_bytes(path: str, stack: ExitStack) -> io.BufferedReader:
    """Compression is told from the first bytes, since a pipe has no suffix."""
    try:
        if path == STANDARD_INPUT and sys.stdin is None:
            raise BnemError("<stdin>: standard input is closed.")
        stream: Any = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(open(path, "rb"))
        stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
        magic = stream.peek(10)
        if magic.startswith(b"\x1f\x8b"):
            stream = gzip.open(stream)
        elif magic.startswith(b"BZh") and magic[4:10] == b"1AY&SY":
            stream = bz2.open(stream)
        elif magic.startswith(b"\xfd7zXZ\0"):
            stream = lzma.open(stream)
        elif magic.startswith(b"\x28\xb5\x2f\xfd"):
            import pyarrow

            stream = io.BufferedReader(pyarrow.CompressedInputStream(stream, "zstd"))
        elif magic.startswith(b"PK\x03\x04"):
            stream = _only_member(path, zipfile.ZipFile(seekable(stream, stack)))
        elif magic.startswith(b"\xd0\xcf\x11\xe0"):
            raise _workbook(path)
        stream.peek(1)
    except (*READ_ERRORS, RuntimeError, ValueError) as error:
        raise BnemError(f"{display_name(path)}: {read_failure(error)}") from None
    return stream


def seekable(stream: Any, stack: ExitStack) -> Any:
    if isinstance(stream, io.BufferedReader) and stream.seekable():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())
    shutil.copyfileobj(stream, copy)
    return copy


def _only_member(path: str, archive: zipfile.ZipFile) -> Any:
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise _workbook(path)
    if len(names) != 1:
        raise BnemError(f"{display_name(path)}: this archive holds {len(names)} files. Unpack it and name the files.")
    return archive.open(names[0])


def _workbook(path: str) -> BnemError:
    return BnemError(f"{display_name(path)}: this is a spreadsheet workbook. Save the sheet as CSV first.")
