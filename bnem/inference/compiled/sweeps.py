"""Variable elimination on one piece at a time: collect towards the last step, then distribute back.

No table exceeds 1, so whatever underflows in `_collect` is worth under 1e-308 of the result. A piece whose
probability is at least _SAFE has therefore lost nothing, and any other is done again in logarithms. Rescaling
alone would lose a state that early evidence makes 1e-400 times less likely and later evidence restores.
"""

import math
from typing import NamedTuple

from bnem.inference.compiled.programs import AXES, EVIDENCE, HEADER, INNER, MAPS, OPERANDS, OUTER, PRODUCT, ROWS, STATES
from bnem.runtime.arrays import Floats, Ints
from bnem.runtime.jit import kernel, subkernel, unsigned

_SAFE = 1e-250

LIKELIHOOD, MARGINALS, MOST_PROBABLE, DRAWS = range(4)


class Machine(NamedTuple):
    """Everything that a sweep reads and writes."""

    sizes: Ints  # [variable]
    code: Ints  # see programs.py
    evidence: Ints  # see cutting.py
    tables: Floats  # [cell]
    logs: Floats  # [cell]
    counts: Floats  # [cell]
    work: Floats
    maps: Ints


@subkernel
def _expand(machine: Machine, program: int) -> None:
    """Turn strides into index maps: an operand's cell is inner[fast axes] + outer[other axes]."""
    code, maps = machine.code, machine.maps
    steps = code[program]
    for index in range(steps):
        step = program + code[unsigned(program + 2 + steps + index)]
        axes, at = code[unsigned(step + AXES)], code[unsigned(step + MAPS)] + 0
        for operand in range(code[unsigned(step + OPERANDS)]):
            strides, axis = step + HEADER + axes + operand * (axes + 1) + 1, 0
            for half in range(2):
                maps[unsigned(at)], filled = 0, 1
                while filled < code[unsigned(step + INNER + half)]:
                    size = machine.sizes[unsigned(code[unsigned(step + HEADER + axis)])]
                    stride = code[unsigned(strides + axis)]
                    for state in range(1, size):
                        for cell in range(filled):
                            maps[unsigned(at + state * filled + cell)] = maps[unsigned(at + cell)] + state * stride
                    filled *= size
                    axis += 1
                at += filled


@subkernel
def _collect(machine: Machine, program: int, piece: int) -> float:
    """P(the piece's evidence). Leaves each step's product and message in the work vector."""
    code, evidence, tables, work, maps = machine.code, machine.evidence, machine.tables, machine.work, machine.maps
    steps = code[unsigned(program)]
    at, vector = piece + code[unsigned(program + 1)], 0
    for index in range(steps):
        states = machine.sizes[unsigned(code[unsigned(program + 2 + index)])]
        count = evidence[unsigned(at)]
        for state in range(states):
            value = 1.0
            for factor in range(count):
                pair = at + 1 + 2 * factor
                value *= tables[unsigned(evidence[unsigned(pair)] + state * evidence[unsigned(pair + 1)])]
            work[unsigned(vector + state)] = value
        at += 1 + 2 * count
        vector += states
    total = 1.0
    for index in range(steps):
        step = program + code[unsigned(program + 2 + steps + index)]
        states, rows = code[unsigned(step + STATES)], code[unsigned(step + ROWS)]
        inner, outer = code[unsigned(step + INNER)], code[unsigned(step + OUTER)]
        axes, operands = code[unsigned(step + AXES)], code[unsigned(step + OPERANDS)]
        product, vector = code[unsigned(step + PRODUCT)], code[unsigned(step + EVIDENCE)]
        for operand in range(operands):
            source = code[unsigned(step + HEADER + axes + operand * (axes + 1))]
            values, base = (tables, evidence[unsigned(piece + source)] + 0) if source >= 0 else (work, -1 - source)
            at = code[unsigned(step + MAPS)] + operand * (inner + outer)
            for slow in range(outer):
                origin, target = base + maps[unsigned(at + inner + slow)], product + slow * inner
                for fast in range(inner):
                    value = values[unsigned(origin + maps[unsigned(at + fast)])]
                    work[unsigned(target + fast)] = value * work[unsigned(target + fast)] if operand else value
        message = product + states * rows
        for row in range(rows):
            total = 0.0
            for state in range(states):
                cell = unsigned(product + row * states + state)
                value = work[unsigned(vector + state)] * (work[cell] if operands else 1.0)
                work[cell] = value
                total += value
            work[unsigned(message + row)] = total
            work[unsigned(message + rows + row)] = 0.0
    return total


