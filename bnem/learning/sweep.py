"""`--states Class=1..8`: a fit for each count of states, of which the lowest BIC wins."""

import functools
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, weighted_log_sum
from bnem.data.cases import ASKED, Cases
from bnem.errors import DegenerateFit, counted
from bnem.inference.posterior import Evidence, Posterior
from bnem.inference.shards import Dataset
from bnem.learning.dispatch import learner_for
from bnem.learning.options import FitOptions, Sweep
from bnem.learning.outcome import Outcome, local_optimum, reached_best
from bnem.learning.overrides import resized
from bnem.learning.record import aic, bic
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.record import SweepRow
from bnem.progress import within


class _Tried(NamedTuple):
    model: Model  # as it was before the fit
    outcome: Outcome
    bic: float


class _ClassTotals(NamedTuple):
    """Sums over cases, of what their posteriors say about the latent variable."""

    cases: Floats  # [state]
    entropy: float


def best_count(
    model: Model, data: Dataset, sweep: Sweep, options: FitOptions, deadline: float
) -> tuple[Outcome, list[SweepRow]]:
    """The fit with the lowest BIC, and a row for each count that there was time for."""
    without_bootstrap = replace(options, bootstrap=None, keep_replicates=False)
    rows = []
    best: _Tried | None = None
    failure: DegenerateFit | None = None
    for count in sweep.counts:
        if best is not None and time.monotonic() > deadline:
            break
        candidate = resized(model, {sweep.variable: count})
        try:
            with within(counted(count, "state")):
                outcome = learner_for(candidate, data, without_bootstrap, deadline).learn()
        except DegenerateFit as error:
            failure = error
            rows.append(SweepRow(states=count, status="degenerate"))
            continue
        row = _row(outcome, data, sweep.variable)
        rows.append(row)
        if best is None or row["bic"] < best.bic:
            best = _Tried(candidate, outcome, row["bic"])
    if best is None:
        assert failure is not None
        raise failure

    winner = best.outcome
    if options.bootstrap:
        winner = learner_for(best.model, data, options, deadline).learn()  # the same seed leads to the same fit
    if len(rows) < len(sweep.counts) or rows[-1]["status"] == "time_limit":
        winner.climbs.best.status = "time_limit"  # a count that was cut short might have won
    return winner, rows


def _row(outcome: Outcome, data: Dataset, name: str) -> SweepRow:
    cases = data.observations
    states = len(outcome.model.variables[name].states)
    objectives = outcome.climbs.objectives
    parts = data.parts.collect(functools.partial(_class_totals, outcome.model, name, data.resources.memory))
    entropy = None
    if states > 1:
        entropy = 1 - sum(part.entropy for part in parts) / (cases * math.log(states))
    class_sizes = np.sum([part.cases for part in parts], axis=0)
    notices = [*outcome.notices, *local_optimum(objectives, cases)]
    return SweepRow(
        states=states,
        log_likelihood=outcome.climbs.best.final.log_likelihood,
        parameters=outcome.parameters,
        aic=aic(outcome),
        bic=bic(outcome, cases),
        entropy=entropy,
        smallest_class=float(class_sizes.min() / class_sizes.sum()),
        starts=len(objectives),
        starts_at_best=reached_best(objectives, cases),
        status=outcome.climbs.best.status,
        warnings=sorted({notice.code for notice in notices}),
    )


def _class_totals(model: Model, name: str, memory: int, cases: Cases) -> _ClassTotals:
    sizes = np.zeros(len(model.variables[name].states))
    entropy = 0.0
    for shares, weights in _class_shares(model, name, memory, cases):
        expected = shares * weights
        sizes += expected.sum(axis=1)
        entropy -= weighted_log_sum(expected, shares)
    return _ClassTotals(sizes, entropy)


def _class_shares(model: Model, name: str, memory: int, cases: Cases) -> Iterator[tuple[Floats, Floats]]:
    """For each block: the variable's posterior as [state, case or step], and the weights of those."""
    if isinstance(model, BayesianNetwork) and model.sequence is not None:
        from bnem.inference.sequence.methods import posteriors_of

        for sequences in posteriors_of(model, cases, memory):
            yield sequences.marginals()[name], sequences.block.weights
        return
    posterior = Posterior.of(model, memory)
    position = model.position[name]
    states = slice(posterior.state_at[position], posterior.state_at[position + 1])
    for block in cases:
        values = block.values.copy()
        values[position] = ASKED
        marginals, _ = posterior.marginals(Evidence(block._replace(values=values), cases.subsets, cases.sources))
        yield marginals[states], block.weights
