"""How long a query takes in a service, how often its intervals hold the truth, and what they cost."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyagrum

import bnem
from benchmarks import jobs
from benchmarks.jobs import ROOT, WORK
from benchmarks.timing import figure, table
from bnem.api.query import run_query
from bnem.model.base import Model
from bnem.options import QueryJob

_SAMPLES = ROOT / "sample_data"
_COVERAGE_JOBS = (
    ("lawn", 300, 200, {"given": {"Wet": "yes"}, "versus": {"Wet": "no"}}),
    (
        "clinic",
        1000,
        60,
        {"do": {"Flu": "yes"}, "versus": {"Flu": "no"}, "by": "Age", "target": "Fever,Cough,Xray,CRP"},
    ),
    ("growth", 200, 150, {"do": {"Sunshine": 8}, "versus": {"Sunshine": 5}, "target": "Height,Yield"}),
)


_CALLS = 100
_FINDINGS = 10
_TARGETS = {
    "alarm": "HYPOVOLEMIA",
    "insurance": "Accident",
    "hailfinder": "R5Fcst",
    "win95pts": "PrtDriver",
    "andes": "GOAL_99",
    "pigs": "p630400490",
}


def query_latency() -> str:
    """One call with ten findings, which differ each time, beside a pyAgrum engine that is kept between calls."""
    pyagrum.setNumberOfThreads(1)
    rows = []
    for name, target in _TARGETS.items():
        model = bnem.load(jobs.standard(name))
        bnem.save(model, WORK / f"{name}.bifxml", force=True)
        network, findings = pyagrum.loadBN(str(WORK / f"{name}.bifxml")), _random_findings(model, target)
        rows.append([name, len(model.variables)])
        for targets in ([target], []):
            ours, theirs = _latencies(model, network, findings, targets)
            rows[-1] += [figure(ours), figure(theirs), figure(ours / theirs)]
    header = ["One target (ms)", "pyAgrum (ms)", "Ratio", "All targets (ms)", "pyAgrum (ms)", "Ratio"]
    return table(["Network", "Variables", *header], rows)


def _random_findings(model: Model, *others: str) -> list[dict[str, str]]:
    random = np.random.default_rng(0)
    rows = bnem.sample(model, _CALLS).drop(columns=list(others)).astype(str).to_dict("records")
    return [{name: row[name] for name in random.choice(list(row), _FINDINGS, replace=False).tolist()} for row in rows]


def _latencies(model: Model, network: pyagrum.BayesNet, findings: list[dict[str, str]], targets: list[str]) -> list:
    engine = pyagrum.LazyPropagation(network)
    if targets:
        engine.setTargets(set(targets))

    def ask_pyagrum(given: dict[str, str]) -> object:
        engine.setEvidence(given)
        return [engine.posterior(name).tolist() for name in targets or model.variables if name not in given]

    return _milliseconds([lambda given: bnem.query(model, given, targets), ask_pyagrum], findings)


def _milliseconds(functions: list[Callable], requests: list) -> list[float]:
    """The median CPU time of each function. They take turns, as in a service that has other work between calls."""
    times = []
    for request in requests:
        for function in functions:
            start = time.process_time()
            function(request)
            times.append(time.process_time() - start)
    return list(1000 * np.median(np.reshape(times, (len(requests), -1)), axis=0))


def query_kinds() -> str:
    """Other requests to alarm, beside the plainest."""
    model, target = bnem.load(jobs.standard("alarm")), _TARGETS["alarm"]
    fitted = bnem.fit(model.unlearned(), bnem.sample(model, 5000), allow="no-data")
    findings, frame = _random_findings(model, target, "CO"), bnem.sample(model, _CALLS, blank=0.7)
    series, frames = [frame.iloc[at] for at in range(_CALLS)], [frame.iloc[[at]] for at in range(_CALLS)]
    requests = {
        "One target": lambda at: bnem.query(model, findings[at], target),
        "All targets": lambda at: bnem.query(model, findings[at]),
        "`likelihood`": lambda at: bnem.query(model, findings[at], target, likelihood={"CO": {"LOW": 4}}),
        "`do`": lambda at: bnem.query(model, findings[at], target, do={"CO": "LOW"}),
        "`joint` of two": lambda at: bnem.query(model, findings[at], [target, "CO"], joint=True),
        "`explain`": lambda at: bnem.query(model, findings[at], target, explain=True),
        "A fitted model that has rows with no case": lambda at: bnem.query(fitted, findings[at], target),
        "A row of a DataFrame as evidence": lambda at: bnem.query(model, series[at], target),
        "`impute` of one row": lambda at: bnem.impute(model, frames[at]),
        "pandas alone: that row to a dict, and back": lambda at: _through_pandas(frames[at]),
    }
    times = [_milliseconds([request], list(range(_CALLS)))[0] for request in requests.values()]
    rows = [[label, figure(own), figure(own / times[0])] for label, own in zip(requests, times)]
    return table(["Request", "Time (ms)", "Ratio"], rows)


def _through_pandas(row: pd.DataFrame) -> pd.DataFrame:
    """What any imputer of a DataFrame must do: read its cells, and give it back with the blanks filled."""
    (cells,) = row.to_dict("records")
    return pd.DataFrame([{name: cell if isinstance(cell, str) else "state" for name, cell in cells.items()}])


def query_coverage() -> str:
    """How often the 95% intervals of answers, differences and ratios hold the truth."""
    rows = []
    for name, count, repeats, question in _COVERAGE_JOBS:
        truth, job = bnem.load(_SAMPLES / f"{name}.true.yaml"), QueryJob.of(question)
        covered = np.array([_covered(truth, job, count, seed) for seed in range(repeats)])
        label = f"{name} ({truth.file_kind}), {count:,} rows, 20% blank, 100 replicates"
        rows.append([label, repeats, covered.shape[2], *(f"{share:.1%}" for share in covered.mean(axis=(0, 2)))])
    return table(["Job", "Data sets", "Figures in each", "Answers covered", "Differences", "Ratios"], rows)


def _covered(truth: Model, job: QueryJob, count: int, seed: int) -> list:
    """For the answers, the differences and the ratios: whether each interval holds the truth. A null one does not."""
    frame = bnem.sample(truth, count, blank=0.2, seed=seed)
    fitted = bnem.fit(truth.unlearned(), frame, bootstrap=100, keep_replicates=True, seed=seed)
    return [
        ((own.ends[..., 0] <= true.values) & (true.values <= own.ends[..., 1])).ravel()
        for own, true in zip(_estimates(fitted, job), _estimates(truth, job))
    ]


def _estimates(model: Model, job: QueryJob) -> list:
    findings = run_query(model, job)
    return [findings.side.estimates, findings.versus.difference, findings.versus.ratio]


def query_intervals() -> str:
    """The time of a query with 1,000 replicates, beside the same with none."""
    truth = bnem.load(jobs.standard("alarm"))
    fitted = bnem.fit(truth.unlearned(), bnem.sample(truth, 5000), bootstrap=1000, keep_replicates=True)
    seconds = []
    for model in (replace(fitted, replicates=None), fitted):
        bnem.query(model, {"BP": "LOW", "HRBP": "HIGH"})
        start = time.process_time()
        bnem.query(model, {"BP": "LOW", "HRBP": "HIGH"})
        seconds.append(time.process_time() - start)
    row = [
        "alarm, 35 posteriors given 2 variables",
        f"{seconds[0]:.3f}",
        f"{seconds[1]:.3f}",
        f"{seconds[1] / seconds[0]:.0f}",
    ]
    return table(["Job", "No intervals (CPU s)", "1,000 replicates (CPU s)", "Ratio"], [row])


SECTIONS = (query_latency, query_kinds, query_coverage, query_intervals)
