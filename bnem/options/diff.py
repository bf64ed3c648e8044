"""The options of diff."""

from dataclasses import dataclass

from bnem.options.job import Job
from bnem.options.machine import MachineOptions
from bnem.settings import group, number


@dataclass(frozen=True)
class DiffJob(Job):
    threshold: float | None = number()
    min_n: float | None = number()
    machine: MachineOptions = group(MachineOptions, only=("memory",))
