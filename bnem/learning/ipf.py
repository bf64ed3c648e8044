"""A Markov field as an EM problem, whose M-step is a sweep of iterative proportional fitting or a run of L-BFGS.

Its theta has a log-potential for each cell of a free table, and a weight for each feature. Both are called weights
here, since a free table is a clique with an indicator feature for each cell. A vector over [cell] holds the cells of
all cliques, one clique after another.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, starts_of, weighted_log_sum
from bnem.inference.engine import Engine
from bnem.inference.structure import Structure, scaled_potentials
from bnem.learning.acceleration import Slope
from bnem.learning.em import EmProblem, Estimate, ImpossibleStart
from bnem.model.field import Clique, MarkovField

LONGEST_MOVE = 5.0  # in a log-potential, at once
NEARLY_ZERO_LOG = -15.0  # stands in for the log of a zero potential, from which no step could move
_LARGEST_LOG = 600  # of a potential that is written unscaled; exp overflows a little past 700

_WIDEST_UNIT = 1e5  # of a feature; in a wider one, rounding would keep a moment from ever meeting the tolerance
_SOLVER_MARGIN = 10  # the M-step matches moments this many times more closely than convergence asks
_SHARE_OF_GAP = 1e-3  # what L-BFGS may leave of the gap. With blanks the target will move, so more would be wasted.
# A tiny marginal is always within the tolerance, so it has to stop growing too: by less than this share of itself, or
# this many tolerances if that is more.
_SETTLED_GROWTH = 1e-3
_SETTLED_GROWTH_IN_TOLERANCES = 1e4

_NEWTON_STEPS = 50
_MOST_HALVINGS = 30
# Features may be redundant, so the Hessian gets a ridge: a share of its trace, and a little more in case that is 0.
_RIDGE_SHARE = 1e-12
_LEAST_RIDGE = 1e-200

_LBFGS_STEPS = 200
_REMEMBERED_STEPS = 30
_LEAST_CURVATURE = 1e-12  # a feature that never varies has none
# With a gradient and a move this small, rounding in log Z would hide the change in the loss, but the loss is as good
# as quadratic. The change is then taken from the gradients at both ends.
_TINY_GRADIENT = 1e-5
_SHORT_MOVE = 0.1

Loss = Callable[[Floats], tuple[float, Floats]]  # from a move to the value there, and the gradient


class CliqueSpan(NamedTuple):
    """Where one clique lies in the long vectors, and its features."""

    cells: slice  # in a vector over [cell]
    weights: slice  # in theta
    features: Floats | None  # [feature, cell of the clique], centred and with a range of 1; None for a free table


class FieldParameters:
    """What there is to learn in a field. It converts between cliques, theta and vectors over cells."""

    def __init__(self, field: MarkovField, structure: Structure) -> None:
        self.field = field
        self.structure = structure
        cell_counts = np.diff(structure.starts)
        starts = starts_of([len(clique.features) or cells for clique, cells in zip(field.cliques, cell_counts)])
        self.size = int(starts[-1])
        self.in_table = np.ones(self.size, bool)  # [weight]: whether it is a cell of a free table
        self.ranges = np.ones(self.size)  # [weight]: what its feature was divided by
        self.spans: list[CliqueSpan] = []
        is_free_cell = np.zeros(structure.cells, bool)
        for index, clique in enumerate(field.cliques):
            cells = structure.span(index)
            weights = slice(starts[index], starts[index + 1])
            if clique.features:
                features, ranges = _standardised(clique.feature_values())
                self.in_table[weights] = False
                self.ranges[weights] = ranges
                self.spans.append(CliqueSpan(cells, weights, features))
            else:
                is_free_cell[cells] = True
                self.spans.append(CliqueSpan(cells, weights, None))
        self._featured = [span for span in self.spans if span.features is not None]
        self._free_cells = np.flatnonzero(is_free_cell)

    def log_potentials(self, theta: Floats) -> Floats:
        """[cell]: the sum of weight * feature."""
        logs = np.zeros(self.structure.cells)
        logs[self._free_cells] = theta[self.in_table]
        for span in self._featured:
            logs[span.cells] = theta[span.weights] @ span.features
        return logs

    def moments(self, marginals: Floats) -> Floats:
        """[weight]: the mean of its feature, under marginals over [cell]."""
        moments = np.empty(self.size)
        moments[self.in_table] = marginals[self._free_cells]
        for span in self._featured:
            moments[span.weights] = span.features @ marginals[span.cells]
        return moments

    def variances(self, marginals: Floats) -> Floats:
        """[weight]: the variance of its feature. For a cell of a free table, p stands in for p (1 - p)."""
        means = self.moments(marginals)
        variances = means.copy()
        for span in self._featured:
            variances[span.weights] = np.square(span.features - means[span.weights, None]) @ marginals[span.cells]
        return variances

    def given(self) -> Floats:
        """The weights that the model gives, with NaN where it gives nothing."""
        theta = np.full(self.size, np.nan)
        for clique, span in zip(self.field.cliques, self.spans):
            if clique.features:
                theta[span.weights] = np.array([feature.weight for feature in clique.features], float)
            elif (logs := clique.log_potential()) is not None:
                theta[span.weights] = logs - logs.max()
        return theta * self.ranges

    def cliques(self, theta: Floats, marginals: Floats) -> tuple[Clique, ...]:
        """The field's cliques at theta, in the user's units."""
        weights = theta / self.ranges
        return tuple(
            _fitted(clique, weights[span.weights], marginals[span.cells])
            for clique, span in zip(self.field.cliques, self.spans)
        )


def _standardised(values: Floats) -> tuple[Floats, Floats]:
    """Features as [feature, cell], centred and divided by their ranges; and those ranges, with 1 for a constant."""
    ranges = np.ptp(values, axis=1)
    ranges = np.where(ranges == 0, 1, ranges)
    shifted = values - values[:, :1]  # so that a large offset costs the mean no digits
    return (shifted - shifted.mean(axis=1, keepdims=True)) / ranges[:, None], ranges


def _fitted(clique: Clique, weights: Floats, marginal: Floats) -> Clique:
    if not clique.features:
        return Clique(clique.variables, (), np.exp(weights - weights.max()), marginal)
    features = tuple(replace(feature, weight=float(weight)) for feature, weight in zip(clique.features, weights))
    logs = weights @ clique.feature_values()
    if abs(logs.max()) > _LARGEST_LOG:
        logs = logs - logs.max()
    return Clique(clique.variables, features, np.exp(logs), marginal)


class Distribution(NamedTuple):
    """The field's distribution at some theta."""

    tables: Floats  # [cell]: the potentials, scaled as an engine needs them
    log_sum: float  # of their product, over all joint states
    log_z: float  # the same, of the potentials before scaling
    marginals: Floats  # [cell]: its probability


