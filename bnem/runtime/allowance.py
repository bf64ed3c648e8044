"""How much work kernels may do as Python before they are compiled. It changes no result, only the time.

Work is counted in the interpreter's turns. Four million take about a second, and compiling a kernel takes up to three.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

UNNOTICED_TURNS = 20_000  # for each kernel: they take no longer than loading its compiled code
_SHARED_TURNS = 8_000_000  # for all the kernels that a job calls a few times
_SHARED_TURNS_OF_A_LARGE_JOB = 500_000
_TURNS_PER_PASS = 100_000  # a fit makes dozens of passes, so a kernel that takes more in one is compiled at once
_TURNS_IN_ALL_PASSES = 3_000_000  # for each kernel of a pass


class Allowance:
    def __init__(self, turns: int, per_call: int) -> None:
        self.turns = turns  # that are left
        self.per_call = per_call

    def for_a_call(self, turns_so_far: int) -> int:
        """The most turns that a kernel's next call may take."""
        return max(min(self.turns, self.per_call), UNNOTICED_TURNS - turns_so_far)


_shared = Allowance(_SHARED_TURNS, per_call=_SHARED_TURNS)
_making_passes = threading.Event()


def for_a_new_kernel() -> Allowance:
    """The allowance of a kernel that is now called for the first time."""
    if _making_passes.is_set():
        return Allowance(_TURNS_IN_ALL_PASSES, _TURNS_PER_PASS)
    return _shared


def expect_much_work() -> None:
    """Say that the job is large, so that most kernels would use up the allowance only to be compiled after all."""
    _shared.turns = min(_shared.turns, _SHARED_TURNS_OF_A_LARGE_JOB)


@contextmanager
def making_passes() -> Iterator[None]:
    """Say that the kernels first called inside the block will be called many times."""
    _making_passes.set()
    try:
        yield
    finally:
        _making_passes.clear()


def always_compile() -> bool:
    return os.environ.get("BNEM_COMPILE") == "always"
