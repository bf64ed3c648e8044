"""Structural EM (Friedman, 1997), with the expectation taken by drawing. `find_edges` is the whole job.

A round completes the cases from the exact posterior under the best network so far, finds the graph that scores best
on those completions, and fits that graph to the cases as they are. It is kept if its exact score is higher. The three
steps are in completions.py, proposals.py and trials.py.
"""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Random
from bnem.data.dataset import Dataset
from bnem.errors import Notice, counted, listing
from bnem.learning.learner import never_seen
from bnem.learning.resampling import Sampling
from bnem.model.network import BayesianNetwork
from bnem.model.record import RecordedEdge, given_edges
from bnem.options import split_names
from bnem.progress import announce
from bnem.structure.budget import Budget
from bnem.structure.completions import case_bytes, complete, sample, sample_sizes
from bnem.structure.families import FamilyChoice, best_alpha, chosen_families, logged_in, with_plain_families
from bnem.structure.graphs import (
    Constraints,
    Dag,
    Edge,
    constraints_of,
    dag_of,
    directed_edges,
    edges_of,
    known_directions,
    known_tables,
    neighbours,
    rewired,
    with_parents,
    without_edge,
)
from bnem.structure.orders import Effort
from bnem.structure.proposals import Proposer, estimated_gain
from bnem.structure.regressions import THIN
from bnem.structure.trials import Figures, Trial, Trials
from bnem.threads import ordered_map

_MOST_ROUNDS = 40  # on one sample
_LEAST_PROGRESS = 3.0  # in the score; a round that gains less is idle
_LEAST_PROGRESS_MIXED = 0.5  # for each variable
_LEAST_PROGRESS_HURRIED = 3.0
_COMPLETIONS = 20_000  # in a round, unless there are more cases than that
_COMPLETIONS_FOR_REGRESSIONS = 4000  # which cost more to score than tables
_MOST_DRAWS = 16  # for each case
_LIGHTEST = 0.25  # share of the penalty
_HEAVIEST_MIXED = 2.0
_POORLY_OBSERVED = 0.1  # a quantile, among the variables

_MOST_UNHURRIED = 30  # variables in a mixed network
_MOST_STATES_IF_THIN = 6  # of a logistic variable in a discrete network; its cost grows with their square
_SEARCH_STREAM = 10  # other uses of the seed have lower numbers
_BOOTSTRAP_STREAM = 11
_GAIN_PLACES = 1  # the fits behind a gain are rough


class Move(NamedTuple):
    """What a round tries."""

    effort: Effort | None  # of a search over orders. With None, variables only gain parents.
    factor: float = 1  # multiplies the penalty
    one_draw: bool = False  # for each case


