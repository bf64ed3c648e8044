"""query: the posterior of some variables, given others."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bnem.api.calls import ModelLike, open_model, takes, warn
from bnem.api.refusals import as_network, require_served
from bnem.data.sources.arguments import readable
from bnem.errors import BnemError
from bnem.model.base import Model
from bnem.model.sequence import split_step
from bnem.options import QueryJob
from bnem.questions.answer import Answer, answer_of
from bnem.questions.asked import model_to_ask
from bnem.questions.findings import QueryFindings, findings_of
from bnem.questions.given import named_variables, observed_in_row, sentinel_notices, without_unknown

if TYPE_CHECKING:
    import pandas as pd


@takes(QueryJob)
def query(
    model: ModelLike,
    given: "Mapping[str, object] | pd.Series | None" = None,
    target: str | Sequence[str] = (),
    **options: object,
) -> Answer:
    """The posterior given some evidence, with the same keys as `bnem query` prints.

    `given` is a dict, or a row of a DataFrame. A row's blanks are unobserved, and so are its cells of the targets.
    """
    subject, notices = open_model(model)
    options["target"] = target
    names, asked = [], []
    if isinstance(given, Mapping):
        names = list(map(str, given)) if subject.has_sequences else []
    elif given is not None:
        require_served(subject, "a row as evidence")
        asked = _asked_about(subject, QueryJob.of(options))
    job = QueryJob.of({**options, "given": given_values(subject, given, asked)})
    findings = run_query(subject, job, names)
    warn(job.policy.judge([*notices, *findings.notices]))
    answer = answer_of(findings)
    if "joint" in answer:
        answer["joint"] = list(answer["joint"])
    return answer


def run_query(model: Model, job: QueryJob, also_given: Sequence[str] = ()) -> QueryFindings:
    """All that a query finds. A sequence is unrolled as far as the steps in `also_given`, even if they were blank."""
    if job.do:
        require_served(model, "--do")
    asked = model_to_ask(model, job, also_given)
    known, notices = without_unknown(asked.model, job.given, job.unknown)
    findings = findings_of(asked, job if len(known) == len(job.given) else replace(job, given=known))
    findings.notices.extend([*notices, *sentinel_notices(asked.model, known)])
    return findings


def _asked_about(model: Model, job: QueryJob) -> list[str]:
    """The variables that the options name."""
    named = [*named_variables(model, job.target, "--target"), *named_variables(model, job.by, "--by")]
    return [*named, *job.do, *job.likelihood]


def given_values(model: Model, given: object, asked: Collection[str]) -> Any:
    """The option `given`, from a dict or a row of a DataFrame. A row's cells of the `asked` variables are left out."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return {
            name: value
            for name, value in given.items()
            if isinstance(value, str) or not _is_blank(value) or str(value) in _states_of(model, str(name))
        }
    import pandas as pd

    from bnem.data.sources.frames import with_index_as_columns

    given = readable(given) if hasattr(given, "__arrow_c_stream__") else given
    if isinstance(given, pd.DataFrame):
        if len(given) != 1:
            raise BnemError(f"`given` takes one row, and this DataFrame has {len(given):,}. For many, use bnem.impute.")
        row = with_index_as_columns(given)
        columns, values = row.columns, row.to_numpy(object)[0]
    elif isinstance(given, pd.Series):
        columns, values = given.index, given
    else:
        return given  # for the option to refuse
    cells = {str(at): "" if _is_blank(value) else str(value) for at, value in zip(columns.tolist(), values.tolist())}
    if len(cells) < len(columns):
        raise BnemError("The row in `given` has two columns of one name. Keep one.")
    return {name: text for name, text in observed_in_row(model, cells).items() if name not in asked}


def _states_of(model: Model, name: str) -> tuple[str, ...]:
    if model.has_sequences:
        name, _ = split_step(as_network(model), name, "--given")
    return model.variable(name, "--given").states


def _is_blank(value: object) -> bool:
    if isinstance(value, str | int | float | None):  # without waiting for pandas
        return value is None or value != value
    import pandas as pd

    return pd.isna(value) is True
