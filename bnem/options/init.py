"""The options of init."""

from dataclasses import dataclass

from bnem.data.options import ReadOptions
from bnem.errors import BnemError
from bnem.options.job import Job
from bnem.settings import group, label, labels, switch, whole_number
from bnem.variable import MAX_STATES


@dataclass(frozen=True)
class InitJob(Job):
    target: str | None = label()
    classes: int | None = whole_number(low=1, high=MAX_STATES)
    only: tuple[str, ...] = labels()
    exclude: tuple[str, ...] = labels()
    numeric: bool = switch()
    reading: ReadOptions = group(ReadOptions, without=("unknown", "survey_weight", "cluster"))

    def check_together(self) -> None:
        if self.target is not None and self.classes is not None:
            raise BnemError("--target and --classes each choose the parent of every column. Pass one.")
