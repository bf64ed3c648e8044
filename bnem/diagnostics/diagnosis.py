"""All the checks of one model against one data set, and the test of the model as a whole.

The results are dicts, because `bnem.diagnose` returns them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import BLANK, FIRST_SUBSET, Block, Cases, distinct_cases
from bnem.data.dataset import Dataset, LocalParts, observable_scopes, summarise
from bnem.diagnostics.blanks import BlankCheck, Predictor, blank_checks
from bnem.diagnostics.classes import Classes, classes
from bnem.diagnostics.completions import completions, split_heavy_rows
from bnem.diagnostics.drift import ShareCheck, TableCheck, drift_test, share_checks, share_tests, table_checks
from bnem.diagnostics.pairs import CurveCheck, PairCheck, curve_checks, edge_tests, pair_checks
from bnem.diagnostics.statistics import AS_GOOD_AS_EXACT, Statistic, mean_g2
from bnem.diagnostics.support import cases_behind, without_zeros
from bnem.errors import BnemError
from bnem.inference.dispatch import evidence_in, posterior_for
from bnem.inference.posterior import Evidence
from bnem.learning.fitting import learner_for
from bnem.learning.record import is_fitted_on
from bnem.model.network import BayesianNetwork
from bnem.options import FitOptions
from bnem.text import tidy
from bnem.threads import Resources

_REFIT = FitOptions(engine="compiled", restarts=1, max_iter=1000)
_MOST_CELLS = 4096  # of the full table
_MOST_COMPARISONS = 20_000_000  # distinct cases times cells
_MOST_STEPS = 2000  # of EM for the full table
_LEAST_GAIN = 1e-6  # in the log-likelihood


class Overall(TypedDict):
    """The test of the model against the full table of all that is observed."""

    g2: float
    df: int
    p: float | None  # None if no degree of freedom is left


class Diagnosis(TypedDict):
    """The result of diagnose. docs/reference/output.md describes its keys."""

    cases: float
    cases_tested: NotRequired[float]  # if a random share stood for the rest
    in_sample: NotRequired[bool]  # the model was fitted to just these cases
    pairs: list[PairCheck]
    curves: list[CurveCheck]
    tables: list[TableCheck]
    blank_shares: list[ShareCheck]
    overall: Overall | None
    classes: dict[str, Classes]
    blanks: dict[str, BlankCheck]


Check = PairCheck | CurveCheck | TableCheck | ShareCheck


def adjusted_checks(found: Diagnosis) -> dict[str, Sequence[Check]]:
    """The tests whose `p` are adjusted together, and which --fail-below judges, by the noun for one of them."""
    return {
        "pair": found["pairs"],
        "curve": found["curves"],
        "table": found["tables"],
        "blank share": found["blank_shares"],
    }


def diagnosis(
    network: BayesianNetwork, cases: Cases, other_columns: Sequence[Predictor], resources: Resources, seed: int
) -> Diagnosis:
    """Check a network that has all its parameters against cases that are in one block."""
    memory = resources.memory
    random = np.random.default_rng(seed)
    (evidence,) = evidence_in(network, cases)
    split = evidence.with_block(split_heavy_rows(network, evidence.block, random))

    lenient = without_zeros(network)
    summary = summarise(
        cases, len(network.variables), observable_scopes(network), hash_codes=network.spelling != "gaussian"
    )
    in_sample = is_fitted_on(network, summary)
    refit = _refit(lenient, Dataset(LocalParts([cases]), [summary], resources))
    by_model = completions(lenient, split, memory, random)
    by_refit = by_model if refit is None else completions(refit.network, split, memory, random)
    edges = list(edge_tests(network, by_refit))
    drifts = [drift_test(network, name, by_model, by_refit) for name in network.lowered]
    drifts = [test for test in drifts if test.statistic.df or test.statistic.impossible]
    shares = [] if in_sample else list(share_tests(network, cases[0]))
    tests = sum(bool(edge.statistic.df) + bool(edge.curve.df) for edge in edges) + len(drifts) + len(shares)

    nearly_as_given = without_zeros(network, unseen_cases=0)
    is_exact = all(np.isinf(cases_behind(network, name)).all() for name in network.lowered)
    whole = _Refit(nearly_as_given, parameters=0) if is_exact else refit
    found = Diagnosis(
        cases=tidy(float(evidence.block.weights.sum())),
        pairs=pair_checks(network, edges, tests),
        curves=curve_checks(network, edges, tests),
        tables=table_checks(drifts, tests),
        blank_shares=share_checks(shares, tests),
        overall=None if whole is None else _overall(whole.network, whole.parameters, evidence, memory),
        classes=classes(nearly_as_given, evidence, memory),
        blanks=blank_checks(network, cases[0], other_columns),
    )
    if not np.isclose(split.block.weights.sum(), found["cases"]):
        found["cases_tested"] = tidy(float(split.block.weights.sum()))
    if in_sample:
        found["in_sample"] = True
    return found


class _Refit(NamedTuple):
    network: BayesianNetwork
    parameters: int


def _refit(network: BayesianNetwork, data: Dataset) -> _Refit | None:
    """The same edges fitted to these cases, so that parameters that are merely wrong do not look like an edge.

    None if the cases are too few to fit. They are then too few for the model's own error to matter.
    """
    try:
        learner = learner_for(replace(network, fit=None), data, _REFIT)
        learner.checks_identifiability = False
        outcome = learner.learn()
    except BnemError:
        return None
    assert isinstance(outcome.model, BayesianNetwork)
    return _Refit(without_zeros(outcome.model, unseen_cases=0), outcome.parameters)


def _overall(network: BayesianNetwork, parameters: int, evidence: Evidence, memory: int) -> Overall | None:
    """G² of a network in which so many parameters were fitted to these cases. None if there is no small full table.

    With blanks, the full table is itself fitted by EM, so G² is still a likelihood ratio under missing at random.
    """
    if network.continuous or network.covariates or any(variable.blank_risk for variable in network.variables.values()):
        return None
    block = evidence.block
    seen = np.flatnonzero(~block.blank.all(axis=1))
    shape = [network.shape(network.variables)[variable] for variable in seen]
    if math.prod(shape) > _MOST_CELLS:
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

    g2 = _likelihood_ratio(allows, weights, p)
    df = len(p) - 1 - parameters
    if df <= 0:
        return Overall(g2=g2, df=df, p=None)
    expected = p * weights.sum()
    mean = mean_g2(np.stack([AS_GOOD_AS_EXACT * expected, expected])[None]) - parameters
    return Overall(g2=g2, df=df, p=Statistic(g2, df, max(df, mean)).adjusted_p(1))


def _allowed_states(codes: Ints, size: int, evidence: Evidence) -> Bools:
    """[case, state]: whether the case's cell leaves that state possible."""
    allowed = (codes[:, None] == np.arange(size)) | (codes == BLANK)[:, None]
    for code in np.unique(codes[codes <= FIRST_SUBSET]):
        allowed[np.ix_(codes == code, evidence.subsets[FIRST_SUBSET - code].states)] = True
    return allowed


def _likelihood_ratio(allows: Bools, weights: Floats, of_model: Floats) -> float:
    """G² of the model's probabilities for the cells against the best ones, which EM finds.

    `allows` is [case, cell]: each case says only which cells it may be in.
    """
    from scipy.sparse import csr_array

    allowed = csr_array(allows, dtype=float)
    by_cell = allowed.T.tocsr()
    p = (of_model + 1 / len(of_model)) / 2
    best = -math.inf
    for _ in range(_MOST_STEPS):
        of_cases = allowed @ p
        reached = float(weights @ np.log(of_cases))
        if reached - best < _LEAST_GAIN:
            break
        best = reached
        p = p * (by_cell @ (weights / of_cases)) / weights.sum()
    under_model = float(weights @ np.log(np.maximum(allowed @ of_model, np.finfo(float).tiny)))
    return max(2 * (best - under_model), 0.0)
