"""All the checks of one model against one data set."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.data.cases import Cases
from bnem.data.summary import summarise
from bnem.diagnostics.blanks import Predictor, blank_checks
from bnem.diagnostics.classes import classes
from bnem.diagnostics.completions import completions, one_by_one
from bnem.diagnostics.drift import DriftTest, drift_test
from bnem.diagnostics.overall import overall
from bnem.diagnostics.pairs import EdgeTest, edge_tests
from bnem.diagnostics.results import Diagnosis, PairCheck, TableCheck
from bnem.diagnostics.support import cases_behind, without_zeros
from bnem.errors import BnemError
from bnem.inference.blank_risks import blank_risks, weighing_blanks
from bnem.inference.posterior import Evidence
from bnem.inference.shards import Dataset, Here
from bnem.learning.bayesian.learner import NetworkLearner
from bnem.learning.options import FitOptions
from bnem.learning.outcome import observable_scopes
from bnem.model.network import BayesianNetwork
from bnem.model.record import tidy
from bnem.threads import Resources

_REFIT = FitOptions(engine="compiled", restarts=1, max_iter=1000)


class _Refit(NamedTuple):
    network: BayesianNetwork
    parameters: int


def diagnosis(
    network: BayesianNetwork, cases: Cases, other_columns: Sequence[Predictor], resources: Resources, seed: int
) -> Diagnosis:
    """Check a network that has all its numbers against cases that are in one block."""
    memory = resources.memory
    random = np.random.default_rng(seed)
    with_risks = weighing_blanks(cases, blank_risks(network))
    evidence = Evidence(with_risks[0], with_risks.subsets, with_risks.sources)
    split = evidence._replace(block=one_by_one(network, evidence.block, random))

    lenient = without_zeros(network)
    refit = _refit(lenient, cases, resources)
    by_model = completions(lenient, split, memory, random)
    by_refit = by_model if refit is None else completions(refit.network, split, memory, random)
    edges = list(edge_tests(network, by_refit))
    drifts = [drift_test(network, name, by_model, by_refit) for name in network.lowered]
    drifts = [test for test in drifts if test.statistic.df or test.statistic.impossible]
    tests = len(edges) + len(drifts)

    nearly_as_given = without_zeros(network, unseen_cases=0)
    is_exact = all(np.isinf(cases_behind(network, name)).all() for name in network.lowered)
    whole = _Refit(nearly_as_given, parameters=0) if is_exact else refit
    found = Diagnosis(
        cases=tidy(float(evidence.block.weights.sum())),
        pairs=_pair_checks(network, edges, tests),
        tables=[_table_check(test, tests) for test in sorted(drifts, key=lambda test: test.statistic.worst_first)],
        overall=None if whole is None else overall(whole.network, whole.parameters, evidence, memory),
        classes=classes(nearly_as_given, evidence, memory),
        blanks=blank_checks(network, cases[0], other_columns),
    )
    if not np.isclose(split.block.weights.sum(), found["cases"]):
        found["cases_tested"] = tidy(float(split.block.weights.sum()))
    return found


def _refit(network: BayesianNetwork, cases: Cases, resources: Resources) -> _Refit | None:
    """The same edges with numbers from these cases, so that numbers that are merely wrong do not look like an edge.

    None if the cases are too few to fit. They are then too few for the model's own error to matter.
    """
    summary = summarise(cases, len(network.variables), observable_scopes(network))
    data = Dataset(Here([cases]), [summary], resources)
    try:
        outcome = NetworkLearner(replace(network, fit=None), data, _REFIT, deadline=np.inf).learn()
    except BnemError:
        return None
    assert isinstance(outcome.model, BayesianNetwork)
    return _Refit(without_zeros(outcome.model, unseen_cases=0), outcome.parameters)


def _pair_checks(network: BayesianNetwork, edges: Sequence[EdgeTest], tests: int) -> list[PairCheck]:
    """Each pair once, in the direction that explains more."""
    checks: dict[frozenset[str], PairCheck] = {}
    for parent, child, statistic, either_way in sorted(edges, key=lambda edge: edge.statistic.worst_first):
        check = PairCheck(
            variables=[parent, child],
            either_way=either_way,
            given=list(network.variables[child].parents),
            statistic=statistic.value,
            df=max(1, round(statistic.df)),
            p=statistic.adjusted_p(tests),
        )
        checks.setdefault(frozenset((parent, child)), check)
    return list(checks.values())


def _table_check(test: DriftTest, tests: int) -> TableCheck:
    statistic = test.statistic
    check = TableCheck(
        variable=test.variable, statistic=statistic.value, df=max(1, round(statistic.df)), p=statistic.adjusted_p(tests)
    )
    if statistic.impossible:
        check["impossible_cases"] = tidy(statistic.impossible)
    if test.worst is not None:
        check["worst"] = test.worst
    return check
