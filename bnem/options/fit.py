"""The options of fit."""

from dataclasses import dataclass

from bnem.data.options import ReadOptions
from bnem.learning.options import FitOptions
from bnem.options.job import Job
from bnem.options.machine import MachineOptions
from bnem.settings import as_text, group, option


@dataclass(frozen=True)
class FitJob(Job):
    learning: FitOptions = group(FitOptions)
    reading: ReadOptions = group(ReadOptions)
    machine: MachineOptions = group(MachineOptions)
    scheduler: str | None = option(as_text)
