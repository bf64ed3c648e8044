"""A whole fit to data that has been read: the fitted model with its record, and the warnings about it."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bnem.data.checks import Tally
from bnem.data.loading import Loaded
from bnem.errors import Notice, counted
from bnem.learning.alternatives import find_alternatives
from bnem.learning.fitting import learner_for
from bnem.learning.learner import never_observed
from bnem.learning.ranges import find_ranges
from bnem.learning.record import batches_after, fit_record, recorded_options, require_new_batch
from bnem.learning.selection import best_count
from bnem.learning.starts import local_optimum
from bnem.model.base import Model
from bnem.model.record import FitRecord, RecordedOptions
from bnem.options import FitJob, FitOptions, Withheld, flag_name


@dataclass(frozen=True)
class Fitted:
    """The result of fit."""

    model: Model
    record: FitRecord
    tally: Tally
    notices: list[Notice]  # those that --allow does not silence
    shortfall: str | None  # why it did not converge
    lost_replicates: bool = False  # the model had some, which belonged to its former parameters


@dataclass(frozen=True)
class Learned:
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
    if options.update and "repeated-batch" not in job.policy.allow:
        require_new_batch(model, loaded.data.summary)
    if options.sweep:
        outcome, sweep_rows = best_count(model, loaded.data, options.sweep, options, deadline)
    else:
        outcome = learner_for(model, loaded.data, options, deadline).learn(whole_passes)

    settings = recorded_options(outcome, options, loaded.reading)
    if model.updatable:
        settings["batches"] = batches_after(model, loaded.data.summary, options.update)
    kept = job.policy.judge(
        [
            *notices,
            *loaded.notices,
            *_changed_prior(model, settings),
            *outcome.notices,
            *never_observed(loaded.model, loaded.data),
            *local_optimum(outcome.runs.objectives, loaded.data.observations),
        ]
    )
    record = fit_record(outcome, loaded.data, loaded.tally.observed_rows, settings, kept)
    if ranges := find_ranges(outcome.model, loaded.data):
        record["ranges"] = ranges
    if alternatives := find_alternatives(outcome, loaded.data, options, deadline):
        record["alternatives"] = alternatives
    if options.sweep:
        record["sweep"] = sweep_rows
    if model.fit and "edges" in model.fit:  # what `learn` found still holds, for the edges that are left
        edges = set(model.edges())
        record["edges"] = [edge for edge in model.fit["edges"] if (edge["from"], edge["to"]) in edges]
    shortfall = _shortfall(record)
    if shortfall and (job.policy.strict or options.update):
        flag = "--strict" if job.policy.strict else "--update"
        raise Withheld(kept, f"{shortfall} Nothing was written, because of {flag}.")
    lost_replicates = model.replicates is not None and outcome.model.replicates is None
    return Fitted(replace(outcome.model, fit=record), record, loaded.tally, kept, shortfall, lost_replicates)


def _changed_prior(model: Model, now: RecordedOptions) -> Iterator[Notice]:
    """A warning if this run's prior is not the one that the model was last fitted with."""
    before = (model.fit or {}).get("options", {})
    keys = ["ess"]
    if not (before.get("alpha_auto") and now.get("alpha_auto")):
        keys.append("alpha")
    if now.get("prior_weight") is not None:
        keys.append("prior_weight")

    old_flags = []
    new_flags = []
    for key in keys:
        old = before.get(key) or 0
        new = now.get(key) or 0
        if key in before and key in now and old != new:
            old_flags.append(f"{flag_name(key)} {old}")
            new_flags.append(f"{flag_name(key)} {new}")
    if old_flags:
        yield Notice(
            "options-changed",
            f"the model was fitted with {' '.join(old_flags)}, and this run has {' '.join(new_flags)}.",
            advice="Options are not inherited from the model: pass them again.",
        )


def _shortfall(record: FitRecord) -> str | None:
    """Why the fit stopped, unless it converged."""
    if record["status"] == "converged":
        return None
    return (
        "The fit did not converge: "
        f"it reached {flag_name(record['status'])} after {counted(record['iterations'], 'iteration')}."
    )
