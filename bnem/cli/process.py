"""The process around a command: its streams, its signals and its exit."""

import contextlib
import gc
import os
import signal
import sys
import threading
import warnings
from typing import NoReturn

from bnem.cli.main import cli


def main() -> NoReturn:
    # bnem has its own threads. Those of BLAS would compete with them, and make sums depend on the machine.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"
    sys.setswitchinterval(0.0005)  # a thread that leaves a kernel should not wait long to enter the next
    if not os.environ.get("BNEM_TRACEBACK"):
        warnings.simplefilter("ignore")  # those of libraries; bnem's own have codes
    gc.set_threshold(200_000)  # imports make many objects and little garbage
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), _stop)

    # Python handles signals only in the main thread, so that thread must not be the one inside a long kernel.
    threading.stack_size(16 << 20)
    worker = threading.Thread(target=_run, daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.2)
    os._exit(1)


def _run() -> NoReturn:
    code = 0
    try:
        cli.main(prog_name="bnem")
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else 0
    except OSError:  # help or an error could not be written
        code = 1
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError):  # already reported, or a closed pipe
            stream.flush()
    os._exit(code)  # tearing down Numba and the thread pools would only take time


def _stop(number: int, _: object) -> NoReturn:
    if output := sys.modules.get("bnem.files.output"):
        getattr(output, "remove_unfinished", lambda: None)()
    if os.isatty(2):
        os.write(2, b"\r\x1b[K")
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)  # so that a shell sees the signal, and stops its loop
    os._exit(128 + number)  # the first process in a container is not ended by its own signal
