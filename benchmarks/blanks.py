"""Multiple imputation, and blanks that are not random."""

import numpy as np
import pandas as pd

import bnem
from benchmarks import jobs
from benchmarks.timing import fit_process, medians, process, table

DATA_SETS = 400
ROWS = 300
DRAWS = 20
BLANK = 0.6


def _two_tables(random: np.random.Generator) -> pd.DataFrame:
    x = random.random(ROWS) < 0.5
    y = random.random(ROWS) < np.where(x, 0.6, 0.2)
    return pd.DataFrame({"X": x.astype(int), "Y": y.astype(float)})


def _two_gaussians(random: np.random.Generator) -> pd.DataFrame:
    x = random.standard_normal(ROWS)
    return pd.DataFrame({"X": x, "Y": 0.4 + 0.5 * x + random.standard_normal(ROWS)})


def _gaussian_and_state(random: np.random.Generator) -> pd.DataFrame:
    x = random.standard_normal(ROWS)
    return pd.DataFrame({"X": x, "Y": (random.random(ROWS) < 1 / (1 + np.exp(-x))).astype(float)})


# Each has a model, a way to simulate, and the true mean of Y.
_SETTINGS = {
    "Tables": ({"variables": {"X": {"states": [0, 1]}, "Y": {"states": [0, 1], "parents": ["X"]}}}, _two_tables, 0.4),
    "Gaussian": ({"kind": "gaussian", "edges": [["X", "Y"]]}, _two_gaussians, 0.4),
    "Logistic on a Gaussian": (
        {"variables": {"X": {"family": "gaussian"}, "Y": {"family": "logistic", "states": [0, 1], "parents": ["X"]}}},
        _gaussian_and_state,
        0.5,
    ),
}


def imputation_coverage() -> str:
    """How often Rubin's intervals hold the true mean, with and without the parameters' own uncertainty."""
    rows = []
    for label, (document, simulate, truth) in _SETTINGS.items():
        model = bnem.load(jobs.write_model("imputed", document))
        covered: dict[bool, list[bool]] = {False: [], True: []}
        for seed in range(DATA_SETS):
            random = np.random.default_rng([1, seed])
            frame = simulate(random)
            rates = np.where(frame["X"] > 0, BLANK + 0.1, BLANK - 0.1)  # missing at random, and not completely so
            frame["Y"] = frame["Y"].mask(random.random(ROWS) < rates)
            fitted = bnem.fit(model, frame, jobs=1)
            for known, hits in covered.items():
                drawn = bnem.impute(fitted, frame, draws=DRAWS, known_tables=known, seed=seed, jobs=1)
                by_draw = drawn.groupby("draw")["Y"]
                pooled = bnem.pool(by_draw.mean(), by_draw.var() / ROWS).iloc[0]
                hits.append(pooled.low <= truth <= pooled.high)
        job = f"{label}: the mean of Y, {ROWS} rows, {BLANK:.0%} blank, {DRAWS} draws"
        rows.append([job, DATA_SETS, f"{np.mean(covered[False]):.1%}", f"{np.mean(covered[True]):.1%}"])
    return table(["Job", "Data sets", "95% intervals that cover", "With `--known-tables`"], rows)


def sensitivity_cost() -> str:
    """The time of the seven fits of `sensitivity`, beside one."""
    rows = []
    for name, count, varied in (("alarm", 100_000, "HR=HIGH"), ("insurance", 100_000, "Age=Adult")):
        job = jobs.network(name, count)
        question = ("--vary", varied, "--target", varied.split("=")[0], "-q", "--allow", "no-data")
        one, seven = medians([fit_process(job), process(jobs.BNEM, "sensitivity", job.model, job.data, *question)], 3)
        rows.append([job.label, one, seven, seven / one])
    return table(["Job", "`fit` (s)", "`sensitivity` (s)", "Ratio"], rows)


SECTIONS = (imputation_coverage, sensitivity_cost)
