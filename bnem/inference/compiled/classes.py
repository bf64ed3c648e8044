"""The sweep for pieces of one variable, such as a latent class, with its states in the lanes of a vector.

Such a piece is only a list of the variable's vectors (see cutting.py), at most one from each of its factors. A few
neighbouring factors make a *panel*, and each pass first multiplies out a *row* for every choice of vectors from a
panel. Three observed items then cost one multiplication on the way in, and one addition on the way back.
"""

import math
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.inference.compiled.cutting import VECTOR_LENGTH
from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.stretches import LANES
from bnem.inference.compiled.sweeps import SAFE
from bnem.runtime.jit import kernel_never_interpreted, subkernel, unsigned
from bnem.runtime.vectors import aligned_zeros, broadcast, lane_sum, load, loops_are_short, store

_MOST_ROWS = 128  # of a panel, so that the rows stay in the processor's cache
_COST_PER_ROW = 640  # what a factor must cost a pass, for each row of its panel, for the rows to be a small part of it
_CELLS_PER_ROUND = 2048  # of the joints that wait between the way in and the way back, in the nearest cache
_ROW_OF_ONES = 0  # the first panel's, for choosing none of its vectors


class RowLists(NamedTuple):
    """The rows of some pieces, in pairs: a loop over single rows spends much of its time on counting them."""

    firsts: Ints  # [pair]: where its first row starts
    seconds: Ints
    pairs_at: Ints  # [piece + 1]: the range of its pairs

    @property
    def nbytes(self) -> int:
        return self.firsts.nbytes + self.seconds.nbytes + self.pairs_at.nbytes


