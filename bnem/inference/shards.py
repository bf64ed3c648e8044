"""An engine over a data set that lies in several parts."""

import functools
import sys
from collections.abc import Sequence

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import Subset
from bnem.data.dataset import Dataset as Dataset  # TEMP
from bnem.data.dataset import LocalParts as LocalParts  # TEMP
from bnem.data.dataset import Parts as Parts  # TEMP
from bnem.inference.engine import Cost, Engine, Expectation


class SummedEngine:
    """An engine for each part of the cases, with their answers added up."""

    most_threads: int = sys.maxsize

    def __init__(self, engines: Parts[Engine], sizes: Sequence[int]) -> None:
        self.engines = engines
        self.sizes = sizes  # [part]: its number of cases
        self.observed = functools.reduce(np.add, engines.collect(lambda engine: engine.observed))

    def expect(self, tables: Floats) -> Expectation:
        parts = self.engines.collect(lambda engine: engine.expect(tables))
        log_likelihood = sum(part.log_likelihood for part in parts)
        counts = functools.reduce(np.add, (part.counts for part in parts))
        return Expectation(log_likelihood, counts)

    def cost(self) -> Cost:
        costs = self.engines.collect(lambda engine: engine.cost())
        return Cost(work=sum(cost.work for cost in costs), memory=sum(cost.memory for cost in costs))

    def with_risks(self, risks: Sequence[Subset]) -> Engine:
        return SummedEngine(self.engines.derive(lambda engine: engine.with_risks(risks)), self.sizes)

    def reweighted(self, weights: Floats) -> Engine:
        by_part = np.split(weights, np.cumsum(self.sizes)[:-1])
        engines = self.engines.derive(lambda engine, own: engine.reweighted(own), by_part)
        return SummedEngine(engines, self.sizes)


Here = LocalParts  # TEMP
Spread = Parts  # TEMP
