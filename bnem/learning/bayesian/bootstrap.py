"""95% intervals from the bootstrap.

Percentiles of the replicates fail for rare states: a state that was never seen is never resampled. So the replicates
only measure how many complete cases each estimate is worth, and the interval is Wilson's for that many cases.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnem.inference.engine import Engine
from bnem.inference.structure import Structure
from bnem.learning.bayesian.labels import alignment, relabelled
from bnem.learning.bayesian.parameters import Parameters
from bnem.learning.bayesian.problem import TableProblem
from bnem.learning.em import Limits, climb
from bnem.runtime.arrays import Floats
from bnem.runtime.progress import announce
from bnem.runtime.threads import ordered_map

_Z = 1.959963984540054
# When a replicate stops, for each parameter. Resampling itself moves the objective by about 0.5 for each.
_REPLICATE_GAIN = 1e-3
_LATENT_REPLICATE_GAIN = 1e-5  # EM crawls along a latent variable's weak directions, which are the ones that matter
_EMPTY = 0.01


def replicate_variance(
    problem: TableProblem,
    structure: Structure,
    fitted: Floats,
    weights: Floats,
    label_groups: Sequence[Sequence[int]],
    replicates: int,
    seed: int,
    limits: Limits,
    threads: int,
) -> tuple[Floats, int]:
    """The variance of each cell's share of its row's counts, and how many replicates there was time for."""
    parameters, unweighted = problem.parameters, bool((weights == 1).all())
    gain = _REPLICATE_GAIN if _observes_every_table(problem.engine, structure) else _LATENT_REPLICATE_GAIN
    rough = replace(limits, gain=gain * max(parameters.count, 1), plain=False, rough=True, label=None)

    def replicate(index: int) -> Floats:
        random = np.random.default_rng([seed, 1, index])
        engine: Engine = problem.engine.reweighted(_resampled(weights, unweighted, random))
        final = climb(TableProblem(parameters, engine, None), fitted, rough).final
        orders = alignment(structure, parameters.tables(fitted), parameters.tables(final.point), label_groups)
        return parameters.pooled(relabelled(structure, final.statistics, orders) if orders else final.statistics)

    seen, sums, squares = np.zeros((3, len(fitted)))
    for done, counts in enumerate(ordered_map(replicate, range(replicates), threads), 1):
        announce("bootstrap", f"replicate {done:,} of {replicates:,}")
        present = parameters.row_sums(counts) > _EMPTY
        deviation = (parameters.normalised(counts) - fitted) * present
        seen, sums, squares = seen + present, sums + deviation, squares + deviation**2
        if limits.expired:
            break
    variance = (squares - sums**2 / np.maximum(seen, 1)) / np.maximum(seen - 1, 1)
    return np.where(seen > 1, np.maximum(variance, 0), np.nan), done


def _observes_every_table(engine: Engine, structure: Structure) -> bool:
    return bool(np.add.reduceat(engine.observed, structure.starts[:-1]).all())


def _resampled(weights: Floats, unweighted: bool, random: np.random.Generator) -> Floats:
    """A row of weight w is w cases."""
    if unweighted:
        return np.bincount(random.integers(len(weights), size=len(weights)), minlength=len(weights)).astype(float)
    total = float(weights.sum())
    cases = min(math.ceil(total), 2**62)
    return random.multinomial(cases, weights / total) * (total / cases)


def intervals(parameters: Parameters, fitted: Floats, counts: Floats, observed: Floats, variance: Floats) -> Floats:
    """[cell of the point, low and high], NaN where the data cannot support an interval."""
    counts, observed = parameters.pooled(counts), parameters.row_sums(parameters.pooled(observed))
    n, share = parameters.row_sums(counts), parameters.normalised(counts)
    measured = (np.minimum(counts, n - counts) >= 0.5) & (variance > 0)
    worth = np.where(measured, np.minimum(share * (1 - share) / np.where(measured, variance, 1), n), 0)

    # A cell at the edge did not move, so it borrows from its row, or else from the cases that show the whole family.
    in_row = parameters.row_sums(worth) / np.maximum(parameters.row_sums(measured), 1)
    typical = float(np.median(worth[measured] / n[measured])) if measured.any() else 0.5
    fallback = observed.copy()
    for span in parameters.spans.values():
        if not observed[span].any():
            fallback[span] = typical * n[span]
    worth = np.where(measured, worth, np.where(in_row > 0, in_row, fallback))

    supported = parameters.free & (parameters.row_sums(parameters.free) > 1) & (worth > 0.999) & ~np.isnan(variance)
    worth = np.where(supported, worth, np.nan)
    centre = (share * worth + _Z**2 / 2) / (worth + _Z**2)
    half = _Z * np.sqrt(share * (1 - share) * worth + _Z**2 / 4) / (worth + _Z**2)
    low, high = np.where(share > 0, centre - half, 0 * worth), np.where(share < 1, centre + half, 1 + 0 * worth)
    return np.clip(np.column_stack([np.minimum(low, fitted), np.maximum(high, fitted)]), 0, 1)
