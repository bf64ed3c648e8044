"""The engine for a network with families that go case by case."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, weighted_log_sum
from bnem.data.cases import ASKED, BLANK, Block, Cases, SpillFile, Subset
from bnem.families.base import Units
from bnem.families.gaussian import GaussianStatistics
from bnem.inference.engine import Cost, Engine, Expectation
from bnem.inference.mixed.chunks import Chunk, Lowering
from bnem.inference.mixed.mixture import Mixture, MixtureCases
from bnem.inference.structure import Structure
from bnem.model.network import BayesianNetwork
from bnem.progress import announce
from bnem.threads import Resources, ordered_map

_BYTES_PER_THREAD = 60_000_000  # for one chunk's densities and nodes
_PRODUCTS_PER_VARIABLE = 10  # in each completion


class _Part(NamedTuple):
    """The cases of one chunk, before they are planned."""

    block: Block
    cases: Ints  # their positions among all the cases
    mixture: Mixture | None  # the short cut, if they take it


class _Placed(NamedTuple):
    """The same cases, planned."""

    chunk: Chunk | MixtureCases
    cases: Ints  # their positions among all the cases


class MixedEngine:
    """The `Engine` for a network with Gaussian variables, or others whose factors differ from case to case.

    After the shared factors' cells it takes those variables' parameters, and after the shared factors' counts it gives
    their sufficient statistics.
    """

    def __init__(
        self, network: BayesianNetwork, structure: Structure, units: Units, resources: Resources, cases: Cases
    ) -> None:
        self.lowering = Lowering(network, structure, units, cases.subsets, cases.sources)
        self.mixture = Mixture.of(network, structure, self.lowering.standardiser)
        self.cells = structure.cells
        self.size = self.lowering.counts_size
        self.weights = cases.weights()
        self.chunks: SpillFile[_Placed] = SpillFile(resources.memory // 4)
        self.work = float(self.cells)
        self.rough = False  # see `Lowering.evaluate`
        self.scratch_bytes = 0
        self.observed = np.zeros(self.size)
        self._plan(cases, resources, prune=bool(structure.parents_first))
        bytes_per_thread = _BYTES_PER_THREAD + self.scratch_bytes
        self.threads = self.most_threads = max(1, min(resources.jobs, resources.memory // (2 * bytes_per_thread)))
        self._lower_triangle = lower_triangles(network)

    def _plan(self, cases: Cases, resources: Resources, prune: bool) -> None:
        def parts() -> Iterator[_Part]:
            first = 0
            for index, block in enumerate(cases):
                announce("planning", f"block {index + 1:,} of {len(cases):,}")
                if not prune:
                    block = block._replace(values=np.where(block.values == BLANK, np.int16(ASKED), block.values))
                yield from self._split(block, first + np.arange(block.size))
                first += block.size

        def plan(part: _Part) -> tuple[_Placed, Floats]:
            block, positions, mixture = part
            chunk = mixture.cases(block) if mixture else self.lowering.chunk(block, resources.memory // 2)
            return _Placed(chunk, positions), self._observed(chunk, block.weights)

        for placed, observed in ordered_map(plan, parts(), resources.block_threads):
            chunk = placed.chunk
            self.chunks.append(placed, chunk.nbytes + placed.cases.nbytes)
            self.observed[: self.cells] += observed
            if isinstance(chunk, MixtureCases):
                self.work += _PRODUCTS_PER_VARIABLE * (chunk.cells.size + chunk.continuous.values.size)
                continue
            self.scratch_bytes = max(self.scratch_bytes, chunk.planned.batch.scratch_bytes)
            self.work += _PRODUCTS_PER_VARIABLE * sum(stratum.completions.size for stratum in chunk.strata)

    def _split(self, block: Block, positions: Ints) -> Iterator[_Part]:
        """First the cases that hide only their class, if the model is a mixture, and then the others."""
        if self.mixture:
            suits = self.mixture.suits(block, self.lowering.relevant(block))
            own, own_positions = block if suits.all() else block.select(suits), positions[suits]
            for start in range(0, own.size, self.mixture.cases_per_chunk):
                span = slice(start, start + self.mixture.cases_per_chunk)
                yield _Part(own.select(span), own_positions[span], self.mixture)
            block, positions = block.select(~suits), positions[~suits]
        if block.size:
            for span in self.lowering.split(block):
                yield _Part(block.select(span), positions[span], None)

    def _observed(self, chunk: Chunk | MixtureCases, weights: Floats) -> Floats:
        if isinstance(chunk, Chunk):
            return self.lowering.observed(chunk.codes, weights)
        assert self.mixture
        return self.mixture.observed(chunk, weights)

    def expect(self, factors: Floats) -> Expectation:
        """Make one pass over the chunks."""
        by_class = self.mixture.parameters(factors) if self.mixture else None

        def expect_chunk(index: int) -> Expectation:
            chunk, cases = self.chunks[index]
            if isinstance(chunk, Chunk):
                return self._expect(chunk, factors, self.weights[cases])
            assert self.mixture and by_class
            return self.mixture.expect(chunk, by_class, self.weights[cases])

        log_likelihood = weighted_log_sum(self.observed[: self.cells], factors[: self.cells])
        counts = self.observed.copy()
        for part in ordered_map(expect_chunk, range(len(self.chunks)), self.threads):
            log_likelihood += part.log_likelihood
            counts += part.counts
        return Expectation(log_likelihood, counts[self._lower_triangle])

    @np.errstate(all="ignore")  # parameters that overflow are rejected for their likelihood
    def _expect(self, chunk: Chunk, factors: Floats, weights: Floats) -> Expectation:
        evaluated = self.lowering.evaluate(chunk, factors, self.rough)
        of_pieces, posterior = self.lowering.sweep(chunk, evaluated, weights)
        log_likelihood = of_pieces + float(np.einsum("c,c->", weights, np.where(weights > 0, evaluated.log_scale, 0)))
        if not math.isfinite(log_likelihood):
            return Expectation(-math.inf, np.zeros(self.size))
        return Expectation(log_likelihood, self.lowering.counts(evaluated, posterior))

    def cost(self) -> Cost:
        """What a pass needs."""
        return Cost(self.work, self.chunks.held + self.threads * (_BYTES_PER_THREAD + self.scratch_bytes))

    def with_risks(self, risks: Sequence[Subset]) -> Engine:
        """The same plan with other blank risks."""
        other = copy.copy(self)
        other.lowering = copy.copy(self.lowering)
        other.lowering.subsets = [*self.lowering.subsets[: -len(risks)], *risks]
        return other

    def reweighted(self, weights: Floats) -> Engine:
        """The same plan with a new weight for each case, on one thread."""
        other = copy.copy(self)
        other.weights = weights
        other.threads = 1
        other.observed = np.zeros(self.size)
        for chunk, cases in self.chunks:
            other.observed[: self.cells] += self._observed(chunk, weights[cases])
        return other


def lower_triangles(network: BayesianNetwork) -> Ints:
    """Where each count is to be found, given that the kernels set only the lower triangle of a row's products."""
    sizes = [network.family(name).statistics_size for name in network.lowered]
    found_at = np.arange(sum(sizes))
    for name, own in zip(network.lowered, np.split(found_at, np.cumsum(sizes)[:-1])):
        if network.variables[name].continuous:
            products = GaussianStatistics.of(own, len(network.continuous_parents(name))).products
            products[:] = np.maximum(products, products.swapaxes(1, 2))
    return found_at
