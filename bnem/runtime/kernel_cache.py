"""Compiled kernels on disk. Every use of Numba's internals is here, and if one fails, the kernel is just compiled.

Numba's own cache will not do. It watches only a kernel's own file, and it keeps its index apart from the code, so
it runs old code after a change to a helper or after a failed write. Before it loads anything it also imports the
whole compiler and scipy.linalg, a third of a small job's time.

Here a kernel is one file, replaced in one step: two fingerprints of what it was compiled from, then the code.

A kernel that has no file runs as Python while its work is small. If that took noticeable time, it leaves a reminder,
and the next job to find the reminder compiles it. So a cache that does not outlive its job is never filled in vain.
"""

import contextlib
import functools
import os
import pickle
import sys
import threading
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np

from bnem.runtime import fingerprints
from bnem.runtime.allowance import UNNOTICED_TURNS, Allowance, always_compile, for_a_new_kernel
from bnem.runtime.interpreter import Declined, Interpreter

_NAME_BYTES = 8  # of a fingerprint, in a file's name
_INTERPRETING = threading.Lock()
_TYPES_IN_USE: set[Any] = set()  # Numba knows a type by a number, which lasts only as long as the type


def numba_has_options(names: Iterable[str]) -> bool:
    """Whether `njit` takes these options."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return False
    return set(names) <= set(dir(CPUTargetOptions))


def attach(dispatcher: Any, function: Callable[..., Any], postpone: bool) -> None:
    """Make a kernel look on disk before it compiles, and save what it compiles.

    With `postpone`, it runs as Python while its work is small.
    """
    with contextlib.suppress(Exception):
        cache = _KernelCache(function)
        # These replace two methods of a cache that does nothing. Should Numba call others, nothing is cached.
        dispatcher._cache.load_overload = _or_none(cache.load)
        dispatcher._cache.save_overload = _or_none(cache.save)
        # These two spare a job what no kernel needs: masked arrays, and a search of all packages for plug-ins.
        dispatcher.typeof_pyval = _type_of
        dispatcher._compilation_chain_init_hook = lambda: None
        if postpone:
            # Numba calls this when it has no code for some arguments, and then calls what it returns.
            dispatcher._compile_for_args = _Postponement(dispatcher, cache).code_for


def _type_of(argument: Any) -> Any:
    """What `numba.typeof` gives, but without importing numpy.ma."""
    if type(argument) is np.ndarray:
        layout = "C" if argument.flags.c_contiguous else "F" if argument.flags.f_contiguous else "A"
        kind = numba.types.Array(numba.from_dtype(argument.dtype), argument.ndim, layout, not argument.flags.writeable)
    elif isinstance(argument, tuple):
        kind = numba.types.BaseTuple.from_types([_type_of(member) for member in argument], type(argument))
    else:
        kind = numba.typeof(argument)
    _TYPES_IN_USE.add(kind)
    return kind


def is_worth_calling(dispatcher: Any) -> bool:
    """For a kernel that a small job can do without: False the first time that an installation asks, then True."""
    if always_compile() or dispatcher.signatures:
        return True
    with contextlib.suppress(Exception):
        cache = _KernelCache(dispatcher.py_func)
        if cache.is_wanted():
            return True
        cache.leave_reminder()
    return False


class _Postponement:
    """A kernel's life before it is compiled."""

    def __init__(self, dispatcher: Any, cache: "_KernelCache") -> None:
        self.cache = cache
        self.compile = dispatcher._compile_for_args
        self.interpreter = Interpreter(cache.function)
        self.is_over = bool(numba.config.USING_SVML)  # whose log and exp are not Python's

    @functools.cached_property
    def allowance(self) -> Allowance:
        return for_a_new_kernel()

    def code_for(self, *arguments: Any) -> Callable[..., Any]:
        if self.is_over or always_compile():
            return self.compile(*arguments)
        is_first_call = self.interpreter.turns == 0
        if is_first_call and _or_none(self.cache.is_wanted)():
            return self.compile(*arguments)
        return self._call

    def _call(self, *arguments: Any) -> Any:
        with _INTERPRETING:
            if not self.is_over:
                try:
                    return self._interpret(arguments)
                except Declined:
                    self.is_over = True
        return self.compile(*arguments)(*arguments)

    def _interpret(self, arguments: tuple[Any, ...]) -> Any:
        before = self.interpreter.turns
        most_turns = self.allowance.for_a_call(before)
        try:
            result = self.interpreter.run(arguments, most_turns)
        finally:
            self.allowance.turns -= min(self.interpreter.turns - before, most_turns)
        if before <= UNNOTICED_TURNS < self.interpreter.turns:
            _or_none(self.cache.leave_reminder)()
        return result


