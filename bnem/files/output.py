"""Output that is whole or absent."""

import bz2
import contextlib
import gzip
import lzma
import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable
from typing import IO, Any

from bnem.errors import BnemError, SystemFailure

_unfinished: set[str] = set()


def remove_unfinished() -> None:
    """For a signal handler that is about to end the process."""
    for path in list(_unfinished):
        with contextlib.suppress(OSError):
            os.unlink(path)


def check_destination(path: str | None, inputs: Iterable[str] = ()) -> None:
    """Refuse a hopeless destination before the work is done, not after."""
    if path is None or path == "-":
        return
    if os.path.isdir(path) or not os.path.basename(path):
        raise BnemError(f"-o {path} is a folder. Name a file.")
    if path.lower().endswith((".zip", ".zst", ".parquet", ".xlsx")):
        raise BnemError(f"-o {path}: bnem writes text, plain or compressed as .gz, .bz2 or .xz. Change the suffix.")
    for source in inputs:
        with contextlib.suppress(OSError):
            status = os.fstat(0) if source == "-" else os.stat(source)
            if stat.S_ISREG(status.st_mode) and os.path.samestat(status, os.stat(path)):
                raise BnemError(f"-o {path} would replace the input file {source}. Name another file.")
    folder = os.path.dirname(os.path.realpath(path))
    if not _is_stream(path) and not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        reason = "is not writable" if os.path.isdir(folder) else "does not exist"
        raise SystemFailure(f"Cannot write {path}: its folder {reason}.")


def write_text(path: str | None, chunks: Iterable[str], hold_back: bool = False) -> None:
    """Replace a file atomically, or write to a stream: with `hold_back`, only once every chunk has been made."""
    try:
        if path is not None and path != "-" and not _is_stream(path):
            _replace(path, chunks)
            return
        with contextlib.ExitStack() as stack:
            stream = _standard_output() if path in (None, "-") else stack.enter_context(open(str(path), "ab"))
            if hold_back:
                held = stack.enter_context(tempfile.SpooledTemporaryFile(8_000_000))
                _write(held, chunks)
                held.seek(0)
                shutil.copyfileobj(held, stream)
            else:
                _write(stream, chunks)
            stream.flush()
    except BrokenPipeError:
        pass  # the reader has all that it wants
    except OSError as error:
        raise SystemFailure(f"Cannot write {path or 'the output'}: {error.strerror or error}.") from None


def _standard_output() -> IO[bytes]:
    if sys.stdout is None:
        raise SystemFailure("Cannot write the output: standard output is closed.")
    return sys.stdout.buffer


def _is_stream(path: str) -> bool:
    return path.startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(path) and not os.path.isfile(path))


def _write(stream: Any, chunks: Iterable[str]) -> None:
    for chunk in chunks:
        stream.write(chunk.encode(errors="backslashreplace"))


def _replace(path: str, chunks: Iterable[str]) -> None:
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".bnem-{secrets.token_hex(8)}.tmp")
    _unfinished.add(draft)
    try:
        with open(draft, "xb") as file:
            _inherit(target, draft)
            with _compressed(file, path.lower()) as stream:
                _write(stream, chunks)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
        _unfinished.discard(draft)


def _inherit(target: str, draft: str) -> None:
    if os.path.exists(target):
        status = os.stat(target)
        with contextlib.suppress(OSError, AttributeError):  # only root may give a file away
            os.chown(draft, status.st_uid, status.st_gid)
        os.chmod(draft, stat.S_IMODE(status.st_mode))


def _compressed(file: IO[bytes], name: str) -> contextlib.AbstractContextManager[Any]:
    if name.endswith(".gz"):
        return gzip.GzipFile("", "wb", 6, file, mtime=0)  # no name and no time, so the bytes repeat
    if name.endswith(".bz2"):
        return bz2.open(file, "wb")
    return lzma.open(file, "wb") if name.endswith(".xz") else contextlib.nullcontext(file)
