"""The logistic family: log P(state) / P(first state) = intercept + weights · inputs."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.families.base import Orders, Term
from bnem.families.regression import Design, StateRegression, weight_term

if TYPE_CHECKING:
    from bnem.model.network import BayesianNetwork


@dataclass(frozen=True, eq=False)
class Logistic(StateRegression):
    """Each state but the first has an intercept and a row of weights."""

    key: ClassVar[str] = "logistic"
    weight_sign: ClassVar[int] = 1

    @staticmethod
    def predictors(states: int) -> int:
        return states - 1

    def log_probabilities(self, inputs: Floats) -> Floats:
        logits = np.zeros((len(self.intercepts) + 1, inputs.shape[1]))
        logits[1:] = self.intercepts[:, None] + self.weights @ inputs
        logits -= logits.max(axis=0)
        return logits - np.log(np.exp(logits).sum(axis=0))

    def derivatives(self, inputs: Floats, states: Ints, cases: Floats) -> tuple[Floats, Floats]:
        """With x = (1, inputs): for state a, Σ ([state is a] − pₐ) x; and for a and b, Σ pₐ ([a is b] − p_b) x x'."""
        others = len(self.intercepts)
        p = np.exp(self.log_probabilities(inputs)[1:])
        x = np.vstack([np.ones(len(cases)), inputs])
        surprise = (states == np.arange(1, others + 1)[:, None]) - p
        gradient = (surprise * cases) @ x.T
        information = np.empty((others, len(x), others, len(x)))
        for a in range(others):
            for b in range(a + 1):
                curvature = cases * p[a] * ((a == b) - p[b])
                information[a, :, b, :] = information[b, :, a, :] = (x * curvature) @ x.T
        by_state = np.arange(gradient.size).reshape(gradient.shape)
        intercepts_first = np.concatenate([by_state[:, 0], by_state[:, 1:].ravel()])
        square = information.reshape(gradient.size, gradient.size)
        return gradient.ravel()[intercepts_first], square[np.ix_(intercepts_first, intercepts_first)]

    def terms(self, network: "BayesianNetwork", name: str) -> list[Term]:
        states = network.variables[name].states[1:]
        inputs = Design(network, name).inputs
        intercepts = [Term("intercept", {}, state) for state in states]
        return intercepts + [weight_term(own, state) for state in states for own in inputs]

    def relabelled(self, network: "BayesianNetwork", name: str, orders: Orders) -> Self:
        family = super().relabelled(network, name, orders)
        if name not in orders:
            return family
        rows = np.column_stack([family.intercepts, family.weights])
        rows = np.vstack([np.zeros(rows.shape[1]), rows])[orders[name]]
        from_first = rows[1:] - rows[0]
        counts = None if family.counts is None else family.counts[orders[name]]
        return replace(family, intercepts=from_first[:, 0], weights=from_first[:, 1:], counts=counts)
