"""Distinct pieces, sorted by shape, with a program for each shape."""

from typing import NamedTuple

import numpy as np

from bnem.errors import BnemError, byte_size
from bnem.inference.compiled.graph import Graph
from bnem.inference.compiled.ordering import choose_orders
from bnem.inference.compiled.programs import write_programs
from bnem.inference.compiled.records import Records
from bnem.inference.compiled.sweeps import Machine
from bnem.model.record import Place
from bnem.runtime.arrays import Floats, Ints

_MOST_BYTES = 8 * (2**31 - 1) // 3  # keeps every address within 32 bits
_PRODUCTS_PER_PIECE = 30  # the fixed cost of visiting a piece


class TooWide(Exception):
    def __init__(self, piece: int, variables: int, size: float) -> None:
        self.piece, self.variables, self.size = piece, variables, size

    def explained(self, place: Place | None, memory: int) -> BnemError:
        need = f"about {byte_size(self.size)}" if self.size < 1e15 else "more than 1,000 TB"
        fixable = self.size < _MOST_BYTES
        limit = f"--memory leaves {byte_size(memory)}" if fixable else f"the limit is {byte_size(_MOST_BYTES)}"
        return BnemError(
            f"{f'{place}: this case' if place else 'This model'} is too wide for exact inference: summing over "
            f"{self.variables:,} linked hidden variables needs {need} of memory, and {limit}. "
            f"{'Raise --memory, observe' if fixable else 'Observe'} more of them, or remove edges."
        )


class Batch(NamedTuple):
    code: Ints
    evidence: Ints
    programs: Ints  # [piece]: where its program starts in `code`
    pieces: Ints  # [piece]: where its evidence starts
    work: int
    maps: int

    @property
    def nbytes(self) -> int:
        return self.code.nbytes + self.evidence.nbytes + self.programs.nbytes + self.pieces.nbytes

    @property
    def scratch_bytes(self) -> int:
        return 8 * self.work + 4 * self.maps

    def machine(self, graph: Graph, tables: Floats, logs: Floats) -> Machine:
        work, maps = np.empty(self.work), np.empty(self.maps, np.int32)
        return Machine(graph.sizes, self.code, self.evidence, tables, logs, np.zeros(len(tables)), work, maps)


class Planned(NamedTuple):
    batch: Batch
    which: Ints  # [record]: its piece in the batch
    costs: Floats  # [piece]: multiplications in one sweep


def plan_batch(graph: Graph, records: Records, memory: int) -> Planned:
    """Merge equal pieces and plan their shapes. Raises TooWide before any table is allocated."""
    first, which = records.distinct()
    merged = records.select(first)
    evidence_at = merged.starts + merged.data[merged.starts]
    keys = merged._replace(ends=evidence_at)
    first_of_shape, shape_of = keys.distinct()
    shapes = keys.select(first_of_shape).packed()

    def refuse_wide(sizes: Floats | Ints) -> None:
        for shape in np.flatnonzero(sizes > min(memory, _MOST_BYTES))[:1]:
            raise TooWide(first[first_of_shape[shape]], shapes.data[shapes.starts[shape] + 1], sizes[shape])

    orders, cells = choose_orders(graph, shapes, np.bincount(shape_of), min(memory, _MOST_BYTES) / 8)
    if cells.max(initial=0) * 8 > min(memory, _MOST_BYTES):
        refuse_wide(np.where(cells == cells.max(), 16 * cells, 0))
    programs = write_programs(graph, shapes, orders)
    refuse_wide(8 * programs.work + 4 * programs.maps)

    by_shape = np.argsort(shape_of, kind="stable")
    rank = np.empty(len(by_shape), np.int32)
    rank[by_shape] = np.arange(len(by_shape))
    evidence, shape_of = merged._replace(starts=evidence_at).select(by_shape).packed(), shape_of[by_shape]
    work, maps = int(programs.work.max(initial=0)), int(programs.maps.max(initial=0))
    batch = Batch(programs.code, evidence.data, programs.starts[shape_of], evidence.starts, work, maps)
    costs = programs.products[shape_of] + 2 * (evidence.ends - evidence.starts) + _PRODUCTS_PER_PIECE
    return Planned(batch, rank[which], costs)
