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
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from bnem.data.sources.opening import files_of
from bnem.data.streams import is_data_file
from bnem.errors import BnemError, SystemFailure
from bnem.progress import announce

# The drafts of output files, which a signal that ends the process must not leave behind.

_drafts: set[str] = set()


@contextlib.contextmanager
def draft_at(path: str) -> Iterator[None]:
    """Whatever is still at `path` when the block ends, or when `remove_drafts` is called, is removed."""
    _drafts.add(path)
    try:
        yield
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        _drafts.discard(path)


def remove_drafts() -> None:
    """For a signal handler that is about to end the process."""
    for path in list(_drafts):
        with contextlib.suppress(OSError):
            os.unlink(path)


_STANDARD_OUTPUT = "-"
_HELD_IN_MEMORY = 8_000_000  # bytes; more than this is held back in a temporary file
_GZIP_LEVEL = 6


def check_destination(path: str | None, inputs: Iterable[str] = ()) -> None:
    """Refuse a hopeless destination before the work is done, not after."""
    if path is None or path == _STANDARD_OUTPUT:
        return
    if os.path.isdir(path) or not os.path.basename(path):
        raise BnemError(f"-o {path} is a folder. Name a file.")
    named = list(inputs)
    for source in [*named, *files_of(named)]:
        if _is_same_file(source, path):
            raise BnemError(f"-o {path} would replace the input file {source}. Name another file.")
        if os.path.isdir(source) and is_data_file(path) and Path(path).resolve().is_relative_to(Path(source).resolve()):
            raise BnemError(f"-o {path} would replace or join the data in the folder {source}. Name a file outside it.")
    if _is_stream(path):
        return
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise SystemFailure(f"Cannot write {path}: its folder does not exist.")
    if not os.access(folder, os.W_OK):
        raise SystemFailure(f"Cannot write {path}: its folder is not writable.")


def write_text(path: str | None, chunks: Iterable[str | bytes], hold_back: bool = False) -> None:
    """Replace a file atomically, or write to a stream: with `hold_back`, only once every chunk has been made."""
    try:
        if path is None or path == _STANDARD_OUTPUT:
            _send(_standard_output(), chunks, hold_back)
        elif _is_stream(path):
            with open(path, "ab") as stream:
                _send(stream, chunks, hold_back)
        else:
            _replace(path, chunks)
    except BrokenPipeError:
        pass  # the reader has all that it wants
    except OSError as error:
        raise SystemFailure(f"Cannot write {path or 'the output'}: {error.strerror or error}.") from None


def _is_same_file(source: str, path: str) -> bool:
    """Whether an input, which may be a redirected standard input, is the regular file at `path`."""
    try:
        status = os.fstat(0) if source == "-" else os.stat(source)
        return stat.S_ISREG(status.st_mode) and os.path.samestat(status, os.stat(path))
    except OSError:  # one of them does not exist
        return False


def _send(stream: IO[bytes], chunks: Iterable[str | bytes], hold_back: bool) -> None:
    if hold_back:
        with tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY) as held:
            _write(held, chunks)
            held.seek(0)
            shutil.copyfileobj(held, stream)
    else:
        _write(stream, chunks)
    stream.flush()


def _standard_output() -> IO[bytes]:
    if sys.stdout is None:
        raise SystemFailure("Cannot write the output: standard output is closed.")
    return sys.stdout.buffer


def _is_stream(path: str) -> bool:
    """Whether a path is a device or a pipe, which can be written to but not replaced."""
    return path.startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(path) and not os.path.isfile(path))


def _write(stream: IO[bytes], chunks: Iterable[str | bytes]) -> None:
    for chunk in chunks:
        stream.write(chunk if isinstance(chunk, bytes) else chunk.encode(errors="backslashreplace"))


def _replace(path: str, chunks: Iterable[str | bytes]) -> None:
    """Write a draft beside the file, and give it the file's name once it is safely on the disk."""
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".bnem-{secrets.token_hex(8)}.tmp")
    with draft_at(draft):
        with open(draft, "xb") as file:
            _copy_owner_and_mode(target, draft)
            with _compressed(file, path.lower()) as stream:
                _write(stream, chunks)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)


def _copy_owner_and_mode(target: str, draft: str) -> None:
    if os.path.exists(target):
        status = os.stat(target)
        with contextlib.suppress(OSError, AttributeError):  # only root may give a file away
            os.chown(draft, status.st_uid, status.st_gid)
        os.chmod(draft, stat.S_IMODE(status.st_mode))


def _compressed(file: IO[bytes], name: str) -> contextlib.AbstractContextManager[Any]:
    if name.endswith(".gz"):
        return gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)  # no name and no time, so the bytes repeat
    if name.endswith(".bz2"):
        return bz2.open(file, "wb")
    if name.endswith(".xz"):
        return lzma.open(file, "wb")
    return contextlib.nullcontext(file)


# Taking turns at a file that each job reads and then replaces.
#
# The operating system holds the lock, so it ends with the process, however that ends, and leaves nothing on the disk.

_POLL_SECONDS = 0.1


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Wait until no other job holds the file, and hold it inside the block. OSError if it cannot be locked."""
    while (descriptor := _try_lock(path)) is None:
        announce("waiting", f"for another job to finish with {path}")
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        os.close(descriptor)


if sys.platform == "win32":

    def _try_lock(path: str) -> int | None:
        """An open file cannot be replaced here, so the lock is a file beside it, which vanishes when it is closed."""
        try:
            return os.open(os.path.realpath(path) + ".lock", os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        except FileExistsError:
            return None

else:
    import fcntl

    def _try_lock(path: str) -> int | None:
        """A descriptor that holds the lock, or None if another job has it or has just replaced the file."""
        mode = os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY  # NFS locks only what is open for writing
        descriptor = os.open(path, mode)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return os.dup(descriptor)  # the copy keeps the lock
        except BlockingIOError:
            pass
        finally:
            os.close(descriptor)
        return None
