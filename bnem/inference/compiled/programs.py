"""A shape and its order, written out as a program for the sweeps.

    program:  number of variables, number of joining tables, the variables, where each step starts, the steps
    step:     the fields below; the variables of its product, fastest first, starting with the one that it sums
              out; then each operand, as a source and a stride for each of those variables

A source is the index of a joining table, or -1 minus the address of an earlier step's message. Addresses point
into a work vector that holds the variables' evidence vectors, then each step's product, message and posterior.
Programs hold strides, not indices, so their size does not grow with their tables. The sweeps read these fields,
and Numba's cache will not notice a change to them: touch sweeps.py too.
"""

from typing import NamedTuple

import numpy as np

from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.ordering import MAX_NEIGHBOURS
from bnem.inference.compiled.records import Records
from bnem.runtime.arrays import Floats, Ints
from bnem.runtime.jit import kernel

STATES = 0  # of the variable summed out
ROWS = 1  # cells in the message
EVIDENCE = 2  # address of the variable's vector
PRODUCT = 3  # address; the message follows the product, and the posterior follows the message
INNER = 4  # cells in the fastest axes, which share one index map
OUTER = 5  # cells in the other axes
MAPS = 6  # where the operands' index maps start
AXES = 7
OPERANDS = 8
HEADER = 9

_INNER_CELLS = 128


class Programs(NamedTuple):
    code: Ints
    starts: Ints  # [shape]
    work: Ints  # [shape]: length of the work vector
    maps: Ints  # [shape]: length of the index maps
    products: Floats  # [shape]: multiplications in one sweep


def write_programs(graph: Graph, shapes: Records, orders: Ints) -> Programs:
    """`shapes` must lie end to end."""
    count, lengths = len(shapes.starts), shapes.ends - shapes.starts
    axes = np.minimum(shapes.data[shapes.starts + 1], MAX_NEIGHBOURS + 1)
    code = np.empty(int(lengths @ (HEADER + 3 + 2 * axes)), np.int32)
    starts, work, maps = np.zeros((3, count), np.int64)
    products = np.zeros(count)
    position = np.full(len(graph.sizes), -1, np.int32)
    scratch = np.empty((5, int(lengths.max(initial=0))), np.int32)
    end = _write_programs(graph, *shapes, orders, position, scratch, code, starts, work, maps, products)
    return Programs(code[:end].copy(), starts, work, maps, products)


@kernel
def _write_programs(
    graph: Graph,
    data: Ints,
    shape_starts: Ints,
    shape_ends: Ints,
    orders: Ints,
    position: Ints,  # [variable]: the step that sums it out, or -1
    scratch: Ints,
    code: Ints,
    starts: Ints,
    work: Ints,
    maps: Ints,
    products: Floats,
) -> int:
    evidence_at = scratch[0]  # [variable of the shape]
    bucket = scratch[1]  # [step]: its first operand. Operands are numbered joins first, then messages.
    following = scratch[2]  # [operand]: the next in its bucket, or -1
    axis_of = scratch[3]  # [step]: the axis of that step's variable in the product being written, or -1
    variable_of = scratch[4]  # [step]
    end = 0
    for shape in range(len(starts)):
        first, steps = shape_starts[shape] + 2, data[shape_starts[shape] + 1]
        joins = shape_ends[shape] - first - steps
        start = starts[shape] = end
        code[start], code[start + 1] = steps, joins
        for index in range(steps):
            code[start + 2 + index] = data[first + index]
            evidence_at[index] = work[shape]
            work[shape] += graph.sizes[data[first + index]]
            variable_of[index] = data[first + orders[first + index]]
            position[variable_of[index]], bucket[index], axis_of[index] = index, -1, -1
        for join in range(joins):
            table, earliest = data[first + steps + join], steps
            for member in range(graph.scope_at[table], graph.scope_at[table + 1]):
                if 0 <= position[graph.members[member]] < earliest:
                    earliest = position[graph.members[member]]
            following[join], bucket[earliest] = bucket[earliest], join
        end += 2 + 2 * steps

        for index in range(steps):
            step, axes_at = end, end + HEADER
            code[start + 2 + steps + index] = step - start

            # The axes are the union of the operands' variables, sorted by step.
            code[axes_at], axis_of[index], axes = variable_of[index], 0, 1
            operand = bucket[index]
            while operand >= 0:
                if operand < joins:
                    table = data[first + steps + operand]
                    names, low, high = graph.members, graph.scope_at[table] + 0, graph.scope_at[table + 1] + 0
                else:
                    sender = start + code[start + 2 + steps + operand - joins]
                    names, low, high = code, sender + HEADER + 1, sender + HEADER + code[sender + AXES]
                for member in range(low, high):
                    rank = position[names[member]]
                    if rank >= 0 and axis_of[rank] < 0:
                        axis_of[rank], slot = 0, axes_at + axes
                        while position[code[slot - 1]] > rank:
                            code[slot] = code[slot - 1]
                            slot -= 1
                        code[slot] = names[member]
                        axes += 1
                operand = following[operand]
            cells = inner = 1
            for axis in range(axes):
                axis_of[position[code[axes_at + axis]]] = axis
                if inner < _INNER_CELLS:
                    inner *= graph.sizes[code[axes_at + axis]]
                cells *= graph.sizes[code[axes_at + axis]]

            end, operands, operand = axes_at + axes, 0, bucket[index]
            while operand >= 0:
                for axis in range(axes):
                    code[end + 1 + axis] = 0
                if operand < joins:
                    code[end], table = operand, data[first + steps + operand]
                    for member in range(graph.scope_at[table], graph.scope_at[table + 1]):
                        if position[graph.members[member]] >= 0:
                            code[end + 1 + axis_of[position[graph.members[member]]]] = graph.strides[member]
                else:
                    sender, stride = start + code[start + 2 + steps + operand - joins], 1
                    code[end] = -1 - code[sender + PRODUCT] - code[sender + STATES] * code[sender + ROWS]
                    for member in range(sender + HEADER + 1, sender + HEADER + code[sender + AXES]):
                        code[end + 1 + axis_of[position[code[member]]]] = stride
                        stride *= graph.sizes[code[member]]
                end += 1 + axes
                operands += 1
                operand = following[operand]

            states = graph.sizes[variable_of[index]]
            code[step + STATES], code[step + ROWS] = states, cells // states
            code[step + EVIDENCE], code[step + PRODUCT] = evidence_at[orders[first + index]], work[shape]
            code[step + INNER], code[step + OUTER], code[step + MAPS] = inner, cells // inner, maps[shape]
            code[step + AXES], code[step + OPERANDS] = axes, operands
            work[shape] += cells + 2 * (cells // states)
            maps[shape] += operands * (inner + cells // inner)
            products[shape] += cells * (operands + 1)
            for axis in range(axes):
                axis_of[position[code[axes_at + axis]]] = -1
            if axes > 1:
                receiver = position[code[axes_at + 1]]
                following[joins + index], bucket[receiver] = bucket[receiver], joins + index
        for index in range(steps):
            position[variable_of[index]] = -1
    return end
