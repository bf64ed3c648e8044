"""Gaussian blanks in wide tables and long sequences, each beside a smaller job, a peer or the fit."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bnem
from benchmarks import jobs
from benchmarks.jobs import BNEM, WORK, Job
from benchmarks.timing import FITTED, fit_process, medians, process, table
from bnem.data.loading import load_here
from bnem.learning.fitting import learner_for
from bnem.learning.parameters import NetworkProblem
from bnem.options import FitOptions, ReadOptions
from bnem.threads import Resources

FACTORS = 3
PERSISTENCE = 0.7  # the weight of each value in a chain on the next


def _chained(length: int, rows: int) -> np.ndarray:
    """[row, place in the chain], a tenth of it blank."""
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, length))
    for at in range(1, length):
        values[:, at] += PERSISTENCE * values[:, at - 1]
    return np.where(random.random(values.shape) < 0.1, np.nan, values.round(4))


def _job(name: str, document: dict, frame: pd.DataFrame) -> Job:
    frame.to_csv(WORK / f"{name}.csv", index=False)
    return Job(name, jobs.write_model(name, document), WORK / f"{name}.csv", len(frame))


def _chain(variables: int, rows: int) -> Job:
    names = [f"x{at}" for at in range(variables)]
    document = {"kind": "gaussian", "edges": [list(pair) for pair in zip(names, names[1:])]}
    return _job(f"gaussian-chain-{variables}", document, pd.DataFrame(_chained(variables, rows), columns=names))


def _autoregression(steps: int) -> Job:
    document = {"sequence": {"time": "time"}, "variables": {"X": {"family": "gaussian", "previous": ["X"]}}}
    return _job(f"autoregression-{steps}", document, pd.DataFrame({"time": range(steps), "X": _chained(steps, 1)[0]}))


def _fit(job: Job) -> Callable[[], object]:
    """Without starting Python or reading a file, whose fixed costs would flatter the larger job."""
    model, frame = bnem.load(job.model), pd.read_csv(job.data)
    return lambda: bnem.fit(model, frame, jobs=1)


def _numpy_iteration(values: np.ndarray, seen: np.ndarray, weights: np.ndarray, variances: np.ndarray) -> tuple:
    """EM for factor analysis with blanks, written for that model alone. Returns the log-likelihood and the new model.

    `values` is 0 where `seen` is, and `weights` is [column, factor and then intercept].
    """
    rows, (columns, width) = len(values), weights.shape
    loadings, residuals = weights[:, :-1], (values - weights[:, -1]) * seen
    squares = (loadings[:, :, None] * loadings[:, None, :]).reshape(columns, -1) / variances[:, None]
    precisions = np.eye(FACTORS) + (seen @ squares).reshape(rows, FACTORS, FACTORS)
    covariances, pulls = np.linalg.inv(precisions), residuals @ (loadings / variances[:, None])
    means = np.einsum("rfg,rg->rf", covariances, pulls)
    deviance = seen.sum(axis=0) @ np.log(2 * np.pi * variances) + np.square(residuals).sum(axis=0) @ (1 / variances)
    deviance += np.linalg.slogdet(precisions)[1].sum() - np.sum(means * pulls)

    inputs = np.column_stack([means, np.ones(rows)])
    products = inputs[:, :, None] * inputs[:, None, :]
    products[:, :-1, :-1] += covariances
    crossed = values.T @ inputs
    weights = np.linalg.solve((seen.T @ products.reshape(rows, -1)).reshape(-1, width, width), crossed[..., None])[
        ..., 0
    ]
    variances = (np.square(values).sum(axis=0) - np.sum(weights * crossed, axis=1)) / seen.sum(axis=0)
    return -deviance / 2, weights, variances


def _factor_iterations(rows: int, columns: int, blank: float) -> list[Callable[[], object]]:
    """bnem's iteration and NumPy's, from the same parameters."""
    random = np.random.default_rng(0)
    loadings = random.normal(size=(columns, FACTORS))
    values = random.normal(size=(rows, FACTORS)) @ loadings.T + random.normal(size=(rows, columns))
    seen = (random.random(values.shape) > blank).astype(float)
    factors, names = [f"f{at}" for at in range(FACTORS)], [f"x{at}" for at in range(columns)]
    variables = {name: {"latent": True, "fixed": True, "intercept": 0, "variance": 1} for name in factors}
    for name, own in zip(names, loadings.tolist()):
        variables[name] = {"parents": list(factors), "intercept": 0, "weights": dict(zip(factors, own)), "variance": 1}
    model = bnem.load(jobs.write_model("factors", {"kind": "gaussian", "variables": variables}))
    frame = pd.DataFrame(np.where(seen, values, np.nan), columns=names)
    loaded = load_here(model, [frame], ReadOptions(), Resources.of(jobs=1))
    learner = learner_for(loaded.model, loaded.data, FitOptions())
    problem = NetworkProblem(learner.parameters, learner.engine)
    theta = learner.parameters.theta_of(loaded.model.families)

    def ours() -> tuple:
        estimate = problem.e_step(theta)
        return estimate.log_likelihood, problem.m_step(estimate)

    arrays = (values * seen, seen, np.column_stack([loadings, np.zeros(columns)]), np.ones(columns))
    assert np.isclose(ours()[0], _numpy_iteration(*arrays)[0], rtol=1e-10)
    return [ours, lambda: _numpy_iteration(*arrays)]


def _impute_and_fit(job: Job) -> list[Callable[[], object]]:
    fit = fit_process(job, "-q")
    fit()
    return [process(BNEM, "impute", FITTED, job.data, "--probabilities", "-q", "-o", WORK / "filled.csv"), fit]


def gaussian_blanks() -> str:
    pairs = [
        (
            "A fit of a chain of 300 variables, 2,000 rows, 10% blank",
            "The same of 30",
            [_fit(_chain(300, 2000)), _fit(_chain(30, 2000))],
        ),
        (
            "A fit of an autoregression of 15,000 steps, 10% blank",
            "The same of 1,500",
            [_fit(_autoregression(15_000)), _fit(_autoregression(1500))],
        ),
        (
            "An EM iteration of 3 latent factors, 1,000 rows of 800 columns, 95% blank",
            "NumPy, for that model alone",
            _factor_iterations(1000, 800, 0.95),
        ),
        (
            "`bnem impute --probabilities` on a chain of 1,600 columns, 1,000 rows, 10% blank",
            "`bnem fit`",
            _impute_and_fit(_chain(1600, 1000)),
        ),
    ]
    rows = []
    for work, beside, calls in pairs:
        with threadpool_limits(1):
            ours, other = medians(calls)
        rows.append([work, beside, 1000 * ours, 1000 * other, ours / other])
    return table(["Work", "Beside", "The work (ms)", "Beside (ms)", "Ratio"], rows)


SECTIONS = (gaussian_blanks,)
