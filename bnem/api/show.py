"""show: a model's parameters as text."""

from bnem.api.calls import ModelLike, open_model, takes, warn
from bnem.display.summaries import model_text
from bnem.display.terminal import Screen
from bnem.options import ShowJob


@takes(ShowJob)
def show(model: ModelLike, variables: object = None, **options: object) -> str:
    """The model's tables as text, or those of some variables."""
    job = ShowJob.of({"variables": variables, **options})
    subject, notices = open_model(model)
    text = "".join(model_text(subject, job.variables, Screen()))
    warn(job.policy.judge(notices))
    return text
