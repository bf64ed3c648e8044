"""EM for a field. The M-step is one sweep of IPF, or a run of L-BFGS, towards the data's expected moments."""

import math
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bnem.inference.engine import Engine
from bnem.inference.structure import scaled_potentials
from bnem.learning.em import ImpossibleStart
from bnem.learning.markov.parameters import Block, FieldParameters
from bnem.learning.problem import Estimate, Problem, Slope
from bnem.runtime.arrays import Floats, weighted_log_sum

_LONGEST_MOVE = 5.0  # in a log-potential, at once
_LBFGS_STEPS = 200
_NEWTON_STEPS = 50
_NEARLY_QUADRATIC = 1e-5


class Distribution(NamedTuple):
    tables: Floats  # the potentials, scaled
    log_sum: float  # of their product
    log_z: float  # of the potentials before scaling
    marginals: Floats


class Margins(NamedTuple):
    data: Floats  # [cell]: expected shares, pseudo-cases included
    model: Distribution


@dataclass
class FieldProblem(Problem):
    parameters: FieldParameters
    data_engine: Engine
    blank_engine: Engine
    cases: float
    ess: float
    method: str
    tolerance: float
    deadline: float = math.inf
    passes: int = 0  # over the all-blank case
    rounding = 1e-14

    def __post_init__(self) -> None:
        sizes = np.diff(self.parameters.structure.starts)
        self._pseudo_counts = self.ess / np.repeat(sizes, sizes)
        # Features are held with a range of 1. Their moments are judged in the user's units, within reason.
        self._units = np.clip(self.parameters.ranges, 1, 1e5)

    def distribution(self, point: Floats) -> Distribution:
        self.passes += 1
        tables, log_scale = scaled_potentials(self.parameters.structure, self.parameters.log_potentials(point))
        log_sum, marginals = self.blank_engine.expect(tables)
        return Distribution(tables, log_sum, log_sum + log_scale, marginals)

    def expect(self, point: Floats) -> Estimate:
        model = self.distribution(point)
        if model.log_sum == -math.inf:
            return Estimate(point, -math.inf, -math.inf, None)
        unnormalised, counts = self.data_engine.expect(model.tables)
        log_likelihood = unnormalised - self.cases * model.log_sum
        log_prior = weighted_log_sum(self._pseudo_counts, model.tables) - self.ess * model.log_sum
        shares = (counts + self._pseudo_counts) / (self.cases + self.ess)
        return Estimate(point, log_likelihood, log_likelihood + log_prior, Margins(shares, model))

    def gap(self, estimate: Estimate) -> float:
        data, model = estimate.statistics
        return float((np.abs(self.parameters.moments(data - model.marginals)) * self._units).max(initial=0))

    def settled(self, estimate: Estimate, successor: Floats) -> bool:
        data, model = estimate.statistics
        wanted, held = (self.parameters.moments(side)[self.parameters.in_table] for side in (data, model.marginals))
        relative = max(1e-3, 1e4 * self.tolerance)
        return self.gap(estimate) <= self.tolerance and not ((wanted > (1 + relative) * held) & (held > 0)).any()

    def slope(self, estimate: Estimate, successor: Floats) -> Slope:
        data, model = estimate.statistics
        finite = np.isfinite(estimate.point) & np.isfinite(successor)
        position = np.where(finite, estimate.point, 0)
        gradient = (self.cases + self.ess) * self.parameters.moments(data - model.marginals) * finite
        return Slope(position, gradient, np.where(finite, successor, 0) - position)

    def moved(self, successor: Floats, slope: Slope, move: Floats) -> Floats:
        shortened = move * _LONGEST_MOVE / max(float(np.abs(move).max()), _LONGEST_MOVE)
        return np.where(np.isfinite(successor), slope.position + shortened, successor)

    def maximise(self, estimate: Estimate) -> Floats:
        if self.settled(estimate, estimate.point) and not self._stray_mass(estimate):
            return estimate.point
        return self._sweep(estimate) if self.method == "ipf" else self._lbfgs(estimate)

    def _stray_mass(self, estimate: Estimate) -> bool:
        data, model = estimate.statistics
        wanted, held = (self.parameters.moments(side)[self.parameters.in_table] for side in (data, model.marginals))
        return bool(((wanted == 0) & (held > 0)).any())

    def _sweep(self, estimate: Estimate) -> Floats:
        """Each clique needs a fresh marginal: updating all from one pass diverges."""
        (data, model), point = estimate.statistics, estimate.point.copy()
        for index, block in enumerate(self.parameters.blocks):
            if index:
                if time.monotonic() >= self.deadline:
                    break
                model = self.distribution(point)
                if model.log_sum == -math.inf:
                    raise ImpossibleStart(estimate.point)
            point[block.weights] += self.block_step(block, data[block.cells], model.marginals[block.cells])
        return point

    def block_step(self, block: Block, wanted: Floats, held: Floats) -> Floats:
        """The change in one clique's weights that is best with the others held still."""
        if block.features is None:
            with np.errstate(divide="ignore"):
                return np.log(wanted) - np.log(np.where(held > 0, held, np.where(wanted > 0, wanted, 1)))
        return _newton(block.features, wanted, held, self.tolerance / 10 / self._units[block.weights])

    def _lbfgs(self, estimate: Estimate) -> Floats:
        from scipy.optimize import minimize

        parameters, (data, model) = self.parameters, estimate.statistics
        wanted = parameters.moments(data)
        start = np.where(parameters.in_table & (wanted == 0), -math.inf, estimate.point)
        free = np.isfinite(start)
        if self._stray_mass(estimate):
            model = self.distribution(start)
        first_gradient = (parameters.moments(model.marginals) - wanted)[free]
        if not first_gradient.any():
            return start
        # Unit curvature in every direction, and a first step of the size of the gap.
        scale = 1 / np.sqrt(np.maximum(parameters.variances(data)[free], 1e-12))
        size = float(np.linalg.norm(first_gradient * scale))
        scale *= min(size, 1) / max(
            float((scale * np.abs(first_gradient * scale)).max()) * min(size, 1) / size / _LONGEST_MOVE, 1
        )

        def point_at(scaled: Floats) -> Floats:
            point = start.copy()
            point[free] += scaled * scale
            return point

        latest = first_gradient

        def loss(scaled: Floats) -> tuple[float, Floats]:
            nonlocal latest
            trial, move = self.distribution(point_at(scaled)), scaled * scale
            if not math.isfinite(trial.log_z):
                return 1e100, np.zeros(len(move))
            latest = (parameters.moments(trial.marginals) - wanted)[free]
            value = trial.log_z - model.log_z - move @ wanted[free]
            if size < _NEARLY_QUADRATIC and np.abs(move).max() < 0.1:  # rounding in log Z would hide the change
                value = move @ (first_gradient + latest) / 2
            return value / size**2, latest * scale / size**2

        # With blanks the target will move, so matching it closely would be wasted.
        goal = max(self.tolerance / 10, self.gap(estimate) * 1e-3)

        def stop_when_close(_: Any) -> None:
            if (np.abs(latest) * self._units[free]).max() < goal or time.monotonic() >= self.deadline:
                raise StopIteration

        settings = {"maxiter": _LBFGS_STEPS, "maxcor": 30, "ftol": 0, "gtol": 0}
        found = minimize(
            loss, np.zeros(free.sum()), jac=True, method="L-BFGS-B", callback=stop_when_close, options=settings
        )
        return point_at(found.x)


def _newton(features: Floats, wanted: Floats, held: Floats, tolerance: Floats) -> Floats:
    """The weights under which the marginal `held`, tilted by the features, has the moments of `wanted`."""
    centred = features - (features @ wanted)[:, None]
    weights, tilted = np.zeros(len(features)), held / held.sum()
    for _ in range(_NEWTON_STEPS):
        gradient = centred @ tilted
        if (np.abs(gradient) <= tolerance).all():
            break
        spread = centred - gradient[:, None]
        hessian = (spread * tilted) @ spread.T
        step = -np.linalg.solve(hessian + (1e-12 * np.trace(hessian) + 1e-200) * np.eye(len(hessian)), gradient)
        step *= _LONGEST_MOVE / max(float(np.abs(step @ centred).max()), _LONGEST_MOVE)
        for _ in range(30):
            if tilted @ np.expm1(step @ centred) <= 0:
                break
            step /= 2
        weights += step
        tilted = tilted * np.exp(step @ centred)
        tilted /= tilted.sum()
    return weights
