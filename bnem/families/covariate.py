"""A covariate: a variable with no distribution, on which the model is conditional."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NoReturn, Self

import numpy as np

from bnem import fields
from bnem.arrays import Floats
from bnem.errors import BnemError, KeyPath, Problem
from bnem.families.base import Family, Prior, Scope, Term, Units
from bnem.fields import Fields


@dataclass(frozen=True, eq=False)
class Covariate(Family):
    """The family of a covariate. It has no parameters and lowers to nothing, so it adds nothing to the likelihood."""

    key: ClassVar[str] = "covariate"
    file_keys: ClassVar[tuple[str, ...]] = ("numeric", "log", "mean", "sd")

    # How a continuous one lay in the data, on the model's scale. They only say where two models are to be compared.
    mean: float | None = None
    sd: float | None = None

    def parameters(self) -> Floats:
        return np.zeros(0)

    def with_parameters(self, parameters: Floats) -> Self:
        return self

    def terms(self) -> list[Term]:
        return []

    def distribution(self, values: Mapping[str, Floats], cases: int) -> Floats:
        raise BnemError(
            f"The covariate {self.node.name} has no distribution to draw it from. Put its values in a file, "
            "and draw the other columns with `bnem impute --draws 1`."
        )

    @property
    def complete(self) -> bool:
        return True

    def faults(self) -> Iterator[Problem]:
        node = self.node
        if node.parents:
            message = f"variable {node.name} is a covariate, so it has no distribution and can have no parents."
            yield Problem(f"{message} Remove them, or remove `covariate`.", path=(*node.path, "parents"))
        if node.variable.latent:
            message = f"variable {node.name} is a covariate, which every case must observe, so it cannot be latent."
            yield Problem(message, path=(*node.path, "latent"))

    @classmethod
    def declared(cls, given: Fields, path: KeyPath) -> Self:
        return cls(fields.optional_number(given, "mean", path), fields.optional_number(given, "sd", path, 0))

    def read(self, given: Fields) -> None:
        return None

    def written(self) -> dict[str, object]:
        return {key: value for key, value in (("mean", self.mean), ("sd", self.sd)) if value is not None}

    def scopes(self) -> list[Scope]:
        return []

    def factors(self) -> Floats:
        return np.zeros(0)

    @property
    def factors_size(self) -> int:
        return 0

    @classmethod
    def learnable(cls, families: Sequence[Self], prior: Prior, units: Units) -> NoReturn:
        raise AssertionError("covariates are left out of learning")

    def unlearned(self) -> Self:
        return self

    def orders_states(self, variable: str) -> bool:
        return False
