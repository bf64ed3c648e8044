"""How kernels are compiled. Importing this module imports Numba."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache

from bnem.runtime.progress import announce

Function = TypeVar("Function", bound=Callable[..., Any])

# An unsigned index spares the test for a negative one, which keeps inner loops tight.
unsigned: Callable[[Any], Any] = numba.uint64

# Callers allocate every array. Without Numba's runtime (_nrt) there is no reference counting either.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Cache(FunctionCache):
    """Numba's cache, which a full disk or a damaged file only makes slower."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports the whole compiler and scipy.linalg, a third of a small job's time.
        # Kernels without Numba's runtime need neither.
        for load in ("_load_overload", "load_overload"):
            with contextlib.suppress(Exception):
                return getattr(super(), load)(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile on first use, cached on disk. The cache misses edits to other files: keep callees beside callers."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _Cache(function)
    return dispatcher


def subkernel(function: Function) -> Function:
    """A function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


class _Announcer(event.Listener):
    def on_start(self, _: object) -> None:
        announce("compiling", "the engine, once for this installation")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Announcer())
