"""Kernels for a group's Gaussian variables: their density in each completion, and their moments.

A *completion* is a case with one choice of states for the group's hidden discrete variables. Given those, each Gaussian
variable is one regression, with residual r = x − intercept − weights · parents. The blank numbers h then have the
precision M = Σ c c' / variance, where c holds a residual's coefficients on them, and their mean makes Σ r² / variance
least.
"""

import math
from typing import NamedTuple

from bnem.arrays import Floats, Ints
from bnem.runtime.jit import inlined, kernel, subkernel, unsigned

# A number's slot is its place among the blanks that are integrated out, or one of these.
OBSERVED = -1
DROPPED = -2  # blank and barren, so its regression is left out

_LOG_2_PI = math.log(2 * math.pi)


class Equations(NamedTuple):
    """A group's Gaussian variables. Variables are numbered within the group, numeric and discrete ones apart."""

    child: Ints  # [equation]
    parents_at: Ints  # [equation + 1]: the range of its numeric parents in the next array
    parents: Ints
    given_at: Ints  # [equation + 1]: the range of its discrete parents in the next two arrays
    given: Ints
    strides: Ints  # how many rows apart the parent's states are
    numbers_at: Ints  # [equation]: where its rows of (weights, intercept, variance) start
    sums_at: Ints  # [equation]: where its ResidualSums start


class Completions(NamedTuple):
    """Some cases, each with as many blank numbers as the others, and their completions."""

    numbers: Floats  # [case, numeric variable], 0 where it is blank
    slots: Ints  # [case, numeric variable]
    first: Ints  # [case + 1]: the range of its completions
    states: Ints  # [completion, discrete variable]


class Workspace(NamedTuple):
    """Room for one completion. Every array is long enough for all the group's numbers, and two more."""

    values: Floats  # [numeric variable], with the blanks at their means
    inputs: Floats  # of one regression: its numeric parents, 1 and its residual
    coefficients: Floats  # of one residual, on the blanks that it involves
    involved: Ints  # the slots of those blanks
    pull: Floats  # [slot]
    precision: Floats  # [slot, slot]


@inlined
def _row(equations: Equations, equation: int, states: Ints, completion: int) -> int:
    row = 0
    for at in range(equations.given_at[equation], equations.given_at[equation + 1]):
        row += equations.strides[unsigned(at)] * states[completion, unsigned(equations.given[unsigned(at)])]
    return row


@inlined
def _residual(equations: Equations, equation: int, factors: Floats, start: int, values: Floats) -> float:
    """`start` is where the regression's row lies in `factors`."""
    first = equations.parents_at[equation]
    parents = equations.parents_at[equation + 1] - first
    residual = values[unsigned(equations.child[equation])] - factors[unsigned(start + parents)]
    for at in range(parents):
        residual -= factors[unsigned(start + at)] * values[unsigned(equations.parents[unsigned(first + at)])]
    return residual


@subkernel
def _involve(equations: Equations, equation: int, factors: Floats, start: int, slots: Ints, work: Workspace) -> int:
    """List the blanks in a residual, with their coefficients. Returns how many there are."""
    count = 0
    if slots[equations.child[equation]] >= 0:
        work.involved[0] = slots[equations.child[equation]]
        work.coefficients[0] = 1.0
        count = 1
    first = equations.parents_at[equation]
    for at in range(equations.parents_at[equation + 1] - first):
        slot = slots[equations.parents[first + at]]
        if slot >= 0:
            work.involved[count] = slot
            work.coefficients[count] = -factors[start + at]
            count += 1
    return count


@subkernel
def _fill(values: Floats, slots: Ints, means: Floats) -> None:
    for variable in range(len(slots)):
        if slots[variable] >= 0:
            values[variable] = means[slots[variable]]


