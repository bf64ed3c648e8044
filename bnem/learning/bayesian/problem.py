"""EM for a Bayesian network. The engine does the E-step, and each family does its own M-step."""

from collections.abc import Iterator

import numpy as np

from bnem.arrays import Floats
from bnem.inference.engine import Engine, Expectation
from bnem.learning.bayesian.parameters import NetworkParameters
from bnem.learning.problem import Estimate, Problem, Slope


class NetworkProblem(Problem[Floats]):
    """Its statistics are the expected counts of the factors' cells."""

    def __init__(self, parameters: NetworkParameters, engine: Engine, least_gain: float | None = None) -> None:
        """A small probability whose growth could gain `least_gain` keeps the climb going. With None, none does."""
        self.parameters = parameters
        self.shares = parameters.shares
        self.engine = engine
        self.least_gain = least_gain

    def e_step(self, point: Floats) -> Estimate[Floats]:
        """L(θ) = Σᵢ wᵢ log P(oᵢ), and for each factor j, nⱼ(x, u) = Σᵢ wᵢ P(xⱼ = x, parents = u | oᵢ)."""
        return self.estimate(point, self.engine.expect(self.parameters.factors(point)))

    def estimate(self, point: Floats, expectation: Expectation) -> Estimate[Floats]:
        log_likelihood, counts = expectation
        return Estimate(point, log_likelihood, log_likelihood + self.parameters.log_prior(point), counts)

    def m_step(self, estimate: Estimate[Floats]) -> Floats:
        """Maximise Σⱼ Σ nⱼ(x, u) log θⱼ(x | u) + log prior(θ), a sum in which each family has its own terms."""
        point, counts = estimate.point, estimate.statistics
        return np.concatenate([family.m_step(point[span], counts[cells]) for family, span, cells in self.shares])

    def slope(self, estimate: Estimate[Floats], successor: Floats) -> Slope:
        point, counts = estimate.point, estimate.statistics
        gradients = [
            family.gradient(point[span], counts[cells], successor[span]) for family, span, cells in self.shares
        ]
        position = self._coordinates(point)
        return Slope(position, np.concatenate(gradients), self._coordinates(successor) - position)

    def _coordinates(self, point: Floats) -> Floats:
        return np.concatenate([family.coordinates(point[span]) for family, span, _ in self.shares])

    def moved(self, successor: Floats, slope: Slope, move: Floats) -> Floats:
        target = slope.position + move * min(family.safe_share(move[span]) for family, span, _ in self.shares)
        return np.concatenate([family.point_at(target[span], successor[span]) for family, span, _ in self.shares])

    def retreat(self, estimate: Estimate[Floats], successor: Floats) -> Floats | None:
        newton_spans = [span for family, span, _ in self.shares if family.may_overshoot]
        if not newton_spans:
            return None
        shorter = successor.copy()
        for span in newton_spans:
            shorter[span] = (estimate.point[span] + successor[span]) / 2
        return shorter

    def settled(self, estimate: Estimate[Floats], successor: Floats) -> bool:
        if self.least_gain is None:
            return True
        point, counts = estimate.point, estimate.statistics
        return all(
            family.settled(point[span], counts[cells], successor[span], self.least_gain)
            for family, span, cells in self.shares
        )

    def lifts(self, estimate: Estimate[Floats], successor: Floats) -> Iterator[Floats]:
        point, counts = estimate.point, estimate.statistics
        for family, span, cells in self.shares:
            for own in family.lifts(point[span], counts[cells], successor[span], self.least_gain or 0):
                lifted = successor.copy()
                lifted[span] = own
                yield lifted
