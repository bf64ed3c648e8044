"""score for sequences: a case is a sequence, and a row's share is given the steps before it."""

from collections.abc import Iterator

import numpy as np

from bnem.arrays import Floats
from bnem.data.rows import RowReader, Slice
from bnem.data.sequences import SKIPPED, Steps
from bnem.inference.sequence.methods import SequencePosterior
from bnem.scoring.judge import Judged
from bnem.scoring.totals import Totals
from bnem.tasks.sequences.rows import SequenceRows


def scored_sequences(reader: RowReader, totals: Totals, per_row: bool) -> Iterator[tuple[Slice, Floats]]:
    """Add each sequence to the totals. With `per_row`, then give each slice of the input with its rows' shares."""
    rows = SequenceRows(reader, keep_text=per_row, cells_per_row=len(reader.model.variables))
    of_rows = np.zeros(len(rows.is_step) if per_row else 0)

    def scored(steps: Steps) -> Judged:
        posterior = rows.posterior(rows.template, steps)
        if per_row:
            written = steps.rows != SKIPPED
            of_rows[steps.rows[written]] = posterior.log_shares()[written]
        return judged_sequences(posterior)

    for judged in reader.map(scored, rows.batches()):
        totals.add(judged)
    for part, span in rows.in_order(np.arange(len(of_rows))):
        yield part, of_rows[span]


def judged_sequences(posterior: SequencePosterior) -> Judged:
    return Judged(posterior.block.weights[posterior.first[:-1]], posterior.log_likelihoods(), None)
