"""How each family stands in a model file: one module for each, listed here."""

import importlib
from typing import Protocol, cast

from bnem.errors import KeyPath
from bnem.families.base import Family
from bnem.model.network import BayesianNetwork
from bnem.modelfile.fields import Fields

_MODULES = {
    "table": "table",
    "gaussian": "gaussian",
    "logistic": "regression",
    "ordinal": "regression",
    "noisy-or": "noisy_max",
    "noisy-max": "noisy_max",
    "covariate": "covariate",
}
FAMILY_NAMES = tuple(name for name in _MODULES if name != "covariate")  # what `family` may say


class FamilyFile(Protocol):
    """What such a module has."""

    def keys(self, family: str) -> tuple[str, ...]:
        """What a variable of this family may have, beside the keys that all have."""

    def declare(self, family: str, given: Fields, path: KeyPath) -> Family | None:
        """The family with its settings and no numbers. None for a table, which is the default."""

    def read(self, network: BayesianNetwork, name: str, given: Fields) -> Family | None:
        """The family with the numbers that the variable's keys give, or None if they give none."""

    def write(self, network: BayesianNetwork, name: str) -> dict[str, object]:
        """The keys that hold the family's settings and numbers."""


def family_file(family: str) -> FamilyFile:
    """A family is imported only if a model has it."""
    return cast(FamilyFile, importlib.import_module(f"{__name__}.{_MODULES[family]}"))