class Margins(NamedTuple):
    """The two sets of clique marginals that agree at a maximum."""

    data: Floats  # [cell]: its expected share of the cases, pseudo-cases included
    model: Distribution


@dataclass
class FieldProblem(EmProblem[Margins]):
    """The steps of EM for a field. Its sufficient statistics are the expected marginals of the cliques."""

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

    def e_step(self, theta: Floats) -> Estimate[Margins]:
        """The likelihood, and each cell's expected share of the cases:

        L       = sum over cases of weight * (log sum over hidden of the product of the potentials - log Z)
        data(c) = (sum over cases of weight * P(c | evidence) + pseudo-count(c)) / (cases + ess)
        """
        model = self.distribution(theta)
        if model.log_sum == -math.inf:
            undefined = np.full(len(model.tables), np.nan)
            return Estimate(theta, -math.inf, -math.inf, Margins(undefined, model))
        unnormalised, counts = self.data_engine.expect(model.tables)
        log_likelihood = unnormalised - self.cases * model.log_sum
        log_prior = weighted_log_sum(self._pseudo_counts, model.tables) - self.ess * model.log_sum
        shares = (counts + self._pseudo_counts) / (self.cases + self.ess)
        return Estimate(theta, log_likelihood, log_likelihood + log_prior, Margins(shares, model))

    def m_step(self, estimate: Estimate[Margins]) -> Floats:
        """Weights that lower  F = log Z - weights . E_data[features],  or the same ones if the moments match."""
        wanted, held = self._table_margins(estimate)
        zeros_are_exact = not held[wanted == 0].any()
        if zeros_are_exact and self.settled(estimate, estimate.theta):
            return estimate.theta
        if self.method == "ipf":
            return self._by_ipf(estimate)
        return self._by_lbfgs(estimate)

    def distribution(self, theta: Floats) -> Distribution:
        """The field's normaliser and marginals at theta, from one pass over the model alone."""
        tables, log_scale = scaled_potentials(self.parameters.structure, self.parameters.log_potentials(theta))
        log_sum, marginals = self.blank_engine.expect(tables)
        return Distribution(tables, log_sum, log_sum + log_scale, marginals)

    def gap(self, estimate: Estimate[Margins]) -> float:
        """The largest difference between a moment of the data and that of the model."""
        data, model = estimate.statistics
        differences = self.parameters.moments(data - model.marginals)
        return float((np.abs(differences) * self._units).max(initial=0))

    def settled(self, estimate: Estimate[Margins], next_theta: Floats) -> bool:
        wanted, held = self._table_margins(estimate)
        growth = max(_SETTLED_GROWTH, _SETTLED_GROWTH_IN_TOLERANCES * self.tolerance)
        growing = (held > 0) & (wanted > (1 + growth) * held)
        return self.gap(estimate) <= self.tolerance and not growing.any()

    def slope(self, estimate: Estimate[Margins], next_theta: Floats) -> Slope:
        data, model = estimate.statistics
        finite = np.isfinite(estimate.theta) & np.isfinite(next_theta)  # the rest are zero potentials
        position = np.where(finite, estimate.theta, 0)
        gradient = (self.cases + self.ess) * self.parameters.moments(data - model.marginals)
        return Slope(position, np.where(finite, gradient, 0), np.where(finite, next_theta, 0) - position)

    def moved(self, next_theta: Floats, slope: Slope, move: Floats) -> Floats:
        shortened = move * LONGEST_MOVE / max(float(np.abs(move).max()), LONGEST_MOVE)
        return np.where(np.isfinite(next_theta), slope.position + shortened, next_theta)

    def _table_margins(self, estimate: Estimate[Margins]) -> tuple[Floats, Floats]:
        """The marginals of the data and of the model, in the cells of free tables alone."""
        data, model = estimate.statistics
        in_table = self.parameters.in_table
        return self.parameters.moments(data)[in_table], self.parameters.moments(model.marginals)[in_table]

    def _by_ipf(self, estimate: Estimate[Margins]) -> Floats:
        def marginals_at(theta: Floats) -> Floats:
            fresh = self.distribution(theta)
            if fresh.log_sum == -math.inf:
                raise ImpossibleStart(estimate.theta)
            return fresh.marginals

        data, model = estimate.statistics
        tolerances = self.tolerance / _SOLVER_MARGIN / self._units
        spans = self.parameters.spans
        return ipf(estimate.theta, spans, data, model.marginals, marginals_at, tolerances, self.deadline)

    def _by_lbfgs(self, estimate: Estimate[Margins]) -> Floats:
        parameters = self.parameters
        data, model = estimate.statistics
        wanted = parameters.moments(data)
        start = np.where(parameters.in_table & (wanted == 0), -math.inf, estimate.theta)
        free = np.isfinite(start)

        def theta_after(move: Floats) -> Floats:
            theta = start.copy()
            theta[free] += move
            return theta

        def loss(move: Floats) -> tuple[float, Floats]:
            trial = self.distribution(theta_after(move))
            change = trial.log_z - model.log_z - move @ wanted[free]
            gradient = parameters.moments(trial.marginals) - wanted
            return change, gradient[free]

        goal = max(self.tolerance / _SOLVER_MARGIN, self.gap(estimate) * _SHARE_OF_GAP) / self._units[free]
        return theta_after(lbfgs_move(loss, parameters.variances(data)[free], goal, self.deadline))


