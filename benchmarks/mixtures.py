"""Gaussian mixtures beside StepMix and scikit-learn, from one start to one likelihood.

python -m benchmarks.mixtures PEER DATA START.npz GOAL    runs a peer up to that likelihood, and prints its passes
"""

import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bnem
from benchmarks import jobs
from benchmarks.jobs import ROOT, WORK, Job
from benchmarks.timing import fit_process, medians, table, watched_fit

CLASSES = 5
MOST_PASSES = 1000
SAME = 1e-6  # in the log-likelihood of a case


def _by_class(entries: list[dict]) -> list[dict]:
    return [{"given": {"Class": own + 1}} | entry for own, entry in enumerate(entries)]


def _job(name: str, label: str, rows: int, continuous: int, items: int, blank: float) -> tuple[Job, Path]:
    """Data, and a start as a model and as arrays. The values are correlated unless there are items."""
    random = np.random.default_rng(0)
    means, chances = (
        random.normal(0, 1 if items else 3.5, (CLASSES, continuous)),
        random.uniform(0.1, 0.9, (CLASSES, items)),
    )
    start = {"means": means + random.normal(0, 1, means.shape), "chances": random.uniform(0.3, 0.7, chances.shape)}
    np.savez(WORK / f"{name}.npz", **start)
    data = WORK / f"{name}.csv"
    if not data.exists():
        classes = random.choice(CLASSES, rows, p=random.dirichlet([5] * CLASSES))
        noise = random.normal(size=(rows, continuous))
        if not items:
            noise[:, 1:] += 0.5 * noise[:, :-1]
        cells = np.hstack([(means[classes] + noise).round(4), random.random((rows, items)) < chances[classes]])
        frame = pd.DataFrame(
            cells, columns=[*(f"x{at}" for at in range(continuous)), *(f"q{at}" for at in range(items))]
        )
        frame.mask(random.random(frame.shape) < blank).to_csv(data, index=False, float_format="%g")

    variables = {"Class": {"states": CLASSES, "latent": True, "cpt": [1 / CLASSES] * CLASSES}}
    for at in range(continuous):
        earlier = [] if items else [f"x{other}" for other in range(at)]
        own = [
            {"intercept": mean, "weights": dict.fromkeys(earlier, 0), "variance": 1}
            for mean in start["means"][:, at].tolist()
        ]
        variables[f"x{at}"] = {"family": "gaussian", "parents": ["Class", *earlier], "regressions": _by_class(own)}
    for at in range(items):
        own = [{"p": [1 - chance, chance]} for chance in start["chances"][:, at].tolist()]
        variables[f"q{at}"] = {"states": [0, 1], "parents": ["Class"], "cpt": _by_class(own)}
    return Job(label, jobs.write_model(name, {"variables": variables}), data, rows), WORK / f"{name}.npz"


class _Arrived(Exception):
    pass


class _Passes:
    """Counts a peer's E-steps, and stops it at the first that comes within SAME of a log-likelihood for each case."""

    def __init__(self, goal: float) -> None:
        self.goal = goal
        self.count = 0

    def note(self, e_step: tuple) -> tuple:
        if e_step[0] >= self.goal - SAME:
            raise _Arrived
        self.count += 1
        return e_step

    def of(self, model: object, data: object) -> int:
        with contextlib.suppress(_Arrived):
            model.fit(data)
            raise AssertionError("the peer stopped at a lower likelihood")
        return self.count


def _stepmix(frame: pd.DataFrame, start: dict, goal: float) -> int:
    from stepmix.stepmix import StepMix

    passes = _Passes(goal)

    class Started(StepMix):
        def _e_step(self, *arguments: object, **keywords: object) -> tuple:
            return passes.note(super()._e_step(*arguments, **keywords))

        def _initialize_parameters(self, data: np.ndarray, random: object) -> None:
            super()._initialize_parameters(data, random)
            continuous = {"means": start["means"], "covariances": np.ones(start["means"].shape)}
            measurement = {"continuous": continuous, "items": {"pis": start["chances"]}}
            self.set_parameters(
                self.get_parameters() | {"weights": np.full(CLASSES, 1 / CLASSES), "measurement": measurement}
            )

    parts = {
        "continuous": {"model": "gaussian_diag_nan", "n_columns": start["means"].shape[1]},
        "items": {"model": "binary_nan", "n_columns": start["chances"].shape[1]},
    }
    model = Started(CLASSES, measurement=parts, max_iter=MOST_PASSES, abs_tol=0, random_state=0, progress_bar=0)
    return passes.of(model, frame)


