"""Forward-backward for learning, in strides, with a vector across the hidden states.

For each static state, a stride's table T takes the forward message on, and brings the backward one back:

    forward' = forward T,    backward = T backward',    ∂ log-likelihood / ∂T += forwardᵀ backward'.

A link's posterior is its table times that gradient. Messages are rescaled only when they have grown small. Whatever
underflows in a forward message would have been multiplied by the backward one, so the answer is exact while those stay
moderate. If one does not, there is no answer here, and the caller turns to logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.inference.sequence.chains import AFTER, BEFORE, STATIC
from bnem.inference.sequence.strides import LANES, Strides
from bnem.runtime.jit import inlined, kernel, subkernel, unsigned
from bnem.runtime.vectors import Vector, aligned_zeros, any_lane, broadcast, lane_sum, load, store, where

_RESCALE_BELOW = 1e-30
_NEGLIGIBLE = 1e-280  # in a forward message. It is set to 0, since arithmetic on the very smallest floats is slow.
_MODERATE = 1e200  # a backward message
_FLOOR = 1e-250  # added to backward messages, so that one which ought to be large cannot have underflowed on the way
_FROM_FLOOR = 1e-200  # a gradient that is so much smaller than its link's weight is 0 but for the floor


class _Shapes(NamedTuple):
    """As in `Strides`."""

    sizes: Ints
    cell_at: Ints


class _Tables(NamedTuple):
    """The cells of all strides."""

    ahead: Floats  # each as [static, before, after]
    back: Floats  # each as [static, after, before]
    gradient: Floats  # as `ahead`


class _Messages(NamedTuple):
    """Room for the longest sequence."""

    forward: Floats  # the message before the first stride, and then that after each
    rescaled: Floats  # [stride]: what its forward message was multiplied by
    backward: Floats  # two messages, which take turns


def smooth_strides(
    strides: Strides, link_sizes: Ints, links: Floats, weights: Floats, emissions: Floats | None = None
) -> tuple[float, Floats] | None:
    """The sequences' weighted log-probability, less the links' constants, and the weighted posterior of each link.

    `emissions`, as [stride of the path, state after], multiply the links. They are replaced by the states' posteriors.
    None if a sequence is impossible, or so unlikely that underflow could have changed the answer.
    """
    tables = _Tables(*aligned_zeros(3, strides.cell_at[-1]))
    messages = _Messages(
        aligned_zeros(strides.most_messages), np.empty(strides.longest), aligned_zeros(2 * strides.widest)
    )
    posteriors = np.empty(len(links))
    shapes = None if strides.widest == LANES else _Shapes(strides.sizes, strides.cell_at)
    log_probability = _smooth(strides, shapes, link_sizes, links, weights, emissions, tables, messages, posteriors)
    return None if math.isnan(log_probability) else (log_probability, posteriors)


@kernel
def _smooth(
    strides: Strides,
    shapes: _Shapes | None,
    link_sizes: Ints,
    links: Floats,
    weights: Floats,
    emissions: Floats | None,
    tables: _Tables,
    messages: _Messages,
    posteriors: Floats,
) -> float:
    _lay_out_links(shapes, link_sizes, links, tables)
    _multiply_halves(shapes, strides.halves, len(link_sizes), tables)
    log_probability = _along_chains(strides, shapes, weights, emissions, tables, messages)
    _share_between_halves(shapes, strides.halves, len(link_sizes), tables, messages.backward)
    _collect_posteriors(shapes, link_sizes, links, tables, posteriors)
    return log_probability


@subkernel
def _shape(shapes: _Shapes | None, stride: int) -> tuple[int, int, int, int]:
    """A stride's three sizes, and where its cells start.

    Without `shapes`, every message is one vector. That case is compiled apart, and most of its loops disappear.
    """
    if shapes is None:
        return 1, LANES, LANES, stride * LANES * LANES
    at = unsigned(stride)
    return shapes.sizes[at, STATIC], shapes.sizes[at, BEFORE], shapes.sizes[at, AFTER], shapes.cell_at[at]


@inlined
def _times(
    row: Floats, at: int, table: Floats, table_at: int, height: int, width: int, floor: float, out: Floats, out_at: int
) -> Vector:
    """Write a row times a table of [height, width], plus `floor`, to `out`. Returns lanes that add up to its sum."""
    total = broadcast(0.0, LANES)
    left = 0
    while True:  # sizes are never 0, and a loop that tests last costs nothing when it runs once
        part = broadcast(floor, LANES)
        top = 0
        while True:
            cell, own = table_at + top * width + left, at + top
            upper = row[unsigned(own)] * load(table, cell, LANES) + part
            upper += row[unsigned(own + 1)] * load(table, cell + width, LANES)
            lower = row[unsigned(own + 2)] * load(table, cell + 2 * width, LANES)
            lower += row[unsigned(own + 3)] * load(table, cell + 3 * width, LANES)
            part = upper + lower
            top += LANES
            if top == height:
                break
        store(out, out_at + left, part)
        total += part
        left += LANES
        if left == width:
            return total


@inlined
def _add_outer(
    column: Floats, column_at: int, height: int, row: Floats, row_at: int, width: int, table: Floats, table_at: int
) -> None:
    """Add a column times a row to a table of [height, width]."""
    left = 0
    while True:
        part = load(row, row_at + left, LANES)
        top = 0
        while True:
            for lane in range(LANES):
                cell = table_at + (top + lane) * width + left
                store(table, cell, load(table, cell, LANES) + column[unsigned(column_at + top + lane)] * part)
            top += LANES
            if top == height:
                break
        left += LANES
        if left == width:
            return


@subkernel
def _along_chains(
    strides: Strides,
    shapes: _Shapes | None,
    weights: Floats,
    emissions: Floats | None,
    tables: _Tables,
    messages: _Messages,
) -> float:
    """Add up the strides' gradients. Returns the weighted log-probability, or NaN if it cannot be trusted."""
    total = 0.0
    for sequence in range(len(weights)):
        weight, low, high = weights[sequence], strides.first[sequence], strides.first[sequence + 1]
        if weight == 0:
            if emissions is not None:
                for cell in range(low * emissions.shape[1], high * emissions.shape[1], LANES):
                    store(emissions, cell, broadcast(0.0, LANES))
            continue
        log_probability, last = _forward(strides.path, low, high, shapes, emissions, tables, messages)
        if math.isnan(log_probability):
            return math.nan
        largest = _backward(strides.path, low, high, shapes, emissions, tables, messages, last, weight)
        if not largest / weight < _MODERATE:
            return math.nan
        total += weight * log_probability
    return total


