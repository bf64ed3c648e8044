"""Choosing the order in which a shape's variables are summed out."""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.records import Records
from bnem.runtime.arrays import Floats, Ints
from bnem.runtime.jit import kernel, subkernel, unsigned

MAX_NEIGHBOURS = 48

# Rules, in the order they are tried. Later attempts repeat the first rule with noise.
_WEIGHTED_FILL, _SMALLEST_TABLE, _SWEEP = range(3)
_MOST_ATTEMPTS = 24
_CELLS_PER_ATTEMPT = 400  # a variable: about what one attempt costs, in cells of a sweep


class _Scratch(NamedTuple):
    local: Ints  # [variable]: its index in the shape, or -1
    sizes: Floats  # [index]
    edges: Ints  # a bit matrix
    scores: Floats  # [index]
    winners: Ints  # a tournament tree over the scores
    clique: Ints
    around: Ints
    order: Ints


def choose_orders(graph: Graph, shapes: Records, uses: Ints, most_cells: float) -> tuple[Ints, Floats]:
    """Each shape's order, at the positions of its variables in `shapes.data`, and the cells that it takes.

    Stops after the first shape that takes more than `most_cells`.
    """
    widest = int(shapes.data[shapes.starts + 1].max(initial=1))
    scratch = _Scratch(
        local=np.full(len(graph.sizes), -1, np.int32),
        sizes=np.empty(widest),
        edges=np.empty(widest * (widest // 64 + 1), np.int64),
        scores=np.empty(widest),
        winners=np.empty(2 * widest, np.int32),
        clique=np.empty(MAX_NEIGHBOURS + 1, np.int32),
        around=np.empty(MAX_NEIGHBOURS + 1, np.int32),
        order=np.empty(widest, np.int32),
    )
    orders, cells = np.empty_like(shapes.data), np.zeros(len(uses))
    _choose_orders(graph, *shapes, uses, float(most_cells), scratch, orders, cells)
    return orders, cells


@subkernel
def _neighbours(edges: Ints, words: int, node: int, found: Ints) -> int:
    """Stops at one more than MAX_NEIGHBOURS, which keeps the hub of a star cheap."""
    count = 0
    for word in range(words):
        bits = edges[unsigned(node * words + word)]
        while bits and count <= MAX_NEIGHBOURS:
            found[unsigned(count)] = 64 * word + trailing_zeros(bits)
            count += 1
            bits &= bits - 1
    return count


@subkernel
def _score(scratch: _Scratch, words: int, node: int, attempt: int) -> float:
    if attempt == _SWEEP:
        return -float(node)
    around, sizes = scratch.around, scratch.sizes
    count = _neighbours(scratch.edges, words, node, around)
    if count > MAX_NEIGHBOURS:
        return 1e300
    cells, fill = sizes[node], 0.0
    for left in range(count):
        a = around[left]
        cells *= sizes[unsigned(a)]
        for right in range(left):
            b = around[right]
            apart = 1 - ((scratch.edges[unsigned(a * words + (b >> 6))] >> (b & 63)) & 1)
            fill += apart * sizes[unsigned(a)] * sizes[unsigned(b)]
    if attempt == _SMALLEST_TABLE:
        return cells
    if attempt > _SWEEP:
        fill *= 1 + ((((node + 1) * 7919 + attempt * 104729) ** 2 >> 7) & 255) / 256
    return fill + cells / (cells + 1000)


@subkernel
def _set_score(scratch: _Scratch, nodes: int, node: int, score: float) -> None:
    scratch.scores[node] = score
    at = (nodes + node) >> 1
    while at:
        left, right = scratch.winners[unsigned(2 * at)], scratch.winners[unsigned(2 * at + 1)]
        better = scratch.scores[unsigned(left)] <= scratch.scores[unsigned(right)]
        scratch.winners[unsigned(at)] = left if better else right
        at >>= 1


@subkernel
def _connect(edges: Ints, words: int, clique: Ints, count: int) -> bool:
    """Join the nodes pairwise, and say whether that added an edge."""
    added = False
    for left in range(count):
        for right in range(count):
            if left != right:
                at, bit = unsigned(clique[left] * words + (clique[right] >> 6)), 1 << (clique[right] & 63)
                added |= not edges[at] & bit
                edges[at] |= bit
    return added


@subkernel
def _eliminate(scratch: _Scratch, nodes: int, words: int, attempt: int, bound: float) -> float:
    """Fill `scratch.order` greedily and return its cells, giving up once they reach `bound`."""
    edges, clique = scratch.edges, scratch.clique
    for node in range(nodes):
        scratch.scores[node], scratch.winners[node], scratch.winners[nodes + node] = math.inf, 0, node
    for node in range(nodes):
        _set_score(scratch, nodes, node, _score(scratch, words, node, attempt))
    total = 0.0
    for position in range(nodes):
        node = scratch.winners[1]
        scratch.order[position] = node
        _set_score(scratch, nodes, node, math.inf)
        count = _neighbours(edges, words, node, clique)
        cells = scratch.sizes[node]
        for index in range(count):
            cells *= scratch.sizes[clique[index]]
            edges[clique[index] * words + (node >> 6)] &= ~(1 << (node & 63))
        total += cells
        if count > MAX_NEIGHBOURS or total >= bound:
            return math.inf
        filled = _connect(edges, words, clique, count)
        for word in range(words):
            # A new edge also changes the score of whoever neighbours both its ends.
            once = twice = 0
            for index in range(count):
                row = edges[clique[index] * words + word] if filled else 0
                twice |= once & row
                once |= row
                if clique[index] >> 6 == word:
                    twice |= 1 << (clique[index] & 63)
            while twice:
                other = 64 * word + trailing_zeros(twice)
                _set_score(scratch, nodes, other, _score(scratch, words, other, attempt))
                twice &= twice - 1
    return total


@kernel
def _choose_orders(
    graph: Graph,
    data: Ints,
    starts: Ints,
    ends: Ints,
    uses: Ints,
    most_cells: float,
    scratch: _Scratch,
    orders: Ints,
    cells: Floats,
) -> None:
    for shape in range(len(starts)):
        first, nodes = starts[shape] + 2, data[starts[shape] + 1] + 0
        words = nodes // 64 + 1
        for node in range(nodes):
            scratch.local[data[first + node]] = node
            scratch.sizes[node] = graph.sizes[data[first + node]]
        best = math.inf
        for attempt in range(_MOST_ATTEMPTS):
            for word in range(nodes * words):
                scratch.edges[word] = 0
            for join in range(first + nodes, ends[shape]):
                count = nodes - nodes  # an int64, not a literal, so that _connect compiles once
                for member in range(graph.scope_at[data[join]], graph.scope_at[data[join] + 1]):
                    scratch.clique[count] = scratch.local[graph.members[member]]
                    count += scratch.clique[count] >= 0
                _connect(scratch.edges, words, scratch.clique, count)
            total = _eliminate(scratch, nodes, words, attempt, best)
            if total < best:
                best = total
                for node in range(nodes):
                    orders[first + node] = scratch.order[node]
            worthwhile = best * uses[shape] > _CELLS_PER_ATTEMPT * nodes * (attempt + 1)
            if nodes < 5 or not worthwhile or (attempt >= _SWEEP and best > 1e4 * most_cells):
                break
        for node in range(nodes):
            scratch.local[data[first + node]] = -1
        cells[shape] = best
        if best > most_cells:
            return