def ipf(
    start: Floats,
    spans: Sequence[CliqueSpan],
    wanted: Floats,
    held: Floats,
    marginals_at: Callable[[Floats], Floats],
    tolerances: Floats,
    deadline: float,
) -> Floats:
    """The weights after one sweep, which gives each clique in turn the moments of the data. For a free table:

        potential(c)  <-  potential(c) * wanted(c) / held(c)

    `wanted` and `held` are [cell]: the data's marginals, and the model's at `start`. `tolerances` is [weight]: how
    closely a feature's moment is matched. Each clique needs a fresh marginal: updating all from one pass diverges.
    """
    theta = start.copy()
    for index, span in enumerate(spans):
        if index > 0:
            if time.monotonic() >= deadline:
                break
            held = marginals_at(theta)
        if span.features is None:
            move = _log_ratio(wanted[span.cells], held[span.cells])
        else:
            move = _newton_move(span.features, wanted[span.cells], held[span.cells], tolerances[span.weights])
        theta[span.weights] += move
    return theta


def _log_ratio(wanted: Floats, held: Floats) -> Floats:
    """log(wanted / held). A cell that is not wanted goes to zero; one that is wanted but holds nothing stays put."""
    if_empty = np.where(wanted > 0, wanted, 1)
    with np.errstate(divide="ignore"):
        return np.log(wanted) - np.log(np.where(held > 0, held, if_empty))


