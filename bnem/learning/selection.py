"""Model selection by `--states Class=1..8`: a fit for each count of states, of which the lowest BIC wins."""

import contextlib
import functools
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, weighted_log_sum
from bnem.data.cases import Cases
from bnem.data.dataset import Dataset
from bnem.errors import DegenerateFit, counted
from bnem.inference.dispatch import evidence_in, posterior_for
from bnem.learning.fitting import learner_for
from bnem.learning.learner import NoTimeForAPass, Outcome
from bnem.learning.overrides import resized
from bnem.learning.record import aic, bic
from bnem.learning.starts import local_optimum, reached_best
from bnem.model.base import Model
from bnem.model.record import SweepRow
from bnem.options import FitOptions, Sweep
from bnem.progress import within
from bnem.threads import OutOfTime, check_time, stopping_at


class _Tried(NamedTuple):
    model: Model  # as it was before the fit
    outcome: Outcome


class ClassTotals(NamedTuple):
    """Sums over cases, of what their posteriors say about a latent variable."""

    table: Floats  # [likeliest class, class]: expected cases
    entropy: float

    @classmethod
    def of(cls, p: Floats, weights: Floats) -> "ClassTotals":
        """The totals of cases whose posteriors are given as [class, case]."""
        expected = p * weights
        table = np.array([np.bincount(p.argmax(axis=0), own, len(p)) for own in expected]).T
        return cls(table, -weighted_log_sum(expected, p))

    @classmethod
    def joined(cls, parts: Sequence["ClassTotals"]) -> "ClassTotals":
        """The totals of all the parts' cases."""
        return cls(np.sum([part.table for part in parts], axis=0), sum(part.entropy for part in parts))

    @property
    def shares(self) -> Floats:
        """[class]: its share of the cases."""
        return self.table.sum(axis=0) / self.table.sum()

    @property
    def relative_entropy(self) -> float | None:
        """1 if every case's class is certain, and 0 if all are equally likely. None for one class."""
        most = float(self.table.sum()) * math.log(len(self.table))
        return max(0.0, 1 - self.entropy / most) if most else None


def best_count(
    model: Model, data: Dataset, sweep: Sweep, options: FitOptions, deadline: float
) -> tuple[Outcome, list[SweepRow]]:
    """The fit with the lowest BIC, and a row for each count that there was time for."""
    without_bootstrap = replace(options, bootstrap=None, keep_replicates=False)
    rows = []
    best: _Tried | None = None
    failure: DegenerateFit | NoTimeForAPass | None = None
    for count in sweep.counts:
        if best is not None and time.monotonic() > deadline:
            break
        candidate = resized(model, {sweep.variable: count})
        try:
            with within(counted(count, "state")):
                outcome, row = _fit_count(candidate, data, sweep.variable, without_bootstrap, deadline)
        except DegenerateFit as error:
            failure = error
            rows.append(SweepRow(states=count, status="degenerate"))
            continue
        except NoTimeForAPass as error:
            failure = error
            break
        rows.append(row)
        if best is None or bic(outcome, data.observations) < bic(best.outcome, data.observations):
            best = _Tried(candidate, outcome)
    if best is None:
        assert failure is not None
        raise failure

    winner = best.outcome
    if len(rows) < len(sweep.counts) or rows[-1]["status"] == "time_limit":
        winner.runs.best.status = "time_limit"  # a count that was cut short might have won
    elif options.bootstrap:
        winner = _with_bootstrap(best, data, options, deadline)
    return winner, rows


def _fit_count(
    model: Model, data: Dataset, name: str, options: FitOptions, deadline: float
) -> tuple[Outcome, SweepRow]:
    learner = learner_for(model, data, options, deadline)
    outcome = learner.learn()
    try:
        with stopping_at(learner.cutoff):
            return outcome, _row(outcome, data, name)
    except OutOfTime:  # the sizes of the classes take a pass of their own
        return outcome, SweepRow(states=len(model.variables[name].states), status="time_limit")


def _with_bootstrap(best: _Tried, data: Dataset, options: FitOptions, deadline: float) -> Outcome:
    """The winner fitted again, for its intervals. The same seed leads to the same fit, unless time runs out first."""
    with contextlib.suppress(NoTimeForAPass):
        again = learner_for(best.model, data, options, deadline).learn()
        if again.status != "time_limit" or again.runs.objectives == best.outcome.runs.objectives:
            return again
    best.outcome.runs.best.status = "time_limit"
    return best.outcome


def _row(outcome: Outcome, data: Dataset, name: str) -> SweepRow:
    cases = data.observations
    states = len(outcome.model.variables[name].states)
    objectives = outcome.runs.objectives
    parts = data.parts.collect(functools.partial(_class_totals, outcome.model, name, data.resources.memory))
    totals = ClassTotals.joined([own for part in parts for own in part])
    notices = [*outcome.notices, *local_optimum(objectives, cases)]
    return SweepRow(
        states=states,
        log_likelihood=outcome.runs.best.final.log_likelihood,
        parameters=outcome.parameters,
        aic=aic(outcome),
        bic=bic(outcome, cases),
        entropy=totals.relative_entropy,
        smallest_class=float(totals.shares.min()),
        starts=len(objectives),
        starts_at_best=reached_best(objectives, cases),
        status=outcome.status,
        warnings=sorted({notice.code for notice in notices}),
    )


def _class_totals(model: Model, name: str, memory: int, cases: Cases) -> list[ClassTotals]:
    posterior = posterior_for(model, memory)
    totals = []
    for evidence in evidence_in(model, cases):
        check_time()
        totals.append(ClassTotals.of(posterior.marginals(evidence, [name])[name], evidence.block.weights))
    return totals