# The first two rounds only find the outline. The second also looks for pairs.
_OPENING = (
    Move(Effort(random_orders=10, paired=0, walks=2, sweeps=40), one_draw=True),
    Move(Effort(random_orders=10, paired=40, walks=4, sweeps=40), one_draw=True),
)
_USUAL = Effort(random_orders=10, paired=0, walks=4, sweeps=40)
_HASTY = Effort(random_orders=3, paired=0, walks=4, sweeps=40)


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
    thin_tables: bool = False  # in a discrete network, whether those may become logistic

    @property
    def mixed(self) -> bool:
        """Whether there are continuous variables."""
        return bool(self.network.continuous)

    @property
    def _hurried(self) -> bool:
        return self.mixed and len(self.network.variables) > _MOST_UNHURRIED

    def expired(self) -> bool:
        """Whether the time is up."""
        return time.monotonic() >= self.deadline

    def trials(self, data: Dataset) -> Trials:
        """The means to fit graphs to some of the cases."""
        return Trials(self.network, data, self.strength, self.seed, self.deadline)

    def best(self, weights: Floats, random: Random) -> Trial:
        """The best network for the cases under these weights, roughly fitted to the last sample of them."""
        network, dag = self.network, self.constraints.kept
        opening: Sequence[Move] = [Move(_HASTY, one_draw=True)] * 2 if self._hurried else _OPENING
        for size in sample_sizes(self.network, float(weights.sum()), self.data.resources.memory):
            trials = self.trials(sample(self.data, weights, size, random))
            best = self._rounds(trials, self.resumed(trials, network, dag), opening, random)
            network, dag = best.network, best.dag
            opening = ()
            if self.expired():
                break
        with_logistic = replace(self, thin_tables=True)
        if not self.mixed and with_logistic._may_be_logistic(best):
            return with_logistic._rounds(trials, best, (), random)
        return best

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

    def only_tables(self, best: Trial) -> bool:
        """Whether the network is discrete, and the search has made no variable logistic."""
        return not self.mixed and not chosen_families(self.network, best.network)

    def _rounds(self, trials: Trials, best: Trial, opening: Sequence[Move], random: Random) -> Trial:
        caution = 1.0  # multiplies the penalty, once a graph has proved too wide
        moves, constraints = self._moves(), self.constraints
        for_each_variable = _LEAST_PROGRESS_HURRIED if self._hurried else _LEAST_PROGRESS_MIXED * self.mixed
        least_progress = max(_LEAST_PROGRESS, for_each_variable * len(best.dag))
        idle = 0  # rounds in a row
        for number in range(_MOST_ROUNDS):
            if self.expired() or idle == len(moves):
                break
            self._show(f"round {number + 1} on {counted(trials.data.summary.size, 'case')}", best)
            move = opening[number] if number < len(opening) else moves[idle]
            proposer = self.proposer(best, constraints, caution, random, move.one_draw)
            network, narrowed = (
                proposer.reordered(move.effort, move.factor, random) if move.effort else proposer.grown()
            )
            del proposer  # so that the memory of its completions is free for the fit

            trial = trials.next_in_time(network, dag_of(network)) if network.unset() else best
            if trial is None:
                caution *= 2
                continue
            if move.factor < 1:
                trial, _ = self.pruned(trials, trial, _into_changed_families(best.dag, self.added(trial.dag)))
            stalled = trial.score < best.score + least_progress and number >= len(opening)
            idle = idle + 1 if stalled else 0
            if trial.score > best.score:
                best = trial
                if self._hurried and number >= len(opening) - 1:
                    constraints = narrowed  # what the budget has set apart stays so, which spares much scoring
        return best

    def _moves(self) -> list[Move]:
        """What to try after no idle round, after one, and so on until the search ends.

        Blanks are completed as if the current graph were true. So an edge that it lacks shows only in the cases that
        observe the whole family, typically three variables, and an edge that it has looks stronger than it is. A
        lighter penalty lets the first kind be tried, and a heavier one lets the second go. A mixed network finds the
        first kind from the observed cells instead.
        """
        if self.thin_tables:
            return [Move(None)]
        summary = self.data.summary
        observed = 1 - summary.blanks[summary.seen] / summary.weight
        light = max(_LIGHTEST, float(np.quantile(observed, _POORLY_OBSERVED)) ** 3)
        effort = _HASTY if self._hurried else _USUAL
        if self.mixed and (observed < 1).any():
            return [Move(effort), Move(None), Move(effort, min(1 / light, _HEAVIEST_MIXED))]
        return [Move(effort, factor) for factor in ((1, 1) if light == 1 else (1, light, 1 / light))]

    def proposer(
        self, best: Trial, constraints: Constraints, factor: float, random: Random, one_draw: bool = False
    ) -> Proposer:
        """One E-step. The penalty is multiplied by `factor`."""
        data, penalty = best.trials.data, replace(best.trials.penalty, strength=self.strength * factor)
        regressions = self.mixed or self.thin_tables
        wanted = _COMPLETIONS_FOR_REGRESSIONS if regressions else _COMPLETIONS
        draws = 1 if one_draw else min(_MOST_DRAWS, math.ceil(wanted / data.summary.size))
        cases = complete(best.network, data, draws, random, merged=not regressions)
        logged, logistic = logged_in(best.network), self._may_be_logistic(best)
        choice = FamilyChoice(self.network, constraints, cases, penalty, logged, logistic)
        budget = Budget(self.network, data, choice.slope) if self.mixed else None
        if not self.mixed:
            choice = choice.where_effects_add(best.dag)
        return Proposer(best.network, choice, budget, self.data.resources.jobs, self.expired)

    def _may_be_logistic(self, best: Trial) -> frozenset[int]:
        """In a discrete network: those with several parents, whose table would be thin over all their neighbours."""
        if self.mixed:
            return self.constraints.free
        if not self.thin_tables:
            return frozenset()
        sizes = self.network.shape(self.network.variables)
        return frozenset(
            child
            for child, linked in enumerate(neighbours(best.dag))
            if child in self.constraints.free
            and len(best.dag[child]) > 1
            and sizes[child] <= _MOST_STATES_IF_THIN
            and THIN * math.prod(sizes[member] for member in (child, *linked)) > best.trials.penalty.cases
        )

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

    network: BayesianNetwork  # to be fitted
    alpha: float  # that suits its tables
    edges: list[RecordedEdge]  # highest gain first
    notices: list[Notice]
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
    random = np.random.default_rng([seed, _SEARCH_STREAM])
    best = search.best(sampling.weights, random)
    if search.only_tables(best):
        (best, gains), left_out = _with_gains(search, best), []
    else:
        proposer = replace(search, thin_tables=True).proposer(best, constraints, 1, random)
        best, gains = _with_estimated_gains(search, best, proposer)
        left_out = proposer.left_out(best.dag)
        del proposer  # so that the memory of its completions is free for the bootstrap

    searched = sample_sizes(network, data.summary.weight, data.resources.memory)[-1]
    threads = min(data.resources.jobs, max(1, int(data.resources.memory / (searched * case_bytes(network)))))
    links, replicates = _links_in_resamples(search, sampling, bootstrap, threads)

    edges = _recorded_edges(search, best.dag, gains, links, replicates)
    notices = [_links_left_out(network, left_out)] if left_out else []
    alpha = best_alpha(best.network)
    return EdgeFindings(_to_fit(search, best), alpha, edges, notices, searched, replicates, search.expired())


