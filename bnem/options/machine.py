"""--jobs and --memory."""

from dataclasses import dataclass

from bnem.settings import Options, option, whole_number
from bnem.threads import DEFAULT_MEMORY, Resources, as_bytes, cores


@dataclass(frozen=True)
class MachineOptions(Options):
    jobs: int | None = whole_number(low=1)
    memory: int = option(as_bytes, DEFAULT_MEMORY)

    @property
    def resources(self) -> Resources:
        return Resources(self.jobs or cores(), self.memory)
