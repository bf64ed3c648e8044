"""How often the intervals of query hold the truth, and what they cost."""

import time
from dataclasses import replace

import numpy as np

import bnem
from benchmarks import jobs
from benchmarks.jobs import ROOT
from benchmarks.timing import table
from bnem.model.base import Model
from bnem.options import QueryJob
from bnem.questions.findings import findings_of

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
    findings = findings_of(model, job)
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


SECTIONS = (query_coverage, query_intervals)
