"""What check finds: the size of a model, what is missing where, and what a fit would take."""

import math
from dataclasses import replace
from typing import NotRequired, TypedDict

from bnem.data.loading import Loaded
from bnem.diagnostics.blanks import missingness
from bnem.errors import Problem, counted
from bnem.inference.choice import count_too_wide
from bnem.inference.compiled.programs import TooWide
from bnem.learning.fitting import learner_for
from bnem.learning.learner import Learner, never_seen
from bnem.model.base import Model
from bnem.options import FitOptions
from bnem.text import tidy

_PROCESS_BYTES = 250_000_000  # Python and its libraries
_BYTES_PER_PARAMETER = 400  # the vectors that learning keeps
_QUICK_PASS = 0.5  # seconds, as estimated; a longer pass is not made
# What a fit commonly takes, which only running it can tell for sure.
_PASSES = 30  # in a start
_PASSES_WITH_A_LATENT_VARIABLE = 100
_SECONDS_BETWEEN_PASSES = 0.0005  # the M-step and the rest, for a small model
_PGMPY_IMPORT_SECONDS = 2


class PatternFinding(TypedDict):
    """A set of variables, and the cases that leave just these blank."""

    blank: list[str]
    cases: float


class Findings(TypedDict):
    """The result of check. The keys from `parameters` on are there only if there is data."""

    kind: str
    variables: int
    edges: int
    complete: bool
    parameters: NotRequired[int]
    rows: NotRequired[int]
    empty_rows: NotRequired[int]
    cases: NotRequired[float]
    steps: NotRequired[float]  # if the cases are sequences; the figures on blanks then count steps
    incomplete_rows: NotRequired[int]
    incomplete_cases: NotRequired[float]
    missing: NotRequired[dict[str, float]]
    missing_tokens: NotRequired[dict[str, int]]
    patterns: NotRequired[list[PatternFinding]]
    engine: NotRequired[str]
    work: NotRequired[int]
    memory: NotRequired[int]
    seconds: NotRequired[float]  # of the whole fit, apart from reading
    trial_step: NotRequired[bool]  # False if a pass would take too long, so that impossible cases were not looked for


def model_findings(model: Model) -> Findings:
    """The findings that need no data."""
    declared = {variable.name for variable in model.declared}
    edges = sum(child in declared for _, child in model.edges())
    return Findings(kind=model.file_kind, variables=len(model.declared), edges=edges, complete=not model.unset())


def data_findings(loaded: Loaded, options: FitOptions) -> Findings:
    """All the findings, for a model and its data."""
    learner = _planned(loaded, options)
    cost = learner.cost()
    trial_step = cost.seconds < _QUICK_PASS
    if trial_step:  # it meets whatever a fit would, such as an impossible case or collinear parents
        learner.learn()
    parameters = learner.parameter_count
    cases = loaded.data.local
    assert cases is not None
    missing = missingness(loaded.model, cases)

    findings = model_findings(loaded.model)
    findings["parameters"] = parameters
    findings["rows"] = loaded.tally.observed_rows
    findings["empty_rows"] = loaded.tally.rows - loaded.tally.observed_rows
    findings["cases"] = tidy(loaded.data.summary.weight)
    if loaded.data.steps is not None:
        findings["steps"] = tidy(loaded.data.steps)
    findings["incomplete_rows"] = missing.incomplete_rows
    findings["incomplete_cases"] = tidy(missing.incomplete_cases)
    findings["missing"] = dict(zip(missing.names, missing.shares.tolist()))
    findings["missing_tokens"] = dict(sorted(loaded.tally.tokens.items()))
    findings["patterns"] = [PatternFinding(blank=names, cases=tidy(weight)) for names, weight in missing.patterns]
    findings["engine"] = learner.engine_name
    findings["work"] = int(cost.work)
    findings["memory"] = int(_PROCESS_BYTES + cases.blocks.held + cost.memory + _BYTES_PER_PARAMETER * parameters)
    findings["seconds"] = _fit_seconds(learner, loaded, options)
    findings["trial_step"] = trial_step
    return findings


def _planned(loaded: Loaded, options: FitOptions) -> Learner:
    """A learner that would stop after one step. If planning finds a row too wide, the error counts all such rows."""
    try:
        return learner_for(loaded.model, loaded.data, replace(options, max_iter=1), deadline=-math.inf)
    except TooWide as error:
        count = count_too_wide(loaded.model, loaded.data)
        if not count:
            raise
        total = Problem(f"Too wide in all: {count:,} of {counted(loaded.tally.observed_rows, 'row')}.")
        raise TooWide.of([*error.problems, total]) from None


def _fit_seconds(learner: Learner, loaded: Loaded, options: FitOptions) -> float:
    """Roughly how long a fit would take, from the size of its plan and the usual number of passes."""
    passes = _PASSES_WITH_A_LATENT_VARIABLE if never_seen(loaded.model, loaded.data) else _PASSES
    fits = 1.0
    if options.sweep:  # the plan is that of the largest count, and work grows with the count
        fits = sum(options.sweep.counts) / max(options.sweep.counts)
    seconds = fits * learner.start_count * passes * (learner.cost().seconds + _SECONDS_BETWEEN_PASSES)
    if learner.engine_name == "pgmpy":
        seconds += _PGMPY_IMPORT_SECONDS
    return tidy(float(f"{seconds:.2g}"))
