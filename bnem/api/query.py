"""query: the posterior of some variables, given others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from bnem.api.calls import ModelLike, open_model, takes, warn
from bnem.api.refusals import require_served
from bnem.errors import BnemError
from bnem.model.base import Model
from bnem.options import QueryJob, as_cell
from bnem.questions.answer import Answer, answer_of
from bnem.questions.findings import QueryFindings, findings_of
from bnem.questions.given import named_variables, observed_in_row
from bnem.questions.question import model_to_ask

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
    job = QueryJob.of({"target": target, **options})
    subject, notices = open_model(model)
    if not isinstance(given, Mapping | None):
        require_served(subject, "a row as evidence")
    names = list(map(str, given)) if isinstance(given, Mapping) else []
    named = model_to_ask(subject, job, names).model
    asked = [*named_variables(named, job.target, "--target"), *named_variables(named, job.by, "--by"), *job.do]
    findings = run_query(subject, replace(job, given=given_values(named, given, asked)), names)
    warn(job.policy.judge([*notices, *findings.notices]))
    answer = answer_of(findings)
    if "joint" in answer:
        answer["joint"] = list(answer["joint"])
    return answer


def run_query(model: Model, job: QueryJob, also_given: Sequence[str] = ()) -> QueryFindings:
    """All that a query finds."""
    if job.do:
        require_served(model, "--do")
    return findings_of(model, job, also_given)


def given_values(model: Model, given: object, asked: Sequence[str]) -> dict[str, str]:
    """The evidence in a dict or in a row of a DataFrame. A row's cells of the `asked` variables are left out."""
    if given is None:
        return {}
    if isinstance(given, Mapping) and all(isinstance(value, str) for value in given.values()):
        return QueryJob.of({"given": given}).given  # without waiting for pandas
    import pandas as pd

    def is_blank(value: object) -> bool:
        return pd.isna(value) is True

    if isinstance(given, pd.DataFrame):
        if len(given) != 1:
            raise BnemError(f"`given` takes one row, and this DataFrame has {len(given):,}. For many, use bnem.impute.")
        given = given.astype(object).iloc[0]
    if isinstance(given, pd.Series):
        cells = {str(column): "" if is_blank(value) else str(value) for column, value in given.items()}
        if len(cells) < len(given):
            raise BnemError("The row in `given` has two columns of one name. Keep one.")
        return {name: text for name, text in observed_in_row(model, cells).items() if name not in asked}

    texts = QueryJob.of({"given": given}).given
    assert isinstance(given, Mapping)
    for name, value in given.items():
        if is_blank(value) and as_cell("--given", value) not in model.variable(str(name), "--given").states:
            del texts[str(name)]
    return texts
