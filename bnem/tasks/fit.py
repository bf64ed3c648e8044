"""The job of fit: from a model and data to a fitted model, with its record."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from bnem.data.loading import Loaded, load_here, sure_to_compile
from bnem.data.tally import Tally
from bnem.errors import BnemError, Notice, counted
from bnem.learning.batches import batches_after, require_new_batch
from bnem.learning.bayesian.learner import require_counts
from bnem.learning.dispatch import learner_for
from bnem.learning.options import FitOptions
from bnem.learning.outcome import local_optimum, never_observed
from bnem.learning.overrides import with_overrides
from bnem.learning.record import fit_record, recorded_options
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.record import FitRecord, RecordedOptions
from bnem.options.fit import FitJob
from bnem.options.policy import Withheld
from bnem.runtime.allowance import making_passes
from bnem.settings import flag_name


@dataclass(frozen=True)
class Fitted:
    model: Model
    record: FitRecord
    tally: Tally
    notices: list[Notice]  # those that --allow does not silence
    shortfall: str | None  # why it did not converge
    lost_replicates: bool = False  # the model had some, which belonged to its old numbers


def fit(model: Model, data: Sequence[object], job: FitJob, notices: Sequence[Notice] = ()) -> Fitted:
    """Learn the model's numbers. `notices` are the warnings so far, which join the fit's own in its record."""
    options = job.learning
    deadline = deadline_of(options)
    model = with_overrides(model, options)
    if options.update and isinstance(model, BayesianNetwork):
        require_counts(model)
    with ExitStack() as stack:
        return fit_loaded(load_for_fit(model, data, job, stack), job, deadline, notices)


def deadline_of(options: FitOptions) -> float:
    """When --time-limit runs out, by `time.monotonic`, for a job that starts now."""
    return math.inf if options.time_limit is None else time.monotonic() + options.time_limit


def fit_loaded(loaded: Loaded, job: FitJob, deadline: float, notices: Sequence[Notice] = ()) -> Fitted:
    """Learn the numbers of `loaded.model`, from data that has been read."""
    options = job.learning
    model = loaded.model
    if options.update and "repeated-batch" not in job.policy.allow:
        require_new_batch(model, loaded.data.summary)
    if options.sweep:
        from bnem.learning.sweep import best_count

        outcome, sweep_rows = best_count(model, loaded.data, options.sweep, options, deadline)
    else:
        learner = learner_for(model, loaded.data, options, deadline)
        with making_passes():
            outcome = learner.learn()

    settings = recorded_options(outcome, options, loaded.reading)
    if isinstance(model, BayesianNetwork) and model.lowered == model.table_names:  # no other model can be updated
        settings["batches"] = batches_after(model, loaded.data.summary, options.update)
    kept = job.policy.judge(
        [
            *notices,
            *loaded.notices,
            *_changed_prior(model, settings),
            *outcome.notices,
            *never_observed(loaded.model, loaded.data),
            *local_optimum(outcome.climbs.objectives, loaded.data.observations),
        ]
    )
    record = fit_record(outcome, loaded.data, loaded.tally.observed_rows, settings, kept)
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


def load_for_fit(model: Model, data: Sequence[object], job: FitJob, stack: ExitStack) -> Loaded:
    """The data, here or on a cluster. The connection to a cluster lasts as long as `stack`."""
    resources = job.machine.resources
    numba_needed = sure_to_compile(model, job.learning)
    if job.scheduler is None:
        return load_here(model, data, job.reading, resources, numba_needed=numba_needed)

    if model.sequence is not None:
        raise BnemError("--scheduler would cut sequences apart. Leave it out: --memory bounds a fit on one machine.")

    from bnem.data.loading import load_on_cluster
    from bnem.inference.cluster import connect

    cluster = stack.enter_context(connect(job.scheduler))
    return load_on_cluster(model, data, job.reading, resources, cluster, numba_needed)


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
