"""The options of check."""

from dataclasses import dataclass

from bnem.data.options import ReadOptions
from bnem.learning.options import FitOptions
from bnem.options.job import Job
from bnem.options.machine import MachineOptions
from bnem.settings import group


@dataclass(frozen=True)
class CheckJob(Job):
    learning: FitOptions = group(FitOptions, only=("engine", "plain", "latent", "states", "fixed"))
    reading: ReadOptions = group(ReadOptions)
    machine: MachineOptions = group(MachineOptions)
