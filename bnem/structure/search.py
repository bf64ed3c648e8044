"""Structural EM (Friedman, 1997), with the expectation taken by drawing. `find_edges` is the whole job.

A round completes the cases from the exact posterior under the best network so far, finds the graph that scores best
on those completions, and fits that graph to the cases as they are. It is kept if its exact score is higher.
"""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.data.dataset import Dataset
from bnem.errors import counted
from bnem.learning.resampling import Sampling
from bnem.model.network import BayesianNetwork
from bnem.model.record import RecordedEdge
from bnem.progress import announce
from bnem.structure.completions import case_bytes, complete, sample, sample_sizes
from bnem.structure.graphs import (
    Constraints,
    Dag,
    Edge,
    directed_edges,
    edges_of,
    known_directions,
    known_tables,
    with_parents,
    without_edge,
)
from bnem.structure.orders import Effort, OrderSearch
from bnem.structure.trials import Figures, Trial, Trials
from bnem.threads import ordered_map

_MOST_ROUNDS = 40  # on one sample
_LEAST_PROGRESS = 3.0  # in the score; a round that gains less is idle
_COMPLETIONS = 20_000  # in a round, unless there are more cases than that
_MOST_DRAWS = 16  # for each case
_LIGHTEST = 0.25  # share of the penalty
_POORLY_OBSERVED = 0.1  # a quantile, among the variables

# The first two rounds only find the outline, from one draw for each case. The second also looks for pairs.
_OPENING = (
    Effort(random_orders=10, paired=0, walks=2, sweeps=40),
    Effort(random_orders=10, paired=40, walks=4, sweeps=40),
)
_USUAL = Effort(random_orders=10, paired=0, walks=4, sweeps=40)
_SEARCH_STREAM = 10  # other uses of the seed have lower numbers
_BOOTSTRAP_STREAM = 11
_GAIN_PLACES = 1  # the fits behind a gain are rough


@dataclass(frozen=True)
class Search:
    """The search for one model's edges in one data set."""

    network: BayesianNetwork  # with the edges that must be kept
    constraints: Constraints
    data: Dataset
    strength: float  # of the penalty
    seed: int
    deadline: float
    silent: bool = False

    def expired(self) -> bool:
        """Whether the time is up."""
        return time.monotonic() >= self.deadline

    def trials(self, data: Dataset) -> Trials:
        """The means to fit graphs to some of the cases."""
        return Trials(self.network, data, self.strength, self.seed, self.deadline)

    def best(self, weights: Floats, random: np.random.Generator) -> tuple[BayesianNetwork, Dag]:
        """The best graph for the cases under these weights, and the network that has it, roughly fitted."""
        network, dag = self.network, self.constraints.kept
        opening: Sequence[Effort] = _OPENING
        for size in sample_sizes(self.network, float(weights.sum()), self.data.resources.memory):
            trials = self.trials(sample(self.data, weights, size, random))
            best = self._rounds(trials, self.resumed(trials, network, dag), opening, random)
            network, dag = best.network, best.dag
            opening = ()
            if self.expired():
                break
        return network, dag

    def resumed(self, trials: Trials, network: BayesianNetwork, dag: Dag) -> Trial:
        """The fit of a graph to other cases. If one of those is too wide, the largest family loses parents."""
        kept = self.constraints.kept
        while dag != kept:
            if trial := trials.next(network, dag):
                return trial
            _, child = max(self.added(dag), key=lambda edge: len(dag[edge[1]]))
            dag = with_parents(dag, child, kept[child])
        return trials.first(network, kept)

    def added(self, dag: Dag) -> list[Edge]:
        """The edges of a graph that the model did not have."""
        return [(parent, child) for parent, child in edges_of(dag) if parent not in self.constraints.kept[child]]

    def _rounds(self, trials: Trials, best: Trial, opening: Sequence[Effort], random: np.random.Generator) -> Trial:
        caution = 1.0  # multiplies the penalty, once a graph has proved too wide
        factors = self._factors()
        idle = 0  # rounds in a row
        for number in range(_MOST_ROUNDS):
            if self.expired() or idle == len(factors):
                break
            self._show(f"round {number + 1} on {counted(trials.data.summary.size, 'case')}", best)
            if number < len(opening):
                effort, draws = opening[number], 1
            else:
                effort, draws = _USUAL, min(_MOST_DRAWS, math.ceil(_COMPLETIONS / trials.data.summary.size))
            dag = self._proposal(trials, best, caution * factors[idle], effort, draws, random)

            trial = best if dag == best.dag else trials.next_in_time(best.network, dag)
            if trial is None:
                caution *= 2
                continue
            if factors[idle] < 1:
                trial, _ = self.pruned(trials, trial, _into_changed_families(best.dag, self.added(dag)))
            stalled = trial.score < best.score + _LEAST_PROGRESS and number >= len(opening)
            idle = idle + 1 if stalled else 0
            if trial.score > best.score:
                best = trial
        return best

    def _proposal(
        self, trials: Trials, best: Trial, factor: float, effort: Effort, draws: int, random: np.random.Generator
    ) -> Dag:
        """One E-step and one M-step, with the penalty multiplied by `factor`."""
        completions = complete(best.network, trials.data, draws, random)
        penalty = replace(trials.penalty, strength=self.strength * factor)
        search = OrderSearch(completions, self.constraints, penalty, self.data.resources.jobs, self.expired)
        return search.best(best.dag, effort, random)

    def _factors(self) -> tuple[float, ...]:
        """What the penalty is multiplied by after no idle round, after one, and so on until the search ends.

        Blanks are completed as if the current graph were true. So an edge that it lacks shows only in the cases that
        observe the whole family, typically three variables, and an edge that it has looks stronger than it is. A
        lighter penalty lets the first kind be tried, and a heavier one lets the second go.
        """
        summary = self.data.summary
        observed = 1 - summary.blanks[summary.seen] / summary.weight
        light = max(_LIGHTEST, float(np.quantile(observed, _POORLY_OBSERVED)) ** 3)
        return (1, 1) if light == 1 else (1, light, 1 / light)

    def pruned(self, trials: Trials, trial: Trial, edges: Sequence[Edge]) -> tuple[Trial, dict[Edge, Figures]]:
        """The graph less those of the edges that lower its exact score, and the figures without each at the start."""
        without = {}
        for edge, figures in trials.without_each(trial, edges):
            without[edge] = figures
            self._show(f"weighing edge {len(without):,} of {len(edges):,}", trial)
        useless = [edge for edge in self.added(trial.dag) if edge in without and without[edge].score > trial.score]
        for edge in sorted(useless, key=lambda edge: -without[edge].score):
            simpler = None if self.expired() else trials.next_in_time(trial.network, without_edge(trial.dag, edge))
            if simpler and simpler.score > trial.score:
                trial = simpler
        return trial, without

    def _show(self, step: str, best: Trial) -> None:
        if not self.silent:
            announce("searching", f"{step}, {counted(len(edges_of(best.dag)), 'edge')}, BIC {best.figures.bic:,.1f}")