class ClassSweeper:
    """Sweeps the pieces that hold one variable alone, and that would `cost` a scalar pass so many multiplications."""

    def __init__(self, graph: Graph, variable: int, cost: float) -> None:
        self.states = int(graph.sizes[variable])
        self.width = LANES * math.ceil(self.states / LANES)
        self.no_cell = int(graph.mask_at[-1])  # stands in where a factor gives no vector
        factors = _vectors_by_factor(graph, variable)
        panels = _panels(factors, min(_MOST_ROWS, cost / (_COST_PER_ROW * len(factors))))

        # By a vector's offset: where its panel's first row starts, and how far choosing the vector moves from there.
        self.panel_at = np.zeros(self.no_cell, np.uint32)
        self.shift = np.zeros(self.no_cell, np.uint32)
        depth = max(map(len, panels))
        cells = []
        first_row = 0
        for panel in panels:
            choices = np.indices([1 + len(vectors) for vectors in panel]).reshape(len(panel), -1)
            own = np.full((depth, choices.shape[1], self.states), self.no_cell)
            stride = choices.shape[1]
            for member, vectors in enumerate(panel):
                own[member] = np.vstack([np.full(self.states, self.no_cell), vectors])[choices[member]]
                stride //= 1 + len(vectors)
                self.panel_at[vectors[:, 0]] = self.width * first_row
                self.shift[vectors[:, 0]] = self.width * stride * np.arange(1, 1 + len(vectors))
            cells.append(own)
            first_row += choices.shape[1]
        self.cells = np.concatenate(cells, axis=1)  # [member of the panel, row, state]

    def row_lists(self, inputs: Ints, pieces: Ints) -> RowLists:
        rows = np.empty(inputs[pieces].sum() + len(pieces), np.uint32)
        rows_at = np.zeros(len(pieces) + 1, np.int64)
        _list_rows(self.panel_at, self.shift, inputs, pieces, rows, rows_at)
        rows = rows[: rows_at[-1]]
        return RowLists(rows[::2].copy(), rows[1::2].copy(), (rows_at // 2).astype(np.uint64))

    def lay_out(self, values: Floats) -> Floats:
        """[row, state], padded with zeros."""
        rows = aligned_zeros(self.cells.shape[1], self.width)
        rows[:, : self.states] = np.append(values, 1.0)[self.cells].prod(axis=0)
        return rows

    def expect(self, rows: Floats, lists: RowLists, weights: Floats, counts: Floats) -> Floats:
        """Each piece's probability. Those that are at least SAFE have their expected counts added to `counts`."""
        sums = aligned_zeros(*rows.shape)
        probabilities = np.zeros(len(weights))
        joints = aligned_zeros(math.ceil(_CELLS_PER_ROUND / self.width), self.width)
        _expect_classes(rows, *lists, weights, probabilities, sums, joints, self.cells, counts)
        return probabilities


def _vectors_by_factor(graph: Graph, variable: int) -> list[Ints]:
    """[vector, state]: the cells along the variable's axis, for the masks of its size and then for each factor."""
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
    """Runs of factors. Only a single factor may have more than `most_rows` choices."""
    panels = [[factors[0]]]
    for vectors in factors[1:]:
        if math.prod(1 + len(member) for member in [*panels[-1], vectors]) <= most_rows:
            panels[-1].append(vectors)
        else:
            panels.append([vectors])
    return panels


@kernel_never_interpreted
def _list_rows(panel_at: Ints, shift: Ints, inputs: Ints, pieces: Ints, rows: Ints, rows_at: Ints) -> None:
    """A piece lists its vectors factor by factor, so those of a panel come together. Its rows are made even."""
    end = 0
    for index in range(len(pieces)):
        panel = -1
        row = 0
        for number in range(inputs[pieces[index]]):
            offset = unsigned(inputs[unsigned(pieces[index] + 1 + VECTOR_LENGTH * number)])
            if panel_at[offset] != panel:
                row = panel = panel_at[offset]
                end += 1
            row += shift[offset]
            rows[unsigned(end - 1)] = row
        if end % 2:
            rows[end] = _ROW_OF_ONES
            end += 1
        rows_at[index + 1] = end


@kernel_never_interpreted
def _expect_classes(
    values: Floats,  # [row, state]
    firsts: Ints,
    seconds: Ints,
    pairs_at: Ints,
    weights: Floats,
    probabilities: Floats,  # [piece], 0 until it is filled
    sums: Floats,  # like `values`, and 0
    joints: Floats,  # [piece of a round, state]: room
    cells: Ints,  # [member of the panel, row, state]
    counts: Floats,  # [cell], added to
) -> None:
    """Pieces are swept a round at a time, so that none waits for its own probability to be summed."""
    loops_are_short()
    most, width = joints.shape
    for first in range(0, len(weights), most):
        size = min(most, len(weights) - first)
        for state in range(0, width, LANES):
            for member in range(size):
                piece = unsigned(first + member)
                if weights[piece] == 0:
                    continue
                joint = broadcast(1.0, LANES)
                for pair in range(pairs_at[piece], pairs_at[unsigned(first + member + 1)]):
                    joint *= load(values, firsts[pair] + state, LANES) * load(values, seconds[pair] + state, LANES)
                store(joints, member * width + state, joint)
                probabilities[piece] += lane_sum(joint)

        for state in range(0, width, LANES):
            for member in range(size):
                piece = unsigned(first + member)
                if probabilities[piece] < SAFE:
                    continue
                posterior = weights[piece] / probabilities[piece] * load(joints, member * width + state, LANES)
                for pair in range(pairs_at[piece], pairs_at[unsigned(first + member + 1)]):
                    one, other = firsts[pair] + state, seconds[pair] + state
                    store(sums, one, load(sums, one, LANES) + posterior)
                    store(sums, other, load(sums, other, LANES) + posterior)
    _add_to_counts(sums, cells, counts)


@subkernel
def _add_to_counts(sums: Floats, cells: Ints, counts: Floats) -> None:
    """Count each row's sums in the vectors that it is the product of."""
    loops_are_short()
    members, rows, states = cells.shape
    for member in range(members):
        for row in range(rows):
            if cells[member, row, 0] < len(counts):  # or else the member gave no vector
                for state in range(states):
                    counts[unsigned(cells[member, row, state])] += sums[row, state]
