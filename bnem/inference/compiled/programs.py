"""From pieces to a *batch* that is ready to sweep: sorted by shape, with a program for each shape.

kernels/ordering.cpp chooses the order in which a shape's variables are summed out, and kernels/programs.cpp writes
that out as a program, whose layout is in kernels/programs.h.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.errors import BnemError, Place, byte_size
from bnem.inference.compiled.cutting import SHAPE_LENGTH, SHAPE_VARIABLES
from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.records import Records
from bnem.threads import check_time

FLOAT_BYTES = 8
INDEX_BYTES = 4

# The fields of a program that are read here.
PROGRAM_STEPS = 0
PROGRAM_FIRST_VARIABLE = 3

_STEP_HEADER = 9  # integers
_MOST_AXES = 49  # of a product: its variable and the most neighbours that ordering.cpp allows
_WORD_BITS = 64

# The work array has up to three entries for a product's cell, and every address in it must fit in 32 bits.
_MOST_BYTES = FLOAT_BYTES * (2**31 - 1) // 3
_TYPICAL_BYTES_PER_CELL = 2 * FLOAT_BYTES  # of a product, with its message and posterior
_THOUSAND_TERABYTES = 1e15

# What a piece costs beside its program, in multiplications.
_PRODUCTS_PER_PIECE = 30
_PRODUCTS_PER_INPUT = 2

_VARIABLES_ORDERED_AT_ONCE = 10_000  # between two looks at the clock
_HOPELESS = 1e4  # an order that is so many times too large will not be mended by noise


class TooWide(BnemError):
    """A case, or a whole model, links more hidden variables than can be summed over in the memory."""


class WidePiece(Exception):
    """A piece needs more memory than there is. Whoever knows its case turns this into TooWide."""

    def __init__(self, piece: int, variables: int, size: float) -> None:
        self.piece = piece
        self.variables = variables
        self.size = size  # in bytes

    def explained(self, place: Place | None, memory: int) -> TooWide:
        """The error for the user, given the place of the piece's case."""
        subject = "this case" if place else "This model"
        need = f"about {byte_size(self.size)}" if self.size < _THOUSAND_TERABYTES else "more than 1,000 TB"
        if self.size < _MOST_BYTES:
            limit = f"--memory leaves {byte_size(memory)}"
            fix = "Raise --memory, observe more of them, or remove edges."
        else:
            limit = f"the limit is {byte_size(_MOST_BYTES)}"
            fix = "Observe more of them, or remove edges."
        return TooWide(
            f"{subject} is too wide for exact inference: summing over {self.variables:,} linked hidden variables "
            f"needs {need} of memory, and {limit}. {fix}",
            place,
        )


class Workspace(NamedTuple):
    """Everything that a sweep on one thread reads and writes."""

    sizes: Ints  # [variable]
    code: Ints
    inputs: Ints
    factors: Floats  # [cell]
    logs: Floats  # [cell]: of the factors
    counts: Floats  # [cell]
    work: Floats
    maps: Ints


class Batch(NamedTuple):
    """Pieces that are ready to sweep."""

    code: Ints  # the programs
    inputs: Ints  # see cutting.py
    programs: Ints  # [piece]: where its program starts in `code`
    pieces: Ints  # [piece]: where its inputs start
    work: int  # the longest work array that a program needs
    maps: int  # and the longest index maps

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return self.code.nbytes + self.inputs.nbytes + self.programs.nbytes + self.pieces.nbytes

    @property
    def scratch_bytes(self) -> int:
        """What a thread needs while it sweeps."""
        return FLOAT_BYTES * self.work + INDEX_BYTES * self.maps

    def workspace(self, graph: Graph, factors: Floats, logs: Floats) -> Workspace:
        """A workspace for one thread, with its counts at 0."""
        return Workspace(
            sizes=graph.sizes,
            code=self.code,
            inputs=self.inputs,
            factors=factors,
            logs=logs,
            counts=np.zeros(len(factors)),
            work=np.empty(self.work),
            maps=np.empty(self.maps, np.int32),
        )


