"""The ordinal family, with proportional odds: logit P(state k or lower) = cutpoint k − weights · inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bnem import fields
from bnem.arrays import Floats, Ints
from bnem.errors import KeyPath, Problem, invalid, listing
from bnem.families.base import Summary, Term
from bnem.families.regression import Design, StateRegression
from bnem.fields import ESTIMATE, Ends, Fields

_NARROWEST_GAP = 1e-12  # between cutpoints, so that they still rise after rounding when a state has no cases


@dataclass(frozen=True, eq=False)
class Ordinal(StateRegression):
    """Ordinal logistic regression. Its intercepts are rising cutpoints, and a positive weight favours higher states."""

    key: ClassVar[str] = "ordinal"
    parameter_keys: ClassVar[tuple[str, ...]] = ("cutpoints", "weights")
    file_keys: ClassVar[tuple[str, ...]] = ("ridge", "fixed", *parameter_keys, "counts", "no_data", "ci")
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

        # [parameter, row]: how the upper bound, the lower bound and the width change with each parameter
        cutpoints = np.arange(len(self.intercepts))[:, None]
        of_high = np.vstack([cutpoints == states, -inputs])
        of_low = np.vstack([cutpoints == states - 1, -inputs])
        of_width = of_high - of_low

        gradient = of_high @ (cases * (1 - below_high)) - of_low @ (cases * below_low) + of_width @ (cases * narrowness)
        information = (of_high * (cases * below_high * (1 - below_high))) @ of_high.T
        information += (of_low * (cases * below_low * (1 - below_low))) @ of_low.T
        information += (of_width * (cases * narrowness * (1 + narrowness))) @ of_width.T
        return gradient, information

    def terms(self) -> list[Term]:
        cutpoints = [Term("cutpoint", {}, state) for state in self.node.states[:-1]]
        return cutpoints + [own.term() for own in Design(self.node).inputs]

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        if (np.diff(self.intercepts) <= 0).any():
            yield Problem(f"the cutpoints of {self.node.name} must rise.", path=(*self.node.path, "cutpoints"))

    def orders_states(self, variable: str) -> bool:
        return variable == self.node.name

    def read_parameters(self, given: Fields, path: KeyPath, ends: Ends) -> list[Floats]:
        states, own_path = self.node.states, (*path, "cutpoints")
        listed = fields.items(given.get("cutpoints"), own_path) or [None] * (len(states) - 1)
        if len(listed) != len(states) - 1:
            message = f"has {len(listed)} entries, but must have one after each state but the last: {listing(states)}."
            raise invalid(own_path, f"{fields.label(own_path)} {message}")
        cutpoints = [fields.entry(value, (*own_path, at), ends) for at, value in enumerate(listed)]
        if ends == ESTIMATE and 0 < np.isnan(cutpoints).sum() < len(cutpoints):
            raise invalid(own_path, f"{fields.label(own_path)} must give all the cutpoints, or none.")
        return cutpoints + Design(self.node).read_weights(given.get("weights"), (*path, "weights"), ends)

    def written_parameters(self, parameters: Floats) -> dict[str, object]:
        cutpoints, weights = np.split(parameters, [len(self.intercepts)])
        return {
            "cutpoints": list(map(fields.written_entry, cutpoints)),
            "weights": Design(self.node).written_weights(weights),
        }

    def summary(self) -> Summary:
        summary = super().summary()
        return summary._replace(notes=["log odds of a higher state", *summary.notes])

    def _label(self, term: Term) -> str:
        if term.parameter != "cutpoint":
            return super()._label(term)
        states = self.node.states
        return f"cutpoint {term.state} | {states[states.index(str(term.state)) + 1]}"


def _log_sigmoid(values: Floats) -> Floats:
    return -np.logaddexp(0, -values)
