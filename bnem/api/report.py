"""bnem.report."""

from collections.abc import Mapping
from dataclasses import replace

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.api.query import given_values
from bnem.display.page import report_page
from bnem.options import ReportJob
from bnem.questions.given import named_variables
from bnem.tasks import report as task


@takes(ReportJob)
def report(
    model: ModelLike, data: object = None, *, given: Mapping[str, object] | None = None, **options: object
) -> str:
    """The text of an HTML page about the model, and with data, about how well it fits.

    `vary`, `target`, `given` and `joint` are as in `sensitivity`, and add its picture.
    """
    job = ReportJob.of(options)
    subject, notices = open_model(model)
    evidence = given_values(subject, given, named_variables(subject, job.question.target, "--target"))
    job = replace(job, question=replace(job.question, given=evidence))
    contents = task.report(subject, [] if data is None else data_items(data), job)
    warn(job.policy.judge([*notices, *contents.notices]))
    return report_page(contents)
