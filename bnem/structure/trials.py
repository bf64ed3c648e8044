"""Fitting candidate graphs to the cases as they are, blanks and all, for their exact likelihoods."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.data.dataset import Dataset
from bnem.errors import BnemError
from bnem.families.base import Prior
from bnem.inference.choice import prepare_network
from bnem.inference.engine import EStep
from bnem.inference.mixed.engine import MixedEngine
from bnem.inference.structure import Structure
from bnem.learning.em import Estimate, ImpossibleStart, Limits, run_em
from bnem.learning.learner import impossible_case, never_seen
from bnem.learning.parameters import NetworkParameters, NetworkProblem, standard_units
from bnem.learning.starts import best_of_starts, network_starts
from bnem.model.network import BayesianNetwork
from bnem.structure.graphs import Dag, Edge, rewired, without_edge
from bnem.structure.scores import Penalty
from bnem.threads import OutOfTime, stopping_at

_ALPHA = 0.05  # keeps zeros out of the tables, which would rule out some completions for good
_LEAST_GAIN = 0.05  # in the log-likelihood, where a parameter is charged about 4
_LEAST_GAIN_PER_NUMBER = 0.03  # for each continuous variable; a mixed search asks more of a round
_LEAST_GAIN_PER_CASE = 1e-5  # without an edge; only a strong edge's loss is still moving by so much
_MOST_PASSES = 100
_MOST_WORK_PER_CASE = 100_000  # multiplications in a pass; with more, a fit would take hours


class Figures(NamedTuple):
    """How well a graph fits."""

    bic: float
    score: float  # the log-likelihood less the penalty


@dataclass(frozen=True)
class Trial:
    """A graph with its fit."""

    dag: Dag
    network: BayesianNetwork  # fitted
    figures: Figures
    trials: "Trials"  # that made it
    problem: NetworkProblem
    final: Estimate[Floats]

    @property
    def score(self) -> float:
        """The log-likelihood less the penalty."""
        return self.figures.score


class Trials:
    """Rough fits of one model, with other edges, to one data set."""

    def __init__(self, network: BayesianNetwork, data: Dataset, strength: float, seed: int, deadline: float) -> None:
        self.data = data
        self.seed = seed
        self.hidden = never_seen(network, data)
        self.penalty = Penalty(data.summary.weight, len(network.variables), strength, bool(network.continuous))
        least_gain = max(_LEAST_GAIN, _LEAST_GAIN_PER_NUMBER * len(network.continuous))
        self.limits = Limits(least_gain, _MOST_PASSES, deadline, rough=True)

    def first(self, network: BayesianNetwork, dag: Dag) -> Trial:
        """The fit of the graph that must be kept. If there is none, the error is the one that `fit` would give."""
        return self._fitted(network, dag, restarts=None, most_work=math.inf)

    def next(self, earlier: BayesianNetwork, dag: Dag) -> Trial | None:
        """The fit of a graph, starting from an earlier one's parameters. None if it is too wide, or degenerate."""
        try:
            return self._fitted(earlier, dag, restarts=1, most_work=_MOST_WORK_PER_CASE * self.data.summary.size)
        except BnemError:
            return None

    def next_in_time(self, earlier: BayesianNetwork, dag: Dag) -> Trial | None:
        """As `next`, for a fit that the search can do without. None too if the deadline comes before its first pass."""
        try:
            with stopping_at(self.limits.deadline):
                return self.next(earlier, dag)
        except OutOfTime:
            return None

    @np.errstate(all="ignore")  # parameters that overflow are rejected for their likelihood
    def _fitted(self, earlier: BayesianNetwork, dag: Dag, restarts: int | None, most_work: float) -> Trial:
        network = rewired(earlier, dag)
        structure = Structure.of_network(network)
        units = standard_units(network, self.data)
        parameters = NetworkParameters(network, Prior(_ALPHA), units)
        asked = "auto" if network.by_case else "compiled"
        _, engine = prepare_network(network, structure, units, self.data, asked, resampling=False)
        if isinstance(engine, MixedEngine):
            engine.rough = True
        if engine.cost().work > most_work:
            raise BnemError("The network is too costly to fit.")
        problem = NetworkProblem(parameters, engine)
        starts = network_starts(network, parameters, engine.observed, self.hidden, plain=False)
        try:
            final = best_of_starts(problem, starts, restarts, self.seed, self.limits).best.final
        except ImpossibleStart as start:
            raise impossible_case(parameters.network_at(start.theta), self.data, plain=False) from None
        fitted = replace(network, families=parameters.fitted(final.theta, final.statistics, engine.observed))
        return Trial(
            dag, fitted, self._figures(final, parameters.count, self.penalty.of_network(fitted)), self, problem, final
        )

    def _figures(self, final: Estimate[Floats], parameters: int, charge: float) -> Figures:
        return Figures(
            bic=-2 * final.log_likelihood + parameters * math.log(self.data.summary.weight),
            score=final.log_likelihood - charge,
        )

    def without_each(self, trial: Trial, edges: Sequence[Edge]) -> Iterator[tuple[Edge, Figures]]:
        """The figures of the graph without each edge in turn, for as long as there is time."""
        names = list(trial.network.variables)
        for edge in edges:
            if self.limits.expired:
                return
            if names[edge[1]] in trial.network.table_names:
                yield edge, self._with_parent_ignored(trial, edge)
            elif other := self.next_in_time(trial.network, without_edge(trial.dag, edge)):
                yield edge, other.figures

    @np.errstate(all="ignore")
    def _with_parent_ignored(self, trial: Trial, edge: Edge) -> Figures:
        """A table that ignores a parent is as good as one without it, and needs no new plan."""
        network, parameters = trial.network, trial.problem.parameters
        parent, child = (list(network.variables)[variable] for variable in edge)
        structure = Structure.of_network(network)
        shape = network.shape(network.scope(child))
        axis = network.scope(child).index(parent)
        span = structure.span(structure.own_factor[edge[1]])
        problem = _IgnoringProblem(parameters, trial.problem.engine, span, shape, axis)

        least_gain = max(_LEAST_GAIN, _LEAST_GAIN_PER_CASE * self.data.summary.weight)
        start = problem.m_step(problem.pooled(trial.final))
        final = run_em(problem, start, self.limits._replace(gain=least_gain, deadline=math.inf)).final
        rows = math.prod(shape[:-1])
        saved = (rows - rows // shape[axis]) * (shape[-1] - 1)
        return self._figures(final, parameters.count - saved, self.penalty.of_network(network, (parent, child)))


class _IgnoringProblem(NetworkProblem):
    """EM in which the rows of one table are the same for all states of one parent, since they share their counts."""

    def __init__(
        self, parameters: NetworkParameters, engine: EStep, span: slice, shape: tuple[int, ...], axis: int
    ) -> None:
        super().__init__(parameters, engine)
        self.span = span
        self.shape = shape
        self.axis = axis

    def e_step(self, theta: Floats) -> Estimate[Floats]:
        return self.pooled(super().e_step(theta))

    def pooled(self, estimate: Estimate[Floats]) -> Estimate[Floats]:
        """The estimate with the table's counts averaged over the parent's states."""
        counts = estimate.statistics.copy()
        table = counts[self.span].reshape(self.shape)
        table[:] = table.mean(axis=self.axis, keepdims=True)
        return Estimate(estimate.theta, estimate.log_likelihood, estimate.objective, counts)
