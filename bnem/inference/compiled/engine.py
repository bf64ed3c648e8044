"""The compiled engine's E-step: sweeping a plan's pieces on a pool of threads, or for a batch of replicates."""

import copy
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from bnem import kernels
from bnem.arrays import Floats, weighted_log_sum
from bnem.data.cases import Cases, Subset
from bnem.inference.blank_risks import with_other_risks
from bnem.inference.compiled.cutting import count_observed, locate
from bnem.inference.compiled.graph import with_masks
from bnem.inference.compiled.plan import USUAL_THRESHOLDS, Plan, Task, Thresholds
from bnem.inference.compiled.programs import FLOAT_BYTES, Batch
from bnem.inference.compiled.sweeps import LaneSweeper, VectorSweeps, expect_pieces, safe_part
from bnem.inference.engine import Batching, BatchingEngine, Cost, Engine, Expectation
from bnem.inference.structure import Structure
from bnem.kernels import LANES, aligned_zeros
from bnem.threads import Resources, check_time, ordered_map

_ARRAYS_IN_A_BATCH = 3  # of weights in lanes, or the like, for each case and each piece of a batch of replicates

# The share of the scalar sweep's time that vectors save.
_SAVED_ON_CLASSES = 0.9
_SAVED_IN_LANES = 0.7


