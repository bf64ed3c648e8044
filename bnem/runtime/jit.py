"""How kernels are compiled. Importing this module imports Numba.

A kernel is a loop that Numba turns into machine code. It allocates nothing and checks no bounds: its caller
passes in every array, with room enough. Until it has been compiled, small calls run as Python: see interpreter.py.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

from bnem.runtime import interpreter, kernel_cache
from bnem.runtime.progress import announce

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for use in kernels. An unsigned index spares the test for a negative one, which keeps inner loops tight.
unsigned: Callable[[Any], Any] = numba.uint64
# Numba compiles a subkernel again for each type of argument, and to it 0, False and an int32 are three more types.
int64: Callable[[Any], int] = numba.int64
boolean: Callable[[Any], bool] = numba.boolean
interpreter.stand_in(unsigned, int)
interpreter.stand_in(int64, int)
interpreter.stand_in(boolean, bool)

_OPTIONS = {"nogil": True, "error_model": "numpy"}

# Undocumented options that leave out what kernels do not use: reference counting, and wrappers for callers in C and
# in Python. With a Numba that lacks them, kernels still run, but are not cached.
_LEAN_KERNEL = {"_nrt": False, "no_cfunc_wrapper": True}
_LEAN_SUBKERNEL = _LEAN_KERNEL | {"no_cpython_wrapper": True}
_CAN_BE_LEAN = kernel_cache.numba_has_options(_LEAN_SUBKERNEL)


def kernel(function: Function) -> Function:
    """A compiled function that only Python calls. It is compiled once it has enough work, and cached on disk."""
    return _cached(function, postpone=True)


def kernel_never_interpreted(function: Function) -> Function:
    """A kernel that is compiled on first use: its integers wrap around, or its work is all in `while` loops."""
    return _cached(function, postpone=False)


def brief_kernel(function: Function) -> Function:
    """A kernel that keeps Python's lock, since it is done sooner than another thread could take that over."""
    return _cached(function, postpone=True, nogil=False)


def _cached(function: Function, postpone: bool, nogil: bool = True) -> Function:
    options = _OPTIONS | {"nogil": nogil}
    if not _CAN_BE_LEAN:
        return numba.njit(**options)(function)
    dispatcher = numba.njit(**options, **_LEAN_KERNEL)(function)
    kernel_cache.attach(dispatcher, function, postpone)
    return dispatcher


def subkernel(function: Function) -> Function:
    """A compiled function that only kernels call."""
    interpreter.allow(function)
    lean = _LEAN_SUBKERNEL if _CAN_BE_LEAN else {}
    return numba.njit(**_OPTIONS, **lean)(function)


def inlined(function: Function) -> Function:
    """A subkernel whose body is pasted into its caller, so that a call costs nothing. Best with a single caller."""
    interpreter.allow(function)
    return numba.njit(inline="always", **_OPTIONS)(function)


class _Announcer(event.Listener):
    """Says why a first run is slow."""

    def on_start(self, _: object) -> None:
        announce("compiling", "the engine, once for this installation")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Announcer())
