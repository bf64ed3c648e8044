"""fit: from a model and data to a fitted model."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TypeVar

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.api.refusals import as_network, require_served
from bnem.data.loading import Loaded, load_here
from bnem.errors import NoCases, Notice, Problem
from bnem.learning.network import require_counts
from bnem.learning.overrides import with_overrides
from bnem.learning.record import under_fresh, with_recorded_columns, with_recorded_prior, without_search
from bnem.learning.whole_fit import Fitted, deadline_of, fit_loaded
from bnem.model.base import Model
from bnem.model.record import has_learned_edges, learned_edges, recorded_target
from bnem.options import CheckJob, FitJob, LearnJob

Refit = TypeVar("Refit", FitJob, LearnJob, CheckJob)


@takes(FitJob)
def fit(model: ModelLike, data: object, **options: object) -> Model:
    """Learn from a DataFrame, a path or a list of them. The result's `fit` is the record of the fit."""
    job = FitJob.of(options)
    start, notices = open_model(model)
    try:
        fitted = run_fit(start, data_items(data), job, notices)
    except NoCases:
        if not may_be_empty(job):
            raise
        return start
    warn(fitted.notices, fitted.shortfall)
    return fitted.model


def run_fit(model: Model, data: Sequence[object], job: FitJob, notices: Sequence[Notice] = ()) -> Fitted:
    """Learn the model's parameters. `notices` are the warnings so far, which join the fit's own in its record."""
    if job.known_edges:
        model = without_search(model)
    if job.learning.bootstrap and has_learned_edges(model.fit):
        job.policy.judge([learned_edges("the intervals of --bootstrap")])
    if target := recorded_target(model.fit):
        from bnem.api.predictor import refit_predictor  # which a plain fit need not load

        return refit_predictor(model, target, data, job, notices)
    model, job = as_fitted_before(model, job)
    options = job.learning
    deadline = deadline_of(options)
    model = with_overrides(model, options)
    if options.update:
        require_counts(as_network(model))
    with ExitStack() as stack:
        try:
            loaded = load_for_fit(model, data, job, stack)
        except NoCases as error:
            fix = [Problem("To leave the model as it is on such a day, pass --allow no-cases.")]
            raise NoCases.of(error.problems + fix * options.update) from None
        return fit_loaded(loaded, job, deadline, notices)


def may_be_empty(job: FitJob) -> bool:
    """Whether data with no cases leaves the model as it is."""
    return job.learning.update and "no-cases" in job.policy.allow


def as_fitted_before(model: Model, job: Refit) -> tuple[Model, Refit]:
    """The model under --fresh, and the job with the model's recorded prior and columns wherever it names none."""
    model = under_fresh(model, job.fresh)
    learning, reading = with_recorded_prior(job.learning, model), with_recorded_columns(job.reading, model)
    return model, replace(job, learning=learning, reading=reading)


def load_for_fit(model: Model, data: Sequence[object], job: FitJob, stack: ExitStack) -> Loaded:
    """The data, here or on a cluster. The connection to a cluster lasts as long as `stack`."""
    if job.scheduler is None:
        return load_here(model, data, job.reading, job.machine.resources)
    from bnem.data.cluster import connect, load_on_cluster

    require_served(model, "--scheduler")
    cluster = stack.enter_context(connect(job.scheduler))
    return load_on_cluster(model, data, job.reading, job.machine.resources, cluster)
