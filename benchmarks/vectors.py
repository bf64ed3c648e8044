"""The vector sweeps beside the scalar one, in each variant of the kernels that this processor can run."""

import copy
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

import bnem
from benchmarks import jobs
from benchmarks.timing import table
from bnem import kernels
from bnem.data.cases import BLANK, Block, Cases
from bnem.inference.compiled.engine import CompiledEngine
from bnem.inference.structure import Structure
from bnem.kernels import LANES
from bnem.model.network import BayesianNetwork
from bnem.threads import Resources


def _least_seconds(function: Callable[[], object], repeats: int) -> float:
    least = math.inf
    for _ in range(1 + repeats):
        start = time.process_time()
        function()
        least = min(least, time.process_time() - start)
    return least


def _engine(structure: Structure, codes: np.ndarray) -> CompiledEngine:
    return CompiledEngine(structure, Cases.of(Block.unweighted(codes)), Resources(1), resampling=True)


def _gain_in_a_pass(engine: CompiledEngine, factors: np.ndarray, repeats: int) -> float:
    assert engine.vectors
    scalar = copy.copy(engine)
    scalar.vectors = None
    slow = _least_seconds(lambda: scalar.expect(factors), repeats)
    return slow / _least_seconds(lambda: engine.expect(factors), repeats)


def _classes(count: int) -> float:
    random, order = np.random.default_rng(0), tuple(range(31))
    structure = Structure((count,) + (3,) * 30, ((0,), *((0, item) for item in order[1:])), order, order)
    codes = random.choice(np.int16([BLANK, 0, 1, 2]), (31, 50_000), p=[0.1, 0.3, 0.3, 0.3])
    codes[0] = BLANK
    factors = np.append(np.full(count, 1 / count), random.dirichlet([2] * 3, 30 * count))
    return _gain_in_a_pass(_engine(structure, codes), factors, 10)


def _sampled(name: str, rows: int, blank: float) -> tuple[BayesianNetwork, np.ndarray]:
    network = bnem.load(jobs.standard(name))
    frame = bnem.sample(network, rows, blank=blank).astype(object)
    codes = {name: {state: at for at, state in enumerate(own.states)} for name, own in network.variables.items()}
    return network, np.array([[codes[name].get(cell, BLANK) for cell in frame[name]] for name in codes], np.int16)


def _pigs() -> float:
    network, codes = _sampled("pigs", 128, 0)
    codes[[network.position[name] for name, children in network.children.items() if children]] = BLANK
    return _gain_in_a_pass(_engine(Structure.of_network(network), codes), network.factors(), 1)


def _replicates() -> float:
    network, codes = _sampled("alarm", 20_000, 0.2)
    engine, factors = _engine(Structure.of_network(network), codes), network.factors()
    weights = list(np.random.default_rng(0).poisson(1, (LANES, 20_000)).astype(float))
    singles = [engine.reweighted(own) for own in weights]
    batch = engine.batching(200).make(weights)
    slow = _least_seconds(lambda: [single.expect(factors) for single in singles], 3)
    return slow / _least_seconds(lambda: batch.expect(dict.fromkeys(range(LANES), factors)), 3)


def processors() -> str:
    """How many times faster a pass is with vectors, in processor time on one thread."""
    rows = []
    for variant in kernels.variants():  # a process loads only one
        if variant == "checked":
            continue
        variables = {"BNEM_KERNELS": variant}
        command = [sys.executable, "-m", "benchmarks.vectors"]
        gains = subprocess.run(command, cwd=jobs.ROOT, env=os.environ | variables, check=True, capture_output=True)
        rows.append([f"`{variant}`", *json.loads(gains.stdout)])
    return table(["Variant", "2 latent classes", "5 latent classes", "pigs, leaves only", "alarm, replicates"], rows)


SECTIONS = (processors,)

if __name__ == "__main__":
    print(json.dumps([_classes(2), _classes(5), _pigs(), _replicates()]))
