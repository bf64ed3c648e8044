"""The options of sample."""

from dataclasses import dataclass

from bnem.errors import BnemError
from bnem.options.job import Job
from bnem.options.machine import MachineOptions
from bnem.options.query import as_cell
from bnem.settings import group, mapping, number, whole_number

MAX_STEPS = 10_000_000


@dataclass(frozen=True)
class SampleJob(Job):
    n: int = whole_number()
    steps: int | None = whole_number(low=1, high=MAX_STEPS)
    blank: float = number(high=1, default=0)
    given: dict[str, str] = mapping(as_cell, example='{"Cough": "yes"}')
    seed: int = whole_number(default=0)
    machine: MachineOptions = group(MachineOptions, only=("memory",))

    def check_together(self) -> None:
        if self.n is None:
            raise BnemError("-n, the number of rows to draw, must be given.")
