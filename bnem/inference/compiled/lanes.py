"""The sweep of sweeps.py for several pieces of one shape at once, each in a lane of a vector.

A *group* is either LANES pieces under the same factors, or one piece under LANES sets of factors. The machine's
factors, counts and work hold a vector wherever the scalar machine holds a number.

A product in lanes would not fit the processor's cache. So only one *block* of it is held at a time, the cells of its
fastest axes, and a product of several blocks is multiplied out again on the way back. The operands that are the same
in every block are *steady*. They and the variable's vector are multiplied only once, into the step's *base*.
"""

from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.inference.compiled.batch import Batch
from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.lane_inputs import count_vectors, get, multiply_vectors, put
from bnem.inference.compiled.programs import (
    AXES,
    INNER,
    MAPS,
    OPERANDS,
    OUTER,
    PRODUCT,
    PROGRAM_HEADER,
    ROWS,
    STATES,
    STEP_HEADER,
    STEPS,
    VECTOR,
)
from bnem.inference.compiled.stretches import LANES
from bnem.inference.compiled.sweeps import SAFE, Machine, expand_maps
from bnem.runtime.jit import inlined, int64, kernel_never_interpreted, subkernel, unsigned
from bnem.runtime.vectors import Vector, aligned_zeros, any_lane, broadcast, load, loops_are_short, store, where

_VARIES = -1  # in place of an offset that is not the same in all lanes
_STEADY = -1  # in place of a block's number


