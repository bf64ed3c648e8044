"""The cache of compiled kernels, tried on a package that compiles in a moment."""

import ast
import collections
import importlib
import shutil
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import event

from bnem.runtime import allowance, fingerprints, jit

SOURCES = {
    "__init__.py": "",
    "constants.py": "OFFSET = 100\nSCALE = 1\n",
    "records.py": "from typing import NamedTuple\nclass Pair(NamedTuple):\n    left: int\n    right: int\n",
    "helpers.py": """
from bnem.runtime.jit import subkernel
from tiny.constants import OFFSET
@subkernel
def helper(x):
    return 2 * x + OFFSET
""",
    # No kernel names the function that holds this code.
    "overloads.py": """
from numba.extending import overload
def bonus(x): ...
@overload(bonus)
def _compiled_bonus(x):
    return lambda x: 0
""",
    "main.py": """
from bnem.runtime.jit import kernel
from tiny import constants
from tiny.helpers import helper
from tiny.overloads import bonus
@kernel
def answer(pair):
    return constants.SCALE * helper(pair.left) + bonus(pair.right)
""",
}


def use(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")


@pytest.fixture(scope="module")
def compiled_package(tmp_path_factory):
    package = tmp_path_factory.mktemp("compiled") / "tiny"
    package.mkdir()
    for name, text in SOURCES.items():
        (package / name).write_text(text)
    with pytest.MonkeyPatch.context() as monkeypatch:
        use(package.parent, monkeypatch)
        assert call(start()) == (102, "compiled")
    return package


@pytest.fixture(autouse=True)
def package(compiled_package, folder, monkeypatch):
    """Every test starts with the package and a warm cache."""
    shutil.copytree(compiled_package, folder / "tiny")
    use(folder, monkeypatch)
    yield
    forget()


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "tiny"]:
        del sys.modules[name]
    fingerprints.of_kernel_sources.cache_clear()


def start(module="main"):
    """Import the package as a new process would."""
    forget()
    importlib.invalidate_caches()
    return importlib.import_module(f"tiny.{module}").answer


def call(kernel):
    """The kernel's answer, and where its code came from."""
    pair = importlib.import_module("tiny.records").Pair(left=1, right=5)
    with event.install_recorder("numba:compile") as compilations:
        return kernel(pair), "compiled" if compilations.buffer else "loaded"


def edit(name, old, new):
    path = Path("tiny", name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def cache_files():
    return sorted(Path("tiny/__pycache__").iterdir())


def test_a_kernel_is_compiled_once_whatever_happens_to_other_files():
    edit("constants.py", "SCALE = 1", "SCALE = 1\nUNUSED = 3")
    assert call(start()) == (102, "loaded")


@pytest.mark.parametrize(
    ("name", "old", "new", "answer"),
    [
        ("helpers.py", "2 * x", "3 * x", 103),
        ("constants.py", "OFFSET = 100", "OFFSET = 200", 202),
        ("constants.py", "SCALE = 1", "SCALE = 2", 204),
        ("records.py", "left: int\n    right: int", "right: int\n    left: int", 102),
        ("overloads.py", "x: 0", "x: 7", 109),
    ],
)
def test_a_change_in_another_file_is_compiled(name, old, new, answer):
    edit(name, old, new)
    assert call(start()) == (answer, "compiled")
    assert call(start()) == (answer, "loaded")
    assert len(cache_files()) == 1


def test_a_process_that_outlives_an_upgrade_does_not_leave_its_code_to_the_next():
    cache_files()[0].unlink()
    old = start()
    edit("constants.py", "OFFSET = 100", "OFFSET = 200")
    assert call(old) == (102, "compiled")
    assert call(start()) == (202, "compiled")


def test_the_old_kernel_does_not_run_after_a_failed_write():
    resource = pytest.importorskip("resource")
    edit("constants.py", "100", "101")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))  # room for an index, but not for the code
    try:
        with_a_full_disk = call(start())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert with_a_full_disk == (103, "compiled")
    assert all(path.suffix == ".nbc" for path in cache_files())
    assert call(start()) == (103, "compiled")
    assert call(start()) == (103, "loaded")


def test_a_damaged_file_is_replaced():
    (path,) = cache_files()
    path.write_bytes(path.read_bytes()[:1000])
    assert call(start()) == (102, "compiled")
    assert call(start()) == (102, "loaded")


