"""The search, after a fit, for other parameters that fit as well. For their use, see model/alternatives.py."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats
from bnem.data.dataset import Dataset
from bnem.errors import DegenerateFit
from bnem.families.base import Prior
from bnem.learning.em import Estimate, ImpossibleStart, run_em
from bnem.learning.learner import Outcome
from bnem.learning.network import NetworkLearner
from bnem.learning.parameters import NetworkParameters, NetworkProblem
from bnem.model.alternatives import recorded_alternatives
from bnem.model.network import BayesianNetwork
from bnem.model.record import RecordedAlternatives
from bnem.options import FitOptions
from bnem.progress import announce
from bnem.threads import OutOfTime, stopping_at

_REFITS = 3  # that are kept
_PUSHES = (0.5, 0.25) * 2 + (0.5, 0.1, 0.75) * 3  # for each start: its share of the way to random parameters
_FAR_APART = 0.05  # in theta: with enough refits that far from the fit, no more are tried
_FAINT = 1e-6  # of the prior in a refit: too little to decide anything, and enough to keep every state possible
_SAME_FIT = 1e-3  # in the objective
_SAME_FIT_PER_CASE = 1e-8
_BISECTIONS = 8


@np.errstate(all="ignore")  # parameters that overflow are rejected for their likelihood
def find_alternatives(
    outcome: Outcome, data: Dataset, options: FitOptions, deadline: float
) -> list[RecordedAlternatives]:
    """Those of the variables that a fit has warned of, as far as there is time. Most fits have none."""
    network = outcome.model
    unidentified, separated = (
        list(dict.fromkeys(own.variable for own in outcome.notices if own.code == code and own.variable))
        for code in ("unidentified", "no-finite-maximum")
    )
    if not isinstance(network, BayesianNetwork) or options.update or not (unidentified or separated):
        return []
    entries = []
    with contextlib.suppress(OutOfTime), stopping_at(deadline):
        announce("looking for other parameters that fit as well")
        settings = replace(options, alpha=outcome.alpha or None, bootstrap=None, keep_replicates=False)
        learner = NetworkLearner(network, data, settings, deadline)
        theta = learner.parameters.theta_of(network.families)

        def add(code: str, warned: list[str], thetas: Sequence[Floats]) -> None:
            if len(thetas) > 1:
                sets = np.array([learner.parameters.network_at(own).parameters() for own in thetas])
                entries.append(recorded_alternatives(network, code, warned, sets))

        for name in separated:
            add("no-finite-maximum", [name], [theta, *_further_out(learner, theta, name)])
        if unidentified:
            add("unidentified", unidentified, _refits(learner, theta, unidentified))
    return entries


def _refits(learner: NetworkLearner, theta: Floats, names: Sequence[str]) -> list[Floats]:
    """Maxima of one height: EM's from the fit, and from starts at which the named variables have been pushed away."""
    prior = Prior(learner.alpha * _FAINT, (learner.options.ess or 0) * _FAINT)
    parameters = NetworkParameters(learner.network, prior, learner.units)
    limits = replace(learner.limits, plain=False, label=None)
    problem = NetworkProblem(parameters, learner.engine, limits.gain)
    positions = parameters.positions()
    pushed = np.concatenate([np.zeros(0, int), *(positions[name] for name in names if name in positions)])
    same_fit = _SAME_FIT + _SAME_FIT_PER_CASE * learner.data.observations
    random = np.random.default_rng(0)

    def maximum(push: float) -> Estimate[Floats] | None:
        drawn = np.concatenate([share.parameters.draw_sharp(random) for share in parameters.shares])
        start = theta.copy()
        start[pushed] += push * (drawn - theta)[pushed]
        try:
            return run_em(problem, start, limits).final
        except (DegenerateFit, ImpossibleStart):
            return None

    if (first := maximum(0)) is None:
        return []
    others: list[tuple[float, Floats]] = []  # each after its distance from the first
    for other in map(maximum, _PUSHES):
        if other is not None and abs(other.objective - first.objective) <= same_fit:  # or else it is another peak
            others.append((float(np.abs(other.theta - first.theta).max()), other.theta))
        if sum(distance > _FAR_APART for distance, _ in others) == _REFITS:
            break
    farthest = sorted(others, key=lambda other: -other[0])[:_REFITS]
    return [first.theta, *(own for _, own in farthest)]


def _further_out(learner: NetworkLearner, theta: Floats, name: str) -> Iterator[Floats]:
    """Thetas that separate a variable's states more sharply, each with the boundary as far aside as the data allows."""
    problem = NetworkProblem(learner.parameters, learner.engine)
    fit = problem.e_step(theta)

    def fits(other: Floats) -> bool:
        return problem.e_step(other).objective > fit.objective - _SAME_FIT

    for family, span, cells in learner.parameters.shares:
        for own_ray, own_side in family.escapes(theta[span], fit.statistics[cells], name):
            ray, side = np.zeros((2, len(theta)))
            ray[span], side[span] = own_ray, own_side
            further = next((theta + times * ray for times in (7, 3, 1) if fits(theta + times * ray)), theta)
            side *= np.linalg.norm(further - theta + ray)
            reached, beyond = 0.0, 2.0
            for _ in range(_BISECTIONS if side.any() else 0):
                middle = (reached + beyond) / 2
                reached, beyond = (middle, beyond) if fits(further + middle * side) else (reached, middle)
            yield further + reached * side
