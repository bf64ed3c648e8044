"""One plan that serves any single case of a small model.

Planning a case takes longer than sweeping all of a small network. So the network is planned once, as if every variable
were partly known, and a case only fills in the masks: 1 for each state that it allows, and 0 for the others.
"""

import math

import numpy as np

from bnem import kernels
from bnem.arrays import Floats, starts_of
from bnem.data.cases import FIRST_SUBSET, Subset
from bnem.inference.compiled.cutting import locate
from bnem.inference.compiled.graph import Graph, Lineage
from bnem.inference.compiled.per_case import Explained, plan_block, with_subsets
from bnem.inference.compiled.programs import Batch, TooWide
from bnem.inference.posterior import Evidence, subset_weights
from bnem.inference.structure import Structure

# Past these, a case is quicker to plan for itself, without its barren and its observed variables.
_MOST_VARIABLES = 1000
_MOST_BYTES = 1_000_000  # of a sweep's work


class WholePlan:
    """The programs of a whole model. They hold no parameters, and threads may share them."""

    def __init__(self, graph: Graph, batch: Batch) -> None:
        self.graph = graph  # with a mask for each variable
        self.batch = batch
        self.state_at = starts_of(graph.sizes)
        self._room_for_masks = np.zeros(graph.mask_at[-1] - graph.mask_at[0])
        self._holders = np.arange(len(batch.pieces) + 1), np.zeros(len(batch.pieces), np.int32)  # one case has all

    @classmethod
    def of(cls, structure: Structure, variables: int, memory: int) -> "WholePlan | None":
        """The plan of a structure whose first `variables` can be observed, or None if it would be slow."""
        if len(structure.sizes) > _MOST_VARIABLES:
            return None
        graph = with_subsets(Graph.of(structure, ()), [Subset(variable, ()) for variable in range(variables)])
        codes = structure.with_helpers(FIRST_SUBSET - np.arange(variables, dtype=np.int16)[:, None])
        located, origins = locate(graph, codes), np.zeros(1, int)
        try:
            planned = plan_block(graph, Lineage.of(structure), codes, located, origins, (), min(memory, _MOST_BYTES))
        except TooWide:
            return None
        return cls(graph, planned.batch)

    def explain(self, task: str, factors: Floats, logs: Floats, evidence: Evidence) -> tuple[Explained, Floats]:
        """Do a task of `explain_planned`, other than "draws", for one case. `logs` are those of the factors.

        The results leave out nothing that is observed. With the marginals come the expected counts of the cells.
        """
        codes, mask_at = np.ascontiguousarray(evidence.block.values), self.graph.mask_at
        values, logs = np.concatenate([factors, self._room_for_masks]), np.concatenate([logs, self._room_for_masks])
        kernels.fill_masks(codes, mask_at, values, logs)
        for number, subset in enumerate(evidence.subsets):
            if codes[subset.variable, 0] == FIRST_SUBSET - number:
                mask = slice(mask_at[subset.variable], mask_at[subset.variable + 1])
                values[mask] = weights = subset_weights(subset, mask.stop - mask.start)
                logs[mask] = [math.log(weight) if weight else -math.inf for weight in weights]
        maximise = task == "most probable"
        explained = Explained(
            log_evidence=np.zeros(1),
            marginals=np.zeros((self.state_at[-1] if task == "marginals" else 0, 1)),
            states=np.zeros((len(self.graph.sizes), int(maximise)), np.int16),
        )
        batch, no_draws = self.batch, np.zeros((0, 0))
        space = batch.workspace(self.graph, values, logs)
        kernels.explain_pieces(
            space, batch.programs, batch.pieces, *self._holders, self.state_at, maximise, no_draws, explained
        )
        return explained, space.counts
