"""How many cores and how much memory a job may use."""

import os
import re
from dataclasses import dataclass

from bnem.errors import BnemError, quoted

DEFAULT_MEMORY = "2GB"
_BLOCK_SCRATCH = 64_000_000


@dataclass(frozen=True)
class Resources:
    jobs: int = 1
    memory: int = 2_000_000_000

    @classmethod
    def of(cls, jobs: int | None = None, memory: str | int | None = None) -> "Resources":
        if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
            raise BnemError(f"--jobs is {jobs!r}, but must be a whole number of at least 1.")
        return cls(jobs or _cores(), _parse_size(str(DEFAULT_MEMORY if memory is None else memory)))

    @property
    def block_threads(self) -> int:
        """Threads that may each hold a block of rows at once."""
        return min(self.jobs, max(2, self.memory // (4 * _BLOCK_SCRATCH)))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _parse_size(text: str) -> int:
    match = re.fullmatch(r"\s*(\d{1,18}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", text, re.IGNORECASE)
    size = 0.0
    if match:
        number, prefix, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** " kmgt".index((prefix or " ").lower())
    if size < 1000:
        raise BnemError(f"--memory is {quoted(text)}, but must be a size of at least 1kB, such as 500MB or 4GB.")
    return int(size)
