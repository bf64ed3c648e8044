"""A shape and its order, written out as a program for the sweeps.

Each step of a program multiplies some *operands* into a *product*, and sums one variable out of it. That leaves a
*message*, which is an operand of a later step. The other operands are the shape's joins.

    program:  number of steps, number of joins, the shape's variables, where each step starts, the steps
    step:     the fields below; the variables of its product, fastest first, starting with the one that it sums
              out; then each operand, as a source and a stride for each of those variables

A source is the index of a join, or -1 minus the address of an earlier step's message. Addresses point into a work
array that holds a vector for each variable, then each step's product, message and posterior. Programs hold
strides, not indices, so their size does not grow with their factors.
"""

from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.inference.compiled.cutting import SHAPE_HEADER, SHAPE_VARIABLES
from bnem.inference.compiled.graph import PACKED, Graph
from bnem.inference.compiled.ordering import MAX_NEIGHBOURS
from bnem.inference.compiled.records import Records
from bnem.runtime.jit import inlined, int64, kernel

# The fields of a program.
STEPS = 0
JOINS = 1
PROGRAM_HEADER = 2  # where the variables start

# The fields of a step.
STATES = 0  # of the variable summed out
ROWS = 1  # cells in the message
VECTOR = 2  # address of the variable's vector
PRODUCT = 3  # address; the message follows the product, and the posterior follows the message
INNER = 4  # cells in the fastest axes, which share one index map
OUTER = 5  # cells in the other axes
MAPS = 6  # where the operands' index maps start
AXES = 7
OPERANDS = 8
STEP_HEADER = 9  # where the variables start

_INNER_CELLS = 64  # the inner map takes axes until it has this many cells
_NONE = -1


class Programs(NamedTuple):
    """The programs of some shapes, and what each needs to run."""

    code: Ints
    starts: Ints  # [shape]
    work: Ints  # [shape]: length of the work array
    maps: Ints  # [shape]: length of the index maps
    products: Floats  # [shape]: multiplications in one sweep


class _Draft(NamedTuple):
    """Notes on the program being written. Its operands are numbered joins first, then each step's message."""

    step_of: Ints  # [variable]: the step that sums it out, or _NONE if it is not in the shape
    variable_of: Ints  # [step]
    vector_at: Ints  # [variable of the shape]: the address of its vector
    joins: Ints  # [join]: its factor
    step_at: Ints  # [step]: where it starts, counting from the start of the program
    first_operand: Ints  # [step], or _NONE
    next_operand: Ints  # [operand]: the next one of the same step, or _NONE
    axis_of: Ints  # [step]: the axis of that step's variable in the product being written, or _NONE


def write_programs(graph: Graph, shapes: Records, orders: Ints) -> Programs:
    """A program for each shape. The shapes must lie end to end."""
    count = len(shapes.starts)
    lengths = shapes.ends - shapes.starts
    most_axes = np.minimum(shapes.data[shapes.starts + SHAPE_VARIABLES], MAX_NEIGHBOURS + 1)
    # A variable takes two entries in the program's lists, a step, and a message as an operand. A join takes less.
    room_per_entry = 2 + (STEP_HEADER + most_axes) + (1 + most_axes)
    programs = Programs(
        code=np.empty(int(lengths @ room_per_entry), np.int32),
        starts=np.zeros(count, np.int64),
        work=np.zeros(count, np.int64),
        maps=np.zeros(count, np.int64),
        products=np.zeros(count),
    )
    step_of = np.full(len(graph.sizes), _NONE, np.int32)
    other_lists = np.empty((len(_Draft._fields) - 1, int(lengths.max(initial=0))), np.int32)
    end = _write_programs(graph, *shapes, orders, _Draft(step_of, *other_lists), programs)
    return programs._replace(code=programs.code[:end].copy())


@kernel
def _write_programs(
    graph: Graph, data: Ints, starts: Ints, ends: Ints, orders: Ints, draft: _Draft, programs: Programs
) -> int:
    """Fill `programs`, and return the length of their code."""
    code = programs.code
    end = 0
    for shape in range(len(starts)):
        first = starts[shape] + SHAPE_HEADER
        steps = data[starts[shape] + SHAPE_VARIABLES]
        joins = ends[shape] - first - steps
        program = end
        code[program + STEPS] = steps
        code[program + JOINS] = joins
        work = maps = 0
        for index in range(steps):
            code[program + PROGRAM_HEADER + index] = data[first + index]
            draft.vector_at[index] = work
            work += graph.sizes[data[first + index]]
            variable = data[first + orders[first + index]]
            draft.variable_of[index] = variable
            draft.step_of[variable] = index
            draft.first_operand[index] = draft.axis_of[index] = _NONE
        for join in range(joins):
            _hand_out_join(graph, draft, join, data[first + steps + join], steps)

        end = program + PROGRAM_HEADER + 2 * steps
        for index in range(steps):
            step = end
            code[program + PROGRAM_HEADER + steps + index] = draft.step_at[index] = step - program
            axes = _write_axes(graph, draft, code, program, step, index)
            cells, inner = _number_axes(graph, draft, code, step, axes)
            operands = _write_operands(graph, draft, code, program, step, index, axes)
            states = graph.sizes[draft.variable_of[index]]
            rows = cells // states
            outer = cells // inner
            code[step + STATES] = states
            code[step + ROWS] = rows
            code[step + VECTOR] = draft.vector_at[orders[first + index]]
            code[step + PRODUCT] = work
            code[step + INNER] = inner
            code[step + OUTER] = outer
            code[step + MAPS] = maps
            code[step + AXES] = axes
            code[step + OPERANDS] = operands
            end += STEP_HEADER + axes + operands * (1 + axes)
            work += cells + 2 * rows  # the product, the message and the posterior
            maps += operands * (inner + outer)
            programs.products[shape] += cells * (operands + 1)

            for axis in range(axes):
                draft.axis_of[draft.step_of[code[step + STEP_HEADER + axis]]] = _NONE
            if axes > 1:  # the message goes to the earliest step that sums out one of its variables
                receiver = draft.step_of[code[step + STEP_HEADER + 1]]
                draft.next_operand[joins + index] = draft.first_operand[receiver]
                draft.first_operand[receiver] = joins + index

        for index in range(steps):
            draft.step_of[draft.variable_of[index]] = _NONE
        programs.starts[shape] = program
        programs.work[shape] = work
        programs.maps[shape] = maps
    return end


