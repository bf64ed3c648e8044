"""bnem score."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bnem.cases.amended import Fill, RowStream
from bnem.errors import BnemError
from bnem.inference.gaussian import LinearSystem, conditional
from bnem.inference.posterior import Posterior
from bnem.model.gaussian import GaussianNetwork
from bnem.model.record import tidy
from bnem.runtime.arrays import Floats
from bnem.tasks.rowwise import OutputColumns, RowReader, Slice


class Scorer:
    def __init__(self, reader: RowReader) -> None:
        self.reader, model = reader, reader.model
        self._possible = self._cases = self._impossible = 0.0
        if isinstance(model, GaussianNetwork):
            system = LinearSystem.of(model).require_finite()
            self._log_evidence = lambda evidence: conditional(system, evidence.block, evidence.sources).log_density
        else:
            self._log_evidence = Posterior.of(model, reader.resources.memory).log_evidence

    def _scored(self, all_columns: bool) -> Iterator[tuple[Slice, Floats]]:
        slices = self.reader.slices(all_columns, len(self.reader.model.variables))
        for part, logs in self.reader.map(lambda part: (part, self._log_evidence(part.evidence)), slices):
            weights, possible = part.evidence.block.weights * part.rows.observed[part.span], logs > -np.inf
            self._possible += float(np.einsum("c,c->", weights[possible], logs[possible]))  # no overflow warning
            if not math.isfinite(self._possible):
                raise BnemError("The total log-likelihood overflows. Check the units of the model and the data.")
            self._cases += float(weights.sum())
            self._impossible += float(weights[~possible].sum())
            yield part, logs

    def rows(self) -> RowStream:
        columns = OutputColumns(self.reader)
        at = columns.add("log_likelihood")
        return RowStream(columns.names, (columns.amended(part, {at: Fill(logs)}) for part, logs in self._scored(True)))

    def total(self) -> dict[str, Any]:
        for _ in self._scored(False):
            pass
        if not self._cases:
            raise self.reader.no_cases()
        return self.so_far()

    def so_far(self) -> dict[str, Any]:
        """A model must not win by ruling cases out, so then it has no log-likelihood."""
        possible = self._possible
        score = {"log_likelihood": possible, "cases": tidy(self._cases), "impossible_cases": tidy(self._impossible)}
        return score | {"log_likelihood": None, "log_likelihood_possible": possible} if self._impossible else score