@subkernel
def _collect_logs(machine: Machine, program: int, piece: int, maximise: bool) -> float:
    """Like `_collect`, in logarithms; or with `maximise`, the log-probability of the best joint state.

    Leaves each row of a product scaled to sum to 1, or to peak at 1, and each message as 1.
    """
    code, evidence, logs, work, maps = machine.code, machine.evidence, machine.logs, machine.work, machine.maps
    steps = code[program]
    at, vector = piece + code[program + 1], 0
    for index in range(steps):
        states = machine.sizes[code[program + 2 + index]]
        for state in range(states):
            value = 0.0
            for factor in range(evidence[at]):
                value += logs[evidence[at + 1 + 2 * factor] + state * evidence[at + 2 + 2 * factor]]
            work[vector + state] = value
        at += 1 + 2 * evidence[at]
        vector += states
    peak = 0.0
    for index in range(steps):
        step = program + code[program + 2 + steps + index]
        states, rows, inner, outer = code[step + STATES], code[step + ROWS], code[step + INNER], code[step + OUTER]
        axes, product = code[step + AXES], code[step + PRODUCT]
        for row in range(rows):
            for state in range(states):
                work[unsigned(product + row * states + state)] = work[unsigned(code[step + EVIDENCE] + state)]
        for operand in range(code[step + OPERANDS]):
            source = code[step + HEADER + axes + operand * (axes + 1)]
            values, base = (logs, evidence[piece + source] + 0) if source >= 0 else (work, -1 - source)
            at = code[step + MAPS] + operand * (inner + outer)
            for slow in range(outer):
                origin, target = base + maps[at + inner + slow], product + slow * inner
                for fast in range(inner):
                    work[unsigned(target + fast)] += values[unsigned(origin + maps[unsigned(at + fast)])]
        for row in range(rows):
            first, peak, total = product + row * states, -math.inf, 0.0
            for state in range(states):
                if work[unsigned(first + state)] > peak:
                    peak = work[unsigned(first + state)]
            for state in range(states):
                value = math.exp(work[unsigned(first + state)] - peak) if peak > -math.inf else 0.0
                work[unsigned(first + state)] = value
                total += value
            if total > 1 and not maximise:
                peak += math.log(total)
                for state in range(states):
                    work[unsigned(first + state)] /= total
            work[product + states * rows + row] = peak
    for index in range(steps):
        step = program + code[program + 2 + steps + index]
        rows = code[step + ROWS]
        message = code[step + PRODUCT] + code[step + STATES] * rows
        for row in range(rows):
            work[message + row], work[message + rows + row] = 1.0, 0.0
    return peak


