"""Hidden Markov models beside hmmlearn, and a long autoregression beside a short one, on simulated sequences."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bnem
from benchmarks import jobs
from benchmarks.timing import medians, table
from bnem.data.loading import load_here
from bnem.learning.fitting import learner_for
from bnem.learning.parameters import NetworkProblem
from bnem.options import FitOptions, ReadOptions
from bnem.threads import Resources

SYMBOLS = 6
STAY = 0.85  # the chance that a step keeps its state for sure
TELLING = 0.6  # the chance that a step emits its state's own symbol for sure
CARRIED = 0.8  # the weight of an autoregression's last value
BLANK = 0.1  # of its values
SERIES_STEPS = (1_500, 15_000, 150_000)


class Panel(NamedTuple):
    label: str
    sequences: int = 10_000
    steps: int = 200
    states: int = 3
    gaussian: bool = False

    def rows(self, seed: int = 0) -> pd.DataFrame:
        random = np.random.default_rng(seed)
        size = self.sequences * self.steps
        ids, times = np.divmod(np.arange(size), self.steps)
        drawn_anew = (times == 0) | (random.random(size) > STAY)
        hidden = random.integers(self.states, size=size)[np.maximum.accumulate(np.arange(size) * drawn_anew)]
        if self.gaussian:
            emitted = random.normal(2.0 * hidden).round(4)
        else:
            emitted = np.where(random.random(size) < TELLING, hidden % SYMBOLS, random.integers(SYMBOLS, size=size))
        return pd.DataFrame({"id": ids, "time": times, "X": emitted})

    def document(self) -> dict:
        emitted = {"family": "gaussian"} if self.gaussian else {"states": list(range(SYMBOLS))}
        hidden = {"states": self.states, "latent": True, "previous": ["S"]}
        return {"sequence": {"id": "id", "time": "time"}, "variables": {"S": hidden, "X": emitted | {"parents": ["S"]}}}


def _our_iteration(panel: Panel, rows: pd.DataFrame) -> Callable[[], object]:
    model = bnem.load(jobs.write_model("chain", panel.document()))
    loaded = load_here(model, [rows], ReadOptions(), Resources.of(jobs=1))
    learner = learner_for(loaded.model, loaded.data, FitOptions())
    problem = NetworkProblem(learner.parameters, learner.engine)
    random = np.random.default_rng(0)
    theta = np.concatenate([share.parameters.draw(random) for share in learner.parameters.shares])
    return lambda: problem.m_step(problem.e_step(theta))


def _their_iteration(panel: Panel, rows: pd.DataFrame) -> Callable[[], object]:
    """Without the checks of the data that `fit` makes once."""
    from hmmlearn.hmm import CategoricalHMM, GaussianHMM

    kind = GaussianHMM if panel.gaussian else CategoricalHMM
    model = kind(panel.states, implementation="scaling", random_state=0)
    emitted, lengths = rows[["X"]].to_numpy(), np.full(panel.sequences, panel.steps)
    model._init(emitted[:10_000])
    return lambda: model._do_mstep(model._do_estep(emitted, lengths)[0])


PANELS = (
    Panel("10,000 sequences of 200 steps, 3 states"),
    Panel("10,000 sequences of 200 steps, 8 states", states=8),
    Panel("One sequence of a million steps, 3 states", sequences=1, steps=1_000_000),
    Panel("10,000 sequences of 200 Gaussian values, 3 states", gaussian=True),
)


def iteration_times(panel: Panel) -> tuple[float, float]:
    """bnem's seconds and hmmlearn's, each on one thread."""
    rows = panel.rows()
    with threadpool_limits(1):
        ours, theirs = medians([_our_iteration(panel, rows), _their_iteration(panel, rows)])
    return ours, theirs


def sequences() -> str:
    results = []
    for panel in PANELS[1:]:  # the first stands among the headlines
        ours, theirs = iteration_times(panel)
        results.append([panel.label, 1000 * ours, 1000 * theirs, theirs / ours])
    return table(["An EM iteration on one core", "bnem (ms)", "hmmlearn, `scaling` (ms)", "hmmlearn / bnem"], results)


def _series(steps: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    values = random.normal(size=steps)
    for step in range(1, steps):
        values[step] += CARRIED * values[step - 1]
    return pd.DataFrame({"time": np.arange(steps), "L": np.where(random.random(steps) < BLANK, np.nan, values)})


def autoregression() -> str:
    model = {"sequence": {"time": "time"}, "variables": {"L": {"family": "gaussian", "previous": ["L"]}}}
    seconds = medians([functools.partial(bnem.fit, model, _series(steps), jobs=1) for steps in SERIES_STEPS])
    rows = [[f"{steps:,} steps", 1000 * own, own / seconds[0]] for steps, own in zip(SERIES_STEPS, seconds)]
    return table(["An autoregression, 10% blank", "A whole fit (ms)", "Times the shortest"], rows)


SECTIONS = (sequences, autoregression)
