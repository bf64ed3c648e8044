"""The engine for sequences."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, starts_of, weighted_log_sum
from bnem.data.cases import Cases, Subset
from bnem.data.sequences import SequenceCases
from bnem.data.spill import Shelf
from bnem.families.base import Units
from bnem.inference.engine import Cost, Engine, Expectation
from bnem.inference.mixed.chunks import Weighed
from bnem.inference.mixed.engine import lower_triangles
from bnem.inference.sequence.chains import smooth
from bnem.inference.sequence.emissions import Emissions, Emitted, plan_emitted, without_numbers
from bnem.inference.sequence.linking import Chains, Linker, tilt
from bnem.inference.sequence.smoothing import smooth_strides
from bnem.inference.sequence.strides import Strides, plan_strides
from bnem.model.network import BayesianNetwork
from bnem.progress import announce
from bnem.threads import Resources, ordered_map

_PRODUCTS_PER_CELL = 4  # of a step's link


class _Batch(NamedTuple):
    """Some whole sequences, ready for any numbers."""

    chains: Chains
    strides: Strides
    emitted: Emitted | None  # the steps' numbers, if they are left out of the links

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self if part is not None)

    @property
    def working_bytes(self) -> int:
        return sum(part.working_bytes for part in self if part is not None)

    def step_weights(self, weights: Floats) -> Floats:
        return np.repeat(weights, np.diff(self.chains.first))

    def link_weights(self, weights: Floats) -> Floats:
        return np.bincount(self.chains.link_of, self.step_weights(weights), len(self.chains.sizes))


class SequenceEngine:
    """An `Engine` over a template's numbers and counts, in which a case is a sequence.

    A pass takes three sweeps: over the distinct steps, for their links; along the chains, for the links' posteriors;
    and over the distinct steps again, each tilted by what the others say of its interface, for the counts.
    """

    def __init__(self, template: BayesianNetwork, units: Units, resources: Resources, cases: Cases) -> None:
        assert isinstance(cases, SequenceCases)
        self.linker = Linker(template, units, cases.subsets, cases.sources)
        self.size = sum(template.family(name).sums_size(template, name) for name in template.lowered)
        self.batches: Shelf[_Batch] = Shelf(resources.memory // 4)
        self.first_sequences = starts_of([len(first) - 1 for first in cases.firsts])
        self.work = self.bytes_per_thread = 0
        self.cases = cases
        self.memory = resources.memory
        for index, batch in enumerate(ordered_map(self._plan, range(len(cases)), resources.block_threads), 1):
            announce("planning", f"block {index:,} of {len(cases):,}")
            self.batches.append(batch, batch.nbytes)
            self.work += _PRODUCTS_PER_CELL * int(np.diff(batch.chains.cell_at)[batch.chains.link_of].sum())
            self.bytes_per_thread = max(self.bytes_per_thread, batch.working_bytes)
        self.threads = self.most_threads = max(1, min(resources.jobs, resources.memory // (2 * self.bytes_per_thread)))
        self._lower_triangle = lower_triangles(template)
        self._set_weights(cases.weights())

    def _plan(self, index: int, short_cut: bool = True) -> _Batch:
        block, first = self.cases[index], self.cases.firsts[index]
        emitted = plan_emitted(self.linker, block, first) if short_cut else None
        if emitted is not None:
            block = without_numbers(self.linker, block)
        chains = self.linker.chains(block, first, self.memory // 2)
        return _Batch(chains, plan_strides(chains.sizes, chains.link_of, first, in_pairs=emitted is None), emitted)

    def _set_weights(self, weights: Floats) -> None:
        self.weights = np.split(weights, self.first_sequences[1:-1])  # by batch, [sequence]
        self.link_weights: Shelf[Floats] = Shelf(self.batches.budget // 2)
        self.observed = np.zeros(self.size)
        for batch, own in zip(self.batches, self.weights):
            link_weights = batch.link_weights(own)
            self.link_weights.append(link_weights, link_weights.nbytes)
            for part in batch.chains.parts:
                kind = self.linker.kinds[part.kind]
                observed = kind.lowering.observed(part.chunk.codes, link_weights[part.links])
                self.observed[kind.counts_at[: kind.cells]] += observed

    def expect(self, factors: Floats) -> Expectation:
        shared = min(len(factors), self.size)  # only the factors that all cases share have observed counts
        log_likelihood = weighted_log_sum(self.observed[:shared], factors[:shared])
        counts = self.observed.copy()

        def expect_batch(index: int) -> Expectation:
            return self._expect(index, self.batches[index], self.link_weights[index], factors)

        for part in ordered_map(expect_batch, range(len(self.batches)), self.threads):
            log_likelihood += part.log_likelihood
            counts += part.counts
        return Expectation(log_likelihood, counts[self._lower_triangle])

    @np.errstate(all="ignore")  # a point that overflows is rejected for its likelihood
    def _expect(self, index: int, batch: _Batch, link_weights: Floats, factors: Floats) -> Expectation:
        chains, weights = batch.chains, self.weights[index]
        counts = np.zeros(self.size)
        log_likelihood, links, weighed_parts = self._links(chains, link_weights, factors)
        emissions = None if batch.emitted is None else Emissions(self.linker, batch.emitted, factors)
        if emissions is not None:
            log_likelihood += _weighted_sum(batch.step_weights(weights), emissions.log_scale)
        if not math.isfinite(log_likelihood):
            return Expectation(-math.inf, counts)

        by_step = None if emissions is None else emissions.values
        smoothed = smooth_strides(batch.strides, chains.sizes, links, weights, by_step)
        if smoothed is None and emissions is not None:
            batch = self._plan(index, short_cut=False)
            return self._expect(index, batch, batch.link_weights(weights), factors)
        of_chains, posteriors = smoothed or _in_logs(chains, links, weights)
        if not math.isfinite(of_chains):
            return Expectation(-math.inf, counts)

        for part, weighed in zip(chains.parts, weighed_parts):
            kind = self.linker.kinds[part.kind]
            weighed.set_probe(part.chunk, tilt(posteriors[part.cells], links[part.cells]))
            _, posterior = kind.lowering.sweep(part.chunk, weighed, link_weights[part.links])
            counts[kind.counts_at] += kind.lowering.counts(weighed, posterior)
        if emissions is not None:
            emissions.add_sums(emissions.values, counts)  # which smoothing has turned into posteriors
        return Expectation(log_likelihood + of_chains, counts)

    def _links(self, chains: Chains, link_weights: Floats, factors: Floats) -> tuple[float, Floats, list[Weighed]]:
        """The weighted logs of the links' constants, the links' cells, and each part under these numbers."""
        log_constants = 0.0
        links = np.empty(chains.cell_at[-1])
        weighed_parts = []
        for part in chains.parts:
            kind, weights = self.linker.kinds[part.kind], link_weights[part.links]
            weighed = kind.lowering.weigh(part.chunk, factors[kind.factors_at])
            of_pieces, posterior = kind.lowering.sweep(part.chunk, weighed, weights)
            log_constants += of_pieces + _weighted_sum(weights, weighed.log_scale)
            totals = np.repeat(np.where(weights > 0, weights, 1), np.diff(part.chunk.probe_first))
            links[part.cells] = posterior[weighed.probe] / totals
            weighed_parts.append(weighed)
        return log_constants, links, weighed_parts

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


def _in_logs(chains: Chains, links: Floats, weights: Floats) -> tuple[float, Floats]:
    """What `smooth_strides` gives, more slowly, where that cannot be sure."""
    posteriors = np.zeros(len(links))
    at_step = chains.cell_at[chains.link_of]  # equal steps pool their posteriors
    arguments = (chains.link_of, chains.first, weights, chains.messages(), posteriors, at_step)
    return smooth(chains.links(links), *arguments), posteriors
