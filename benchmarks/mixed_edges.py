"""Learning edges among numbers and states, on simulated networks whose true links are known."""

import time
from statistics import fmean

import numpy as np
import pandas as pd

import bnem
from benchmarks.timing import table

VARIABLES = 14
BLANK = 0.1
SEEDS = range(201, 206)
SCENARIOS = {  # rows, and the most parents of a variable
    "300 rows": (300, 3),
    "1,000 rows": (1000, 3),
    "4,000 rows": (4000, 3),
    "1,000 rows, no edges": (1000, 0),
}


def _effect(parent: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """What a parent adds to a linear predictor. Its standard deviation is from 0.3 to 0.8."""
    effect = random.permutation(parent.max() + 1)[parent] if parent.dtype == int else parent
    return (effect - effect.mean()) / effect.std() * random.uniform(0.3, 0.8) * random.choice([-1, 1])


def _predictor(parents: list[np.ndarray], rows: int, random: np.random.Generator) -> np.ndarray:
    """The parents' effects add up. In a third of the families, a discrete parent also scales the last one's."""
    effects = [_effect(parent, random) for parent in parents]
    if len(parents) > 1 and parents[0].dtype == int and random.random() < 1 / 3:
        effects[-1] *= random.uniform(0.3, 1.7, parents[0].max() + 1)[parents[0]]
    return sum(effects, np.zeros(rows))


def simulated(rows: int, most_parents: int, seed: int) -> tuple[pd.DataFrame, set[frozenset[str]]]:
    """A table with blanks, and its true links. Half the variables are numbers, and a third of those are log-normal."""
    random = np.random.default_rng(seed)
    values, columns, links = {}, {}, set()
    for name in (f"v{at}" for at in random.permutation(VARIABLES)):
        parents = random.permutation(list(values))[: random.integers(most_parents + 1)].tolist()
        links |= {frozenset((parent, name)) for parent in parents}
        inputs = [values[parent] for parent in parents]
        if random.random() < 0.5:
            values[name] = _predictor(inputs, rows, random) + random.normal(size=rows)
            shown = np.exp(3 + values[name] / 2) if random.random() < 1 / 3 else 10 * values[name]
            columns[name] = shown.round(2)
        else:
            others = [1.5 * _predictor(inputs, rows, random) for _ in range(random.integers(1, 4))]
            logits = np.array([np.zeros(rows), *others])
            values[name] = (logits + random.gumbel(size=logits.shape)).argmax(axis=0)
            columns[name] = np.array(list("abcd"))[values[name]]
    frame = pd.DataFrame(columns).sort_index(axis=1)
    return frame.mask(random.random(frame.shape) < BLANK), links


def _one_network(rows: int, most_parents: int, seed: int) -> tuple[int, int, int, float]:
    frame, true = simulated(rows, most_parents, seed)
    start = time.process_time()
    found = set(map(frozenset, bnem.learn(frame, jobs=1).edges()))
    return len(true), len(found & true), len(found - true), time.process_time() - start


def mixed_edges() -> str:
    lines = []
    for label, (rows, most_parents) in SCENARIOS.items():
        true, found, false, seconds = zip(*(_one_network(rows, most_parents, seed) for seed in SEEDS))
        lines.append([label, sum(true), sum(found), sum(false), fmean(seconds)])
    return table([f"{len(SEEDS)} networks of", "True links", "Found", "False links", "CPU seconds each"], lines)


SECTIONS = (mixed_edges,)
