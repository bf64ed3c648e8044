"""The options of learn."""

from collections.abc import Iterable
from dataclasses import dataclass

from bnem.data.options import ReadOptions
from bnem.learning.options import FitOptions
from bnem.options.job import Job
from bnem.options.machine import MachineOptions
from bnem.settings import group, labels, option, refusal, switch, whole_number

NameLists = tuple[tuple[str, ...], ...]  # each text is a name, or names separated by commas

_OF_THE_FINAL_FIT = ("alpha", "ess", "tol", "max_iter", "time_limit", "restarts", "seed")


def _as_name_lists(flag: str, value: object) -> NameLists:
    """Each use of the flag is a text such as "A,B", or in Python a list of names."""
    uses = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    lists = []
    for use in uses:
        names = tuple(use) if isinstance(use, list | tuple) else (use,)
        if not all(isinstance(name, str) for name in names):
            raise refusal(flag, value, 'lists of names, such as [["A", "B"], ["C", "D"]]')
        lists.append(tuple(str(name) for name in names))
    return tuple(lists)


@dataclass(frozen=True)
class LearnJob(Job):
    only: tuple[str, ...] = labels()
    exclude: tuple[str, ...] = labels()
    numeric: bool = switch()
    forbid: NameLists = option(_as_name_lists, ())
    tier: NameLists = option(_as_name_lists, ())
    max_parents: int | None = whole_number()
    bootstrap: int | None = whole_number(low=2)
    learning: FitOptions = group(FitOptions, only=_OF_THE_FINAL_FIT)
    reading: ReadOptions = group(ReadOptions)
    machine: MachineOptions = group(MachineOptions)
