"""Reweighted copies of the compiled engine, each in a lane: resamples are the same sums on other numbers."""

from collections.abc import Mapping, Sequence

import numpy as np

from bnem.arrays import Floats, Ints, weighted_log_sum
from bnem.data.cases import Subset
from bnem.inference.compiled.cutting import locate
from bnem.inference.compiled.graph import with_masks
from bnem.inference.compiled.lanes import LaneSweeper
from bnem.inference.compiled.plan import Plan
from bnem.inference.compiled.stretches import LANES
from bnem.inference.compiled.sweeps import expect_pieces
from bnem.inference.compiled.vector_sweeps import safe_part
from bnem.inference.engine import Expectation
from bnem.runtime.jit import kernel_never_interpreted, unsigned
from bnem.runtime.vectors import aligned_zeros, load, store


class CompiledBundle:
    """A `Bundle` of up to LANES copies, on one thread. No lane's result depends on the others."""

    def __init__(self, plan: Plan, subsets: Sequence[Subset], sweeper: LaneSweeper, weights: Sequence[Floats]) -> None:
        self.plan = plan
        self.subsets = subsets
        self.sweeper = sweeper
        self.observed = aligned_zeros(plan.cells, LANES)
        self.weights = aligned_zeros(plan.pieces, LANES)
        first = 0
        for block, link in zip(plan.cases, plan.links, strict=True):
            of_cases = aligned_zeros(block.size, LANES)
            of_cases[:, : len(weights)] = np.array([own[first : first + block.size] for own in weights]).T
            _count_observed_in_lanes(*locate(plan.graph, block.values), of_cases, self.observed)
            _weigh_pieces(link.cases, link.pieces, of_cases, self.weights)
            first += block.size

    def expect(self, factors: Mapping[int, Floats]) -> dict[int, Expectation]:
        plan = self.plan
        masked = {lane: with_masks(own, plan.graph, self.subsets) for lane, own in factors.items()}
        in_lanes = aligned_zeros(int(plan.graph.mask_at[-1]), LANES)  # an idle lane finds every piece impossible
        totals = np.zeros(LANES)
        for lane, (values, _) in masked.items():
            in_lanes[:, lane] = values
            totals[lane] = weighted_log_sum(self.observed[:, lane], factors[lane])

        counts = self.observed.copy()
        for task, batch in plan.jobs():
            programs = batch.programs[task.pieces]
            pieces = batch.pieces[task.pieces]
            weights = self.weights[task.weights]
            probabilities, found = self.sweeper.expect(batch, in_lanes, programs, pieces[:, None], weights)
            log_likelihoods, left = safe_part(probabilities, weights)
            totals += log_likelihoods
            counts += found[: plan.cells]
            for lane in factors:
                if left[:, lane].any():
                    machine = batch.machine(plan.graph, *masked[lane])
                    totals[lane] += expect_pieces(machine, programs, pieces, left[:, lane].copy())
                    counts[:, lane] += machine.counts[: plan.cells]
        return {lane: Expectation(float(totals[lane]), counts[:, lane].copy()) for lane in factors}


@kernel_never_interpreted
def _count_observed_in_lanes(offsets: Ints, hidden: Ints, weights: Floats, counts: Floats) -> None:
    """See `cutting.count_observed`."""
    for case in range(len(weights)):
        weight = load(weights, case * LANES, LANES)
        for factor in range(len(offsets)):
            at = offsets[factor, case] * LANES
            store(counts, at, load(counts, at, LANES) + weight * unsigned(hidden[factor, case] == 0))


@kernel_never_interpreted
def _weigh_pieces(cases: Ints, pieces: Ints, of_cases: Floats, of_pieces: Floats) -> None:
    """Add each case's weights to those of its pieces."""
    for link in range(len(cases)):
        at = pieces[link] * LANES
        store(of_pieces, at, load(of_pieces, at, LANES) + load(of_cases, cases[link] * LANES, LANES))
