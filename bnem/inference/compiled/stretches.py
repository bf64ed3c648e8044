"""Where vector instructions pay: in a *stretch*, many consecutive pieces of one shape.

If the shape is one variable, as with latent classes, its states share a vector (classes.py). Otherwise several pieces
do (lanes.py). The choice looks only at sizes, so a job's result does not depend on what has been compiled before.

In a very large job, ordinary blanks also repeat their shapes, though each only in a short *run* of pieces. A whole
batch is then one stretch, whose shortest runs are left to the scalar sweep.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.inference.compiled.batch import Planned
from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.programs import PROGRAM_HEADER, STEPS

LANES = 8
LEAST_RUN = LANES // 2  # fewer pieces are swept faster one by one

# Costs are in multiplications of the scalar sweep.
_LEAST_STRETCH = 100_000  # to outweigh a call of its own
_LEAST_PER_CELL = 10  # and clearing and adding counts in lanes
_LEAST_PASS = 1_000_000  # in all stretches, to repay compiling
_LEAST_SHARE_OF_PASS = 0.5
_LEAST_SHARE_OF_STEPS = 0.5  # in a piece's cost; lanes read their inputs no faster than the scalar sweep


class Stretch(NamedTuple):
    start: int  # among the pieces of a batch, or of a task
    stop: int
    cost: float
    variable: int | None  # of the shape, if it has only one


def find_stretches(planned: Planned, spent: Floats, graph: Graph, short_runs: bool) -> list[Stretch]:
    """The stretches of a batch. `spent` is the running total of its pieces' costs."""
    batch = planned.batch
    uses = np.diff(planned.shape_at)
    costs = np.diff(spent[planned.shape_at[1:] - 1], prepend=0)
    least_cost = max(_LEAST_STRETCH, _LEAST_PER_CELL * int(graph.mask_at[-1]))
    stretches = []
    for shape in np.flatnonzero((uses >= LANES) & (costs >= least_cost)):
        start, stop = planned.shape_at[shape : shape + 2].tolist()
        program = batch.programs[start]
        if batch.code[program + STEPS] == 1:
            stretches.append(Stretch(start, stop, costs[shape], int(batch.code[program + PROGRAM_HEADER])))
        elif planned.products[shape] * uses[shape] >= _LEAST_SHARE_OF_STEPS * costs[shape]:
            stretches.append(Stretch(start, stop, costs[shape], None))

    half = _LEAST_SHARE_OF_PASS * spent[-1]
    in_runs = costs[uses >= LEAST_RUN].sum()
    if short_runs and sum(stretch.cost for stretch in stretches) < half and in_runs >= max(half, least_cost):
        return [Stretch(0, len(spent), in_runs, None)]
    return stretches


def between_groups(cuts: Ints, stretches: Sequence[Stretch]) -> list[int]:
    """Cuts between a batch's tasks, moved back so that they leave no lanes empty."""
    moved = cuts.copy()
    for stretch in stretches:
        inside = (stretch.start < cuts) & (cuts < stretch.stop)
        moved[inside] -= (cuts[inside] - stretch.start) % LANES
    return list(moved.tolist())


def within(stretches: Sequence[Stretch], low: int, high: int) -> list[Stretch]:
    """The parts of a batch's stretches in the task that has its pieces from `low` to `high`."""
    parts = []
    for stretch in stretches:
        start = max(stretch.start, low)
        stop = min(stretch.stop, high)
        if stop - start >= LEAST_RUN:
            cost = stretch.cost * (stop - start) / (stretch.stop - stretch.start)
            parts.append(Stretch(start - low, stop - low, cost, stretch.variable))
    return parts


def repay_compiling(stretches: Sequence[Stretch], cost_of_pass: float) -> bool:
    return sum(stretch.cost for stretch in stretches) >= max(_LEAST_PASS, _LEAST_SHARE_OF_PASS * cost_of_pass)