def _newton_move(features: Floats, wanted: Floats, held: Floats, tolerances: Floats) -> Floats:
    """The change in one clique's weights that gives its features the moments of `wanted`.

    With the features centred on those moments, it minimises  log sum over c of held(c) exp(move . features(c)).
    """
    centred = features - (features @ wanted)[:, None]  # [feature, cell]
    move = np.zeros(len(features))
    marginal = held / held.sum()  # [cell]: the model's, after the move
    for _ in range(_NEWTON_STEPS):
        gradient = centred @ marginal
        if (np.abs(gradient) <= tolerances).all():
            break
        deviations = centred - gradient[:, None]
        hessian = (deviations * marginal) @ deviations.T
        ridge = _RIDGE_SHARE * np.trace(hessian) + _LEAST_RIDGE
        step = -np.linalg.solve(hessian + ridge * np.eye(len(hessian)), gradient)
        step = _shortened(step, centred, marginal)
        move += step
        marginal = marginal * np.exp(step @ centred)
        marginal /= marginal.sum()
    return move


def _shortened(step: Floats, centred: Floats, marginal: Floats) -> Floats:
    """A Newton step, cut to the longest move and then halved until it does not raise the loss."""
    longest = float(np.abs(step @ centred).max())
    if longest > LONGEST_MOVE:
        step = step * (LONGEST_MOVE / longest)
    for _ in range(_MOST_HALVINGS):
        if marginal @ np.expm1(step @ centred) <= 0:
            break
        step = step / 2
    return step


def lbfgs_move(loss: Loss, curvature: Floats, goal: Floats, deadline: float) -> Floats:
    """A move by SciPy's L-BFGS that brings the gradient of `loss` within `goal`, or as near as a bounded run gets.

    All arrays are [weight]. `curvature` is roughly the diagonal of the Hessian.
    """
    from scipy.optimize import Bounds, minimize

    no_move = np.zeros(len(curvature))
    first_value, first_gradient = loss(no_move)
    if not np.isfinite(first_value) or not first_gradient.any():
        return no_move
    # In these units the curvature is about 1 in every direction, and so is the length of the first step.
    scale = 1 / np.sqrt(np.maximum(curvature, _LEAST_CURVATURE))
    gradient_size = float(np.linalg.norm(first_gradient * scale))
    scale *= gradient_size
    gradient = first_gradient  # at the latest move tried

    def scaled_loss(scaled_move: Floats) -> tuple[float, Floats]:
        nonlocal gradient
        move = scaled_move * scale
        value, gradient = loss(move)
        if gradient_size < _TINY_GRADIENT and np.abs(move).max() < _SHORT_MOVE:
            change = float(move @ (first_gradient + gradient)) / 2
        else:
            change = value - first_value
        return change / gradient_size**2, gradient * scale / gradient_size**2

    def stop_when_close(_: Floats) -> None:
        if (np.abs(gradient) < goal).all() or time.monotonic() >= deadline:
            raise StopIteration

    found = minimize(
        scaled_loss,
        no_move,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(-LONGEST_MOVE / scale, LONGEST_MOVE / scale),
        callback=stop_when_close,
        options={"maxiter": _LBFGS_STEPS, "maxcor": _REMEMBERED_STEPS, "ftol": 0, "gtol": 0},
    )
    return found.x * scale
