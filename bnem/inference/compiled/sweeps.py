"""Running the programs: variable elimination on each piece, which gives its probability and its expected counts.

The *scalar sweep* takes one piece at a time, and turns to logarithms if it must. Runs of one shape are quicker with
vector instructions, which put in their lanes either several pieces or the states of a latent class. A vector sweep
counts only the pieces whose probability is safe from underflow, and leaves the others to the scalar one.

The loops are in kernels/sweep.h, kernels/sweeps.cpp and kernels/latent_classes.cpp.
"""

import math
from collections import defaultdict
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Floats, Ints
from bnem.data.cases import SpillFile
from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.plan import LEAST_RUN, Plan, Task
from bnem.inference.compiled.programs import Batch, Workspace
from bnem.kernels import LANES, aligned_zeros

_MOST_ROWS = 128  # of a panel, so that the rows stay in the processor's cache
_CELLS_PER_ROUND = 2048  # of the joints that wait between the way in and the way back, in the nearest cache
_SHARE_OF_ROW_LISTS = 1 / 4  # of the memory that the plan leaves


def expect_pieces(workspace: Workspace, programs: Ints, pieces: Ints, weights: Floats) -> float:
    """The scalar sweep: add the pieces' expected counts to the workspace's, and return their log-likelihood."""
    return float(kernels.expect_pieces(workspace, programs, pieces, np.ascontiguousarray(weights, float)))


def safe_part(probabilities: Floats, weights: Floats) -> tuple[Floats, Floats | None]:
    """The log-likelihood of the pieces that a vector sweep has counted, and the weights of the others if there are any.

    The arguments are [piece, lane], or else [piece], and then the log-likelihood is still spread over the lanes.
    """
    totals, left = np.zeros(LANES), np.empty(weights.shape)
    some_left = kernels.total_safe_pieces(probabilities, weights, left, totals)
    return totals, left if some_left else None