def _or_none(action: Callable[..., Any]) -> Callable[..., Any]:
    """The action, made harmless: a full disk, a damaged file or a change in Numba gives None."""

    def attempt(*arguments: Any, **keywords: Any) -> Any:
        try:
            return action(*arguments, **keywords)
        except Exception:
            return None

    return attempt


class _KernelCache:
    """The files of one kernel: one for each set of argument types, processor and Python."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self._name = f"{function.__module__}.{function.__name__}"
        # Helpers in other folders are covered by `of_what_is_used`, but what `runtime` teaches Numba has no name.
        folders = (Path(function.__code__.co_filename).parent, Path(__file__).parent)
        sources = [fingerprints.of_kernel_sources(folder) for folder in folders]
        self.edition = fingerprints.fingerprint(sources, numba.__version__)  # the same for all of a folder's kernels

    def load(self, types: Any, context: Any) -> Any:
        from numba.core.compiler import CompileResult

        content = self._path(types, context.codegen()).read_bytes()
        header = self._header(types)
        if not content.startswith(header):
            return None
        return CompileResult._rebuild(context, *pickle.loads(content[len(header) :]))

    def save(self, types: Any, compiled: Any) -> None:
        from numba.core.serialize import dumps

        if compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        path = self._path(types, compiled.codegen)
        self._remove_other_editions(path.parent)
        unfinished = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
        try:
            unfinished.write_bytes(self._header(types) + dumps(_without_bitcode(compiled)))
            unfinished.replace(path)
            self._reminder.unlink(missing_ok=True)
        finally:
            unfinished.unlink(missing_ok=True)

    def is_wanted(self) -> bool:
        """Whether an earlier job compiled the kernel, or left a reminder to."""
        return any(name.startswith(f"{self._name}.") for name in os.listdir(self._folder))

    def leave_reminder(self) -> None:
        """Tell the next job to compile the kernel."""
        self._reminder.touch()

    def _header(self, types: Any) -> bytes:
        used = fingerprints.of_what_is_used(self.function)
        return self.edition + fingerprints.fingerprint(used, _field_names(types))

    @functools.cached_property
    def _folder(self) -> Path:
        from numba.core.caching import FunctionCache

        # Numba picks a folder for each source folder: in NUMBA_CACHE_DIR, or __pycache__, or in the user's cache.
        return Path(FunctionCache(self.function).cache_path)

    @property
    def _reminder(self) -> Path:
        return self._folder / f"{self._name}.wanted"

    def _path(self, types: Any, codegen: Any) -> Path:
        variant = fingerprints.fingerprint(str(types), codegen.magic_tuple(), sys.version, numba.config.BOUNDSCHECK)
        return self._folder / f"{self._name}.{variant[:_NAME_BYTES].hex()}.nbc"

    def _remove_other_editions(self, folder: Path) -> None:
        """Remove the files of earlier sources, among them those of kernels that no longer exist."""
        for path in folder.glob("*.nb[ci]*"):
            with contextlib.suppress(OSError):
                with path.open("rb") as file:
                    edition = file.read(len(self.edition))
                if edition != self.edition:
                    path.unlink()


def _without_bitcode(compiled: Any) -> tuple[Any, ...]:
    """What Numba would save, but with only the entry point's name in place of the LLVM code.

    That code takes most of the time of loading, and serves only to link a kernel into another, which none is.
    """
    (name, kind, (machine_code, _)), *rest = compiled._reduce()
    entry = compiled.fndesc.llvm_cpython_wrapper_name
    only_the_name = llvmlite.binding.parse_assembly(f'define void @"{entry}"() {{ ret void }}')
    return (name, kind, (machine_code, only_the_name.as_bitcode())), *rest


def _field_names(types: Iterable[Any]) -> list[Any]:
    """The fields of the NamedTuples among a kernel's arguments, in order. The machine code knows them by position."""
    names: list[Any] = []
    for argument in types:
        if isinstance(argument, numba.types.BaseNamedTuple):
            names.append(argument.fields)
        if isinstance(argument, numba.types.BaseTuple):
            names.append(_field_names(argument.types))
    return names
