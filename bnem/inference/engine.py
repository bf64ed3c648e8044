"""What learning asks of inference: an *engine*, which does the E-step."""

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bnem.arrays import Floats, weighted_log_sum
from bnem.data.cases import Cases, Subset
from bnem.data.dataset import Parts
from bnem.inference.structure import Structure

_MULTIPLICATIONS_PER_SECOND = 5e8  # on one core, with all that goes with each in a pass


class Expectation(NamedTuple):
    """What one pass over the cases gives."""

    log_likelihood: float  # -inf if a case is impossible, and then the counts mean nothing
    counts: Floats  # [cell]: the sum over cases of weight * P(cell | what the case observes)


class Cost(NamedTuple):
    """An estimate of what an engine needs."""

    work: float  # multiplications in a pass
    memory: float  # bytes, beside the cases
    speed_up: float = 1.0  # from vectors and threads

    @property
    def seconds(self) -> float:
        """Roughly how long a pass takes on a common processor."""
        return self.work / (_MULTIPLICATIONS_PER_SECOND * self.speed_up)


class EStep(Protocol):
    """Does the E-step: from the cells of a model's factors to the log-likelihood and the expected counts."""

    def expect(self, factors: Floats) -> Expectation:
        """Make one pass over the cases."""


class Engine(EStep, Protocol):
    """An E-step that also tells its cost, and can be reweighted.

    It is prepared once, from a structure and cases. Each factor must be a conditional distribution, or else sum to
    at most 1.
    """

    observed: Floats  # [cell]: the counts from cases that observe the factor's whole scope
    most_threads: int  # how many reweighted copies fit in memory at once

    def cost(self) -> Cost:
        """What a pass needs, without making one."""

    def reweighted(self, weights: Floats) -> "Engine":
        """The same plan with a new weight for each case. It keeps to one thread, so that many can run at once."""

    def with_risks(self, risks: Sequence[Subset]) -> "Engine":
        """The same plan with other blank risks, for the variables that it was prepared with."""


class ReplicateBatch(Protocol):
    """Several reweighted copies of an engine, such as bootstrap replicates, which share each pass over the cases."""

    def expect(self, factors: Mapping[int, Floats]) -> dict[int, Expectation]:
        """The E-steps of some of the copies, by their numbers. Each has its own factors."""


class Batching(NamedTuple):
    """How an engine makes batches of replicates."""

    make: Callable[[Sequence[Floats]], ReplicateBatch]  # from each copy's weights
    copies: int  # the most in one batch
    most_threads: int  # how many batches fit in memory at once


class BatchingEngine(ABC):
    """An engine whose reweighted copies may be quicker in batches."""

    @abstractmethod
    def batching(self, copies: int) -> Batching | None:
        """How to batch so many copies, or None if they would not gain by it."""


class CountingEngine:
    """The engine for cases that leave nothing to infer: every factor is either observed or barren."""

    most_threads = sys.maxsize

    def __init__(self, structure: Structure, cases: Cases, weights: Floats | None = None) -> None:
        self.structure = structure
        self.cases = cases
        self.observed = np.zeros(structure.cells)
        first = 0
        for block in cases:
            own = block.weights if weights is None else weights[first : first + block.size]
            self.observed += structure.count_observed(structure.with_helpers(block.values), own)
            first += block.size

    def expect(self, factors: Floats) -> Expectation:
        """The counts as they were observed, and their log-likelihood."""
        return Expectation(weighted_log_sum(self.observed, factors), self.observed)

    def cost(self) -> Cost:
        """One multiplication for each cell."""
        return Cost(self.structure.cells, self.observed.nbytes)

    def reweighted(self, weights: Floats) -> Engine:
        """The cases counted again, with other weights."""
        return CountingEngine(self.structure, self.cases, weights)

    def with_risks(self, risks: Sequence[Subset]) -> Engine:
        """This engine, since a blank with a risk would have needed inference."""
        return self


class SummedEngine:
    """An engine for each part of the cases, such as those on a cluster's workers, with their answers added up."""

    most_threads: int = sys.maxsize

    def __init__(self, engines: Parts[Engine], sizes: Sequence[int]) -> None:
        self.engines = engines
        self.sizes = sizes  # [part]: its number of cases
        self.observed = functools.reduce(np.add, engines.collect(lambda engine: engine.observed))

    def expect(self, factors: Floats) -> Expectation:
        """Make one pass over every part."""
        parts = self.engines.collect(lambda engine: engine.expect(factors))
        log_likelihood = sum(part.log_likelihood for part in parts)
        counts = functools.reduce(np.add, (part.counts for part in parts))
        return Expectation(log_likelihood, counts)

    def cost(self) -> Cost:
        """The total over the parts."""
        costs = self.engines.collect(lambda engine: engine.cost())
        return Cost(work=sum(cost.work for cost in costs), memory=sum(cost.memory for cost in costs))

    def reweighted(self, weights: Floats) -> Engine:
        """Each part's engine with its own share of the weights."""
        by_part = np.split(weights, np.cumsum(self.sizes)[:-1])
        engines = self.engines.derive(lambda engine, own: engine.reweighted(own), by_part)
        return SummedEngine(engines, self.sizes)

    def with_risks(self, risks: Sequence[Subset]) -> Engine:
        """Each part's engine with other blank risks."""
        return SummedEngine(self.engines.derive(lambda engine: engine.with_risks(risks)), self.sizes)
