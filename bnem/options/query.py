"""The options of query."""

from collections.abc import Iterable
from dataclasses import dataclass

from bnem.errors import BnemError
from bnem.options.job import Job
from bnem.options.machine import MachineOptions
from bnem.settings import group, labels, mapping, refusal, switch


def as_cell(flag: str, value: object) -> str:
    """Evidence is matched as a cell of a data file is, by its text."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise refusal(f"A value in {flag}", value, 'one state or number, or a choice such as "low|high"')
    return str(value)


@dataclass(frozen=True)
class QueryJob(Job):
    given: dict[str, str] = mapping(as_cell, example='{"Cough": "yes"}')
    do: dict[str, str] = mapping(as_cell, example='{"Vaccinated": "yes"}')
    versus: dict[str, str] = mapping(as_cell, example='{"Vaccinated": "no"}')
    target: tuple[str, ...] = labels()  # none means all that are not given
    by: tuple[str, ...] = labels()
    joint: bool = switch()
    most_probable: bool = switch()
    rank: bool = switch()
    machine: MachineOptions = group(MachineOptions, only=("memory",))

    def check_together(self) -> None:
        for name in self.do:
            if name in self.given:
                raise BnemError(f"{name} is in both --given and --do. It is either seen or set: keep one.")
        if self.rank and not self.target:
            raise BnemError("--rank orders the variables by what they tell about a target. Name it with --target.")
        if (self.rank or self.most_probable) and (self.by or self.versus):
            first = "--rank" if self.rank else "--most-probable"
            second = "--by" if self.by else "--versus"
            raise BnemError(f"{first} does not go with {second}. Ask once for each value, with --given or --do.")
