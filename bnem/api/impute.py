"""impute: the input's rows with their blanks filled in."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from bnem.api.calls import ModelLike, data_items, frame_of, open_model, takes, warn
from bnem.api.refusals import require_served
from bnem.data.sources.arguments import readable
from bnem.data.sources.opening import replayable
from bnem.errors import BnemError
from bnem.filling.draws import draw_models, may_refit
from bnem.filling.imputer import Imputer
from bnem.inference.readers import reader_for
from bnem.learning.overrides import with_latent
from bnem.model.base import Model
from bnem.options import ImputeJob

if TYPE_CHECKING:
    import pandas as pd


@takes(ImputeJob)
def impute(model: ModelLike, data: object, **options: object) -> "pd.DataFrame":
    """A DataFrame of the rows with their blanks filled in. With `draws`, each row comes that many times."""
    job = ImputeJob.of(options)
    subject, notices = open_model(model)
    data = readable(data)
    with ExitStack() as stack:
        imputer = run_impute(subject, data_items(data), job, stack)
        frame = frame_of(imputer.rows(), data)
    warn(job.policy.judge([*notices, *imputer.notices]))
    return frame


def run_impute(model: Model, data: Sequence[object], job: ImputeJob, stack: ExitStack) -> Imputer:
    """What fills the rows in as they are asked for. The files stay open as long as `stack`."""
    _check_against_model(model, job)
    if may_refit(model, job):
        data = replayable(data, stack)
    model = with_latent(model, job.latent)
    reader = reader_for(model, data, job.reading, job.machine.resources, stack, hidden=job.target)
    drawing = draw_models(model, data, job)
    job.policy.judge(notice for notice in drawing.notices if notice.stops)  # before the work of filling
    return Imputer(reader, job, drawing)


def _check_against_model(model: Model, job: ImputeJob) -> None:
    if job.ahead:
        require_served(model, "--ahead")
    for name in job.target:
        if model.variable(name, "--target").covariate:
            raise BnemError(
                f"--target {name} is a covariate, which has no distribution to predict it from. "
                "Give it a family in place of `covariate`, and fit again."
            )
    only_continuous = all(variable.continuous for variable in model.variables.values())
    if job.labels and only_continuous:
        raise BnemError("--labels writes states, and this model has only numbers. Leave it out.")
