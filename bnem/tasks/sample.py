"""The job of sample: rows drawn from a model, given the evidence of --given."""

import numpy as np

from bnem.data.writing import RowStream
from bnem.errors import BnemError, listing
from bnem.filling.sampler import sampled_rows
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence
from bnem.model.base import Model
from bnem.options.sample import SampleJob
from bnem.questions.given import given_evidence


def sample(model: Model, job: SampleJob) -> RowStream:
    """The rows, which are drawn as they are asked for."""
    _require_length(model, job)
    posterior = posterior_for(model, job.machine.memory)
    case = given_evidence(model, job.given, job.steps)
    _require_covariates(model, case)
    if job.given and posterior.log_evidence(case)[0] == -np.inf:
        stated = listing(f"{name}={value}" for name, value in job.given.items())
        raise BnemError(f"The evidence {stated} is impossible under this model, so nothing can be drawn.")
    return sampled_rows(posterior, case, job)


def _require_length(model: Model, job: SampleJob) -> None:
    """--steps goes with sequences, and only with them."""
    if model.sequence is None:
        if job.steps is not None:
            raise BnemError("--steps is the length of sequences, and this model has no `sequence`. Leave it out.")
    elif job.steps is None:
        raise BnemError("This is a model of sequences. Pass --steps for their length; -n is how many to draw.")
    elif model.sequence.id is None and job.n > 1:
        raise BnemError("The model's `sequence` has no `id` to tell sequences apart. Add one, or pass -n 1.")


def _require_covariates(model: Model, case: Evidence) -> None:
    for variable in model.declared:
        if variable.covariate and (case.block.values[model.position[variable.name]] < 0).any():
            raise BnemError(
                f"The covariate {variable.name} has no distribution to draw it from. "
                f"Pass --given {variable.name}=VALUE. For many values, put them in a file, leave the other columns "
                "blank, and run `bnem impute --draws 1 --known-tables`."
            )
