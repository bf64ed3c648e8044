"""Planning and passes by themselves, in this process."""

import math
import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import bnem
from benchmarks import jobs
from benchmarks.jobs import Job
from benchmarks.timing import medians, table
from bnem.cases.options import ReadOptions
from bnem.inference.choice import build_engine
from bnem.inference.structure import Structure
from bnem.runtime.resources import Resources
from bnem.tasks.loading import load_here


class Prepared(NamedTuple):
    plan: Callable[[], object]
    one_pass: Callable[[], object]


def prepared(job: Job, engine_name: str = "compiled", threads: int | None = None) -> Prepared:
    resources = Resources.of(threads)
    loaded = load_here(bnem.load(job.model), [job.data], ReadOptions(), resources)
    structure = Structure.of_network(loaded.model)
    tables = np.concatenate([np.full(math.prod(shape), 1 / shape[-1]) for shape in structure.shapes])

    def plan() -> object:
        return build_engine(engine_name, structure, loaded.data.local, resources)

    engine = plan()
    return Prepared(plan, lambda: engine.expect(tables))


def threads() -> str:
    rows = []
    for job in (jobs.network("alarm", 1_000_000), jobs.network("link", 10_000)):
        one, two = (prepared(job, threads=count) for count in (1, 2))
        for stage, functions, repeats in (
            ("planning", [one.plan, two.plan], 15),
            ("a pass", [one.one_pass, two.one_pass], 61),
        ):
            alone, together = medians(functions, repeats)
            rows.append([job.label, stage, 1000 * alone, 1000 * together, alone / together])
    return table(["Job", "Stage", "One thread (ms)", "Two threads (ms)", "Speed-up"], rows)


def acceleration() -> str:
    sizes = [
        ("alarm", 1_000_000),
        ("alarm", 10_000),
        ("hepar2", 100_000),
        ("pigs", 10_000),
        ("munin1", 10_000),
        ("link", 10_000),
    ]
    rows, ratios = [], []
    for job in [*(jobs.network(*size) for size in sizes), jobs.latent_classes()]:
        cap = 300 if job.rows > 50_000 or "link" in job.label else 1000
        plain = bnem.fit(job.model, job.data, plain=True, restarts=1, max_iter=cap).fit
        fast = bnem.fit(job.model, job.data, restarts=1).fit
        goal = min(plain["objective"], fast["objective"]) - 1e-10 * job.rows
        steps = [int(np.argmax(np.array(record["trace"]) >= goal)) for record in (plain, fast)]
        passes = steps[1] + fast["iterations"] - (len(fast["trace"]) - 1)  # every rejected pass is charged
        ratios.append(steps[0] / passes)
        rows.append(
            [
                job.label,
                f"{steps[0]:,}" + " (cut off)" * (plain["status"] != "converged"),
                passes,
                ratios[-1],
                fast["iterations"],
            ]
        )
    rows.append(["Geometric mean", "", "", statistics.geometric_mean(ratios), ""])
    return table(["Job", "`--plain`", "Accelerated", "Ratio", "Accelerated, to convergence"], rows)
