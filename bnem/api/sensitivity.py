"""bnem.sensitivity."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.api.query import given_values
from bnem.options import SensitivityJob
from bnem.questions.given import named_variables
from bnem.tasks import sensitivity as task


@takes(SensitivityJob)
def sensitivity(
    model: ModelLike,
    data: object,
    vary: Mapping[str, object],
    target: str | Sequence[str] = (),
    given: Mapping[str, object] | None = None,
    *,
    joint: bool = False,
    **options: object,
) -> dict[str, object]:
    """A query's answer under seven blank risks for the states in `vary`, such as {"Smoker": "yes"}.

    The keys are those that `bnem sensitivity` prints, and the options are those of `fit`.
    """
    job = SensitivityJob.of({"vary": vary, "target": target, "joint": joint, **options})
    subject, notices = open_model(model)
    evidence = given_values(subject, given, named_variables(subject, job.target, "--target"))
    found = task.sensitivity(subject, data_items(data), replace(job, given=evidence))
    warn(job.policy.judge([*notices, *found.notices]), found.shortfall)
    return found.document()
