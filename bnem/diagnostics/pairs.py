"""Dependence that the model does not explain: missing edges, and curves.

A network says that each variable is independent of all that does not descend from it, given its parents. So each edge
that could be added is one test: does the new parent tell anything more? A U shape has no slope, so a regression is also
tested for a curve in each continuous variable. A table is not, since its test cuts such a variable into groups.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from bnem.arrays import Floats
from bnem.diagnostics.completions import Completion
from bnem.diagnostics.statistics import (
    NO_TEST,
    Levels,
    Statistic,
    f_as_chi_squared,
    fit_regression,
    independence,
    members,
    orthonormal_basis,
    residuals,
    spline_terms,
    widened,
)
from bnem.families.gaussian import Gaussian
from bnem.families.regression import StateRegression
from bnem.model.network import BayesianNetwork
from bnem.progress import announce
from bnem.variable import reached

_NOTHING_LEFT = 1e-18  # a share of a variance that is only rounding
_MOST_CASES_REGRESSED = 5_000_000  # over all pairs and draws; past that, fewer draws are used, down to one

InputTest = Callable[[Floats], Statistic]  # of more inputs to a regression, given as [input, case]


class PairCheck(TypedDict):
    """Two variables that may depend on each other in a way that the edges do not explain."""

    variables: list[str]  # an edge from the first to the second would explain the dependence
    either_way: bool  # the reverse edge would make no cycle either, and may do as well
    given: list[str]  # the parents of the second
    statistic: float
    df: int
    p: float


class CurveCheck(TypedDict):
    """A regression that may bend in a continuous variable, where the model has a straight line or no edge."""

    variable: str
    against: str  # the continuous one
    is_parent: bool
    statistic: float
    df: int
    p: float


class EdgeTest(NamedTuple):
    """The tests of one edge that the network has, or could have."""

    parent: str
    child: str
    statistic: Statistic  # of adding the edge
    curve: Statistic  # of a spline in the parent, against a straight line
    either_way: bool  # the reverse edge would make no cycle either


def edge_tests(network: BayesianNetwork, completed: Sequence[Completion]) -> Iterator[EdgeTest]:
    """The tests of each edge that would make no cycle. Two like variables with the same parents are one pair."""
    possible = {name: _possible_parents(network, name) for name in network.variables}
    regressions = {name for name in possible if isinstance(network.family(name), Gaussian | StateRegression)}
    draws = math.ceil(_MOST_CASES_REGRESSED / (1 + len(regressions) * len(possible) * len(completed[0].weights)))
    tested: set[tuple[str, str]] = set()
    for index, child in enumerate(reversed(list(network.variables))):
        announce("testing", f"pairs of variable {index + 1:,} of {len(network.variables):,}")
        if network.variables[child].covariate or not completed[0].weights_for(child).any():
            continue
        new = [parent for parent in possible[child] if not _mirrored(network, parent, child, tested)]
        tested.update((parent, child) for parent in new)
        if child in regressions:
            found = _regression_tests(network, child, possible[child], new, completed[:draws])
        else:
            found = _stratified_tests(network, child, new, completed)
        for parent, statistic, curve in found:
            yield EdgeTest(parent, child, statistic, curve, either_way=child in possible[parent])


def pair_checks(network: BayesianNetwork, edges: Sequence[EdgeTest], tests: int) -> list[PairCheck]:
    """Each pair once, in the direction that explains more, the worst first. Each `p` is adjusted for all `tests`."""
    checks: dict[frozenset[str], PairCheck] = {}
    tested = (edge for edge in edges if edge.statistic.df)
    for parent, child, statistic, _, either_way in sorted(tested, key=lambda edge: edge.statistic.worst_first):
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


def curve_checks(network: BayesianNetwork, edges: Sequence[EdgeTest], tests: int) -> list[CurveCheck]:
    """The curves, the worst first. Each `p` is adjusted for all `tests`."""
    return [
        CurveCheck(
            variable=edge.child,
            against=edge.parent,
            is_parent=edge.parent in network.variables[edge.child].parents,
            statistic=edge.curve.value,
            df=max(1, round(edge.curve.df)),
            p=edge.curve.adjusted_p(tests),
        )
        for edge in sorted(edges, key=lambda edge: edge.curve.worst_first)
        if edge.curve.df
    ]


def _possible_parents(network: BayesianNetwork, child: str) -> list[str]:
    if network.variables[child].covariate:
        return []
    descendants = reached([child], network.children.__getitem__)
    return [name for name in network.variables if name not in descendants and name not in network.scope(child)]


def _mirrored(network: BayesianNetwork, parent: str, child: str, tested: set[tuple[str, str]]) -> bool:
    """Whether the reverse edge has been tested, and that was the same test."""
    same_parents = set(network.variables[parent].parents) == set(network.variables[child].parents)
    same_family = type(network.family(parent)) is type(network.family(child))
    return (child, parent) in tested and same_parents and same_family


def _stratified_tests(
    network: BayesianNetwork, child: str, new: Sequence[str], completed: Sequence[Completion]
) -> Iterator[tuple[str, Statistic, Statistic]]:
    """G² within each joint state of the parents, which serves any discrete family. It has no test of a curve."""
    draws = []
    for completion in completed:
        strata, weights = completion.largest_strata(network.variables[child].parents, completion.weights_for(child))
        draws.append((completion, strata.crossed(completion.levels[child]), weights))
    for parent in new:
        counts = []
        for completion, cells, weights in draws:
            other = completion.levels[parent]
            counts.append(cells.crossed(other).totals(weights).reshape(-1, completion.levels[child].size, other.size))
        yield parent, independence(np.concatenate(counts), len(draws)), NO_TEST


def _regression_tests(
    network: BayesianNetwork, child: str, possible: Sequence[str], new: Sequence[str], completed: Sequence[Completion]
) -> Iterator[tuple[str, Statistic, Statistic]]:
    """For each parent that a regression has or could have: the test of its edge if that is `new`, and of a curve."""
    family = network.family(child)
    tests = [
        _deviance_test(child, type(family), completion)
        if isinstance(family, StateRegression)
        else _linear_test(network, child, completion)
        for completion in completed
    ]
    rarity = _rarity(child, completed[0]) if isinstance(family, StateRegression) else 0
    for parent in (*network.continuous_parents(child), *possible):
        lines, curves = [], [NO_TEST] * len(completed)
        for draw, (test, completion) in enumerate(zip(tests, completed)):
            inputs = _new_inputs(network, parent, completion)
            lines.append(test(inputs) if parent in possible else NO_TEST)
            if network.variables[parent].continuous:
                terms = spline_terms(inputs[0])
                curve = test(np.vstack([inputs, terms])).beyond(lines[draw])
                curves[draw] = curve._replace(value=curve.value / (1 + len(terms) * rarity))
        yield parent, Statistic.mean(lines) if parent in new else NO_TEST, Statistic.mean(curves)


def _rarity(child: str, completion: Completion) -> float:
    """The mean of 1 / cases over a variable's states but the commonest.

    A spline nearly separates a rare state, and by simulation each term raises the deviance by about this share.
    """
    cases = np.sort(completion.states(child).totals(completion.weights_for(child)))[:-1]
    return float(np.mean(1 / cases[cases > 0])) if cases.any() else 0.0


def _new_inputs(network: BayesianNetwork, parent: str, completion: Completion) -> Floats:
    """[input, case]: a continuous parent's values, or an indicator of each of a discrete one's levels but the first."""
    if network.variables[parent].continuous:
        return completion.continuous([parent])
    levels = completion.levels[parent]
    return (levels.of_case == np.arange(1, levels.size)[:, None]).astype(float)


def _uncorrelated(left: Floats, weights: Floats) -> Floats:
    """[direction, case]: an orthonormal basis of what a regression left of another one, less what is only rounding."""
    variances, directions = np.linalg.eigh((left * weights) @ left.T / weights.sum())
    kept = variances > np.sqrt(_NOTHING_LEFT)
    return (directions[:, kept] / np.sqrt(variances[kept])).T @ left


def _linear_test(network: BayesianNetwork, child: str, completion: Completion) -> InputTest:
    """The F test of adding inputs to the regressions, with one effect for all, in units of each one's noise."""
    all_weights = completion.weights_for(child)
    inputs = completion.continuous(network.continuous_parents(child))
    regressions = []
    noises = []
    residual_df = 0.0
    for _, cases in members(completion.strata(network.discrete_parents(child)), all_weights):
        weights = all_weights[cases]
        values = completion.values[child][cases]
        basis = orthonormal_basis(inputs[:, cases], weights)
        noise = residuals(values, basis, weights)
        own_df = weights.sum() - 1 - len(basis)
        squares = noise**2 @ weights
        if own_df >= 1 and squares > _NOTHING_LEFT * np.ptp(values) ** 2 * own_df > 0:
            regressions.append((cases, basis))
            noises.append(noise * np.sqrt(own_df / squares))
            residual_df += own_df
    if not regressions:
        return lambda added: NO_TEST
    used = np.concatenate([cases for cases, _ in regressions])
    noise = np.concatenate(noises)

    def test(added: Floats) -> Statistic:
        spanned = orthonormal_basis(added[:, used], all_weights[used])
        new = np.zeros((len(spanned), len(all_weights)))
        new[:, used] = spanned
        left = np.hstack([residuals(new[:, cases], basis, all_weights[cases]) for cases, basis in regressions])
        left = _uncorrelated(left, all_weights[used])
        df = len(left)
        if not df or residual_df - df < 1:
            return NO_TEST
        explained = float(((left @ (all_weights[used] * noise)) ** 2).sum() / all_weights[used].sum())
        unexplained = max(residual_df - explained, _NOTHING_LEFT * residual_df)
        return Statistic.chi_squared(f_as_chi_squared(explained, unexplained, df, residual_df - df), df)

    return test


def _deviance_test(child: str, kind: type[StateRegression], completion: Completion) -> InputTest:
    """The fall in deviance from adding inputs to a logistic or ordinal regression."""
    all_weights = completion.weights_for(child)
    cases = np.flatnonzero(all_weights)
    weights = all_weights[cases]
    every_state = completion.states(child)
    states = Levels(every_state.of_case[cases], every_state.size).in_use()
    basis = orthonormal_basis(completion.design(child)[:, cases], weights)
    without = fit_regression(kind, basis, states, weights)

    def test(added: Floats) -> Statistic:
        new = _uncorrelated(residuals(orthonormal_basis(added[:, cases], weights), basis, weights), weights)
        if not len(new) or states.size < 2:
            return NO_TEST
        with_added = widened(without.family, np.vstack([basis, new]), states, weights)
        # A deviance runs high when there are few cases for each parameter, by about this factor.
        small_sample = 1 - with_added.parameters / weights.sum()
        if small_sample <= 0:
            return NO_TEST
        deviance = 2 * (with_added.log_likelihood - without.log_likelihood)
        return Statistic.chi_squared(small_sample * deviance, with_added.parameters - without.parameters)

    return test
