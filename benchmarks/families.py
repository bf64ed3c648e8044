"""Markov fields and Gaussian networks, beside the obvious NumPy programs."""

from unittest import mock

import numpy as np
import pandas as pd

import bnem
from benchmarks import jobs
from benchmarks.timing import fit_process, medians, seconds, table, watched_fit
from bnem.cases.options import ReadOptions
from bnem.inference.gaussian import LinearSystem
from bnem.learning.dispatch import learner_for
from bnem.learning.markov.problem import FieldProblem
from bnem.learning.options import FitOptions
from bnem.runtime.resources import Resources
from bnem.tasks.loading import load_here


def grid() -> str:
    edges = [(at, at + 1) for at in range(100) if at % 10 < 9] + [(at, at + 10) for at in range(90)]
    job, rows = jobs.binary_field("grid", 100, edges, 0.1), []
    for method in ("ipf", "lbfgs"):
        run, record = watched_fit(job, "--method", method, repeats=1)
        with mock.patch.object(
            FieldProblem, "distribution", autospec=True, side_effect=FieldProblem.distribution
        ) as counter:
            bnem.fit(job.model, job.data, method=method)
        rows.append(
            [
                method,
                record["status"],
                record["iterations"],
                counter.call_count,
                run.seconds,
                f"{record['log_likelihood']:,.4f}",
            ]
        )
    return table(
        ["Method", "Status", "Passes over the data", "Passes over the field", "Whole (s)", "Log-likelihood"], rows
    )


def baselines() -> str:
    return table(
        ["Job", "bnem (s)", "NumPy (s)", "NumPy / bnem"], [[*row, row[2] / row[1]] for row in (*_cycle(), _gaussian())]
    )


def _cycle() -> list[list]:
    edges = [(at, (at + 1) % 20) for at in range(20)]
    job = jobs.binary_field("cycle", 20, edges, 0)
    frame, model = pd.read_csv(job.data), bnem.load(job.model)
    fitted, found = bnem.fit(model, frame), []
    ours, whole = medians([lambda: bnem.fit(model, frame), fit_process(job)])
    theirs = seconds(lambda: found.append(_dense_ipf(frame.to_numpy(), edges)))
    assert abs(found[0] - fitted.fit["log_likelihood"]) < 1e-3
    label = "Binary cycle of 20, 100,000 rows"
    return [[f"{label}, from a DataFrame", ours, theirs], [f"{label}, as a whole process", whole, theirs]]


def _dense_ipf(rows: np.ndarray, edges: list[tuple[int, int]]) -> float:
    joint, gap = np.full((2,) * 20, 2.0**-20), 1.0
    pairs = [sorted(edge) for edge in edges]
    wanted = [np.bincount(2 * rows[:, a] + rows[:, b]).reshape(1, 2, 1, 2, 1) / len(rows) for a, b in pairs]
    while gap > 1e-7:
        gap = 0.0
        for (a, b), target in zip(pairs, wanted):
            view = joint.reshape(2**a, 2, 2 ** (b - a - 1), 2, -1)
            margin = view.sum(axis=(0, 2, 4), keepdims=True)
            gap = max(gap, np.abs(margin - target).max())
            view *= target / margin
    return float(np.log(joint[tuple(rows.T)]).sum())


def _gaussian() -> list:
    job = jobs.gaussian()
    loaded = load_here(bnem.fit(job.model, job.data), [job.data], ReadOptions(), Resources.of())
    problem, system = learner_for(loaded.model, loaded.data, FitOptions()).problem, LinearSystem.of(loaded.model)
    rows, covariance, point = (
        pd.read_csv(job.data).to_numpy() - system.mean,
        np.linalg.inv(system.precision),
        problem.given(),
    )

    def row_by_row() -> None:
        products = np.zeros_like(covariance)
        for row in rows:
            hidden, seen = np.flatnonzero(np.isnan(row)), np.flatnonzero(~np.isnan(row))
            across, filled = covariance[np.ix_(seen, hidden)], row.copy()
            gain = np.linalg.solve(covariance[np.ix_(seen, seen)], across).T
            filled[hidden] = gain @ row[seen]
            products += np.outer(filled, filled)
            products[np.ix_(hidden, hidden)] += covariance[np.ix_(hidden, hidden)] - gain @ across

    return [
        "Gaussian network of 50, 100,000 rows, 10% blank, one pass",
        *medians([lambda: problem.expect(point), row_by_row], 3),
    ]
