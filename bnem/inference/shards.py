"""Cases that lie in parts, here or on a cluster. Counts add over parts, so learners cannot tell."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from bnem.cases.block import Cases
from bnem.cases.summary import Summary, total
from bnem.inference.engine import Cost, Engine, Expectation
from bnem.runtime.arrays import Floats
from bnem.runtime.resources import Resources

Part = TypeVar("Part", covariant=True)
Result = TypeVar("Result")


class Spread(Protocol[Part]):
    """Objects that stay where they are. Functions travel to them."""

    def derive(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> "Spread[Result]":
        """Keep function(part, its own item of each argument) beside each part."""

    def collect(self, function: Callable[[Part], Result]) -> list[Result]: ...


@dataclass(frozen=True)
class Here(Generic[Part]):
    parts: Sequence[Part]

    def derive(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> Spread[Result]:
        return Here(list(map(function, self.parts, *arguments)))

    def collect(self, function: Callable[[Part], Result]) -> list[Result]:
        return list(map(function, self.parts))


@dataclass(frozen=True)
class Dataset:
    parts: Spread[Cases]
    summaries: Sequence[Summary]
    resources: Resources  # of one part

    @functools.cached_property
    def summary(self) -> Summary:
        return total(self.summaries)

    @property
    def local(self) -> Cases | None:
        return self.parts.parts[0] if isinstance(self.parts, Here) and len(self.summaries) == 1 else None

    def weights(self) -> Floats:
        return np.concatenate(self.parts.collect(Cases.weights))


class SummedEngine:
    def __init__(self, engines: Spread[Engine], sizes: Sequence[int]) -> None:
        self.engines, self.sizes = engines, sizes
        self.observed = functools.reduce(np.add, engines.collect(lambda engine: engine.observed))

    def expect(self, tables: Floats) -> Expectation:
        log_likelihoods, counts = zip(*self.engines.collect(lambda engine: engine.expect(tables)))
        return Expectation(sum(log_likelihoods), functools.reduce(np.add, counts))

    def cost(self) -> Cost:
        return Cost(*map(sum, zip(*self.engines.collect(lambda engine: engine.cost()))))

    def reweighted(self, weights: Floats) -> Engine:
        own = np.split(weights, np.cumsum(self.sizes)[:-1])
        return SummedEngine(self.engines.derive(lambda engine, part: engine.reweighted(part), own), self.sizes)
