"""The options of score."""

from dataclasses import dataclass

from bnem.data.options import ReadOptions
from bnem.errors import BnemError
from bnem.options.job import DataJob
from bnem.settings import group, label, switch, whole_number

MAX_FOLDS = 10_000


@dataclass(frozen=True)
class ScoreJob(DataJob):
    reading: ReadOptions = group(ReadOptions)
    per_row: bool = switch()
    target: str | None = label()
    folds: int | None = whole_number(low=2, high=MAX_FOLDS)
    seed: int | None = whole_number()

    def check_together(self) -> None:
        if self.per_row and self.target is not None:
            raise BnemError("--per-row does not go with --target. For each row's prediction, use `impute --target`.")
        if self.per_row and self.folds:
            raise BnemError("--per-row does not go with --folds, which gives only totals. Keep one.")
        if self.folds:
            return
        if self.seed is not None:
            raise BnemError("--seed deals the rows into --folds. Pass both, or neither.")
        if self.reading.cluster is not None:
            raise BnemError("--cluster keeps groups together in --folds. Pass both, or neither.")
        if self.reading.survey_weight is not None:
            raise BnemError("--survey-weight keeps rows whole in --folds. Without them, pass the column as --weight.")