class Planned(NamedTuple):
    """A batch, and how it relates to the records that it was made from."""

    batch: Batch
    which: Ints  # [record]: its piece in the batch
    costs: Floats  # [piece]: multiplications in one sweep
    shape_at: Ints  # [shape + 1]: the range of its pieces
    products: Floats  # [shape]: the part of a piece's cost that lies in the program's steps


class _Programs(NamedTuple):
    """The programs of some shapes, and what each needs to run."""

    code: Ints
    starts: Ints  # [shape]
    work: Ints  # [shape]: length of the work array
    maps: Ints  # [shape]: length of the index maps
    products: Floats  # [shape]: multiplications in one sweep

    @property
    def scratch_bytes(self) -> Ints:
        return FLOAT_BYTES * self.work + INDEX_BYTES * self.maps


class _Shapes(NamedTuple):
    """The distinct shapes among some pieces."""

    records: Records  # end to end
    uses: Ints  # [shape]: how many pieces have it
    first: Ints  # [shape]: the first of them
    of_piece: Ints  # [piece]: its shape

    @classmethod
    def of(cls, pieces: Records) -> "_Shapes":
        own = pieces._replace(ends=pieces.starts + pieces.data[pieces.starts + SHAPE_LENGTH])
        first, of_piece = own.distinct()
        return cls(own.select(first).packed(), np.bincount(of_piece).astype(np.int64), first, of_piece)

    @property
    def variable_counts(self) -> Ints:
        return self.records.data[self.records.starts + SHAPE_VARIABLES]


def plan_batch(graph: Graph, records: Records, memory: int) -> Planned:
    """Plan the shapes of some distinct pieces. Raises WidePiece before any product is allocated."""
    shapes = _Shapes.of(records)
    most_bytes = min(memory, _MOST_BYTES)

    def refuse_the_first_over(sizes: Floats, needs: Floats) -> None:
        for shape in np.flatnonzero(sizes > most_bytes)[:1]:
            raise WidePiece(shapes.first[shape], shapes.variable_counts[shape], needs[shape])

    orders, cells = _choose_orders(graph, shapes, most_bytes / FLOAT_BYTES, stop_if_wide=True)
    helpers_first = np.zeros(len(cells), bool)
    if graph.helpers_first and len(graph.causes) and FLOAT_BYTES * cells.max(initial=0) <= most_bytes:
        others, needs = _choose_orders(graph, shapes, most_bytes / FLOAT_BYTES, stop_if_wide=False, helpers_first=True)
        helpers_first = needs <= graph.helpers_first * cells
        orders = np.where(helpers_first.repeat(shapes.records.ends - shapes.records.starts), others, orders)
        cells = np.where(helpers_first, needs, cells)
    refuse_the_first_over(FLOAT_BYTES * cells, needs=_TYPICAL_BYTES_PER_CELL * cells)
    programs = _write_programs(graph, shapes.records, orders, helpers_first)
    refuse_the_first_over(programs.scratch_bytes, needs=programs.scratch_bytes)

    # Pieces of one shape go together, so that a sweep expands each program once.
    by_shape = np.argsort(shapes.of_piece.astype(np.min_scalar_type(len(cells))), kind="stable")  # short ones sort fast
    rank = np.empty(len(by_shape), np.int32)
    rank[by_shape] = np.arange(len(by_shape))
    shape_of = shapes.of_piece[by_shape]
    inputs = records._replace(starts=records.starts + records.data[records.starts + SHAPE_LENGTH])
    inputs = inputs.select(by_shape).packed()
    batch = Batch(
        code=programs.code,
        inputs=inputs.data,
        programs=programs.starts[shape_of],
        pieces=inputs.starts,
        work=int(programs.work.max(initial=0)),
        maps=int(programs.maps.max(initial=0)),
    )
    costs = programs.products[shape_of] + _PRODUCTS_PER_INPUT * (inputs.ends - inputs.starts) + _PRODUCTS_PER_PIECE
    return Planned(batch, rank, costs, starts_of(shapes.uses), programs.products)


