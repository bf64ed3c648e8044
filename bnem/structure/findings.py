"""From a search to what is reported: the graph, and each edge's gain, direction and confidence."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.inference.shards import Dataset
from bnem.learning.sampling import Sampling
from bnem.model.network import BayesianNetwork
from bnem.model.record import RecordedEdge
from bnem.progress import announce
from bnem.structure.constraints import Constraints, known_directions, known_tables
from bnem.structure.equivalence import directed_edges
from bnem.structure.graphs import Dag, Edge, edges_of
from bnem.structure.samples import case_bytes, sample_sizes
from bnem.structure.search import Search
from bnem.threads import ordered_map

_SEARCH_STREAM = 10  # other uses of the seed have lower numbers
_BOOTSTRAP_STREAM = 11
_GAIN_PLACES = 1  # the fits behind a gain are rough


class EdgeFindings(NamedTuple):
    dag: Dag
    edges: list[RecordedEdge]  # highest gain first
    searched: float  # how many of the cases memory let the search use
    replicates: int  # of the bootstrap, that there was time for
    cut_short: bool  # by the deadline


def find_edges(
    network: BayesianNetwork, data: Dataset, constraints: Constraints, bootstrap: int, seed: int, deadline: float
) -> EdgeFindings:
    sampling = Sampling.of(data)
    if bootstrap:
        sampling.require_enough_draws()
    search = Search(network, constraints, data, _design_effect(sampling), seed, deadline)
    fitted, dag = search.best(sampling.weights, np.random.default_rng([seed, _SEARCH_STREAM]))
    dag, gains = _weighed(search, fitted, dag)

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


def _weighed(search: Search, fitted: BayesianNetwork, dag: Dag) -> tuple[Dag, dict[Edge, float]]:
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
        # A resample that left cases out might leave a number with too few for its regression.
        _, dag = alone.best(sampling.resampled(random, keep_every_case=bool(search.network.numeric)), random)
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
