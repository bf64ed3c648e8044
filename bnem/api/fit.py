"""fit: from a model and data to a fitted model."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.api.refusals import as_network, require_served
from bnem.data.cluster import connect, load_on_cluster
from bnem.data.loading import Loaded, load_here
from bnem.errors import BnemError, Notice, Place
from bnem.formats.files import read_model, read_text
from bnem.learning.fitted import Fitted, deadline_of, fit_loaded
from bnem.learning.network import require_counts
from bnem.learning.overrides import with_overrides
from bnem.learning.record import was_updated
from bnem.model.base import Model
from bnem.options import FitJob

_MARK_OF_AN_UPDATE = re.compile(r'update"?:\s*true')


@takes(FitJob)
def fit(model: ModelLike, data: object, **options: object) -> Model:
    """Learn from a DataFrame, a path or a list of them. The result's `fit` is the record of the fit."""
    job = FitJob.of(options)
    start, notices = open_model(model)
    fitted = run_fit(start, data_items(data), job, notices)
    warn(fitted.notices, fitted.shortfall)
    return fitted.model


def run_fit(model: Model, data: Sequence[object], job: FitJob, notices: Sequence[Notice] = ()) -> Fitted:
    """Learn the model's parameters. `notices` are the warnings so far, which join the fit's own in its record."""
    options = job.learning
    deadline = deadline_of(options)
    model = with_overrides(model, options)
    if options.update:
        require_counts(as_network(model))
    with ExitStack() as stack:
        return fit_loaded(load_for_fit(model, data, job, stack), job, deadline, notices)


def load_for_fit(model: Model, data: Sequence[object], job: FitJob, stack: ExitStack) -> Loaded:
    """The data, here or on a cluster. The connection to a cluster lasts as long as `stack`."""
    if job.scheduler is None:
        return load_here(model, data, job.reading, job.machine.resources)
    require_served(model, "--scheduler")
    cluster = stack.enter_context(connect(job.scheduler))
    return load_on_cluster(model, data, job.reading, job.machine.resources, cluster)


def history_lost(path: str | None, fitted: Model) -> list[Notice]:
    """A warning if a fit without --update is about to replace a model that --update built up."""
    if was_updated(fitted) or path is None or path == "-" or not os.path.isfile(path):
        return []
    try:
        # Searching the text is far quicker than reading the model, and rules out nearly every file.
        if not _MARK_OF_AN_UPDATE.search(read_text(path)) or not was_updated(read_model(path)[0]):
            return []
    except BnemError:  # whatever is there, it is no model
        return []
    message = "this fit replaces a model that --update built up, and keeps none of its counts."
    advice = "To add a batch to a model, name it as MODEL and pass --update."
    return [Notice("history-lost", message, place=Place(0, path), advice=advice)]
