"""The logistic family: log P(state) / P(first state) = intercept + weights · inputs."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from bnem import fields
from bnem.arrays import Floats, Ints
from bnem.errors import KeyPath
from bnem.families.base import Orders, Summary, Term
from bnem.families.regression import Design, StateRegression, against_first
from bnem.fields import Ends, Fields

_CELLS_AT_ONCE = 100_000


@dataclass(frozen=True, eq=False)
class Logistic(StateRegression):
    """Multinomial logistic regression. Each state but the first has an intercept and a row of weights."""

    key: ClassVar[str] = "logistic"
    parameter_keys: ClassVar[tuple[str, ...]] = ("log_odds",)
    file_keys: ClassVar[tuple[str, ...]] = ("ridge", "fixed", *parameter_keys, "counts", "no_data", "ci")
    weight_sign: ClassVar[int] = 1

    @staticmethod
    def predictors(states: int) -> int:
        return states - 1

    def log_probabilities(self, inputs: Floats) -> Floats:
        logits = np.zeros((len(self.intercepts) + 1, inputs.shape[1]))
        np.matmul(self.weights, inputs, out=logits[1:])
        logits[1:] += self.intercepts[:, None]
        logits -= logits.max(axis=0)
        logits -= np.log(np.exp(logits).sum(axis=0))
        return logits

    def derivatives(self, inputs: Floats, states: Ints, cases: Floats) -> tuple[Floats, Floats]:
        """With x = (1, inputs): for state a, Σ ([state is a] − pₐ) x; and for a and b, Σ pₐ ([a is b] − p_b) x x'."""
        others = len(self.intercepts)
        p = np.exp(self.log_probabilities(inputs)[1:])
        x = np.vstack([np.ones(len(cases)), inputs])
        surprise = (states == np.arange(1, others + 1)[:, None]) - p
        gradient = (surprise * cases) @ x.T
        information = np.zeros((others, len(x), others, len(x)))
        at_once = max(_CELLS_AT_ONCE // gradient.size, len(x))
        for start in range(0, len(cases) * (others > 1), at_once):  # every pair of states in one product
            part = slice(start, start + at_once)
            spread = (p[:, None, part] * x[:, part]).reshape(gradient.size, -1)
            information -= ((spread * cases[part]) @ spread.T).reshape(information.shape)
        for a in range(others):
            information[a, :, a, :] = (x * (cases * p[a] * (1 - p[a]))) @ x.T
        by_state = np.arange(gradient.size).reshape(gradient.shape)
        intercepts_first = np.concatenate([by_state[:, 0], by_state[:, 1:].ravel()])
        square = information.reshape(gradient.size, gradient.size)
        return gradient.ravel()[intercepts_first], square[np.ix_(intercepts_first, intercepts_first)]

    @property
    def has_edge_score(self) -> bool:
        return True

    def terms(self) -> list[Term]:
        states, inputs = self.node.states[1:], Design(self.node).inputs
        return [Term("intercept", {}, state) for state in states] + [
            own.term(state) for state in states for own in inputs
        ]

    def orders_states(self, variable: str) -> bool:
        return False

    def relabelled(self, orders: Orders) -> Self:
        family, name = super().relabelled(orders), self.node.name
        if name not in orders:
            return family
        rows = np.column_stack([family.intercepts, family.weights])
        rows = np.vstack([np.zeros(rows.shape[1]), rows])[orders[name]]
        from_first = rows[1:] - rows[0]
        counts = None if family.counts is None else family.counts[orders[name]]
        return replace(family, intercepts=from_first[:, 0], weights=from_first[:, 1:], counts=counts)

    def read_parameters(self, given: Fields, path: KeyPath, ends: Ends) -> list[Floats]:
        path, design = (*path, "log_odds"), Design(self.node)
        by_state = against_first(given.get("log_odds"), path, self.node.states)
        intercepts, weights = [], []
        for state in self.node.states[1:]:
            entries = fields.mapping(by_state.get(state), (*path, state), ("intercept", "weights"))
            intercepts.append(fields.entry(entries.get("intercept"), (*path, state, "intercept"), ends))
            weights += design.read_weights(entries.get("weights"), (*path, state, "weights"), ends)
        return intercepts + weights

    def written_parameters(self, parameters: Floats) -> dict[str, object]:
        states, design = self.node.states[1:], Design(self.node)
        weights = parameters[len(states) :].reshape(*self.weights.shape, *parameters.shape[1:])
        log_odds = {
            state: {"intercept": fields.written_entry(intercept), "weights": design.written_weights(own)}
            for state, intercept, own in zip(states, parameters, weights)
        }
        return {"log_odds": log_odds}

    def summary(self) -> Summary:
        """With more than two states, the lines are grouped by state."""
        summary, states = super().summary(), self.node.states
        if len(states) <= 2:
            return summary._replace(notes=[f"log odds of {states[-1]} against {states[0]}", *summary.notes])
        lines = [
            line._replace(labels=[str(term.state), *line.labels]) for term, line in zip(self.terms(), summary.lines)
        ]
        return summary._replace(
            notes=[f"log odds of each state against {states[0]}", *summary.notes],
            labels=[self.node.name, *summary.labels],
            lines=sorted(lines, key=lambda line: states.index(line.labels[0])),
        )
