"""Families: the ways in which a variable of a Bayesian network can depend on its parents.

A family is one module here and one line of the table below. `base.py` says what it provides.
"""

import functools
import pkgutil

from bnem.families.base import Family
from bnem.families.covariate import Covariate

FAMILIES = {
    "table": "bnem.families.table:Table",
    "gaussian": "bnem.families.gaussian:Gaussian",
    "logistic": "bnem.families.logistic:Logistic",
    "ordinal": "bnem.families.ordinal:Ordinal",
    "noisy-or": "bnem.families.noisy_max:NoisyOr",
    "noisy-max": "bnem.families.noisy_max:NoisyMax",
}
FAMILY_NAMES = FAMILIES.keys()  # what `family` may say in a model file


@functools.cache
def family_named(key: str) -> type[Family]:
    """The class of a family, or of a covariate. Its module is imported only when a model has it."""
    return Covariate if key == Covariate.key else pkgutil.resolve_name(FAMILIES[key])
