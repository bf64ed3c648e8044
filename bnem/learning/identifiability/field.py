"""Which of a field's variables have marginals that others could replace.

Many weights give a field the same distribution. So a flat direction counts only if it moves some clique's marginal.
"""

import numpy as np

from bnem.arrays import Bools
from bnem.inference.blank_risks import blank_risks
from bnem.inference.shards import Dataset
from bnem.learning.identifiability.samples import Sample, each_pattern, real_sample, showing
from bnem.learning.identifiability.sketch import EXACTLY_FLAT, Groups, GroupScore, Sketch, counts_by_sweeping
from bnem.learning.markov.problem import FieldProblem

_CASES_PER_WEIGHT = 20
_LEAST_CASES = 2000
_RANDOM_WEIGHT = 1.0  # the standard deviation
_NUDGE = 1e-4  # in a weight
_MOVED = 1e-6  # the change in a marginal, for a change of 1 in the weights


def unidentified_in_field(problem: FieldProblem, data: Dataset, hidden: list[str], never_shown: Bools) -> list[str]:
    """Judged at a random point, from made-up cases that have the data's blanks and show no cell of `never_shown`."""
    parameters = problem.parameters
    random = np.random.default_rng(0)  # the answer does not depend on it
    point = random.normal(0, _RANDOM_WEIGHT, parameters.size)
    model = problem.distribution(point)
    sample = _simulated(problem, data, never_shown, random)
    groups = Groups.of(sample.block.size, parameters.size, random)
    expected = parameters.moments(model.marginals)
    one_factor = parameters.structure.span(0)

    scores = []
    for counts in counts_by_sweeping(parameters.structure, sample, model.tables, groups, data.resources.memory):
        cases = counts[one_factor].sum()
        scores.append(GroupScore(parameters.moments(counts) - cases * expected, np.full(parameters.size, cases)))
    sketch = Sketch(scores, groups, parameters.size)
    weights = np.arange(parameters.size)
    directions = sketch.flat_directions(weights, EXACTLY_FLAT)
    if not len(directions):
        return []
    counts = problem.data_engine.expect(model.tables).counts
    if len(sketch.sloping_part(directions, weights, parameters.moments(counts) - problem.cases * expected)):
        return []  # some rare case that the sample lacks pins what seemed flat

    move = random.normal(size=len(directions)) @ directions / sketch.scales
    move *= _NUDGE / np.abs(move).max()
    change = problem.distribution(point + move).marginals - problem.distribution(point - move).marginals
    named: set[str] = set()
    for clique, span in zip(parameters.field.cliques, parameters.spans):
        if np.abs(change[span.cells]).max() > _MOVED * _NUDGE:
            named |= set(clique.variables).intersection(hidden) or set(clique.variables)
    return [name for name in parameters.field.variables if name in named]


def _simulated(problem: FieldProblem, data: Dataset, never_shown: Bools, random: np.random.Generator) -> Sample:
    structure = problem.parameters.structure
    size = max(_CASES_PER_WEIGHT * problem.parameters.size, _LEAST_CASES)
    real = real_sample(data, blank_risks(problem.parameters.field), size, distinct=True)
    patterns = each_pattern(real, size, covariates=[])
    states = random.integers(np.array(structure.sizes)[:, None], size=patterns.values.shape)
    codes = showing(patterns, real.subsets, states)
    allowed = np.ones(size, bool)
    for span, whole, cells in structure.observed_cells(codes):
        allowed &= ~(whole & never_shown[span][cells])
    return real._replace(block=patterns._replace(values=codes).select(allowed), whole=False)
