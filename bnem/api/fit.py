"""bnem.fit."""

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.model.base import Model
from bnem.options import FitJob
from bnem.tasks import fit as task


@takes(FitJob)
def fit(model: ModelLike, data: object, **options: object) -> Model:
    """Learn from a DataFrame, a path or a list of them. The result's `fit` is the record of the fit."""
    job = FitJob.of(options)
    start, notices = open_model(model)
    fitted = task.fit(start, data_items(data), job, notices)
    warn(fitted.notices, fitted.shortfall)
    return fitted.model
