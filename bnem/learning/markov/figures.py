"""What only a field reports: its log Z and, on complete data, its deviance."""

import math
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints, weighted_log_sum
from bnem.data.cases import Cases, distinct_cases
from bnem.inference.shards import Dataset
from bnem.inference.structure import Structure
from bnem.learning.markov.problem import Margins
from bnem.learning.outcome import FieldFigures
from bnem.learning.problem import Estimate
from bnem.model.field import MarkovField

_LARGEST_DF = 1e300  # a larger one would not fit the float that most readers turn it into


class _Tally(NamedTuple):
    codes: Ints  # [variable, case]
    weights: Floats  # [case]


def field_figures(
    fitted: MarkovField, structure: Structure, data: Dataset, final: Estimate[Margins], rank: int
) -> FieldFigures:
    log_z = _log_z(fitted, structure, final.statistics.model.log_sum)
    if not _complete(data):
        return FieldFigures(log_z)
    deviance = 2 * (_saturated_log_likelihood(data) - final.log_likelihood)
    df = math.prod(structure.sizes) - 1 - rank
    if df >= _LARGEST_DF:
        return FieldFigures(log_z, deviance)
    return FieldFigures(log_z, max(deviance, 0.0), df)


def _log_z(fitted: MarkovField, structure: Structure, log_sum: float) -> float:
    """Log Z of the potentials as they are written, from `log_sum`, that of the same ones scaled to sum to 1."""
    sums = [float(clique.potential.sum()) for clique in fitted.cliques if clique.potential is not None]
    sums_outside_cliques = np.diff(structure.starts)[len(sums) :]  # a variable in no clique has a potential of ones
    return log_sum + float(np.log([*sums, *sums_outside_cliques]).sum())


def _complete(data: Dataset) -> bool:
    """Whether no cell is blank or only partly known."""
    return not data.summary.blanks.any() and not any(data.parts.collect(lambda cases: bool(cases.subsets)))


def _saturated_log_likelihood(data: Dataset) -> float:
    """The log-likelihood if each joint state had exactly its share of the cases."""
    tallies = [tally for part in data.parts.collect(_tally_each_block) for tally in part]
    codes = np.hstack([tally.codes for tally in tallies])
    weights = _tally(codes, np.concatenate([tally.weights for tally in tallies])).weights
    return weighted_log_sum(weights, weights / weights.sum())


def _tally_each_block(cases: Cases) -> list[_Tally]:
    return [_tally(block.values, block.weights) for block in cases]


def _tally(codes: Ints, weights: Floats) -> _Tally:
    """The distinct cases, each with its total weight."""
    distinct, which = distinct_cases(codes)
    return _Tally(distinct, np.bincount(which, weights))
