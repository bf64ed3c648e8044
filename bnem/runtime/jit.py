"""How kernels are compiled. Importing this module imports Numba."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

from bnem.runtime.progress import announce

Function = TypeVar("Function", bound=Callable[..., Any])

# An unsigned index spares the test for a negative one, which keeps inner loops tight.
unsigned: Callable[[Any], Any] = numba.uint64

# Callers allocate every array. Without Numba's runtime (_nrt) there is no reference counting either.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use, cached on disk. The cache misses edits to other files: keep callees beside callers."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**_OPTIONS)(function)


def subkernel(function: Function) -> Function:
    """A function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


class _Announcer(event.Listener):
    def on_start(self, _: object) -> None:
        announce("compiling", "the engine, once for this installation")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Announcer())
