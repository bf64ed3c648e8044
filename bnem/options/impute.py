"""The options of impute."""

from dataclasses import dataclass

from bnem.errors import BnemError
from bnem.options.job import DataJob
from bnem.settings import labels, switch, whole_number

MAX_DRAWS = 100_000
MAX_AHEAD = 10_000


@dataclass(frozen=True)
class ImputeJob(DataJob):
    probabilities: bool = switch()
    draws: int | None = whole_number(low=1, high=MAX_DRAWS)
    ahead: int = whole_number(default=0, high=MAX_AHEAD)
    known_tables: bool = switch()
    target: tuple[str, ...] = labels()
    labels: bool = switch()  # after the last use of the function that has this name
    seed: int = whole_number(default=0)

    def check_together(self) -> None:
        for name in ("weight", "survey_weight", "cluster"):
            if vars(self.reading)[name] is not None:
                raise BnemError(f"impute has no option {name}: each row is filled in by itself.")
        if self.known_tables and not self.draws:
            raise BnemError("--known-tables says how --draws are made. Pass both, or neither.")
