"""The process around a command: its streams, its signals and its exit."""

import contextlib
import gc
import io
import os
import signal
import sys
import threading
import warnings
from typing import NoReturn

from bnem.cli.log import STANDARD_ERROR, SYSTEM_FAILED
from bnem.cli.main import cli
from bnem.modelfile.output import remove_drafts

_SWITCH_SECONDS = 0.0001  # a thread that leaves a kernel should not wait long to enter the next
_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # imports make many objects and little garbage
_STACK_BYTES = 16 * 1024 * 1024
_POLL_SECONDS = 0.2
_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")  # not every system has the last
_EXIT_BY_SIGNAL = 128  # a shell's convention: this plus the signal's number


def main() -> NoReturn:
    """Run the command line in a thread of its own, and end the process with its exit code."""
    _tune_interpreter()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    for number in signal.Signals:
        if number.name in _ENDING_SIGNALS and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)

    # Python handles signals only in the main thread, so that thread must not be the one inside a long kernel.
    threading.stack_size(_STACK_BYTES)
    worker = threading.Thread(target=_run, daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(_POLL_SECONDS)
    os._exit(SYSTEM_FAILED)  # the worker ends the process itself, unless it crashed


def _tune_interpreter() -> None:
    # bnem has its own threads. Those of BLAS would compete with them, and make sums depend on the machine.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if not os.environ.get("BNEM_TRACEBACK"):
        warnings.simplefilter("ignore")  # those of libraries; bnem's own have codes


def _run() -> NoReturn:
    code = 0
    try:
        cli.main(prog_name="bnem")
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else 0
    except OSError:  # standard error itself could not be written
        code = SYSTEM_FAILED
    for stream in (sys.stdout, sys.stderr):
        if stream is not None:
            with contextlib.suppress(OSError):  # already reported, or a closed pipe
                stream.flush()
    os._exit(code)  # tearing down the thread pools would only take time


def _stop(number: int, _: object) -> NoReturn:
    remove_drafts()
    if os.isatty(STANDARD_ERROR):
        os.write(STANDARD_ERROR, b"\r\x1b[K")  # erases the progress line
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)  # so that a shell sees the signal, and stops its loop
    os._exit(_EXIT_BY_SIGNAL + number)  # the first process in a container is not ended by its own signal
