"""Distinct pieces, sorted by shape, with a program for each shape."""

from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, starts_of
from bnem.errors import BnemError, byte_size
from bnem.inference.compiled.cutting import SHAPE_LENGTH, SHAPE_VARIABLES
from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.ordering import choose_orders
from bnem.inference.compiled.programs import Programs, write_programs
from bnem.inference.compiled.records import Records
from bnem.inference.compiled.sweeps import Machine
from bnem.model.record import Place

FLOAT_BYTES = 8
INDEX_BYTES = 4

# The work array has up to three entries for a product's cell, and every address in it must fit in 32 bits.
_MOST_BYTES = FLOAT_BYTES * (2**31 - 1) // 3
_TYPICAL_BYTES_PER_CELL = 2 * FLOAT_BYTES  # of a product, with its message and posterior
_THOUSAND_TERABYTES = 1e15

# What a piece costs beside its program, in multiplications.
_PRODUCTS_PER_PIECE = 30
_PRODUCTS_PER_INPUT = 2


class TooWide(Exception):
    """A piece needs more memory than there is. Whoever knows its case turns this into an error for the user."""

    def __init__(self, piece: int, variables: int, size: float) -> None:
        self.piece = piece
        self.variables = variables
        self.size = size  # in bytes

    def explained(self, place: Place | None, memory: int) -> BnemError:
        subject = "this case" if place else "This model"
        need = f"about {byte_size(self.size)}" if self.size < _THOUSAND_TERABYTES else "more than 1,000 TB"
        if self.size < _MOST_BYTES:
            limit = f"--memory leaves {byte_size(memory)}"
            fix = "Raise --memory, observe more of them, or remove edges."
        else:
            limit = f"the limit is {byte_size(_MOST_BYTES)}"
            fix = "Observe more of them, or remove edges."
        return BnemError(
            f"{subject} is too wide for exact inference: summing over {self.variables:,} linked hidden variables "
            f"needs {need} of memory, and {limit}. {fix}",
            place,
        )


class Batch(NamedTuple):
    """Pieces that are ready to sweep."""

    code: Ints  # see programs.py
    inputs: Ints  # see cutting.py
    programs: Ints  # [piece]: where its program starts in `code`
    pieces: Ints  # [piece]: where its inputs start
    work: int  # the longest work array that a program needs
    maps: int  # and the longest index maps

    @property
    def nbytes(self) -> int:
        return self.code.nbytes + self.inputs.nbytes + self.programs.nbytes + self.pieces.nbytes

    @property
    def scratch_bytes(self) -> int:
        """What a thread needs while it sweeps."""
        return FLOAT_BYTES * self.work + INDEX_BYTES * self.maps

    def machine(self, graph: Graph, factors: Floats, logs: Floats) -> Machine:
        """A machine for one thread, with its counts at 0."""
        return Machine(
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


def plan_batch(graph: Graph, records: Records, memory: int) -> Planned:
    """Merge equal pieces and plan their shapes. Raises TooWide before any product is allocated."""
    first, which = records.distinct()
    merged = records.select(first)
    inputs_at = merged.starts + merged.data[merged.starts + SHAPE_LENGTH]
    own_shapes = merged._replace(ends=inputs_at)
    own_inputs = merged._replace(starts=inputs_at)

    first_of_shape, shape_of = own_shapes.distinct()
    shapes = own_shapes.select(first_of_shape).packed()
    uses = np.bincount(shape_of)
    programs = _plan_shapes(graph, shapes, uses, first[first_of_shape], min(memory, _MOST_BYTES))

    # Pieces of one shape go together, so that a sweep expands each program once.
    by_shape = np.argsort(shape_of, kind="stable")
    rank = np.empty(len(by_shape), np.int32)
    rank[by_shape] = np.arange(len(by_shape))
    shape_of = shape_of[by_shape]
    inputs = own_inputs.select(by_shape).packed()
    batch = Batch(
        code=programs.code,
        inputs=inputs.data,
        programs=programs.starts[shape_of],
        pieces=inputs.starts,
        work=int(programs.work.max(initial=0)),
        maps=int(programs.maps.max(initial=0)),
    )
    costs = programs.products[shape_of] + _PRODUCTS_PER_INPUT * (inputs.ends - inputs.starts) + _PRODUCTS_PER_PIECE
    return Planned(batch, rank[which], costs, starts_of(uses), programs.products)


def _plan_shapes(graph: Graph, shapes: Records, uses: Ints, examples: Ints, most_bytes: int) -> Programs:
    """A program for each shape. A shape has `uses` pieces, and its entry in `examples` is the one to blame."""

    def too_wide(shape: int, size: float) -> TooWide:
        return TooWide(examples[shape], shapes.data[shapes.starts[shape] + SHAPE_VARIABLES], size)

    orders, cells = choose_orders(graph, shapes, uses, most_bytes / FLOAT_BYTES)
    if FLOAT_BYTES * cells.max(initial=0) > most_bytes:
        raise too_wide(int(cells.argmax()), _TYPICAL_BYTES_PER_CELL * cells.max())
    programs = write_programs(graph, shapes, orders)
    sizes = FLOAT_BYTES * programs.work + INDEX_BYTES * programs.maps
    wide = np.flatnonzero(sizes > most_bytes)
    if len(wide):
        raise too_wide(wide[0], sizes[wide[0]])
    return programs
