"""score: the log-likelihood of data under a model, in all or row by row, and how well it predicts."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnem.api.calls import ModelLike, data_items, frame_of, open_model, takes, warn
from bnem.api.refusals import require_served
from bnem.arrays import Floats
from bnem.data.checks import Tally
from bnem.data.loading import load_here
from bnem.data.sources.arguments import readable
from bnem.data.writing import Fill, RowStream
from bnem.errors import Notice
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence
from bnem.inference.readers import Answers, reader_for
from bnem.learning.overrides import with_latent
from bnem.learning.record import under_fresh, with_recorded_columns
from bnem.model.base import Model
from bnem.options import ReadOptions, ScoreJob
from bnem.scoring.folds import cross_validate, model_for_folds, score_loaded
from bnem.scoring.totals import BatchScore, Score, Totals, cells_per_row, require_predictable, score_batch
from bnem.threads import Resources

if TYPE_CHECKING:
    import pandas as pd


@takes(ScoreJob)
def score(model: ModelLike, data: object, **options: object) -> "Score | pd.DataFrame":
    """A dict with the log-likelihood of the data, or with `per_row` a DataFrame with each row's.

    `target` adds how well that variable is predicted, and `folds` scores rows that a refit has not seen.
    """
    job = ScoreJob.of(options)
    subject, notices = open_model(model)
    if not job.per_row:
        scored = run_score(subject, data_items(data), job)
        warn(job.policy.judge([*notices, *scored.notices]))
        return scored.result
    data = readable(data)
    with ExitStack() as stack:
        scorer = run_score_per_row(subject, data_items(data), job, stack)
        frame = frame_of(scorer.rows(), data)
    warn(job.policy.judge([*notices, *scorer.reader.notices]))
    return frame


class Scored(NamedTuple):
    """A score, with what was met while reading the data."""

    result: Score
    tally: Tally
    notices: list[Notice]


def run_score(model: Model, data: Sequence[object], job: ScoreJob) -> Scored:
    """The score of all the rows."""
    model = _checked(model, job)
    reading = _reading(model, job)
    if not (job.folds or job.target is not None or reading.survey_weight is not None):
        with ExitStack() as stack:
            scorer = Scorer(model, data, reading, job.machine.resources, stack)
            return Scored(scorer.total(), scorer.reader.tally, scorer.reader.notices)
    # These need all the cases first: to deal them, to know them again, or to scale their weights.
    if not job.folds:
        model.require_parameters()
    loaded = load_here(model_for_folds(model) if job.folds else model, data, reading, job.machine.resources)
    # Skipped steps cast doubt only on what is learned from them.
    notices = [notice for notice in loaded.notices if job.folds or notice.code != "skipped-steps"]
    job.policy.judge(notices)
    if job.folds:
        return Scored(cross_validate(loaded, job.folds, job.seed or 0, job.target), loaded.tally, notices)
    return Scored(score_loaded(loaded, job.target), loaded.tally, notices)


def run_score_per_row(model: Model, data: Sequence[object], job: ScoreJob, stack: ExitStack) -> "Scorer":
    """What scores the rows as they are asked for. The files stay open as long as `stack`."""
    model = _checked(model, job)
    return Scorer(model, data, _reading(model, job), job.machine.resources, stack)


def _reading(model: Model, job: ScoreJob) -> ReadOptions:
    """How to read the data: with the weight that the model was fitted with, and for --folds with its cluster."""
    return with_recorded_columns(job.reading, model).less_recorded(weight=False, cluster=not job.folds)


def _checked(model: Model, job: ScoreJob) -> Model:
    """The model under --latent and --fresh, if it can predict the target."""
    model = with_latent(under_fresh(model, job.fresh), job.latent)
    if job.target is not None:
        require_served(model, "score --target")
        require_predictable(model, job.target)
    return model


class Scorer:
    """Scores the rows as they are read, while `stack` keeps the files open. Ask once, for either `rows` or `total`."""

    def __init__(
        self, model: Model, data: Sequence[object], reading: ReadOptions, resources: Resources, stack: ExitStack
    ) -> None:
        self.reader = reader_for(model, data, reading, resources, stack)
        self.totals = Totals(model, target=None)  # of the rows that have been read
        self._posterior = posterior_for(model, resources.memory)
        self._cells_per_row = cells_per_row(model, target=None)

    def total(self) -> Score:
        """The score of all the cases."""
        batches = self.reader.batches(self._cells_per_row, for_output=False)
        for batch in self.reader.map(lambda evidence: score_batch(self._posterior, evidence, None), batches):
            self.totals.add(batch)
        if not self.totals.cases:
            raise self.reader.no_cases()
        return self.totals.result()

    def rows(self) -> RowStream:
        """The input's rows, each with its log-likelihood. That of a sequence's step is given the steps before it."""
        columns = self.reader.output_header()
        added = columns.add("log_likelihood")
        blocks = (
            columns.filled(rows.rows, rows.span, {added: Fill(np.where(rows.answered, rows.answers[0][0], 0))})
            for rows in self.reader.in_input_order(self._by_row())
        )
        return RowStream(columns.names, blocks)

    def _by_row(self) -> Iterator[Answers]:
        """For each batch, the log-likelihood of its rows. They are added to the totals on the way."""

        def scored(evidence: Evidence) -> tuple[Evidence, Floats]:
            return evidence, self._posterior.log_evidence_by_row(evidence)

        for evidence, by_row in self.reader.map(scored, self.reader.batches(self._cells_per_row, for_output=True)):
            self.totals.add(BatchScore(evidence.weights, evidence.log_totals(by_row), None))
            yield [by_row[None]]
