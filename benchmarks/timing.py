"""Timing processes and calls."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.jobs import BNEM, ROOT, WORK, Job

FITTED = WORK / "fitted.json"


def seconds(function: Callable[[], object]) -> float:
    """How long one call takes."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def medians(functions: list[Callable[[], object]], repeats: int = 5) -> list[float]:
    """The median seconds of each function. They take turns, so that a slow moment falls on all of them."""
    times = [[seconds(function) for function in functions] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*times)]


def process(*command: object, **settings: object) -> Callable[[], object]:
    """A function that runs a command."""
    words = [str(word) for word in command]
    return lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL, cwd=ROOT, **settings)


def fit_process(job: Job, *flags: object, **settings: object) -> Callable[[], object]:
    """A function that runs `bnem fit`."""
    return process(BNEM, "fit", job.model, job.data, "-o", FITTED, *flags, stderr=subprocess.DEVNULL, **settings)


def reading_process(job: Job) -> Callable[[], object]:
    """A function that starts Python and only reads the job's file with pandas: a floor under any job on that file."""
    return process(sys.executable, "-c", f"import pandas; pandas.read_csv({str(job.data)!r})")


@dataclass
class Watched:
    """How a process went."""

    seconds: float
    peak: float  # bytes
    exit: int
    message: str


def watched(*arguments: object, stdin: object = None) -> Watched:
    """One bnem process, with its peak memory."""
    start = time.time()
    command = [sys.executable, "-m", "benchmarks.watched", *map(str, arguments), "-q"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, stdin=stdin)
    *messages, peak = result.stderr.splitlines()
    return Watched(time.time() - start, float(peak), result.returncode, " ".join(messages))


def watched_fit(job: Job, *flags: object, repeats: int = 3) -> tuple[Watched, dict]:
    """The median run, and the fit's record."""
    runs = [watched("fit", job.model, job.data, "-o", FITTED, *flags) for _ in range(repeats)]
    assert all(run.exit in (0, 3) for run in runs), runs[0].message
    return sorted(runs, key=lambda run: run.seconds)[repeats // 2], json.loads(FITTED.read_text())["fit"]


def figure(value: float) -> str:
    """A value to two or three digits."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".") if value >= 1 else f"{value:#.2g}"


def table(header: list[str], rows: list[list[object]]) -> str:
    """A Markdown table."""
    cells = [
        [figure(cell) if isinstance(cell, float) else f"{cell:,}" if isinstance(cell, int) else cell for cell in row]
        for row in rows
    ]
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *cells])
