"""Fitting a model again under other blank risks, on the plan that its first fit made."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import Subset
from bnem.families.rows import RowParameters
from bnem.inference.posterior import first_impossible
from bnem.inference.shards import Dataset
from bnem.inference.structure import Structure
from bnem.learning.bayesian.learner import NetworkLearner
from bnem.learning.bayesian.problem import NetworkProblem
from bnem.learning.dispatch import Learner
from bnem.learning.em import ImpossibleStart, climb
from bnem.learning.markov.learner import FieldLearner
from bnem.learning.markov.parameters import FieldParameters
from bnem.learning.markov.starts import field_starts
from bnem.learning.run import Limits
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork

_LOOSER_PER_PARAMETER = 10  # times --tol


class Refit(NamedTuple):
    model: Model
    status: str  # as in the record of a fit


class RuledOut(Exception):
    """Under some risks, a case has probability 0 whatever numbers are learned."""

    def __init__(self, structure: Structure, factors: Floats, data: Dataset) -> None:
        places = data.parts.collect(functools.partial(first_impossible, structure, factors, data.resources.memory))
        place = min(filter(None, places), default=None)
        case = f"the case at {place}" if place else "some case"
        super().__init__(f"{case} has a blank that the model lets hide none of the states that are left")


def refit(learner: Learner, risks: tuple[Subset, ...], start: Model) -> Refit:
    """Climb from the numbers of `start`. The learner has made its own fit, so that --alpha auto is settled."""
    if isinstance(learner, FieldLearner) and isinstance(start, MarkovField):
        return _refit_field(learner, risks, start)
    assert isinstance(learner, NetworkLearner) and isinstance(start, BayesianNetwork)
    return _refit_network(learner, risks, start)


@np.errstate(all="ignore")  # a point that overflows is rejected for its likelihood
def _refit_network(learner: NetworkLearner, risks: tuple[Subset, ...], start: BayesianNetwork) -> Refit:
    parameters = learner.parameters
    engine = learner.engine.with_risks(risks)
    point = parameters.point_of(start.families)
    for family, span, _ in parameters.shares:
        if isinstance(family, RowParameters):  # under another risk the optimum may lie off a zero
            point[span] = family.with_zeros_lifted(point[span])
    limits = _refit_limits(learner)
    try:
        run = climb(NetworkProblem(parameters, engine, limits.gain), point, limits)
    except ImpossibleStart:
        structure = replace(learner.structure, blank_risks=risks)
        raise RuledOut(structure, parameters.factors(point)[: structure.cells], learner.data) from None
    families = parameters.fitted(run.final.point, run.final.statistics, engine.observed)
    return Refit(replace(start, families=families), run.status)


def _refit_limits(learner: NetworkLearner) -> Limits:
    """Looser than those of the fit, since the last passes of a large model move no answer in its third decimal.

    With a latent variable they may, since EM crawls along its weak directions.
    """
    limits = learner.limits
    if learner.hidden or limits.plain:
        return limits
    return replace(limits, gain=limits.gain * _LOOSER_PER_PARAMETER * max(learner.parameters.count, 1), rough=True)


def _refit_field(learner: FieldLearner, risks: tuple[Subset, ...], start: MarkovField) -> Refit:
    """A field's start has no zeros, so it rules out no case."""
    problem = replace(learner.problem, data_engine=learner.engine.with_risks(risks))
    point = field_starts(FieldParameters(start, learner.structure), hidden=[], plain=False).base
    run = climb(problem, point, learner.limits)
    cliques = learner.parameters.cliques(run.final.point, run.final.statistics.model.marginals)
    return Refit(replace(start, cliques=cliques), run.status)
