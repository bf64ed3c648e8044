"""The E-step for sequences: along chains of links or, if they hide a continuous variable that joins steps, unrolled."""

import copy
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, starts_of, weighted_log_sum
from bnem.data.cases import Block, Cases, SequenceCases, SpillFile, Subset
from bnem.families.base import Units
from bnem.inference.engine import Cost, Engine, Expectation
from bnem.inference.mixed.chunks import Evaluated
from bnem.inference.mixed.engine import MixedEngine, lower_triangles
from bnem.inference.sequence.forward_backward import Strides, incoming_message
from bnem.inference.sequence.links import Emissions, Emitted, Emitter, Linked, Linker, without_values
from bnem.inference.sequence.unrolling import (
    CELLS_PER_BLOCK,
    Segments,
    StepsNetwork,
    needs_unrolling,
    require_unrollable,
)
from bnem.inference.structure import Structure
from bnem.model.network import BayesianNetwork
from bnem.progress import announce
from bnem.threads import Resources, check_time, ordered_map

_PRODUCTS_PER_CELL = 4  # of a step's link
_MOST_SHARED_LINK_CELLS = 300_000  # so few that a pass over them stays in the processor's cache
_EMISSIONS_PER_BATCH = 2_000_000  # steps times states
_OCTAVES_PER_NETWORK = 3  # segments share an unrolled network if their lengths are within a factor of 2³


def sequence_engine(template: BayesianNetwork, units: Units, resources: Resources, cases: Cases) -> Engine:
    """The engine for a template. Its factors and counts are the template's, and a case is a whole sequence."""
    assert isinstance(cases, SequenceCases)
    batches = zip(cases, cases.firsts) if template.continuous else ()
    hidden = min(filter(None, (needs_unrolling(template, *batch) for batch in batches)), default=None)
    if hidden is None:
        return ChainEngine(template, units, resources, cases)
    for block, first in zip(cases, cases.firsts):
        require_unrollable(template, block, first, cases.sources, hidden)
    return UnrolledEngine(template, units, resources, cases)


class _Batch(NamedTuple):
    """The sequences of some consecutive blocks, ready for any parameters."""

    blocks: range
    linked: Linked
    strides: Strides
    emitted: Emitted | None  # the steps' continuous values, if they are left out of the links

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.linked, self.strides, self.emitted) if part is not None)

    @property
    def working_bytes(self) -> int:
        return sum(part.working_bytes for part in (self.linked, self.strides, self.emitted) if part is not None)

    def link_weights(self, weights: Floats) -> Floats:
        """[link]: the weight of all its steps, given that of each sequence."""
        chains = self.linked.chains
        return np.bincount(chains.link_of, np.repeat(weights, np.diff(chains.first)), len(chains.sizes))


