"""A number's distribution in the first step, which few sequences cannot tell."""

from dataclasses import replace

import numpy as np

from bnem.families.base import Units
from bnem.families.gaussian import INTERCEPT, VARIANCE, Gaussian
from bnem.inference.shards import Dataset
from bnem.model.network import BayesianNetwork

FEWEST_SEQUENCES = 10


def with_first_steps_held(template: BayesianNetwork, units: Units, data: Dataset) -> BayesianNetwork:
    """With fewer sequences, a first step keeps the numbers that it was given, or else takes its whole column's.

    One first value would otherwise make its variance 0 and the likelihood infinite.
    """
    if data.summary.weight >= FEWEST_SEQUENCES:
        return template
    variables = dict(template.variables)
    families = dict(template.families)
    for name, variable in template.variables.items():
        family = template.family(name)
        if variable.stands_for is None or not isinstance(family, Gaussian):
            continue
        variables[name] = replace(variable, fixed=True)
        if not family.complete:
            rows = np.zeros((template.cells(template.discrete_parents(name)), len(template.numeric_parents(name)) + 2))
            rows[:, INTERCEPT] = units[name].centre
            rows[:, VARIANCE] = units[name].scale ** 2
            families[name] = replace(family, rows=rows)
    return replace(template, variables=variables, families=families)
