"""bnem.diagnose."""

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.diagnostics.results import Diagnosis
from bnem.display.diagnose import findings
from bnem.errors import DoubtfulResult
from bnem.options import DiagnoseJob
from bnem.tasks import diagnose as task


@takes(DiagnoseJob)
def diagnose(model: ModelLike, data: object, *, fail_below: float | None = None, **options: object) -> Diagnosis:
    """A dict of tests of whether the data could have come from the model, the worst first.

    With `fail_below`, a pair or a table with a smaller `p` raises a BnemError that says what does not fit.
    """
    job = DiagnoseJob.of({"fail_below": fail_below, **options})
    subject, notices = open_model(model)
    diagnosed = task.diagnose(subject, data_items(data), job)
    warn(job.policy.judge([*notices, *diagnosed.notices]))
    if task.fails(diagnosed.diagnosis, job.fail_below):
        raise DoubtfulResult("\n".join(findings(diagnosed.diagnosis, job.fail_below)))
    return diagnosed.diagnosis