@subkernel
def _invert_cholesky(precision: Floats, root: Floats) -> float:
    """Set `root` to the upper triangle R with R R' = precision⁻¹, and return log |R|. Uses up `precision`."""
    size = len(root)
    log_root = 0.0
    for row in range(size):
        for column in range(row + 1):
            rest = precision[row, column]
            for earlier in range(column):
                rest -= precision[row, earlier] * precision[column, earlier]
            precision[row, column] = math.sqrt(rest) if column == row else rest / precision[column, column]
        log_root -= math.log(precision[row, row])
    for row in range(size):
        root[row, row] = 1 / precision[row, row]
        for column in range(row + 1, size):
            rest = 0.0
            for between in range(row, column):
                rest -= precision[column, between] * root[row, between]
            root[row, column] = rest / precision[column, column]
    return log_root


@subkernel
def _condition(
    equations: Equations,
    factors: Floats,
    cases: Completions,
    case: int,
    completion: int,
    work: Workspace,
    mean: Floats,
    root: Floats,
) -> float:
    """Find the blanks' mean and the root of their covariance, both at 0 on entry. Returns log |root|."""
    slots, blanks = cases.slots[case], len(mean)
    _fill(work.values, slots, mean)
    for row in range(blanks):
        work.pull[row] = 0.0
        for column in range(blanks):
            work.precision[row, column] = 0.0
    for equation in range(len(equations.child)):
        if slots[equations.child[equation]] == DROPPED:
            continue
        width = equations.parents_at[equation + 1] - equations.parents_at[equation] + 2
        start = equations.numbers_at[equation] + width * _row(equations, equation, cases.states, completion)
        residual = _residual(equations, equation, factors, start, work.values)
        count = _involve(equations, equation, factors, start, slots, work)
        for left in range(count):
            weight = work.coefficients[left] / factors[start + width - 1]
            work.pull[work.involved[left]] -= weight * residual
            for right in range(count):
                work.precision[work.involved[left], work.involved[right]] += weight * work.coefficients[right]
    log_root = _invert_cholesky(work.precision, root)
    for column in range(blanks):  # mean = R R' pull
        along = 0.0
        for row in range(column + 1):
            along += root[row, column] * work.pull[row]
        for row in range(column + 1):
            mean[row] += root[row, column] * along
    _fill(work.values, slots, mean)
    return log_root


@kernel
def densities(
    equations: Equations,
    factors: Floats,
    log_factors: Floats,
    cases: Completions,
    work: Workspace,
    logs: Floats,  # [completion]: the log-density of the observed numbers
    means: Floats,  # [completion, slot], at 0 on entry
    roots: Floats,  # [completion, slot, slot], at 0 on entry
) -> None:
    blanks = means.shape[1]
    for case in range(len(cases.numbers)):
        for variable in range(cases.numbers.shape[1]):
            work.values[variable] = cases.numbers[case, variable]
        for completion in range(cases.first[case], cases.first[case + 1]):
            own = unsigned(completion)
            deviance = -blanks * _LOG_2_PI
            if blanks:
                deviance -= 2 * _condition(equations, factors, cases, case, completion, work, means[own], roots[own])
            for equation in range(len(equations.child)):
                if cases.slots[case, unsigned(equations.child[equation])] == DROPPED:
                    continue
                width = equations.parents_at[equation + 1] - equations.parents_at[equation] + 2
                start = equations.numbers_at[equation] + width * _row(equations, equation, cases.states, own)
                residual = _residual(equations, equation, factors, start, work.values)
                variance_at = unsigned(start + width - 1)
                deviance += residual * residual / factors[variance_at] + log_factors[variance_at] + _LOG_2_PI
            logs[own] = -deviance / 2


@subkernel
def _add_uncertainty(
    equations: Equations,
    equation: int,
    slots: Ints,
    count: int,
    work: Workspace,
    covariance: Floats,
    weight: float,
    sums: Floats,
) -> None:
    """Add to one row's sums what the covariance of the `count` blanks that `_involve` listed adds."""
    first = equations.parents_at[equation]
    width = equations.parents_at[equation + 1] - first + 2
    residual_row = (width - 1) * width
    for left in range(width - 2):
        slot = slots[equations.parents[first + left]]
        if slot < 0:
            continue
        for right in range(left + 1):
            other = slots[equations.parents[first + right]]
            if other >= 0:
                sums[left * width + right] += weight * covariance[slot, other]
        for at in range(count):
            sums[residual_row + left] += weight * work.coefficients[at] * covariance[slot, work.involved[at]]
    for left in range(count):
        own = work.involved[left]
        sums[width * width] += weight * work.coefficients[left] * work.coefficients[left] * covariance[own, own]
        for right in range(count):
            product = work.coefficients[left] * work.coefficients[right]
            sums[residual_row + width - 1] += weight * product * covariance[own, work.involved[right]]


