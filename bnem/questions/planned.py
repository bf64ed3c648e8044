"""A posterior that plans its evidence once, and can then be asked again under other numbers."""

import copy
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.errors import BnemError
from bnem.inference.mixed.posterior import MixedPosterior
from bnem.inference.posterior import Evidence
from bnem.inference.structure import Structure
from bnem.model.network import BayesianNetwork

if TYPE_CHECKING:
    from bnem.inference.mixed.posterior import Applied


class PlannedPosterior(MixedPosterior):
    """It keeps every plan that it makes, so it is for the few cases of a query and not for a file of them."""

    def __init__(self, network: BayesianNetwork, memory: int) -> None:
        super().__init__(network, memory)
        self._plans: dict[Hashable, list[Applied] | BnemError] = {}
        self._observed_cells: dict[bytes, Ints] = {}

    def with_factors(self, factors: Floats) -> "PlannedPosterior":
        """The posterior of the same network under other numbers. The two share their plans."""
        other = copy.copy(self)
        other.tables = factors
        with np.errstate(divide="ignore"):
            other._logs = np.log(factors[: self.structure.cells])
        return other

    def afresh(self) -> "PlannedPosterior":
        """The same posterior with plans of its own, for a large block that is asked about once."""
        other = copy.copy(self)
        other._plans = {}
        other._observed_cells = {}
        return other

    def _applied(
        self, evidence: Evidence, structure: Structure, factors: Floats, together: Sequence[str] = ()
    ) -> Iterator["Applied"]:
        block = evidence.block
        key = (block.values.tobytes(), block.measurements.tobytes(), structure, tuple(together), self.memory)
        if key not in self._plans:
            try:
                self._plans[key] = list(super()._applied(evidence, structure, factors, together))
            except BnemError as too_wide:
                self._plans[key] = too_wide
        plan = self._plans[key]
        if isinstance(plan, BnemError):
            raise plan.with_traceback(None)
        return (part._replace(weighed=part.lowering.weigh(part.chunk, factors)) for part in plan)

    def _logs_of_observed(self, codes: Ints) -> Iterator[Floats]:
        key = codes.tobytes()
        if key not in self._observed_cells:
            nowhere = self.structure.cells  # where a log of 0 is put below
            cells = [
                np.where(whole, span.start + at, nowhere) for span, whole, at in self.structure.observed_cells(codes)
            ]
            self._observed_cells[key] = np.array(cells, int).reshape(len(cells), codes.shape[1])
        yield np.append(self._logs, 0)[self._observed_cells[key]].sum(axis=0)
