"""Where long jobs say what they are doing. Nothing is shown unless someone listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[str, str], None]
_listeners: list[Listener] = []
_parts: list[str] = []


def announce(stage: str, detail: str = "") -> None:
    """Tell the listeners what stage the job is at."""
    for listener in _listeners:
        listener(": ".join([*_parts, stage]), detail)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener(stage, detail)` for every announcement made inside the block."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def within(part: str) -> Iterator[None]:
    """Say which part of a longer job the announcements inside the block belong to."""
    _parts.append(part)
    try:
        yield
    finally:
        _parts.remove(part)
