"""check: the problems in a model and its data, or else what a fit would take."""

from collections.abc import Sequence

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.api.fit import as_fitted_before
from bnem.data.loading import load_here
from bnem.diagnostics.forecast import Findings, data_findings, model_findings
from bnem.errors import Notice
from bnem.learning.learner import never_observed
from bnem.learning.overrides import resized, with_overrides
from bnem.model.base import Model
from bnem.options import CheckJob


@takes(CheckJob)
def check(model: ModelLike, data: object = None, **options: object) -> Findings:
    """A dict of what is missing where, and of what a fit would take. Problems are raised, all in one error."""
    job = CheckJob.of(options)
    subject, notices = open_model(model)
    findings, about_data = run_check(subject, [] if data is None else data_items(data), job)
    warn(job.policy.judge([*notices, *about_data]))
    return findings


def run_check(model: Model, data: Sequence[object], job: CheckJob) -> tuple[Findings, list[Notice]]:
    """The findings and the warnings. Problems are raised, all together."""
    model, job = as_fitted_before(model, job)
    model = with_overrides(model, job.learning)
    if sweep := job.learning.sweep:
        model = resized(model, {sweep.variable: max(sweep.counts)})  # the costliest of its fits
    if not data:
        return model_findings(model), []
    loaded = load_here(model, data, job.reading, job.machine.resources, keep_going=True)
    job.policy.judge(notice for notice in loaded.notices if notice.stops)  # before any error that they would cause
    return data_findings(loaded, job.learning), [*loaded.notices, *never_observed(loaded.model, loaded.data)]
