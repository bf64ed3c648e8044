"""bnem.sample."""

from typing import TYPE_CHECKING

from bnem.api.calls import ModelLike, frame_of, open_model, takes, warn
from bnem.data.writing import RowStream
from bnem.model.base import Model
from bnem.options import SampleJob
from bnem.tasks import sample as task

if TYPE_CHECKING:
    import pandas as pd


@takes(SampleJob)
def sample(model: ModelLike, n: int, **options: object) -> "pd.DataFrame":
    """A DataFrame of n rows drawn from the model, with a share `blank` of the cells missing.

    With `given`, such as {"Cough": "yes"}, they are drawn given that evidence. It must name every covariate.
    """
    job = SampleJob.of({"n": n, **options})
    subject, notices = open_model(model)
    warn(job.policy.judge(notices))
    return frame_of(run_sample(subject, job))


def run_sample(model: Model, job: SampleJob) -> RowStream:
    """The job of sample. The rows are drawn as they are asked for."""
    return task.sample(model, job)
