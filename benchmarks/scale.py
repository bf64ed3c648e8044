"""Whole bnem processes: what jobs cost, the first runs, and a cluster."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np

import bnem
from benchmarks import jobs
from benchmarks.jobs import BNEM, ROOT, WORK
from benchmarks.timing import FITTED, fit_process, process, reading_process, seconds, table, watched
from bnem.progress import listening

MB = 1e6
SAMPLES = ROOT / "sample_data"


def costs() -> str:
    """The time and the peak memory of some large jobs, beside pandas only reading their files."""
    small, large = jobs.network("alarm", 100_000), jobs.network("alarm", 5_000_000)
    fits = [
        (small, []),
        (small, ["--bootstrap", "200"]),
        (jobs.network("alarm", 100_000, 0.5), []),
        (jobs.network("alarm", 100_000, 0.8), []),
        (large, []),
        (large, ["--memory", "200MB"]),
        (jobs.network("link", 10_000), []),
    ]
    rows = []
    for job, flags in fits:
        words = " ".join(["fit", *flags])
        arguments = ["fit", job.model, job.data, "--alpha", 1, "-o", FITTED, *flags]
        rows.append(_cost(f"`{words}`: {job.label}", arguments, reading_process(job)))
    million = jobs.network("alarm", 1_000_000)
    for words in ("impute", "score --per-row"):
        arguments = [*words.split(), jobs.standard("alarm"), million.data, "-o", os.devnull]
        rows.append(_cost(f"`{words}`: {million.label}", arguments, reading_process(million)))
    importing = process(sys.executable, "-c", "import pandas")  # a query has no data to read
    rows.append(_cost("`query`: every marginal of link", ["query", jobs.standard("link"), "-o", os.devnull], importing))
    return table(["Job", "Time (s)", "pandas alone (s)", "Ratio", "Peak memory (MB)"], rows)


def _cost(label: str, arguments: list[object], floor: Callable[[], object]) -> list[object]:
    run = watched(*arguments)
    assert run.exit == 0, run.message
    beside = seconds(floor)
    return [label, run.seconds, beside, run.seconds / beside, run.peak / MB]


def first_runs() -> str:
    """The first run of a command, with nothing in the user's caches, beside its tenth."""

    def fit(name: str) -> list[object]:
        return ["fit", SAMPLES / f"{name}.yaml", SAMPLES / f"{name}.csv", "-o", FITTED]

    clinic = [SAMPLES / "clinic.true.yaml", SAMPLES / "clinic.csv"]
    commands = {
        "`fit`: lawn, 300 rows, on pgmpy (`make demo`)": fit("lawn"),
        "`fit`: clinic, 5,000 rows": fit("clinic"),
        "`fit`: shoppers, latent classes, 2,000 rows": fit("shoppers"),
        "`fit`: members, five families, 2,000 rows": fit("members"),
        "`fit`: visits, sequences, 2,052 rows": fit("visits"),
        "`query`: every marginal of alarm": ["query", jobs.standard("alarm")],
        "`score`: clinic": ["score", *clinic],
        "`impute`: clinic": ["impute", *clinic],
        "`diagnose`: clinic": ["diagnose", *clinic],
    }
    rows = []
    for label, arguments in commands.items():
        first, tenth = np.median([_first_and_tenth(arguments) for _ in range(3)], axis=0)
        rows.append([label, first, tenth, first / tenth])
    return table(["Job", "First run (s)", "Tenth (s)", "First / tenth"], rows)


def _first_and_tenth(arguments: list[object]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home}
        run = process(BNEM, *arguments, env=environment, stderr=subprocess.DEVNULL)
        first, *_, tenth = (seconds(run) for _ in range(10))
    return first, tenth


def cluster() -> str:
    """A pass on two Dask workers of this machine, beside a local one."""
    from distributed import Client

    file = WORK / "scheduler.json"
    file.unlink(missing_ok=True)
    shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
    scheduler = ["scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
    roles = [scheduler, *[["worker", "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *shared], stderr=subprocess.DEVNULL) for role in roles
    ]
    try:
        with Client(scheduler_file=str(file), timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            address, rows = client.scheduler.address, []
        for job in (jobs.network("alarm", 10_000), jobs.network("alarm", 1_000_000)):
            fit_process(job, "--alpha", 1, "--scheduler", address)()
            rows.append([job.label, *(_time_of_a_round(job, own) for own in (None, address))])
    finally:
        for running in processes:
            running.kill()
    return table(["Job", "A pass, local (ms)", "A pass, Dask (ms)"], rows)


def _time_of_a_round(job: jobs.Job, address: str | None) -> float:
    marks = []
    with listening(lambda stage, _: stage == "fitting" and marks.append(time.perf_counter())):
        bnem.fit(job.model, job.data, scheduler=address)
    return 1000 * float(np.median(np.diff(marks)))


SECTIONS = (costs, first_runs, cluster)
