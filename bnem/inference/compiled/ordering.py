"""Choosing the order in which a shape's variables are summed out.

A shape's variables are the *nodes* of a graph, with an edge between any two that share a join. Summing one out
builds a product over it and its neighbours, and then links those neighbours. The search is greedy: it always takes
the node with the lowest score. A costly shape gets several attempts, each with its own way of scoring.
"""

import math
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.inference.compiled.cutting import SHAPE_HEADER, SHAPE_VARIABLES
from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.records import Records
from bnem.runtime.jit import inlined, int64, kernel, subkernel, unsigned
from bnem.runtime.vectors import trailing_zeros

MAX_NEIGHBOURS = 48

# How the first attempts score a node. Later attempts repeat the first with noise.
_WEIGHTED_FILL = 0  # the edges that it would add, each weighted by the states at its ends
_SMALLEST_PRODUCT = 1
_LAST_FOUND_FIRST = 2

_MOST_ATTEMPTS = 24
_CELLS_PER_ATTEMPT = 400  # what an attempt costs for each node, in cells of a sweep
_FEWEST_NODES_TO_RETRY = 5
_HOPELESS = 1e4  # so many times too large that noise will not help
_HUB_SCORE = 1e300  # after every other node, but before those already summed out
_TIE_BREAK_CELLS = 1000  # cells / (cells + this) is under 1, so it only breaks ties in fill

# The noise is the middle bits of a square, seeded by two primes.
_NODE_SEED = 7919
_ATTEMPT_SEED = 104729
_NOISE_SHIFT = 7
_NOISE_LEVELS = 256

# A row of the edge matrix has one bit for each node: bit `node & _BIT_MASK` of word `node >> _WORD_SHIFT`.
_WORD_SHIFT = 6
_WORD_BITS = 1 << _WORD_SHIFT
_BIT_MASK = _WORD_BITS - 1


class _Scratch(NamedTuple):
    """The state of one attempt."""

    node_of: Ints  # [variable]: its index in the shape, or -1
    sizes: Floats  # [node]
    edges: Ints  # [node * words + word]
    scores: Floats  # [node]
    winners: Ints  # a tournament tree: entry i is the better of 2i and 2i + 1, so entry 1 is the best node
    clique: Ints  # the nodes being linked
    around: Ints  # the neighbours of the node being scored
    order: Ints


