"""Prints the median time of an EM iteration, from one start. It runs under any release of bnem.

python benchmarks/passes.py MODEL DATA ITERATIONS
"""

import itertools
import statistics
import sys
import time

import bnem
from bnem.progress import listening

if __name__ == "__main__":
    model, data, iterations = sys.argv[1:]
    marks = []

    def note(stage: str, detail: str) -> None:
        if stage == "fitting" and "pass" in detail:
            marks.append(time.perf_counter())

    with listening(note):
        bnem.fit(model, data, restarts=1, max_iter=int(iterations), alpha=1)
    print(statistics.median(after - before for before, after in itertools.pairwise(marks)))
