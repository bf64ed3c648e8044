"""The options of show."""

from dataclasses import dataclass

from bnem.options.job import Job
from bnem.settings import labels


@dataclass(frozen=True)
class ShowJob(Job):
    variables: tuple[str, ...] = labels()  # none means all
