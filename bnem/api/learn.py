"""learn: from data, and perhaps part of a model, to a fitted model with the edges that the data supports."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.api.fit import as_fitted_before
from bnem.api.init import starting_model
from bnem.api.refusals import as_network, require_served
from bnem.data.loading import load_here
from bnem.errors import BnemError, Notice, counted, quoted
from bnem.learning.learner import never_seen
from bnem.learning.overrides import with_overrides
from bnem.learning.whole_fit import Fitted, Learned, deadline_of, fit_loaded
from bnem.model.base import Model
from bnem.options import FitJob, InitJob, LearnJob, Withheld, split_names
from bnem.structure.graphs import constraints_of, refuse_contradictions, rewired, unsearched
from bnem.structure.search import EdgeFindings, find_edges

_SEARCH_SHARE = 0.8  # of the time that is left once the data is read; the final fit has the rest


@takes(LearnJob)
def learn(data: object, model: ModelLike | None = None, **options: object) -> Model:
    """Find a network's edges from a DataFrame, a path or a list of them, and fit it. `fit["edges"]` lists them."""
    job = LearnJob.of(options)
    start, notices = (None, []) if model is None else open_model(model)
    fitted = run_learn(start, data_items(data), job, notices).fitted
    warn(fitted.notices, fitted.shortfall)
    return fitted.model


def run_learn(model: Model | None, data: Sequence[object], job: LearnJob, notices: Sequence[Notice] = ()) -> Learned:
    """Find edges and fit them. With no model, the variables are those that `init` would write."""
    deadline = deadline_of(job.learning)
    left_out = []
    if model is None:
        columns = InitJob(only=job.only, exclude=job.exclude, numeric=job.numeric, reading=job.reading)
        start = starting_model(data, columns)
        model = start.model
        data = start.data
        left_out = start.left_out
    else:
        _require_searchable(model, job)
        model, job = as_fitted_before(model, job)
    model = with_overrides(model, job.learning)
    forbidden = [_pair(model, texts) for texts in job.forbid]
    tiers = [_names(model, texts, "--tier") for texts in job.tier]
    refuse_contradictions(model, forbidden, tiers, job.max_parents)

    loaded = load_here(model, data, job.reading, job.machine.resources)
    job.policy.judge([*notices, *loaded.notices])  # --strict need not wait for the search
    network = as_network(loaded.model)
    constraints = constraints_of(network, forbidden, tiers, job.max_parents, never_seen(network, loaded.data))
    findings = find_edges(
        network, loaded.data, constraints, job.bootstrap or 0, job.learning.seed, _search_deadline(deadline)
    )

    fit_job = FitJob(policy=job.policy, learning=job.learning, reading=job.reading, machine=job.machine)
    found = replace(loaded, model=rewired(network, findings.dag))
    fitted = fit_loaded(found, fit_job, deadline, notices, whole_passes=True)  # or the search could be lost
    fitted = _with_findings(fitted, findings, job)
    return Learned(fitted, findings.searched, len(model.edges()), left_out, unsearched(network))


def _require_searchable(model: Model, job: LearnJob) -> None:
    for flag, value in (("--only", job.only), ("--exclude", job.exclude), ("--numeric", job.numeric)):
        if value:
            raise BnemError(f"{flag} says how to make variables of the columns, and --model has its own. Pass one.")
    require_served(model, "learn")


def _names(model: Model, texts: Sequence[str], flag: str) -> list[str]:
    """The variables that one use of a flag names. Each text is a name, or else a CSV line of names."""
    parts = [part for text in texts if text for part in split_names(text, model.variables.__contains__)]
    names = [model.variable(part, flag).name for part in parts]
    if not names:
        raise BnemError(f"{flag} is empty. Name the variables, as in {flag} A,B.")
    return names


def _pair(model: Model, texts: Sequence[str]) -> tuple[str, str]:
    """The edge that one use of --forbid names."""
    names = _names(model, texts, "--forbid")
    if len(names) != 2 or names[0] == names[1]:
        raise BnemError(
            f"--forbid {quoted(','.join(texts))} must name two variables: A,B rules out the edge from A to B. "
            "Repeat the flag for more edges."
        )
    return names[0], names[1]


def _search_deadline(deadline: float) -> float:
    if deadline == math.inf:
        return deadline
    now = time.monotonic()
    return now + _SEARCH_SHARE * (deadline - now)


def _with_findings(fitted: Fitted, findings: EdgeFindings, job: LearnJob) -> Fitted:
    """The fit, with the edges and the options of the search in its record."""
    record = fitted.record.copy()
    record["edges"] = findings.edges
    options = record["options"] = record["options"].copy()
    options["forbid"] = [",".join(texts) for texts in job.forbid]
    options["tier"] = [",".join(texts) for texts in job.tier]
    options["max_parents"] = job.max_parents
    options["edge_bootstrap"] = findings.replicates if job.bootstrap else None

    shortfall = fitted.shortfall
    if findings.cut_short:
        record["status"] = "time_limit"
        shortfall = "The search reached --time-limit, so these are the best edges so far."
        if findings.replicates:
            shortfall = f"The bootstrap reached --time-limit after {counted(findings.replicates, 'replicate')}."
        if job.policy.strict:
            raise Withheld(fitted.notices, f"{shortfall} Nothing was written, because of --strict.")
    return replace(fitted, model=replace(fitted.model, fit=record), record=record, shortfall=shortfall)
