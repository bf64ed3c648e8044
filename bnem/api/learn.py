"""learn: from data, and perhaps part of a model, to a fitted model with the edges that the data supports."""

import csv
import io
import math
import time
from collections.abc import Sequence
from dataclasses import replace

from bnem.api.calls import ModelLike, data_items, open_model, takes, warn
from bnem.api.fit import as_fitted_before
from bnem.api.init import left_out_notices, starting_model
from bnem.api.refusals import as_network, require_served
from bnem.data.loading import load_here
from bnem.errors import BnemError, Notice, counted, quoted
from bnem.learning.learner import never_seen
from bnem.learning.overrides import with_overrides
from bnem.learning.whole_fit import Fitted, Learned, deadline_of, fit_loaded
from bnem.model.base import Model
from bnem.model.record import FitRecord, RecordedOptions
from bnem.options import FitJob, FitOptions, InitJob, LearnJob, Withheld, split_names
from bnem.structure.families import chosen_families, with_resolutions
from bnem.structure.graphs import constraints_of, refuse_contradictions, unsearched
from bnem.structure.search import EdgeFindings, find_edges

_SEARCH_SHARE = 0.8  # of the time that is left once the data is read; the final fit has the rest


@takes(LearnJob)
def learn(data: object, model: ModelLike | None = None, **options: object) -> Model:
    """Find a network's edges from a DataFrame, a path or a list of them, and fit it. `fit["edges"]` lists them."""
    job = LearnJob.of(options)
    start, notices = (None, []) if model is None else open_model(model)
    learned = run_learn(start, data_items(data), job, notices)
    fitted = learned.fitted
    warn([*fitted.notices, *left_out_notices(learned.left_out, job.policy)], fitted.shortfall)
    return fitted.model


def run_learn(model: Model | None, data: Sequence[object], job: LearnJob, notices: Sequence[Notice] = ()) -> Learned:
    """Find edges and fit them. With no model, the variables are those that `init` would write."""
    if model is not None:
        _require_searchable(model, job)
    if job.target is not None:
        from bnem.api.predictor import learn_predictor  # it imports SciPy's optimiser

        return learn_predictor(model, data, job, notices)

    deadline = deadline_of(job.learning)
    has_prior = job.learning.alpha is not None or job.learning.ess is not None
    left_out = []
    drafted = model is None
    if model is None:
        columns = InitJob(
            only=job.only, exclude=job.exclude, numeric=job.numeric, reading=job.reading, policy=job.policy
        )
        start = starting_model(data, columns)
        model, data, left_out, notices = start.model, start.data, start.left_out, [*notices, *start.advice]
    else:
        model, job = as_fitted_before(model, job)
    model = with_overrides(model, job.learning)
    forbidden = [_pair(model, texts) for texts in job.forbid]
    tiers = [_names(model, texts, "--tier") for texts in job.tier]
    refuse_contradictions(model, forbidden, tiers, job.max_parents)

    loaded = load_here(model, data, job.reading, job.machine.resources)
    job.policy.judge([*notices, *loaded.notices])  # --strict need not wait for the search
    network, positive = with_resolutions(as_network(loaded.model), loaded.data)
    hidden = never_seen(network, loaded.data)
    constraints = constraints_of(network, forbidden, tiers, job.max_parents, hidden, positive if drafted else ())
    findings = find_edges(
        network, loaded.data, constraints, job.bootstrap or 0, job.learning.seed, _search_deadline(deadline)
    )

    options = RecordedOptions(
        forbid=[_as_line(pair) for pair in forbidden],
        tier=[_as_line(tier) for tier in tiers],
        max_parents=job.max_parents,
        edge_bootstrap=findings.replicates if job.bootstrap else None,
    )
    if chosen := chosen_families(network, findings.network):
        options["chosen_families"] = chosen
    found = replace(findings.network, fit=FitRecord(edges=findings.edges, options=options))
    learning = _with_smoothing(job.learning, findings, has_prior)
    fit_job = FitJob(policy=job.policy, learning=learning, reading=job.reading, machine=job.machine)
    # With whole passes, or the search could be lost.
    fitted = fit_loaded(
        loaded._replace(model=found), fit_job, deadline, [*notices, *findings.notices], whole_passes=True
    )
    if findings.cut_short:
        fitted = _cut_short(fitted, findings, job)
    return Learned(fitted, findings.searched, len(model.edges()), left_out, unsearched(network))


def _require_searchable(model: Model, job: LearnJob) -> None:
    for flag, value in (("--only", job.only), ("--exclude", job.exclude), ("--no-numeric", not job.numeric)):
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


def _as_line(names: Sequence[str]) -> str:
    """Some names as a flag takes them."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()


def _with_smoothing(options: FitOptions, findings: EdgeFindings, has_prior: bool) -> FitOptions:
    """The options of the last fit. Without a prior, its tables would rule out whatever the data has not shown."""
    network = findings.network
    if not any(network.family(name).takes_pseudo_counts for name in network.lowered):
        return replace(options, alpha=None, ess=None)
    return options if has_prior or options.alpha or options.ess else replace(options, alpha=findings.alpha)


def _search_deadline(deadline: float) -> float:
    if deadline == math.inf:
        return deadline
    now = time.monotonic()
    return now + _SEARCH_SHARE * (deadline - now)


def _cut_short(fitted: Fitted, findings: EdgeFindings, job: LearnJob) -> Fitted:
    """The fit, with a record that says that the search ran out of time."""
    record = fitted.record.copy()
    record["status"] = "time_limit"
    shortfall = "The search reached --time-limit, so these are the best edges so far."
    if findings.replicates:
        shortfall = f"The bootstrap reached --time-limit after {counted(findings.replicates, 'replicate')}."
    if job.policy.strict:
        raise Withheld(fitted.notices, f"{shortfall} Nothing was written, because of --strict.")
    return fitted._replace(model=replace(fitted.model, fit=record), record=record, shortfall=shortfall)