def _recorded_edges(
    search: Search, dag: Dag, gains: dict[Edge, float], links: Counter[frozenset[int]], replicates: int
) -> list[RecordedEdge]:
    """The entries of `fit.edges`, highest gain first."""
    network, constraints = search.network, search.constraints
    names = list(network.variables)
    directed = directed_edges(dag, known_directions(constraints, dag))
    given = set(given_edges(network.fit, network.edges()))
    edges = []
    for edge in sorted(edges_of(dag), key=lambda edge: -gains.get(edge, -np.inf)):
        parent, child = edge
        gain = round(gains[edge], _GAIN_PLACES) if edge in gains else None
        record: RecordedEdge = {"from": names[parent], "to": names[child], "gain": gain, "directed": edge in directed}
        if (names[parent], names[child]) in given:
            record["kept"] = True
        if replicates:
            record["confidence"] = links[frozenset(edge)] / replicates
        edges.append(record)
    return edges


def _links_left_out(network: BayesianNetwork, edges: Sequence[Edge]) -> Notice:
    names = list(network.variables)
    links = [f"{names[parent]} -- {names[child]}" for parent, child in edges]
    message = f"The network would be too wide for exact inference with {listing(links, 3)}, which the data supports."
    advice = "Learn fewer columns with --only, or make those that you always give `covariate` in a --model."
    return Notice("links-left-out", message, advice=advice)


def searched_again(model: BayesianNetwork, data: Dataset) -> BayesianNetwork:
    """The network that `learn` would choose for other cases, yet to be fitted. Its variables keep their scales.

    The search starts from the edges and the families that a person gave, under the constraints in the model's record.
    """
    options = (model.fit or {}).get("options", {})
    given = given_edges(model.fit, model.edges())
    kept = tuple(tuple(sorted(model.position[a] for a, b in given if b == name)) for name in model.variables)
    network = with_plain_families(model.unlearned(), kept, options.get("chosen_families", []))

    def still_there(line: str) -> list[str]:
        return [name for name in split_names(line, model.variables.__contains__) if name in model.variables]

    forbidden = [(pair[0], pair[1]) for pair in map(still_there, options.get("forbid", [])) if len(pair) == 2]
    tiers = list(map(still_there, options.get("tier", [])))
    constraints = constraints_of(network, forbidden, tiers, options.get("max_parents"), never_seen(network, data))
    sampling, seed = Sampling.of(data), options.get("seed", 0)
    search = Search(network, constraints, data, _design_effect(sampling), seed, math.inf, silent=True)
    random = np.random.default_rng([seed, _SEARCH_STREAM])
    best = search.best(sampling.weights, random)
    return _to_fit(search, _with_gains(search, best)[0] if search.only_tables(best) else best)


