"""bnem.learn."""

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.model.base import Model
from bnem.options import LearnJob
from bnem.tasks import learn as task


@takes(LearnJob)
def learn(data: object, model: ModelLike | None = None, **options: object) -> Model:
    """Find a network's edges from a DataFrame, a path or a list of them, and fit it. `fit["edges"]` lists them."""
    job = LearnJob.of(options)
    start, notices = (None, []) if model is None else open_model(model)
    fitted = task.learn(start, data_items(data), job, notices).fitted
    warn(fitted.notices, fitted.shortfall)
    return fitted.model