class ChainEngine:
    """An `Engine` for sequences whose steps pass only states to each other.

    A pass takes three sweeps: over the distinct steps, for their links; along the chains, for the links' posteriors;
    and over the distinct steps again, each with the incoming message from the others, for the counts.
    """

    def __init__(self, template: BayesianNetwork, units: Units, resources: Resources, cases: SequenceCases) -> None:
        self.linker = Linker(template, units, cases.subsets, cases.sources)
        self.emitter = Emitter.of(self.linker)
        self.cases = cases
        self.memory = resources.memory
        self.size = sum(template.family(name).statistics_size for name in template.lowered)
        self.batches: SpillFile[_Batch] = SpillFile(resources.memory // 4)
        self.work = self.bytes_per_thread = 0
        for batches in ordered_map(self._plan, self._runs_of_blocks(), resources.block_threads):
            for batch in batches:
                announce("planning", f"block {batch.blocks.stop:,} of {len(cases):,}")
                self.batches.append(batch, batch.nbytes)
                chains = batch.linked.chains
                self.work += _PRODUCTS_PER_CELL * int(np.diff(chains.cell_at)[chains.link_of].sum())
                self.bytes_per_thread = max(self.bytes_per_thread, batch.working_bytes)
        self.threads = self.most_threads = max(1, min(resources.jobs, resources.memory // (2 * self.bytes_per_thread)))
        self._first_sequences = _first_sequences(cases)
        self._lower_triangle = lower_triangles(template)
        self._set_weights(cases.weights())

    def _runs_of_blocks(self) -> list[range]:
        """Blocks are small enough for a link at every step. If emissions leave few links, several can share them."""
        count = 1
        if self.emitter and self.linker.usual_link_cells() <= _MOST_SHARED_LINK_CELLS:
            longest = max(int(first[-1]) for first in self.cases.firsts)
            count = max(1, _EMISSIONS_PER_BATCH // (longest * self.emitter.lanes))
        return [range(len(self.cases))[low : low + count] for low in range(0, len(self.cases), count)]

    def _plan(self, blocks: range) -> list[_Batch]:
        """One batch with emissions if that is possible, and otherwise one for each block."""
        if self.emitter:
            block = Block.joined([self.cases[index] for index in blocks])
            first = starts_of(np.concatenate([np.diff(self.cases.firsts[index]) for index in blocks]))
            if emitted := self.emitter.plan(block, first):
                linked = self.linker.linked(without_values(self.linker.template, block), first, self.memory // 2)
                return [_Batch(blocks, linked, Strides.of(linked.chains, in_pairs=False), emitted)]
            if len(blocks) > 1:
                return [batch for index in blocks for batch in self._plan(range(index, index + 1))]
        return [self._plan_without_emissions(index) for index in blocks]

    def _plan_without_emissions(self, index: int) -> _Batch:
        linked = self.linker.linked(self.cases[index], self.cases.firsts[index], self.memory // 2)
        return _Batch(range(index, index + 1), linked, Strides.of(linked.chains), None)

    def _weights_of(self, batch: _Batch) -> Floats:
        return self.weights[self._first_sequences[batch.blocks.start] : self._first_sequences[batch.blocks.stop]]

    def _set_weights(self, weights: Floats) -> None:
        self.weights = weights  # [sequence]
        self.link_weights: SpillFile[Floats] = SpillFile(self.batches.budget // 2)
        self.observed = np.zeros(self.size)
        for batch in self.batches:
            link_weights = batch.link_weights(self._weights_of(batch))
            self.link_weights.append(link_weights, link_weights.nbytes)
            for part in batch.linked.parts:
                kind = self.linker.kinds[part.kind]
                observed = kind.lowering.observed(part.chunk.codes, link_weights[part.links])
                self.observed[kind.counts_at[: kind.cells]] += observed

    def expect(self, factors: Floats) -> Expectation:
        shared = min(len(factors), self.size)  # only the factors that all cases share have observed counts
        of_observed = Expectation(weighted_log_sum(self.observed[:shared], factors[:shared]), self.observed)

        def expect_batch(index: int) -> Expectation:
            return self._expect(self.batches[index], self.link_weights[index], factors)

        of_batches = ordered_map(expect_batch, range(len(self.batches)), self.threads)
        log_likelihood, counts = self._total(itertools.chain([of_observed], of_batches))
        return Expectation(log_likelihood, counts[self._lower_triangle])

    def _total(self, parts: Iterable[Expectation]) -> Expectation:
        log_likelihood, counts = 0.0, np.zeros(self.size)
        for part in parts:
            log_likelihood += part.log_likelihood
            counts += part.counts
        return Expectation(log_likelihood, counts)

    @np.errstate(all="ignore")  # parameters that overflow are rejected for their likelihood
    def _expect(self, batch: _Batch, link_weights: Floats, factors: Floats) -> Expectation:
        """As `expect`, less what the steps observe whole, and with only the lower triangles of the products."""
        linked, weights = batch.linked, self._weights_of(batch)
        counts = np.zeros(self.size)
        log_constants, links, evaluated_parts = self._links(linked, link_weights, factors)
        emissions = Emissions(self.emitter, batch.emitted, factors) if self.emitter and batch.emitted else None
        if emissions:
            log_constants += _weighted_sum(weights, emissions.log_scale)
        if not math.isfinite(log_constants):
            return Expectation(-math.inf, counts)

        smoothed = batch.strides.smooth(links, weights, emissions.densities if emissions else None)
        if smoothed is None and emissions:  # logarithms take no emissions
            plain = map(self._plan_without_emissions, batch.blocks)
            return self._total(self._expect(own, own.link_weights(self._weights_of(own)), factors) for own in plain)
        of_chains, posteriors = smoothed or linked.chains.smooth(links, weights)
        if not math.isfinite(of_chains):
            return Expectation(-math.inf, counts)

        for part, evaluated in zip(linked.parts, evaluated_parts):
            kind = self.linker.kinds[part.kind]
            evaluated.set_message(part.chunk, incoming_message(posteriors[part.cells], links[part.cells]))
            _, posterior = kind.lowering.sweep(part.chunk, evaluated, link_weights[part.links])
            counts[kind.counts_at] += kind.lowering.counts(evaluated, posterior)
        if emissions:
            emissions.add_statistics(emissions.densities, counts)  # which smoothing has turned into posteriors
        return Expectation(log_constants + of_chains, counts)

    def _links(self, linked: Linked, link_weights: Floats, factors: Floats) -> tuple[float, Floats, list[Evaluated]]:
        """The weighted logs of the links' constants, the links' cells, and each part under these parameters."""
        log_constants = 0.0
        links = np.empty(linked.chains.cell_at[-1])
        evaluated_parts = []
        for part in linked.parts:
            check_time()
            kind, weights = self.linker.kinds[part.kind], link_weights[part.links]
            evaluated = kind.lowering.evaluate(part.chunk, factors[kind.factors_at])
            of_pieces, posterior = kind.lowering.sweep(part.chunk, evaluated, weights)
            log_constants += of_pieces + _weighted_sum(weights, evaluated.log_scale)
            totals = np.repeat(np.where(weights > 0, weights, 1), np.diff(part.chunk.interface_first))
            links[part.cells] = posterior[evaluated.interface] / totals
            evaluated_parts.append(evaluated)
        return log_constants, links, evaluated_parts

    def cost(self) -> Cost:
        return Cost(self.work, self.batches.held + self.threads * self.bytes_per_thread)

    def with_risks(self, risks: Sequence[Subset]) -> Engine:
        return self  # sequences take none

    def reweighted(self, weights: Floats) -> Engine:
        other = copy.copy(self)
        other.threads = 1
        other._set_weights(weights)
        return other


def _weighted_sum(weights: Floats, logs: Floats) -> float:
    return float(np.einsum("c,c->", weights, np.where(weights > 0, logs, 0)))


class _Unrolled(NamedTuple):
    """The segments of about one length."""

    steps: StepsNetwork
    engine: Engine
    sequences: Ints  # [segment]


class UnrolledEngine:
    """An `Engine` for sequences that hide a continuous variable of the interface. Each segment of them is a case."""

    def __init__(self, template: BayesianNetwork, units: Units, resources: Resources, cases: SequenceCases) -> None:
        self.size = sum(template.family(name).statistics_size for name in template.lowered)
        groups: dict[tuple[int, bool], dict[int, Segments]] = {}  # and then by block
        for index, (block, first) in enumerate(zip(cases, cases.firsts)):
            segments = Segments.of(template, block, first)
            for key, own in segments.grouped(np.log2(segments.lengths).astype(int) // _OCTAVES_PER_NETWORK):
                groups.setdefault(key, {})[index] = own
        self.parts = [
            self._planned(template, units, resources, cases, by_block, continued)
            for (_, continued), by_block in groups.items()
        ]
        self.most_threads = min(part.engine.most_threads for part in self.parts)
        self.observed = self._pooled([part.engine.observed for part in self.parts])

    @staticmethod
    def _planned(
        template: BayesianNetwork,
        units: Units,
        resources: Resources,
        cases: SequenceCases,
        by_block: dict[int, Segments],
        continued: bool,
    ) -> _Unrolled:
        steps = StepsNetwork(template, max(int(own.lengths.max()) for own in by_block.values()), continued)
        network = steps.network
        blocks: SpillFile[Block] = SpillFile(resources.memory // 8)
        per_block = max(1, CELLS_PER_BLOCK // len(network.variables))
        for index, segments in by_block.items():
            block = cases[index]
            for low in range(0, len(segments.starts), per_block):
                some = segments.select(slice(low, low + per_block))
                own = steps.cases(block, some.starts, some.lengths)
                blocks.append(own, own.nbytes)
        own_cases = Cases(blocks, steps.subsets(cases.subsets), cases.sources)
        engine = MixedEngine(network, Structure.of_network(network), steps.units(units), resources, own_cases)
        first_sequences = _first_sequences(cases)
        sequences = np.concatenate([first_sequences[index] + own.sequences for index, own in by_block.items()])
        return _Unrolled(steps, engine, sequences)

    def _pooled(self, counts: Sequence[Floats]) -> Floats:
        """The template's counts, from those of each part."""
        return np.bincount(
            np.concatenate([part.steps.counts_at for part in self.parts]), np.concatenate(counts), self.size
        )

    def expect(self, factors: Floats) -> Expectation:
        log_likelihoods, counts = zip(*(part.engine.expect(factors[part.steps.factors_at]) for part in self.parts))
        return Expectation(sum(log_likelihoods), self._pooled(counts))

    def cost(self) -> Cost:
        costs = [part.engine.cost() for part in self.parts]
        return Cost(sum(cost.work for cost in costs), sum(cost.memory for cost in costs))

    def with_risks(self, risks: Sequence[Subset]) -> Engine:
        return self  # sequences take none

    def reweighted(self, weights: Floats) -> Engine:
        other = copy.copy(self)
        other.parts = [part._replace(engine=part.engine.reweighted(weights[part.sequences])) for part in self.parts]
        other.observed = self._pooled([part.engine.observed for part in other.parts])
        return other


def _first_sequences(cases: SequenceCases) -> Ints:
    """[block + 1]: the range of its sequences among all."""
    return starts_of([len(first) - 1 for first in cases.firsts])
