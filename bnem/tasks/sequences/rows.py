"""The input's rows as whole sequences, and the way back from steps to rows.

A sequence's rows may lie anywhere in the input, so all rows are read before any is answered.
"""

from collections.abc import Iterator

import numpy as np

from bnem.arrays import Ints
from bnem.data.cases import Block, Cases
from bnem.data.rows import RowReader, Slice
from bnem.data.sequences import SKIPPED, Assembler, Steps
from bnem.data.spill import Shelf
from bnem.inference.posterior import Evidence
from bnem.inference.sequence.methods import SequencePosterior, sequence_posterior
from bnem.model.network import BayesianNetwork


class SequenceRows:
    def __init__(self, reader: RowReader, keep_text: bool, cells_per_row: int) -> None:
        assert isinstance(reader.model, BayesianNetwork)
        self._reader = reader
        self.template = reader.model
        self.memory = reader.resources.memory
        self.slices: list[Slice] = []  # only with `keep_text`
        blocks: Shelf[Block] = Shelf(self.memory // 4)
        masks = []
        for part in reader.slices(keep_text, cells_per_row):
            observed = part.rows.observed[part.span]  # an empty row is no step
            masks.append(observed)
            block = Block.joined([part.evidence.block.select(observed)])
            blocks.append(block, block.nbytes)
            if keep_text:
                self.slices.append(part)
        self.is_step = np.concatenate(masks)  # [row of the input]
        if not self.is_step.any():
            raise reader.no_cases()
        self.cases = Cases(blocks, list(part.evidence.subsets), part.evidence.sources)
        self._input_rows = np.flatnonzero(self.is_step)

    def batches(self, ahead: int = 0) -> Iterator[Steps]:
        """The `rows` of each count all the input's rows."""
        assembler = Assembler(self.template, self.cases.sources, ahead)
        for steps in assembler.batches(self.cases, self.memory):
            yield steps._replace(rows=np.where(steps.rows == SKIPPED, SKIPPED, self._input_rows[steps.rows]))
        # Skipped steps cast doubt only on what is learned from them.
        self._reader.found_notices += [notice for notice in assembler.notices() if notice.code != "skipped-steps"]

    def posterior(self, model: BayesianNetwork, steps: Steps) -> SequencePosterior:
        """`model` is the template, or the same with other numbers."""
        evidence = Evidence(steps.block, self.cases.subsets, self.cases.sources)
        return sequence_posterior(model, evidence, steps.first, self.memory)

    def in_order(self, rows: Ints) -> Iterator[tuple[Slice, slice]]:
        """For rising numbers of rows, which may repeat: the slices that hold them, each with its range of `rows`."""
        first = 0
        for part in self.slices:
            size = part.evidence.block.size
            low, high = np.searchsorted(rows, [first, first + size])
            among_read = np.arange(len(part.rows.observed))[part.span]
            yield part._replace(span=among_read[rows[low:high] - first]), slice(low, high)
            first += size
