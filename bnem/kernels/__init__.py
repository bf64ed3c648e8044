"""The inner loops, written in C++ and compiled when bnem is installed.

A function that a .cpp file in this folder marks with `KERNEL(name)` is called as `kernels.name(...)`. Its C++
signature is its only declaration: boundary.h checks each argument against it, and releases the GIL for the call.
A kernel allocates nothing. Its caller passes in every array, with room enough.

The kernels are compiled into one library for each *variant*, a generation of processors, and the newest that this
processor can run is loaded. The environment variable BNEM_KERNELS names another, such as `checked`, which a
developer builds to test every index.
"""

import ctypes
import functools
import math
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError

LANES = 8  # of a Vector, in vectors.h

_LIBRARIES = os.path.join(os.path.dirname(__file__), "lib")
_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
_LEVEL_OF_VARIANT = {"x86-64-v4": 4, "x86-64-v3": 3, "baseline": 1, "checked": 1}  # the fastest first
_CACHE_LINE_FLOATS = 8
_CACHE_LINE_BYTES = 64


def __getattr__(name: str) -> Callable[..., Any]:
    """The kernel of that name."""
    if name.startswith("_"):
        raise AttributeError(name)
    function = _library()[f"bnem_{name}"]
    function.argtypes = [ctypes.py_object]
    function.restype = ctypes.py_object

    def kernel(*arguments: Any) -> Any:
        return function(arguments)

    kernel.__name__ = kernel.__qualname__ = name
    globals()[name] = kernel
    return kernel


def aligned_zeros(*shape: int) -> Floats:
    """An array of zeros that starts on a cache line. A vector that straddles two lines costs two loads."""
    return _aligned(np.zeros, shape)


def aligned_empty(*shape: int) -> Floats:
    """Like `aligned_zeros`, for an array that is written before it is read."""
    return _aligned(np.empty, shape)


def _aligned(allocate: Callable[[int], Floats], shape: tuple[int, ...]) -> Floats:
    cells = math.prod(shape)
    room = allocate(cells + _CACHE_LINE_FLOATS)
    first = -room.ctypes.data % _CACHE_LINE_BYTES // room.itemsize
    return room[first : first + cells].reshape(shape)


def variants() -> list[str]:
    """The variants that have been built and that this processor can run, the fastest first."""
    if not os.path.exists(_path("processor")):
        raise BnemError(f"bnem's kernels are missing from {_LIBRARIES}. Install bnem with pip, which compiles them.")
    level = ctypes.CDLL(_path("processor")).processor_level()
    return [name for name, needed in _LEVEL_OF_VARIANT.items() if needed <= level and os.path.exists(_path(name))]


def _path(library: str) -> str:
    return os.path.join(_LIBRARIES, library + _SUFFIX)


@functools.cache
def _library() -> ctypes.PyDLL:
    usable = variants()
    variant = os.environ.get("BNEM_KERNELS") or usable[0]
    if variant not in usable:
        raise BnemError(f"BNEM_KERNELS is {variant!r}, but must be one of {', '.join(usable)}. Change it or unset it.")
    library = ctypes.PyDLL(_path(variant))

    @ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
    def address_of(symbol: bytes) -> int | None:
        return ctypes.cast(ctypes.pythonapi[symbol.decode()], ctypes.c_void_p).value

    library.connect_to_python(address_of)
    return library
