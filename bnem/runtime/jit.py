"""How kernels are compiled. Importing this module imports Numba.

A kernel is a loop that Numba turns into machine code. It allocates nothing and checks no bounds: its caller
passes in every array, with room enough. Until it has been compiled, small calls run as Python: see interpreter.py.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic

from bnem.progress import announce
from bnem.runtime import interpreter, kernel_cache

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


def _cached(function: Function, postpone: bool) -> Function:
    if not _CAN_BE_LEAN:
        return numba.njit(**_OPTIONS)(function)
    dispatcher = numba.njit(**_OPTIONS, **_LEAN_KERNEL)(function)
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


@intrinsic
def trailing_zeros(_: Any, integer: Any) -> Any:
    """For kernels: how many zero bits lie below an integer's lowest one. All of them, for 0."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        zero_is_undefined = context.get_constant(numba.boolean, False)
        return builder.cttz(arguments[0], zero_is_undefined)

    return integer(integer), emit


@intrinsic
def matching_bytes(_: Any, data: Any, at: Any, byte: Any) -> Any:
    """For kernels: an integer whose bit i says whether data[at + i] is `byte`, for 64 bytes. `data` is contiguous."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window = ir.VectorType(ir.IntType(8), 64)
        first = context.make_array(data)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(first, [arguments[1]]), window.as_pointer())
        one = builder.insert_element(window(None), arguments[2], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), 64)(None))
        return builder.bitcast(builder.icmp_unsigned("==", builder.load(address, align=1), wanted), ir.IntType(64))

    return numba.int64(data, numba.int64, numba.uint8), emit


def _trailing_zeros(integer: int) -> int:
    lowest_bit = integer & -integer
    return lowest_bit.bit_length() - 1 if lowest_bit else 64


interpreter.stand_in(trailing_zeros, _trailing_zeros)


class _Announcer(event.Listener):
    """Says why a first run is slow."""

    def on_start(self, _: object) -> None:
        announce("compiling", "the engine, once for this installation")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Announcer())