def _design_effect(sampling: Sampling) -> float:
    """By how much unequal survey weights inflate a chance gain in the likelihood (Kish)."""
    if not sampling.survey_weighted:
        return 1.0
    return float(np.square(sampling.weights).mean() / sampling.weights.mean() ** 2)


def _with_gains(search: Search, best: Trial) -> tuple[Trial, dict[Edge, float]]:
    """The graph that all the cases bear out, and by how much BIC would rise without each edge."""
    trials = search.trials(search.data)
    trial = search.resumed(trials, best.network, best.dag)
    while True:
        simpler, without = search.pruned(trials, trial, _removable(search.network, trial.dag))
        if simpler is trial:
            return trial, {edge: figures.bic - trial.figures.bic for edge, figures in without.items()}
        trial = simpler


def _with_estimated_gains(search: Search, best: Trial, proposer: Proposer) -> tuple[Trial, dict[Edge, float]]:
    """The same for a network with regressions, which would take too long to fit again without each edge."""
    network = proposer.pruned()
    if network.unset() and (simpler := best.trials.next_in_time(network, dag_of(network))):
        best = max(best, simpler, key=lambda trial: trial.score)
    gains = {}
    edges = _removable(search.network, best.dag)
    for edge in edges:
        if (gain := estimated_gain(proposer.choice, best.dag, edge, search.data.summary.weight)) is not None:
            gains[edge] = gain
    if others := [edge for edge in edges if edge not in gains]:  # such as those of a latent variable
        trials = search.trials(search.data)
        whole = search.resumed(trials, best.network, best.dag)
        if whole.dag == best.dag:
            gains |= {edge: own.bic - whole.figures.bic for edge, own in trials.without_each(whole, others)}
    return best, gains


def _removable(network: BayesianNetwork, dag: Dag) -> list[Edge]:
    """The edges that have a gain. A table that is fixed, tied or an expert's has no meaning without a parent."""
    known = {network.position[name] for name in known_tables(network)}
    return [(parent, child) for parent, child in edges_of(dag) if child not in known]


def _to_fit(search: Search, best: Trial) -> BayesianNetwork:
    """The network for the last fit. A mixed one starts from its rough fit, unless a hidden variable needs restarts."""
    found = best.network
    logged = [name for name in found.continuous if found.variables[name].log]
    network = rewired(search.network, best.dag, {name: found.family(name) for name in found.variables}, logged)
    if not search.mixed or best.trials.hidden:
        return network
    started = set(found.lowered) - known_tables(search.network)
    return replace(network, families={**network.families, **{name: found.family(name) for name in started}})


def _links_in_resamples(
    search: Search, sampling: Sampling, replicates: int, threads: int
) -> tuple[Counter[frozenset[int]], int]:
    """How many resamples link each pair of variables, and how many there was time for. Each starts from nothing."""
    one_thread = search.data.resources._replace(jobs=1)
    alone = replace(search, data=replace(search.data, resources=one_thread), silent=True)

    def learned(index: int) -> Dag | None:
        if search.expired():
            return None
        random = np.random.default_rng([search.seed, _BOOTSTRAP_STREAM, index])
        # A resample that left cases out might leave a Gaussian variable too few for its regression.
        best = alone.best(sampling.resampled(random, keep_every_case=search.mixed), random)
        return None if search.expired() else best.dag

    links: Counter[frozenset[int]] = Counter()
    done = 0
    for dag in ordered_map(learned, range(replicates), threads):
        if dag is None:
            break
        links.update(frozenset(edge) for edge in edges_of(dag))
        done += 1
        announce("bootstrap", f"replicate {done:,} of {replicates:,}")
    return links, done
