"""report: one HTML page about a model, and with data, about how well it fits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.api.diagnose import checks, read_whole, require_checkable
from bnem.api.query import given_values
from bnem.api.sensitivity import run_sensitivity
from bnem.data.loading import load_here
from bnem.data.streams import is_pipe
from bnem.diagnostics.blanks import missingness
from bnem.display.report import ReportContents, report_page
from bnem.errors import BnemError
from bnem.learning.overrides import with_latent
from bnem.learning.record import under_fresh, with_recorded_columns
from bnem.model.base import Model
from bnem.model.record import recorded_target
from bnem.options import ReportJob
from bnem.questions.given import named_variables
from bnem.scoring.folds import score_loaded

_MOST_CHECKED = 100  # variables; the pairs of more would keep the page waiting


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
    contents = run_report(subject, [] if data is None else data_items(data), job)
    warn(job.policy.judge([*notices, *contents.notices]))
    return report_page(contents)


def run_report(model: Model, data: Sequence[object], job: ReportJob) -> ReportContents:
    """Gather what the page shows. A check that is refused is left out, with the reason; bad data is an error."""
    model = with_latent(model, job.latent)
    if data:
        model = under_fresh(model, job.fresh)
        job = replace(job, reading=with_recorded_columns(job.reading, model))
    question = job.question
    if not question.vary:
        if question.target or question.given or question.joint:
            raise BnemError("--target, --given and --joint put the question for --vary. Add it, or leave them out.")
        return _contents(model, data, job)
    if not data or any(isinstance(item, str) and is_pipe(item) for item in data):
        raise BnemError("--vary fits the model again, so it needs DATA in a file that can be read twice.")
    found = run_sensitivity(model, data, replace(question, reading=job.reading, machine=job.machine, policy=job.policy))
    contents = _contents(model, data, job)
    return replace(contents, sensitivity=found, notices=list(dict.fromkeys([*contents.notices, *found.notices])))


def _contents(model: Model, data: Sequence[object], job: ReportJob) -> ReportContents:
    if not data:
        return ReportContents(model)
    if objection := _objection(model):
        loaded = load_here(model, data, job.reading, job.machine.resources)
        assert loaded.data.local is not None
        missing = missingness(loaded.model, loaded.data.local)
        contents = ReportContents(
            model, loaded.data.local.sources, missing, unchecked=objection, notices=loaded.notices
        )
        target = recorded_target(model.fit)
        if target and missing.shares[missing.names.index(target)] < 1:
            return replace(contents, score=score_loaded(loaded, target))
        return contents
    whole = read_whole(model, data, job)
    contents = ReportContents(model, whole.cases.sources, missingness(model, whole.cases), notices=whole.notices)
    try:
        return replace(contents, diagnosis=checks(whole, job, seed=0))
    except BnemError as refusal:
        return replace(contents, unchecked=str(refusal))


def _objection(model: Model) -> str | None:
    """Why the page cannot test the model, if it cannot."""
    if target := recorded_target(model.fit):
        return f"No row has a value of {target}."  # or else the page scores its predictions
    try:
        require_checkable(model)
    except BnemError as refusal:
        return str(refusal)
    if len(model.variables) > _MOST_CHECKED:
        return f"It has more than {_MOST_CHECKED} variables, so its pairs take long to test. Run `bnem diagnose`."
    return None
