"""The search, after a fit, for other parameters that fit as well. For their use, see model/alternatives.py."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats
from bnem.data.dataset import Dataset
from bnem.errors import DegenerateFit
from bnem.families.base import Prior
from bnem.learning.em import EmProblem, Estimate, ImpossibleStart, Limits, Statistics, run_em
from bnem.learning.field import FieldLearner
from bnem.learning.learner import Learner, Outcome
from bnem.learning.network import NetworkLearner
from bnem.learning.parameters import NetworkParameters, NetworkProblem
from bnem.model.alternatives import recorded_alternatives
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork
from bnem.model.record import RecordedAlternatives
from bnem.options import FitOptions
from bnem.progress import announce
from bnem.threads import OutOfTime, stopping_at

_REFITS = 3  # that are kept
# For each start, its share of the way to random parameters. Long ones come first: near a fit in which a latent cause
# does nothing, as under smoothing, its effects are too small to see. Short ones serve where there are other peaks.
_PUSHES = (1, 1, 1, 0.5, 0.25) + (1, 0.5, 0.1, 0.25) * 2
_MOST_WORK = 2e10  # multiplications of the fewest refits, if each is as long as the fit: about ten seconds
_FAR_APART = 0.05  # in theta: with enough refits that far from the fit, no more are tried
_SAME_PLACE = 0.005  # likewise: a refit that ends this near has come back to the fit
_FAINT = 1e-6  # of the prior in a refit: too little to decide anything, and enough to keep every state possible
_SAME_FIT = 1e-3  # in the objective
_SAME_FIT_PER_CASE = 1e-8
_SHARP_WEIGHT = 2  # the standard deviation of a field's random weights
_BISECTIONS = 8


Found = tuple[str, list[str], list[Floats]]  # a warning's code, the variables that it names, and sets of parameters


@np.errstate(all="ignore")  # parameters that overflow are rejected for their likelihood
def find_alternatives(
    outcome: Outcome, data: Dataset, options: FitOptions, deadline: float
) -> list[RecordedAlternatives]:
    """Those of the variables that a fit has warned of, as far as there is time. Most fits have none."""
    if not (_warned(outcome, "unidentified") or _warned(outcome, "no-finite-maximum")):
        return []
    announce("looking for other parameters that fit as well")
    search = _of_field if isinstance(outcome.model, MarkovField) else _of_network
    entries = []
    with contextlib.suppress(OutOfTime), stopping_at(deadline):
        for code, warned, sets in search(outcome, data, options, deadline):
            if len(sets) > 1:
                entries.append(recorded_alternatives(outcome.model, code, warned, np.array(sets)))
    return entries


def _warned(outcome: Outcome, code: str) -> list[str]:
    return list(dict.fromkeys(own.variable for own in outcome.notices if own.code == code and own.variable))


def _of_network(outcome: Outcome, data: Dataset, options: FitOptions, deadline: float) -> Iterator[Found]:
    network = outcome.model
    assert isinstance(network, BayesianNetwork)
    plainly = replace(
        options, alpha=outcome.alpha or None, bootstrap=None, keep_replicates=False, update=False, fade=None
    )
    learner = NetworkLearner(network, data, plainly, deadline)
    network_at, theta = learner.parameters.network_at, learner.parameters.theta_of(network.families)
    for name in _warned(outcome, "no-finite-maximum"):
        thetas = [theta, *_further_out(learner, theta, name)]
        yield "no-finite-maximum", [name], [network_at(own).parameters() for own in thetas]
    if (names := _warned(outcome, "unidentified")) and _can_be_refitted(outcome, learner):
        yield "unidentified", names, [network_at(own).parameters() for own in _network_refits(learner, theta, names)]


def _can_be_refitted(outcome: Outcome, learner: Learner) -> bool:
    """Whether refits would reach their maxima, whose heights are compared, and would do so soon enough."""
    passes = (1 + _REFITS) * outcome.runs.best.iterations
    return outcome.status == "converged" and passes * learner.cost().work <= _MOST_WORK


def _network_refits(learner: NetworkLearner, theta: Floats, names: Sequence[str]) -> list[Floats]:
    """Thetas that fit alike, from starts at which the named variables have been pushed towards random parameters."""
    prior = Prior(learner.alpha * _FAINT, (learner.options.ess or 0) * _FAINT)
    parameters = NetworkParameters(learner.network, prior, learner.units)
    problem = NetworkProblem(parameters, learner.engine, learner.limits.gain)
    positions = parameters.positions()
    pushed = np.concatenate([np.zeros(0, int), *(positions[name] for name in names if name in positions)])
    random = np.random.default_rng(0)

    def start(push: float) -> Floats:
        drawn = np.concatenate([share.parameters.draw_sharp(random) for share in parameters.shares])
        moved = theta.copy()
        moved[pushed] += push * (drawn - theta)[pushed]
        return moved

    return [own.theta for own in _equal_maxima(problem, learner.limits, learner.data, start, lambda own: own.theta)]


def _of_field(outcome: Outcome, data: Dataset, options: FitOptions, deadline: float) -> Iterator[Found]:
    """Refits as for a network. Many weights give one distribution, so their distance goes by the marginals."""
    field, names = outcome.model, _warned(outcome, "unidentified")
    assert isinstance(field, MarkovField)
    if not names:  # weights that run off leave the marginals right
        return
    learner = FieldLearner(field, data, replace(options, ess=(options.ess or 0) * _FAINT, plain=False), deadline)
    if not _can_be_refitted(outcome, learner):
        return
    parameters = learner.parameters
    pushed = np.zeros(parameters.size, bool)
    for clique, span in zip(learner.field.cliques, parameters.spans):
        pushed[span.weights] = any(name in names for name in clique.variables)
    random = np.random.default_rng(0)

    def start(push: float) -> Floats:
        theta = learner.starts.base
        return theta + pushed * push * (random.normal(0, _SHARP_WEIGHT, parameters.size) - theta)

    maxima = _equal_maxima(
        learner.problem, learner.limits, learner.data, start, lambda own: own.statistics.model.marginals
    )
    cells = len(field.parameters())  # a variable that is in no clique has a factor after these
    yield "unidentified", names, [parameters.log_potentials(own.theta)[:cells] for own in maxima]


def _equal_maxima(
    problem: EmProblem[Statistics],
    limits: Limits,
    data: Dataset,
    start: Callable[[float], Floats],
    position: Callable[[Estimate[Statistics]], Floats],
) -> list[Estimate[Statistics]]:
    """EM's maximum from the fit, which is `start(0)`, and those as high from other starts that lie farthest from it."""
    same_fit = _SAME_FIT + _SAME_FIT_PER_CASE * data.observations

    def maximum(push: float) -> Estimate[Statistics] | None:
        try:
            return run_em(problem, start(push), limits._replace(plain=False, label=None)).final
        except (DegenerateFit, ImpossibleStart):
            return None

    if (first := maximum(0)) is None:
        return []
    others: list[tuple[float, Estimate[Statistics]]] = []  # each after its distance from the first
    for tried, other in enumerate(map(maximum, _PUSHES), 1):
        if other is not None and abs(other.objective - first.objective) <= same_fit:  # or else it is another peak
            others.append((float(np.abs(position(other) - position(first)).max()), other))
        if sum(distance > _FAR_APART for distance, _ in others) == _REFITS:
            break
        if tried == len(others) == _REFITS and all(distance < _SAME_PLACE for distance, _ in others):
            return [first, others[0][1]]  # the longest pushes all came back, as they do under a ridge
    farthest = sorted(others, key=lambda other: -other[0])[:_REFITS]
    return [first, *(own for _, own in farthest)]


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
