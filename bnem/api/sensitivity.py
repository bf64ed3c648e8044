"""sensitivity: how an answer moves if some blanks are not random."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.api.fit import load_for_fit
from bnem.api.query import given_values
from bnem.api.refusals import require_served
from bnem.learning.overrides import with_overrides
from bnem.learning.record import SAMPLING_DESIGN, as_recorded, under_fresh
from bnem.learning.whole_fit import deadline_of
from bnem.model.base import Model
from bnem.options import SensitivityJob, Withheld
from bnem.questions.given import named_variables
from bnem.questions.sensitivity import Sensitivity, at_risk_one, check_question, vary_risks


@takes(SensitivityJob)
def sensitivity(
    model: ModelLike,
    data: object,
    vary: Mapping[str, object],
    target: str | Sequence[str] = (),
    given: Mapping[str, object] | None = None,
    **options: object,
) -> dict[str, object]:
    """A query's answer under seven blank risks for the states in `vary`, such as {"Smoker": "yes"}.

    The keys are those that `bnem sensitivity` prints, and the options are those of `fit`.
    """
    job = SensitivityJob.of({"vary": vary, "target": target, **options})
    subject, notices = open_model(model)
    evidence = given_values(subject, given, named_variables(subject, job.target, "--target"))
    found = run_sensitivity(subject, data_items(data), replace(job, given=evidence))
    warn(job.policy.judge([*notices, *found.notices]), found.shortfall)
    return found.document()


def run_sensitivity(model: Model, data: Sequence[object], job: SensitivityJob) -> Sensitivity:
    """Answer the question under each risk. Options that were left out are those that the model was fitted with."""
    require_served(model, "sensitivity")
    model = under_fresh(model, job.fresh)
    reading = as_recorded(job.reading, model, only=(*SAMPLING_DESIGN, "unknown", "pad_short_rows"))
    job = replace(job, learning=as_recorded(job.learning, model), reading=reading)
    deadline = deadline_of(job.learning)
    model = with_overrides(replace(model, replicates=None), job.learning)
    check_question(model, job)
    with ExitStack() as stack:
        loaded = load_for_fit(at_risk_one(model, job.vary), data, job, stack)
        job.policy.judge(loaded.notices)
        found = vary_risks(loaded, job, deadline)
    if found.shortfall and job.policy.strict:
        raise Withheld(job.policy.judge(found.notices), f"{found.shortfall} Nothing was written, because of --strict.")
    return found