def _into_changed_families(old: Dag, edges: Sequence[Edge]) -> list[Edge]:
    """Those of the edges whose child has a parent that the old graph did not link it to."""
    changed = {child for parent, child in edges if parent not in old[child] and child not in old[parent]}
    return [(parent, child) for parent, child in edges if child in changed]


class EdgeFindings(NamedTuple):
    """The graph that was found, and what is reported about its edges."""

    dag: Dag
    edges: list[RecordedEdge]  # highest gain first
    searched: float  # how many of the cases memory let the search use
    replicates: int  # of the bootstrap, that there was time for
    cut_short: bool  # by the deadline


def find_edges(
    network: BayesianNetwork, data: Dataset, constraints: Constraints, bootstrap: int, seed: int, deadline: float
) -> EdgeFindings:
    """Search for the best graph, and give each edge's gain and direction, and with `bootstrap` its confidence."""
    sampling = Sampling.of(data)
    if bootstrap:
        sampling.require_enough_draws()
    search = Search(network, constraints, data, _design_effect(sampling), seed, deadline)
    fitted, dag = search.best(sampling.weights, np.random.default_rng([seed, _SEARCH_STREAM]))
    dag, gains = _with_gains(search, fitted, dag)

    searched = sample_sizes(network, data.summary.weight, data.resources.memory)[-1]
    threads = min(data.resources.jobs, max(1, int(data.resources.memory / (searched * case_bytes(network)))))
    links, replicates = _links_in_resamples(search, sampling, bootstrap, threads)

    names = list(network.variables)
    directed = directed_edges(dag, known_directions(constraints, dag))
    edges = []
    for edge in sorted(edges_of(dag), key=lambda edge: -gains.get(edge, -np.inf)):
        parent, child = edge
        gain = round(gains[edge], _GAIN_PLACES) if edge in gains else None
        record: RecordedEdge = {"from": names[parent], "to": names[child], "gain": gain, "directed": edge in directed}
        if replicates:
            record["confidence"] = links[frozenset(edge)] / replicates
        edges.append(record)
    return EdgeFindings(dag, edges, searched, replicates, search.expired())


def _design_effect(sampling: Sampling) -> float:
    """By how much unequal survey weights inflate a chance gain in the likelihood (Kish)."""
    if not sampling.survey_weighted:
        return 1.0
    return float(np.square(sampling.weights).mean() / sampling.weights.mean() ** 2)


def _with_gains(search: Search, fitted: BayesianNetwork, dag: Dag) -> tuple[Dag, dict[Edge, float]]:
    """The graph that all the cases bear out, and by how much BIC would rise without each edge."""
    trials = search.trials(search.data)
    trial = search.resumed(trials, fitted, dag)
    # A table that is fixed, tied or an expert's has no meaning without one of its parents.
    known = {fitted.position[name] for name in known_tables(search.network)}
    while True:
        edges = [(parent, child) for parent, child in edges_of(trial.dag) if child not in known]
        simpler, without = search.pruned(trials, trial, edges)
        if simpler is trial:
            return trial.dag, {edge: figures.bic - trial.figures.bic for edge, figures in without.items()}
        trial = simpler


def _links_in_resamples(
    search: Search, sampling: Sampling, replicates: int, threads: int
) -> tuple[Counter[frozenset[int]], int]:
    """How many resamples link each pair of variables, and how many there was time for. Each starts from nothing."""
    one_thread = replace(search.data.resources, jobs=1)
    alone = replace(search, data=replace(search.data, resources=one_thread), silent=True)

    def learned(index: int) -> Dag | None:
        if search.expired():
            return None
        random = np.random.default_rng([search.seed, _BOOTSTRAP_STREAM, index])
        # A resample that left cases out might leave a Gaussian variable too few for its regression.
        _, dag = alone.best(sampling.resampled(random, keep_every_case=bool(search.network.continuous)), random)
        return None if search.expired() else dag

    links: Counter[frozenset[int]] = Counter()
    done = 0
    for dag in ordered_map(learned, range(replicates), threads):
        if dag is None:
            break
        links.update(frozenset(edge) for edge in edges_of(dag))
        done += 1
        announce("bootstrap", f"replicate {done:,} of {replicates:,}")
    return links, done
