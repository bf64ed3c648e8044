"""diff: what changed between two models."""

from bnem.api.calls import ModelLike, open_model, takes, warn
from bnem.api.refusals import require_served
from bnem.diagnostics.comparison import Comparison, compare
from bnem.errors import BnemError
from bnem.model.base import Model
from bnem.options import DiffJob

_ROUNDING = 1e-12  # a distance this close to the threshold has not passed it


@takes(DiffJob)
def diff(old: ModelLike, new: ModelLike, **options: object) -> dict[str, object]:
    """A dict of what changed between two models. Its `different` is true where the command would exit 4."""
    job = DiffJob.of(options)
    before, about_old = open_model(old)
    after, about_new = open_model(new)
    comparison = run_diff(before, after, job)
    warn(job.policy.judge([*about_old, *about_new]))
    return {**comparison, "different": is_alarming(comparison, job)}


def run_diff(old: Model, new: Model, job: DiffJob) -> Comparison:
    """The changes of structure, and the rows that moved most."""
    if job.min_n is not None:
        require_served(old, "--min-n")
    if job.threshold is not None and job.threshold > 1:
        raise BnemError(
            f"--threshold is {job.threshold:g}, but a distance is at most 1, so it could never fire. "
            f"For {job.threshold:g}%, pass {job.threshold / 100:g}."
        )
    old.require_parameters()
    new.require_parameters()
    return compare(old, new, job.min_n or 0, job.machine.memory)


def is_alarming(comparison: Comparison, job: DiffJob) -> bool:
    """Whether the structure changed, or something moved by more than --threshold."""
    if comparison["changes"]:
        return True
    return job.threshold is not None and comparison["largest"] > job.threshold + _ROUNDING
