"""A covariate: a variable with no distribution, on which the model is conditional."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NoReturn

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError, Problem
from bnem.families.base import Family, Orders, Prior, Scope, Term, Units

if TYPE_CHECKING:
    from bnem.model.network import BayesianNetwork


@dataclass(frozen=True, eq=False)
class Covariate(Family):
    """It has no numbers and lowers to nothing, so it adds nothing to the likelihood or to the parameters."""

    key: ClassVar[str] = "covariate"
    ci = None

    # How a number lay in the data, on the model's scale. They only say where two models are to be compared.
    mean: float | None = None
    sd: float | None = None

    @property
    def complete(self) -> bool:
        return True

    def unlearned(self) -> "Covariate":
        return self

    def numbers(self) -> Floats:
        return np.zeros(0)

    def with_numbers(self, numbers: Floats) -> "Covariate":
        return self

    def terms(self, network: "BayesianNetwork", name: str) -> list[Term]:
        return []

    def faults(self, network: "BayesianNetwork", name: str) -> Iterator[Problem]:
        variable = network.variables[name]
        if variable.parents:
            message = f"variable {name} is a covariate, so it has no distribution and can have no parents."
            yield Problem(f"{message} Remove them, or remove `covariate`.", path=("variables", name, "parents"))
        if variable.latent:
            message = f"variable {name} is a covariate, which every case must observe, so it cannot be latent."
            yield Problem(message, path=("variables", name, "latent"))

    def distribution(self, network: "BayesianNetwork", name: str, values: Mapping[str, Floats], cases: int) -> Floats:
        raise BnemError(
            f"The covariate {name} has no distribution to draw it from. Put its values in a file, "
            "and draw the other columns with `bnem impute --draws 1`."
        )

    def scopes(self, network: "BayesianNetwork", name: str) -> list[Scope]:
        return []

    def factors(self, network: "BayesianNetwork", name: str) -> Floats:
        return np.zeros(0)

    def relabelled(self, network: "BayesianNetwork", name: str, orders: Orders) -> "Covariate":
        return self

    @classmethod
    def parameters(cls, network: "BayesianNetwork", names: Sequence[str], prior: Prior, units: Units) -> NoReturn:
        raise AssertionError("covariates are left out of learning")