@subkernel
def _forward(
    path: Ints,
    low: int,
    high: int,
    shapes: _Shapes | None,
    emissions: Floats | None,
    tables: _Tables,
    messages: _Messages,
) -> tuple[float, int]:
    """Fill in the forward messages of path[low:high]. Returns its log-probability, and where the last one starts."""
    forward, rescaled, _ = messages
    statics, _, _, _ = _shape(shapes, path[low])
    for cell in range(statics * LANES):
        forward[cell] = 1.0 if cell % LANES == 0 else 0.0
    source = 0
    log_probability = 0.0
    for step in range(low, high):
        _, befores, afters, table = _shape(shapes, path[unsigned(step)])
        target = source + statics * befores
        mass = broadcast(0.0, LANES)
        for static in range(statics):
            mass += _times(
                forward, source, tables.ahead, table, befores, afters, 0.0, forward, target + static * afters
            )
            source += befores
            table += befores * afters
        if emissions is not None:
            mass = broadcast(0.0, LANES)
            for after in range(0, afters, LANES):
                emission = load(emissions, step * afters + after, LANES)
                for static in range(statics):
                    cell = target + static * afters + after
                    part = load(forward, cell, LANES) * emission
                    store(forward, cell, part)
                    mass += part
        rescaled[unsigned(step - low)] = 1.0
        if step == high - 1 or not any_lane(mass > _RESCALE_BELOW):
            total = lane_sum(mass)
            if not total > _NEGLIGIBLE:
                return math.nan, 0
            log_probability += math.log(total)
            rescaled[unsigned(step - low)] = 1 / total
            _rescale(forward, target, statics * afters, 1 / total, _NEGLIGIBLE)
    return log_probability, source


@subkernel
def _backward(
    path: Ints,
    low: int,
    high: int,
    shapes: _Shapes | None,
    emissions: Floats | None,
    tables: _Tables,
    messages: _Messages,
    last: int,
    weight: float,
) -> float:
    """Add the weighted gradients of path[low:high]. Returns a bound on its weighted backward messages."""
    forward, rescaled, backward = messages
    statics, _, last_afters, _ = _shape(shapes, path[high - 1])
    source = last
    later, earlier = 0, len(backward) // 2
    for cell in range(statics * last_afters):
        backward[cell] = weight
    mass = broadcast(0.0, LANES)
    for step in range(high - 1, low - 1, -1):
        _, befores, afters, table = _shape(shapes, path[unsigned(step)])
        factor = rescaled[unsigned(step - low)]
        if factor != 1:
            mass += _rescale(backward, later, statics * afters, factor, 0.0)
        if emissions is not None:
            for after in range(0, afters, LANES):
                emission = load(emissions, step * afters + after, LANES)
                posterior = broadcast(0.0, LANES)
                for static in range(statics):
                    cell = static * afters + after
                    part = load(backward, later + cell, LANES)
                    posterior += load(forward, source + cell, LANES) * part
                    store(backward, later + cell, part * emission)
                store(emissions, step * afters + after, posterior * (1 / factor))
        source -= statics * befores
        for static in range(statics):
            before, after = static * befores, later + static * afters
            _add_outer(forward, source + before, befores, backward, after, afters, tables.gradient, table)
            mass += _times(
                backward, after, tables.back, table, afters, befores, weight * _FLOOR, backward, earlier + before
            )
            table += befores * afters
        later, earlier = earlier, later
    return lane_sum(mass)


