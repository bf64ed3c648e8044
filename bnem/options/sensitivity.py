"""The options of sensitivity."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bnem.data.options import ReadOptions
from bnem.errors import BnemError
from bnem.learning.options import FitOptions
from bnem.options.fit import FitJob
from bnem.options.query import as_cell
from bnem.settings import as_label, as_labels, group, labels, mapping, refusal, switch


def _as_varied(flag: str, value: object) -> dict[str, tuple[str, ...]]:
    if not isinstance(value, Mapping):
        raise refusal(flag, value, 'a dict such as {"Smoker": "yes"}')
    return {as_label(flag, name): as_labels(flag, states) for name, states in value.items()}


@dataclass(frozen=True)
class SensitivityJob(FitJob):
    learning: FitOptions = group(FitOptions, without=("update", "fade", "bootstrap", "keep_replicates"))
    reading: ReadOptions = group(ReadOptions, without=("cluster",))
    vary: dict[str, tuple[str, ...]] = field(default_factory=dict, metadata={"check": _as_varied})
    given: dict[str, str] = mapping(as_cell, example='{"Cough": "yes"}')
    target: tuple[str, ...] = labels()  # none means all that are not given
    joint: bool = switch()

    def check_together(self) -> None:
        if self.learning.sweep:
            raise BnemError("sensitivity takes one count in --states. Choose it with `bnem fit` first.")
