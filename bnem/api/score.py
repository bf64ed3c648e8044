"""bnem.score."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from bnem.api.calls import ModelLike, data_items, frame_of, open_model, takes, warn
from bnem.model.base import Model
from bnem.options import ScoreJob
from bnem.tasks import score as task

if TYPE_CHECKING:
    import pandas as pd


@takes(ScoreJob)
def score(model: ModelLike, data: object, **options: object) -> "task.Score | pd.DataFrame":
    """A dict with the log-likelihood of the data, or with `per_row` a DataFrame with each row's.

    `target` adds how well that variable is predicted, and `folds` scores rows that a refit has not seen.
    """
    job = ScoreJob.of(options)
    subject, notices = open_model(model)
    if not job.per_row:
        scored = run_score(subject, data_items(data), job)
        warn(job.policy.judge([*notices, *scored.notices]))
        return scored.result
    with ExitStack() as stack:
        scorer = run_score_per_row(subject, data_items(data), job, stack)
        frame = frame_of(scorer.rows(), data)
    warn(job.policy.judge([*notices, *scorer.reader.notices]))
    return frame


def run_score(model: Model, data: Sequence[object], job: ScoreJob) -> task.Scored:
    """The job of score: the totals."""
    return task.score(model, data, job)


def run_score_per_row(model: Model, data: Sequence[object], job: ScoreJob, stack: ExitStack) -> task.Scorer:
    """The job of score --per-row. The files stay open as long as `stack`."""
    return task.Scorer(model, data, job, stack)
