"""The table and the picture that open the manual's page of benchmarks."""

import itertools
import statistics
import time
from typing import NamedTuple

import numpy as np
import pandas as pd

import bnem
from benchmarks import jobs
from benchmarks.jobs import ROOT, WORK, Job
from benchmarks.timing import figure, fit_process, medians, reading_process, seconds, table
from bnem.progress import listening

_CLASSES = 5


class Comparison(NamedTuple):
    """The same work by bnem and by a peer, or a floor under it."""

    work: str
    other: str
    ours: float  # seconds
    theirs: float

    @property
    def speed_up(self) -> float:
        """How many times faster bnem is."""
        return self.theirs / self.ours


def headline() -> str:
    """Whole fits beside only reading their files, and iterations beside other programs."""
    results = [
        _whole_fit("A whole fit: alarm, a million rows", jobs.network("alarm", 1_000_000)),
        _whole_fit("A whole fit: alarm, 5,000 rows", jobs.network("alarm", 5000)),
        _latent_classes(),
        _pedigree(),
        _sequences(),
    ]
    _plot(results)
    rows = [[*result, result.speed_up] for result in results]
    return table(["Work", "Beside", "bnem (s)", "The other (s)", "Speed-up"], rows)


def _whole_fit(work: str, job: Job) -> Comparison:
    times = medians([fit_process(job, "--alpha", 1), reading_process(job)], 45)
    return Comparison(work, "`pandas.read_csv` of the file", *times)


def _our_iteration(job: Job, iterations: int) -> float:
    """The median seconds of an EM iteration on one thread."""
    marks = []
    with listening(lambda stage, detail: stage == "fitting" and "pass" in detail and marks.append(time.perf_counter())):
        bnem.fit(job.model, job.data, restarts=1, max_iter=iterations, alpha=1, jobs=1)
    return statistics.median(after - before for before, after in itertools.pairwise(marks))


def _latent_classes() -> Comparison:
    """NumPy's iteration is two products of matrices, on the indicators of the observed states."""
    job = jobs.latent_classes(3, overlapping=True)
    items = pd.read_csv(job.data).to_numpy()
    indicators = (items[:, :, None] == [1, 2, 3]).reshape(len(items), -1).astype(float)
    shares = np.full((_CLASSES, 1), 1 / _CLASSES)
    tables = np.random.default_rng(0).dirichlet([2] * 3, (_CLASSES, items.shape[1]))

    def in_numpy() -> tuple[np.ndarray, np.ndarray]:
        joint = shares * np.exp(np.log(tables).reshape(_CLASSES, -1) @ indicators.T)
        posterior = joint / joint.sum(axis=0)
        counts = (posterior @ indicators).reshape(tables.shape)
        return posterior.mean(axis=1), counts / counts.sum(axis=2, keepdims=True)

    runs = [(_our_iteration(job, 30), *medians([in_numpy], 30)) for _ in range(5)]
    work = "An iteration: 5 latent classes, 30 items, 50,000 rows"
    return Comparison(work, "EM for that model in NumPy", *map(statistics.median, zip(*runs)))


def _pedigree() -> Comparison:
    """pyAgrum does part of the E-step: the posterior of each latent variable with its parents, a row at a time."""
    import pyagrum as gum

    job = jobs.leaves_only("pigs", 16)
    bnem.save(bnem.load(jobs.standard("pigs")), WORK / "pigs.bifxml")
    network = gum.loadBN(str(WORK / "pigs.bifxml"))
    tree = gum.LazyPropagation(network)
    tree.setNumberOfThreads(1)
    families = [network.family(node) for node in network.nodes() if network.children(node)]
    rows = pd.read_csv(job.data, dtype=str).to_dict("records")

    def in_pyagrum() -> None:
        for row in rows:
            tree.setEvidence(row)
            for family in families:
                tree.jointPosterior(family)

    work = "An iteration: pigs, only leaves observed, 16 rows"
    return Comparison(work, "pyAgrum's junction tree", _our_iteration(job, 6), seconds(in_pyagrum))


def _sequences() -> Comparison:
    from benchmarks.sequences import PANELS, iteration_times

    return Comparison(f"An iteration: {PANELS[0].label}", "hmmlearn, `scaling`", *iteration_times(PANELS[0]))


def _plot(results: list[Comparison]) -> None:
    from matplotlib.figure import Figure

    drawing = Figure((9, 3.8), layout="constrained")
    axes = drawing.add_subplot()
    labels = [f"{result.work}\nbeside {result.other.replace('`', '')}" for result in results]
    speed_ups = [result.speed_up for result in results]
    bars = axes.barh(labels, [speed_up - 1 for speed_up in speed_ups], 0.6, left=1, color="#2563a8")
    axes.bar_label(bars, [f"{figure(speed_up)}×" for speed_up in speed_ups], padding=4)
    axes.axvline(1, color="#444444", linewidth=1)
    axes.set(xscale="log", xlabel="the other's time / bnem's time", xlim=(0.7, 1.6 * max(speed_ups)))
    ticks = [tick for tick in (1, 2, 5, 10, 20, 50, 100) if tick < axes.get_xlim()[1]]
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    axes.spines[["top", "right", "left"]].set_visible(False)
    drawing.savefig(ROOT / "docs" / "performance.png", dpi=110)


SECTIONS = (headline,)