@inlined
def _hand_out_join(graph: Graph, draft: _Draft, join: int, factor: int, steps: int) -> None:
    """Make a join an operand of the earliest step that sums out one of its members."""
    earliest = steps
    for member in range(graph.scope_at[factor], graph.scope_at[factor + 1]):
        index = draft.step_of[graph.members[member]]
        if index != _NONE and index < earliest:
            earliest = index
    draft.joins[join] = factor
    draft.next_operand[join] = draft.first_operand[earliest]
    draft.first_operand[earliest] = join


@inlined
def _write_axes(graph: Graph, draft: _Draft, code: Ints, program: int, step: int, index: int) -> int:
    """Write the hidden variables of a step's operands, each once and sorted by step. Returns how many there are."""
    joins = code[program + JOINS]
    code[step + STEP_HEADER] = draft.variable_of[index]
    draft.axis_of[index] = 0  # for now, any axis means only that the variable has been written
    axes = 1
    operand = draft.first_operand[index]
    while operand != _NONE:
        if operand < joins:
            variables = graph.members
            low = int64(graph.scope_at[draft.joins[operand]])
            high = int64(graph.scope_at[draft.joins[operand] + 1])
        else:
            sender = program + draft.step_at[operand - joins]
            variables = code
            low = sender + STEP_HEADER + 1
            high = sender + STEP_HEADER + code[sender + AXES]
        for member in range(low, high):
            rank = draft.step_of[variables[member]]
            if rank != _NONE and draft.axis_of[rank] == _NONE:
                draft.axis_of[rank] = 0
                slot = step + STEP_HEADER + axes
                while draft.step_of[code[slot - 1]] > rank:  # an insertion sort
                    code[slot] = code[slot - 1]
                    slot -= 1
                code[slot] = variables[member]
                axes += 1
        operand = draft.next_operand[operand]
    return axes


@inlined
def _number_axes(graph: Graph, draft: _Draft, code: Ints, step: int, axes: int) -> tuple[int, int]:
    """Note each variable's axis. Returns the cells in the product, and in its inner axes."""
    cells = inner = 1
    for axis in range(axes):
        variable = code[step + STEP_HEADER + axis]
        draft.axis_of[draft.step_of[variable]] = axis
        if inner < _INNER_CELLS:
            inner *= graph.sizes[variable]
        cells *= graph.sizes[variable]
    return cells, inner


@inlined
def _write_operands(graph: Graph, draft: _Draft, code: Ints, program: int, step: int, index: int, axes: int) -> int:
    """Write each operand's source and strides. Returns how many operands there are."""
    joins = code[program + JOINS]
    count = 0
    operand = draft.first_operand[index]
    while operand != _NONE:
        source_at = step + STEP_HEADER + axes + count * (1 + axes)
        strides_at = source_at + 1
        for axis in range(axes):
            code[strides_at + axis] = 0
        if operand < joins:
            code[source_at] = operand
            factor = draft.joins[operand]
            packed_stride = 1
            for member in range(graph.scope_at[factor + 1] - 1, graph.scope_at[factor] - 1, -1):
                rank = draft.step_of[graph.members[member]]
                if rank != _NONE:
                    is_packed = graph.strides[member] == PACKED
                    code[strides_at + draft.axis_of[rank]] = packed_stride if is_packed else graph.strides[member]
                    packed_stride *= graph.sizes[graph.members[member]]
        else:
            sender = program + draft.step_at[operand - joins]
            message = code[sender + PRODUCT] + code[sender + STATES] * code[sender + ROWS]
            code[source_at] = -1 - message
            stride = 1
            for axis in range(1, code[sender + AXES]):
                variable = code[sender + STEP_HEADER + axis]
                code[strides_at + draft.axis_of[draft.step_of[variable]]] = stride
                stride *= graph.sizes[variable]
        count += 1
        operand = draft.next_operand[operand]
    return count
