"""How near --update comes to one fit of everything, by simulation."""

import time

import numpy as np

import bnem
from benchmarks.jobs import ROOT, standard
from benchmarks.timing import table
from bnem.model.network import BayesianNetwork

RUNS = 2
BATCHES = 6
ROWS = 500
MANY_CASES = 100  # in a row whose probabilities are compared
ITEM = {"states": ["no", "yes"], "parents": ["H"]}
ITEM["cpt"] = [{"given": {"H": 1}, "p": [0.7, 0.3]}, {"given": {"H": 2}, "p": [0.4, 0.6]}]
WEAK_CLASSES = {"variables": {"H": {"states": 2, "latent": True, "cpt": [0.6, 0.4]}, **dict.fromkeys("ABCDE", ITEM)}}


def one_run(truth: object, blank: float, run: int) -> list[float]:
    """The largest gap, the log-likelihood that the updates and the truth lose, and the seconds of an update."""
    batches = [bnem.sample(truth, n=ROWS, blank=blank, seed=BATCHES * run + night) for night in range(BATCHES)]
    model = bnem.fit(truth, batches[0], alpha=1, engine="compiled", jobs=1)
    start = time.process_time()
    for batch in batches[1:]:
        model = bnem.fit(model, batch, update=True, engine="compiled", jobs=1)
    seconds = (time.process_time() - start) / (BATCHES - 1)
    whole = bnem.fit(model, batches, engine="compiled", jobs=1)
    assert isinstance(model, BayesianNetwork) and isinstance(whole, BayesianNetwork)
    gap = max(
        np.abs(own.p - model.tables[name].p)[own.n >= MANY_CASES].max(initial=0) for name, own in whole.tables.items()
    )
    best, *others = (bnem.score(own, batches)["log_likelihood"] for own in (whole, model, truth))
    return [gap, *(best - own for own in others), seconds]


def updates() -> str:
    """Six batches, added one by one and fitted together. Each figure is the worst of the runs."""
    clinic = ROOT / "sample_data" / "clinic.true.yaml"
    designs = [
        *(("clinic", clinic, blank) for blank in (0.2, 0.5, 0.7)),
        ("alarm", standard("alarm"), 0.3),
        ("Two weak classes", WEAK_CLASSES, 0),
        ("Two weak classes", WEAK_CLASSES, 0.3),
    ]
    rows = []
    for name, truth, blank in designs:
        gap, lost, by_truth, seconds = np.max([one_run(truth, blank, run) for run in range(RUNS)], axis=0)
        rows.append([name, f"{blank:.0%}", f"{gap:.3f}", f"{lost:.2f}", f"{by_truth:.1f}", f"{seconds:.1f} s"])
    return table(["Model", "Blank", "Largest gap", "Lost by updates", "Lost by the truth", "An update"], rows)


SECTIONS = (updates,)
