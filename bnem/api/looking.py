"""bnem.check, bnem.show and bnem.diff, which look at models and change nothing."""

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.display.show import model_text
from bnem.display.terminal import Screen
from bnem.options import CheckJob, DiffJob, ShowJob
from bnem.tasks import check as check_task
from bnem.tasks import diff as diff_task


@takes(CheckJob)
def check(model: ModelLike, data: object = None, **options: object) -> check_task.Findings:
    """A dict of what is missing where, and of what a fit would take. Problems are raised, all in one error."""
    job = CheckJob.of(options)
    subject, notices = open_model(model)
    findings, about_data = check_task.check(subject, [] if data is None else data_items(data), job)
    warn(job.policy.judge([*notices, *about_data]))
    return findings


@takes(ShowJob)
def show(model: ModelLike, variables: object = None, **options: object) -> str:
    """The model's tables as text, or those of some variables."""
    job = ShowJob.of({"variables": variables, **options})
    subject, notices = open_model(model)
    text = "".join(model_text(subject, job.variables, Screen()))
    warn(job.policy.judge(notices))
    return text


@takes(DiffJob)
def diff(old: ModelLike, new: ModelLike, **options: object) -> dict[str, object]:
    """A dict of what changed between two models. Its `different` is true where the command would exit 4."""
    job = DiffJob.of(options)
    before, about_old = open_model(old)
    after, about_new = open_model(new)
    comparison = diff_task.diff(before, after, job)
    warn(job.policy.judge([*about_old, *about_new]))
    return {**comparison, "different": diff_task.is_alarming(comparison, job)}
