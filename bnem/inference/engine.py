"""The seam between inference and learning."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bnem.arrays import Floats, weighted_log_sum
from bnem.data.cases import Cases, Subset
from bnem.inference.structure import Structure


class Expectation(NamedTuple):
    """What one pass over the cases gives."""

    log_likelihood: float  # -inf if a case is impossible, and then the counts mean nothing
    counts: Floats  # [cell]: the sum over cases of weight * P(cell | what the case observes)


class Cost(NamedTuple):
    """An estimate of what an engine needs."""

    work: float  # multiplications in a pass
    memory: float  # bytes, beside the cases


class Engine(Protocol):
    """Does the E-step: from the cells of a model's factors to the log-likelihood and the expected counts.

    It is prepared once, from a structure and cases. Each factor must be a conditional distribution, or else sum to
    at most 1.
    """

    observed: Floats  # [cell]: the counts from cases that observe the factor's whole scope
    most_threads: int  # how many reweighted copies fit in memory at once

    def expect(self, factors: Floats) -> Expectation: ...

    def cost(self) -> Cost: ...

    def reweighted(self, weights: Floats) -> "Engine":
        """The same plan with a new weight for each case. It keeps to one thread, so that many can run at once."""

    def with_risks(self, risks: Sequence[Subset]) -> "Engine":
        """The same plan with other blank risks, for the variables that it was prepared with."""


class Bundle(Protocol):
    """Several reweighted copies of an engine, which share each pass over the cases."""

    def expect(self, factors: Mapping[int, Floats]) -> dict[int, Expectation]:
        """The E-steps of some of the copies, by their numbers. Each has its own factors."""


class Bundling(NamedTuple):
    """How an engine makes bundles."""

    make: Callable[[Sequence[Floats]], Bundle]  # from each copy's weights
    copies: int  # the most in one bundle
    most_threads: int  # how many bundles fit in memory at once


class Bundler(ABC):
    """An engine whose reweighted copies may be quicker in bundles."""

    @abstractmethod
    def bundling(self, copies: int) -> Bundling | None:
        """None if so many copies would not gain by it."""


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
            self.observed += structure.count_observed(block.values, own)
            first += block.size

    def expect(self, factors: Floats) -> Expectation:
        return Expectation(weighted_log_sum(self.observed, factors), self.observed)

    def cost(self) -> Cost:
        return Cost(self.structure.cells, self.observed.nbytes)

    def reweighted(self, weights: Floats) -> Engine:
        return CountingEngine(self.structure, self.cases, weights)

    def with_risks(self, risks: Sequence[Subset]) -> Engine:
        return self  # a blank with a risk would have needed inference
