"""The job of report: gathering what the HTML page shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bnem.data.loading import load_here
from bnem.data.streams import is_pipe
from bnem.diagnostics.missingness import Missingness, blanks_of, missingness
from bnem.diagnostics.results import Diagnosis
from bnem.errors import BnemError, Notice
from bnem.learning.overrides import with_latent
from bnem.model.base import Model
from bnem.options.report import ReportJob
from bnem.tasks.diagnose import checks, read_whole, require_checkable
from bnem.tasks.sensitivity import Sensitivity, sensitivity

_MOST_CHECKED = 100  # variables; the pairs of more would keep the page waiting


@dataclass(frozen=True)
class ReportContents:
    model: Model
    missing: Missingness | None = None  # None without data
    diagnosis: Diagnosis | None = None
    unchecked: str = "Pass the data to `bnem report` for that."  # why there is no diagnosis
    notices: list[Notice] = field(default_factory=list)
    sensitivity: Sensitivity | None = None


def report(model: Model, data: Sequence[object], job: ReportJob) -> ReportContents:
    """A check that is refused is left out, with the reason. Data that cannot be read is an error."""
    model = with_latent(model, job.latent)
    question = job.question
    if not question.vary:
        if question.target or question.given or question.joint:
            raise BnemError("--target, --given and --joint put the question for --vary. Add it, or leave them out.")
        return _contents(model, data, job)
    if not data or any(isinstance(item, str) and is_pipe(item) for item in data):
        raise BnemError("--vary fits the model again, so it needs DATA in a file that can be read twice.")
    found = sensitivity(model, data, replace(question, reading=job.reading, machine=job.machine, policy=job.policy))
    contents = _contents(model, data, job)
    return replace(contents, sensitivity=found, notices=list(dict.fromkeys([*contents.notices, *found.notices])))


def _contents(model: Model, data: Sequence[object], job: ReportJob) -> ReportContents:
    if not data:
        return ReportContents(model)
    if objection := _objection(model):
        loaded = load_here(model, data, job.reading, job.machine.resources)
        return ReportContents(model, missingness(loaded), unchecked=objection, notices=loaded.notices)
    whole = read_whole(model, data, job)
    missing = blanks_of(model, whole.cases)
    try:
        return ReportContents(model, missing, checks(whole, job, seed=0), notices=whole.notices)
    except BnemError as refusal:
        return ReportContents(model, missing, unchecked=str(refusal), notices=whole.notices)


def _objection(model: Model) -> str | None:
    try:
        require_checkable(model)
    except BnemError as refusal:
        return str(refusal)
    if len(model.variables) > _MOST_CHECKED:
        return f"It has more than {_MOST_CHECKED} variables, so its pairs take long to test. Run `bnem diagnose`."
    return None
