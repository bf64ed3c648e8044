"""What a job may use: cores, memory and time. Also a thread pool, whose results do not depend on its size."""

import functools
import math
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Generic, NamedTuple, TypeVar

from bnem.errors import BnemError, quoted

Item = TypeVar("Item")
Result = TypeVar("Result")

DEFAULT_MEMORY = 2_000_000_000  # bytes
_BYTES_PER_BLOCK_THREAD = 256_000_000  # a block's scratch is 64 MB, and scratch may take a quarter of the memory
_SIZE = re.compile(r"\s*(?P<number>\d{1,18}(?:\.\d*)?|\.\d+)\s*(?:(?P<prefix>[kmgt])(?P<binary>i?))?b?\s*")
_POWER_OF_PREFIX = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}
_LEAST_MEMORY = 1000  # bytes

_AHEAD_PER_THREAD = 2  # enough to keep the threads busy while few results wait in memory
_deadline = ContextVar("deadline", default=math.inf)


class Resources(NamedTuple):
    """The cores and the memory that a job may use."""

    jobs: int = 1  # threads
    memory: int = DEFAULT_MEMORY  # bytes

    @classmethod
    def of(cls, jobs: int | None = None, memory: str | int = DEFAULT_MEMORY) -> "Resources":
        """Without `jobs`, a thread for every core."""
        return cls(jobs or cores(), as_bytes("--memory", memory))

    @property
    def block_threads(self) -> int:
        """Threads that may each hold a block of rows at once."""
        return min(self.jobs, max(2, self.memory // _BYTES_PER_BLOCK_THREAD))


def as_bytes(flag: str, value: object) -> int:
    """A number of bytes, or a size such as 500MB or 4GiB."""
    size = 0.0
    if match := _SIZE.fullmatch(str(value).lower()):
        base = 1024 if match["binary"] else 1000
        size = float(match["number"]) * base ** _POWER_OF_PREFIX[match["prefix"]]
    if size < _LEAST_MEMORY:
        raise BnemError(f"{flag} is {quoted(str(value))}, but must be a size of at least 1kB, such as 500MB or 4GB.")
    return int(size)


def cores() -> int:
    """How many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):  # Linux, where a process may be confined to some cores
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class OutOfTime(Exception):
    """Work was abandoned half done, because the deadline of `stopping_at` had passed."""


@contextmanager
def stopping_at(deadline: float) -> Iterator[None]:
    """Inside the block, planning and passes raise OutOfTime once `time.monotonic()` is past the deadline.

    An engine whose pass was stopped can still be used. An inner block overrides an outer one.
    """
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_time() -> None:
    """Raise OutOfTime if the deadline has passed. Long work calls this between its parts."""
    if time.monotonic() > _deadline.get():
        raise OutOfTime


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="bnem")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


class _Job(Generic[Result]):
    """A call that the pool makes, unless the thread that waits for it comes first."""

    def __init__(self, call: Callable[[], Result], pool: ThreadPoolExecutor) -> None:
        self.call = call
        self.future = pool.submit(copy_context().run, call)

    def run_here_if_unstarted(self) -> None:
        if self.future.cancel():
            self.future = Future()
            try:
                self.future.set_result(self.call())
            except Exception as error:  # is raised in its turn
                self.future.set_exception(error)


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like `map`, working only a few items ahead. `function` must not itself use more than one thread.

    The caller's thread is one of the `threads`: one more would be put off its core while it held Python's lock.
    The time is checked before each item.
    """

    def in_time(item: Item) -> Result:
        check_time()
        return function(item)

    if threads <= 1:
        yield from map(in_time, items)
        return
    pending: deque[_Job[Result]] = deque()
    try:
        for item in items:
            pending.append(_Job(functools.partial(in_time, item), _pool(threads - 1)))
            if len(pending) >= _AHEAD_PER_THREAD * threads:
                yield _take_first(pending)
        while pending:
            yield _take_first(pending)
    finally:
        for job in pending:
            job.future.cancel()


def _take_first(pending: deque[_Job[Result]]) -> Result:
    """The result of the first job. Until it is ready, this thread helps with the others."""
    for job in pending:
        if pending[0].future.done():
            break
        job.run_here_if_unstarted()
    return pending.popleft().future.result()
