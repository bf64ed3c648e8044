"""What check finds: the size of a model, what is missing where, and what a fit would take."""

import math
from dataclasses import replace
from typing import NotRequired, TypedDict

from bnem.data.loading import Loaded
from bnem.diagnostics.missingness import missingness
from bnem.learning.dispatch import learner_for
from bnem.model.base import Model
from bnem.model.record import tidy
from bnem.options import FitOptions

_PROCESS_BYTES = 250_000_000  # Python and its libraries
_BYTES_PER_PARAMETER = 400  # the vectors that learning keeps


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


def model_findings(model: Model) -> Findings:
    """The findings that need no data."""
    declared = {variable.name for variable in model.declared}
    edges = sum(child in declared for _, child in model.edges())
    return Findings(kind=model.file_kind, variables=len(model.declared), edges=edges, complete=not model.unset())


def data_findings(loaded: Loaded, options: FitOptions) -> Findings:
    """All the findings, for a model and its data."""
    # One step meets whatever a fit would: an impossible case, a piece that is too wide, collinear parents.
    one_step = replace(options, max_iter=1, restarts=1)
    learner = learner_for(loaded.model, loaded.data, one_step, deadline=-math.inf)
    parameters = learner.learn().parameters
    cost = learner.cost()
    missing = missingness(loaded)
    cases = loaded.data.local
    assert cases is not None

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
    return findings
