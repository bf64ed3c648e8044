"""Whether a field's likelihood has a finite maximum.

With any smoothing at all it has one. So the field is fitted with a hundredth of a pseudo-case, and again with a
hundred times less. A finite maximum hardly notices. Otherwise some joint state falls about a hundredfold.
"""

import math
from dataclasses import replace

import numpy as np

from bnem.inference.structure import scaled_potentials
from bnem.learning.em import Limits, climb
from bnem.learning.markov.problem import Distribution, FieldProblem
from bnem.learning.problem import Estimate

_PROBE_PASSES = 200
_SHARPNESS = 5


def runs_away(problem: FieldProblem, final: Estimate, lightest_case: float) -> bool:
    parameters = problem.parameters
    logs = parameters.structure.split(parameters.log_potentials(final.point))
    if problem.ess or problem.gap(final) > 1e-3 or max(np.ptp(own[np.isfinite(own)]) for own in logs) < 3:
        return False
    point = np.where(np.isfinite(final.point), final.point, -15) / 2  # back from where it may have run
    models: list[Distribution] = []
    for ess in (1e-2 * lightest_case, 1e-4 * lightest_case):
        smoothed = replace(problem, ess=ess, tolerance=max(ess / problem.cases / 20, 1e-14))
        found = climb(smoothed, point, Limits(math.inf, _PROBE_PASSES, problem.deadline)).final
        point, models = found.point, [*models, found.statistics.model]
    before, after = models

    # A free table's cell may go to 0 with its margin. That is an ordinary answer, so such cells are left out.
    kept = (before.tables > 0) & (after.tables > 0)
    for block in (block for block in parameters.blocks if block.features is None):
        kept[block.cells] &= final.statistics.model.marginals[block.cells] * problem.cases > lightest_case / 10
    fall = np.log(np.where(kept, before.tables, 1)) - np.log(np.where(kept, after.tables, 1))
    sharpened, _ = scaled_potentials(parameters.structure, np.where(kept, _SHARPNESS * fall, -math.inf))
    log_sum, worst_states = problem.blank_engine.expect(sharpened)
    return math.isfinite(log_sum) and worst_states @ fall - before.log_sum + after.log_sum > 2
