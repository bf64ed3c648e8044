"""sample: rows drawn from a model, given some evidence or none."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bnem.api.calls import ModelLike, frame_of, open_model, takes, warn
from bnem.api.refusals import require_served
from bnem.data.writing import RowStream
from bnem.errors import BnemError, Notice, listing
from bnem.filling.sampler import sampled_rows
from bnem.filling.undecided import Judge
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence, Posterior
from bnem.model.base import Model
from bnem.options import SampleJob
from bnem.questions.given import given_evidence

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
    """The rows, which are drawn as they are asked for."""
    require_served(model, "sample" if job.steps is None else "--steps")
    posterior = posterior_for(model, job.machine.memory)
    case = given_evidence(model, job.given, job.steps)
    _require_covariates(model, case)
    if job.given and posterior.log_evidence(case)[0] == -np.inf:
        stated = listing(f"{name}={value}" for name, value in job.given.items())
        raise BnemError(f"The evidence {stated} is impossible under this model, so nothing can be drawn.")
    if job.given:
        job.policy.judge(_undecided(posterior, case, job))
    return sampled_rows(posterior, case, job)


def _undecided(posterior: Posterior, case: Evidence, job: SampleJob) -> Iterator[Notice]:
    """Doubts about what the evidence says of the observable variables. With no evidence a model is just simulated."""
    judge = Judge(posterior, job.policy.allow)
    if not judge.causes:
        return
    for variable, causes in zip(posterior.model.declared, judge.doubts(case).of_distribution):
        if causes.any() and not variable.latent:
            why = judge.causes[causes.max() - 1]
            message = f"given that evidence, {variable.name} rests on {why.message}."
            yield replace(why, message=message, variable=variable.name, stops=True)


def _require_covariates(model: Model, case: Evidence) -> None:
    for variable in model.declared:
        if variable.covariate and (case.block.values[model.position[variable.name]] < 0).any():
            raise BnemError(
                f"The covariate {variable.name} has no distribution to draw it from. "
                f"Pass --given {variable.name}=VALUE. For many values, put them in a file, leave the other columns "
                "blank, and run `bnem impute --draws 1 --known-tables`."
            )
