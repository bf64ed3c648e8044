"""Linear-Gaussian networks."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bnem.arrays import Floats
from bnem.errors import Fault
from bnem.model.base import Model

if TYPE_CHECKING:
    from bnem.model.network import BayesianNetwork

MAX_GAUSSIAN_VARIABLES = 2000


@dataclass(frozen=True)
class Regression:
    """variable = intercept + weights . parents + noise of this variance. None marks what is not given."""

    intercept: float | None = None
    weights: tuple[float | None, ...] = ()  # one for each parent
    variance: float | None = None
    ci: Floats | None = field(
        default=None, compare=False
    )  # [the weights, the intercept and the variance; low and high]

    @property
    def complete(self) -> bool:
        return None not in (self.intercept, self.variance, *self.weights)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GaussianNetwork(Model):
    """A network of numeric variables, each a linear regression on its parents with normal noise."""

    kind: ClassVar[str] = "gaussian"
    regressions: Mapping[str, Regression] = field(default_factory=dict)

    def regression(self, name: str) -> Regression:
        """A variable's regression, even if the model gives none of its numbers."""
        if name in self.regressions:
            return self.regressions[name]
        return Regression(weights=tuple(None for _ in self.variables[name].parents))

    def as_network(self) -> "BayesianNetwork":
        """The same model as a Bayesian network of Gaussian families, which is how it is learned."""
        from bnem.families.gaussian import Gaussian
        from bnem.model.network import BayesianNetwork

        families = {}
        for name in self.variables:
            own = self.regression(name)
            families[name] = Gaussian(rows=np.array([[*own.weights, own.intercept, own.variance]], float), ci=own.ci)
        variables = {name: replace(variable, numeric=True) for name, variable in self.variables.items()}
        return BayesianNetwork(
            variables=variables,
            families=families,
            name=self.name,
            fit=self.fit,
            replicates=self.replicates,
            unidentified=self.unidentified,
        )

    def with_families(self, network: "BayesianNetwork") -> "GaussianNetwork":
        """The inverse of `as_network`, for a network that has all its numbers."""
        regressions = {}
        for name in self.variables:
            family = network.family(name)
            *weights, intercept, variance = family.numbers().tolist()
            regressions[name] = Regression(intercept, tuple(weights), variance, family.ci)
        return replace(self, regressions=regressions, replicates=network.replicates, unidentified=network.unidentified)

    def numbers(self) -> Floats:
        return self.as_network().numbers()

    def with_numbers(self, numbers: Floats) -> "GaussianNetwork":
        return self.with_families(self.as_network().with_numbers(numbers))

    def unset(self) -> list[str]:
        return [name for name in self.variables if not self.regression(name).complete]

    def _faults(self) -> Iterator[Fault]:
        if len(self.variables) > MAX_GAUSSIAN_VARIABLES:
            message = f"the network has {len(self.variables):,} variables; the limit is {MAX_GAUSSIAN_VARIABLES:,}."
            yield Fault(("variables",), message)
        for name, regression in self.regressions.items():
            if regression.variance is not None and not 0 < regression.variance < math.inf:
                message = f"variable {name} has the variance {regression.variance:g}, which must be positive."
                yield Fault(("variables", name, "variance"), message)
