"""Learning edges: bnem on rows with blanks, beside pyAgrum on the same rows with none."""

import subprocess
import time
from dataclasses import replace
from statistics import fmean

import numpy as np

import bnem
from benchmarks import jobs
from benchmarks.timing import fit_process, medians, process, table, watched
from bnem.structure.graphs import directed_edges, edges_of, rewired

NETWORKS = ("child", "alarm", "insurance", "hepar2", "win95pts")
SEEDS = (101, 102, 103)
ROWS = 5000
HELD_OUT = 20_000
BLANK = 0.2
METHODS = ("bnem, 20% blank", "tabu, no blanks", "MIIC, no blanks")
TIME_HEADER = ["20% blank", "Seconds", "Times a fit of the true edges", "Peak memory"]


def _dag(truth, edges) -> tuple:
    return tuple(
        tuple(sorted(truth.position[parent] for parent, child in edges if child == name)) for name in truth.variables
    )


def _pattern(dag) -> dict:
    """The equivalence class: for each linked pair, its edge if that is directed, and otherwise "undirected"."""
    directed = directed_edges(dag, set())
    return {frozenset(edge): edge if edge in directed else "undirected" for edge in edges_of(dag)}


def wrong_edges(found, true) -> int:
    found, true = _pattern(found), _pattern(true)
    return sum(found.get(pair) != true.get(pair) for pair in found.keys() | true.keys())


def _agrum_edges(rows, method: str) -> list:
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    learner = pyagrum.BNLearner(rows)
    if method.startswith("MIIC"):
        learner.useMIIC()
    else:
        learner.useLocalSearchWithTabuList()
    dag = learner.learnDAG()
    return [(learner.nameFromId(parent), learner.nameFromId(child)) for parent, child in dag.arcs()]


def _one_sample(truth, seed: int, held_out) -> dict:
    """For each method: wrong edges, the held-out log-likelihood lost to the true network, and CPU seconds."""
    whole = bnem.sample(truth, ROWS, seed=seed).astype(str)
    blanked = whole.mask(np.random.default_rng(seed).random(whole.shape) < BLANK)
    bare = replace(truth, families={})
    empty = rewired(bare, _dag(truth, []))
    best = bnem.score(truth, held_out)["log_likelihood"]

    results = {}
    for method in METHODS:
        ours = method.startswith("bnem")
        start = time.process_time()
        # Letters before the states keep pyAgrum from reading any as a number or as missing.
        edges = bnem.learn(blanked, empty, jobs=1).edges() if ours else _agrum_edges("s" + whole, method)
        seconds = time.process_time() - start
        dag = _dag(truth, edges)
        fitted = bnem.fit(rewired(bare, dag), blanked if ours else whole, ess=5, tol=1e-6)
        lost = (best - bnem.score(fitted, held_out)["log_likelihood"]) / HELD_OUT
        results[method] = (wrong_edges(dag, _dag(truth, truth.edges())), lost, seconds)
    return results


def edges_found() -> str:
    bnem.learn(jobs.ROOT / "sample_data" / "lawn.csv")  # so that imports are not timed
    rows = []
    for name in NETWORKS:
        truth = bnem.load(jobs.standard(name))
        held_out = bnem.sample(truth, HELD_OUT, seed=100)
        samples = [_one_sample(truth, seed, held_out) for seed in SEEDS]
        label = f"{name}, {len(truth.edges())} edges"
        for method in METHODS:
            wrong, lost, seconds = zip(*(sample[method] for sample in samples))
            rows.append([label, method, ", ".join(map(str, wrong)), f"{fmean(lost):.3f}", fmean(seconds)])
            label = ""
    return table(["Network", "Method", "Wrong edges", "Held-out loss", "CPU seconds"], rows)


def _beside_a_fit(job: jobs.Job) -> list:
    output = jobs.WORK / "learned.json"
    learned = watched("learn", job.data, "-o", output)
    fitted = watched("fit", job.model, job.data, "-o", output)
    assert learned.exit == 0, learned.message
    return [job.label, learned.seconds, learned.seconds / fitted.seconds, f"{learned.peak / 1e6:,.0f} MB"]


def edges_time() -> str:
    small = jobs.network("alarm", ROWS)
    learn = process(jobs.BNEM, "learn", small.data, "-q", stderr=subprocess.DEVNULL)
    learn()
    learning, fitting = medians([learn, fit_process(small)], repeats=3)
    rows = [[small.label, learning, learning / fitting, "-"], _beside_a_fit(jobs.network("alarm", 1_000_000))]
    return table(TIME_HEADER, rows)


def edges_wide() -> str:
    return table(TIME_HEADER, [_beside_a_fit(jobs.network("andes", ROWS))])


SECTIONS = (edges_found, edges_time, edges_wide)
