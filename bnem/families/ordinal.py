"""The ordinal family, with proportional odds: logit P(state k or lower) = cutpoint k − weights · inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.errors import Problem
from bnem.families.base import Term
from bnem.families.regression import Design, StateRegression, weight_term

if TYPE_CHECKING:
    from bnem.model.network import BayesianNetwork

_NARROWEST_GAP = 1e-12  # between cutpoints, so that they still rise after rounding when a state has no cases


@dataclass(frozen=True, eq=False)
class Ordinal(StateRegression):
    """Its intercepts are the cutpoints, which rise. A positive weight favours the higher states."""

    key: ClassVar[str] = "ordinal"
    weight_sign: ClassVar[int] = -1

    @staticmethod
    def predictors(states: int) -> int:
        return 1

    @staticmethod
    def free_intercepts(intercepts: Floats) -> Floats:
        """The first cutpoint, and the logs of the gaps after it."""
        return np.concatenate([intercepts[:1], np.log(np.diff(intercepts))])

    @staticmethod
    def intercepts_of(free: Floats) -> tuple[Floats, Floats]:
        gaps = np.maximum(np.exp(free[1:]), _NARROWEST_GAP)
        cutpoints = np.cumsum(np.concatenate([free[:1], gaps]))
        return cutpoints, np.tri(len(free)) * np.concatenate([np.ones_like(free[:1]), gaps])

    @staticmethod
    def neutral_intercepts(states: int) -> Floats:
        below = np.arange(1, states)
        return np.log(below / (states - below))

    def _bounds(self) -> Floats:
        return np.concatenate([[-np.inf], self.intercepts, [np.inf]])

    def log_probabilities(self, inputs: Floats) -> Floats:
        """σ(high) − σ(low) is σ(high) σ(−low) (1 − exp(low − high)), a form that loses no digits."""
        bounds = self._bounds()[:, None] - self.weights @ inputs
        widths = np.diff(self._bounds())[:, None]
        return _log_sigmoid(bounds[1:]) + _log_sigmoid(-bounds[:-1]) + np.log(-np.expm1(-widths))

    def derivatives(self, inputs: Floats, states: Ints, cases: Floats) -> tuple[Floats, Floats]:
        """Each of the three factors of `log_probabilities` adds its own terms."""
        bounds = self._bounds()
        predictor = (self.weights @ inputs)[0]
        below_high = np.exp(_log_sigmoid(bounds[states + 1] - predictor))
        below_low = np.exp(_log_sigmoid(bounds[states] - predictor))
        narrowness = (1 / np.expm1(np.diff(bounds)))[states]

        # [number, row]: how the upper bound, the lower bound and the width change with each number
        cutpoints = np.arange(len(self.intercepts))[:, None]
        of_high = np.vstack([cutpoints == states, -inputs])
        of_low = np.vstack([cutpoints == states - 1, -inputs])
        of_width = of_high - of_low

        gradient = of_high @ (cases * (1 - below_high)) - of_low @ (cases * below_low) + of_width @ (cases * narrowness)
        information = (of_high * (cases * below_high * (1 - below_high))) @ of_high.T
        information += (of_low * (cases * below_low * (1 - below_low))) @ of_low.T
        information += (of_width * (cases * narrowness * (1 + narrowness))) @ of_width.T
        return gradient, information

    def terms(self, network: "BayesianNetwork", name: str) -> list[Term]:
        cutpoints = [Term("cutpoint", {}, state) for state in network.variables[name].states[:-1]]
        return cutpoints + [weight_term(own) for own in Design(network, name).inputs]

    def faults(self, network: "BayesianNetwork", name: str) -> Iterator[Problem]:
        yield from super().faults(network, name)
        if (np.diff(self.intercepts) <= 0).any():
            yield Problem(f"the cutpoints of {name} must rise.", path=("variables", name, "cutpoints"))

    def orders_states(self, name: str, variable: str) -> bool:
        return variable == name


def _log_sigmoid(values: Floats) -> Floats:
    return -np.logaddexp(0, -values)
