"""Reading numeric columns, beside pandas."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import bnem
from benchmarks import jobs
from benchmarks.timing import table
from bnem.data.loading import load_here
from bnem.options import ReadOptions
from bnem.threads import Resources

ROWS = 1_000_000
NAMES = list("ABCDE")


def _numbers_file(label: str, places: int | None, blank: str) -> Path:
    path = jobs.WORK / f"numbers-{label}.csv"
    if not path.exists():
        random = np.random.default_rng(0)
        frame = pd.DataFrame(random.normal(0, 3, (ROWS, len(NAMES))), columns=NAMES)
        frame = frame.mask(random.random(frame.shape) < 0.1)
        if places is not None:
            frame = frame.round(places)
        frame.to_csv(path, index=False, na_rep=blank)
    return path


def _cpu_seconds(job: Callable[..., object], *arguments: object) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        job(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def reading_numbers() -> str:
    model = bnem.load(jobs.write_model("numbers", {"kind": "gaussian", "variables": {name: {} for name in NAMES}}))
    files = {
        "Four places": _numbers_file("short", 4, ""),
        "Four places, and `NA`": _numbers_file("tokens", 4, "NA"),
        "Every digit": _numbers_file("full", None, ""),
    }
    rows = []
    for label, path in files.items():
        own = _cpu_seconds(load_here, model, [path], ReadOptions(), Resources(jobs=1))
        peer = _cpu_seconds(pd.read_csv, path)
        rows.append([label, own, peer, own / peer])
    return table(["Cells", "bnem, s", "pandas, s", "bnem / pandas"], rows)


SECTIONS = (reading_numbers,)
