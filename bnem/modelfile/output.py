"""Writing an output file so that it is whole or absent, and locking one that several jobs replace in turn.

The command imports this as it starts, for its signal handler, so it must not import NumPy.
"""

import contextlib
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from bnem.errors import SystemFailure
from bnem.progress import announce

STANDARD_OUTPUT = "-"
_HELD_IN_MEMORY = 8_000_000  # bytes; more than this is held back in a temporary file
_GZIP_LEVEL = 6
_POLL_SECONDS = 0.1  # between tries for a lock

_drafts: set[str] = set()  # the paths of the files that are being written


def write_text(
    path: str | None, chunks: Iterable[str | bytes], hold_back: bool = False, check: Callable[[], None] = lambda: None
) -> None:
    """Replace a file atomically, or write to a stream: with `hold_back`, only once every chunk has been made.

    `check` is called at the last moment before a file is replaced, and may raise an error to keep it.
    """
    try:
        if path is None or path == STANDARD_OUTPUT:
            _send(_standard_output(), chunks, hold_back)
        elif is_stream(path):
            with open(path, "ab") as stream:
                _send(stream, chunks, hold_back)
        else:
            _replace(path, chunks, check)
    except BrokenPipeError:
        pass  # the reader has all that it wants
    except OSError as error:
        raise SystemFailure(f"Cannot write {path or 'the output'}: {error.strerror or error}.") from None


def _send(stream: IO[bytes], chunks: Iterable[str | bytes], hold_back: bool) -> None:
    if hold_back:
        import shutil
        import tempfile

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


def is_stream(path: str) -> bool:
    """Whether a path is a device or a pipe, which can be written to but not replaced."""
    return path.startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(path) and not os.path.isfile(path))


def is_file(path: str | None) -> bool:
    """Whether writing to a path would replace a file."""
    return path is not None and path != STANDARD_OUTPUT and os.path.isfile(path) and not is_stream(path)


def _write(stream: IO[bytes], chunks: Iterable[str | bytes]) -> None:
    for chunk in chunks:
        stream.write(as_bytes(chunk))


def as_bytes(chunk: str | bytes) -> bytes:
    """A chunk as it is written."""
    return chunk if isinstance(chunk, bytes) else chunk.encode(errors="backslashreplace")


def _replace(path: str, chunks: Iterable[str | bytes], check: Callable[[], None]) -> None:
    """Write a draft beside the file, and give it the file's name once it is safely on the disk."""
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".bnem-{os.urandom(8).hex()}.tmp")
    with _draft_at(draft):
        with open(draft, "xb") as file:
            _copy_owner_and_mode(target, draft)
            with _compressed(file, path.lower()) as stream:
                _write(stream, chunks)
            file.flush()
            os.fsync(file.fileno())
        check()
        os.replace(draft, target)


@contextmanager
def _draft_at(path: str) -> Iterator[None]:
    """Whatever is still at `path` when the block ends, or when `remove_drafts` is called, is removed."""
    _drafts.add(path)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)
        _drafts.discard(path)


def remove_drafts() -> None:
    """Delete the unfinished files. A signal handler calls this before it ends the process."""
    for path in list(_drafts):
        with contextlib.suppress(OSError):
            os.unlink(path)


def _copy_owner_and_mode(target: str, draft: str) -> None:
    if os.path.exists(target):
        status = os.stat(target)
        with contextlib.suppress(OSError, AttributeError):  # only root may give a file away
            os.chown(draft, status.st_uid, status.st_gid)
        os.chmod(draft, stat.S_IMODE(status.st_mode))


def _compressed(file: IO[bytes], name: str) -> contextlib.AbstractContextManager[Any]:
    if not name.endswith((".gz", ".bz2", ".xz")):
        return contextlib.nullcontext(file)
    import bz2
    import gzip
    import lzma

    if name.endswith(".gz"):
        return gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)  # no name and no time, so the bytes repeat
    return (bz2 if name.endswith(".bz2") else lzma).open(file, "wb")


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Wait until no other job holds the file, and hold it inside the block. OSError if it cannot be locked.

    The lock is on a hidden file beside it, since over SMB a locked file cannot be read through another descriptor.
    The operating system holds it, so it ends with the process, however that ends.
    """
    folder, name = os.path.split(os.path.realpath(path))
    lock = os.path.join(folder, f".{name}.lock")
    while (descriptor := _try_lock(lock)) is None:
        announce("waiting", f"for another job to finish with {path}")
        time.sleep(_POLL_SECONDS)
    try:
        with _draft_at(lock):
            yield
    finally:
        os.close(descriptor)


if sys.platform == "win32":

    def _try_lock(lock: str) -> int | None:
        """The lock is the file itself, which vanishes when it is closed."""
        try:
            return os.open(lock, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        except FileExistsError:
            return None

else:
    import fcntl

    def _try_lock(lock: str) -> int | None:
        """A descriptor that holds the lock, or None if another job has it or has just removed its file."""
        is_another_users = os.path.exists(lock) and not os.access(lock, os.W_OK)
        mode = os.O_RDONLY if is_another_users else os.O_RDWR  # NFS locks only what is open for writing
        descriptor = os.open(lock, mode | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), os.stat(lock)):
                return os.dup(descriptor)  # the copy keeps the lock
        except (BlockingIOError, FileNotFoundError):
            pass
        except OSError:
            os.unlink(lock)
            raise
        finally:
            os.close(descriptor)
        return None
