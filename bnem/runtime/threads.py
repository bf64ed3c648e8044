"""A thread pool whose results come back in order, so that sums do not depend on the number of threads."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD_PER_THREAD = 2  # enough to keep the threads busy while few results wait in memory


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="bnem")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


class _Job(Generic[Result]):
    """A call that the pool makes, unless the thread that waits for it comes first."""

    def __init__(self, call: Callable[[], Result], pool: ThreadPoolExecutor) -> None:
        self.call = call
        self.future = pool.submit(call)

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
    """
    if threads <= 1:
        yield from map(function, items)
        return
    pending: deque[_Job[Result]] = deque()
    try:
        for item in items:
            pending.append(_Job(functools.partial(function, item), _pool(threads - 1)))
            if len(pending) > _AHEAD_PER_THREAD * threads:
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
