"""One block of cases through the planner, with results for each case in place of summed counts."""

import contextlib
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Floats, Ints, starts_of
from bnem.data.cases import Subset, place_of
from bnem.inference.compiled.cutting import Located, cut, without_barren
from bnem.inference.compiled.graph import Graph, Lineage
from bnem.inference.compiled.programs import Batch, WidePiece, plan_batch

# Blocks run on several threads, but a wide piece may take all of --memory, so those take turns.
_LARGE_SCRATCH = 30_000_000  # bytes
_ONE_AT_A_TIME = threading.Lock()


class Explained(NamedTuple):
    """What a block's evidence says of each case. What the task did not ask for is empty."""

    log_evidence: Floats  # [case]: of its pieces, without the factors that it observes whole
    marginals: Floats  # [state of a variable, case]
    states: Ints  # [variable, case * draws + draw]


class PlannedBlock(NamedTuple):
    """The distinct pieces of a block, and where each of its pieces came from."""

    batch: Batch
    which: Ints  # [piece as cut]: its piece in the batch
    cases: Ints  # [piece as cut]: its case


def with_subsets(graph: Graph, subsets: Sequence[Subset]) -> Graph:
    """The graph for cases with these partly known cells, from one for cases with none."""
    if not subsets:
        return graph
    sizes = graph.sizes[[subset.variable for subset in subsets]]
    return graph._replace(mask_at=(graph.mask_at[0] + starts_of(sizes)).astype(np.int32))


def plan_block(
    graph: Graph, lineage: Lineage, codes: Ints, located: Located, origins: Ints, sources: Sequence[str], memory: int
) -> PlannedBlock:
    """Cut and plan the cases of one block. Uses up `located.hidden`."""
    pieces = cut(graph, codes, without_barren(graph, lineage, codes, located.hidden), located)
    first, which = pieces.records.distinct()
    try:
        planned = plan_batch(graph, pieces.records.select(first), memory)
    except WidePiece as wide:
        raise wide.explained(place_of(origins[pieces.cases[first[wide.piece]]], sources), memory) from None
    return PlannedBlock(planned.batch, planned.which[which], pieces.cases.copy())


def explain_planned(
    task: str, graph: Graph, planned: PlannedBlock, codes: Ints, values: Floats, logs: Floats, uniforms: Floats | None
) -> Explained:
    """Do a task for each case of a planned block: "likelihood", "marginals", "most probable" or "draws".

    `values` are the factors followed by the masks. Only "draws" takes `uniforms`, which are shaped like its states.
    """
    batch, which, cases = planned
    size = codes.shape[1]
    if uniforms is None:
        uniforms = np.zeros((0, 0))
        draws = 1 if task == "most probable" else 0
    else:
        draws = uniforms.shape[1] // size
    state_at = starts_of(graph.sizes)
    marginal_rows = state_at[-1] if task == "marginals" else 0
    explained = Explained(
        log_evidence=np.zeros(size),
        marginals=np.zeros((marginal_rows, size)),
        states=np.repeat(codes, draws, axis=1),
    )
    turn = _ONE_AT_A_TIME if batch.scratch_bytes > _LARGE_SCRATCH else contextlib.nullcontext()
    with turn:
        kernels.explain_pieces(
            batch.workspace(graph, values, logs),
            batch.programs,
            batch.pieces,
            starts_of(np.bincount(which)),
            cases[np.argsort(which)],
            state_at,
            task == "most probable",
            np.ascontiguousarray(uniforms),
            explained,
        )
    return explained
