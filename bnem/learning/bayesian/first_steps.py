"""A continuous variable's distribution in the first step, which few sequences cannot tell."""

from dataclasses import replace

import numpy as np

from bnem.families.base import Units
from bnem.inference.shards import Dataset
from bnem.model.network import BayesianNetwork

FEWEST_SEQUENCES = 10


def with_first_steps_held(template: BayesianNetwork, units: Units, data: Dataset) -> BayesianNetwork:
    """With fewer sequences, a first step keeps the parameters that it was given, or else takes its whole column's.

    One first value would otherwise make its variance 0 and the likelihood infinite.
    """
    if data.summary.weight >= FEWEST_SEQUENCES:
        return template
    variables = dict(template.variables)
    families = dict(template.families)
    for name in template.continuous:
        variable, family = template.variables[name], template.family(name)
        if variable.stands_for is None or variable.covariate:
            continue
        variables[name] = replace(variable, fixed=True)
        if not family.complete:
            of_column = {"intercept": units[name].centre, "variance": units[name].scale ** 2}
            families[name] = family.with_parameters(
                np.array([of_column.get(own.parameter, 0) for own in family.terms()])
            )
    return replace(template, variables=variables, families=families)