@subkernel
def _distribute(machine: Machine, program: int, piece: int, weight: float) -> None:
    """Add weight * posterior to the counts, and leave each variable's in place of its evidence vector."""
    code, evidence, counts, work, maps = machine.code, machine.evidence, machine.counts, machine.work, machine.maps
    steps = code[unsigned(program)]
    for index in range(steps):
        step = program + code[unsigned(program + 1 + 2 * steps - index)]
        states, rows = code[unsigned(step + STATES)], code[unsigned(step + ROWS)]
        inner, outer = code[unsigned(step + INNER)], code[unsigned(step + OUTER)]
        axes, product = code[unsigned(step + AXES)], code[unsigned(step + PRODUCT)]
        vector, message = code[unsigned(step + EVIDENCE)], product + states * rows
        for row in range(rows):
            posterior = work[unsigned(message + rows + row)] if index else weight
            scale = posterior / work[unsigned(message + row)] if posterior > 0 else 0.0
            for state in range(states):
                cell = unsigned(product + row * states + state)
                value = work[cell] * scale
                work[cell] = value
                work[unsigned(vector + state)] = value + work[unsigned(vector + state)] if row else value
        for operand in range(code[unsigned(step + OPERANDS)]):
            source = code[unsigned(step + HEADER + axes + operand * (axes + 1))]
            at = code[unsigned(step + MAPS)] + operand * (inner + outer)
            if source >= 0:
                sums, base = counts, evidence[unsigned(piece + source)] + 0
            else:  # the sender's posterior follows its message, whose last cell the maps end on
                last = maps[unsigned(at + inner - 1)] + maps[unsigned(at + inner + outer - 1)]
                sums, base = work, last - source
            for slow in range(outer):
                origin, target = base + maps[unsigned(at + inner + slow)], product + slow * inner
                for fast in range(inner):
                    sums[unsigned(origin + maps[unsigned(at + fast)])] += work[unsigned(target + fast)]
    at, vector = piece + code[unsigned(program + 1)], 0
    for index in range(steps):
        states = machine.sizes[unsigned(code[unsigned(program + 2 + index)])]
        count = evidence[unsigned(at)]
        for state in range(states):
            value = work[unsigned(vector + state)]
            for factor in range(count):
                pair = at + 1 + 2 * factor
                counts[unsigned(evidence[unsigned(pair)] + state * evidence[unsigned(pair + 1)])] += value
        at += 1 + 2 * count
        vector += states


@subkernel
def _trace_back(machine: Machine, program: int, states: Ints, uniforms: Floats, column: int) -> None:
    """Choose each variable's state given those chosen before: by `uniforms`, or if it is empty, the best."""
    code, work = machine.code, machine.work
    steps = code[program]
    for index in range(steps):
        step = program + code[program + 1 + 2 * steps - index]
        variable, size = code[step + HEADER], code[step + STATES]
        first, stride = code[step + PRODUCT] + 0, size + 0
        for axis in range(1, code[step + AXES]):
            first += stride * states[code[step + HEADER + axis], column]
            stride *= machine.sizes[code[step + HEADER + axis]]
        chosen, total = 0, 0.0
        for state in range(size):
            total += work[first + state]
            if work[first + state] > work[first + chosen]:
                chosen = state
        if len(uniforms):
            total *= uniforms[variable, column]
            for state in range(size):
                if total >= 0 and work[first + state] > 0:
                    chosen = state
                total -= work[first + state]
        states[variable, column] = chosen


@kernel
def expect_pieces(machine: Machine, programs: Ints, pieces: Ints, weights: Floats) -> float:
    """Add the pieces' expected counts to the machine's, and return their weighted log-likelihood."""
    expanded, total, maximise = -1, 0.0, len(weights) < 0
    for index in range(len(weights)):
        program, piece, weight = programs[index], pieces[index], weights[index]
        if weight == 0:
            continue
        if program != expanded:
            _expand(machine, program)
            expanded = program
        probability = _collect(machine, program, piece)
        log_p = math.log(probability) if probability >= _SAFE else _collect_logs(machine, program, piece, maximise)
        if log_p == -math.inf:
            return log_p
        total += weight * log_p
        _distribute(machine, program, piece, weight)
    return total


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
    code, draws, expanded = machine.code, states.shape[1] // len(log_evidence), -1
    for index in range(len(pieces)):
        program, piece = programs[index], pieces[index]
        if program != expanded:
            _expand(machine, program)
            expanded = program
        maximise = task == MOST_PROBABLE
        probability = 0.0 if maximise else _collect(machine, program, piece)
        log_p = math.log(probability) if probability >= _SAFE else _collect_logs(machine, program, piece, maximise)
        if task == MARGINALS and log_p > -math.inf:
            _distribute(machine, program, piece, 1.0)
        for use in range(cases_at[index], cases_at[index + 1]):
            case = cases[use]
            log_evidence[case] += log_p
            for draw in range(draws):
                _trace_back(machine, program, states, uniforms, case * draws + draw)
            if task == MARGINALS:
                vector = 0
                for at in range(program + 2, program + 2 + code[program]):
                    for state in range(machine.sizes[code[at]]):
                        marginals[state_at[code[at]] + state, case] = machine.work[vector]
                        vector += 1
