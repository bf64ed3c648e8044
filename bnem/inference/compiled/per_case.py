"""One block of cases through the planner, with results for each case in place of summed counts."""

import contextlib
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.cases.block import Block, Subset, place_of
from bnem.inference.compiled import sweeps
from bnem.inference.compiled.batch import TooWide, plan_batch
from bnem.inference.compiled.cutting import cut, locate
from bnem.inference.compiled.graph import Graph, with_masks
from bnem.inference.structure import Structure
from bnem.runtime.arrays import Floats, Ints, starts_of

_TASKS = {
    "likelihood": sweeps.LIKELIHOOD,
    "marginals": sweeps.MARGINALS,
    "most probable": sweeps.MOST_PROBABLE,
    "draws": sweeps.DRAWS,
}

# Blocks run on several threads, but a wide piece may take all of --memory, so those take turns.
_LARGE_SCRATCH = 30_000_000
_ONE_AT_A_TIME = threading.Lock()


class Explained(NamedTuple):
    log_evidence: Floats  # [case]: of its pieces, without the families that it observes whole
    marginals: Floats  # [state of a variable, case]
    states: Ints  # [variable, case * draws + draw]


def explain(
    task: str,
    structure: Structure,
    tables: Floats,
    block: Block,
    subsets: Sequence[Subset],
    sources: Sequence[str],
    memory: int,
    uniforms: Floats | None,
) -> Explained:
    graph, codes = Graph.of(structure, subsets), np.ascontiguousarray(block.values)
    pieces = cut(graph, codes, locate(graph, codes))
    try:
        batch, which, _ = plan_batch(graph, pieces.records, memory)
    except TooWide as wide:
        raise wide.explained(place_of(block.origins[pieces.cases[wide.piece]], sources), memory) from None
    state_at = starts_of(structure.sizes)
    draws = int(task == "most probable") if uniforms is None else uniforms.shape[1] // block.size
    explained = Explained(
        np.zeros(block.size),
        np.zeros((state_at[-1] * (task == "marginals"), block.size)),
        np.repeat(codes, draws, axis=1),
    )
    with _ONE_AT_A_TIME if batch.scratch_bytes > _LARGE_SCRATCH else contextlib.nullcontext():
        sweeps.explain_pieces(
            batch.machine(graph, *with_masks(tables, graph, subsets)),
            batch.programs,
            batch.pieces,
            _TASKS[task],
            starts_of(np.bincount(which)),
            pieces.cases[np.argsort(which)],
            explained.log_evidence,
            state_at,
            explained.marginals,
            explained.states,
            np.zeros((0, 0)) if uniforms is None else uniforms,
        )
    return explained
