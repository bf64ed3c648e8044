"""bnem.init."""

from collections.abc import Sequence

from bnem.api.calls import data_items, takes, warn
from bnem.model.base import Model
from bnem.options import InitJob
from bnem.tasks.init import starting_model


@takes(InitJob)
def init(
    data: object,
    *,
    target: str | None = None,
    classes: int | None = None,
    numeric: bool = False,
    only: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    **options: object,
) -> Model:
    """A model to fit, from the columns of a DataFrame, a path or a list of them. It is what `bnem init` writes."""
    shape = {"target": target, "classes": classes, "numeric": numeric, "only": only, "exclude": exclude}
    job = InitJob.of({**shape, **options})
    start = starting_model(data_items(data), job)
    warn(job.policy.judge(start.notices))
    return start.model
