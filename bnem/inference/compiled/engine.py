"""The compiled engine: sweeps a plan's pieces on a pool of threads."""

import copy

import numpy as np

from bnem.cases.block import Cases
from bnem.inference.compiled.batch import Batch
from bnem.inference.compiled.cutting import count_observed, locate
from bnem.inference.compiled.graph import with_masks
from bnem.inference.compiled.plan import Plan, Task
from bnem.inference.compiled.sweeps import expect_pieces
from bnem.inference.engine import Cost, Engine, Expectation
from bnem.inference.structure import Structure
from bnem.runtime.arrays import Floats, weighted_log_sum
from bnem.runtime.resources import Resources
from bnem.runtime.threads import ordered_map


class CompiledEngine:
    def __init__(self, structure: Structure, cases: Cases, resources: Resources, resampling: bool = False) -> None:
        plan = self.plan = Plan(structure, cases, resources, keep_links=resampling)
        self.observed = plan.observed
        self.weights = np.concatenate([np.zeros(0), *plan.batch_weights])
        plan.batch_weights.clear()
        self.most_threads = max(1, min(resources.jobs, plan.free_memory // (plan.scratch_bytes + 16 * plan.cells)))
        self.threads = min(self.most_threads, len(plan.tasks))

    def expect(self, tables: Floats) -> Expectation:
        plan = self.plan
        values, logs = with_masks(tables, plan.graph, plan.cases.subsets)

        def sweep(job: tuple[Task, Batch]) -> tuple[float, Floats]:
            task, batch = job
            machine = batch.machine(plan.graph, values, logs)
            pieces = task.pieces
            total = expect_pieces(machine, batch.programs[pieces], batch.pieces[pieces], self.weights[task.weights])
            return total, machine.counts

        log_likelihood, counts = weighted_log_sum(self.observed, tables), self.observed.copy()
        for total, part in ordered_map(sweep, plan.jobs(), self.threads):
            log_likelihood += total
            counts += part[: plan.cells]
        return Expectation(log_likelihood, counts)

    def cost(self) -> Cost:
        plan = self.plan
        return Cost(
            plan.products + plan.cells, plan.batches.held + self.threads * (plan.scratch_bytes + 16 * plan.cells)
        )

    def reweighted(self, weights: Floats) -> Engine:
        plan, other, first = self.plan, copy.copy(self), 0
        other.observed, other.weights, other.threads = np.zeros(plan.cells), np.zeros(plan.pieces), 1
        for block, link in zip(plan.cases, plan.links, strict=True):
            own = weights[first : first + block.size]
            other.observed += count_observed(locate(plan.graph, block.values), own, plan.cells)
            np.add.at(other.weights, link.pieces, own[link.cases])
            first += block.size
        return other