def test_the_files_of_kernels_that_are_gone_are_removed():
    for name in ("main.answer-6.py311.nbi", "main.answer-6.py311.1.nbc", "main.cpython-311.pyc"):
        Path("tiny/__pycache__", name).write_text("from an earlier release")
    Path("tiny/main.py").rename("tiny/moved.py")
    edit("moved.py", "@kernel", "\n@kernel")
    call(start("moved"))
    assert [path.name.split(".")[:2] for path in cache_files()] == [["main", "cpython-311"], ["tiny", "moved"]]


def test_kernels_that_check_bounds_are_kept_apart(monkeypatch):
    with monkeypatch.context() as checking:
        checking.setattr(numba.config, "BOUNDSCHECK", 1)
        assert call(start()) == (102, "compiled")
    assert call(start()) == (102, "loaded")
    assert len(cache_files()) == 2


@pytest.mark.parametrize("internal", ["caching.FunctionCache", "compiler.CompileResult._rebuild"])
def test_a_change_in_numbas_internals_costs_only_the_cache(monkeypatch, internal):
    monkeypatch.delattr(f"numba.core.{internal}")
    assert call(start()) == (102, "compiled")


def test_a_numba_without_the_undocumented_options_costs_only_the_cache(monkeypatch):
    assert not jit.kernel_cache.numba_has_options(["nogil", "_no_such_option"])
    monkeypatch.setattr(jit, "_CAN_BE_LEAN", False)
    assert call(start()) == (102, "compiled")


def test_arguments_get_the_types_that_numba_gives_them():
    table = np.zeros((3, 4), np.int16)
    arrays = (table, table.T, table[:, ::2], table[:1].T, np.frombuffer(b"abc", np.uint8), np.zeros(0))
    record = collections.namedtuple("Record", "cells count")
    for argument in (*arrays, arrays, record(table, 2), record(table, table), (), 1.5, None, True, np.int32(1)):
        assert jit.kernel_cache._type_of(argument) == numba.typeof(argument)


def test_a_warm_start_loads_without_the_compiler(shell):
    """Numba's own cache imports scipy.linalg before it loads."""
    script = """
import sys
from tiny.main import answer
from tiny.records import Pair
print(answer(Pair(1, 5)), 'scipy.linalg' in sys.modules)
"""
    assert shell(f'env -u NUMBA_CACHE_DIR python -c "{script}"').stdout == "102 False\n"


@pytest.fixture
def compiles(monkeypatch):
    """Whether a new job compiles a loop of so many turns."""
    monkeypatch.delenv("BNEM_COMPILE")
    monkeypatch.setattr(allowance._shared, "turns", allowance._SHARED_TURNS)
    Path("tiny/loop.py").write_text("""
from bnem.runtime.jit import kernel
@kernel
def answer(turns):
    total = 0
    for turn in range(turns):
        total += 1
    return total
""")

    def run(turns):
        kernel = start("loop")
        assert kernel(turns) == turns
        return bool(kernel.signatures)

    return run


def test_a_kernel_is_compiled_by_the_job_after_the_one_that_noticed_its_cost(compiles):
    assert [compiles(turns) for turns in (10, 10, 50_000, 10)] == [False, False, False, True]
    assert not list(Path("tiny").rglob("*.wanted"))


@pytest.mark.parametrize("is_large", [False, True])
def test_a_large_job_compiles_sooner(compiles, is_large):
    if is_large:
        allowance.expect_much_work()
    assert compiles(1_000_000) == is_large


def test_no_compiled_function_calls_a_kernel():
    """A kernel from the cache has no code to link. Its body belongs in a subkernel."""
    kernels = set()
    called = set()
    for path in Path(jit.__file__).parents[1].rglob("*.py"):
        text = path.read_text("utf-8")
        if "runtime.jit" not in text:
            continue
        for function in ast.parse(text).body:
            if not isinstance(function, ast.FunctionDef):
                continue
            decorators = set(map(ast.unparse, function.decorator_list))
            if decorators & {"kernel", "kernel_never_interpreted"}:
                kernels.add(function.name)
            if decorators & {"kernel", "kernel_never_interpreted", "subkernel", "inlined"}:
                called |= {ast.unparse(node.func) for node in ast.walk(function) if isinstance(node, ast.Call)}
    assert kernels and not kernels & called
