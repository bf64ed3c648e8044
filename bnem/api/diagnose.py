"""diagnose: whether data could have come from a model."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import cast

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.api.refusals import as_network, require_served
from bnem.data.cases import Block, Cases
from bnem.data.checks import Tally
from bnem.diagnostics.blanks import OtherColumns, Predictor
from bnem.diagnostics.diagnosis import Diagnosis, adjusted_checks, diagnosis
from bnem.display.diagnose import findings
from bnem.errors import BnemError, DoubtfulResult, NoCases, Notice
from bnem.inference.readers import reader_for
from bnem.learning.overrides import with_latent
from bnem.learning.record import under_fresh, with_recorded_columns
from bnem.model.base import Model
from bnem.options import DataJob, DiagnoseJob, flag_name


@dataclass(frozen=True)
class WholeData:
    """All of DATA, in memory."""

    model: Model
    cases: Cases  # in one block
    other_columns: list[Predictor]
    tally: Tally
    notices: list[Notice]


@dataclass(frozen=True)
class Diagnosed:
    """The tests, with what was read and the warnings about it."""

    diagnosis: Diagnosis
    tally: Tally
    notices: list[Notice]


@takes(DiagnoseJob)
def diagnose(model: ModelLike, data: object, **options: object) -> Diagnosis:
    """A dict of tests of whether the data could have come from the model, the worst first.

    With `fail_below`, a test with a smaller `p` raises a BnemError that says what does not fit.
    """
    job = DiagnoseJob.of(options)
    subject, notices = open_model(model)
    try:
        diagnosed = run_diagnose(subject, data_items(data), job)
    except NoCases:
        if "no-cases" not in job.policy.allow:
            raise
        return cast(Diagnosis, {"cases": 0})
    warn(job.policy.judge([*notices, *diagnosed.notices]))
    if fails(diagnosed.diagnosis, job.fail_below):
        raise DoubtfulResult("\n".join(findings(diagnosed.diagnosis, job.fail_below)))
    return diagnosed.diagnosis


def run_diagnose(model: Model, data: Sequence[object], job: DiagnoseJob) -> Diagnosed:
    """Read all the data, and test the model on it."""
    model = under_fresh(model, job.fresh)
    require_checkable(model)
    whole = read_whole(model, data, replace(job, reading=with_recorded_columns(job.reading, model)))
    return Diagnosed(checks(whole, job, job.seed), whole.tally, whole.notices)


def fails(found: Diagnosis, below: float | None) -> bool:
    """Whether a test has a `p` under --fail-below."""
    return below is not None and any(check["p"] < below for kind in adjusted_checks(found).values() for check in kind)


def require_checkable(model: Model) -> None:
    """Refuse a model to which the tests do not apply."""
    require_served(model, "diagnose")
    model.require_parameters()
    if survey := [flag for flag in ("survey_weight", "cluster") if (model.fit or {}).get("options", {}).get(flag)]:
        raise BnemError(
            f"The model was fitted with {flag_name(survey[0])}, and the tests of diagnose need cases that "
            "are independent and count alike. To check its edges, fit a copy with --fresh, and diagnose the copy."
        )


def read_whole(model: Model, data: Sequence[object], job: DataJob) -> WholeData:
    """Read the rows that have weight and observe something, with the columns that the model does not use."""
    others = OtherColumns(job.reading.remembering(model.fit))
    blocks = []
    with ExitStack() as stack:
        reader = reader_for(with_latent(model, job.latent), data, job.reading, job.machine.resources, stack)
        last_rows = None
        for rows, _, evidence in reader.slices(all_columns=True, cells_per_row=1):
            if rows is not last_rows:  # the first slice brings all the rows that were read together
                last_rows = rows
                kept = rows.observed & (rows.block.weights > 0)
                blocks.append(rows.block.select(kept))
                others.add(rows, kept)
            subsets = [subset for subset in evidence.subsets if not subset.weights]  # less the blank risks
    block = Block.joined(blocks)
    if not block.size:
        raise reader.no_cases()
    job.policy.judge(reader.notices)
    names = [matched.source.header.place.name for matched in reader.sources]
    absent = {position: matched.absent(reader.model) for position, matched in enumerate(reader.sources)}
    cases = replace(Cases.of(block, subsets, names), absent=absent)
    return WholeData(reader.model, cases, list(others.predictors(block.weights)), reader.tally, reader.notices)


def checks(whole: WholeData, job: DataJob, seed: int) -> Diagnosis:
    """The diagnosis of a model that `require_checkable` lets through."""
    return diagnosis(as_network(whole.model), whole.cases, whole.other_columns, job.machine.resources, seed)
