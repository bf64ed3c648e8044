"""bnem.impute."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from bnem.api.calls import ModelLike, data_items, frame_of, open_model, takes, warn
from bnem.model.base import Model
from bnem.options import ImputeJob
from bnem.tasks import impute as task

if TYPE_CHECKING:
    import pandas as pd


@takes(ImputeJob)
def impute(model: ModelLike, data: object, **options: object) -> "pd.DataFrame":
    """A DataFrame of the rows with their blanks filled in. With `draws`, each row comes that many times."""
    job = ImputeJob.of(options)
    subject, notices = open_model(model)
    with ExitStack() as stack:
        imputer = run_impute(subject, data_items(data), job, stack)
        frame = frame_of(imputer.rows(), data)
    warn(job.policy.judge([*notices, *imputer.notices]))
    return frame


def run_impute(model: Model, data: Sequence[object], job: ImputeJob, stack: ExitStack) -> task.Imputer:
    """The job of impute. The files stay open as long as `stack`."""
    return task.impute(model, data, job, stack)
