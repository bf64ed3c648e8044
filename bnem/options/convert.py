"""The options of convert."""

from dataclasses import dataclass

from bnem.options.job import Job
from bnem.settings import switch


@dataclass(frozen=True)
class ConvertJob(Job):
    raw: bool = switch()
