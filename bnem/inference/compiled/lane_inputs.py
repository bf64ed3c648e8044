"""The part of a sweep in lanes that reads the pieces' vectors (see cutting.py): its first step and its last.

`pieces` is as in `lanes._expect_groups`. Lanes that share a piece read the same cells, and so go all at once.
"""

from bnem.arrays import Floats, Ints
from bnem.inference.compiled.cutting import VECTOR_LENGTH
from bnem.inference.compiled.programs import JOINS, PROGRAM_HEADER, STEPS
from bnem.inference.compiled.stretches import LANES
from bnem.inference.compiled.sweeps import Machine
from bnem.runtime.jit import inlined, subkernel, unsigned
from bnem.runtime.vectors import Vector, broadcast, load, store


@subkernel
def get(array: Floats, address: int) -> Vector:
    return load(array, address * LANES, LANES)


@subkernel
def put(array: Floats, address: int, vector: Vector) -> None:
    store(array, address * LANES, vector)


@inlined
def multiply_vectors(machine: Machine, program: int, pieces: Ints, group: int, cursors: Ints) -> None:
    """Multiply each variable's vectors into one."""
    code = machine.code
    inputs = machine.inputs
    work = machine.work
    for lane in range(pieces.shape[1]):
        cursors[lane] = pieces[unsigned(group), lane] + code[unsigned(program + JOINS)]
    vector = 0
    for index in range(code[unsigned(program + STEPS)]):
        states = machine.sizes[unsigned(code[unsigned(program + PROGRAM_HEADER + index)])]
        for state in range(states):
            put(work, vector + state, broadcast(1.0, LANES))
        for lane in range(pieces.shape[1]):
            at = cursors[lane] + 1
            for _ in range(inputs[unsigned(at - 1)]):
                offset, stride = inputs[unsigned(at)], inputs[unsigned(at + 1)]
                if pieces.shape[1] == 1:
                    for state in range(states):
                        values = get(machine.factors, offset + state * stride)
                        put(work, vector + state, get(work, vector + state) * values)
                else:
                    for state in range(states):
                        value = machine.factors[unsigned((offset + state * stride) * LANES + lane)]
                        work[unsigned((vector + state) * LANES + lane)] *= value
                at += VECTOR_LENGTH
            cursors[lane] = at
        vector += states


@inlined
def count_vectors(machine: Machine, marginals: Floats, program: int, pieces: Ints, group: int, cursors: Ints) -> None:
    """Count each variable's posterior in every factor that was one of its vectors."""
    code = machine.code
    inputs = machine.inputs
    counts = machine.counts
    for lane in range(pieces.shape[1]):
        cursors[lane] = pieces[unsigned(group), lane] + code[unsigned(program + JOINS)]
    vector = 0
    for index in range(code[unsigned(program + STEPS)]):
        states = machine.sizes[unsigned(code[unsigned(program + PROGRAM_HEADER + index)])]
        for lane in range(pieces.shape[1]):
            at = cursors[lane] + 1
            for _ in range(inputs[unsigned(at - 1)]):
                offset, stride = inputs[unsigned(at)], inputs[unsigned(at + 1)]
                if pieces.shape[1] == 1:
                    for state in range(states):
                        cell = offset + state * stride
                        put(counts, cell, get(counts, cell) + get(marginals, vector + state))
                else:
                    for state in range(states):
                        value = marginals[unsigned((vector + state) * LANES + lane)]
                        counts[unsigned((offset + state * stride) * LANES + lane)] += value
                at += VECTOR_LENGTH
            cursors[lane] = at
        vector += states
