"""Families: the ways in which a variable of a Bayesian network can depend on its parents.

A family is one module here and one line of the table below. `base.py` says what it provides.
"""

import pkgutil

from bnem.families.base import Family

_CLASSES = {
    "table": "table:Table",
    "gaussian": "gaussian:Gaussian",
    "logistic": "logistic:Logistic",
    "ordinal": "ordinal:Ordinal",
    "noisy-or": "noisy_max:NoisyOr",
    "noisy-max": "noisy_max:NoisyMax",
    "covariate": "covariate:Covariate",
}
FAMILY_NAMES = tuple(name for name in _CLASSES if name != "covariate")  # what `family` may say in a model file


def family_named(name: str) -> type[Family]:
    """The class of a family. Its module is imported only when a model has it."""
    return pkgutil.resolve_name(f"{__name__}.{_CLASSES[name]}")
