"""EM for a field. The M-step is one sweep of IPF, or a run of L-BFGS, towards the data's expected moments."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, weighted_log_sum
from bnem.inference.engine import Engine
from bnem.inference.structure import scaled_potentials
from bnem.learning.em import ImpossibleStart
from bnem.learning.markov.ipf import ipf
from bnem.learning.markov.lbfgs import lbfgs_move
from bnem.learning.markov.parameters import LONGEST_MOVE, FieldParameters
from bnem.learning.problem import Estimate, Problem, Slope

_WIDEST_UNIT = 1e5  # of a feature; in a wider one, rounding would keep a moment from ever meeting the tolerance
_SOLVER_MARGIN = 10  # the M-step matches moments this many times more closely than convergence asks
_SHARE_OF_GAP = 1e-3  # what L-BFGS may leave of the gap. With blanks the target will move, so more would be wasted.
# A tiny marginal is always within the tolerance, so it has to stop growing too: by less than this share of itself, or
# this many tolerances if that is more.
_SETTLED_GROWTH = 1e-3
_SETTLED_GROWTH_IN_TOLERANCES = 1e4


class Distribution(NamedTuple):
    """The field at one point."""

    tables: Floats  # [cell]: the potentials, scaled as an engine needs them
    log_sum: float  # of their product, over all joint states
    log_z: float  # the same, of the potentials before scaling
    marginals: Floats  # [cell]: its probability


class Margins(NamedTuple):
    """The two sets of clique marginals that agree at a maximum."""

    data: Floats  # [cell]: its expected share of the cases, pseudo-cases included
    model: Distribution


@dataclass
class FieldProblem(Problem[Margins]):
    parameters: FieldParameters
    data_engine: Engine  # over the cases
    blank_engine: Engine  # over one case that observes nothing, which gives Z and the model's marginals
    cases: float  # their total weight
    ess: float  # pseudo-cases, spread evenly over the joint states
    method: str  # "ipf" or "lbfgs"
    tolerance: float  # in a moment
    deadline: float = math.inf
    rounding = 1e-14  # the likelihood is a difference of two large sums

    def __post_init__(self) -> None:
        cell_counts = np.diff(self.parameters.structure.starts)
        self._pseudo_counts = self.ess / np.repeat(cell_counts, cell_counts)  # [cell]
        # [weight]: features are held with a range of 1, but their moments are judged in the user's units.
        self._units = np.clip(self.parameters.ranges, 1, _WIDEST_UNIT)

    def e_step(self, point: Floats) -> Estimate[Margins]:
        """The likelihood, and each cell's expected share of the cases:

        L       = sum over cases of weight * (log sum over hidden of the product of the potentials - log Z)
        data(c) = (sum over cases of weight * P(c | evidence) + pseudo-count(c)) / (cases + ess)
        """
        model = self.distribution(point)
        if model.log_sum == -math.inf:
            undefined = np.full(len(model.tables), np.nan)
            return Estimate(point, -math.inf, -math.inf, Margins(undefined, model))
        unnormalised, counts = self.data_engine.expect(model.tables)
        log_likelihood = unnormalised - self.cases * model.log_sum
        log_prior = weighted_log_sum(self._pseudo_counts, model.tables) - self.ess * model.log_sum
        shares = (counts + self._pseudo_counts) / (self.cases + self.ess)
        return Estimate(point, log_likelihood, log_likelihood + log_prior, Margins(shares, model))

    def m_step(self, estimate: Estimate[Margins]) -> Floats:
        """A point that lowers  F = log Z - weights . E_data[features],  or the same one if the moments match."""
        wanted, held = self._table_margins(estimate)
        zeros_are_exact = not held[wanted == 0].any()
        if zeros_are_exact and self.settled(estimate, estimate.point):
            return estimate.point
        if self.method == "ipf":
            return self._by_ipf(estimate)
        return self._by_lbfgs(estimate)

    def distribution(self, point: Floats) -> Distribution:
        tables, log_scale = scaled_potentials(self.parameters.structure, self.parameters.log_potentials(point))
        log_sum, marginals = self.blank_engine.expect(tables)
        return Distribution(tables, log_sum, log_sum + log_scale, marginals)

    def gap(self, estimate: Estimate[Margins]) -> float:
        """The largest difference between a moment of the data and that of the model."""
        data, model = estimate.statistics
        differences = self.parameters.moments(data - model.marginals)
        return float((np.abs(differences) * self._units).max(initial=0))

    def settled(self, estimate: Estimate[Margins], successor: Floats) -> bool:
        wanted, held = self._table_margins(estimate)
        growth = max(_SETTLED_GROWTH, _SETTLED_GROWTH_IN_TOLERANCES * self.tolerance)
        growing = (held > 0) & (wanted > (1 + growth) * held)
        return self.gap(estimate) <= self.tolerance and not growing.any()

    def slope(self, estimate: Estimate[Margins], successor: Floats) -> Slope:
        data, model = estimate.statistics
        finite = np.isfinite(estimate.point) & np.isfinite(successor)  # the rest are zero potentials
        position = np.where(finite, estimate.point, 0)
        gradient = (self.cases + self.ess) * self.parameters.moments(data - model.marginals)
        return Slope(position, np.where(finite, gradient, 0), np.where(finite, successor, 0) - position)

    def moved(self, successor: Floats, slope: Slope, move: Floats) -> Floats:
        shortened = move * LONGEST_MOVE / max(float(np.abs(move).max()), LONGEST_MOVE)
        return np.where(np.isfinite(successor), slope.position + shortened, successor)

    def _table_margins(self, estimate: Estimate[Margins]) -> tuple[Floats, Floats]:
        """The marginals of the data and of the model, in the cells of free tables alone."""
        data, model = estimate.statistics
        in_table = self.parameters.in_table
        return self.parameters.moments(data)[in_table], self.parameters.moments(model.marginals)[in_table]

    def _by_ipf(self, estimate: Estimate[Margins]) -> Floats:
        def marginals_at(point: Floats) -> Floats:
            fresh = self.distribution(point)
            if fresh.log_sum == -math.inf:
                raise ImpossibleStart(estimate.point)
            return fresh.marginals

        data, model = estimate.statistics
        tolerances = self.tolerance / _SOLVER_MARGIN / self._units
        spans = self.parameters.spans
        return ipf(estimate.point, spans, data, model.marginals, marginals_at, tolerances, self.deadline)

    def _by_lbfgs(self, estimate: Estimate[Margins]) -> Floats:
        parameters = self.parameters
        data, model = estimate.statistics
        wanted = parameters.moments(data)
        start = np.where(parameters.in_table & (wanted == 0), -math.inf, estimate.point)
        free = np.isfinite(start)

        def point_at(move: Floats) -> Floats:
            point = start.copy()
            point[free] += move
            return point

        def loss(move: Floats) -> tuple[float, Floats]:
            trial = self.distribution(point_at(move))
            change = trial.log_z - model.log_z - move @ wanted[free]
            gradient = parameters.moments(trial.marginals) - wanted
            return change, gradient[free]

        goal = max(self.tolerance / _SOLVER_MARGIN, self.gap(estimate) * _SHARE_OF_GAP) / self._units[free]
        return point_at(lbfgs_move(loss, parameters.variances(data)[free], goal, self.deadline))
