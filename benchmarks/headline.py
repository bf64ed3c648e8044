"""The table and the picture that open docs/performance.md."""

import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import jobs
from benchmarks.jobs import ROOT, Job
from benchmarks.release import fit_with, iteration_with, release_folder
from benchmarks.timing import figure, fit_process, medians, process, table

FIRST_RELEASE = "bnem's first release"


class Comparison(NamedTuple):
    work: str
    other: str
    ours: float  # seconds
    theirs: float

    @property
    def speed_up(self) -> float:
        return self.theirs / self.ours


def headline() -> str:
    classes = jobs.latent_classes(3, overlapping=True)
    results = [
        _million_rows(),
        _first_run(),
        _iteration("An iteration: 5 latent classes, 30 items, 50,000 rows", classes, 30),
        _whole_fit("That whole fit, with its ten starts", classes),
        _iteration("An iteration: pigs, only leaves observed, 500 rows", jobs.leaves_only("pigs", 500), 6),
        _sequences(),
    ]
    _plot(results)
    rows = [[*result, result.speed_up] for result in results]
    return table(["Work", "Beside", "bnem (s)", "The other (s)", "Speed-up"], rows)


def _million_rows() -> Comparison:
    job = jobs.network("alarm", 1_000_000)
    reading = process(sys.executable, "-c", f"import pandas; pandas.read_csv({str(job.data)!r})")
    times = medians([fit_process(job, "--alpha", 1), reading], 15)
    return Comparison("A whole fit: alarm, a million rows", "`pandas.read_csv` of the file", *times)


def _first_run() -> Comparison:
    job = jobs.network("alarm", 5000)

    def on_an_empty_cache(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as cache:
            fit_with(folder, job, "--alpha", "1", NUMBA_CACHE_DIR=cache, BNEM_COMPILE="")()

    release = release_folder()
    times = medians([lambda: on_an_empty_cache(ROOT), lambda: on_an_empty_cache(release)], 3)
    return Comparison("The first run after installing: alarm, 5,000 rows", FIRST_RELEASE, *times)


def _iteration(work: str, job: Job, iterations: int) -> Comparison:
    runs = [[iteration_with(folder, job, iterations) for folder in (ROOT, release_folder())] for _ in range(5)]
    return Comparison(work, FIRST_RELEASE, *map(statistics.median, zip(*runs)))


def _whole_fit(work: str, job: Job) -> Comparison:
    ours = fit_with(ROOT, job)
    ours()  # ten starts may use kernels that one does not
    times = medians([ours, fit_with(release_folder(), job)], 3)
    return Comparison(work, FIRST_RELEASE, *times)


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
