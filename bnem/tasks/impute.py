"""The job of impute: the input's rows with their blanks filled in."""

from collections.abc import Sequence
from contextlib import ExitStack

from bnem.data.sources.opening import replayable
from bnem.errors import BnemError
from bnem.filling.draws import draw_models, may_refit
from bnem.filling.imputer import Imputer
from bnem.inference.readers import reader_for
from bnem.learning.overrides import with_latent
from bnem.model.base import Model
from bnem.options.impute import ImputeJob


def impute(model: Model, data: Sequence[object], job: ImputeJob, stack: ExitStack) -> Imputer:
    """The files stay open as long as `stack`."""
    _check_against_model(model, job)
    if may_refit(model, job):
        data = replayable(data, stack)
    model = with_latent(model, job.latent)
    reader = reader_for(model, data, job.reading, job.machine.resources, stack, hidden=job.target)
    return Imputer(reader, job, draw_models(model, data, job))


def _check_against_model(model: Model, job: ImputeJob) -> None:
    if job.ahead and model.sequence is None:
        raise BnemError("--ahead adds steps to sequences, and this model has no `sequence`. Leave it out.")
    for name in job.target:
        if model.variable(name, "--target").covariate:
            raise BnemError(
                f"--target {name} is a covariate, which has no distribution to predict it from. "
                "Give it a family in place of `covariate`, and fit again."
            )
    only_numbers = all(variable.numeric for variable in model.variables.values())
    if job.labels and only_numbers:
        raise BnemError("--labels writes states, and this model has only numbers. Leave it out.")
