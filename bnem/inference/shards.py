"""Cases that lie in parts, here or on a cluster. Counts add over parts, so learners cannot tell."""

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import Cases, Subset
from bnem.data.summary import Summary, total
from bnem.inference.engine import Cost, Engine, Expectation
from bnem.threads import Resources

Part = TypeVar("Part", covariant=True)
Result = TypeVar("Result")


class Spread(Protocol[Part]):
    """Objects that stay where they are. Functions travel to them."""

    def derive(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> "Spread[Result]":
        """Keep function(part, its own item of each argument) beside each part."""

    def collect(self, function: Callable[[Part], Result]) -> list[Result]:
        """Bring back function(part) for each part, in order."""


@dataclass(frozen=True)
class Here(Generic[Part]):
    """Parts that are in this process."""

    parts: Sequence[Part]

    def derive(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> Spread[Result]:
        return Here(list(map(function, self.parts, *arguments)))

    def collect(self, function: Callable[[Part], Result]) -> list[Result]:
        return list(map(function, self.parts))


@dataclass(frozen=True)
class Dataset:
    """All the cases of a job, in one part or many."""

    parts: Spread[Cases]
    summaries: Sequence[Summary]  # of each part
    resources: Resources  # of one part
    survey_weighted: bool = False  # each row is one case, whatever its weight
    steps: float | None = None  # if a case is a sequence: the weighted number of steps in all of them

    @property
    def observations(self) -> float:
        """What the log-likelihood is a sum over, which is the measure for tolerances and for BIC."""
        return self.summary.weight if self.steps is None else self.steps

    @functools.cached_property
    def summary(self) -> Summary:
        return total(self.summaries)

    @property
    def local(self) -> Cases | None:
        """The cases, if they are in one part and in this process."""
        if isinstance(self.parts, Here) and len(self.summaries) == 1:
            return self.parts.parts[0]
        return None

    def weights(self) -> Floats:
        """[case]: the weights of all parts, one after another."""
        return np.concatenate(self.parts.collect(lambda cases: cases.weights()))


class SummedEngine:
    """An engine for each part of the cases, with their answers added up."""

    most_threads: int = sys.maxsize

    def __init__(self, engines: Spread[Engine], sizes: Sequence[int]) -> None:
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