@inlined
def _rescale(message: Floats, at: int, size: int, factor: float, negligible: float) -> Vector:
    """Multiply a message by a factor. Returns lanes that add up to its new sum."""
    total = broadcast(0.0, LANES)
    for cell in range(at, at + size, LANES):
        part = load(message, cell, LANES) * factor
        store(message, cell, where(part < negligible, 0.0, part))
        total += part
    return total


@subkernel
def _lay_out_links(shapes: _Shapes | None, link_sizes: Ints, links: Floats, tables: _Tables) -> None:
    cell = 0
    for link in range(len(link_sizes)):
        statics, height, width, table = _shape(shapes, link)
        for _ in range(statics):
            for before in range(link_sizes[link, BEFORE]):
                for after in range(link_sizes[link, AFTER]):
                    tables.ahead[unsigned(table + before * width + after)] = links[unsigned(cell)]
                    tables.back[unsigned(table + after * height + before)] = links[unsigned(cell)]
                    cell += 1
            table += height * width


@subkernel
def _multiply_halves(shapes: _Shapes | None, halves: Ints, first_product: int, tables: _Tables) -> None:
    """P = E L for an earlier stride E and a later one L."""
    ahead, back = tables.ahead, tables.back
    for index in range(len(halves)):
        statics, befores, betweens, earlier = _shape(shapes, halves[index, 0])
        _, _, afters, later = _shape(shapes, halves[index, 1])
        _, _, _, product = _shape(shapes, first_product + index)
        for _ in range(statics):
            for before in range(befores):
                row = product + before * afters
                _times(ahead, earlier + before * betweens, ahead, later, betweens, afters, 0.0, ahead, row)
                for after in range(afters):
                    back[unsigned(product + after * befores + before)] = ahead[unsigned(row + after)]
            earlier += befores * betweens
            later += betweens * afters
            product += befores * afters


@subkernel
def _share_between_halves(
    shapes: _Shapes | None, halves: Ints, first_product: int, tables: _Tables, room: Floats
) -> None:
    """The chain rule for P = E L: ∂L += Eᵀ ∂P, and ∂E += ∂P Lᵀ."""
    gradient = tables.gradient
    for index in range(len(halves) - 1, -1, -1):
        statics, befores, betweens, earlier = _shape(shapes, halves[index, 0])
        _, _, afters, later = _shape(shapes, halves[index, 1])
        _, _, _, product = _shape(shapes, first_product + index)
        for _ in range(statics):
            for _ in range(befores):
                _add_outer(tables.ahead, earlier, betweens, gradient, product, afters, gradient, later)
                _times(gradient, product, tables.back, later, afters, betweens, 0.0, room, 0)
                for cell in range(0, betweens, LANES):
                    store(gradient, earlier + cell, load(gradient, earlier + cell, LANES) + load(room, cell, LANES))
                earlier += betweens
                product += afters
            later += betweens * afters


@subkernel
def _collect_posteriors(
    shapes: _Shapes | None, link_sizes: Ints, links: Floats, tables: _Tables, posteriors: Floats
) -> None:
    end = 0
    for link in range(len(link_sizes)):
        statics, height, width, table = _shape(shapes, link)
        start = end
        weight = 0.0
        for static in range(statics):
            for before in range(link_sizes[link, BEFORE]):
                row = table + (static * height + before) * width
                for after in range(link_sizes[link, AFTER]):
                    posteriors[unsigned(end)] = links[unsigned(end)] * tables.gradient[unsigned(row + after)]
                    weight += posteriors[unsigned(end)]
                    end += 1
        for cell in range(start, end):
            if posteriors[unsigned(cell)] < _FROM_FLOOR * weight * links[unsigned(cell)]:
                posteriors[unsigned(cell)] = 0.0
