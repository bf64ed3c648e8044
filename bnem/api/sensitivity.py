"""sensitivity: how an answer moves if some blanks are not random."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TypeVar

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.api.fit import load_for_fit
from bnem.api.query import given_values
from bnem.api.refusals import require_served
from bnem.learning.fitted import deadline_of
from bnem.learning.overrides import with_overrides
from bnem.learning.record import recorded_keywords
from bnem.model.base import Model
from bnem.options import Options, SensitivityJob, Withheld
from bnem.questions.given import named_variables
from bnem.questions.sensitivity import Sensitivity, at_risk_one, check_question, vary_risks

SomeOptions = TypeVar("SomeOptions", bound=Options)
_RIVAL_OPTIONS = (("alpha", "ess"), ("weight", "survey_weight"))  # giving one replaces the record of both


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
    job = _with_recorded_options(job, model)
    deadline = deadline_of(job.learning)
    model = with_overrides(replace(model, replicates=None), job.learning)
    check_question(model, job)
    with ExitStack() as stack:
        found = vary_risks(load_for_fit(at_risk_one(model, job.vary), data, job, stack), job, deadline)
    if found.shortfall and job.policy.strict:
        raise Withheld(job.policy.judge(found.notices), f"{found.shortfall} Nothing was written, because of --strict.")
    return found


def _with_recorded_options(job: SensitivityJob, model: Model) -> SensitivityJob:
    """The job, with the options that the model was fitted with wherever it has the default."""
    recorded = recorded_keywords(model.fit)
    given = vars(job.learning) | vars(job.reading)
    for rivals in _RIVAL_OPTIONS:
        if any(given[name] is not None for name in rivals):
            recorded = {name: value for name, value in recorded.items() if name not in rivals}
    return replace(job, learning=_filled_in(job.learning, recorded), reading=_filled_in(job.reading, recorded))


def _filled_in(options: SomeOptions, recorded: Mapping[str, object]) -> SomeOptions:
    defaults = vars(type(options)())
    given = {name: value for name, value in vars(options).items() if value != defaults[name]}
    return options.of({name: value for name, value in recorded.items() if name in defaults} | given)
