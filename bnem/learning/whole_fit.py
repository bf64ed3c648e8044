"""A whole fit to data that has been read: the fitted model with its record, and the warnings about it."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from bnem.data.checks import Tally
from bnem.data.dataset import Dataset
from bnem.data.loading import Loaded
from bnem.errors import Notice, counted
from bnem.learning.fitting import learner_for
from bnem.learning.learner import Outcome, never_observed
from bnem.learning.ranges import find_ranges
from bnem.learning.record import fingerprints_after, fit_record, recorded_blanks, recorded_options, with_search
from bnem.learning.starts import local_optimum
from bnem.model.base import Model
from bnem.model.record import FitRecord, has_learned_edges, recorded_target
from bnem.options import FitJob, FitOptions, Withheld, flag_name


class Fitted(NamedTuple):
    """The result of fit."""

    model: Model
    record: FitRecord
    tally: Tally
    notices: list[Notice]  # those that --allow does not silence
    shortfall: str | None  # why it did not converge
    lost_replicates: bool = False  # the model had some, which belonged to its former parameters


class Learned(NamedTuple):
    """The result of learn. The edges are in the record of the fit."""

    fitted: Fitted
    searched: float  # cases that the search used
    kept: int  # edges that the model had
    left_out: list[str]  # columns that are no variable as they stand
    unsearched: list[str]  # variables that could gain no parents


def deadline_of(options: FitOptions) -> float:
    """When --time-limit runs out, by `time.monotonic`, for a job that starts now."""
    return math.inf if options.time_limit is None else time.monotonic() + options.time_limit


def fit_loaded(
    loaded: Loaded, job: FitJob, deadline: float, notices: Sequence[Notice] = (), whole_passes: bool = False
) -> Fitted:
    """Learn the parameters of `loaded.model`.

    `notices` are the warnings so far, which join the fit's in its record. For `whole_passes`, see `Learner.learn`.
    """
    options = job.learning
    model = loaded.model
    job.policy.judge(notice for notice in [*notices, *loaded.notices] if notice.stops)  # before any error they cause
    evidence: Dataset | None = loaded.data
    more = FitRecord()
    if options.update:
        from bnem.learning.updating import add_batch  # it imports SciPy

        outcome, evidence = add_batch(model, loaded.data, options, deadline, job.policy.allow)
    elif options.sweep:
        from bnem.learning.selection import best_count

        outcome, more["sweep"] = best_count(model, loaded.data, options.sweep, options, deadline)
    else:
        outcome = learner_for(model, loaded.data, options, deadline).learn(whole_passes)
    if evidence and outcome.notices:
        from bnem.learning.alternatives import find_alternatives

        if alternatives := find_alternatives(outcome, evidence, options, deadline):
            more["alternatives"] = alternatives
    return with_record(outcome, loaded, job, notices, more)


def with_record(outcome: Outcome, loaded: Loaded, job: FitJob, notices: Sequence[Notice], more: FitRecord) -> Fitted:
    """A finished fit of `loaded.model`, with its warnings and its record, to which `more` keys are added."""
    options = job.learning
    model = loaded.model
    # After an update the recorded columns still hold, even if this batch lacked them.
    reading = job.reading.remembering(model.fit) if options.update else loaded.reading
    settings = recorded_options(outcome, options, reading)
    settings |= fingerprints_after(model, loaded.data.summary, options.update)
    kept = job.policy.judge(
        [
            *notices,
            *loaded.notices,
            *outcome.notices,
            *never_observed(loaded.model, loaded.data),
            *local_optimum(outcome.runs.objectives, loaded.data.observations),
        ]
    )
    record = fit_record(outcome, loaded.data, loaded.tally.observed_rows, settings, kept)
    record |= recorded_blanks(model, loaded.data.summary, options)
    if ranges := find_ranges(outcome.model, loaded.data):
        record["ranges"] = ranges
    if has_learned_edges(model.fit) and (groups := _not_applicable(loaded, options.update)):
        record["not_applicable"] = groups
    record = with_search(record | more, model)
    shortfall = _shortfall(record)
    if shortfall and (job.policy.strict or options.update):
        flag = "--strict" if job.policy.strict else "--update"
        raise Withheld(kept, f"{shortfall} Nothing was written, because of {flag}.")
    lost_replicates = model.replicates is not None and outcome.model.replicates is None
    return Fitted(replace(outcome.model, fit=record), record, loaded.tally, kept, shortfall, lost_replicates)


def _not_applicable(loaded: Loaded, update: bool) -> list[dict[str, str]]:
    """The groups that never have some variable. No learned edge can say so, so `impute` is told by the record."""
    from bnem.data.applicability import not_applicable

    record, cases = loaded.model.fit or FitRecord(), loaded.data.local
    if update or cases is None or recorded_target(record):
        return record.get("not_applicable", [])
    return [group._asdict() for group in not_applicable(loaded.model, cases)]


def _shortfall(record: FitRecord) -> str | None:
    """Why the fit stopped, unless it converged."""
    if record["status"] == "converged":
        return None
    return (
        "The fit did not converge: "
        f"it reached {flag_name(record['status'])} after {counted(record['iterations'], 'iteration')}."
    )
