"""The options of report."""

from dataclasses import dataclass

from bnem.options.job import DataJob
from bnem.options.sensitivity import SensitivityJob
from bnem.settings import group


@dataclass(frozen=True)
class ReportJob(DataJob):
    """The options for reading the data, and those that put a question to `sensitivity`."""

    question: SensitivityJob = group(SensitivityJob, only=("vary", "given", "target", "joint"))
