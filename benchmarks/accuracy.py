"""How close the estimates come to the models that the data was simulated from."""

import subprocess
import sys

import numpy as np
import pandas as pd
from scipy.stats import binom

import bnem
from benchmarks import jobs
from benchmarks.jobs import ROOT
from benchmarks.timing import FITTED, table
from bnem.model.base import Model

_TIMED_CHECK = """
import os, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from bnem.learning.network import NetworkLearner
check = NetworkLearner._identifiability
def timed(*arguments, **keywords):
    start = time.process_time()
    found = check(*arguments, **keywords)
    print(time.process_time() - start, flush=True)
    return found
NetworkLearner._identifiability = timed
import sys
from bnem.cli.main import cli
cli.main(sys.argv[1:], standalone_mode=False)
print(time.process_time())
"""


def missing_at_random() -> str:
    """The error of dropping rows, of filling in modes and of EM, where the blanks depend on an observed column."""
    samples = ROOT / "sample_data"
    truth, frame = bnem.load(samples / "clinic.true.yaml"), pd.read_csv(samples / "clinic.csv")
    ways = {
        "Drop incomplete rows": frame.dropna(),
        "Fill in the commonest value": frame.fillna(frame.mode().iloc[0]),
        "bnem": frame,
    }
    rows = []
    for label, data in ways.items():
        fitted = bnem.fit(samples / "clinic.yaml", data)
        distances = np.concatenate(
            [np.abs(fitted.tables[name].p - own.p).sum(axis=1) / 2 for name, own in truth.tables.items()]
        )
        rows.append(
            [label, len(data), f"{_pneumonia(fitted):.3f}", f"{distances.mean():.3f}", f"{distances.max():.3f}"]
        )
    rows.append(["The true model", "", f"{_pneumonia(truth):.3f}", "", ""])
    return table(["", "Rows used", "P(Pneumonia)", "Mean error of a table row", "Largest"], rows)


def _pneumonia(model: Model) -> float:
    return bnem.query(model)["posterior"]["Pneumonia"]["yes"]


def coverage() -> str:
    """How often the bootstrap's 95% intervals hold the true probabilities."""
    rows = []
    networks = {"alarm": jobs.standard("alarm"), "clinic": ROOT / "sample_data" / "clinic.true.yaml"}
    for name, count, alpha, repeats in (("alarm", 2000, 0, 12), ("alarm", 2000, 1, 12), ("clinic", 1000, 0, 40)):
        truth, covered = bnem.load(networks[name]), []
        for seed in range(repeats):
            frame = bnem.sample(truth, count, blank=0.3, seed=seed)
            fitted = bnem.fit(truth.unlearned(), frame, alpha=alpha, bootstrap=200, seed=seed)
            for variable, own in fitted.tables.items():
                p = truth.tables[variable].p
                inside = (own.ci[..., 0] <= p) & (p <= own.ci[..., 1])  # a null interval counts as a miss
                covered += inside[(own.n >= 30)[:, None] & (p > 0) & (p < 1)].tolist()
        label = f"{name}, {count:,} rows, 30% blank, alpha {alpha}: rows with `n` of 30 or more"
        rows.append([label, f"{len(covered):,} in {repeats} data sets", f"{np.mean(covered):.1%}"])
    model, share = bnem.load(jobs.write_model("rare", {"variables": {"A": {"states": ["rare", "common"]}}})), 0.0
    for hits in range(21):
        frame = pd.DataFrame({"A": ["rare"] * hits + ["common"] * (20 - hits)})
        ends = np.array([bnem.fit(model, frame, bootstrap=200, seed=seed).tables["A"].ci[0, 0] for seed in range(10)])
        share += binom.pmf(hits, 20, 0.05) * np.mean((ends[:, 0] <= 0.05) & (ends[:, 1] >= 0.05))
    rows.append(["A rare state: 20 cases, p = 0.05", "every outcome, by its probability", f"{share:.1%}"])
    return table(["Job", "Intervals", "Cover the truth"], rows)


def _inside(ends: np.ndarray, truth: np.ndarray) -> list[bool]:
    ends = ends.reshape(-1, 2)
    return ((ends[:, 0] <= truth) & (truth <= ends[:, 1])).tolist()