def are_too_wide(graph: Graph, pieces: Records, memory: int) -> Bools:
    """[piece]: whether `plan_batch` would refuse it."""
    first, which = pieces.distinct()
    shapes = _Shapes.of(pieces.select(first))
    most_bytes = min(memory, _MOST_BYTES)
    orders, cells = _choose_orders(graph, shapes, most_bytes / FLOAT_BYTES, stop_if_wide=False)
    wide = FLOAT_BYTES * cells > most_bytes
    others = np.flatnonzero(~wide)
    programs = _write_programs(graph, shapes.records.select(others), orders, np.zeros(len(others), bool))
    wide[others] = programs.scratch_bytes > most_bytes
    return wide[shapes.of_piece[which]]


class _Effort(NamedTuple):
    """When the search for an order makes another attempt."""

    most_attempts: int
    fewest_nodes: int  # a shape with fewer variables gets one attempt
    cells_per_node: float  # what an attempt costs, in cells of a sweep
    hopeless_cells: float
    helpers_first: bool


class _OrderingScratch(NamedTuple):
    node_of: Ints
    sizes: Floats
    scores: Floats
    edges: Ints
    winners: Ints
    order: Ints


def _choose_orders(
    graph: Graph, shapes: _Shapes, most_cells: float, stop_if_wide: bool, helpers_first: bool = False
) -> tuple[Ints, Floats]:
    """Each shape's order, at the positions of its variables in the records, and the cells that its products take."""
    counts = shapes.variable_counts
    widest = int(counts.max(initial=1))
    effort = _Effort(
        most_attempts=24,
        fewest_nodes=5,
        cells_per_node=400,
        hopeless_cells=_HOPELESS * most_cells,
        helpers_first=helpers_first,
    )
    scratch = _OrderingScratch(
        node_of=np.full(len(graph.sizes), -1, np.int32),
        sizes=np.empty(widest),
        scores=np.empty(widest),
        edges=np.empty(min(widest * (widest // _WORD_BITS + 1), int(most_cells)), np.uint64),
        winners=np.empty(2 * widest, np.int32),
        order=np.empty(widest, np.int32),
    )
    orders = np.empty_like(shapes.records.data)
    cells = np.zeros(len(counts))
    turns = np.flatnonzero(np.diff(np.cumsum(counts) // _VARIABLES_ORDERED_AT_ONCE, prepend=-1))
    for low, high in pairwise([*turns, len(counts)]):
        check_time()
        own = slice(low, high)
        kernels.choose_orders(graph, shapes.records.select(own), shapes.uses[own], effort, scratch, orders, cells[own])
        if stop_if_wide and cells[own].max() > most_cells:
            break
    return orders, cells


def _write_programs(graph: Graph, shapes: Records, orders: Ints, helpers_first: Bools) -> _Programs:
    count = len(shapes.starts)
    lengths = shapes.ends - shapes.starts
    most_axes = np.minimum(shapes.data[shapes.starts + SHAPE_VARIABLES], _MOST_AXES)
    # A variable takes two entries in the program's lists, a step, and a message as an operand. A join takes less.
    room_per_entry = 2 + (_STEP_HEADER + most_axes) + (1 + most_axes)
    programs = _Programs(
        code=np.empty(int(lengths @ room_per_entry), np.int32),
        starts=np.zeros(count, np.int64),
        work=np.zeros(count, np.int64),
        maps=np.zeros(count, np.int64),
        products=np.zeros(count),
    )
    step_of = np.full(len(graph.sizes), -1, np.int32)
    draft = (step_of, *np.empty((4, int(lengths.max(initial=0))), np.int32))
    end = kernels.write_programs(graph, shapes, orders, helpers_first, draft, programs)
    return programs._replace(code=programs.code[:end].copy())