def _scikit_learn(frame: pd.DataFrame, start: dict, goal: float) -> int:
    from sklearn.mixture import GaussianMixture

    passes = _Passes(goal)

    class Stopped(GaussianMixture):
        def _e_step(self, *arguments: object, **keywords: object) -> tuple:
            return passes.note(super()._e_step(*arguments, **keywords))

    model = Stopped(
        CLASSES,
        weights_init=np.full(CLASSES, 1 / CLASSES),
        means_init=start["means"],
        precisions_init=np.array([np.eye(frame.shape[1])] * CLASSES),
        init_params="random_from_data",  # the cheapest; the start above replaces it
        reg_covar=0,
        tol=0,
        max_iter=MOST_PASSES,
    )
    return passes.of(model, frame.to_numpy())


def _as_processes(peer: str, job: Job, start: Path) -> list:
    run, record = watched_fit(job, repeats=1)
    command = [sys.executable, "-m", "benchmarks.mixtures", peer, job.data, start]
    command.append(repr(record["log_likelihood"] / job.rows))
    passes = []

    def run_peer() -> None:
        passes.append(int(subprocess.run(command, check=True, capture_output=True, cwd=ROOT).stdout))

    mine, theirs = medians([fit_process(job), run_peer], 1)
    label = f"{job.label}: the whole command"
    return [label, peer, record["iterations"], passes[0], mine, theirs, theirs / mine, run.peak / 1e6]


def _as_calls(job: Job, start: Path) -> list:
    model, frame, arrays = bnem.load(job.model), pd.read_csv(job.data), dict(np.load(start))
    record = bnem.fit(model, frame).fit
    goal = record["log_likelihood"] / job.rows
    passes = _stepmix(frame, arrays, goal)
    mine, theirs = medians([lambda: bnem.fit(model, frame), lambda: _stepmix(frame, arrays, goal)], 3)
    return [f"{job.label}: from a DataFrame", "StepMix", record["iterations"], passes, mine, theirs, theirs / mine, ""]


def mixtures() -> str:
    mixed = _job("mixed-classes", "10 continuous variables and 10 items, 50,000 rows, 10% blank", 50_000, 10, 10, 0.1)
    continuous = _job("correlated-mixture", "4 correlated variables, 1,000,000 complete rows", 1_000_000, 4, 0, 0)
    header = [
        "5 classes over",
        "Peer",
        "bnem's passes",
        "Peer's",
        "bnem (s)",
        "Peer (s)",
        "Peer / bnem",
        "bnem's peak (MB)",
    ]
    rows = [_as_calls(*mixed), _as_processes("StepMix", *mixed), _as_processes("scikit-learn", *continuous)]
    return table(header, rows)


def noisy_or() -> str:
    # Not at the top, where a peer's process would pay for them.
    from bnem.data.loading import load_here
    from bnem.learning.fitting import learner_for
    from bnem.options import FitOptions, ReadOptions
    from bnem.threads import Resources

    passes, random = [], np.random.default_rng(0)
    counts = (25, 50, 100, 200)
    for count in counts:
        names = [f"c{at}" for at in range(count)]
        causes = random.random((5000, count)) < 2 / count
        frame = pd.DataFrame(causes * 1, columns=names).mask(random.random(causes.shape) < 0.2)
        loss = (causes & (random.random(causes.shape) < 0.4)).any(axis=1) | (random.random(5000) < 0.1)
        frame = pd.concat([frame, pd.Series(loss * 1, name="Loss")], axis=1)
        variables = {name: {} for name in names} | {"Loss": {"family": "noisy-or", "parents": names}}
        loaded = load_here(
            bnem.load(jobs.write_model("noisy-or", {"variables": variables})), [frame], ReadOptions(), Resources.of()
        )
        learner = learner_for(loaded.model, loaded.data, FitOptions())
        factors = learner.parameters.factors(
            np.concatenate([share.parameters.draw(random) for share in learner.parameters.shares])
        )
        passes.append(lambda engine=learner.engine, factors=factors: engine.expect(factors))
    rows = [[count, 1000 * time, 1e9 * time / count / 5000] for count, time in zip(counts, medians(passes))]
    return table(["Causes", "A pass over 5,000 rows, 20% blank (ms)", "For each cause in a row (ns)"], rows)


SECTIONS = (mixtures, noisy_or)

if __name__ == "__main__":
    peer, data, start, goal = sys.argv[1:]
    run = {"StepMix": _stepmix, "scikit-learn": _scikit_learn}[peer]
    print(run(pd.read_csv(data), dict(np.load(start)), float(goal)))