def _regressions(seed: int) -> dict[str, list[bool]]:
    random = np.random.default_rng(seed)
    x = random.normal(size=200)
    y = 1 + 0.5 * x + random.normal(size=200)
    z = (x - 0.5 + random.logistic(size=200) > 0).astype(int)
    frame = pd.DataFrame({"X": x, "Y": np.where(random.random(200) < 0.3, np.nan, y), "Z": z})
    variables = {
        "X": {"covariate": True, "numeric": True},
        "Y": {"family": "gaussian", "parents": ["X"]},
        "Z": {"family": "logistic", "parents": ["X"]},
    }
    fitted = bnem.fit(jobs.write_model("regressions", {"variables": variables}), frame, bootstrap=50, seed=seed, jobs=1)
    return {
        "A Gaussian variable's parameters: 200 rows, 30% blank": _inside(fitted.family("Y").ci, np.array([0.5, 1, 1])),
        "A logistic variable's parameters: 200 rows": _inside(fitted.family("Z").ci, np.array([-0.5, 1])),
    }


def _designs(seed: int) -> dict[str, list[bool]]:
    """In the population, P(A) is 0.5, and P(B | A) is 0.3 or 0.6. Those with B are sampled four times as readily."""
    random = np.random.default_rng(seed)
    model = jobs.write_model(
        "pair", {"variables": {"A": {"states": [1, 0]}, "B": {"states": [1, 0], "parents": ["A"]}}}
    )
    covered = {}
    for label, clusters, size in (
        ("`--survey-weight`: about 590 people, weights 1 and 4", 1000, 1),
        ("`--cluster` too: 60 groups of about 12", 60, 20),
        ("`--cluster` too: 12 groups of about 59", 12, 100),
    ):
        home = np.repeat(np.arange(clusters), size)
        a = (random.random(len(home)) < 0.5).astype(int)
        b = (random.random(len(home)) < 0.3 + 0.3 * a + random.uniform(-0.25, 0.25, clusters)[home]).astype(int)
        frame = pd.DataFrame({"A": a, "B": b, "home": home, "w": np.where(b, 1, 4)})
        frame = frame[random.random(len(frame)) < 1 / frame.w]
        cluster = "home" if size > 1 else None
        fitted = bnem.fit(model, frame, survey_weight="w", cluster=cluster, bootstrap=50, seed=seed, jobs=1)
        ends = np.vstack([fitted.tables[name].ci[:, 0] for name in "AB"])
        covered[label] = _inside(ends, np.array([0.5, 0.6, 0.3]))
    return covered


def design_coverage() -> str:
    """How often the intervals hold the truth for regressions, survey weights and clusters."""
    rows = []
    for simulate, repeats in ((_regressions, 150), (_designs, 300)):
        results = [simulate(seed) for seed in range(repeats)]
        for label in results[0]:
            covered = np.concatenate([result[label] for result in results])
            rows.append([label, f"{len(covered):,} in {repeats} data sets", f"{covered.mean():.1%}"])
    return table(["Job", "Intervals", "Cover the truth"], rows)


def identifiability_cost() -> str:
    """What the check of identifiability adds to a fit. The difference of two processes would be mostly noise."""
    rows = []
    for job, flags, note in (
        (jobs.network("alarm", 10_000), (), ""),
        (jobs.network("alarm", 1_000_000), (), ""),
        (jobs.latent_classes(3), (), ", ten starts"),
        (jobs.latent_classes(3), ("--restarts", "1"), ", one start"),
    ):
        command = [sys.executable, "-c", _TIMED_CHECK, "fit", job.model, job.data, "-o", FITTED, "-q", *flags]
        process = subprocess.run(command, capture_output=True, text=True, check=True)
        check, whole = map(float, process.stdout.split())
        rows.append([job.label + note, whole, check, f"{check / (whole - check):.1%}"])
    return table(["Job", "Whole process (CPU s)", "The check (CPU s)", "It adds"], rows)


def alpha_auto() -> str:
    """The divergence from the true network under `--alpha auto`, beside two fixed values."""
    rows = []
    for name in ("alarm", "insurance", "hepar2"):
        truth = bnem.load(jobs.standard(name))
        fresh = bnem.sample(truth, 100_000, seed=99)
        best = bnem.score(truth, fresh)["log_likelihood"]
        for count in (500, 5000):
            frame, row = bnem.sample(truth, count, blank=0.2), [f"{name}, {count:,} rows"]
            for alpha in (0, 1, "auto"):
                fitted = bnem.fit(truth.unlearned(), frame, alpha=alpha)
                score = bnem.score(fitted, fresh)
                row.append(
                    "infinite" if score["impossible_cases"] else f"{(best - score['log_likelihood']) / len(fresh):.3f}"
                )
            rows.append([*row, str(fitted.fit["options"]["alpha"])])
    return table(["Job", "Alpha 0", "Alpha 1", "Auto", "Alpha chosen"], rows)


SECTIONS = (missing_at_random, coverage, design_coverage, identifiability_cost, alpha_auto)
