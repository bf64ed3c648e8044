"""The job of score: the log-likelihood of data under a model, in all or row by row, and how well it predicts."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from bnem.arrays import Floats
from bnem.data.rows import RowReader, Slice
from bnem.data.tally import Tally
from bnem.data.writing import Fill, OutputColumns, RowStream
from bnem.errors import Notice
from bnem.model.base import Model
from bnem.options.score import ScoreJob
from bnem.scoring.judge import cells_per_case, judge_for, require_predictable
from bnem.scoring.totals import Score, Totals

__all__ = ["Score", "Scored", "Scorer", "score"]


class Scored(NamedTuple):
    result: Score
    tally: Tally
    notices: list[Notice]


def score(model: Model, data: Sequence[object], job: ScoreJob) -> Scored:
    """The score of all the rows."""
    if job.folds:
        from bnem.scoring.folds import cross_validate, load_for_folds

        loaded = load_for_folds(model, data, job)
        return Scored(cross_validate(loaded, job), loaded.tally, loaded.notices)
    with ExitStack() as stack:
        scorer = Scorer(model, data, job, stack)
        return Scored(scorer.total(), scorer.reader.tally, scorer.reader.notices)


class Scorer:
    """Scores the rows as they are read, while `stack` keeps the files open. Ask once, for either `rows` or `total`."""

    def __init__(self, model: Model, data: Sequence[object], job: ScoreJob, stack: ExitStack) -> None:
        self.reader = RowReader(model, data, job, stack)
        model = self.reader.model
        if job.target is not None:
            require_predictable(model, job.target)
        self.totals = Totals(model, job.target)  # of the rows that have been read
        self._target = job.target
        self._judge = None if model.sequence is not None else judge_for(model, job.target, self.reader.resources.memory)

    def rows(self) -> RowStream:
        """The input's rows, each with its log-likelihood."""
        columns = OutputColumns(self.reader)
        added = columns.add("log_likelihood")
        blocks = (columns.amended(part, {added: Fill(logs)}) for part, logs in self._scored(all_columns=True))
        return RowStream(columns.names, blocks)

    def total(self) -> Score:
        """The score of all the rows."""
        for _ in self._scored(all_columns=False):
            pass
        if not self.totals.cases:
            raise self.reader.no_cases()
        return self.totals.result()

    def _scored(self, all_columns: bool) -> Iterator[tuple[Slice, Floats]]:
        """Each slice with the log-likelihood of its rows, which are added to the totals on the way."""
        judge = self._judge
        if judge is None:
            from bnem.tasks.sequences.score import scored_sequences

            yield from scored_sequences(self.reader, self.totals, per_row=all_columns)
            return
        slices = self.reader.slices(all_columns, cells_per_case(self.reader.model, self._target))
        for part, judged in self.reader.map(lambda part: (part, judge(part.evidence)), slices):
            weights = judged.weights * part.rows.observed[part.span]  # an empty row is no case
            self.totals.add(judged._replace(weights=weights))
            yield part, judged.log_evidence