def choose_orders(graph: Graph, shapes: Records, uses: Ints, most_cells: float) -> tuple[Ints, Floats]:
    """Each shape's order, at the positions of its variables in `shapes.data`, and the cells that it takes.

    `uses` counts the pieces of each shape. Stops after the first shape that takes more than `most_cells`.
    """
    widest = int(shapes.data[shapes.starts + SHAPE_VARIABLES].max(initial=1))
    scratch = _Scratch(
        node_of=np.full(len(graph.sizes), -1, np.int32),
        sizes=np.empty(widest),
        edges=np.empty(widest * (widest // _WORD_BITS + 1), np.int64),
        scores=np.empty(widest),
        winners=np.empty(2 * widest, np.int32),
        clique=np.empty(MAX_NEIGHBOURS + 1, np.int32),
        around=np.empty(MAX_NEIGHBOURS + 1, np.int32),
        order=np.empty(widest, np.int32),
    )
    orders = np.empty_like(shapes.data)
    cells = np.zeros(len(uses))
    _choose_orders(graph, *shapes, uses, float(most_cells), scratch, orders, cells)
    return orders, cells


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
        first = starts[shape] + SHAPE_HEADER
        nodes = int64(data[starts[shape] + SHAPE_VARIABLES])
        words = nodes // _WORD_BITS + 1
        for node in range(nodes):
            scratch.node_of[data[first + node]] = node
            scratch.sizes[node] = graph.sizes[data[first + node]]
        best = math.inf
        for attempt in range(_MOST_ATTEMPTS):
            for word in range(nodes * words):
                scratch.edges[word] = 0
            for join in range(first + nodes, ends[shape]):
                _link_members(graph, scratch, words, data[join])
            total = _eliminate(scratch, nodes, words, attempt, best)
            if total < best:
                best = total
                for node in range(nodes):
                    orders[first + node] = scratch.order[node]
            worthwhile = best * uses[shape] > _CELLS_PER_ATTEMPT * nodes * (attempt + 1)
            hopeless = attempt >= _LAST_FOUND_FIRST and best > _HOPELESS * most_cells
            if nodes < _FEWEST_NODES_TO_RETRY or not worthwhile or hopeless:
                break
        for node in range(nodes):
            scratch.node_of[data[first + node]] = -1
        cells[shape] = best
        if best > most_cells:
            return


@inlined
def _link_members(graph: Graph, scratch: _Scratch, words: int, factor: int) -> None:
    """Link those members of a factor that are in the shape."""
    count = int64(0)
    for member in range(graph.scope_at[factor], graph.scope_at[factor + 1]):
        node = scratch.node_of[graph.members[member]]
        scratch.clique[count] = node
        count += node >= 0  # keeps it, without a branch
    _link(scratch.edges, words, scratch.clique, count)


@inlined
def _eliminate(scratch: _Scratch, nodes: int, words: int, attempt: int, bound: float) -> float:
    """One attempt: fill `scratch.order` and return the cells of its products, or infinity once they reach `bound`."""
    edges = scratch.edges
    clique = scratch.clique
    for node in range(nodes):
        scratch.scores[node] = math.inf
        scratch.winners[node] = 0
        scratch.winners[nodes + node] = node
    for node in range(nodes):
        _set_score(scratch, nodes, node, _score(scratch, words, node, attempt))
    total = 0.0
    for position in range(nodes):
        node = int64(scratch.winners[1])
        scratch.order[position] = node
        _set_score(scratch, nodes, node, math.inf)
        count = _neighbours(edges, words, node, clique)
        cells = scratch.sizes[node]
        for index in range(count):
            cells *= scratch.sizes[clique[index]]
            edges[clique[index] * words + (node >> _WORD_SHIFT)] &= ~(1 << (node & _BIT_MASK))
        total += cells
        if count > MAX_NEIGHBOURS or total >= bound:
            return math.inf
        added_edges = _link(edges, words, clique, count)
        _rescore(scratch, nodes, words, attempt, count, added_edges)
    return total


@inlined
def _rescore(scratch: _Scratch, nodes: int, words: int, attempt: int, count: int, added_edges: bool) -> None:
    """Score the clique's nodes again, and if it gained an edge, every node that neighbours two of them."""
    for word in range(words):
        seen = changed = 0
        for index in range(count):
            member = scratch.clique[index]
            if added_edges:
                neighbours = scratch.edges[member * words + word]
                changed |= seen & neighbours
                seen |= neighbours
            if member >> _WORD_SHIFT == word:
                changed |= 1 << (member & _BIT_MASK)
        while changed:
            node = _WORD_BITS * word + trailing_zeros(changed)
            _set_score(scratch, nodes, node, _score(scratch, words, node, attempt))
            changed &= changed - 1  # clears the lowest bit


@subkernel
def _score(scratch: _Scratch, words: int, node: int, attempt: int) -> float:
    """How bad it would be to sum a node out next."""
    if attempt == _LAST_FOUND_FIRST:
        return -float(node)
    around = scratch.around
    sizes = scratch.sizes
    count = _neighbours(scratch.edges, words, node, around)
    if count > MAX_NEIGHBOURS:
        return _HUB_SCORE
    cells = sizes[node]
    fill = 0.0
    for left in range(count):
        one = around[left]
        cells *= sizes[unsigned(one)]
        for right in range(left):
            other = around[right]
            linked = (scratch.edges[unsigned(one * words + (other >> _WORD_SHIFT))] >> (other & _BIT_MASK)) & 1
            fill += (1 - linked) * sizes[unsigned(one)] * sizes[unsigned(other)]
    if attempt == _SMALLEST_PRODUCT:
        return cells
    if attempt != _WEIGHTED_FILL:
        seed = (node + 1) * _NODE_SEED + attempt * _ATTEMPT_SEED
        fill *= 1 + (seed * seed >> _NOISE_SHIFT) % _NOISE_LEVELS / _NOISE_LEVELS
    return fill + cells / (cells + _TIE_BREAK_CELLS)


@subkernel
def _set_score(scratch: _Scratch, nodes: int, node: int, score: float) -> None:
    """Set a node's score, and replay its matches in the tournament."""
    scratch.scores[node] = score
    at = (nodes + node) >> 1
    while at:
        left = scratch.winners[unsigned(2 * at)]
        right = scratch.winners[unsigned(2 * at + 1)]
        left_wins = scratch.scores[unsigned(left)] <= scratch.scores[unsigned(right)]
        scratch.winners[unsigned(at)] = left if left_wins else right
        at >>= 1


@subkernel
def _neighbours(edges: Ints, words: int, node: int, found: Ints) -> int:
    """List a node's neighbours and return their number. Stops at MAX_NEIGHBOURS + 1, which keeps a star's hub cheap."""
    count = 0
    for word in range(words):
        bits = edges[unsigned(node * words + word)]
        while bits and count <= MAX_NEIGHBOURS:
            found[unsigned(count)] = _WORD_BITS * word + trailing_zeros(bits)
            count += 1
            bits &= bits - 1  # clears the lowest bit
    return count


@subkernel
def _link(edges: Ints, words: int, clique: Ints, count: int) -> bool:
    """Link the nodes pairwise, and say whether that added an edge."""
    added = False
    for left in range(count):
        for right in range(count):
            if left != right:
                at = unsigned(clique[left] * words + (clique[right] >> _WORD_SHIFT))
                bit = 1 << (clique[right] & _BIT_MASK)
                added |= not edges[at] & bit
                edges[at] |= bit
    return added
