"""What is wrong with a model, and where in its document."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from bnem.errors import MAX_PROBLEMS, BnemError

KeyPath = tuple[str | int, ...]


class Fault(NamedTuple):
    path: KeyPath
    message: str


class InvalidModel(BnemError):
    """Carries the paths of its faults, so that a reader can add their lines."""

    def __init__(self, faults: list[Fault]) -> None:
        super().__init__(faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(fault.message for fault in self.faults)


def invalid(path: KeyPath, message: str) -> InvalidModel:
    return InvalidModel([Fault(path, message)])


def refuse(faults: Iterable[Fault]) -> None:
    if found := list(islice(faults, MAX_PROBLEMS)):
        raise InvalidModel(found)
