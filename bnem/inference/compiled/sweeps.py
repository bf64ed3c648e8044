"""Variable elimination on one piece at a time: collect towards the last step, then distribute back.

No factor exceeds 1, so whatever underflows in `_collect` is worth under 1e-308 of the result. A piece whose
probability is at least SAFE has therefore lost nothing, and any other is done again in logarithms. Rescaling
alone would lose a state that early evidence makes 1e-400 times less likely and later evidence restores.

Throughout, `program` and `step` are positions in the code (see programs.py), `piece` is a position in the inputs
(see cutting.py), and `vector`, `product`, `message` and `posterior` are addresses in the work array.
"""

import math
from typing import NamedTuple

from bnem.arrays import Floats, Ints
from bnem.inference.compiled.cutting import VECTOR_LENGTH
from bnem.inference.compiled.programs import (
    AXES,
    INNER,
    JOINS,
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
from bnem.runtime.jit import boolean, inlined, int64, kernel, subkernel, unsigned
from bnem.runtime.vectors import loops_are_short

SAFE = 1e-250

# What `explain_pieces` is asked for.
LIKELIHOOD, MARGINALS, MOST_PROBABLE, DRAWS = range(4)


class Machine(NamedTuple):
    """Everything that a sweep reads and writes."""

    sizes: Ints  # [variable]
    code: Ints
    inputs: Ints
    factors: Floats  # [cell]
    logs: Floats  # [cell]: of the factors
    counts: Floats  # [cell]
    work: Floats
    maps: Ints


def expect_pieces(machine: Machine, programs: Ints, pieces: Ints, weights: Floats) -> float:
    """Add the pieces' expected counts to the machine's, and return their weighted log-likelihood."""
    # Few jobs need logarithms, and the others should not wait for them to compile.
    done, total = _expect_pieces(machine, programs, pieces, weights, 0.0, None)
    if done < len(weights):
        _, total = _expect_pieces(machine, programs[done:], pieces[done:], weights[done:], total, True)
    return total


@kernel
def _expect_pieces(
    machine: Machine, programs: Ints, pieces: Ints, weights: Floats, total: float, with_logs: bool | None
) -> tuple[int, float]:
    """How many pieces were swept, and `total` with their log-likelihood added.

    If `with_logs` is None, Numba leaves the logarithms out, and the sweep stops at the first piece that needs them.
    """
    loops_are_short()
    expanded = -1  # the program whose maps the machine holds
    for index in range(len(weights)):
        program = programs[index]
        piece = pieces[index]
        weight = weights[index]
        if weight == 0:
            continue
        if program != expanded:
            expand_maps(machine, program)
            expanded = program
        probability = _collect(machine, program, piece)
        if probability >= SAFE:
            log_p = math.log(probability)
        elif with_logs is None:
            return index, total
        else:
            log_p = _collect_logs(machine, program, piece, boolean(False))
        if log_p == -math.inf:
            return len(weights), log_p
        total += weight * log_p
        _distribute(machine, program, piece, weight)
    return len(weights), total


@kernel
def explain_pieces(
    machine: Machine,
    programs: Ints,
    pieces: Ints,
    task: int,
    cases_at: Ints,  # [piece + 1]: the range of its cases in `cases`
    cases: Ints,
    log_evidence: Floats,  # [case], added to
    state_at: Ints,  # [variable]: its first row in `marginals`
    marginals: Floats,  # [state of a variable, case]
    states: Ints,  # [variable, case * draws + draw]
    uniforms: Floats,  # like `states`
) -> None:
    """Sweep each piece once, and hand its results to every case that holds it."""
    loops_are_short()
    code = machine.code
    draws = states.shape[1] // len(log_evidence)
    expanded = -1  # the program whose maps the machine holds
    for index in range(len(pieces)):
        program = programs[index]
        piece = pieces[index]
        if program != expanded:
            expand_maps(machine, program)
            expanded = program
        log_p = _log_probability(machine, program, piece, task == MOST_PROBABLE)
        if task == MARGINALS and log_p > -math.inf:
            _distribute(machine, program, piece, 1.0)
        for use in range(cases_at[index], cases_at[index + 1]):
            case = cases[use]
            log_evidence[case] += log_p
            for draw in range(draws):
                _trace_back(machine, program, states, uniforms, case * draws + draw)
            if task == MARGINALS:
                vector = 0
                for position in range(code[program + STEPS]):
                    variable = code[program + PROGRAM_HEADER + position]
                    for state in range(machine.sizes[variable]):
                        marginals[state_at[variable] + state, case] = machine.work[vector]
                        vector += 1


@inlined
def _log_probability(machine: Machine, program: int, piece: int, maximise: bool) -> float:
    """Collect a piece, in logarithms only if that is needed."""
    if not maximise:
        probability = _collect(machine, program, piece)
        if probability >= SAFE:
            return math.log(probability)
    return _collect_logs(machine, program, piece, maximise)


@subkernel
def expand_maps(machine: Machine, program: int) -> None:
    """Turn a program's strides into index maps: an operand's cell is inner[fast axes] + outer[other axes]."""
    loops_are_short()
    code = machine.code
    maps = machine.maps
    steps = code[program + STEPS]
    for index in range(steps):
        step = program + code[unsigned(program + PROGRAM_HEADER + steps + index)]
        axes = code[unsigned(step + AXES)]
        at = int64(code[unsigned(step + MAPS)])
        for operand in range(code[unsigned(step + OPERANDS)]):
            strides_at = step + STEP_HEADER + axes + operand * (1 + axes) + 1
            axis = 0
            for length_field in range(INNER, OUTER + 1):
                # Each axis repeats the map so far, once for each of its states.
                maps[unsigned(at)] = 0
                filled = 1
                while filled < code[unsigned(step + length_field)]:
                    size = machine.sizes[unsigned(code[unsigned(step + STEP_HEADER + axis)])]
                    stride = code[unsigned(strides_at + axis)]
                    for cell in range(at, at + (size - 1) * filled):
                        maps[unsigned(cell + filled)] = maps[unsigned(cell)] + stride
                    filled *= size
                    axis += 1
                at += filled


@subkernel
def _collect(machine: Machine, program: int, piece: int) -> float:
    """The sum, over a piece's hidden states, of the product of its factors. Leaves each step's product and message."""
    loops_are_short()
    code = machine.code
    inputs = machine.inputs
    factors = machine.factors
    work = machine.work
    maps = machine.maps
    steps = code[unsigned(program + STEPS)]

    # Multiply each variable's vectors into one.
    at = piece + code[unsigned(program + JOINS)]
    vector = 0
    for index in range(steps):
        states = machine.sizes[unsigned(code[unsigned(program + PROGRAM_HEADER + index)])]
        count = inputs[unsigned(at)]
        for state in range(states):
            value = 1.0
            for number in range(count):
                pair = at + 1 + VECTOR_LENGTH * number
                value *= factors[unsigned(inputs[unsigned(pair)] + state * inputs[unsigned(pair + 1)])]
            work[unsigned(vector + state)] = value
        at += 1 + VECTOR_LENGTH * count
        vector += states

    total = 1.0
    for index in range(steps):
        step = program + code[unsigned(program + PROGRAM_HEADER + steps + index)]
        states = code[unsigned(step + STATES)]
        rows = code[unsigned(step + ROWS)]
        inner = code[unsigned(step + INNER)]
        outer = code[unsigned(step + OUTER)]
        axes = code[unsigned(step + AXES)]
        operands = code[unsigned(step + OPERANDS)]
        product = code[unsigned(step + PRODUCT)]
        vector = code[unsigned(step + VECTOR)]

        # Multiply the operands. The first overwrites what the last piece left.
        for operand in range(operands):
            source = code[unsigned(step + STEP_HEADER + axes + operand * (1 + axes))]
            if source >= 0:
                values = factors
                base = int64(inputs[unsigned(piece + source)])
            else:
                values = work
                base = -1 - source
            at = code[unsigned(step + MAPS)] + operand * (inner + outer)
            for slow in range(outer):
                origin = base + maps[unsigned(at + inner + slow)]
                target = product + slow * inner
                for fast in range(inner):
                    value = values[unsigned(origin + maps[unsigned(at + fast)])]
                    work[unsigned(target + fast)] = value * work[unsigned(target + fast)] if operand > 0 else value

        # Multiply by the variable's vector, and sum the variable out. The last step has one row: the result.
        message = product + states * rows
        posterior = message + rows
        for row in range(rows):
            total = 0.0
            for state in range(states):
                cell = unsigned(product + row * states + state)
                value = work[unsigned(vector + state)] * (work[cell] if operands > 0 else 1.0)
                work[cell] = value
                total += value
            work[unsigned(message + row)] = total
            work[unsigned(posterior + row)] = 0.0
    return total


@subkernel
def _collect_logs(machine: Machine, program: int, piece: int, maximise: bool) -> float:
    """Like `_collect`, in logarithms; or with `maximise`, the log-probability of the best joint state.

    Leaves each row of a product scaled to sum to 1, or to peak at 1, and each message as 1.
    """
    loops_are_short()
    code = machine.code
    inputs = machine.inputs
    logs = machine.logs
    work = machine.work
    maps = machine.maps
    steps = code[program + STEPS]

    # Add each variable's vectors into one.
    at = piece + code[program + JOINS]
    vector = 0
    for index in range(steps):
        states = machine.sizes[code[program + PROGRAM_HEADER + index]]
        count = inputs[at]
        for state in range(states):
            value = 0.0
            for number in range(count):
                pair = at + 1 + VECTOR_LENGTH * number
                value += logs[inputs[pair] + state * inputs[pair + 1]]
            work[vector + state] = value
        at += 1 + VECTOR_LENGTH * count
        vector += states

    peak = 0.0
    for index in range(steps):
        step = program + code[program + PROGRAM_HEADER + steps + index]
        states = code[step + STATES]
        rows = code[step + ROWS]
        inner = code[step + INNER]
        outer = code[step + OUTER]
        axes = code[step + AXES]
        product = code[step + PRODUCT]

        # Start each row from the variable's vector, and add the operands.
        for row in range(rows):
            for state in range(states):
                work[unsigned(product + row * states + state)] = work[unsigned(code[step + VECTOR] + state)]
        for operand in range(code[step + OPERANDS]):
            source = code[step + STEP_HEADER + axes + operand * (1 + axes)]
            if source >= 0:
                values = logs
                base = int64(inputs[piece + source])
            else:
                values = work
                base = -1 - source
            at = code[step + MAPS] + operand * (inner + outer)
            for slow in range(outer):
                origin = base + maps[at + inner + slow]
                target = product + slow * inner
                for fast in range(inner):
                    work[unsigned(target + fast)] += values[unsigned(origin + maps[unsigned(at + fast)])]

        # Take each row out of logarithms. What it is scaled by is the message.
        for row in range(rows):
            first = product + row * states
            peak = -math.inf
            for state in range(states):
                if work[unsigned(first + state)] > peak:
                    peak = work[unsigned(first + state)]
            total = 0.0
            for state in range(states):
                value = math.exp(work[unsigned(first + state)] - peak) if peak > -math.inf else 0.0
                work[unsigned(first + state)] = value
                total += value
            if total > 1 and not maximise:
                peak += math.log(total)
                for state in range(states):
                    work[unsigned(first + state)] /= total
            work[product + states * rows + row] = peak

    # The rows are scaled already, so `_distribute` is to divide by 1.
    for index in range(steps):
        step = program + code[program + PROGRAM_HEADER + steps + index]
        rows = code[step + ROWS]
        message = code[step + PRODUCT] + code[step + STATES] * rows
        posterior = message + rows
        for row in range(rows):
            work[message + row] = 1.0
            work[posterior + row] = 0.0
    return peak


@subkernel
def _distribute(machine: Machine, program: int, piece: int, weight: float) -> None:
    """After collecting, add weight * posterior to the counts. Leaves each variable's in place of its vector."""
    loops_are_short()
    code = machine.code
    inputs = machine.inputs
    counts = machine.counts
    work = machine.work
    maps = machine.maps
    steps = code[unsigned(program + STEPS)]
    last_step_at = program + PROGRAM_HEADER + 2 * steps - 1
    for from_last in range(steps):
        step = program + code[unsigned(last_step_at - from_last)]
        states = code[unsigned(step + STATES)]
        rows = code[unsigned(step + ROWS)]
        inner = code[unsigned(step + INNER)]
        outer = code[unsigned(step + OUTER)]
        axes = code[unsigned(step + AXES)]
        product = code[unsigned(step + PRODUCT)]
        vector = code[unsigned(step + VECTOR)]
        message = product + states * rows
        posterior = message + rows

        # Scale each row of the product to sum to its posterior, and sum the rows into the variable's vector.
        for row in range(rows):
            share = work[unsigned(posterior + row)] if from_last > 0 else weight
            scale = share / work[unsigned(message + row)] if share > 0 else 0.0
            for state in range(states):
                cell = unsigned(product + row * states + state)
                value = work[cell] * scale
                work[cell] = value
                work[unsigned(vector + state)] = value + work[unsigned(vector + state)] if row > 0 else value

        # Sum the product onto each operand: into a join's counts, or the posterior of a message.
        for operand in range(code[unsigned(step + OPERANDS)]):
            source = code[unsigned(step + STEP_HEADER + axes + operand * (1 + axes))]
            at = code[unsigned(step + MAPS)] + operand * (inner + outer)
            if source >= 0:
                sums = counts
                base = int64(inputs[unsigned(piece + source)])
            else:  # the sender's posterior follows its message, whose last cell the maps end on
                message_cells = maps[unsigned(at + inner - 1)] + maps[unsigned(at + inner + outer - 1)] + 1
                sums = work
                base = (-1 - source) + message_cells
            for slow in range(outer):
                origin = base + maps[unsigned(at + inner + slow)]
                target = product + slow * inner
                for fast in range(inner):
                    sums[unsigned(origin + maps[unsigned(at + fast)])] += work[unsigned(target + fast)]

    # Count each variable's posterior in every factor that was one of its vectors.
    at = piece + code[unsigned(program + JOINS)]
    vector = 0
    for index in range(steps):
        states = machine.sizes[unsigned(code[unsigned(program + PROGRAM_HEADER + index)])]
        count = inputs[unsigned(at)]
        for state in range(states):
            value = work[unsigned(vector + state)]
            for number in range(count):
                pair = at + 1 + VECTOR_LENGTH * number
                counts[unsigned(inputs[unsigned(pair)] + state * inputs[unsigned(pair + 1)])] += value
        at += 1 + VECTOR_LENGTH * count
        vector += states


@subkernel
def _trace_back(machine: Machine, program: int, states: Ints, uniforms: Floats, column: int) -> None:
    """After collecting, choose each variable's state, last step first: by `uniforms`, or if it is empty, the best."""
    loops_are_short()
    code = machine.code
    work = machine.work
    steps = code[program + STEPS]
    last_step_at = program + PROGRAM_HEADER + 2 * steps - 1
    for from_last in range(steps):
        step = program + code[last_step_at - from_last]
        variable = code[step + STEP_HEADER]
        size = code[step + STATES]

        # Find the row of the product that the states chosen so far select.
        first = int64(code[step + PRODUCT])
        stride = int64(size)
        for axis in range(1, code[step + AXES]):
            other = code[step + STEP_HEADER + axis]
            first += stride * states[other, column]
            stride *= machine.sizes[other]

        chosen = 0
        total = 0.0
        for state in range(size):
            total += work[first + state]
            if work[first + state] > work[first + chosen]:
                chosen = state
        if len(uniforms):
            remaining = total * uniforms[variable, column]
            for state in range(size):
                if remaining >= 0 and work[first + state] > 0:
                    chosen = state
                remaining -= work[first + state]
        states[variable, column] = chosen
