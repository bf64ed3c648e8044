"""The options of diagnose."""

from dataclasses import dataclass

from bnem.options.job import DataJob
from bnem.settings import number, whole_number


@dataclass(frozen=True)
class DiagnoseJob(DataJob):
    fail_below: float | None = number(high=1)
    seed: int = whole_number(default=0)
