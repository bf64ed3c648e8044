"""Whether a field's likelihood has a finite maximum.

With any smoothing at all it has one. So the field is fitted with a hundredth of a pseudo-case, and again with a
hundred times less. A finite maximum hardly notices. Otherwise some joint state falls about a hundredfold.
"""

import math
from dataclasses import replace

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.inference.structure import scaled_potentials
from bnem.learning.em import climb
from bnem.learning.markov.parameters import NEARLY_ZERO_LOG
from bnem.learning.markov.problem import Distribution, FieldProblem, Margins
from bnem.learning.problem import Estimate
from bnem.learning.run import Limits

# The two extra fits are made only if the moments nearly match, and some clique's potentials are far apart.
_NEARLY_MATCHED = 1e-3  # the largest gap in a moment
_SUSPECT_RANGE = 3  # of a clique's log-potentials

# In units of the lightest case.
_MORE_SMOOTHING = 1e-2
_LESS_SMOOTHING = 1e-4
_EMPTY_MARGIN = 0.1

_PROBE_PASSES = 200
_PROBE_RESOLUTION = 20  # the extra fits match moments to this part of the pseudo-cases' share of the data
_LEAST_TOLERANCE = 1e-14  # below it lies only rounding
_SHARPNESS = 5  # a joint state counts in proportion to this power of its fall, so that the worst ones decide
_RUNAWAY_FALL = 2  # in a log-probability: between the 0 of a finite maximum and log 100 = 4.6


def runs_away(problem: FieldProblem, final: Estimate[Margins], lightest_case: float) -> bool:
    """Whether the likelihood keeps rising, beyond `final`, as some potentials go to 0 or infinity."""
    if not _suspect(problem, final):
        return False
    start = np.where(np.isfinite(final.point), final.point, NEARLY_ZERO_LOG) / 2  # back from where it may have run
    more = _smoothed_fit(problem, start, _MORE_SMOOTHING * lightest_case)
    less = _smoothed_fit(problem, more.point, _LESS_SMOOTHING * lightest_case)
    compared = ~_empty_margins(problem, final, lightest_case)
    return _worst_fall(problem, more.statistics.model, less.statistics.model, compared) > _RUNAWAY_FALL


def _suspect(problem: FieldProblem, final: Estimate[Margins]) -> bool:
    if problem.ess or problem.gap(final) > _NEARLY_MATCHED:
        return False
    by_clique = problem.parameters.structure.split(problem.parameters.log_potentials(final.point))
    return any(np.ptp(logs[np.isfinite(logs)]) >= _SUSPECT_RANGE for logs in by_clique)


def _smoothed_fit(problem: FieldProblem, start: Floats, ess: float) -> Estimate[Margins]:
    tolerance = max(ess / problem.cases / _PROBE_RESOLUTION, _LEAST_TOLERANCE)
    limits = Limits(gain=math.inf, max_iter=_PROBE_PASSES, deadline=problem.deadline)
    return climb(replace(problem, ess=ess, tolerance=tolerance), start, limits).final


def _empty_margins(problem: FieldProblem, final: Estimate[Margins], lightest_case: float) -> Bools:
    """[cell]: whether it is in a free table and holds no case. Its going to 0 is an ordinary answer."""
    counts = final.statistics.model.marginals * problem.cases
    empty = np.zeros(len(counts), bool)
    for span in problem.parameters.spans:
        if span.features is None:
            empty[span.cells] = counts[span.cells] <= _EMPTY_MARGIN * lightest_case
    return empty


def _worst_fall(problem: FieldProblem, before: Distribution, after: Distribution, compared: Bools) -> float:
    """About the most that a joint state's log-probability falls, among those that lie in `compared` cells alone."""
    compared = compared & (before.tables > 0) & (after.tables > 0)
    falls = np.log(np.where(compared, before.tables, 1)) - np.log(np.where(compared, after.tables, 1))  # [cell]
    # A joint state's fall is a sum over its cells, so a field with the falls as log-potentials finds the worst states.
    sharpened, _ = scaled_potentials(problem.parameters.structure, np.where(compared, _SHARPNESS * falls, -math.inf))
    log_sum, marginals_of_worst = problem.blank_engine.expect(sharpened)
    if not math.isfinite(log_sum):  # no joint state is left to compare
        return 0.0
    return float(marginals_of_worst @ falls - before.log_sum + after.log_sum)
