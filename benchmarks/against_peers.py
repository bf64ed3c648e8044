"""Whole fits beside pyAgrum and StepMix, on the same files. `bnem.score` scores every result."""

import sys
from pathlib import Path

import numpy as np

import bnem
from benchmarks import jobs
from benchmarks.jobs import WORK, Job
from benchmarks.timing import fit_process, medians, process, seconds, table

PEER = [sys.executable, "-m", "benchmarks.peers"]
OURS = WORK / "bnem.json"
PYAGRUM_ITERATIONS = 4


def other_tools() -> str:
    """The time and the objective of a whole fit, by bnem and by each peer."""
    header = ["Job", "Tool", "bnem (s)", "The tool (s)", "Speed-up", "bnem's objective less the tool's"]
    return table(header, [_against_pyagrum(), _against_stepmix()])


def _objective(model: Path, job: Job, alpha: float) -> float:
    loaded = bnem.load(model)
    prior = alpha * sum(np.log(own.p).sum() for own in loaded.tables.values()) if alpha else 0
    return bnem.score(loaded, job.data)["log_likelihood"] + prior


def _against_pyagrum() -> list:
    job = jobs.network("alarm", 2000)
    start = WORK / "start.bifxml"
    out = WORK / "pyagrum.bifxml"
    bnem.save(bnem.load(jobs.standard("alarm")), start)
    (ours,) = medians([fit_process(job, "--alpha", 1, "-o", OURS)], 3)
    theirs = seconds(process(*PEER, "pyagrum", start, job.data, out, PYAGRUM_ITERATIONS))
    lead = _objective(OURS, job, 1) - _objective(out, job, 1)
    return [job.label, f"pyAgrum, {PYAGRUM_ITERATIONS} iterations", ours, theirs, theirs / ours, f"{lead:+.2g}"]


def _against_stepmix() -> list:
    job = jobs.latent_classes(3)
    out = WORK / "stepmix.json"
    (ours,) = medians([fit_process(job, "--restarts", 1, "-o", OURS)], 3)
    theirs = seconds(process(*PEER, "stepmix", job.data, out))
    lead = _objective(OURS, job, 0) - _objective(out, job, 0)
    return [job.label, "StepMix", ours, theirs, theirs / ours, f"{lead:+.2g}"]


SECTIONS = (other_tools,)
