"""The model against the full table of all that is observed."""

import math

import numpy as np
from scipy.sparse import csr_array

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import BLANK, FIRST_SUBSET, Block, distinct_cases
from bnem.diagnostics.contingency import mean_g2
from bnem.diagnostics.results import Overall
from bnem.diagnostics.statistic import Statistic
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence
from bnem.model.network import BayesianNetwork

MOST_CELLS = 4096
_MOST_COMPARISONS = 20_000_000  # distinct cases times cells
_MOST_STEPS = 2000
_LEAST_GAIN = 1e-6  # in the log-likelihood
_EXACT = 1e6  # times the cases: a sample whose shares are as good as known


def overall(network: BayesianNetwork, parameters: int, evidence: Evidence, memory: int) -> Overall | None:
    """G² of a network in which so many parameters were fitted to these cases. None if there is no small full table.

    With blanks, the full table is itself fitted by EM, so G² is still a likelihood ratio under missing at random.
    """
    if network.numeric or network.covariates or any(variable.blank_risk for variable in network.variables.values()):
        return None
    block = evidence.block
    seen = np.flatnonzero(~block.blank.all(axis=1))
    shape = [network.shape(network.variables)[variable] for variable in seen]
    if math.prod(shape) > MOST_CELLS:
        return None
    distinct, which = distinct_cases(block.values)
    if distinct.shape[1] * math.prod(shape) > _MOST_COMPARISONS:
        return None
    weights = np.bincount(which, block.weights)

    cells = np.full((len(network.variables), math.prod(shape)), BLANK, np.int16)
    cells[seen] = np.indices(shape).reshape(len(seen), -1)
    p = np.exp(posterior_for(network, memory).log_evidence(Evidence(Block.unweighted(cells))))
    allows = np.ones((len(weights), len(p)), bool)
    for variable, size in zip(seen, shape):
        allows &= _allowed_states(distinct[variable], size, evidence)[:, cells[variable]]
    allowed = csr_array(allows, dtype=float)

    of_model = float(weights @ np.log(np.maximum(allowed @ p, np.finfo(float).tiny)))
    g2 = max(2 * (_best_log_likelihood(allowed, weights, p) - of_model), 0.0)
    df = len(p) - 1 - parameters
    if df <= 0:
        return Overall(g2=g2, df=df, p=None)
    expected = p * weights.sum()
    mean = mean_g2(np.stack([_EXACT * expected, expected])[None]) - parameters
    return Overall(g2=g2, df=df, p=Statistic(g2, df, max(df, mean)).adjusted_p(1))


def _allowed_states(codes: Ints, size: int, evidence: Evidence) -> Bools:
    """[case, state]: whether the case's cell leaves that state possible."""
    allowed = (codes[:, None] == np.arange(size)) | (codes == BLANK)[:, None]
    for code in np.unique(codes[codes <= FIRST_SUBSET]):
        allowed[np.ix_(codes == code, evidence.subsets[FIRST_SUBSET - code].states)] = True
    return allowed


def _best_log_likelihood(allowed: csr_array, weights: Floats, start: Floats) -> float:
    """Of any probabilities for the cells, where each case says only which cells it may be in."""
    by_cell = allowed.T.tocsr()
    p = (start + 1 / len(start)) / 2
    best = -math.inf
    for _ in range(_MOST_STEPS):
        of_cases = allowed @ p
        reached = float(weights @ np.log(of_cases))
        if reached - best < _LEAST_GAIN:
            break
        best = reached
        p = p * (by_cell @ (weights / of_cases)) / weights.sum()
    return best