class CompiledEngine(BatchingEngine):
    """An `Engine` that plans its cases once. Only with `resampling` can it be reweighted."""

    observed: Floats
    most_threads: int  # how many sweeps at once fit in the cores and the memory

    def __init__(
        self,
        structure: Structure,
        cases: Cases,
        resources: Resources,
        resampling: bool = False,
        thresholds: Thresholds = USUAL_THRESHOLDS,
    ) -> None:
        plan = Plan(structure, cases, resources, keep_links=resampling, thresholds=thresholds)
        self.plan = plan
        self.subsets = cases.subsets
        self.observed = plan.observed
        self.weights = plan.take_weights()  # [piece]
        self.vectors: VectorSweeps | None = None
        self.bytes_per_thread = plan.bytes_per_thread
        self.held = plan.batches.held
        self.saved = 0.0  # by vectors, in multiplications of the scalar sweep
        free_memory = plan.free_memory
        useful_threads = len(plan.tasks)
        runs = [run for task in plan.tasks for run in task.runs]
        if thresholds.vectors_pay(runs, plan.products) and plan.bytes_per_thread_in_lanes <= free_memory:
            self.vectors = VectorSweeps(plan)
            self.bytes_per_thread = plan.bytes_per_thread_in_lanes
            self.held += self.vectors.row_lists.held
            self.saved = sum(
                run.cost * (_SAVED_IN_LANES if run.variable is None else _SAVED_ON_CLASSES) for run in runs
            )
            free_memory -= self.vectors.row_lists.held
            useful_threads = min(useful_threads, 1 + int((plan.products - self.saved) // thresholds.cost_per_thread))
        self.most_threads = max(1, min(resources.jobs, free_memory // self.bytes_per_thread))
        self.threads = min(self.most_threads, useful_threads)

    def expect(self, factors: Floats) -> Expectation:
        """Make one pass: sweep every task, and add the results in order."""
        plan = self.plan
        values, logs = with_masks(factors, plan.graph, self.subsets)
        laid_out = self.vectors.lay_out(values) if self.vectors else None

        def sweep(job: tuple[Task, Batch]) -> Expectation:
            task, batch = job
            workspace = batch.workspace(plan.graph, values, logs)
            weights = self.weights[task.weights]
            if self.vectors and laid_out and task.runs:
                total, left = self.vectors.expect(laid_out, task, batch, weights, workspace.counts)
            else:
                total, left = 0.0, weights
            if left is not None:
                total += expect_pieces(workspace, batch.programs[task.pieces], batch.pieces[task.pieces], left)
            return Expectation(total, workspace.counts[: plan.cells])  # without the counts of the masks

        log_likelihood = weighted_log_sum(self.observed, factors)
        counts = self.observed.copy()
        for part in ordered_map(sweep, plan.jobs(), self.threads):
            log_likelihood += part.log_likelihood
            counts += part.counts
        return Expectation(log_likelihood, counts)

    def cost(self) -> Cost:
        """What a pass needs, from the sizes of the programs."""
        work = self.plan.products + self.plan.cells
        speed_up = max(self.threads, 1) * work / (work - self.saved)
        return Cost(work, self.held + self.threads * self.bytes_per_thread, speed_up)

    def reweighted(self, weights: Floats) -> Engine:
        """The same plan on one thread, with a new weight for each case."""
        plan = self.plan
        other = copy.copy(self)
        other.observed = np.zeros(plan.cells)
        other.weights = np.zeros(plan.pieces)
        other.threads = 1
        first = 0
        for index, link in enumerate(plan.links):
            block = plan.block(index)
            own = weights[first : first + block.size]
            other.observed += count_observed(locate(plan.graph, block.values), own, plan.cells)
            np.add.at(other.weights, link.pieces, own[link.cases])
            first += block.size
        return other

    def batching(self, copies: int) -> Batching | None:
        """Batches of LANES replicates, if there are enough of them and the memory allows."""
        plan = self.plan
        weighted = plan.pieces + plan.case_count
        size = plan.bytes_per_thread_in_lanes + _ARRAYS_IN_A_BATCH * LANES * FLOAT_BYTES * weighted
        work = copies * (plan.products + plan.case_count * len(plan.graph.sizes))
        if copies < LANES or work < plan.thresholds.cost_of_replicates or size > plan.free_memory:
            return None
        make = functools.partial(ReplicatesInLanes, plan, self.subsets, LaneSweeper(plan.graph, plan.longest_work))
        return Batching(make, LANES, plan.free_memory // size)

    def with_risks(self, risks: Sequence[Subset]) -> Engine:
        """The same plan with other blank risks."""
        other = copy.copy(self)
        other.subsets = with_other_risks(self.subsets, risks)
        return other


class ReplicatesInLanes:
    """A `ReplicateBatch` with a reweighted copy in each lane, on one thread. No lane's result depends on the others."""

    def __init__(self, plan: Plan, subsets: Sequence[Subset], sweeper: LaneSweeper, weights: Sequence[Floats]) -> None:
        self.plan = plan
        self.subsets = subsets
        self.sweeper = sweeper
        self.observed = aligned_zeros(plan.cells, LANES)
        self.weights = aligned_zeros(plan.pieces, LANES)
        first = 0
        for index, link in enumerate(plan.links):
            block = plan.block(index)
            of_cases = aligned_zeros(block.size, LANES)
            of_cases[:, : len(weights)] = np.array([own[first : first + block.size] for own in weights]).T
            kernels.count_located_in_lanes(locate(plan.graph, block.values), of_cases, self.observed)
            kernels.weigh_pieces_in_lanes(link.cases, link.pieces, of_cases, self.weights)
            first += block.size

    def expect(self, factors: Mapping[int, Floats]) -> dict[int, Expectation]:
        """Make one pass for some of the copies, each with its own factors."""
        plan = self.plan
        masked = {lane: with_masks(own, plan.graph, self.subsets) for lane, own in factors.items()}
        in_lanes = aligned_zeros(int(plan.graph.mask_at[-1]), LANES)  # an idle lane finds every piece impossible
        totals = np.zeros(LANES)
        for lane, (values, _) in masked.items():
            in_lanes[:, lane] = values
            totals[lane] = weighted_log_sum(self.observed[:, lane], factors[lane])

        counts = self.observed.copy()
        for task, batch in plan.jobs():
            check_time()
            weights = self.weights[task.weights]
            probabilities = np.empty(weights.shape)
            counts += self.sweeper.expect_replicates(batch, task.pieces, in_lanes, weights, probabilities)[: plan.cells]
            log_likelihoods, left = safe_part(probabilities, weights)
            totals += log_likelihoods
            for lane in factors:
                if left is not None and left[:, lane].any():
                    workspace = batch.workspace(plan.graph, *masked[lane])
                    programs, pieces = batch.programs[task.pieces], batch.pieces[task.pieces]
                    totals[lane] += expect_pieces(workspace, programs, pieces, left[:, lane])
                    counts[:, lane] += workspace.counts[: plan.cells]
        return {lane: Expectation(float(totals[lane]), counts[:, lane].copy()) for lane in factors}