@kernel
def add_moments(
    equations: Equations,
    factors: Floats,
    cases: Completions,
    work: Workspace,
    weights: Floats,  # [completion]
    means: Floats,  # [completion, slot]
    covariances: Floats,  # [completion, slot, slot]
    sums: Floats,  # only the lower triangle of each row's products is added to
) -> None:
    for case in range(len(cases.numbers)):
        for variable in range(cases.numbers.shape[1]):
            work.values[variable] = cases.numbers[case, variable]
        for completion in range(cases.first[case], cases.first[case + 1]):
            own = unsigned(completion)
            weight = weights[own]
            if weight == 0:
                continue
            _fill(work.values, cases.slots[case], means[own])
            for equation in range(len(equations.child)):
                if cases.slots[case, unsigned(equations.child[equation])] == DROPPED:
                    continue
                first = equations.parents_at[equation]
                width = equations.parents_at[equation + 1] - first + 2
                row = _row(equations, equation, cases.states, own)
                start = equations.numbers_at[equation] + width * row
                target = equations.sums_at[equation] + (width * width + 1) * row
                for at in range(width - 2):
                    work.inputs[at] = work.values[unsigned(equations.parents[unsigned(first + at)])]
                work.inputs[unsigned(width - 2)] = 1.0
                work.inputs[unsigned(width - 1)] = _residual(equations, equation, factors, start, work.values)
                for left in range(width):
                    weighted = weight * work.inputs[left]
                    for right in range(left + 1):
                        sums[unsigned(target + left * width + right)] += weighted * work.inputs[right]
                slots = cases.slots[case]
                count = _involve(equations, equation, factors, start, slots, work)
                _add_uncertainty(equations, equation, slots, count, work, covariances[own], weight, sums[target:])


@kernel
def add_observed_moments(
    equations: Equations, factors: Floats, cases: Completions, weights: Floats, sums: Floats
) -> None:
    """`add_moments`, quicker where no blank is integrated out. The products are of (numeric parents, 1, residual)."""
    for equation in range(len(equations.child)):
        child, first = unsigned(equations.child[equation]), equations.parents_at[equation]
        parents = equations.parents_at[equation + 1] - first
        width = parents + 2
        numbers_at, sums_at = equations.numbers_at[equation], equations.sums_at[equation]
        for case in range(len(cases.numbers)):
            if cases.slots[case, child] == DROPPED:
                continue
            for completion in range(cases.first[case], cases.first[case + 1]):
                weight = weights[unsigned(completion)]
                if weight == 0:
                    continue
                row = _row(equations, equation, cases.states, unsigned(completion))
                start = numbers_at + width * row
                residual = cases.numbers[case, child] - factors[unsigned(start + parents)]
                for at in range(parents):
                    parent = unsigned(equations.parents[unsigned(first + at)])
                    residual -= factors[unsigned(start + at)] * cases.numbers[case, parent]
                products = sums_at + (width * width + 1) * row
                by_one = products + parents * width
                by_residual = by_one + width
                for left in range(parents):
                    weighted = weight * cases.numbers[case, unsigned(equations.parents[unsigned(first + left)])]
                    for right in range(left + 1):
                        parent = unsigned(equations.parents[unsigned(first + right)])
                        sums[unsigned(products + left * width + right)] += weighted * cases.numbers[case, parent]
                    sums[unsigned(by_one + left)] += weighted
                    sums[unsigned(by_residual + left)] += weighted * residual
                sums[unsigned(by_one + parents)] += weight
                sums[unsigned(by_residual + parents)] += weight * residual
                sums[unsigned(by_residual + parents + 1)] += weight * residual * residual
