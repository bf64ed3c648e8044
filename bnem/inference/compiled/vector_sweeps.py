"""A task's stretches, swept with vectors. What they cannot do safely is left to the scalar sweep."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.spill import Shelf
from bnem.inference.compiled.batch import Batch
from bnem.inference.compiled.classes import ClassSweeper, RowLists
from bnem.inference.compiled.lanes import LaneSweeper
from bnem.inference.compiled.plan import Plan, Task
from bnem.inference.compiled.stretches import LANES, LEAST_RUN
from bnem.inference.compiled.sweeps import SAFE
from bnem.runtime.jit import kernel_never_interpreted
from bnem.runtime.vectors import aligned_zeros

_SHARE_OF_ROW_LISTS = 1 / 4  # of the memory that the plan leaves
_SHARE_SAVED_ON_CLASSES = 0.9


class LaidOut(NamedTuple):
    """The factors of one pass, as the vector sweeps read them."""

    rows: dict[int, Floats]  # by variable: see `ClassSweeper.lay_out`
    in_lanes: Floats  # [cell, lane]


class VectorSweeps:
    """What the stretches of a plan need, prepared once."""

    def __init__(self, plan: Plan) -> None:
        costs: dict[int | None, float] = defaultdict(float)  # by the stretches' variable
        for task in plan.tasks:
            for stretch in task.stretches:
                costs[stretch.variable] += stretch.cost
        self.uses_lanes = None in costs
        self.lanes = LaneSweeper(plan.graph, plan.longest_work)
        self.classes = {
            variable: ClassSweeper(plan.graph, variable, cost)
            for variable, cost in costs.items()
            if variable is not None
        }
        self.saving = _SHARE_SAVED_ON_CLASSES * sum(costs[variable] for variable in self.classes)  # multiplications
        self.row_lists: Shelf[RowLists] = Shelf(int(plan.free_memory * _SHARE_OF_ROW_LISTS))
        self.shelved_at: dict[int, int] = {}  # by the number in the plan of a stretch's first piece
        if self.classes:
            for task, batch in plan.jobs():
                self._shelve_row_lists(task, batch)

    def _shelve_row_lists(self, task: Task, batch: Batch) -> None:
        for stretch in task.stretches:
            if stretch.variable is not None:
                pieces = batch.pieces[task.pieces][stretch.start : stretch.stop]
                lists = self.classes[stretch.variable].row_lists(batch.inputs, pieces)
                self.shelved_at[task.weights.start + stretch.start] = len(self.row_lists)
                self.row_lists.append(lists, lists.nbytes)

    def lay_out(self, values: Floats) -> LaidOut:
        in_lanes = aligned_zeros(len(values), LANES)
        if self.uses_lanes:
            in_lanes[:] = values[:, None]
        return LaidOut({variable: own.lay_out(values) for variable, own in self.classes.items()}, in_lanes)

    def expect(
        self, factors: LaidOut, task: Task, batch: Batch, weights: Floats, counts: Floats
    ) -> tuple[float, Floats]:
        """Add to `counts`. Returns the log-likelihood of what was swept, and the weights of what is left."""
        programs = batch.programs[task.pieces]
        pieces = batch.pieces[task.pieces]
        probabilities = np.zeros(len(pieces))
        for stretch in task.stretches:
            own = slice(stretch.start, stretch.stop)
            if stretch.variable is None:
                found = self._in_lanes(factors.in_lanes, batch, programs[own], pieces[own], weights[own], counts)
            else:
                rows = factors.rows[stretch.variable]
                lists = self.row_lists[self.shelved_at[task.weights.start + stretch.start]]
                found = self.classes[stretch.variable].expect(rows, lists, weights[own], counts)
            probabilities[own] = found
        log_likelihood, left = safe_part(probabilities, weights)
        return float(log_likelihood), left

    def _in_lanes(
        self, factors: Floats, batch: Batch, programs: Ints, pieces: Ints, weights: Floats, counts: Floats
    ) -> Floats:
        """The probabilities of the pieces that were swept, and 0 for the others."""
        members = np.empty((len(pieces) // LEAST_RUN, LANES), np.int64)
        group_weights = np.zeros(members.shape)
        count = _form_groups(programs, weights, members, group_weights)
        members = members[:count]
        found, by_lane = self.lanes.expect(
            batch, factors, programs.take(members[:, 0]), pieces.take(members), group_weights[:count]
        )
        counts += np.einsum("cl->c", by_lane)
        probabilities = np.zeros(len(pieces))
        probabilities[members] = found
        return probabilities


@kernel_never_interpreted
def _form_groups(programs: Ints, weights: Floats, members: Ints, group_weights: Floats) -> int:
    """Deal the pieces that have weight into groups, [group, lane], and return how many groups there are.

    A group that is not full is filled up with weightless copies, or dropped if it is too small.
    """
    count = 0
    piece = 0
    while piece < len(programs) and count < len(members):
        program = programs[piece]
        size = 0
        while size < LANES and piece < len(programs) and programs[piece] == program:
            if weights[piece] > 0:
                members[count, size] = piece
                group_weights[count, size] = weights[piece]
                size += 1
            piece += 1
        if size >= LEAST_RUN:
            for lane in range(size, LANES):
                members[count, lane] = members[count, 0]
                group_weights[count, lane] = 0.0
            count += 1
    return count


def safe_part(probabilities: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The log-likelihood of the pieces that a vector sweep has counted, and the weights with theirs set to 0.

    The arguments are [piece] or [piece, lane]. `probabilities` is used up.
    """
    unsafe = probabilities < SAFE
    left = np.zeros(weights.shape)
    if unsafe.any():
        probabilities[unsafe] = 1
        left = weights * unsafe
    return np.einsum("p...,p...->...", weights, np.log(probabilities, out=probabilities)), left