class LaneSweeper:
    """Sweeps groups, and keeps its work arrays from call to call: fresh memory costs as much as a sweep of it."""

    def __init__(self, graph: Graph, work: int) -> None:
        self.graph = graph
        self.work = work  # the longest that a program needs
        self._spare: SimpleQueue[Floats] = SimpleQueue()

    def expect(
        self, batch: Batch, factors: Floats, programs: Ints, pieces: Ints, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The probabilities, [group, lane], and the counts, [cell, lane]. See `_expect_groups`."""
        try:
            work = self._spare.get_nowait()
        except Empty:
            work = aligned_zeros((self.work + self.work // 2) * LANES)  # with spare room for a block
        counts = aligned_zeros(*factors.shape)
        machine = Machine(
            sizes=self.graph.sizes,
            code=batch.code,
            inputs=batch.inputs,
            factors=factors.ravel(),
            logs=np.zeros(0),
            counts=counts.ravel(),
            work=work,
            maps=np.empty(batch.maps, np.int32),
        )
        marginals = aligned_zeros(int(self.graph.sizes.sum()) * LANES)
        probabilities = np.empty(weights.shape)
        cursors = np.empty(LANES, np.int64)
        _expect_groups(machine, marginals, cursors, self.work, programs, pieces, weights, probabilities)
        self._spare.put(work)
        return probabilities, counts

    def __reduce__(self) -> tuple[Any, ...]:
        return LaneSweeper, (self.graph, self.work)  # Dask may move an engine to another worker


@kernel_never_interpreted
def _expect_groups(
    machine: Machine,
    marginals: Floats,  # room for a vector for each state of each variable
    cursors: Ints,  # room for a position in the inputs for each lane
    spare: int,  # the address of room for a block
    programs: Ints,  # [group]
    pieces: Ints,  # [group, lane], or [group, 1] if the lanes share a piece
    weights: Floats,  # [group, lane]
    probabilities: Floats,  # [group, lane], filled
) -> None:
    """Add the expected counts of each lane whose probability is at least SAFE."""
    loops_are_short()
    expanded = -1  # the program whose maps the machine holds
    for group in range(len(programs)):
        program = programs[group]
        if program != expanded:
            expand_maps(machine, program)
            expanded = program
        multiply_vectors(machine, program, pieces, group, cursors)
        probability = _collect(machine, program, pieces, group)
        store(probabilities, group * LANES, probability)
        weight = where(probability >= SAFE, load(weights, group * LANES, LANES), 0.0)
        if any_lane(weight > 0.0):
            _distribute(machine, marginals, spare, program, pieces, group, weight)
            count_vectors(machine, marginals, program, pieces, group, cursors)


@subkernel
def _join_offset(inputs: Ints, pieces: Ints, group: int, join: int) -> int:
    """The offset of a join, or _VARIES."""
    offset = int64(inputs[unsigned(pieces[unsigned(group), 0] + join)])
    for lane in range(1, pieces.shape[1]):
        if inputs[unsigned(pieces[unsigned(group), lane] + join)] != offset:
            return _VARIES
    return offset


@inlined
def _multiply_block(machine: Machine, step: int, slow: int, pieces: Ints, group: int) -> int:
    """Multiply the steady operands into the base, or the base and the others into a block. Returns its address."""
    code = machine.code
    work = machine.work
    maps = machine.maps
    inner = code[unsigned(step + INNER)]
    outer = code[unsigned(step + OUTER)]
    axes = code[unsigned(step + AXES)]
    so_far = int64(code[unsigned(step + PRODUCT)])
    block = so_far if slow == _STEADY else so_far + inner
    for operand in range(code[unsigned(step + OPERANDS)]):
        at = code[unsigned(step + MAPS)] + operand * (inner + outer)
        if (maps[unsigned(at + inner + outer - 1)] == 0) != (slow == _STEADY):
            continue
        source = int64(code[unsigned(step + STEP_HEADER + axes + operand * (1 + axes))])
        shift = maps[unsigned(at + inner + max(slow, 0))]
        values = machine.factors if source >= 0 else work
        offset = _join_offset(machine.inputs, pieces, group, source) if source >= 0 else -1 - source
        if offset != _VARIES:
            for fast in range(inner):
                value = get(values, offset + shift + maps[unsigned(at + fast)])
                put(work, block + fast, value * get(work, so_far + fast))
        else:
            for lane in range(LANES):
                origin = machine.inputs[unsigned(pieces[group, lane] + source)] + shift
                for fast in range(inner):
                    number = values[unsigned((origin + maps[unsigned(at + fast)]) * LANES + lane)]
                    number *= work[unsigned((so_far + fast) * LANES + lane)]
                    work[unsigned((block + fast) * LANES + lane)] = number
        so_far = block
    return block


@inlined
def _sum_block(machine: Machine, step: int, slow: int, block: int, pieces: Ints, group: int) -> None:
    """Sum a block onto the steady operands or the others: into a join's counts, or the posterior of a message."""
    code = machine.code
    work = machine.work
    maps = machine.maps
    inner = code[unsigned(step + INNER)]
    outer = code[unsigned(step + OUTER)]
    axes = code[unsigned(step + AXES)]
    for operand in range(code[unsigned(step + OPERANDS)]):
        at = code[unsigned(step + MAPS)] + operand * (inner + outer)
        last_shift = maps[unsigned(at + inner + outer - 1)]
        if (last_shift == 0) != (slow == _STEADY):
            continue
        source = int64(code[unsigned(step + STEP_HEADER + axes + operand * (1 + axes))])
        shift = maps[unsigned(at + inner + max(slow, 0))]
        if source >= 0:
            sums = machine.counts
            offset = _join_offset(machine.inputs, pieces, group, source)
        else:  # the sender's posterior follows its message, whose last cell the maps end on
            message_cells = maps[unsigned(at + inner - 1)] + last_shift + 1
            sums = work
            offset = (-1 - source) + message_cells
            if slow <= 0:
                for cell in range(offset, offset + message_cells):
                    put(sums, cell, broadcast(0.0, LANES))
        if offset != _VARIES:
            for fast in range(inner):
                cell = offset + shift + maps[unsigned(at + fast)]
                put(sums, cell, get(sums, cell) + get(work, block + fast))
        else:
            for lane in range(LANES):
                origin = machine.inputs[unsigned(pieces[group, lane] + source)] + shift
                for fast in range(inner):
                    cell = origin + maps[unsigned(at + fast)]
                    sums[unsigned(cell * LANES + lane)] += work[unsigned((block + fast) * LANES + lane)]


@inlined
def _row_total(work: Floats, row: int, states: int) -> Vector:
    total = get(work, row)
    for state in range(1, states):
        total += get(work, row + state)
    return total


@subkernel
def _collect(machine: Machine, program: int, pieces: Ints, group: int) -> Vector:
    """The probability in each lane. Leaves each step's base and message."""
    loops_are_short()
    code = machine.code
    work = machine.work
    steps = code[unsigned(program + STEPS)]
    message = 0
    for index in range(steps):
        step = program + code[unsigned(program + PROGRAM_HEADER + steps + index)]
        states = int64(code[unsigned(step + STATES)])
        inner = code[unsigned(step + INNER)]
        outer = code[unsigned(step + OUTER)]
        vector = code[unsigned(step + VECTOR)]
        base = int64(code[unsigned(step + PRODUCT)])
        message = base + states * code[unsigned(step + ROWS)]
        row = base
        while row < base + inner:
            for state in range(states):
                put(work, row + state, get(work, vector + state))
            row += states
        for slow in range(_STEADY, outer if outer > 1 else 0):  # a product of one block is its base
            block = _multiply_block(machine, step, slow, pieces, group)
            if slow == _STEADY and outer > 1:
                continue
            row = block
            while row < block + inner:
                put(work, message, _row_total(work, row, states))
                message += 1
                row += states
    return get(work, message - 1)


@subkernel
def _distribute(
    machine: Machine, marginals: Floats, spare: int, program: int, pieces: Ints, group: int, weight: Vector
) -> None:
    """After collecting, add weight * posterior to the joins' counts. Each variable's goes to `marginals`."""
    loops_are_short()
    code = machine.code
    work = machine.work
    steps = code[unsigned(program + STEPS)]
    last_step_at = program + PROGRAM_HEADER + 2 * steps - 1
    for from_last in range(steps):
        step = program + code[unsigned(last_step_at - from_last)]
        states = int64(code[unsigned(step + STATES)])
        rows = code[unsigned(step + ROWS)]
        inner = code[unsigned(step + INNER)]
        outer = code[unsigned(step + OUTER)]
        vector = code[unsigned(step + VECTOR)]
        base = int64(code[unsigned(step + PRODUCT)])
        posterior = base + states * rows + rows
        all_blocks = spare if outer > 1 else base  # their sum
        for state in range(states):
            put(marginals, vector + state, broadcast(0.0, LANES))
        for slow in range(outer):
            block = _multiply_block(machine, step, slow, pieces, group) if outer > 1 else base
            row = 0
            while row < inner:
                share = get(work, posterior) if from_last > 0 else weight
                scale = where(share > 0.0, share / _row_total(work, block + row, states), 0.0)
                for state in range(states):
                    cell = row + state
                    value = get(work, block + cell) * scale
                    put(work, block + cell, value)
                    put(work, all_blocks + cell, get(work, all_blocks + cell) + value if slow > 0 else value)
                    put(marginals, vector + state, get(marginals, vector + state) + value)
                posterior += 1
                row += states
            if outer > 1:
                _sum_block(machine, step, slow, block, pieces, group)
        _sum_block(machine, step, _STEADY, all_blocks, pieces, group)