class LaneSweeper:
    """Sweeps with a piece or a replicate in each lane. It keeps its work arrays: a new one costs as much as a sweep."""

    def __init__(self, graph: Graph, work: int) -> None:
        self.graph = graph
        self.work = work  # the longest that a program needs
        self._spare: SimpleQueue[Floats] = SimpleQueue()

    def expect_pieces(
        self, batch: Batch, own: slice, factors: Floats, weights: Floats, probabilities: Floats
    ) -> Floats:
        """The expected counts of some pieces of a batch. Fills in the probabilities of those that it has swept."""
        space = self._workspace(batch, factors)
        kernels.expect_in_lanes(space, batch.programs[own], batch.pieces[own], weights, LEAST_RUN, probabilities)
        self._spare.put(space.work)
        return np.einsum("cl->c", space.counts)

    def expect_replicates(
        self, batch: Batch, own: slice, factors: Floats, weights: Floats, probabilities: Floats
    ) -> Floats:
        """The same where the factors, the weights, the probabilities and the counts have a last axis of LANES."""
        space = self._workspace(batch, factors)
        kernels.expect_replicates(space, batch.programs[own], batch.pieces[own], weights, probabilities)
        self._spare.put(space.work)
        return space.counts

    def _workspace(self, batch: Batch, factors: Floats) -> Workspace:
        try:
            work = self._spare.get_nowait()
        except Empty:
            work = aligned_zeros(self.work + self.work // 2, LANES)  # with room for one more block
        return Workspace(
            sizes=self.graph.sizes,
            code=batch.code,
            inputs=batch.inputs,
            factors=factors,
            logs=np.zeros(0),
            counts=aligned_zeros(len(factors), LANES),
            work=work,
            maps=np.empty(batch.maps, np.int32),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return LaneSweeper, (self.graph, self.work)  # Dask may move an engine to another worker


class RowLists(NamedTuple):
    """The rows of a ClassSweeper that some pieces multiply."""

    rows: Ints  # where each starts
    rows_at: Ints  # [piece + 1]: the range of its rows


class ClassSweeper:
    """Sweeps the pieces that hold one variable alone, such as a latent class, with its states in the lanes.

    Such a piece is only a list of unary factors, at most one from each of the variable's factors. A few neighbouring
    factors make a *panel*, and each pass first multiplies out a *row* for every choice of unary factors from a panel.
    Three observed items then cost one multiplication on the way in, and one addition on the way back.
    """

    def __init__(self, graph: Graph, variable: int, affordable_rows: float) -> None:
        self.states = int(graph.sizes[variable])
        self.width = LANES // 2 if self.states <= LANES // 2 else LANES * math.ceil(self.states / LANES)
        self.no_cell = int(graph.mask_at[-1])  # stands in where a factor gives no unary factor
        factors = _unaries_by_factor(graph, variable)
        panels = _panels(factors, min(_MOST_ROWS, affordable_rows / len(factors)))

        # By a unary factor's offset: where its panel's first row starts, and how far choosing it moves from there.
        self.panel_at = np.zeros(self.no_cell, np.uint32)
        self.shift = np.zeros(self.no_cell, np.uint32)
        depth = max(map(len, panels))
        cells = []
        first_row = 0
        for panel in panels:
            choices = np.indices([1 + len(unaries) for unaries in panel]).reshape(len(panel), -1)
            own = np.full((depth, choices.shape[1], self.states), self.no_cell, np.int64)
            stride = choices.shape[1]
            for member, unaries in enumerate(panel):
                own[member] = np.vstack([np.full(self.states, self.no_cell), unaries])[choices[member]]
                stride //= 1 + len(unaries)
                self.panel_at[unaries[:, 0]] = self.width * first_row
                self.shift[unaries[:, 0]] = self.width * stride * np.arange(1, 1 + len(unaries))
            cells.append(own)
            first_row += choices.shape[1]
        self.cells = np.concatenate(cells, axis=1)  # [member of the panel, row, state]

    def row_lists(self, inputs: Ints, pieces: Ints) -> RowLists:
        """The rows that each of some pieces multiplies."""
        rows = np.empty(inputs[pieces].sum() + len(pieces), np.uint32)
        rows_at = np.zeros(len(pieces) + 1, np.int64)
        kernels.list_class_rows(self.panel_at, self.shift, inputs, pieces, rows, rows_at)
        return RowLists(rows[: rows_at[-1]].copy(), rows_at)

    def lay_out(self, factors: Floats) -> Floats:
        """[row, state]: the rows of one pass, padded with zeros. `factors` ends with an extra 1."""
        rows = aligned_zeros(self.cells.shape[1], self.width)
        rows[:, : self.states] = factors[self.cells].prod(axis=0)
        return rows

    def expect(self, rows: Floats, lists: RowLists, weights: Floats, probabilities: Floats, counts: Floats) -> None:
        """Fill in the pieces' probabilities, which start at 0, and add to the counts."""
        sums = aligned_zeros(*rows.shape)
        joints = aligned_zeros(math.ceil(_CELLS_PER_ROUND / self.width), self.width)
        kernels.expect_classes(rows, lists, weights, joints, probabilities, sums)
        kernels.count_class_rows(sums, self.cells, counts)


def _unaries_by_factor(graph: Graph, variable: int) -> list[Ints]:
    """[unary factor, state]: the cells along the variable's axis, for the masks of its size, then for each factor."""
    states = graph.sizes[variable]
    masks = graph.mask_at[:-1][np.diff(graph.mask_at) == states]
    factors = [masks[:, None] + np.arange(states)]
    for touch in range(graph.touch_at[variable], graph.touch_at[variable + 1]):
        factor = graph.touched[touch]
        cells = np.arange(graph.factor_at[factor], graph.factor_at[factor + 1])
        by_state = cells.reshape(-1, states, graph.touched_strides[touch])
        factors.append(by_state.swapaxes(1, 2).reshape(-1, states))
    return factors


def _panels(factors: list[Ints], most_rows: float) -> list[list[Ints]]:
    """Groups of neighbouring factors. Only a single factor may have more than `most_rows` choices."""
    panels = [[factors[0]]]
    for unaries in factors[1:]:
        if math.prod(1 + len(member) for member in [*panels[-1], unaries]) <= most_rows:
            panels[-1].append(unaries)
        else:
            panels.append([unaries])
    return panels


class LaidOut(NamedTuple):
    """The factors of one pass, as the vector sweeps read them."""

    factors: Floats
    rows: dict[int, Floats]  # by variable: see `ClassSweeper.lay_out`


class VectorSweeps:
    """Sweeps the runs of a plan with vectors."""

    def __init__(self, plan: Plan) -> None:
        self.costs: dict[int | None, float] = defaultdict(float)  # by the runs' variable
        for task in plan.tasks:
            for run in task.runs:
                self.costs[run.variable] += run.cost
        self.lanes = LaneSweeper(plan.graph, plan.longest_work)
        self.classes = {
            variable: ClassSweeper(plan.graph, variable, cost / plan.thresholds.cost_per_row)
            for variable, cost in self.costs.items()
            if variable is not None
        }
        self.row_lists: SpillFile[RowLists] = SpillFile(int(plan.free_memory * _SHARE_OF_ROW_LISTS))
        self._lists_at: dict[int, int] = {}  # by the number in the plan of a run's first piece
        if self.classes:
            for task, batch in plan.jobs():
                self._keep_row_lists(task, batch)

    def _keep_row_lists(self, task: Task, batch: Batch) -> None:
        for run in task.runs:
            if run.variable is not None:
                pieces = batch.pieces[task.pieces][run.start : run.stop]
                lists = self.classes[run.variable].row_lists(batch.inputs, pieces)
                self._lists_at[task.weights.start + run.start] = len(self.row_lists)
                self.row_lists.append(lists, lists.rows.nbytes + lists.rows_at.nbytes)

    def lay_out(self, values: Floats) -> LaidOut:
        """Prepare the factors and masks of a pass."""
        with_one = np.append(values, 1.0)
        return LaidOut(values, {variable: own.lay_out(with_one) for variable, own in self.classes.items()})

    def expect(
        self, laid_out: LaidOut, task: Task, batch: Batch, weights: Floats, counts: Floats
    ) -> tuple[float, Floats | None]:
        """Add a task's runs to `counts`. Returns their log-likelihood, and the weights of the pieces left, if any."""
        probabilities = np.zeros(len(weights))
        for run in task.runs:
            own = slice(run.start, run.stop)
            if run.variable is None:
                in_batch = slice(task.pieces.start + run.start, task.pieces.start + run.stop)
                counts += self.lanes.expect_pieces(batch, in_batch, laid_out.factors, weights[own], probabilities[own])
            else:
                lists = self.row_lists[self._lists_at[task.weights.start + run.start]]
                rows = laid_out.rows[run.variable]
                self.classes[run.variable].expect(rows, lists, weights[own], probabilities[own], counts)
        log_likelihoods, left = safe_part(probabilities, weights)
        return float(log_likelihoods.sum()), left
