"""The compiled engine: sweeps a plan's pieces on a pool of threads."""

import copy
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bnem.arrays import Floats, weighted_log_sum
from bnem.data.cases import Cases, Subset
from bnem.inference.blank_risks import with_other_risks
from bnem.inference.compiled.batch import FLOAT_BYTES, Batch
from bnem.inference.compiled.cutting import count_observed, locate
from bnem.inference.compiled.graph import with_masks
from bnem.inference.compiled.plan import Plan, Task
from bnem.inference.compiled.stretches import LANES, repay_compiling
from bnem.inference.compiled.sweeps import expect_pieces
from bnem.inference.engine import Batching, BatchingEngine, Cost, Engine, Expectation
from bnem.inference.structure import Structure
from bnem.threads import Resources, ordered_map

if TYPE_CHECKING:
    from bnem.inference.compiled.vector_sweeps import VectorSweeps

_LEAST_BUNDLED_COST = 20_000_000  # multiplications in one pass of each copy; less would not repay compiling
_COST_PER_THREAD = 1_000_000  # a pass of fewer multiplications is over before another core has woken up
_ARRAYS_IN_A_BUNDLE = 3  # of weights in lanes, or the like, for each case and each piece


class CompiledEngine(BatchingEngine):
    """An `Engine` that plans its cases once. Only with `resampling` can it be reweighted."""

    observed: Floats
    most_threads: int  # how many sweeps at once fit in the cores and the memory

    def __init__(self, structure: Structure, cases: Cases, resources: Resources, resampling: bool = False) -> None:
        plan = Plan(structure, cases, resources, keep_links=resampling)
        self.plan = plan
        self.subsets = cases.subsets
        self.observed = plan.observed
        self.weights = plan.take_weights()  # [piece]
        self.vectors: VectorSweeps | None = None
        self.bytes_per_thread = plan.bytes_per_thread
        self.held = plan.batches.held
        free_memory = plan.free_memory
        useful_threads = len(plan.tasks)
        stretches = [stretch for task in plan.tasks for stretch in task.stretches]
        if repay_compiling(stretches, plan.products) and plan.bytes_per_thread_in_lanes <= free_memory:
            from bnem.inference.compiled import vector_sweeps

            self.vectors = vector_sweeps.VectorSweeps(plan)
            self.bytes_per_thread = plan.bytes_per_thread_in_lanes
            self.held += self.vectors.row_lists.held
            free_memory -= self.vectors.row_lists.held
            useful_threads = min(useful_threads, 1 + int(plan.products - self.vectors.saving) // _COST_PER_THREAD)
        self.most_threads = max(1, min(resources.jobs, free_memory // self.bytes_per_thread))
        self.threads = min(self.most_threads, useful_threads)

    def expect(self, factors: Floats) -> Expectation:
        plan = self.plan
        values, logs = with_masks(factors, plan.graph, self.subsets)
        laid_out = self.vectors.lay_out(values) if self.vectors else None

        def sweep(job: tuple[Task, Batch]) -> Expectation:
            task, batch = job
            machine = batch.machine(plan.graph, values, logs)
            programs = batch.programs[task.pieces]
            pieces = batch.pieces[task.pieces]
            weights = self.weights[task.weights]
            total = 0.0
            if self.vectors and laid_out and task.stretches:
                total, weights = self.vectors.expect(laid_out, task, batch, weights, machine.counts)
            if weights.any():
                total += expect_pieces(machine, programs, pieces, weights)
            return Expectation(total, machine.counts[: plan.cells])  # without the counts of the masks

        log_likelihood = weighted_log_sum(self.observed, factors)
        counts = self.observed.copy()
        for part in ordered_map(sweep, plan.jobs(), self.threads):
            log_likelihood += part.log_likelihood
            counts += part.counts
        return Expectation(log_likelihood, counts)

    def cost(self) -> Cost:
        plan = self.plan
        return Cost(work=plan.products + plan.cells, memory=self.held + self.threads * self.bytes_per_thread)

    def reweighted(self, weights: Floats) -> Engine:
        plan = self.plan
        other = copy.copy(self)
        other.observed = np.zeros(plan.cells)
        other.weights = np.zeros(plan.pieces)
        other.threads = 1
        first = 0
        for block, link in zip(plan.cases, plan.links, strict=True):
            own = weights[first : first + block.size]
            other.observed += count_observed(locate(plan.graph, block.values), own, plan.cells)
            np.add.at(other.weights, link.pieces, own[link.cases])
            first += block.size
        return other

    def batching(self, copies: int) -> Batching | None:
        plan = self.plan
        weighted = plan.pieces + plan.case_count
        size = plan.bytes_per_thread_in_lanes + _ARRAYS_IN_A_BUNDLE * LANES * FLOAT_BYTES * weighted
        work = copies * (plan.products + plan.case_count * len(plan.graph.sizes))
        if copies < LANES or work < _LEAST_BUNDLED_COST or size > plan.free_memory:
            return None
        from bnem.inference.compiled.bundle import CompiledBundle
        from bnem.inference.compiled.lanes import LaneSweeper

        make = functools.partial(CompiledBundle, plan, self.subsets, LaneSweeper(plan.graph, plan.longest_work))
        return Batching(make, LANES, plan.free_memory // size)

    def with_risks(self, risks: Sequence[Subset]) -> Engine:
        other = copy.copy(self)
        other.subsets = with_other_risks(self.subsets, risks)
        return other
